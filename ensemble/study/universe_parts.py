"""What a universe asks of a study's parts: whatever is trained learns from all members together."""

from collections.abc import Mapping
from typing import Any

from ensemble.hierarchy.collaboration import Collaboration, TrainedVote
from ensemble.learners import Learner
from ensemble.study.errors import ErrorCollector


def as_pooled(entry: Any) -> Any:
    """A block's entry or object, pooled unless it says otherwise."""
    if isinstance(entry, Mapping):
        return {"pooled": True, **entry}
    if isinstance(entry, Learner) and "pooled" not in entry.model_fields_set:
        return entry.model_copy(update={"pooled": True})
    return entry


def refuse_unpooled(
    blocks: Mapping[str, Learner | None], votes: Mapping[str, Collaboration | None], errors: ErrorCollector
) -> None:
    """Refuse each part that would be trained on one market alone."""
    for name, block in blocks.items():
        if block and not block.pooled:
            errors.refuse(
                ("knowledge", name), "a universe's blocks learn from all its members. Remove `pooled`."
            )
    for name, vote in votes.items():
        if isinstance(vote, TrainedVote):
            problem = "TrainedVote learns from one market alone. In a universe, use RecordVote."
            errors.refuse(("collaboration", name), problem)
