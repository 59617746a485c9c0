"""The array types that pass between folders."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Times = np.ndarray[Any, np.dtype[Any]]
"""Dates, times or lengths of time, in any of NumPy's units."""
Records = np.recarray[Any, np.dtype[Any]]
"""Entries with named fields. A loop over them compiles far sooner than one over a tuple of arrays."""


def records(**fields: NDArray[Any]) -> Records:
    """Arrays of one shape as a single array, whose entries have a field for each.

    >>> float(records(price=np.array([9.5, 10.0]), is_open=np.array([True, False]))[1].price)
    10.0
    """
    layout = np.dtype([(name, values.dtype) for name, values in fields.items()], align=True)
    return np.rec.fromarrays(list(fields.values()), layout)


def rows_of(rows: Mapping[str, int], names: Iterable[str]) -> Ints:
    """Where these names are in a table, as an index that also works when there are none.

    >>> rows_of({"trend": 0, "carry": 1}, ["carry", "trend"]).tolist()
    [1, 0]
    """
    return np.array([rows[name] for name in names], dtype=int)
