"""The second stage: two supervisors pick each block's inputs, and every block is trained."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import blame
from ensemble.core.seeds import seeded
from ensemble.core.window import Window
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.experts import Experts
from ensemble.engine.history import History
from ensemble.engine.sittings import Sittings
from ensemble.hierarchy.block import Fit, TrainingSet, train_block
from ensemble.hierarchy.supervisor import Decision, Panel
from ensemble.learners import Context, Learner
from ensemble.runtime.runner import Fits, Runner
from ensemble.runtime.workers import Task


def train_blocks(
    history: History, experts: Experts, log: DecisionLog, runner: Runner
) -> Iterator[tuple[Window, dict[str, Fit]]]:
    """Each window's fits, in order and as soon as they are all in.

    Tasks are drawn lazily, so workers go on fitting while the supervisors sit, before and after.
    """
    done: Fits = {}
    sittings, waiting = Sittings(history, experts, log, runner), deque(history.windows)

    def tasks() -> Iterator[Task]:
        for window in history.windows:
            if not sittings.recall(window, done):
                yield from _tasks(history, experts, log, window)
                sittings.keep(window)

    for _ in runner.fill(done, tasks()):
        while waiting and all((name, waiting[0].number) in done for name in history.plan.blocks):
            window = waiting.popleft()
            yield window, {name: trimmed(done[name, window.number], window) for name in history.plan.blocks}


def _tasks(history: History, experts: Experts, log: DecisionLog, window: Window) -> Iterator[Task]:
    plan, past = history.plan, history.remembered(window, "")
    record = experts.record[:, window.start - len(past.markets) : window.start]
    panel = Panel(list(plan.components), past.markets.index, record, experts.rows, plan.components)
    verdicts = log.consult("component", window, past, panel, experts.failures(window))
    valid = {name for name, verdict in verdicts.items() if verdict.sign}
    for name, learner in plan.blocks.items():
        candidates = [candidate for candidate in learner.components if candidate in valid]
        offered = replace(panel, names=candidates, verdicts=verdicts, owner=name, learner=learner)
        signs = _signs(log.consult("knowledge", window, past, offered, {}), verdicts, candidates)
        first = first_training_bar(learner, window)
        believed = tuple(signs[c] > 0 and plan.components[c].believed(past.markets) for c in signs)
        context = Context(believed=believed, candidates=len(learner.components))
        inputs = experts.seen_in(window, list(signs), first)
        yield training_task(history, window, name, learner.within(context), inputs, signs)


def _signs(
    chosen: Mapping[str, Decision], verdicts: Mapping[str, Decision], order: list[str]
) -> dict[str, float]:
    """A component is inverted if either supervisor says so."""
    picked = [name for name in order if name in chosen and chosen[name].sign]
    return {name: float(min(chosen[name].sign, verdicts[name].sign)) for name in picked}


def first_training_bar(learner: Learner, window: Window) -> int:
    return max(window.start - learner.train, 0) if learner.train else window.train_start


def training_task(
    history: History, window: Window, name: str, learner: Learner, inputs: Floats, signs: dict[str, float]
) -> Task:
    """`inputs` has a column for each of `signs`, from the first training bar to the window's end."""
    walk_forward, first = history.plan.walk_forward, window.stop - len(inputs)
    inputs = inputs * np.array(list(signs.values()))
    upcoming = np.full((walk_forward.test, len(signs)), np.nan)
    upcoming[: window.stop - window.start] = inputs[window.start - first :]
    training = np.ascontiguousarray(inputs[: window.start - first])
    training_set = TrainingSet(training, history.labels(first, window), upcoming, signs, walk_forward.train)
    context = replace(
        learner.context, seed=history.seed(name, window), horizon=history.plan.horizon, names=tuple(signs)
    )
    # The list of candidates has done its work, and would only weigh down the task.
    learner = learner.model_copy(update={"components": ()})
    return Task(
        (name, window.number),
        _train,
        (f"block '{name}', window {window.number}", learner, context, training_set),
    )


def _train(part: str, learner: Learner, context: Context, training_set: TrainingSet) -> Fit:
    with blame(part), seeded(context.seed):
        return train_block(learner.within(context), training_set)


def trimmed(fit: Fit, window: Window) -> Fit:
    """Without the padding of a last, partial window."""
    return replace(fit, test=fit.test[: window.stop - window.start])
