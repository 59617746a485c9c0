"""Today's files beside the saved prices: which bars are new, which must wait, and what was revised."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError, blame
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.data.calendars import sessions_around
from ensemble.data.readers import load
from ensemble.data.source import Source
from ensemble.data.visible import load_visible
from ensemble.live.revisions import Adjustment, Reconciled, Revision, on_saved_level, reconcile
from ensemble.live.suspects import Suspect, suspect_bars
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.trading.money import day_after

LATE_FOR = np.timedelta64(7, "D")
"""Files that end longer ago than this are history, and the clock says nothing about their next bar."""
CHECKED_BARS, TOLERANCE = 250, 0.05


@dataclass(frozen=True, eq=False)
class Arrivals:
    """The prices that an update may publish rows on, and why it may not go further."""

    markets: Mapping[str, Reconciled]
    prices: Prices
    """Up to the last row that may be published."""
    has_new_rows: bool
    held_back: dict[str, str]
    suspects: list[Suspect]
    revisions: list[Revision]
    accepted: tuple[str, ...]
    is_revealed: bool
    """Whether the published rows already go into a holdout."""
    is_sealed: bool
    """Whether a holdout hides later bars."""

    @classmethod
    def read(
        cls, config: StudyConfig, published: Published, accept: Iterable[str], accept_stale: bool
    ) -> Self:
        """Read the study's files. `accept` has the dates whose suspect bars are real."""
        accepted, last = tuple(map(_typed_date, accept)), published.signals["date"].iloc[-1]
        limits, markets, is_sealed = config.sections.walk_forward, {}, False
        suspects: list[Suspect] = []
        is_revealed = bool(limits.holdout and last.date() >= limits.holdout)
        if limits.end and last.date() > limits.end:
            raise EnsembleError(
                f"walk_forward.end is {limits.end}, but rows are published to {show_date(last)}."
            )
        for name, entry in config.sections.markets.items():
            saved = published.bars.get(name, pd.DataFrame())
            reading = load_visible(name, entry, limits, is_revealed)
            is_sealed |= bool(limits.holdout and not is_revealed and reading.has_later)
            market = reconcile(reading, saved, traded=name in config.plans)
            # A related market's bar may be older than the last row and still be new, or newer and known.
            seen = min(map(_stamp, (last, *saved.index[-1:])))
            if found := suspect_bars(market.reading, seen, accepted, market.corrected):
                market = _before(market, min(_stamp(one.date) for one in found), saved, seen)
            markets[name], suspects = market, suspects + found

        arrived = Prices.of(
            config, {name: one.reading for name, one in markets.items()}, refuse=False, reveal=is_revealed
        )
        suspects += _suspect_rates(config, arrived, last, accepted)
        waits = {} if accept_stale else {name: _stamp(date) for name, date in arrived.awaited().items()}
        for suspect in suspects:
            waits[suspect.market] = min(_stamp(suspect.date), waits.get(suspect.market, pd.Timestamp.max))
        prices, held_back = _hold_back(arrived, published, waits)
        held_back |= {one.market: one.date for one in reversed(suspects)}
        last_dates = published.last_dates
        has_new_rows = any(own.index[-1] > last_dates[name] for name, own in prices.markets.items())
        if not has_new_rows and not accept_stale:
            held_back = dict(_overdue(arrived)) | held_back
        revisions = [revision for market in markets.values() for revision in market.revisions]
        revisions += _late_bars(arrived, published)
        return cls(
            markets, prices, has_new_rows, held_back, suspects, revisions, accepted, is_revealed, is_sealed
        )

    @property
    def is_untouched(self) -> bool:
        """Whether every old bar is the same to the last bit."""
        return not self.revisions and all(market.untouched for market in self.markets.values())

    def to_walk(self, config: StudyConfig, published: Published) -> Prices | None:
        """The prices on the level that was walked before, if that is not today's and spares new fits."""
        readings = {}
        for name, market in self.markets.items():
            saved = published.walked_bars.get(name)
            if saved is not None and (bars := on_saved_level(market, saved)) is not None:
                readings[name] = replace(market.reading, bars=bars)
        if not readings or not any(plan.blocks for plan in config.plans.values()):
            return None
        todays = {name: market.reading for name, market in self.markets.items()}
        rows = {name: len(own) for name, own in self.prices.markets.items()}
        levelled = Prices.of(config, todays | readings, refuse=False, reveal=self.is_revealed).cut(rows)
        return None if _depends_on_level(config, self.prices, levelled) else levelled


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


def _before(market: Reconciled, suspect: pd.Timestamp, saved: pd.DataFrame, seen: pd.Timestamp) -> Reconciled:
    """The market without its suspect bar, which must be neither walked nor saved."""
    reading = market.reading
    if suspect <= seen:  # An old bar has gone bad, so all of today's file waits.
        return Reconciled(replace(reading, bars=saved), Adjustment(), market.revisions, saved.index[:0])
    sound = reading.bars[naive_times(reading.bars.index) < suspect.to_datetime64()]
    return replace(market, reading=replace(reading, bars=sound))


def _suspect_rates(
    config: StudyConfig, prices: Prices, last: pd.Timestamp, accepted: tuple[str, ...]
) -> Iterator[Suspect]:
    """A wrong exchange rate sizes a new row wrongly, and makes its order look as usual too."""
    dates = max((markets.index for markets in prices.markets.values()), key=lambda index: index[-1])
    for place, path in config.sections.execution.rate_files.items():
        if place[0] == "fx" and dates[-1] > last:
            rates = load(".".join(("execution", *place)), Source(path=path), day_after(dates))
            # Its newest rate is used even if it is older than the last row.
            after = min(map(_stamp, (last, *rates.bars.index[-2:-1])))
            yield from suspect_bars(rates, after, accepted)


def _hold_back(
    prices: Prices, published: Published, waits: Mapping[str, pd.Timestamp]
) -> tuple[Prices, dict[str, str]]:
    """Markets in a portfolio size each other, so a date that waits for one bar waits for all of them."""
    if not waits:
        return prices, {}
    bars = {}
    waiting: list[pd.Timestamp] = []
    for name, markets in prices.markets.items():
        dates = pd.DatetimeIndex(markets.index)
        is_held = (dates.tz_localize(None) >= min(waits.values())) & (dates > published.last_dates[name])
        bars[name] = len(dates) - int(is_held.sum())
        waiting += map(_stamp, dates[bars[name] :][:1])
    if not waiting:
        return prices, {}
    zone = pd.DatetimeIndex(published.signals["date"]).tz
    first = {name: max(date, min(waiting)).tz_localize(zone) for name, date in waits.items()}
    return prices.cut(bars), {name: show_date(date) for name, date in first.items()}


def _overdue(prices: Prices) -> Iterator[tuple[str, str]]:
    """Traded daily markets whose exchange has closed again since their last bar. Only a calendar can tell."""
    now = np.datetime64("now")
    newest = max(reading.times[-1] for reading in prices.readings.values() if len(reading.times))
    today = now if newest > now - LATE_FOR else newest
    for name in prices.aligned:
        reading = prices.readings[name]
        times, calendar = reading.times, reading.source.calendar
        is_daily = np.median(np.diff(times[-CHECKED_BARS:])) == np.timedelta64(1, "D")
        if calendar and is_daily and not reading.has_later:
            sessions = sessions_around(calendar, times)
            is_due = (sessions.dates > times[-1]) & (sessions.dates <= today) & (sessions.closes < now)
            for date in sessions.dates[is_due][:1]:
                yield name, str(date)


def _late_bars(prices: Prices, published: Published) -> Iterator[Revision]:
    """Bars that came after a row was published without them."""
    last = show_date(published.signals["date"].iloc[-1])
    for name in published.record.awaited:
        dates, old = prices.readings[name].bars.index, published.bars.get(name)
        fresh = dates if old is None else dates[dates > old.index[-1]]
        if len(fresh) and (date := show_date(fresh[0]))[:10] <= last:
            sentence = (
                f"The bar of '{name}' for {date} came after rows were published without it. "
                "They stand, and new rows use it."
            )
            yield Revision(name, date, sentence)


def _depends_on_level(config: StudyConfig, today: Prices, levelled: Prices) -> bool:
    """Whether a component of the user's, such as `close > 100`, differs by more than its scale and offset."""
    config.code.install()
    for name, plan in config.plans.items():
        for label, component in plan.components.items():
            if component.is_certified() or component.needs_fitting():
                continue
            with blame(f"component '{label}'"):
                one, other = (
                    prices.universe.with_baskets(name, plan.relations).output(component).tail(CHECKED_BARS)
                    for prices in (today, levelled)
                )
            if one.equals(other):
                continue
            standard = [(own - own.mean()) / own.std() for own in (one, other)]
            gap = (standard[0] - standard[1]).abs()
            if (
                not one.isna().equals(other.isna())
                or not gap.median() < TOLERANCE
                or gap.iloc[-1] > 5 * TOLERANCE
            ):
                return True
    return False
