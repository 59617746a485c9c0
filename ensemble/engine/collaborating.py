"""The third stage: a supervisor judges the blocks, and each collaboration combines those it kept."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import rows_of
from ensemble.core.errors import blame
from ensemble.core.window import Window
from ensemble.engine.decision_log import consult_together, failed
from ensemble.engine.evidence import SharedEvidence
from ensemble.engine.knowledge import BlockFits
from ensemble.engine.outputs import Outputs
from ensemble.engine.track import MarketTrack, Track
from ensemble.engine.training import market_task
from ensemble.engine.votes import hold_votes, signs_of
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.collaboration import RecordVote, TrainedVote
from ensemble.hierarchy.decisions import Decision, Reason
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.supervisor import Candidates, Case
from ensemble.learners import Context
from ensemble.runtime.runner import Runner
from ensemble.runtime.tasks import Task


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
        logs = [track.log for track in cases]
        verdicts = consult_together("collaboration", logs, list(cases.values()), failures)
        for track in cases:
            for name, fit in fits[track.name].items():
                self.enter(track, name, track.windows[number], fit)

        for name, collaboration in self.tracks[0].plan.collaborations.items():
            voting = {}
            for (track, case), own in zip(cases.items(), verdicts, strict=True):
                names = [block for block in track.plan.collaborations[name].blocks if own.signs.get(block)]
                kept = case.about(names, verdicts=own, owner=name)
                if self._votes_now(track, kept):
                    voting[track] = kept
            with blame(f"collaboration '{name}', window {number}"):
                votes = hold_votes(name, voting)
            for track, vote in zip(voting, votes, strict=True):
                self.enter(track, name, track.windows[number], vote)
                if number == 0 and isinstance(collaboration, RecordVote) and len(self.tracks) == 1:
                    track.log.note(0, Decision(name, "used", Reason.of("equal_vote")))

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
        dates = track.remembered_dates(judged)
        candidates = Candidates(
            names=list(track.plan.blocks),
            index=dates,
            record=track.cells.take(self._blocks, judged.start - len(dates), judged.start),
            rows=self.outputs.rows,
            parts=track.plan.blocks,
            pool=pool,
            bets=bets,
        )
        return track.case(judged, candidates)

    def _votes_now(self, track: Track, case: Case) -> bool:
        """If not, the vote of the candidates' owner is entered as flat, or put down for training."""
        candidates, window = case.candidates, track.windows[case.window]
        name = candidates.owner
        collaboration = track.plan.collaborations[name]
        if not candidates.names:
            why = "none of its blocks is in use, so it stays flat"
            flat = Fit.failed(why, track.kept(window), window.stop - window.start)
            self._enter_vote(track, name, window, flat)
            return False
        if isinstance(collaboration, TrainedVote):
            assert isinstance(track, MarketTrack)  # A universe's study refuses it.
            has_opinion = ~np.isnan(candidates.values(candidates.names)).all(axis=0)
            bars = int(has_opinion.sum())
            if bars >= collaboration.shortest_record:
                self._to_train.append(_Untrained(track, window, name, signs_of(candidates)))
                return False
            reason = Reason.of("short_record", bars=bars, needed=collaboration.shortest_record)
            track.log.note(window.number, Decision(name, "used", reason))
        return True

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
