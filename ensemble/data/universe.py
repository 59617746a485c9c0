"""The traded markets on one calendar, and how much of it each of them may see."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints, Times
from ensemble.core.markets import LazyMarkets, Market, Markets, Relation
from ensemble.data.bar_size import DAY
from ensemble.data.baskets import BASKETS, Baskets
from ensemble.data.timing import OPENS_JUDGED, Timetable, latest_closed, still_fresh


@dataclass(frozen=True, eq=False)
class Universe:
    """What a study walks: its traded markets, and the union of their dates. One market is a universe of one.

    Tables have the markets in the order of their names, so the order in which a study lists them never
    matters. A bar enters the universe on the first of its dates by which the bar is over.
    """

    markets: Mapping[str, Markets]
    """By traded market, it and its related ones on its own calendar."""
    dates: pd.Index
    seen: Mapping[str, Ints]
    """For each market's bars, the last date that had closed everywhere before its order fills, or -1."""
    baskets: Baskets

    @classmethod
    def of(cls, markets: Mapping[str, Markets], schedules: Mapping[str, Timetable]) -> "Universe":
        """The universe of these markets, whose times are understood as their `schedules` say."""
        schedules = dict(sorted(schedules.items()))
        finest = min(schedules.values(), key=lambda schedule: schedule.size.span)
        alike = all(one.size.span == finest.size.span for one in schedules.values())
        dates = np.unique(np.concatenate([schedule.stamps for schedule in schedules.values()]))

        def entry(schedule: Timetable) -> Times:
            return schedule.stamps if alike else _over_by(schedule, finest)

        # A market's view stops short of the first date with a bar that the waiting rules keep from it.
        seen = {name: np.searchsorted(dates, schedule.stamps) for name, schedule in schedules.items()}
        for timetable in _timetables(schedules) if len(schedules) > 1 else ():
            # For each of the timetable's bars, the last date without it; then one for the bars to come.
            date_before = np.append(np.searchsorted(dates, entry(timetable)), len(dates)) - 1
            for name, schedule in schedules.items():
                first_unclosed = latest_closed(timetable, schedule).bars + 1
                seen[name] = np.minimum(seen[name], date_before[first_unclosed])

        known = np.column_stack([_known(one, entry(one), finest, dates) for one in schedules.values()])
        baskets = Baskets({name: markets[name].traded for name in schedules}, known)
        zone = "UTC" if finest.utc and finest.size.seconds else None
        return cls(markets, pd.DatetimeIndex(dates, tz=zone, name="date"), seen, baskets)

    @property
    def is_portfolio(self) -> bool:
        """Whether more than one market is traded."""
        return len(self.markets) > 1

    def with_baskets(self, name: str, relations: Mapping[str, Relation]) -> Markets:
        """What one market's components see: its related markets, and in a portfolio its two baskets.

        `relations` say how other traded markets are believed to lead it. A real market keeps its name.
        """
        markets = self.markets[name]
        if not self.is_portfolio:
            return markets

        def make(related: str) -> Market:
            if related in markets:
                return markets[related]
            by_date = self.baskets.columns(related, name, relations)
            by_bar = {key: np.append(values, np.nan)[self.seen[name]] for key, values in by_date.items()}
            return Market(related, pd.DataFrame(by_bar, markets.index), prices="points")

        return replace(markets, by_name=LazyMarkets(dict.fromkeys([*markets.by_name, *BASKETS]), make))

    def cut(self, bars: Mapping[str, int]) -> "Universe":
        """With only the first so many bars of each traded market."""
        markets = {name: own.cut(0, bars[name]) for name, own in self.markets.items()}
        seen = {name: rows[: bars[name]] for name, rows in self.seen.items()}
        return replace(self, markets=markets, seen=seen)

    def with_markets(self, markets: Mapping[str, Markets]) -> "Universe":
        """With other prices on the same dates, as after shuffling."""
        traded = {name: markets[name].traded for name in self.baskets.traded}
        return replace(self, markets=markets, baskets=Baskets(traded, self.baskets.known))


def closing_late(schedules: Mapping[str, Timetable]) -> list[str]:
    """The markets whose bar may not have closed when another's order of the same time fills."""
    at_once = {one.hours: one for one in schedules.values() if np.ravel(one.fills_at_once)[:OPENS_JUDGED][-1]}
    first_bars = [replace(one, times=one.times[:1], fills_at_once=True) for one in at_once.values()]

    def is_late(schedule: Timetable) -> bool:
        return any(latest_closed(replace(schedule, times=bar.times), bar).bars[0] < 0 for bar in first_bars)

    return [name for name, schedule in schedules.items() if is_late(schedule)]


def _over_by(schedule: Timetable, finest: Timetable) -> Times:
    """The stamp of the shortest bars by which each of these is over."""
    if schedule.size.seconds:
        longer_by = schedule.size.span - finest.size.span
        return schedule.stamps if schedule.stamped == "close" else schedule.stamps + longer_by
    last_days = schedule.last_days(latest=True, weekends=finest.size.week == 7).astype("M8[us]")
    return last_days + DAY if finest.size.seconds else last_days


def _known(schedule: Timetable, entry: Times, finest: Timetable, dates: Times) -> Ints:
    latest = np.searchsorted(entry, dates, "right") - 1
    fresh = still_fresh(schedule, finest, entry[latest], dates)
    delayed = np.maximum(latest - (schedule.source.delay or 0), -1)
    return np.where(fresh, delayed, -1)


def _timetables(schedules: Mapping[str, Timetable]) -> list[Timetable]:
    """One schedule for each set of markets that keep the same hours, with all of their bars."""
    groups: dict[Hashable, list[Timetable]] = defaultdict(list)
    for schedule in schedules.values():
        groups[schedule.hours].append(schedule)
    timetables = []
    for group in groups.values():
        times = np.unique(np.concatenate([one.times for one in group]))
        timetables.append(replace(group[0], times=times))
    return timetables
