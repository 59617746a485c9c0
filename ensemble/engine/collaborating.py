"""The third stage: a supervisor judges the blocks, and each collaboration combines those it kept."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError, blame
from ensemble.core.past import Past
from ensemble.core.seeds import seeded
from ensemble.core.window import Window
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.history import History
from ensemble.engine.knowledge import first_training_bar, training_task, trimmed
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.collaboration import Collaboration, RecordVote, TrainedVote
from ensemble.hierarchy.rowwise import refuse_peeking
from ensemble.hierarchy.supervisor import Decision, Panel
from ensemble.learners import Context
from ensemble.runtime.runner import Fits, Runner
from ensemble.runtime.workers import Task


class Collaborating:
    """Is shown the blocks one window at a time, so that it never holds a later window's outputs."""

    def __init__(self, history: History, log: DecisionLog) -> None:
        self.history, self.log = history, log
        self.blocks: dict[str, list[Fit]] = {name: [] for name in history.plan.blocks}
        self.record = np.full((len(self.blocks), len(history.markets)), np.nan)
        self._rows = {name: row for row, name in enumerate(self.blocks)}
        self._voted: Fits = {}
        self._to_train: list[tuple[Window, str, TrainedVote, dict[str, float]]] = []

    def sit(self, window: Window, fits: Mapping[str, Fit]) -> None:
        """Judge the blocks, and hold the window's votes, which are cheap."""
        plan, past = self.history.plan, self.history.remembered(window, "")
        record = self.record[:, window.start - len(past.markets) : window.start]
        record.flags.writeable = False
        panel = Panel(list(fits), past.markets.index, record, self._rows, plan.blocks)
        failures = {name: fit.failure for name, fit in fits.items() if fit.failure}
        verdicts = self.log.consult("collaboration", window, past, panel, failures)
        for name, fit in fits.items():
            self.blocks[name].append(fit)
            self.record[self._rows[name], window.start : window.stop] = fit.test
        for name, collaboration in plan.collaborations.items():
            names = [block for block in collaboration.blocks if block in verdicts and verdicts[block].sign]
            kept = replace(panel, names=names, verdicts=verdicts, owner=name)
            self._convene(collaboration, window, replace(past, seed=self.history.seed(name, window)), kept)

    def finish(self, runner: Runner) -> dict[str, list[Fit]]:
        """Train the collaborations that learn, and give every collaboration's fits."""
        done = runner.run(self._task(*order) for order in self._to_train) | self._voted
        windows, names = self.history.windows, self.history.plan.collaborations
        for window, name in product(windows, names):
            if failure := done[name, window.number].failure:
                self.log.note(window, Decision(name, "failed", failure))
        return {name: [trimmed(done[name, w.number], w) for w in windows] for name in names}

    def _convene(self, collaboration: Collaboration, window: Window, past: Past, panel: Panel) -> None:
        name, sizes = panel.owner, self.history.plan.walk_forward
        signs = {block: float(panel.verdicts[block].sign) for block in panel.names}
        if not signs:
            why = "none of its blocks is in use, so it stays flat"
            self._voted[name, window.number] = Fit.failed(why, sizes.train, sizes.test)
        elif isinstance(collaboration, TrainedVote) and self._has_record(collaboration, panel, window):
            self._to_train.append((window, name, collaboration, signs))
        else:
            with blame(f"collaboration '{name}', window {window.number}"), seeded(past.seed):
                self._voted[name, window.number] = self._vote(collaboration, past, panel, signs)
            if window.number == 0 and isinstance(collaboration, RecordVote):
                self.log.note(window, Decision(name, "used", "an equal vote, as no block has a record yet"))

    def _has_record(self, vote: TrainedVote, panel: Panel, window: Window) -> bool:
        bars = int((~np.isnan(panel.values(panel.names)).all(axis=0)).sum())
        if bars < vote.shortest_record:
            why = f"an equal vote, until its record of {bars} bars reaches {vote.shortest_record}"
            self.log.note(window, Decision(panel.owner, "used", why))
        return bars >= vote.shortest_record

    def _task(self, window: Window, name: str, vote: TrainedVote, signs: dict[str, float]) -> Task:
        rows = [self._rows[block] for block in signs]
        inputs = self.record[rows, first_training_bar(vote.learner, window) : window.stop].T
        # Each block was trained to be right, so its sign is believed.
        context = Context(believed=(True,) * len(signs), candidates=len(signs))
        return training_task(self.history, window, name, vote.learner.within(context), inputs, signs)

    def _vote(self, collaboration: Collaboration, past: Past, panel: Panel, signs: dict[str, float]) -> Fit:
        weights = {name: float(weight) for name, weight in collaboration.weights(past, panel).items()}
        if not np.isfinite(list(weights.values())).all():
            raise EnsembleError(f"its weights must be numbers, but are {weights}.")
        columns, turns = pd.Index(list(signs), dtype=object), np.array(list(signs.values()))

        def combine(outputs: Floats) -> Floats:
            turned = pd.DataFrame(outputs * turns, columns=columns, copy=False)
            return np.asarray(collaboration.combine(turned, weights), dtype=float).reshape(len(outputs))

        fits = [self.blocks[name][-1] for name in signs]
        # In-sample outputs make the trial batch, since the first window has no others.
        trial = np.nan_to_num(np.array([block.training[-64:] for block in fits], dtype=float).T)
        refuse_peeking(collaboration, combine, trial)
        inputs = {name: sign * weights.get(name, 0.0) for name, sign in signs.items()}
        return replace(combined(fits, combine), inputs=inputs)


def combined(fits: list[Fit], combine: Callable[[Floats], Floats]) -> Fit:
    """The same rule applied to the parts' test, training and validation outputs."""
    test, training, validation = (
        np.clip(combine(np.array([getattr(fit, sample) for fit in fits], dtype=float).T), -1, 1)
        for sample in ("test", "training", "validation")
    )
    return Fit(test, training.astype(np.float32), validation.astype(np.float32))
