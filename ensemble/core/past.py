"""All that a fit or a supervisor may know. The future is absent, not forbidden."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.markets import Markets
from ensemble.core.window import DAILY_YEAR


class BarCosts(NamedTuple):
    """What a position of 1 costs on each bar, as a share of that bar's usual move: the unit of the labels."""

    trading: Floats
    """To buy or sell it."""
    holding: Floats
    """To keep it until the next bar: rolls and financing."""
    paced: Floats
    """The part of `trading` that the account pays on a slow series, which it follows at its own pace."""

    def at(self, bars: object) -> "BarCosts":
        """On these bars only: a slice, a mask or a list of their numbers."""
        return BarCosts(*(values[bars] for values in self))  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Past:
    """The bars before a window's first decision, and what trading them earned and cost.

    A component's `fit`, a supervisor's `judge` and a vote's `weights` each get one. The markets, labels,
    returns and costs all have a row for each of the same bars. A position of `signal` held over those bars
    would have earned `(signal * past.returns).sum()` usual moves before costs.
    """

    markets: Markets
    labels: pd.Series
    """What a long position decided at each bar earned over `horizon` bars, at the study's fill, in units
    of the volatility known then. NaN where it has not finished, and on bars that are only for warming up."""
    returns: pd.Series
    """The same over one bar. These do not overlap, so they suit tests of significance."""
    horizon: int
    window: int
    """The window's number, from 0."""
    seed: int
    """For any randomness: it depends only on the study's seed, the part's name and the window."""
    costs: BarCosts | None = None
    """The account's costs on the same bars. None means that trading is free."""
    year: float = DAILY_YEAR
    """The number of bars over which supervisors state a Sharpe ratio: 252 daily bars, 52 weekly ones."""
