"""The classifiers of regimes: what they see of a bar, what they learn from, and how often they are wrong."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise, product
from typing import Literal

import numpy as np
import pandas as pd

from components.regimes.cycle import (
    BATCH,
    LONGEST_PERIOD,
    REGIMES,
    RISE_PER_CYCLE,
    SPANS,
    Cycle,
    Labels,
    cycle_at_each_bar,
    cycle_at_last_bar,
    ideal_markets,
)
from ensemble import EnsembleError, FitFailure, Floats
from ensemble.learners import pretrain

EXAMPLES_PER_SPAN = (3000, 3000, 3000, 3000, 12_000)
MOST_NOISE = 0.7
# Far from the small numbers that people choose, so that their test markets are never the training ones.
TRAINING_SEED = 1 << 40

Layer = tuple[Floats, Floats]
"""Weights, with a row for each input, and biases."""

HIDDEN = 12
RATE, MOMENTUM, MINIBATCH = 0.1, 0.9, 200
MOST_EPOCHS, PATIENCE, HELD_OUT = 60, 6, 0.2
FEWEST_REAL_BARS = 50

GRADES = ("correct", "acceptable", "dubious", "completely wrong", "other")
LADDER = sorted(REGIMES, key=RISE_PER_CYCLE.__getitem__)
EARLIER_BARS = 4


def features(cycle: Cycle) -> Floats:
    """(bars, 6): the inputs of a classifier. They are bounded, as real markets stray far from ideal ones."""
    return np.column_stack(
        [
            4 * np.tanh(cycle.rise / 4),
            np.log(np.clip(cycle.noise, 0.002, MOST_NOISE)) / 1.5 + 1.7,
            4 * cycle.period / LONGEST_PERIOD - 2.4,
            np.minimum(2 * cycle.period / cycle.span, 4) - 1.5,
            np.sin(cycle.phase),
            np.cos(cycle.phase),
        ]
    )


@cache
def training_set() -> tuple[Floats, Labels]:
    """Features and regimes of ideal markets, from clean to very noisy, in random order."""
    random = np.random.default_rng(TRAINING_SEED)
    rows, regimes = [], []
    for span, count in zip(SPANS, EXAMPLES_PER_SPAN, strict=True):
        markets = ideal_markets(count, span, MOST_NOISE * random.random(count) ** 2, TRAINING_SEED + span)
        rows.append(features(cycle_at_last_bar(markets.closes)))
        regimes.append(markets.regimes)
    order = random.permutation(sum(EXAMPLES_PER_SPAN))
    return np.vstack(rows)[order], np.concatenate(regimes)[order]


@dataclass(frozen=True, eq=False)
class SoftmaxNetwork:
    """Tanh layers under a softmax over the regimes. `trained("softmax")` gives the usual one."""

    layers: Sequence[Layer]
    epochs: int
    """The passes over the examples after which it did best on the held-out ones."""

    @classmethod
    def train(
        cls, x: Floats, regimes: Labels, start: Sequence[Layer] = (), seed: int = 0
    ) -> "SoftmaxNetwork":
        """Descend the cross-entropy with momentum, until it stops falling on held-out examples.

        `start` gives pre-trained hidden layers. Without it there is one, of random weights.
        """
        random = np.random.default_rng(seed)
        layers = list(deepcopy(start))
        sizes = [len(start[-1][1])] if start else [x.shape[1], HIDDEN]
        for inputs, units in pairwise([*sizes, len(REGIMES)]):
            layers.append((random.normal(0, inputs**-0.5, (inputs, units)), np.zeros(units)))
        parts = list(chain.from_iterable(layers))
        velocities = [np.zeros_like(part) for part in parts]
        held, targets = int(HELD_OUT * len(x)), np.eye(len(REGIMES))[regimes]
        best, least = cls(deepcopy(layers), 0), np.inf
        for epoch in range(1, MOST_EPOCHS + 1):
            order = held + random.permutation(len(x) - held)
            for rows in np.split(order, range(MINIBATCH, len(order), MINIBATCH)):
                gradients = _gradients(layers, x.take(rows, axis=0), targets.take(rows, axis=0))
                for part, velocity, gradient in zip(parts, velocities, gradients, strict=True):
                    velocity *= MOMENTUM
                    velocity -= RATE * gradient
                    part += velocity
            probabilities = _activations(layers, x[:held])[-1]
            loss = -np.log(probabilities[targets[:held] > 0] + 1e-12).mean()
            if loss < least:
                best, least = cls(deepcopy(layers), epoch), loss
            elif epoch - best.epochs >= PATIENCE:
                break
        return best

    def probabilities(self, x: Floats) -> Floats:
        """(bars, regimes) from `features` (bars, 6), in the order of `REGIMES`."""
        batches = np.pad(x, ((0, -len(x) % BATCH), (0, 0))).reshape(-1, BATCH, x.shape[1])
        return _activations(self.layers, batches)[-1].reshape(-1, len(REGIMES))[: len(x)]


@dataclass(frozen=True, eq=False)
class NaiveBayes:
    """Gaussian naive Bayes, with every regime equally likely beforehand."""

    means: Floats
    deviations: Floats

    @classmethod
    def train(cls, x: Floats, regimes: Labels) -> "NaiveBayes":
        """Fit the mean and the deviation of each feature in each regime."""
        groups = [x[regimes == regime] for regime in range(len(REGIMES))]
        means = np.array([group.mean(axis=0) for group in groups])
        deviations = np.array([group.std(axis=0) for group in groups])
        return cls(means, deviations)

    def probabilities(self, x: Floats) -> Floats:
        """(bars, regimes) from `features` (bars, 6), in the order of `REGIMES`."""
        distances = (x[:, None] - self.means) / self.deviations
        return _softmax(-(distances**2 / 2 + np.log(self.deviations)).sum(axis=-1))


Classifier = SoftmaxNetwork | NaiveBayes
ClassifierName = Literal["softmax", "bayes"]


@cache
def trained(name: ClassifierName) -> Classifier:
    """A classifier trained on ideal markets alone. It is the same in every process.

    >>> markets = ideal_markets(5, noise=0.1)
    >>> chances = trained("bayes").probabilities(features(cycle_at_last_bar(markets.closes)))
    >>> chances.argmax(axis=1).tolist() == markets.regimes.tolist()
    True
    """
    if name not in ("softmax", "bayes"):
        raise EnsembleError(f"unknown classifier '{name}'. Choose from: softmax, bayes.")
    return (SoftmaxNetwork if name == "softmax" else NaiveBayes).train(*training_set())


def pretrained(close: pd.Series, sizes: tuple[int, ...], seed: int) -> SoftmaxNetwork:
    """A network whose hidden layers start as restricted Boltzmann machines of these unlabelled bars."""
    rows = features(cycle_at_each_bar(close.to_numpy(float)))
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < FEWEST_REAL_BARS:
        raise FitFailure(f"pre-training needs {FEWEST_REAL_BARS} measurable bars, and there are {len(rows)}")
    # The machines want standardised inputs. A feature that hardly varies here is not blown up to match.
    mean, deviation = rows.mean(axis=0), np.maximum(rows.std(axis=0), 0.5)
    (weights, biases), *upper = pretrain((rows - mean) / deviation, sizes, seed)
    first = weights / deviation[:, None], biases - (mean / deviation) @ weights
    return SoftmaxNetwork.train(*training_set(), start=[first, *upper], seed=seed)


def grade(true: str, predicted: str) -> str:
    """How bad it is to take one regime for another.

    >>> grade("up_strong", "up_retracing"), grade("up_retracing", "down_strong")
    ('acceptable', 'dubious')
    """
    steps = abs(LADDER.index(true) - LADDER.index(predicted))
    if steps <= 1:
        return "acceptable" if steps else "correct"
    if steps == len(LADDER) - 1:
        return "completely wrong"
    return "dubious" if true.endswith("retracing") else "other"


def graded_errors(true: Labels, predicted: Labels) -> pd.Series:
    """The percentage of predictions that earn each grade."""
    grades = np.array([GRADES.index(grade(*pair)) for pair in product(REGIMES, repeat=2)])
    counts = np.bincount(grades.reshape(len(REGIMES), -1)[true, predicted], minlength=len(GRADES))
    return pd.Series(100 * counts / len(true), GRADES)


def error_table(
    classifier: Classifier, count: int = 50_000, noise: float = 0.0, seed: int = 0
) -> pd.DataFrame:
    """Graded errors on fresh ideal markets: at the last bar, and at a random one of the four before it.

    >>> error_table(trained("bayes"), count=1000).loc["last bar", "correct"].item()
    100.0
    """
    markets = ideal_markets(count, SPANS[-1] + EARLIER_BARS, noise, seed)
    back = np.random.default_rng([seed, 1]).integers(1, EARLIER_BARS + 1, (count, 1))
    earlier = np.take_along_axis(markets.closes, EARLIER_BARS - back + np.arange(SPANS[-1]), axis=1)
    rows = {}
    for bar, closes in {"last bar": markets.closes, "earlier bar": earlier}.items():
        predicted = classifier.probabilities(features(cycle_at_last_bar(closes))).argmax(axis=1)
        rows[bar] = graded_errors(markets.regimes, predicted)
    return pd.DataFrame(rows).T


def _softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _activations(layers: Sequence[Layer], x: Floats) -> list[Floats]:
    """The inputs, each hidden layer's outputs, and the probabilities."""
    signals = [x]
    for weights, biases in layers[:-1]:
        signals.append(np.tanh(signals[-1] @ weights + biases))
    weights, biases = layers[-1]
    return [*signals, _softmax(signals[-1] @ weights + biases)]


def _gradients(layers: Sequence[Layer], x: Floats, targets: Floats) -> list[Floats]:
    """Of the mean cross-entropy, for each layer's weights and then its biases."""
    *signals, probabilities = _activations(layers, x)
    error = (probabilities - targets) / len(x)
    gradients: list[Floats] = []
    for (weights, _), signal in zip(reversed(layers), reversed(signals), strict=True):
        gradients[:0] = signal.T @ error, error.sum(axis=0)
        error = error @ weights.T * (1 - signal**2)
    return gradients
