"""A universe's evidence: each series as one bet, long in the members it favours and short in the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, isnan, sqrt
from typing import Self

import numpy as np

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.core.jit import jit
from ensemble.learners.edges import Record

LEAST_SQUARE = 1e-12


@dataclass(frozen=True, eq=False)
class Bets:
    """What following each series across all members earned and cost, date by date.

    A member's position is its output, standardised on each date, and its return is relative to the others'.
    Each array is (series, dates), and holds means over the members, in the unit of the labels.
    """

    rows: Mapping[str, int]
    """Each series' row."""
    gains: Floats
    """Position times the next bar's return."""
    costs: Floats
    """The change of position since the date before, times the part of the cost that the account pays."""
    squares: Floats
    """The variance of the outputs. It is 0 on a date on which the series ranks nothing."""

    @classmethod
    def none(cls, names: Sequence[str]) -> Self:
        """With no date yet."""
        empty = np.zeros((len(names), 0))
        return cls({name: row for row, name in enumerate(names)}, empty, empty, empty)

    def extended(
        self, outputs: Floats, earlier: Floats, returns: Floats, trading: Floats, dates: Ints
    ) -> Self:
        """With more dates. `outputs` and those of the date `earlier` are (series, rows), in order of date."""
        edges = np.flatnonzero(np.diff(dates, prepend=-1, append=-1))
        gains, costs, squares = np.zeros((3, len(outputs), len(edges) - 1))
        now, before = (np.array(values, np.float32, order="C") for values in (outputs, earlier))
        _fill_means(now, before, np.nan_to_num(returns), np.array(trading), edges, gains, costs, squares)
        # An account that goes by ranks stakes as much however close together the outputs lie.
        sizes = np.where(squares > LEAST_SQUARE, np.sqrt(squares), np.inf)
        return replace(
            self,
            gains=np.hstack([self.gains, gains / sizes]),
            costs=np.hstack([self.costs, costs / sizes]),
            squares=np.hstack([self.squares, squares]),
        )

    def last(self, dates: int) -> Self:
        """With only the latest so many dates."""
        kept = np.s_[:, -dates:]
        return replace(self, gains=self.gains[kept], costs=self.costs[kept], squares=self.squares[kept])

    def of(self, names: Sequence[str]) -> Self:
        """With only these series, in this order."""
        rows = rows_of(self.rows, names)
        places = {name: row for row, name in enumerate(names)}
        return type(self)(places, self.gains[rows], self.costs[rows], self.squares[rows])

    @property
    def is_placed(self) -> np.ndarray:
        """(series, dates): where a series ranked the members."""
        return self.squares > LEAST_SQUARE

    @property
    def risk(self) -> Floats:
        """(series,): the root mean square of its gains, on the dates when it was placed."""
        return np.asarray(np.sqrt((self.gains**2).sum(axis=1) / np.maximum(self.is_placed.sum(axis=1), 1)))

    def record(self, year: float) -> Record:
        """Each bet's gains by quarter, at a risk of 1, as `record_of` gives those of one market."""
        quarter = max(round(year / 4), 1)
        count, dates = self.gains.shape
        quarters = ceil(dates / quarter)

        def by_quarter(values: Floats) -> Floats:
            # Quarters count back from the last date, so only the oldest may be short.
            padded = np.pad(values, ((0, 0), (quarters * quarter - dates, 0)))
            return np.ascontiguousarray(padded.reshape(count, quarters, quarter).sum(axis=2).T)

        risk = self.risk
        gains = by_quarter(self.gains) / (np.where(risk > 0, risk, np.inf) * sqrt(year))
        return Record(gains, by_quarter(self.is_placed / year), self.is_placed.sum(axis=1) * 1.0, risk)

    def yearly_costs(self, year: float) -> Floats:
        """(series,): the Sharpe ratio that trading each bet would take from it."""
        risk = self.risk
        mean_cost = self.costs.sum(axis=1) / np.maximum(self.is_placed.sum(axis=1), 1)
        return np.asarray(sqrt(year) * mean_cost / np.where(risk > 0, risk, np.inf))


@jit()
def _fill_means(
    outputs: Floats,
    earlier: Floats,
    returns: Floats,
    trading: Floats,
    edges: Ints,
    gains: Floats,
    costs: Floats,
    squares: Floats,
) -> None:
    """Fill in each series' means over each date's members, whose rows lie between two `edges`."""
    for series in range(len(outputs)):
        now, before = outputs[series], earlier[series]
        for date in range(len(edges) - 1):
            first, stop = edges[date], edges[date + 1]
            total = opinions = 0.0
            for row in range(first, stop):
                if not isnan(now[row]):
                    total += now[row]
                    opinions += 1
            mean = total / max(opinions, 1.0)
            gain = cost = square = 0.0
            for row in range(first, stop):
                position = 0.0 if isnan(now[row]) else now[row] - mean
                paid = abs(now[row] - before[row]) * trading[row]
                gain += position * returns[row]
                cost += 0.0 if isnan(paid) else paid
                square += position * position
            gains[series, date] = gain / (stop - first)
            costs[series, date] = cost / (stop - first)
            squares[series, date] = square / (stop - first)
