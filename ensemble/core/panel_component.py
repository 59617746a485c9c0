"""The expert that sees all markets at once, and so can rank them."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.catalog import is_certified
from ensemble.core.component import Component
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel


class PanelComponent(Component):
    """An expert on the whole panel. Write `compute(panel)`, which is called once for all markets.

    It is probed for look-ahead like any other. Each market's order gets the latest row of the result that had
    closed everywhere before that order fills, so a late close in one market never reaches another too soon.
    Read an input, of either kind, with `panel.output(...)`.

    >>> class Momentum(PanelComponent):
    ...     def compute(self, panel):
    ...         growth = panel.close / panel.close.shift(2)
    ...         return growth.where(panel.member).rank(axis=1, pct=True) - 0.5
    >>> from ensemble.testing import panel_of
    >>> Momentum().compute(panel_of(slow=[10, 10, 11], fast=[10, 11, 13])).iloc[-1].to_dict()
    {'fast': 0.5, 'slow': 0.0}
    """

    is_forecast: ClassVar[bool] = True
    """A panel's output means the same in every market, and rescaling each would change their order."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if cls.fit is not Component.fit:
            raise EnsembleError(
                f"{cls.__name__} is a PanelComponent, which has no fit. Let a pooled block learn from it."
            )

    def compute(self, panel: Panel) -> pd.DataFrame:
        """A frame of dates x markets, each row from that date and earlier ones. NaN is no opinion."""
        raise EnsembleError(f"{type(self).__name__} needs a method compute(panel).")

    @property
    def gives_ranks(self) -> bool:
        """Whether its outputs are places from -1 to 1. It counts only beside a `first_date_needed`."""
        return False

    def first_date_needed(self, row: int) -> int | None:
        """The row on which the dates may begin, for the outputs from `row` on to keep their last bit.

        None says that it may need them all. Only a certified component is taken at its word.
        """
        return None

    def evaluate_panel(self, panel: Panel) -> Floats:
        """`compute`, checked: a table of floats with no infinities."""
        if self.needs_fitting():
            raise EnsembleError("a PanelComponent is computed once, so none of its inputs may have a fit.")
        own = self if is_certified(type(self)) else self._scratch_copy()
        output: Any = own.compute(panel)
        if isinstance(output, pd.DataFrame):
            output = _on_axes(output, panel)
        elif not isinstance(output, np.ndarray) or output.shape != panel.known.shape:
            raise EnsembleError(
                f"compute must return a DataFrame of dates x markets, not {type(output).__name__}."
            )
        # The user's code might write to its array again.
        values = np.array(output, dtype=float, order="F", copy=None if own is self else True)
        is_infinite = np.isinf(values)
        return np.where(is_infinite, np.nan, values) if is_infinite.any() else values

    def _checked_output(self, markets: Markets) -> Floats:
        """The traded market's column, for a component of one market that has this as an input."""
        if self.key not in markets.from_panel:
            raise EnsembleError(
                f"{type(self).__name__} needs all markets. Try it with compute(study.panel()), or make it an "
                "input of your component: a field of type Component."
            )
        return np.array(markets.from_panel[self.key])

    @property
    def key(self) -> str:
        """What it goes by among the columns that a market's components are handed."""
        return f"{type(self).__module__}.{self!r}"


def panel_inputs(component: Component) -> list[PanelComponent]:
    """The panel components that a component of one market reads, at any depth, with the deepest first."""
    found: list[PanelComponent] = []
    for source in component.sources():
        found += panel_inputs(source)
        if isinstance(source, PanelComponent) and not isinstance(component, PanelComponent):
            found.append(source)
    return found


def _on_axes(output: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """A frame may leave out dates and markets, which then have no opinion."""
    if output.index.equals(panel.dates) and output.columns.equals(panel.labels):
        return output
    if not (output.index.is_unique and output.index.isin(panel.dates).all()):
        raise EnsembleError("compute must return a DataFrame on the dates of panel.dates.")
    if not (output.columns.is_unique and output.columns.isin(panel.names).all()):
        raise EnsembleError("compute must return a DataFrame whose columns are markets of the panel.")
    return output.reindex(index=panel.dates, columns=list(panel.names))
