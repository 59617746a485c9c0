"""Two related markets that a portfolio makes for each of its own: its `peers` and its `partners`.

Each is an index of other markets' moves, every one in units of its own volatility. Any expert that reads a
related market can read them, and plays the same role in every market, whichever others that brings in.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.markets import Market, Relation

PEERS, PARTNERS = BASKETS = ("peers", "partners")
VOLATILITY_SPAN, VOLATILITY_WARM_UP, LARGEST_MOVE = 60, 10, 5.0
CORRELATION_SPAN, REFRESH = 750, 21
"""Correlations remember about three years of daily bars, and are renewed monthly."""
CHANGE_BARS = 3
"""Markets that close hours apart look unrelated from one day's changes, but not from three days'."""
LEAST_PEER_CORRELATION = 0.4
STATED_CORRELATION, STATED_SHARE = 0.5, 0.5
"""A stated relation counts as this correlation, and has this share of the say beside the measured one."""
SIGNS = {"positive": 1.0, "negative": -1.0, "unknown": 0.0}
NAMED = 3
"""Partners that `describe` names."""


@dataclass(frozen=True, eq=False)
class Baskets:
    """The baskets of every market in a portfolio. The weights on a date come only from earlier dates.

    Peers are the markets of one `asset_class`, equally weighted. Where none is stated, they are those with a
    correlation of at least 0.4, weighted by its square. Partners are all the others, each weighted by its
    signed squared correlation, so that an opposite market counts in reverse.
    """

    traded: Mapping[str, Market]
    """Each traded market on its own calendar, in the order of every table's columns."""
    known: Ints
    """(dates, markets): the latest bar of each that the others may use on each date, or -1."""

    def columns(self, basket: str, name: str, relations: Mapping[str, Relation]) -> dict[str, Floats]:
        """One market's basket on every date: a `close` in points, which adds up the members' mean move.

        The peers also have two fields: their mean `carry`, and how many `members` have a move on the date.
        """
        weights = self._weights(basket, name, relations)
        changes = self._moves.mean(weights)
        has_started = np.logical_or.accumulate(~np.isnan(changes))
        columns = {"close": np.where(has_started, np.nancumsum(changes), np.nan)}
        if basket == PEERS:
            columns["carry"] = self._carry.mean(weights)
            columns["members"] = self._moves.weight_heard(weights != 0)
        return columns

    def describe(self, basket: str, name: str, relations: Mapping[str, Relation], date: int) -> str:
        """Who is in one market's basket on the date with this row, the weightiest first."""
        weights = self._weights(basket, name, relations)[date // REFRESH]
        shares = pd.Series(weights / (np.abs(weights).sum() or 1.0), list(self.traded)).drop(name)
        members = shares[shares != 0].sort_values(key=lambda share: -share.abs(), kind="stable")
        if members.empty:
            return "It has no peers." if basket == PEERS else "It has no partners yet."
        if basket == PEERS:
            return f"Its peers are {', '.join(members.index)}."
        named = [f"{partner} {share:+.0%}" for partner, share in members.head(NAMED).items()]
        if len(members) > NAMED:
            named.append(f"and {len(members) - NAMED} more")
        return f"Its partners, by past correlation, are now {', '.join(named)}."

    def _weights(self, basket: str, name: str, relations: Mapping[str, Relation]) -> Floats:
        """(refreshes, markets). A market is among its own peers, but is no partner."""
        own = list(self.traded).index(name)
        correlations = self._correlations[:, own].astype(float)
        if basket == PARTNERS:
            stated = np.array([SIGNS[relations.get(other, "unknown")] for other in self.traded])
            pull = STATED_SHARE * np.abs(stated)
            blended = correlations + pull * (STATED_CORRELATION * stated - correlations)
            blended[:, own] = 0.0
            return np.asarray(blended * np.abs(blended))
        if asset_class := self.traded[name].asset_class:
            classmates = [market.asset_class == asset_class for market in self.traded.values()]
            return np.tile(np.array(classmates, dtype=float), (len(correlations), 1))
        return np.where(correlations >= LEAST_PEER_CORRELATION, correlations**2, 0.0)

    def _by_date(self, measure: Callable[[Market], pd.Series]) -> Floats:
        """(dates, markets): `measure` of each market's own bars, as the others know it on each date."""
        columns = []
        for market, bars in zip(self.traded.values(), self.known.T, strict=True):
            values = np.append(measure(market), np.nan)
            columns.append(values[np.minimum(bars, len(values) - 1)])
        return np.column_stack(columns)

    @cached_property
    def _moves(self) -> "_Table":
        """Each move over the volatility known before it; 0 on a holiday."""
        return _Table.of(np.diff(self._by_date(_scaled_path), axis=0, prepend=np.nan))

    @cached_property
    def _carry(self) -> "_Table":
        return _Table.of(self._by_date(_scaled_carry))

    @cached_property
    def _correlations(self) -> Floats:
        """(refreshes, markets, markets): exponentially weighted, over the dates before each refresh."""
        count, decay = len(self.traded), (1 - 2 / (CORRELATION_SPAN + 1)) ** REFRESH
        moves = self._moves.values.reshape(-1, count)
        padded = np.pad(moves, ((CHANGE_BARS - 1, 0), (0, 0)))
        changes = np.ascontiguousarray(sum(padded[lag : lag + len(moves)] for lag in range(CHANGE_BARS)))
        covariance = np.zeros((count, count))
        correlations = np.empty((len(moves) // REFRESH, count, count), dtype=np.float32)
        for refresh, recent in enumerate(changes.reshape(-1, REFRESH, count)):
            sizes = np.sqrt(covariance.diagonal()) + 1e-12
            correlations[refresh] = covariance / np.outer(sizes, sizes)
            np.fill_diagonal(correlations[refresh], 1.0)
            covariance = decay * covariance + recent.T @ recent
        return correlations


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


def _scaled_path(market: Market) -> pd.Series:
    moves = market.close.ffill().diff() / _volatility(market).shift()
    return moves.clip(-LARGEST_MOVE, LARGEST_MOVE).cumsum()


def _scaled_carry(market: Market) -> pd.Series:
    """A year's carry, in usual moves."""
    return market.carry_points / _volatility(market)
