"""Measures of what happens within a bar. They have no opinion on a market that has only closes."""

from typing import Literal

import numpy as np

from components.ranking import windows
from components.ranking.measure import LOG_PRICE, RETURNS, Measure, log_of, table_of
from ensemble import Bars, Floats, Panel


class SessionReturn(Measure):
    """The mean return of the last `length` nights, from close to open, or days, from open to close.

    Different people trade at the open and during the day, and the two returns persist apart.

    >>> SessionReturn(session="day", length=5).directional
    True
    """

    length: Bars = 20
    """Bars in the window."""
    session: Literal["night", "day"] = "night"
    """Which part of each bar's return to take."""

    def measure(self, panel: Panel) -> Floats:
        """The two sessions add up to the whole return."""
        returns = table_of(panel, RETURNS)
        by_day = np.where(np.isnan(returns), np.nan, table_of(panel, LOG_PRICE) - log_of(panel, "open"))
        return windows.mean(by_day if self.session == "day" else returns - by_day, self.length)


class Candle(Measure):
    """The mean size of one part of the last `length` candles, as a share of the price.

    >>> Candle(part="range", scale="raw").directional
    False
    """

    length: Bars = 1
    """Bars in the window."""
    part: Literal["range", "upper", "lower", "close"] = "close"
    """`range` is from the low to the high. `upper` and `lower` are the shadows beyond the open and the close.
    `close` is how far the close is above the middle of the range."""

    def measure(self, panel: Panel) -> Floats:
        """In differences of logarithms."""
        sizes = np.where(np.isnan(table_of(panel, RETURNS)), np.nan, self._sizes(panel))
        return windows.mean(sizes, self.length)

    def _sizes(self, panel: Panel) -> Floats:
        close = table_of(panel, LOG_PRICE)
        if self.part == "upper":
            return log_of(panel, "high") - np.maximum(log_of(panel, "open"), close)
        if self.part == "lower":
            return np.asarray(np.minimum(log_of(panel, "open"), close) - log_of(panel, "low"))
        high = log_of(panel, "high")
        low = log_of(panel, "low")
        return high - low if self.part == "range" else close - (high + low) / 2
