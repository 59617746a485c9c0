"""Fitting scikit-learn's estimators, and reading their answers as signals."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure

Threshold = Annotated[float, Field(ge=0.5, lt=1)]
"""The probability that one direction must reach for a classifier to take a side."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted estimator, which has no opinion on a row with a gap."""

    answer: Callable[[Floats], Any]
    details: dict[str, Any]
    validation: Floats | None = None

    def predict(self, x: Floats) -> Floats:
        """A forecast for each row of (rows, components), and NaN where any component is."""
        known = np.isfinite(x).all(axis=1, keepdims=True)
        # Gaps are filled rather than dropped, because the shape of a batch moves the last bits.
        answers = self.answer(np.where(known, x, 0.0)) if len(x) else []
        return np.where(known.ravel(), np.ravel(answers), np.nan)


@dataclass(frozen=True, eq=False)
class DirectionForecast:
    """A classifier's probabilities, or else its classes, as a forecast from -1 to 1."""

    classifier: Any
    threshold: float

    def __call__(self, x: Floats) -> Floats:
        if hasattr(self.classifier, "predict_proba"):
            return net_probability(self.classifier.predict_proba(x)[:, 1], self.threshold)
        return net_probability(self.classifier.predict(x), self.threshold)


def net_probability(rise: Floats, threshold: float) -> Floats:
    """The chance of a rise less that of a fall, or 0 if neither reaches the threshold.

    >>> net_probability(np.array([0.125, 0.5, 0.625, 0.75]), threshold=0.75).tolist()
    [-0.75, 0.0, 0.0, 0.5]
    """
    return np.where(np.maximum(rise, 1 - rise) < threshold, 0.0, 2.0 * rise - 1)


def fit_directions(classifier: Any, x: Floats, y: Floats) -> Any:
    """Fit the classifier to tell rises (1) from falls (0). An unchanged price is neither, and is left out."""
    rises, falls = int(np.sum(y > 0)), int(np.sum(y < 0))
    if min(rises, falls) < 2:
        raise FitFailure(f"a classifier needs both directions, and has {rises} rises and {falls} falls")
    x, y = x[y != 0], y[y != 0]
    if not np.ptp(x, axis=0).any():
        raise FitFailure("every input is constant")
    classifier.fit(x, (y > 0).astype(int))
    return classifier


@contextmanager
def fitting() -> Iterator[list[str]]:
    """Gather warnings as notes, or they would flood the terminal. Report singular data as a failure."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            yield notes
        except np.linalg.LinAlgError as error:
            raise FitFailure(f"the inputs are singular: {error}") from error
    first_lines = [str(warning.message).strip().partition("\n")[0] for warning in caught]
    notes.extend(dict.fromkeys(first_lines))
