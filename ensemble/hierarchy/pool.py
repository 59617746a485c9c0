"""Evidence pooled over a portfolio's markets: what the others, and a market's own class, say of each role.

The model has three levels. A role has one edge in the pool; an asset class departs from that by a little; a
market departs from its class by a little more. Each level's posterior is the prior of the next, so a market
moves away from the pool just as far as its own record warrants.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple, Self

import numpy as np

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.core.jit import jit
from ensemble.learners.edges import posterior_edges

POOL_DEVIATION = 0.15
"""How far a role's edge in the average market may lie from what was believed."""
CLASS_DEVIATION = 0.07
"""How far an asset class's may lie from the pool's."""
MARKET_DEVIATION = 0.07
"""How far a market's may lie from its class's."""
WHOLE_POOL = None


class Evidence(NamedTuple):
    """Records by role, discounted for how much their markets move together."""

    gains: Floats
    years: Floats

    def of(self, rows: Ints) -> "Evidence":
        """With only these roles."""
        return Evidence(self.gains[rows], self.years[rows])


class Pooled(NamedTuple):
    """What the other markets say of some series, each of which is one role in one market."""

    others: Evidence
    classmates: Evidence
    breadth: Floats

    @classmethod
    def joined(cls, many: Sequence["Pooled"]) -> Self:
        """All their series end to end."""
        others, classmates, breadth = (np.hstack(kind) for kind in zip(*many, strict=True))
        return cls(Evidence(*others), Evidence(*classmates), breadth)

    def prior(self, beliefs: Floats) -> tuple[Floats, Floats]:
        """The edge to expect of each before its market's own record is counted, and its deviation.

        From a prior of m +- d, a record of g gains in y years gives (m + d^2 g) / (1 + d^2 y). That is done
        for the other markets and then for the classmates, and each step down adds its departure to d.
        """
        edges, deviations = beliefs, np.full(len(beliefs), POOL_DEVIATION)
        for (gains, years), departure in (
            (self.others, CLASS_DEVIATION),
            (self.classmates, MARKET_DEVIATION),
        ):
            edges = posterior_edges(edges, deviations, gains, years)
            deviations = np.sqrt(deviations**2 / (1 + deviations**2 * years) + departure**2)
        return edges, deviations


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

    def of(self, names: Sequence[str]) -> Pooled:
        """What it says of these roles."""
        rows = rows_of(self.rows, names)
        return Pooled(self.others.of(rows), self.classmates.of(rows), self.breadth[rows])


class PooledRecord:
    """Running sums over all markets' history, by role. `add` each bar once, in order of time."""

    def __init__(self, roles: Sequence[str], asset_classes: Sequence[str | None]) -> None:
        self.rows = {name: row for row, name in enumerate(roles)}
        self._asset_classes = asset_classes
        members: dict[str | None, list[int]] = {WHOLE_POOL: list(range(len(asset_classes)))}
        for market, name in enumerate(asset_classes):
            if name:
                members.setdefault(name, []).append(market)
        self._groups = {name: np.array(markets) for name, markets in members.items()}
        """The markets of the whole pool, and of each asset class."""
        places = {name: place for place, name in enumerate(self._groups)}
        self._class_places = np.array([places[name or WHOLE_POOL] for name in asset_classes])
        """Each market's class, as its place among the groups. With none it is 0, the whole pool's."""
        self._payoffs, self._squares, self._bars, self._apart = np.zeros((4, len(asset_classes), len(roles)))
        """(markets, roles): the sums of the gains, the squared positions, the bars and the squared gains."""
        self._together = {name: np.zeros(len(roles)) for name in self._groups}
        """For each group, by role: the sum of the squares of its total gain on each date."""
        self._products = np.zeros((len(roles), len(roles)))

    def add(self, outputs: Floats, returns: Floats, markets: Ints, dates: Ints) -> None:
        """Take in new bars, which come market by market. `outputs` is (roles, bars), and the rest (bars,)."""
        if not len(dates):
            return
        positions = np.array(outputs, float, order="C")
        days = dates.astype(np.int64) - dates.min()
        totals = np.zeros((len(self._groups), len(positions), days.max() + 1))
        edges = np.flatnonzero(np.diff(markets, prepend=-1, append=-1))
        own = markets[edges[:-1]]
        sums = np.zeros((4, len(own), len(positions)))
        _add_bars(positions, np.array(returns, float), days, edges, self._class_places[own], sums, totals)

        self._products += positions @ positions.T
        for running, added in zip((self._payoffs, self._apart, self._squares, self._bars), sums, strict=True):
            running[own] += added
        for together, by_day in zip(self._together.values(), totals, strict=True):
            together += (by_day**2).sum(axis=1)

    @property
    def sums(self) -> list[Floats]:
        """All its running sums. Writing saved ones into them puts it back as it was."""
        own = [self._payoffs, self._squares, self._bars, self._apart, self._products]
        return [*own, *self._together.values()]

    def pools(self, bars_per_year: Floats) -> list[Pool]:
        """For each market, the pool as it stands, without that market's own record."""
        own = self._evidence_by_market(bars_per_year[:, None])
        ratios = {name: self._variance_ratio(name) for name in self._groups}
        totals = {name: [_total(kind[members]) for kind in own] for name, members in self._groups.items()}

        def rest_of(group: str | None) -> dict[int, Evidence]:
            members = self._groups[group]
            by_kind = zip(totals[group], own, strict=True)
            gains, years = ((total - kind[members]) / ratios[group] for total, kind in by_kind)
            return dict(zip(members.tolist(), map(Evidence, gains, years), strict=True))

        has_record = self._squares > 0
        breadth = np.maximum(has_record.sum(axis=0) / ratios[WHOLE_POOL], 1.0)
        typical_ratio = float(np.average(ratios[WHOLE_POOL], weights=_total(self._squares) + 1e-12))
        products = self._products / typical_ratio
        payoffs = _total(self._payoffs) / typical_ratio
        count = int(has_record.any(axis=1).sum())

        rests = {name: rest_of(name) for name in self._groups}
        nothing = Evidence(*np.zeros((2, len(self.rows))))
        pools = []
        for market, asset_class in enumerate(self._asset_classes):
            others = rests[WHOLE_POOL][market]
            classmates = rests[asset_class][market] if asset_class else nothing
            pools.append(Pool(self.rows, others, classmates, breadth, count, products, payoffs))
        return pools

    def _evidence_by_market(self, year: Floats) -> Evidence:
        """(markets, roles): each market's own gains and years, at a position of size 1."""
        has_record = self._squares > 0
        size = np.sqrt(np.divide(self._squares, self._bars, out=np.ones_like(self._bars), where=has_record))
        gains = self._payoffs / (size * np.sqrt(year))
        years = has_record * self._bars / year
        # However long its record, one market says only so much about the others.
        discount = 1 / (1 + (CLASS_DEVIATION**2 + MARKET_DEVIATION**2) * years)
        return Evidence(gains * discount, years * discount)

    def _variance_ratio(self, group: str | None) -> Floats:
        """By role: the variance of the group's gains together, over the sum of its markets' own variances."""
        apart = _total(self._apart[self._groups[group]])
        return np.asarray(np.maximum(self._together[group] / np.where(apart > 0, apart, 1.0), 1.0))


@jit()
def _add_bars(
    positions: Floats, returns: Floats, days: Ints, edges: Ints, classes: Ints, sums: Floats, totals: Floats
) -> None:
    """Add up each market's bars, which lie between two `edges`. A position that cannot be judged becomes 0.

    `sums` is (4, markets, roles): the gains, their squares, the squared positions and the bars.
    `totals` is (groups, roles, days): the gains of the whole pool, and of each class.
    """
    for role in range(len(positions)):
        held = positions[role]
        for market in range(len(classes)):
            of_pool, of_class = totals[0, role], totals[classes[market], role]
            payoff = apart = square = bars = 0.0
            for bar in range(edges[market], edges[market + 1]):
                gain = held[bar] * returns[bar]
                if isnan(gain):
                    held[bar] = 0.0
                    continue
                payoff += gain
                apart += gain * gain
                square += held[bar] * held[bar]
                bars += 1.0
                of_pool[days[bar]] += gain
                if classes[market]:
                    of_class[days[bar]] += gain
            sums[0, market, role], sums[1, market, role] = payoff, apart
            sums[2, market, role], sums[3, market, role] = square, bars


def _total(by_market: Floats) -> Floats:
    """One market after another, so that one which joins later changes no earlier bit."""
    return np.asarray(by_market.cumsum(axis=0)[-1])
