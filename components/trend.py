"""Which way a market is going, the traded one or a related one that leads it, and how strongly."""

from functools import partial
from math import sqrt
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from components.rolling import pearson
from components.series import (
    channel_position,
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
    """The direction of a market's trend, from -1 to 1.

    The distance, the slope and the change are each divided by their standard deviation on a random walk of
    the market's volatility, and two of those give 1.

    >>> from ensemble.testing import markets_of
    >>> Trend(length=3, measure="channel").compute(markets_of(stocks=[10, 14, 13, 15])).tolist()
    [nan, nan, 0.5, 1.0]
    """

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
        """The trend at each close. NaN until there are `length` closes."""
        close = markets[self.market].close
        if self.measure == "channel":
            return skipping_gaps(partial(channel_position, length=self.length), close)
        deviations = {"average": scaled_distance, "slope": _scaled_slope, "change": scaled_change}
        return conviction(deviations[self.measure](close, self.length))


class Lead(Trend):
    """Follow a related market's own trend, mirrored where its relation is negative.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 11, 12], bonds=[50, 49, 48])
    >>> Lead(market="bonds", length=3, measure="channel").compute(markets).tolist()
    [nan, nan, -1.0]
    """

    length: Bars = 20
    """Bars that the related market's move spans: a month of daily bars. 1 is its last bar alone."""
    measure: TrendMeasure = "change"
    """Plain change, distance from the average, regression slope, or position in the channel of closes."""
    market: str
    """The related market."""

    def compute(self, markets: Markets) -> pd.Series:
        """The related market's `Trend`, times the sign of its relation."""
        return super().compute(markets) * markets.sign(self.market)

    def believed(self, markets: Markets) -> bool:
        """Where the market's relation is stated."""
        return markets[self.market].relation != "unknown"


def _scaled_slope(close: pd.Series, length: int) -> pd.Series:
    """The regression slope, in standard deviations of a random walk's."""
    spread = sqrt(1.2 * (length**2 + 1) / (length * (length**2 - 1)))
    return regression_slope(close, length) / (volatility(close) * spread)


class TrendStrength(Component):
    """How straight a market's path has been, from 0 (going nowhere) to 1.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 13, 12, 11])  # Up 3 and down 1 is a net 2, for 4 travelled.
    >>> TrendStrength(length=2).compute(markets).tolist()
    [nan, nan, 0.5, 1.0]
    """

    directional: ClassVar[bool] = False

    length: Annotated[int, Field(ge=2, le=100_000)] = 20
    """Bars to look back: a month of daily bars."""
    measure: Literal["efficiency", "adx", "r_squared", "vertical_horizontal"] = "efficiency"
    """Net change over distance travelled; ADX / 100, which needs highs and lows; the fit of a straight line;
    or range over distance travelled."""
    market: str | None = None
    """The market to measure; the traded one if left out."""

    def compute(self, markets: Markets) -> pd.Series:
        """The strength at each close, whichever way the market is going."""
        market = markets[self.market]
        if self.measure == "adx":
            return skipping_gaps(self._adx, market.high, market.low, market.close)
        return skipping_gaps(self._r_squared if self.measure == "r_squared" else self._of_path, market.close)

    def _of_path(self, close: pd.Series) -> pd.Series:
        """Kaufman's efficiency ratio, or White's vertical horizontal filter."""
        if self.measure == "efficiency":
            move = close.diff(self.length).abs()
        else:
            closes = close.rolling(self.length + 1)
            move = closes.max() - closes.min()
        path = close.diff().abs().rolling(self.length).sum()
        return (move / path).mask(move == 0, 0.0).clip(upper=1.0)

    def _r_squared(self, close: pd.Series) -> pd.Series:
        fit = pd.Series(pearson(close.to_numpy(), np.arange(len(close), dtype=float), self.length) ** 2)
        return fit.fillna(0.0).where(fit.index >= self.length - 1)

    def _adx(self, high: pd.Series, low: pd.Series, close: pd.Series) -> pd.Series:
        import talib

        return pd.Series(talib.ADX(high.to_numpy(), low.to_numpy(), close.to_numpy(), self.length) / 100)
