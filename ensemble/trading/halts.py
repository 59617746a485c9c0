"""The bars on which no order can fill: the market was halted, or locked at a limit.

Each is judged against the bars before it, so a file that never has volume, or never a range, has none.
"""

from weakref import WeakKeyDictionary

import numpy as np

from ensemble.core.arrays import Flags, forward_fill, mean_before, shift
from ensemble.core.markets import Market

MEMORY = 60
"""What is usual is judged on this many bars, of those on which the price moved. No halt wears it down."""
USUALLY = 0.6
"""The share of them that must have had volume, or a range, for its absence to mean something."""
LEAST_LIMIT = 1.5
"""A limit is at least this many mean moves away. A smaller move at one price is just a quiet bar."""

_JUDGED: WeakKeyDictionary[Market, Flags] = WeakKeyDictionary()
"""Labels of each horizon, the account and the evidence all ask about the same markets."""


def cannot_trade(market: Market) -> Flags:
    """For each of the market's bars, whether it is halted or locked at a limit.

    A *halted* bar has a volume of 0, where bars usually have some. A *locked* bar has one price all day
    after a large move, where bars usually have a range.

    >>> import pandas as pd
    >>> bars = pd.DataFrame({"close": [10.0, 10.1, 10.0, 10.0, 9.0], "volume": [7, 9, 8, 0, 20]})
    >>> cannot_trade(Market("it", bars)).tolist()
    [False, False, False, True, False]
    """
    if market not in _JUDGED:
        _JUDGED[market] = _halted_or_locked(market)
    return _JUDGED[market].copy()


def _halted_or_locked(market: Market) -> Flags:
    close = market.array("close")
    previous = shift(forward_fill(close))
    move = np.abs(close - previous)
    if market.prices == "percent":
        move = move / previous
    has_moved = move > 0

    is_blocked = np.zeros(len(close), bool)
    if "volume" in market and (market.array("volume") == 0).any():
        volume = market.array("volume")
        is_blocked |= (volume == 0) & (mean_before(volume > 0, has_moved, MEMORY) >= USUALLY)
    if "high" in market and "low" in market:
        spread = market.array("high") - market.array("low")
        jumps_at_one_price = (spread == 0) & has_moved
        if jumps_at_one_price.any():
            is_large = move >= LEAST_LIMIT * mean_before(move, has_moved, MEMORY)
            usually_ranges = mean_before(spread > 0, has_moved, MEMORY) >= USUALLY
            is_blocked |= jumps_at_one_price & is_large & usually_ranges
    return is_blocked
