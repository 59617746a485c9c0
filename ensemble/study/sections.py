"""The sections of a study, declared."""

from pathlib import Path
from typing import Any

from pydantic import Field

from ensemble.core.spec import Bars, Spec
from ensemble.core.window import WalkForward
from ensemble.hierarchy import CollaborationSupervisor, ComponentSupervisor, KnowledgeSupervisor, Supervisor
from ensemble.hierarchy.meta_goal import MetaGoal
from ensemble.trading.execution import Execution, Listing

SUPERVISORS: dict[str, type[Supervisor]] = {
    "component": ComponentSupervisor,
    "knowledge": KnowledgeSupervisor,
    "collaboration": CollaborationSupervisor,
}


class MarketEntry(Listing):
    """A market's prices, how it relates to the traded market, and any trading costs of its own."""


class Target(Spec):
    """What the blocks learn to predict."""

    horizon: Bars = 1
    """Bars over which the label is earned, from the fill on."""


class Sections(Spec):
    """A study. Only `markets` and `trade` are needed: a section left out takes its standard value."""

    plugins: tuple[Path, ...] = ()
    """Python files whose classes the study may name as a `type`. They are run, so trust them."""
    markets: dict[str, MarketEntry] = Field(default_factory=dict)
    """Each market's name, with its file or its settings."""
    trade: tuple[str, ...] = ()
    """The market to trade, or a list of them for a portfolio."""
    seed: int = Field(default=0, ge=0)
    """Every random choice derives from it."""
    walk_forward: WalkForward = WalkForward()
    """The windows."""
    target: Target = Target()
    """The label."""
    execution: Execution = Execution()
    """Fills, costs, sizing and stops."""
    components: dict[str, Any] | None = None
    """The experts by name. A list in place of a parameter makes a variant of each value."""
    knowledge: dict[str, Any] | None = None
    """The knowledge blocks by name: each a learner, with its candidate components."""
    collaboration: dict[str, Any] | None = None
    """The collaboration blocks by name."""
    meta_goal: MetaGoal = MetaGoal()
    """Which collaborations make the score, and the signal levels."""
    supervisors: dict[str, Any] | bool = True
    """Settings for `component`, `knowledge` and `collaboration`. Each, or the whole, may be false."""
