"""The classic styles of a futures portfolio: trend, breakout, carry, skew and the risk premium.

Each is a forecast in units of the market's own volatility, from -1 to 1 with a usual size near 0.5. So it
means the same in every market, which is what lets a pooled block learn from all of them at once.
"""

from functools import cache
from math import sqrt
from typing import ClassVar

import numpy as np
import pandas as pd

from components.rolling import crossover, exponential_average
from components.series import Span, channel_position, conviction, skipping_gaps, volatility
from ensemble import Bars, Component, Floats, Market, Markets, class_kind, scaled_path

LEAST_SPREAD = 0.1
"""In usual moves. A spread that moves less is rounding, and must not be blown up to a full forecast."""
SLOW_TREND, SLOW_BREAKOUT = 16, 80
"""From these lengths on, decades of published results speak for the style, and it starts out believed."""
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
        """In usual moves. NaN until the volatility is known."""
        return pd.Series(scaled_path(markets[self.market].array("close")), markets.index, copy=False)


_scaled_price = cache(ScaledPrice)
"""One object for all the styles that share it, so that `markets.output` computes it once."""


def path_of(markets: Markets, market: str | None = None) -> Floats:
    """The `ScaledPrice` of this market, or of the traded one."""
    return np.asarray(markets.outputs([_scaled_price(market=market)])[0])


def trend_of(markets: Markets, market: str | None, length: int) -> Floats:
    """The `crossover` of a market's scaled price, mirrored if its relation is negative."""
    return crossover(path_of(markets, market), length) * markets.sign(market)


class Crossover(Style):
    """Trend: the exponential average of `length` bars less that of four times as many, over volatility.

    Both averages are of the running total of the market's moves, each over its volatility. Their gap is
    divided by its standard deviation on a random walk, and two of those give 1.

    >>> from ensemble.testing import markets_of
    >>> Crossover(length=8).compute(markets_of(falling=np.arange(200, 100, -1))).tail(2).tolist()
    [-1.0, -1.0]
    """

    length: Span = 32
    """Bars in the fast average; 32 days follow trends of some months. From 16 on, it starts out believed."""
    market: str | None = None
    """The market to measure; the traded one if left out. `partners` gives the network trend."""

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1, and mirrored for a related market whose relation is negative."""
        return pd.Series(trend_of(markets, self.market, self.length), markets.index, copy=False)

    def believed(self, markets: Markets) -> bool:
        """From a length of 16, on the traded market or on one whose relation is stated."""
        is_stated = self.market is None or markets[self.market].relation != "unknown"
        return is_stated and self.length >= SLOW_TREND

    def describe(self) -> str:
        """Both lengths, and the market."""
        whose = f" of {self.market}" if self.market else ""
        return f"The crossover of the {self.length}-bar and {4 * self.length}-bar averages{whose}."


class PeerTrend(Crossover):
    """The trend of the market's asset class: the crossover of its peers' mean, itself included.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(corn=np.arange(200, 100, -1), peers=np.arange(100))  # A portfolio makes `peers`.
    >>> PeerTrend(length=8).compute(markets).tail(2).tolist()
    [1.0, 1.0]
    """

    market: str | None = "peers"
    """The basket or market to follow."""

    def believed(self, markets: Markets) -> bool:
        """From a length of 16."""
        return self.length >= SLOW_TREND


class RelativeTrend(Crossover):
    """The trend of the market against its peers. It has no opinion while the market is its own only peer.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(corn=[100, 101] * 50, peers=np.arange(100))  # It goes nowhere while they rise.
    >>> RelativeTrend(length=8).compute(markets).tail(2).tolist()
    [-1.0, -1.0]
    """

    market: str | None = "peers"
    """The basket or market to compare it with."""

    def compute(self, markets: Markets) -> pd.Series:
        """The crossover of the spread between the two, with each in units of its own volatility."""
        others = markets[self.market]
        if "own" in others:  # A basket is in usual moves already, and has this market's share of it.
            spread = others.array("own") - others.array("close")
        else:
            spread = path_of(markets) - path_of(markets, self.market)
        return _with_company(crossover(scaled_path(spread, LEAST_SPREAD), self.length), others)

    def believed(self, markets: Markets) -> bool:
        """Never: it has to earn its weight."""
        return False

    def describe(self) -> str:
        """The length, and what it is compared with."""
        return f"The {self.length}-bar trend against {self.market}."


class Breakout(Style):
    """The close's place in the range of the last `length` closes, smoothed over a quarter as many.

    >>> from ensemble.testing import markets_of
    >>> Breakout(length=20).compute(markets_of(rising=np.arange(100))).tail(2).round(2).tolist()
    [0.91, 0.91]
    """

    length: Span = 160
    """Bars in the range; 160 days are about eight months. From 80 on, it starts out believed."""

    def compute(self, markets: Markets) -> pd.Series:
        """The smoothed `channel_position`, over twice its usual 0.55. At first, half the bars will do."""

        def place(close: pd.Series) -> Floats:
            position = channel_position(close, self.length, fewest=max(self.length // 2, 2))
            return exponential_average(position.to_numpy(), self.length / 4) / USUAL_BREAKOUT

        return conviction(skipping_gaps(place, markets.traded.close))

    def believed(self, markets: Markets) -> bool:
        """From a length of 80."""
        return self.length >= SLOW_BREAKOUT


class Carry(Style):
    """What holding earns in a year if prices stand still, over a year's volatility.

    It reads the file's `carry` field, and has no opinion without one. A ratio of 0.5 gives a forecast of 0.5.

    >>> bars = pd.DataFrame({"close": [100.0, 101.0] * 10, "carry": 4.0})  # 4 points, against sqrt(252)
    >>> markets = Markets({"corn": Market("corn", bars, prices="points")}, trade="corn")
    >>> Carry().compute(markets).tail(2).round(2).tolist()
    [0.25, 0.25]
    """

    length: Bars = 60
    """Bars to smooth it over, about a quarter. The gap between two contracts is noisy from day to day."""

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1. Each bar's ratio is capped at 3 before it is smoothed."""
        return self._forecast(markets)

    def believed(self, markets: Markets) -> bool:
        """Always."""
        return True

    def _forecast(self, markets: Markets, less: Floats | float = 0.0) -> pd.Series:
        in_moves = markets.traded.carry_points.to_numpy() / volatility(markets.traded.close).to_numpy() - less
        size = np.clip(in_moves / sqrt(markets.bars_per_year) / USUAL_CARRY, -6, 6)
        return conviction(pd.Series(exponential_average(size, self.length), markets.index, copy=False))


class RelativeCarry(Carry):
    """The market's carry less the mean of its peers'. It has no opinion while it is its own only peer.

    >>> bars = pd.DataFrame({"close": [100.0, 101.0] * 10, "carry": 4.0})
    >>> corn, peers = Market("corn", bars, prices="points"), Market("peers", bars.assign(carry=8.0))
    >>> RelativeCarry().compute(Markets({"corn": corn, "peers": peers}, "corn")).tail(2).round(2).tolist()
    [-0.25, -0.25]
    """

    def compute(self, markets: Markets) -> pd.Series:
        """On the scale of `Carry`."""
        peers = markets["peers"].array("carry")  # A basket's is in usual moves already.
        return _with_company(self._forecast(markets, less=peers).to_numpy(), markets["peers"])

    def believed(self, markets: Markets) -> bool:
        """Never: it has to earn its weight."""
        return False


class Skew(Style):
    """Long after sudden falls, short after sudden rises: bearing the risk of a crash is paid for.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=np.cumsum([1, 1, 1, 1, -4] * 60))  # up the stairs and down the lift
    >>> Skew(length=100).compute(markets).tail(2).tolist()
    [1.0, 1.0]
    """

    length: Span = 250
    """Bars whose moves' skewness is measured: about a year, since sudden moves are rare."""

    def compute(self, markets: Markets) -> pd.Series:
        """The skewness of the scaled moves, smoothed over a quarter as many bars. One of -0.8 gives 1."""

        def skewness(path: pd.Series) -> Floats:
            moves = pd.Series(np.diff(path.to_numpy(), prepend=np.nan))
            skew = moves.rolling(max(self.length, 3), min_periods=max(self.length // 2, 3)).skew()
            return exponential_average(skew.to_numpy(), self.length / 4) / -USUAL_SKEW

        return conviction(skipping_gaps(skewness, markets.output(_scaled_price(market=None))))

    def believed(self, markets: Markets) -> bool:
        """Always."""
        return True


class RiskPremium(Style):
    """Always long in equities and bonds, whose holders are paid to bear risk. No opinion elsewhere.

    >>> from ensemble.testing import generated_markets
    >>> RiskPremium().compute(generated_markets()).tail(2).tolist()  # an equity
    [0.5, 0.5]
    """

    words: tuple[str, ...] | None = None
    """It is long where `asset_class` contains one of these. Left out: where that names equities or bonds."""

    def compute(self, markets: Markets) -> pd.Series:
        """0.5, the usual size of a forecast, once the market's volatility is known."""
        has_opinion = ~np.isnan(path_of(markets)) & self.believed(markets)
        return pd.Series(np.where(has_opinion, 0.5, np.nan), markets.index, copy=False)

    def believed(self, markets: Markets) -> bool:
        """Wherever it has an opinion."""
        if self.words is None:
            return class_kind(markets.traded.asset_class) in ("equity", "bond")
        asset_class = (markets.traded.asset_class or "").lower().replace("_", " ")
        return any(word.lower() in asset_class for word in self.words)


def _with_company(forecast: Floats, basket: Market) -> pd.Series:
    """A market that is its own only peer has nothing to be compared with."""
    if "members" in basket:
        forecast = np.where(basket.array("members") > 1, forecast, np.nan)
    return pd.Series(forecast, basket.index, copy=False)
