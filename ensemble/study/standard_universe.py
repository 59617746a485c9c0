"""The standard study of a universe: measures that rank its members, and blocks that learn from them all."""

from collections.abc import Collection

from ensemble.study.standard import TWO_YEARS, Section, free_names

MEASURES: Section = {
    "return": {"type": "PastReturn", "length": [1, 3, 5, 20, 60]},
    "momentum": {"type": "PastReturn", "length": 250, "skip": 20},
    "year_ago": {"type": "PastReturn", "length": 250, "skip": 230},
    "from": {"type": "PriceDistance", "level": ["high", "low"], "length": [20, 250]},
    "from_mean": {"type": "PriceDistance", "level": "mean", "length": [5, 60]},
    "volatility": {"type": "Volatility", "length": [20, 120]},
    "skew": {"type": "ReturnSkew", "length": 60},
    "largest": {"type": "LargestMove", "side": ["rise", "fall"], "length": 20},
    "beta": {"type": "Beta", "length": 120},
    "market_correlation": {"type": "Beta", "length": 20, "correlation": True},
    "factor_return": {"type": "FactorReturn", "length": [5, 20, 250]},
    "residual": {"type": "ResidualReturn", "length": [1, 5, 20]},
    "residual_momentum": {"type": "ResidualReturn", "length": 250, "skip": 20},
    "residual_volatility": {"type": "ResidualVolatility", "length": 20},
    "volume": {"type": "UnusualVolume", "length": [1, 5], "usual": 20},
    "slow_volume": {"type": "UnusualVolume", "length": 20, "usual": 250},
    "volume_variation": {"type": "VolumeVariation", "length": 20},
    "traded_value": {"type": "TradedValue", "length": 20},
    "illiquidity": {"type": "Illiquidity", "length": 60},
    "volume_with": {"type": "PriceVolumeCorrelation", "of": ["price", "return"], "length": 20},
    "session": {"type": "SessionReturn", "session": ["night", "day"], "length": [1, 20]},
    "candle": {"type": "Candle", "part": ["upper", "lower", "close"], "length": [1, 5]},
    "range": {"type": "UnusualRange"},
    "quiet_return": {"type": "QuietReturn"},
    "loud_return": {"type": "QuietReturn", "bars": "wide", "length": 20},
    "raw_return": {"type": "PastReturn", "length": [1, 5, 20, 60], "scale": "raw"},
    "raw_from": {"type": "PriceDistance", "level": ["high", "low"], "length": 20, "scale": "raw"},
    "raw_volatility": {"type": "Volatility", "length": 20, "scale": "raw"},
    "raw_volume": {"type": "UnusualVolume", "length": [1, 5], "usual": 60, "scale": "raw"},
    "raw_night": {"type": "SessionReturn", "length": 1, "scale": "raw"},
    "raw_candle": {"type": "Candle", "part": ["range", "close"], "length": 1, "scale": "raw"},
}

RULES = {"max_conditions": 3, "population": 60, "generations": 4, "committee": 16, "penalty": 0.001}
LEARNERS: Section = {
    "linear": {"type": "RidgeRegression", "horizon": [3, 10]},
    "kernel": {"type": "KernelRegression", "horizon": 5, "ridge": 10.0},
    "network": {"type": "RectifierNetwork", "horizon": [3, 10], "sample": 1_000_000},
    "rules": {"type": "EvolvedRules", "horizon": 5, "sample": 150_000, **RULES},
    "trees": {"type": "BoostedTrees", "horizon": 10},
}
SUPERVISION: Section = {
    "component": {"after_costs": False, "hurdle": 0.0},
    "knowledge": {"most_pooled": 80, "duplicate": 0.98},
}
"""A measure that is too quick to trade alone still tells a block when to trade, and rows are plenty."""


def universe_components(taken: Collection[str]) -> Section:
    """The measures, under names that no block or vote has `taken`."""
    return free_names(MEASURES, taken)


def universe_knowledge(taken: Collection[str]) -> Section:
    """Each kind of learner at each horizon, for the collaboration supervisor to choose among after costs."""
    shared = {"refit": TWO_YEARS, "scale_with_bars": True}
    return free_names({name: learner | shared for name, learner in LEARNERS.items()}, taken)
