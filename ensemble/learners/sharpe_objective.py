"""What pooled networks are trained to raise: the Sharpe ratio of a whole portfolio, after costs."""

from typing import Any

import numpy as np

from ensemble.core.arrays import Floats, Ints
from ensemble.core.jit import jit
from ensemble.learners.rows import PooledRows

f32 = np.float32


class SharpeObjective:
    """The Sharpe ratio of positions (networks, rows) after costs, and its gradient.

    A period's return is the sum over markets of `allocation * (position * label - costs)`, where the costs
    are `trading * |change of position| + holding * |position|`.
    """

    def __init__(self, pool: PooledRows, y: Floats) -> None:
        by_row = [(values * pool.shares).astype(f32) for values in (y, pool.trading, pool.holding)]
        self.labels, self.trading, self.holding = by_row
        self.annual = pool.annual
        self.firsts = pool.edges[:-1]
        self.members = np.diff(pool.edges)
        self.trading[: self.members[0]] = 0  # The first period's positions are had for nothing.

        # Each row's market in the period before and in the one after, or -1 where it has no row then.
        rows = np.full((len(pool.present) + 2, pool.present.shape[1]), -1)
        rows[1:-1][pool.present] = np.arange(len(y))
        self.before = rows[:-2].take(pool.cells)
        self.after = rows[2:].take(pool.cells)

    def __call__(self, positions: Floats) -> tuple[Floats, Floats]:
        gains, slopes, turns = np.empty((3, *positions.shape), positions.dtype)
        _fill_gains(positions, self.before, self.labels, self.trading, self.holding, gains, slopes, turns)
        returns = np.add.reduceat(gains, self.firsts, axis=1)
        mean, risk = returns.mean(axis=1, keepdims=True), returns.std(axis=1, keepdims=True) + 1e-12

        by_return = (1 - mean * (returns - mean) / risk**2) / (risk * returns.shape[1])
        _weigh_slopes(by_return.repeat(self.members, axis=1), self.after, turns, slopes)
        return (mean / risk)[:, 0] * self.annual, slopes


@jit()
def _fill_gains(
    positions: Floats,
    before: Ints,
    labels: Floats,
    trading: Floats,
    holding: Floats,
    gains: Floats,
    slopes: Floats,
    turns: Floats,
) -> None:
    """Each row's gain after costs, its slope by the row's own position, and that by the position `before`."""
    for network in range(len(positions)):
        held, gain, slope, turn = positions[network], gains[network], slopes[network], turns[network]
        for row in range(len(held)):
            turn[row] = held[row] - (held[np.uint64(before[row])] if before[row] >= 0 else f32(0))
        for row in range(len(held)):
            trade = turn[row]
            per_unit_held = labels[row] - _sign(held[row]) * holding[row]
            per_unit_traded = _sign(trade) * trading[row]
            gain[row] = held[row] * per_unit_held - trade * per_unit_traded
            slope[row] = per_unit_held - per_unit_traded
            turn[row] = per_unit_traded


@jit(inline="always")
def _sign(value: Any) -> Any:
    return f32(value > 0) - f32(value < 0)


@jit()
def _weigh_slopes(by_gain: Floats, after: Ints, turns: Floats, slopes: Floats) -> None:
    """From the gains' slopes to the ratio's. A position is also where the next period's trade starts."""
    for network in range(len(slopes)):
        weights, slope, turn = by_gain[network], slopes[network], turns[network]
        for row in range(len(slope)):
            later = np.uint64(after[row])
            slope[row] = weights[row] * slope[row] + (
                weights[later] * turn[later] if after[row] >= 0 else f32(0)
            )
