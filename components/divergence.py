"""Intermarket divergence: the related market leads when the two disagree."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from components.rolling import fit_line
from ensemble import Bars, Component, Floats, Markets, jit

Sides = NDArray[np.int8]
MISSING = 4
"""Stands for NaN among sides, which are single bytes so that thousands of pairs stay in the cache."""


class Divergence(Component):
    """The settings of one divergence, for every expert that reads one."""

    market: str
    """The related market."""
    length: Bars = 12
    """Bars in the traded market's average."""
    market_length: Bars = 26
    """Bars in the related market's average."""

    @property
    def pair(self) -> tuple[str, int, int]:
        """The related market and the two lengths, as `Divergences.signals` takes them."""
        return self.market, self.length, self.market_length


class IntermarketDivergence(Divergence):
    """Follow the related market whenever the two sit on opposite sides of their averages.

    Otherwise the last signal stands. A negative relation mirrors the related market.
    """

    def compute(self, markets: Markets) -> pd.Series:
        return pd.Series(self.compute_many([self], markets)[0], markets.index, copy=False)

    @classmethod
    def compute_many(cls, variants: Sequence[Self], markets: Markets) -> Floats:
        return Divergences(markets).signals([variant.pair for variant in variants])

    def believed(self, markets: Markets) -> bool:
        return markets[self.market].relation != "unknown"


class Divergences:
    """Any number of divergences on the same bars, with each average taken once."""

    def __init__(self, markets: Markets) -> None:
        @cache
        def closes(market: str | None) -> Floats:
            mirror = markets.sign(market) if market else 1
            return np.asarray(markets[market].close.to_numpy(float) * mirror)

        @cache
        def sides(market: str | None, length: int) -> Sides:
            return _sides(fit_line(closes(market), length)[0])

        self._sides, self._bars = sides, len(markets)

    def signals(self, pairs: Sequence[tuple[str, int, int]]) -> Floats:
        """(pairs, bars): 1 or -1 for each related market and pair of lengths; NaN at first."""
        signals, held = np.empty((len(pairs), self._bars)), np.empty(self._bars, np.int8)
        for row, (market, length, market_length) in zip(signals, pairs, strict=True):
            _follow(self._sides(None, length), self._sides(market, market_length), held, row)
        return signals


def _sides(distances: Floats) -> Sides:
    """1 above the average, -1 below it, 0 on it, or MISSING."""
    return np.where(np.isnan(distances), MISSING, np.sign(distances)).astype(np.int8)


@jit(allocates=False)
def _follow(own: Sides, related: Sides, held: Sides, signals: Floats) -> None:
    """Write into `signals` the related market's side when the two last sat on opposite sides."""
    signal = 0
    for bar in range(len(signals)):
        # Arithmetic in place of a branch, which the processor would often guess wrong.
        diverges = -int(own[bar] * related[bar] == -1)
        signal = (related[bar] & diverges) | (signal & ~diverges)
        held[bar] = signal
    for bar in range(len(signals)):
        unknown = (held[bar] == 0) | (own[bar] == MISSING) | (related[bar] == MISSING)
        signals[bar] = np.nan if unknown else held[bar]
