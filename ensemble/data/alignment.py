"""Every market on the traded market's calendar, looking backward only.

For each related market, `_Aligner.relate` takes four steps: work out what its stamps mean, pick the bar that
serves each traded bar by the waiting rule of `data.timing`, refuse the leaks that are left, and withhold the
fields whose timing is unknown.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints, Times
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.markets import PRICE_COLUMNS, LazyMarkets, Market, Markets
from ensemble.core.window import WalkForward, show_date
from ensemble.data.bar_size import (
    DAY,
    FIRST_BARS,
    FRIDAY,
    SATURDAY,
    SUNDAY,
    BarSize,
    bars_per_year,
    measure,
    weekday,
)
from ensemble.data.leaks.clocks import refuse_opposite_stamps, refuse_other_clock, refuse_unknown_zone
from ensemble.data.leaks.fields import withheld_fields
from ensemble.data.leaks.late_closes import refuse_late_close
from ensemble.data.leaks.slow_series import refuse_unknown_lag
from ensemble.data.readers import Reading
from ensemble.data.readers.rows import bars_frame
from ensemble.data.timetable import Timetable
from ensemble.data.timing import fills_at_once, latest_closed, still_fresh

Withheld = Callable[[str], Mapping[str, str]]
"""For a market's name, its fields whose timing is unknown, each with the refusal for whoever reads it."""
WEEKEND_BARS = 10
"""More than this in a year are more than an exchange's special sessions."""


@dataclass(frozen=True, eq=False)
class Aligned:
    """A traded market with the others on its calendar. The dictionaries cover those that it watches."""

    markets: Markets
    awaited: dict[str, int]
    """For each related market, the last bars that could still change, because its bar has not arrived."""
    schedules: dict[str, Timetable]
    """How each market's times were understood, for those with at least two bars."""


def align(
    readings: Mapping[str, Reading],
    trade: str,
    walk_forward: WalkForward,
    fill: str = "auto",
    watched: Collection[str] | None = None,
    portfolio: Collection[str] = (),
    size: BarSize | None = None,
    judged: Withheld | None = None,
) -> Aligned:
    """Put markets on the calendar of `trade`: the `watched` ones now, and any other when it is asked for.

    The `portfolio` names all the traded markets, whose closes are known to be prices. A `size` is that of the
    traded bars, which are otherwise measured. Where the tests for leaks have been `judged` for a whole
    universe, they are not repeated, and that gives each market's fields to withhold.
    """
    if trade not in readings:
        raise EnsembleError(f"trade: unknown market '{trade}'. {suggest(trade, readings)}")
    aligner = _Aligner(readings, trade, walk_forward, fill, portfolio, size, judged)
    by_name = LazyMarkets(readings, aligner.relate)
    by_name.made[trade] = aligner.traded
    for name in list(readings) if watched is None else sorted(watched):
        if name != trade and name in readings:
            by_name.made[name] = aligner.relate(name)
    markets = Markets(by_name, trade, bars_per_year(aligner.first_window, aligner.timetable.size), fill=fill)
    # Copies, so that a market that is asked for later is not taken as watched.
    return Aligned(markets, dict(aligner.awaited), dict(aligner.timetables))


class _Stage(NamedTuple):
    """How a related market's stamps were understood, from its bar `first` on."""

    timetable: Timetable
    first: int


class _Aligner:
    """One traded market, onto whose bars the others are put one by one."""

    def __init__(
        self,
        readings: Mapping[str, Reading],
        trade: str,
        walk_forward: WalkForward,
        fill: str,
        portfolio: Collection[str],
        size: BarSize | None,
        judged: Withheld | None,
    ) -> None:
        self.judged = judged
        self.readings = readings
        self.fill = fill
        self.portfolio = portfolio
        timetable, bars = _traded_bars(readings[trade], walk_forward, size)
        market = _market(readings[trade], bars, trade)
        withheld = judged(trade) if judged else withheld_fields(bars, timetable, market, market, fill)
        self.traded = _without(market, withheld)
        self.timetable = replace(timetable, fills_at_once=fills_at_once(self.traded, timetable, fill))
        self.first_window = timetable.times[: max(2, walk_forward.train)]
        self.timetables = {trade: self.timetable}
        self.awaited: dict[str, int] = {}

    def relate(self, name: str) -> Market:
        """The named market on the traded one's bars: each row has the latest bar that its order may use."""
        reading = self.readings[name]
        stages = _stages(reading, self.first_window)
        rows = self._serving_rows(reading, stages)
        seen = _market(reading, _taken(reading.bars, rows, self.traded.index), self.traded.name)
        self.awaited[name] = self._awaited_rows(reading, stages)
        if not stages:
            return seen

        timetable = stages[-1].timetable
        self.timetables[name] = timetable
        _refuse_change_of_pace(reading, timetable, since=self.first_window[0])
        if self.judged:
            return _without(seen, self.judged(name))
        if reading.source.delay is None:
            self._refuse_leaks(reading, timetable, seen)
        return _without(seen, withheld_fields(reading.bars, timetable, seen, self.traded, self.fill))

    def _serving_rows(self, reading: Reading, stages: list[_Stage]) -> Ints:
        """For each traded bar, the related bar that serves it, or -1 for none."""
        rows = np.full(len(self.timetable.times), -1)
        for related, first in stages:
            refuse_unknown_zone(reading.name, related, self.timetable)
            closed = latest_closed(related, self.timetable)
            is_fresh = still_fresh(related, self.timetable, closed.known, closed.decided)
            serving = np.where(is_fresh, closed.bars, -1)
            rows = np.where(closed.bars >= first, serving, rows)
        waiting = np.full(reading.source.delay or 0, -1)
        return np.concatenate([waiting, rows])[: len(rows)]

    def _awaited_rows(self, reading: Reading, stages: list[_Stage]) -> int:
        """How many of the last traded bars would use the related market's next bar, if it had arrived."""
        if stages:
            would_use_it = latest_closed(stages[-1].timetable.next_bar(), self.timetable).bars >= 0
        elif len(reading.bars):
            would_use_it = self.timetable.times > reading.times[-1]
        else:
            would_use_it = np.ones(len(self.timetable.times), bool)
        return max(0, int(would_use_it.sum()) - (reading.source.delay or 0))

    def _refuse_leaks(self, reading: Reading, related: Timetable, seen: Market) -> None:
        """Stop at what waiting has not settled, for a market that does not vouch for itself with `delay`."""
        name = reading.name
        traded = self.timetable
        if name not in self.portfolio:
            never_at_open = not self.traded.fills_at_open(self.fill).any()
            fills_at_next_close = never_at_open and self.fill != "same_close"
            refuse_unknown_lag(name, reading.bars, related, traded, fills_at_next_close)
        refuse_opposite_stamps(name, related, replace(traded, times=self.first_window))
        if related.size.seconds and traded.size.seconds and not traded.utc:
            closes = reading.bars["close"].to_numpy()
            refuse_other_clock(name, related, closes, traded, self.traded.array("close"))
        if not (related.is_exact and traded.states_its_close):
            refuse_late_close(name, seen.array("close"), self.traded, self.fill)


def _market(reading: Reading, bars: pd.DataFrame, trade: str) -> Market:
    source = reading.source
    relation = source.relation_to(trade)
    is_late = bool(source.delay)
    return Market(reading.name, bars, relation, source.prices, is_late, source.asset_class)


def _without(market: Market, withheld: Mapping[str, str]) -> Market:
    """The market with these fields kept out of its bars, each with the refusal for whoever reads it."""
    withheld = {field: refusal for field, refusal in withheld.items() if field in market.bars}
    if not withheld:
        return market
    columns = market.bars.columns.tolist()
    kept = tuple(column for column in columns if column not in withheld)
    values = market.bars.to_numpy().T
    # Fields come last, so the prices need seldom be copied.
    is_start = list(kept) == columns[: len(kept)]
    values = values[: len(kept)] if is_start else values[list(map(columns.index, kept))]
    return replace(market, bars=bars_frame(values, market.index, kept), withheld=withheld)


def _traded_bars(
    reading: Reading, walk_forward: WalkForward, size: BarSize | None
) -> tuple[Timetable, pd.DataFrame]:
    """A traded market's bars from the study's start, and their timetable, which the first window settles."""
    reading.require_bars()
    times = reading.times
    first = int(np.searchsorted(times, np.datetime64(walk_forward.start))) if walk_forward.start else 0
    if first == len(times):
        raise EnsembleError(
            f"walk_forward.start is {walk_forward.start}, but '{reading.name}' ends on "
            f"{show_date(reading.bars.index[-1])}. Start earlier."
        )
    times = times[first:]
    bars = reading.bars.iloc[first:]
    if size is None:
        size = measure(times[: max(2, walk_forward.train)]) if len(times) > 1 else BarSize(days=1)
    timetable = Timetable(times, reading.is_utc, size, reading.source)
    _refuse_change_of_pace(reading, timetable, since=times[0])
    stamps = timetable.stamps
    if not size.seconds and (reading.is_utc or not np.array_equal(stamps, times)):
        bars = bars.set_axis(pd.DatetimeIndex(stamps, name="date"))
    if reading.source.prices == "percent":
        _refuse_nonpositive(reading, bars)
    return timetable, bars


def _stages(reading: Reading, first_window: Times) -> list[_Stage]:
    """How a related market's stamps were understood as its bars came in. None if it has under two bars.

    Its bars up to the end of the first training window settle that, in one stage. A market that starts later
    is judged afresh at each of its first 21 bars, from those so far, so that no later bar can change an
    earlier row. A new stage begins wherever the judgement changes.
    """
    times = reading.times
    before_window = int(np.searchsorted(times, first_window[0], "right"))
    by_window_end = int(np.searchsorted(times, first_window[-1], "right"))
    settled_by = min(len(times), max(by_window_end, FIRST_BARS))

    sizes: list[BarSize] = []
    firsts: list[int] = []
    for count in range(max(2, by_window_end), settled_by + 1):
        oldest = max(0, min(before_window, count - FIRST_BARS))
        size = measure(times[oldest:count])
        if not sizes or size != sizes[-1]:
            sizes.append(size)
            firsts.append(0 if count == by_window_end else count - 1)

    stages = []
    for size, first, stop in zip(sizes, firsts, [*firsts[1:], len(times)], strict=False):
        stages.append(_Stage(Timetable(times[:stop], reading.is_utc, size, reading.source), first))
    return stages


def _taken(bars: pd.DataFrame, rows: Ints, index: pd.Index) -> pd.DataFrame:
    """These rows of the bars, under a new index. A row of -1 takes the blank that is added at the end."""
    blank = np.full((bars.shape[1], 1), np.nan)
    padded = np.concatenate([bars.to_numpy().T, blank], axis=1)
    return pd.DataFrame(padded.take(rows, axis=1).T, index, bars.columns, copy=False)


def _refuse_change_of_pace(reading: Reading, timetable: Timetable, since: np.datetime64) -> None:
    """Stop if later bars come more often than the first ones, by which the market is timed."""
    size = timetable.size
    if size.seconds:
        return
    dates = timetable.dates[timetable.times.searchsorted(since) :]
    repeated = dates[1:][dates[1:] == dates[:-1]]
    if len(repeated):
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' starts with one bar a day or fewer, but has several "
            f"on {repeated[0]}. Set daily: true to take each day's last print, or set walk_forward.start to "
            "where its intraday bars begin."
        )
    if size.days == 1 and size.week == 5 and not reading.source.calendar:
        _refuse_weekend_bars(reading, dates)


def _refuse_weekend_bars(reading: Reading, dates: Times) -> None:
    """Stop if a market of five days a week has more than ten bars on its days of rest within a year."""
    weekdays = weekday(dates)
    first_weekdays = weekdays[: 3 * FIRST_BARS]
    rest_days = (SATURDAY, SUNDAY)
    if SUNDAY in first_weekdays and FRIDAY not in first_weekdays:
        rest_days = (FRIDAY, SATURDAY)
    extra = dates[(weekdays == rest_days[0]) | (weekdays == rest_days[1])]
    crowded = np.flatnonzero(extra[WEEKEND_BARS:] - extra[:-WEEKEND_BARS] < 365 * DAY)
    if len(crowded):
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' starts with five bars a week, but from "
            f"{extra[crowded[0]]} has bars on weekends too, as when days and months are swapped or rows "
            "are filled in. Mend the dates or set date_format. If the bars are real, set calendar "
            "for it, such as 24/7, or set walk_forward.start to where they begin."
        )


def _refuse_nonpositive(reading: Reading, bars: pd.DataFrame) -> None:
    is_price = [name in PRICE_COLUMNS for name in bars.columns.tolist()]
    lowest = np.fmin.reduce(bars.to_numpy().T[is_price])
    for row in np.flatnonzero(lowest <= 0)[:1]:
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' is at {lowest[row]:g} on "
            f"{show_date(bars.index[row])}, and percent changes mean nothing at or below zero. Set "
            "prices: points for it, as for back-adjusted futures, or remove the row if it is a mistake."
        )
