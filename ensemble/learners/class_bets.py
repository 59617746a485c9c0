"""Evidence by asset class: following one series in all the markets of one class is one bet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import numpy as np

from ensemble.core.arrays import Flags, Floats, rows_of
from ensemble.learners.edges import Record, posterior_edges

STRONG_EDGE, STRONG_DEVIATION = 0.8, 0.25
"""The Sharpe ratio of a strong bet, either way, and how far one may lie from that."""
STRONG_CHANCE = 0.15
"""The prior chance that a series is a strong bet in some class."""
TRUST_DEVIATION = 0.7
"""How far the believed bets may all be off together, as a share of what is believed."""


@dataclass(frozen=True, eq=False)
class ClassBets:
    """What following each series has earned on one class's basket, which holds its markets in equal risk.

    Positions are not centred and returns are not detrended. All is in the unit of the labels.

    A year of being right on every date is a Sharpe ratio of sqrt(252), and here it is the only class:

    >>> bets = ClassBets({"lead": 0}, np.ones((1, 252)), np.array([252.0]), np.array([False]), year=252.0)
    >>> round(float(bets.record.gains.sum() / bets.record.years.sum()), 1)
    15.9
    """

    rows: Mapping[str, int]
    """Each series' row."""
    gains: Floats
    """(series, dates): the mean over the class's markets of position times the next bar's return."""
    squares: Floats
    """(series,): the mean of their squared positions, added up over the dates."""
    believed: Flags
    """(series,): those that most of the class's markets start out trusting."""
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
        """The Sharpe ratio to expect of each of these bets before costs, from its whole record.

        A bet is faint and near its belief, or else strong with either sign. Each case counts by how well it
        explains the record. Among many classes some bet will look strong by luck, so the `chance` of a strong
        one is shared among them.
        """
        rows = rows_of(self.rows, names)
        gains = self.record.gains.sum(axis=0)[rows]
        years = self.record.years.sum(axis=0)[rows]
        strong = np.full(len(rows), STRONG_EDGE)
        each_way = chance / self.classes / 2

        # A row for each case: faint, strong, and strong in reverse.
        means = np.array([beliefs, strong, -strong])
        deviations = np.array([[deviation], [STRONG_DEVIATION], [STRONG_DEVIATION]])
        chances = np.array([[1 - 2 * each_way], [each_way], [each_way]])
        log_odds = np.log(chances) + _log_likelihood(means, deviations, gains, years)
        odds = np.exp(log_odds - log_odds.max(axis=0))
        edges = posterior_edges(means, deviations, gains, years)
        return np.asarray(sum(odds * edges) / sum(odds))

    @cached_property
    def _squared_gains(self) -> Floats:
        return np.asarray(np.einsum("sd,sd->s", self.gains, self.gains))


def trust_in_beliefs(classes: Sequence[ClassBets], belief: float, deviation: float) -> float:
    """What to multiply the `belief` by, after the records of all believed bets, benched ones included.

    They come from the same textbooks, so they partly stand or fall together. One bet takes decades to judge,
    but a dozen that have all earned nothing say much in ten years:

    >>> flat = np.tile([1.0, -1.0], (12, 1260))
    >>> bets = ClassBets({}, flat, squares=np.full(12, 2520.0), believed=np.full(12, True), year=252.0)
    >>> round(trust_in_beliefs([bets], belief=0.2, deviation=0.1), 1)
    0.3
    """
    precision = 1 / TRUST_DEVIATION**2
    evidence = precision  # Before any record, the trust is 1.
    for bets in classes:
        gains = bets.record.gains.sum(axis=0)[bets.believed]
        years = bets.record.years.sum(axis=0)[bets.believed]
        # However long its record, one bet says only so much about the others.
        discount = 1 / (1 + deviation**2 * years)
        evidence += belief * (gains * discount).sum()
        precision += belief**2 * (years * discount).sum()
    return max(float(evidence / precision), 0.0)


def _log_likelihood(means: Floats, deviations: Floats, gains: Floats, years: Floats) -> Floats:
    """Of a record, were the edge drawn from this normal distribution, against an edge of 0."""
    spread = 1 + deviations**2 * years
    fit = 2 * means * gains - means**2 * years + (deviations * gains) ** 2
    return np.asarray((fit / spread - np.log(spread)) / 2)
