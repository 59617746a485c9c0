"""A study's prices: read once, then aligned and checked for each traded market."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from ensemble.core.component import named_markets
from ensemble.core.errors import EnsembleError, blame, for_each
from ensemble.core.markets import LazyMarkets, Markets
from ensemble.core.panel import Panel
from ensemble.core.text import listed
from ensemble.core.window import WalkForward, show_date
from ensemble.data.alignment import Aligned, Withheld, align
from ensemble.data.bad_bars import bad_bars, future_bars
from ensemble.data.bar_size import naive_times
from ensemble.data.baskets import BASKETS, Baskets, Relations
from ensemble.data.leaks import refuse_early_close, refuse_late_closes, refuse_stale
from ensemble.data.leaks.own_prices import FEW_MARKETS
from ensemble.data.members import Membership
from ensemble.data.problems import Problem, refuse_bad_bars
from ensemble.data.quality import DataQuality, assess_quality, unaligned_quality
from ensemble.data.readers import Reading
from ensemble.data.returns import refuse_returns
from ensemble.data.suspect_bars import suspect_table
from ensemble.data.timetable import Timetable
from ensemble.data.twins import find_twins
from ensemble.data.unfinished import without_unfinished_bar
from ensemble.data.universe import Universe
from ensemble.data.visibility import closing_late, timed_panel
from ensemble.data.visible import first_unread, load_visible, visible, without_extra_row
from ensemble.engine.walk import Walk
from ensemble.study.config import StudyConfig
from ensemble.study.rates import rate_quality
from ensemble.study.universe_prices import Prepared, bar_sizes, judge_leaks, refuse_widespread_faults
from ensemble.study.universe_quality import universe_quality
from ensemble.trading.execution import Execution
from ensemble.trading.money import check_rates, exchange_readings, latest_rates


@dataclass(frozen=True, eq=False)
class Prices:
    """Every market's bars, and each traded market with the others on its calendar."""

    readings: Mapping[str, Reading]
    """As the files have them, suspect bars and all."""
    aligned: Mapping[str, Aligned]
    """By traded market, for those that have a bar. They are the panel's."""
    panel: Panel
    extra_rows: Sequence[Problem] = ()
    """The rows that were left out of the readings."""
    relations: Relations = field(default_factory=dict)
    named_baskets: Mapping[str, list[str]] = field(default_factory=dict)
    """By traded market, the baskets that its components name."""
    executions: Mapping[str, Execution] = field(default_factory=dict)
    """By traded market, for the exchange rates that it needs."""
    absent: Sequence[Problem] = ()
    """The traded markets that have no bars, and so are not in the panel."""
    universe: Universe | None = None
    membership: Membership | None = None
    """What a universe's members say of survivors."""
    suspect_bars: pd.DataFrame = field(default_factory=lambda: suspect_table([]))
    """A row for each of a universe's bars that was made harmless."""

    @classmethod
    def read(cls, config: StudyConfig, reveal: bool = False) -> "Prices":
        """Read the study's files, with the holdout only if it is to be revealed."""
        holdout = config.sections.walk_forward.holdout
        if reveal and not holdout:
            raise EnsembleError("there is nothing to reveal: the study has no walk_forward.holdout.")
        readings = read_markets(config, reveal)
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
        for_each(config.sections.execution.benchmark_weights, lambda name: refuse_returns(readings[name]))
        for_each(config.plans, lambda trade: refuse_returns(readings[trade]))
        prepared = config.universe and Prepared.of(config.universe, readings)
        sound = readings | prepared.readings if prepared else readings
        traded = _with_bars(config, sound)
        watched = _watched(config, traded)
        aligned = _aligned(config, sound, watched)
        panel = _panel(config, aligned)
        baskets, relations, executions = {}, {}, {}
        for trade in traded:
            baskets[trade] = [name for name in BASKETS if name in watched[trade] and name not in readings]
            relations[trade] = config.plans[trade].relations
            executions[trade] = config.plans[trade].execution
        span = (show_date(panel.dates[0]), show_date(panel.dates[-1]))
        absent = [Problem("no_bars", name, span) for name in config.plans if name not in aligned]
        prices = cls(readings, aligned, panel, extra_rows, relations, baskets, executions, absent)
        if prepared:
            panel, membership = prepared.with_members(panel)
            prices = replace(
                prices,
                panel=panel,
                universe=config.universe,
                membership=membership,
                suspect_bars=prepared.suspect_bars,
            )

        if refuse:
            refuse_bad_bars(prices.bad_bars)
        prices._refuse_leaks(config.sections.execution.fill)
        return prices

    def _refuse_leaks(self, fill: str) -> None:
        traded = {trade: one.markets.traded for trade, one in self.aligned.items()}
        if self.universe:
            refuse_widespread_faults(traded.values(), fill)
        else:
            if fill == "auto":
                refuse_stale(list(traded.values()))
            for_each(traded, lambda trade: refuse_early_close(traded[trade], fill))
        timetables = {trade: one.schedules[trade] for trade, one in self.aligned.items()}
        refuse_late_closes(self.panel, timetables, fill)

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
        """The bars that stop a run, from the day on which the study starts.

        A universe's suspect bars stop nothing, but a date in the future would move its whole calendar.
        """
        start = min(naive_times(markets.index)[0] for markets in self.markets.values())
        problems = []
        for reading in (*self.readings.values(), *self.rates.values()):
            if not reading.of_universe or reading.source.prices == "points":
                problems += bad_bars(reading, start)
            elif future_bars(reading.bars.index[-1:]).any():
                problems += [problem for problem in bad_bars(reading, start) if problem.kind == "future"]
        return problems

    @cached_property
    def rates(self) -> dict[str, Reading]:
        """The files of exchange rates, by their settings, up to the last bar of any market."""
        rates: dict[str, Reading] = {}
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
        """Markets whose next bar is due and missing, with the first date whose rows it could change.

        In a universe some markets are always halted or dead, so nothing waits for them unless over a tenth of
        the live members lack the last bar, as after half a download.
        """
        last = max(aligned.markets.index[-1] for aligned in self.aligned.values())
        excused = self._excused()
        waits: list[tuple[pd.Timestamp, str]] = []
        for trade, aligned in self.aligned.items():
            dates, schedule = aligned.markets.index, aligned.schedules[trade]
            waits += [(dates[-count], name) for name, count in aligned.awaited.items() if count]
            if dates[-1] < last and trade not in excused:
                due = replace(schedule, times=schedule.times[: len(dates)]).next_bar()
                waits.append((pd.Timestamp(due.stamps[0], tz=last.tz), trade))
        return {name: date for date, name in sorted(waits, reverse=True) if date <= last}

    def _excused(self) -> set[str]:
        """The markets of a universe whose missing bars nothing waits for."""
        panel = self.panel
        if not self.universe or len(panel) < 2:
            return set()
        # A download may be days old, but not so old that its market has gone stale.
        is_due = panel.is_member[-1] & panel.is_live[-1]
        is_missing = is_due & ~panel.has_bar[-1]
        if is_missing.sum() <= FEW_MARKETS * is_due.sum():
            return set(panel.names)
        return {name for name, missing in zip(panel.names, is_missing, strict=True) if not missing}

    def cut(self, bars: Mapping[str, int]) -> "Prices":
        """With only the first so many bars of each traded market. One that is left with none is left out."""
        aligned, panel = {}, _without_empty(self.panel.cut(bars))
        for trade, whole in self.aligned.items():
            if not bars[trade]:
                continue
            dropped = len(whole.markets) - bars[trade]
            awaited = {name: max(count - dropped, 0) for name, count in whole.awaited.items()}
            aligned[trade] = replace(whole, markets=panel.views[trade], awaited=awaited)
        return replace(self, aligned=aligned, panel=panel)

    def qualities(self, sidelined: Mapping[str, str] | None = None) -> list[DataQuality]:
        """Each market as it trades, or else as the first traded market that watches it sees it.

        A universe is described as one. `sidelined` says why each market that is not traded yet is not.
        """
        homes: dict[str, Aligned] = {}
        for watcher in reversed(list(self.aligned.values())):
            homes |= dict.fromkeys(watcher.awaited, watcher)
        homes |= self.aligned
        awaited = [Problem("awaited", name, (show_date(date),)) for name, date in self.awaited().items()]
        known: dict[str, list[Problem]] = defaultdict(list)
        for name, reason in (sidelined or {}).items():
            last = show_date(self.aligned[name].markets.index[-1])
            known[name].append(Problem("sidelined", name, (last,), reason=reason))
        twins = find_twins(self.panel) if self.panel.is_portfolio and not self.universe else []
        for problem in (*twins, *self.absent, *awaited, *self.bad_bars, *self.extra_rows):
            known[problem.market].append(problem)

        qualities = {}
        for name, reading in self.readings.items():
            if reading.of_universe:
                continue
            if name not in homes or any(problem.kind == "no_bars" for problem in known[name]):
                qualities[name] = unaligned_quality(reading, known[name])
                continue
            quality = assess_quality(reading, homes[name], known[name])
            members = [self.baskets.describe(basket, name) for basket in self.named_baskets.get(name, ())]
            if name in self.panel.columns and self.panel.is_portfolio and self.baskets.classes:
                members.insert(0, self.baskets.describe_class(name))
            qualities[name] = replace(quality, notes=(*quality.notes, *members))
        for name, reading in self.rates.items():
            qualities[name] = rate_quality(reading, known[name])
        if not self.universe or not self.membership:
            return list(qualities.values())
        readings = {name: self.readings[name] for name in self.universe.places}
        problems = [problem for name in readings for problem in known[name]]
        whole = universe_quality(
            self.universe.source,
            readings,
            self.aligned,
            self.panel,
            self.membership,
            self.suspect_bars,
            problems,
        )
        return [whole, *qualities.values()]


def qualities_of(prices: Prices, walks: Mapping[str, Walk]) -> list[DataQuality]:
    """What was read, with a warning for each market that has none of these walks."""
    return prices.qualities(next(iter(walks.values())).tables.sidelined)


def read_markets(
    config: StudyConfig,
    reveal: bool = False,
    accepted: Mapping[str, Collection[str]] | None = None,
    saved: Mapping[str, pd.DataFrame] | None = None,
) -> dict[str, Reading]:
    """Every market's closed bars, up to the study's end or holdout. A universe's one file is read once.

    `accepted` has, by market, the dates whose bars are known to have closed, and `saved` the bars that
    rows were published on.
    """
    limits = config.sections.walk_forward
    stated = config.stated_markets
    closed = defaultdict(tuple, accepted or {})
    old = saved or {}
    readings = for_each(
        stated, lambda name: load_visible(name, stated[name], limits, reveal, closed[name], old.get(name))
    )
    if config.universe:
        sources = {name: config.sections.markets[name] for name in config.universe.places}
        for name, reading in config.universe.read(sources, first_unread(limits, reveal)).items():
            readings[name] = without_unfinished_bar(visible(reading, limits, reveal), closed[name])
    return readings


def _with_bars(config: StudyConfig, readings: Mapping[str, Reading]) -> list[str]:
    """The traded markets that have a bar in the study's years. If that leaves no portfolio, all of them.

    Aligning those then says what each one lacks.
    """
    limits = config.sections.walk_forward
    start = np.datetime64(limits.start or "0001-01-01", "us")
    traded = [name for name in config.plans if (readings[name].times[-1:] >= start).any()]
    if len(traded) > 1:
        return traded
    if empty := [name for name in config.plans if readings[name].bars.empty and readings[name].has_later]:
        verb = "has" if len(empty) == 1 else "have"
        raise EnsembleError(f"{listed(empty)} {verb} no bars{_cut_words(limits)}. Choose a later date.")
    return list(config.plans)


def _aligned(
    config: StudyConfig, readings: Mapping[str, Reading], watched: Mapping[str, set[str]]
) -> dict[str, Aligned]:
    """Each traded market that is `watched`, with the others on its calendar."""
    limits = config.sections.walk_forward
    fill = config.sections.execution.fill
    traded = {name: readings[name] for name in watched}
    sizes = bar_sizes(traded, limits) if config.universe else {}

    def align_one(trade: str, judged: Withheld | None = None) -> Aligned:
        return align(readings, trade, limits, fill, watched[trade], config.plans, sizes.get(trade), judged)

    judged = judge_leaks(traded, align_one) if config.universe else None
    aligned = for_each(watched, lambda trade: align_one(trade, judged))
    # One market stands for all that need the same rates up to the same date.
    needs = {
        (config.plans[name].execution.foreign_currency, one.markets.index[-1]): name
        for name, one in reversed(aligned.items())
    }
    for_each(
        needs.values(), lambda name: check_rates(config.plans[name].execution, aligned[name].markets.index)
    )
    _require_bars(config, aligned)
    return aligned


def _require_bars(config: StudyConfig, aligned: Mapping[str, Aligned]) -> None:
    """Stop if even the longest market is too short to decide on. Any other waits until it is not."""
    longest = max(aligned, key=lambda name: len(aligned[name].markets))
    markets = aligned[longest].markets
    origin = config.sections.markets[longest].origin
    with blame(f"'{longest}' ({origin}){_cut_words(config.sections.walk_forward)}"):
        config.plans[longest].require_bars(len(markets), markets.bars_per_year)


def _panel(config: StudyConfig, aligned: Mapping[str, Aligned]) -> Panel:
    schedules = {name: one.schedules[name] for name, one in aligned.items()}
    if config.is_universe and config.sections.execution.fill != "same_close":
        # A thin share often opens where it closed, and still has the night in which the others close.
        schedules = {name: replace(one, fills_at_once=False) for name, one in schedules.items()}
    if len(aligned) > 1:
        _compare_clocks(aligned, schedules, config.is_universe)
    return timed_panel({name: one.markets for name, one in aligned.items()}, schedules)


def _without_empty(panel: Panel) -> Panel:
    names = [name for name, rows in panel.rows.items() if len(rows)]
    if len(names) == len(panel.names):
        return panel
    columns = [panel.columns[name] for name in names]
    known = np.asfortranarray(panel.known[:, columns])
    seen = np.asfortranarray(panel.seen[:, columns])
    is_member = np.asfortranarray(panel.is_member[:, columns])
    views = {name: panel.views[name] for name in names}
    rows = {name: panel.rows[name] for name in names}
    return replace(panel, views=views, rows=rows, known=known, seen=seen, is_member=is_member)


def _compare_clocks(
    aligned: Mapping[str, Aligned], schedules: Mapping[str, Timetable], is_universe: bool
) -> None:
    """Refuse clocks that cannot be compared, and mark the markets that may close after others' fills."""
    zoned = {bool(schedule.utc and schedule.size.seconds): name for name, schedule in schedules.items()}
    if len(zoned) > 1:
        raise EnsembleError(
            f"'{zoned[True]}' has intraday times with a zone and '{zoned[False]}' has not, so one account "
            "cannot hold both. Trade bars of one size, and keep the other market as a related one."
        )
    first = next(iter(aligned.values())).markets
    one_of_each = {schedule.hours: name for name, schedule in schedules.items()}
    for name, schedule in schedules.items():
        if is_universe and name != one_of_each[schedule.hours]:
            continue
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


def _watched(config: StudyConfig, traded: Sequence[str]) -> dict[str, set[str]]:
    """For each of these traded markets, itself and the markets that its components name.

    The first also watches the related ones that nothing names, so that every file is checked and waited for.
    """
    named: dict[int, set[str]] = {}
    watched = {}
    for trade in traded:
        components = config.plans[trade].components
        if id(components) not in named:
            named[id(components)] = set().union(*map(named_markets, components.values()))
        watched[trade] = {trade} | named[id(components)]
    unnamed = set(config.sections.markets).difference(config.plans, *named.values())
    watched[traded[0]].update(unnamed)
    return watched
