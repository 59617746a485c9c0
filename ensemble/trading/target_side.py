"""Which side to be on at each close: the score's or a coin's, under one trailing stop.

Both loops live here because compiled functions may call only those in their own file.
"""

from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, blanks_as_zero, forward_fill, shift
from ensemble.core.jit import jit
from ensemble.core.markets import Market
from ensemble.trading.execution import Stop
from ensemble.trading.moves import column


class Trail(NamedTuple):
    """All that one close hands on to the next."""

    side: float = 0.0
    """-1, 0 or 1."""
    barred: float = 0.0
    """The side that was stopped out and waits for a fresh call, or 0."""
    stop: float = np.nan


FLAT = Trail()


class TargetSide(NamedTuple):
    """What the scores and the stop ask for at each close."""

    conviction: Floats
    """From -1 to 1, before sizing."""
    stop: Floats
    """The level that the next close is tested against; NaN when there is none."""
    stopped: Flags
    """Where a close reached the stop."""
    last: Trail
    """After the last close."""


def stop_distances(market: Market, stop: Stop) -> Floats:
    """How far the stop lies from the best close, in price, at each close. NaN until the market has moved."""
    close = column(market, "close")
    previous = shift(forward_fill(close))
    if stop.measure == "std":
        unit = pd.Series(close - previous).rolling(stop.length, min_periods=2).std()
    else:
        # Without highs and lows, the true range is the move from close to close.
        high, low = np.fmax(column(market, "high"), close), np.fmin(column(market, "low"), close)
        true_range = np.maximum(high, previous) - np.minimum(low, previous)
        unit = pd.Series(true_range).ewm(alpha=1 / stop.length).mean()
    return stop.multiple * unit.where(unit > 0).ffill().to_numpy()


def target_side(
    score: Floats,
    signal: Ints,
    *,
    unit: bool,
    long_only: bool = False,
    trailing: tuple[Floats, Floats] | None = None,
    start: Trail = FLAT,
) -> TargetSide:
    """Follow the score, or with `unit` the signal. A score of exactly 0, or none, is flat either way.

    `trailing` holds the closes and the stop's distances. It goes on from `start`.
    """
    blank = np.full(len(score), np.nan)
    close, distance = trailing or (blank, blank)
    score = np.clip(blanks_as_zero(score), -1.0, 1.0).astype(np.float64)
    if long_only and not unit:
        score = np.maximum(score, 0.0)
    conviction, stopped = np.zeros(len(score)), np.zeros(len(score), bool)
    if not unit and not trailing:  # Nothing carries over from bar to bar.
        return TargetSide(score + 0.0, np.broadcast_to(np.nan, len(score)), stopped, FLAT)
    stop, codes = blank.copy(), np.array(signal, np.int8)
    last = _follow(score, codes, unit, long_only, close, distance, start, conviction, stop, stopped)
    return TargetSide(conviction, stop, stopped, Trail(*last))


@jit(inline="always")
def _reached(side: float, level: float, close: float) -> bool:
    return side * close <= side * level


@jit(inline="always")
def _trailed(side: float, level: float, close: float, distance: float) -> float:
    """The stop after this close. It never retreats; a level of NaN starts it anew."""
    fresh = close - side * distance
    return level if side * level >= side * fresh or isnan(fresh) else fresh


@jit(inline="always")
def _unit_side(side: float, signal: int) -> float:
    if abs(signal) == 2:
        return signal / 2
    return 0.0 if signal * side < 0 else side


@jit()
def _follow(
    score: Floats,
    signal: Ints,
    unit: bool,
    long_only: bool,
    close: Floats,
    distance: Floats,
    start: Trail,
    conviction: Floats,
    stop: Floats,
    stopped: Flags,
) -> tuple[float, float, float]:
    side, barred, level = start
    for t in range(len(score)):
        wanted = _unit_side(side, signal[t]) if unit and score[t] != 0 else score[t]
        if long_only and wanted < 0:
            wanted = 0.0
        if wanted * barred <= 0:
            barred = 0.0
        hit = side != 0 and _reached(side, level, close[t])
        if hit and wanted * side > 0:
            barred, stopped[t] = side, True
        if barred != 0:
            wanted = 0.0
        if np.sign(wanted) != side:
            side, level = np.sign(wanted), np.nan
        if side != 0:
            level = _trailed(side, level, close[t], distance[t])
            conviction[t] = wanted
            stop[t] = level
    return side, barred, level


@jit()
def toss_and_trail(close: Floats, distance: Floats, moves: Floats, coins: Ints) -> Floats:
    """Each run's total of `moves`, tossing for a side at the start and whenever the stop is reached.

    `coins` has a row for each bar and a column for each run, of -1 and 1. `moves[t]` follows bar `t`.
    """
    runs = coins.shape[1]
    sides, levels, totals = coins[0].astype(np.float64), np.full(runs, np.nan), np.zeros(runs)
    for t in range(len(moves)):
        price, away, move, tosses = close[t], distance[t], moves[t], coins[t]
        # Runs are the inner loop, where the processor can take several at once.
        for run in range(runs):
            side, level, toss = sides[run], levels[run], float(tosses[run])
            hit = _reached(side, level, price)
            side = toss if hit else side
            levels[run] = _trailed(side, np.nan if hit else level, price, away)
            sides[run] = side
            totals[run] += side * move
    return totals
