"""Knowledge blocks, collaboration blocks, the meta-goal and the three supervisors."""

from ensemble.core.catalog import certify
from ensemble.hierarchy.collaboration import Collaboration, MetaGoal, RecordVote, TrainedVote, Vote
from ensemble.hierarchy.decisions import Decision
from ensemble.hierarchy.edge_supervisors import CollaborationSupervisor, ComponentSupervisor
from ensemble.hierarchy.knowledge_supervisor import KnowledgeSupervisor
from ensemble.hierarchy.supervisor import Candidates, Supervisor, Unsupervised

__all__ = [
    "Candidates",
    "Collaboration",
    "CollaborationSupervisor",
    "ComponentSupervisor",
    "Decision",
    "KnowledgeSupervisor",
    "MetaGoal",
    "RecordVote",
    "Supervisor",
    "TrainedVote",
    "Vote",
]
certify(Unsupervised, *(globals()[name] for name in __all__))
