"""The array types that pass between folders, and the small steps that all of them take."""

from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Times = np.ndarray[Any, np.dtype[Any]]
"""Dates, times or lengths of time, in any of NumPy's units."""
Records = np.ndarray[Any, np.dtype[Any]]
"""Entries with named fields, which compiled loops change in place."""


def rows_of(rows: Mapping[str, int], names: Iterable[str]) -> Ints:
    """Where these names are in a table, as an index that also works when there are none.

    >>> rows_of({"trend": 0, "carry": 1}, ["carry", "trend"]).tolist()
    [1, 0]
    """
    return np.array([rows[name] for name in names], dtype=int)


def shift(values: Floats, bars: int = 1, first: float = np.nan) -> Floats:
    """Each bar gets the value from `bars` earlier, or from later if that is negative.

    >>> shift(np.array([1.0, 2.0, 3.0]), 1, first=0.0).tolist()
    [0.0, 1.0, 2.0]
    """
    moved = np.empty(len(values))
    kept = max(len(values) - abs(bars), 0)
    if bars >= 0:
        moved[:bars] = first
        moved[bars:] = values[:kept]
    else:
        moved[:kept] = values[-bars:]
        moved[kept:] = first
    return moved


def forward_fill(values: Floats) -> Floats:
    """Blanks take the last known value.

    >>> forward_fill(np.array([np.nan, 1.0, np.nan])).tolist()
    [nan, 1.0, 1.0]
    """
    filled = values.copy()
    is_blank = np.isnan(values)
    blanks = is_blank.nonzero()[0]
    if len(blanks):
        known_before = blanks - np.arange(len(blanks))
        # With none before it, a blank takes the first value, which is then blank too.
        filled[blanks] = np.concatenate([values[:1], values[~is_blank]])[known_before]
    return filled


def blanks_as_zero(values: Floats | Flags) -> Floats:
    """Unlike `np.nan_to_num`, it leaves infinities as they are, and so takes a third of the time.

    >>> blanks_as_zero(np.array([np.nan, 1.0])).tolist()
    [0.0, 1.0]
    """
    return np.where(np.isnan(values), 0.0, values)


def recent_totals(values: Floats | Flags, bars: int) -> NDArray[Any]:
    """The sum of the last so many values, on each bar. Flags are counted, in whole numbers.

    >>> recent_totals(np.array([1.0, 2.0, 4.0]), 2).tolist()
    [1.0, 3.0, 6.0]
    """
    totals = values.cumsum(dtype=np.int32 if values.dtype == bool else np.float64)
    totals[bars:] = totals[bars:] - totals[:-bars]
    return np.asarray(totals)


def mean_before(values: Floats | Flags, counts: Flags, memory: int, first: float = np.nan) -> Floats:
    """For each bar, the mean of the last `memory` values before it that count; `first` before any.

    >>> mean_before(np.array([2.0, 9.0, 4.0, 6.0, 0.0]), np.array([1, 0, 1, 1, 1], bool), memory=2).tolist()
    [nan, 2.0, 2.0, 3.0, 5.0]
    """
    totals = recent_totals(values[counts], memory)
    means = np.concatenate([[first], totals / np.minimum(np.arange(1, len(totals) + 1), memory)])
    return np.asarray(means.take(counts.cumsum() - counts))


def union_of(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Every value of these sorted arrays, once and in order. Most markets add no date, and cost little here.

    >>> union_of([np.array([1, 3]), np.array([3]), np.array([2, 4])]).tolist()
    [1, 2, 3, 4]
    """
    first, *others = arrays
    union = _distinct(first)
    for values in others:
        places = union.searchsorted(values)
        is_new = union.take(places, mode="clip") != values if len(union) else np.ones(len(values), bool)
        if is_new.any():
            union = _distinct(np.sort(np.append(union, values[is_new]), kind="stable"))
    return union


def _distinct(values: NDArray[Any]) -> NDArray[Any]:
    """As `np.unique`, which does not know that they are sorted."""
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return np.asarray(values[is_first])


def stretches(rows: int, length: int = 2000) -> list[slice]:
    """Slices that cover so many rows. Work on a large table is quicker where it stays in the cache.

    >>> [(one.start, one.stop) for one in stretches(5, length=3)]
    [(0, 3), (3, 6)]
    """
    return [slice(start, start + length) for start in range(0, rows, length)]


def end_to_end_spans(lengths: Iterable[int]) -> list[slice]:
    """Where each of some runs of these lengths lies, when they are laid end to end.

    >>> ["abcde"[span] for span in end_to_end_spans([2, 0, 3])]
    ['ab', '', 'cde']
    """
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def copy_transposed(table: Floats, columns: Floats) -> None:
    """Fill `columns` with the transpose of a long table, in `stretches` of its rows."""
    for rows in stretches(len(table)):
        columns[:, rows] = table[rows].T


def for_loops(values: NDArray[Any]) -> Floats:
    """As the one type of array for which loops are compiled. It is a copy only where it has to be."""
    values = np.ascontiguousarray(values, float)
    return values if values.flags.writeable else values.copy()
