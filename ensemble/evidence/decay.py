"""Whether the last five years were much worse than the years before them."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.trading.metrics import sharpe_ratio

RECENT_YEARS = 5
FEWEST_EARLIER_YEARS = 1
MOST_KEPT = 0.5
"""An edge that keeps more than this share of its Sharpe ratio is not much worse, however sure the fall."""
MOST_CHANCE = 0.05


@dataclass(frozen=True)
class Decay:
    """The Sharpe ratio of the last five years, beside that of all the years before.

    >>> Decay(earlier_sharpe=1.7, recent_sharpe=0.3, p_value=0.001).is_much_worse
    True
    """

    earlier_sharpe: float
    recent_sharpe: float
    p_value: float
    """The chance of so large a fall if the edge had not changed."""

    @property
    def is_much_worse(self) -> bool:
        """Whether a profit lost over half of its Sharpe ratio, and more than chance explains."""
        is_large = self.earlier_sharpe > 0 and self.recent_sharpe < MOST_KEPT * self.earlier_sharpe
        return is_large and self.p_value < MOST_CHANCE


def recent_rows(dates: pd.Index) -> Flags | None:
    """Which dates are in the last five years. None if the record is hardly longer than that."""
    start = dates[-1] - pd.DateOffset(years=RECENT_YEARS)
    if dates[0] > start - pd.DateOffset(years=FEWEST_EARLIER_YEARS):
        return None
    return np.asarray(dates > start)


def measure_decay(returns: Floats, is_recent: Flags, bars_per_year: float) -> Decay:
    """Test the fall in the Sharpe ratio of these excess returns, one-sided.

    Over `n` bars an annual Sharpe ratio has a variance of about `bars_per_year / n`, times the variance
    ratio of the returns. The two periods do not overlap, so their variances add. The date between them is
    fixed beforehand: a search for the worst one would find a fall in any record.
    """
    earlier = returns[~is_recent]
    recent = returns[is_recent]
    earlier_sharpe = sharpe_ratio(earlier, bars_per_year)
    recent_sharpe = sharpe_ratio(recent, bars_per_year)
    variance = bars_per_year * (1 / len(earlier) + 1 / len(recent)) * variance_ratio(earlier, recent)
    p_value = NormalDist().cdf((recent_sharpe - earlier_sharpe) / math.sqrt(variance))
    return Decay(earlier_sharpe, recent_sharpe, p_value)


def variance_ratio(*periods: Floats) -> float:
    """How much more sums of neighbouring returns vary than sums of independent ones would; at least 1.

    Each period is measured from its own mean, or a real fall would pass for returns that run in streaks.
    """
    scores = np.concatenate([(period - period.mean()) / (period.std() or 1.0) for period in periods])
    if not scores.any():
        return 1.0
    length = math.ceil(len(scores) ** (1 / 3))
    sums = np.convolve(scores, np.ones(length), "valid")
    return max(float(sums.var() / (length * scores.var())), 1.0)
