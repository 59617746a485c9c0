"""Which of the trained blocks to use."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble.core.past import Past
from ensemble.hierarchy.reasons import Reason
from ensemble.hierarchy.supervisor import Decision, Estimate, Panel, Supervisor, estimate_edges

CHANCE_OF_STRONG_EDGE = 0.1
PRIOR_DEVIATION = 0.3
BELIEF = {True: 0.5, False: 0.1}
"""The faint edge credited to a block, by whether it already shrinks its calls when evidence is weak."""


class CollaborationSupervisor(Supervisor):
    """Benches a block whose out-of-sample record after costs is poor, and readmits it when that recovers."""

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.05
    """The expected Sharpe ratio that gets a benched block back in. It stays while that is above 0."""

    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        """Keep or bench each block. The score is the Sharpe ratio to expect from it after costs."""
        beliefs = np.array([BELIEF[panel.is_calibrated(name)] for name in panel.names])
        estimates = estimate_edges(past, panel, beliefs, PRIOR_DEVIATION, CHANCE_OF_STRONG_EDGE)
        return [self._decide(panel, *pair) for pair in zip(panel.names, estimates, strict=True)]

    def _decide(self, panel: Panel, name: str, estimate: Estimate) -> Decision:
        if not estimate.is_known:
            return Decision(name, "used", Reason.of("untried_block"))
        previous = panel.previous.get(name)
        was_benched = previous is not None and previous.status == "benched"
        hurdle = self.hurdle / estimate.diversification if was_benched else 0.0
        edge = estimate.gross - estimate.cost
        source = f"{estimate.bars:,.0f} bars out of sample{' and the other markets' if panel.pool else ''}"
        figures = {"edge": edge, "gross": estimate.gross, "cost": estimate.cost, "source": source}
        if edge > hurdle:
            code = "readmitted" if was_benched else "kept"
            return Decision(name, "used", Reason.of(code, **figures), edge, edge)
        code = "too_costly" if estimate.gross > hurdle else "poor_record"
        return Decision(name, "benched", Reason.of(code, **figures), edge)
