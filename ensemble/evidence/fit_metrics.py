"""How well one part's outputs matched their targets, on training, validation or test data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.evidence.matrices import Confusion, PredictionMatrix
from ensemble.trading.signals import Levels, signal_codes

Stretch = tuple[Floats, Floats]
"""Outputs, and the scaled targets on the same bars."""


@dataclass(frozen=True, eq=False)
class FitMetrics:
    """Errors, means and spreads are on the scale of the score."""

    bars: int
    """Outputs judged. Training stretches overlap, so there a bar may count more than once."""
    confusion: Confusion
    matrix: PredictionMatrix
    rms_error: float
    mean_absolute_error: float
    flat_rms_error: float
    """The error of always answering 0."""
    output_mean: float
    output_spread: float
    target_mean: float
    target_spread: float

    @property
    def hit_rate(self) -> float | None:
        """The share of its calls that had the target's sign."""
        return self.confusion.hit_rate


def measure_fit(stretches: Mapping[Levels, Sequence[Stretch]]) -> FitMetrics | None:
    """Pool the stretches, each under the levels then in force. None if no bar has an output and a target."""
    known = {levels: _known(group) for levels, group in stretches.items()}
    if not any(len(outputs) for outputs, _ in known.values()):
        return None
    predicted = np.concatenate([signal_codes(outputs, levels) for levels, (outputs, _) in known.items()])
    desired = np.concatenate([signal_codes(targets, levels) for levels, (_, targets) in known.items()])
    outputs, targets = map(np.concatenate, zip(*known.values(), strict=True))
    errors = np.abs(outputs - targets)
    return FitMetrics(
        bars=len(outputs),
        confusion=Confusion.of(outputs, targets),
        matrix=PredictionMatrix.of(predicted, desired),
        rms_error=math.sqrt(np.mean(errors**2)),
        mean_absolute_error=float(errors.mean()),
        flat_rms_error=math.sqrt(np.mean(targets**2)),
        output_mean=float(outputs.mean()),
        output_spread=float(outputs.std()),
        target_mean=float(targets.mean()),
        target_spread=float(targets.std()),
    )


def _known(stretches: Sequence[Stretch]) -> Stretch:
    outputs, targets = (np.concatenate(side, dtype=float) for side in zip(*stretches, strict=True))
    known = ~np.isnan(outputs + targets)
    return outputs[known], targets[known]
