"""How often the verdict says "much worse lately", on daily returns with a known Sharpe ratio.

    python benchmarks/decay.py [RECORDS]

The returns have fat tails and spells of high volatility. In the last column each also follows the one before.
"""

import sys

import numpy as np
from scipy.signal import lfilter

from ensemble.evidence.decay import RECENT_YEARS, measure_decay

YEAR = 252
EDGES = ((0.5, 0.5), (1.0, 1.0), (1.5, 1.5), (0.5, 0.0), (1.0, 0.0), (1.5, 0.3), (1.5, 0.0))
RECORDS = ((10, 0.0), (20, 0.0), (40, 0.0), (20, 0.2))
"""Years, and the correlation of each return with the last."""


def noise(bars, correlation, random):
    volatility = np.exp(lfilter([0.06], [1, -0.98], random.normal(size=bars)))
    shocks = lfilter([1], [1, -correlation], volatility * random.standard_t(5, bars))
    return shocks / shocks.std()


def share_flagged(earlier, recent, years, correlation, count):
    random = np.random.default_rng(0)
    is_recent = np.arange(years * YEAR) >= (years - RECENT_YEARS) * YEAR
    means = np.where(is_recent, recent, earlier) / np.sqrt(YEAR)
    flagged = 0
    for _ in range(count):
        returns = means + noise(len(means), correlation, random)
        flagged += measure_decay(returns, is_recent, YEAR).is_much_worse
    return flagged / count


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("Sharpe ratio", *(f"{years} years ({correlation})" for years, correlation in RECORDS), sep=" | ")
    for edge in EDGES:
        shares = [f"{share_flagged(*edge, *record, count):.1%}" for record in RECORDS]
        print("{} then {}".format(*edge), *shares, sep=" | ")
