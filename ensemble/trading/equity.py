"""The account's value over time, from its returns."""

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.trading.fills import shift


def equity_curve(returns: Floats, compound: bool = True) -> Floats:
    """Equity at each close, from a start of 1. Once it reaches zero, it stays there.

    Returns on a fixed number of contracts are shares of the starting capital, so they do not `compound`.
    """
    equity = np.cumprod(np.maximum(1 + returns, 0.0)) if compound else 1 + np.cumsum(returns)
    return np.where(np.minimum.accumulate(equity) > 0, equity, 0.0)


def stakes(returns: Floats, compound: bool) -> Floats:
    """The share of starting capital that each bar's return applies to. No bar loses more than is left."""
    equity = equity_curve(returns, compound)
    opening = shift(equity, 1, 1.0)
    stake = opening.copy() if compound else np.where(opening > 0, 1.0, 0.0)
    ruin = (equity == 0) & (opening > 0)
    stake[ruin] = opening[ruin] / -returns[ruin]
    return stake
