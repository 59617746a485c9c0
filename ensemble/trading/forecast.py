"""One market's out-of-sample calls, and the terms on which they are traded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.markets import Market
from ensemble.trading.execution import Execution
from ensemble.trading.fills import column, forward_fill
from ensemble.trading.volatility import close_changes, trailing_volatility


@dataclass(frozen=True, eq=False)
class Forecast:
    """`market` has all the bars; `score` and `signal` cover the last of them."""

    market: Market
    score: pd.Series
    signal: Ints
    execution: Execution
    bars_per_year: float
    published: Floats | None = None
    """Positions already published for the first rows. They stand, and later ones carry on from them."""

    @property
    def rows(self) -> slice:
        """The out-of-sample bars among the market's."""
        return slice(len(self.market.index) - len(self.score), None)

    @property
    def dates(self) -> pd.Index:
        return self.market.index[self.rows]

    @property
    def in_points(self) -> bool:
        return self.market.prices == "points"

    @property
    def point_value(self) -> float:
        return self.execution.point_value or 1.0

    @property
    def worth(self) -> float:
        """The return that a position of 1 makes on a change of 1."""
        return self.point_value / self.execution.capital if self.in_points else 1.0

    @cached_property
    def close(self) -> Floats:
        """The last close known at each row."""
        return forward_fill(column(self.market, "close"))[self.rows]

    @cached_property
    def changes(self) -> Floats:
        """Close-to-close changes on all the market's bars."""
        return close_changes(self.market)

    @cached_property
    def volatility(self) -> Floats:
        """Their usual size, as known on each of those bars."""
        return trailing_volatility(self.changes)

    @cached_property
    def standing(self) -> Floats:
        """Each row's published position, or NaN where it is still to be decided."""
        standing = np.full(len(self.score), np.nan)
        if self.published is not None:
            standing[: len(self.published)] = self.published
        return standing
