"""Experts that genetic programming writes, as rules that can be read.

A rule may be the expert itself, or may correct a linear-regression forecast by predicting its error.
"""

from collections.abc import Sequence
from itertools import compress
from math import sqrt
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import InstanceOf

from components.combinations import short_name
from components.correlation import Correlation
from components.divergence import IntermarketDivergence
from components.rolling import fit_line
from components.series import (
    Generations,
    Population,
    Span,
    conviction,
    labelled_rows,
    skipping_gaps,
    volatility,
)
from components.trend import Lead, Trend, TrendStrength
from ensemble import Bars, Component, FitFailure, Floats, Markets, Past
from ensemble.learners import Context, EvolvedRules, RuleModel

LARGEST_ERROR = 4.0
"""A forecast's errors are clipped at this many standard deviations: one crash must not outweigh a year."""


class EvolvedRule(Component):
    """1 where a rule over other components holds, and -1 where it does not."""

    components: tuple[Component, ...]
    model: InstanceOf[RuleModel]

    def compute(self, markets: Markets) -> pd.Series:
        """NaN wherever one of the components is."""
        return pd.Series(self.model.predict(markets.outputs(self.components).T), markets.index, copy=False)

    def describe(self) -> str:
        """The rule in words."""
        return " ".join(self.model.details["rules"])


class Evolving(Component):
    """The settings of the search, for every expert that evolves a rule."""

    population: Population = 100
    """Rules in each generation."""
    generations: Generations = 15
    """Rounds of selection, crossover and mutation."""

    def evolve(self, past: Past, inputs: Sequence[Component], target: Floats, horizon: int) -> EvolvedRule:
        """The rule over the inputs that best tells a high target from a low one."""
        # An input that is unknown on most labelled bars would blank the rows of the rest.
        known_bars = np.isfinite(past.markets.outputs(inputs)[:, past.labels.notna()]).sum(axis=1)
        inputs = tuple(compress(inputs, 2 * known_bars >= known_bars.max()))
        outputs = past.markets.outputs(inputs)
        rows = labelled_rows(past, outputs + target)
        x, y = outputs.T[rows], target[rows]
        if y.std() == 0:
            raise FitFailure("the target never varies")
        # Rules only compare each input with levels of its own, so the inputs need no scaling.
        context = Context(seed=past.seed, horizon=horizon, names=tuple(map(short_name, inputs)))
        learner = EvolvedRules(population=self.population, generations=self.generations).within(context)
        # Without the drift, or a rising market would breed rules that are nearly always long.
        return EvolvedRule(components=inputs, model=learner.fit(x, (y - y.mean()) / y.std()))


class EvolvedComponent(Evolving):
    """A long-or-short rule over indicators, found in each window by genetic programming.

    >>> from ensemble.testing import generated_markets, past_of
    >>> lead = Lead(market="bonds", length=5)
    >>> fitted = EvolvedComponent(components=[lead]).fit(past_of(generated_markets("bonds")))
    >>> fitted.describe().partition(" > ")[0]
    'Long when Lead(length=5, measure=change, market=bonds)'
    """

    components: tuple[Component, ...] = ()
    """The indicators that the rule may use. Left out, the traded market's trends and their strength."""
    market: str | None = None
    """A related market, whose lead, divergence and correlation the rule may use as well."""

    def fit(self, past: Past) -> Component:
        """The rule whose calls earned most on the window's labels."""
        indicators = list(self.components) or [
            Trend(length=5, measure="change"),
            Trend(length=14, measure="channel"),
            Trend(length=50),
            Trend(length=200),
            TrendStrength(length=20),
        ]
        if self.market is not None:
            indicators += [Lead(market=self.market, length=length) for length in (5, 20)]
            indicators += [IntermarketDivergence(market=self.market), Correlation(market=self.market)]
        return self.evolve(past, indicators, past.labels.to_numpy(), past.horizon)


class RegressionForecast(Component):
    """The move from the close to where a straight line through the last closes is heading.

    It is divided by a random walk's standard deviation over the horizon, and two of those give 1.

    >>> RegressionForecast(length=3, horizon=5).move(pd.Series([10.0, 12.0, 14.0])).tolist()
    [nan, nan, 10.0]
    """

    length: Span = 20
    """Closes that the line is fitted to: a month of daily bars."""
    horizon: Bars = 5
    """Bars ahead to extend the line: a week of daily bars."""

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1: `move` over twice the `usual_move`."""
        return conviction(self.move(markets.traded.close) / self.usual_move(markets.traded.close))

    def move(self, close: pd.Series) -> pd.Series:
        """The forecast less the close, in points."""
        from_middle = (self.length - 1) / 2 + self.horizon
        distance, slope = fit_line(close.to_numpy(float), self.length)
        return pd.Series(slope * from_middle - distance, close.index, copy=False)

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
    """The regression forecast, plus the error that a rule evolved in each window expects of it.

    >>> from ensemble.testing import generated_markets, past_of
    >>> fitted = CorrectedForecast().fit(past_of(generated_markets()))
    >>> fitted.if_true > 0 > fitted.if_false  # the error to expect where the rule holds, and elsewhere
    True
    """

    length: Span = 20
    """Closes that the line is fitted to: a month of daily bars."""
    horizon: Bars = 5
    """Bars ahead to extend the line: a week of daily bars."""
    components: tuple[Component, ...] = ()
    """What the rule may use besides the forecast, its last error, and the trend's slope and strength."""

    def fit(self, past: Past) -> Component:
        """Evolve a rule on the forecast's finished errors, and take the mean error on each side of it."""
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
        """In usual moves; above 0 where the close came in higher than forecast."""
        return self.error(markets.traded.close)


class Correction(Component):
    """A forecast, plus the mean error on the bars where a rule held, or on those where it did not."""

    forecast: RegressionForecast
    rule: EvolvedRule
    if_true: float
    if_false: float

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1, on the scale of the `RegressionForecast`."""
        close, holds = markets.traded.close, markets.output(self.rule)
        error = (self.if_true * (1 + holds) + self.if_false * (1 - holds)) / 2
        return conviction(self.forecast.move(close) / self.forecast.usual_move(close) + error)

    def describe(self) -> str:
        """The forecast, the rule and both corrections."""
        return (
            f"{short_name(self.forecast)}, corrected by {self.if_true:+.2f} standard deviations when "
            f"{self.rule.model.rule}; otherwise by {self.if_false:+.2f}."
        )
