"""The one risk model: a market's usual move, its moves in that unit, and how markets move together.

Experts, baskets, labels, costs and sizing all measure risk here, so that their figures can be subtracted
from one another. Every value is known at the close of its own bar.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, isnan, sqrt

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, blanks_as_zero, forward_fill, shift, stretches
from ensemble.core.jit import jit
from ensemble.core.window import pace

SPAN = 60
"""Bars that volatility remembers: about a quarter of daily bars."""
WARM_UP = 10
"""Moves that it takes to have a volatility at all."""
SHORTEST_SPAN = 24
"""Even monthly bars need this many for a steady estimate."""
FROZEN_AFTER = 4
"""A price is frozen once it has been repeated this many times running."""
LARGEST_MOVE = 5.0
"""Scaled moves are capped here, so that one crash does not outweigh a year of ordinary bars."""

CORRELATION_SPAN = 750
"""Correlations remember about three years of daily bars."""
RENEW_EVERY = 21
"""Dates from one estimate of the correlations to the next, however many markets there are."""
CORRELATED_BARS = 3
"""Markets that close hours apart look unrelated from one day's moves, but not from three days'."""
PRIOR_BARS = 10
"""Correlations start from none, with the weight of this many bars."""
MOST_FACTORS = 40
"""Up to this many markets, correlations are exact. More are described by their largest factors."""
LEAST_LOSS = 1e-6
"""A share of a market's variance that is more than rounding."""
LEAST_FACTOR = 1e-9
"""A factor with less than this share of the largest one's variance is lost in rounding errors."""


def memory(daily_bars: int, bars_per_year: float) -> int:
    """A span that was chosen for daily bars, in bars of this size.

    >>> memory(60, bars_per_year=252), memory(750, bars_per_year=52)
    (60, 155)
    """
    return max(round(daily_bars * pace(bars_per_year)), SHORTEST_SPAN)


def is_frozen(changes: Floats) -> Flags:
    """Where a price that once moved has stopped moving, as in a halt or a dead feed."""
    moves = np.abs(changes) > 0
    has_just_moved = moves.copy()
    for lag in range(1, FROZEN_AFTER):
        has_just_moved[lag:] |= moves[:-lag]
    frozen = ~has_just_moved
    frozen[: moves.argmax() if moves.any() else len(moves)] = False
    return np.asarray(frozen)


def trailing_volatility(changes: Floats, span: int = SPAN, warm_up: int = WARM_UP) -> Floats:
    """The exponentially weighted root mean square of changes. NaN until the market has moved.

    Blanks are skipped, and so are frozen prices: they are no sign that the market has become safe.

    >>> trailing_volatility(np.array([2.0, -2.0, np.nan, 2.0]), warm_up=2).round(2).tolist()
    [nan, 2.0, 2.0, 2.0]
    """
    squares = np.square(changes, dtype=float)
    squares[is_frozen(changes)] = np.nan
    volatility = np.empty(len(squares))
    _fill_volatility(squares, 1 - 2 / (span + 1), warm_up, volatility)
    return volatility


@jit()
def _fill_volatility(squares: Floats, decay: float, warm_up: int, volatility: Floats) -> None:
    variance = weight = 0.0
    count = 0
    for bar in range(len(squares)):
        square = squares[bar]
        if isfinite(square):
            weight *= decay
            if square != variance:  # So that rounding never moves a steady variance.
                variance = (weight * variance + square) / (weight + 1)
            weight += 1
            count += 1
        volatility[bar] = sqrt(variance) if count >= warm_up and variance > 0 else np.nan


def usual_move(close: Floats) -> Floats:
    """The volatility of these closes in points, which hold for prices below zero too. NaN on a blank."""
    changes = close - shift(forward_fill(close))
    return np.where(np.isnan(close), np.nan, trailing_volatility(changes))


def scaled_path(close: Floats, least_move: float = 0.0) -> Floats:
    """The running total of a market's moves, each over the usual move before it and capped at 5.

    It is NaN on a blank, and until the usual move is known. That counts as at least `least_move`.

    >>> scaled_path(np.array([100.0, 102.0] * 7))[-4:].round(2).tolist()
    [nan, 1.0, 0.0, 1.0]
    """
    changes = close - shift(forward_fill(close))
    path = np.empty(len(close))
    _fill_path(changes, trailing_volatility(changes), float(least_move), path)
    return path


@jit()
def _fill_path(changes: Floats, volatility: Floats, least_move: float, path: Floats) -> None:
    total = 0.0
    usual_before = np.nan
    for bar in range(len(changes)):
        move = changes[bar] / (least_move if usual_before < least_move else usual_before)
        usual_before = volatility[bar]
        if isnan(move):
            path[bar] = np.nan
        else:
            total += min(max(move, -LARGEST_MOVE), LARGEST_MOVE)
            path[bar] = total


@dataclass(frozen=True, eq=False)
class Correlations:
    """The correlations of the markets that are trading, as principal components.

        C = axes @ diag(variances) @ axes.T  +  rest * (I - axes @ axes.T)

    Keeping and using them thus costs markets times factors. Any market that is not among `columns` counts as
    uncorrelated. Here two markets have a correlation of 0.5:

    >>> axes = np.array([[1.0, 1.0], [1.0, -1.0]]) / np.sqrt(2)
    >>> pair = Correlations(np.array([0, 1]), axes, variances=np.array([1.5, 0.5]), rest=1.0)
    >>> pair.times(np.array([[1.0, 0.0, 1.0]])).round(2).tolist()
    [[1.0, 0.5, 1.0]]
    """

    columns: Ints
    """(live markets,): their columns in the panel, in order."""
    axes: Floats
    """(live markets, factors): orthonormal eigenvectors."""
    variances: Floats
    """(factors,): their eigenvalues."""
    rest: float
    """The mean eigenvalue of all other directions."""

    def times(self, rows: Floats, power: float = 1.0, shrinkage: float = 0.0) -> Floats:
        """`rows @ C**power`, for rows of shape (any, all markets).

        `shrinkage` first moves the correlations that share of the way to none.
        """
        on_factors = ((1 - shrinkage) * self.variances + shrinkage) ** power
        on_rest = ((1 - shrinkage) * self.rest + shrinkage) ** power
        live = np.ascontiguousarray(rows[:, self.columns])
        product = np.array(rows, dtype=float)
        product[:, self.columns] = on_rest * live + (live @ self.axes * (on_factors - on_rest)) @ self.axes.T
        return product

    def between(self, places: Ints, others: Ints) -> Floats:
        """(places, others): a block of C. Both are places in `columns`."""
        block = (self.axes[places] * (self.variances - self.rest)) @ self.axes[others].T
        return np.where(places[:, None] == others, 1.0, block)


@dataclass(frozen=True, eq=False)
class RiskModel:
    """How a panel's markets move together. A *period* is `RENEW_EVERY` dates, counted from the first."""

    moves: Floats
    """(dates, markets): each scaled move, on the date when the others know it. 0 on a holiday, and NaN before
    the market's first and while it is stale."""
    bars_per_year: float

    @property
    def periods(self) -> int:
        """How many there are, with a last one that may be unfinished."""
        return -(-len(self.moves) // RENEW_EVERY)

    @cached_property
    def correlations(self) -> list[Correlations]:
        """For each period, from the dates before it."""
        return list(self._estimates())

    def times(self, table: Floats, power: float = 1.0, shrinkage: float = 0.0) -> Floats:
        """(dates, markets): each date's row times the correlations then, as in `Correlations.times`."""
        if table.shape[1] == 1:
            return table
        products = np.empty((self.periods, RENEW_EVERY, table.shape[1]))
        for period, block in enumerate(in_periods(table)):
            products[period] = self.correlations[period].times(block, power, shrinkage)
        return products.reshape(-1, table.shape[1])[: len(table)]

    def _estimates(self) -> Iterator[Correlations]:
        """Carry forward a few rows whose products stand for those of all past moves, and renew them.

        At each renewal the period's moves are stacked under those rows, and the stack is reduced again to its
        principal components. Only markets that have moved take part, so that one which joins later changes
        no earlier figure, even in its last bit.
        """
        markets = self.moves.shape[1]
        decay = (1 - 2 / (memory(CORRELATION_SPAN, self.bars_per_year) + 1)) ** RENEW_EVERY
        summary = np.zeros((0, markets))
        squares = np.zeros(markets)
        estimate = Correlations(np.zeros(0, int), np.zeros((0, 0)), np.zeros(0), rest=1.0)
        for period, moves in enumerate(_running_sums(self.moves)):
            yield estimate
            last_date = min((period + 1) * RENEW_EVERY, len(self.moves)) - 1
            squares = decay * squares + np.square(moves).cumsum(axis=0)[-1]
            live = np.flatnonzero((squares > 0) & ~np.isnan(self.moves[last_date]))
            stack = np.vstack([np.sqrt(decay) * summary, moves])
            if len(live) <= MOST_FACTORS:
                stack = np.vstack([stack, _lost_variances(stack, squares, live)])
            estimate, rotation = _principal_components(stack, squares, live)
            started = np.flatnonzero(squares > 0)
            summary = np.zeros((len(rotation), markets))
            summary[:, started] = rotation @ stack[:, started]


def in_periods(table: Floats) -> Iterator[Floats]:
    """Each period's rows. The last is padded with 0, so that later dates change no earlier product."""
    for dates in stretches(len(table), RENEW_EVERY):
        rows = table[dates]
        block = np.zeros((RENEW_EVERY, table.shape[1]))
        block[: len(rows)] = rows
        yield block


def _running_sums(moves: Floats) -> Iterator[Floats]:
    """For each period, each date's move plus those of the dates just before it, with 0 for a blank."""
    before: Floats = np.zeros((RENEW_EVERY, moves.shape[1]))
    for known in map(blanks_as_zero, in_periods(moves)):
        both = np.vstack([before, known])
        sums = known.copy()
        for lag in range(1, CORRELATED_BARS):
            sums += both[RENEW_EVERY - lag : -lag]
        yield sums
        before = known


def _lost_variances(stack: Floats, squares: Floats, live: Ints) -> Floats:
    """A row for each market that is back from being stale, when only what it shared with others was kept."""
    lost = squares[live] - np.square(stack[:, live]).sum(axis=0)
    is_back = lost > LEAST_LOSS * squares[live]
    rows = np.zeros((is_back.sum(), stack.shape[1]))
    rows[np.arange(len(rows)), live[is_back]] = np.sqrt(lost[is_back])
    return rows


def _principal_components(stack: Floats, squares: Floats, live: Ints) -> tuple[Correlations, Floats]:
    """The correlations of the `live` columns, and the rotation (factors, rows) that reduces the stack."""
    if not len(live):
        return Correlations(live, np.zeros((0, 0)), np.zeros(0), rest=1.0), np.zeros((0, len(stack)))
    scaled = stack[:, live] / np.sqrt(squares[live])
    # The rows' own products have the same eigenvalues, and stay few however many markets there are.
    eigenvalues, eigenvectors = np.linalg.eigh(scaled @ scaled.T)
    rank = int(np.count_nonzero(eigenvalues > LEAST_FACTOR * eigenvalues[-1]))
    factors = min(rank, len(live), MOST_FACTORS)
    variances = eigenvalues[::-1][:factors]
    rotation = np.ascontiguousarray(eigenvectors.T[::-1][:factors])
    axes = scaled.T @ rotation.T / np.sqrt(variances)
    unexplained = max(len(live) - variances.sum(), 0.0)
    rest = unexplained / (len(live) - factors) if factors < len(live) else 1.0

    prior = PRIOR_BARS * CORRELATED_BARS
    trust = 1 - prior / (prior + squares[live].max())
    shrunk = Correlations(live, axes, 1 + trust * (variances - 1), 1 + trust * (rest - 1))
    return shrunk, rotation
