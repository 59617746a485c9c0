"""The digits that a wide portfolio's saved outputs and decisions keep. The rest would fill its folder."""

from typing import Any

import numpy as np
import pyarrow as pa

from ensemble.core.arrays import Flags, Floats
from ensemble.engine.walk import Walk
from ensemble.store.packing import Piece

MOST_UNROUNDED = 20
"""The most markets of a portfolio whose outputs and decisions are saved to the last digit."""
FORECAST_STEPS = 10_000
"""With more, a block or a built-in forecast keeps 4 decimals."""
DECISION_DIGITS = 6
EXACT_POWERS = 22
"""Double precision holds the powers of ten up to this one."""
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-EXACT_POWERS, EXACT_POWERS + 1)])


def with_outputs_rounded(piece: Piece, walk: Walk) -> Piece:
    """In place, and each value by itself, so that it does not matter which save adds a row."""
    outputs = piece.values.T
    is_forecast = _are_forecasts(walk)
    outputs[is_forecast] = np.rint(outputs[is_forecast] * FORECAST_STEPS) / FORECAST_STEPS
    return piece


def _are_forecasts(walk: Walk) -> Flags:
    """Its blocks and built-in forecasts. Another component may have any scale, and a vote is the score."""
    components = walk.plan.components
    forecasts = {name for name, one in components.items() if one.is_forecast and one.is_certified()}
    return np.array([name in forecasts or name in walk.plan.blocks for name in walk.parts])


def with_figures_rounded(decisions: Any) -> Any:
    """An Arrow table of decisions, with shorter scores and weights."""
    for name in ("score", "weight"):
        figures = _to_digits(decisions[name].to_numpy(), DECISION_DIGITS)
        place = decisions.column_names.index(name)
        decisions = decisions.set_column(place, name, pa.array(figures, from_pandas=True))
    return decisions


def _to_digits(values: Floats, digits: int) -> Floats:
    """To so many significant digits. Those too large or small to be scaled exactly stay as they are.

    >>> _to_digits(np.array([-0.012345, 0.0, 7.7777e-30, np.inf]), 3).tolist()
    [-0.0123, 0.0, 7.7777e-30, inf]
    """
    decimals = digits - POWERS_OF_TEN.searchsorted(np.abs(values), "right") + EXACT_POWERS
    scales = POWERS_OF_TEN.take(decimals + EXACT_POWERS, mode="clip")
    return np.where((decimals >= 0) & (decimals <= EXACT_POWERS), np.rint(values * scales) / scales, values)
