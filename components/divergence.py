"""Intermarket divergence: the related market leads when the two disagree. With its age, mode and sums."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, model_validator

from components.rolling import fit_line
from components.series import Generations, Population, Span, labelled_rows
from ensemble import Bars, Component, Floats, Markets, Past, jit
from ensemble.learners import search_integers

Sides = NDArray[np.int8]
MISSING = 4
"""Stands for NaN among sides, which are single bytes so that thousands of pairs stay in the cache."""


class Intermarket(Component):
    """An expert on one related market."""

    market: str
    """The related market."""

    def believed(self, markets: Markets) -> bool:
        """Where it makes a call, and the market's relation is stated."""
        return self.directional and markets[self.market].relation != "unknown"


class Divergence(Intermarket):
    """The settings of one divergence, for every expert that reads one."""

    length: Bars = 12
    """Bars in the traded market's average; 12 days are between two and three weeks."""
    market_length: Bars = 26
    """Bars in the related market's average; 26 days are about five weeks."""

    @property
    def pair(self) -> tuple[str, int, int]:
        """The related market and the two lengths, as `Divergences.signals` takes them."""
        return self.market, self.length, self.market_length


class IntermarketDivergence(Divergence):
    """Follow the related market whenever the two sit on opposite sides of their averages.

    Otherwise the last signal stands. A negative relation mirrors the related market.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 9, 10, 11, 12], bonds=[50, 51, 52, 51, 52])
    >>> IntermarketDivergence(market="bonds", length=2, market_length=2).compute(markets).tolist()
    [nan, 1.0, 1.0, -1.0, -1.0]
    """

    def compute(self, markets: Markets) -> pd.Series:
        """1 or -1. NaN until the first divergence, and wherever either close is blank."""
        return pd.Series(self.compute_many([self], markets)[0], markets.index, copy=False)

    @classmethod
    def compute_many(cls, variants: Sequence[Self], markets: Markets) -> Floats:
        """(variants, bars), with each moving average taken once."""
        return Divergences(markets).signals([variant.pair for variant in variants])


class Divergences:
    """Any number of divergences on the same bars, with each average taken once."""

    def __init__(self, markets: Markets) -> None:
        @cache
        def closes(market: str | None) -> Floats:
            mirror = markets.sign(market) if market else 1
            return np.asarray(markets[market].close.to_numpy(float) * mirror)

        @cache
        def sides(market: str | None, length: int) -> Sides:
            """1 above the average, -1 below it, 0 on it, or MISSING."""
            distances, _ = fit_line(closes(market), length)
            return np.where(np.isnan(distances), MISSING, np.sign(distances)).astype(np.int8)

        self._sides, self._bars = sides, len(markets)

    def signals(self, pairs: Sequence[tuple[str, int, int]]) -> Floats:
        """(pairs, bars): 1 or -1 for each related market and pair of lengths; NaN at first."""
        signals, held = np.empty((len(pairs), self._bars)), np.empty(self._bars, np.int8)
        for row, (market, length, market_length) in zip(signals, pairs, strict=True):
            _follow(self._sides(None, length), self._sides(market, market_length), held, row)
        return signals


@jit()
def _follow(own: Sides, related: Sides, held: Sides, signals: Floats) -> None:
    """Write into `signals` the related market's side when the two last sat on opposite sides."""
    signal = 0
    for bar in range(len(signals)):
        # Arithmetic in place of a branch, which the processor would often guess wrong.
        diverges = -np.int64(own[bar] * related[bar] == -1)
        signal = (related[bar] & diverges) | (signal & ~diverges)
        held[bar] = signal
    for bar in range(len(signals)):
        unknown = (held[bar] == 0) | (own[bar] == MISSING) | (related[bar] == MISSING)
        signals[bar] = np.nan if unknown else held[bar]


class DivergenceAge(Divergence):
    """Bars since the divergence last reversed: 0 on the bar of a new signal.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 9, 10, 11, 12], bonds=[50, 51, 52, 51, 52])
    >>> DivergenceAge(market="bonds", length=2, market_length=2).compute(markets).tolist()
    [nan, 0.0, 1.0, 0.0, 1.0]
    """

    directional: ClassVar[bool] = False

    def compute(self, markets: Markets) -> pd.Series:
        """NaN wherever the divergence has no signal."""
        [signals] = Divergences(markets).signals([self.pair])
        return pd.Series(age_of(signals), markets.index, copy=False)


class TwoSpeedDivergence(Divergence):
    """The settings of a divergence and of a faster one beside it."""

    fast_length: Bars | None = None
    """Bars in the traded market's average for the faster divergence; a third of `length` if left out."""
    fast_market_length: Bars | None = None
    """The same for the related market; a third of `market_length` if left out."""

    @model_validator(mode="after")
    def _is_faster(self) -> Self:
        fast, slow = self._fast_lengths(), (self.length, self.market_length)
        if fast == slow or fast[0] > slow[0] or fast[1] > slow[1]:
            raise ValueError(
                f"the fast lengths {fast} must be shorter than the slow ones {slow}. "
                "Lower fast_length and fast_market_length, or raise length and market_length"
            )
        return self

    def slow_and_fast(self, markets: Markets) -> Floats:
        """The two divergences' signals, as a row each."""
        return Divergences(markets).signals([self.pair, (self.market, *self._fast_lengths())])

    def _fast_lengths(self) -> tuple[int, int]:
        own, related = (max(round(slow / 3), 2) for slow in (self.length, self.market_length))
        return self.fast_length or own, self.fast_market_length or related


class DivergenceMode(TwoSpeedDivergence):
    """1 while a faster divergence has reversed and the slower one has not yet, otherwise 0.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[20, 19, 18, 10, 11], bonds=[50, 51, 52, 60, 59])
    >>> DivergenceMode(market="bonds", length=4, market_length=4).compute(markets).tolist()
    [nan, nan, nan, 0.0, 1.0]
    """

    directional: ClassVar[bool] = False

    def compute(self, markets: Markets) -> pd.Series:
        """NaN wherever either divergence has no signal."""
        return pd.Series(mode_of(*self.slow_and_fast(markets)), markets.index, copy=False)


def age_of(signals: Floats) -> Floats:
    """Bars since the signal changed. A blank in between is no change."""
    bars = np.flatnonzero(~np.isnan(signals))
    reverses = np.diff(signals[bars], prepend=0) != 0
    age = np.full(len(signals), np.nan)
    age[bars] = bars - np.maximum.accumulate(bars * reverses)
    return age


def mode_of(slow: Floats, fast: Floats) -> Floats:
    """1 where the fast signal has reversed since the slow one and now opposes it, otherwise 0."""
    turning = (fast != slow) & (age_of(fast) < age_of(slow))
    return np.where(np.isnan(slow + fast), np.nan, turning)


class DivergenceSum(Intermarket):
    """The sum of divergences whose lengths lie well apart, over their number so that it spans -1 to 1.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[20, 19, 18, 10, 11], bonds=[50, 51, 52, 60, 59])
    >>> DivergenceSum(market="bonds", lengths=(2, 4), market_lengths=(2, 4)).compute(markets).tolist()
    [nan, 0.5, 0.5, 1.0, 0.0]
    """

    lengths: Annotated[tuple[Bars, ...], Field(min_length=1)] = (4, 12, 36)
    """Bars in the traded market's average, for each divergence. Each default is three times the last."""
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
        """A divergence with no signal counts as 0. NaN where none has one."""
        pairs = zip(self.lengths, self.market_lengths, strict=True)
        signals = Divergences(markets).signals([(self.market, *pair) for pair in pairs])
        total = np.where(np.isnan(signals).all(axis=0), np.nan, np.nansum(signals, axis=0))
        return pd.Series(total / len(signals), markets.index, copy=False)

    def describe(self) -> str:
        """The market and each pair of lengths."""
        pairs = ", ".join(f"{a}/{b}" for a, b in zip(self.lengths, self.market_lengths, strict=True))
        return f"The sum of the divergences from {self.market} with lengths {pairs}."


class EvolvedDivergenceSum(Intermarket):
    """A divergence sum whose lengths a genetic search picks in each window, for the best n-bar return.

    >>> from ensemble.testing import generated_markets, past_of
    >>> search = EvolvedDivergenceSum(market="bonds", ranges=((2, 8), (12, 30)))
    >>> search.fit(past_of(generated_markets("bonds"))).describe()
    'The sum of the divergences from bonds with lengths 2/4, 27/20.'
    """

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
        """The sum whose signals, times the labels, add up to most."""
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

        bounds = sorted(2 * self.ranges)  # Each range serves the traded market and then the related one.
        best = search_integers(score, bounds, self.population, self.generations, past.seed)
        return DivergenceSum(market=self.market, lengths=best[::2], market_lengths=best[1::2])
