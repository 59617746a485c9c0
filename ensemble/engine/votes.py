"""Holding a vote: its weights in each track, and the blocks' outputs combined by them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.seeds import seeded_for
from ensemble.engine.track import Track
from ensemble.hierarchy.block import Fit, refuse_peeking
from ensemble.hierarchy.collaboration import Collaboration, RecordVote, in_order
from ensemble.hierarchy.supervisor import Candidates, Case

TRIAL_ROWS = 64
"""Rows on which a vote of the user's is checked for look-ahead."""


def hold_votes(name: str, cases: Mapping[Track, Case]) -> list[Fit]:
    """This collaboration's vote in each track at one refit, on the blocks that are its candidates there."""
    collaborations = [track.plan.collaborations[name] for track in cases]
    # A subclass may draw random numbers as it combines, and so needs its seed even with the same weights.
    if collaborations and type(collaborations[0]) is RecordVote:
        weights = collaborations[0].weights_together(list(cases.values()))
        return list(map(_vote, collaborations, cases, cases.values(), weights))
    votes = []
    for collaboration, (track, case) in zip(collaborations, cases.items(), strict=True):
        past, candidates = case.in_full(track.seed(name, case.window))
        with seeded_for(collaboration, past.seed):
            votes.append(_vote(collaboration, track, case, collaboration.weights(past, candidates)))
    return votes


def signs_of(candidates: Candidates) -> dict[str, float]:
    """How the collaboration supervisor turned each block."""
    return {block: float(candidates.verdicts[block].sign) for block in candidates.names}


def _vote(collaboration: Collaboration, track: Track, case: Case, given: Mapping[str, float]) -> Fit:
    signs = signs_of(case.candidates)
    fits = [track.fits[block][case.window] for block in signs]
    if not hasattr(given, "items"):
        raise EnsembleError(
            f"weights must return a weight for each block's name, not {type(given).__name__}."
        )
    weights = {name: float(weight) for name, weight in given.items()}
    if not np.isfinite(list(weights.values())).all():
        raise EnsembleError(f"its weights must be numbers, but are {weights}.")
    turns, shares = np.array(list(signs.values())), in_order(weights, signs)

    def combine(outputs: Floats) -> Floats:
        if type(collaboration).combine is Collaboration.combine:  # A frame would cost more than the vote.
            return collaboration.weighted_sum(outputs * turns, shares)
        turned = pd.DataFrame(outputs * turns, columns=pd.Index(list(signs), dtype=object))
        votes = np.asarray(collaboration.combine(turned, weights), dtype=float).ravel()
        if len(votes) != len(outputs):
            raise EnsembleError(
                f"combine must return one value for each of the {len(outputs)} rows, not {len(votes)}."
            )
        return votes

    if not collaboration.is_certified():
        # In-sample outputs make up the trial batch, since a window may have only one bar so far.
        trial = np.array([np.append(block.training, block.test)[-TRIAL_ROWS:] for block in fits]).T
        refuse_peeking(collaboration, combine, np.nan_to_num(trial))
    vote = combined(fits, combine, inputs=dict(zip(signs, (turns * shares).tolist(), strict=True)))
    return replace(vote, test=vote.test.astype(track.plan.precision, copy=False))


def combined(
    fits: list[Fit], combine: Callable[[Floats], Floats], inputs: dict[str, float], limit: float = 1.0
) -> Fit:
    """The same rule applied to the parts' test, training and validation outputs, and clipped at `limit`."""
    samples = [np.concatenate([fit.test, fit.training, fit.validation], dtype=float) for fit in fits]
    outputs, bars = combine(np.array(samples).T).clip(-limit, limit), len(fits[0].test)
    training, validation = outputs[bars:].astype(np.float32).reshape(2, -1)
    return Fit(outputs[:bars].copy(), training, validation, inputs)
