"""Gradient boosting with symmetric trees, which are hard to overfit and quick to ask.

A *symmetric* tree asks one question at each level, whatever the answers above it. So a tree of depth 5 is
five questions and a table of 32 values, and a row's answers, read as a binary number, are its place there.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats, Ints, stretches
from ensemble.core.jit import jit
from ensemble.core.plain import plain
from ensemble.learners.base import Fitted, Learner

BINS = 16
"""Each input is cut into this many equally filled bins. Finer cuts would only fit noise."""
ROWS_FOR_EDGES = 20_000
PRIOR_SHARE = 0.02
"""Each leaf is shrunk toward 0 as if it also held this share of the rows, all with nothing to explain."""


class BoostedTrees(Learner):
    """A sum of small decision trees, each fitted to what the earlier ones left unexplained.

    It finds thresholds and interactions among many inputs, and needs many rows: pool it.

    >>> x = np.random.default_rng(0).normal(size=(4000, 2))
    >>> model = BoostedTrees().fit(x, x[:, 0] * np.sign(x[:, 1]))  # a signal and its gate
    >>> np.sign(model.predict(np.array([[1.0, 1.0], [1.0, -1.0]]))).tolist()
    [1.0, -1.0]
    """

    trees: Annotated[int, Field(ge=1, le=10_000)] = 150
    """Trees in the sum."""
    depth: Annotated[int, Field(ge=1, le=8)] = 5
    """Questions in each tree, and so the most inputs that can interact."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.05
    """The share of each tree's fit that is kept."""
    row_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The share of the rows, drawn at random, that each tree learns from."""
    input_share: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of the inputs, drawn at random, that each question is chosen among. It is at least two."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Lower the squared error, one tree at a time."""
        rng = np.random.default_rng(self.context.seed)
        shuffled = rng.permutation(len(y))  # So that any run of rows is a random sample.
        edges = _edges(x[shuffled[:ROWS_FOR_EDGES]])
        bins = _binned(x, edges, shuffled)
        residuals = np.array(y[shuffled], float)
        shape = (self.trees, self.depth)
        forest = Forest(
            edges, np.zeros(shape, int), np.zeros(shape, np.uint8), np.zeros((self.trees, 2**self.depth))
        )
        sampled = ceil(self.row_share * len(y))
        offered = max(ceil(self.input_share * x.shape[1]), 2)
        leaves = np.empty(len(y), np.uint8)
        for columns, levels, values in zip(forest.columns, forest.levels, forest.values, strict=True):
            first = int(rng.integers(len(y) - sampled + 1))
            sample = slice(first, first + sampled)
            leaves[sample] = 0
            tallies = Tallies(residuals[sample])
            for depth in range(self.depth):
                choices = rng.permutation(x.shape[1])[:offered]
                totals, rows = tallies.histograms(bins, first, choices, leaves[sample], 2**depth)
                choice, levels[depth] = _best_question(totals, rows, PRIOR_SHARE * sampled)
                columns[depth] = choices[choice]
                leaves[sample] += leaves[sample] + (bins[columns[depth], sample] > levels[depth])
            _fill_leaves(bins, columns, levels, leaves)
            _fit_leaves(leaves, residuals, PRIOR_SHARE * len(y), self.learning_rate, values)
        validation = np.full(len(y), np.nan) if self.context.pool else None
        return Fitted(partial(Forest.predict, forest), {"parameters": forest.values.size}, validation)


@plain
@dataclass(frozen=True, eq=False)
class Forest:
    """Symmetric trees. Each question is whether one column's bin is above a level."""

    edges: Floats
    """(inputs, bins - 1): the upper edge of each bin but the last."""
    columns: Ints
    """(trees, depth)."""
    levels: Ints
    """(trees, depth)."""
    values: Floats
    """(trees, leaves)."""

    @plain
    def predict(self, x: Floats) -> Floats:
        """For each row, the sum of its leaves."""
        totals = np.zeros(len(x))
        leaves = np.empty(len(x), np.uint8)
        _add_trees(
            _binned(x, self.edges, np.arange(len(x))), self.columns, self.levels, self.values, leaves, totals
        )
        return totals


class Tallies:
    """Residuals as integers whose low bits hold a 1, so that one addition both totals and counts them."""

    def __init__(self, residuals: Floats) -> None:
        self.count_bits = len(residuals).bit_length()
        self.unit = (np.abs(residuals).sum() or 1.0) / 2 ** (61 - self.count_bits)
        """The residual that counts as 1. It is as fine as can be without any total overflowing."""
        self.values = ((residuals / self.unit).astype(np.int64) << self.count_bits) + 1

    def histograms(
        self, bins: Ints, first: int, choices: Ints, leaves: Ints, count: int
    ) -> tuple[Floats, Ints]:
        """Two of (choices, `count` leaves, bins): the total and the number of the residuals up to each bin.

        The residuals are those of the rows from `first` on, and `leaves` says where each is so far.
        """
        sums = np.zeros((len(choices) + 1, count, BINS), np.int64)
        places = np.empty(len(leaves), np.uint16)
        _fill_histograms(
            bins, first, choices, leaves, self.values, places, np.empty(count * BINS**2, np.int64), sums
        )
        so_far = sums[:-1].cumsum(axis=2)
        return (so_far >> self.count_bits) * self.unit, so_far & (2**self.count_bits - 1)


def _edges(x: Floats) -> Floats:
    """(inputs, bins - 1): each column's quantiles. They are found far sooner in a sorted one."""
    columns = np.array(x.T, order="C")
    columns.sort(axis=1)
    return np.quantile(columns, np.arange(1, BINS) / BINS, axis=1, overwrite_input=True).T


def _binned(x: Floats, edges: Floats, rows: Ints) -> Ints:
    """(inputs, rows): how many of its column's edges each value of these rows is above."""
    bins = np.empty((x.shape[1], len(rows)), np.uint8)
    edges = np.array(edges, np.float32, order="C")
    for some in stretches(len(rows)):
        columns = np.array(x.take(rows[some], axis=0).T, np.float32, order="C")
        counts = np.zeros(columns.shape, np.uint8)
        _fill_bins(columns, edges, counts)
        bins[:, some] = counts
    return bins


def _best_question(totals: Floats, rows: Ints, prior_rows: float) -> tuple[int, int]:
    """The choice and the level that lower the error most, over all leaves.

    `totals` and `rows` are `Tallies.histograms`. A leaf lowers the error by `total**2 / (rows + prior_rows)`.
    """
    below = totals**2 / (rows + prior_rows)
    above = (totals[:, :, -1:] - totals) ** 2 / (rows[:, :, -1:] - rows + prior_rows)
    choice, level = divmod(int((below + above).sum(axis=1).argmax()), BINS)
    return choice, level


@jit()
def _fill_bins(columns: Floats, edges: Floats, bins: Ints) -> None:
    for column in range(len(columns)):
        values, counts = columns[column], bins[column]
        for edge in edges[column]:
            for row in range(len(values)):
                counts[row] += values[row] > edge


@jit()
def _fill_histograms(
    bins: Ints, first: int, choices: Ints, leaves: Ints, tallies: Ints, places: Ints, joint: Ints, sums: Ints
) -> None:
    """Two columns at a time, as the margins of their `joint` table: that halves the additions."""
    for choice in range(0, len(choices), 2):
        one = bins[choices[choice], first:]
        other = bins[choices[min(choice + 1, len(choices) - 1)], first:]
        for row in range(len(leaves)):
            places[row] = (np.int64(leaves[row]) * BINS + one[row]) * BINS + other[row]
        for place in range(len(joint)):
            joint[place] = 0
        for row in range(len(leaves)):
            joint[places[row]] += tallies[row]
        for leaf in range(sums.shape[1]):
            for i in range(BINS):
                line, total = joint[(leaf * BINS + i) * BINS :], 0
                for j in range(BINS):
                    total += line[j]
                    sums[choice + 1, leaf, j] += line[j]
                sums[choice, leaf, i] = total


@jit()
def _fill_leaves(bins: Ints, columns: Ints, levels: Ints, leaves: Ints) -> None:
    for row in range(len(leaves)):
        leaves[row] = 0
    for depth in range(len(columns)):
        column, level = bins[columns[depth]], levels[depth]
        for row in range(len(leaves)):
            leaves[row] = 2 * leaves[row] + (column[row] > level)


@jit()
def _fit_leaves(leaves: Ints, residuals: Floats, prior_rows: float, rate: float, values: Floats) -> None:
    """Give each leaf a share of its rows' shrunk mean, and take that off their residuals."""
    rows = np.zeros(len(values))
    for row in range(len(leaves)):
        values[leaves[row]] += residuals[row]
        rows[leaves[row]] += 1.0
    for leaf in range(len(values)):
        values[leaf] *= rate / (rows[leaf] + prior_rows)
    for row in range(len(leaves)):
        residuals[row] -= values[leaves[row]]


@jit()
def _add_trees(bins: Ints, columns: Ints, levels: Ints, values: Floats, leaves: Ints, totals: Floats) -> None:
    for tree in range(len(values)):
        _fill_leaves(bins, columns[tree], levels[tree], leaves)
        own = values[tree]
        for row in range(len(leaves)):
            totals[row] += own[leaves[row]]
