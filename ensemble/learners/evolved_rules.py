"""Genetic programming over conditions on components."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.learners.base import Learner
from ensemble.learners.evolution import drawing_on, evolve
from ensemble.learners.rule_trees import AND, Scorer, SharpeScorer, Tree, grammar
from ensemble.learners.rules import LEVELS, Cut, Rule, cuts_of, join
from ensemble.learners.splits import purged_end


@dataclass(frozen=True)
class RuleModel:
    """Long (1) where a rule holds and short (-1) elsewhere, with no opinion on a row that has a NaN."""

    rule: Rule
    validation: Floats | None = field(default=None, compare=False, repr=False)

    def predict(self, x: Floats) -> Floats:
        """1 or -1 for each row."""
        return np.where(np.isnan(x).any(axis=1), np.nan, np.where(self.rule.holds(x), 1.0, -1.0))

    @property
    def details(self) -> dict[str, Any]:
        """The rule in words."""
        return {"rules": [f"Long when {self.rule}; otherwise short."]}


@dataclass(frozen=True, eq=False)
class RuleCommittee:
    """The mean of several rules' calls."""

    members: tuple[RuleModel, ...]
    validation: Floats

    def predict(self, x: Floats) -> Floats:
        """From -1 to 1 for each row."""
        by_column = np.asfortranarray(x)
        longs = sum(member.rule.holds(by_column).astype(int) for member in self.members)
        calls = (2 * longs - len(self.members)) / len(self.members)
        return np.where(np.isnan(x).any(axis=1), np.nan, calls)

    @property
    def details(self) -> dict[str, Any]:
        """Each rule in words."""
        return {"rules": [rule for member in self.members for rule in member.details["rules"]]}


class EvolvedRules(Learner):
    """A readable long-or-short rule over the components, found by genetic programming.

    Pooled, it is a committee: each rule in turn is bred to raise the Sharpe ratio, after costs, of the
    portfolio that the earlier ones hold.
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

    def fit(self, x: Floats, y: Floats) -> RuleModel | RuleCommittee:
        """Breed on the first four fifths of the rows, then on all for the last third of the generations.

        The best rule at the changeover has not seen the last fifth, so it gives the validation.
        """
        import deap.gp

        seed = int(self.context.seed)
        gp, rng = drawing_on(Random(seed), deap.gp), np.random.default_rng(seed)
        trained, held = purged_end(len(y), self.context.horizon)
        cuts = [cut for column in range(x.shape[1]) for cut in cuts_of(x, column)]
        if not cuts:
            raise FitFailure("every input is constant")
        # Condition 2n is "above cut n", and 2n + 1 its opposite.
        truths = np.array([side for cut in cuts for side in _sides(x, cut)])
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
        if pool := self.context.pool:
            # The penalty is a mean return in one market; the score is a whole portfolio's Sharpe ratio.
            in_sharpe = pool.annual * np.sqrt(pool.present.shape[1] / pool.crowding(x, y).mean())
            score, members = SharpeScorer(truths, y, pool, node_penalty * in_sharpe, most_nodes), []
            for _ in range(self.committee):
                best = breed(seedlings(), score, self.generations)[0]
                score.admit(best)
                members.append(RuleModel(self._read(iter(best), cuts)))
            return RuleCommittee(tuple(members), np.full(len(y), np.nan))

        early_score = Scorer(truths[:, trained], y[trained], node_penalty, most_nodes)
        early = breed(seedlings(), early_score, self.generations - self.generations // 3)
        final = breed(early, Scorer(truths, y, node_penalty, most_nodes), self.generations // 3)
        validation = np.full(len(y), np.nan)
        validation[held] = RuleModel(self._read(iter(early[0]), cuts)).predict(x[held])
        return RuleModel(self._read(iter(final[0]), cuts), validation)

    def _read(self, nodes: Iterator[int], cuts: list[Cut]) -> Rule:
        node = next(nodes)
        if node >= 0:
            return cuts[node // 2].condition(node % 2 == 0, self.context)
        return join("and" if node == AND else "or", self._read(nodes, cuts), self._read(nodes, cuts))


def _sides(x: Floats, cut: Cut) -> tuple[Any, Any]:
    above = x[:, cut.column] > cut.low
    return above, ~above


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
