"""The Sharpe ratio to expect of each candidate, in all markets at once. `learners.edges` has the formulas."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from ensemble.core.arrays import Flags, Floats, rows_of
from ensemble.core.component import Component
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.pool import Pool, Pooled
from ensemble.hierarchy.supervisor import SHORTEST_RECORD, Candidates, Case
from ensemble.learners import ClassWeighted
from ensemble.learners.class_bets import STRONG_CHANCE, ClassBets
from ensemble.learners.edges import Record, expected_edges, posterior_edges, record_of, running_costs

BET_DEVIATION = 1.0
"""How far the edge of a bet on a whole universe may lie from what is believed. Breadth allows high ratios."""


class Estimates(NamedTuple):
    """What following each series is expected to earn, as Sharpe ratios. The cases' series lie end to end."""

    gross: Floats
    """Before costs; negative if its opposite is the one that earns."""
    cost: Floats
    """What its turnover costs, whichever way round it is followed."""
    bars: Floats
    """The length of its record in its market."""
    is_known: Flags
    """Whether there is any record to judge by, there or in the pool."""
    diversification: Floats
    """What a market's edge is multiplied by when all markets follow the series: 1 for one market."""
    is_by_class: Flags
    """Whether it is judged on the basket of its market's class."""


def estimate_edges(cases: Sequence[Case], beliefs: Floats, deviation: float, chance: float) -> Estimates:
    """The edge of each candidate, from a prior, the pool if there is one, and its own record.

    The cases are those of one refit. `beliefs` and `deviation` are the prior of a faint edge, and `chance`
    that of a strong one.
    """
    shown = [case.candidates for case in cases]
    candidates = shown[0]
    if candidates.bets:
        return _of_bets(candidates.bets.of(candidates.names), cases[0].year, beliefs)
    record, costs = _own_records(cases)
    is_known = record.bars >= SHORTEST_RECORD
    if not candidates.pool:
        edges = expected_edges(record, beliefs, deviation, chance)
        return Estimates(edges, costs, record.bars, is_known, np.ones(len(edges)), np.zeros(len(edges), bool))

    counts = [len(one.names) for one in shown]
    pools = Pooled.joined([cast(Pool, one.pool).of(one.names) for one in shown])
    # A young market goes by the others' records. In an older one, a series that is still silent stays so.
    year = np.repeat([case.year for case in cases], counts)
    is_young = np.repeat([len(case.returns) for case in cases], counts) <= 2 * year
    is_known |= is_young & (pools.others.years * year >= SHORTEST_RECORD)

    stands_alone = np.concatenate([_bets_on_classes(one) for one in shown])
    priors, deviations = pools.prior(beliefs)
    priors[stands_alone] = beliefs[stands_alone]
    deviations[stands_alone] = deviation
    # Among many markets some will look strong by luck, so the chance is shared among them.
    edges = expected_edges(record, priors, deviations, chance / max(candidates.pool.markets, 1))
    estimates = Estimates(
        edges, costs, record.bars, is_known, np.sqrt(pools.breadth), np.zeros_like(is_known)
    )
    _judge_on_baskets(estimates, shown, stands_alone, beliefs, deviation)
    return estimates


def _own_records(cases: Sequence[Case]) -> tuple[Record, Floats]:
    """Each series' record in its own market, and what costs take from it."""
    records, costs = [], []
    for case in cases:
        outputs = case.candidates.values(case.candidates.names)
        record = record_of(outputs, case.returns, year=case.year, timing=not case.candidates.pool)
        records.append(record)
        costs.append(running_costs(outputs, record, case.costs, case.year))
    return Record.joined(records), np.concatenate(costs)


def _bets_on_classes(candidates: Candidates) -> Flags:
    """The parts that bet on each class apart, and owe nothing to any other class's record."""
    parts = map(candidates.parts.get, candidates.names)
    flags = [
        part.by_class if isinstance(part, Component) else isinstance(part, ClassWeighted) for part in parts
    ]
    return np.array(flags, bool)


def _judge_on_baskets(
    estimates: Estimates, shown: Sequence[Candidates], is_bet: Flags, beliefs: Floats, deviation: float
) -> None:
    """Where a class's basket has a record of a bet, put that in place of the market's own."""
    places: dict[ClassBets, list[int]] = {}
    names: list[str] = []
    for candidates in shown:
        if candidates.class_bets:
            own = len(names) + np.flatnonzero(is_bet[len(names) : len(names) + len(candidates.names)])
            places.setdefault(candidates.class_bets, []).extend(own.tolist())
        names += candidates.names
    for bets, in_class in places.items():
        own_names = [names[place] for place in in_class]
        rows = rows_of(bets.rows, own_names)
        volatility = bets.basket_volatility[rows]
        edges = bets.edges(own_names, beliefs[in_class], deviation, STRONG_CHANCE)
        estimates.gross[in_class] = edges * volatility
        estimates.diversification[in_class] = np.sqrt(bets.classes / volatility**2)
        estimates.is_known[in_class] &= bets.record.bars[rows] >= SHORTEST_RECORD
        estimates.is_by_class[in_class] = True


def _of_bets(bets: Bets, year: float, beliefs: Floats) -> Estimates:
    """In a universe, each series is one bet on all members."""
    record = bets.record(year)
    edges = posterior_edges(beliefs, BET_DEVIATION, record.gains.sum(axis=0), record.years.sum(axis=0))
    is_known = record.bars >= SHORTEST_RECORD
    costs = bets.yearly_costs(year)
    return Estimates(edges, costs, record.bars, is_known, np.ones(len(edges)), np.zeros(len(edges), bool))
