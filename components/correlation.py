"""Whether two markets still move together, and whether one still leads."""

from functools import cache
from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from components.rolling import pearson, rank_correlations
from components.series import skipping_gaps
from components.trend import Lead
from ensemble import Bars, Component, Floats, Markets

# Ranks take time in proportion to the window, and their sums must fit in 64 bits.
Pairs = Annotated[int, Field(ge=3, le=100_000)]
Measure = Literal["pearson", "spearman", "kendall", "sign"]


class Correlation(Component):
    """The trailing correlation of the traded and the related market's changes.

    A negative relation mirrors the related market, so above 0 the two behave as you stated.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 11, 13, 12], bonds=[50, 48, 44, 46])
    >>> Correlation(market="bonds", length=3).compute(markets).round(2).tolist()
    [nan, nan, nan, -1.0]
    """

    directional: ClassVar[bool] = False

    market: str
    """The related market."""
    length: Pairs = 60
    """Pairs of changes to correlate: about a quarter of daily bars."""
    measure: Measure = "pearson"
    """Linear; by ranks (spearman, kendall), which one wild bar cannot sway; or the share of changes that
    agree in sign, less the share that disagree."""
    horizon: Bars = 1
    """Bars that each change spans."""

    def compute(self, markets: Markets) -> pd.Series:
        """From -1 to 1, over the bars on which both markets have a close."""
        related = markets[self.market].close * markets.sign(self.market)
        return skipping_gaps(self._of_closes, markets.traded.close, related)

    def changes(self, own: pd.Series, related: pd.Series) -> tuple[pd.Series, pd.Series]:
        """The two series to correlate, given closes without blanks."""
        return own.diff(self.horizon), related.diff(self.horizon)

    def _of_closes(self, own: pd.Series, related: pd.Series) -> pd.Series:
        return skipping_gaps(self._of_changes, *self.changes(own, related))

    def _of_changes(self, own: pd.Series, related: pd.Series) -> Floats | pd.Series:
        x, y = own.to_numpy(copy=True), related.to_numpy(copy=True)
        if self.measure == "pearson":
            return pearson(x, y, self.length)
        if self.measure == "sign":
            return pd.Series(np.sign(x) * np.sign(y)).rolling(self.length).mean()
        spearman, kendall = rank_correlations(x, y, self.length)
        return pd.Series(spearman if self.measure == "spearman" else kendall)


class PredictiveCorrelation(Correlation):
    """The trailing correlation of the related market's earlier change with the traded market's later one.

    Only finished pairs count. Above 0, following the related market's `Lead` has lately paid.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 10, 11, 13, 12], bonds=[50, 51, 53, 52, 60])  # a bar behind
    >>> echo = PredictiveCorrelation(market="bonds", length=3, horizon=1, market_length=1)
    >>> echo.compute(markets).round(2).tolist()
    [nan, nan, nan, nan, 1.0]
    """

    length: Pairs = 120
    """Finished pairs of changes to correlate: about half a year, since they overlap."""
    horizon: Bars = 5
    """Bars that the traded market's later change spans: a week of daily bars."""
    market_length: Bars = 5
    """Bars that the related market's earlier change spans. It ends where the later one starts."""

    def changes(self, own: pd.Series, related: pd.Series) -> tuple[pd.Series, pd.Series]:
        """The traded market's latest change, and the related market's that ended where it began."""
        return own.diff(self.horizon), related.diff(self.market_length).shift(self.horizon)


class CorrelatedLead(Lead):
    """Follow a related market's trend while the two move together, and oppose it while they move apart.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=[10, 11, 13, 12], bonds=[50, 48, 44, 46])  # Bonds end on a rise.
    >>> lead = CorrelatedLead(market="bonds", length=2, measure="channel", correlation_length=3)
    >>> lead.compute(markets).tolist()
    [nan, nan, nan, -1.0]
    """

    correlation_length: Pairs = 60
    """Pairs of changes to correlate."""

    def compute(self, markets: Markets) -> pd.Series:
        """The `Lead`, times the sign of the `Correlation`."""
        together = markets.output(_shared_correlation(market=self.market, length=self.correlation_length))
        return super().compute(markets) * np.sign(together.to_numpy())

    def believed(self, markets: Markets) -> bool:
        """Never: the correlation gives the sign, whatever relation was stated."""
        return False


_shared_correlation = cache(Correlation)
"""One object for all the variants that share it, so that `markets.output` computes it once."""
