"""pysystemtrade's multiple prices: the contract held, the next one, and a neighbour, each with its month.

`PRICE` jumps at every roll by a gap that nobody earned, and `CARRY` is the neighbour's price, not a yield.
Every array has shape (bars,), oldest first, and a month is written as 20240300.
"""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Times
from ensemble.core.markets import PriceMode
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.bar_size import FIRST_BARS, HOUR
from ensemble.data.readers.actions import UNADJUSTED
from ensemble.data.readers.numbers import Values
from ensemble.data.readers.table import Unreadable

DAILY_PRINT = 23 * HOUR
"""When it stamps a day's closing price."""


def has_multiple_prices(bars: Values) -> bool:
    """Whether they are in this layout, and have not been read before."""
    return "price_contract" in bars and UNADJUSTED not in bars and "carry_price" not in bars


def is_adjusted_prices(close_heading: str, times: Times) -> bool:
    """Whether it is its other layout, a lone `price`, which starts with a print at 23:00 on each day."""
    first = times[:FIRST_BARS]
    is_at_eleven = first - first.astype("M8[D]") == DAILY_PRINT
    return close_heading == "price" and len(first) > 0 and bool(is_at_eleven.all())


def with_yearly_carry(bars: Values, prices: PriceMode, notes: list[str]) -> Values:
    """With `carry` as (price - neighbour's price) / years from the one's month to the other's."""
    if "carry" not in bars or "carry_contract" not in bars:
        return bars
    years = _in_years(bars["carry_contract"]) - _in_years(bars["price_contract"])
    carry = (bars["close"] - bars["carry"]) / np.where(years == 0, np.nan, years)
    if prices == "percent":
        carry /= np.where(bars["close"] > 0, bars["close"], np.nan)
    notes.append("Worked out carry from CARRY, which is another month's price and is kept as carry_price.")
    return bars | {"carry": carry, "carry_price": bars["carry"]}


def without_roll_gaps(bars: Values, times: Times, prices: PriceMode, notes: list[str]) -> Values:
    """With closes that move as the contract held does, in points or in percent, from the first bar on."""
    close = bars["close"]
    held = pd.Series(bars["price_contract"]).ffill().bfill().to_numpy()
    missing = np.full(len(close), np.nan)
    forward = bars.get("forward", missing)
    forward_month = np.where(np.isnan(forward), np.nan, bars.get("forward_contract", missing))
    rolls = np.flatnonzero(np.diff(held) != 0) + 1

    old, new = np.ones(len(close)), np.ones(len(close))
    for first, roll in zip([0, *rolls], rolls, strict=False):
        priced_together = first + np.flatnonzero(forward_month[first:roll] == held[roll])
        if not len(priced_together):
            raise Unreadable(
                f"PRICE rolls to another contract on {show_date(pd.Timestamp(times[roll]))}, and no FORWARD "
                "price gives the gap. Use its file in adjusted_prices_csv, with prices: points."
            )
        old[roll] = close[priced_together[-1]]
        new[roll] = forward[priced_together[-1]]

    if prices == "points":
        adjusted = close - np.cumsum(new - old)
    elif (np.minimum(old, new) > 0).all():
        adjusted = close * np.cumprod(old / new)
    else:
        raise Unreadable("it rolls at a price of zero or less.", setting="prices: points")
    notes.append(f"Took the gaps of {counted(len(rolls), 'roll')} out of PRICE, by the FORWARD prices.")
    return bars | {"close": adjusted, UNADJUSTED: close}


def with_roll_fields(bars: Values) -> Values:
    """With the months as the account reads them, once the gaps are out.

    A roll is ordered on the first bar that shows the new month, as no earlier one can tell. The old month has
    no price by then, so it is sold at its last spread to the new one.
    """
    held = pd.Series(bars["price_contract"] // 100).ffill().bfill().to_numpy()
    gaps = bars[UNADJUSTED] - bars["close"]
    is_roll = np.diff(held, prepend=held[:1]) != 0
    fields = {"held_month": held, "roll_spread": np.where(is_roll, -np.diff(gaps, prepend=0.0), np.nan)}
    if "forward_contract" in bars:
        fields["next_month"] = bars["forward_contract"] // 100
    return bars | fields


def _in_years(contract: Floats) -> Floats:
    return contract // 10_000 + contract // 100 % 100 / 12
