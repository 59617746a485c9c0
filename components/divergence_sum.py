"""Several divergences at once, with lengths that are given or searched for."""

from functools import cache
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from components.divergence import Divergences
from components.fitting import Generations, Population, labelled_rows
from components.series import Span
from ensemble import Bars, Component, Markets, Past
from ensemble.learners import search_integers


class DivergenceSum(Component):
    """The sum of divergences whose lengths lie well apart, over their number so that it spans -1 to 1."""

    market: str
    """The related market."""
    lengths: Annotated[tuple[Bars, ...], Field(min_length=1)] = (4, 12, 36)
    """Bars in the traded market's average, for each divergence."""
    market_lengths: tuple[Bars, ...] = (9, 26, 78)
    """Bars in the related market's average, for each divergence."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.lengths) != len(self.market_lengths):
            raise ValueError(
                f"there are {len(self.lengths)} lengths but {len(self.market_lengths)} market_lengths. "
                "Give one of each for every divergence"
            )
        return self

    def compute(self, markets: Markets) -> pd.Series:
        pairs = zip(self.lengths, self.market_lengths, strict=True)
        signals = Divergences(markets).signals([(self.market, *pair) for pair in pairs])
        total = np.where(np.isnan(signals).all(axis=0), np.nan, np.nansum(signals, axis=0))
        return pd.Series(total / len(signals), markets.index, copy=False)

    def believed(self, markets: Markets) -> bool:
        return markets[self.market].relation != "unknown"

    def describe(self) -> str:
        pairs = ", ".join(f"{a}/{b}" for a, b in zip(self.lengths, self.market_lengths, strict=True))
        return f"The sum of the divergences from {self.market} with lengths {pairs}."


class EvolvedDivergenceSum(Component):
    """A divergence sum whose lengths a genetic search picks in each window, for the best n-bar return."""

    market: str
    """The related market."""
    ranges: Annotated[tuple[tuple[Span, Span], ...], Field(min_length=1)] = ((2, 8), (12, 30), (45, 120))
    """For each divergence, the shortest and longest that its two averages may be. They must not overlap."""
    population: Population = 40
    """Sets of lengths in each generation."""
    generations: Generations = 15
    """Rounds of selection, crossover and mutation."""

    @model_validator(mode="after")
    def _apart(self) -> Self:
        backward = any(shortest > longest for shortest, longest in self.ranges)
        if backward or any(faster[1] >= slower[0] for faster, slower in pairwise(self.ranges)):
            raise ValueError("ranges must rise and not overlap, as in [[2, 8], [12, 30], [45, 120]]")
        return self

    def fit(self, past: Past) -> DivergenceSum:
        divergences = Divergences(past.markets)
        closes = past.markets.traded.close + past.markets[self.market].close
        # Every candidate is judged on the same bars: those on which the longest average is known.
        warm = closes.notna().cumsum() >= self.ranges[-1][1]
        rows = labelled_rows(past, closes.where(warm).to_numpy())
        labels = past.labels.to_numpy()[rows]

        @cache
        def earned(length: int, market_length: int) -> float:
            signals = divergences.signals([(self.market, length, market_length)])[0][rows]
            return np.nan if np.isnan(signals).all() else float(np.nansum(signals * labels))

        def score(genes: tuple[int, ...]) -> float:
            return sum(map(earned, genes[::2], genes[1::2]))

        bounds = [span for span in self.ranges for _ in ("traded", "related")]
        best = search_integers(score, bounds, self.population, self.generations, past.seed)
        return DivergenceSum(market=self.market, lengths=best[::2], market_lengths=best[1::2])

    def believed(self, markets: Markets) -> bool:
        return markets[self.market].relation != "unknown"
