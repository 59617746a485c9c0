"""Training small networks with one tanh layer: on the squared error, or on a portfolio's Sharpe ratio.

A network is a matrix with a row for each hidden unit: its input weights, its bias, then its output weight.
One more row holds the output's bias, in its last place. So several are (networks, units + 1, inputs + 2).

In the compiled loops, a batch has a row for each input, then a row of ones, then the target, so that every
inner loop runs along the bars and vectorises.
"""

from functools import partial
from math import ceil, sqrt
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats, Ints, copy_transposed
from ensemble.core.jit import jit
from ensemble.learners.rows import PooledRows
from ensemble.learners.sharpe_objective import SharpeObjective

f32 = np.float32

BATCH = 200
MEAN_MEMORY, SQUARE_MEMORY = 0.9, 0.999
"""How much of its running mean of the gradient, and of its square, Adam keeps at each step."""
SHARPE_SQUARE_MEMORY = 0.99
"""The latter when training on a Sharpe ratio, which takes only tens of steps."""
FAST = {"contract", "reassoc", "nsz", "arcp"}


class Adam:
    """Trains networks in place by Kingma and Ba's method, on half the mean squared error plus weight decay.

    `data` is (bars, inputs + 2) in single precision: the inputs, a column of ones, and the target. Methods
    take the numbers of the `active` networks, so that one that has stopped costs nothing.
    """

    def __init__(self, networks: Floats, data: Floats, rate: float, decay: float) -> None:
        self.rate, self.steps = rate, 0
        gradient = np.zeros(networks.shape[1:], f32)
        moments = np.zeros((len(networks), 2, gradient.size), f32)
        batches = np.empty((ceil(len(data) / BATCH), data.shape[1], BATCH), f32)
        scratch = batches, np.empty((networks.shape[1], BATCH), f32), np.empty(BATCH, f32)
        flat = networks.reshape(len(networks), -1), gradient.ravel()
        self._pass = partial(_pass, networks, gradient, *flat, moments, *scratch, data, f32(decay))

    def train(self, active: Ints, bars: Ints) -> Floats:
        """One epoch over the bars, in their order. Return each active network's mean squared error in it."""
        strides, losses = np.empty(ceil(len(bars) / BATCH), f32), np.zeros(len(active))
        for batch in range(len(strides)):
            self.steps += 1
            strides[batch] = self.rate * sqrt(1 - SQUARE_MEMORY**self.steps) / (1 - MEAN_MEMORY**self.steps)
        self._pass(active, bars, strides, losses)
        return losses

    def errors(self, active: Ints, bars: Ints) -> Floats:
        """Each active network's mean squared error on these bars."""
        losses = np.zeros(len(active))
        self._pass(active, bars, np.empty(0, f32), losses)
        return losses


@jit(fastmath=FAST)
def _pass(
    networks: Floats,
    gradient: Floats,
    flat_networks: Floats,
    flat_gradient: Floats,
    moments: Floats,
    batches: Floats,
    hidden: Floats,
    errors: Floats,
    data: Floats,
    decay: Any,
    active: Ints,
    bars: Ints,
    strides: Floats,
    losses: Floats,
) -> None:
    """Add up each active network's error, and take a step after each batch that has a stride."""
    (_, columns), total = data.shape, len(bars)
    for place in range(total):
        bar, b, k = bars[place], place // BATCH, place % BATCH
        for c in range(columns):
            batches[b, c, k] = data[bar, c]
    count = (total + BATCH - 1) // BATCH
    for place in range(len(active)):
        n = active[place]
        network = networks[n]
        for b in range(count):
            batch, size = batches[b], BATCH if b < count - 1 else total - b * BATCH
            losses[place] += np.float64(_forward(network, batch, size, hidden, errors)) / total
            if b < len(strides):
                _backward(network, batch, size, hidden, errors, decay, gradient)
                _adam(flat_networks[n], flat_gradient, moments[n, 0], moments[n, 1], strides[b])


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


def maximise_sharpe(
    networks: Floats, pool: PooledRows, x: Floats, y: Floats, steps: int, rate: float, decay: float
) -> Floats:
    """Train the networks in place, and give their mean Sharpe ratio at each step.

    Steps are scaled as in Adam, but by one figure for a whole layer. Adam's own scaling would move the
    weights with the weakest evidence as fast as the rest, which on returns means fitting noise.
    """
    count, units = len(networks), networks.shape[1] - 1
    columns = np.ones((x.shape[1] + 1, len(x)), f32)  # The last is for the bias.
    copy_transposed(x, columns[:-1])
    layers = [networks[:, :-1, :-1].copy(), networks[:, None, :-1, -1].copy()]
    means, squares = [np.zeros_like(layer) for layer in layers], np.zeros((2, count, 1, 1), f32)
    objective, history = SharpeObjective(pool, y), np.empty(steps)
    hidden = np.empty((count, units, len(x)), f32)
    all_units = hidden.reshape(count * units, -1)
    positions = np.empty((count, len(x)), f32)
    by_outgoing = np.empty((count, 1, units), f32)
    for step in range(1, steps + 1):
        incoming, outgoing = layers
        np.matmul(incoming.reshape(count * units, -1), columns, out=all_units)
        _activate(hidden, outgoing, positions)
        ratios, by_position = objective(positions)
        history[step - 1] = ratios.mean()

        _pass_back(hidden, by_position, by_outgoing)
        by_incoming = (all_units @ columns.T).reshape(incoming.shape)
        gradients = (by_incoming * outgoing.transpose(0, 2, 1), by_outgoing)
        for layer, gradient, mean, square in zip(layers, gradients, means, squares, strict=True):
            mean += (1 - MEAN_MEMORY) * (gradient - mean)
            square += (1 - SHARPE_SQUARE_MEMORY) * ((gradient**2).mean(axis=(1, 2), keepdims=True) - square)
            usual = np.sqrt(square / (1 - SHARPE_SQUARE_MEMORY**step)) + 1e-12
            layer += rate * (mean / (1 - MEAN_MEMORY**step) / usual - decay * layer)
    networks[:, :-1, :-1], networks[:, :-1, -1], networks[:, -1] = layers[0], layers[1][:, 0], 0.0
    return history


@jit(fastmath=FAST)
def _activate(hidden: Floats, outgoing: Floats, positions: Floats) -> None:
    """Turn the sums in `hidden` (networks, units, rows) into activations, and fill in the positions."""
    for network in range(len(hidden)):
        outputs = positions[network]
        for row in range(len(outputs)):
            outputs[row] = 0
        for unit in range(hidden.shape[1]):
            values, weight = hidden[network, unit], outgoing[network, 0, unit]
            for row in range(len(values)):
                activation = _tanh(values[row])
                values[row] = activation
                outputs[row] += weight * activation


@jit(fastmath=FAST)
def _pass_back(hidden: Floats, by_position: Floats, by_outgoing: Floats) -> None:
    """Fill in the outgoing weights' gradient. Each activation becomes its slope, times its position's."""
    for network in range(len(hidden)):
        slopes = by_position[network]
        for unit in range(hidden.shape[1]):
            values, total = hidden[network, unit], f32(0)
            for row in range(len(values)):
                activation = values[row]
                total += slopes[row] * activation
                values[row] = slopes[row] * (f32(1) - activation * activation)
            by_outgoing[network, 0, unit] = total
