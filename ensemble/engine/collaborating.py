"""The third stage: a supervisor judges the blocks, and each collaboration combines those it kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.errors import EnsembleError, blame
from ensemble.core.past import Past
from ensemble.core.seeds import seeded_for
from ensemble.core.window import Window
from ensemble.engine.decision_log import consult_together, failed
from ensemble.engine.evidence import SharedEvidence
from ensemble.engine.knowledge import BlockFits
from ensemble.engine.outputs import Outputs
from ensemble.engine.track import MarketTrack, Track
from ensemble.engine.training import market_task
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.block import Fit, refuse_peeking
from ensemble.hierarchy.collaboration import Collaboration, RecordVote, TrainedVote, in_order
from ensemble.hierarchy.decisions import Decision, Decisions, Reason
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.supervisor import Candidates, Case
from ensemble.learners import Context
from ensemble.runtime.runner import Runner
from ensemble.runtime.tasks import Task

TRIAL_ROWS = 64
"""Rows on which a vote of the user's is checked for look-ahead."""


class _Untrained(NamedTuple):
    """A vote that is still to be trained."""

    track: MarketTrack
    window: Window
    name: str
    signs: dict[str, float]


class Collaborating:
    """Is shown the blocks one refit at a time, so that it never holds a later window's outputs.

    A `TrainedVote` is a task like any block's fit. Nothing in a later refit depends on it, so all of them are
    put off until `finish`.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        plan = tracks[0].plan
        self.tracks = tracks
        self.outputs = Outputs([*plan.blocks, *plan.collaborations], tracks[0].history.panel, plan.precision)
        """The blocks' and the votes' out-of-sample outputs. A window is entered once it has been judged."""
        self._blocks = self.outputs.values[: len(plan.blocks)]
        self.evidence = SharedEvidence(tracks, list(plan.blocks), lambda cells: cells.take(self._blocks))
        self._to_train: list[_Untrained] = []

    def step(self, number: int, fits: BlockFits) -> None:
        """Judge each track's blocks, and hold its votes, which are cheap."""
        pools, bets = self.evidence.at(number)
        cases = {}
        for track, pool in zip(self.tracks, pools, strict=True):
            if window := track.windows.get(number):
                cases[track] = self._case(track, window, pool, bets)
        failures = [_failures(fits[track.name]) for track in cases]
        verdicts = consult_together(
            "collaboration", [track.log for track in cases], list(cases.values()), failures
        )
        for (track, case), own in zip(cases.items(), verdicts, strict=True):
            self._hold_votes(track, fits[track.name], case, own)

    def enter(self, track: Track, name: str, window: Window, fit: Fit) -> None:
        """Keep a block's or a vote's fit, and put its outputs on the panel."""
        track.fits.setdefault(name, {})[window.number] = fit
        self.outputs[name][track.cells.index(window.start, window.stop)] = fit.test

    @property
    def is_waiting(self) -> bool:
        """Whether any vote is still to be trained."""
        return bool(self._to_train)

    def finish(self, runner: Runner) -> None:
        """Train the collaborations that learn."""
        done = runner.run(map(self._training_task, self._to_train))
        for track, window, name, _ in self._to_train:
            self._enter_vote(track, name, window, done[track.name, name, window.number])

    def _case(self, track: Track, window: Window, pool: Pool | None, bets: Bets | None) -> Case:
        """What the collaboration supervisor is shown of one track."""
        # A universe's rows mix markets, so they end where all of those may see them.
        judged = (track.judged(window.number) if bets else None) or window
        past = track.remembered(judged)
        candidates = Candidates(
            names=list(track.plan.blocks),
            index=past.returns.index,
            record=track.cells.take(self._blocks, judged.start - len(past.returns), judged.start),
            rows=self.outputs.rows,
            parts=track.plan.blocks,
            pool=pool,
            bets=bets,
        )
        return Case(past, candidates)

    def _hold_votes(self, track: Track, fits: Mapping[str, Fit], case: Case, verdicts: Decisions) -> None:
        past, candidates = case
        window = track.windows[past.window]
        for name, fit in fits.items():
            self.enter(track, name, window, fit)
        for name, collaboration in track.plan.collaborations.items():
            names = [block for block in collaboration.blocks if verdicts.signs.get(block)]
            kept = replace(candidates, names=names, verdicts=verdicts, owner=name)
            self._vote_or_defer(track, window, replace(past, seed=track.seed(name, window.number)), kept)

    def _vote_or_defer(self, track: Track, window: Window, past: Past, candidates: Candidates) -> None:
        """Hold the vote of the candidates' owner, or put it down for training."""
        name = candidates.owner
        collaboration = track.plan.collaborations[name]
        signs = {block: float(candidates.verdicts[block].sign) for block in candidates.names}
        if not signs:
            why = "none of its blocks is in use, so it stays flat"
            self._enter_vote(
                track, name, window, Fit.failed(why, track.kept(window), window.stop - window.start)
            )
            return
        if isinstance(collaboration, TrainedVote):
            assert isinstance(track, MarketTrack)  # A universe's study refuses it.
            has_opinion = ~np.isnan(candidates.values(candidates.names)).all(axis=0)
            bars = int(has_opinion.sum())
            if bars >= collaboration.shortest_record:
                self._to_train.append(_Untrained(track, window, name, signs))
                return
            reason = Reason.of("short_record", bars=bars, needed=collaboration.shortest_record)
            track.log.note(window.number, Decision(name, "used", reason))
        fits = [track.fits[block][window.number] for block in signs]
        with blame(f"collaboration '{name}', window {window.number}"), seeded_for(collaboration, past.seed):
            self.enter(track, name, window, _vote(collaboration, past, candidates, signs, fits))
        if window.number == 0 and isinstance(collaboration, RecordVote) and not candidates.pool:
            track.log.note(0, Decision(name, "used", Reason.of("equal_vote")))

    def _enter_vote(self, track: Track, name: str, window: Window, fit: Fit) -> None:
        self.enter(track, name, window, fit)
        if fit.failure:
            track.log.note(window.number, failed(name, fit.failure))

    def _training_task(self, untrained: _Untrained) -> Task:
        track, window, name, signs = untrained
        vote = track.plan.collaborations[name]
        assert isinstance(vote, TrainedVote)
        first = track.first_training_bar(vote.learner, window)
        inputs = track.cells.take(self._blocks, first, window.stop)[rows_of(self.outputs.rows, signs)].T
        # Each block was trained to be right, so its sign is believed.
        context = Context(believed=(True,) * len(signs), candidates=len(signs))
        learner = vote.learner.sized(track.markets.bars_per_year).within(context)
        return market_task(track, window, name, learner, inputs, signs)


def _failures(fits: Mapping[str, Fit]) -> dict[str, str]:
    return {name: fit.failure for name, fit in fits.items() if fit.failure}


def _vote(
    collaboration: Collaboration, past: Past, candidates: Candidates, signs: dict[str, float], fits: list[Fit]
) -> Fit:
    given = collaboration.weights(past, candidates)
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
    return combined(fits, combine, inputs=dict(zip(signs, (turns * shares).tolist(), strict=True)))


def combined(
    fits: list[Fit], combine: Callable[[Floats], Floats], inputs: dict[str, float], limit: float = 1.0
) -> Fit:
    """The same rule applied to the parts' test, training and validation outputs, and clipped at `limit`."""
    samples = [np.concatenate([fit.test, fit.training, fit.validation], dtype=float) for fit in fits]
    outputs, bars = combine(np.array(samples).T).clip(-limit, limit), len(fits[0].test)
    training, validation = outputs[bars:].astype(np.float32).reshape(2, -1)
    return Fit(outputs[:bars].copy(), training, validation, inputs)
