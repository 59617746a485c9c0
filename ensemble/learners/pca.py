"""Principal components in front of any learner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.learners.base import Learner, Model


@dataclass(frozen=True, eq=False)
class Projection:
    """Columns in, principal components of unit variance out."""

    centre: Floats
    axes: Floats
    """(components, columns): each axis over its standard deviation."""

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.einsum("kc,pc->kp", x - self.centre, self.axes, order="C"))


@dataclass(frozen=True, eq=False)
class Projected:
    """A model that was fitted on principal components."""

    project: Projection
    model: Model

    def predict(self, x: Floats) -> Any:
        """The model's forecast for each row of the original columns."""
        return self.model.predict(self.project(x))

    @property
    def validation(self) -> Floats | None:
        """The model's own held-out forecasts, if it has any."""
        return getattr(self.model, "validation", None)

    @property
    def details(self) -> dict[str, Any]:
        """The model's own, whose weights have a row for each principal component."""
        details = getattr(self.model, "details", {})
        return {**details, "chosen": {**details.get("chosen", {}), "pca": len(self.project.axes)}}


def fit_learner(learner: Learner, x: Floats, y: Floats) -> Model:
    """Fit the learner, on principal components if its `pca` asks for them."""
    if learner.pca is None:
        return learner.fit(x, y)
    # A calibrated or pooled learner reads zero as "no signal", so its inputs keep their zero.
    project = principal_components(x, learner.pca, centred=not (learner.calibrated or learner.is_pooled))
    count = len(project.axes)
    context = replace(
        learner.context,
        names=tuple(f"pc{n + 1}" for n in range(count)),
        centres=(0.0,) * count,
        scales=(1.0,) * count,
        believed=(),
        pinned=(),
        directional=(),
    )
    return Projected(project, learner.within(context).fit(project(x), y))


def principal_components(x: Floats, keep: float, centred: bool = True) -> Projection:
    """Keep this many components or, below 1, the fewest that hold this share of the variance."""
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
    return Projection(centre, axes * (signs / deviations[: len(axes)])[:, None])
