"""Which way a market is going, the traded one or a related one that leads it, and how strongly."""

from functools import partial
from math import sqrt
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from components.rolling import pearson
from components.series import (
    conviction,
    regression_slope,
    scaled_change,
    scaled_distance,
    skipping_gaps,
    volatility,
)
from ensemble import Bars, Component, Markets

TrendMeasure = Literal["average", "slope", "channel", "change"]


class Trend(Component):
    """The direction of a market's trend, from -1 to 1."""

    length: Bars = 200
    """Bars that the trend spans: about 200 days for the long trend, and 50 for the intermediate one."""
    measure: TrendMeasure = "average"
    """Distance from the average, regression slope, position in the channel of closes, or plain change."""
    market: str | None = None
    """The market to measure; the traded one if left out."""

    @model_validator(mode="after")
    def _spans_two_closes(self) -> Self:
        if self.length == 1 and self.measure != "change":
            raise ValueError(f"one bar has no {self.measure}. Use a length of 2 or more, or measure: change")
        return self

    def compute(self, markets: Markets) -> pd.Series:
        close = markets[self.market].close
        if self.measure == "channel":
            return skipping_gaps(lambda close: _channel_position(close, self.length), close)
        deviations = {"average": scaled_distance, "slope": _scaled_slope, "change": scaled_change}
        return conviction(deviations[self.measure](close, self.length))


class Lead(Trend):
    """Follow a related market's own trend, mirrored where its relation is negative."""

    length: Bars = 20
    """Bars that the related market's move spans; 1 is its last bar alone."""
    measure: TrendMeasure = "change"
    """Plain change, distance from the average, regression slope, or position in the channel of closes."""
    market: str
    """The related market."""

    def compute(self, markets: Markets) -> pd.Series:
        return super().compute(markets) * markets.sign(self.market)

    def believed(self, markets: Markets) -> bool:
        return markets[self.market].relation != "unknown"


def _scaled_slope(close: pd.Series, length: int) -> pd.Series:
    """The regression slope, in standard deviations of a random walk's."""
    spread = sqrt(1.2 * (length**2 + 1) / (length * (length**2 - 1)))
    return regression_slope(close, length) / (volatility(close) * spread)


def _channel_position(close: pd.Series, length: int) -> pd.Series:
    """-1 at the lowest of the last closes, and 1 at the highest."""
    top, bottom = close.rolling(length).max(), close.rolling(length).min()
    return (((close - bottom) - (top - close)) / (top - bottom)).mask(top == bottom, 0.0)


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
