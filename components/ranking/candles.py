"""Measures of what happens within a bar. They have no opinion on a market that has only closes."""

from typing import Literal

import numpy as np

from components.ranking import windows
from components.ranking.measure import LOG_PRICE, MARKET, RETURNS, Windowed, log_of, table_of
from components.series import Span
from ensemble import Bars, Floats, Panel

USUAL_BARS = 60


class SessionReturn(Windowed):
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


class Candle(Windowed):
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


class UnusualRange(Windowed):
    """The mean range of the last `length` bars, against that of the last `usual`.

    >>> UnusualRange(length=1, usual=20).usual
    20
    """

    length: Bars = 5
    """Bars of recent ranges."""
    usual: Span = 60
    """Bars that tell what is usual."""

    @property
    def dates_rested_on(self) -> int:
        """That of the longer window."""
        return windows.reach(max(self.length, self.usual))

    def measure(self, panel: Panel) -> Floats:
        """Their ratio."""
        ranges = _ranges(panel)
        return windows.mean(ranges, self.length) / windows.positive(windows.mean(ranges, self.usual))


class QuietReturn(Windowed):
    """The return over the members' that came on narrow bars, or on wide ones, in the last `length`.

    A quiet drift tends to go on, and a move that drew a crowd to reverse.

    >>> QuietReturn(length=20, bars="wide").bars
    'wide'
    """

    length: Bars = 160
    """Bars in the window."""
    bars: Literal["narrow", "wide"] = "narrow"
    """Which to count, beside the mean range of 60 bars."""

    @property
    def dates_rested_on(self) -> int:
        """Each bar in the window is compared with earlier ones."""
        return windows.reach(USUAL_BARS, self.length)

    def measure(self, panel: Panel) -> Floats:
        """The mean over all bars, with the others at 0."""
        ranges = _ranges(panel)
        beyond_usual = ranges - windows.mean(ranges, USUAL_BARS)
        counts = beyond_usual > 0 if self.bars == "wide" else beyond_usual <= 0
        excess = (table_of(panel, RETURNS) - table_of(panel, MARKET)) * counts
        return windows.mean(np.where(np.isnan(beyond_usual), np.nan, excess), self.length)


def _ranges(panel: Panel) -> Floats:
    """A halted bar has none."""
    return np.where(np.isnan(table_of(panel, RETURNS)), np.nan, log_of(panel, "high") - log_of(panel, "low"))
