"""The classic styles of a futures portfolio: trend, breakout, carry, skew and the risk premium.

Each is a forecast in units of the market's own volatility, from -1 to 1 with a usual size near 0.5. So it
means the same in every market, which is what lets a pooled block learn from all of them at once.
"""

from functools import cache
from math import isnan, sqrt
from typing import ClassVar

import numpy as np
import pandas as pd

from components.series import Span, conviction, skipping_gaps, volatility
from ensemble import Bars, Component, Floats, Market, Markets, jit

LARGEST_MOVE = 5.0
SLOW_TREND, SLOW_BREAKOUT = 16, 80
"""From these lengths on, decades of published results speak for the style, and it starts out believed."""
CARRY_LASTS = 120
"""Bars that a carry figure stands for when later ones are blank."""
USUAL_BREAKOUT, USUAL_SKEW = 0.55, 0.4
"""The usual size of each raw measure."""
USUAL_CARRY = 0.5
"""That of a year's carry over a year's volatility."""


class Style(Component):
    """A forecast on the common scale."""

    is_forecast: ClassVar[bool] = True


class ScaledPrice(Component):
    """The running total of a market's moves, each over the volatility known before it and capped at 5."""

    market: str | None = None

    def compute(self, markets: Markets) -> pd.Series:
        def path(close: pd.Series) -> Floats:
            moves = np.diff(close.to_numpy()) / volatility(close).to_numpy()[:-1]
            moves = np.append(np.nan, np.clip(moves, -LARGEST_MOVE, LARGEST_MOVE))
            return np.where(np.isnan(moves), np.nan, np.nancumsum(moves))

        return skipping_gaps(path, markets[self.market].close)


@cache
def _scaled_price(market: str | None) -> ScaledPrice:
    """One object for all the styles that share it, so that `markets.output` computes it once."""
    return ScaledPrice(market=market)


class Crossover(Style):
    """Trend: the exponential average of `length` bars less that of four times as many, over volatility.

    >>> Crossover(length=32).describe()
    'The crossover of the 32-bar and 128-bar averages.'
    """

    length: Span = 32
    """Bars in the fast average. From 16 on, it starts out believed."""
    market: str | None = None
    """The market to measure; the traded one if left out. `partners` gives the network trend."""

    def compute(self, markets: Markets) -> pd.Series:
        return self._of(markets.output(_scaled_price(self.market))) * markets.sign(self.market)

    def believed(self, markets: Markets) -> bool:
        is_stated = self.market is None or markets[self.market].relation != "unknown"
        return is_stated and self.length >= SLOW_TREND

    def describe(self) -> str:
        whose = f" of {self.market}" if self.market else ""
        return f"The crossover of the {self.length}-bar and {4 * self.length}-bar averages{whose}."

    def _of(self, path: pd.Series) -> pd.Series:
        values = path.to_numpy(float, copy=True)
        gap = _average(values, self.length, self.length) - _average(values, 4 * self.length, self.length)
        fast, slow = (1 - 2 / (span + 1) for span in (self.length, 4 * self.length))
        # The gap's variance on a random walk of unit steps.
        variance = fast**2 / (1 - fast**2) + slow**2 / (1 - slow**2) - 2 * fast * slow / (1 - fast * slow)
        return conviction(pd.Series(gap / sqrt(variance), path.index, copy=False))


class PeerTrend(Crossover):
    """The trend of the market's asset class: the crossover of its peers' mean, itself included."""

    market: str | None = "peers"
    """The basket or market to follow."""

    def believed(self, markets: Markets) -> bool:
        return self.length >= SLOW_TREND


class RelativeTrend(Crossover):
    """The trend of the market against its peers. It has no opinion while the market is its own only peer."""

    market: str | None = "peers"
    """The basket or market to compare it with."""

    def compute(self, markets: Markets) -> pd.Series:
        own, peers = (markets.output(_scaled_price(market)) for market in (None, self.market))

        def path(spread: pd.Series) -> pd.Series:
            return (spread.diff() / volatility(spread).shift()).clip(-LARGEST_MOVE, LARGEST_MOVE).cumsum()

        return _with_company(self._of(skipping_gaps(path, own - peers)), markets[self.market])

    def believed(self, markets: Markets) -> bool:
        return False

    def describe(self) -> str:
        return f"The {self.length}-bar trend against {self.market}."


class Breakout(Style):
    """The close's place in the range of the last `length` closes, smoothed over a quarter as many."""

    length: Span = 160
    """Bars in the range. From 80 on, it starts out believed."""

    def compute(self, markets: Markets) -> pd.Series:
        def place(close: pd.Series) -> Floats:
            closes = close.rolling(self.length, min_periods=max(self.length // 2, 2))
            top, bottom = closes.max().to_numpy(), closes.min().to_numpy()
            from_middle = (close.to_numpy() - bottom) - (top - close.to_numpy())
            return _average(from_middle / np.where(top == bottom, np.inf, top - bottom), self.length / 4, 1)

        return conviction(skipping_gaps(place, markets.traded.close) / USUAL_BREAKOUT)

    def believed(self, markets: Markets) -> bool:
        return self.length >= SLOW_BREAKOUT


class Carry(Style):
    """What holding earns in a year if prices stand still, over a year's volatility.

    It reads the file's `carry` field, and has no opinion without one.
    """

    length: Bars = 60
    """Bars to smooth it over. The gap between two contracts is noisy from day to day."""

    def compute(self, markets: Markets) -> pd.Series:
        return self._forecast(_carry_in_moves(markets), markets)

    def believed(self, markets: Markets) -> bool:
        return True

    def _forecast(self, in_moves: Floats, markets: Markets) -> pd.Series:
        size = np.clip(in_moves / sqrt(markets.bars_per_year) / USUAL_CARRY, -6, 6)
        return conviction(pd.Series(_average(size, self.length, 1), markets.index, copy=False))


class RelativeCarry(Carry):
    """The market's carry less the mean of its peers'. It has no opinion while it is its own only peer."""

    def compute(self, markets: Markets) -> pd.Series:
        peers = markets["peers"]["carry"].to_numpy()  # A basket's is in usual moves already.
        return _with_company(self._forecast(_carry_in_moves(markets) - peers, markets), markets["peers"])

    def believed(self, markets: Markets) -> bool:
        return False


class Skew(Style):
    """Long after sudden falls, short after sudden rises: bearing the risk of a crash is paid for."""

    length: Span = 250
    """Bars whose moves' skewness is measured."""

    def compute(self, markets: Markets) -> pd.Series:
        def skewness(path: pd.Series) -> Floats:
            moves = pd.Series(np.diff(path.to_numpy(), prepend=np.nan))
            skew = moves.rolling(max(self.length, 3), min_periods=max(self.length // 2, 3)).skew()
            return _average(skew.to_numpy(copy=True), self.length / 4, 1)

        return conviction(skipping_gaps(skewness, markets.output(_scaled_price(None))) / -USUAL_SKEW)

    def believed(self, markets: Markets) -> bool:
        return True


class RiskPremium(Style):
    """Always long in equities and bonds, whose holders are paid to bear risk. No opinion elsewhere."""

    words: tuple[str, ...] = ("equit", "stock", "share", "bond", "treasur", "fixed income", "credit")
    """It is long where the market's `asset_class` contains one of these, in any case."""

    def compute(self, markets: Markets) -> pd.Series:
        is_warm = markets.output(_scaled_price(None)).notna()
        return pd.Series(0.5, markets.index).where(is_warm & self.believed(markets))

    def believed(self, markets: Markets) -> bool:
        asset_class = (markets.traded.asset_class or "").lower().replace("_", " ")
        return any(word.lower() in asset_class for word in self.words)


def _with_company(forecast: pd.Series, basket: Market) -> pd.Series:
    """A market's gap to itself is an artefact of scaling, which would be blown up to a full forecast."""
    return forecast.where(basket["members"] > 1) if "members" in basket else forecast


def _carry_in_moves(markets: Markets) -> Floats:
    market = markets.traded
    if "carry" not in market:
        return np.full(len(markets), np.nan)
    points = market["carry"] * (market.close if market.prices == "percent" else 1.0)
    return (points.ffill(limit=CARRY_LASTS) / volatility(market.close)).to_numpy()


def _average(values: Floats, span: float, fewest: int) -> Floats:
    averages = np.full(len(values), np.nan)
    _fill_averages(values, 1 - 2 / (max(span, 1) + 1), fewest, averages)
    return averages


@jit(allocates=False)
def _fill_averages(values: Floats, decay: float, fewest: int, averages: Floats) -> None:
    """NaN on a blank, which is skipped, and until there are `fewest` values."""
    total, weight, count = 0.0, 0.0, 0
    for bar in range(len(values)):
        if not isnan(values[bar]):
            total, weight, count = decay * total + values[bar], decay * weight + 1, count + 1
            if count >= fewest:
                averages[bar] = total / weight
