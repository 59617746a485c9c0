"""Experts that compare the members of a universe with one another."""

from components.ranking.candles import Candle, QuietReturn, SessionReturn, UnusualRange
from components.ranking.factors import Beta, FactorReturn, ResidualReturn, ResidualVolatility
from components.ranking.measure import Measure, Ranked
from components.ranking.prices import LargestMove, PastReturn, PriceDistance, ReturnSkew, Volatility
from components.ranking.volume import (
    Illiquidity,
    PriceVolumeCorrelation,
    TradedValue,
    UnusualVolume,
    VolumeVariation,
)

__all__ = [
    "Beta",
    "Candle",
    "FactorReturn",
    "Illiquidity",
    "LargestMove",
    "Measure",
    "PastReturn",
    "PriceDistance",
    "PriceVolumeCorrelation",
    "QuietReturn",
    "Ranked",
    "ResidualReturn",
    "ResidualVolatility",
    "ReturnSkew",
    "SessionReturn",
    "TradedValue",
    "UnusualRange",
    "UnusualVolume",
    "Volatility",
    "VolumeVariation",
]
