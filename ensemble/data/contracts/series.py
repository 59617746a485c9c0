"""The continuous series of the months that are held, with their carry.

Each bar moves as the month did that was held into it. A roll's gap is taken out of the later bars, not added
to the earlier ones, so no bar ever changes. `core.markets.ROLL_FIELDS` describes the other columns.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.markets import PRICE_COLUMNS
from ensemble.data.contracts.curve import Curve
from ensemble.data.contracts.months import as_numbers, from_numbers
from ensemble.data.contracts.roll_finder import Stint

SPREAD_BARS = 10
"""For so many dates after a roll is ordered, the old month's prices are kept for its fill."""


def continuous(
    curve: Curve, stints: Sequence[Stint], since: np.datetime64, gaps_so_far: float
) -> pd.DataFrame:
    """The bars from the date `since` on, whose close is the real one less `gaps_so_far`."""
    months = np.array([stint.month for stint in stints])
    starts = np.array([stint.start for stint in stints])
    places = np.arange(np.searchsorted(curve.dates, since), len(curve.dates))
    turns = np.searchsorted(starts, curve.dates[places], "right") - 1
    rows = curve.rows(months[turns], places)
    places, turns, rows = places[rows >= 0], turns[rows >= 0], rows[rows >= 0]

    real_close = curve.at("close", rows)
    is_roll = np.diff(turns, prepend=turns[0]) != 0
    is_near_roll = (turns > 0) & (places - np.searchsorted(curve.dates, starts[turns]) <= SPREAD_BARS)
    left_rows = np.where(is_near_roll, curve.rows(months[turns - 1], places), -1)
    spread = curve.at("close", left_rows) - real_close
    for bar in np.flatnonzero(is_roll & (left_rows < 0)):
        # The old month has ended, so the two are compared at its last close.
        then = curve.rows(months[turns[bar : bar + 1]], places[bar - 1 : bar])[0]
        spread[bar] = real_close[bar - 1] - (curve.values["close"][then] if then >= 0 else real_close[bar])
    gaps = np.cumsum(np.append(gaps_so_far, np.where(is_roll, -spread, 0.0)))

    is_old = is_roll & (left_rows >= 0)
    own_rows = np.where(is_old, left_rows, rows)
    own_gaps = np.where(is_old, gaps[:-1], gaps[1:])
    columns = {}
    for name in curve.values:
        columns[name] = curve.at(name, own_rows) - (own_gaps if name in PRICE_COLUMNS else 0.0)
    successors = np.array([stint.month if stint.successor is None else stint.successor for stint in stints])
    columns |= {
        "unadjusted_close": real_close,
        "carry": _carry(curve, rows),
        "held_month": as_numbers(months)[turns],
        "next_month": np.where(successors > months, as_numbers(successors), np.nan)[turns],
        "roll_day": np.array([stint.due for stint in stints]).astype(float)[turns],
        "roll_gaps": gaps[1:],
        "roll_spread": spread,
    }
    if "open" in curve.values:
        columns["roll_spread_open"] = curve.at("open", left_rows) - curve.at("open", rows)
    index = pd.DatetimeIndex(curve.dates[places].astype("M8[us]"), name="date")
    return pd.DataFrame(np.array(list(columns.values())).T, index, list(columns), copy=False)


def stints_in(bars: pd.DataFrame) -> list[Stint]:
    """Those that a continuous series was made of."""
    months = from_numbers(bars["held_month"].to_numpy())
    firsts = np.flatnonzero(np.diff(months, prepend=months[0] - 1))
    lasts = np.append(firsts[1:], len(months)) - 1
    starts = bars.index.to_numpy("M8[D]")[firsts]
    dues = bars["roll_day"].to_numpy()[lasts].astype(int).astype("M8[D]")
    numbers = bars["next_month"].to_numpy()[lasts]
    successors = np.where(np.isnan(numbers), np.array(None), from_numbers(np.nan_to_num(numbers)))
    return list(map(Stint, months[firsts].tolist(), starts, dues, successors.tolist()))


def _carry(curve: Curve, rows: Ints) -> Floats:
    """For these rows, a year's slope to the nearest later month that traded that day, or else earlier one.

    A far month's settlement price with no volume is only the exchange's estimate, or a repeat. So both months
    must have traded, where the files can tell, and the carry is blank otherwise.
    """
    has_traded = curve.volume > 0 if "volume" in curve.values else np.ones(len(curve.months), bool)
    traded = np.flatnonzero(has_traded)
    by_date = traded[np.argsort(curve.places[traded], kind="stable")]
    is_same_day = np.diff(curve.places[by_date]) == 0
    nearer, further = by_date[:-1][is_same_day], by_date[1:][is_same_day]
    neighbours = np.full(len(curve.months), -1)
    neighbours[further] = nearer
    neighbours[nearer] = further

    others = neighbours[rows]
    years = np.where(others >= 0, curve.months[others] - curve.months[rows], np.nan) / 12
    return np.asarray((curve.at("close", rows) - curve.at("close", others)) / years)
