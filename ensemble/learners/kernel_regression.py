"""Support vector regression, with its grid search."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.errors import FitFailure
from ensemble.learners.base import Learner
from ensemble.learners.kernels import Kernel, KernelName
from ensemble.learners.pooled_rows import PooledRows
from ensemble.learners.smo import MOST_ROWS, solve_path
from ensemble.learners.splits import purged_end, purged_folds

STEPS_PER_ROW = 1000  # a linear kernel at C = 10 can take a few hundred
LARGEST_KERNEL = 1e12
BATCH = 256
POOLED_BATCH = 4096
POOLED_EDGE = 0.35
"""The prior deviation of the Sharpe ratio that a pooled kernel may find in a market. It sets the ridge."""
POOLED_WIDTH = 0.25
"""Gamma times the number of inputs. Faint edges can only be learned as smooth functions."""


def _not_empty(grid: tuple[float, ...]) -> tuple[float, ...]:
    if not grid:
        raise ValueError("there is no value to try. Give a number, or a list of them")
    return grid


Positive = Annotated[float, Field(gt=0, le=1e6)]
RowLimit = Annotated[int, Field(ge=30, le=MOST_ROWS)]
Grid = Annotated[
    tuple[Positive, ...],
    Field(max_length=50),
    AfterValidator(_not_empty),
    BeforeValidator(
        lambda given: given if np.iterable(given) and not isinstance(given, str) else (given,),
        json_schema_input_type=Positive | tuple[Positive, ...],
    ),
]


@dataclass(frozen=True, eq=False)
class SupportVectors:
    """A weighted sum of how like each support vector a row is."""

    kernel: Kernel
    vectors: Floats
    weights: Floats
    intercept: float
    validation: Floats | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def predict(self, x: Floats) -> Floats:
        sums = np.empty(len(x))
        for start in range(0, len(x), BATCH):
            similarity = self.kernel.between(x[start : start + BATCH], self.vectors)
            sums[start : start + BATCH] = np.einsum("ij,j->i", similarity, self.weights)
        return np.where(np.isnan(x).any(axis=1), np.nan, sums + self.intercept)


class KernelRegression(Learner):
    """Support vector regression, tuned in each window on contiguous, purged folds.

    Pooled, it is kernel ridge regression in Nystrom's low-rank form, whose time grows only in proportion to
    the rows. Its ridge follows from how faint edges are, so `C`, `folds`, `epsilon` and `max_rows` do
    not apply, and nor does `gamma` unless it is a single value.
    """

    recentred: ClassVar[bool] = True

    C: Grid = (0.01, 0.03, 0.1, 0.3, 1.0)
    """How hard to chase single bars: one value, or several to try. On noisy returns, above 1 seldom wins."""
    gamma: Grid = (0.01, 0.04, 0.16, 0.64)
    """How alike two bars must be to inform each other: one value, or several to try. Linear ignores it."""
    folds: Annotated[int, Field(ge=2, le=20)] = 4
    """Stretches of the window that are held out in turn to choose C and gamma."""
    kernel: KernelName = "rbf"
    """The measure of how alike two bars are."""
    epsilon: Annotated[float, Field(ge=0, le=10)] = 0.1
    """Errors smaller than this, in standard deviations of the target, cost nothing."""
    degree: Annotated[int, Field(ge=1, le=5)] = 3
    """The power of the polynomial kernel."""
    coef0: Annotated[float, Field(ge=-100, le=100)] = 0.0
    """The constant inside the polynomial and sigmoid kernels."""
    max_rows: RowLimit = 2000
    """Train on at most this many of the latest bars, as time and memory grow with their square."""
    landmarks: Annotated[int, Field(ge=2, le=2000)] = 200
    """When pooled, the rows that all others are compared with: the rank of the kernel."""

    def fit(self, x: Floats, y: Floats) -> SupportVectors:
        if self.context.pool:
            return self._fit_low_rank(self.context.pool, x, y)
        validation = np.full(len(y), np.nan)
        notes = latest_rows_note(self.max_rows, len(y))
        x, y = x[-self.max_rows :], np.array(y[-self.max_rows :], float)
        folds = purged_folds(len(y), self.folds, self.context.horizon)
        costs, kernels = np.unique(self.C), self._kernels()
        gram = np.empty((len(y), len(y)), np.float32)

        trials = [self._cross_validate(kernel.between(x, x, gram), y, folds, costs) for kernel in kernels]
        held_out = np.array([predictions for predictions, _ in trials])
        errors = np.mean((held_out - y) ** 2, axis=2)
        k, c = np.unravel_index(np.argmin(errors), errors.shape)
        validation[-len(y) :] = held_out[k, c]

        kernel, everything = kernels[k], np.ones(len(y), bool)
        weights, intercepts, _, capped = self._solve(
            kernel.between(x, x, gram), y, everything, costs[: c + 1]
        )
        if capped := capped + sum(count for _, count in trials):
            notes.append(f"The solver reached its iteration cap in {capped} fits. Lower C or gamma.")
        chosen = {"C": float(costs[c])} | ({} if self.kernel == "linear" else {"gamma": kernel.gamma})
        used = weights != 0
        details = {"chosen": chosen, "notes": notes}
        return SupportVectors(kernel, x[used], weights[used], intercepts[-1], validation, details)

    def _fit_low_rank(self, pool: PooledRows, x: Floats, y: Floats) -> SupportVectors:
        """The posterior mean of a Gaussian process that passes through a random sample of the rows."""
        gamma = self.gamma[0] if len(self.gamma) == 1 else POOLED_WIDTH / x.shape[1]
        kernel = Kernel(self.kernel, gamma, self.degree, self.coef0)
        landmarks = x[np.random.default_rng(self.context.seed).permutation(len(x))[: self.landmarks]]
        gram = kernel.between(landmarks, landmarks).astype(float)
        if not np.abs(gram).max() < LARGEST_KERNEL:
            raise FitFailure("the kernel's values are too large to solve. Lower gamma or degree")
        sizes, axes = np.linalg.eigh(gram)
        if not (kept := sizes > 1e-5 * np.abs(sizes).max()).any():
            raise FitFailure("the kernel cannot tell the rows apart. Raise gamma")
        whitening = (axes[:, kept] / np.sqrt(sizes[kept])).astype(np.float32)

        def moments(rows: slice) -> Floats:
            """The features' products with one another and, in the last column, with the labels."""
            total = np.zeros((kept.sum(), kept.sum() + 1))
            for start in range(rows.start, rows.stop, POOLED_BATCH):
                batch = slice(start, min(start + POOLED_BATCH, rows.stop))
                features = kernel.between(x[batch], landmarks) @ whitening
                total[:, :-1] += features.T @ features
                total[:, -1] += y[batch].astype(np.float32) @ features
            return total

        noise = pool.overlap * pool.crowding(x, y).mean()
        ridge = noise * np.abs(gram.diagonal()).mean() * (pool.annual / POOLED_EDGE) ** 2

        def solved(total: Floats) -> SupportVectors:
            weights = np.linalg.solve(total[:, :-1] + ridge * np.eye(len(total)), total[:, -1])
            return SupportVectors(kernel, landmarks, whitening @ weights, 0.0)

        trained, held = purged_end(len(y), self.context.horizon)
        early, validation = moments(trained), np.full(len(y), np.nan)
        validation[held] = solved(early).predict(x[held])
        details = {"chosen": {"gamma": gamma, "ridge": round(float(ridge))}}
        return replace(
            solved(early + moments(slice(trained.stop, len(y)))), validation=validation, details=details
        )

    def _kernels(self) -> list[Kernel]:
        gammas = [1.0] if self.kernel == "linear" else sorted(set(self.gamma))
        return [Kernel(self.kernel, gamma, self.degree, self.coef0) for gamma in gammas]

    def _cross_validate(self, gram: Floats, y: Floats, folds: Ints, costs: Floats) -> tuple[Floats, int]:
        """Each cost's out-of-fold predictions, and how many fits reached the iteration cap."""
        if not gram.diagonal().max() < LARGEST_KERNEL:
            raise FitFailure("the kernel's values are too large to solve. Lower gamma or degree")
        held_out, total = np.empty((len(costs), len(y))), 0
        for purge_start, start, stop, purge_stop in folds:
            trained = np.ones(len(y), bool)
            trained[purge_start:purge_stop] = False
            _, _, predictions, capped = self._solve(gram, y, trained, costs)
            held_out[:, start:stop] = predictions[:, start:stop]
            total += capped
        return held_out, total

    def _solve(
        self, gram: Floats, y: Floats, trained: Flags, costs: Floats
    ) -> tuple[Floats, Floats, Floats, int]:
        return solve_path(gram, y, trained, costs, self.epsilon, STEPS_PER_ROW * len(y))


def latest_rows_note(limit: int, rows: int) -> list[str]:
    """The note that a kernel fit leaves when it has dropped old rows."""
    return [f"Trained on the latest {limit:,} of {rows:,} rows (max_rows)."] if rows > limit else []
