"""Two related markets that a portfolio makes for each of its own: its `peers` and its `partners`.

Each is an index of other markets' moves, every one in units of its own volatility. Any expert that reads a
related market can read them, and plays the same role in every market, whichever others that brings in.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.markets import LazyMarkets, Market, Markets, Relation
from ensemble.core.universe import Universe, UniverseView

PEERS, PARTNERS = BASKETS = ("peers", "partners")
VOLATILITY_SPAN, VOLATILITY_WARM_UP, LARGEST_MOVE = 60, 10, 5.0
CORRELATION_SPAN, REFRESH = 750, 21
"""Correlations remember about three years of daily bars, and are renewed monthly."""
CHANGE_BARS = 3
"""Markets that close hours apart look unrelated from one day's changes, but not from three days'."""
LEAST_PEER_CORRELATION = 0.4
STATED_CORRELATION, STATED_SHARE = 0.5, 0.5
"""A stated relation counts as this correlation, and has this share of the say beside the measured one."""
CARRY_LASTS = 120
"""Bars that a carry figure stands for when later ones are blank."""
SIGNS = {"positive": 1.0, "negative": -1.0, "unknown": 0.0}
NAMED = 3
"""Partners that `describe` names."""


@dataclass(frozen=True, eq=False)
class Baskets:
    """One market's baskets. The weights on a date come only from earlier dates."""

    markets: Markets
    relations: Mapping[str, Relation]
    """How other traded markets are said to lead this one."""

    @property
    def name(self) -> str:
        """The market whose baskets these are."""
        return self.markets.trade

    @property
    def view(self) -> UniverseView:
        """What it may see of the others."""
        assert self.markets.view
        return self.markets.view

    def added(self) -> Markets:
        """The markets and the baskets, each made when first asked for. A real market keeps its name."""
        real = self.markets.by_name

        def make(name: str) -> Market:
            return real[name] if name in real else self.market(name)

        return replace(self.markets, by_name=LazyMarkets(dict.fromkeys([*real, *BASKETS]), make))

    def market(self, basket: str) -> Market:
        """The basket on this market's bars, in points.

        The peers also have two fields: their mean `carry`, and how many `members` have a move on the date.
        """
        universe, weights = self.view.universe, self.weights[basket]
        moves = universe.shared("moves", _scaled_moves)
        changes = moves.mean(weights)
        has_started = np.logical_or.accumulate(~np.isnan(changes))
        columns = {"close": np.where(has_started, np.nancumsum(changes), np.nan)}
        if basket == PEERS:
            columns["carry"] = universe.shared("carry", _scaled_carry).mean(weights)
            columns["members"] = moves.weight_heard(weights != 0)
        seen = {name: np.append(values, np.nan)[self.view.rows] for name, values in columns.items()}
        return Market(basket, pd.DataFrame(seen, self.markets.index), prices="points")

    @cached_property
    def weights(self) -> dict[str, Floats]:
        """For each basket, (refreshes, markets). A market is among its own peers, but is no partner."""
        universe = self.view.universe
        own = universe.names.index(self.name)
        correlations = universe.shared("correlations", _correlations)[:, own].astype(float)
        if asset_class := universe.markets[self.name].asset_class:
            classmates = [market.asset_class == asset_class for market in universe.markets.values()]
            peers = np.tile(np.array(classmates, dtype=float), (len(correlations), 1))
        else:
            peers = np.where(correlations >= LEAST_PEER_CORRELATION, correlations**2, 0.0)
        stated = np.array([SIGNS[self.relations.get(name, "unknown")] for name in universe.names])
        pull = STATED_SHARE * np.abs(stated)
        blended = correlations + pull * (STATED_CORRELATION * stated - correlations)
        partners = blended * np.abs(blended)
        partners[:, own] = 0.0
        return {PEERS: peers, PARTNERS: partners}

    def describe(self, basket: str) -> str:
        """Who is in the basket now, the weightiest first."""
        names, weights = self.view.universe.names, self.weights[basket][-1]
        shares = weights / (np.abs(weights).sum() or 1.0)
        by_weight = np.argsort(-np.abs(shares), kind="stable")
        members = {names[k]: shares[k] for k in by_weight if shares[k] and names[k] != self.name}
        if not members:
            return "It has no peers." if basket == PEERS else "It has no partners yet."
        if basket == PEERS:
            return f"Its peers are {', '.join(members)}."
        named = [f"{name} {share:+.0%}" for name, share in members.items()][:NAMED]
        if len(members) > NAMED:
            named.append(f"and {len(members) - NAMED} more")
        return f"Its partners, by past correlation, are now {', '.join(named)}."


class _Table(NamedTuple):
    """A value for each date and market, as (refreshes, dates in each, markets)."""

    values: Floats
    """With 0 for a blank."""
    known: Floats
    """1 where there is a value."""

    @classmethod
    def of(cls, by_date: Floats) -> "_Table":
        padded = np.pad(by_date, ((0, -len(by_date) % REFRESH), (0, 0)), constant_values=np.nan)
        blocks = padded.reshape(-1, REFRESH, by_date.shape[1])
        return cls(np.nan_to_num(blocks), 1.0 - np.isnan(blocks))

    def mean(self, weights: Floats) -> Floats:
        """Each date's weighted mean over the markets that have a value; NaN where none has."""
        total = np.einsum("rdm,rm->rd", self.values, weights).ravel()
        heard = self.weight_heard(weights)
        return np.asarray(total / np.where(heard > 0, heard, np.nan))

    def weight_heard(self, weights: Floats | Flags) -> Floats:
        """Each date's total absolute weight of the markets that have a value."""
        return np.asarray(np.einsum("rdm,rm->rd", self.known, np.abs(weights)).ravel())


def _volatility(market: Market) -> pd.Series:
    """The usual move in points, as known at each close."""
    squares = market.close.ffill().diff() ** 2
    variance = squares.ewm(span=VOLATILITY_SPAN, min_periods=VOLATILITY_WARM_UP).mean()
    return variance.where(variance > 0) ** 0.5


def _scaled_moves(universe: Universe) -> _Table:
    """Each move over the volatility known before it; 0 on a holiday."""

    def path(market: Market) -> pd.Series:
        moves = market.close.ffill().diff() / _volatility(market).shift()
        return moves.clip(-LARGEST_MOVE, LARGEST_MOVE).cumsum()

    return _Table.of(np.diff(universe.table(path), axis=0, prepend=np.nan))


def _scaled_carry(universe: Universe) -> _Table:
    """A year's carry, in usual moves."""

    def carry(market: Market) -> pd.Series:
        if "carry" not in market:
            return market.close * np.nan
        points = market["carry"] * (market.close if market.prices == "percent" else 1.0)
        return points.ffill(limit=CARRY_LASTS) / _volatility(market)

    return _Table.of(universe.table(carry))


def _correlations(universe: Universe) -> Floats:
    """(refreshes, markets, markets): exponentially weighted correlations of the dates before each refresh."""
    moves = universe.shared("moves", _scaled_moves).values.reshape(-1, len(universe.names))
    padded = np.pad(moves, ((CHANGE_BARS - 1, 0), (0, 0)))
    changes = np.ascontiguousarray(sum(padded[lag : lag + len(moves)] for lag in range(CHANGE_BARS)))
    count, decay = moves.shape[1], (1 - 2 / (CORRELATION_SPAN + 1)) ** REFRESH
    covariance, starts = np.zeros((count, count)), range(0, len(moves), REFRESH)
    correlations = np.empty((len(starts), count, count), dtype=np.float32)
    for refresh, start in enumerate(starts):
        sizes = np.sqrt(covariance.diagonal()) + 1e-12
        correlations[refresh] = covariance / np.outer(sizes, sizes)
        np.fill_diagonal(correlations[refresh], 1.0)
        recent = changes[start : start + REFRESH]
        covariance = decay * covariance + recent.T @ recent
    return correlations
