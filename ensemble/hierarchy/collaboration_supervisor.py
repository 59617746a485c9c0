"""Which of the trained blocks to use."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble.core.past import Past
from ensemble.hierarchy.supervisor import SHORTEST_RECORD, Decision, Panel, Supervisor
from ensemble.learners.edges import expected_edges, record_of

CHANCE_OF_STRONG_EDGE = 0.1
PRIOR_DEVIATION = 0.3
BELIEF = {True: 0.5, False: 0.1}
"""The faint edge credited to a block, by whether it already shrinks its calls when evidence is weak."""


class CollaborationSupervisor(Supervisor):
    """Benches a block whose out-of-sample record is poor, and readmits it when that recovers."""

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.05
    """The expected Sharpe ratio that gets a benched block back in. It stays while that is above 0."""

    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        record = record_of(panel.values(panel.names), past.returns.to_numpy())
        beliefs = np.array([BELIEF[panel.is_calibrated(name)] for name in panel.names])
        edges = expected_edges(record, beliefs, PRIOR_DEVIATION, CHANCE_OF_STRONG_EDGE)
        columns = zip(panel.names, edges.tolist(), record.bars.tolist(), strict=True)
        return [self._decide(panel.previous.get(row[0]), *row) for row in columns]

    def _decide(self, previous: Decision | None, name: str, edge: float, bars: float) -> Decision:
        if bars < SHORTEST_RECORD:
            return Decision(name, "used", "no out-of-sample record yet, so it gets an equal vote")
        benched = previous is not None and previous.status == "benched"
        evidence = f"a Sharpe ratio of {edge:+.2f} is expected after {bars:,.0f} bars out of sample"
        if edge <= (self.hurdle if benched else 0.0):
            return Decision(name, "benched", f"a poor record: {evidence}", edge)
        return Decision(name, "used", f"{'readmitted' if benched else 'kept'}: {evidence}", edge, edge)
