"""A window's bars are predicted as one batch, so users' code is checked to treat each bar on its own."""

from collections.abc import Callable

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.catalog import Part
from ensemble.core.errors import LookAheadError


def refuse_peeking(part: Part, predict: Callable[[Floats], Floats], rows: Floats) -> None:
    """Raise if replacing the later rows changes the answer for an earlier one."""
    if part.is_certified() or len(rows) < 2:
        return
    whole = predict(rows)
    tolerance = 1e-6 * np.abs(np.nan_to_num(whole)).max()
    for known in {1, len(rows) // 2, len(rows) - 1}:
        altered = np.concatenate([rows[:known], 0.37 - 1.5 * rows[known:][::-1]])
        if not np.allclose(predict(altered)[:known], whole[:known], 0, tolerance, equal_nan=True):
            raise LookAheadError(
                "its output for a bar changes with later bars of the same batch, or at random. Make each "
                "row's output depend on that row alone, and do any scaling while fitting."
            )
