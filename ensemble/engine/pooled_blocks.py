"""Pooled blocks: one model for all markets, trained on their rows together and purged by date."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import chain, compress
from math import ceil

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.past import Past
from ensemble.core.seeds import derive_seed
from ensemble.engine.class_blocks import ClassEvidence, class_fits
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.experts import Experts
from ensemble.engine.models import Models
from ensemble.engine.outputs import Cells
from ensemble.engine.shares import PooledFit
from ensemble.engine.track import Track
from ensemble.engine.training import MOST_ROWS, Sample, block_task, sample_of
from ensemble.engine.turns import Turns
from ensemble.engine.upcoming import BATCH, Upcoming
from ensemble.hierarchy.block import Fit, TrainingSet
from ensemble.hierarchy.decisions import Decision, Reason
from ensemble.hierarchy.supervisor import Candidates, Case
from ensemble.learners import ClassWeighted, Context, Learner
from ensemble.runtime.runner import Fits
from ensemble.runtime.tasks import Task

COMPARED_ROWS = 5000
"""The latest rows that the knowledge supervisor compares candidates on."""


@dataclass(frozen=True, eq=False)
class _Handout:
    """What it takes to share out a pooled fit that has been handed out."""

    chosen: dict[str, int]
    """Its inputs, each with the knowledge supervisor's sign."""
    upcoming: Upcoming
    """The rows of its `test` outputs."""
    kept: Ints
    """The cells of its in-sample outputs."""
    notes: list[str]
    keep: Callable[[Fit], None] | None
    """Keeps its model, if later bars will need it."""


class PooledBlocks:
    """Chooses the pooled blocks' inputs, hands out their fits, and splits those by track and window.

    One fit may serve several refits in a row. Its inputs are chosen at the first of them, and it learns from
    what was known then. A market still turns or benches an input window by window.
    """

    def __init__(self, tracks: Sequence[Track], experts: Experts, classes: ClassEvidence) -> None:
        self.tracks = tracks
        self.experts = experts
        self.history = tracks[0].history
        self.plan = tracks[0].plan
        self.log = DecisionLog(self.plan)
        """The knowledge supervisor's decisions, which are made once for all markets."""
        pooled = [name for name, block in self.plan.blocks.items() if block.pooled]
        self.blocks = {name: self._for_all_markets(name) for name in pooled}
        self._year = max(track.year for track in tracks)
        self._sample = cache(partial(sample_of, self.history, self.plan.is_universe))
        self._handouts: dict[tuple[str, int], _Handout] = {}
        self._upcoming = lru_cache(maxsize=2)(partial(Upcoming, tracks))
        self._upcoming_inputs = lru_cache(maxsize=1)(self._gather)
        self._finished_rows = lru_cache(maxsize=3)(self._finished)
        self._applied: Fits = {}
        """The fits whose models were in the cache, by the names that their tasks would have had."""
        self._turns = Turns(tracks, experts.rows)
        self._classes = classes
        self._class_fits: dict[tuple[str, int], dict[str, Fit]] = {}
        """By block and refit, and then by market. They are made here, and are no tasks."""

    def tasks(self, number: int, since: int, models: Models) -> Iterator[Task]:
        """Call it at every refit from `since` in turn, once each track's components have been judged.

        A fit goes out at the last refit that it serves, so that it knows each window's verdicts.
        """
        verdicts = self._pooled_verdicts(number) if self.blocks else {}
        for name, learner in self.blocks.items():
            served = self._served(name, number)
            if number == served.start:
                self._choose_inputs(name, number, verdicts, models)
            entry = self.log.find(served.start, "knowledge", name)
            assert entry
            for track in self.tracks:
                track.log.enter(number, entry)
            if number == served[-1]:
                picked = entry.decisions.signs
                chosen = {one: picked[one] for one in learner.components if picked.get(one)}
                if isinstance(learner, ClassWeighted):
                    signs = self._turns.signs(number, chosen)
                    self._class_fits[name, number] = class_fits(
                        learner, self._classes, number, list(chosen), signs
                    )
                else:
                    yield from self._hand_out(name, served, since, chosen, models)

    def are_done(self, number: int, done: Fits) -> bool:
        """Whether all the fits that serve this refit are in."""
        keys = [(name, self._served(name, number).start) for name in self.blocks]
        return all(key in done or key in self._applied or key in self._class_fits for key in keys)

    def fits(self, number: int, done: Fits) -> dict[str, dict[str, Fit]]:
        """By track and block, each one's share of the fits that serve this refit. Ask once for each."""
        fits: dict[str, dict[str, Fit]] = defaultdict(dict)
        is_deciding = np.array([number in track.windows for track in self.tracks])
        deciding = list(compress(self.tracks, is_deciding))
        for name in self.blocks:
            served = self._served(name, number)
            key = name, served.start
            if key in self._class_fits:
                for market, fit in self._class_fits.pop(key).items():
                    fits[market][name] = fit
                continue
            if key in self._applied:
                done[key] = self._applied.pop(key)
            handout = self._handouts[key]
            pooled = PooledFit(done[key], list(handout.chosen), handout.kept, handout.notes)
            tests = handout.upcoming.shares(number, pooled.fit.test)
            signs = self._turns.signs(_judged_at(self.tracks[0], number, served), handout.chosen)[is_deciding]
            shares = pooled.shares(number, deciding, tests, signs, is_first=number == served.start)
            for track, share in zip(deciding, shares, strict=True):
                fits[track.name][name] = share
            if number == served[-1]:
                if handout.keep:
                    handout.keep(done[key])
                del done[key], self._handouts[key]
        return fits

    def _for_all_markets(self, name: str) -> Learner:
        """The block, with every candidate that it has in any market."""
        candidates = chain.from_iterable(track.plan.blocks[name].components for track in self.tracks)
        return self.plan.blocks[name].model_copy(update={"components": tuple(dict.fromkeys(candidates))})

    def _served(self, name: str, number: int) -> range:
        """The refits that share a fit with this one."""
        schedule = self.history.schedule
        count = ceil((self.blocks[name].refit or 1) / schedule.test)
        first = number - number % count
        return range(first, min(first + count, len(schedule)))

    def _finished(self, horizon: int, train: int | None, number: int) -> tuple[Sample, Cells]:
        sample = self._sample(horizon)
        since = self.history.schedule.starts[number] - train if train else 0
        return sample, sample.finished(number, since)

    def _choose_inputs(
        self, name: str, number: int, verdicts: Mapping[str, Decision], models: Models
    ) -> None:
        """Consult the knowledge supervisor, unless the cache has what it chose for the open refit."""
        is_open = number == len(self.history.schedule) - 1
        weights = {one: verdict.weight for one, verdict in verdicts.items()}
        key = models.key(number, name, self.blocks[name], weights) if is_open else None
        if entry := models.kept_choice(key):
            self.log.enter(number, entry)
        else:
            self.log.consult("knowledge", self._case(name, number, verdicts))
            models.keep_choice(key, self.log.windows[number][-1])

    def _case(self, name: str, number: int, verdicts: Mapping[str, Decision]) -> Case:
        """A block's candidates, on the latest rows of all markets."""
        history = self.history
        learner = self.blocks[name]
        sample, finished = self._finished_rows(self.plan.horizon_of(learner), learner.train, number)
        cells = Cells(finished.numbers[-COMPARED_ROWS:], history.panel)
        dates = history.panel.dates[cells.rows]
        shared = history.schedule.shared[number]
        oldest = history.panel.views[history.panel.names[shared.argmax()]]
        past = Past(
            markets=oldest.cut(0, shared.max()),
            labels=pd.Series(cells.take(history.labels(sample.horizon)), dates),
            returns=pd.Series(cells.take(history.labels(1)), dates),
            horizon=sample.horizon,
            window=number,
            seed=0,  # The log gives each supervisor its own.
            year=self._year,
        )
        candidates = Candidates(
            names=[one for one in learner.components if one in verdicts],
            index=dates,
            record=self.experts.comparable(list(self.experts.rows), cells).astype(float),
            rows=self.experts.rows,
            parts=self.experts.components,
            verdicts=verdicts,
            owner=name,
            learner=learner,
        )
        return Case.of(past, candidates)

    def _pooled_verdicts(self, number: int) -> dict[str, Decision]:
        """A role is valid if any track uses it, and weighs the mean of its weights in those that have it."""
        weights: dict[str, list[float]] = defaultdict(list)
        judges: Counter[str] = Counter()
        for track in self.tracks:
            if entry := track.log.find(number, "component"):
                decisions = entry.decisions
                judges.update(decisions.names)
                for name, weight in zip(decisions.names, decisions.weights.tolist(), strict=True):
                    if decisions.signs[name]:
                        weights[name].append(weight)
        verdicts = {}
        for name, valid in weights.items():
            weight = sum(valid) / judges[name]
            reason = Reason.of("pooled_verdict", valid=len(valid), markets=judges[name])
            verdicts[name] = Decision(name, "used", reason, weight, weight)
        return verdicts

    def _hand_out(
        self, name: str, served: range, since: int, chosen: dict[str, int], models: Models
    ) -> Iterator[Task]:
        """The block's fit as a task, unless the cache has its model."""
        learner = self.blocks[name]
        first = served.start
        signs = self._turns.signs(first, chosen)
        context = self._context(name, first, chosen, signs)
        key = models.key(first, name, learner, context, signs)
        model = models.kept(key)
        upcoming = self._upcoming(served, since)
        inputs = self._upcoming_inputs(served, since, tuple(chosen.items()))
        if model:
            assert model.predictor
            outputs = model.predictor.outputs(inputs, BATCH).astype(inputs.dtype)
            self._applied[name, first] = replace(model, test=outputs)
            if self.plan.is_universe:  # It says nothing of its training rows, so they need not be found.
                self._handouts[name, first] = _Handout(chosen, upcoming, np.zeros(0, int), [], None)
                return

        sample, finished = self._finished_rows(self.plan.horizon_of(learner), learner.train, first)
        cells, stride = sample.thinned(finished, learner.sample or MOST_ROWS, context.seed)
        kept = self._kept(cells, first)
        is_open = served.stop == len(self.history.schedule)
        self._handouts[name, first] = _Handout(
            chosen=chosen,
            upcoming=upcoming,
            kept=cells.numbers[len(cells) - (kept or 0) :].copy(),
            notes=[] if self.plan.is_universe else _on_thinning(cells, finished),
            keep=partial(models.keep, key) if is_open and not model else None,
        )
        if model:
            return

        training_set = TrainingSet(
            inputs=self.experts.inputs(list(chosen), cells, signs),
            labels=cells.take(self.history.labels(sample.horizon)),
            signs=dict.fromkeys(chosen, 1.0),
            directional=context.directional,
            uncentred=context.directional,
            is_plentiful=self.plan.is_universe,
        )
        learner = learner.within(replace(context, pool=sample.pooled_rows(cells, stride, self._year)))
        yield block_task(name, first, learner, training_set, inputs, BATCH, kept)

    def _context(self, name: str, number: int, chosen: Mapping[str, int], signs: Floats) -> Context:
        components = [self.experts.components[one] for one in chosen]
        return Context(
            seed=derive_seed(self.plan.seed, name, number),
            names=tuple(chosen),
            believed=tuple(self._turns.are_believed(chosen, signs).tolist()),
            pinned=tuple(component.pinned and component.directional for component in components),
            directional=tuple(component.directional for component in components),
            candidates=len(self.blocks[name].components),
            year=self._year,
        )

    def _gather(self, served: range, since: int, inputs: tuple[tuple[str, int], ...]) -> Floats:
        """These inputs, with their signs, on the rows that a fit decides on. Blocks may share them."""
        chosen = dict(inputs)

        def turned(number: int, cells: Cells) -> Floats:
            signs = self._turns.signs(_judged_at(self.tracks[0], number, served), chosen)
            return self.experts.inputs(list(chosen), cells, signs)

        return self._upcoming(served, since).inputs(len(chosen), turned)

    def _kept(self, cells: Cells, number: int) -> int | None:
        """How many of the last training rows keep their in-sample outputs: those of one window's length."""
        if not self.plan.is_assessed:
            return None
        schedule = self.history.schedule
        is_recent = cells.rows >= schedule.starts[number] - schedule.test
        return 0 if self.plan.is_universe or not is_recent.any() else len(cells) - int(is_recent.argmax())


def _judged_at(track: Track, number: int, served: range) -> int:
    """The refit whose verdicts turn a fit's inputs in one of the windows that it serves.

    A universe's model has learned each input as it was turned then, in all markets, so that has to stand.
    """
    return served.start if track.plan.is_universe else number


def _on_thinning(taken: Cells, finished: Cells) -> list[str]:
    """What a reader should know, if a fit could not take all the rows that there were."""
    if len(taken) == len(finished):
        return []
    if len(np.unique(taken.columns)) > 1:
        return [
            "There were too many rows, so it learned from all the years of a random share of the markets."
        ]
    return ["There were too many rows, so it learned from the latest of one market."]
