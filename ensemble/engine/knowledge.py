"""The second stage: two supervisors pick each block's inputs, and every block is trained."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ensemble.core.past import Past
from ensemble.core.window import Window
from ensemble.engine.class_blocks import ClassEvidence
from ensemble.engine.decision_log import failed
from ensemble.engine.evidence import SharedEvidence
from ensemble.engine.experts import Experts
from ensemble.engine.models import Models
from ensemble.engine.pooled_blocks import PooledBlocks
from ensemble.engine.track import MarketTrack, Track
from ensemble.engine.training import market_task
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.supervisor import Candidates, Decision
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
            for track, pool in zip(self.tracks, pools, strict=True):
                yield from self._track_tasks(track, number, pool, bets)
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

    def _track_tasks(self, track: Track, number: int, pool: Pool | None, bets: Bets | None) -> Iterator[Task]:
        """Judge one track's components, and hand out the fits of the blocks that learn from it alone."""
        judged = track.judged(number)
        if not judged:
            return
        past = track.remembered(judged)
        candidates = Candidates(
            names=list(track.plan.components),
            index=past.returns.index,
            record=self.experts.record(track.cells, judged.start - len(past.returns), judged.start),
            rows=self.experts.rows,
            parts=track.plan.components,
            pool=pool,
            bets=bets,
            class_bets=self.classes.bets_of(track) if pool else None,
            believed=track.believed,
        )
        verdicts = _judge_components(track, past, candidates)
        if not isinstance(track, MarketTrack) or number not in track.windows:
            return
        for name, learner in track.plan.blocks.items():
            if not learner.pooled:
                valid = [one for one in learner.components if one in verdicts and verdicts[one].sign]
                offered = replace(candidates, names=valid, verdicts=verdicts, owner=name, learner=learner)
                yield self._block_task(track, track.windows[number], past, offered)

    def _block_task(self, track: MarketTrack, window: Window, past: Past, candidates: Candidates) -> Task:
        """Let the knowledge supervisor pick among the candidates, and hand out their owner's fit."""
        learner = track.plan.blocks[candidates.owner]
        chosen = track.log.consult("knowledge", past, candidates, failures={})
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


def _judge_components(track: Track, past: Past, candidates: Candidates) -> dict[str, Decision]:
    """The component supervisor's verdicts. A component that could not be fitted is recorded as failed."""
    failures = {}
    for name in track.plan.fitted_components:
        fit = track.fits.get(name, {}).get(past.window)
        if fit and fit.failure:
            failures[name] = fit.failure
    if not track.plan.is_pooled:
        return track.log.consult("component", past, candidates, failures)
    # Whether a fit fails in this market's window is not yet known to the others, who hear these verdicts.
    verdicts = track.log.consult("component", past, candidates, failures={})
    for name, failure in failures.items():
        track.log.note(past.window, failed(name, failure), "component")
    return verdicts


def _signs(
    chosen: Mapping[str, Decision], verdicts: Mapping[str, Decision], order: Sequence[str]
) -> dict[str, float]:
    """A component is inverted if either supervisor says so."""
    picked = [name for name in order if name in chosen and chosen[name].sign]
    return {name: float(min(chosen[name].sign, verdicts[name].sign)) for name in picked}
