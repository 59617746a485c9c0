"""Statistics, which are published well after the date that they carry.

A month's figure comes out in the next month. Dated at the month's start, or spread over its days, it shows
the future. Its prices need not foretell anything for that to be wrong, so it is known by its shape alone.
"""

from typing import Literal

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.errors import LookAheadError
from ensemble.data.bar_size import FRIDAY, MONDAY, SATURDAY, weekday
from ensemble.data.timetable import Timetable

STEP_ROWS = 4
"""Rows for which a weekly figure holds, in a week with a holiday."""
FEWEST_STEPS = 6
"""The steps that it takes to judge a series."""
DAILY_RUN, INTRADAY_RUN = 24, 1000
"""Steps in a row that show a part of a file to be filled forward. Quiet minutes also stand still."""
STEP_SIZE = 3
"""How many usual moves a step is, where it shows through a daily series. A weekend is worth 1.7."""


def state_lag(name: str, wait: str) -> str:
    """The remedy, with the `wait` that the delay must cover."""
    return (
        f"Set delay for '{name}' to the bars of the traded market that pass {wait}, or delay: 0 if each "
        "value really is known by then."
    )


def refuse_unknown_lag(
    name: str, bars: pd.DataFrame, related: Timetable, traded: Timetable, fills_at_next_close: bool
) -> None:
    """Stop if a related series looks like a statistic: a slow one, or a slow one spread over quicker rows."""
    size = related.size
    if size.seconds or size.days == 1:
        if how := how_spread(bars["close"].to_numpy(), related):
            remedy = state_lag(name, "from a row's date until the last figure that went into it is published")
            raise LookAheadError(
                f"'{name}' seems to be a slower series {how} to {size} rows, which then hold figures from "
                f"later in the month or week. Use the series as it is published. {remedy}"
            )
        return
    # An order that waits a whole bar of the statistic's length leaves it time to come out.
    has_time = fills_at_next_close and size.span <= traded.size.span
    if not (has_time or _has_range(bars) or _is_stated_price(related)):
        remedy = state_lag(name, "from the end of its period until it is published")
        raise LookAheadError(
            f"'{name}' is a {size} series with no range, like a statistic that is published after its period "
            f"ends. {remedy}"
        )


def how_spread(values: Floats, timetable: Timetable) -> Literal["filled forward", "interpolated"] | None:
    """How a weekly or slower figure seems to have been spread over these rows, if it has."""
    moves = np.diff(values)
    changed = np.flatnonzero(np.abs(moves) > 0)
    if _stands_still(changed, timetable):
        return "filled forward"
    if _seldom_turns(moves[changed]):
        return "interpolated"
    if timetable.size.days and _steps_with_the_calendar(moves, changed, timetable):
        return "filled forward"
    return None


def _stands_still(changed: Ints, timetable: Timetable) -> bool:
    """Whether most values are held for a week, or a long run of them is."""
    is_held = np.diff(changed) >= STEP_ROWS
    if len(is_held) < FEWEST_STEPS:
        return False
    run = DAILY_RUN if timetable.size.days else INTRADAY_RUN
    return bool(is_held.mean() > 0.7) or _most_among(is_held, run) == run


def _seldom_turns(moves: Floats) -> bool:
    """Whether it nearly always goes on the same way, in all or for 250 moves. Prices turn half the time."""
    turns = np.diff(np.sign(moves)) != 0
    if turns.sum() < FEWEST_STEPS:
        return False
    return bool(turns.mean() < 0.15) or _most_among(~turns, 250) > 225


def _steps_with_the_calendar(moves: Floats, changed: Ints, timetable: Timetable) -> bool:
    """Whether the first row of each month or week moves far more than the rest.

    So a slow figure shows in a ratio or a spread with a daily series.
    """
    dates = timetable.dates
    sizes = np.abs(moves[changed])
    for periods in (dates.astype("M8[M]"), dates - weekday(dates)):
        is_first = periods[changed + 1] > periods[changed]
        is_enough = min(is_first.sum(), (~is_first).sum()) >= 4 * FEWEST_STEPS
        if is_enough and np.median(sizes[is_first]) > STEP_SIZE * np.median(sizes[~is_first]):
            return True
    return False


def _has_range(bars: pd.DataFrame) -> bool:
    """Whether most bars have a high above their low, as a market's have."""
    return "high" in bars and "low" in bars and bool((bars["high"] > bars["low"]).mean() > 0.5)


def _is_stated_price(related: Timetable) -> bool:
    """Whether it is said to be a market's closes. Statistics are dated on weekends too, or in midweek."""
    source = related.source
    on_trading_days = bool((weekday(related.dates) < SATURDAY).all())
    whole_weeks = related.size.days != 7 or related.size.anchor in (MONDAY, FRIDAY)
    return source.is_timed or (source.stamped is not None and on_trading_days and whole_weeks)


def _most_among(flags: Flags, length: int) -> int:
    """The most flags that are set among any `length` in a row; 0 if there are not so many."""
    totals = np.append(0, np.cumsum(flags))
    return int((totals[length:] - totals[:-length]).max(initial=0))
