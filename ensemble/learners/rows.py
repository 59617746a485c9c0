"""What a learner knows about its training rows, and the ways to hold some of them out.

A label spans `horizon` bars, so neighbouring rows share their returns. Every split here *purges*: it leaves
that many rows unused between those that are trained on and those that are held out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import ceil

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, stretches
from ensemble.core.errors import FitFailure
from ensemble.core.jit import jit
from ensemble.core.past import BarCosts
from ensemble.core.window import DAILY_YEAR
from ensemble.trading.profit import profit_after_costs

FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class PooledRows:
    """Where each row of a pooled training set comes from, and what a portfolio of its positions earns.

    Rows are sampled once a *period* of `stride` dates, and ordered by period and then by market. Here the
    second market starts a period late, and a long position in each earns its label, times its allocation:

    >>> free = np.zeros(3)
    >>> pool = PooledRows(np.array([0, 1, 1]), np.array([0, 0, 1]), free, free, horizon=5, stride=5, year=252)
    >>> pool.present.tolist()
    [[True, False], [True, True]]
    >>> pool.gains(np.ones((3, 1)), labels=np.array([0.5, 1.0, 1.0])).round(2).tolist()
    [[0.5], [1.41]]
    """

    period: Ints
    """Each row's period, counted from 0."""
    market: Ints
    """Each row's market, counted from 0."""
    trading: Floats
    """The cost of a unit traded, on the scale on which position x label is a period's gain."""
    holding: Floats
    """The cost of a unit held for a period, on the same scale."""
    horizon: int
    """Bars that each label spans."""
    stride: int
    """Dates in a period."""
    year: float
    """The number of bars over which a Sharpe ratio is stated."""

    def take(self, rows: Flags | Ints | slice) -> "PooledRows":
        """Only these rows."""
        columns = ("period", "market", "trading", "holding")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def compacted(self) -> tuple["PooledRows", Ints]:
        """The pool in which a market that joins takes the column of one that has left, and its rows' order.

        A universe has far fewer members at a time than in all, so that its grids would be mostly empty.
        """
        markets = self.cells % self.present.shape[1]
        firsts = self.present.argmax(axis=0)
        lasts = len(self.present) - 1 - self.present[::-1].argmax(axis=0)
        columns = np.arange(len(firsts))
        taken_until = np.full(len(firsts), len(self.present))
        for market in np.argsort(firsts, kind="stable"):
            free = np.flatnonzero(taken_until < firsts[market])
            if len(free):
                columns[market] = free[0]
            taken_until[columns[market]] = lasts[market]
        order = np.argsort(self.period * len(columns) + columns[markets], kind="stable")
        return replace(self, market=columns[markets]).take(order), order

    @property
    def purge(self) -> int:
        """Enough rows to span a label in every market, so that leaving them out purges by date."""
        periods = ceil(self.horizon / self.stride) + 1
        return int(periods * self.present.shape[1])

    @property
    def annual(self) -> float:
        """What turns a mean gain over its standard deviation into a Sharpe ratio: sqrt(year / horizon)."""
        return float(np.sqrt(self.year / self.horizon))

    @property
    def years_each(self) -> float:
        """The years of evidence in one period."""
        return min(self.horizon, self.stride) / self.year

    @cached_property
    def present(self) -> Flags:
        """(periods, markets): where there is a row. Periods and markets with none are left out."""
        present = np.zeros((self.period.max(initial=0) + 1, self.market.max(initial=0) + 1), dtype=bool)
        present[self.period, self.market] = True
        return present[present.any(axis=1)].compress(present.any(axis=0), axis=1)

    @cached_property
    def allocation(self) -> Floats:
        """(periods, markets): one over the root of the number of markets, which evens out the eras' risk."""
        return np.asarray(self.present / np.sqrt(self.present.sum(axis=1, keepdims=True)))

    @cached_property
    def cells(self) -> Ints:
        """Each row's place in a flattened grid of (periods, markets)."""
        return np.flatnonzero(self.present)

    @cached_property
    def shares(self) -> Floats:
        """Each row's `allocation`."""
        return self.allocation.take(self.cells)

    @cached_property
    def edges(self) -> Ints:
        """The first row of each period, and then the number of rows."""
        return np.append(0, self.present.sum(axis=1).cumsum())

    def grid(self, values: Floats) -> Floats:
        """Values by row as (periods, markets, ...), with 0 where there is no row."""
        grid = np.zeros((self.present.size, *values.shape[1:]), values.dtype)
        grid[self.cells] = values
        return grid.reshape(*self.present.shape, *values.shape[1:])

    def allocated(self, values: Floats) -> Floats:
        """(periods, markets): each row's label or cost, times its market's allocation."""
        return self.grid(values) * self.allocation

    def gains(self, positions: Floats, labels: Floats) -> Floats:
        """(periods, series): what each column of `positions` (rows, series) earned, over all markets."""
        by_row = np.ascontiguousarray(positions).reshape(len(self.shares), -1)
        gains = np.zeros((len(self.present), by_row.shape[1]))
        _add_gains(by_row, np.asarray(labels) * self.shares, self.edges, gains)
        return gains.reshape(len(gains), *positions.shape[1:])

    def costs(self, positions: Floats) -> Floats:
        """(periods, series): what each column cost to trade and to hold. Its first trade is free."""
        trading, holding = self.allocated(self.trading), self.allocated(self.holding)
        no_moves = np.zeros(trading.shape)
        costs = np.empty((len(trading), positions.shape[1]))
        for series, held in enumerate(positions.T):
            profits = profit_after_costs(self.grid(held), no_moves, trading, holding, starts_flat=False)
            costs[:, series] = -profits.sum(axis=1)
        return costs

    def variance_ratio(self, positions: Floats, labels: Floats) -> Floats:
        """For each series, how many markets' rows are worth one independent row: five bonds are not five.

        It is the variance of the markets' gains together, over the sum of their own.
        """
        together = (self.gains(positions, labels) ** 2).sum(axis=0)
        per_unit = labels * self.shares
        apart = sum(per_unit[rows] ** 2 @ positions[rows] ** 2 for rows in stretches(len(labels)))
        return np.asarray(np.maximum(together / np.where(apart > 0, apart, 1.0), 1.0))


@jit()
def _add_gains(positions: Floats, per_unit: Floats, edges: Ints, gains: Floats) -> None:
    for period in range(len(gains)):
        total = gains[period]
        for row in range(edges[period], edges[period + 1]):
            held, earned = positions[row], per_unit[row]
            for series in range(len(total)):
                total[series] += earned * held[series]


@dataclass(frozen=True)
class Context:
    """What a learner may want to know about the rows that it is given, as its `self.context`.

    A study fills it in for each window. To try a learner by hand, give it one with `within`:

    >>> from ensemble.learners import NeuralNetwork
    >>> NeuralNetwork().within(Context(seed=1, horizon=5)).context.horizon
    5
    """

    seed: int = 0
    """For any randomness. It depends only on the study's seed, the block's name and the window."""
    horizon: int = 1
    """Rows that each label spans. Leave this many between those trained on and those held out."""
    names: tuple[str, ...] = ()
    """The name of each column."""
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    """A column times its scale, plus its centre, is in the component's own units."""
    believed: tuple[bool, ...] = ()
    """Whether the user has stated that each column's sign is the right call."""
    candidates: int = 1
    """How many components the columns were picked from."""
    pinned: tuple[bool, ...] = ()
    """Whether each column is a call that must not be inverted."""
    directional: tuple[bool, ...] = ()
    """In a pooled block, whether each column is a call, already turned the right way round."""
    year: float = DAILY_YEAR
    """The number of bars over which a Sharpe ratio is stated."""
    costs: BarCosts | None = None
    """On one market, what a unit costs to trade and to hold on each row."""
    pool: PooledRows | None = None
    """In a pooled block, each row's period, market and costs."""

    def take(self, rows: Flags | slice) -> "Context":
        """The context of only these rows."""
        return replace(
            self, costs=self.costs and self.costs.at(rows), pool=self.pool and self.pool.take(rows)
        )


def purged_folds(rows: int, folds: int, horizon: int) -> list[tuple[Flags, slice]]:
    """For each contiguous fold, the rows on either side that may be trained on, and the rows held out.

    >>> [(int(trained.sum()), held.start, held.stop) for trained, held in purged_folds(100, 2, horizon=5)]
    [(45, 0, 50), (45, 50, 100)]
    """
    row, splits = np.arange(rows), []
    for start, stop in _stretches(0, rows, folds):
        trained = (row < start - horizon) | (row >= stop + horizon)
        if rows < folds or trained.sum() < FEWEST_ROWS:
            raise _too_few(rows, folds, horizon)
        splits.append((trained, slice(start, stop)))
    return splits


def purged_end(rows: int, horizon: int) -> tuple[slice, slice]:
    """The rows to train on, and the last fifth to hold out.

    >>> purged_end(100, horizon=5)
    (slice(0, 75, None), slice(80, 100, None))
    """
    start = rows - rows // 5
    if start - horizon < FEWEST_ROWS:
        raise FitFailure(f"{rows} rows are too few to hold out a fifth with a horizon of {horizon} bars")
    return slice(0, start - horizon), slice(start, rows)


def forward_folds(rows: int, folds: int, horizon: int) -> list[tuple[slice, slice]]:
    """Stretches of the second half to hold out, each after the earlier rows that it may be trained on.

    >>> [(trained.stop, held.start, held.stop) for trained, held in forward_folds(100, 2, horizon=5)]
    [(45, 50, 75), (70, 75, 100)]
    """
    half = rows // 2
    if half < folds or half - horizon < FEWEST_ROWS:
        raise _too_few(rows, folds, horizon)
    return [(slice(0, start - horizon), slice(start, stop)) for start, stop in _stretches(half, rows, folds)]


def _stretches(start: int, stop: int, count: int) -> "pairwise[tuple[int, int]]":
    return pairwise(start + (stop - start) * number // count for number in range(count + 1))


def _too_few(rows: int, folds: int, horizon: int) -> FitFailure:
    return FitFailure(f"{rows} rows are too few for {folds} folds with a horizon of {horizon} bars")
