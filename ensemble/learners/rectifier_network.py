"""A network of rectified linear units, for the million rows of a universe.

Such a unit is silent on one side of a line and straight on the other. So it can switch an expert on in one
state of the market and off in another, which a small tanh unit, being nearly straight, is slow to learn.
"""

from functools import partial
from math import sqrt
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.core.jit import jit
from ensemble.core.plain import plain
from ensemble.learners.base import Fitted, Learner

BATCH = 1024
FEWEST_STEPS = 50
"""In each epoch. With few rows, batches shrink to allow for them."""
START = 0.5
"""The standard deviation of each unit's sum of inputs, at the start."""
MEAN_MEMORY, SQUARE_MEMORY = 0.9, 0.99
"""How much of its running mean of the gradient, and of its square, each step keeps."""


class RectifierNetwork(Learner):
    """One layer of rectified linear units, trained in a pass or two over very many rows.

    Its output is `max(x @ W + b, 0) @ v + c`. It has too many weights for one market's bars: pool it.

    >>> x = np.random.default_rng(0).normal(size=(4000, 2))
    >>> model = RectifierNetwork(epochs=8).fit(x, x[:, 0] * np.sign(x[:, 1]))  # a signal and its gate
    >>> np.sign(model.predict(np.array([[1.0, 1.0], [1.0, -1.0]]))).tolist()
    [1.0, -1.0]
    """

    hidden: Annotated[int, Field(ge=1, le=1000)] = 32
    """Units in the hidden layer."""
    epochs: Annotated[int, Field(ge=1, le=1000)] = 2
    """Passes over the rows."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    """The size of the first step. It falls evenly to 0."""
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The pull of each weight toward 0."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Lower the squared error by stochastic gradient descent, with steps scaled layer by layer."""
        rng = np.random.default_rng(self.context.seed)
        x = np.asarray(x, np.float32)
        y = np.asarray(y, np.float32)
        network = Network.random(x.shape[1], self.hidden, rng)
        descent = Descent(network, self.weight_decay)
        batches = max(len(y) // BATCH, min(FEWEST_STEPS, len(y) // 2), 1)
        for _ in range(self.epochs):
            for rows in np.array_split(rng.permutation(len(y)), batches):
                rate = self.learning_rate * (1 - descent.steps / (self.epochs * batches))
                descent.step(network.gradient(x.take(rows, axis=0), y[rows]), rate)
        if not all(np.isfinite(layer).all() for layer in network):
            raise FitFailure("the network's weights are not finite")

        sample = rng.integers(len(y), size=8 * BATCH)
        intercept = y.mean() - network.outputs(x[sample]).mean()
        details = {
            "weights": network.incoming.astype(float).round(4).tolist(),
            "parameters": sum(layer.size for layer in network) + 1,
        }
        return Fitted(partial(_forecast, network, intercept), details)


@plain
class Network(NamedTuple):
    """The weights, in single precision, or a gradient of the same shapes."""

    incoming: Floats
    """(inputs, units)."""
    biases: Floats
    outgoing: Floats

    @classmethod
    def random(cls, inputs: int, units: int, rng: np.random.Generator) -> "Network":
        """With no outgoing weights, so that it starts with no opinion and forms only those it can support."""
        incoming = rng.normal(0, START / sqrt(inputs), (inputs, units))
        return cls(incoming.astype(np.float32), np.zeros(units, np.float32), np.zeros(units, np.float32))

    def activations(self, x: Floats) -> Floats:
        """(rows, units)."""
        sums = x @ self.incoming
        _rectify(sums, self.biases.copy())
        return np.asarray(sums)

    def outputs(self, x: Floats) -> Floats:
        """(rows,)."""
        return np.asarray(self.activations(x) @ self.outgoing)

    def gradient(self, x: Floats, y: Floats) -> "Network":
        """Of half the variance of the errors. Their mean is left to the intercept."""
        activations = self.activations(x)
        errors = activations @ self.outgoing - y
        errors = (errors - errors.mean()) / len(y)
        is_active, by_sum = np.empty((2, *activations.shape), activations.dtype)
        _pass_back(activations, errors, is_active, by_sum)
        return Network(
            incoming=(x.T @ by_sum) * self.outgoing,
            biases=(errors @ is_active) * self.outgoing,
            outgoing=errors @ activations,
        )


@jit()
def _rectify(sums: Floats, biases: Floats) -> None:
    for row in range(len(sums)):
        for unit in range(len(biases)):
            value = sums[row, unit] + biases[unit]
            sums[row, unit] = np.float32(0) if value < 0 else value


@jit()
def _pass_back(activations: Floats, errors: Floats, is_active: Floats, by_sum: Floats) -> None:
    """Fill in 1 where a unit is active, and that times its row's error."""
    rows, units = activations.shape
    for row in range(rows):
        error = errors[row]
        for unit in range(units):
            slope = np.float32(activations[row, unit] > 0)
            is_active[row, unit] = slope
            by_sum[row, unit] = slope * error


@plain
def _forecast(network: Network, intercept: float, x: Floats) -> Floats:
    return network.outputs(x) + intercept


class Descent:
    """Moves a network in place, as Adam does, but with one scale for each layer.

    Adam's own scaling would move the weights with the weakest evidence as fast as the rest.
    """

    def __init__(self, network: Network, decay: float) -> None:
        self.network = network
        self.decay = decay
        self.steps = 0
        self._means = [np.zeros_like(layer) for layer in network]
        self._squares = [0.0] * len(network)

    def step(self, gradient: Network, rate: float) -> None:
        """Go down the running mean of the gradient, by about `rate` for each weight."""
        self.steps += 1
        for number, (layer, slopes, mean) in enumerate(zip(self.network, gradient, self._means, strict=True)):
            mean += (1 - MEAN_MEMORY) * (slopes - mean)
            square = float(np.vdot(slopes, slopes)) / slopes.size
            self._squares[number] += (1 - SQUARE_MEMORY) * (square - self._squares[number])
            usual = sqrt(self._squares[number] / (1 - SQUARE_MEMORY**self.steps)) + 1e-12
            layer -= rate * (mean / usual + self.decay * layer)
