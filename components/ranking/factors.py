"""A return split in two: what a market shares with others, and what is its own.

The shared part comes from statistical factors, the principal components of the members' returns. They stand
in for the market, its industries and its styles, which a file of prices does not name.
"""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from components.ranking import windows
from components.ranking.measure import MARKET, RETURNS, Windowed, table_of
from components.ranking.prices import PastReturn
from components.series import Span
from ensemble import Bars, Floats, Panel, PanelComponent, jit

HISTORY, REFIT = 250, windows.FRESH_START
"""The dates that the factors are found on, and those between two estimates."""
FACTORS_REACH = windows.reach(HISTORY, 1)
"""An estimate rests on the deviations of the date before it."""
MOST_FACTORS = 10
MEMBERS_PER_FACTOR = 10
LARGEST_MOVE = 4.0
"""In a market's standard deviations, so that one jump does not make a factor."""


class SharedReturn(PanelComponent):
    """The part of each bar's return that the factors explain, with loadings from earlier dates."""

    def first_date_needed(self, row: int) -> int:
        """A fresh start, as the estimates then fall on the same dates."""
        return windows.first_date_needed(row, FACTORS_REACH)

    def compute(self, panel: Panel) -> pd.DataFrame:
        """NaN until a market has returns on half of the `HISTORY` before an estimate."""
        returns = table_of(panel, RETURNS)
        deviations = windows.positive(np.sqrt(windows.mean(returns * returns, HISTORY)))
        is_member = panel.member.to_numpy()
        shared = np.full_like(returns, np.nan)
        with threadpool_limits(1):
            for start in range(2 * REFIT, len(returns), REFIT):
                first = max(start - HISTORY, 0)
                deviation = deviations[start - 1]
                moves = np.nan_to_num(returns[first : start + REFIT] / deviation)
                earlier, later = np.split(moves.clip(-LARGEST_MOVE, LARGEST_MOVE), [start - first])
                members = np.flatnonzero(is_member[start - 1] & ~np.isnan(deviation))
                if len(members) > 1:
                    shared[start : start + REFIT] = _explained(earlier, later, members) * deviation
        return panel.frame(np.where(np.isnan(returns), np.nan, shared))


def _explained(earlier: Floats, later: Floats, members: np.ndarray) -> Floats:
    """(later dates, markets): the moves that follow from the factors of the members' `earlier` ones.

    With X = U S V' for those, a market's loadings are U' times its earlier moves, and a later date's factors
    are its members' moves times V / S. U comes from X X', so time grows in proportion to the members.
    """
    of_members = np.ascontiguousarray(earlier[:, members])
    squares, axes = np.linalg.eigh(of_members @ of_members.T)
    count = np.clip(len(members) // MEMBERS_PER_FACTOR, 1, MOST_FACTORS)
    kept = np.flatnonzero(squares > 1e-9 * squares[-1])[-count:]
    loadings = _product(axes[:, kept].T, earlier)
    factors = _product(later[:, members], loadings[:, members].T / squares[kept])
    return _product(factors, loadings)


def _product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, added in one order. BLAS's order, and so its last bits, would depend on the shapes."""
    product = np.zeros((len(left), right.shape[1]))
    _add_product(np.ascontiguousarray(left), np.ascontiguousarray(right), product)
    return product


@jit()
def _add_product(left: Floats, right: Floats, product: Floats) -> None:
    for row in range(len(left)):
        for term in range(len(right)):
            for column in range(right.shape[1]):
                product[row, column] += left[row, term] * right[term, column]


SHARED = SharedReturn()


def _residuals(panel: Panel) -> Floats:
    return table_of(panel, RETURNS) - table_of(panel, SHARED)


class FactorReturn(Windowed):
    """The mean return over `length` bars of the markets that move like this one: its industry's momentum.

    >>> FactorReturn(length=5).length
    5
    """

    length: Bars = 20
    """Bars in the window."""

    @property
    def dates_rested_on(self) -> int:
        """Its window's, on top of the factors'."""
        return FACTORS_REACH + windows.reach(self.length)

    def measure(self, panel: Panel) -> Floats:
        """The part of its return that up to ten principal components of the members explain."""
        return windows.mean(table_of(panel, SHARED), self.length)


class ResidualReturn(PastReturn):
    """The mean return that is a market's own, beyond `FactorReturn`, over its usual size.

    Over days it tends to reverse, and over a year to go on.

    >>> ResidualReturn(length=250, skip=20).skip
    20
    """

    @property
    def dates_rested_on(self) -> int:
        """The longer of its two windows', on top of the factors'."""
        return FACTORS_REACH + max(windows.reach(self.length - self.skip, self.skip), windows.reach(HISTORY))

    def measure(self, panel: Panel) -> Floats:
        """The usual size is the root mean square of a year's residuals."""
        residuals = _residuals(panel)
        usual = windows.positive(np.sqrt(windows.mean(residuals * residuals, HISTORY)))
        return windows.lagged(windows.mean(residuals, self.length - self.skip), self.skip) / usual


class ResidualVolatility(Windowed):
    """The standard deviation over `length` bars of the returns that are a market's own.

    >>> ResidualVolatility().length
    20
    """

    length: Span = 20
    """Bars in the window."""

    @property
    def dates_rested_on(self) -> int:
        """Its window's, on top of the factors'."""
        return FACTORS_REACH + windows.reach(self.length)

    def measure(self, panel: Panel) -> Floats:
        """For one bar, not a year."""
        return np.sqrt(windows.variance(_residuals(panel), self.length))


class Beta(Windowed):
    """How far a market has moved with the mean of the members, over `length` bars.

    >>> from ensemble.testing import panel_of
    >>> Beta(length=2).compute(panel_of(calm=[50, 51, 50], wild=[50, 60, 50])).iloc[-1].to_dict()
    {'calm': -0.5, 'wild': 0.5}
    """

    length: Span = 120
    """Bars in the window."""
    correlation: bool = False
    """Give the correlation, which leaves the market's own volatility out of it."""

    def measure(self, panel: Panel) -> Floats:
        """The slope of its returns on the members' mean return."""
        returns = table_of(panel, RETURNS)
        covariance, own, market = windows.comoments(returns, table_of(panel, MARKET), self.length)
        return np.asarray(covariance / (np.sqrt(own * market) if self.correlation else market))
