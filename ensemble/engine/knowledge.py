"""The second stage: two supervisors pick each block's inputs, and every block is trained."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ensemble.core.window import Window
from ensemble.engine.class_blocks import ClassEvidence
from ensemble.engine.decision_log import consult_together, failed
from ensemble.engine.evidence import SharedEvidence
from ensemble.engine.experts import Experts
from ensemble.engine.models import Models
from ensemble.engine.pooled_blocks import PooledBlocks
from ensemble.engine.track import MarketTrack, Track
from ensemble.engine.training import market_task
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.decisions import Decision, Decisions
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.supervisor import Candidates, Case
from ensemble.learners import Context
from ensemble.runtime.runner import Fits
from ensemble.runtime.tasks import Task

BlockFits = dict[str, dict[str, Fit]]
"""One refit's fits, by track and block."""


class Knowledge:
    """Hands out the blocks' fits refit by refit, and gathers them again by track."""

    def __init__(self, tracks: Sequence[Track], experts: Experts) -> None:
        self.tracks = tracks
        self.experts = experts
        self.classes = ClassEvidence(tracks, experts)
        self.pooled = PooledBlocks(tracks, experts, self.classes)
        names = list(experts.rows)
        self.evidence = SharedEvidence(tracks, names, partial(experts.comparable, names))

    def tasks(self, numbers: range, models: Models) -> Iterator[Task]:
        """The fits of these refits. The supervisors judge as they are drawn, while workers fit."""
        for number in numbers:
            pools, bets = self.evidence.at(number)
            self.classes.advance(number)
            cases = {}
            for track, pool in zip(self.tracks, pools, strict=True):
                if window := track.judged(number):
                    cases[track] = self._case(track, window, pool, bets)
            for track, verdicts in zip(cases, _judge_components(cases), strict=True):
                if isinstance(track, MarketTrack) and number in track.windows:
                    yield from self._own_tasks(track, cases[track], verdicts)
            del cases
            yield from self.pooled.tasks(number, numbers.start, models)

    def fits(self, number: int, done: Fits) -> BlockFits | None:
        """One refit's fits, or None until they are all in."""
        deciding = [track for track in self.tracks if number in track.windows]
        blocks = self.tracks[0].plan.blocks
        own_blocks = [name for name in blocks if name not in self.pooled.blocks]
        if not self.pooled.are_done(number, done):
            return None
        if any((track.name, name, number) not in done for track in deciding for name in own_blocks):
            return None
        pooled = self.pooled.fits(number, done)
        fits: BlockFits = {}
        for track in deciding:
            own = {name: done.pop((track.name, name, number)) for name in own_blocks}
            own |= pooled.get(track.name, {})
            fits[track.name] = {name: own[name] for name in blocks}
        return fits

    def _case(self, track: Track, judged: Window, pool: Pool | None, bets: Bets | None) -> Case:
        """What the component supervisor is shown of one track."""
        dates = track.remembered_dates(judged)
        candidates = Candidates(
            names=list(track.plan.components),
            index=dates,
            record=self.experts.record(track.cells, judged.start - len(dates), judged.start),
            rows=self.experts.rows,
            parts=track.plan.components,
            pool=pool,
            bets=bets,
            class_bets=self.classes.bets_of(track) if pool else None,
            believed=track.believed,
        )
        return track.case(judged, candidates)

    def _own_tasks(self, track: MarketTrack, case: Case, verdicts: Decisions) -> Iterator[Task]:
        """The fits of the blocks that learn from this market alone."""
        for name, learner in track.plan.blocks.items():
            if not learner.pooled:
                valid = [one for one in learner.components if verdicts.signs.get(one)]
                yield self._block_task(
                    track, case.about(valid, verdicts=verdicts, owner=name, learner=learner)
                )

    def _block_task(self, track: MarketTrack, case: Case) -> Task:
        """Let the knowledge supervisor pick among the candidates, and hand out their owner's fit."""
        window, candidates = track.windows[case.window], case.candidates
        learner = track.plan.blocks[candidates.owner]
        chosen = track.log.consult("knowledge", case)
        signs = _signs(chosen, candidates.verdicts, candidates.names)
        components = [candidates.component(name) for name in signs]
        # A portfolio searches every market, and so has that many more chances to be fooled.
        searched = max(candidates.pool.markets, 1) if candidates.pool else 1
        context = Context(
            believed=tuple(name in track.believed and sign > 0 for name, sign in signs.items()),
            pinned=tuple(component.pinned and component.directional for component in components),
            candidates=len(learner.components) * searched,
        )
        inputs = self.experts.seen_in(track, window, list(signs), track.first_training_bar(learner, window))
        return market_task(
            track, window, candidates.owner, learner.within(context), inputs, signs, components
        )


def _judge_components(cases: Mapping[Track, Case]) -> list[Decisions]:
    """The component supervisor's verdicts. A component that could not be fitted is recorded as failed."""
    logs = [track.log for track in cases]
    failures = [_failures(track, case.window) for track, case in cases.items()]
    if not any(track.plan.is_pooled for track in cases):
        return consult_together("component", logs, list(cases.values()), failures)
    # Whether a fit fails in one market's window is not yet known to the others, who hear these verdicts.
    verdicts = consult_together("component", logs, list(cases.values()), [{}] * len(logs))
    for log, case, own in zip(logs, cases.values(), failures, strict=True):
        for name, failure in own.items():
            log.note(case.window, failed(name, failure), "component")
    return verdicts


def _failures(track: Track, number: int) -> dict[str, str]:
    """Why any of its components could not be fitted at this refit."""
    failures = {}
    for name in track.plan.fitted_components:
        fit = track.fits.get(name, {}).get(number)
        if fit and fit.failure:
            failures[name] = fit.failure
    return failures


def _signs(
    chosen: Mapping[str, Decision], verdicts: Mapping[str, Decision], order: Sequence[str]
) -> dict[str, float]:
    """A component is inverted if either supervisor says so."""
    picked = [name for name in order if name in chosen and chosen[name].sign]
    return {name: float(min(chosen[name].sign, verdicts[name].sign)) for name in picked}
