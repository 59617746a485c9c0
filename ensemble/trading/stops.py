"""How far a trailing stop lies from the best close."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.markets import Market
from ensemble.trading.execution import Stop
from ensemble.trading.fills import column, forward_fill, shift


def stop_distances(market: Market, stop: Stop) -> Floats:
    """The distance known at each close, in price. NaN until the market has moved."""
    close = column(market, "close")
    previous = shift(forward_fill(close))
    if stop.measure == "std":
        unit = pd.Series(close - previous).rolling(stop.length, min_periods=2).std()
    else:
        # Without highs and lows, the true range is the move from close to close.
        high, low = np.fmax(column(market, "high"), close), np.fmin(column(market, "low"), close)
        true_range = np.maximum(high, previous) - np.minimum(low, previous)
        unit = pd.Series(true_range).ewm(alpha=1 / stop.length).mean()
    return stop.multiple * unit.where(unit > 0).ffill().to_numpy()
