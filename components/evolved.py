"""Experts that genetic programming writes, as rules that can be read."""

from collections.abc import Sequence

import pandas as pd
from pydantic import InstanceOf

from components.correlation import Correlation
from components.divergence import IntermarketDivergence
from components.fitting import Generations, Population, labelled_rows, short_name, with_opinions
from components.trend import Lead, Trend, TrendStrength
from ensemble import Component, FitFailure, Floats, Markets, Past
from ensemble.learners import Context, EvolvedRules, RuleModel


class EvolvedRule(Component):
    """1 where a rule over other components holds, and -1 where it does not."""

    components: tuple[Component, ...]
    model: InstanceOf[RuleModel]

    def compute(self, markets: Markets) -> pd.Series:
        return pd.Series(self.model.predict(markets.outputs(self.components).T), markets.index, copy=False)

    def describe(self) -> str:
        return " ".join(self.model.details["rules"])


class Evolving(Component):
    """The settings of the search, for every expert that evolves a rule."""

    population: Population = 100
    """Rules in each generation."""
    generations: Generations = 15
    """Rounds of selection, crossover and mutation."""

    def evolve(self, past: Past, inputs: Sequence[Component], target: Floats, horizon: int) -> EvolvedRule:
        """The rule over the inputs that best tells a high target from a low one."""
        inputs = with_opinions(past, inputs)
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
    """A long-or-short rule over indicators, found in each window by genetic programming."""

    components: tuple[Component, ...] = ()
    """The indicators that the rule may use. Left out, the traded market's trends and their strength."""
    market: str | None = None
    """A related market, whose lead, divergence and correlation the rule may use as well."""

    def fit(self, past: Past) -> Component:
        return self.evolve(past, self._indicators(), past.labels.to_numpy(), past.horizon)

    def _indicators(self) -> list[Component]:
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
        return indicators
