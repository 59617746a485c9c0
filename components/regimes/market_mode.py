"""From closes to the probability of each regime, and from those to an expert."""

from functools import cache
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, InstanceOf

from components.regimes.classifiers import HIDDEN, NaiveBayes, SoftmaxNetwork, features, training_set
from components.regimes.cycle import cycle_at_each_bar
from components.regimes.ideal import REGIMES
from ensemble import Component, EnsembleError, FitFailure, Markets, Past
from ensemble.learners import pretrain

Classifier = SoftmaxNetwork | NaiveBayes
ClassifierName = Literal["softmax", "bayes"]
FEWEST_REAL_BARS = 50


def classify_regime(close: ArrayLike, classifier: ClassifierName = "softmax") -> pd.DataFrame:
    """The probability of each of the five regimes at each bar, from that bar and the 59 before it.

    The first 19 bars are NaN, as are blank closes and stretches without any movement.

    >>> bars = np.arange(100)
    >>> classify_regime(np.sin(2 * np.pi * bars / 20) + bars * 4 / 20).iloc[-1].idxmax()
    'up_strong'
    """
    return probabilities(trained(classifier), _as_series(close))


def dominant_period(close: ArrayLike) -> pd.Series:
    """The period of the dominant cycle at each bar, from 10 to 50 bars."""
    series = _as_series(close)
    return pd.Series(cycle_at_each_bar(series.to_numpy()).period, series.index, name="period")


def probabilities(classifier: Classifier, close: pd.Series) -> pd.DataFrame:
    """(bars, regimes): what the classifier makes of each bar."""
    rows = features(cycle_at_each_bar(close.to_numpy(float)))
    return pd.DataFrame(classifier.probabilities(rows), close.index, REGIMES)


@cache
def trained(name: ClassifierName) -> Classifier:
    """A classifier trained on ideal markets alone. It is the same in every process."""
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


def _as_series(close: ArrayLike) -> pd.Series:
    try:
        return pd.Series(close, dtype=float)
    except (TypeError, ValueError) as error:
        raise EnsembleError(f"close must be one series of numbers, such as bars['close']: {error}") from None


REGIME_SIGNALS = {
    "cyclic": 0.0,
    "up_retracing": 0.5,
    "up_strong": 1.0,
    "down_retracing": -0.5,
    "down_strong": -1.0,
}


class _Mode(Component):
    """The settings that the regime experts share."""

    regime_outputs = REGIME_SIGNALS

    measure: Literal["expected", "likeliest"] = "expected"
    """The regimes' signals weighted by their probabilities, or the signal of the likeliest one."""
    market: str | None = None
    """The market to classify; the traded one if left out."""

    def _mode(self, classifier: Classifier, markets: Markets) -> pd.Series:
        probability = probabilities(classifier, markets[self.market].close).to_numpy()
        signals = np.array([REGIME_SIGNALS[regime] for regime in REGIMES])
        expected = (probability * signals).sum(axis=1)
        likeliest = np.where(np.isnan(expected), np.nan, signals[probability.argmax(axis=1)])
        return pd.Series(expected if self.measure == "expected" else likeliest, markets.index)


class MarketMode(_Mode):
    """The market's regime: 1 in a strong uptrend, 0.5 in a retracing one, 0 in a cycle, and so on to -1."""

    classifier: ClassifierName = "softmax"
    """The softmax network, or naive Bayes on the same measurements."""

    def compute(self, markets: Markets) -> pd.Series:
        return self._mode(trained(self.classifier), markets)


class PretrainedMarketMode(_Mode):
    """The market's regime, from a network that first studies the training window's bars without labels."""

    layers: tuple[Annotated[int, Field(ge=2, le=64)], ...] = Field((HIDDEN,), min_length=1, max_length=4)
    """The units in each of the stacked restricted Boltzmann machines that become the hidden layers."""

    def fit(self, past: Past) -> Component:
        network = pretrained(past.markets[self.market].close, self.layers, past.seed)
        return _NetworkMode(network=network, measure=self.measure, market=self.market)


class _NetworkMode(_Mode):
    """The regime, from a network that was trained in one window."""

    network: InstanceOf[SoftmaxNetwork] = Field(exclude=True, repr=False)

    def compute(self, markets: Markets) -> pd.Series:
        return self._mode(self.network, markets)

    def describe(self) -> str:
        units = " and ".join(str(len(biases)) for _, biases in self.network.layers[:-1])
        return f"softmax network on {units} pre-trained units, best after {self.network.epochs} epochs"
