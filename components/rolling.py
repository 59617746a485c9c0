"""Rolling statistics that take one pass, and that rounding cannot fool at ties or on flat windows.

Running sums are rebuilt once in every `length` bars, so that their error never outlives a window.
They are taken about a recent value, the origin, which keeps them small beside the prices.
"""

from math import isnan, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemble import Floats, jit

Ranks = NDArray[np.int64]
ROUNDING = 1e-13
"""Prices nearer than this share of their size differ only by rounding."""
SAME_CHANGE = 1e-7
"""The same for price changes, which keep fewer digits."""


def exponential_average(values: Floats, span: float) -> Floats:
    """As pandas' `ewm(span, ignore_na=True).mean()`, but NaN on a blank.

    >>> exponential_average(np.array([3.0, np.nan, 6.0]), span=3).tolist()
    [3.0, nan, 5.0]
    """
    averages = np.empty(len(values))
    _fill_averages(np.array(values, float), _decay(span), averages)
    return averages


def _decay(span: float) -> float:
    """The share of its weight that a value keeps from one bar to the next."""
    return 1 - 2 / (max(span, 1) + 1)


@jit()
def _fill_averages(values: Floats, decay: float, averages: Floats) -> None:
    total = weight = 0.0
    for bar in range(len(values)):
        if isnan(values[bar]):
            averages[bar] = np.nan
        else:
            total = decay * total + values[bar]
            weight = decay * weight + 1
            averages[bar] = total / weight


def crossover(path: Floats, length: int) -> Floats:
    """From -1 to 1: the exponential average of `length` bars, less that of four times as many.

    Two standard deviations of that gap on a random walk of unit steps give 1. It is NaN on a blank, and until
    there are `length` values.

    >>> crossover(np.array([0.0, 1.0, 2.0]), length=2).round(2).tolist()
    [nan, 0.1, 0.23]
    """
    fast = _decay(length)
    slow = _decay(4 * length)
    variance = fast**2 / (1 - fast**2) + slow**2 / (1 - slow**2) - 2 * fast * slow / (1 - fast * slow)
    forecasts = np.empty(len(path))
    _fill_crossover(np.array(path, float), fast, slow, length, 0.5 / sqrt(variance), forecasts)
    return forecasts


@jit()
def _fill_crossover(
    path: Floats, fast: float, slow: float, fewest: int, scale: float, forecasts: Floats
) -> None:
    """Both averages in one pass, since a portfolio takes dozens of crossovers in each market."""
    fast_total = fast_weight = slow_total = slow_weight = 0.0
    count = 0
    for bar in range(len(path)):
        if isnan(path[bar]):
            forecasts[bar] = np.nan
            continue
        fast_total = fast * fast_total + path[bar]
        fast_weight = fast * fast_weight + 1
        slow_total = slow * slow_total + path[bar]
        slow_weight = slow * slow_weight + 1
        count += 1
        gap = fast_total / fast_weight - slow_total / slow_weight
        forecasts[bar] = min(max(gap * scale, -1.0), 1.0) if count >= fewest else np.nan


def highest(values: Floats, length: int) -> Floats:
    """The highest of the last `length` values, or of all so far, in each column. Blanks are passed over.

    >>> highest(np.array([3.0, 1.0, np.nan, 2.0]), 3).tolist()
    [3.0, 3.0, 3.0, 2.0]
    """
    top = np.array(values, float)
    covered = 1
    while covered < length:  # Two windows side by side make one of twice the length.
        step = min(covered, length - covered)
        top[step:] = np.fmax(top[step:], top[:-step])
        covered += step
    return top


def fit_line(prices: Floats, length: int) -> Floats:
    """(2, bars): the last price less the mean of `length`, and their least-squares slope. Blanks are skipped.

    >>> fit_line(np.array([10.0, 12.0, 17.0]), 3)[:, -1].tolist()
    [4.0, 3.5]
    """
    line = np.full((2, len(prices)), np.nan)
    _fill_line(np.array(prices, float), length, np.empty(len(prices)), line)
    return line


@jit()
def _fill_line(prices: Floats, length: int, known: Floats, line: Floats) -> None:
    """`total` and `moment` are the window's sums of `price - origin` and `place * (price - origin)`."""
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


@jit()
def _fill_pearson(x: Floats, y: Floats, length: int, correlation: Floats) -> None:
    """Each stretch of `length` windows starts its sums anew, and then slides them a bar at a time."""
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


def rank_correlations(x: Floats, y: Floats, length: int) -> Floats:
    """(2, bars): Spearman's rho and Kendall's tau-b of the last `length` pairs. NaN where a side is flat.

    >>> rank_correlations(np.array([1.0, 2.0, 3.0]), np.array([10.0, 90.0, 20.0]), 3)[:, -1].round(2).tolist()
    [0.5, 0.33]
    """
    correlations, (rank_x, rank_y) = np.full((2, len(x)), np.nan), np.zeros((2, len(x)), np.int64)
    _fill_rank_correlations(np.array(x, float), np.array(y, float), length, rank_x, rank_y, correlations)
    return correlations


@jit()
def _fill_rank_correlations(
    x: Floats, y: Floats, length: int, rank_x: Ranks, rank_y: Ranks, correlations: Floats
) -> None:
    """Each rank is twice its distance from the middle one: the values below it, less those above."""
    untied_x = untied_y = concordant = 0
    for bar in range(len(x)):
        others = slice(bar - length + 1 if bar >= length else 0, bar)
        xs, ys, ranks_x, ranks_y = x[others], y[others], rank_x[others], rank_y[others]
        # Count the oldest point out of the others' ranks and pairs, and then this bar's in.
        own_x = own_y = 0
        for step in range(-1 if bar >= length else 1, 2, 2):
            point = bar if step > 0 else bar - length
            a, b, own_x, own_y = x[point], y[point], 0, 0
            for k in range(len(xs)):
                side_x, side_y = _side(a, xs[k]), _side(b, ys[k])
                ranks_x[k] -= step * side_x
                ranks_y[k] -= step * side_y
                own_x, own_y, concordant = own_x + side_x, own_y + side_y, concordant + step * side_x * side_y
                untied_x, untied_y = untied_x + step * abs(side_x), untied_y + step * abs(side_y)
        rank_x[bar], rank_y[bar] = own_x, own_y
        if bar >= length - 1:
            xx, yy, xy = own_x * own_x, own_y * own_y, own_x * own_y
            for k in range(len(xs)):
                i, j = ranks_x[k], ranks_y[k]
                xx, yy, xy = xx + i * i, yy + j * j, xy + i * j
            correlations[0, bar] = xy / sqrt(np.float64(xx) * yy)
            correlations[1, bar] = concordant / sqrt(np.float64(untied_x) * untied_y)


@jit(inline="always")
def _side(value: float, other: float) -> Any:
    """1 if the value is above the other, -1 if below, and 0 if only rounding parts them."""
    tie = SAME_CHANGE * abs(value)
    return np.int64(value - other > tie) - np.int64(other - value > tie)
