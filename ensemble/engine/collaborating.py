"""The third stage: a supervisor judges the blocks, and each collaboration combines those it kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError, blame
from ensemble.core.past import Past
from ensemble.core.seeds import seeded_for
from ensemble.core.window import Window
from ensemble.engine.decision_log import failed
from ensemble.engine.knowledge import BlockFits, training_task
from ensemble.engine.track import PooledEvidence, Track
from ensemble.hierarchy.block import Fit, refuse_peeking
from ensemble.hierarchy.collaboration import Collaboration, RecordVote, TrainedVote, in_order
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.supervisor import Candidates, Decision, Reason
from ensemble.learners import Context
from ensemble.runtime.runner import Runner
from ensemble.runtime.tasks import Task

TRIAL_ROWS = 64
"""Rows on which a vote of the user's is checked for look-ahead."""


class Collaborating:
    """Is shown the blocks one refit at a time, so that it never holds a later window's outputs.

    A `TrainedVote` is a task like any block's fit. Nothing in a later refit depends on it, so all of them are
    put off until `finish`.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        self.tracks = tracks
        self._evidence = PooledEvidence(tracks, lambda track: (track.rows, track.record))
        self._to_train: list[tuple[Track, Window, str, dict[str, float]]] = []

    def step(self, number: int, fits: BlockFits) -> None:
        """Judge each market's blocks, and hold its votes, which are cheap."""
        for track, pool in zip(self.tracks, self._evidence.at(number), strict=True):
            if window := track.history.windows.get(number):
                self._step(track, window, fits[track.history.name], pool)

    @property
    def is_waiting(self) -> bool:
        """Whether any vote is still to be trained."""
        return bool(self._to_train)

    def finish(self, runner: Runner) -> None:
        """Train the collaborations that learn."""
        done = runner.run(_training_task(*order) for order in self._to_train)
        for track, window, name, _ in self._to_train:
            _enter(track, name, window, done[track.history.name, name, window.number])

    def _step(self, track: Track, window: Window, fits: Mapping[str, Fit], pool: Pool | None) -> None:
        past = track.history.remembered(window)
        record = track.record[:, window.start - len(past.returns) : window.start]
        record.flags.writeable = False
        panel = Candidates(list(fits), past.returns.index, record, track.rows, track.plan.blocks, pool=pool)
        failures = {name: fit.failure for name, fit in fits.items() if fit.failure}
        verdicts = track.log.consult("collaboration", past, panel, failures)
        for name, fit in fits.items():
            track.enter(name, window, fit)
        for name, collaboration in track.plan.collaborations.items():
            names = [block for block in collaboration.blocks if block in verdicts and verdicts[block].sign]
            kept = replace(panel, names=names, verdicts=verdicts, owner=name)
            self._vote_or_defer(
                track, window, replace(past, seed=track.history.seed(name, window.number)), kept
            )

    def _vote_or_defer(self, track: Track, window: Window, past: Past, panel: Candidates) -> None:
        """Hold the vote of the panel's owner, or put it down for training."""
        name, collaboration = panel.owner, track.plan.collaborations[panel.owner]
        signs = {block: float(panel.verdicts[block].sign) for block in panel.names}
        if not signs:
            why = "none of its blocks is in use, so it stays flat"
            flat = Fit.failed(why, track.history.kept(window), window.stop - window.start)
            _enter(track, name, window, flat)
            return
        if isinstance(collaboration, TrainedVote):
            has_opinion = ~np.isnan(panel.values(panel.names)).all(axis=0)
            bars, needed = int(has_opinion.sum()), collaboration.shortest_record
            if bars >= needed:
                self._to_train.append((track, window, name, signs))
                return
            reason = Reason.of("short_record", bars=bars, needed=needed)
            track.log.note(window.number, Decision(name, "used", reason))
        fits = [track.fits[block][window.number] for block in signs]
        with blame(f"collaboration '{name}', window {window.number}"), seeded_for(collaboration, past.seed):
            track.enter(name, window, _vote(collaboration, past, panel, signs, fits))
        if window.number == 0 and isinstance(collaboration, RecordVote) and not panel.pool:
            track.log.note(0, Decision(name, "used", Reason.of("equal_vote")))


def _enter(track: Track, name: str, window: Window, fit: Fit) -> None:
    track.enter(name, window, fit)
    if fit.failure:
        track.log.note(window.number, failed(name, fit.failure))


def _training_task(track: Track, window: Window, name: str, signs: dict[str, float]) -> Task:
    vote = track.plan.collaborations[name]
    assert isinstance(vote, TrainedVote)
    first = track.history.first_training_bar(vote.learner, window)
    inputs = track.record[[track.rows[block] for block in signs], first : window.stop].T
    # Each block was trained to be right, so its sign is believed.
    context = Context(believed=(True,) * len(signs), candidates=len(signs))
    learner = vote.learner.sized(track.history.markets.bars_per_year).within(context)
    return training_task(track.history, window, name, learner, inputs, signs)


def _vote(
    collaboration: Collaboration, past: Past, panel: Candidates, signs: dict[str, float], fits: list[Fit]
) -> Fit:
    given = collaboration.weights(past, panel)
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
        # In-sample outputs make the trial batch, since the first window has no others.
        trial = np.array([block.training[-TRIAL_ROWS:] for block in fits], dtype=float).T
        refuse_peeking(collaboration, combine, np.nan_to_num(trial))
    return combined(fits, combine, inputs=dict(zip(signs, (turns * shares).tolist(), strict=True)))


def combined(fits: list[Fit], combine: Callable[[Floats], Floats], inputs: dict[str, float]) -> Fit:
    """The same rule applied to the parts' test, training and validation outputs."""
    samples = [np.concatenate([fit.test, fit.training, fit.validation], dtype=float) for fit in fits]
    outputs, bars = combine(np.array(samples).T).clip(-1, 1), len(fits[0].test)
    training, validation = outputs[bars:].astype(np.float32).reshape(2, -1)
    return Fit(outputs[:bars].copy(), training, validation, inputs)
