"""Cells of a field that are no figure: a vendor's code for "no value", or a number on another scale.

A field can be anything, and honest ones leap: carry does at each roll. So a cell is judged by how far it
lies outside the field's usual span, which runs from the 5th percentile of its cells to the 95th.
"""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, shift

CODES = (-99, *(sign * (10**digits - 1) for digits in range(3, 10) for sign in (-1, 1)))
"""The whole parts of the numbers that vendors write for "no value", such as -99.99 and -9999."""
WILD_SPANS = 50
"""Spans by which a cell must miss to stop a run. The carry of Treasury bond futures has missed by 9."""
SUSPECT_SPANS = 20
"""The same for a new cell that a person should look at before it gives an order."""
FEWEST_CELLS, RECENT_CELLS = 20, 250
"""Cells that it takes to know the usual span, and those by which a new one is judged."""


def bad_cells(cells: Floats) -> Flags:
    """Codes that lie clear of all the field's other cells, and cells far outside its usual span.

    >>> carry = np.append(np.linspace(-2, 3, 50), [-9999, 8, np.nan, 4000])
    >>> carry[bad_cells(carry)].tolist()
    [-9999.0, 4000.0]
    """
    is_code = np.isin(np.trunc(cells), CODES)
    figures = cells[~is_code & ~np.isnan(cells)]
    if not len(figures):
        return is_code & (cells < 0)
    # A figure that only happens to read 999 has others near it.
    bad = is_code & (_miss(cells, figures.min(), figures.max()) > np.abs(cells) / 10)
    if len(figures) >= FEWEST_CELLS:
        low, high = np.quantile(figures, [0.05, 0.95])
        bad |= _misses_by(WILD_SPANS, cells, low, high)
    return np.asarray(bad)


def odd_cells(cells: Floats) -> Flags:
    """Cells well outside the span of the 250 before them."""
    known = ~np.isnan(cells)
    earlier = pd.Series(shift(cells[known]), copy=False).rolling(RECENT_CELLS, min_periods=FEWEST_CELLS)
    low = earlier.quantile(0.05).to_numpy()
    high = earlier.quantile(0.95).to_numpy()
    odd = np.zeros(len(cells), bool)
    odd[known] = _misses_by(SUSPECT_SPANS, cells[known], low, high)
    return odd


def _misses_by(spans: float, cells: Floats, low: Floats | float, high: Floats | float) -> Flags:
    """Whether each cell lies so many spans outside the one from `low` to `high`.

    A span counts as reaching to zero, or a steady field could not move at all. One that is nearly always
    zero, as dividends are, has no span to judge by.
    """
    span = np.maximum(high, 0) - np.minimum(low, 0)
    return np.asarray((span > 0) & (_miss(cells, low, high) > spans * span))


def _miss(cells: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """How far each cell is below `low` or above `high`; negative between them."""
    return np.asarray(np.maximum(low - cells, cells - high))
