"""Tables of records, kept field by field and laid out a few dates at a time.

The step reads whole records, with one for every date and market. Most of such a table is blank or repeated:
markets that have not begun, costs that nobody stated, a lot that never changes. Only the rest is kept.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemble.core.arrays import Ints, Records
from ensemble.trading.layouts import blank

Dates = slice | Ints | int
"""Some rows of a table."""
Markets = slice | Ints
"""Some of its columns. With `Dates` that are also an array, they must be a slice."""
ALL = slice(None)
RECORDS_AT_ONCE = 8_000
"""So many stay in the processor's cache between being laid out and being read."""


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table whose entries are the `values` at `places`. A place of -1 takes the last, which is the blank.

    >>> closes = Lookup(np.array([10.0, 11.0, 0.0]), places=np.array([[0, -1], [0, 1]]))
    >>> closes[:].tolist()
    [[10.0, 0.0], [10.0, 11.0]]
    """

    values: NDArray[Any]
    places: Ints
    """(dates, markets)"""

    def __getitem__(self, where: Dates | tuple[Dates, Markets]) -> NDArray[Any]:
        return np.asarray(self.values[self.places[where]])


@dataclass(frozen=True, eq=False)
class RecordTable:
    """(dates, markets) of one of the `layouts`. A field that is not among `fields` is 0 throughout."""

    layout: type
    shape: tuple[int, int]
    fields: Mapping[str, NDArray[Any] | Lookup]
    """A table for each."""

    def __getitem__(self, field: str) -> NDArray[Any]:
        """One field, as a whole table."""
        if field not in self.fields:
            return np.zeros(self.shape, self.layout.__annotations__[field])
        return self.fields[field][:]

    def on(self, dates: Dates, markets: Markets = ALL) -> Records:
        """New records for these dates: (dates, markets), or for a single one (markets,)."""
        records = blank(self.layout, np.broadcast_to(False, self.shape)[dates, markets].shape)
        plain = np.asarray(records)
        places: dict[int, Ints] = {}  # Most fields share theirs.
        for field, table in self.fields.items():
            if not isinstance(table, Lookup):
                plain[field] = table[dates, markets]
                continue
            if id(table.places) not in places:
                places[id(table.places)] = np.ascontiguousarray(table.places[dates, markets], np.intp)
            plain[field] = table.values.take(places[id(table.places)])
        return records


def few_at_a_time(start: int, stop: int, markets: int) -> Iterator[slice]:
    """The dates from `start` up to `stop`, in stretches whose records are quick to lay out and to read.

    >>> [(one.start, one.stop) for one in few_at_a_time(5, 30, markets=400)]
    [(5, 25), (25, 30)]
    """
    length = max(RECORDS_AT_ONCE // markets, 16)
    for first in range(start, stop, length):
        yield slice(first, min(first + length, stop))
