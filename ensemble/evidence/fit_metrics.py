"""How well a part's outputs matched their targets.

Directions are counted in a confusion matrix, and signals in a prediction matrix.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ensemble.core.arrays import Floats, Ints
from ensemble.trading.signals import Levels, Signal, signal_codes

Kind = Literal["perfect match", "correct direction", "neutral", "incorrect entry", "incorrect direction"]
GRADES = {"excellent": 0.65, "very good": 0.55, "good": 0.45, "reasonable": 0.35}

Stretch = tuple[Floats, Floats]
"""Outputs, and the scaled targets on the same bars."""


def cell_kind(predicted: int, desired: int) -> Kind:
    """What it means to have given one signal where another was wanted.

    >>> cell_kind(Signal.ENTER_LONG, Signal.EXIT_LONG)
    'incorrect entry'
    """
    if predicted == desired:
        return "perfect match"
    if predicted * desired > 0:
        return "correct direction"
    if predicted * desired == 0:
        return "neutral"
    return "incorrect entry" if abs(predicted) == Signal.ENTER_LONG else "incorrect direction"


KINDS = np.array([[cell_kind(predicted, desired) for desired in Signal] for predicted in Signal])
"""Each cell's kind, laid out as the prediction matrix is."""
_RIGHT = np.isin(KINDS, ("perfect match", "correct direction"))
_NEUTRAL = KINDS == "neutral"


def grade(accuracy: float | None) -> str | None:
    """The word for a directional accuracy."""
    if accuracy is None:
        return None
    return next((word for word, least in GRADES.items() if accuracy > least), "weak")


@dataclass(frozen=True, eq=False)
class PredictionMatrix:
    """A row for each predicted signal and a column for each desired one, both in the order of `SIGNALS`.

    `percent` and `totals` are in percent; the other figures are shares of 1.
    """

    counts: Ints

    @classmethod
    def of(cls, predicted: Ints, desired: Ints) -> Self:
        """From signal codes, which run from -2 to 2."""
        cells = 5 * (predicted + 2) + (desired + 2)
        return cls(np.bincount(cells, minlength=25).reshape(5, 5))

    @property
    def percent(self) -> Floats:
        """Each cell as a percentage of all."""
        return np.asarray(100 * self.counts / self.counts.sum())

    @property
    def totals(self) -> Floats:
        """How often each signal was predicted."""
        return np.asarray(self.percent.sum(axis=1))

    @property
    def perfect(self) -> float:
        """The share on the diagonal."""
        return float(self.counts.trace() / self.counts.sum())

    @property
    def correct(self) -> float:
        """Perfect, or in the correct direction."""
        return float(self.counts[_RIGHT].sum() / self.counts.sum())

    @property
    def neutral(self) -> float:
        """Correct, or with a hold on exactly one side."""
        return float(self.counts[_RIGHT | _NEUTRAL].sum() / self.counts.sum())

    @property
    def accuracy(self) -> float | None:
        """Directional accuracy: the correct share of the cells that are not neutral."""
        return _accuracy(self.percent)

    @property
    def chance(self) -> float | None:
        """The accuracy of the same signals, given at random times."""
        return _accuracy(np.outer(self.totals, self.percent.sum(axis=0)))

    @property
    def grade(self) -> str | None:
        """The word for its accuracy."""
        return grade(self.accuracy)

    @property
    def chance_grade(self) -> str | None:
        """The word for the accuracy of chance."""
        return grade(self.chance)


@dataclass(frozen=True)
class Confusion:
    """Calls against moves, on the bars where neither was zero. A rise is the positive class."""

    true_up: int
    false_up: int
    false_down: int
    true_down: int

    @classmethod
    def of(cls, outputs: Floats, targets: Floats) -> Self:
        """From the signs of outputs and targets."""
        calls, moves = (outputs > 0, outputs < 0), (targets > 0, targets < 0)
        return cls(*(int(np.count_nonzero(call & move)) for call in calls for move in moves))

    @property
    def calls(self) -> int:
        """The bars that are counted."""
        return self.true_up + self.false_up + self.false_down + self.true_down

    @property
    def hit_rate(self) -> float | None:
        """The share of calls that were right."""
        return _share(self.true_up + self.true_down, self.calls)

    @property
    def chance(self) -> float | None:
        """The hit rate of the same calls, made at random times."""
        ups, rises = self.true_up + self.false_up, self.true_up + self.false_down
        return _share(ups * rises + (self.calls - ups) * (self.calls - rises), self.calls**2)

    @property
    def type_1(self) -> float | None:
        """The share of falls that were called up."""
        return _share(self.false_up, self.false_up + self.true_down)

    @property
    def type_2(self) -> float | None:
        """The share of rises that were called down."""
        return _share(self.false_down, self.false_down + self.true_up)

    @property
    def bias(self) -> float | None:
        """The share of calls that were up, less the share of moves that were."""
        return _share(self.false_up - self.false_down, self.calls)


def _accuracy(cells: Floats) -> float | None:
    return _share(cells[_RIGHT].sum(), cells[~_NEUTRAL].sum())


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


@dataclass(frozen=True, eq=False)
class FitMetrics:
    """One part on training, validation or test data. Errors, means and spreads are on the score's scale."""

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
    columns = []
    for levels, group in stretches.items():
        pairs = np.concatenate(group, axis=1, dtype=float)
        outputs, targets = pairs.compress(~np.isnan(pairs).any(axis=0), axis=1)
        columns.append((outputs, targets, signal_codes(outputs, levels), signal_codes(targets, levels)))
    if not any(len(outputs) for outputs, *_ in columns):
        return None
    outputs, targets, predicted, desired = map(np.concatenate, zip(*columns, strict=True))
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
