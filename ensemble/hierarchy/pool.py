"""Evidence pooled over a portfolio's markets: what the others, and a market's own class, say of each role.

The model has three levels. A role has one edge in the pool; an asset class departs from that by a little; a
market departs from its class by a little more. Each level's posterior is the prior of the next, so a market
moves away from the pool just as far as its own record warrants.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.learners.edges import posterior_edges

POOL_DEVIATION = 0.15
"""How far a role's edge in the average market may lie from what was believed."""
CLASS_DEVIATION = 0.07
"""How far an asset class's may lie from the pool's."""
MARKET_DEVIATION = 0.07
"""How far a market's may lie from its class's."""


class Stretch(NamedTuple):
    """Some bars of one market whose returns have become known."""

    roles: Ints
    """The pool's row for each row of `outputs`."""
    outputs: Floats
    returns: Floats
    dates: Ints
    """Each bar's row in the universe's calendar."""


class Evidence(NamedTuple):
    """Records by role, discounted for how much their markets move together."""

    gains: Floats
    years: Floats


@dataclass(frozen=True, eq=False)
class Pool:
    """What one market can learn from the others. Arrays are by role."""

    rows: Mapping[str, int]
    """Each role's place in the arrays, by the name that it has in every market."""
    others: Evidence
    """All other markets' records."""
    classmates: Evidence
    """Those of the others in its asset class."""
    breadth: Floats
    """How many independent markets the role is worth. A portfolio's edge is a market's times its root."""
    markets: int
    """How many markets have a record."""
    products: Floats
    """(roles, roles): the sum of the outputs' products, over all markets and in independent bars."""
    payoffs: Floats
    """The same for each output times the return."""

    def prior(self, names: Sequence[str], beliefs: Floats) -> tuple[Floats, Floats]:
        """The edge to expect of each role before the market's own record is heard, and its deviation.

        From a prior of m +- d, a record of g gains in y years gives (m + d^2 g) / (1 + d^2 y). That is done
        for the other markets and then for the classmates, and each step down adds its departure to d.
        """
        rows = rows_of(self.rows, names)
        edges, deviations = beliefs, np.full(len(names), POOL_DEVIATION)
        for evidence, departure in ((self.others, CLASS_DEVIATION), (self.classmates, MARKET_DEVIATION)):
            gains, years = evidence.gains[rows], evidence.years[rows]
            edges = posterior_edges(edges, deviations, gains, years)
            deviations = np.sqrt(deviations**2 / (1 + deviations**2 * years) + departure**2)
        return edges, deviations


class PooledRecord:
    """Running sums over all markets' history, by role. `add` each stretch of dates once, in order."""

    def __init__(self, roles: Sequence[str], asset_classes: Sequence[str | None]) -> None:
        self.rows = {name: row for row, name in enumerate(roles)}
        stated = sorted({name for name in asset_classes if name})
        members = [[own == name for own in asset_classes] for name in stated]
        self._groups = np.array([[True] * len(asset_classes), *members], dtype=float)
        """(groups, markets): first the whole pool, then each asset class."""
        self._class_of = [stated.index(name) + 1 if name else None for name in asset_classes]
        self._payoffs, self._squares, self._bars, self._apart = np.zeros((4, len(asset_classes), len(roles)))
        """(markets, roles): the sums of the gains, the squared positions, the bars and the squared gains."""
        self._together = np.zeros((len(self._groups), len(roles)))
        """(groups, roles): the sum of the squares of a group's total gain on each date."""
        self._products = np.zeros((len(roles), len(roles)))

    def add(self, stretches: Mapping[int, Stretch]) -> None:
        """Take in new bars, by the number of their market."""
        if not stretches:
            return
        dates = np.unique(np.concatenate([stretch.dates for stretch in stretches.values()]))
        by_date = np.zeros((len(self._groups), len(self.rows), len(dates)))
        for market, (roles, outputs, returns, own_dates) in stretches.items():
            heard = ~np.isnan(outputs) & ~np.isnan(returns)
            positions = np.where(heard, outputs, 0.0).astype(float)
            gains = positions * np.where(np.isnan(returns), 0.0, returns)
            self._payoffs[market, roles] += gains.sum(axis=1)
            self._apart[market, roles] += (gains**2).sum(axis=1)
            self._squares[market, roles] += (positions**2).sum(axis=1)
            self._bars[market, roles] += heard.sum(axis=1)
            self._products[roles[:, None], roles] += positions @ positions.T
            groups = np.flatnonzero(self._groups[:, market])
            spread = np.zeros((len(roles), len(dates)))
            spread[:, dates.searchsorted(own_dates)] = gains
            by_date[groups[:, None], roles] += spread
        self._together += (by_date**2).sum(axis=2)

    def pools(self, bars_per_year: Floats) -> list[Pool]:
        """For each market, the pool as it stands, without that market's own record."""
        has_record, year = self._squares > 0, bars_per_year[:, None]
        size = np.sqrt(np.divide(self._squares, self._bars, out=np.ones_like(self._bars), where=has_record))
        gains, years = self._payoffs / (size * np.sqrt(year)), has_record * self._bars / year
        # However long its record, one market says only so much about the others.
        discount = 1 / (1 + (CLASS_DEVIATION**2 + MARKET_DEVIATION**2) * years)
        gains, years = gains * discount, years * discount

        # Crowding is the variance of the markets' gains together, over the sum of their own variances.
        apart = self._groups @ self._apart
        crowding = np.maximum(self._together / np.where(apart > 0, apart, 1.0), 1.0)
        group_gains, group_years = self._groups @ gains, self._groups @ years
        breadth = np.maximum(has_record.sum(axis=0) / crowding[0], 1.0)
        typical_crowding = float(np.average(crowding[0], weights=self._squares.sum(axis=0) + 1e-12))
        products = self._products / typical_crowding
        payoffs = self._payoffs.sum(axis=0) / typical_crowding
        count = int(has_record.any(axis=1).sum())

        def rest_of(group: int | None, market: int) -> Evidence:
            if group is None:
                return Evidence(*np.zeros((2, len(self.rows))))
            rest = (group_gains[group] - gains[market], group_years[group] - years[market])
            return Evidence(*(total / crowding[group] for total in rest))

        return [
            Pool(self.rows, rest_of(0, market), rest_of(group, market), breadth, count, products, payoffs)
            for market, group in enumerate(self._class_of)
        ]
