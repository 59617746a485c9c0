"""The daily bars of all of one market's delivery months."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble.core.arrays import Floats, Ints, Times
from ensemble.data.readers.numbers import Values


@dataclass(frozen=True, eq=False)
class Curve:
    """A row for each month and date that has a close, in the order of months and then of dates."""

    dates: Times
    """(dates,): every day on which some month has a bar. A *place* is a position among them."""
    months: Ints
    """(rows,)"""
    places: Ints
    """(rows,)"""
    values: Values
    """Those of open, high, low, close and volume that the files have, each of shape (rows,)."""

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Each month's rows."""
        starts = np.flatnonzero(np.diff(self.months, prepend=self.months[:1] - 1))
        stops = np.append(starts[1:], len(self.months))
        return {
            int(self.months[start]): slice(start, stop) for start, stop in zip(starts, stops, strict=False)
        }

    @cached_property
    def volume(self) -> Floats:
        """(rows,): 0 where it is blank, or where the files have none."""
        return np.nan_to_num(self.values.get("volume", np.zeros(len(self.months))))

    def volumes(self, month: int | None) -> Floats:
        """(dates,): one month's volume, and NaN where it has no bar."""
        volumes = np.full(len(self.dates), np.nan)
        if month in self.spans:
            rows = self.spans[month]
            volumes[self.places[rows]] = self.volume[rows]
        return volumes

    def months_on(self, place: int) -> list[int]:
        """Those that have a bar on one date, nearest first."""
        return list(self.months[self.places == place].tolist())

    def rows(self, months: Ints, places: Ints) -> Ints:
        """The row of each month at each place, or -1."""
        wanted = months * len(self.dates) + places
        rows = np.minimum(np.searchsorted(self._keys, wanted), len(self._keys) - 1)
        return np.where(self._keys[rows] == wanted, rows, -1)

    def at(self, name: str, rows: Ints) -> Floats:
        """One column on these rows, and NaN for a row of -1."""
        return np.where(rows >= 0, self.values[name][rows], np.nan)

    @cached_property
    def _keys(self) -> Ints:
        return np.asarray(self.months * len(self.dates) + self.places)
