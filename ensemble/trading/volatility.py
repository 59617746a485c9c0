"""The size of a market's usual move, as known at each close."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.markets import Market
from ensemble.trading.fills import change, column, forward_fill, shift

SPAN = 60
WARM_UP = 10


def close_changes(market: Market) -> Floats:
    """Each close against the last one known, as a fraction or in points."""
    close = column(market, "close")
    return change(shift(forward_fill(close)), close, market.prices)


def trailing_volatility(changes: Floats, span: int = SPAN) -> Floats:
    """The exponentially weighted root mean square of changes. NaN until the market has moved."""
    variance = pd.Series(changes**2).ewm(span=span, min_periods=WARM_UP).mean().to_numpy()
    return np.sqrt(np.where(variance > 0, variance, np.nan))
