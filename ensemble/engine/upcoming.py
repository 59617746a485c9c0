"""The rows that a pooled fit decides on, and the way back from its outputs to each track's window."""

from collections.abc import Callable, Sequence

import numpy as np

from ensemble.core.arrays import Floats, Ints
from ensemble.engine.outputs import Cells
from ensemble.engine.track import Track

BATCH = 1024
"""Rows that a pooled model is asked about at a time."""


class Upcoming:
    """The cells of the refits that one fit serves, from the refit `since` on.

    A row's last bits depend on its place in its batch. So rows come date by date, and later ones move no
    earlier one; and where refits before `since` are left out, blank rows keep the others in their places.
    """

    def __init__(self, tracks: Sequence[Track], served: range, since: int) -> None:
        self._tracks = tracks
        left_out = sum(len(cells) for number in range(served.start, since) for cells in self._own(number))
        self._blank_rows = left_out % BATCH
        self._cells: dict[int, Cells] = {}
        self._places: dict[int, Ints] = {}
        """By refit: the row of each cell, taken track by track."""
        self._length = self._blank_rows
        panel = tracks[0].history.panel
        for number in range(max(served.start, since), served.stop):
            by_track = np.concatenate([np.zeros(0, int), *self._own(number)])
            by_date = np.argsort(panel.cell_rows[by_track], kind="stable")
            self._cells[number] = Cells(by_track[by_date], panel)
            self._places[number] = np.empty_like(by_date)
            self._places[number][by_date] = self._length + np.arange(len(by_date))
            self._length += len(by_date)

    def inputs(self, width: int, gather: Callable[[int, Cells], Floats]) -> Floats:
        """(rows, inputs). `gather` gives those of one refit's cells."""
        inputs = np.empty((self._length, width), np.float32)
        inputs[: self._blank_rows] = np.nan
        start = self._blank_rows
        for number, cells in self._cells.items():
            inputs[start : start + len(cells)] = gather(number, cells)
            start += len(cells)
        return inputs

    def shares(self, number: int, outputs: Floats) -> list[Floats]:
        """Of the fit's `outputs` on all rows, those of each track that has a window at this refit."""
        stops = np.cumsum([len(cells) for cells in self._own(number)], dtype=int)
        return np.split(outputs[self._places[number]], stops)[:-1]

    def _own(self, number: int) -> list[Ints]:
        windows = ((track, track.windows.get(number)) for track in self._tracks)
        return [track.cells.numbers[window.start : window.stop] for track, window in windows if window]
