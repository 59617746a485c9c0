"""What the cross-sectional experts share: a measure of each market, and its rank among the members."""

from typing import Literal

import numpy as np
import pandas as pd

from components.ranking.windows import change, first_date_needed, logarithm, reach
from ensemble import Bars, Component, EnsembleError, Floats, Panel, PanelComponent, mean_by_date, rank

USUAL_MOVE = 0.01
"""A market in points has no returns, so its usual move counts as one of this size."""


class Measure(PanelComponent):
    """One number for each member on each date. Write `measure(panel)`, and it is ranked for you.

    Above 0 is a member with more of the measure than most. Whether that is good is for the supervisors to
    find out. Windows count the panel's dates, and returns are logarithmic.

    >>> class Dearest(Measure):
    ...     def measure(self, panel):
    ...         return panel.close.to_numpy()
    >>> from ensemble.testing import panel_of
    >>> Dearest().compute(panel_of(cheap=[5, 5], dear=[80, 90])).iloc[-1].to_dict()
    {'cheap': -0.5, 'dear': 0.5}
    """

    scale: Literal["rank", "class_rank", "raw"] = "rank"
    """`rank` is its place among the members, from -1 to 1, and `class_rank` among those of its `asset_class`.
    `raw` is the measure itself. That also tells the state of the whole market, and so counts as context."""

    @property
    def directional(self) -> bool:  # type: ignore[override]
        """A rank is a bet on some members against the others. A raw measure is context."""
        return self.gives_ranks

    @property
    def gives_ranks(self) -> bool:
        """Unless its `scale` is raw."""
        return self.scale != "raw"

    def measure(self, panel: Panel) -> Floats:
        """An array of dates x markets, each row from that date and earlier ones."""
        raise EnsembleError(f"{type(self).__name__} needs a method measure(panel).")

    def compute(self, panel: Panel) -> pd.DataFrame:
        """The measure on its `scale`, for members only."""
        values = self.measure(panel)
        if self.scale == "raw":
            return panel.frame(np.where(panel.member.to_numpy(), values, np.nan))
        classes = panel.asset_class if self.scale == "class_rank" else None
        return rank(panel.frame(values), panel.member, classes)


class Windowed(Measure):
    """A measure of the last `length` bars."""

    length: Bars
    """Bars in the window."""

    @property
    def dates_rested_on(self) -> int:
        """The dates before a row that its outputs there rest on."""
        return reach(self.length)

    def first_date_needed(self, row: int) -> int | None:
        """A fresh start before those. A subclass from elsewhere may compute anything, so it needs all."""
        if not type(self).__module__.startswith(f"{__package__}."):
            return None
        return first_date_needed(row, self.dates_rested_on)


class Ranked(Measure):
    """Any other expert, ranked among the members.

    >>> from components import Price
    >>> from ensemble.testing import panel_of
    >>> Ranked(component=Price()).compute(panel_of(cheap=[5, 5], dear=[80, 90])).iloc[-1].to_dict()
    {'cheap': -0.5, 'dear': 0.5}
    """

    component: Component
    """The expert to rank. It may not have a fit."""

    def measure(self, panel: Panel) -> Floats:
        """That expert's output in every market."""
        return table_of(panel, self.component)


class LogPrice(PanelComponent):
    """The logarithm of the last close, however old, so that a return can span a halt."""

    def compute(self, panel: Panel) -> pd.DataFrame:
        """For a market in points, the running total of its moves."""
        prices = log_of(panel, "close")
        if (in_points := panel.in_points).any():
            prices[:, in_points] = USUAL_MOVE * panel.scaled_paths[:, in_points]
        return panel.frame(prices).ffill()


class BarReturn(PanelComponent):
    """Each bar's return from the close before. There is none without a bar, or without volume and move."""

    def compute(self, panel: Panel) -> pd.DataFrame:
        """NaN while a market is halted, which would otherwise look calm."""
        prices = table_of(panel, LOG_PRICE)
        returns = change(prices, 1)
        is_halted = (column_of(panel, "volume") == 0) & (returns == 0)
        np.copyto(returns, np.nan, where=is_halted | ~panel.has_news)
        return panel.frame(returns)


class MarketReturn(PanelComponent):
    """The members' mean return on each date, in every market's column."""

    def compute(self, panel: Panel) -> pd.DataFrame:
        """NaN on a date on which no member has a return."""
        means = mean_by_date(np.where(panel.member, table_of(panel, RETURNS), np.nan))
        return panel.frame(np.broadcast_to(means[:, None], panel.known.shape))


# One object of each, so that `panel.output` computes it once for all the experts that build on it.
LOG_PRICE = LogPrice()
RETURNS = BarReturn()
MARKET = MarketReturn()


def table_of(panel: Panel, component: Component) -> Floats:
    """A component's output as an array of dates x markets. Do not write to it."""
    return panel.output(component).to_numpy()


def column_of(panel: Panel, column: str) -> Floats:
    """A column of the bars as such an array. It is blank if no market has it, as in files of closes."""
    return panel[column].to_numpy() if column in panel else np.full(panel.known.shape, np.nan, order="F")


def log_of(panel: Panel, column: str) -> Floats:
    """The logarithm of a column of prices. It is blank for a market in points."""
    prices = logarithm(column_of(panel, column))
    prices[:, panel.in_points] = np.nan
    return prices
