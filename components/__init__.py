"""The built-in experts."""

from components.combinations import Consensus, Gated
from components.correlation import CorrelatedLead, Correlation, PredictiveCorrelation
from components.divergence import (
    DivergenceAge,
    DivergenceMode,
    DivergenceSum,
    EvolvedDivergenceSum,
    IntermarketDivergence,
)
from components.evolved import EvolvedComponent, EvolvedRule
from components.forecast import CorrectedForecast, Correction, LastError, RegressionForecast
from components.fuzzy import FuzzyDivergence, FuzzyRule
from components.indicators import Indicator, Price, RelativeVolume
from components.lags import Lagged, LaggedReturns, LagSampler, WeightedSum
from components.outside import AdmittedChange, OutsideSeries
from components.regimes import MarketMode, PretrainedMarketMode, classify_regime
from components.regimes.market_mode import _NetworkMode
from components.series import (
    conviction,
    distance_from_average,
    hold_until_reversed,
    regression_slope,
    scaled_change,
    scaled_distance,
    side_of_average,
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
    ScaledPrice,
    Skew,
)
from components.trend import Lead, Trend, TrendStrength
from ensemble import certify

__all__ = [
    "Breakout",
    "Carry",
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
    "FuzzyDivergence",
    "FuzzyRule",
    "Gated",
    "Indicator",
    "IntermarketDivergence",
    "LagSampler",
    "Lagged",
    "LaggedReturns",
    "Lead",
    "MarketMode",
    "OutsideSeries",
    "PeerTrend",
    "PredictiveCorrelation",
    "PretrainedMarketMode",
    "Price",
    "RegressionForecast",
    "RelativeCarry",
    "RelativeTrend",
    "RelativeVolume",
    "RiskPremium",
    "Skew",
    "Trend",
    "TrendStrength",
    "classify_regime",
    "conviction",
    "distance_from_average",
    "hold_until_reversed",
    "regression_slope",
    "scaled_change",
    "scaled_distance",
    "side_of_average",
    "skipping_gaps",
    "volatility",
]

# The tests probe all of these in full, and with them the plain components that their fits return.
certify(*(globals()[name] for name in __all__))
certify(Correction, EvolvedRule, LastError, ScaledPrice, AdmittedChange, WeightedSum, _NetworkMode)
