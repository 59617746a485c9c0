"""Today's files beside the saved prices: which bars are new, which must wait, and what was revised.

A suspect bar is neither walked nor saved until its file is mended, or the user accepts it. `waiting` says
which rows wait meanwhile.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.text import listed
from ensemble.core.window import show_date
from ensemble.data.bad_bars import bad_bars, future_bars, large_moves
from ensemble.data.bar_size import naive_times
from ensemble.data.problems import Problem, on_bars
from ensemble.data.readers import Reading
from ensemble.live.revisions import Reconciled, Revision
from ensemble.live.suspects import Accepted, Suspect
from ensemble.live.waiting import hold_back, overdue, stamp
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices, read_markets
from ensemble.trading.money import exchange_readings

LATELY = pd.Timedelta(days=7)
LONGEST_CLOSURE = np.timedelta64(14, "D")
"""No holiday shuts an exchange for as long. A mistyped month or year leaps further."""
RECENT_BARS, JUDGED_BY = 1000, 500
NO_BARS = pd.DataFrame()


class Arrivals:
    """The prices that an update may publish rows on, and why it may not go further.

    Making it reads the study's files. With `accept_stale` no row waits for a missing bar.
    """

    def __init__(
        self, config: StudyConfig, published: Published, accepted: Accepted, accept_stale: bool
    ) -> None:
        self._config, self._published, self._accepted = config, published, accepted
        limits, last = config.sections.walk_forward, published.last_date
        if limits.end and last.date() > limits.end:
            raise EnsembleError(
                f"walk_forward.end is {limits.end}, but rows are published to {show_date(last)}."
            )
        self._is_revealed = bool(limits.holdout and last.date() >= limits.holdout)
        self.is_sealed = False
        """Whether a holdout hides later bars."""
        self.suspects: list[Suspect] = []
        self.cleared: list[Suspect] = []
        """The suspect bars that were accepted."""
        self.revisions: list[Revision] = []
        closed = {name: accepted.dates_of(name) for name in config.sections.markets}
        for name, saved in published.bars.items():
            closed[name] = (*accepted.dates_of(name), *map(show_date, saved.index[-1:]))
        todays = read_markets(config, self._is_revealed, closed, published.bars)
        ends = [stamp(reading.bars.index[-1]) for reading in todays.values() if len(reading.bars)]
        self.newest_bar = show_date(max(ends, default=last))
        """The latest date in any file, whether or not its bar may be used."""
        self.markets = {
            name: self.reconciled(reading, name in config.plans) for name, reading in todays.items()
        }
        readings = {name: market.reading for name, market in self.markets.items()}
        arrived = Prices.of(config, readings, refuse=False, reveal=self._is_revealed)
        converted_by = self._check_rates(arrived)

        waiting = hold_back(arrived, published, self.suspects, converted_by, accept_stale)
        self.prices, self.held_back, self.frozen = waiting
        self.has_new_rows = any(
            own.index[-1] > published.last_date_of(name) for name, own in self.prices.markets.items()
        )
        if not self.has_new_rows and not accept_stale:
            self.held_back = dict(overdue(arrived)) | self.held_back
        for name in () if self.has_new_rows else config.plans:
            if date := readings[name].unfinished:
                self.held_back.setdefault(name, date)
        self.notes = [*unfinished_notes(readings.values()), *self.prices.latest_rates]
        self.notes += roll_notes(readings.values(), after=last)
        self.notes += harmless_notes(self.prices, after=last)
        if config.universe and self.has_new_rows:
            self.notes += _joining_notes(self.prices, published)
        self.revisions += _late_bars(arrived, published)

    @property
    def is_untouched(self) -> bool:
        """Whether every old bar is the same to the last bit."""
        return not self.revisions and all(market.untouched for market in self.markets.values())

    def reconciled(self, reading: Reading, is_traded: bool) -> Reconciled:
        """One market, up to its first suspect bar, which must be neither walked nor saved."""
        name = reading.name
        sections = self._config.sections
        saved = self._published.bars.get(name, NO_BARS)
        if reading.of_universe and not saved.empty and reading.bars.empty:
            reading = replace(reading, bars=saved)  # Vendors drop a delisted share's history.
        self.is_sealed |= bool(sections.walk_forward.holdout and not self._is_revealed and reading.has_later)
        _refuse_another_series(reading, saved)
        market = Reconciled(reading, saved, is_traded)
        reading = market.reading
        self.revisions += market.revisions
        # A related market's bar may be older than the last row and still be new, or newer and known.
        seen = min(map(stamp, (self._published.last_date, *saved.index[-1:])))
        if not (found := self._unaccepted(suspect_bars(reading, seen, corrected=market.corrected))):
            return market
        first = min(stamp(one.date) for one in found)
        if first <= seen:  # An old bar has gone bad, so all of today's file waits.
            return Reconciled(replace(reading, bars=saved), saved, is_traded)
        sound = reading.bars[naive_times(reading.bars.index) < first.to_datetime64()]
        market.reading = replace(reading, bars=sound)
        return market

    def _check_rates(self, prices: Prices) -> dict[str, list[str]]:
        """Judge the new exchange rates, and give the traded markets that each converts.

        A wrong rate sizes a new row wrongly, and makes its order look as usual too.
        """
        published = self._published
        dates = max((markets.index for markets in prices.markets.values()), key=lambda index: index[-1])
        with_new_rows: dict[str | None, list[str]] = {}
        for name, markets in prices.markets.items():
            if markets.index[-1] > published.last_date_of(name):
                with_new_rows.setdefault(prices.executions[name].foreign_currency, []).append(name)

        readings: dict[str, Reading] = {}
        converted_by: dict[str, list[str]] = {}
        for names in with_new_rows.values():
            for rate, reading in exchange_readings(prices.executions[names[0]], dates).items():
                readings[rate] = reading
                converted_by.setdefault(rate, []).extend(names)
        for rate, reading in readings.items():
            # Its newest rate is used even if it is older than the last row.
            known = [*map(published.last_date_of, converted_by[rate]), *reading.bars.index[-2:-1]]
            self._unaccepted(suspect_bars(reading, after=min(map(stamp, known))))
        return converted_by

    def _unaccepted(self, found: list[Suspect]) -> list[Suspect]:
        """Enter each of these as cleared or as a suspect, and give the suspects."""
        cleared = [one for one in found if self._accepted.covers(one.market, one.date)]
        suspects = [one for one in found if one not in cleared]
        self.cleared += cleared
        self.suspects += suspects
        return suspects


def _refuse_another_series(reading: Reading, saved: pd.DataFrame) -> None:
    """Back-adjusted prices and joined contracts roll on other days, so neither can carry on the other."""
    if saved.empty or reading.bars.empty:
        return
    if "held_month" in saved and "held_month" not in reading.bars:
        switch = "from its delivery months to one series"
    elif "held_month" not in saved and reading.source.contracts:
        switch = "from one series to its delivery months"
    else:
        return
    raise EnsembleError(
        f"'{reading.name}' has gone {switch}, which cannot carry on its published rows. Give the market a "
        f"new name, with its old `ticker` or else `ticker: {reading.name}`, and use --change with --holdings."
    )


def _late_bars(prices: Prices, published: Published) -> Iterator[Revision]:
    """Related markets' bars that came after a row was published without them. A traded one catches up."""
    last = show_date(published.last_date)
    for name in published.record.awaited:
        if name in prices.aligned or name not in prices.readings:
            continue
        dates, old = prices.readings[name].bars.index, published.bars.get(name)
        fresh = dates if old is None else dates[dates > old.index[-1]]
        if len(fresh) and (date := show_date(fresh[0]))[:10] <= last:
            sentence = (
                f"The bar of '{name}' for {date} came after rows were published without it. "
                "They stand, and new rows use it."
            )
            yield Revision(name, date, sentence)


def suspect_bars(
    reading: Reading, after: pd.Timestamp, corrected: Iterable[pd.Timestamp] = ()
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
            if not date.startswith(tuple(reading.source.accept)):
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


def roll_notes(readings: Iterable[Reading], after: pd.Timestamp) -> Iterator[str]:
    """What the files of futures lack for the coming rolls, and lacked for any in the last few days."""
    since = show_date(after - LATELY)
    for reading in readings:
        for problem in reading.problems:
            if problem.kind == "next_month" or problem.dates[-1] >= since:
                latest = replace(problem, dates=problem.dates[-1:], months=problem.months[-1:])
                yield f"'{reading.name}': {latest.sentence}"


def harmless_notes(prices: Prices, after: pd.Timestamp) -> Iterator[str]:
    """A sentence on a universe's suspect bars later than `after`, if it has any."""
    table = prices.suspect_bars
    if len(table) and len(new := table[table["date"] > after]):
        yield (
            f"Nothing is earned on the suspect bars of {listed(new['market'].unique())}, and a jump is taken "
            "for a split. Check those prices and your shares before you trade; suspect_bars.csv has them."
        )


def _joining_notes(prices: Prices, published: Published) -> Iterator[str]:
    """A sentence on the members that were none at the last published row, or had no prices then."""
    panel = prices.panel
    first_new = panel.dates.searchsorted(published.last_date, "right")
    was_member = panel.is_member[first_new - 1]
    joining = []
    for column in np.flatnonzero(panel.is_member[first_new:].any(axis=0)):
        name = panel.names[column]
        if not was_member[column] or published.bars.get(name, NO_BARS).empty:
            joining.append(name)
    if joining:
        yield f"{listed(joining)} {'has' if len(joining) == 1 else 'have'} joined the universe."


def suspect_last_bars(readings: Iterable[Reading]) -> list[Suspect]:
    """Among each market's very last bar, on which `run` publishes a row without holding it back."""
    suspects = []
    for reading in readings:
        if len(reading.bars) > 1:
            suspects += suspect_bars(reading, reading.bars.index[-2])
    return suspects


def _leaps(index: pd.Index) -> np.ndarray:
    """Bars that come after a far longer pause than the market's own."""
    steps = np.diff(naive_times(index))
    if not len(steps):
        return np.zeros(len(index), bool)
    return np.append(False, steps > max(LONGEST_CLOSURE, 2.5 * np.median(steps[-RECENT_BARS:])))
