"""One traded market's hierarchy, with every name resolved: all that the engine needs to walk it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ensemble.core.component import Component
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Relation
from ensemble.core.window import DAILY_YEAR, WalkForward, pace
from ensemble.hierarchy.collaboration import Collaboration, MetaGoal
from ensemble.hierarchy.supervisor import Supervisor
from ensemble.learners import Learner
from ensemble.trading.execution import Execution

META_GOAL = "meta_goal"

Relative = Literal["excess", "rank"]


class Role(NamedTuple):
    """What a component does, apart from what it is called. A role has one name in all markets."""

    family: str
    """The name that it was declared under."""
    market: str | None
    """The related market or the basket that it reads."""
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    """Each block's `components`, each collaboration's `blocks` and the meta-goal list exact names."""

    components: Mapping[str, Component]
    blocks: Mapping[str, Learner]
    collaborations: Mapping[str, Collaboration]
    meta_goal: MetaGoal
    supervisors: Mapping[str, Supervisor]
    walk_forward: WalkForward
    horizon: int
    execution: Execution
    seed: int
    families: Mapping[str, str] = field(default_factory=dict)
    """Each component's family."""
    relations: Mapping[str, Relation] = field(default_factory=dict)
    """How other traded markets and the classes are said to lead this one, where that was stated."""
    has_standard_components: bool = False
    """Whether its families are those of the standard study, and so no choice of the user's."""
    extras: tuple[str, ...] = ()
    """The families that `extra_components` added."""
    is_universe: bool = False
    """Whether the markets are a universe to choose from. The supervisors then judge once for all of them."""
    relative: Relative | None = None
    """How the labels are measured against that date's other members, if they are."""
    is_assessed: bool = True
    """Whether components are probed, and fits keep their in-sample outputs and details. A permutation or a
    rival follows the study's own walk, and needs only the scores."""

    @cached_property
    def roles(self) -> dict[str, Role]:
        """Each component's role, by its name."""
        roles = {}
        for name, component in self.components.items():
            parameters = component.settings()
            market = parameters.pop("market", None)
            roles[name] = Role(self.families.get(name, name), market, parameters)
        return roles

    @cached_property
    def fitted_components(self) -> list[str]:
        """The components that are fitted anew in every window."""
        return [name for name, component in self.components.items() if component.needs_fitting()]

    @cached_property
    def is_pooled(self) -> bool:
        """Whether any block learns from all traded markets."""
        return any(block.pooled for block in self.blocks.values())

    @property
    def precision(self) -> type[np.floating[Any]]:
        """That in which outputs are kept. Pooled blocks learn from inputs in single precision anyway."""
        return np.float32 if self.is_pooled else np.float64

    @property
    def is_trained(self) -> bool:
        """Whether anything is fitted. If not, the components are traded from their first valid bar."""
        return bool(self.blocks or self.fitted_components)

    def horizon_of(self, learner: Learner | None) -> int:
        """The bars that this block's labels span; the study's for None."""
        return learner.horizon if learner and isinstance(learner.horizon, int) else self.horizon

    def sized(self, bars_per_year: float) -> "Plan":
        """With the windows, horizons and refit intervals that are left to the bars chosen to suit them."""
        blocks = {name: block.sized(bars_per_year) for name, block in self.blocks.items()}
        walk_forward = self.walk_forward.sized(bars_per_year, self.is_pooled)
        return replace(self, blocks=blocks, walk_forward=walk_forward)

    def warm_up(self, bars_per_year: float) -> int:
        """The bars of its own that a market needs before it trades. In a pool, it learns from the others."""
        if not self.is_trained:
            return 0
        train = self.walk_forward.sized(bars_per_year).train
        if not self.is_pooled:
            return train
        year = round(DAILY_YEAR * pace(bars_per_year))
        return min(train, max(year, self.settling_bars(bars_per_year)))

    def settling_bars(self, bars_per_year: float) -> int:
        """The intraday bars on which those in a day are counted. Until then, later ones could change that."""
        return self.walk_forward.train if pace(bars_per_year) > 1 else 0

    def require_bars(self, bars: int, bars_per_year: float) -> None:
        """Refuse a market that is too short to decide on any bar."""
        needed = self.warm_up(bars_per_year)
        if bars > needed:
            return
        if self.is_pooled:
            raise EnsembleError(
                f"a market needs more than {needed} bars to warm its experts up, but this one has {bars}. "
                "Use a longer file."
            )
        raise too_few_bars(needed, bars)


def too_few_bars(needed: int, bars: int) -> EnsembleError:
    """The error for a history that ends before the first window."""
    return EnsembleError(
        f"the study needs at least {needed + 1} bars ({needed} to train on and one to decide on), but there "
        f"are {bars}. Use a longer file, or lower walk_forward.train."
    )
