"""Linear blocks whose output is the Sharpe ratio to expect, so that weak evidence gives small calls."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Flags, Floats
from ensemble.core.plain import plain
from ensemble.learners.base import Learner
from ensemble.learners.edges import (
    Record,
    Regression,
    after_costs,
    one_sided_solution,
    posterior_edges,
    record_of,
    strong_edges,
    yearly_costs,
)
from ensemble.learners.rows import PooledRows

CORRELATION_SHRINKAGE = 0.3
"""How far the experts' correlations are pulled toward 0, so that near copies share their weight."""


@plain
@dataclass(frozen=True, eq=False)
class LinearModel:
    """A weighted sum of the inputs. Each weight is the Sharpe ratio to expect from an input of 1."""

    weights: Floats

    @property
    def details(self) -> dict[str, Any]:
        """The weights, for the report."""
        return {"weights": self.weights[:, None].tolist(), "parameters": len(self.weights)}

    def predict(self, x: Floats) -> Floats:
        """The Sharpe ratio to expect on each row."""
        return np.asarray((x * self.weights).sum(axis=1))


class Calibrated(Learner):
    """A linear block whose weights are Sharpe ratios after costs. A pinned input is never inverted."""

    calibrated: ClassVar[bool] = True
    long_memory: ClassVar[bool] = True


def _flags(stated: tuple[bool, ...], x: Floats) -> Flags:
    """One of the context's flags for each column; all false where it has none."""
    return np.array(stated if len(stated) == x.shape[1] else [False] * x.shape[1])


class EvidenceWeighted(Calibrated):
    """Looks for one strong edge among its inputs, and weights each by the chance that it is the one.

    A strong edge is a Sharpe ratio of 1 to 2, either way. The output is the Sharpe ratio to expect.

    >>> x = np.random.default_rng(0).normal(size=(2500, 3))
    >>> y = -0.125 * x[:, 1]  # A bar's 0.125 is a year's 2.
    >>> (EvidenceWeighted().fit(x, y).weights.round(1) + 0.0).tolist()
    [0.0, -1.9, 0.0]
    """

    chance: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The prior chance that any of its candidates has a strong edge."""

    def fit(self, x: Floats, y: Floats) -> LinearModel:
        """Each weight is the strong edge to expect of its input, after costs."""
        context = self.context
        # The inputs are the best-looking of many, so the prior is spread over all that were looked at.
        each = self.chance / max(context.candidates, x.shape[1])
        if pool := context.pool:
            record = _pooled_record(pool, x, y)
            costs = pool.costs(x).sum(axis=0) / pool.allocation.sum() * pool.annual
        else:
            record = record_of(x.T, y, context.horizon, context.year)
            costs = yearly_costs(x.T, context.costs, context.year)
        edges = strong_edges(record, each, rivals=True)
        # An input's weight is about its chance times its edge, so it bears that share of its costs.
        weights = after_costs(edges.expected, edges.chance * costs)
        return LinearModel(np.where(_flags(context.pinned, x), np.maximum(weights, 0.0), weights))


class BeliefWeighted(Calibrated):
    """Trusts what was stated beforehand, and lets years of evidence wear that away or add to it.

    On one market it is a ridge regression that shrinks toward the believed inputs. Pooled, it treats each
    input as a strategy run on all markets, and holds the mix of them with the best expected Sharpe ratio.

    >>> from ensemble.learners import Context
    >>> x = np.random.default_rng(0).normal(size=(2520, 2))
    >>> learner = BeliefWeighted().within(Context(believed=(True, False)))
    >>> for years in (1, 10):  # in which the believed input has earned nothing
    ...     print(learner.fit(x[: 252 * years], np.zeros(252 * years)).weights[0].round(2))
    0.48
    0.35
    """

    belief: Annotated[float, Field(ge=0, le=5)] = 0.5
    """The Sharpe ratio credited beforehand: shared among the believed inputs on one market, and to each of
    them, as a portfolio of all markets, when pooled."""
    doubt: Annotated[float, Field(gt=0, le=5)] = 0.3
    """How far off that may be. The larger it is, the sooner the record takes over: pooled, the belief
    weighs as much as 1 / doubt^2 years, which is 11 at 0.3."""

    def fit(self, x: Floats, y: Floats) -> LinearModel:
        """Each weight is the faint edge to expect of its input, given the others and after costs."""
        context, count = self.context, x.shape[1]
        believed = _flags(context.believed, x)
        if context.pool:
            return LinearModel(self._best_mix(context.pool, x, y, believed * self.belief))
        prior = believed * self.belief / max(believed.sum(), 1)
        deviations = np.full(count, self.doubt / np.sqrt(count))
        gross = Regression.fit(x, y / np.sqrt(context.horizon), prior, deviations, context.year)
        sides = np.where(_flags(context.pinned, x), 1.0, np.sign(gross.weights))
        costs = yearly_costs(x.T, context.costs, context.year)
        return LinearModel(gross.net_weights(costs * len(x), sides))

    def _best_mix(self, pool: PooledRows, x: Floats, y: Floats, prior: Floats) -> Floats:
        """Mean-variance weights. Each input counts as one strategy, traded on all the markets.

            edge = Sharpe ratio expected from the `prior` and the record, less its costs
            weights = inverse(correlations of the strategies' gains) @ edge / risk

        They are then scaled so that `x @ weights` is the Sharpe ratio that one market's position expects.
        A forecast's weight is never negative: the supervisors have turned it round already. Context and
        principal components have no side of their own, and take the one that their record shows.
        """
        gains = pool.gains(x, y)
        periods = np.maximum((gains != 0).sum(axis=0), 1)
        risk = np.sqrt((gains**2).sum(axis=0) / periods)
        per_risk = 1 / np.where(risk > 0, risk, np.inf)
        years = periods * pool.years_each
        observed = gains.sum(axis=0) / periods * per_risk * pool.annual
        costs = pool.costs(x).sum(axis=0) / periods * per_risk * pool.annual
        gross = posterior_edges(prior, self.doubt, observed * years, years)
        sides = np.where(_flags(self.context.directional, x), 1.0, np.sign(gross))
        edges = gross - sides * costs

        scaled = gains * per_risk / np.sqrt(periods)
        correlation = (1 - CORRELATION_SHRINKAGE) * scaled.T @ scaled
        np.fill_diagonal(correlation, 1.0)
        shares = one_sided_solution(correlation, edges, sides * (risk > 0))
        # An expert that speaks on few markets has little risk there, and must not be geared up without end.
        least_risk = np.median(risk) / 2 or 1.0
        weights = shares / np.maximum(risk, least_risk)
        if not weights.any():
            return np.zeros(len(weights))

        # From the portfolio's Sharpe ratio to the one that a single market's position expects.
        positions = x @ weights
        mean_gain = (weights * risk) @ edges
        exposure = (positions**2 * pool.shares).sum() / len(gains)
        return np.asarray(weights * mean_gain / exposure)


def _pooled_record(pool: PooledRows, x: Floats, y: Floats) -> Record:
    """The markets' records added up by quarter, and discounted for moving together."""
    quarter = (pool.period * pool.stride * 4 // pool.year).astype(int)
    starts = np.flatnonzero(np.diff(quarter, prepend=-1))
    years_each = pool.years_each / pool.variance_ratio(x, y)
    gains = np.add.reduceat(x * y[:, None], starts) * pool.annual * years_each
    years = np.add.reduceat(x**2, starts) * years_each
    return Record(gains, years, np.full(x.shape[1], float(len(x))), np.ones(x.shape[1]))
