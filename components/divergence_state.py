"""Where a divergence stands in its life: how old its signal is, and whether a faster one has turned."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from components.divergence import Divergence, Divergences
from ensemble import Bars, Floats, Markets


class DivergenceAge(Divergence):
    """Bars since the divergence last reversed: 0 on the bar of a new signal."""

    directional: ClassVar[bool] = False

    def compute(self, markets: Markets) -> pd.Series:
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
    """1 while a faster divergence has reversed and the slower one has not yet, otherwise 0."""

    directional: ClassVar[bool] = False

    def compute(self, markets: Markets) -> pd.Series:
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
