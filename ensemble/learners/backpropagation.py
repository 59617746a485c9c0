"""Adam for small networks with one tanh layer.

A network is a matrix with a row for each hidden unit: its input weights, its bias, then its output weight.
One more row holds the output's bias, in its last place. Data has a row for each input, then a row of ones,
then the target, so that every inner loop runs along the bars and vectorises.
"""

from functools import partial
from math import ceil, sqrt
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats, Ints
from ensemble.core.jit import jit

f32 = np.float32

BATCH = 200
MEAN_MEMORY, SQUARE_MEMORY = 0.9, 0.999
FAST = {"contract", "reassoc", "nsz", "arcp"}


@jit(fastmath=FAST, inline="always")
def _tanh(value: Any) -> Any:
    """Lambert's continued fraction, within 1e-4. A call to the C library would stop vectorisation."""
    z = f32(-4.97) if value < f32(-4.97) else value
    z = f32(4.97) if z > f32(4.97) else z
    s = z * z
    above = f32(135135) + s * (f32(17325) + s * (f32(378) + s))
    return z * above / (f32(135135) + s * (f32(62370) + s * (f32(3150) + s * f32(28))))


@jit(inline="always")
def _forward(network: Floats, batch: Floats, bars: int, hidden: Floats, errors: Floats) -> Any:
    """Fill in the activations and errors of a batch's first bars, and return their squared error."""
    units, inputs = len(network) - 1, len(batch) - 2
    for k in range(bars):
        errors[k] = network[units, inputs + 1] - batch[inputs + 1, k]
    for unit in range(units):
        bias, outgoing = network[unit, inputs], network[unit, inputs + 1]
        for k in range(bars):
            hidden[unit, k] = bias
        for c in range(inputs):
            weight = network[unit, c]
            for k in range(bars):
                hidden[unit, k] += weight * batch[c, k]
        for k in range(bars):
            activation = _tanh(hidden[unit, k])
            hidden[unit, k] = activation
            errors[k] += outgoing * activation
    total = f32(0)
    for k in range(bars):
        total += errors[k] * errors[k]
    return total


@jit(inline="always")
def _backward(
    network: Floats, batch: Floats, bars: int, hidden: Floats, errors: Floats, decay: Any, gradient: Floats
) -> None:
    """Fill in the gradient of half the mean squared error, plus the weight decay. It overwrites `hidden`."""
    units, inputs = len(network) - 1, len(batch) - 2
    share = f32(1 / bars)
    total = f32(0)
    for k in range(bars):
        total += errors[k]
    gradient[units, inputs + 1] = total * share
    for unit in range(units):
        outgoing, total = network[unit, inputs + 1], f32(0)
        for k in range(bars):
            activation = hidden[unit, k]
            total += errors[k] * activation
            hidden[unit, k] = errors[k] * outgoing * (f32(1) - activation * activation)
        gradient[unit, inputs + 1] = total * share + decay * outgoing
        for c in range(inputs + 1):
            total = f32(0)
            for k in range(bars):
                total += hidden[unit, k] * batch[c, k]
            gradient[unit, c] = total * share + (decay * network[unit, c] if c < inputs else f32(0))


@jit(inline="always")
def _adam(weights: Floats, slopes: Floats, means: Floats, squares: Floats, stride: Any) -> None:
    for w in range(len(weights)):
        slope, mean, square = slopes[w], means[w], squares[w]
        mean += f32(1 - MEAN_MEMORY) * (slope - mean)
        square += f32(1 - SQUARE_MEMORY) * (slope * slope - square)
        means[w], squares[w] = mean, square
        weights[w] -= stride * mean / (sqrt(square) + f32(1e-8))


class Adam:
    """Trains (networks, units + 1, inputs + 2) in place, on `data` with a row for each bar."""

    def __init__(self, networks: Floats, data: Floats, rate: float, decay: float) -> None:
        self.data, self.rate, self.steps = data, rate, 0
        gradient = np.zeros(networks.shape[1:], f32)
        moments = np.zeros((len(networks), 2, gradient.size), f32)
        hidden, errors = np.empty((networks.shape[1], BATCH), f32), np.empty(BATCH, f32)
        flat = networks.reshape(len(networks), -1), gradient.ravel()
        self._pass = partial(_pass, networks, gradient, *flat, moments, hidden, errors, f32(decay))

    def batches(self, bars: Ints) -> Floats:
        """(batches, columns, BATCH): the data on these bars. The last batch is padded."""
        rows = np.empty((ceil(len(bars) / BATCH) * BATCH, self.data.shape[1]), f32)
        self.data.take(bars, axis=0, out=rows[: len(bars)], mode="clip")
        return rows.reshape(-1, BATCH, rows.shape[1]).transpose(0, 2, 1).copy()

    def train(self, active: Ints, bars: Ints) -> Floats:
        """One epoch over the bars, in their order. Return each active network's mean squared error in it."""
        batches, losses = self.batches(bars), np.zeros(len(active))
        strides = np.empty(len(batches), f32)
        for batch in range(len(batches)):
            self.steps += 1
            strides[batch] = self.rate * sqrt(1 - SQUARE_MEMORY**self.steps) / (1 - MEAN_MEMORY**self.steps)
        self._pass(active, batches, len(bars), strides, losses)
        return losses

    def errors(self, active: Ints, batches: Floats, bars: int) -> Floats:
        """Each active network's mean squared error on the first `bars` of the batches."""
        losses = np.zeros(len(active))
        self._pass(active, batches, bars, np.empty(0, f32), losses)
        return losses


@jit(fastmath=FAST, allocates=False)
def _pass(
    networks: Floats,
    gradient: Floats,
    flat_networks: Floats,
    flat_gradient: Floats,
    moments: Floats,
    hidden: Floats,
    errors: Floats,
    decay: Any,
    active: Ints,
    batches: Floats,
    bars: int,
    strides: Floats,
    losses: Floats,
) -> None:
    """Add up each active network's error, and take a step after each batch that has a stride."""
    for place in range(len(active)):
        n = active[place]
        network = networks[n]
        for b in range(len(batches)):
            batch, size = batches[b], BATCH if b < len(batches) - 1 else bars - b * BATCH
            losses[place] += np.float64(_forward(network, batch, size, hidden, errors)) / bars
            if b < len(strides):
                _backward(network, batch, size, hidden, errors, decay, gradient)
                _adam(flat_networks[n], flat_gradient, moments[n, 0], moments[n, 1], strides[b])
