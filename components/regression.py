"""Experts that regress the labels on their inputs in each window: on lags, or on an outside series.

Regression condenses many lags into one forecast, so that no model needs a column for each. Rates, exchange
rates and macro data must also pass a test of significance to be used.
"""

from collections.abc import Iterable, Mapping
from math import erfc, sqrt
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from components.combinations import Lag, Lagged, short_name
from components.indicators import RelativeVolume
from components.series import conviction, labelled_rows
from components.trend import Trend
from ensemble import Bars, Component, Count, FitFailure, Floats, Markets, Past

MOST_LAGS = 100
RIDGE = 0.1
"""A share of each input's variance. Neighbouring lags are alike, and would get large, opposite weights."""


class LagSampler(Component):
    """One forecast from an indicator at several lags, weighted in each window by ridge regression.

    >>> from ensemble.testing import generated_markets, past_of
    >>> bond_move = Trend(market="bonds", length=1, measure="change")
    >>> fitted = LagSampler(component=bond_move, lags=(0, 20)).fit(past_of(generated_markets("bonds")))
    >>> fitted.describe().partition("standardised: ")[2]
    '+1.00 x lag 0, -0.03 x lag 20.'
    """

    component: Component
    """The indicator."""
    lags: Annotated[tuple[Lag, ...], Field(min_length=1, max_length=MOST_LAGS)] = (0, 2, 5, 10, 20)
    """Bars back at which to sample it; 0 is the present bar."""

    def fit(self, past: Past) -> Component:
        """The `WeightedSum` of the samples that best predicts the labels."""
        return regress(past, _at_lags(self.component, self.lags), short_name(self.component))


class LaggedReturns(Component):
    """One forecast from the last few returns and the volume, weighted in each window by ridge regression.

    >>> from ensemble.testing import generated_markets, past_of
    >>> LaggedReturns(count=2).fit(past_of(generated_markets())).describe()
    'From the returns of traded, standardised: +0.73 x lag 0, +0.57 x lag 1.'
    """

    count: Annotated[int, Field(ge=1, le=MOST_LAGS)] = 5
    """How many one-bar returns to use, from the latest back; 5 days are the last week."""
    volume: bool = False
    """Use the latest volume too, relative to its average. The file must have it."""
    market: str | None = None
    """The market whose returns to use; the traded one if left out."""

    def fit(self, past: Past) -> Component:
        """The `WeightedSum` of the returns, each over its volatility, that best predicts the labels."""
        change = Trend(length=1, measure="change", market=self.market)
        inputs = _at_lags(change, range(self.count))
        if self.volume:
            inputs["volume"] = RelativeVolume(market=self.market)
        return regress(past, inputs, f"the returns of {past.markets[self.market].name}")


def _at_lags(component: Component, lags: Iterable[int]) -> dict[str, Component]:
    return {f"lag {lag}": Lagged(component=component, lag=lag) for lag in lags}


class _Finding(Component):
    """What a fit found, which it puts into words for the decision log."""

    description: str

    def describe(self) -> str:
        return self.description


class WeightedSum(_Finding):
    """A linear forecast from other components, in standard deviations of itself."""

    components: tuple[Component, ...]
    centres: tuple[float, ...]
    weights: tuple[float, ...]

    def compute(self, markets: Markets) -> pd.Series:
        """`sum((component - centre) * weight)`, where two standard deviations give 1."""
        # Term by term: a matrix product would differ in the last bit with the number of bars.
        terms = zip(markets.outputs(self.components), self.centres, self.weights, strict=True)
        total = sum((values - centre) * weight for values, centre, weight in terms)
        return conviction(pd.Series(total, markets.index, copy=False))


def regress(past: Past, inputs: Mapping[str, Component], subject: str) -> WeightedSum:
    """Ridge regression of the labels on the inputs. The intercept is the market's drift, and is left out.

    The inputs are standardised, and the weights solve `(x'x + RIDGE * rows * I) w = x'y`.
    """
    outputs = past.markets.outputs(list(inputs.values()))
    rows = labelled_rows(past, outputs)
    x, y = outputs.T[rows], past.labels.to_numpy()[rows]
    centres = x.mean(axis=0)
    scales = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)  # a constant input gets no weight
    x = (x - centres) / scales
    penalty = RIDGE * len(y) * np.eye(len(inputs))
    weights = np.linalg.solve(x.T @ x + penalty, x.T @ (y - y.mean()))
    if (spread := (x @ weights).std()) == 0:
        raise FitFailure(f"either {subject} or the labels never vary")
    terms = [f"{weight / spread:+.2f} x {name}" for name, weight in zip(inputs, weights, strict=True)]
    return WeightedSum(
        components=tuple(inputs.values()),
        centres=tuple(centres),
        weights=tuple(weights / scales / spread),
        description=f"From {subject}, standardised: {', '.join(terms)}.",
    )


class OutsideSeries(Component):
    """Follow or fade an outside series' change, but only in windows where it has led significantly.

    The test allows for overlapping labels (Hodrick's standard error) and for the number of series and
    lengths tried (Bonferroni's bound). Set `delay` on a market that is published late.

    >>> from ensemble.testing import generated_markets, past_of
    >>> OutsideSeries(market="rates").fit(past_of(generated_markets("rates"))).describe().partition(" has")[0]
    'Followed: the 5-bar change of rates'
    """

    market: str
    """The outside series, listed among the markets."""
    lengths: Annotated[tuple[Bars, ...], Field(min_length=1)] = (5, 20, 60)
    """Bars over which to take its change: a week, a month and a quarter. The most significant is used."""
    significance: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The accepted chance, in a window, of admitting any series when none leads."""
    tried: Count | None = None
    """How many outside series were tried; every related market of the study if left out."""

    def fit(self, past: Past) -> Component:
        """Test each length of change, and admit the one with the largest t statistic if it is significant."""
        evidence, failure = {}, FitFailure()
        for length in self.lengths:
            change = Trend(market=self.market, length=length, measure="change")
            try:
                evidence[change] = _hodrick_test(past, past.markets.output(change).to_numpy())
            except FitFailure as too_little:
                failure = too_little
        if not evidence:
            raise failure
        best = max(evidence, key=lambda change: abs(evidence[change][0]))
        t, correlation = evidence[best]
        tests = len(set(self.lengths)) * (self.tried or max(len(past.markets.by_name) - 1, 1))
        p_value = min(erfc(abs(t) / sqrt(2)) * tests, 1.0)
        sign = int(np.sign(t)) if p_value <= self.significance else 0
        decision = {-1: "Faded", 0: "Not admitted", 1: "Followed"}[sign]
        description = (
            f"{decision}: the {best.length}-bar change of {self.market} has a correlation of "
            f"{correlation:+.2f} with the later return (p = {p_value:.2g}, allowing for overlap and "
            f"{tests} tried)."
        )
        return AdmittedChange(change=best, sign=sign, description=description)


def _hodrick_test(past: Past, change: Floats) -> tuple[float, float]:
    """The t statistic of the change as a predictor of the overlapping labels, and their correlation."""
    rows = labelled_rows(past, change)
    labels = past.labels.to_numpy()[rows]
    if np.ptp(change[rows]) == 0 or np.ptp(labels) == 0:
        raise FitFailure("the series or the labels never vary")
    bets = np.zeros(len(change))
    bets[rows] = change[rows] - change[rows].mean()
    # Overlapping labels on single bets earn what single returns do on overlapping bets, and those
    # earnings are uncorrelated, so their plain t statistic is valid.
    held = pd.Series(bets, past.returns.index).rolling(past.horizon, min_periods=1).sum()
    earnings = (held * (past.returns - past.returns.iloc[rows].mean())).dropna()
    t = earnings.sum() / sqrt((earnings**2).sum()) if earnings.any() else 0.0
    return float(t), float(np.corrcoef(change[rows], labels)[0, 1])


class AdmittedChange(_Finding):
    """An outside series' change times the sign that the test found, or no opinion where it found none."""

    change: Trend
    sign: int

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1, or NaN throughout."""
        return markets.output(self.change) * (self.sign or np.nan)
