"""Market regimes: which of five ideal markets the last bars most resemble."""

from components.regimes.classifiers import error_table, grade, graded_errors, pretrained, trained
from components.regimes.cycle import REGIMES, ideal_markets
from components.regimes.market_mode import MarketMode, PretrainedMarketMode, classify_regime, dominant_period

__all__ = [
    "REGIMES",
    "MarketMode",
    "PretrainedMarketMode",
    "classify_regime",
    "dominant_period",
    "error_table",
    "grade",
    "graded_errors",
    "ideal_markets",
    "pretrained",
    "trained",
]
