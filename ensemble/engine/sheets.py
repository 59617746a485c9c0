"""Some experts' outputs in one array, and the loops that read them out for any cells."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.core.jit import jit

RANK_STEPS = 30_000
"""In two bytes, a rank is a whole number of these steps from 0 to 1. A universe's ranks fill gigabytes."""
NO_RANK = -(2**15)
CELLS_AT_ONCE = 112
"""Few enough that all their inputs stay in the processor's cache."""


class Sheet(NamedTuple):
    """An array of (experts, cells), in floats or as ranks in two bytes.

    >>> sheet = Sheet.empty(["size"], 3, np.int16)
    >>> sheet.write("size", np.array([-0.5, np.nan, 0.25]))
    >>> gathered = np.empty((1, 2), np.float32)
    >>> sheet.gather(["size"], np.array([2, 1]), gathered)
    >>> gathered.tolist()
    [[0.25, nan]]
    """

    rows: dict[str, int]
    values: NDArray[Any]

    @classmethod
    def empty(cls, names: Iterable[str], cells: int, dtype: DTypeLike) -> Self:
        """With nothing written yet. A `dtype` of int16 is for ranks."""
        rows = {name: row for row, name in enumerate(names)}
        return cls(rows, np.empty((len(rows), cells), dtype))

    def write(self, name: str, outputs: Floats) -> None:
        """Fill in one expert's row."""
        if self._holds_ranks:
            _to_steps(outputs, self.values[self.rows[name]])
        else:
            self.values[self.rows[name]] = outputs

    def gather(self, names: Sequence[str], places: Ints, gathered: Floats) -> None:
        """Of `gathered`, which is (names, places), fill in the rows of those that it holds."""
        sources, targets = self._own(names)
        _gather(self.values, self._holds_ranks, sources, places, targets, gathered)

    def gather_turned(
        self, names: Sequence[str], places: Ints, order: Ints, signs: Floats, sign_rows: Ints, inputs: Floats
    ) -> None:
        """The same for the columns of `inputs`, each place times its row of `signs`, read in this `order`."""
        sources, targets = self._own(names)
        _gather_turned(
            self.values, self._holds_ranks, sources, places, targets, order, signs, sign_rows, inputs
        )

    @property
    def _holds_ranks(self) -> bool:
        return self.values.dtype.kind == "i"

    def _own(self, names: Sequence[str]) -> tuple[Ints, Ints]:
        """For those that it holds: their rows here, and their places among the names."""
        targets = [place for place, name in enumerate(names) if name in self.rows]
        return rows_of(self.rows, (names[place] for place in targets)), np.array(targets, int)


@jit()
def _to_steps(ranks: Floats, steps: Ints) -> None:
    for cell, rank in enumerate(ranks):
        steps[cell] = NO_RANK if np.isnan(rank) else np.rint(rank * RANK_STEPS)


@jit()
def _gather(
    values: NDArray[Any], are_ranks: bool, sources: Ints, places: Ints, targets: Ints, gathered: Floats
) -> None:
    for number in range(len(sources)):
        source, target = values[sources[number]], gathered[targets[number]]
        for column in range(len(places)):
            target[column] = source[np.uint64(places[column])]  # Unsigned, it is not checked for a minus.
        if are_ranks:
            for column in range(len(places)):
                steps = np.float32(target[column])
                target[column] = np.float32(np.nan) if steps == NO_RANK else steps / np.float32(RANK_STEPS)


@jit()
def _gather_turned(
    values: NDArray[Any],
    are_ranks: bool,
    sources: Ints,
    places: Ints,
    targets: Ints,
    order: Ints,
    signs: Floats,
    sign_rows: Ints,
    inputs: Floats,
) -> None:
    gathered = np.empty((inputs.shape[1], CELLS_AT_ONCE), np.float32)
    columns = targets.astype(np.uint64)
    for first in range(0, len(order), CELLS_AT_ONCE):
        rows = order[first : first + CELLS_AT_ONCE]
        _gather(values, are_ranks, sources, places[rows], targets, gathered)
        for place, row in enumerate(rows):
            own, turns = inputs[row], signs[sign_rows[row]]
            for column in columns:
                own[column] = gathered[column, place] * turns[column]
