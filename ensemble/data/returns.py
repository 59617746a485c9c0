"""A file of returns that is about to be traded as if it held prices."""

import numpy as np

from ensemble.core.errors import EnsembleError
from ensemble.data.readers import Reading

FEWEST_BARS, BARS_JUDGED = 20, 250
CROSSINGS = 0.3
"""The share of bars on which returns cross zero at the least. Independent ones do so on about half."""


def refuse_returns(reading: Reading) -> None:
    """Refuse closes that cross zero, or 1 as gross returns do, on bar after bar.

    No price does so: buying each low figure and selling each high one would never lose.
    """
    closes = reading.bars["close"].to_numpy()[:BARS_JUDGED]
    if len(closes) < FEWEST_BARS or "high" in reading.bars:
        return
    # A pegged currency also crosses 1, but by far less than a market moves.
    is_gross = 0.003 < np.median(np.abs(closes - 1)) < 0.1
    signs = np.sign(closes - 1 if is_gross else closes)
    signs = signs[signs != 0]
    if np.count_nonzero(np.diff(signs)) > CROSSINGS * len(closes):
        growth = "r" if is_gross else "(1 + r)"
        raise EnsembleError(
            f"{reading.source.origin}: '{reading.name}' seems to hold returns, not prices. Compound them "
            f"first, as {growth}.cumprod() does in pandas; divide returns in percent by 100 before that."
        )
