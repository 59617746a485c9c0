"""Trading rules that can be read, and the genetic programming that finds them.

A rule is conditions on components, such as `trend > 0.2`, joined by `and` and `or`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, groupby
from operator import attrgetter
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Flags, Floats, Ints, copy_transposed
from ensemble.core.errors import FitFailure
from ensemble.core.plain import plain
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.evolution import drawing_on, evolve
from ensemble.learners.rows import Context, PooledRows, purged_end
from ensemble.learners.rule_trees import AND, MeanScorer, SharpeScorer, Tree, grammar

LEVELS = 6
"""The most levels that a rule may compare one component with."""


@plain
@dataclass(frozen=True)
class Condition:
    """One column against one level."""

    column: int
    above: bool
    level: float
    text: str

    def holds(self, x: Floats) -> Flags:
        """Whether it is true of each row."""
        return np.equal(x[:, self.column] > self.level, self.above)

    def __str__(self) -> str:
        return self.text


@plain
@dataclass(frozen=True)
class Junction:
    """Several rules, of which all or any must hold."""

    word: Literal["and", "or"]
    parts: tuple["Rule", ...]

    def holds(self, x: Floats) -> Flags:
        """Whether it is true of each row."""
        combine = np.logical_and if self.word == "and" else np.logical_or
        return np.asarray(combine.reduce([part.holds(x) for part in self.parts]))

    def __str__(self) -> str:
        return f" {self.word} ".join(f"({p})" if isinstance(p, Junction) else str(p) for p in self.parts)


Rule = Condition | Junction


def join(word: Literal["and", "or"], *rules: Rule) -> Rule:
    """The rules joined, without needless brackets or repeats.

    >>> a, b, c = (Condition(column, True, 0.0, f"{name} > 0") for column, name in enumerate("abc"))
    >>> print(join("or", join("and", a, b, a), c))
    (a > 0 and b > 0) or c > 0
    """
    flat: list[Rule] = []
    for rule in rules:
        flat += rule.parts if isinstance(rule, Junction) and rule.word == word else [rule]
    parts = tuple(dict.fromkeys(flat))
    return Junction(word, parts) if len(parts) > 1 else parts[0]


class Cut(NamedTuple):
    """A gap between two neighbouring values of a column. Any level inside it splits the bars alike."""

    column: int
    low: float
    high: float

    def condition(self, above: bool, context: Context) -> Condition:
        """The condition at the level that is shortest to write in the component's own units."""
        name = context.names[self.column] if context.names else f"x{self.column + 1}"
        centre = context.centres[self.column] if context.centres else 0.0
        scale = context.scales[self.column] if context.scales else 1.0
        middle = centre + scale * (self.low + self.high) / 2
        leeway = abs(scale) * (self.high - self.low) / 4
        roundings = (round(middle, digits) for digits in count())
        level = next(rounded for rounded in roundings if abs(rounded - middle) <= leeway) + 0.0  # never -0
        comparison = ">" if above == (scale > 0) else "<="
        text = f"{name} {comparison} {level:.15g}"
        return Condition(self.column, above, (level - centre) / scale, text)


def cuts_of(columns: Floats) -> Iterator[Cut]:
    """Every gap of a column with few values, such as a -1/0/1 signal, or else gaps at even quantiles.

    >>> list(cuts_of(np.array([[1.0, -1.0, 0.0, 1.0]])))
    [Cut(column=0, low=-1.0, high=0.0), Cut(column=0, low=0.0, high=1.0)]
    """
    for column, values in enumerate(map(np.sort, columns)):
        gaps = (np.diff(values) > 1e-9).nonzero()[0]
        if len(gaps) > LEVELS:
            ranks = np.arange(1, LEVELS + 1) * len(values) // (LEVELS + 1)
            gaps = np.unique(gaps[np.searchsorted(gaps, ranks).clip(max=len(gaps) - 1)])
        for gap in gaps:
            yield Cut(column, float(values[gap]), float(values[gap + 1]))


@plain
@dataclass(frozen=True)
class RuleModel:
    """Long (1) where a rule holds and short (-1) elsewhere, with no opinion on a row that has a NaN.

    >>> model = RuleModel(Condition(column=0, above=True, level=0.2, text="trend > 0.2"))
    >>> model.predict(np.array([[0.5], [0.0], [np.nan]])).tolist(), model.details["rules"]
    ([1.0, -1.0, nan], ['Long when trend > 0.2; otherwise short.'])
    """

    rule: Rule
    validation: Floats | None = field(default=None, compare=False, repr=False)

    def predict(self, x: Floats) -> Floats:
        """1 or -1 for each row."""
        return np.where(np.isnan(x).any(axis=1), np.nan, np.where(self.rule.holds(x), 1.0, -1.0))

    @property
    def details(self) -> dict[str, Any]:
        """The rule in words."""
        return {"rules": [f"Long when {self.rule}; otherwise short."]}


@plain
def _vote(members: list[RuleModel], x: Floats) -> Floats:
    """The mean of several rules' calls, from -1 to 1."""
    by_column = np.asfortranarray(x)
    longs = np.sum([member.rule.holds(by_column) for member in members], axis=0)
    return np.asarray((2 * longs - len(members)) / len(members))


class EvolvedRules(Learner):
    """A readable long-or-short rule over the components, found by genetic programming.

    Pooled, it is a committee: each rule in turn is bred to raise the Sharpe ratio, after costs, of the
    portfolio that the earlier ones hold.

    >>> x = np.random.default_rng(0).choice([-1.0, 1.0], size=(300, 3))
    >>> y = np.minimum(x[:, 0], x[:, 2])
    >>> EvolvedRules().within(Context(names=("bonds", "oil", "trend"))).fit(x, y).details["rules"]
    ['Long when trend > 0 and bonds > 0; otherwise short.']
    """

    population: Annotated[int, Field(ge=4, le=100_000)] = 200
    """Rules in each generation."""
    generations: Annotated[int, Field(ge=1, le=10_000)] = 30
    """Rounds of selection, crossover and mutation."""
    penalty: Annotated[float, Field(ge=0, le=1)] = 0.005
    """What each further condition must add to the mean return, in standard deviations of the target."""
    max_conditions: Annotated[int, Field(ge=1, le=64)] = 12
    """The most conditions in a rule."""
    committee: Annotated[int, Field(ge=1, le=100)] = 8
    """When pooled, the number of rules that vote."""

    def fit(self, x: Floats, y: Floats) -> RuleModel | Fitted:
        """Breed on the first four fifths of the rows, then on all for the last third of the generations.

        The best rule at the changeover has not seen the last fifth, so it gives the validation.
        """
        import deap.gp

        seed = int(self.context.seed)
        gp, rng = drawing_on(Random(seed), deap.gp), np.random.default_rng(seed)
        trained, held = purged_end(len(y), self.context.horizon)
        columns = np.empty(x.shape[::-1], x.dtype)
        copy_transposed(x, columns)
        cuts = list(cuts_of(columns))
        if not cuts:
            raise FitFailure("every input is constant")
        pset = grammar(_allowed_conditions(cuts, self.context.directional))
        depth = 1 if self.context.pool else 3
        twig = partial(gp.genGrow, min_=0, max_=depth - 1)

        def mutate(tree: Tree) -> None:
            gp.mutUniform(tree, twig, pset)

        def seedlings() -> list[Tree]:
            return [Tree(gp.genHalfAndHalf(pset, 0, depth)) for _ in range(self.population)]

        def breed(trees: list[Tree], score: Callable[[list[Tree]], Floats], generations: int) -> list[Tree]:
            return evolve(trees, score, gp.cxOnePoint, mutate, generations, rng)

        # Each further condition brings a branch too, so a node bears half the penalty.
        node_penalty, most_nodes = self.penalty / 2, 2 * self.max_conditions - 1
        if self.context.pool:
            pool, order = self.context.pool.compacted()
            # The penalty is a mean return in one market; the score is a whole portfolio's Sharpe ratio.
            independent = pool.present.shape[1] / self.context.pool.variance_ratio(x, y).mean()
            penalty = node_penalty * (pool.annual * np.sqrt(independent))
            truths_by_cell = _pooled_truths(columns, cuts, pool, order)
            score, members = SharpeScorer(truths_by_cell, y[order], pool, penalty, most_nodes), []
            for _ in range(self.committee):
                best = breed(seedlings(), score, self.generations)[0]
                score.admit(best)
                members.append(RuleModel(self._read(iter(best), cuts)))
            details = {"rules": [member.details["rules"][0] for member in members]}
            return Fitted(partial(_vote, members), details, np.full(len(y), np.nan))

        truths = _truths(columns, cuts)
        early_score = MeanScorer(truths[:, trained], y[trained], node_penalty, most_nodes)
        early = breed(seedlings(), early_score, self.generations - self.generations // 3)
        final = breed(early, MeanScorer(truths, y, node_penalty, most_nodes), self.generations // 3)
        validation = np.full(len(y), np.nan)
        validation[held] = RuleModel(self._read(iter(early[0]), cuts)).predict(x[held])
        return RuleModel(self._read(iter(final[0]), cuts), validation)

    def _read(self, nodes: Iterator[int], cuts: list[Cut]) -> Rule:
        """The rule that a tree's nodes spell out in prefix order."""
        node = next(nodes)
        if node >= 0:
            return cuts[node // 2].condition(node % 2 == 0, self.context)
        return join("and" if node == AND else "or", self._read(nodes, cuts), self._read(nodes, cuts))


def _truths(columns: Floats, cuts: list[Cut]) -> Flags:
    """Where each condition holds. Condition 2n is "above cut n", and 2n + 1 its opposite."""
    truths = np.empty((2 * len(cuts), *columns.shape[1:]), bool)
    for cut, above, below in zip(cuts, truths[::2], truths[1::2], strict=True):
        np.greater(columns[cut.column], cut.low, out=above)
        np.logical_not(above, out=below)
    return truths


def _pooled_truths(columns: Floats, cuts: list[Cut], pool: PooledRows, order: Ints) -> Iterator[Flags]:
    """The same as (periods, markets), one at a time. The pool's rows are the columns' in this `order`."""
    for column, own_cuts in groupby(cuts, attrgetter("column")):
        values = pool.grid(columns[column].take(order))
        for cut in own_cuts:
            is_above = (values > cut.low) & pool.present
            yield is_above
            yield is_above ^ pool.present


def _allowed_conditions(cuts: list[Cut], is_call: tuple[bool, ...]) -> list[int]:
    """Condition numbers, repeated so that a two-valued component is drawn as often as a continuous one."""
    counts, numbers = Counter(cut.column for cut in cuts), []
    for place, cut in enumerate(cuts):
        repeats = round(LEVELS / counts[cut.column])
        numbers += [2 * place] * repeats
        # A call that is known to point the right way is never a reason to do the opposite.
        if not (is_call and is_call[cut.column]):
            numbers += [2 * place + 1] * repeats
    return numbers
