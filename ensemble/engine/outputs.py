"""Many parts' outputs on the panel's axes, and the cells by which the engine finds its way in them.

A *cell* is one bar of one market. They are numbered market by market and in order of time, so a market's bars
lie side by side, and any set of bars, in one market or across many, is an array of numbers.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ensemble.core.arrays import Floats, Ints
from ensemble.core.panel import Panel


class Outputs:
    """A value in every cell for each of some components, blocks or votes. NaN is no opinion."""

    def __init__(self, names: Iterable[str], panel: Panel, dtype: DTypeLike = float) -> None:
        self.rows = {name: row for row, name in enumerate(names)}
        """Each part's place in `values`."""
        self._panel = panel
        self.values: Floats = np.full((len(self.rows), panel.first_cell[-1]), np.nan, dtype)
        """(parts, cells)."""

    def __getitem__(self, name: str) -> Floats:
        """One part's outputs, by cell."""
        return np.asarray(self.values[self.rows[name]])

    def at(self, name: str, cells: "Cells") -> Floats:
        """One part's outputs in these cells."""
        return cells.take(self[name])

    def table(self, name: str) -> Floats:
        """One part's outputs as dates x markets."""
        return self._panel.spread(self[name])


class Cells:
    """Some cells in a fixed order, such as one market's bars."""

    def __init__(self, numbers: Ints, panel: Panel) -> None:
        self.numbers = numbers
        self._panel = panel

    @classmethod
    def of_market(cls, column: int, panel: Panel) -> Self:
        """All of one market's."""
        cells = cls(np.arange(panel.first_cell[column], panel.first_cell[column + 1]), panel)
        cells.rows = panel.rows[panel.names[column]]
        cells._is_unbroken = True
        return cells

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def rows(self) -> Ints:
        """Each one's row in the panel."""
        return self._panel.cell_rows[self.numbers].astype(int)

    @cached_property
    def columns(self) -> Ints:
        """Each one's column in the panel."""
        return self._panel.cell_columns[self.numbers].astype(int)

    @cached_property
    def as_stored(self) -> Ints:
        """An order that goes through them market by market, which is the quickest to read."""
        return np.argsort(self._panel.cell_columns[self.numbers].astype(np.uint16), kind="stable")

    def index(self, start: int = 0, stop: int | None = None) -> slice | Ints:
        """What picks out those from `start` to `stop`. For one market's, a slice: it copies nothing."""
        numbers = self.numbers[start:stop]
        return slice(numbers[0], numbers[-1] + 1) if len(numbers) and self._is_unbroken else numbers

    def take(self, by_cell: NDArray[Any], start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """The values of these cells from `start` to `stop`, along the last axis. Do not write to them."""
        index = self.index(start, stop)
        values = by_cell[..., index] if isinstance(index, slice) else by_cell.take(index, axis=-1)
        values.flags.writeable = False
        return values

    @cached_property
    def _is_unbroken(self) -> bool:
        spans_its_length = self.numbers[-1] - self.numbers[0] == len(self) - 1
        return bool(spans_its_length and (np.diff(self.numbers) == 1).all())
