"""Measures of trading. They have no opinion on a market that has no volume."""

from typing import Literal

import numpy as np

from components.ranking import windows
from components.ranking.measure import LOG_PRICE, RETURNS, Windowed, column_of, log_of, table_of
from components.series import Span
from ensemble import Bars, Floats, Panel


class UnusualVolume(Windowed):
    """The mean volume of the last `length` bars, against that of the last `usual`.

    >>> UnusualVolume(length=1, usual=20).usual
    20
    """

    length: Bars = 5
    """Bars of recent volume."""
    usual: Span = 120
    """Bars that tell what is usual."""

    @property
    def dates_rested_on(self) -> int:
        """That of the longer window."""
        return windows.reach(max(self.length, self.usual))

    def measure(self, panel: Panel) -> Floats:
        """The logarithm of their ratio."""
        volume = _volume(panel)
        return np.log(windows.mean(volume, self.length) / windows.mean(volume, self.usual))


class VolumeVariation(Windowed):
    """How unsteady the volume has been over `length` bars.

    >>> VolumeVariation().length
    20
    """

    length: Span = 20
    """Bars in the window."""

    def measure(self, panel: Panel) -> Floats:
        """The standard deviation of its logarithm."""
        return np.sqrt(windows.variance(_log_volume(panel), self.length))


class TradedValue(Windowed):
    """The mean of price times volume over `length` bars, which stands in for a company's size.

    Volume must be adjusted for splits if prices are. Otherwise it tells of splits that are still to come.

    >>> TradedValue().length
    20
    """

    length: Bars = 20
    """Bars in the window."""

    def measure(self, panel: Panel) -> Floats:
        """The mean of its logarithm."""
        return windows.mean(log_of(panel, "close") + _log_volume(panel), self.length)


class Illiquidity(Windowed):
    """Amihud's measure: how far the price moves for the money traded, over `length` bars.

    >>> Illiquidity().length
    20
    """

    length: Bars = 20
    """Bars in the window."""

    def measure(self, panel: Panel) -> Floats:
        """The logarithm of the mean of |return| / (close x volume)."""
        value = windows.positive(column_of(panel, "close")) * _volume(panel)
        impact = np.abs(table_of(panel, RETURNS)) / value
        return windows.logarithm(windows.mean(impact, self.length))


class PriceVolumeCorrelation(Windowed):
    """Whether volume has come with high prices, or with rising ones, over `length` bars.

    >>> PriceVolumeCorrelation(of="return").length
    20
    """

    length: Span = 20
    """Bars in the window."""
    of: Literal["price", "return"] = "price"
    """What the volume is compared with."""

    def measure(self, panel: Panel) -> Floats:
        """The correlation with the logarithm of the volume."""
        prices = table_of(panel, LOG_PRICE if self.of == "price" else RETURNS)
        covariance, of_prices, of_volume = windows.comoments(prices, _log_volume(panel), self.length)
        return np.asarray(covariance / np.sqrt(of_prices * of_volume))


def _volume(panel: Panel) -> Floats:
    """A bar with none was halted, and says nothing."""
    return windows.positive(column_of(panel, "volume"))


def _log_volume(panel: Panel) -> Floats:
    return windows.logarithm(column_of(panel, "volume"))
