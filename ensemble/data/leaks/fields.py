"""Fields that hold figures from after their date: the tests for related prices, applied to other columns.

A file may have many columns that no study reads. So a field that fails stops nothing by itself. It is
withheld from the market's bars, and the refusal is raised when a component asks for it.
"""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, blanks_as_zero, shift
from ensemble.core.markets import CARRY_LASTS, COLUMNS, ROLL_FIELDS, Market
from ensemble.core.window import show_date
from ensemble.data.leaks.comovement import BEYOND_CHANCE, Comovement, Paired, earnings, scaled
from ensemble.data.leaks.late_closes import BRIEF_LEAD, IMPLAUSIBLE_LEAD
from ensemble.data.leaks.slow_series import FEWEST_STEPS, STEP_ROWS, how_spread, state_lag
from ensemble.data.timetable import Timetable

MARKET_FIELDS = ("unadjusted_close", *ROLL_FIELDS)
"""Fields that are the market's own prices, and so are known with them."""
RECENT_BARS = (1, 20)
"""The averages from which a field's departure is tested. An honest signal works by its level, and slowly: the
departures of 30 real futures' carry lead by 0.05 at most."""
FURTHEST_AHEAD = 66
"""Bars ahead, a quarter, in which a field's changes are searched for copies of later moves."""


def withheld_fields(
    bars: pd.DataFrame, timetable: Timetable, seen: Market, traded: Market, fill: str
) -> dict[str, str]:
    """A market's fields whose timing is unknown, each with the refusal for a component that reads it.

    `bars` are the market's own, and `seen` is the same market on the bars of the `traded` one. A stated
    `delay` vouches for its fields. A traded market's own rows never wait, so there only `delay: 0` does.
    """
    is_traded = seen is traded
    delay = timetable.source.delay
    fields = [name for name in bars.columns if name not in COLUMNS and name not in MARKET_FIELDS]
    if "roll_gaps" in bars and "volume" in bars:  # Its carry was made here, from each day's own trades.
        fields = [name for name in fields if name != "carry"]
    if not fields or delay == 0 or (delay and not is_traded):
        return {}
    if is_traded:
        remedy = (
            "List the file again as a related market, with its publication lag as delay, and read the field "
            f"there. Or set delay: 0 for '{seen.name}' if each value really is known on its date."
        )
    else:
        remedy = state_lag(seen.name, "from a row's date until its figure is published")

    earned = earnings(traded, fill)
    refusals = {}
    for field in fields:
        if how := _how_field_spread(field, bars[field].to_numpy(), timetable):
            sign = f"seems to be a slower series {how} to {timetable.size} rows, like a statistic that is "
            sign += "published after its date."
        elif lead := _lead_of_field(seen[field], seen.close, earned):
            sign = f"foretells the moves of '{traded.name}' from {show_date(traded.index[lead.first])} "
            sign += f"(correlation {lead.value:+.2f}), as when it is made from interpolated or later prices."
        else:
            continue
        refusals[field] = (
            f"the field '{field}' of '{seen.name}' {sign} Put each figure on the date when it was known, and "
            f"fill no gaps. {remedy}"
        )
    return refusals


def _how_field_spread(field: str, values: Floats, timetable: Timetable) -> str | None:
    """As `how_spread`, but a field may be blank between its figures, or be a flag or a moving average."""
    if not (timetable.size.seconds or timetable.size.days == 1):
        return None
    rows = np.flatnonzero(~np.isnan(values))
    if len(np.unique(values[rows])) <= FEWEST_STEPS:
        return None
    if np.median(np.diff(rows)) >= STEP_ROWS:
        # Carry is blank whenever a far month did not trade. Dated at each month's start, it is the month's.
        months = timetable.dates.astype("M8[M]")
        starts_month = months[rows] != months[rows - 1]
        return "added" if field != "carry" or starts_month.mean() > 0.5 else None
    how = how_spread(values, timetable)
    if how == "interpolated" and not _is_straight_between_corners(values[rows]):
        return None
    return how


def _is_straight_between_corners(values: Floats) -> bool:
    """Whether most moves repeat the last, and a few bend sharply. A smooth curve bends a little all along."""
    moves = np.diff(values)
    if np.isclose(moves[1:], moves[:-1], rtol=0.02).mean() <= 0.5:
        return False
    bends = np.abs(np.diff(moves))
    sharpest = bends.max()
    rounding = bends[bends >= 1e-6 * sharpest].min()
    return bool(sharpest > 5 * max(np.median(bends), rounding))


def _lead_of_field(field: pd.Series, close: pd.Series, earned: Floats) -> Comovement | None:
    """Where a field foretells what orders earn better than an honest one could, if it does.

    Take a carry made from a far month that trades on Fridays, with straight lines between. By Tuesday the
    line knows Friday's price, so the carry's departure from its recent average foretells the rest of the
    week. What the market's own close says already is taken out first, since prices have their own tests.
    """
    if not field.min() < field.max():
        return None
    field = field.ffill(limit=CARRY_LASTS)
    departures = {length: _departure(field, length) for length in RECENT_BARS}
    for length, departure in departures.items():
        paired = Paired(_net_of(departure, _departure(close, length)), earned)
        if paired.whole.reaches(BRIEF_LEAD):
            return paired.whole
        for stretch in paired.strong_stretches(IMPLAUSIBLE_LEAD):
            return stretch
    return _copy_of_later_moves(departures[1], earned)


def _departure(values: pd.Series, length: int) -> Floats:
    """Each value less the mean of the `length` before it, scaled."""
    average = values.rolling(length, min_periods=1).mean() if length > 1 else values
    departure = values.to_numpy() - shift(average.to_numpy())
    is_rounding = np.abs(departure) <= 1e-9 * np.abs(values.to_numpy())
    return scaled(np.where(is_rounding, 0.0, departure))


def _net_of(values: Floats, other: Floats) -> Floats:
    """What is left of these values after a regression on the `other`."""
    other = np.where(np.isnan(values + other), 0.0, other)
    slope = blanks_as_zero(values) @ other / max(float(other @ other), 1.0)
    return np.asarray(values - slope * other)


def _copy_of_later_moves(moves: Floats, earned: Floats) -> Comovement | None:
    """How a field's changes match what is earned some bars on, as a forward return's do; None if at none."""
    padded = np.append(blanks_as_zero(earned), np.zeros(FURTHEST_AHEAD))
    by_bars_ahead = np.correlate(padded, blanks_as_zero(moves), "valid")
    ahead = int(np.abs(by_bars_ahead).argmax())
    match = Paired(moves[: max(len(moves) - ahead, 0)], earned[ahead:]).whole
    # The best of so many has more room for chance.
    return match if match.reaches(IMPLAUSIBLE_LEAD, errors=BEYOND_CHANCE + 1) else None
