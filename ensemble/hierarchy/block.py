"""Training one block: scale its inputs, fit the learner, and put its predictions on the common scale."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, isnan
from typing import Any

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, stretches
from ensemble.core.catalog import Part
from ensemble.core.errors import NUMERICAL_FAILURES, EnsembleError, FitFailure, LookAheadError
from ensemble.core.jit import jit
from ensemble.core.plain import is_plain, plain
from ensemble.learners import Context, Fitted, Learner, Model, fit_learner
from ensemble.learners.base import details_of

FEWEST_ROWS = 30
USUAL_SIZE = 0.5
"""The root mean square of a block's output, so that a typical forecast just reaches the entry level."""
FARTHEST_INPUT = 5.0
"""Standard deviations at which inputs are winsorised, so that one crash does not decide a fit."""
ROWS_FOR_SLOPES = 4000
ROWS_FOR_SCALES = 10_000
PREDICTED_ROWS = 10_000
"""The most training rows that a model is asked about at a time, which bounds the memory that it takes."""
ONE_SIDED = 0.5
"""A forecast whose mean is this many of its standard deviations from 0 would often change side if centred."""
LEAST_SLOPE = 1e-3
"""A block that leans on an input by less than this does not lean on it."""


@plain
@dataclass(frozen=True, eq=False)
class Fit:
    """What one part gave in one window of one market, as plain data."""

    test: Floats
    """Its outputs on the window's own bars."""
    training: Floats
    """Its in-sample outputs on the bars just before the window."""
    validation: Floats
    """On the same bars, the outputs made while a bar was held out; NaN elsewhere."""
    inputs: dict[str, float] = field(default_factory=dict)
    """What it stood on, with each one's weight or sign."""
    details: Mapping[str, Any] = field(default_factory=dict)
    failure: str | None = None
    predictor: "Predictor | None" = None
    """A pooled block's model, if it is plain data. An update then applies it, and need not fit it again."""

    @classmethod
    def failed(cls, reason: object, before: int, during: int) -> "Fit":
        """No opinion on `before` training bars and `during` bars of the window."""
        nothing = np.full(before, np.nan, dtype=np.float32)
        return cls(np.full(during, np.nan), nothing, nothing, failure=str(reason) or type(reason).__name__)


def out_of_sample(fits: list[Fit]) -> Floats:
    """One part's outputs on every window's own bars, in order."""
    return np.concatenate([fit.test for fit in fits])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows that a block learns from. Inputs have a column each, already inverted where due."""

    inputs: Floats
    labels: Floats
    signs: dict[str, float]
    """Each column's name, with -1 where it was inverted."""
    directional: tuple[bool, ...] = ()
    """Columns whose sign is a forecast of the market, and which are not just context."""
    uncentred: tuple[bool, ...] = ()
    """Forecasts whose zero must stay flat: taking the mean off would turn a small carry into a short."""
    taken_as_given: tuple[bool, ...] = ()
    """Forecasts that may be a carry of the user's. They keep their side wherever they are one-sided."""
    is_plentiful: bool = False
    """Whether these are a universe's rows. Single precision then serves, and a sample gives the scales."""


@plain
@dataclass(frozen=True, eq=False)
class Scaling:
    """From a block's inputs to its learner's columns, and from the learner's predictions to its outputs.

    A column is (input - centre) / scale, and an output is (prediction - offset) / size. All four are measured
    on the training rows alone. Arrays have an entry for each input.
    """

    centres: Floats
    scales: Floats
    directional: Flags
    protected: Flags
    """The forecasts that the block may not contradict, unless another forecast does."""
    muted: Flags
    """The inputs that the learner does not get to see."""
    offset: float = 0.0
    size: float = 1.0
    keeps_order: bool = False
    """Whether to bend outputs toward -1 and 1 by tanh. Clipping would tie the very markets to be chosen."""

    def columns(self, inputs: Floats, rows: Ints | None = None) -> Floats:
        """These rows or all, standardised and winsorised. An input with no opinion is at its centre."""
        columns = np.empty((len(inputs if rows is None else rows), inputs.shape[1]), self.centres.dtype)
        centres, scales = self.centres.copy(), self.scales.copy()
        for some in stretches(len(columns)):
            columns[some] = inputs[some] if rows is None else inputs.take(rows[some], axis=0)
            _standardise(columns[some], centres, scales)
        columns[:, self.muted] = 0.0
        return columns

    def outputs(self, predictions: Floats, inputs: Floats) -> Floats:
        """From -1 to 1, and flat where the prediction is against a protected input that no other disputes."""
        outputs = (predictions - self.offset) / self.size
        outputs = np.tanh(outputs) if self.keeps_order else np.clip(outputs, -1.0, 1.0)
        if self.protected.any():
            protected, forecasts = inputs[:, self.protected], inputs[:, self.directional]
            never_short = (protected > 0).any(axis=1) & ~(forecasts < 0).any(axis=1)
            never_long = (protected < 0).any(axis=1) & ~(forecasts > 0).any(axis=1)
            outputs = outputs.clip(np.where(never_short, 0.0, -1.0), np.where(never_long, 0.0, 1.0))
        return np.asarray(outputs)


@plain
@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted model with the scaling on either side of it: all that a block needs to decide on new rows."""

    model: Model
    scaling: Scaling

    def outputs(self, inputs: Floats, batch: int) -> Floats:
        """From -1 to 1 for each row.

        The model is always asked about `batch` rows, as other shapes differ in the last bits. So a row's
        output does not depend on how many come after it.
        """
        outputs = np.full(len(inputs), np.nan)
        for start in range(0, len(inputs), batch):
            rows = inputs[start : start + batch]
            padded = np.full((batch, inputs.shape[1]), np.nan, self.scaling.centres.dtype)
            padded[: len(rows)] = rows
            predictions = _predict(self.model, self.scaling.columns(padded))
            outputs[start : start + batch] = self.scaling.outputs(predictions, padded)[: len(rows)]
        return np.where(_has_opinion(inputs), outputs, np.nan)


@dataclass(frozen=True, eq=False)
class TrainedBlock:
    """A fitted model, the scaling on either side of it, and the rows that it learned from.

    What only the report needs is worked out when it is asked for, so that a permutation never pays for it.
    """

    learner: Learner
    model: Model
    scaling: Scaling
    usable: Flags
    """Which rows of the training set were used. The arrays below have a row for each of those, or where
    rows are plentiful, for a sample."""
    inputs: Floats
    x: Floats
    y: Floats
    predictions: Floats

    @property
    def predictor(self) -> Predictor:
        """Without what only training and the report need."""
        model = self.model
        return Predictor(Fitted(model.forecast, {}) if type(model) is Fitted else model, self.scaling)

    def in_sample(self) -> Floats:
        """(2, rows of the training set): its outputs, and those made while each row was held out."""
        samples = np.full((2, len(self.usable)), np.nan, dtype=np.float32)
        predictions = np.array([self.predictions, self._validation()])
        samples[:, self.usable] = self.scaling.outputs(predictions, self.inputs)
        return samples

    def details(self) -> dict[str, Any]:
        """The model's own, with the number of `rows` and a `line` of each input's slope, centre and scale."""
        line = np.column_stack([self.slopes, self.scaling.centres, self.scaling.scales])
        return {**details_of(self.model), "rows": int(self.usable.sum()), "line": line.tolist()}

    @cached_property
    def slopes(self) -> Floats:
        """The straight line nearest to its outputs, which tells what any kind of model leans on."""
        outputs = self.scaling.outputs(self.predictions, self.inputs)
        step = ceil(len(outputs) / ROWS_FOR_SLOPES)
        rows = np.flatnonzero(~np.isnan(outputs))[::step]
        unclipped = rows[np.abs(outputs[rows]) < 1]
        if len(unclipped) > len(rows) / 2:
            rows = unclipped
        centred = self.x[rows] - self.x[rows].mean(axis=0)
        # The slight ridge splits a slope evenly between inputs that are copies.
        products = centred.T @ centred + 1e-6 * len(rows) * np.eye(self.x.shape[1])
        return np.asarray(np.linalg.solve(products, centred.T @ outputs[rows]))

    def _validation(self) -> Floats:
        """The model's own held-out predictions, or else those of a second fit that lacks the last fifth."""
        learner, x, y = self.learner, self.x, self.y
        if (own := getattr(self.model, "validation", None)) is not None:
            if np.shape(own) != y.shape:
                raise EnsembleError(f"its model's `validation` needs a value for each of the {len(y)} rows.")
            return np.asarray(own, dtype=float)
        predictions, held = np.full(len(y), np.nan), len(y) // 5
        trained = slice(len(y) - held - learner.context.horizon)
        if trained.stop >= FEWEST_ROWS:
            with suppress(*NUMERICAL_FAILURES):
                early = fit_learner(learner.within(learner.context.take(trained)), x[trained], y[trained])
                predictions[-held:] = _predict(early, x[-held:])
        return predictions


def train_block(
    learner: Learner, training_set: TrainingSet, upcoming: Floats, kept: int | None, batch: int
) -> Fit:
    """Fit the learner, and apply it to the `upcoming` rows, `batch` at a time.

    In-sample outputs are kept for the last `kept` rows. With None, neither they nor any details are worked
    out. A numerical failure is an outcome like any other.
    """
    in_sample = np.full((2, kept or 0), np.nan, dtype=np.float32)
    try:
        block = fit_block(learner, training_set, batch)
        test = block.predictor.outputs(upcoming, batch)
        details = {} if kept is None else block.details()
        if kept:
            latest = block.in_sample()[:, -kept:]
            in_sample[:, kept - latest.shape[1] :] = latest
    except NUMERICAL_FAILURES as failure:
        return replace(Fit.failed(failure, kept or 0, len(upcoming)), inputs=training_set.signs)
    is_worth_keeping = learner.pooled and kept is not None and is_plain(block.predictor)
    predictor = block.predictor if is_worth_keeping else None
    return Fit(test, in_sample[0], in_sample[1], training_set.signs, details, predictor=predictor)


def fit_block(learner: Learner, training_set: TrainingSet, batch: int) -> TrainedBlock:
    """Fit the learner, or raise `FitFailure`. `batch` is how many rows it will be asked about at a time.

    A model that comes to lean against a pinned input is fitted again without it.
    """
    if not training_set.signs:
        raise FitFailure("none of its candidates is valid")
    pinned = _flags(learner.context.pinned, training_set)
    muted = np.zeros_like(pinned)
    while not muted.all():
        block = _fit_once(learner, training_set, batch, muted)
        if not pinned.any() or not (block.slopes[pinned] < -LEAST_SLOPE).any():
            return block
        muted = muted | (pinned & (block.slopes < -LEAST_SLOPE))
    raise FitFailure("it would invert its inputs, and they are pinned")


def _fit_once(learner: Learner, training_set: TrainingSet, batch: int, muted: Flags) -> TrainedBlock:
    usable = _has_opinion(training_set.inputs) & ~np.isnan(training_set.labels)
    if usable.sum() < FEWEST_ROWS:
        raise FitFailure(f"only {usable.sum()} bars have inputs and a finished label; it needs {FEWEST_ROWS}")
    rows = np.flatnonzero(usable)
    all_y = _scaled_labels(training_set.labels[usable], detrend=not learner.pooled)
    measured = (
        _rows_to_measure(len(all_y), learner.context.seed) if training_set.is_plentiful else slice(None)
    )
    inputs = training_set.inputs.take(rows[measured], axis=0)
    scaling = _scaling(learner, training_set, inputs, muted)
    y = all_y[measured].copy()

    learner = learner.within(_context(learner.context.take(usable), scaling, training_set))
    model = fit_learner(learner, scaling.columns(training_set.inputs, rows), all_y)
    x = scaling.columns(inputs)  # Made anew, since the learner is free to change its own.
    training = np.concatenate([_predict(model, x[some]) for some in stretches(len(x), PREDICTED_ROWS)])
    if np.isnan(training).all():
        raise FitFailure("its predictions are not numbers")
    refuse_peeking(learner, lambda rows: _predict(model, rows), x[-batch:])

    offset = float(np.nanmean(training)) if learner.recentred and not learner.pooled else 0.0
    scaling = replace(scaling, offset=offset, size=1.0 if learner.calibrated else _size(training - offset))
    return TrainedBlock(learner, model, scaling, usable, inputs, x, y, training)


def _rows_to_measure(rows: int, seed: int) -> Ints:
    """Drawn at random, since every nth row might always be the same few markets."""
    return np.sort(np.random.default_rng(seed).choice(rows, min(rows, ROWS_FOR_SCALES), replace=False))


def _scaling(learner: Learner, training_set: TrainingSet, inputs: Floats, muted: Flags) -> Scaling:
    uncentred = _flags(training_set.uncentred, training_set)
    protected = _flags(learner.context.pinned, training_set)
    if any(training_set.taken_as_given):
        means, deviations = _moments(inputs, uncentred=np.zeros_like(uncentred))
        leans = np.abs(means) > ONE_SIDED * deviations
        one_sided = _flags(training_set.taken_as_given, training_set) & leans
        protected = protected | one_sided
        # A linear block has no intercept, so its zero is its inputs'. Other learners expect centred columns.
        uncentred = uncentred | (one_sided & learner.calibrated)
    centres, scales = _moments(inputs, uncentred)
    varies = scales > 1e-12 * np.abs(centres)
    if not (varies & ~muted).any():
        raise FitFailure("none of its inputs varied over the training bars")
    directional = _flags(training_set.directional, training_set)
    precision = np.float32 if training_set.is_plentiful else float
    scales = np.where(varies, scales, 1.0).astype(precision)
    centres = centres.astype(precision)
    return Scaling(centres, scales, directional, protected, muted, keeps_order=training_set.is_plentiful)


def _context(context: Context, scaling: Scaling, training_set: TrainingSet) -> Context:
    # In an inverted column, the negative scale leads back to the component's own units.
    signs = np.array(list(training_set.signs.values()))
    return replace(
        context,
        centres=tuple((scaling.centres * signs).tolist()),
        scales=tuple((scaling.scales * signs).tolist()),
        pinned=tuple(scaling.protected.tolist()),
        horizon=context.pool.purge if context.pool else context.horizon,
    )


def _flags(stated: tuple[bool, ...], training_set: TrainingSet) -> Flags:
    """One for each column. Left out, all are false."""
    return np.array(stated or [False] * len(training_set.signs), dtype=bool)


def _has_opinion(inputs: Floats) -> Flags:
    """Whether any input is known on each row. The first usually is, which settles it."""
    has_opinion = ~np.isnan(inputs[:, 0])
    has_opinion[~has_opinion] = ~np.isnan(inputs[~has_opinion]).all(axis=1)
    return np.asarray(has_opinion)


def _moments(inputs: Floats, uncentred: Flags) -> tuple[Floats, Floats]:
    """Each column's mean, or 0 if it is uncentred, and its root mean square distance from that."""
    counts, totals, squares = _sums_about(inputs, np.zeros(inputs.shape[1]))
    counts = np.maximum(counts, 1)
    centres = np.where(uncentred, 0.0, totals / counts)
    if centres.any():
        _, _, squares = _sums_about(inputs, centres)
    return centres, np.sqrt(squares / counts)


def _sums_about(inputs: Floats, centres: Floats) -> Floats:
    """(3, columns): the number of known values, and the sums of their distances and squared distances."""
    sums = np.zeros((3, len(centres)))
    for some in stretches(len(inputs)):
        _add_sums(inputs[some] - centres, *sums)
    return sums


@jit()
def _add_sums(values: Floats, counts: Floats, totals: Floats, squares: Floats) -> None:
    for row in range(len(values)):
        for column in range(len(counts)):
            value = values[row, column]
            known = 0.0 if isnan(value) else value
            counts[column] += 0.0 if isnan(value) else 1.0
            totals[column] += known
            squares[column] += known * known


@jit()
def _standardise(columns: Floats, centres: Floats, scales: Floats) -> None:
    farthest = np.float32(FARTHEST_INPUT)  # Single precision is exact here, and widens no other value.
    for row in range(len(columns)):
        for column in range(len(centres)):
            value = (columns[row, column] - centres[column]) / scales[column]
            value = farthest if value > farthest else value
            value = -farthest if value < -farthest else value
            columns[row, column] = np.float32(0) if isnan(value) else value


def _scaled_labels(labels: Floats, detrend: bool) -> Floats:
    """One market's lose their mean, so that its block learns timing and not that the market rose."""
    deviation = labels.std()
    if not deviation > 0:
        raise FitFailure("the price did not move over the training bars")
    return np.asarray((labels - labels.mean() if detrend else labels) / deviation)


def _size(predictions: Floats) -> float:
    """What to divide predictions by, so that those which take a side have the usual size."""
    decided = predictions[np.abs(predictions) > 1e-12]
    return float(np.sqrt(np.mean(decided**2))) / USUAL_SIZE if len(decided) else 1.0


def _predict(model: Model, x: Floats) -> Floats:
    if not hasattr(model, "predict"):
        raise EnsembleError(f"fit must return something with predict(x), not {type(model).__name__}.")
    predictions = np.array(model.predict(x.copy()), dtype=float).ravel()
    if len(predictions) != len(x):
        raise EnsembleError(f"predict returned {len(predictions)} values for {len(x)} rows.")
    return np.where(np.isinf(predictions), np.nan, predictions)


def refuse_peeking(part: Part, predict: Callable[[Floats], Floats], rows: Floats) -> None:
    """Raise if replacing the later rows changes the answer for an earlier one.

    A window's bars are predicted as one batch, so users' code is checked to treat each bar on its own.
    """
    if part.is_certified() or len(rows) < 2:
        return
    whole = predict(rows)
    tolerance = 1e-6 * np.abs(np.nan_to_num(whole)).max()
    for known in {1, len(rows) // 2, len(rows) - 1}:
        altered = np.concatenate([rows[:known], 0.37 - 1.5 * rows[known:][::-1]])
        if not np.allclose(predict(altered)[:known], whole[:known], 0, tolerance, equal_nan=True):
            raise LookAheadError(
                "its output for a bar changes with later bars of the same batch, or at random. Make each "
                "row's output depend on that row alone, and do any scaling while fitting."
            )
