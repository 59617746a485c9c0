"""The second stage: two supervisors pick each block's inputs, and every block is trained."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.component import Component
from ensemble.core.errors import blame
from ensemble.core.past import Past
from ensemble.core.seeds import seeded
from ensemble.core.window import Window
from ensemble.engine.decision_log import failed
from ensemble.engine.history import History, Schedule
from ensemble.engine.pooling import PooledBlocks
from ensemble.engine.track import PooledEvidence, Track
from ensemble.hierarchy.block import Fit, TrainingSet, train_block
from ensemble.hierarchy.pool import Pool
from ensemble.hierarchy.supervisor import Candidates, Decision
from ensemble.learners import Context, Learner
from ensemble.runtime.runner import Fits
from ensemble.runtime.tasks import Task

BlockFits = dict[str, dict[str, Fit]]
"""One refit's fits, by market and block."""


class Knowledge:
    """Hands out the blocks' fits refit by refit, and gathers them again by market."""

    def __init__(self, tracks: Sequence[Track], schedule: Schedule) -> None:
        self.tracks = tracks
        self.pooled = PooledBlocks(tracks, schedule)
        self._evidence = PooledEvidence(tracks, lambda track: (track.experts.rows, track.experts.comparable))

    def tasks(self, numbers: range) -> Iterator[Task]:
        """The fits of these refits. The supervisors judge as they are drawn, while workers fit."""
        for number in numbers:
            for track, pool in zip(self.tracks, self._evidence.at(number), strict=True):
                yield from _market_tasks(track, number, pool)
            yield from self.pooled.tasks(number)

    def fits(self, number: int, done: Fits) -> BlockFits | None:
        """One refit's fits, or None until they are all in."""
        pooled = self.pooled
        trading = [track.history.name for track in self.tracks if number in track.history.windows]
        unpooled = [name for name in pooled.plan.blocks if name not in pooled.blocks]
        needed = chain(pooled.task_names(number), product(trading, unpooled, [number]))
        if not all(name in done for name in needed):
            return None
        fits: BlockFits = defaultdict(dict)
        for market, track in enumerate(self.tracks):
            history = track.history
            for name in track.plan.blocks if number in history.windows else ():
                if name in pooled.blocks:
                    fits[history.name][name] = pooled.fit(done, market, name, history.windows[number])
                else:
                    fits[history.name][name] = done[history.name, name, number]
        return fits


def _market_tasks(track: Track, number: int, pool: Pool | None) -> Iterator[Task]:
    """Judge one market's components, and hand out the fits of the blocks that learn from it alone."""
    history, plan, experts = track.history, track.plan, track.experts
    judged, window = history.judged(number), history.windows.get(number)
    if not judged:
        return
    past = history.remembered(judged)
    record = experts.record[:, judged.start - len(past.returns) : judged.start]
    names, dates = list(plan.components), past.returns.index
    panel = Candidates(
        names, dates, record, experts.rows, plan.components, pool=pool, believed=track.believed
    )
    failures = experts.failures(number)
    if plan.is_pooled:
        # Whether a fit fails in this market's window is not yet known to the others, who hear these verdicts.
        verdicts = track.log.consult("component", past, panel, failures={})
        for name, failure in failures.items():
            track.log.note(number, failed(name, failure), "component")
    else:
        verdicts = track.log.consult("component", past, panel, failures)
    for name, learner in plan.blocks.items():
        if window and not learner.is_pooled:
            candidates = [one for one in learner.components if one in verdicts and verdicts[one].sign]
            offered = replace(panel, names=candidates, verdicts=verdicts, owner=name, learner=learner)
            yield _block_task(track, window, past, offered)


def _block_task(track: Track, window: Window, past: Past, panel: Candidates) -> Task:
    """Let the knowledge supervisor pick from the panel, and hand out its owner's fit."""
    history, learner = track.history, track.plan.blocks[panel.owner]
    signs = _signs(track.log.consult("knowledge", past, panel, {}), panel.verdicts, panel.names)
    components = [panel.component(name) for name in signs]
    # A portfolio searches every market, and so has that many more chances to be fooled.
    searched = max(panel.pool.markets, 1) if panel.pool else 1
    context = Context(
        believed=tuple(name in track.believed and sign > 0 for name, sign in signs.items()),
        pinned=tuple(component.pinned and component.directional for component in components),
        candidates=len(learner.components) * searched,
    )
    inputs = track.experts.seen_in(window, list(signs), history.first_training_bar(learner, window))
    return training_task(history, window, panel.owner, learner.within(context), inputs, signs, components)


def _signs(
    chosen: Mapping[str, Decision], verdicts: Mapping[str, Decision], order: Sequence[str]
) -> dict[str, float]:
    """A component is inverted if either supervisor says so."""
    picked = [name for name in order if name in chosen and chosen[name].sign]
    return {name: float(min(chosen[name].sign, verdicts[name].sign)) for name in picked}


def training_task(
    history: History,
    window: Window,
    name: str,
    learner: Learner,
    inputs: Floats,
    signs: dict[str, float],
    components: Sequence[Component] = (),
) -> Task:
    """The fit of a block or a trained vote on one market, in one window.

    `inputs` has a column for each of `signs`, from the first training bar to the window's end. For a block,
    `components` are what they come from.
    """
    first, horizon = window.stop - len(inputs), history.plan.horizon_of(learner)
    earlier, later = np.split(inputs * np.array(list(signs.values())), [window.start - first])
    upcoming = np.full((history.plan.walk_forward.test, len(signs)), np.nan)
    upcoming[: len(later)] = later
    training_set = _training_set(
        earlier, history.labeller.labels(first, window.start, horizon), signs, components
    )
    context = replace(
        learner.context,
        seed=history.seed(name, window.number),
        horizon=horizon,
        names=tuple(signs),
        year=history.year,
        costs=history.costs.at(slice(first, window.start)),
    )
    # The list of candidates has done its work, and would only weigh down the task.
    learner = learner.model_copy(update={"components": ()})
    part = f"block '{name}', window {window.number}"
    arguments = (part, learner, context, training_set, upcoming, history.kept(window))
    return Task((history.name, name, window.number), _train, arguments)


def _training_set(
    inputs: Floats, labels: Floats, signs: dict[str, float], components: Sequence[Component]
) -> TrainingSet:
    directional, uncentred, taken_as_given = [], [], []
    for component, sign in zip(components, signs.values(), strict=False):
        # What inverts a forecast is its timing, which says nothing for always taking the other side.
        is_followed = component.directional and sign > 0
        directional.append(component.directional)
        uncentred.append(is_followed and (component.pinned or component.is_forecast))
        taken_as_given.append(is_followed and (component.is_forecast or not component.is_certified()))
    flags = map(tuple, (directional, uncentred, taken_as_given))
    return TrainingSet(np.ascontiguousarray(inputs), labels, signs, *flags)


def _train(
    part: str, learner: Learner, context: Context, training_set: TrainingSet, upcoming: Floats, kept: int
) -> Fit:
    with blame(part), seeded(context.seed):
        return train_block(learner.within(context), training_set, upcoming, kept)
