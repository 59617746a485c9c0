"""Where each row of a pooled training set comes from, and what a portfolio of its positions earns."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class PooledRows:
    """Rows are sampled once a *period* of `stride` dates, and ordered by period and then by market."""

    period: Ints
    market: Ints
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

    def take(self, rows: Flags | slice) -> "PooledRows":
        """Only these rows."""
        columns = ("period", "market", "trading", "holding")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    @property
    def purge(self) -> int:
        """Enough rows to span a label in every market, so that leaving them out purges by date."""
        periods = ceil(self.horizon / self.stride) + 1
        return int(periods * self.present.shape[1])

    @property
    def overlap(self) -> float:
        """How many successive labels of a market share each bar's return."""
        return max(self.horizon / self.stride, 1.0)

    @property
    def annual(self) -> float:
        """What turns a mean gain over its standard deviation into a Sharpe ratio."""
        return float(np.sqrt(self.year / self.horizon))

    @property
    def years_each(self) -> float:
        """The years of evidence in one period."""
        return min(self.horizon, self.stride) / self.year

    @cached_property
    def present(self) -> Flags:
        """(periods, markets): where there is a row. Periods and markets with none are left out."""
        periods, row = np.unique(self.period, return_inverse=True)
        markets, column = np.unique(self.market, return_inverse=True)
        present = np.zeros((len(periods), len(markets)), dtype=bool)
        present[row, column] = True
        return present

    @cached_property
    def allocation(self) -> Floats:
        """(periods, markets): one over the root of the number of markets, which evens out the eras' risk."""
        return np.asarray(self.present / np.sqrt(self.present.sum(axis=1, keepdims=True)))

    def grid(self, values: Floats) -> Floats:
        """Values by row as (periods, markets, ...), with 0 where there is no row."""
        grid = np.zeros((*self.present.shape, *values.shape[1:]), dtype=values.dtype)
        grid[self.present] = values
        return grid

    def gains(self, positions: Floats, labels: Floats) -> Floats:
        """(periods, series): what each column of `positions` (rows, series) earned, over all markets."""
        return np.asarray(np.einsum("pms,pm->ps", self.grid(positions), self.grid(labels) * self.allocation))

    def costs(self, positions: Floats) -> Floats:
        """(periods, series): what each column cost to trade and to hold."""
        held = self.grid(positions)
        traded = np.abs(np.diff(held, axis=0, prepend=held[:1]))
        trading = np.einsum("pms,pm->ps", traded, self.grid(self.trading) * self.allocation)
        holding = np.einsum("pms,pm->ps", np.abs(held), self.grid(self.holding) * self.allocation)
        return np.asarray(trading + holding)

    def crowding(self, positions: Floats, labels: Floats) -> Floats:
        """For each series, how many markets' rows are worth one independent row: five bonds are not five.

        It is the variance of the markets' gains together, over the sum of their own.
        """
        together = (self.gains(positions, labels) ** 2).sum(axis=0)
        apart = (labels * self.allocation[self.present]) ** 2 @ positions**2
        return np.asarray(np.maximum(together / np.where(apart > 0, apart, 1.0), 1.0))
