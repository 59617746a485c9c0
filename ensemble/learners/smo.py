"""Sequential minimal optimisation for epsilon-SVR, on any Gram matrix.

It minimises `w'Kw / 2 - y'w + epsilon * sum(|w|)` over weights in [-C, C] that sum to zero. Each step moves
weight between two rows, chosen by the second-order rule of Fan, Chen and Lin. The loops over rows have no
branches, so that they vectorise.
"""

from typing import Any, NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats
from ensemble.core.jit import jit

f32, i32 = np.float32, np.int32

TOLERANCE = 3e-4  # libsvm's 1e-3 leaves outliers' predictions loose under a polynomial kernel
MOST_ROWS = 1 << 13  # a row's number must fit in the low bits of a ranking key
ROW_BITS = MOST_ROWS - 1
ZERO, UNREACHABLE = f32(0), f32(1e18)
LEAST_CURVATURE = f32(1e-6)  # curvature assumed between duplicate rows, and where a sigmoid kernel has none


@jit(inline="always")
def _key(value: Any, row: int) -> Any:
    """An integer that sorts like the value and ends in the row, since only an integer maximum vectorises."""
    bits = f32(value).view(i32)
    return i32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~ROW_BITS) | row)


@jit(inline="always")
def _penalty_slopes(weight: float, cost: float, epsilon: Any) -> tuple[Any, Any]:
    """Added to a residual, these give the gain from raising its weight and the loss from lowering it."""
    rise = -epsilon if weight >= 0 else epsilon
    fall = epsilon if weight <= 0 else -epsilon
    if weight >= cost:
        rise = -UNREACHABLE
    if weight <= -cost:
        fall = UNREACHABLE
    return rise, fall


@jit(fastmath={"contract"})
def _solve(
    gram: Floats,
    diagonal: Floats,
    trained: Flags,
    weights: Floats,
    residuals: Floats,
    rise: Floats,
    fall: Floats,
    cost: float,
    epsilon: Any,
    most_steps: int,
) -> tuple[float, np.bool_]:
    """Improve the weights and their residuals in place. Return the intercept, and whether they converged."""
    rows = len(weights)
    for k in range(rows):
        rise[k], fall[k] = _penalty_slopes(weights[k], cost * trained[k], epsilon)
    i = j = np.int64(0)
    step = top = violation = ZERO
    for steps in range(most_steps + 1):
        # Apply the last step, and find the row i that gains most from a higher weight.
        best = i32(-(2**31))
        for k in range(rows):
            residual = residuals[k] - step * (gram[i, k] - gram[j, k])
            residuals[k] = residual
            # Keys drop low bits, so measure from the last leader, where the contest is.
            best = np.maximum(best, _key(residual + rise[k] - top, k))
        i = np.int64(best) & ROW_BITS
        top, own = residuals[i] + rise[i], diagonal[i]

        # Find its partner j, and the largest violation of the optimality conditions.
        best, widest = i32(0), i32(0)
        for k in range(rows):
            gap = top - (residuals[k] + fall[k])
            gap = gap if gap > ZERO else ZERO
            curvature = own + diagonal[k] - f32(2) * gram[i, k]
            curvature = LEAST_CURVATURE if curvature < LEAST_CURVATURE else curvature
            best = np.maximum(best, i32((f32(gap * gap / curvature).view(i32) & ~ROW_BITS) | k))
            widest = np.maximum(widest, f32(gap).view(i32))
        violation = i32(widest).view(f32)
        if violation < TOLERANCE or steps == most_steps:
            break
        j = np.int64(best) & ROW_BITS

        # A weight stops at zero, where the penalty has its kink, and at its bound.
        ceiling = 0.0 if weights[i] < 0 else cost
        floor = 0.0 if weights[j] > 0 else -cost
        room_i, room_j = ceiling - weights[i], weights[j] - floor
        curvature = np.maximum(own + diagonal[j] - f32(2) * gram[i, j], LEAST_CURVATURE)
        move = np.minimum((top - (residuals[j] + fall[j])) / curvature, np.minimum(room_i, room_j))
        weights[i] = ceiling if room_i - move < 1e-12 * cost else weights[i] + move
        weights[j] = floor if room_j - move < 1e-12 * cost else weights[j] - move
        for moved in (i, j):
            rise[moved], fall[moved] = _penalty_slopes(weights[moved], cost, epsilon)
        step = f32(move)

    lowest = UNREACHABLE
    for k in range(rows):
        if residuals[k] + fall[k] < lowest:
            lowest = residuals[k] + fall[k]
    return np.float64(top + lowest) / 2, violation < TOLERANCE


class Path(NamedTuple):
    """The fits at a series of rising costs. The weights and the intercept are those of the last."""

    weights: Floats
    intercept: float
    predictions: Floats
    """(costs, rows), also for the rows that were not trained on."""
    capped: int
    """How many fits ran out of steps."""


def solve_path(
    gram: Floats, y: Floats, trained: Flags, costs: Floats, epsilon: float, most_steps: int
) -> Path:
    """Fit the `trained` rows of a (rows, rows) Gram matrix at each rising cost, each from the last fit.

    Other rows keep a weight of zero, so their predictions come free.

    >>> x = np.array([-1.0, 0.0, 1.0, 2.0])  # A linear kernel, with the last row held out.
    >>> gram, trained = np.outer(x, x).astype(f32), np.array([True, True, True, False])
    >>> path = solve_path(gram, x, trained, costs=np.array([0.25, 10.0]), epsilon=0.0, most_steps=100)
    >>> path.predictions[:, -1].round(2).tolist()
    [1.0, 2.0]
    """
    rows = len(y)
    weights, intercepts, fitted = np.zeros(rows), np.empty(len(costs)), np.empty((len(costs), rows))
    diagonal, residuals = gram.diagonal()[:rows].astype(f32), y.astype(f32)
    rise, fall = np.empty((2, rows), f32)
    capped, tube = 0, f32(epsilon)
    for c, cost in enumerate(costs):
        if c:  # Most weights sit at a bound and will stay there, so all grow with the cost.
            weights = weights / costs[c - 1] * cost
            residuals[:] = y - fitted[c - 1] * (cost / costs[c - 1])
        solution = _solve(gram, diagonal, trained, weights, residuals, rise, fall, cost, tube, most_steps)
        intercepts[c], converged = solution
        fitted[c] = y - residuals
        capped += not converged
    return Path(weights, intercepts[-1], fitted + intercepts[:, None], capped)
