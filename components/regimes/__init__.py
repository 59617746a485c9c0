"""Market regimes: which of five ideal markets the last bars most resemble."""

from components.regimes.grading import error_table, grade, graded_errors
from components.regimes.ideal import REGIMES, ideal_markets
from components.regimes.market_mode import (
    MarketMode,
    PretrainedMarketMode,
    classify_regime,
    dominant_period,
    pretrained,
    trained,
)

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
