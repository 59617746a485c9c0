"""Every market on the traded market's calendar, looking backward only."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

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
from ensemble.data.leaks import (
    refuse_late_close,
    refuse_opposite_stamps,
    refuse_other_clock,
    refuse_unknown_lag,
    unlagged_fields,
)
from ensemble.data.readers import Reading
from ensemble.data.timing import Timetable, fills_at_once, latest_closed, still_fresh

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
) -> Aligned:
    """Put markets on the calendar of `trade`: the `watched` ones now, and any other when it is asked for.

    The `portfolio` names all the traded markets, whose closes are known to be prices.
    """
    if trade not in readings:
        raise EnsembleError(f"trade: unknown market '{trade}'. {suggest(trade, readings)}")
    traded, bars = _traded(readings[trade], walk_forward)
    window = traded.times[: max(2, walk_forward.train)]
    own = _market(readings[trade], bars, trade, unlagged_fields(trade, bars, traded, is_traded=True))
    traded = replace(traded, fills_at_once=fills_at_once(own, traded, fill))
    waits = fill != "same_close" and bool(np.isnan(own.opens_for(fill)).all())

    schedules, awaited = {trade: traded}, {}

    def relate(name: str) -> Market:
        reading = readings[name]
        stages = _stages(reading, window)
        rows, awaited[name] = _serving_rows(reading, stages, traded)
        served = _taken(reading.bars, rows, bars.index)
        if not stages:
            return _market(reading, served, trade, {})
        schedules[name] = schedule = stages[-1][0]
        _refuse_change_of_pace(reading, schedule, since=window[0])
        if reading.source.delay is None:
            if name not in portfolio:
                refuse_unknown_lag(name, reading.bars, schedule, traded, waits)
            refuse_opposite_stamps(name, schedule, replace(traded, times=window))
            if schedule.size.seconds and traded.size.seconds and not traded.utc:
                closes = reading.bars["close"].to_numpy()
                refuse_other_clock(name, schedule, closes, traded, own.close.to_numpy())
            if not (schedule.is_exact and traded.is_exact):
                refuse_late_close(name, served["close"].to_numpy(), own, fill)
        return _market(reading, served, trade, unlagged_fields(name, reading.bars, schedule, is_traded=False))

    by_name = LazyMarkets(readings, relate)
    by_name.made[trade] = own
    for name in readings:
        if name != trade and (watched is None or name in watched):
            by_name.made[name] = relate(name)
    # Copies, so that a market that is asked for later is not taken as watched.
    return Aligned(
        Markets(by_name, trade, bars_per_year(window, traded.size)), dict(awaited), dict(schedules)
    )


def _market(reading: Reading, bars: pd.DataFrame, trade: str, withheld: Mapping[str, str]) -> Market:
    source = reading.source
    relation, late = source.relation_to(trade), bool(source.delay)
    shown = bars.drop(columns=list(withheld)) if withheld else bars
    return Market(reading.name, shown, relation, source.prices, late, source.asset_class, withheld)


def _traded(reading: Reading, walk_forward: WalkForward) -> tuple[Timetable, pd.DataFrame]:
    reading.require_bars()
    times = reading.times
    first = int(np.searchsorted(times, np.datetime64(walk_forward.start))) if walk_forward.start else 0
    if first == len(times):
        raise EnsembleError(
            f"walk_forward.start is {walk_forward.start}, but '{reading.name}' ends on "
            f"{show_date(reading.bars.index[-1])}. Start earlier."
        )
    times, bars = times[first:], reading.bars.iloc[first:]
    size = measure(times[: max(2, walk_forward.train)]) if len(times) > 1 else BarSize(days=1)
    schedule = Timetable(times, reading.is_utc, size, reading.source)
    _refuse_change_of_pace(reading, schedule, since=times[0])
    if not size.seconds:
        bars = bars.set_axis(pd.DatetimeIndex(schedule.dates.astype("M8[us]"), name="date"))
    if reading.source.prices == "percent":
        _refuse_nonpositive(reading, bars)
    return schedule, bars


def _refuse_change_of_pace(reading: Reading, schedule: Timetable, since: np.datetime64) -> None:
    """Stop if later bars come more often than the first ones, by which the market is timed."""
    if schedule.size.seconds:
        return
    dates = schedule.dates[schedule.times >= since]
    for date in dates[1:][dates[1:] == dates[:-1]][:1]:
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' starts with one bar a day or fewer, but has several "
            f"on {date}. Remove the extra rows, or set walk_forward.start to where its intraday bars begin."
        )
    if schedule.size.days == 1 and schedule.size.week == 5 and not reading.source.calendar:
        # Some exchanges rest on Friday and Saturday.
        first_days = weekday(dates[: 3 * FIRST_BARS])
        rest_days = (
            (FRIDAY, SATURDAY) if SUNDAY in first_days and FRIDAY not in first_days else (SATURDAY, SUNDAY)
        )
        extra = dates[np.isin(weekday(dates), rest_days)]
        crowded = np.flatnonzero(extra[WEEKEND_BARS:] - extra[:-WEEKEND_BARS] < 365 * DAY)
        if len(crowded):
            raise EnsembleError(
                f"{reading.source.origin}: '{reading.name}' starts with five bars a week, but from "
                f"{extra[crowded[0]]} has bars on weekends too, as when days and months are swapped or rows "
                "are filled in. Mend the dates or set date_format. If the bars are real, set calendar "
                "for it, such as 24/7, or set walk_forward.start to where they begin."
            )


def _refuse_nonpositive(reading: Reading, bars: pd.DataFrame) -> None:
    lowest = np.fmin.reduce(bars.to_numpy()[:, bars.columns.isin(PRICE_COLUMNS)], axis=1)
    for row in np.flatnonzero(lowest <= 0)[:1]:
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' is at {lowest[row]:g} on "
            f"{show_date(bars.index[row])}, and percent changes mean nothing at or below zero. Set "
            "prices: points for it, as for back-adjusted futures, or remove the row if it is a mistake."
        )


def _stages(reading: Reading, window: Times) -> list[tuple[Timetable, int]]:
    """How the market's times were understood as its bars came in, and the first bar that each view times.

    Its bars up to the end of the first training window settle that. One that starts later is judged
    afresh at each of its first bars, from those before, so that no later bar can change an earlier row.
    """
    times = reading.times
    start, seen = (int(n) for n in np.searchsorted(times, window[[0, -1]], "right"))
    sizes: list[tuple[int, BarSize]] = []
    for count in range(max(2, seen), min(len(times), max(seen, FIRST_BARS)) + 1):
        size = measure(times[max(0, min(start, count - FIRST_BARS)) : count])
        if not sizes or size != sizes[-1][1]:
            sizes.append((0 if count == seen else count - 1, size))
    stops = [first for first, _ in sizes[1:]] + [len(times)]
    return [
        (Timetable(times[:stop], reading.is_utc, size, reading.source), first)
        for (first, size), stop in zip(sizes, stops, strict=False)
    ]


def _serving_rows(
    reading: Reading, stages: list[tuple[Timetable, int]], traded: Timetable
) -> tuple[Ints, int]:
    """For each traded bar, the related bar that serves it or -1; and how many at the end are awaited."""
    rows = np.full(len(traded.times), -1)
    awaited = len(rows)
    for related, first in stages:
        _refuse_unknown_zone(reading.name, related, traded)
        latest, known, decided = latest_closed(related, traded)
        serving = np.where(still_fresh(related, traded, known, decided), latest, -1)
        rows = np.where(latest >= first, serving, rows)
    if stages:
        awaited = int((latest_closed(related.next_bar(), traded).bars >= 0).sum())
    elif len(reading.bars):
        awaited = int((traded.times > reading.times[-1]).sum())
    delay = reading.source.delay or 0
    return np.concatenate([np.full(delay, -1), rows])[: len(rows)], max(0, awaited - delay)


def _refuse_unknown_zone(name: str, related: Timetable, traded: Timetable) -> None:
    """Times of day can be compared only if both markets have a zone, or neither."""
    both_timed = all(one.size.seconds or one.source.is_timed for one in (related, traded))
    related_zone, traded_zone = (one.utc or bool(one.source.zone) for one in (related, traded))
    if both_timed and related_zone != traded_zone:
        bare, which = (traded, "the traded market") if related_zone else (related, f"'{name}'")
        raise EnsembleError(
            f"{bare.source.origin}: its times have no time zone, so '{name}' cannot be matched with the "
            f"traded market, as only one of them has. Set timezone for {which}, such as America/New_York."
        )


def _taken(bars: pd.DataFrame, rows: Ints, index: pd.Index) -> pd.DataFrame:
    padded = np.concatenate([bars.to_numpy().T, np.full((bars.shape[1], 1), np.nan)], axis=1)
    return pd.DataFrame(padded.take(rows, axis=1).T, index, bars.columns, copy=False)
