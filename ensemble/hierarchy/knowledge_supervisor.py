"""Which of the valid components each block learns from."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ensemble.core.arrays import Floats
from ensemble.core.past import Past
from ensemble.core.seeds import derive_seed
from ensemble.core.spec import Count
from ensemble.hierarchy.decisions import Decision, Reason
from ensemble.hierarchy.supervisor import Candidates, Supervisor

INCUMBENT_BONUS = 1.25
"""How much better a newcomer must look to take the place of a component that the block already has."""
RANK_JITTER = 0.3
"""A fixed random jitter on each block's ranking, so that blocks with the same candidates differ."""
WORTH_A_PLACE = 0.3
"""Past the fewest, a component needs this share of the best one's rank score."""
CONTEXT_PLACES = 2
"""Places kept for context, which has no record to be ranked by."""
COMPARED_BARS = 500
"""The latest bars on which candidates are compared, to find copies."""


class KnowledgeSupervisor(Supervisor):
    """Gives each block a few strong components that differ from one another.

    A candidate's rank score is the weight that the component supervisor gave it, times a fixed random jitter
    of up to 30% for each block, times 1.25 if the block already has it. Pinned components, the best two and
    two that give context go first. The rest follow by rank, while they score 30% of the best.

    >>> KnowledgeSupervisor(most=6, duplicate=0.8).fewest
    4
    """

    fewest: Count = 4
    """Components that a block gets, where that many are valid and distinct."""
    most: Count = 10
    """Components that it gets at most: on one market's bars, kernels degrade past 10 to 15 inputs."""
    most_pooled: Count = 30
    """The same for a pooled block, which has many times the rows."""
    duplicate: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The correlation at which a component counts as a copy of one already chosen."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if "fewest" in self.model_fields_set and self.fewest > self.most:
            raise ValueError(f"fewest ({self.fewest}) is above most ({self.most}). Lower it, or raise most")
        return self

    def judge(self, past: Past, candidates: Candidates) -> list[Decision]:
        """Take the reserved candidates and then the best, passing over copies, until the block is full."""
        if _has_only_context_left(candidates):
            idle = {name: Decision(name, "benched", Reason.of("context_alone")) for name in candidates.names}
            return [*idle.values(), *_left_out(idle, [], candidates)]
        # A calibrated block weighs the evidence itself, and being linear has no use for context.
        calibrated = bool(candidates.learner and candidates.learner.calibrated)
        pooled = bool(candidates.learner and candidates.learner.pooled)
        scores = _rank_scores(candidates, jitter=not calibrated)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        reserved = _reserved(ranked, candidates, 0 if calibrated else CONTEXT_PLACES)
        floor = 0.0 if calibrated or pooled else WORTH_A_PLACE * scores[ranked[0]]
        most = self.most_pooled if pooled else self.most

        decisions: dict[str, Decision] = {}
        chosen: dict[str, Floats] = {}
        for name, shape in _shapes(list(dict.fromkeys([*reserved, *ranked])), candidates, 2 * most, pooled):
            is_weak = len(chosen) >= self.fewest and scores[name] < floor and name not in reserved
            if is_weak or len(chosen) == most:
                break
            score = candidates.verdicts[name].score
            originals = (other for other in chosen if abs(chosen[other] @ shape) >= self.duplicate)
            if original := next(originals, None):
                decisions[name] = Decision(name, "benched", Reason.of("duplicate", original=original), score)
                continue
            chosen[name] = shape
            code, rank = reserved.get(name, "ranked"), ranked.index(name) + 1
            reason = Reason.of(code, rank=rank, candidates=len(ranked))
            decisions[name] = Decision(name, "used", reason, score)
        return [*decisions.values(), *_left_out(decisions, ranked, candidates)]


def _has_only_context_left(candidates: Candidates) -> bool:
    """Whether only context is left, in a block where most candidates are forecasts. It would fit noise."""
    valid = map(candidates.component, candidates.names)
    if any(component.directional or component.pinned for component in valid):
        return False
    listed = candidates.learner.components if candidates.learner else ()
    return 2 * sum(candidates.component(name).directional for name in listed) >= max(len(listed), 1)


def _rank_scores(candidates: Candidates, jitter: bool) -> dict[str, float]:
    scores = {name: candidates.verdicts[name].weight for name in candidates.names}
    if jitter:
        scores = {name: score * _jitter(candidates.owner, name) for name, score in scores.items()}
    for name, before in candidates.previous.items():
        if before.sign and name in scores:
            scores[name] *= INCUMBENT_BONUS
    return scores


@lru_cache(maxsize=100_000)
def _jitter(block: str, component: str) -> float:
    return 1 + RANK_JITTER * (derive_seed(block, component) / 2**30 - 1)


def _reserved(ranked: list[str], candidates: Candidates, context_places: int) -> dict[str, str]:
    """Those that go first, each with the code of its reason."""
    pinned = {name: "pinned_input" for name in ranked if candidates.component(name).pinned}
    context = [name for name in ranked if not candidates.component(name).directional][:context_places]
    others = dict.fromkeys(ranked[:2], "best_two") | dict.fromkeys(context, "context_input")
    return pinned | {name: code for name, code in others.items() if name not in pinned}


def _shapes(
    names: list[str], candidates: Candidates, batch: int, pooled: bool
) -> Iterator[tuple[str, Floats]]:
    """Recent outputs whose dot products are correlations. Most names are never reached."""
    for first in range(0, len(names), batch):
        values = candidates.values(names[first : first + batch], None if pooled else COMPARED_BARS)
        known = ~np.isnan(values)
        means = np.where(known, values, 0.0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        centred = np.where(known, values - means[:, None], 0.0)
        lengths = np.linalg.norm(centred, axis=1)
        yield from zip(names[first:], centred / np.where(lengths > 0, lengths, 1.0)[:, None], strict=False)


def _left_out(
    decisions: dict[str, Decision], ranked: list[str], candidates: Candidates
) -> Iterator[Decision]:
    """Those that the block has just lost, and the best that it passed over. The many others go unrecorded."""
    lost = [name for name, before in candidates.previous.items() if before.sign and name not in decisions]
    for name in lost:
        if name in ranked:
            yield Decision(name, "benched", Reason.of("displaced"), candidates.verdicts[name].score)
        else:
            yield Decision(name, "benched", Reason.of("no_longer_valid"))
    if name := next((name for name in ranked if name not in decisions and name not in lost), ""):
        yield Decision(name, "benched", Reason.of("runner_up"), candidates.verdicts[name].score)
