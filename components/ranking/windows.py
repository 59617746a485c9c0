"""Statistics over the last `length` dates, down each column of a table of dates x markets.

Blanks are skipped, and a window needs values on at least half its dates. Each column is worked out alone and
forward in time, so neither later dates nor other markets move a bit.
"""

from collections.abc import Callable
from math import ceil, isnan

import numpy as np

from components import rolling
from ensemble import Floats, jit

FRESH_START = 63
"""Every so many dates a window is summed afresh, and so forgets the rounding of the values that have left."""
LEAST_VARIANCE = 1e-10
"""As a share of the mean square. Less is the rounding of a flat window's running sums."""
MARKETS_AT_ONCE = 16
"""Few enough that their columns stay in the processor's cache."""


def reach(*lengths: int) -> int:
    """The dates that windows of these lengths, each over the results of the last, need to forget their start.

    >>> reach(20), reach(250, 20)
    (63, 315)
    """
    return sum(ceil(length / FRESH_START) * FRESH_START for length in lengths)


def first_date_needed(row: int, dates: int) -> int:
    """The last fresh start that lies at least so many dates before a row."""
    return max(row - dates, 0) // FRESH_START * FRESH_START


def lagged(table: Floats, dates: int) -> Floats:
    """Each row gets the one from so many dates earlier."""
    moved = np.empty_like(table)
    moved[:dates] = np.nan
    moved[dates:] = table[: max(len(table) - dates, 0)]
    return moved


def change(table: Floats, length: int, skip: int = 0) -> Floats:
    """For each row, the one from `skip` dates earlier less the one from `length` dates earlier.

    >>> change(np.array([[1.0], [3.0], [7.0], [8.0]]), 2, skip=1).ravel().tolist()
    [nan, nan, 2.0, 4.0]
    """
    changes = np.empty_like(table)
    changes[:length] = np.nan
    count = len(changes[length:])
    np.subtract(table[length - skip :][:count], table[:count], out=changes[length:])
    return changes


def mean(table: Floats, length: int) -> Floats:
    """The mean of each window.

    >>> mean(np.array([[1.0], [3.0], [np.nan], [8.0]]), 3).ravel().tolist()
    [nan, 2.0, 2.0, 5.5]
    """
    return _by_market(_fill_means, table, length)


def highest(table: Floats, length: int) -> Floats:
    """The largest value of each window."""
    peaks = mean(table, length)  # It is blank where a window has too few values.
    for first in range(0, table.shape[1], MARKETS_AT_ONCE):
        markets = np.s_[:, first : first + MARKETS_AT_ONCE]
        np.copyto(peaks[markets], rolling.highest(table[markets], length), where=~np.isnan(peaks[markets]))
    return peaks


def variance(table: Floats, length: int) -> Floats:
    """The mean squared distance from each window's mean."""
    return _by_market(_fill_variances, table, length)


def comoments(x: Floats, y: Floats, length: int) -> tuple[Floats, Floats, Floats]:
    """The covariance and the two variances, on the dates that have both values. A flat side's is NaN."""
    covariances, of_x, of_y = (np.empty(x.T.shape) for _ in range(3))
    _fill_comoments(_columns(x), _columns(y), length, covariances, of_x, of_y)
    return covariances.T, of_x.T, of_y.T


def positive(table: Floats) -> Floats:
    """NaN in place of zero or less, so that it can be divided by or have its logarithm taken."""
    return np.where(table > 0, table, np.nan)


def logarithm(table: Floats) -> Floats:
    """It is NaN for zero or less."""
    logarithms = positive(table)
    return np.log(logarithms, out=logarithms)


def _by_market(fill: Callable[[Floats, int, Floats], None], table: Floats, length: int) -> Floats:
    """The loops finish one market before the next, so that its values stay in the processor's cache."""
    results = np.empty(table.T.shape)
    fill(_columns(table), length, results)
    return results.T


def _columns(table: Floats) -> Floats:
    """A row for each market. It is always read-only, so that each loop is compiled once."""
    columns = np.ascontiguousarray(table.T, float).view()
    columns.flags.writeable = False
    return columns


@jit()
def _fill_means(columns: Floats, length: int, means: Floats) -> None:
    ones = np.ones(columns.shape[1])
    for market in range(len(columns)):
        _mean_products(columns[market].copy(), ones, length, means[market])


@jit()
def _fill_variances(columns: Floats, length: int, variances: Floats) -> None:
    means = np.empty(columns.shape[1])
    for market in range(len(columns)):
        _moments(columns[market].copy(), length, means, variances[market])


@jit()
def _fill_comoments(
    xs: Floats, ys: Floats, length: int, covariances: Floats, of_x: Floats, of_y: Floats
) -> None:
    mean_x, mean_y = np.empty(xs.shape[1]), np.empty(xs.shape[1])
    for market in range(len(xs)):
        x, y = xs[market].copy(), ys[market].copy()
        for date in range(len(x)):
            if isnan(x[date]) or isnan(y[date]):
                x[date] = y[date] = np.nan
        _moments(x, length, mean_x, of_x[market])
        _moments(y, length, mean_y, of_y[market])
        _mean_products(x, y, length, covariances[market])
        for date in range(len(x)):
            covariances[market, date] -= mean_x[date] * mean_y[date]
            if of_x[market, date] <= 0:
                of_x[market, date] = np.nan
            if of_y[market, date] <= 0:
                of_y[market, date] = np.nan


@jit()
def _moments(values: Floats, length: int, means: Floats, variances: Floats) -> None:
    _mean_products(values, np.ones(len(values)), length, means)
    _mean_products(values, values, length, variances)
    for date in range(len(values)):
        spread = variances[date] - means[date] * means[date]
        variances[date] = 0.0 if spread < LEAST_VARIANCE * variances[date] else spread


@jit()
def _mean_products(x: Floats, y: Floats, length: int, means: Floats) -> None:
    """A window of zeros has a mean of exactly 0, whatever rounding earlier values left in the total."""
    length = min(length, 2 * len(x) + 1)  # No longer one is ever half full either.
    # Behind `length` blanks, the value that leaves a window on a date is at that date's own place.
    leaving = np.zeros(length + len(x))
    is_leaving = np.zeros(length + len(x), np.int8)
    entering, is_entering = leaving[length:], is_leaving[length:]
    for date in range(len(x)):
        product = x[date] * y[date]
        is_entering[date] = not isnan(product)
        entering[date] = 0.0 if isnan(product) else product

    total = 0.0
    count = nonzero = 0
    for date in range(len(x)):
        count += int(is_entering[date]) - int(is_leaving[date])
        nonzero += int(entering[date] != 0) - int(leaving[date] != 0)
        if nonzero == 0:
            total = 0.0
        elif date % FRESH_START == 0:
            total = leaving[date + 1 : date + 1 + length].sum()
        else:
            total += entering[date] - leaving[date]
        means[date] = total / count if 2 * count >= length else np.nan
