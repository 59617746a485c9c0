"""The block that weights each expert apart in each asset class."""

from collections.abc import Sequence
from math import sqrt
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from ensemble.core.arrays import Floats, rows_of
from ensemble.learners.class_bets import STRONG_CHANCE, ClassBets, trust_in_beliefs
from ensemble.learners.edges import one_sided_solution
from ensemble.learners.evidence_weighted import CORRELATION_SHRINKAGE, Calibrated, LinearModel

MOST_BETS = 80
"""Only the best so many are weighted, which bounds the work however many classes there are."""


class Offer(NamedTuple):
    """One class's bets, as the supervisors hand them on. Arrays have a value for each input."""

    bets: ClassBets
    sides: Floats
    """1 to follow it, -1 to do the opposite, and 0 where the class does not use it."""
    costs: Floats
    """The mean cost of following it for a bar, in the markets that use it."""


class ClassWeighted(Calibrated):
    """Treats each input in each asset class as one bet, and holds the mix with the best expected ratio.

    So bonds may lead equities, count against energy, and have no say in metals. It learns from every bar's
    return, since a flow lasts only days. Markets with no `asset_class` are one class together.

    Each bet's edge `e` comes from a prior and its basket's whole record, less costs. With `C` their
    correlations, shrunk by 0.3, their shares of the risk are `inv(C) @ e`, and none is negative.

    >>> x = np.random.default_rng(0).normal(size=(2520, 2))
    >>> y = 0.1 * x[:, 0] + np.random.default_rng(1).normal(size=2520)  # A bar's 0.1 is a year's 1.6.
    >>> ClassWeighted().fit(x, y).weights.round().tolist()
    [1.0, 0.0]
    """

    pooled: Literal[True] = True
    """It always learns from all traded markets."""
    belief: Annotated[float, Field(ge=0, le=5)] = 0.2
    """The Sharpe ratio credited beforehand to a believed bet, such as a textbook lead. It rises or
    falls with the record of all such bets together."""
    doubt: Annotated[float, Field(gt=0, le=5)] = 0.1
    """How far off that may be, and how far from 0 any other bet's faint edge may lie."""
    chance: Annotated[float, Field(gt=0, lt=1)] = STRONG_CHANCE
    """The prior chance that an input has a strong edge, of about 0.8 either way, in some class."""

    @model_validator(mode="after")
    def _learns_from_every_bar(self) -> Self:
        for name in ("horizon", "refit", "train", "pca"):
            if getattr(self, name) is not None:
                raise ValueError(f"it weighs every past bar's return in every window, so remove {name}")
        return self

    def fit(self, x: Floats, y: Floats) -> LinearModel:
        """As for one class of one market that costs nothing. A study calls `weigh`."""
        names = list(map(str, range(x.shape[1])))
        rows = {name: row for row, name in enumerate(names)}
        believed = np.array(self.context.believed or [False] * len(names))
        bets = ClassBets(rows, x.T * y, np.square(x).sum(axis=0), believed, self.context.year)
        offer = Offer(bets, np.ones(len(names)), np.zeros(len(names)))
        return LinearModel(self.weigh(names, [offer])[0])

    def weigh(self, names: Sequence[str], offers: Sequence[Offer]) -> Floats:
        """(classes, inputs): the Sharpe ratio that a market expects from each turned input of 1."""
        belief = self.belief * trust_in_beliefs([offer.bets for offer in offers], self.belief, self.doubt)
        edges = np.array([self._net_edges(names, offer, belief) for offer in offers])
        weights = np.zeros(edges.shape)
        best = np.argsort(-edges, axis=None, kind="stable")[:MOST_BETS]
        classes, inputs = np.unravel_index(best[edges.flat[best] > 0], edges.shape)
        if not len(classes):
            return weights

        gains, sizes, volatilities, members = [], [], [], []
        for own_class, place in zip(classes, inputs, strict=True):
            bets = offers[own_class].bets
            row = bets.rows[names[place]]
            gains.append(bets.gains[row] * offers[own_class].sides[place])
            sizes.append(bets.record.size[row])
            volatilities.append(bets.basket_volatility[row])
            members.append(bets.members)
        correlations = _correlations(np.array(gains))
        shrunk = (1 - CORRELATION_SHRINKAGE) * correlations + CORRELATION_SHRINKAGE * np.eye(len(gains))
        shares = one_sided_solution(shrunk, edges[classes, inputs], np.ones(len(gains)))

        # The account gives equal scores in n markets the risk of sqrt(n), however alike the markets are.
        scores = shares / np.sqrt(members)
        # One factor then makes the scores of all markets, taken together, the Sharpe ratios to expect.
        expected_gain = (members * scores * volatilities) @ edges[classes, inputs]
        squared_scores = shares @ (correlations * (classes[:, None] == classes)) @ shares
        weights[classes, inputs] = scores / sizes * expected_gain / squared_scores
        return weights

    def _net_edges(self, names: Sequence[str], offer: Offer, belief: float) -> Floats:
        """What each bet is expected to earn on its side after costs; 0 for one that has no record."""
        bets = offer.bets
        rows = rows_of(bets.rows, names)
        risk = bets.risk[rows]
        gross = bets.edges(names, belief * bets.believed[rows], self.doubt, self.chance)
        costs = offer.costs * sqrt(bets.year) / np.where(risk > 0, risk, 1.0)
        return np.where((risk > 0) & (offer.sides != 0), offer.sides * gross - costs, 0.0)


def _correlations(gains: Floats) -> Floats:
    """Of rows whose means are taken to be 0."""
    products = gains @ gains.T
    lengths = np.sqrt(np.diag(products))
    return np.asarray(products / np.outer(lengths, lengths))
