"""What a fitted model may tell about itself."""

from typing import Any

from pydantic import ConfigDict, Field, field_validator

from ensemble.core.spec import Spec
from ensemble.learners.base import Model


class Details(Spec):
    """A model's `details`. Other keys are ignored, since an estimator may use that name for its own ends."""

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
