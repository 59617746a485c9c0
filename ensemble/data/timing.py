"""When a bar has closed, which its stamp alone does not say.

Where that stays in doubt, a related bar is taken to close as late as it could, and a traded one as early.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Times
from ensemble.data.bar_size import (
    DAY,
    EARLY_IN_MONTH,
    EVENING,
    FRIDAY,
    LATE_IN_MONTH,
    MONDAY,
    SATURDAY,
    SUNDAY,
    BarSize,
    weekday,
)
from ensemble.data.source import Source

STALE_AFTER = 5
"""Bars of its own that a market may miss before its last one stops standing in."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The times of a market's bars, and what they mean."""

    times: Times
    utc: bool
    size: BarSize
    source: Source

    @property
    def dates(self) -> Times:
        """Each bar's trading date."""
        dates = self.times.astype("M8[D]")
        if self.size.eve and self.size.days == 1 and self.source.stamped != "close":
            return np.asarray(dates + (self.times - dates >= EVENING))
        return dates

    @property
    def stamped(self) -> str | None:
        """Which end of a bar its stamp marks, if that is stated or plain from the calendar."""
        size = self.size
        if self.source.stamped or size.seconds:
            return self.source.stamped
        if size.months:
            late = size.anchor >= LATE_IN_MONTH and not size.eve
            return "open" if size.anchor <= EARLY_IN_MONTH else "close" if late else None
        if size.days == 7:
            return {MONDAY: "open", FRIDAY: "close", SATURDAY: "close"}.get(size.anchor)
        return "close" if size.days == 1 else None

    def last_days(self, *, latest: bool, weekends: bool) -> Times:
        """The date on which each bar of a day or longer closes."""
        size, dates = self.size, self.dates
        if size.days == 1 or self.stamped == "close" or (self.stamped is None and not latest):
            return dates
        if size.months and (size.anchor <= EARLY_IN_MONTH or size.eve):
            month = (self.times + (DAY - EVENING)).astype("M8[M]")
            ends = (month + size.months).astype("M8[D]") - 1
        elif size.months:
            ends = (pd.DatetimeIndex(dates) + pd.DateOffset(months=size.months)).to_numpy("M8[D]") - 1
        elif size.days == 7 and size.anchor in (MONDAY, SUNDAY):
            sunday = dates - (weekday(dates) + 1) % 7
            ends = sunday + (7 if size.anchor == MONDAY else 6)
        else:
            ends = dates + (size.days - 1)
        return np.asarray(ends if weekends else np.maximum(dates, np.busday_offset(ends, 0, "backward")))

    def next_stamp(self) -> Times:
        """When the bar after the last is due to be stamped."""
        size, last, date = self.size, self.times[-1:], self.dates[-1:]
        if size.seconds:
            return last + size.span
        if size.days == 1:
            step = np.busday_offset(date, 1, "backward") - date if size.week == 5 else DAY
            return last + (DAY if weekday(date)[0] == SATURDAY else step)
        if size.months and self.stamped == "close" and size.anchor >= LATE_IN_MONTH:
            end = (date.astype("M8[M]") + size.months + 1).astype("M8[D]") - 1
            return np.asarray(np.busday_offset(end, 0, "backward"), "M8[us]")
        if size.months:
            return (pd.DatetimeIndex(last) + pd.DateOffset(months=size.months)).to_numpy()
        return last + (size.days + ((size.anchor - weekday(date) + 3) % 7 - 3 if size.days == 7 else 0)) * DAY


def closing_times(related: Schedule, traded: Schedule) -> tuple[Times, Times]:
    """When each related bar is known and when each traded bar is decided, on one scale."""
    if related.size.seconds and traded.size.seconds:
        return related.times + _wait(related, traded), traded.times
    weekends = traded.size.week == 7
    timed = related.source.session_close and traded.source.session_close
    if related.size.seconds or traded.size.seconds or timed:
        zoned = [market.utc or bool(market.source.timezone) for market in (related, traded)]
        utc = related.utc or traded.utc or all(zoned)
        return _instants(related, True, weekends, utc), _instants(traded, False, weekends, utc)
    if related.size == traded.size and related.stamped == traded.stamped:
        return related.dates.astype("M8[us]"), traded.dates.astype("M8[us]")
    known, decided = (
        related.last_days(latest=True, weekends=weekends),
        traded.last_days(latest=False, weekends=False),
    )
    return known.astype("M8[us]"), decided.astype("M8[us]")


def _wait(related: Schedule, traded: Schedule) -> np.timedelta64:
    """How far a traded stamp must be past a related one for the related bar to have closed."""
    none = np.timedelta64(0, "us")
    if related.stamped is None and traded.stamped is None and related.size.span >= traded.size.span:
        # Both mark the open, or both the close. Files that differ are caught as a late close; a shorter
        # bar's overlap would be too slight for that, so it waits.
        return related.size.span - traded.size.span
    own = none if related.stamped == "close" else related.size.span
    return own - (traded.size.span if traded.stamped == "open" else none)


def _instants(market: Schedule, latest: bool, weekends: bool, utc: bool) -> Times:
    if market.size.seconds:
        opens = market.stamped == "open" or (market.stamped is None and latest)
        return market.times + market.size.span if opens else market.times
    days, source = market.last_days(latest=latest, weekends=weekends), market.source
    if source.session_close:
        local = days + pd.Timedelta(f"{source.session_close}:00").to_timedelta64()
    elif latest:
        local = days + DAY
    else:  # it closes no sooner than its stamp, where the stamp is known to be on the same clock
        local = np.maximum(days, market.times) if source.timezone or not utc else days
    index = pd.DatetimeIndex(local.astype("M8[us]"))
    if utc and source.timezone:
        summer = np.full(len(index), not latest)
        index = index.tz_localize(source.timezone, summer, "shift_forward").tz_convert(None)
    return index.to_numpy()


def still_fresh(related: Schedule, traded: Schedule, known: Times, decided: Times) -> Flags:
    """Whether the related bar that was known at each of these times may serve that traded bar."""
    size = related.size
    if size.days == 1:
        timed = traded.size.seconds and not related.source.session_close  # known only once its date is over
        dates, today = known.astype("M8[D]") - int(bool(timed)), decided.astype("M8[D]")
        missed = np.busday_count(dates + 1, today + 1) if size.week == 5 else (today - dates) / DAY
        return np.asarray(missed <= STALE_AFTER)
    if not size.seconds:
        return np.asarray(decided - known <= STALE_AFTER * size.span)
    # Nights and weekends age nothing, so intraday bars age by the traded market's clock.
    waited = np.arange(len(decided)) - np.searchsorted(decided, known)
    return np.asarray((waited * traded.size.span <= STALE_AFTER * size.span) & (decided - known <= 7 * DAY))
