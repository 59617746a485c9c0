"""Adam for small networks with one tanh layer.

A network is a matrix with a row for each hidden unit: its input weights, its bias, then its output weight.
One more row holds the output's bias, in its last place. Data has a row for each input, then a row of ones,
then the target, so that every inner loop runs along the bars and vectorises.
"""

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
def _forward(network: Floats, batch: Floats, bars: int, hidden: Floats, errors: Floats) -> float:
    """Fill in the activations and errors of a batch's first bars, and return their squared error."""
    units, inputs = network.shape[0] - 1, network.shape[1] - 2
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
    return float(total)


@jit(inline="always")
def _backward(
    network: Floats, batch: Floats, bars: int, hidden: Floats, errors: Floats, decay: Any, gradient: Floats
) -> None:
    """Fill in the gradient of half the mean squared error, plus the weight decay. It overwrites `hidden`."""
    units, inputs = network.shape[0] - 1, network.shape[1] - 2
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
def _adam(weights: Floats, slopes: Floats, means: Floats, squares: Floats, rate: float, steps: int) -> None:
    stride = f32(rate * np.sqrt(1 - SQUARE_MEMORY**steps) / (1 - MEAN_MEMORY**steps))
    for w in range(len(weights)):
        means[w] += f32(1 - MEAN_MEMORY) * (slopes[w] - means[w])
        squares[w] += f32(1 - SQUARE_MEMORY) * (slopes[w] * slopes[w] - squares[w])
        weights[w] -= stride * means[w] / (np.sqrt(squares[w]) + f32(1e-8))


def train_epoch(
    networks: Floats,
    moments: Floats,
    active: Ints,
    data: Floats,
    order: Ints,
    held: Ints,
    epoch: int,
    rate: float,
    decay: float,
) -> Floats:
    """Train the active networks in place on the bars in `order`.

    Return each one's mean squared error on those bars as it went, and on the `held` bars afterwards.
    """
    losses = np.zeros((2, len(active)))
    hidden, errors = np.empty((networks.shape[1], BATCH), f32), np.empty(BATCH, f32)
    gradient = np.zeros(networks.shape[1:], f32)
    batches = np.empty((-(-max(len(order), len(held)) // BATCH), data.shape[1], BATCH), f32)
    flat = gradient.ravel(), networks.reshape(len(networks), -1)
    _train(
        networks,
        moments,
        active,
        data,
        order,
        held,
        epoch,
        rate,
        decay,
        losses,
        batches,
        hidden,
        errors,
        gradient,
        *flat,
    )
    return losses


@jit(fastmath=FAST, allocates=False)
def _train(
    networks: Floats,
    moments: Floats,
    active: Ints,
    data: Floats,
    order: Ints,
    held: Ints,
    epoch: int,
    rate: float,
    decay: float,
    losses: Floats,
    batches: Floats,
    hidden: Floats,
    errors: Floats,
    gradient: Floats,
    flat_gradient: Floats,
    flat_networks: Floats,
) -> None:
    for part in range(2):
        bars = held if part else order
        for place in range(len(bars)):
            bar, b, k = bars[place], place // BATCH, place % BATCH
            for c in range(data.shape[1]):
                batches[b, c, k] = data[bar, c]
        count = -(-len(bars) // BATCH)
        for place in range(len(active)):
            n = active[place]
            for b in range(count):
                size = BATCH if b < count - 1 else len(bars) - b * BATCH
                losses[part, place] += _forward(networks[n], batches[b], size, hidden, errors) / len(bars)
                if part == 0:
                    _backward(networks[n], batches[b], size, hidden, errors, f32(decay), gradient)
                    steps = epoch * count + b + 1
                    _adam(flat_networks[n], flat_gradient, moments[n, 0], moments[n, 1], rate, steps)
