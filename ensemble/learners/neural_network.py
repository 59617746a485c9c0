"""A committee of small networks."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.learners.backpropagation import Adam
from ensemble.learners.base import Learner
from ensemble.learners.pooled_rows import PooledRows
from ensemble.learners.rbm import pretrain
from ensemble.learners.sharpe_training import maximise_sharpe
from ensemble.learners.splits import purged_end

POOLED_START = 0.25
"""The size of a pooled network's starting weights, beside Glorot's: it begins as a nearly linear model."""


@dataclass(frozen=True, eq=False)
class Committee:
    """The average of several fitted networks, laid out as in `backpropagation`."""

    networks: Floats
    validation: Floats
    details: dict[str, Any]

    def predict(self, x: Floats) -> Floats:
        return _average(self.networks, x)


def _average(networks: Floats, x: Floats) -> Floats:
    total, columns = np.zeros(len(x)), np.array(x.T, np.float32, order="C")
    for network in networks:
        hidden = np.tanh(np.einsum("uc,ck->uk", network[:-1, :-2], columns) + network[:-1, -2:-1])
        total += np.einsum("u,uk->k", network[:-1, -1], hidden) + network[-1, -1]
    return total / len(networks)


class NeuralNetwork(Learner):
    """The average of several networks with one tanh layer, each stopped early on the end of the window.

    Pooled, they are trained on the Sharpe ratio of the whole portfolio after costs. They then take `epochs`
    steps from a small start, which keeps them smooth: a few held-out years would stop them by luck.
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

    def fit(self, x: Floats, y: Floats) -> Committee:
        trained, held = purged_end(len(y), self.context.horizon)
        rng = np.random.default_rng(self.context.seed)
        networks, details = self._random_networks(x.shape[1], rng), {}
        if self.pretrain:
            [(weights, biases)] = pretrain(x[trained], [self.hidden], self.context.seed)
            # A little of each random start stays, so that the restarts still differ.
            networks[:, :-1, :-1] = np.vstack([weights, biases]).T + 0.1 * networks[:, :-1, :-1]
            details["rbm_weights"] = _rounded(weights)
        if self.context.pool:
            return self._fit_sharpe(self.context.pool, networks * POOLED_START, x, y, details)
        data = np.ascontiguousarray(np.column_stack([x, np.ones(len(y)), y]), np.float32)
        networks, scores, losses = self._train(networks, data, trained, held, rng)
        if not np.isfinite(scores).all():
            raise FitFailure("the network's error is not finite")

        validation = np.full(len(y), np.nan)
        validation[held] = _average(networks, x[held])
        return Committee(networks, validation, details | self._details(networks[np.argmin(scores)], losses))

    def _fit_sharpe(
        self, pool: PooledRows, networks: Floats, x: Floats, y: Floats, details: dict[str, Any]
    ) -> Committee:
        ratios = maximise_sharpe(networks, pool, x, y, self.epochs, self.learning_rate, self.weight_decay)
        if not np.isfinite(networks).all():
            raise FitFailure("the network's weights are not finite")
        # The ratio leaves a network's size open, so each is given an equal voice.
        for network in networks:
            network[:, -1] /= np.sqrt(np.mean(_average(network[None], x) ** 2)) or 1.0
        return Committee(networks, np.full(len(y), np.nan), details | self._details(networks[0], -ratios))

    def _details(self, network: Floats, losses: Floats) -> dict[str, Any]:
        weights = network[:-1, :-2].T
        parameters = self.hidden * (len(weights) + 2) + 1
        return {"weights": _rounded(weights), "parameters": parameters, "losses": _rounded(losses)}

    def _random_networks(self, inputs: int, rng: np.random.Generator) -> Floats:
        """Glorot's uniform starting weights."""
        networks = rng.uniform(-1, 1, (self.restarts, self.hidden + 1, inputs + 2))
        networks[:, :, :-1] *= np.sqrt(6 / (inputs + self.hidden))
        networks[:, :, -1] *= np.sqrt(6 / (self.hidden + 1))
        return networks.astype(np.float32)

    def _train(
        self, networks: Floats, data: Floats, trained: slice, held: slice, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Each network at its best epoch, its held-out error there, and the mean training error by epoch."""
        best, scores, best_epochs = networks.copy(), np.full(self.restarts, np.inf), np.zeros(self.restarts)
        adam = Adam(networks, data, self.learning_rate, self.weight_decay)
        bars, active = np.arange(len(data)), np.arange(self.restarts)
        losses, held_batches = np.empty((self.epochs, self.restarts)), adam.batches(bars[held])
        for epoch in range(self.epochs):
            seen = adam.train(active, rng.permutation(bars[trained]))
            unseen = adam.errors(active, held_batches, held.stop - held.start)
            # A network that has stopped keeps its last error, so that the mean does not jump.
            losses[epoch] = losses[epoch - 1]
            losses[epoch, active] = seen
            better = unseen < scores[active]
            improved = active[better]
            best[improved], scores[improved], best_epochs[improved] = (
                networks[improved],
                unseen[better],
                epoch,
            )
            active = active[epoch - best_epochs[active] < self.patience]
            if not len(active):
                break
        return best, scores, losses[: epoch + 1].mean(axis=1)


def _rounded(values: Floats) -> Any:
    return values.astype(float).round(4).tolist()
