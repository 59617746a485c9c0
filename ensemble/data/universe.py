"""The traded markets on one calendar, and how much of it each of them may see."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints, Times
from ensemble.core.markets import Market
from ensemble.core.universe import Universe, UniverseView
from ensemble.data.bar_size import DAY
from ensemble.data.timing import OPENS_JUDGED, Schedule, latest_closed, still_fresh


def view_universe(traded: Mapping[str, tuple[Market, Schedule]]) -> dict[str, UniverseView]:
    """Each traded market's view of one shared universe.

    A bar enters the universe on the first of its dates by which the bar is over. A view stops short of
    the first date that holds a bar which the waiting rules would keep from that market.
    """
    markets = {name: traded[name][0] for name in sorted(traded)}
    schedules = {name: traded[name][1] for name in markets}
    finest = min(schedules.values(), key=lambda schedule: schedule.size.span)
    alike = all(one.size.span == finest.size.span for one in schedules.values())
    dates = np.unique(np.concatenate([schedule.stamps for schedule in schedules.values()]))

    def entry(schedule: Schedule) -> Times:
        return schedule.stamps if alike else _over_by(schedule, finest)

    known = np.column_stack([_known(one, entry(one), finest, dates) for one in schedules.values()])
    zone = "UTC" if all(schedule.utc for schedule in schedules.values()) and finest.size.seconds else None
    universe = Universe(markets, pd.DatetimeIndex(dates, tz=zone, name="date"), known)

    # For each bar of each timetable, the last date of the universe without it; then one for bars to come.
    timetables = _timetables(schedules)
    dates_before = [np.append(np.searchsorted(dates, entry(one)), len(dates)) - 1 for one in timetables]
    views = {}
    for name, schedule in schedules.items():
        rows = np.searchsorted(dates, schedule.stamps)
        for timetable, before in zip(timetables, dates_before, strict=True):
            first_unclosed = latest_closed(timetable, schedule).bars + 1
            rows = np.minimum(rows, before[first_unclosed])
        views[name] = UniverseView(universe, rows)
    return views


def closing_late(schedules: Mapping[str, Schedule]) -> list[str]:
    """The markets whose bar may not have closed when another's order of the same time fills."""
    at_once = {one.hours: one for one in schedules.values() if np.ravel(one.fills_at_once)[:OPENS_JUDGED][-1]}
    first_bars = [replace(one, times=one.times[:1], fills_at_once=True) for one in at_once.values()]
    return [
        name
        for name, schedule in schedules.items()
        if any(latest_closed(replace(schedule, times=bar.times), bar).bars[0] < 0 for bar in first_bars)
    ]


def _over_by(schedule: Schedule, finest: Schedule) -> Times:
    """The stamp of the shortest bars by which each of these is over."""
    if schedule.size.seconds:
        longer_by = schedule.size.span - finest.size.span
        return schedule.stamps if schedule.stamped == "close" else schedule.stamps + longer_by
    last_days = schedule.last_days(latest=True, weekends=finest.size.week == 7).astype("M8[us]")
    return last_days + DAY if finest.size.seconds else last_days


def _known(schedule: Schedule, entry: Times, finest: Schedule, dates: Times) -> Ints:
    latest = np.searchsorted(entry, dates, "right") - 1
    fresh = still_fresh(schedule, finest, entry[latest], dates)
    delayed = np.maximum(latest - (schedule.source.delay or 0), -1)
    return np.where(fresh, delayed, -1)


def _timetables(schedules: Mapping[str, Schedule]) -> list[Schedule]:
    """One schedule for each set of markets that keep the same hours, with all of their bars."""
    groups: dict[Hashable, list[Schedule]] = defaultdict(list)
    for schedule in schedules.values():
        groups[schedule.hours].append(schedule)
    return [
        replace(group[0], times=np.unique(np.concatenate([one.times for one in group])))
        for group in groups.values()
    ]
