"""Which components are still valid."""

from math import copysign
from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble.core.past import Past
from ensemble.hierarchy.reasons import Reason
from ensemble.hierarchy.supervisor import Decision, Estimate, Panel, Status, Supervisor, estimate_edges

CHANCE_OF_STRONG_EDGE = 0.05
BELIEF = 0.3
PRIOR_DEVIATION = 0.2
"""How far a faint edge may lie from what is believed, which is 0 for any other call."""
SOURCES = {
    # By whether it is believed, and whether there is a pool.
    (False, False): "its record",
    (True, False): "prior belief and its record",
    (False, True): "its record here and in the other markets",
    (True, True): "prior belief and its record here and in the other markets",
}


class ComponentSupervisor(Supervisor):
    """Uses, inverts or benches each component, by the Sharpe ratio to expect from it after costs."""

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.2
    """The expected Sharpe ratio that gets a component in. It stays until that has halved. In a portfolio it
    is the ratio of all markets together, were each to do as well as this one."""
    invert: bool = True
    """Whether to use the opposite of a component that is reliably wrong."""
    belief: Annotated[float, Field(ge=0, le=5)] = BELIEF
    """The Sharpe ratio in one market that a believed expert starts from: one that follows a stated
    relation, a slow trend, a breakout, carry, skew or the risk premium. Any other starts from 0."""

    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        """Judge each component alone. The score is the Sharpe ratio to expect from it after costs."""
        components = map(panel.component, panel.names)
        believed = [component.pinned or component.believed(past.markets) for component in components]
        beliefs = self.belief * np.array(believed)
        estimates = estimate_edges(past, panel, beliefs, PRIOR_DEVIATION, CHANCE_OF_STRONG_EDGE)
        return [
            self._decide(panel, name, estimate, SOURCES[bool(is_believed), panel.pool is not None])
            for name, estimate, is_believed in zip(panel.names, estimates, believed, strict=True)
        ]

    def _decide(self, panel: Panel, name: str, estimate: Estimate, source: str) -> Decision:
        component, gross = panel.component(name), estimate.gross
        edge = copysign(max(abs(gross) - estimate.cost, 0.0), gross) + 0.0  # never -0.0
        if component.pinned:
            return Decision(name, "used", Reason.of("pinned"), edge, max(abs(edge), BELIEF))
        if not estimate.is_known and component.needs_fitting():
            return Decision(name, "used", Reason.of("untried"), weight=BELIEF)
        if not estimate.is_known:
            return Decision(name, "benched", Reason.of("silent"))
        if not component.directional:
            return Decision(name, "used", Reason.of("context"), gross, abs(gross))
        previous = panel.previous.get(name)
        status, code = self._verdict(estimate, edge, previous.sign if previous else 0)
        reason = Reason.of(code, edge=edge, gross=gross, cost=estimate.cost, source=source)
        return Decision(name, status, reason, edge, abs(edge))

    def _verdict(self, estimate: Estimate, edge: float, held: int) -> tuple[Status, str]:
        # A lower bar to stay than to enter keeps a borderline component from churning.
        hurdle = self.hurdle / 2 if estimate.gross * held > 0 else self.hurdle
        hurdle /= estimate.diversification
        if abs(estimate.gross) < hurdle:
            return "benched", "too_little_edge"
        if abs(estimate.gross) - estimate.cost < hurdle:
            return "benched", "too_costly"
        if edge >= 0:
            return "used", "passes"
        return ("inverted", "passes_in_reverse") if self.invert else ("benched", "loses")
