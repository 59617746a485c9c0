"""Experts that are one bet on a whole asset class, such as that bonds lead equities.

All markets of a class get the same forecast, so their records are no separate evidence. The supervisors judge
such an expert on the class's basket, apart in each class, and `ClassWeighted` weights it there alone.
"""

from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from components.combinations import short_name
from components.series import Span
from components.styles import SLOW_TREND, trend_of
from ensemble import Component, Markets, class_name, is_in_class


class ClassBet(Component):
    """An expert that is judged and weighted apart in each asset class. Write `forecast`."""

    by_class: ClassVar[bool] = True

    asset_class: str | None = None
    """The only class in which it has an opinion, in any spelling. Left out, it is a bet in every class."""

    def compute(self, markets: Markets) -> pd.Series:
        """The `forecast` where it applies, and no opinion elsewhere."""
        if self.applies_to(markets):
            return self.forecast(markets)
        return pd.Series(np.full(len(markets), np.nan), markets.index, copy=False)

    def forecast(self, markets: Markets) -> pd.Series:
        """One value for each bar of a market that it applies to."""
        raise NotImplementedError

    def applies_to(self, markets: Markets) -> bool:
        """Whether the traded market is in its class."""
        return self.asset_class is None or is_in_class(markets.traded.asset_class, self.asset_class)


class ClassLead(ClassBet):
    """The trend of one asset class, as a forecast for the others: a weighted mean of its crossovers.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[100, 101] * 50, bond=np.arange(100))  # A portfolio makes `bond`.
    >>> ClassLead(market="bond").compute(markets).tail(2).tolist()
    [1.0, 1.0]
    """

    is_forecast: ClassVar[bool] = True

    market: str
    """The basket of the class that leads, or any other related market."""
    lengths: Annotated[tuple[Span, ...], Field(min_length=1)] = (4, 16, 64)
    """Bars in each crossover's fast average. The defaults follow moves of weeks, months and about a year."""
    weights: tuple[Annotated[float, Field(gt=0)], ...] = (1.0, 1.0, 0.5)
    """How much each length counts. The slowest counts for less, as a lead fades."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.lengths) != len(self.weights):
            raise ValueError(
                f"there are {len(self.lengths)} lengths but {len(self.weights)} weights. Give one for each"
            )
        return self

    @property
    def leader(self) -> str:
        """The basket that the report draws as leading."""
        return self.market

    def forecast(self, markets: Markets) -> pd.Series:
        """From -1 to 1, and mirrored where the relation is negative. A crossover still warming up is 0."""
        total = np.zeros(len(markets))
        is_silent = np.ones(len(markets), bool)
        for weight, length in zip(self.weights, self.lengths, strict=True):
            trend = trend_of(markets, self.market, length)
            is_blank = np.isnan(trend)
            trend[is_blank] = 0.0
            total += weight * trend
            is_silent &= is_blank
        total[is_silent] = np.nan
        return pd.Series(total / sum(self.weights), markets.index, copy=False)

    def applies_to(self, markets: Markets) -> bool:
        """A class does not lead itself: that is `PeerTrend`."""
        leader = markets[self.market]
        is_own_class = "members" in leader and leader.asset_class == class_name(markets.traded.asset_class)
        return super().applies_to(markets) and not is_own_class

    def believed(self, markets: Markets) -> bool:
        """Where the textbook or the study's `leads` state a relation, and it has a length of 16 or more."""
        is_stated = markets[self.market].relation != "unknown"
        return is_stated and max(self.lengths) >= SLOW_TREND and self.applies_to(markets)

    def describe(self) -> str:
        """Who leads whom."""
        return f"The trend of {self.market}, as a lead for {self.asset_class or 'each other class'}."


class ByClass(ClassBet):
    """Any expert, as a separate bet in each asset class, or in just one.

    >>> from components import Crossover
    >>> from ensemble.testing import generated_markets
    >>> trend_in_metals = ByClass(component=Crossover(), asset_class="metal")
    >>> trend_in_metals.compute(generated_markets()).count().item()  # an equity
    0
    """

    component: Component
    """The expert. Its zero must mean flat."""

    def forecast(self, markets: Markets) -> pd.Series:
        """The expert's own output."""
        return markets.output(self.component)

    def believed(self, markets: Markets) -> bool:
        """Where the expert is."""
        return self.applies_to(markets) and self.component.believed(markets)

    def describe(self) -> str:
        """The expert, and where."""
        return f"{short_name(self.component)}, in {self.asset_class or 'each class'}."
