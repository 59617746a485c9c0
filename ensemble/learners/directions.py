"""A classifier's view of the next move: its direction, and not its size.

Each forecast is the chance of a rise less that of a fall, `2 * P(rise) - 1`.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure

Threshold = Annotated[float, Field(ge=0.5, lt=1)]
FALL, RISE = 0, 1


def fit_directions(classifier: Any, x: Floats, y: Floats) -> Any:
    """Fit the classifier to tell rises from falls. An unchanged price is neither, and is left out."""
    rises = int(np.sum(y > 0))
    falls = int(np.sum(y < 0))
    if min(rises, falls) < 2:
        raise FitFailure(f"a classifier needs both directions, and has {rises} rises and {falls} falls")
    moved = y != 0
    if not np.ptp(x[moved], axis=0).any():
        raise FitFailure("every input is constant")
    classifier.fit(x[moved], np.where(y[moved] > 0, RISE, FALL))
    return classifier


def direction(classifier: Any, threshold: float, x: Floats) -> Floats:
    """A fitted classifier's probabilities, or else its classes, as a forecast from -1 to 1."""
    if hasattr(classifier, "predict_proba"):
        return net_probability(classifier.predict_proba(x)[:, RISE], threshold)
    return net_probability(classifier.predict(x), threshold)


def net_probability(rise: Floats, threshold: float) -> Floats:
    """The chance of a rise less that of a fall, or 0 if neither reaches the threshold.

    >>> net_probability(np.array([0.125, 0.5, 0.625, 0.75]), threshold=0.75).tolist()
    [-0.75, 0.0, 0.0, 0.5]
    """
    return np.where(np.maximum(rise, 1 - rise) < threshold, 0.0, 2.0 * rise - 1)


def from_margins(slope: float, threshold: float, margins: Floats) -> Floats:
    """The forecast, where the log odds of a rise are the margin times the slope."""
    return net_probability((1 + np.tanh(slope * margins / 2)) / 2, threshold)


def direction_by_margin(classifier: Any, slope: float, threshold: float, x: Floats) -> Floats:
    """A fitted classifier's margins as a forecast from -1 to 1."""
    return from_margins(slope, threshold, classifier.decision_function(x))


def platt_slope(margins: Floats, y: Floats) -> float:
    """Platt's scaling, with no intercept and no negative slope, so that it never reverses a forecast.

    `margins` are NaN on the rows that were never held out.
    """
    from sklearn.linear_model import LogisticRegression

    agreement = (margins * np.sign(y))[np.isfinite(margins)]
    if agreement.sum() <= 0:
        return 0.0
    # Each bar counts once as it was and once mirrored, so both classes are always there.
    mirrored = np.concatenate([agreement, -agreement])
    rises = np.repeat([RISE, FALL], len(agreement))
    return float(LogisticRegression(fit_intercept=False).fit(mirrored[:, None], rises).coef_.item())
