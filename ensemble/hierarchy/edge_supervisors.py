"""The two supervisors that judge by a record: which components are still valid, and which blocks to use.

Both ask what Sharpe ratio to expect from a series after costs. `learners.edges` has the statistics.
"""

from math import copysign
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.component import Component
from ensemble.core.past import Past
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.supervisor import SHORTEST_RECORD, Candidates, Decision, Reason, Status, Supervisor
from ensemble.learners import ClassWeighted
from ensemble.learners.class_bets import STRONG_CHANCE
from ensemble.learners.edges import expected_edges, posterior_edges, record_of, running_costs

BELIEF = 0.3
"""The faint edge credited to a believed component."""
BLOCK_BELIEF = {True: 0.5, False: 0.1}
"""The same for a block, by whether it already shrinks its calls when evidence is weak."""
UNIVERSE_BELIEF = 1.0
"""And for a block of a universe, which one poor first year should not bench."""
COMPONENT_DEVIATION, BLOCK_DEVIATION = 0.2, 0.3
"""How far a faint edge may lie from what is believed."""
BET_DEVIATION = 1.0
"""The same for a bet on a whole universe, whose breadth allows for far higher ratios."""
COMPONENT_CHANCE, BLOCK_CHANCE = 0.05, 0.1
"""The prior chance of a strong edge."""
SOURCES = {
    "market": "its record",
    "pool": "its record here and in the other markets",
    "class": "its record on this asset class",
}


class Estimate(NamedTuple):
    """What following one series is expected to earn in one market, as Sharpe ratios."""

    gross: float
    """Before costs; negative if its opposite is the one that earns."""
    cost: float
    """What its turnover costs, whichever way round it is followed."""
    bars: float
    """The length of its record in this market."""
    is_known: bool
    """Whether there is any record to judge by, here or in the pool."""
    diversification: float
    """What a market's edge is multiplied by when all markets follow the series: 1 for one market."""


def estimate_edges(
    past: Past, candidates: Candidates, beliefs: Floats, deviation: float, chance: float
) -> list[Estimate]:
    """The edge of each candidate, from a prior, the pool if there is one, and its own record.

    `beliefs` and `deviation` are the prior of a faint edge, and `chance` that of a strong one.
    """
    if candidates.bets:
        return _estimate_bets(candidates.bets.of(candidates.names), past.year, beliefs)
    outputs, pool, year = candidates.values(candidates.names), candidates.pool, past.year
    record = record_of(outputs, past.returns.to_numpy(), year=year, timing=pool is None)
    is_known, breadth = record.bars >= SHORTEST_RECORD, np.ones_like(record.bars)
    places = _by_class(candidates) if pool else []
    if pool is None:
        edges = expected_edges(record, beliefs, deviation, chance)
    else:
        rows = rows_of(pool.rows, candidates.names)
        # A young market goes by the others' records. In an older one, a series that is still silent stays so.
        is_young = len(past.returns) <= 2 * year
        is_known |= is_young & (pool.others.years[rows] * year >= SHORTEST_RECORD)
        breadth = pool.breadth[rows]
        # Among many markets some will look strong by luck, so the chance is shared among them.
        priors, deviations = pool.prior(candidates.names, beliefs)
        priors[places] = beliefs[places]
        deviations[places] = deviation
        edges = expected_edges(record, priors, deviations, chance / max(pool.markets, 1))
    if (bets := candidates.class_bets) and places:
        names = [candidates.names[place] for place in places]
        volatility = bets.basket_volatility[rows_of(bets.rows, names)]
        edges[places] = bets.edges(names, beliefs[places], deviation, STRONG_CHANCE) * volatility
        breadth[places] = bets.classes / volatility**2
        is_known[places] &= bets.record.bars[rows_of(bets.rows, names)] >= SHORTEST_RECORD
    costs = running_costs(outputs, record, past.costs, year)
    columns = (edges, costs, record.bars, is_known, np.sqrt(breadth))
    return list(map(Estimate, *(column.tolist() for column in columns)))


def _by_class(candidates: Candidates) -> list[int]:
    """The places of the parts that bet on each class apart, and owe nothing to any other class's record."""
    places = []
    for place, name in enumerate(candidates.names):
        part = candidates.parts.get(name)
        if isinstance(part, ClassWeighted) or (isinstance(part, Component) and part.by_class):
            places.append(place)
    return places


def _estimate_bets(bets: Bets, year: float, beliefs: Floats) -> list[Estimate]:
    """The same in a universe, where each series is one bet on all members."""
    record = bets.record(year)
    edges = posterior_edges(beliefs, BET_DEVIATION, record.gains.sum(axis=0), record.years.sum(axis=0))
    is_known = record.bars >= SHORTEST_RECORD
    columns = (edges, bets.yearly_costs(year), record.bars, is_known, np.ones_like(edges))
    return list(map(Estimate, *(column.tolist() for column in columns)))


def _source(candidates: Candidates, name: str, is_believed: bool) -> str:
    """What a component's estimate rests on, in words."""
    source = SOURCES["pool" if candidates.pool else "market"]
    if candidates.class_bets and candidates.component(name).by_class:
        source = SOURCES["class"]
    return f"prior belief and {source}" if is_believed else source


class ComponentSupervisor(Supervisor):
    """Uses, inverts or benches each component, by the Sharpe ratio to expect from it after costs.

    The expectation starts from a prior belief, and moves with up to fourteen years of the component's own
    record, and in a portfolio with the record of the same role in the other markets. A bet on an asset
    class goes by that class's basket alone. Context, such as a trend's strength, is always passed on.

    >>> ComponentSupervisor(hurdle=0.4, invert=False).settings()["hurdle"]
    0.4
    """

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.2
    """The expected Sharpe ratio that gets a component in. It stays until that has halved. In a portfolio it
    is the ratio of all markets together, were each to do as well as this one."""
    invert: bool = True
    """Whether to use the opposite of a component that is reliably wrong."""
    belief: Annotated[float, Field(ge=0, le=5)] = BELIEF
    """The Sharpe ratio in one market that a believed expert starts from: one that follows a stated
    relation, a slow trend, a breakout, carry, skew or the risk premium. Any other starts from 0."""
    after_costs: bool = True
    """Charge each component the costs of trading it alone. In a universe it is off: only blocks pay."""

    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        """Judge each component alone. The score is the Sharpe ratio to expect from it after costs."""
        believed = [candidates.is_believed(name) for name in candidates.names]
        beliefs = self.belief * np.array(believed)
        estimates = estimate_edges(past, candidates, beliefs, COMPONENT_DEVIATION, COMPONENT_CHANCE)
        if not self.after_costs:
            estimates = [estimate._replace(cost=0.0) for estimate in estimates]
        return [
            self._decide(candidates, name, estimate, _source(candidates, name, is_believed))
            for name, estimate, is_believed in zip(candidates.names, estimates, believed, strict=True)
        ]

    def _decide(self, candidates: Candidates, name: str, estimate: Estimate, source: str) -> Decision:
        component, gross = candidates.component(name), estimate.gross
        edge = copysign(max(abs(gross) - estimate.cost, 0.0), gross) + 0.0  # never -0.0
        if component.pinned:
            return Decision(name, "used", Reason.of("pinned"), edge, max(abs(edge), BELIEF))
        if not estimate.is_known and component.needs_fitting():
            return Decision(name, "used", Reason.of("untried"), weight=BELIEF)
        if not estimate.is_known:
            return Decision(name, "benched", Reason.of("silent"))
        if not component.directional:
            return Decision(name, "used", Reason.of("context"), gross, abs(gross))
        previous = candidates.previous.get(name)
        status, code = self._verdict(estimate, edge, previous.sign if previous else 0)
        reason = Reason.of(code, edge=edge, gross=gross, cost=estimate.cost, source=source)
        return Decision(name, status, reason, edge, abs(edge))

    def _verdict(self, estimate: Estimate, edge: float, held: int) -> tuple[Status, str]:
        # A lower bar to stay than to enter keeps a borderline component from churning.
        hurdle = self.hurdle / 2 if estimate.gross * held > 0 else self.hurdle
        hurdle /= estimate.diversification
        if not abs(estimate.gross) >= hurdle:  # Also where it is no number.
            return "benched", "too_little_edge"
        if abs(estimate.gross) - estimate.cost < hurdle:
            return "benched", "too_costly"
        if edge >= 0:
            return "used", "passes"
        return ("inverted", "passes_in_reverse") if self.invert else ("benched", "loses")


class CollaborationSupervisor(Supervisor):
    """Benches a block whose out-of-sample record after costs is poor, and readmits it when that recovers.

    A benched block is still trained in every window, so its record goes on and it can earn its way back.
    """

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.05
    """The expected Sharpe ratio that gets a benched block back in. It stays while that is above 0."""

    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        """Keep or bench each block. The score is the Sharpe ratio to expect from it after costs."""
        beliefs = np.array([BLOCK_BELIEF[candidates.is_calibrated(name)] for name in candidates.names])
        if candidates.bets:
            beliefs[:] = UNIVERSE_BELIEF
        estimates = estimate_edges(past, candidates, beliefs, BLOCK_DEVIATION, BLOCK_CHANCE)
        return [self._decide(candidates, *pair) for pair in zip(candidates.names, estimates, strict=True)]

    def _decide(self, candidates: Candidates, name: str, estimate: Estimate) -> Decision:
        if not estimate.is_known:
            return Decision(name, "used", Reason.of("untried_block"))
        previous = candidates.previous.get(name)
        was_benched = previous is not None and previous.status == "benched"
        hurdle = self.hurdle / estimate.diversification if was_benched else 0.0
        edge = estimate.gross - estimate.cost
        source = f"{estimate.bars:,.0f} bars out of sample"
        if candidates.pool:
            source += " and the other markets"
        figures = {"edge": edge, "gross": estimate.gross, "cost": estimate.cost, "source": source}
        if edge > hurdle:
            code = "readmitted" if was_benched else "kept"
            return Decision(name, "used", Reason.of(code, **figures), edge, edge)
        code = "too_costly" if estimate.gross > hurdle else "poor_record"
        return Decision(name, "benched", Reason.of(code, **figures), edge)
