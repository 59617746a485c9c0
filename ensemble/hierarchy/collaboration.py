"""The top of the hierarchy: collaborations combine the blocks, and the meta-goal combines those."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.catalog import Part
from ensemble.core.past import Past
from ensemble.core.spec import Bars, Spec
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.supervisor import SHORTEST_RECORD, Candidates, Case
from ensemble.learners import BeliefWeighted, Learner
from ensemble.learners.edges import Regression, one_sided_solution, yearly_costs
from ensemble.trading.signals import Levels

SHARE_BESIDE_CALIBRATED = 0.2
"""The part of one vote that the other blocks start out sharing, where there are calibrated ones."""
POOLED_SHARE = 0.05
"""The same in a portfolio, where they mostly repeat the calibrated blocks with more noise."""
PRIOR_DEVIATION = 0.2
"""How far a calibrated block's weight may lie from a full vote."""
POOLED_DEVIATION = 0.5
"""The same in a portfolio, whose many markets can show that a whole block has no edge."""
DEVIATION_OF_SHARE = 0.7
"""The same for any other block, over the square root of its share."""
DEPARTURE = 0.3
"""How far a market's weight may lie from the pool's, as a share of the prior deviation."""
BET_SHRINKAGE = 0.6
"""How far the correlations of a universe's bets are pulled toward 0, so that near copies share a weight."""


class Collaboration(Part):
    """Combines the blocks that the collaboration supervisor kept. Override `weights`, or `combine`.

    This one follows the middle block, so that a single wild one cannot move it:

    >>> class Median(Collaboration):
    ...     def combine(self, outputs, weights):
    ...         return outputs.median(axis=1)
    >>> Median().combine(pd.DataFrame({"a": [0.1], "b": [0.2], "c": [-1.0]}), weights={}).tolist()
    [0.1]
    """

    blocks: tuple[str, ...] = ("*",)
    """The knowledge blocks to combine, by name or pattern."""

    def weights(self, past: Past, candidates: Candidates) -> Mapping[str, float]:
        """How much each block counts in the next window."""
        return _equal_weights(candidates.names)

    def combine(self, outputs: pd.DataFrame, weights: Mapping[str, float]) -> Any:
        """One value in [-1, 1] for each row of the blocks' outputs."""
        return self.weighted_sum(outputs.to_numpy(), in_order(weights, outputs.columns))

    def weighted_sum(self, outputs: Floats, weights: Floats) -> Floats:
        """What `combine` does unless it is overridden, on plain arrays of (bars, blocks) and (blocks,)."""
        return weighted_vote(outputs, weights)


class Vote(Collaboration):
    """An equal vote.

    It is the mean of the blocks that have an opinion on the bar.

    >>> outputs = pd.DataFrame({"kernel": [0.5, 0.5], "rules": [-0.25, np.nan]})
    >>> Vote().combine(outputs, {"kernel": 0.5, "rules": 0.5}).tolist()
    [0.125, 0.5]
    """


class RecordVote(Collaboration):
    """A vote weighted by what each block adds out of sample after costs, so a weak record gives small scores.

    The weights are a ridge regression of returns on the blocks' outputs, with none negative. In a portfolio
    it is fitted on all markets, and each market's own record then moves it a little.

    >>> outputs = pd.DataFrame({"kernel": [0.5, 0.5], "rules": [-0.25, np.nan]})
    >>> RecordVote().combine(outputs, {"kernel": 0.5, "rules": 0.5}).tolist()
    [0.125, 0.25]
    """

    def weights(self, past: Past, candidates: Candidates) -> Mapping[str, float]:
        """Each block's ridge coefficient, less what its trading costs. With no record, an equal vote."""
        return self.weights_together([Case.of(past, candidates)])[0]

    def weights_together(self, cases: Sequence[Case]) -> list[Mapping[str, float]]:
        """The same in all these markets at one refit. Those that kept the same blocks share one prior."""
        priors: dict[tuple[tuple[str, ...], float], tuple[Floats, Floats]] = {}
        weights = []
        for case in cases:
            candidates = case.candidates
            if candidates.bets:
                own = _mix_of_bets(candidates.bets, candidates)
            else:
                alike = tuple(candidates.names), case.year
                if alike not in priors:
                    priors[alike] = _priors(candidates, case.year)
                own = _net_weights(case, *priors[alike])
            weights.append(own or _equal_weights(candidates.names))
        return weights

    def weighted_sum(self, outputs: Floats, weights: Floats) -> Floats:
        """A weight is an expected return, so a block with no opinion does not pass its own to the others."""
        is_blank = np.isnan(outputs)
        vote = weighted_vote(np.where(is_blank, 0.0, outputs), weights)
        return np.where(is_blank.all(axis=1), np.nan, vote)


class TrainedVote(Collaboration):
    """A model trained on the blocks' out-of-sample outputs. Until there are enough, an equal vote.

    The default wait of 126 bars is half a year. Its labels are those of the study's `target`.

    >>> TrainedVote(learner={"type": "KernelRegression"}, shortest_record=252).shortest_record
    252
    """

    learner: Learner = BeliefWeighted()
    """Any learner. It is trained on each market's own record."""
    shortest_record: Bars = 126
    """Bars of out-of-sample outputs to wait for."""

    @model_validator(mode="after")
    def _is_one_model_of_one_market(self) -> Self:
        if self.learner.pooled:
            raise ValueError("its learner cannot be pooled. RecordVote is the vote that pools all markets")
        if isinstance(self.learner.horizon, tuple):
            raise ValueError("its learner takes one horizon. Write a TrainedVote for each")
        return self


class MetaGoal(Spec):
    """Averages the collaborations, or some components, into the score, and turns that into a signal."""

    collaborations: tuple[str, ...] | None = None
    """The collaborations to average, by name or pattern. Left out: all, or none if `components` are named."""
    components: tuple[str, ...] = ()
    """Components to trade as they are, by name or pattern. With nothing else named, nothing is trained."""
    levels: Levels = Levels()
    """The scores at which to enter and exit."""
    optimise_levels: bool = False
    """Rescale the levels in each window, to what did best on the earlier out-of-sample scores."""


def weighted_vote(outputs: Floats, weights: Floats) -> Floats:
    """The weighted sum of each row. Those with no opinion pass their weight to the rest."""
    known = ~np.isnan(outputs)
    # Column by column, because numpy's own sums add in an order that depends on the number of rows.
    weight_with_opinion = sum(known.T * np.abs(weights)[:, None])
    votes = sum(np.where(known, outputs, 0.0).T * weights[:, None])
    total = votes * np.abs(weights).sum() / np.where(weight_with_opinion > 0, weight_with_opinion, 1.0)
    return np.where(known.any(axis=1), total, np.nan)


def in_order(weights: Mapping[str, float], blocks: Iterable[str]) -> Floats:
    """The weight of each of these blocks; 0 for one that was given none."""
    return np.array([weights.get(name, 0.0) for name in blocks])


def _equal_weights(names: Sequence[str]) -> Mapping[str, float]:
    return dict.fromkeys(names, 1 / len(names))


def _priors(candidates: Candidates, year: float) -> tuple[Floats, Floats]:
    """The weights that one market starts from, and how far off they may be.

    Calibrated blocks count in full. The others share one vote, or beside calibrated ones a part of one. In a
    portfolio that is first put to all markets' records.
    """
    pool = candidates.pool
    calibrated = np.array([candidates.is_calibrated(name) for name in candidates.names])
    beside_calibrated = POOLED_SHARE if pool else SHARE_BESIDE_CALIBRATED
    share = (beside_calibrated if calibrated.any() else 1.0) / max((~calibrated).sum(), 1)
    of_calibrated = POOLED_DEVIATION if pool else PRIOR_DEVIATION
    prior = np.where(calibrated, 1.0, share)
    deviations = np.where(calibrated, of_calibrated, DEVIATION_OF_SHARE * np.sqrt(share))
    if not pool:
        return prior, deviations
    rows = rows_of(pool.rows, candidates.names)
    products = pool.products[np.ix_(rows, rows)]
    pooled = Regression.of_sums(products, pool.payoffs[rows], prior, deviations, year)
    return pooled.weights, DEPARTURE * deviations


def _net_weights(case: Case, prior: Floats, deviations: Floats) -> Mapping[str, float] | None:
    """The regression on one market's record, after costs; None for a lone market that has no record."""
    names = case.candidates.names
    outputs = case.candidates.values(names)
    is_blank = np.isnan(outputs)
    has_opinion = ~is_blank.all(axis=0) & ~np.isnan(case.returns)
    x = np.where(is_blank, 0.0, outputs).compress(has_opinion, axis=1).T
    y = case.returns[has_opinion]
    if not case.candidates.pool:
        if len(y) < SHORTEST_RECORD or not y.std() > 0:
            return None
        x = x - x.mean(axis=0)
        y = (y - y.mean()) / y.std()
    fit = Regression.fit(x, y, prior, deviations, case.year)
    costs = yearly_costs(outputs, case.costs, case.year) * len(y)
    weights = np.maximum(fit.weights - np.linalg.solve(fit.precision, costs), 0.0)
    return dict(zip(names, weights.tolist(), strict=True))


def _mix_of_bets(bets: Bets, candidates: Candidates) -> Mapping[str, float] | None:
    """The mix of a universe's blocks with the best expected Sharpe ratio; None while any has no record."""
    bets = bets.of(candidates.names)
    edges = np.array([candidates.verdicts[name].score for name in candidates.names])
    if not (edges > 0).all() or not bets.risk.all():
        return None
    lengths = np.linalg.norm(bets.gains, axis=1)
    correlations = (1 - BET_SHRINKAGE) * (bets.gains @ bets.gains.T) / np.outer(lengths, lengths)
    np.fill_diagonal(correlations, 1.0)
    weights = one_sided_solution(correlations, edges, np.ones(len(edges))) / bets.risk
    return dict(zip(candidates.names, (weights / weights.sum()).tolist(), strict=True))
