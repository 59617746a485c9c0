"""Training one block in one window: scale, fit, and put the predictions on the common scale."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import NUMERICAL_FAILURES, EnsembleError, FitFailure
from ensemble.hierarchy.rowwise import refuse_peeking
from ensemble.learners import Learner, Model
from ensemble.learners.details import details_of
from ensemble.learners.pca import fit_learner

FEWEST_ROWS = 30
USUAL_SIZE = 0.5
"""The root mean square of a block's output, so that a typical call just reaches the entry level."""
FARTHEST_INPUT = 5.0


@dataclass(frozen=True, eq=False)
class Fit:
    """What one part gave in one window, as plain data."""

    test: Floats
    """Its outputs on the window's own bars."""
    training: Floats
    """Its in-sample outputs on the bars just before the window."""
    validation: Floats
    """On the same bars, the outputs made while a bar was held out; NaN elsewhere."""
    inputs: dict[str, float] = field(default_factory=dict)
    """What it stood on, with each one's weight or sign."""
    details: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None

    @classmethod
    def failed(cls, reason: object, before: int, during: int) -> "Fit":
        nothing = np.full(before, np.nan, dtype=np.float32)
        return cls(np.full(during, np.nan), nothing, nothing, failure=str(reason) or type(reason).__name__)


def out_of_sample(fits: list[Fit]) -> Floats:
    """One part's outputs on every window's own bars, in order."""
    return np.concatenate([fit.test for fit in fits])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that a block is given for one window. Inputs have a column each, already inverted where due."""

    inputs: Floats
    labels: Floats
    upcoming: Floats
    """The inputs on the window's own bars, padded with NaN to a full window: batches of another
    shape differ in the last bits."""
    signs: dict[str, float]
    kept: int
    """How many of the last training bars to keep outputs for."""


def train_block(learner: Learner, training_set: TrainingSet) -> Fit:
    """Fit the learner. A numerical failure is an outcome like any other."""
    try:
        fit = _train(learner, training_set)
    except NUMERICAL_FAILURES as failure:
        fit = Fit.failed(failure, training_set.kept, len(training_set.upcoming))
    return replace(fit, inputs=training_set.signs)


def _train(learner: Learner, training_set: TrainingSet) -> Fit:
    if not training_set.signs:
        raise FitFailure("none of its candidates is valid")
    usable = _has_opinion(training_set.inputs) & ~np.isnan(training_set.labels)
    if usable.sum() < FEWEST_ROWS:
        raise FitFailure(f"only {usable.sum()} bars have inputs and a finished label; it needs {FEWEST_ROWS}")
    centres, scales = _centres_and_scales(training_set.inputs[usable])
    x, y = (
        _standardised(training_set.inputs[usable], centres, scales),
        _detrended(training_set.labels[usable]),
    )
    # In an inverted column, the negative scale leads back to the component's own units.
    signs = np.array(list(training_set.signs.values()))
    units = {"centres": tuple((centres * signs).tolist()), "scales": tuple((scales * signs).tolist())}
    learner = learner.within(replace(learner.context, **units))  # type: ignore[arg-type]

    model = fit_learner(learner, x.copy(), y.copy())
    training = _predict(model, x)
    if np.isnan(training).all():
        raise FitFailure("its predictions are not numbers")
    upcoming = _standardised(training_set.upcoming, centres, scales)
    refuse_peeking(learner, lambda rows: _predict(model, rows), x[-len(upcoming) :])
    centre = np.nanmean(training) if learner.recentred else 0.0
    size = 1.0 if learner.calibrated else _size(training - centre)

    def scored(predictions: Floats) -> Floats:
        return np.asarray(np.clip((predictions - centre) / size, -1, 1))

    def on_bars(predictions: Floats) -> Floats:
        outputs = np.full(training_set.kept + len(usable), np.nan, dtype=np.float32)
        outputs[training_set.kept :][usable] = scored(predictions)
        return outputs[-training_set.kept :].copy()

    test = np.where(_has_opinion(training_set.upcoming), scored(_predict(model, upcoming)), np.nan)
    details = {**details_of(model), "rows": len(y)}
    return Fit(test, on_bars(training), on_bars(_validation(learner, model, x, y)), details=details)


def _has_opinion(inputs: Floats) -> Any:
    return ~np.isnan(inputs).all(axis=1)


def _centres_and_scales(inputs: Floats) -> tuple[Floats, Floats]:
    known = ~np.isnan(inputs)
    counts, values = np.maximum(known.sum(axis=0), 1), np.where(known, inputs, 0.0)
    centres = values.sum(axis=0) / counts
    scales = np.sqrt((np.where(known, values - centres, 0.0) ** 2).sum(axis=0) / counts)
    varies = scales > 1e-12 * np.abs(centres)
    if not varies.any():
        raise FitFailure("none of its inputs varied over the training bars")
    return centres, np.where(varies, scales, 1.0)


def _standardised(inputs: Floats, centres: Floats, scales: Floats) -> Floats:
    """An input with no opinion counts as its average."""
    scaled = np.clip((inputs - centres) / scales, -FARTHEST_INPUT, FARTHEST_INPUT)
    return np.ascontiguousarray(np.where(np.isnan(scaled), 0.0, scaled))


def _detrended(labels: Floats) -> Floats:
    """Without their mean, so that a block learns timing and not that the market rose."""
    if not labels.std() > 0:
        raise FitFailure("the price did not move over the training bars")
    return np.asarray((labels - labels.mean()) / labels.std())


def _size(predictions: Floats) -> float:
    calls = predictions[np.abs(predictions) > 1e-12]
    return float(np.sqrt(np.mean(calls**2))) / USUAL_SIZE if len(calls) else 1.0


def _predict(model: Model, x: Floats) -> Floats:
    if not hasattr(model, "predict"):
        raise EnsembleError(f"fit must return something with predict(x), not {type(model).__name__}.")
    predictions = np.array(model.predict(x.copy()), dtype=float).ravel()
    if len(predictions) != len(x):
        raise EnsembleError(f"predict returned {len(predictions)} values for {len(x)} rows.")
    return np.where(np.isinf(predictions), np.nan, predictions)


def _validation(learner: Learner, model: Model, x: Floats, y: Floats) -> Floats:
    """The model's own held-out predictions, or else those of a second fit that lacks the last fifth."""
    if (own := getattr(model, "validation", None)) is not None:
        if np.shape(own) != y.shape:
            raise EnsembleError(f"its model's `validation` needs a value for each of the {len(y)} rows.")
        return np.asarray(own, dtype=float)
    predictions, held = np.full(len(y), np.nan), len(y) // 5
    trained = len(y) - held - learner.context.horizon
    if trained >= FEWEST_ROWS:
        with suppress(*NUMERICAL_FAILURES):
            predictions[-held:] = _predict(fit_learner(learner, x[:trained], y[:trained]), x[-held:])
    return predictions
