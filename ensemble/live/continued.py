"""Carrying on the account from the rows that were published."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.data.bar_size import naive_times
from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.real_account import RealAccount
from ensemble.live.corporate_actions import whole_lots_of
from ensemble.live.fills import Fills
from ensemble.live.revisions import Adjustment, Reconciled
from ensemble.store.folder import Publication
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.trading.account import Book
from ensemble.trading.moves import real_units
from ensemble.trading.orders import Order
from ensemble.trading.settled import Settled
from ensemble.trading.signals import Signal
from ensemble.trading.state import State, only_cash, resized

HELD = pd.Index(["position", "holding"], dtype=object)
"""The columns of the published rows that the account goes on from."""


def continued(
    published: Published, walks: Mapping[str, Walk], qualities: Sequence[DataQuality], settled: Settled | None
) -> Outcome:
    """The walks with the published rows in place of their first ones, and the account as it was saved."""
    record, carried_on, rows = published.record, dict(walks), {}
    for name in walks.keys() & published.last_dates.keys():
        walk = walks[name]
        own = _published_rows(published, name, walk)
        count = len(own.dates)
        # An earlier study's scores say nothing of how strong this one's usually are, which sizes rest on.
        first = int(own.dates.searchsorted(settled.last_date_of(name), "right")) if settled else 0
        score, signal = walk.score.to_numpy(copy=True), walk.signal.copy()
        score[first:count] = own.score[first:]
        signal[first:count] = own.signal[first:]
        carried_on[name] = replace(
            walk, score=pd.Series(score, walk.score.index, name=walk.score.name, copy=False), signal=signal
        )
        rows[name] = pd.DataFrame(np.array([own.position, own.holding]).T, own.dates, HELD, copy=False)

    saved = State.from_plain(record.account) if record.account else None
    live_after = pd.Timestamp(record.live_after, tz=published.last_date.tz) if record.live_after else None
    return Outcome(carried_on, qualities, rows, saved, settled, live_after=live_after, changes=record.changes)


def with_orders(outcome: Outcome, orders: Sequence[Order], real: RealAccount | None) -> Outcome:
    """With the orders that the real account was given, and what its fills show."""
    issued = [order for order in orders if order.market in outcome.walks]
    closing = [order for order in orders if order.market not in outcome.walks]
    return outcome.with_evidence(issued=issued, closing=closing, real=real)


def as_published(published: Published, config: StudyConfig, run: Outcome) -> Outcome:
    """What the folder shows, from a `run` on the prices that it was published on."""
    outcome = continued(published, run.walks, run.qualities, published.settled)
    real = Fills(published, config, None).account(outcome.book, None)
    return with_orders(outcome, [Order(**order) for order in published.record.orders], real)


def reprice(
    record: Publication,
    walks: Mapping[str, Walk],
    markets: Mapping[str, Reconciled],
    splits: Mapping[str, float],
) -> None:
    """Bring the record's saved accounts to today's level of prices, and to the shares that `splits` left."""

    def repriced(saved: dict[str, Any] | None) -> dict[str, Any] | None:
        if saved is None:
            return None
        state = State.from_plain(saved)
        adjustments = [markets[name].adjustment if name in markets else Adjustment() for name in state.names]
        factors = np.array([adjustment.factor for adjustment in adjustments])
        shifts = np.array([adjustment.shift for adjustment in adjustments])
        holdings = np.array(state.stakes["ordered"])
        for column in np.flatnonzero(holdings).tolist():
            if (walk := walks.get(state.names[column])) is None:  # It is being dropped.
                continue
            if real_units(walk.markets.traded) != 1:  # Adjusted shares, which keep their value.
                holdings[column] /= factors[column]
            elif split := splits.get(state.names[column]):
                holdings[column] = whole_lots_of(holdings[column] * split, walk.plan.execution.lot or 1)
        return state.repriced(factors, shifts, holdings).plain()

    record.account = repriced(record.account)
    record.own_account = repriced(record.own_account)


def own_account(
    record: Publication, book: Book, expected: Mapping[str, float], capital: float | None
) -> State:
    """The account that orders are for, at the last close. Until a capital is given, it is the study's.

    `expected` are the real units that the last orders left, and `capital` is a new sum to start from.
    """
    state = book.state
    if record.capital and book.ruin is None:
        state = book.followed_from(_own_start(record, record.capital, book, expected))
    if capital:
        state = resized(book.state if state.ruin else state, book.quotes, only_cash(capital))
    return state


def _own_start(record: Publication, capital: float, book: Book, expected: Mapping[str, float]) -> State:
    """As it was saved. Format 2 kept only its capital, which was fixed, and its last orders."""
    if record.own_account:
        return State.from_plain(record.own_account)
    quotes = book.quotes
    holdings = np.zeros(quotes.shape[1])
    for name, column, forecast in zip(quotes.names, quotes.columns, quotes.forecasts, strict=True):
        holdings[column] = expected[name] / forecast.real_units
    return book.start.with_money(only_cash(capital), quotes.rules).holding(holdings, quotes.terms)


class _Rows(NamedTuple):
    """What was published for one market."""

    dates: pd.Index
    score: Floats
    signal: Ints
    position: Floats
    holding: Floats


def _published_rows(published: Published, market: str, walk: Walk) -> _Rows:
    """On the walk's rows up to the last published one."""
    dates = walk.score.index[: walk.score.index.searchsorted(published.last_dates[market], "right")]
    # Where an earlier method published no row, nothing was held.
    score, position = np.zeros((2, len(dates)))
    signal = np.full(len(dates), Signal.HOLD.value)
    holding = np.full(len(dates), np.nan if market in published.rows else 0.0)
    if market in published.rows:
        own = published.rows[market]
        times, own_times = naive_times(dates), naive_times(own.index)
        rows = np.minimum(own_times.searchsorted(times), len(own) - 1)
        has_row = own_times[rows] == times
        rows = rows[has_row]
        words = pd.Categorical(own["signal"].array)
        codes = np.array([Signal[word.upper()].value for word in words.categories.tolist()])
        lot = walk.plan.execution.lot or 1
        score[has_row] = own["score"].to_numpy()[rows]
        position[has_row] = own["position"].to_numpy()[rows]
        score[np.isnan(score)] = position[np.isnan(position)] = 0.0
        signal[has_row] = codes[words.codes[rows]]
        holding[has_row] = _in_todays_shares(own["holding"], published.record, market, lot)[rows]
    if joined := published.record.joined.get(market):  # It was sold when it was dropped.
        sold = np.flatnonzero(dates <= pd.Timestamp(joined, tz=published.last_date.tz))[-1:]
        position[sold] = holding[sold] = 0.0
    return _Rows(dates, score, signal, position, holding)


def _in_todays_shares(holding: pd.Series, record: Publication, market: str, lot: float) -> Floats:
    """Old holdings go on earning what they did. The last is the real count, which only a split changes."""
    units, dates = holding.to_numpy(copy=True), pd.DatetimeIndex(holding.index)
    for date, factor in record.rescalings.get(market, ()):
        is_before = dates[:-1] <= pd.Timestamp(date, tz=dates.tz)
        units[:-1][is_before] /= factor
    for date, multiple in record.splits.get(market, ()):
        if pd.Timestamp(date, tz=dates.tz) == dates[-1]:
            units[-1] = whole_lots_of(units[-1] * multiple, lot)
    return units
