"""Earlier values, one at a time or condensed by regression, so that no model needs a column for each lag."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from components.fitting import labelled_rows, short_name
from components.indicators import RelativeVolume
from components.series import conviction, skipping_gaps
from components.trend import Trend
from ensemble import Component, FitFailure, Markets, Past

Lag = Annotated[int, Field(ge=0, le=1_000_000)]
MOST_LAGS = 100
RIDGE = 0.1
"""A share of each input's variance. Neighbouring lags are alike, and would get large, opposite weights."""


class Lagged(Component):
    """Another component's value some bars ago."""

    directional: ClassVar[bool] = False

    component: Component
    """The indicator."""
    lag: Lag = 1
    """Bars to look back, not counting those on which it had no value."""

    def compute(self, markets: Markets) -> pd.Series:
        return skipping_gaps(lambda values: values.shift(self.lag), markets.output(self.component))

    def describe(self) -> str:
        return f"{short_name(self.component)} at lag {self.lag}."


class LagSampler(Component):
    """One forecast from an indicator at several lags, weighted in each window by ridge regression."""

    component: Component
    """The indicator."""
    lags: Annotated[tuple[Lag, ...], Field(min_length=1, max_length=MOST_LAGS)] = (0, 2, 5, 10, 20)
    """Bars back at which to sample it; 0 is the present bar."""

    def fit(self, past: Past) -> Component:
        samples = {f"lag {lag}": Lagged(component=self.component, lag=lag) for lag in self.lags}
        return regress(past, samples, short_name(self.component))


class LaggedReturns(Component):
    """One forecast from the last few returns and the volume, weighted in each window by ridge regression."""

    count: Annotated[int, Field(ge=1, le=MOST_LAGS)] = 5
    """How many one-bar returns to use, from the latest back."""
    volume: bool = False
    """Use the latest volume too, relative to its average. The file must have it."""
    market: str | None = None
    """The market whose returns to use; the traded one if left out."""

    def fit(self, past: Past) -> Component:
        change = Trend(length=1, measure="change", market=self.market)
        inputs: dict[str, Component] = {
            f"lag {lag}": Lagged(component=change, lag=lag) for lag in range(self.count)
        }
        if self.volume:
            inputs["volume"] = RelativeVolume(market=self.market)
        return regress(past, inputs, f"the returns of {past.markets[self.market].name}")


class WeightedSum(Component):
    """A linear forecast from other components, in standard deviations of itself."""

    components: tuple[Component, ...]
    centres: tuple[float, ...]
    weights: tuple[float, ...]
    description: str

    def compute(self, markets: Markets) -> pd.Series:
        # Term by term: a matrix product would differ in the last bit with the number of bars.
        terms = zip(markets.outputs(self.components), self.centres, self.weights, strict=True)
        total = sum((values - centre) * weight for values, centre, weight in terms)
        return conviction(pd.Series(total, markets.index, copy=False))

    def describe(self) -> str:
        return self.description


def regress(past: Past, inputs: Mapping[str, Component], subject: str) -> WeightedSum:
    """Ridge regression of the labels on the inputs. The intercept is the market's drift, and is left out."""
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
    terms = ", ".join(
        f"{weight:+.2f} x {name}" for name, weight in zip(inputs, weights / spread, strict=True)
    )
    return WeightedSum(
        components=tuple(inputs.values()),
        centres=tuple(centres),
        weights=tuple(weights / scales / spread),
        description=f"From {subject}, standardised: {terms}.",
    )
