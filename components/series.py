"""Small steps that components share, and that a subclass may want. Series in, Series out.

They work on differences of prices and never on ratios, so they hold for back-adjusted futures below zero.
"""

from collections.abc import Callable
from functools import lru_cache
from math import sqrt
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from components.rolling import fit_line, highest
from ensemble import FitFailure, Floats, Past, usual_move

Span = Annotated[int, Field(ge=2, le=1_000_000)]
"""A number of bars over which one bar alone would say nothing."""
Population = Annotated[int, Field(ge=4, le=100_000)]
Generations = Annotated[int, Field(ge=1, le=10_000)]

FEWEST_ROWS = 50


def skipping_gaps(measure: Callable[..., Floats | pd.Series], *inputs: pd.Series) -> pd.Series:
    """`measure` of the bars on which every input is known, and NaN on the others.

    A blank then costs one bar, where a rolling window would lose its whole length.

    >>> skipping_gaps(lambda close: close.diff(), pd.Series([10, 11, None, 14])).tolist()
    [nan, 1.0, nan, 3.0]
    """
    known = np.logical_and.reduce([~np.isnan(series.to_numpy(float)) for series in inputs])
    output = np.full(len(known), np.nan)
    if known.any():
        without_gaps = [pd.Series(series.to_numpy(float)[known], copy=False) for series in inputs]
        output[known] = measure(*without_gaps)
    return pd.Series(output, inputs[0].index, copy=False)


def volatility(close: pd.Series) -> pd.Series:
    """The standard deviation of one bar's change, in points. NaN until the price has moved.

    It is the root of an exponential average of squared changes with a span of 60 bars: about a quarter of
    daily bars. Baskets, labels and sizing use the same estimate.

    >>> volatility(pd.Series([100, 102] * 6)).tail(3).round(2).tolist()
    [nan, 2.0, 2.0]
    """
    return pd.Series(_usual_change(close.to_numpy(float).tobytes()), close.index, copy=True)


@lru_cache(maxsize=4)
def _usual_change(closes: bytes) -> Floats:
    """Remembered by the prices themselves, as each variant of a component asks for it in turn."""
    return usual_move(np.frombuffer(closes))


def scaled_change(close: pd.Series, length: int = 1) -> pd.Series:
    """The change over `length` bars, in standard deviations of a random walk's.

    That is `(close - close[length bars ago]) / (volatility * sqrt(length))`.

    >>> scaled_change(pd.Series(np.arange(20.0)), 4).tail(1).round(2).tolist()
    [2.0]
    """
    return skipping_gaps(lambda close: close.diff(length), close) / (volatility(close) * sqrt(length))


def distance_from_average(close: pd.Series, length: int) -> pd.Series:
    """The close less its moving average, in points. Exactly 0 where only rounding parts them.

    >>> distance_from_average(pd.Series([10, 12, 17, 14.5]), 3).tolist()
    [nan, nan, 4.0, 0.0]
    """
    return pd.Series(fit_line(close.to_numpy(float), length)[0], close.index, copy=False)


def scaled_distance(close: pd.Series, length: int) -> pd.Series:
    """The distance from the moving average, in standard deviations of a random walk's.

    Over `n` bars, a walk of unit steps strays from its average by `sqrt((n - 1) * (2 * n - 1) / (6 * n))`.

    >>> scaled_distance(pd.Series(np.arange(20.0)), 2).tail(1).round(2).tolist()
    [1.0]
    """
    spread = sqrt((length - 1) * (2 * length - 1) / (6 * length))
    distance = distance_from_average(close, length).to_numpy()
    return pd.Series(distance / (volatility(close).to_numpy() * spread), close.index, copy=False)


def regression_slope(close: pd.Series, length: int) -> pd.Series:
    """The slope of the least-squares line through the last `length` closes, in points per bar.

    >>> regression_slope(pd.Series([10, 12, 14, 13]), 3).tolist()
    [nan, nan, 2.0, 0.5]
    """
    return pd.Series(fit_line(close.to_numpy(float), length)[1], close.index, copy=False)


def channel_position(close: pd.Series, length: int, fewest: int | None = None) -> pd.Series:
    """-1 at the lowest of the last `length` closes, 1 at the highest, and 0 while they are all the same.

    It is NaN until there are `fewest` closes, or all of them if that is left out.

    >>> channel_position(pd.Series([10.0, 14.0, 13.0, 13.0, 13.0]), 3).tolist()
    [nan, nan, 0.5, -1.0, 0.0]
    """
    last = close.to_numpy(float)
    top = highest(last, length)
    bottom = -highest(-last, length)
    from_middle = (last - bottom) - (top - last)
    position = from_middle / np.where(top == bottom, np.inf, top - bottom)
    counts = np.cumsum(~np.isnan(last))
    counts[length:] -= counts[:-length]
    position[counts < (length if fewest is None else fewest)] = np.nan
    return pd.Series(position, close.index, copy=False)


def conviction(deviations: pd.Series) -> pd.Series:
    """Standard deviations on the scale of every directional output, where two or more of them are 1.

    >>> conviction(pd.Series([-3.0, 0.5, 2.0])).tolist()
    [-1.0, 0.25, 1.0]
    """
    return pd.Series(np.clip(deviations.to_numpy() / 2, -1, 1), deviations.index, copy=False)


def labelled_rows(past: Past, inputs: Floats) -> NDArray[np.intp]:
    """The bars with a finished label on which all of `inputs` (series, bars) are known; at least 50."""
    known = np.isfinite(np.atleast_2d(inputs)).all(axis=0) & past.labels.notna().to_numpy()
    if known.sum() < FEWEST_ROWS:
        raise FitFailure(f"only {known.sum()} bars have its inputs and a label, and it needs {FEWEST_ROWS}")
    return np.flatnonzero(known)
