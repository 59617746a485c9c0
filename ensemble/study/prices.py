"""A study's prices: read once, then aligned and checked for each traded market."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from ensemble.core.errors import blame
from ensemble.core.markets import named_markets
from ensemble.core.universe import UniverseView
from ensemble.core.window import show_date
from ensemble.data.alignment import Aligned, align
from ensemble.data.late_close import refuse_late_close
from ensemble.data.quality import DataQuality, assess_quality
from ensemble.data.readers import Reading, load
from ensemble.data.universe import view_universe
from ensemble.study.config import StudyConfig


@dataclass(frozen=True, eq=False)
class Prices:
    readings: Mapping[str, Reading]
    aligned: Mapping[str, Aligned]
    """By traded market."""

    @classmethod
    def read(cls, config: StudyConfig) -> "Prices":
        return cls.of(config, {name: load(name, entry) for name, entry in config.sections.markets.items()})

    @classmethod
    def of(cls, config: StudyConfig, readings: Mapping[str, Reading]) -> "Prices":
        aligned, watched = {}, _watched(config)
        for trade, plan in config.plans.items():
            seen = {name: readings[name] for name in readings if name in watched[trade]}
            aligned[trade] = align(readings, trade, plan.walk_forward, plan.execution.fill, seen)
            with blame(f"'{trade}' ({readings[trade].source.origin})"):
                plan.walk_forward.windows(len(aligned[trade].markets))
            refuse_late_close(aligned[trade].markets, seen, plan.execution.fill, plan.walk_forward.train)
        if len(aligned) > 1:
            traded = {name: (one.markets.traded, one.schedules[name]) for name, one in aligned.items()}
            aligned = _with_views(aligned, view_universe(traded))
        return cls(readings, aligned)

    def awaited(self) -> dict[str, pd.Timestamp]:
        """Markets whose next bar is due and missing, with the first date whose rows it could change."""
        last = max(aligned.markets.index[-1] for aligned in self.aligned.values())
        waits: list[tuple[pd.Timestamp, str]] = []
        for trade, aligned in self.aligned.items():
            dates, schedule = aligned.markets.index, aligned.schedules[trade]
            waits += [(dates[-count], name) for name, count in aligned.awaited.items() if count]
            due = replace(schedule, times=replace(schedule, times=schedule.times[: len(dates)]).next_stamp())
            stamp = (due.times if schedule.size.seconds else due.dates)[0]
            waits.append((pd.Timestamp(stamp, tz=last.tz), trade))
        return {name: date for date, name in sorted(waits, reverse=True) if date <= last}

    def cut(self, bars: Mapping[str, int]) -> "Prices":
        """With only the first so many bars of each traded market."""
        aligned = {}
        for trade, whole in self.aligned.items():
            dropped = len(whole.markets) - bars[trade]
            awaited = {name: max(count - dropped, 0) for name, count in whole.awaited.items()}
            aligned[trade] = replace(whole, markets=whole.markets.cut(0, bars[trade]), awaited=awaited)
        views = {name: view for name, one in self.aligned.items() if (view := one.markets.view)}
        if views:  # The universe is cut once, so that the markets go on sharing it.
            rows = {name: view.rows[: bars[name]] for name, view in views.items()}
            dates = 1 + max(int(own.max(initial=-1)) for own in rows.values())
            universe = next(iter(views.values())).universe.cut(0, dates)
            aligned = _with_views(aligned, {name: UniverseView(universe, rows[name]) for name in views})
        return replace(self, aligned=aligned)

    def qualities(self) -> list[DataQuality]:
        """Each market as it trades, or else as the first traded market that watches it sees it."""
        homes = {name: aligned for aligned in reversed(list(self.aligned.values())) for name in aligned.stale}
        homes |= self.aligned
        qualities = {
            name: assess_quality(one, homes[name]) for name, one in self.readings.items() if name in homes
        }
        for name, date in self.awaited().items():
            late = f"Its bar for {show_date(date)} has not arrived, and could change rows from that date on."
            qualities[name] = replace(qualities[name], warnings=(late, *qualities[name].warnings))
        return list(qualities.values())


def _with_views(aligned: Mapping[str, Aligned], views: Mapping[str, UniverseView]) -> dict[str, Aligned]:
    return {
        name: replace(one, markets=replace(one.markets, view=views[name])) for name, one in aligned.items()
    }


def _watched(config: StudyConfig) -> dict[str, set[str]]:
    """For each traded market, itself and the markets that its components name.

    The first also watches those that nothing names, so that every file is checked and waited for.
    """
    watched = {
        trade: {trade}.union(*map(named_markets, plan.components.values()))
        for trade, plan in config.plans.items()
    }
    unnamed = set(config.sections.markets).difference(*watched.values())
    next(iter(watched.values())).update(unnamed)
    return watched
