"""The linear-regression forecast, alone and corrected by a model of its own error."""

from math import sqrt
from typing import ClassVar

import pandas as pd

from components.evolved import EvolvedRule, Evolving
from components.fitting import short_name
from components.series import (
    Span,
    conviction,
    distance_from_average,
    regression_slope,
    skipping_gaps,
    volatility,
)
from components.trend import Trend, TrendStrength
from ensemble import Bars, Component, Markets, Past

LARGEST_ERROR = 4.0
"""Errors are clipped at this many standard deviations: one crash must not outweigh a year."""


class RegressionForecast(Component):
    """The move from the close to where a straight line through the last closes is heading."""

    length: Span = 20
    """Closes that the line is fitted to."""
    horizon: Bars = 5
    """Bars ahead to extend the line."""

    def compute(self, markets: Markets) -> pd.Series:
        return conviction(self.move(markets.traded.close) / self.usual_move(markets.traded.close))

    def move(self, close: pd.Series) -> pd.Series:
        """The forecast less the close, in points."""
        from_middle = (self.length - 1) / 2 + self.horizon
        return regression_slope(close, self.length) * from_middle - distance_from_average(close, self.length)

    def usual_move(self, close: pd.Series) -> pd.Series:
        """A random walk's standard deviation over the horizon, in points."""
        return volatility(close) * sqrt(self.horizon)

    def error(self, close: pd.Series) -> pd.Series:
        """The close less the forecast made for it `horizon` bars before, in usual moves of that time."""

        def missed_by(close: pd.Series) -> pd.Series:
            missed = close.diff(self.horizon) - self.move(close).shift(self.horizon)
            return missed / self.usual_move(close).shift(self.horizon)

        return skipping_gaps(missed_by, close)


class CorrectedForecast(Evolving):
    """The regression forecast, plus the error that a rule evolved in each window expects of it."""

    length: Span = 20
    """Closes that the line is fitted to."""
    horizon: Bars = 5
    """Bars ahead to extend the line."""
    components: tuple[Component, ...] = ()
    """What the rule may use besides the forecast, its last error, and the trend's slope and strength."""

    def fit(self, past: Past) -> Component:
        forecast = RegressionForecast(length=self.length, horizon=self.horizon)
        inputs = [
            forecast,
            LastError(length=self.length, horizon=self.horizon),
            Trend(length=self.length, measure="slope"),
            TrendStrength(length=self.length),
            *self.components,
        ]
        finished = forecast.error(past.markets.traded.close)
        # Each error goes back to the bar of its forecast. Those still open at the end of the past stay NaN.
        errors = skipping_gaps(lambda error: error.shift(-self.horizon), finished)
        errors = errors.clip(-LARGEST_ERROR, LARGEST_ERROR)
        rule = self.evolve(past, inputs, errors.to_numpy(), self.horizon)
        labelled = errors.where(past.labels.notna())
        expected = labelled.groupby(past.markets.output(rule)).mean().dropna()
        return Correction(
            forecast=forecast, rule=rule, if_true=expected.get(1.0, 0.0), if_false=expected.get(-1.0, 0.0)
        )


class LastError(RegressionForecast):
    """The error of the latest forecast to have come due."""

    directional: ClassVar[bool] = False

    def compute(self, markets: Markets) -> pd.Series:
        return self.error(markets.traded.close)


class Correction(Component):
    """A forecast, plus the mean error on the bars where a rule held, or on those where it did not."""

    forecast: RegressionForecast
    rule: EvolvedRule
    if_true: float
    if_false: float

    def compute(self, markets: Markets) -> pd.Series:
        close, holds = markets.traded.close, markets.output(self.rule)
        error = (self.if_true * (1 + holds) + self.if_false * (1 - holds)) / 2
        return conviction(self.forecast.move(close) / self.forecast.usual_move(close) + error)

    def describe(self) -> str:
        return (
            f"{short_name(self.forecast)}, corrected by {self.if_true:+.2f} standard deviations when "
            f"{self.rule.model.rule}; otherwise by {self.if_false:+.2f}."
        )
