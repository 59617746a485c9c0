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
from ensemble.hierarchy.supervisor import Decision, Panel, Supervisor

INCUMBENT_BONUS = 1.25
"""How much better a newcomer must look to take the place of a component that the block already has."""
RANK_JITTER = 0.3
"""How far each block's lasting preferences may move a component's standing, so that blocks differ."""
WORTH_A_PLACE = 0.3
"""Past the fewest, a component needs this share of the best one's standing."""
CONTEXT_PLACES = 2
COMPARED_BARS = 500


class KnowledgeSupervisor(Supervisor):
    """Gives each block a few strong components that differ from one another."""

    fewest: Count = 4
    """Components that a block gets, where that many are valid and distinct."""
    most: Count = 10
    """Components that it gets at most: kernels degrade past 10 to 15 inputs."""
    duplicate: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The correlation at which a component counts as a copy of one already chosen."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if "fewest" in self.model_fields_set and self.fewest > self.most:
            raise ValueError(f"fewest ({self.fewest}) is above most ({self.most}). Lower it, or raise most")
        return self

    def judge(self, past: Past, panel: Panel) -> list[Decision]:
        if _has_lost_its_calls(panel):
            idle = [
                Decision(name, "benched", "context, with no valid call to go with it") for name in panel.names
            ]
            return [*idle, *_left_out({decision.name: decision for decision in idle}, [], panel)]
        # A calibrated block weighs the evidence itself, and being linear has no use for context.
        calibrated = bool(panel.learner and panel.learner.calibrated)
        standing = _standing(panel, with_taste=not calibrated)
        ranked = sorted(standing, key=standing.__getitem__, reverse=True)
        reserved = _reserved(ranked, panel, 0 if calibrated else CONTEXT_PLACES)
        floor = 0.0 if calibrated else WORTH_A_PLACE * standing[ranked[0]]
        decisions: dict[str, Decision] = {}
        chosen: dict[str, Floats] = {}
        for name, shape in _shapes(list(dict.fromkeys([*reserved, *ranked])), panel, batch=2 * self.most):
            weak = len(chosen) >= self.fewest and standing[name] < floor and name not in reserved
            if weak or len(chosen) == self.most:
                break
            score = panel.verdicts[name].score
            if twin := next(
                (other for other in chosen if abs(chosen[other] @ shape) >= self.duplicate), None
            ):
                decisions[name] = Decision(name, "benched", f"nearly a copy of {twin}", score)
            else:
                chosen[name] = shape
                why = (
                    reserved.get(name) or f"number {ranked.index(name) + 1} of {len(ranked)} valid candidates"
                )
                decisions[name] = Decision(name, "used", why, score)
        return [*decisions.values(), *_left_out(decisions, ranked, panel)]


def _has_lost_its_calls(panel: Panel) -> bool:
    """Whether only context is left, in a block where most candidates are calls. It would fit noise."""
    if any(panel.component(name).directional or panel.component(name).pinned for name in panel.names):
        return False
    candidates = panel.learner.components if panel.learner else ()
    return 2 * sum(panel.component(name).directional for name in candidates) >= max(len(candidates), 1)


def _standing(panel: Panel, with_taste: bool) -> dict[str, float]:
    standing = {
        name: panel.verdicts[name].weight * (_taste(panel.owner, name) if with_taste else 1.0)
        for name in panel.names
    }
    for name, before in panel.previous.items():
        if before.sign and name in standing:
            standing[name] *= INCUMBENT_BONUS
    return standing


@lru_cache(maxsize=100_000)
def _taste(block: str, component: str) -> float:
    return 1 + RANK_JITTER * (derive_seed(block, component) / 2**30 - 1)


def _reserved(ranked: list[str], panel: Panel, context_places: int) -> dict[str, str]:
    """Those that go first, each with the reason."""
    components = [(name, panel.component(name)) for name in ranked]
    pinned = {name: "pinned" for name, component in components if component.pinned}
    context = [name for name, component in components if not component.directional][:context_places]
    best = dict.fromkeys(ranked[:2], f"one of the best two of {len(ranked)} valid candidates")
    return pinned | best | dict.fromkeys(context, "context for the other inputs") | pinned


def _shapes(names: list[str], panel: Panel, batch: int) -> Iterator[tuple[str, Floats]]:
    """Recent outputs whose dot products are correlations. Most names are never reached."""
    for first in range(0, len(names), batch):
        values = panel.values(names[first : first + batch], COMPARED_BARS)
        known = ~np.isnan(values)
        means = np.where(known, values, 0.0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        centred = np.where(known, values - means[:, None], 0.0)
        lengths = np.linalg.norm(centred, axis=1)
        yield from zip(names[first:], centred / np.where(lengths > 0, lengths, 1.0)[:, None], strict=False)


def _left_out(decisions: dict[str, Decision], ranked: list[str], panel: Panel) -> Iterator[Decision]:
    """Those that the block has just lost, and the best that it passed over. The many others go unrecorded."""
    lost = [name for name, before in panel.previous.items() if before.sign and name not in decisions]
    for name in lost:
        if name in ranked:
            yield Decision(name, "benched", "displaced by stronger components", panel.verdicts[name].score)
        else:
            yield Decision(name, "benched", "no longer valid")
    if name := next((name for name in ranked if name not in decisions and name not in lost), ""):
        yield Decision(name, "benched", "the best of those too weak for a place", panel.verdicts[name].score)
