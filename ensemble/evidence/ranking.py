"""How well the scores ranked the members: the rank IC, and the returns by fifth. All are before costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, stretches
from ensemble.core.cross_section import DATES_AT_ONCE, ranked
from ensemble.core.jit import jit
from ensemble.engine.plan import META_GOAL
from ensemble.engine.relative import forward_returns
from ensemble.engine.walk import Walk
from ensemble.trading.forecast import REFERENCE_VOLATILITY

HORIZONS = (1, 10)
"""In bars. The study's own `target.horizon` is measured too."""
FIFTHS = ("Worst", "2nd", "3rd", "4th", "Best")
FEWEST_RANKED, FEWEST_STRETCHES = 3, 10
FLAT = 1e-10
"""A smaller sum of squares than two different ranks can have."""


@dataclass(frozen=True, eq=False)
class RankIC:
    """The information coefficient: on each date, the rank correlation of scores with later returns."""

    horizon: int
    """The bars that the returns span, from the fill."""
    by_date: pd.Series
    """Only the dates on which the members' scores differed."""

    @property
    def mean(self) -> float | None:
        """Over those dates."""
        return float(self.by_date.mean()) if len(self.by_date) else None

    @property
    def t(self) -> float | None:
        """The mean over its standard error, by Hansen and Hodrick's method.

        Neighbouring dates share most of their returns, so the variance takes in the autocovariances up to
        the horizon. It is never taken for less than that of independent dates.
        """
        values = self.by_date.to_numpy()
        if len(values) < FEWEST_STRETCHES * self.horizon or not values.std():
            return None
        centred = values - values.mean()
        overlap = sum(centred[lag:] @ centred[:-lag] for lag in range(1, self.horizon))
        return float(values.sum() / math.sqrt(centred @ centred + 2 * max(overlap, 0.0)))


@dataclass(frozen=True, eq=False)
class Ranking:
    """The evidence that a study can tell the better members from the worse, whatever it then held."""

    ics: dict[int, RankIC]
    """Of the score, by horizon."""
    part_ics: dict[str, dict[int, RankIC]]
    """The same for each block, or else for each of a rule's components."""
    fifths: pd.DataFrame
    """By date, what each of `FIFTHS` earned in the next bar, less the mean of all that were ranked."""

    @classmethod
    def of(cls, walks: Mapping[str, Walk]) -> Self:
        """From the scores as they were published, on the dates that they cover."""
        first = next(iter(walks.values()))
        plan, panel = first.plan, first.panel
        scores = score_table(walks)
        members = _Members(panel.is_member & panel.has_bar, np.asarray(~np.isnan(scores).all(axis=1)))
        dates = panel.dates[members.rows]

        def returns_over(horizon: int) -> Floats:
            return members.of(forward_returns(panel, plan.execution.fill, horizon))

        next_returns = returns_over(1)
        return_ranks = {}
        for horizon in sorted({*HORIZONS, plan.horizon}):
            return_ranks[horizon] = _ranks(next_returns if horizon == 1 else returns_over(horizon))

        def ics_of(ranks: Floats) -> dict[int, RankIC]:
            ics = {}
            for horizon, later in return_ranks.items():
                ics[horizon] = RankIC(horizon, pd.Series(_correlations(ranks, later), dates).dropna())
            return ics

        part_ics = {}
        for name in plan.blocks or plan.meta_goal.components:
            part_ics[name] = ics_of(_ranks(members.of(first.tables[name])))

        if any(market.prices == "points" for market in panel.markets.values()):  # They are in usual moves.
            next_returns = next_returns * REFERENCE_VOLATILITY / math.sqrt(panel.bars_per_year)
        score_ranks = _ranks(members.of(scores))
        means = np.empty((len(dates), len(FIFTHS)))
        for some in stretches(len(dates), DATES_AT_ONCE):
            means[some] = _by_fifth(score_ranks[some], next_returns[some])
        fifths = pd.DataFrame(means, dates, FIFTHS)
        return cls(ics_of(score_ranks), part_ics, fifths.dropna(how="all"))


def score_table(walks: Mapping[str, Walk]) -> Floats:
    """The walks' scores on the panel's axes. They are NaN where the hierarchy had no opinion."""
    first = next(iter(walks.values()))
    scores = np.full(first.panel.known.shape, np.nan, order="F")
    for walk in walks.values():
        scores[walk.track.cells.rows[walk.track.first :], walk.track.column] = walk.score.to_numpy()
    scores[(scores == 0) & np.isnan(first.tables[META_GOAL])] = np.nan
    return scores


class _Members:
    """Cuts tables down to some dates and to each one's members, since most markets are none at any time."""

    def __init__(self, is_member: Flags, is_wanted: Flags) -> None:
        self.rows = np.flatnonzero(is_wanted)
        is_member = is_member[self.rows]
        most = int(is_member.sum(axis=1).max(initial=0))
        columns = np.argsort(~is_member, axis=1, kind="stable")[:, :most]
        self._is_padding = ~np.take_along_axis(is_member, columns, axis=1)
        self._places = columns * len(is_wanted) + self.rows[:, None]
        """In a table that is laid out market by market, as the panel's are."""

    def of(self, table: Floats) -> Floats:
        """(rows, most members), padded with NaN."""
        values = table.ravel("F").take(self._places)
        values[self._is_padding] = np.nan
        return values


def _ranks(table: Floats) -> Floats:
    """Along each row, from 0 to 1 with neither end reached. Ties share their mean rank."""
    ranks = np.empty(table.shape)
    for some in stretches(len(table), DATES_AT_ONCE):
        ranks[some] = (ranked(table[some]) + 1) / 2
    return ranks


@jit()
def _correlations(left: Floats, right: Floats) -> Floats:
    """Of each row of ranks, over the cells that both have. NaN where they are too few, or either is flat."""
    correlations = np.full(len(left), np.nan)
    for row in range(len(left)):
        count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for column in range(left.shape[1]):
            x, y = left[row, column] - 0.5, right[row, column] - 0.5  # About their means, so nothing cancels.
            if not np.isnan(x + y):
                count += 1
                sum_x += x
                sum_y += y
                sum_xx += x * x
                sum_yy += y * y
                sum_xy += x * y
        if count < FEWEST_RANKED:
            continue
        spread_x, spread_y = sum_xx - sum_x * sum_x / count, sum_yy - sum_y * sum_y / count
        if min(spread_x, spread_y) > FLAT:
            correlations[row] = (sum_xy - sum_x * sum_y / count) / np.sqrt(spread_x * spread_y)
    return correlations


def _centred(table: Floats, is_known: Flags) -> Floats:
    """Less each row's mean, and 0 where it is not known."""
    known = np.where(is_known, table, 0.0)
    means = known.sum(axis=1) / np.maximum(is_known.sum(axis=1), 1)
    return np.asarray((known - means[:, None]) * is_known)


def _by_fifth(ranks: Floats, returns: Floats) -> Floats:
    """(rows, 5): the mean relative return in each fifth of the ranks.

    It is NaN where ties leave a fifth empty, and on a row with fewer than five ranks.
    """
    is_known = ~np.isnan(ranks) & ~np.isnan(returns)
    relative = _centred(returns, is_known)
    fifth_of = np.floor(len(FIFTHS) * ranks)
    means = np.empty((len(ranks), len(FIFTHS)))
    for fifth in range(len(FIFTHS)):
        is_in = is_known & (fifth_of == fifth)
        counts = is_in.sum(axis=1)
        means[:, fifth] = (relative * is_in).sum(axis=1) / np.where(counts > 0, counts, np.nan)
    means[is_known.sum(axis=1) < len(FIFTHS)] = np.nan
    return means
