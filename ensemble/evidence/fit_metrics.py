"""How well a part's outputs matched their targets.

Directions are counted in a confusion matrix, and signals in a prediction matrix.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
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


class PredictionMatrix:
    """A row for each predicted signal and a column for each desired one, both in the order of `SIGNALS`.

    It is made from signal codes, which run from -2 to 2. `percent` and `totals` are in percent, and the other
    figures are shares of 1.

    >>> matrix = PredictionMatrix(predicted=np.array([2, 1, -2, 0]), desired=np.array([2, 2, 1, 1]))
    >>> matrix.perfect, matrix.correct, matrix.neutral, matrix.grade
    (0.25, 0.5, 0.75, 'excellent')
    """

    def __init__(self, predicted: Ints, desired: Ints) -> None:
        self.counts = np.bincount(5 * (predicted + 2) + (desired + 2), minlength=25).reshape(5, 5)
        self.percent = 100 * self.counts / len(predicted)
        self.totals = self.percent.sum(axis=1)
        """How often each signal was predicted."""
        self.perfect = float(self.counts.trace() / len(predicted))
        """The share on the diagonal."""
        self.correct = float(self.counts[_RIGHT].sum() / len(predicted))
        """Perfect, or in the correct direction."""
        self.neutral = float(self.counts[_RIGHT | _NEUTRAL].sum() / len(predicted))
        """Correct, or with a hold on exactly one side."""
        self.accuracy = _accuracy(self.percent)
        """Directional accuracy: the correct share of the cells that are not neutral."""
        self.chance = _accuracy(np.outer(self.totals, self.percent.sum(axis=0)))
        """The accuracy of the same signals, given at random times."""
        self.grade, self.chance_grade = grade(self.accuracy), grade(self.chance)

    def __repr__(self) -> str:
        return f"PredictionMatrix(counts={self.counts.tolist()})"


@dataclass
class Confusion:
    """Forecasts against moves, on the bars where neither was zero. A rise is the positive class.

    >>> Confusion(true_up=4, false_up=1, false_down=2, true_down=3).type_1
    0.25
    """

    true_up: int
    false_up: int
    false_down: int
    true_down: int

    @classmethod
    def of(cls, outputs: Floats, targets: Floats) -> Self:
        """From the signs of outputs and targets."""
        cells = product((outputs > 0, outputs < 0), (targets > 0, targets < 0))
        return cls(*(int(np.count_nonzero(forecast & move)) for forecast, move in cells))

    def __post_init__(self) -> None:
        rises, falls = self.true_up + self.false_down, self.false_up + self.true_down
        ups, downs = self.true_up + self.false_up, self.false_down + self.true_down
        self.forecasts = ups + downs
        """The bars that are counted."""
        self.hit_rate = _share(self.true_up + self.true_down, self.forecasts)
        self.chance = _share(ups * rises + downs * falls, self.forecasts**2)
        """The hit rate of the same forecasts, made at random times."""
        self.type_1 = _share(self.false_up, falls)
        """The share of falls that were forecast as rises."""
        self.type_2 = _share(self.false_down, rises)
        """The share of rises that were forecast as falls."""
        self.bias = _share(ups - rises, self.forecasts)
        """The share of forecasts that were up, less the share of moves that were."""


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
        """The share of its forecasts that had the target's sign."""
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
        matrix=PredictionMatrix(predicted, desired),
        rms_error=math.sqrt(np.mean(errors**2)),
        mean_absolute_error=float(errors.mean()),
        flat_rms_error=math.sqrt(np.mean(targets**2)),
        output_mean=float(outputs.mean()),
        output_spread=float(outputs.std()),
        target_mean=float(targets.mean()),
        target_spread=float(targets.std()),
    )
