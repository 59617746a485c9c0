"""How strongly a market trends, whichever way."""

from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from components.rolling import pearson
from components.series import skipping_gaps
from ensemble import Component, Markets


class TrendStrength(Component):
    """How straight a market's path has been, from 0 (going nowhere) to 1."""

    directional: ClassVar[bool] = False

    length: Annotated[int, Field(ge=2, le=100_000)] = 20
    """Bars to look back."""
    measure: Literal["efficiency", "adx", "r_squared", "vertical_horizontal"] = "efficiency"
    """Net change over distance travelled; ADX / 100, which needs highs and lows; the fit of a straight line;
    or range over distance travelled."""
    market: str | None = None
    """The market to measure; the traded one if left out."""

    def compute(self, markets: Markets) -> pd.Series:
        market = markets[self.market]
        if self.measure == "adx":
            return skipping_gaps(partial(_adx, length=self.length), market.high, market.low, market.close)
        return skipping_gaps(partial(_OF_CLOSES[self.measure], length=self.length), market.close)


def _efficiency(close: pd.Series, length: int) -> pd.Series:
    """Kaufman's efficiency ratio."""
    return _share_of_path(close.diff(length).abs(), close, length)


def _vertical_horizontal(close: pd.Series, length: int) -> pd.Series:
    """White's vertical horizontal filter."""
    closes = close.rolling(length + 1)
    return _share_of_path(closes.max() - closes.min(), close, length)


def _share_of_path(move: pd.Series, close: pd.Series, length: int) -> pd.Series:
    path = close.diff().abs().rolling(length).sum()
    return (move / path).mask(move == 0, 0.0).clip(upper=1.0)


def _r_squared(close: pd.Series, length: int) -> pd.Series:
    fit = pd.Series(pearson(close.to_numpy(copy=True), np.arange(len(close), dtype=float), length) ** 2)
    return fit.fillna(0.0).where(fit.index >= length - 1)


def _adx(high: pd.Series, low: pd.Series, close: pd.Series, length: int) -> pd.Series:
    import talib

    return pd.Series(talib.ADX(high.to_numpy(), low.to_numpy(), close.to_numpy(), length) / 100)


_OF_CLOSES = {"efficiency": _efficiency, "r_squared": _r_squared, "vertical_horizontal": _vertical_horizontal}
