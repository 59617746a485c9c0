"""Collaboration blocks: several knowledge blocks in, one output out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.catalog import Part
from ensemble.core.past import Past
from ensemble.core.spec import Bars
from ensemble.hierarchy.supervisor import SHORTEST_RECORD, Panel
from ensemble.learners import BeliefWeighted, Learner
from ensemble.learners.edges import faint_edges

SHARE_BESIDE_CALIBRATED = 0.2
PRIOR_DEVIATION = 0.2
DOUBT_OF_SHARE = 0.7


class Collaboration(Part):
    """Combines the blocks that the collaboration supervisor kept. Override `weights`, or `combine`."""

    blocks: tuple[str, ...] = ("*",)
    """The knowledge blocks to combine, by name or pattern."""

    def weights(self, past: Past, panel: Panel) -> Mapping[str, float]:
        """How much each block counts in the next window."""
        return dict.fromkeys(panel.names, 1 / len(panel.names))

    def combine(self, outputs: pd.DataFrame, weights: Mapping[str, float]) -> Any:
        """One value in [-1, 1] for each row of the blocks' outputs."""
        return weighted_vote(outputs.to_numpy(), np.array([weights.get(n, 0.0) for n in outputs.columns]))


class Vote(Collaboration):
    """An equal vote."""


class RecordVote(Collaboration):
    """A vote weighted by what each block adds out of sample, so that a weak record gives small scores."""

    def weights(self, past: Past, panel: Panel) -> Mapping[str, float]:
        outputs, returns = panel.values(panel.names).T, past.returns.to_numpy()
        heard = ~np.isnan(outputs).all(axis=1) & ~np.isnan(returns)
        if heard.sum() < SHORTEST_RECORD or not returns[heard].std() > 0:
            return super().weights(past, panel)
        x, y = np.nan_to_num(outputs[heard]), (returns[heard] - returns[heard].mean()) / returns[heard].std()
        believed, doubts = _priors(np.array([panel.is_calibrated(name) for name in panel.names]))
        weights = np.maximum(faint_edges(x - x.mean(axis=0), y, believed, doubts), 0.0)
        return dict(zip(panel.names, weights.tolist(), strict=True))


class TrainedVote(Collaboration):
    """A model trained on the blocks' out-of-sample outputs. Until there are enough, an equal vote."""

    learner: Learner = BeliefWeighted()
    """Any learner."""
    shortest_record: Bars = 126
    """Bars of out-of-sample outputs to wait for."""


def weighted_vote(outputs: Floats, weights: Floats) -> Floats:
    """The weighted sum of each row. Those with no opinion pass their weight to the rest."""
    known = ~np.isnan(outputs)
    # Column by column, because numpy's own sums add in an order that depends on the number of rows.
    heard = sum(known.T * np.abs(weights)[:, None])
    votes = sum(np.where(known, outputs, 0.0).T * weights[:, None])
    total = votes * np.abs(weights).sum() / np.where(heard > 0, heard, 1.0)
    return np.where(known.any(axis=1), total, np.nan)


def _priors(calibrated: Flags) -> tuple[Floats, Floats]:
    """Calibrated blocks count in full. The others share one vote, or beside calibrated ones a part of one."""
    share = (SHARE_BESIDE_CALIBRATED if calibrated.any() else 1.0) / max((~calibrated).sum(), 1)
    return np.where(calibrated, 1.0, share), np.where(
        calibrated, PRIOR_DEVIATION, DOUBT_OF_SHARE * np.sqrt(share)
    )
