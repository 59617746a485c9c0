"""Statistics over the last `length` dates, down each column of a table of dates x markets.

Blanks are skipped, and a window needs values on at least half its dates. Each column is worked out alone and
forward in time, so neither later dates nor other markets move a bit.
"""

from math import ceil, isnan

import numpy as np

from ensemble import Floats, jit

FRESH_START = 63
"""Every so many dates a window is summed afresh, and so forgets the rounding of the values that have left."""
LEAST_VARIANCE = 1e-10
"""As a share of the mean square. Less is the rounding of a flat window's running sums."""


def reach(*lengths: int) -> int:
    """The dates that windows of these lengths, each over the results of the last, need to forget their start.

    >>> reach(20), reach(250, 20)
    (63, 315)
    """
    return sum(ceil(length / FRESH_START) * FRESH_START for length in lengths)


def first_needed(row: int, dates: int) -> int:
    """The last fresh start that lies at least so many dates before a row."""
    return max(row - dates, 0) // FRESH_START * FRESH_START


def lagged(table: Floats, dates: int) -> Floats:
    """Each row gets the one from so many dates earlier."""
    moved = np.full_like(table, np.nan)
    moved[dates:] = table[: max(len(table) - dates, 0)]
    return moved


def mean(table: Floats, length: int) -> Floats:
    """The mean of each window.

    >>> mean(np.array([[1.0], [3.0], [np.nan], [8.0]]), 3).ravel().tolist()
    [nan, 2.0, 2.0, 5.5]
    """
    columns = _columns(table)
    means = np.empty_like(columns)
    _fill_means(columns, length, means)
    return means.T


def highest(table: Floats, length: int) -> Floats:
    """The largest value of each window."""
    peaks = table
    span = 1
    while span < length:  # Two windows that touch or overlap make one up to twice as long.
        step = min(span, length - span)
        peaks = np.fmax(peaks, lagged(peaks, step))
        span += step
    return np.where(np.isnan(mean(table, length)), np.nan, peaks)


def variance(table: Floats, length: int) -> Floats:
    """The mean squared distance from each window's mean."""
    squares = mean(table * table, length)
    spread = squares - mean(table, length) ** 2
    return np.where(spread < LEAST_VARIANCE * squares, 0.0, np.maximum(spread, 0.0))


def comoments(x: Floats, y: Floats, length: int) -> tuple[Floats, Floats, Floats]:
    """The covariance and the two variances, on the dates that have both values. A flat side's is NaN."""
    is_blank = np.isnan(x) | np.isnan(y)
    x = np.where(is_blank, np.nan, x)
    y = np.where(is_blank, np.nan, y)
    covariance = mean(x * y, length) - mean(x, length) * mean(y, length)
    return covariance, positive(variance(x, length)), positive(variance(y, length))


def positive(table: Floats) -> Floats:
    """NaN in place of zero or less, so that it can be divided by or have its logarithm taken."""
    return np.where(table > 0, table, np.nan)


def _columns(table: Floats) -> Floats:
    return np.require(table.T, float, ["C_CONTIGUOUS", "WRITEABLE"])


@jit()
def _fill_means(columns: Floats, length: int, means: Floats) -> None:
    """A window of zeros has a mean of exactly 0, whatever rounding earlier values left in the total."""
    for market in range(len(columns)):
        values = columns[market]
        total = 0.0
        count = nonzero = 0
        for date in range(len(values)):
            if date >= length and not isnan(values[date - length]):
                total -= values[date - length]
                count -= 1
                nonzero -= values[date - length] != 0
            if nonzero == 0:
                total = 0.0
            if not isnan(values[date]):
                total += values[date]
                count += 1
                nonzero += values[date] != 0
            if date % FRESH_START == 0 and count:
                total = np.nansum(values[max(date + 1 - length, 0) : date + 1])
            means[market, date] = total / count if 2 * count >= length else np.nan
