"""Today's files beside the saved prices: which bars are new, which must wait, and what was revised.

A row waits while a bar that it needs is missing or suspect. A suspect bar is neither walked nor saved until
its file is mended, or the user accepts its date.
"""

import datetime as dt
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.text import listed
from ensemble.core.window import show_date
from ensemble.data.bad_bars import bad_bars, future_bars, large_moves
from ensemble.data.bar_size import naive_times
from ensemble.data.calendars import sessions_kept
from ensemble.data.problems import Problem, on_bars
from ensemble.data.readers import Reading
from ensemble.live.revisions import Reconciled, Revision
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices, read_markets
from ensemble.trading.money import exchange_readings

LATE_FOR = np.timedelta64(7, "D")
"""Files that end longer ago than this are history, and the clock says nothing about their next bar."""
CHECKED_BARS = 250
LONGEST_CLOSURE = np.timedelta64(14, "D")
"""No holiday shuts an exchange for as long. A mistyped month or year leaps further."""
RECENT_BARS, JUDGED_BY = 1000, 500


@dataclass(frozen=True)
class Suspect:
    """A reason to hold rows back until a file is mended, or `date` is accepted."""

    kind: str
    """A kind of bad bar, such as `jump`, or one that docs/daily.md lists, such as `order` or `holdings`."""
    market: str
    date: str
    sentence: str

    def __str__(self) -> str:
        return self.sentence


class Arrivals:
    """The prices that an update may publish rows on, and why it may not go further.

    Making it reads the study's files. `accept` has the dates whose suspect bars are real, and with
    `accept_stale` no row waits for a missing bar.
    """

    def __init__(
        self, config: StudyConfig, published: Published, accept: Iterable[str], accept_stale: bool
    ) -> None:
        self._config, self._published = config, published
        self.accepted = tuple(map(_typed_date, accept))
        limits, last = config.sections.walk_forward, published.last_date
        if limits.end and last.date() > limits.end:
            raise EnsembleError(
                f"walk_forward.end is {limits.end}, but rows are published to {show_date(last)}."
            )
        self._is_revealed = bool(limits.holdout and last.date() >= limits.holdout)
        self.is_sealed = False
        """Whether a holdout hides later bars."""
        self.suspects: list[Suspect] = []
        self.revisions: list[Revision] = []
        closed = dict.fromkeys(config.sections.markets, self.accepted)
        for name, saved in published.bars.items():
            closed[name] = (*self.accepted, *map(show_date, saved.index[-1:]))
        todays = read_markets(config, self._is_revealed, closed)
        self.markets = {name: self._reconciled(reading) for name, reading in todays.items()}
        readings = {name: market.reading for name, market in self.markets.items()}
        arrived = Prices.of(config, readings, refuse=False, reveal=self._is_revealed)
        self.suspects += _suspect_rates(config, arrived, last, self.accepted)

        waits = {} if accept_stale else {name: _stamp(date) for name, date in arrived.awaited().items()}
        for suspect in self.suspects:
            waits[suspect.market] = min(_stamp(suspect.date), waits.get(suspect.market, pd.Timestamp.max))
        self.prices, self.held_back = _hold_back(arrived, published, waits)
        """The prices up to the last row that may be published, and by market the first date that waits."""
        self.held_back |= {one.market: one.date for one in reversed(self.suspects)}
        self.has_new_rows = any(
            own.index[-1] > published.last_date_of(name) for name, own in self.prices.markets.items()
        )
        if not self.has_new_rows and not accept_stale:
            self.held_back = dict(_overdue(arrived)) | self.held_back
        for name in () if self.has_new_rows else config.plans:
            if date := readings[name].unfinished:
                self.held_back.setdefault(name, date)
        self.notes = [*unfinished_notes(readings.values()), *self.prices.latest_rates]
        self.notes += harmless_notes(self.prices, after=last)
        self.revisions += _late_bars(arrived, published)

    @property
    def is_untouched(self) -> bool:
        """Whether every old bar is the same to the last bit."""
        return not self.revisions and all(market.untouched for market in self.markets.values())

    def _reconciled(self, reading: Reading) -> Reconciled:
        """One market, up to its first suspect bar, which must be neither walked nor saved."""
        name = reading.name
        sections = self._config.sections
        saved = self._published.bars.get(name, pd.DataFrame())
        if reading.of_universe and not saved.empty and reading.bars.empty:
            reading = replace(reading, bars=saved)  # Vendors drop a delisted share's history.
        self.is_sealed |= bool(sections.walk_forward.holdout and not self._is_revealed and reading.has_later)
        is_traded = name in self._config.plans
        market = Reconciled(reading, saved, is_traded)
        reading = market.reading
        self.revisions += market.revisions
        # A related market's bar may be older than the last row and still be new, or newer and known.
        seen = min(map(_stamp, (self._published.last_date, *saved.index[-1:])))
        if not (found := suspect_bars(reading, seen, self.accepted, market.corrected)):
            return market
        self.suspects += found
        first = min(_stamp(one.date) for one in found)
        if first <= seen:  # An old bar has gone bad, so all of today's file waits.
            return Reconciled(replace(reading, bars=saved), saved, is_traded)
        sound = reading.bars[naive_times(reading.bars.index) < first.to_datetime64()]
        market.reading = replace(reading, bars=sound)
        return market


def _typed_date(date: str | dt.date) -> str:
    """As dates are shown, so that a day also covers its intraday bars."""
    text = str(date).strip()
    try:
        stamp = pd.Timestamp(dt.datetime.fromisoformat(text))
    except ValueError:
        raise EnsembleError(f"'{text}' is not a date to accept. Write it as 2024-03-15.") from None
    return show_date(stamp.tz_convert(None) if stamp.tz else stamp)


def _stamp(date: str | pd.Timestamp) -> pd.Timestamp:
    return pd.Timestamp(date).tz_localize(None)


def _suspect_rates(
    config: StudyConfig, prices: Prices, last: pd.Timestamp, accepted: tuple[str, ...]
) -> Iterator[Suspect]:
    """A wrong exchange rate sizes a new row wrongly, and makes its order look as usual too."""
    dates = max((markets.index for markets in prices.markets.values()), key=lambda index: index[-1])
    if dates[-1] <= last:
        return
    readings: dict[str, Reading] = {}
    by_currency = {plan.execution.foreign_currency: plan.execution for plan in config.plans.values()}
    for execution in by_currency.values():
        readings |= exchange_readings(execution, dates)
    for rates in readings.values():
        # Its newest rate is used even if it is older than the last row.
        after = min(map(_stamp, (last, *rates.bars.index[-2:-1])))
        yield from suspect_bars(rates, after, accepted)


def _hold_back(
    prices: Prices, published: Published, waits: Mapping[str, pd.Timestamp]
) -> tuple[Prices, dict[str, str]]:
    """Markets in a portfolio size each other, so a date that waits for one bar waits for all of them."""
    bars, earliest = {}, min(waits.values(), default=pd.Timestamp.max)
    waiting: list[pd.Timestamp] = []
    for name, markets in prices.markets.items():
        dates = pd.DatetimeIndex(markets.index)
        is_held = (dates.tz_localize(None) >= earliest) & (dates > published.last_date_of(name))
        bars[name] = len(dates) - int(is_held.sum())
        waiting += map(_stamp, dates[bars[name] :][:1])
    if not waiting:
        return prices, {}
    first = {
        name: max(date, min(waiting)).tz_localize(published.last_date.tz) for name, date in waits.items()
    }
    return prices.cut(bars), {name: show_date(date) for name, date in first.items()}


def _overdue(prices: Prices) -> Iterator[tuple[str, str]]:
    """Traded daily markets whose exchange has closed again since their last bar. Only a calendar can tell."""
    now = np.datetime64("now")
    newest = max(reading.times[-1] for reading in prices.readings.values() if len(reading.times))
    today = now if newest > now - LATE_FOR else newest
    names = list(prices.aligned)
    if prices.universe:  # Some are always halted or dead, so the one with the latest bar speaks for all.
        names = [max(names, key=lambda name: prices.readings[name].times[-1])]
    for name in names:
        reading = prices.readings[name]
        times, calendar = reading.times, reading.source.calendar
        is_daily = np.median(np.diff(times[-CHECKED_BARS:])) == np.timedelta64(1, "D")
        if calendar and is_daily and not reading.has_later:
            sessions = sessions_kept(calendar, times)
            is_due = (sessions.dates > times[-1]) & (sessions.dates <= today) & (sessions.closes < now)
            for date in sessions.dates[is_due][:1]:
                yield name, str(date)


def _late_bars(prices: Prices, published: Published) -> Iterator[Revision]:
    """Bars that came after a row was published without them."""
    last = show_date(published.last_date)
    for name in published.record.awaited:
        dates, old = prices.readings[name].bars.index, published.bars.get(name)
        fresh = dates if old is None else dates[dates > old.index[-1]]
        if len(fresh) and (date := show_date(fresh[0]))[:10] <= last:
            sentence = (
                f"The bar of '{name}' for {date} came after rows were published without it. "
                "They stand, and new rows use it."
            )
            yield Revision(name, date, sentence)


def suspect_bars(
    reading: Reading,
    after: pd.Timestamp,
    accepted: Collection[str] = (),
    corrected: Iterable[pd.Timestamp] = (),
) -> list[Suspect]:
    """Among the bars later than `after`, and among the old ones that the vendor has just `corrected`.

    A universe's are made harmless instead, unless they are dated in the future.
    """
    name, origin, index = reading.name, reading.source.origin, reading.bars.index
    if reading.of_universe and reading.source.prices == "percent" and not future_bars(index[-1:]).any():
        return []
    is_new = naive_times(index) > after.tz_localize(None).to_datetime64()
    new, changed = (set(map(show_date, dates)) for dates in (index[is_new], corrected))
    if not new and not changed:
        return []
    if not changed and not future_bars(index[-1:]).any():  # New bars are judged by the last few before them.
        reading = replace(reading, bars=reading.bars.iloc[-len(new) - JUDGED_BY :])
        index = reading.bars.index
    found: dict[str, Suspect] = {}
    for problem in (*bad_bars(reading), *large_moves(reading), *on_bars("date", name, index, _leaps(index))):
        watched = new | changed if problem.stops else new
        for date in sorted(watched.intersection(problem.dates)):
            if problem.kind == "date":
                words = f"Its dates leap to {date}, as they would if one were mistyped."
            else:
                words = replace(problem, dates=(date,)).sentence
            if not date.startswith((*accepted, *reading.source.accept)):
                found.setdefault(date, Suspect(problem.kind, name, date, f"'{name}' ({origin}): {words}"))
    return list(found.values())


def unfinished_notes(readings: Iterable[Reading]) -> Iterator[str]:
    """A sentence for each market whose last row is a bar that has not closed; for a universe, just one."""
    is_told = False
    for reading in readings:
        if reading.unfinished and not (reading.of_universe and is_told):
            is_told |= reading.of_universe
            whose = f"'{reading.name}'" + " and any others of the universe" * reading.of_universe
            yield f"{whose}: {Problem('unfinished', reading.name, (reading.unfinished,)).sentence}"


def harmless_notes(prices: Prices, after: pd.Timestamp) -> Iterator[str]:
    """A sentence on a universe's suspect bars later than `after`, if it has any."""
    table = prices.suspect_bars
    if len(table) and len(new := table[table["date"] > after]):
        yield (
            f"Nothing is earned on the suspect bars of {listed(new['market'].unique())}, and a jump is taken "
            "for a split. Check those prices and your shares before you trade; suspect_bars.csv has them."
        )


def suspect_last_bars(readings: Iterable[Reading], accepted: Collection[str] = ()) -> list[Suspect]:
    """Among each market's very last bar, on which `run` publishes a row without holding it back."""
    suspects = []
    for reading in readings:
        if len(reading.bars) > 1:
            suspects += suspect_bars(reading, reading.bars.index[-2], accepted)
    return suspects


def _leaps(index: pd.Index) -> np.ndarray:
    """Bars that come after a far longer pause than the market's own."""
    steps = np.diff(naive_times(index))
    if not len(steps):
        return np.zeros(len(index), bool)
    return np.append(False, steps > max(LONGEST_CLOSURE, 2.5 * np.median(steps[-RECENT_BARS:])))
