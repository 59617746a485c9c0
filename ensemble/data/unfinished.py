"""A file's last row may be a bar in progress, whose close is only the latest price. It is left out.

Nothing is assumed about when a market closes. Where the study does not say, a daily bar has closed once its
date is over: in the market's `timezone`, or else in UTC, by when every exchange has shut.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ensemble.core.window import show_date
from ensemble.data.bar_size import DAY, FIRST_BARS, HOUR, measure
from ensemble.data.calendars import sessions_around
from ensemble.data.readers import Reading
from ensemble.data.timetable import Timetable

FURTHEST_WEST, FURTHEST_EAST = 12 * HOUR, 14 * HOUR
"""How far a clock with no stated zone may be behind UTC, and ahead of it."""


def without_unfinished_bar(reading: Reading, accepted: Collection[str] = ()) -> Reading:
    """Without its last bar, unless that is known to have closed.

    Where the study states no closing time, a date in `accepted` or in the market's `accept` has closed.
    """
    times = reading.times
    if reading.has_later or len(times) < 3:
        return reading
    if times[-1] > _now() + FURTHEST_EAST:  # It is mistyped or simulated, which the tests for bad bars tell.
        return reading
    size = measure(times[-FIRST_BARS - 1 : -1])
    last = Timetable(times[-1:], reading.is_utc, size, reading.source)
    date = show_date(reading.bars.index[-1])
    is_stated = last.is_exact if size.seconds else reading.source.is_timed and last.stamped is not None
    is_vouched_for = not is_stated and date.startswith((*accepted, *reading.source.accept))
    if is_vouched_for or not _may_be_open(reading, last):
        return reading
    return replace(reading, bars=reading.bars.iloc[:-1], unfinished=date)


def _may_be_open(reading: Reading, last: Timetable) -> bool:
    closes = _closing(last)
    if last.size.span > DAY:
        # A vendor may date the week or the month in progress by its latest day.
        due = replace(last, times=reading.times[-2:-1]).next_bar()
        closes = max(closes, _closing(due))
    if _now() < closes:
        return True

    # A file that was saved while the bar was open still has the price of that moment.
    path = reading.source.path
    if path is None or not last.is_exact:
        return False
    saved = np.datetime64(path.stat().st_mtime_ns, "ns")
    return bool(closes - last.size.span < saved < closes)


def _closing(bar: Timetable) -> np.datetime64:
    """The latest moment, in UTC, at which this one bar may close."""
    closes: np.datetime64 = bar.instants(latest=True, weekends=bar.size.week == 7, utc=True)[0]
    has_time_of_day = bar.size.seconds or bar.source.session_close
    if has_time_of_day and not (bar.utc or bar.source.zone):
        closes = closes + FURTHEST_WEST
    if bar.size.seconds and bar.utc and bar.source.calendar:
        # The session's last bar may be a short one.
        session_closes = sessions_around(bar.source.calendar, bar.times).closes
        closes = min([closes, *session_closes[session_closes > bar.times[0]][:1]])
    return closes


def _now() -> np.datetime64:
    return np.datetime64("now")
