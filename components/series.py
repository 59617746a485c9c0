"""Small steps that components share, and that a subclass may want. Series in, Series out."""

from collections.abc import Callable
from functools import lru_cache
from math import sqrt
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from components.rolling import fit_line
from ensemble import Floats

Span = Annotated[int, Field(ge=2, le=1_000_000)]
"""A number of bars over which one bar alone would say nothing."""

VOLATILITY_SPAN = 40
VOLATILITY_WARM_UP = 10


def skipping_gaps(measure: Callable[..., Floats | pd.Series], *inputs: pd.Series) -> pd.Series:
    """`measure` of the bars on which every input is known, and NaN on the others.

    A blank then costs one bar, where a rolling window would lose its whole length.
    """
    known = np.logical_and.reduce([~np.isnan(series.to_numpy(float)) for series in inputs])
    output = np.full(len(known), np.nan)
    if known.any():
        without_gaps = [pd.Series(series.to_numpy(float)[known], copy=False) for series in inputs]
        output[known] = measure(*without_gaps)
    return pd.Series(output, inputs[0].index, copy=False)


def volatility(close: pd.Series) -> pd.Series:
    """The standard deviation of one bar's change, in points. NaN until the price has moved.

    It is the root of an exponential average of squared changes with a span of 40 bars: about two months of
    daily bars, so that it keeps up with the price level.
    """
    return pd.Series(_usual_change(close.to_numpy(float).tobytes()), close.index, copy=True)


@lru_cache(maxsize=4)
def _usual_change(closes: bytes) -> Floats:
    """Remembered by the prices themselves, as each variant of a component asks for it in turn."""

    def without_gaps(close: pd.Series) -> Floats:
        squares = pd.Series(np.diff(close.to_numpy(), prepend=np.nan) ** 2, copy=False)
        variance = squares.ewm(span=VOLATILITY_SPAN, min_periods=VOLATILITY_WARM_UP).mean().to_numpy()
        return np.sqrt(np.where(variance > 0, variance, np.nan))

    return skipping_gaps(without_gaps, pd.Series(np.frombuffer(closes))).to_numpy()


def scaled_change(close: pd.Series, length: int = 1) -> pd.Series:
    """The change over `length` bars, in standard deviations of a random walk's."""
    return skipping_gaps(lambda close: close.diff(length), close) / (volatility(close) * sqrt(length))


def distance_from_average(close: pd.Series, length: int) -> pd.Series:
    """The close less its moving average, in points. Exactly 0 where only rounding parts them."""
    return pd.Series(fit_line(close.to_numpy(float, copy=True), length)[0], close.index, copy=False)


def scaled_distance(close: pd.Series, length: int) -> pd.Series:
    """The distance from the moving average, in standard deviations of a random walk's."""
    spread = sqrt((length - 1) * (2 * length - 1) / (6 * length))
    distance = distance_from_average(close, length).to_numpy()
    return pd.Series(distance / (volatility(close).to_numpy() * spread), close.index, copy=False)


def side_of_average(close: pd.Series, length: int) -> pd.Series:
    """1 above the moving average, -1 below it, and 0 on it."""
    return pd.Series(np.sign(distance_from_average(close, length).to_numpy()), close.index, copy=False)


def regression_slope(close: pd.Series, length: int) -> pd.Series:
    """The slope of the least-squares line through the last `length` closes, in points per bar."""
    return pd.Series(fit_line(close.to_numpy(float, copy=True), length)[1], close.index, copy=False)


def hold_until_reversed(calls: pd.Series) -> pd.Series:
    """The last signal, kept through bars of 0 or NaN. Mask the result where its inputs are missing.

    >>> hold_until_reversed(pd.Series([0, 1, None, 0, -1])).tolist()
    [nan, 1.0, 1.0, 1.0, -1.0]
    """
    return calls.where(calls != 0).ffill()


def conviction(deviations: pd.Series) -> pd.Series:
    """Standard deviations on the scale of every directional output, where two or more of them are 1."""
    return pd.Series(np.clip(deviations.to_numpy() / 2, -1, 1), deviations.index, copy=False)
