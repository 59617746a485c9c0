"""From closes to the probability of each regime, and from those to an expert."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, InstanceOf

from components.regimes.classifiers import (
    HIDDEN,
    Classifier,
    ClassifierName,
    SoftmaxNetwork,
    features,
    pretrained,
    trained,
)
from components.regimes.cycle import REGIMES, cycle_at_each_bar
from ensemble import Component, EnsembleError, Markets, Past

REGIME_SIGNALS = {
    "cyclic": 0.0,
    "up_retracing": 0.5,
    "up_strong": 1.0,
    "down_retracing": -0.5,
    "down_strong": -1.0,
}


def classify_regime(close: ArrayLike, classifier: ClassifierName = "softmax") -> pd.DataFrame:
    """The probability of each of the five regimes at each bar, from that bar and the 59 before it.

    The first 19 bars are NaN, as are blank closes and stretches without any movement.

    >>> bars = np.arange(100)
    >>> classify_regime(np.sin(2 * np.pi * bars / 20) + bars * 4 / 20).iloc[-1].idxmax()
    'up_strong'
    """
    return probabilities(trained(classifier), _as_series(close))


def dominant_period(close: ArrayLike) -> pd.Series:
    """The period of the dominant cycle at each bar, from 10 to 50 bars.

    >>> dominant_period(np.sin(2 * np.pi * np.arange(100) / 20)).tail(1).round().tolist()
    [20.0]
    """
    series = _as_series(close)
    return pd.Series(cycle_at_each_bar(series.to_numpy()).period, series.index, name="period")


def probabilities(classifier: Classifier, close: pd.Series) -> pd.DataFrame:
    """(bars, regimes): what the classifier makes of each bar."""
    rows = features(cycle_at_each_bar(close.to_numpy(float)))
    return pd.DataFrame(classifier.probabilities(rows), close.index, REGIMES)


def _as_series(close: ArrayLike) -> pd.Series:
    try:
        return pd.Series(close, dtype=float)
    except (TypeError, ValueError) as error:
        raise EnsembleError(f"close must be one series of numbers, such as bars['close']: {error}") from None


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
    """The market's regime: 1 in a strong uptrend, 0.5 in a retracing one, 0 in a cycle, and so on to -1.

    >>> from ensemble.testing import markets_of
    >>> bars = np.arange(100)
    >>> markets = markets_of(stocks=np.sin(2 * np.pi * bars / 20) - 1.333 * bars / 20)
    >>> MarketMode(measure="likeliest").compute(markets).tail(2).tolist()
    [-0.5, -0.5]
    """

    classifier: ClassifierName = "softmax"
    """The softmax network, or naive Bayes on the same measurements."""

    def compute(self, markets: Markets) -> pd.Series:
        """From the last 60 closes. NaN for the first 19, and where the market has not moved."""
        return self._mode(trained(self.classifier), markets)


class PretrainedMarketMode(_Mode):
    """The market's regime, from a network that first studies the training window's bars without labels.

    >>> from ensemble.testing import generated_markets, past_of
    >>> PretrainedMarketMode(layers=(8,)).fit(past_of(generated_markets())).describe().partition(",")[0]
    'softmax network on 8 pre-trained units'
    """

    layers: tuple[Annotated[int, Field(ge=2, le=64)], ...] = Field((HIDDEN,), min_length=1, max_length=4)
    """The units in each of the stacked restricted Boltzmann machines that become the hidden layers."""

    def fit(self, past: Past) -> Component:
        """Pre-train on the window's closes, then learn the regimes from ideal markets."""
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
