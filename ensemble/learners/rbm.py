"""Restricted Boltzmann machines, which learn a network's first layers without labels."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure

BATCH, RATE, MOMENTUM, DECAY = 100, 0.02, 0.5, 1e-3


def pretrain(x: Floats, sizes: Sequence[int], seed: int, epochs: int = 20) -> list[tuple[Floats, Floats]]:
    """Weights and biases for a stack of layers, each of which computes `tanh(inputs @ weights + biases)`.

    `x` is standardised, so the first machine has Gaussian visible units. All other units take the values
    -1 and 1, whose mean given the other layer is exactly that tanh.
    """
    rng = np.random.default_rng(seed)
    layers: list[tuple[Floats, Floats]] = []
    for size in sizes:
        weights, biases = _contrastive_divergence(x, size, epochs, rng, gaussian=not layers)
        layers.append((weights, biases))
        x = np.tanh(x @ weights + biases)
    return layers


def _contrastive_divergence(
    x: Floats, size: int, epochs: int, rng: np.random.Generator, gaussian: bool
) -> tuple[Floats, Floats]:
    """Train one machine, with one Gibbs step for each batch."""
    weights = rng.normal(0, 0.05, (x.shape[1], size))
    biases, visible_biases = np.zeros(size), x.mean(axis=0)
    velocity = np.zeros_like(weights)
    # Units that learn the same feature all correct the same error, so wide layers need shorter steps.
    rate = RATE * min(1.0, 32 / size)
    for _ in range(epochs):
        shuffled = x[rng.permutation(len(x))]
        for visible in np.array_split(shuffled, ceil(len(x) / BATCH)):
            hidden = np.tanh(visible @ weights + biases)
            states = np.sign(hidden - rng.uniform(-1, 1, hidden.shape))
            activation = states @ weights.T + visible_biases
            reconstruction = activation if gaussian else np.tanh(activation)
            hidden_again = np.tanh(reconstruction @ weights + biases)
            gradient = (visible.T @ hidden - reconstruction.T @ hidden_again) / len(visible)
            velocity = MOMENTUM * velocity + gradient - DECAY * weights
            weights += rate * velocity
            biases += rate * (hidden - hidden_again).mean(axis=0)
            visible_biases += rate * (visible - reconstruction).mean(axis=0)
    if not np.isfinite(weights).all():
        raise FitFailure("RBM pre-training diverged")
    return weights, biases
