"""Evidence by asset class: following one series in all the markets of one class is one bet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import numpy as np

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.learners.edges import Record, expected_edges


@dataclass(frozen=True, eq=False)
class ClassBets:
    """What following each series has earned on one class's basket, which holds its markets in equal risk.

    Positions are not centred and returns are not detrended. All is in the unit of the labels.

    A year of being right on every date is a Sharpe ratio of sqrt(252), and here it is the only class:

    >>> bets = ClassBets({"lead": 0}, np.ones((1, 252)), squares=np.array([252.0]), year=252.0)
    >>> round(float(bets.record.gains.sum() / bets.record.years.sum()), 1)
    15.9
    """

    rows: Mapping[str, int]
    """Each series' row."""
    gains: Floats
    """(series, dates): the mean over the class's markets of position times the next bar's return."""
    squares: Floats
    """(series,): the mean of their squared positions, added up over the dates."""
    year: float
    """The dates over which a Sharpe ratio is stated."""
    members: int = 1
    """How many markets the class has now."""
    classes: int = 1
    """How many classes the portfolio has now."""

    @cached_property
    def record(self) -> Record:
        """Each bet's gains by quarter, at a risk of 1. Its `size` is the root mean square of the position.

        A bet is running throughout any quarter in which it took a position, so one that is flat on most
        days is judged on all of them.
        """
        count, dates = self.gains.shape
        quarter = max(round(self.year / 4), 1)
        # Quarters count back from the last date, so only the oldest may be short.
        firsts = np.maximum(dates - quarter * np.arange(ceil(dates / quarter), 0, -1), 0)
        if not dates:
            return Record(np.zeros((0, count)), np.zeros((0, count)), np.zeros(count), np.zeros(count))
        totals = np.ascontiguousarray(np.add.reduceat(self.gains, firsts, axis=1).T)
        running = (totals != 0) * np.diff(firsts, append=dates)[:, None]
        bars = running.sum(axis=0) * 1.0
        risk = np.sqrt(self._squared_gains / np.maximum(bars, 1))
        gains = totals / (np.where(risk > 0, risk, np.inf) * sqrt(self.year))
        return Record(gains, running / self.year, bars, np.sqrt(self.squares / np.maximum(bars, 1)))

    @property
    def risk(self) -> Floats:
        """(series,): the root mean square of each bet's gain on a date."""
        return np.asarray(np.sqrt(self._squared_gains / np.maximum(self.record.bars, 1)))

    @cached_property
    def basket_volatility(self) -> Floats:
        """(series,): the basket's, as a share of one market's. A market's edge is the bet's times it."""
        is_running = self.record.bars > 0
        return np.asarray(
            np.divide(self.risk, self.record.size, out=np.ones(len(is_running)), where=is_running)
        )

    def edges(self, names: Sequence[str], beliefs: Floats, deviation: float, chance: float) -> Floats:
        """The Sharpe ratio to expect of each of these bets before costs, as `expected_edges` gives it.

        Among many classes some bet will look strong by luck, so the `chance` is shared among them.
        """
        rows: Ints = rows_of(self.rows, names)
        gains, years, bars, size = self.record
        record = Record(gains.take(rows, axis=1), years.take(rows, axis=1), bars[rows], size[rows])
        return expected_edges(record, beliefs, deviation, chance / self.classes)

    @cached_property
    def _squared_gains(self) -> Floats:
        return np.asarray(np.einsum("sd,sd->s", self.gains, self.gains))
