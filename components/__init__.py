"""The built-in experts. Each turns markets into one number for each bar, from that bar and earlier ones.

Above 0 is a call to be long, 0 is flat, and NaN is no opinion. An expert with `directional = False` gives
context instead, such as a trend's strength. One with `fit` learns anew in each window.
"""

from components import evolved, ranking, regimes, regression, styles
from components.class_bets import ByClass, ClassLead
from components.combinations import Consensus, Gated, Lagged
from components.correlation import CorrelatedLead, Correlation, PredictiveCorrelation
from components.divergence import (
    DivergenceAge,
    DivergenceMode,
    DivergenceSum,
    EvolvedDivergenceSum,
    IntermarketDivergence,
)
from components.evolved import CorrectedForecast, EvolvedComponent, RegressionForecast
from components.fuzzy import FuzzyDivergence, FuzzyRule
from components.indicators import Indicator, Price, RelativeVolume
from components.month_end import MonthEnd, Rebalancing, earning_days
from components.ranking import (
    Beta,
    Candle,
    FactorReturn,
    Illiquidity,
    LargestMove,
    PastReturn,
    PriceDistance,
    PriceVolumeCorrelation,
    QuietReturn,
    Ranked,
    ResidualReturn,
    ResidualVolatility,
    ReturnSkew,
    SessionReturn,
    TradedValue,
    UnusualRange,
    UnusualVolume,
    Volatility,
    VolumeVariation,
)
from components.regimes import MarketMode, PretrainedMarketMode, classify_regime
from components.regression import LaggedReturns, LagSampler, OutsideSeries
from components.series import (
    conviction,
    distance_from_average,
    regression_slope,
    scaled_change,
    scaled_distance,
    skipping_gaps,
    volatility,
)
from components.styles import (
    Breakout,
    Carry,
    Crossover,
    PeerTrend,
    RelativeCarry,
    RelativeTrend,
    RiskPremium,
    Skew,
)
from components.trend import Lead, Trend, TrendStrength
from ensemble import certify

__all__ = [
    "Beta",
    "Breakout",
    "ByClass",
    "Candle",
    "Carry",
    "ClassLead",
    "Consensus",
    "CorrectedForecast",
    "CorrelatedLead",
    "Correlation",
    "Crossover",
    "DivergenceAge",
    "DivergenceMode",
    "DivergenceSum",
    "EvolvedComponent",
    "EvolvedDivergenceSum",
    "FactorReturn",
    "FuzzyDivergence",
    "FuzzyRule",
    "Gated",
    "Illiquidity",
    "Indicator",
    "IntermarketDivergence",
    "LagSampler",
    "Lagged",
    "LaggedReturns",
    "LargestMove",
    "Lead",
    "MarketMode",
    "MonthEnd",
    "OutsideSeries",
    "PastReturn",
    "PeerTrend",
    "PredictiveCorrelation",
    "PretrainedMarketMode",
    "Price",
    "PriceDistance",
    "PriceVolumeCorrelation",
    "QuietReturn",
    "Ranked",
    "Rebalancing",
    "RegressionForecast",
    "RelativeCarry",
    "RelativeTrend",
    "RelativeVolume",
    "ResidualReturn",
    "ResidualVolatility",
    "ReturnSkew",
    "RiskPremium",
    "SessionReturn",
    "Skew",
    "TradedValue",
    "Trend",
    "TrendStrength",
    "UnusualRange",
    "UnusualVolume",
    "Volatility",
    "VolumeVariation",
    "classify_regime",
    "conviction",
    "distance_from_average",
    "earning_days",
    "regression_slope",
    "scaled_change",
    "scaled_distance",
    "skipping_gaps",
    "volatility",
]

# The tests probe all of these in full, and with them the plain components that their fits return.
certify(*(globals()[name] for name in __all__))
certify(evolved.Correction, evolved.EvolvedRule, evolved.LastError, styles.ScaledPrice)
certify(regression.AdmittedChange, regression.WeightedSum, regimes.market_mode._NetworkMode)
certify(ranking.measure.LogPrice, ranking.measure.BarReturn, ranking.measure.MarketReturn)
certify(ranking.factors.SharedReturn)
