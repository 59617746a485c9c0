"""Least squares with its weights shrunk toward 0: the straight line that other learners have to beat."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.plain import plain
from ensemble.learners.base import Fitted, Learner


class RidgeRegression(Learner):
    """A weighted sum of the inputs, by least squares with shrinkage.

    The weights are `(x'x + shrinkage * rows * I)^-1 x'y`. There is no intercept, so inputs of 0 are flat.

    >>> x = np.array([[1.0], [-1.0]])
    >>> RidgeRegression(shrinkage=1.0).fit(x, 2 * x[:, 0]).predict(x).tolist()
    [1.0, -1.0]
    """

    shrinkage: Annotated[float, Field(gt=0, le=1000)] = 0.1
    """At 1, a lone input's weight is halved. More makes similar inputs share a weight."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Solve the normal equations."""
        products = x.T @ x + self.shrinkage * len(y) * np.eye(x.shape[1])
        weights = np.linalg.solve(products, y.astype(x.dtype) @ x)
        details = {"weights": weights[:, None].tolist(), "parameters": len(weights)}
        weights = weights.astype(x.dtype)
        return Fitted(partial(_weighted_sum, weights), details)


@plain
def _weighted_sum(weights: Floats, x: Floats) -> Floats:
    return np.asarray(np.einsum("rc,c->r", x, weights))
