"""The one measure behind the tests for leaks: how a series moves with what an order then earns.

Series have shape (rows,), and are NaN where nothing is known. They are scaled first, so that no crash or
price level decides a correlation. A correlation of `r` with the next daily move is worth a Sharpe ratio of
up to `16 r`, which is why limits as low as 0.1 matter.
"""

from math import isnan, sqrt
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Floats, Ints, for_loops, shift
from ensemble.core.jit import jit
from ensemble.core.markets import Market

STRETCH = 1000
"""Rows over which a correlation is judged, since a fault may be in only part of a file."""
BEYOND_CHANCE = 4.5
"""Standard errors by which a correlation must stand clear of zero."""
NEIGHBOURS, LARGEST_MOVE = 20, 3
"""The moves on each side by which one is scaled, and the size at which it is then cut off."""
STEADY = 0.05
"""Scaled moves that vary by less than this are those of a ramp, and differ only by rounding."""


class Comovement(NamedTuple):
    """Pearson's correlation of two series, over the rows from `first` to `last`."""

    value: float
    pairs: int
    """The rows on which both are known. The standard error is about 1 / sqrt(pairs)."""
    first: int
    last: int

    def reaches(self, limit: float, errors: float = BEYOND_CHANCE) -> bool:
        """Whether it is at least this strong, with either sign, and so many standard errors from zero."""
        return abs(self.value) >= limit and abs(self.value) * self.pairs**0.5 >= errors


class Paired:
    """Two series side by side, whose correlation can be read off for any stretch of rows.

    >>> x = np.sin(np.arange(3000.0))
    >>> y = np.where(np.arange(3000) < 2000, np.cos(np.arange(3000.0) ** 2), x)
    >>> round(Paired(x, y).whole.value, 1)
    0.3
    >>> [(found.first, found.last) for found in Paired(x, y).strong_stretches(0.9)]
    [(2000, 2999)]
    """

    def __init__(self, x: Floats, y: Floats) -> None:
        self.rows = len(x)
        self._totals = _running_totals(for_loops(x), for_loops(y))

    @property
    def whole(self) -> Comovement:
        """The correlation over all the rows."""
        (value,), (pairs,) = _correlations(self._totals, np.array([0]), self.rows)
        return Comovement(float(value), int(pairs), 0, self.rows - 1)

    def strong_stretches(
        self, limit: float, length: int = STRETCH, step: int = STRETCH // 2, errors: float = BEYOND_CHANCE
    ) -> list[Comovement]:
        """Of the stretches that begin every `step` rows, those whose correlation reaches the limit."""
        length = min(length, self.rows)
        firsts = stretch_starts(self.rows, length, step)
        values, pairs = _correlations(self._totals, firsts, length)
        strong = []
        for place in np.flatnonzero(np.abs(values) >= limit):
            first = int(firsts[place])
            stretch = Comovement(float(values[place]), int(pairs[place]), first, first + length - 1)
            if stretch.reaches(limit, errors):
                strong.append(stretch)
        return strong


@jit()
def _running_totals(x: Floats, y: Floats) -> Floats:
    """(rows + 1, 6): of 1, x, y, x², y² and xy where both are known. A stretch's are one subtraction."""
    totals = np.zeros((len(x) + 1, 6))
    for row in range(len(x)):
        is_known = not isnan(x[row] + y[row])
        a = x[row] if is_known else 0.0
        b = y[row] if is_known else 0.0
        totals[row + 1, 0] = totals[row, 0] + is_known
        totals[row + 1, 1] = totals[row, 1] + a
        totals[row + 1, 2] = totals[row, 2] + b
        totals[row + 1, 3] = totals[row, 3] + a * a
        totals[row + 1, 4] = totals[row, 4] + b * b
        totals[row + 1, 5] = totals[row, 5] + a * b
    return totals


@jit()
def _correlations(totals: Floats, firsts: Ints, length: int) -> tuple[Floats, Floats]:
    """The correlation and the count of pairs, in the `length` rows from each of `firsts`."""
    values = np.zeros(len(firsts))
    pairs = np.zeros(len(firsts))
    means = np.zeros(6)
    for stretch in range(len(firsts)):
        first = firsts[stretch]
        pairs[stretch] = totals[first + length, 0] - totals[first, 0]
        for kind in range(1, 6):
            means[kind] = (totals[first + length, kind] - totals[first, kind]) / max(pairs[stretch], 1.0)
        variance_x = means[3] - means[1] * means[1]
        variance_y = means[4] - means[2] * means[2]
        if min(variance_x, variance_y) >= STEADY**2:
            values[stretch] = (means[5] - means[1] * means[2]) / sqrt(variance_x * variance_y)
    return values, pairs


def stretch_starts(rows: int, length: int = STRETCH, step: int = STRETCH // 2) -> Ints:
    """The first row of each stretch. The last stretch ends with the rows, however it overlaps."""
    last_start = max(rows - length, 0)
    return np.minimum(np.arange(0, last_start + step, step), last_start)


def scaled(moves: Floats) -> Floats:
    """Each move over the mean size of the 41 around it, cut off at 3. A row that did not move is NaN.

    >>> scaled(np.array([10.0, 0.0, -30.0])).round(2).tolist()
    [0.5, nan, -1.5]
    """
    return _scaled(for_loops(moves))


@jit()
def _scaled(moves: Floats) -> Floats:
    # The sizes of the moves, with the mean of the first and the last few standing in beyond each end.
    sizes = np.zeros(len(moves) + 2 * NEIGHBOURS)
    count = 0
    for move in moves:
        if abs(move) > 0:
            sizes[NEIGHBOURS + count] = abs(move)
            count += 1
    few = min(count, NEIGHBOURS)
    before = after = 0.0
    for place in range(few):
        before += sizes[NEIGHBOURS + place] / few
        after += sizes[NEIGHBOURS + count - few + place] / few
    for place in range(NEIGHBOURS):
        sizes[place] = before
        sizes[NEIGHBOURS + count + place] = after

    # Each sum is taken afresh: a running one would keep the rounding of a wild move long after it.
    sums = np.zeros(count)
    for offset in range(2 * NEIGHBOURS + 1):
        neighbours = sizes[offset:]
        for place in range(count):
            sums[place] += neighbours[place]

    result = np.zeros(len(moves))
    place = 0
    for row in range(len(moves)):
        result[row] = np.nan
        if abs(moves[row]) > 0:
            usual = sums[place] / (2 * NEIGHBOURS + 1)
            result[row] = min(max(moves[row] / usual, -LARGEST_MOVE), LARGEST_MOVE)
            place += 1
    return result


def changes(values: Floats) -> Floats:
    """Each row's value less that of the row before; NaN for the first."""
    return values - shift(values)


def following(values: Floats) -> Floats:
    """For each row, the value of the next; NaN for the last."""
    return shift(values, -1)


def fill_prices(market: Market, fill: str) -> Floats:
    """The price at which an order decided on each bar fills."""
    close = market.array("close")
    if fill == "same_close":
        return close
    opens = market.opens_for(fill)
    return following(np.where(np.isnan(opens), close, opens))


def earnings(market: Market, fill: str) -> Floats:
    """What an order decided on each bar earns until the next one fills, scaled."""
    return scaled(following(changes(fill_prices(market, fill))))
