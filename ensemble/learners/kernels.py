"""Kernels: how alike two rows are."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numba.cpython.unsafe.numbers import viewer

from ensemble.core.arrays import Floats
from ensemble.core.jit import jit

KernelName = Literal["rbf", "linear", "polynomial", "sigmoid"]
RBF, LINEAR, POLYNOMIAL, SIGMOID = range(4)
f32 = np.float32
LOG_2, PER_LOG_2 = f32(np.log(2)), f32(1 / np.log(2))


class Kernel(NamedTuple):
    """One kernel, with its parameters as scikit-learn defines them.

    rbf is exp(-gamma |a - b|^2), linear is a.b, polynomial is (gamma a.b + coef0)^degree, and sigmoid is
    tanh(gamma a.b + coef0).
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
        if kind == RBF:
            _fill_rbf(out, rows, columns, f32(self.gamma))
        else:
            _fill_products(out, rows, columns, kind, f32(self.gamma), self.degree, f32(self.coef0))
        return out


@jit(fastmath={"contract"}, inline="always")
def _exp(power: Any) -> Any:
    """exp to float32 precision, in plain arithmetic: a call to the C library would stop vectorisation."""
    power = f32(-50) if power < f32(-50) else power
    twos = (f32(50) if power > f32(50) else power) * PER_LOG_2
    whole = np.floor(twos + f32(0.5))
    rest = (twos - whole) * LOG_2
    series = f32(1 / 24) + rest * (f32(1 / 120) + rest * f32(1 / 720))
    series = f32(1) + rest * (f32(1) + rest * (f32(1 / 2) + rest * (f32(1 / 6) + rest * series)))
    return series * viewer(np.int32((np.int32(whole) + 127) << 23), f32)


@jit(fastmath={"contract"}, allocates=False)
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


@jit(fastmath={"contract"}, allocates=False)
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
