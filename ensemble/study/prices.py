"""A study's prices: read once, then aligned and checked for each traded market."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from ensemble.core.component import Component
from ensemble.core.errors import blame
from ensemble.core.window import show_date
from ensemble.data.alignment import Aligned, align
from ensemble.data.late_close import refuse_late_close
from ensemble.data.quality import DataQuality, assess_quality
from ensemble.data.readers import Reading, load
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
        aligned = {}
        for trade, plan in config.plans.items():
            seen = {name: readings[name] for name in _seen_by(config, trade)}
            aligned[trade] = align(seen, trade, plan.walk_forward)
            with blame(f"'{trade}' ({readings[trade].source.origin})"):
                plan.walk_forward.windows(len(aligned[trade].markets))
            refuse_late_close(aligned[trade].markets, seen, plan.execution.fill, plan.walk_forward.train)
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
        return replace(self, aligned=aligned)

    def qualities(self) -> list[DataQuality]:
        """Each market as it trades, or else as the first traded market that watches it sees it."""
        homes = {
            name: aligned
            for aligned in reversed(list(self.aligned.values()))
            for name in aligned.markets.by_name
        }
        homes |= self.aligned
        qualities = {
            name: assess_quality(one, homes[name]) for name, one in self.readings.items() if name in homes
        }
        for name, date in self.awaited().items():
            late = f"Its bar for {show_date(date)} has not arrived, and could change rows from that date on."
            qualities[name] = replace(qualities[name], warnings=(late, *qualities[name].warnings))
        return list(qualities.values())


def _seen_by(config: StudyConfig, trade: str) -> list[str]:
    """In a portfolio, only the markets that its components can ask for; a user's own may ask for any."""
    components, markets = config.plans[trade].components.values(), config.sections.markets
    built_in = all(
        kind.__module__.startswith(("components.", "ensemble.")) for c in components for kind in c.classes()
    )
    if len(config.plans) == 1 or not built_in:
        return list(markets)
    named = {trade, *(name for component in components for name in _markets_of(component))}
    return [name for name in markets if name in named]


def _markets_of(component: Component) -> Iterator[str | None]:
    yield getattr(component, "market", None)
    for source in component.sources():
        yield from _markets_of(source)
