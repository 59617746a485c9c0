"""Support vector regression, with its grid search."""

from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from ensemble.core.arrays import Floats, stretches
from ensemble.core.errors import FitFailure
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.kernels import Kernel, KernelName, Positive, RowLimit, fit_latest
from ensemble.learners.rows import PooledRows, purged_end, purged_folds
from ensemble.learners.smo import solve_path

STEPS_PER_ROW = 1000  # a linear kernel at C = 10 can take a few hundred
LARGEST_KERNEL = 1e12
POOLED_BATCH = 2048
NEGLIGIBLE_ROUNDING = 0.01
"""As a share of the ridge, which drowns it: forecasts then move by under a thousandth of their size."""
POOLED_EDGE = 0.35
"""The prior deviation of the Sharpe ratio that a pooled kernel may find in a market. It sets the ridge."""
POOLED_WIDTH = 0.25
"""Gamma times the number of inputs. Faint edges can only be learned as smooth functions."""


def _not_empty(grid: tuple[float, ...]) -> tuple[float, ...]:
    if not grid:
        raise ValueError("there is no value to try. Give a number, or a list of them")
    return grid


Choices = Annotated[
    tuple[Positive, ...],
    Field(max_length=50),
    AfterValidator(_not_empty),
    BeforeValidator(
        lambda given: given if np.iterable(given) and not isinstance(given, str) else (given,),
        json_schema_input_type=Positive | tuple[Positive, ...],
    ),
]


class KernelRegression(Learner):
    """Support vector regression, tuned in each window on contiguous, purged folds.

    Pooled, it is kernel ridge regression in Nystrom's low-rank form, whose time grows only in proportion to
    the rows. `C`, `folds`, `epsilon` and `max_rows` then do not apply, and nor does `gamma`
    unless it is a single value.

    >>> x = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = KernelRegression(C=[0.01, 1.0], gamma=0.5).fit(x, np.sin(2 * x[:, 0]))
    >>> model.details["chosen"]
    {'C': 1.0, 'gamma': 0.5}
    """

    recentred: ClassVar[bool] = True

    C: Choices = (0.01, 0.03, 0.1, 0.3, 1.0)
    """How hard to chase single bars: one value, or several to try. On noisy returns, above 1 seldom wins."""
    gamma: Choices = (0.01, 0.04, 0.16, 0.64)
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
    """The most bars to train on, the latest: eight years of days. Time and memory grow with their square."""
    landmarks: Annotated[int, Field(ge=2, le=2000)] = 200
    """When pooled, the rows that all others are compared with: the rank of the kernel."""
    ridge: Positive | None = None
    """When pooled, how hard to shrink toward 0. Left out, it suits the faint edges of a few dozen markets."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Fit `sum(weight * kernel(row, support vector)) + intercept`."""
        if self.context.pool:
            return self._fit_low_rank(self.context.pool, x, y)
        return fit_latest(self._fit_grid, x, np.array(y, float), self.max_rows)

    def _fit_grid(self, x: Floats, y: Floats) -> Fitted:
        """Choose C and gamma by the squared error out of fold, then fit all rows with them."""
        folds = purged_folds(len(y), self.folds, self.context.horizon)
        costs, gammas = np.unique(self.C), [1.0] if self.kernel == "linear" else sorted(set(self.gamma))
        kernels = [Kernel(self.kernel, gamma, self.degree, self.coef0) for gamma in gammas]
        gram = np.empty((len(y), len(y)), np.float32)
        solve = partial(solve_path, gram, y, epsilon=self.epsilon, most_steps=STEPS_PER_ROW * len(y))

        held_out, capped = np.empty((len(kernels), len(costs), len(y))), 0
        for kernel, predictions in zip(kernels, held_out, strict=True):
            _require_solvable(kernel.between(x, x, out=gram).diagonal())
            for trained, held in folds:
                path = solve(trained, costs)
                predictions[:, held] = path.predictions[:, held]
                capped += path.capped
        errors = np.mean((held_out - y) ** 2, axis=2)
        k, c = np.unravel_index(np.argmin(errors), errors.shape)

        kernels[k].between(x, x, out=gram)
        path = solve(np.ones(len(y), bool), costs[: c + 1])
        chosen, notes = {"C": float(costs[c])}, []
        if self.kernel != "linear":
            chosen["gamma"] = gammas[k]
        if capped := capped + path.capped:
            notes.append(f"The solver reached its iteration cap in {capped} fits. Lower C or gamma.")
        used = path.weights != 0
        forecast = partial(kernels[k].weighted_sum, x[used], path.weights[used], path.intercept)
        return Fitted(forecast, {"chosen": chosen, "notes": notes}, held_out[k, c])

    def _fit_low_rank(self, pool: PooledRows, x: Floats, y: Floats) -> Fitted:
        """The posterior mean of a Gaussian process that passes through a random sample of the rows."""
        gamma = self.gamma[0] if len(self.gamma) == 1 else POOLED_WIDTH / x.shape[1]
        kernel = Kernel(self.kernel, gamma, self.degree, self.coef0)
        landmarks = x[np.random.default_rng(self.context.seed).permutation(len(x))[: self.landmarks]]
        features = Features(kernel, landmarks)
        ridge = self.ridge or _ridge_for_faint_edges(pool, x, y, features.gram)
        precision = np.float32 if features.rounding(len(y)) < NEGLIGIBLE_ROUNDING * ridge else np.float64

        def solved(moments: Floats) -> partial[Floats]:
            weights = np.linalg.solve(moments[:, :-1] + ridge * np.eye(len(moments)), moments[:, -1])
            return partial(Kernel.weighted_sum, kernel, landmarks, features.whitening @ weights, 0.0)

        trained, held = purged_end(len(y), self.context.horizon)
        early = features.moments(x[trained], y[trained], precision)
        late = features.moments(x[trained.stop :], y[trained.stop :], precision)
        validation = np.full(len(y), np.nan)
        validation[held] = solved(early)(x[held])
        details = {"chosen": {"gamma": gamma, "ridge": round(float(ridge))}}
        return Fitted(solved(early + late), details, validation)


class Features:
    """Nystrom's features, `kernel(rows, landmarks) @ whitening`, whose dot products are nearly the kernel."""

    def __init__(self, kernel: Kernel, landmarks: Floats) -> None:
        self.kernel = kernel
        self.landmarks = landmarks
        self.gram = kernel.between(landmarks, landmarks).astype(float)
        _require_solvable(np.abs(self.gram))
        sizes, axes = np.linalg.eigh(self.gram)
        if not (kept := sizes > 1e-5 * np.abs(sizes).max()).any():
            raise FitFailure("the kernel cannot tell the rows apart. Raise gamma")
        self.whitening = axes[:, kept] / np.sqrt(sizes[kept])
        self._least_size = sizes[kept].min()
        self._centres = self.gram.mean(axis=0).astype(np.float32)

    def rounding(self, rows: int) -> float:
        """About how far off the `moments` of so many rows are in single precision."""
        return float(np.finfo(np.float32).eps * rows * np.var(self.gram - self._centres) / self._least_size)

    def moments(self, x: Floats, y: Floats, precision: type[np.floating[Any]]) -> Floats:
        """(features, features + 1): their products with one another and, in the last column, with `y`.

        Whitening the products is far less work than whitening every row. It magnifies their rounding, though,
        so the kernel's values are centred first, and a column of ones puts the centres back.
        """
        count = len(self.landmarks)
        products = np.zeros((count + 2, count + 2))
        for rows in stretches(len(y), POOLED_BATCH):
            table = np.ones((len(y[rows]), count + 2), precision)
            np.subtract(self.kernel.between(x[rows], self.landmarks), self._centres, out=table[:, :count])
            table[:, -1] = y[rows]
            products += table.T @ table
        to_features = np.vstack([self.whitening, self._centres @ self.whitening])
        whitened = to_features.T @ products[:-1]
        return np.column_stack([whitened[:, :-1] @ to_features, whitened[:, -1]])


def _ridge_for_faint_edges(pool: PooledRows, x: Floats, y: Floats, gram: Floats) -> float:
    # Successive labels of a market share each bar's return, and markets move together.
    noise = max(pool.horizon / pool.stride, 1.0) * pool.variance_ratio(x, y).mean()
    return float(noise * np.abs(gram.diagonal()).mean() * (pool.annual / POOLED_EDGE) ** 2)


def _require_solvable(kernel_values: Floats) -> None:
    if not kernel_values.max() < LARGEST_KERNEL:
        raise FitFailure("the kernel's values are too large to solve. Lower gamma or degree")
