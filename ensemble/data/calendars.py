"""An exchange's sessions, from `exchange_calendars`: its zone, its holidays and each day's close.

The library is slow to import and to build a calendar, so it is asked only when a market states `calendar`,
and once for each exchange.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from ensemble.core.arrays import Times
from ensemble.core.errors import suggest


@dataclass(frozen=True, eq=False)
class Sessions:
    """The days on which an exchange trades, oldest first. Each array has shape (sessions,)."""

    dates: Times
    opens: Times
    """In UTC, as are the closes."""
    closes: Times
    closing_hours: Times
    """Each close as the local time since the start of its date."""
    regular_hours: Times
    """The same as it is on full days around then."""

    def closing_hours_on(self, dates: Times, stated: np.timedelta64 | None) -> Times:
        """The local closing time on each date. A stated time holds, except that it too ends early."""
        row = np.minimum(np.searchsorted(self.dates, dates), len(self.dates) - 1)
        regular = self.regular_hours[row]
        hours = np.where(self.dates[row] == dates, self.closing_hours[row], regular)
        if stated is None:
            return hours
        after_hours = np.maximum(stated - regular, np.timedelta64(0))
        return np.where(hours < regular, np.minimum(stated, hours + after_hours), stated)


@lru_cache(maxsize=256)
def zone_of(code: str) -> str:
    """The time zone of the exchange with this code."""
    import exchange_calendars

    codes = exchange_calendars.get_calendar_names()
    if code not in codes:
        raise ValueError(f"unknown calendar {code!r}. {suggest(code, codes)}")
    return str(exchange_calendars.get_calendar(code).tz)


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
        closing_hours=hours.to_numpy("m8[us]"),
        regular_hours=regular.to_numpy("m8[us]"),
    )
