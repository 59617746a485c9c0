"""Series as traces. One that is too long for a page is cut down without losing a peak or a trough."""

from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.report.look import Trace, dates

MOST_POINTS = 30_000
"""More than a century of daily bars."""
LATEST_BARS, MOST_DOTS = 500, 3000


def extremes(values: Floats, most: int) -> Ints:
    """About `most` positions: the two ends, and the lowest and highest value of each stretch.

    >>> extremes(np.array([1.0, 0, 2, 1, 9, 3, 4, 3, 5, 4]), 4).tolist()
    [0, 1, 4, 5, 8, 9]
    """
    if len(values) <= most:
        return np.arange(len(values))
    width = _stretch(len(values), most)
    stretches = np.pad(values, (0, -len(values) % width), mode="edge").reshape(-1, width)
    starts, unknown = np.arange(len(stretches)) * width, np.isnan(stretches)
    lows = starts + np.where(unknown, np.inf, stretches).argmin(axis=1)
    highs = starts + np.where(unknown, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], lows, highs]))


def line(series: pd.Series, name: str, colour: str, most: int, width: float, **settings: Any) -> Trace:
    """The series in about `most` points. Its latest bars are always whole."""
    values = series.to_numpy(dtype=float)
    older = max(len(values) - LATEST_BARS, 0)
    kept = np.concatenate([extremes(values[:older], most), np.arange(older, len(values))])
    style = {"mode": "lines", "line": {"color": colour, "width": width}}
    return _trace(series, kept, name) | style | settings


def steps(series: pd.Series, name: str, colour: str, most: int, **settings: Any) -> list[Trace]:
    """A value that stands until it changes, such as a holding, drawn exactly from its changes.

    With more than `most` of them, the older extremes follow as dots in a second trace. Steps between those
    would show values on dates when they were not held.
    """
    values = series.to_numpy(dtype=float)
    is_new = np.diff(values, prepend=np.nan) != 0
    is_new[1:] &= ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    is_new[-1] = True
    changes = np.flatnonzero(is_new)
    style = {"mode": "lines", "line": {"color": colour, "width": 1, "shape": "hv", "simplify": False}}
    if len(changes) <= most:
        return [_trace(series, changes, name) | style | settings]
    latest = changes[-most // 2 :]
    older = extremes(values[: latest[0]], min(most // 2, MOST_DOTS))
    dots = {"mode": "markers", "marker": {"color": colour, "size": 2}, "fill": "none", "showlegend": False}
    return [_trace(series, latest, name) | style | settings, _trace(series, older, name) | settings | dots]


def thinning_note(bars: int, most: int) -> str:
    """What `line` leaves out of so many bars, if anything."""
    if bars - LATEST_BARS <= most:
        return ""
    stretch = _stretch(bars - LATEST_BARS, most)
    return f"Thinned to the high and low of every {stretch:,} bars, apart from the latest {LATEST_BARS}."


def _trace(series: pd.Series, rows: Ints, name: str) -> Trace:
    return {
        "type": "scatter",
        "name": name,
        "x": dates(series.index)[rows],
        "y": series.to_numpy(float)[rows],
    }


def _stretch(bars: int, most: int) -> int:
    return -(-2 * bars // most)
