"""Which month is held when. It sees which months have bars, and their volume, but no price.

Each roll is planned when the month before it is entered, from what was known then. So it can be announced
weeks ahead, and no later bar moves it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ensemble.core.arrays import Flags, Times
from ensemble.core.markets import ROLL_GRACE
from ensemble.data.contracts.curve import Curve
from ensemble.data.contracts.habits import Habits, History, first_weekdays
from ensemble.data.contracts.months import first_days
from ensemble.data.source import Roll

WATCHED = np.timedelta64(30, "D")
"""For so long before a planned roll, the volume may bring it forward."""
OVERTAKEN_BARS = 2
"""It does once the next month has been the more traded on so many bars in a row."""
ENDED_BARS = 3
"""A month that lacks so many of the next one's bars in a row has ended."""
RECENT_BARS = 5
"""Volume is compared over so many bars, and brings no roll forward in a month's first so many."""


class Stint(NamedTuple):
    """One month's turn to be held."""

    month: int
    start: np.datetime64
    """The date at whose close it is ordered."""
    due: np.datetime64
    """The roll out of it is to be ordered at the first close from this date on."""
    successor: int | None
    """The month to roll into. None where the volume at the time will choose."""


class RollFinder:
    """The stints of one curve, under a market's `roll`."""

    def __init__(self, curve: Curve, roll: Roll) -> None:
        self.curve = curve
        self.roll = roll
        self._habits: Habits | None = None

    def first(self) -> Stint | None:
        """The first that can be planned, on a day when its month traded. None if there is none yet."""
        dates = self.curve.dates
        has_volume = bool(self.curve.volume.any())
        for place, date in enumerate(dates):
            if self.roll.days_before is None and not self._learn(date):
                continue
            month = self._most_traded(place, after=None)
            if month is not None and (not has_volume or self.curve.volumes(month)[place] > 0):
                return self._planned(month, date)
        return None

    def following(self, stint: Stint, after: np.datetime64) -> list[Stint]:
        """This stint, and those that begin later than `after`."""
        stints = [stint]
        while (roll := self._next_roll(stints[-1], max(after, stints[-1].start))) is not None:
            stints.append(self._planned(*roll))
        return stints

    def restated(self, stint: Stint) -> Stint:
        """A saved stint, with whatever `roll` now states in place of its plan."""
        if self.roll.days_before is not None:
            stint = stint._replace(due=self._due_after(stint.month, stint.start))
        if months := self.roll.months_of_year:
            stint = stint._replace(successor=_next_of(months, stint.month))
        return stint

    def is_settled(self, stint: Stint, after: np.datetime64) -> bool:
        """Whether it surely goes on to the last date. Telling that takes no earlier contract."""
        return self.curve.dates[-1] < stint.due and self._next_roll(stint, after) is None

    def _planned(self, month: int, date: np.datetime64) -> Stint:
        habits = self._learn(date)
        months = self.roll.months_of_year or (habits.liquid if habits else None)
        return Stint(month, date, self._due_after(month, date), _next_of(months, month) if months else None)

    def _learn(self, date: np.datetime64) -> Habits | None:
        """The habits as of this date. Where the volume has gone silent, the last ones stand."""
        if self.roll.days_before is None or self.roll.months is None:
            self._habits = self._history.habits_on(date) or self._habits
        return self._habits

    @cached_property
    def _history(self) -> History:
        return History(self.curve, self.roll.months_of_year)

    def _due(self, month: int) -> np.datetime64:
        if self.roll.days_before is not None:
            gone_by = first_days(month) - self.roll.days_before
            return _weekdays_after(gone_by, -1)
        if self._habits is None:
            raise NoHabits
        return _weekdays_after(first_weekdays(month), self._habits.leave)

    def _due_after(self, month: int, start: np.datetime64) -> np.datetime64:
        return max(self._due(month), start + 1)

    def _next_roll(self, stint: Stint, after: np.datetime64) -> tuple[int, np.datetime64] | None:
        """The month that follows this stint and the date of the order, if that has come."""
        dates = self.curve.dates
        first = int(np.searchsorted(dates, after, "right"))
        due = int(np.searchsorted(dates, stint.due))
        last_chance = due if stint.successor is None else due + ROLL_GRACE
        old = self.curve.volumes(stint.month)
        new = self.curve.volumes(stint.successor)
        has_old, has_new = ~np.isnan(old), ~np.isnan(new)
        bars_held = np.cumsum(has_old & (dates > stint.start))
        may_leave = has_old & (bars_held > 1)  # The roll into it fills on its first bar.

        rolls = may_leave & has_new & (dates >= stint.due)
        rolls |= _in_a_row(has_new & ~has_old, ENDED_BARS)
        if self.roll.days_before is None:
            is_watched = (dates >= stint.due - WATCHED) & (bars_held > RECENT_BARS)
            rolls |= is_watched & _in_a_row(new > old, OVERTAKEN_BARS)
        for place in np.flatnonzero(rolls[first:last_chance])[:1]:
            assert stint.successor is not None
            return stint.successor, dates[first + place]

        for place in range(max(first, last_chance), len(dates)):
            has_ended = not has_old[max(place + 1 - ENDED_BARS, 0) : place + 1].any()
            if may_leave[place] or has_ended:
                self._learn(dates[place])
                month = stint.successor if has_new[place] else None
                if month is None or self._due(month) <= dates[place]:
                    month = self._most_traded(place, after=stint.month)
                if month is not None:
                    return month, dates[place]
        return None

    def _most_traded(self, place: int, after: int | None) -> int | None:
        """Of the later months that have a bar here and may still be held. Of stated months, the nearest."""
        stated = self.roll.months_of_year
        months = []
        for month in self.curve.months_on(place):
            is_allowed = (after is None or month > after) and (not stated or month % 12 in stated)
            if is_allowed and self._due(month) > self.curve.dates[place]:
                months.append(month)
        if stated or not months:
            return min(months, default=None)
        recent = slice(max(place + 1 - RECENT_BARS, 0), place + 1)
        return max(months, key=lambda month: np.nansum(self.curve.volumes(month)[recent]))


class NoHabits(Exception):
    """A roll must be planned, and no earlier contract says when."""


def _weekdays_after(day: Times, count: int) -> np.datetime64:
    """Counted from the day itself, or from the Friday before it."""
    return cast(np.datetime64, np.busday_offset(day, count, "backward"))


def _next_of(months_of_year: Sequence[int] | frozenset[int], month: int) -> int:
    return next(later for later in range(month + 1, month + 13) if later % 12 in months_of_year)


def _in_a_row(flags: Flags, bars: int) -> Flags:
    """Where the last so many are all true."""
    run = flags.copy()
    for back in range(1, bars):
        run[back:] &= flags[:-back]
        run[:back] = False
    return run
