"""A committee of small networks, and the restricted Boltzmann machines that may start them off."""

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.core.plain import plain
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.network_training import Adam, maximise_sharpe
from ensemble.learners.rows import PooledRows, purged_end

POOLED_START = 0.25
"""The size of a pooled network's starting weights, beside Glorot's: it begins as a nearly linear model."""
RBM_BATCH, RBM_RATE, RBM_MOMENTUM, RBM_DECAY = 100, 0.02, 0.5, 1e-3


class NeuralNetwork(Learner):
    """The average of several networks with one tanh layer, each stopped early on the end of the window.

    Pooled, they are trained on the Sharpe ratio of the whole portfolio after costs. They then take `epochs`
    steps from a small start, which keeps them smooth: a few held-out years would stop them by luck.

    >>> x = np.random.default_rng(0).normal(size=(1000, 2))
    >>> model = NeuralNetwork(hidden=6, restarts=2).fit(x, x[:, 0] * x[:, 1])  # a signal and its gate
    >>> np.sign(model.predict(np.array([[1.0, 1.0], [1.0, -1.0]]))).tolist()
    [1.0, -1.0]
    """

    hidden: Annotated[int, Field(ge=1, le=1000)] = 10
    """Units in the hidden layer. Allow about ten bars for each weight."""
    restarts: Annotated[int, Field(ge=1, le=100)] = 10
    """Networks to average, as any one depends on its starting weights."""
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 200
    """The most passes over the window."""
    patience: Annotated[int, Field(ge=1, le=10_000)] = 10
    """Passes without a better error on the window's last fifth, after which a network stops."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.003
    """The size of Adam's steps."""
    weight_decay: Annotated[float, Field(ge=0, le=10)] = 0.001
    """The penalty on squared weights, beside the mean squared error. More gives a smoother signal."""
    pretrain: bool = False
    """Start the hidden layer from a restricted Boltzmann machine, trained on the inputs alone."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Train each network from its own random start. Its output is `tanh(x @ W + b) @ v + c`."""
        trained, held = purged_end(len(y), self.context.horizon)
        rng = np.random.default_rng(self.context.seed)
        networks, details = self._random_networks(x.shape[1], rng), {}
        if self.pretrain:
            [(weights, biases)] = pretrain(x[trained], [self.hidden], self.context.seed)
            # A little of each random start stays, so that the restarts still differ.
            networks[:, :-1, :-1] = np.vstack([weights, biases]).T + 0.1 * networks[:, :-1, :-1]
            details["rbm_weights"] = _rounded(weights)

        validation = np.full(len(y), np.nan)
        if self.context.pool:
            shown, losses = networks[0], self._train_on_sharpe(networks, self.context.pool, x, y)
        else:
            data = np.ascontiguousarray(np.column_stack([x, np.ones(len(y)), y]), np.float32)
            errors, losses = self._train_on_error(networks, data, trained, held, rng)
            shown, validation[held] = networks[np.argmin(errors)], _average(networks, x[held])
        details["weights"] = _rounded(shown[:-1, :-2].T)
        details |= {"parameters": self.hidden * (x.shape[1] + 2) + 1, "losses": _rounded(losses)}
        return Fitted(partial(_average, networks), details, validation)

    def _random_networks(self, inputs: int, rng: np.random.Generator) -> Floats:
        """Glorot's uniform starting weights, laid out as in `network_training`."""
        networks = rng.uniform(-1, 1, (self.restarts, self.hidden + 1, inputs + 2))
        networks[:, :, :-1] *= np.sqrt(6 / (inputs + self.hidden))
        networks[:, :, -1] *= np.sqrt(6 / (self.hidden + 1))
        return networks.astype(np.float32)

    def _train_on_sharpe(self, networks: Floats, pool: PooledRows, x: Floats, y: Floats) -> Floats:
        """Train the networks in place, and give their loss at each step: minus the mean Sharpe ratio."""
        networks *= POOLED_START
        ratios = maximise_sharpe(networks, pool, x, y, self.epochs, self.learning_rate, self.weight_decay)
        if not np.isfinite(networks).all():
            raise FitFailure("the network's weights are not finite")
        # The ratio leaves a network's size open, so each is given an equal voice.
        x = np.asfortranarray(x, np.float32)
        for network in networks:
            network[:, -1] /= np.sqrt(np.mean(_average(network[None], x) ** 2)) or 1.0
        return -ratios

    def _train_on_error(
        self, best: Floats, data: Floats, trained: slice, held: slice, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Leave each network at its best epoch. Give its held-out error there, and the loss by epoch."""
        networks, errors, best_epochs = best.copy(), np.full(self.restarts, np.inf), np.zeros(self.restarts)
        adam = Adam(networks, data, self.learning_rate, self.weight_decay)
        bars, active = np.arange(len(data)), np.arange(self.restarts)
        losses = np.empty((self.epochs, self.restarts))
        for epoch in range(self.epochs):
            # A network that has stopped keeps its last loss, so that the mean does not jump.
            losses[epoch] = losses[epoch - 1]
            losses[epoch, active] = adam.train(active, rng.permutation(bars[trained]))
            latest = adam.errors(active, bars[held])
            is_better = latest < errors[active]
            improved = active[is_better]
            best[improved] = networks[improved]
            errors[improved], best_epochs[improved] = latest[is_better], epoch
            active = active[epoch - best_epochs[active] < self.patience]
            if not len(active):
                break
        if not np.isfinite(errors).all():
            raise FitFailure("the network's error is not finite")
        return errors, losses[: epoch + 1].mean(axis=1)


@plain
def _average(networks: Floats, x: Floats) -> Floats:
    total, columns = np.zeros(len(x)), np.ascontiguousarray(x.T, np.float32)
    for network in networks:
        hidden = np.tanh(np.einsum("uc,ck->uk", network[:-1, :-2], columns) + network[:-1, -2:-1])
        total += np.einsum("u,uk->k", network[:-1, -1], hidden) + network[-1, -1]
    return total / len(networks)


def _rounded(values: Floats) -> Any:
    return values.astype(float).round(4).tolist()


def pretrain(x: Floats, sizes: Sequence[int], seed: int, epochs: int = 20) -> list[tuple[Floats, Floats]]:
    """Weights and biases for a stack of layers, each of which computes `tanh(inputs @ weights + biases)`.

    Each layer is a restricted Boltzmann machine, trained without labels on the outputs of the one below.
    `x` (rows, inputs) is standardised, so the first machine has Gaussian visible units. All other units take
    the values -1 and 1, whose mean given the other layer is exactly that tanh.

    >>> x = np.random.default_rng(0).normal(size=(300, 6))
    >>> [weights.shape for weights, biases in pretrain(x, sizes=[4, 2], seed=0)]
    [(6, 4), (4, 2)]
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
    rate = RBM_RATE * min(1.0, 32 / size)
    for _ in range(epochs):
        shuffled = x[rng.permutation(len(x))]
        for visible in np.array_split(shuffled, ceil(len(x) / RBM_BATCH)):
            hidden = np.tanh(visible @ weights + biases)
            states = np.sign(hidden - rng.uniform(-1, 1, hidden.shape))
            activation = states @ weights.T + visible_biases
            reconstruction = activation if gaussian else np.tanh(activation)
            hidden_again = np.tanh(reconstruction @ weights + biases)
            gradient = (visible.T @ hidden - reconstruction.T @ hidden_again) / len(visible)
            velocity = RBM_MOMENTUM * velocity + gradient - RBM_DECAY * weights
            weights += rate * velocity
            biases += rate * (hidden - hidden_again).mean(axis=0)
            visible_biases += rate * (visible - reconstruction).mean(axis=0)
    if not np.isfinite(weights).all():
        raise FitFailure("RBM pre-training diverged")
    return weights, biases
