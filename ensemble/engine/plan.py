"""One traded market's hierarchy, with every name resolved: all that the engine needs to walk it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ensemble.core.component import Component
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Markets, Relation
from ensemble.core.window import DAILY_YEAR, WalkForward, pace
from ensemble.data.baskets import Baskets
from ensemble.hierarchy.collaboration import Collaboration
from ensemble.hierarchy.meta_goal import MetaGoal
from ensemble.hierarchy.supervisor import Supervisor
from ensemble.learners import Learner
from ensemble.trading.execution import Execution

META_GOAL = "meta_goal"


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
    """How the other traded markets are said to lead this one, where that was stated."""
    has_standard_components: bool = False
    """Whether its families are those of the standard study, and so no choice of the user's."""

    @cached_property
    def roles(self) -> dict[str, Role]:
        """Each component's role, by its name."""
        roles = {}
        for name, component in self.components.items():
            parameters = component.settings()
            market = parameters.pop("market", None)
            roles[name] = Role(self.families.get(name, name), market, parameters)
        return roles

    @property
    def is_pooled(self) -> bool:
        """Whether any block learns from all traded markets."""
        return any(block.pooled for block in self.blocks.values())

    @property
    def is_trained(self) -> bool:
        """Whether anything is fitted. If not, the components are traded from their first valid bar."""
        return bool(self.blocks) or any(component.needs_fitting() for component in self.components.values())

    def with_baskets(self, markets: Markets) -> Markets:
        """The markets as its components see them: in a portfolio, with its `peers` and `partners`."""
        return Baskets(markets, self.relations).added() if markets.view else markets

    def horizon_of(self, learner: Learner | None) -> int:
        """The bars that this block's labels span."""
        return learner.horizon if learner and isinstance(learner.horizon, int) else self.horizon

    def sized(self, bars_per_year: float) -> "Plan":
        """With the windows' sizes, where they were left out, chosen to suit the bars."""
        return replace(self, walk_forward=self.walk_forward.sized(bars_per_year, self.is_pooled))

    def warm_up(self, bars_per_year: float) -> int:
        """The bars of its own that a market needs before it trades. In a pool, it learns from the others."""
        train = self.walk_forward.sized(bars_per_year).train if self.is_trained else 0
        return min(train, round(DAILY_YEAR * pace(bars_per_year))) if self.is_pooled else train

    def require_bars(self, bars: int, bars_per_year: float) -> None:
        """Refuse a market that is too short to decide on any bar."""
        if bars <= (needed := self.warm_up(bars_per_year)):
            raise too_few_bars(needed, bars)


def too_few_bars(needed: int, bars: int) -> EnsembleError:
    """The error for a history that ends before the first window."""
    return EnsembleError(
        f"the study needs at least {needed + 1} bars ({needed} to train on and one to decide on), but there "
        f"are {bars}. Use a longer file, or lower walk_forward.train."
    )
