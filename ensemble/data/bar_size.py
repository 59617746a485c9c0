"""How long a market's bars are, and how many make a year, judged from their times alone.

Times here are sorted NumPy arrays of shape (bars,), with no zone. Every judgement goes by what is usual,
a median or a share, so that holidays, half days and missing bars do not sway it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints, Times
from ensemble.core.window import DAILY_YEAR

FIRST_BARS = 21
"""Enough bars to tell their size, whatever holidays fall among them."""
DAY = np.timedelta64(1, "D")
HOUR = np.timedelta64(1, "h")
OVERNIGHT = 16 * HOUR
"""Bars that are closer together than this are of one session."""
EVENING = 11 * HOUR
"""The earliest hour in UTC at which a market's next day begins."""
MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6
EARLY_IN_MONTH, LATE_IN_MONTH = 7, 24
"""A monthly stamp up to the first of these days starts its month, and one from the second ends it."""


@dataclass(frozen=True)
class BarSize:
    """The length of a bar: so many seconds, days or months, of which only one is set."""

    seconds: float = 0
    """The length of an intraday bar."""
    days: int = 0
    months: int = 0
    anchor: int = 0
    """The usual weekday of a weekly stamp, or day of the month of a monthly one."""
    week: int = 5
    """Days in a week on which it trades."""
    eve: bool = False
    """Bars are, or monthly ones may be, stamped on the evening before, as currency sessions open."""

    @property
    def span(self) -> np.timedelta64:
        """The longest that a bar lasts."""
        return np.timedelta64(round((self.seconds + (self.days + self.months * 31) * 86_400) * 1e6), "us")

    def __str__(self) -> str:
        if self.seconds:
            units = (("hour", 3600), ("minute", 60), ("second", 1))
            unit, length = next((pair for pair in units if self.seconds % pair[1] == 0), units[-1])
            return "hourly" if self.seconds == 3600 else f"{self.seconds / length:g}-{unit}"
        if self.months:
            return {1: "monthly", 3: "quarterly", 12: "yearly"}.get(self.months, f"{self.months}-month")
        return {1: "daily", 7: "weekly"}.get(self.days, f"{self.days}-day")


def naive_times(index: pd.Index) -> Times:
    """The times of bars as NumPy holds them: in UTC if they have a zone."""
    return np.asarray(index, "M8[us]")


def weekday(times: Times) -> Ints:
    """From 0 for Monday to 6 for Sunday."""
    return (times.astype("M8[D]").astype(np.int64) + 3) % 7


def is_intraday(times: Times) -> bool:
    """Whether many of these bars follow the last within a session."""
    return len(times) > 1 and bool(np.mean(np.diff(times) < OVERNIGHT) > 1 / 3)


def measure(times: Times) -> BarSize:
    """The size of bars with these times, of which there are at least two.

    >>> fridays = naive_times(pd.date_range("2020-01-03", periods=9, freq="W-FRI"))
    >>> size = measure(fridays)
    >>> str(size), size.anchor == FRIDAY, bars_per_year(fridays, size)
    ('weekly', True, 52.0)
    """
    gaps, dates = np.diff(times), times.astype("M8[D]")
    share = np.bincount(weekday(dates), minlength=7) / len(dates)
    if is_intraday(times):
        seconds = _middle(gaps[gaps < OVERNIGHT] / np.timedelta64(1, "s"))
        # A five-day market reaches into one day of the weekend or both, but only for a few hours.
        shuts = np.sum(gaps > 36 * HOUR) * 14 * DAY > gaps.sum()
        return BarSize(seconds, week=7 if share[SATURDAY] > 0.5 * share.max() and not shuts else 5)
    steps = np.maximum(1, np.round(gaps / DAY))
    if np.mean(steps == 1) > 1 / 3:
        return _daily(times, dates)
    days = int(_middle(steps))
    if days >= 26:
        anchor = int(_middle((dates - dates.astype("M8[M]")) / DAY)) + 1
        eve = anchor >= LATE_IN_MONTH and bool((times - dates >= EVENING).any())
        return BarSize(months=round(days / 30.4), anchor=anchor, eve=eve)
    return BarSize(days=7, anchor=int(share.argmax())) if 6 <= days <= 8 else BarSize(days=days)


def _daily(times: Times, dates: Times) -> BarSize:
    """Daily bars. Those stamped on Sunday to Thursday evenings are the next day's, as in currencies."""
    evening, days = times - dates >= EVENING, weekday(dates)
    eve = SUNDAY in days[evening] and not np.isin(days[evening], (FRIDAY, SATURDAY)).any()
    share = np.bincount((days + evening) % 7 if eve else days) / len(days)
    return BarSize(days=1, week=max(5, int((share > 0.05).sum())), eve=eve)


def _middle(values: Times) -> float:
    """The median, which is always one of the values."""
    return float(np.sort(values)[len(values) // 2])


def bars_per_year(times: Times, size: BarSize) -> float:
    """The usual count: 252 days or 365, times the bars in a day.

    It is what a Sharpe ratio or a volatility is annualised by. Weekly bars give 52 and monthly ones 12.
    """
    if size.months:
        return 12 / size.months
    if size.days > 1:
        return 52.0 if size.days == 7 else 365 / size.days
    days = 365.0 if size.week == 7 else DAILY_YEAR * size.week / 5
    return days * _bars_per_day(times, size) if size.seconds else days


def _bars_per_day(times: Times, size: BarSize) -> float:
    """The bars in a usual 24 hours that begin on a day with a trading day after it."""
    starts = times[(times + DAY <= times[-1]) & ((weekday(times) < FRIDAY - 1) | (size.week == 7))]
    if len(starts):
        return _middle(np.searchsorted(times, starts + DAY) - np.searchsorted(times, starts))
    if (np.diff(times) < 4 * HOUR).all() and times[-1] - times[0] > 10 * HOUR:
        return 86_400 / size.seconds  # it shows no sign of closing
    return float(np.unique(times.astype("M8[D]"), return_counts=True)[1].max())
