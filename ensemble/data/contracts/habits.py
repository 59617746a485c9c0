"""What a market's earlier contracts show: which months are liquid, and when to leave one.

The files say nothing of first notice. But those who cannot take delivery leave before it, and the volume goes
with them. So a month is left before the volume has usually gone, and before the month begins unless the
volume stays well into it, as only cash settlement or a late notice allows.

Times are in weekdays from the first weekday of the delivery month. First notice is usually at -1.
"""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Times
from ensemble.data.contracts.curve import Curve
from ensemble.data.contracts.months import first_days

MONTHS_REMEMBERED = 36
LIQUID_DAYS = 5
"""A liquid contract is the most traded on at least so many days."""
BEFORE_VOLUME = 3
"""A roll is ordered this long before the old month's last day as the most traded."""
BEFORE_NOTICE = -6
"""The latest order where there may be a notice. It leaves room for the fill, a holiday and a late file."""
BEFORE_LAST_BAR = 5
"""The same room, before the earliest end of an earlier contract."""
WELL_INTO_MONTH, ENOUGH_CONTRACTS = 3, 3
"""Volume that stays so long, over so many contracts, shows that no notice comes before the month."""
STILL_TRADED = 0.1
"""Inside its month a contract leads only with this share of its busiest day's volume. One that is being
delivered has far less, but may still outdo a next month that is a year off, or that the files lack."""
CUT_SHORT = 10
"""A file that ends so much sooner than most was cut short, and says nothing of expiry."""
OPENING_DAYS = 60
"""Longer before the first file's month, the most traded contract was one that the files lack."""


class Record(NamedTuple):
    """One contract, as it stood at the end of its delivery month. Nothing is learned from it sooner."""

    month: int
    days_led: int
    """On how many days it was the most traded."""
    last_led: int
    last_bar: int


@dataclass(frozen=True)
class Habits:
    """One market's, as known on some date."""

    liquid: frozenset[int] | None
    """The months of the year to hold, from 0. None until a whole year has been seen."""
    leave: int
    """When to order the roll."""


class History:
    """The records of a curve's contracts. With `months` of the year, only those are compared."""

    def __init__(self, curve: Curve, months: frozenset[int] | None) -> None:
        self.records = _records(curve, months)
        self._months = [record.month for record in self.records]

    def habits_on(self, date: np.datetime64) -> Habits | None:
        """From the contracts of the three years before this date's month. None if none of them was liquid."""
        now = int(date.astype("M8[M]").astype(int))
        first, stop = np.searchsorted(self._months, [now - MONTHS_REMEMBERED, now])
        recent = self.records[first:stop]

        votes: dict[int, int] = defaultdict(int)
        for record in recent:
            votes[record.month % 12] += 1 if record.days_led >= LIQUID_DAYS else -1
        liquid = frozenset(month for month, vote in votes.items() if vote > 0)
        led = [record for record in recent if record.days_led >= LIQUID_DAYS and record.month % 12 in liquid]
        if not led:
            return None
        has_seen_a_year = now - self._months[0] >= 12
        return Habits(liquid if has_seen_a_year else None, _when_to_leave(led))


def _when_to_leave(records: list[Record]) -> int:
    # In three of four contracts the volume stayed at least this long.
    volume_stays = sorted(record.last_led for record in records)[(len(records) - 1) // 4]
    usual_end = median_low(record.last_bar for record in records)
    earliest_end = min(record.last_bar for record in records if record.last_bar >= usual_end - CUT_SHORT)
    leave = min(volume_stays - BEFORE_VOLUME, earliest_end - BEFORE_LAST_BAR)
    has_late_notice = volume_stays >= WELL_INTO_MONTH and len(records) >= ENOUGH_CONTRACTS
    return leave if has_late_notice else min(leave, BEFORE_NOTICE)


def _records(curve: Curve, months: frozenset[int] | None) -> list[Record]:
    volume = curve.volume
    if months is not None:
        volume = volume * np.isin(curve.months % 12, list(months))
    most = np.zeros(len(curve.dates))
    np.maximum.at(most, curve.places, volume)
    opening = first_days(curve.months_on(0)[0]) - OPENING_DAYS
    leads = (volume > 0) & (volume == most[curve.places]) & (curve.dates >= opening)[curve.places]

    listed = np.array(list(curve.spans))
    ends = np.searchsorted(curve.dates, first_days(listed + 1))
    days_led = np.zeros(len(listed), int)
    last_led = np.zeros(len(listed), int)
    last_bar = np.full(len(listed), -1)
    own = np.searchsorted(listed, curve.months)
    in_time = curve.places < ends[own]
    np.maximum.at(last_bar, own[in_time], curve.places[in_time])
    busiest = np.zeros(len(listed))
    np.maximum.at(busiest, own[in_time], volume[in_time])
    is_before_month = curve.dates[curve.places] < first_days(curve.months)
    leads &= in_time & (is_before_month | (volume >= STILL_TRADED * busiest[own]))
    np.maximum.at(last_led, own[leads], curve.places[leads])
    np.add.at(days_led, own[leads], 1)

    starts = first_weekdays(listed)
    figures = (listed, days_led, *(np.busday_count(starts, curve.dates[one]) for one in (last_led, last_bar)))
    return [Record(*row) for row in np.column_stack(figures)[last_bar >= 0].tolist()]


def first_weekdays(months: np.ndarray | int) -> Times:
    """The first weekday of each month."""
    return np.asarray(np.busday_offset(first_days(months), 0, "forward"))
