"""Which components are still valid."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble.core.component import Component
from ensemble.core.past import Past
from ensemble.hierarchy.supervisor import SHORTEST_RECORD, Decision, Panel, Status, Supervisor
from ensemble.learners.edges import expected_edges, record_of

CHANCE_OF_STRONG_EDGE = 0.05
BELIEF = 0.3
"""The faint edge credited to a call that follows a stated relation."""
PRIOR_DEVIATION = 0.2
"""How far a faint edge may lie from what is believed, which is 0 for any other call."""


class ComponentSupervisor(Supervisor):
    """Uses, inverts or benches each component, by the Sharpe ratio that its record leads one to expect."""

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.2
    """The expected Sharpe ratio that gets a component in. It stays until that has halved."""
    invert: bool = True
    """Whether to use the opposite of a component that is reliably wrong."""

    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        components = [panel.component(name) for name in panel.names]
        record = record_of(panel.values(panel.names), past.returns.to_numpy())
        believed = np.array([component.believed(past.markets) for component in components])
        edges = expected_edges(record, BELIEF * believed, PRIOR_DEVIATION, CHANCE_OF_STRONG_EDGE)
        columns = zip(
            panel.names, components, edges.tolist(), record.bars.tolist(), believed.tolist(), strict=True
        )
        return [self._decide(panel.previous.get(row[0]), *row) for row in columns]

    def _decide(
        self,
        previous: Decision | None,
        name: str,
        component: Component,
        edge: float,
        bars: float,
        believed: bool,
    ) -> Decision:
        if component.pinned:
            return Decision(name, "used", "pinned, so it is exempt", edge, max(abs(edge), BELIEF))
        if bars < SHORTEST_RECORD and component.needs_fitting():
            return Decision(
                name, "used", "no out-of-sample record yet, so it gets an equal say", weight=BELIEF
            )
        if bars < SHORTEST_RECORD:
            return Decision(name, "benched", "it has had no opinion, or only one, on nearly all past bars")
        if not component.directional:
            return Decision(
                name, "used", "context for other components, not a call of its own", edge, abs(edge)
            )
        status, why = self._verdict(edge, previous.sign if previous else 0)
        source = "its stated relation and its record" if believed else "its record"
        return Decision(
            name, status, f"{why}: a Sharpe ratio of {edge:+.2f} is expected from {source}", edge, abs(edge)
        )

    def _verdict(self, edge: float, held: int) -> tuple[Status, str]:
        # A lower bar to stay than to enter keeps a borderline component from churning.
        if abs(edge) < (self.hurdle / 2 if edge * held > 0 else self.hurdle):
            return "benched", "too little edge"
        if edge >= 0:
            return "used", "it passes"
        return ("inverted", "it passes in reverse") if self.invert else ("benched", "it loses")
