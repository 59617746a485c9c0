"""The two supervisors that judge by a record: which components are still valid, and which blocks to use.

Both ask what Sharpe ratio to expect from a series after costs, and judge all markets in one array.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.past import Past
from ensemble.hierarchy.decisions import BENCHED, INVERTED, USED, Decision, Decisions, Reason
from ensemble.hierarchy.estimates import Estimates, estimate_edges
from ensemble.hierarchy.supervisor import Candidates, Case, Supervisor

BELIEF = 0.3
"""The faint edge credited to a believed component."""
BLOCK_BELIEF = {True: 0.5, False: 0.1}
"""The same for a block, by whether it already shrinks its calls when evidence is weak."""
UNIVERSE_BELIEF = 1.0
"""And for a block of a universe, which one poor first year should not bench."""
COMPONENT_DEVIATION, BLOCK_DEVIATION = 0.2, 0.3
"""How far a faint edge may lie from what is believed."""
COMPONENT_CHANCE, BLOCK_CHANCE = 0.05, 0.1
"""The prior chance of a strong edge."""


class _Rule(NamedTuple):
    """One way to decide. A candidate goes by the first rule that applies to it."""

    code: str
    """That of its reason."""
    applies: Flags | bool
    status: int
    score: Floats | float
    weight: Floats | float


class EdgeSupervisor(Supervisor):
    """Decides on each candidate by its own expected edge, so all markets can be judged together."""

    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        """Judge each candidate alone. The score is the Sharpe ratio to expect from it after costs."""
        return list(self.judge_together([Case.of(past, candidates)]).values())

    @abstractmethod
    def judge_together(self, cases: Sequence[Case]) -> Decisions:
        """The decisions on all these markets' candidates at one refit, end to end."""


class ComponentSupervisor(EdgeSupervisor):
    """Uses, inverts or benches each component, by the Sharpe ratio to expect from it after costs.

    The expectation starts from a prior belief, and moves with up to fourteen years of the component's own
    record, and in a portfolio with the record of the same role in the other markets. A bet on an asset
    class goes by that class's basket alone. Context, such as a trend's strength, is always passed on.

    >>> ComponentSupervisor(hurdle=0.4, invert=False).settings()["hurdle"]
    0.4
    """

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.2
    """The expected Sharpe ratio that gets a component in. It stays until that has halved. In a portfolio it
    is the ratio of all markets together, were each to do as well as this one."""
    invert: bool = True
    """Whether to use the opposite of a component that is reliably wrong."""
    belief: Annotated[float, Field(ge=0, le=5)] = BELIEF
    """The Sharpe ratio in one market that a believed expert starts from: one that follows a stated
    relation, a slow trend, a breakout, carry, skew or the risk premium. Any other starts from 0."""
    after_costs: bool = True
    """Charge each component the costs of trading it alone. In a universe it is off: only blocks pay."""

    def judge_together(self, cases: Sequence[Case]) -> Decisions:
        """Use, invert or bench each component."""
        shown = [case.candidates for case in cases]
        components = [one.component(name) for one in shown for name in one.names]
        is_pinned = np.array([component.pinned for component in components], bool)
        is_context = np.array([not component.directional for component in components], bool)
        is_believed = np.array([one.is_believed(name) for one in shown for name in one.names], bool)
        estimates = estimate_edges(cases, self.belief * is_believed, COMPONENT_DEVIATION, COMPONENT_CHANCE)
        if not self.after_costs:
            estimates = estimates._replace(cost=np.zeros(len(components)))
        gross, is_unknown = estimates.gross, ~estimates.is_known
        net = np.abs(gross) - estimates.cost
        edge = np.copysign(np.maximum(net, 0.0), gross) + 0.0  # never -0.0
        is_untried = is_unknown.copy()
        is_untried[is_unknown] = [components[place].needs_fitting() for place in np.flatnonzero(is_unknown)]

        # A lower bar to stay than to enter keeps a borderline component from churning.
        before = _statuses_before(shown)
        is_staying = ((before == USED) & (gross > 0)) | ((before == INVERTED) & (gross < 0))
        hurdle = np.where(is_staying, self.hurdle / 2, self.hurdle) / estimates.diversification
        has_edge = np.abs(gross) >= hurdle  # Not where it is no number.
        size = np.abs(edge)
        rules = [
            _Rule("pinned", is_pinned, USED, edge, np.maximum(size, BELIEF)),
            _Rule("untried", is_untried, USED, np.nan, BELIEF),
            _Rule("silent", is_unknown, BENCHED, np.nan, 1.0),
            _Rule("context", is_context, USED, gross, np.abs(gross)),
            _Rule("too_little_edge", ~has_edge, BENCHED, edge, size),
            _Rule("too_costly", net < hurdle, BENCHED, edge, size),
            _Rule("passes", edge >= 0, USED, edge, size),
            _Rule("passes_in_reverse", self.invert, INVERTED, edge, size),
            _Rule("loses", True, BENCHED, edge, size),
        ]
        in_markets = "its record here and in the other markets" if shown[0].pool else "its record"
        records = [in_markets, "its record on this asset class"]
        sources = np.array([records, [f"prior belief and {record}" for record in records]], object)
        return _decided(shown, rules, estimates, sources[is_believed * 1, estimates.is_by_class * 1].tolist())


class CollaborationSupervisor(EdgeSupervisor):
    """Benches a block whose out-of-sample record after costs is poor, and readmits it when that recovers.

    A benched block is still trained in every window, so its record goes on and it can earn its way back.
    """

    hurdle: Annotated[float, Field(ge=0, le=5)] = 0.05
    """The expected Sharpe ratio that gets a benched block back in. It stays while that is above 0."""

    def judge_together(self, cases: Sequence[Case]) -> Decisions:
        """Keep or bench each block."""
        shown = [case.candidates for case in cases]
        beliefs = np.array([BLOCK_BELIEF[one.is_calibrated(name)] for one in shown for name in one.names])
        if shown[0].bets:
            beliefs[:] = UNIVERSE_BELIEF
        estimates = estimate_edges(cases, beliefs, BLOCK_DEVIATION, BLOCK_CHANCE)
        edge = estimates.gross - estimates.cost
        was_benched = _statuses_before(shown) == BENCHED
        hurdle = np.where(was_benched, self.hurdle / estimates.diversification, 0.0)
        rules = [
            _Rule("untried_block", ~estimates.is_known, USED, np.nan, 1.0),
            _Rule("readmitted", (edge > hurdle) & was_benched, USED, edge, edge),
            _Rule("kept", edge > hurdle, USED, edge, edge),
            _Rule("too_costly", estimates.gross > hurdle, BENCHED, edge, 1.0),
            _Rule("poor_record", True, BENCHED, edge, 1.0),
        ]
        others = " and the other markets" if shown[0].pool else ""
        sources = [f"{bars:,.0f} bars out of sample{others}" for bars in estimates.bars.tolist()]
        return _decided(shown, rules, estimates, sources)


def _statuses_before(shown: Sequence[Candidates]) -> Ints:
    """What the same supervisor made of each candidate in the last window."""
    statuses = []
    for candidates in shown:
        previous = candidates.previous
        by_column = previous if isinstance(previous, Decisions) else Decisions.of(previous.values())
        statuses.append(by_column.statuses_of(candidates.names))
    return np.concatenate(statuses)


def _decided(
    shown: Sequence[Candidates], rules: list[_Rule], estimates: Estimates, sources: list[str]
) -> Decisions:
    """Each candidate by its rule. `sources` say in words what each one's estimate rests on."""
    names = list(chain.from_iterable(candidates.names for candidates in shown))
    applies = [np.broadcast_to(rule.applies, len(names)) for rule in rules]
    scores = np.select(applies, [rule.score for rule in rules])
    weights = np.select(applies, [rule.weight for rule in rules])
    own_rules = np.argmax(applies, axis=0)
    statuses = np.array([rule.status for rule in rules], np.int8)[own_rules]
    codes = np.array([rule.code for rule in rules], object)[own_rules]

    is_too_costly = codes == "too_costly"
    ratios = np.where(is_too_costly, estimates.gross, np.nan_to_num(scores))
    costs = np.where(is_too_costly, estimates.cost, 0.0)
    sizes, costs = np.round([np.abs(ratios), costs], 2).tolist()
    reasons = list(map(_reason, codes, (ratios < 0).tolist(), sizes, costs, sources))
    return Decisions(names, statuses, reasons, scores, weights)


@lru_cache(maxsize=20_000)
def _reason(code: str, is_negative: bool, size: float, cost: float, source: str) -> Reason:
    """With figures of two decimals, a wide study's many decisions share a few thousand sentences."""
    return Reason.of(code, ratio=-size if is_negative else size, cost=cost, source=source)
