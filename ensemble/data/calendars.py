"""An exchange's sessions, from `exchange_calendars`: its zone, its holidays and each day's close.

The library is slow to import and to build a calendar, so it is asked only when a market states `calendar`,
and once for each exchange.
"""

from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints, Times
from ensemble.core.errors import suggest
from ensemble.data.bar_size import is_intraday

US_FUTURES = ("CMES", "IEPA", "us_futures")
"""They list US holidays as short sessions, on which grains, livestock and softs are shut."""
FOR_FUTURES = (*US_FUTURES, "XEUR", "XEEE", "XCBF", "24/5")
"""The calendars whose close is the end of trading, and not the time of the day's closing price."""
HOLIDAYS_JUDGED = 6
"""The latest holidays that show whether a market trades on them."""


@dataclass(frozen=True, eq=False)
class Sessions:
    """The days on which an exchange trades, oldest first. Each array has shape (sessions,)."""

    dates: Times
    opens: Times
    """In UTC, as are the closes."""
    closes: Times
    break_starts: Times
    """When lunch begins and ends, in UTC; NaT on a day with no break."""
    break_ends: Times
    closing_hours: Times
    """Each close as the local time since the start of its date."""
    regular_hours: Times
    """The same as it is on full days around then."""

    @property
    def spells(self) -> tuple[Times, Times]:
        """The starts and the ends of its spells of trading, in order. A day with a lunch break has two."""
        has_break = (self.break_starts > self.opens) & (self.break_ends < self.closes)
        starts = np.concatenate([self.opens, self.break_ends[has_break]])
        ends = np.concatenate([self.break_starts[has_break], self.closes])
        return np.sort(starts), np.sort(ends)

    def lengths_on(self, dates: Times) -> Times:
        """The time from the open to the close on each date."""
        rows = self._rows_of(dates)
        return np.asarray(self.closes[rows] - self.opens[rows])

    def closing_hours_on(self, dates: Times, stated: np.timedelta64 | None) -> Times:
        """The local closing time on each date. A stated time holds, except that it too ends early."""
        row = self._rows_of(dates)
        regular = self.regular_hours[row]
        hours = np.where(self.dates[row] == dates, self.closing_hours[row], regular)
        if stated is None:
            return hours
        after_hours = np.maximum(stated - regular, np.timedelta64(0))
        return np.where(hours < regular, np.minimum(stated, hours + after_hours), stated)

    def _rows_of(self, dates: Times) -> Ints:
        """The session of each date, or else the next, or else the last."""
        return np.minimum(np.searchsorted(self.dates, dates), len(self.dates) - 1)


@lru_cache(maxsize=256)
def zone_of(code: str) -> str:
    """The time zone of the exchange with this code."""
    import exchange_calendars

    codes = exchange_calendars.get_calendar_names()
    if code not in codes:
        raise ValueError(f"unknown calendar {code!r}. {suggest(code, codes)}")
    return str(exchange_calendars.get_calendar(code).tz)


@lru_cache(maxsize=256)
def is_for_futures(code: str) -> bool:
    """Whether the calendar is that of futures or currencies, under any of its names."""
    return _main_code(code) in FOR_FUTURES


def _main_code(code: str) -> str:
    """`CMES` for `CBOT`, and so on."""
    import exchange_calendars

    return str(exchange_calendars.resolve_alias(code))


def sessions_kept(code: str, times: Times) -> Sessions:
    """The sessions in which a market with bars at these `times` is expected to trade.

    One calendar serves all of an exchange's futures. Stock indices trade on the morning of a US holiday and
    corn does not, so those sessions count only if the market had bars on most of the last six.
    """
    sessions = sessions_around(code, times)
    if _main_code(code) not in US_FUTURES:
        return sessions
    is_holiday = ~np.isin(sessions.dates, sessions_around("XNYS", times).dates)
    is_past = (sessions.dates >= times[0]) & (sessions.dates < times[-1].astype("M8[D]"))
    latest = np.flatnonzero(is_holiday & is_past)[-HOLIDAYS_JUDGED:]
    if is_intraday(times):
        had_bar = np.searchsorted(times, sessions.closes[latest]) > np.searchsorted(
            times, sessions.opens[latest], "right"
        )
    else:
        had_bar = np.isin(sessions.dates[latest], times.astype("M8[D]"))
    if had_bar.sum() > len(latest) / 2:
        return sessions
    return Sessions(*(getattr(sessions, column.name)[~is_holiday] for column in fields(sessions)))


def sessions_around(code: str, times: Times) -> Sessions:
    """The exchange's sessions from before the first of these times to the year after the last."""
    first, last = pd.DatetimeIndex(times[[0, -1]]).year
    # One wide span serves nearly every call, and building a calendar is slow.
    return _sessions(code, min(first, 1980), max(last, pd.Timestamp.now().year) + 1)


@lru_cache(maxsize=256)
def _sessions(code: str, first_year: int, last_year: int) -> Sessions:
    """The sessions of these years, as far as the calendar knows them."""
    import exchange_calendars

    # Some calendars know their holidays only between two dates.
    usual = exchange_calendars.get_calendar(code)
    earliest, latest = usual.bound_min() or pd.Timestamp("1800"), usual.bound_max() or pd.Timestamp("2200")
    year = pd.DateOffset(years=1)
    start = min(max(pd.Timestamp(first_year, 1, 1), earliest), latest - year)
    end = max(min(pd.Timestamp(last_year, 12, 31), latest), start + year)
    calendar = exchange_calendars.get_calendar(code, start=start, end=end)

    hours = calendar.closes.dt.tz_convert(calendar.tz).dt.tz_localize(None) - calendar.sessions
    regular = hours.mask(calendar.sessions.isin(calendar.early_closes)).ffill().bfill()
    return Sessions(
        dates=calendar.sessions.to_numpy("M8[D]"),
        opens=calendar.opens.dt.tz_localize(None).to_numpy("M8[us]"),
        closes=calendar.closes.dt.tz_localize(None).to_numpy("M8[us]"),
        break_starts=calendar.break_starts.dt.tz_localize(None).to_numpy("M8[us]"),
        break_ends=calendar.break_ends.dt.tz_localize(None).to_numpy("M8[us]"),
        closing_hours=hours.to_numpy("m8[us]"),
        regular_hours=regular.to_numpy("m8[us]"),
    )
