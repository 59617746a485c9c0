"""The one measure behind the tests for leaks: how a series moves with what an order then earns.

Series have shape (rows,), and are NaN where nothing is known. They are scaled first, so that no crash or
price level decides a correlation. A correlation of `r` with the next daily move is worth a Sharpe ratio of
up to `16 r`, which is why limits as low as 0.1 matter.
"""

from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Floats, Ints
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
        both = ~np.isnan(x + y)
        x = np.where(both, x, 0.0)
        y = np.where(both, y, 0.0)
        self.rows = len(x)
        # Running totals, from which those of a stretch are one subtraction.
        self._totals = np.zeros((6, self.rows + 1))
        np.cumsum([both, x, y, x * x, y * y, x * y], axis=1, out=self._totals[:, 1:])

    @property
    def whole(self) -> Comovement:
        """The correlation over all the rows."""
        (value,), (pairs,) = self._over(np.array([0]), self.rows)
        return Comovement(float(value), int(pairs), 0, self.rows - 1)

    def strong_stretches(
        self, limit: float, length: int = STRETCH, step: int = STRETCH // 2, errors: float = BEYOND_CHANCE
    ) -> list[Comovement]:
        """Of the stretches that begin every `step` rows, those whose correlation reaches the limit."""
        length = min(length, self.rows)
        firsts = stretch_starts(self.rows, length, step)
        values, pairs = self._over(firsts, length)
        strong = []
        for place in np.flatnonzero(np.abs(values) >= limit):
            first = int(firsts[place])
            stretch = Comovement(float(values[place]), int(pairs[place]), first, first + length - 1)
            if stretch.reaches(limit, errors):
                strong.append(stretch)
        return strong

    def _over(self, firsts: Ints, length: int) -> tuple[Floats, Floats]:
        """The correlation and the count of pairs, in the `length` rows from each of `firsts`."""
        sums = self._totals[:, firsts + length] - self._totals[:, firsts]
        pairs = sums[0]
        mean_x, mean_y, mean_xx, mean_yy, mean_xy = sums[1:] / np.maximum(pairs, 1)
        variance_x = mean_xx - mean_x**2
        variance_y = mean_yy - mean_y**2
        both_vary = np.minimum(variance_x, variance_y) >= STEADY**2
        spread = np.sqrt(np.where(both_vary, variance_x * variance_y, np.inf))
        return (mean_xy - mean_x * mean_y) / spread, pairs


def stretch_starts(rows: int, length: int = STRETCH, step: int = STRETCH // 2) -> Ints:
    """The first row of each stretch. The last stretch ends with the rows, however it overlaps."""
    last_start = max(rows - length, 0)
    return np.append(np.arange(0, last_start, step), last_start)


def scaled(moves: Floats) -> Floats:
    """Each move over the mean size of the 41 around it, cut off at 3. A row that did not move is NaN.

    >>> scaled(np.array([10.0, 0.0, -30.0])).round(2).tolist()
    [0.5, nan, -1.5]
    """
    has_moved = np.abs(moves) > 0
    result = np.full(len(moves), np.nan)
    if has_moved.any():
        sizes = np.abs(moves[has_moved])
        before = np.full(NEIGHBOURS, sizes[:NEIGHBOURS].mean())
        after = np.full(NEIGHBOURS, sizes[-NEIGHBOURS:].mean())
        window = np.full(2 * NEIGHBOURS + 1, 1 / (2 * NEIGHBOURS + 1))
        usual = np.convolve(np.concatenate([before, sizes, after]), window, "valid")
        result[has_moved] = np.clip(moves[has_moved] / usual, -LARGEST_MOVE, LARGEST_MOVE)
    return result


def changes(values: Floats) -> Floats:
    """Each row's value less that of the row before; NaN for the first."""
    return np.append(np.nan, np.diff(values))[: len(values)]


def following(values: Floats) -> Floats:
    """For each row, the value of the next; NaN for the last."""
    return np.append(values, np.nan)[1:]


def fill_prices(market: Market, fill: str) -> Floats:
    """The price at which an order decided on each bar fills."""
    close = market.close.to_numpy()
    if fill == "same_close":
        return close
    opens = market.opens_for(fill)
    return following(np.where(np.isnan(opens), close, opens))


def earnings(market: Market, fill: str) -> Floats:
    """What an order decided on each bar earns until the next one fills, scaled."""
    return scaled(following(changes(fill_prices(market, fill))))
