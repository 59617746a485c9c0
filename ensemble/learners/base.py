"""What every learner is: `fit(x, y)` returns a model with `predict(x)`, as in scikit-learn.

`x` is (rows, components) and `y` is (rows,): the return that followed each row, in units of its volatility.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Protocol, Self

import numpy as np
from pydantic import ConfigDict, Field, PrivateAttr, field_validator, model_validator

from ensemble.core.arrays import Floats
from ensemble.core.catalog import Part
from ensemble.core.errors import FitFailure
from ensemble.core.plain import plain
from ensemble.core.spec import Bars, Count, Spec
from ensemble.core.window import pace
from ensemble.learners.rows import Context


class Model(Protocol):
    """A fitted learner. Two attributes are optional, and are recorded where present.

    `validation`: for each training row, the prediction made while it was held out, or NaN. Without it, the
    learner is fitted a second time, without the last fifth of the rows.
    `details`: a dictionary of plain data for the report, with any of the fields of `Details` as keys.
    """

    def predict(self, x: Floats) -> Any:
        """A value for each row, from that row alone. Above 0 is a call to be long."""


@plain
@dataclass(frozen=True, eq=False)
class Fitted:
    """A `Model` made of a function of (rows, components), which need not cope with gaps.

    >>> model = Fitted(lambda x: x.sum(axis=1), details={"parameters": 0})
    >>> model.predict(np.array([[1.0, 2.0], [1.0, np.nan]])).tolist()
    [3.0, nan]
    """

    forecast: Callable[[Floats], Any]
    details: dict[str, Any]
    validation: Floats | None = None

    def predict(self, x: Floats) -> Floats:
        """A forecast for each row, and NaN where any of its components is."""
        known = np.isfinite(x)
        if len(x) and known.all():
            return np.ravel(self.forecast(x))
        # Gaps are filled rather than dropped, because the shape of a batch moves the last bits.
        forecasts = self.forecast(np.where(known, x, 0.0)) if len(x) else []
        return np.where(known.all(axis=1), np.ravel(forecasts), np.nan)


class Details(Spec):
    """A model's `details`. Other keys are ignored, since an estimator may use that name for its own ends.

    >>> Details(chosen={"C": 0.1}, cache=object()).model_dump(exclude_unset=True)
    {'chosen': {'C': 0.1}}
    """

    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)

    chosen: dict[str, bool | int | float | str | None] = Field(default_factory=dict)
    """The settings that the fit chose, such as C and gamma."""
    rules: list[str] = Field(default_factory=list)
    """Its trading rules, as sentences."""
    weights: list[list[float]] = Field(default_factory=list)
    """(inputs, units): the weights of its first layer."""
    rbm_weights: list[list[float]] = Field(default_factory=list)
    """The same after pre-training, before any label was seen."""
    parameters: int = 0
    """How many numbers were fitted."""
    losses: list[float] = Field(default_factory=list)
    """The training error, epoch by epoch."""
    notes: list[str] = Field(default_factory=list)
    """Warnings, and anything else that a reader of the report should know."""

    @field_validator("weights", "rbm_weights")
    @classmethod
    def _is_a_table(cls, rows: list[list[float]]) -> list[list[float]]:
        if len({len(row) for row in rows}) > 1:
            raise ValueError("give a row for each input, all of one length")
        return rows


def details_of(model: Model) -> dict[str, Any]:
    """As plain data, checked now so that a mistake names the block and does not spoil the report."""
    given = getattr(model, "details", None)
    return Details(**given).model_dump(exclude_unset=True) if isinstance(given, dict) else {}


class Learner(Part):
    """One model on a few components: a knowledge block.

    >>> class LeastSquares(Learner):
    ...     def fit(self, x, y):
    ...         weights = np.linalg.lstsq(x, y)[0]
    ...         return Fitted(lambda x: x @ weights, details={"parameters": len(weights)})
    >>> x = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
    >>> LeastSquares().fit(x, y=2 * x[:, 0]).predict(np.array([[0.5, 9.0]])).round(2).tolist()
    [1.0]
    """

    calibrated: ClassVar[bool] = False
    """Whether a prediction is the Sharpe ratio to expect, which shrinks with the evidence. Other learners'
    predictions are stretched to a usual size."""

    recentred: ClassVar[bool] = False
    """Whether to take the mean off its predictions. A loss that seeks the median needs that: most days
    are above the mean in a market that falls faster than it rises, so it would lean long."""

    long_memory: ClassVar[bool] = False
    """Whether it trains on as much history as the supervisors remember, unless `train` says otherwise."""

    components: tuple[str, ...] = ("*",)
    """Its candidates, by name or pattern. The knowledge supervisor picks among them in each window."""
    train: Bars | None = None
    """Bars to train on. Left out, it is walk_forward.train; for `EvidenceWeighted` and `BeliefWeighted`,
    fourteen years, since evidence is slow to gather; and for a pooled block, all history."""
    pooled: bool = False
    """Train one model on the rows of all traded markets, each in units of its own volatility."""
    horizon: Bars | Annotated[tuple[Bars, ...], Field(min_length=1, max_length=10)] | None = None
    """Bars that its label spans, in place of target.horizon. A list makes a block for each, such as
    `kernel_5`, and the collaboration supervisor chooses among them after costs."""
    refit: Bars | None = None
    """For a pooled block, bars between its fits, rounded up to whole windows. Left out, every window."""
    sample: Annotated[int, Field(ge=100, le=10_000_000)] | None = None
    """For a pooled block, the most rows to learn from, spread over all its years. Left out, 250,000."""
    scale_with_bars: bool = False
    """Take `horizon` and `refit` for daily bars, and scale them to the study's as the default windows are."""
    pca: Count | Annotated[float, Field(gt=0, lt=1)] | None = None
    """Reduce the inputs first, to this many principal components or this share of their variance."""

    _context: Context = PrivateAttr(default=Context())

    @model_validator(mode="after")
    def _refits_are_pooled(self) -> Self:
        if self.refit and not self.pooled:
            raise ValueError("refit is for pooled blocks. Set pooled: true, or use walk_forward.test")
        if self.sample and not self.pooled:
            raise ValueError("sample is for pooled blocks. Set pooled: true, or use train")
        return self

    @abstractmethod
    def fit(self, x: Floats, y: Floats) -> Model:
        """Learn `y` (rows,) from `x` (rows, components), or raise `FitFailure`.

        Rows are in time order, with no NaN. Columns and `y` have about unit variance.
        """

    def sized(self, bars_per_year: float) -> Self:
        """With its horizon and refit interval in bars of this size, if they were stated for daily ones."""
        if not self.scale_with_bars:
            return self
        scaled: dict[str, int] = {"scale_with_bars": False}
        for name in ("horizon", "refit"):
            if isinstance(bars := getattr(self, name), int):
                scaled[name] = max(int(bars * pace(bars_per_year)), 1)
        return self.model_copy(update=scaled)

    @property
    def context(self) -> Context:
        """What is known about the rows that `fit` is given."""
        return self._context

    def within(self, context: Context) -> Self:
        """A copy that knows its seed, its horizon and its columns."""
        learner = self.model_copy()
        learner._context = context
        return learner


def fit_learner(learner: Learner, x: Floats, y: Floats) -> Model:
    """Fit the learner as a study does: on principal components, if its `pca` asks for them.

    The model takes the original columns either way, and its `weights` have a row for each fitted one.

    >>> from ensemble.learners import BeliefWeighted
    >>> x = np.random.default_rng(0).normal(size=(200, 6))
    >>> fit_learner(BeliefWeighted(pca=2), x, x[:, 0]).details["chosen"]
    {'pca': 2}
    """
    if learner.pca is None:
        return learner.fit(x, y)
    # A calibrated or pooled learner reads zero as "no signal", so its inputs keep their zero.
    project = principal_components(x, learner.pca, centred=not (learner.calibrated or learner.pooled))
    projected = project(x)
    names = tuple(f"pc{n + 1}" for n in range(projected.shape[1]))
    of_columns: dict[str, Any] = dict.fromkeys(("believed", "pinned", "directional"), ())
    of_columns |= {"names": names, "centres": (0.0,) * len(names), "scales": (1.0,) * len(names)}
    model = learner.within(replace(learner.context, **of_columns)).fit(projected, y)
    details = dict(getattr(model, "details", {}))
    details["chosen"] = {**details.get("chosen", {}), "pca": len(names)}
    return Fitted(partial(_predict_projected, model, project), details, getattr(model, "validation", None))


def _predict_projected(model: Model, project: Callable[[Floats], Floats], x: Floats) -> Any:
    return model.predict(project(x))


def principal_components(x: Floats, keep: float, centred: bool = True) -> Callable[[Floats], Floats]:
    """The function from columns to their principal components, each scaled to unit variance on `x`.

    It keeps `keep` components or, below 1, the fewest that hold that share of the variance.
    """
    centre = x.mean(axis=0) if centred else np.zeros(x.shape[1])
    _, singular_values, axes = np.linalg.svd(x - centre, full_matrices=False)
    deviations = singular_values / np.sqrt(len(x))
    rank = int(np.sum(deviations > 1e-7))
    if not rank:
        raise FitFailure("every input is constant")
    if keep < 1:
        explained = np.cumsum(singular_values**2) / np.sum(singular_values**2)
        keep = int(np.searchsorted(explained, keep)) + 1
    axes = axes[: min(int(keep), rank)]
    # An axis has no sign of its own. Point each along its heaviest input.
    heaviest = np.abs(axes).argmax(axis=1)
    signs = np.sign(axes[np.arange(len(axes)), heaviest])
    return partial(_project, centre, axes * (signs / deviations[: len(axes)])[:, None])


def _project(centre: Floats, axes: Floats, x: Floats) -> Floats:
    return np.asarray(np.einsum("kc,pc->kp", x - centre, axes, order="C"))
