"""Measures that need only closes: past returns, distances from highs and lows, and the shape of risk."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from components.ranking import windows
from components.ranking.measure import LOG_PRICE, RETURNS, Windowed, table_of
from components.series import Span
from ensemble import Bars, Floats, Panel


class PastReturn(Windowed):
    """The return over the last `length` bars, less the latest `skip`: momentum, or over weeks, reversal.

    >>> from ensemble.testing import panel_of
    >>> panel = panel_of(early=[10, 12, 12], late=[10, 10, 15])
    >>> PastReturn(length=2, skip=1).compute(panel).iloc[-1].to_dict()
    {'early': 0.5, 'late': -0.5}
    """

    length: Bars = 250
    """Bars back to the start of the return."""
    skip: Annotated[int, Field(ge=0)] = 0
    """The latest bars to leave out. Classic momentum skips a month, in which prices tend to reverse."""

    @model_validator(mode="after")
    def _leaves_a_bar(self) -> Self:
        if self.skip >= self.length:
            raise ValueError(f"skip ({self.skip}) must be below length ({self.length})")
        return self

    def measure(self, panel: Panel) -> Floats:
        """log(close `skip` bars ago / close `length` bars ago)."""
        return windows.change(table_of(panel, LOG_PRICE), self.length, self.skip)


class PriceDistance(Windowed):
    """How far the close is above its highest, lowest or mean close of `length` bars.

    >>> from ensemble.testing import panel_of
    >>> panel = panel_of(fallen=[10, 20, 15], peak=[10, 10, 11])
    >>> PriceDistance(length=3, level="high").compute(panel).iloc[-1].to_dict()
    {'fallen': -0.5, 'peak': 0.5}
    """

    length: Span = 250
    """Bars in the window."""
    level: Literal["high", "low", "mean"] = "high"
    """What the close is measured from."""

    def measure(self, panel: Panel) -> Floats:
        """log(close / level), where the mean is geometric."""
        prices = table_of(panel, LOG_PRICE)
        if self.level == "high":
            return prices - windows.highest(prices, self.length)
        if self.level == "low":
            return prices + windows.highest(-prices, self.length)
        return prices - windows.mean(prices, self.length)


class Volatility(Windowed):
    """The standard deviation of the last `length` returns. Calm stocks have earned more for their risk.

    >>> from ensemble.testing import panel_of
    >>> Volatility(length=2).compute(panel_of(calm=[50, 51, 50], wild=[50, 60, 50])).iloc[-1].to_dict()
    {'calm': -0.5, 'wild': 0.5}
    """

    length: Span = 60
    """Bars in the window."""

    def measure(self, panel: Panel) -> Floats:
        """For one bar, not a year."""
        return np.sqrt(windows.variance(table_of(panel, RETURNS), self.length))


class ReturnSkew(Windowed):
    """The skewness of the last `length` returns. Stocks that look like lottery tickets tend to be dear.

    >>> from ensemble.testing import panel_of
    >>> panel = panel_of(crash=[50, 50, 50, 40], leap=[50, 50, 50, 60])
    >>> ReturnSkew(length=3).compute(panel).iloc[-1].to_dict()
    {'crash': -0.5, 'leap': 0.5}
    """

    length: Span = 60
    """Bars in the window."""

    def measure(self, panel: Panel) -> Floats:
        """The third moment about the mean, over the cube of the standard deviation."""
        returns = table_of(panel, RETURNS)
        mean = windows.mean(returns, self.length)
        variance = windows.positive(windows.variance(returns, self.length))
        cubes = windows.mean(returns * returns * returns, self.length)
        third_moment = cubes - mean * (3 * variance + mean * mean)
        return np.asarray(third_moment / (variance * np.sqrt(variance)))


class LargestMove(Windowed):
    """The largest rise, or the largest fall, of any one of the last `length` bars.

    >>> from ensemble.testing import panel_of
    >>> LargestMove(length=2).compute(panel_of(leap=[50, 60, 55], slow=[50, 55, 60])).iloc[-1].to_dict()
    {'leap': 0.5, 'slow': -0.5}
    """

    length: Span = 20
    """Bars in the window."""
    side: Literal["rise", "fall"] = "rise"
    """Which to look for. A fall is given as its size."""

    def measure(self, panel: Panel) -> Floats:
        """The highest return, or minus the lowest."""
        returns = table_of(panel, RETURNS)
        return windows.highest(returns if self.side == "rise" else -returns, self.length)
