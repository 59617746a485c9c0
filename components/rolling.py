"""Rolling statistics that take one pass, and that rounding cannot fool at ties or on flat windows.

Running sums are rebuilt once in every `length` bars, so that their error never outlives a window.
They are taken about a recent value, the origin, which keeps them small beside the prices.
"""

from math import isnan, sqrt

import numpy as np
from numpy.typing import NDArray

from ensemble import Floats, jit

ROUNDING = 1e-13
"""Prices nearer than this share of their size differ only by rounding."""
SAME_CHANGE = 1e-7
"""The same for price changes, which keep fewer digits."""


def exponential_average(values: Floats, span: float, fewest: int = 1) -> Floats:
    """As pandas' `ewm(span, min_periods=fewest, ignore_na=True).mean()`, but NaN on a blank.

    >>> exponential_average(np.array([3.0, np.nan, 6.0]), span=3).tolist()
    [3.0, nan, 5.0]
    """
    averages = np.full(len(values), np.nan)
    _fill_averages(np.array(values, float), 1 - 2 / (max(span, 1) + 1), fewest, averages)
    return averages


@jit(allocates=False)
def _fill_averages(values: Floats, decay: float, fewest: int, averages: Floats) -> None:
    total, weight, count = 0.0, 0.0, 0
    for bar in range(len(values)):
        if not isnan(values[bar]):
            total, weight, count = decay * total + values[bar], decay * weight + 1, count + 1
            if count >= fewest:
                averages[bar] = total / weight


def fit_line(prices: Floats, length: int) -> Floats:
    """(2, bars): the last price less the mean of `length`, and their least-squares slope. Blanks are skipped.

    >>> fit_line(np.array([10.0, 12.0, 17.0]), 3)[:, -1].tolist()
    [4.0, 3.5]
    """
    line = np.full((2, len(prices)), np.nan)
    _fill_line(np.array(prices, float), length, np.empty(len(prices)), line)
    return line


@jit(allocates=False)
def _fill_line(prices: Floats, length: int, known: Floats, line: Floats) -> None:
    middle = (length - 1) / 2
    spread = length * (length * length - 1.0) / 12
    count, rebuild_at = 0, length
    origin = size = total = moment = 0.0
    for bar in range(len(prices)):
        price = prices[bar]
        if isnan(price):
            continue
        known[count] = price
        count += 1
        if count < length:
            continue
        if count == rebuild_at:
            origin, size, total, moment, rebuild_at = price, 0.0, 0.0, 0.0, count + length
            for place in range(length):
                earlier = known[count - length + place]
                size = max(size, abs(earlier))
                total += earlier - origin
                moment += place * (earlier - origin)
        else:
            size = max(size, abs(price))
            total -= known[count - length - 1] - origin
            moment += (length - 1) * (price - origin) - total
            total += price - origin
        distance, slope = price - origin - total / length, (moment - middle * total) / spread
        line[0, bar] = 0.0 if abs(distance) <= ROUNDING * size else distance
        line[1, bar] = 0.0 if abs(slope) * length <= ROUNDING * size else slope


def pearson(x: Floats, y: Floats, length: int) -> Floats:
    """The linear correlation of the last `length` pairs, which have no blanks. NaN where a side is flat."""
    correlation = np.full(len(x), np.nan)
    _fill_pearson(np.array(x, float), np.array(y, float), length, correlation)
    return correlation.clip(-1.0, 1.0)


@jit(allocates=False)
def _fill_pearson(x: Floats, y: Floats, length: int, correlation: Floats) -> None:
    for first in range(0, len(x) - length + 1, length):
        last = first + length - 1
        origin_x, origin_y = x[last], y[last]
        sum_x = sum_y = xx = yy = xy = peak_x = peak_y = 0.0
        for bar in range(first, last + length):
            if bar == len(x):
                break
            a, b = x[bar] - origin_x, y[bar] - origin_y
            sum_x, sum_y, xx, yy, xy = sum_x + a, sum_y + b, xx + a * a, yy + b * b, xy + a * b
            peak_x, peak_y = max(peak_x, xx), max(peak_y, yy)
            if bar < last:
                continue
            spread_x, spread_y = xx - sum_x * sum_x / length, yy - sum_y * sum_y / length
            if _varies(spread_x, peak_x, origin_x, length) & _varies(spread_y, peak_y, origin_y, length):
                correlation[bar] = (xy - sum_x * sum_y / length) / sqrt(spread_x * spread_y)
            oldest = bar - length + 1
            a, b = x[oldest] - origin_x, y[oldest] - origin_y
            sum_x, sum_y, xx, yy, xy = sum_x - a, sum_y - b, xx - a * a, yy - b * b, xy - a * b


@jit(inline="always")
def _varies(spread: float, peak: float, level: float, length: int) -> bool:
    """Whether a sum of squared deviations is more than the rounding in its running sums."""
    least_change = 1e-10 * level
    return spread > length * (ROUNDING * peak + least_change * least_change)


@jit()
def rank_correlations(x: Floats, y: Floats, length: int) -> Floats:
    """(2, bars): Spearman's rho and Kendall's tau-b of the last `length` pairs. NaN where a side is flat."""
    correlations = np.full((2, len(x)), np.nan)
    # Each rank is twice its distance from the middle one: the values below it, less those above.
    rank_x, rank_y = np.zeros(len(x), np.int64), np.zeros(len(x), np.int64)
    pairs = np.zeros(3, np.int64)
    for bar in range(len(x)):
        window = slice(max(bar - length + 1, 0), bar)
        ranks_x, ranks_y = rank_x[window], rank_y[window]
        if bar >= length:
            _compare(x[bar - length], y[bar - length], x[window], y[window], ranks_x, ranks_y, pairs, -1)
        a, b = _compare(x[bar], y[bar], x[window], y[window], ranks_x, ranks_y, pairs, 1)
        rank_x[bar], rank_y[bar] = a, b
        if bar >= length - 1:
            xx, yy, xy = a * a, b * b, a * b
            for other in range(len(ranks_x)):
                a, b = ranks_x[other], ranks_y[other]
                xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
            correlations[0, bar] = xy / np.sqrt(float(xx) * yy)
            correlations[1, bar] = pairs[2] / np.sqrt(float(pairs[0]) * pairs[1])
    return correlations


@jit()
def _compare(
    a: float,
    b: float,
    x: Floats,
    y: Floats,
    rank_x: NDArray[np.int64],
    rank_y: NDArray[np.int64],
    pairs: NDArray[np.int64],
    step: int,
) -> tuple[int, int]:
    """Count the point (a, b) into the others' ranks and pairs, or out of them, and give its own ranks."""
    own_x = own_y = untied_x = untied_y = concordant = 0
    tie_x, tie_y = SAME_CHANGE * abs(a), SAME_CHANGE * abs(b)
    for other in range(len(x)):
        side_x = int(a - x[other] > tie_x) - int(x[other] - a > tie_x)
        side_y = int(b - y[other] > tie_y) - int(y[other] - b > tie_y)
        rank_x[other] -= step * side_x
        rank_y[other] -= step * side_y
        own_x, own_y, concordant = own_x + side_x, own_y + side_y, concordant + side_x * side_y
        untied_x, untied_y = untied_x + abs(side_x), untied_y + abs(side_y)
    pairs[0] += step * untied_x
    pairs[1] += step * untied_y
    pairs[2] += step * concordant
    return own_x, own_y
