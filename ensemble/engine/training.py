"""A block's fit as a task: the rows that it learns from, and those that it then decides on.

A block learns from a pool of markets, and an unpooled block from a pool of one. Either way its task holds
only its own rows and columns, and gives a `Fit`.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from math import ceil, sqrt

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.component import Component
from ensemble.core.errors import blame
from ensemble.core.seeds import derive_seed, seeded
from ensemble.core.window import Window
from ensemble.engine.history import History
from ensemble.engine.outputs import Cells
from ensemble.engine.track import MarketTrack
from ensemble.hierarchy.block import Fit, TrainingSet, train_block
from ensemble.learners import (
    BeliefWeighted,
    BoostedTrees,
    Context,
    EvolvedRules,
    KernelRegression,
    Learner,
    NeuralNetwork,
    RectifierNetwork,
    RidgeRegression,
)
from ensemble.learners.rows import PooledRows
from ensemble.runtime.tasks import Task

LONGEST_STRIDE = 10
"""Rows are sampled once a horizon, as overlapping labels say little more, but at least this often."""
MOST_ROWS = 250_000
"""A pooled fit takes at most this many rows, unless its block states a `sample`."""
THREAD_SAFE = {
    BeliefWeighted,
    BoostedTrees,
    EvolvedRules,
    KernelRegression,
    NeuralNetwork,
    RectifierNetwork,
    RidgeRegression,
}
"""The learners that draw on generators of their own, and touch nothing else that is global."""


class Sample:
    """The cells that pooled blocks with one horizon may learn from, by period and then by market.

    A period is `stride` dates, and a market's row is its first bar in the period, if it is then a member.
    """

    def __init__(self, history: History, horizon: int, stride: int) -> None:
        self.history = history
        self.horizon = horizon
        self.stride = stride
        self.cells = history.first_cells(stride)

    def finished(self, number: int, since: int) -> Cells:
        """Those from the row `since` whose labels had finished by a refit, as far as all markets knew."""
        panel = self.history.panel
        finished_bars = self.history.finished_bars(number, self.horizon)
        is_kept = np.zeros(panel.first_cell[-1], bool)
        for first, bars in zip(panel.first_cell.tolist(), finished_bars.tolist(), strict=False):
            is_kept[first : first + bars] = True
        is_kept &= self._can_teach() & (panel.cell_rows >= since)
        return Cells(self.cells.numbers[is_kept[self.cells.numbers]], panel)

    def thinned(self, cells: Cells, most: int, seed: int) -> tuple[Cells, int]:
        """At most so many, and their stride: whole markets in a random order, or a lone one's latest rows.

        Markets' noise is largely their own, while that of an era is shared, so it is markets that go.
        """
        if len(cells) <= most:
            return cells, self.stride
        names = self.history.panel.names
        order = np.argsort([derive_seed(seed, name) for name in names], kind="stable")
        counts = np.bincount(cells.columns, minlength=len(names))[order]
        rows_before = np.cumsum(counts) - counts
        taken = order[(rows_before + counts <= most) | (rows_before == 0)]
        return Cells(cells.numbers[np.isin(cells.columns, taken)][-most:], self.history.panel), self.stride

    def pooled_rows(self, cells: Cells, stride: int, year: float) -> PooledRows:
        """What a learner is told of where these rows come from, and of their costs."""
        # A position is kept for `stride` bars, and its label earns over `horizon` in units of their root.
        trading = np.nan_to_num(cells.take(self._trading_costs()))
        holding = np.nan_to_num(cells.take(self.history.costs.holding))
        return PooledRows(
            period=cells.rows // stride,
            market=_numbered(cells.columns),
            trading=trading * sqrt(self.horizon) / stride,
            holding=holding * sqrt(self.horizon),
            horizon=self.horizon,
            stride=stride,
            year=year,
        )

    def _can_teach(self) -> Flags | bool:
        """By cell."""
        return True

    def _trading_costs(self) -> Floats:
        return self.history.costs.trading


class UniverseSample(Sample):
    """Every member's bar that has a label.

    A universe's experts may be quick, and a market's state lasts only days, so no date is left out.
    """

    def __init__(self, history: History, horizon: int) -> None:
        super().__init__(history, horizon, stride=1)

    def thinned(self, cells: Cells, most: int, seed: int) -> tuple[Cells, int]:
        """Each market keeps one date of each period, a random one of its own. So every date is seen."""
        stride = ceil(len(cells) / most)
        if stride <= 1:
            return cells, 1
        panel = self.history.panel
        turns = np.array([derive_seed(seed, name) % stride for name in panel.names])
        turn_of_row = np.arange(len(panel)) % stride
        is_its_turn = np.zeros(panel.first_cell[-1], bool)
        for column, (rows, turn) in enumerate(zip(panel.rows.values(), turns, strict=True)):
            is_its_turn[panel.cells_of(column)] = turn_of_row[rows] == turn
        taken = Cells(cells.numbers[is_its_turn[cells.numbers]][-most:], panel)
        order = np.argsort(taken.rows // stride * len(turns) + taken.columns)
        return Cells(taken.numbers[order], panel), stride

    def _can_teach(self) -> Flags:
        """Not where the order could not fill."""
        return ~np.isnan(self.history.labels(self.horizon))

    def _trading_costs(self) -> Floats:
        """A selection keeps a holding while it slips some way, and so makes only a part of the trades."""
        return self.history.costs.paced


def sample_of(history: History, is_universe: bool, horizon: int) -> Sample:
    """The cells for the pooled blocks with this horizon."""
    if is_universe:
        return UniverseSample(history, horizon)
    return Sample(history, horizon, stride=min(horizon, LONGEST_STRIDE))


def market_task(
    track: MarketTrack,
    window: Window,
    name: str,
    learner: Learner,
    inputs: Floats,
    signs: dict[str, float],
    components: Sequence[Component] = (),
) -> Task:
    """The fit of a block or a trained vote on one market, in one window.

    `inputs` has a column for each of `signs`, from the first training bar to the window's end. For a block,
    `components` are what they come from.
    """
    first = window.stop - len(inputs)
    horizon = track.plan.horizon_of(learner)
    earlier, upcoming = np.split(inputs * np.array(list(signs.values())), [window.start - first])
    training_set = _training_set(earlier, track.labels(first, window, horizon), signs, components)
    context = replace(
        learner.context,
        seed=track.seed(name, window.number),
        horizon=horizon,
        names=tuple(signs),
        year=track.year,
        costs=track.costs(first, window.start),
    )
    kept = track.kept(window) if track.plan.is_assessed else None
    batch = track.plan.walk_forward.test
    task = block_task(name, window.number, learner.within(context), training_set, upcoming, batch, kept)
    return task._replace(name=(track.name, name, window.number))


def block_task(
    name: str,
    number: int,
    learner: Learner,
    training_set: TrainingSet,
    upcoming: Floats,
    batch: int,
    kept: int | None,
) -> Task:
    """The call of `train_block` for the block `name` at a refit. The learner has its context."""
    # The list of candidates has done its work, and would only weigh down the task.
    bare = learner.model_copy(update={"components": ()}).within(Context())
    part = f"block '{name}', window {number}"
    upcoming = np.ascontiguousarray(upcoming)
    return Task((name, number), _train, (part, bare, learner.context, training_set, upcoming, batch, kept))


def _train(
    part: str,
    learner: Learner,
    context: Context,
    training_set: TrainingSet,
    upcoming: Floats,
    batch: int,
    kept: int | None,
) -> Fit:
    with blame(part), nullcontext() if type(learner) in THREAD_SAFE else seeded(context.seed):
        fit = train_block(learner.within(context), training_set, upcoming, kept, batch)
    return replace(fit, test=fit.test.astype(upcoming.dtype, copy=False))


def _training_set(
    inputs: Floats, labels: Floats, signs: dict[str, float], components: Sequence[Component]
) -> TrainingSet:
    directional, uncentred, taken_as_given = [], [], []
    for component, sign in zip(components, signs.values(), strict=False):
        # What inverts a forecast is its timing, which says nothing for always taking the other side.
        is_followed = component.directional and sign > 0
        directional.append(component.directional)
        uncentred.append(is_followed and (component.pinned or component.is_forecast))
        taken_as_given.append(is_followed and (component.is_forecast or not component.is_certified()))
    inputs = np.ascontiguousarray(inputs)
    return TrainingSet(inputs, labels, signs, tuple(directional), tuple(uncentred), tuple(taken_as_given))


def _numbered(columns: Ints) -> Ints:
    """From 0 among those present, so that a market which joins later changes no earlier task."""
    is_present = np.bincount(columns) > 0
    return np.asarray((np.cumsum(is_present) - 1)[columns])
