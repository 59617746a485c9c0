"""Supervised walk-forward ensembles of trading experts.

Names load on first use, so that `ensemble --help` and worker processes import only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ensemble.core.arrays import Floats as Floats
    from ensemble.core.catalog import certify as certify
    from ensemble.core.component import Component as Component
    from ensemble.core.errors import EnsembleError as EnsembleError
    from ensemble.core.errors import FitFailure as FitFailure
    from ensemble.core.errors import LookAheadError as LookAheadError
    from ensemble.core.errors import suggest as suggest
    from ensemble.core.jit import jit as jit
    from ensemble.core.markets import Market as Market
    from ensemble.core.markets import Markets as Markets
    from ensemble.core.past import Past as Past
    from ensemble.core.spec import Bars as Bars
    from ensemble.core.spec import Count as Count
    from ensemble.core.spec import Spec as Spec
    from ensemble.core.window import Window as Window
    from ensemble.data.readers import read_prices as read_prices
    from ensemble.evidence.random_entries import random_entries as random_entries
    from ensemble.hierarchy import Collaboration as Collaboration
    from ensemble.hierarchy import CollaborationSupervisor as CollaborationSupervisor
    from ensemble.hierarchy import ComponentSupervisor as ComponentSupervisor
    from ensemble.hierarchy import Decision as Decision
    from ensemble.hierarchy import KnowledgeSupervisor as KnowledgeSupervisor
    from ensemble.hierarchy import Panel as Panel
    from ensemble.hierarchy import RecordVote as RecordVote
    from ensemble.hierarchy import Supervisor as Supervisor
    from ensemble.hierarchy import TrainedVote as TrainedVote
    from ensemble.hierarchy import Vote as Vote
    from ensemble.learners import Learner as Learner
    from ensemble.report.explanation import explain as explain
    from ensemble.research.ablation import ablate as ablate
    from ensemble.research.comparison import compare as compare
    from ensemble.research.permutation import permute as permute
    from ensemble.research.scanning import scan as scan
    from ensemble.research.sweeping import sweep as sweep
    from ensemble.store.published import export as export
    from ensemble.study.result import Result as Result
    from ensemble.study.study import Study as Study

__version__ = "0.2.0"

_HOMES = {
    "core.arrays": ["Floats"],
    "core.catalog": ["certify"],
    "core.component": ["Component"],
    "core.errors": ["LookAheadError", "EnsembleError", "FitFailure", "suggest"],
    "core.jit": ["jit"],
    "core.markets": ["Market", "Markets"],
    "core.past": ["Past"],
    "core.spec": ["Bars", "Count", "Spec"],
    "core.window": ["Window"],
    "data.readers": ["read_prices"],
    "evidence.random_entries": ["random_entries"],
    "hierarchy": [
        "Collaboration",
        "CollaborationSupervisor",
        "ComponentSupervisor",
        "Decision",
        "KnowledgeSupervisor",
        "Panel",
        "RecordVote",
        "Supervisor",
        "TrainedVote",
        "Vote",
    ],
    "learners": ["Learner"],
    "report.explanation": ["explain"],
    "research.ablation": ["ablate"],
    "research.comparison": ["compare"],
    "research.permutation": ["permute"],
    "research.scanning": ["scan"],
    "research.sweeping": ["sweep"],
    "store.published": ["export"],
    "study.result": ["Result"],
    "study.study": ["Study"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ensemble' has no attribute {name!r}")
    return getattr(import_module(f"ensemble.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
