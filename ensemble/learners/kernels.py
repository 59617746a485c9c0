"""Kernels, which say how alike two rows are, and what the learners that are built on them share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.jit import jit
from ensemble.core.plain import plain
from ensemble.learners.base import Fitted
from ensemble.learners.smo import MOST_ROWS

Positive = Annotated[float, Field(gt=0, le=1e6)]
RowLimit = Annotated[int, Field(ge=30, le=MOST_ROWS)]
KernelName = Literal["rbf", "linear", "polynomial", "sigmoid"]
RBF, LINEAR, POLYNOMIAL, SIGMOID = range(4)
BATCH = 1024
MANY_INPUTS = 16
"""Past this many, one matrix product gives the distances between rows sooner than their differences do."""
f32 = np.float32
LOG_2, PER_LOG_2 = f32(np.log(2)), f32(1 / np.log(2))


@plain
class Kernel(NamedTuple):
    """One kernel, with its parameters as scikit-learn defines them.

    rbf is exp(-gamma |a - b|^2), linear is a.b, polynomial is (gamma a.b + coef0)^degree, and sigmoid is
    tanh(gamma a.b + coef0).

    >>> rows = np.array([[0.0, 0.0], [1.0, 1.0]])
    >>> Kernel("rbf", gamma=0.5, degree=3, coef0=0.0).between(rows, rows).astype(float).round(2).tolist()
    [[1.0, 0.37], [0.37, 1.0]]
    """

    name: KernelName
    gamma: float
    degree: int
    coef0: float

    def between(self, rows: Floats, others: Floats, out: Floats | None = None) -> Floats:
        """The float32 kernel of each row with each of the others. No entry depends on a third row."""
        if out is None:
            out = np.empty((len(rows), len(others)), f32)
        kind = get_args(KernelName).index(self.name)
        rows, columns = np.array(rows, f32, order="C"), np.array(others.T, f32, order="C")
        if kind == RBF and len(columns) > MANY_INPUTS:
            np.matmul(*_factors_of_exponent(rows, columns, f32(self.gamma)), out=out)
            np.exp(out, out=out)
        elif kind == RBF:
            _fill_rbf(out, rows, columns, f32(self.gamma))
        else:
            _fill_products(out, rows, columns, kind, f32(self.gamma), self.degree, f32(self.coef0))
        return out

    @plain
    def weighted_sum(self, vectors: Floats, weights: Floats, intercept: float, x: Floats) -> Floats:
        """A kernel model's output: how like each support vector a row of `x` is, times its weight."""
        sums = np.empty(len(x))
        for start in range(0, len(x), BATCH):
            batch = slice(start, start + BATCH)
            sums[batch] = np.einsum("ij,j->i", self.between(x[batch], vectors), weights)
        return sums + intercept


def _factors_of_exponent(rows: Floats, columns: Floats, gamma: Any) -> tuple[Floats, Floats]:
    """Two matrices whose product is -gamma |a - b|^2, which is gamma (2 a.b - a.a - b.b)."""
    left = np.ones((len(rows), len(columns) + 2), f32)
    left[:, :-2] = rows
    left[:, -2] = np.einsum("rc,rc->r", rows, rows)
    squares = np.einsum("co,co->o", columns, columns)
    return left, gamma * np.vstack([2 * columns, np.full_like(squares, -1), -squares])


def fit_latest(fit: Callable[[Floats, Floats], Fitted], x: Floats, y: Floats, max_rows: int) -> Fitted:
    """Fit on at most the last `max_rows`, with a note where that leaves any out."""
    model = fit(x[-max_rows:], y[-max_rows:])
    if len(y) <= max_rows:
        return model
    model.details["notes"].insert(0, f"Trained on the latest {max_rows:,} of {len(y):,} rows (max_rows).")
    validation = np.full(len(y), np.nan)
    validation[-max_rows:] = model.validation
    return replace(model, validation=validation)


@jit(fastmath={"contract"}, inline="always")
def _exp(power: Any) -> Any:
    """exp to float32 precision, in plain arithmetic: a call to the C library would stop vectorisation."""
    power = f32(-50) if power < f32(-50) else power
    twos = (f32(50) if power > f32(50) else power) * PER_LOG_2
    whole = np.floor(twos + f32(0.5))
    rest = (twos - whole) * LOG_2
    series = f32(1 / 24) + rest * (f32(1 / 120) + rest * f32(1 / 720))
    series = f32(1) + rest * (f32(1) + rest * (f32(1 / 2) + rest * (f32(1 / 6) + rest * series)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(f32)


@jit(fastmath={"contract"})
def _fill_rbf(out: Floats, rows: Floats, columns: Floats, gamma: Any) -> None:
    _, width = out.shape
    for i in range(len(rows)):
        line = out[i]
        for j in range(width):
            line[j] = 0
        for c in range(len(columns)):
            value, column = rows[i, c], columns[c]
            for j in range(width):
                gap = value - column[j]
                line[j] += gap * gap
        for j in range(width):
            line[j] = _exp(-gamma * line[j])


@jit(fastmath={"contract"})
def _fill_products(
    out: Floats, rows: Floats, columns: Floats, kind: int, gamma: Any, degree: int, coef0: Any
) -> None:
    """The kernels that are a function of the dot product."""
    _, width = out.shape
    for i in range(len(rows)):
        line = out[i]
        for j in range(width):
            line[j] = 0
        for c in range(len(columns)):
            value, column = rows[i, c], columns[c]
            for j in range(width):
                line[j] += value * column[j]
        if kind == SIGMOID:
            for j in range(width):
                line[j] = f32(1) - f32(2) / (f32(1) + _exp(f32(2) * (gamma * line[j] + coef0)))
        elif kind == POLYNOMIAL:
            for j in range(width):
                line[j] = (gamma * line[j] + coef0) ** degree
