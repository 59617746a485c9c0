"""One market's stamps, and what they say about when each bar closes.

A stamp alone leaves that open. An hourly bar stamped 10:00 may have closed then or at 11:00, and a weekly one
stamped on Wednesday may begin its week or end it. So a timetable answers with the `latest` that a bar could
close, or else the earliest, and `data.timing` asks for whichever is safe.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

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
    naive_times,
    weekday,
)
from ensemble.data.calendars import is_for_futures, sessions_around, sessions_kept, zone_of
from ensemble.data.source import Source


@dataclass(frozen=True, eq=False)
class Timetable:
    """The times of a market's bars, and what they mean. Every array has shape (bars,).

    Weekly bars stamped on Mondays begin then, and close on the Friday:

    >>> mondays = np.arange("2020-01-06", "2020-01-20", 7, "M8[D]").astype("M8[us]")
    >>> weekly = Timetable(mondays, False, BarSize(days=7, anchor=MONDAY), Source(path="a.csv"))
    >>> weekly.stamped, str(weekly.last_days(latest=True, weekends=False)[0])
    ('open', '2020-01-10')
    """

    times: Times
    """The stamps as the file has them, oldest first."""
    utc: bool
    """Whether they had a zone, and so are now in UTC."""
    size: BarSize
    source: Source
    fills_at_once: Flags | bool = False
    """For a traded market, the bars whose order fills as good as at their close."""

    # What is stated.

    @property
    def hours(self) -> Hashable:
        """All that decides when a bar with a given stamp may be used."""
        source = self.source
        stated = (source.stamped, source.zone, source.session_close, source.calendar, source.delay is None)
        return self.utc, self.size, self.has_unknown_settlement, stated

    @property
    def has_time_of_day(self) -> bool:
        """Whether its bars close at a known hour: they are intraday, or the study states one."""
        return bool(self.size.seconds) or self.source.is_timed

    @property
    def has_zone(self) -> bool:
        """Whether its time zone is known, from the file or from the study."""
        return self.utc or bool(self.source.zone)

    @property
    def has_unknown_settlement(self) -> bool:
        """Whether it is a future with a `calendar` but no `session_close`.

        A calendar gives the end of trading. A future's daily close is its settlement, which for the DAX comes
        at 17:30 although Eurex trades until 22:00.
        """
        source = self.source
        if self.size.seconds or source.session_close or not source.calendar:
            return False
        has_multiplier = bool(getattr(source, "point_value", None))  # only a study's entry can state one
        return is_for_futures(source.calendar) or source.prices == "points" or has_multiplier

    @property
    def is_exact(self) -> bool:
        """Whether the study states all that it takes to know the instant at which each bar closes."""
        if self.size.seconds:
            return self.utc and bool(self.source.stamped)
        return self.source.is_timed and not self.has_unknown_settlement

    @property
    def states_its_close(self) -> bool:
        """Whether the exact time is the study's own word. A calendar's is only when the exchange shuts."""
        return self.is_exact and bool(self.size.seconds or self.source.session_close)

    @property
    def stamped(self) -> str | None:
        """Which end of a bar its stamp marks, if that is stated or plain from the calendar."""
        size = self.size
        if self.source.stamped or size.seconds:
            return self.source.stamped
        if size.days == 1:
            return "close"
        if size.months and size.anchor >= LATE_IN_MONTH and not size.eve:
            return "close"
        if size.months and size.anchor <= EARLY_IN_MONTH:
            return "open"
        # A Friday or a Saturday starts the week for some vendors, and ends it for others.
        return "open" if size.days == 7 and size.anchor == MONDAY else None

    # When each bar closes.

    @property
    def stamps(self) -> Times:
        """What each bar is indexed by: its time if it is intraday, or else its trading date."""
        return self.times if self.size.seconds else self.dates.astype("M8[us]")

    @property
    def dates(self) -> Times:
        """Each bar's trading date. A daily bar that is stamped on the evening before belongs to the next."""
        dates = self.times.astype("M8[D]")
        if self.size.eve and self.size.days == 1 and self.source.stamped != "close":
            is_evening = self.times - dates >= EVENING
            return np.asarray(dates + is_evening)
        return dates

    def last_days(self, *, latest: bool, weekends: bool) -> Times:
        """The date on which each bar of a day or longer closes.

        Where a stamp may mark either end of its period, `latest` takes it for the start. Without `weekends`,
        a period that ends on one closes on the Friday before.
        """
        if self.size.days == 1 or not self._marks_start(latest):
            return self.dates
        ends = self._ends_of_periods()
        if weekends:
            return ends
        return np.maximum(self.dates, np.busday_offset(ends, 0, "backward"))

    def instants(self, *, latest: bool, weekends: bool, utc: bool) -> Times:
        """The moment at which each bar closes: the `latest` that it could be, or else the earliest.

        It is in `utc` where the market's zone is known, or else in its local time.
        """
        if self.size.seconds:
            return self.times + self.size.span if self._marks_start(latest) else self.times
        days = self.last_days(latest=latest, weekends=weekends)
        local = pd.DatetimeIndex(self._local_closes(days, latest, utc).astype("M8[us]"))
        zone = zone_of(self.source.calendar) if self.source.calendar else self.source.timezone
        if not (utc and zone):
            return naive_times(local)
        # In the hour that comes twice in autumn, summer time is the earlier reading.
        is_summer_time = np.full(len(local), not latest)
        return naive_times(local.tz_localize(zone, is_summer_time, "shift_forward"))

    def _marks_start(self, latest: bool) -> bool:
        return self.stamped == "open" or (self.stamped is None and latest)

    def _ends_of_periods(self) -> Times:
        """The last date of the week, month or other period that each stamp begins."""
        size = self.size
        dates = self.dates
        if size.months and (size.anchor <= EARLY_IN_MONTH or size.eve):
            month = (self.times + (DAY - EVENING)).astype("M8[M]")
            return np.asarray((month + size.months).astype("M8[D]") - 1)
        if size.months:
            next_starts = pd.DatetimeIndex(dates) + pd.DateOffset(months=size.months)
            return np.asarray(next_starts.to_numpy("M8[D]") - 1)
        if size.days == 7 and size.anchor in (MONDAY, SUNDAY):
            sunday_before = dates - (weekday(dates) + 1) % 7
            return np.asarray(sunday_before + (7 if size.anchor == MONDAY else 6))
        if size.days == 7 and size.anchor == FRIDAY:
            return np.asarray(dates + 7)  # from one Friday's close to the next
        return np.asarray(dates + (size.days - 1))

    def _local_closes(self, days: Times, latest: bool, utc: bool) -> Times:
        """The local time at which the market closes on each of these days."""
        source = self.source
        stated = None
        if source.session_close:
            stated = pd.Timedelta(f"{source.session_close}:00").to_timedelta64()
        if source.calendar:
            sessions = sessions_around(source.calendar, self.times)
            return np.asarray(days + sessions.closing_hours_on(days, stated))
        if stated is not None:
            return np.asarray(days + stated)
        if latest:
            return np.asarray(days + DAY)
        # It closes no sooner than its stamp, where the stamp is known to be on the same clock.
        return np.maximum(days, self.times) if source.zone or not utc else days

    # The bar that is due next.

    def next_bar(self) -> "Timetable":
        """The timetable of the one bar that is due after the last.

        It follows the exchange's calendar if one is stated, or else comes one bar on, passing over weekends.
        """
        if self.source.calendar and self.size.days <= 1 and not self.size.months:
            due = self._next_in_calendar(self.source.calendar)
            if len(due):
                return replace(self, times=due)
        return replace(self, times=self._one_bar_on())

    def _next_in_calendar(self, code: str) -> Times:
        """The next stamp that falls in one of the exchange's sessions; none if the calendar has run out."""
        sessions = sessions_kept(code, self.times)
        last = self.times[-1:]
        if not self.size.seconds:
            date = self.dates[-1]
            next_date = sessions.dates[sessions.dates > date][:1]
            return np.asarray(last + (next_date - date))
        span = self.size.span
        last_close = last + span if self.stamped == "open" else last
        starts, ends = sessions.spells
        resumes = starts[ends > last_close][:1]
        idle_bars = np.maximum((resumes - last_close) // span, 0)
        return np.asarray(last + (idle_bars + 1) * span)

    def _one_bar_on(self) -> Times:
        size = self.size
        last = self.times[-1:]
        date = self.dates[-1:]
        if size.seconds:
            return last + size.span
        if size.days == 1:
            if size.week != 5 or weekday(date)[0] == SATURDAY:
                return last + DAY
            return np.asarray(last + (np.busday_offset(date, 1, "backward") - date))
        if size.months and self.stamped == "close" and size.anchor >= LATE_IN_MONTH:
            month_end = (date.astype("M8[M]") + size.months + 1).astype("M8[D]") - 1
            return np.asarray(np.busday_offset(month_end, 0, "backward"), "M8[us]")
        if size.months:
            return (pd.DatetimeIndex(last) + pd.DateOffset(months=size.months)).to_numpy()
        if size.days == 7:
            moved_by_holiday = (size.anchor - weekday(date) + 3) % 7 - 3
            return np.asarray(last + (7 + moved_by_holiday) * DAY)
        return last + size.days * DAY
