"""When a bar has closed, which its stamp alone does not say.

An hourly bar stamped 10:00 may have closed then or at 11:00, and a daily bar from New York closes hours after
Tokyo's of the same date. Using one too soon is a look-ahead that cutting the data cannot show. So where the
study leaves it in doubt, a related bar is taken to close as late as it could, and a traded one as early.

A `Timetable` is one market's stamps and their meaning, `latest_closed` is the waiting rule between two of
them, and `still_fresh` limits how long a bar stands in for missing ones.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Ints, Times
from ensemble.core.markets import Market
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
    naive_times,
    weekday,
)
from ensemble.data.calendars import sessions_around, zone_of
from ensemble.data.source import Source

NO_TIME = np.timedelta64(0, "us")
FURTHEST_EAST = np.timedelta64(9, "h")
"""Times with no zone may be Sydney's, where New York's day ends at up to nine on the next morning."""
OPENS_JUDGED = 60
"""Bars over which opens are compared with the closes before them."""
STALE_AFTER = 5
"""Bars of its own that a market may miss before its last one stops standing in."""


@dataclass(frozen=True, eq=False)
class Timetable:
    """The times of a market's bars, and what they mean.

    >>> mondays = np.arange("2020-01-06", "2020-01-20", 7, "M8[D]").astype("M8[us]")
    >>> weekly = Timetable(mondays, False, BarSize(days=7, anchor=MONDAY), Source(path="a.csv"))
    >>> weekly.stamped, str(weekly.last_days(latest=True, weekends=False)[0])
    ('open', '2020-01-10')
    """

    times: Times
    """(bars,): the stamps as the file has them, oldest first."""
    utc: bool
    """Whether they had a zone, and so are now in UTC."""
    size: BarSize
    source: Source
    fills_at_once: Flags | bool = False
    """For a traded market, the bars whose order fills as good as at their close."""

    @property
    def hours(self) -> Hashable:
        """All that decides when a bar with a given stamp may be used."""
        source = self.source
        stated = (source.stamped, source.zone, source.session_close, source.calendar, source.delay is None)
        return self.utc, self.size, stated

    @property
    def is_exact(self) -> bool:
        """Whether the study states all that it takes to know the instant at which each bar closes."""
        return self.utc and bool(self.source.stamped) if self.size.seconds else self.source.is_timed

    @property
    def stamps(self) -> Times:
        """What each bar is indexed by: its time if it is intraday, or else its trading date."""
        return self.times if self.size.seconds else self.dates.astype("M8[us]")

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
        if size.days == 1 or (size.months and size.anchor >= LATE_IN_MONTH and not size.eve):
            return "close"
        # A Friday or a Saturday starts the week for some vendors, and ends it for others.
        starts = (size.months and size.anchor <= EARLY_IN_MONTH) or (size.days == 7 and size.anchor == MONDAY)
        return "open" if starts else None

    def last_days(self, *, latest: bool, weekends: bool) -> Times:
        """The date on which each bar of a day or longer closes.

        Where a stamp may mark either end of its period, `latest` takes it for the start. Without `weekends`,
        a period that ends on one closes on the Friday before.
        """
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
        elif size.days == 7 and size.anchor == FRIDAY:
            ends = dates + 7  # from one Friday's close to the next
        else:
            ends = dates + (size.days - 1)
        return np.asarray(ends if weekends else np.maximum(dates, np.busday_offset(ends, 0, "backward")))

    def next_bar(self) -> "Timetable":
        """The schedule of the one bar that is due after the last."""
        return replace(self, times=self._next_stamp())

    def _next_stamp(self) -> Times:
        """By the exchange's calendar if one is stated, or else one bar on, passing over weekends."""
        size, last, date = self.size, self.times[-1:], self.dates[-1:]
        if self.source.calendar and size.days <= 1 and not size.months:
            due = self._next_in_calendar(self.source.calendar)
            if len(due):
                return due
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

    def _next_in_calendar(self, code: str) -> Times:
        """The next stamp that falls in one of the exchange's sessions; none if the calendar has run out."""
        sessions, last, date = sessions_around(code, self.times), self.times[-1:], self.dates[-1]
        if not self.size.seconds:
            return np.asarray(last + (sessions.dates[sessions.dates > date][:1] - date))
        # A bar that is stamped at its start is the session's last when it reaches the close.
        due = last + self.size.span
        unfinished = sessions.closes > (due if self.stamped == "open" else last)
        return np.maximum(due, sessions.opens[unfinished][:1])

    def waits_for(self, related: "Timetable") -> int:
        """On how many of its bars a related market waits, because it may close after the order fills."""
        if closing_times(related, self).doubt == NO_TIME:
            return 0
        return int(np.broadcast_to(self.fills_at_once, len(self.times)).sum())

    def instants(self, *, latest: bool, weekends: bool, utc: bool) -> Times:
        """The moment at which each bar closes: the `latest` that it could be, or else the earliest."""
        if self.size.seconds:
            is_start = self.stamped == "open" or (self.stamped is None and latest)
            return self.times + self.size.span if is_start else self.times
        days, source = self.last_days(latest=latest, weekends=weekends), self.source
        stated = pd.Timedelta(f"{source.session_close}:00").to_timedelta64() if source.session_close else None
        if source.calendar:
            local = days + sessions_around(source.calendar, self.times).closing_hours_on(days, stated)
        elif stated is not None:
            local = days + stated
        elif latest:
            local = days + DAY
        else:  # it closes no sooner than its stamp, where the stamp is known to be on the same clock
            local = np.maximum(days, self.times) if source.zone or not utc else days
        index = pd.DatetimeIndex(local.astype("M8[us]"))
        if utc and (zone := zone_of(source.calendar) if source.calendar else source.timezone):
            index = index.tz_localize(zone, np.full(len(index), not latest), "shift_forward")
        return naive_times(index)


def fills_at_once(market: Market, schedule: Timetable, fill: str) -> Flags | bool:
    """The bars whose order is to be taken as filling at their own close.

    Those are all under `same_close`, and otherwise those where most of the last 60 opens that orders filled
    at repeated the previous close, or nearly, as in a market that trades around the clock. Such an order
    leaves no night in which a related market could finish its bar.
    """
    has_open = pd.Series(market.opens_for(fill)).notna()
    if not has_open.any():
        return fill == "same_close"
    if schedule.size.seconds or schedule.stamped is None:
        slight = has_open  # a bar with the same stamp may last until the next close
    else:
        slight = has_open & market.slight_gaps.to_numpy()
    slight_count, open_count = (one.rolling(OPENS_JUDGED, min_periods=1).sum() for one in (slight, has_open))
    return (slight_count > open_count / 2).to_numpy()


class Closings(NamedTuple):
    """When the bars of two markets close, on one scale."""

    known: Times
    """(related bars,): when each is known."""
    decided: Times
    """(traded bars,): when each one's order is decided."""
    doubt: np.timedelta64 = NO_TIME
    """How much later than `known` a related bar may yet close, for all that the study states."""


def closing_times(related: Timetable, traded: Timetable) -> Closings:
    """Match two markets by the time of day where either has one or both state theirs, or else by date."""
    is_vouched_for, weekends = related.source.delay is not None, traded.size.week == 7
    longer_by, is_unstated = related.size.span - traded.size.span, not (related.stamped or traded.stamped)
    if related.size.seconds and traded.size.seconds and is_unstated and longer_by >= NO_TIME:
        # Both are taken to mark the same end of a bar. A shorter bar gets no such benefit.
        doubt = NO_TIME if is_vouched_for else traded.size.span
        return Closings(related.times + longer_by, traded.times, doubt)
    if related.size.seconds or traded.size.seconds or (related.source.is_timed and traded.source.is_timed):
        utc = related.utc or traded.utc or bool(related.source.zone and traded.source.zone)
        known = related.instants(latest=True, weekends=weekends, utc=utc)
        is_stated = utc or related.source.is_timed or is_vouched_for
        if traded.size.seconds and not related.size.seconds and not is_stated:
            known = known + FURTHEST_EAST
        return Closings(known, traded.instants(latest=False, weekends=weekends, utc=utc))
    if related.size == traded.size and related.stamped == traded.stamped:
        known, decided = related.dates, traded.dates
    else:
        known = related.last_days(latest=True, weekends=weekends)
        decided = traded.last_days(latest=False, weekends=False)
    return Closings(known.astype("M8[us]"), decided.astype("M8[us]"), NO_TIME if is_vouched_for else DAY)


class Closed(NamedTuple):
    """For each traded bar: the latest related bar that it may use or -1, and when each of the two closed."""

    bars: Ints
    known: Times
    decided: Times


def latest_closed(related: Timetable, traded: Timetable) -> Closed:
    """The waiting rule: a related bar is used once it is known to have closed before the order fills.

    An order that fills at the next open leaves time for a late close. One that fills at once does not, so
    there the related bar must be known earlier by the whole of the doubt.
    """
    known, decided, doubt = closing_times(related, traded)
    deadline = np.where(traded.fills_at_once, decided - doubt, decided)
    bars = np.searchsorted(known, np.maximum.accumulate(deadline), "right") - 1
    return Closed(bars, known[bars], decided)


def still_fresh(related: Timetable, traded: Timetable, known: Times, decided: Times) -> Flags:
    """Whether the related bar that was known at each of these times may serve that traded bar.

    It may until its market has missed five bars, which covers the longest usual holidays. After that its
    components abstain, so that a market which has stopped trading does not go on voting.
    """
    size = related.size
    if size.days == 1:
        timed = traded.size.seconds and not related.source.is_timed  # known only once its date is over
        dates, today = known.astype("M8[D]") - int(bool(timed)), decided.astype("M8[D]")
        missed = np.busday_count(dates + 1, today + 1) if size.week == 5 else (today - dates) / DAY
        return np.asarray(missed <= STALE_AFTER)
    if not size.seconds:
        return np.asarray(decided - known <= STALE_AFTER * size.span)
    # Nights and weekends age nothing, so intraday bars age by the traded market's clock.
    waited = np.arange(len(decided)) - np.searchsorted(decided, known)
    return np.asarray((waited * traded.size.span <= STALE_AFTER * size.span) & (decided - known <= 7 * DAY))
