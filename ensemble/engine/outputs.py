"""Many parts' outputs on the panel's axes, and the cells by which the engine finds its way in them.

A *cell* is one market on one date. Its number is `column * dates + row`, so a market's cells run in order of
time, and any set of bars, in one market or across many, is an array of numbers.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ensemble.core.arrays import Floats, Ints
from ensemble.core.panel import Panel


class Outputs:
    """A table for each of some components, blocks or votes. NaN is no opinion."""

    def __init__(self, names: Iterable[str], panel: Panel, dtype: DTypeLike = float) -> None:
        self.rows = {name: row for row, name in enumerate(names)}
        """Each part's place in `values`."""
        self._shape = panel.known.shape
        self.values: Floats = np.full((len(self.rows), panel.known.size), np.nan, dtype)
        """(parts, cells)."""

    def __getitem__(self, name: str) -> Floats:
        """One part's outputs, by cell."""
        return np.asarray(self.values[self.rows[name]])

    def table(self, name: str) -> Floats:
        """One part's outputs as dates x markets. It is the same memory, so it can be written to."""
        return self[name].reshape(self._shape, order="F")


class Cells:
    """Some cells in a fixed order, such as one market's bars."""

    def __init__(self, numbers: Ints, panel: Panel) -> None:
        self.numbers = numbers
        self._dates = len(panel)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def rows(self) -> Ints:
        """Each one's row in the panel."""
        return self.numbers % self._dates

    @cached_property
    def columns(self) -> Ints:
        """Each one's column in the panel."""
        return self.numbers // self._dates

    def take(self, by_cell: NDArray[Any], start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """The values of these cells from `start` to `stop`, along the last axis. Do not write to them."""
        numbers = self.numbers[start:stop]
        if len(numbers) and self._is_unbroken:  # As for one market alone, where a copy would cost much.
            values = by_cell[..., numbers[0] : numbers[-1] + 1]
        else:
            values = by_cell.take(numbers, axis=-1)
        values.flags.writeable = False
        return values

    @cached_property
    def _is_unbroken(self) -> bool:
        return bool((np.diff(self.numbers) == 1).all())


def by_cell(table: NDArray[Any]) -> NDArray[Any]:
    """A table of dates x markets, with a value for each cell."""
    return table.ravel(order="F")
