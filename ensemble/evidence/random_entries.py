"""What a coin and a trailing stop earn, with no forecast at all."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError
from ensemble.trading.target_side import toss_and_trail

MOST_RUNS = 10_000_000
BATCH, MOST_COINS = 1024, 50_000_000
"""A batch's state stays in the processor's cache, and its coins in a bounded amount of memory."""


def random_entries(
    close: ArrayLike, runs: int = 5000, stop: ArrayLike = 2.0, detrend: bool = False, seed: int = 0
) -> Floats:
    """Each run's total log return, when a coin picks the side and only a trailing stop ends a trade.

    The stop trails the best close. When a close reaches it, the coin is tossed again and it starts anew.
    `stop` is a multiple of the whole sample's standard deviation of bar differences, or else an array with
    the distance in price at each bar, such as a multiple of ATR; no stop is set while that is still NaN.
    `detrend` takes the mean log return out of what each bar pays. Blank closes are skipped.

    >>> random_entries([1.0, 2.0, 4.0], runs=4, stop=100.0).round(2).tolist()
    [-1.39, 1.39, -1.39, 1.39]
    """
    _require_whole("runs", runs, 1, MOST_RUNS)
    _require_whole("seed", seed, 0, 2**64)
    prices, distances = _prices_and_distances(_numbers("close", close), _numbers("stop", stop))
    moves = np.diff(np.log(prices))
    if detrend:
        moves -= moves.mean()
    random, batch = np.random.default_rng(seed), max(min(BATCH, MOST_COINS // len(moves)), 1)
    totals = []
    for done in range(0, runs, batch):
        size = min(batch, runs - done)
        bits = random.integers(256, size=(len(moves), (size + 7) // 8), dtype=np.uint8)
        coins = np.unpackbits(bits, axis=1, count=size).view(np.int8)
        coins += coins - 1
        totals.append(toss_and_trail(prices, distances, moves, coins))
    return np.concatenate(totals)


def _prices_and_distances(close: Floats, stop: Floats) -> tuple[Floats, Floats]:
    known = ~np.isnan(close)
    if close.ndim != 1 or known.sum() < 2:
        raise EnsembleError("random_entries: close should be one column of at least two prices.")
    prices = close[known]
    if not (np.isfinite(prices) & (prices > 0)).all():
        raise EnsembleError(
            f"random_entries: log returns need finite prices above zero, but close runs from "
            f"{prices.min():g} to {prices.max():g}. Use a ratio-adjusted series."
        )
    if stop.ndim == 0:
        if not stop > 0:
            raise EnsembleError(f"random_entries: stop should be a multiple above zero, not {stop}.")
        return prices, np.full(len(prices), stop * np.diff(prices).std())
    if stop.shape != close.shape or (stop < 0).any() or np.isnan(stop).all():
        raise EnsembleError(
            f"random_entries: stop should be one multiple, or a distance of zero or more for each of the "
            f"{len(close)} closes."
        )
    return prices, stop[known]


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise EnsembleError(f"random_entries: {name} should hold only numbers: {error}.") from None


def _require_whole(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise EnsembleError(
            f"random_entries: {name} should be a whole number from {least} to {most:,}, not {value!r}."
        )
