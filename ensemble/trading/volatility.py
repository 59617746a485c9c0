"""The size of a market's usual move, as known at each close."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.markets import Market
from ensemble.core.window import pace
from ensemble.trading.fills import change, column, forward_fill, shift

SPAN = 60
WARM_UP = 10
# Even monthly bars need this many for a steady estimate.
SHORTEST_SPAN = 24
# A price is frozen once it has been repeated this many times running.
FROZEN_AFTER = 4


def close_changes(market: Market) -> Floats:
    """Each close against the last one known, as a fraction or in points."""
    close = column(market, "close")
    return change(shift(forward_fill(close)), close, market.prices)


def memory(daily_bars: int, bars_per_year: float) -> int:
    """A span that was chosen for daily bars, in bars of this size."""
    return max(round(daily_bars * pace(bars_per_year)), SHORTEST_SPAN)


def is_frozen(changes: Floats) -> Flags:
    """Where a price that once moved has stopped moving, as in a halt or a dead feed."""
    bars = np.arange(len(changes))
    last_move = np.maximum.accumulate(np.where(np.abs(changes) > 0, bars, -1))
    return np.asarray((last_move >= 0) & (bars - last_move >= FROZEN_AFTER))


def trailing_volatility(changes: Floats, span: int = SPAN, warm_up: int = WARM_UP) -> Floats:
    """The exponentially weighted root mean square of changes. NaN until the market has moved.

    Frozen prices are skipped: they are no sign that the market has become safe.
    """
    squares = pd.Series(np.where(is_frozen(changes), np.nan, changes**2))
    variance = squares.ewm(span=span, min_periods=warm_up, ignore_na=True).mean().to_numpy()
    return np.sqrt(np.where(variance > 0, variance, np.nan))
