"""A study's prices: read once, then aligned and checked for each traded market."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import pandas as pd

from ensemble.core.component import named_markets
from ensemble.core.errors import EnsembleError, blame, for_each
from ensemble.core.markets import LazyMarkets, Markets
from ensemble.core.panel import Panel
from ensemble.core.window import WalkForward, show_date
from ensemble.data.alignment import Aligned, align
from ensemble.data.bad_bars import bad_bars
from ensemble.data.bar_size import naive_times
from ensemble.data.baskets import BASKETS, Baskets, Relations
from ensemble.data.leaks import refuse_early_close, refuse_late_closes, refuse_stale
from ensemble.data.problems import Problem, refuse_bad_bars
from ensemble.data.quality import DataQuality, assess_quality
from ensemble.data.readers import Reading
from ensemble.data.returns import refuse_returns
from ensemble.data.timetable import Timetable
from ensemble.data.visibility import closing_late, timed_panel
from ensemble.data.visible import load_visible, visible, without_extra_row
from ensemble.study.config import StudyConfig
from ensemble.study.rates import rate_quality
from ensemble.trading.execution import Execution
from ensemble.trading.money import check_rates, exchange_readings, latest_rates


@dataclass(frozen=True, eq=False)
class Prices:
    """Every market's bars, and each traded market with the others on its calendar."""

    readings: Mapping[str, Reading]
    aligned: Mapping[str, Aligned]
    """By traded market."""
    panel: Panel
    extra_rows: Sequence[Problem] = ()
    """The rows that were left out of the readings."""
    relations: Relations = field(default_factory=dict)
    named_baskets: Mapping[str, list[str]] = field(default_factory=dict)
    """By traded market, the baskets that its components name."""
    executions: Mapping[str, Execution] = field(default_factory=dict)
    """By traded market, for the exchange rates that it needs."""

    @classmethod
    def read(cls, config: StudyConfig, reveal: bool = False) -> "Prices":
        """Read the study's files, with the holdout only if it is to be revealed."""
        limits, entries = config.sections.walk_forward, config.sections.markets
        holdout = limits.holdout
        if reveal and not holdout:
            raise EnsembleError("there is nothing to reveal: the study has no walk_forward.holdout.")
        readings = for_each(entries, lambda name: load_visible(name, entries[name], limits, reveal))
        prices = cls.of(config, readings, reveal=reveal)
        if reveal and holdout:
            cls.of(config, readings)  # a study that cannot run sealed has no development to compare with
            if all(markets.index[-1].date() < holdout for markets in prices.markets.values()):
                raise EnsembleError(
                    f"there is nothing to reveal: the bars end before the holdout, {holdout}."
                )
        return prices

    @classmethod
    def of(
        cls, config: StudyConfig, readings: Mapping[str, Reading], refuse: bool = True, reveal: bool = False
    ) -> "Prices":
        """Align these readings. Timing that leaks stops it, and so do bad bars unless `refuse` is false."""
        for_each(config.plans, lambda trade: _refuse_unstated_points(config, trade))
        readings, extra_rows = _usable(config, readings, reveal)
        watched = _watched(config)
        aligned = for_each(config.plans, lambda trade: _aligned(config, readings, trade, watched[trade]))
        for_each(config.sections.execution.benchmark_weights, lambda name: refuse_returns(readings[name]))
        baskets, relations, executions = {}, {}, {}
        for trade, plan in config.plans.items():
            baskets[trade] = [name for name in BASKETS if name in watched[trade] and name not in readings]
            relations[trade] = plan.relations
            executions[trade] = plan.execution
        prices = cls(readings, aligned, _panel(aligned), extra_rows, relations, baskets, executions)

        if refuse:
            refuse_bad_bars(prices.bad_bars)
        fill = config.sections.execution.fill
        if fill == "auto":
            refuse_stale([one.markets.traded for one in aligned.values()])
        for_each(aligned, lambda trade: refuse_early_close(aligned[trade].markets.traded, fill))
        timetables = {trade: one.schedules[trade] for trade, one in aligned.items()}
        refuse_late_closes(prices.panel, timetables, fill)
        return prices

    @property
    def markets(self) -> dict[str, Markets]:
        """What the components see, by traded market."""
        return {trade: aligned.markets for trade, aligned in self.aligned.items()}

    @cached_property
    def baskets(self) -> Baskets:
        """Each traded market's peers and partners."""
        return Baskets(self.panel, self.relations)

    @cached_property
    def bad_bars(self) -> list[Problem]:
        """The bars that stop a run, from the day on which the study starts."""
        start = min(naive_times(markets.index)[0] for markets in self.markets.values())
        readings = (*self.readings.values(), *self.rates.values())
        return [problem for reading in readings for problem in bad_bars(reading, start)]

    @cached_property
    def rates(self) -> dict[str, Reading]:
        """The files of exchange rates, by their settings, up to the last bar of any market."""
        rates = {}
        for execution in self._one_of_each_currency():
            rates |= exchange_readings(execution, self._latest_dates())
        return rates

    @property
    def latest_rates(self) -> list[str]:
        """A sentence for each exchange rate, so that a person can see that it is the right way round."""
        sentences = []
        for execution in self._one_of_each_currency():
            sentences += latest_rates(execution, self._latest_dates())
        return list(dict.fromkeys(sentences))

    def _one_of_each_currency(self) -> list[Execution]:
        return list(
            {execution.foreign_currency: execution for execution in self.executions.values()}.values()
        )

    def _latest_dates(self) -> pd.Index:
        return max((markets.index for markets in self.markets.values()), key=lambda dates: dates[-1])

    def awaited(self) -> dict[str, pd.Timestamp]:
        """Markets whose next bar is due and missing, with the first date whose rows it could change."""
        last = max(aligned.markets.index[-1] for aligned in self.aligned.values())
        waits: list[tuple[pd.Timestamp, str]] = []
        for trade, aligned in self.aligned.items():
            dates, schedule = aligned.markets.index, aligned.schedules[trade]
            waits += [(dates[-count], name) for name, count in aligned.awaited.items() if count]
            due = replace(schedule, times=schedule.times[: len(dates)]).next_bar()
            waits.append((pd.Timestamp(due.stamps[0], tz=last.tz), trade))
        return {name: date for date, name in sorted(waits, reverse=True) if date <= last}

    def cut(self, bars: Mapping[str, int]) -> "Prices":
        """With only the first so many bars of each traded market."""
        aligned, panel = {}, self.panel.cut(bars)
        for trade, whole in self.aligned.items():
            dropped = len(whole.markets) - bars[trade]
            awaited = {name: max(count - dropped, 0) for name, count in whole.awaited.items()}
            aligned[trade] = replace(whole, markets=panel.views[trade], awaited=awaited)
        return replace(self, aligned=aligned, panel=panel)

    def qualities(self) -> list[DataQuality]:
        """Each market as it trades, or else as the first traded market that watches it sees it."""
        homes: dict[str, Aligned] = {}
        for watcher in reversed(list(self.aligned.values())):
            homes |= dict.fromkeys(watcher.awaited, watcher)
        homes |= self.aligned
        awaited = [Problem("awaited", name, (show_date(date),)) for name, date in self.awaited().items()]
        known = [*awaited, *self.bad_bars, *self.extra_rows]
        qualities = {}
        for name, reading in self.readings.items():
            own = [problem for problem in known if problem.market == name]
            qualities[name] = assess_quality(reading, homes[name], own)
        for trade, named in self.named_baskets.items():
            members = [self.baskets.describe(basket, trade) for basket in named]
            qualities[trade] = replace(qualities[trade], notes=(*qualities[trade].notes, *members))
        for name, reading in self.rates.items():
            qualities[name] = rate_quality(reading, [problem for problem in known if problem.market == name])
        return list(qualities.values())


def _aligned(config: StudyConfig, readings: Mapping[str, Reading], trade: str, watched: set[str]) -> Aligned:
    """One traded market with the others on its calendar, if it can be traded."""
    plan, reading = config.plans[trade], readings[trade]
    refuse_returns(reading)
    aligned = align(readings, trade, plan.walk_forward, plan.execution.fill, watched, config.plans)
    with blame(f"'{trade}' ({reading.source.origin}){_cut_words(plan.walk_forward)}"):
        plan.require_bars(len(aligned.markets), aligned.markets.bars_per_year)
    check_rates(plan.execution, aligned.markets.index)
    return aligned


def _panel(aligned: Mapping[str, Aligned]) -> Panel:
    schedules = {name: one.schedules[name] for name, one in aligned.items()}
    if len(aligned) > 1:
        _compare_clocks(aligned, schedules)
    return timed_panel({name: one.markets for name, one in aligned.items()}, schedules)


def _compare_clocks(aligned: Mapping[str, Aligned], schedules: Mapping[str, Timetable]) -> None:
    """Refuse clocks that cannot be compared, and mark the markets that may close after others' fills."""
    zoned = {bool(schedule.utc and schedule.size.seconds): name for name, schedule in schedules.items()}
    if len(zoned) > 1:
        raise EnsembleError(
            f"'{zoned[True]}' has intraday times with a zone and '{zoned[False]}' has not, so one account "
            "cannot hold both. Trade bars of one size, and keep the other market as a related one."
        )
    first = next(iter(aligned.values())).markets
    for name, schedule in schedules.items():
        if schedule.size.seconds or schedule.source.is_timed:
            first[name]  # aligning it shows that the two clocks can be compared
    for name in closing_late(schedules):
        by_name = cast(LazyMarkets, aligned[name].markets.by_name)
        by_name.made[name] = replace(by_name[name], late=True)


def _usable(
    config: StudyConfig, readings: Mapping[str, Reading], reveal: bool
) -> tuple[dict[str, Reading], list[Problem]]:
    """The readings up to the study's end or holdout, and the extra rows that were then left out."""
    limits = config.sections.walk_forward
    usable, extra_rows = {}, []
    for name, reading in readings.items():
        usable[name], left_out = without_extra_row(visible(reading, limits, reveal))
        extra_rows += left_out
    if empty := [name for name in config.plans if usable[name].bars.empty and usable[name].has_later]:
        names = ", ".join(f"'{name}'" for name in empty)
        verb = "has" if len(empty) == 1 else "have"
        raise EnsembleError(f"{names} {verb} no bars{_cut_words(limits)}. Choose a later date.")
    return usable, extra_rows


def _cut_words(walk_forward: WalkForward) -> str:
    if walk_forward.holdout:
        return f", before walk_forward.holdout ({walk_forward.holdout})"
    return f", up to walk_forward.end ({walk_forward.end})" if walk_forward.end else ""


def _refuse_unstated_points(config: StudyConfig, trade: str) -> None:
    """A value for each point suggests futures, whose back-adjusted prices give false percent changes."""
    is_stated = "prices" in config.sections.markets[trade].model_fields_set
    if config.plans[trade].execution.point_value and not is_stated:
        raise EnsembleError(
            f"'{trade}' has a point_value, but does not say how its prices move. Set prices: points for "
            "back-adjusted futures, or prices: percent for unadjusted or ratio-adjusted ones."
        )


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
