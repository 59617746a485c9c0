"""Rules as DEAP breeds them: flat trees of numbered conditions, scored 64 bars at a time."""

from collections.abc import Iterable, Sequence
from itertools import chain
from math import ceil
from operator import itemgetter
from types import SimpleNamespace
from typing import ClassVar

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.jit import jit
from ensemble.learners.rows import PooledRows
from ensemble.trading.profit import sharpe_ratios

AND, OR = -1, -2
MARKETS_IN_A_WORD = 32


class Leaf(int):
    """A condition's number. Nodes are integers, so a whole generation becomes an array in one call."""

    __slots__ = ()
    arity: ClassVar[int] = 0
    ret = object


class Branch(Leaf):
    """`AND` or `OR`. Every condition comes with its opposite, so no rule needs `not`."""

    __slots__ = ()
    arity = 2
    args = (object, object)


class Tree(list[Leaf]):
    """Nodes in prefix order: what DEAP's operators use of its `PrimitiveTree`, less the costly checks."""

    __slots__ = ()
    root = property(itemgetter(0))

    def searchSubtree(self, start: int) -> slice:
        """The nodes of the branch that begins here."""
        stop, wanted = start, 1
        while wanted:
            wanted += 1 if self[stop] < 0 else -1
            stop += 1
        return slice(start, stop)


def grammar(conditions: Sequence[int]) -> SimpleNamespace:
    """What DEAP's generators use of its `PrimitiveSet`. A condition listed twice is drawn twice as often."""
    return SimpleNamespace(
        ret=object,
        terminals={object: [Leaf(number) for number in conditions]},
        primitives={object: [Branch(AND), Branch(OR)]},
        terminalRatio=0.5,
    )


class MeanScorer:
    """The mean return of being long where a rule holds and short elsewhere, less a penalty for each node.

    `truths` is (conditions, bars). Returns are centred, so the market's drift earns nothing. A rule that is
    too big, or that never changes its position, scores NaN.

    >>> truths = np.array([[True, True, False, False], [True, False, True, False]])
    >>> score = MeanScorer(truths, np.array([3.0, -1.0, -1.0, -1.0]), penalty=0.125, most_nodes=3)
    >>> score([Tree([0]), Tree([AND, 0, 1])]).tolist()
    [0.875, 1.125]
    """

    def __init__(self, truths: Flags, y: Floats, penalty: float, most_nodes: int) -> None:
        self.penalty, self.most_nodes = penalty, most_nodes
        self.conditions, self.bars = _packed(truths), _packed(np.ones((1, len(y)), bool))[0]
        gains = np.zeros(64 * len(self.bars))
        gains[: len(y)] = 2 * (y - y.mean()) / len(y)
        self.sums = _byte_sums(gains)

    def __call__(self, trees: list[Tree]) -> Floats:
        truths, sizes = _evaluate(trees, self.conditions)
        gains = np.empty(len(trees))
        _fill_mean_gains(truths, self.bars, self.sums, gains)
        return np.where(sizes > self.most_nodes, np.nan, gains - self.penalty * sizes)


class SharpeScorer:
    """The Sharpe ratio after costs of a committee of pooled rules, were one more rule to join it.

    `truths` gives each condition's (periods, markets). They are kept as bits, with 32 markets in a word, and
    periods run along the last axis, so that the processor takes many at once. Each rule pays for its own
    trades.
    """

    def __init__(
        self, truths: Iterable[Flags], y: Floats, pool: PooledRows, penalty: float, most_nodes: int
    ) -> None:
        self.penalty, self.most_nodes, self.annual = penalty, most_nodes, pool.annual
        periods = len(pool.present)

        def by_market(values: Floats) -> Floats:
            return np.ascontiguousarray(pool.allocated(values).T, np.float32)

        self.conditions = np.array([_packed_by_market(truth) for truth in truths])
        # From short to long is two units.
        self.gains, self.turns = by_market(2 * y), by_market(2 * pool.trading)
        self.all_short = -pool.allocated(y + pool.holding).sum(axis=1)
        self.committee = np.zeros(periods)
        self.scores: dict[tuple[int, ...], float] = {}

    def __call__(self, trees: list[Tree]) -> Floats:
        # Small trees are bred again and again, so each is scored once.
        keys = [tuple(tree) for tree in trees]
        new = [key for key in set(keys) if len(key) <= self.most_nodes and key not in self.scores]
        if new:
            returns, sizes = self._returns(new)
            ratios = sharpe_ratios(returns, self.annual**2)
            self.scores.update(zip(new, ratios - self.penalty * sizes, strict=True))
        return np.array([self.scores.get(key, np.nan) for key in keys])

    def admit(self, tree: Tree) -> None:
        """Add this rule to the committee that later ones are scored with."""
        self.committee, self.scores = self._returns([tree])[0][0], {}

    def _returns(self, trees: Sequence[Sequence[int]]) -> tuple[Floats, Ints]:
        truths, sizes = _evaluate(trees, self.conditions)
        returns = np.zeros((len(trees), len(self.committee)), np.float32)
        turned = np.zeros(len(self.committee), np.uint32)
        _add_returns(truths.view(np.uint32), self.gains, self.turns, turned, returns)
        return returns + (self.all_short + self.committee), sizes


def _packed(truths: Flags) -> Ints:
    """Each row in words of 64 bits. They are packed as one run, since short rows are slow to pack."""
    rows, width = truths.shape
    padded = np.zeros((rows, 64 * ceil(width / 64)), bool)
    padded[:, :width] = truths
    return np.packbits(padded, bitorder="little").view(np.int64).reshape(rows, -1)


def _packed_by_market(truth: Flags) -> Ints:
    """(periods, markets) as one run of bits: each period's word for the first 32 markets, and so on."""
    words = _packed(truth).view(np.uint32)
    return words.T.ravel().view(np.int64)


def _byte_sums(gains: Floats) -> Floats:
    """For each run of eight bars, the total gain of each of its 256 subsets."""
    sums = np.zeros((len(gains) // 8, 256))
    for bit in range(8):
        np.add(sums[:, : 1 << bit], gains[bit::8, None], out=sums[:, 1 << bit : 2 << bit])
    return sums


def _evaluate(trees: Sequence[Sequence[int]], conditions: Ints) -> tuple[Ints, Ints]:
    """Where each tree holds, as packed bits, and its number of nodes."""
    sizes = np.fromiter(map(len, trees), np.int64, len(trees))
    nodes = np.array(list(chain.from_iterable(trees)), np.int64)
    stack = np.empty((len(sizes) + sizes.max(), conditions.shape[1]), np.int64)
    _fill_truths(nodes, conditions, stack)
    return stack[-len(sizes) :], sizes


@jit()
def _fill_truths(nodes: Ints, conditions: Ints, stack: Ints) -> None:
    """Read trees in prefix order backward, which leaves the result of each on the stack."""
    (_, words), top = conditions.shape, len(stack)
    for place in range(len(nodes) - 1, -1, -1):
        node = nodes[place]
        if node >= 0:
            top -= 1
            for w in range(words):
                stack[top, w] = conditions[node, w]
        else:
            top += 1
            for w in range(words):
                left, right = stack[top - 1, w], stack[top, w]
                stack[top, w] = left & right if node == AND else left | right


@jit()
def _fill_mean_gains(truths: Ints, bars: Ints, sums: Floats, gains: Floats) -> None:
    """NaN for a tree that is always long or always short."""
    for tree in range(len(truths)):
        gain, long, short = 0.0, 0, 0
        for w in range(len(bars)):
            word, part = truths[tree, w], 0.0
            long, short = long | word, short | (word ^ bars[w])
            for byte in range(8):
                part += sums[8 * w + byte, (word >> 8 * byte) & 255]
            gain += part
        gains[tree] = gain if (long != 0) & (short != 0) else np.nan


@jit()
def _add_returns(truths: Ints, gains: Floats, turns: Floats, turned: Ints, returns: Floats) -> None:
    """(trees, periods): what each tree made beyond being short throughout, less what its turns cost."""
    markets, periods = gains.shape
    nothing = np.float32(0)
    for first in range(0, markets, MARKETS_IN_A_WORD):
        for tree in range(len(truths)):
            longs, totals = truths[tree, first // MARKETS_IN_A_WORD * periods :], returns[tree]
            for period in range(1, periods):
                turned[period] = longs[period] ^ longs[period - 1]
            for market in range(first, min(first + MARKETS_IN_A_WORD, markets)):
                bit, own_gains, own_turns = np.uint32(1 << (market - first)), gains[market], turns[market]
                for period in range(periods):
                    gain, cost = own_gains[period], own_turns[period]
                    gain = gain if np.uint32(longs[period] & bit) else nothing
                    totals[period] += gain - (cost if np.uint32(turned[period] & bit) else nothing)
