"""What a file's own columns say of splits and dividends, and of the price that was really paid.

| field | meaning |
|---|---|
| `unadjusted_close` | The price that one share cost at that close. |
| `dividend` | The cash paid on one share, on the day that it goes ex, and otherwise 0. |
| `split` | The new shares for one old one, on the day of a split, and otherwise 1. |

Each is there only if the file tells it. Where prices are as they were quoted and another column shows what
holders really earned, they are adjusted forward from the first bar, so that no later bar changes an earlier
one. A file that has `unadjusted_close` is adjusted already.

Every array has shape (bars,), oldest first. A *step* is log(close before / what that close is worth in
today's shares): log(2) on the day of a 2:1 split, and 0 on most days.
"""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Times, forward_fill
from ensemble.core.markets import PRICE_COLUMNS
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.readers.headings import key
from ensemble.data.readers.numbers import Values
from ensemble.data.readers.table import Unreadable

UNADJUSTED = "unadjusted_close"
HEADINGS = {
    UNADJUSTED: "unadjustedclose closeunadj closeunadjusted unadjclose unadjustedprice rawclose closeraw "
    "originalclose uclose 不复权收盘价",
    "dividend": "dividend dividends dividendamount divcash exdividend cashdividend divamt divd dlyorddivamt",
    "split": "split splits stocksplits stocksplit splitcoefficient splitfactor splitratio",
    "previous_close": "preclose prevclose previousclose prevcloseprice precloseprice priorclose 前收盘 "
    "前收盘价 昨收 昨收价 昨收盘",
    "change": "pctchg pctchange changepct changepercent pchange 涨跌幅 漲跌幅 등락률 change chg 涨跌额",
    "total_return": "ret dlyret mthret",
    "multiplier": "adjfactor 复权因子",
    "divisor": "cfacpr dlycumfacpr ajexdi",
}
"""By what they hold, the keys of vendors' headings, the most wanted first. A multiplier or a divisor turns
a quoted price into an adjusted one."""
CRSP_PRICES = ("prc", "dlyprc", "mthprc")
"""CRSP's closes. A negative one is the middle of bid and ask on a day with no trade, and 0 is none."""
BARS_JUDGED = 60
"""The first bars, which settle whether a column is what its heading says."""
ROUNDING = 2e-4
"""A step that is smaller than this, or than a cent and a half, comes from rounding."""
LARGE_STEP = 0.075
"""A step that a slip in another column, or a missing row, is unlikely to explain."""
AS_THEY_ARE = "columns: {close: its heading}, which takes the prices as they are,"


def read_crsp_prices(values: Values, notes: list[str]) -> Values:
    """CRSP's prices without their signs."""
    if quotes := int((values["close"] < 0).sum()):
        notes.append(f"Took {counted(quotes, 'negative price')} as the middle of bid and ask, as CRSP does.")
    prices = {}
    for name in values.keys() & set(PRICE_COLUMNS):
        prices[name] = np.where(values[name] == 0, np.nan, np.abs(values[name]))
    return values | prices


def with_actions(fields: Values, close: Floats | None) -> Values:
    """The fields, with those of this module that they tell. Rows may be in any order.

    `close` is the plain close of a file that has an adjusted one too. It is the price paid, unless a column
    says otherwise: Sharadar's is adjusted for splits.
    """
    found: Values = {}
    if paid := _named(fields, UNADJUSTED):
        found[UNADJUSTED] = fields[paid]
    elif close is not None:
        found[UNADJUSTED] = close
    added: Values = {}
    if dividend := _named(fields, "dividend"):
        added["dividend"] = np.nan_to_num(fields[dividend])
    if split := _named(fields, "split"):
        added["split"] = np.where(fields[split] > 0, fields[split], 1.0)  # Yahoo writes 0 for none
    elif "facpr" in fields:  # CRSP's count of new shares for each old one, which is -1 at a merger
        added["split"] = np.where(fields["facpr"] > -1, fields["facpr"] + 1, 1.0)
    return found | fields | added


def adjust(bars: Values, times: Times, close_heading: str, notes: list[str]) -> Values:
    """The bars, adjusted by whatever their fields show, with the price paid as `unadjusted_close`."""
    if not len(times):
        return bars
    if _has_qlib_factor(bars):
        notes.append("Took close / factor as the price really paid, as Qlib does.")
        factor = forward_fill(np.where(bars["factor"] > 0, bars["factor"], np.nan))
        return bars | {UNADJUSTED: bars.get(UNADJUSTED, bars["close"]) / factor}
    if UNADJUSTED in bars or (bars["close"][:BARS_JUDGED] <= 0).any():
        return bars

    with np.errstate(divide="ignore", invalid="ignore"):
        field, steps = _steps(bars, times, close_heading)
    steps = np.where(np.isfinite(steps) & (np.abs(steps) > ROUNDING), steps, 0.0)
    if not steps.any():
        return bars
    largest = show_date(pd.Timestamp(times[np.abs(steps).argmax()]))
    notes.append(
        f"Adjusted the prices for the splits or dividends that '{field}' shows on "
        f"{counted(int(np.count_nonzero(steps)), 'bar')}, the largest on {largest}."
    )
    level = np.exp(np.cumsum(steps))
    adjusted = {name: bars[name] * level for name in PRICE_COLUMNS if name in bars}
    return bars | adjusted | {UNADJUSTED: bars["close"]}


def states_price_paid(fields: Values) -> bool:
    """Whether a column of the file's own is the price paid."""
    return _named(fields, UNADJUSTED) is not None


def _named(fields: Values, kind: str) -> str | None:
    """The field that holds this kind of figure, if there is one."""
    by_key = {key(name): name for name in fields}
    return next((by_key[heading] for heading in HEADINGS[kind].split() if heading in by_key), None)


def _has_qlib_factor(bars: Values) -> bool:
    """A factor of adjustment is positive and stands still on most days, unlike a trader's own `factor`."""
    if "factor" not in bars:
        return False
    factor = bars["factor"][~np.isnan(bars["factor"])][:BARS_JUDGED]
    if not len(factor) or (factor <= 0).any():
        return False
    return len(factor) == 1 or bool(np.median(np.abs(np.diff(np.log(factor)))) < 1e-3)


def _steps(bars: Values, times: Times, close_heading: str) -> tuple[str, Floats]:
    """The field that tells most of splits and dividends, and the steps that it shows."""
    close = bars["close"]
    moves = np.diff(np.log(close), prepend=np.nan)
    if key(close_heading) in CRSP_PRICES and (field := _named(bars, "total_return")):
        return field, np.log1p(bars[field]) - moves
    if field := _named(bars, "previous_close"):
        steps = np.log(close / bars[field]) - moves
        if _mostly_none(steps, moves):
            is_past_rounding = np.abs(np.expm1(steps) * bars[field]) > 0.015
            is_trusted = _follows_on(times) | (np.abs(steps) > LARGE_STEP)
            return field, steps * (is_past_rounding & is_trusted)
    for kind, power in (("multiplier", 1), ("divisor", -1)):
        if field := _named(bars, kind):
            steps = power * _changes(bars[field])
            _refuse_adjusted_twice(field, steps, moves, times)
            # Compustat's trfd grows with each dividend.
            return field, steps + _changes(bars["trfd"]) if "trfd" in bars else steps
    if field := _named(bars, "change"):
        change = bars[field]
        for earned in (np.log1p(change / 100), np.log1p(change), np.log(close / (close - change))):
            if _mostly_none(earned - moves, moves):
                return field, _shown_by(moves, earned - moves) * _follows_on(times)
    return "split", _shown_by(moves, np.log(bars.get("split", np.ones(len(close)))))


def _follows_on(times: Times) -> Flags:
    """The bars with no weekday missing before them. Others may speak of a close that the file lacks."""
    days = times.astype("M8[D]")
    return np.append(False, np.busday_count(days[:-1], days[1:]) <= 1)


def _changes(factor: Floats) -> Floats:
    """The change in the log of a factor that holds until its next figure."""
    known = pd.Series(factor).where(factor > 0).ffill()
    return np.nan_to_num(np.diff(np.log(known), prepend=np.nan))


def _mostly_none(steps: Floats, moves: Floats) -> bool:
    """Whether a column agrees with the closes on most days, and so speaks of the same prices and bars."""
    rows = np.flatnonzero(np.isfinite(steps))[:BARS_JUDGED]
    if not len(rows):
        return False
    disagreement = np.quantile(np.abs(steps[rows]), 0.9, method="lower")
    return bool(disagreement < np.mean(np.abs(moves[rows])) / 10)


def _shown_by(moves: Floats, steps: Floats) -> Floats:
    """The large steps that the closes make too. Most vendors list splits beside prices that lack them."""
    is_shown = (np.abs(steps) > LARGE_STEP) & (np.abs(moves + steps) < np.abs(steps) / 2)
    return np.where(is_shown, steps, 0.0)


def _refuse_adjusted_twice(field: str, steps: Floats, moves: Floats, times: Times) -> None:
    for row in np.flatnonzero((np.abs(steps) > 3 * LARGE_STEP) & (np.abs(moves + steps) > np.abs(moves)))[:1]:
        raise Unreadable(
            f"'{field}' shows a split on {show_date(pd.Timestamp(times[row]))} that the prices do not, so "
            "they may be adjusted already.",
            setting=AS_THEY_ARE,
        )
