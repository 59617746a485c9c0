"""The walk forward for one traded market, level by level."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.markets import Markets
from ensemble.core.window import Window
from ensemble.engine.collaborating import Collaborating, combined
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.experts import consult_experts, fit_component, fitting_tasks, plain_outputs
from ensemble.engine.history import History
from ensemble.engine.knowledge import train_blocks
from ensemble.engine.plan import Plan
from ensemble.hierarchy.block import Fit, out_of_sample
from ensemble.hierarchy.collaboration import TrainedVote, weighted_vote
from ensemble.runtime.runner import Runner
from ensemble.trading.signals import Levels, signal_codes

META_GOAL = "meta_goal"


@dataclass(frozen=True, eq=False)
class Walk:
    """Everything that the hierarchy gave. Series and frames cover the out-of-sample bars."""

    plan: Plan
    markets: Markets
    windows: list[Window]
    outputs: pd.DataFrame
    """A column for each component, block and collaboration."""
    fits: Mapping[str, list[Fit]]
    """By window, for each fitted component, block and collaboration, and for `META_GOAL`."""
    levels: list[Levels]
    score: pd.Series
    signal: Ints
    decisions: pd.DataFrame


def walk(plan: Plan, markets: Markets, runner: Runner) -> Walk:
    history = History(plan, markets)
    log, first = DecisionLog(history), history.windows[0].start
    experts = consult_experts(history, runner)
    collaborating = Collaborating(history, log)
    for window, fits in train_blocks(history, experts, log, runner):
        collaborating.sit(window, fits)
    collaborations = collaborating.finish(runner)
    goal = [_meta_goal(plan, collaborations, window) for window in history.windows]

    score = np.concatenate([np.zeros(first), np.nan_to_num(out_of_sample(goal))])
    levels = [_levels(history, score, window) for window in history.windows]
    signal = [signal_codes(score[w.start : w.stop], levels[w.number]) for w in history.windows]
    upper = collaborating.blocks | collaborations
    outputs = np.vstack([experts.record[:, first:], *map(out_of_sample, upper.values())])
    return Walk(
        plan=plan,
        markets=markets,
        windows=history.windows,
        outputs=pd.DataFrame(outputs.T, markets.index[first:], [*plan.components, *upper], copy=False),
        fits={**experts.fits, **upper, META_GOAL: goal},
        levels=levels,
        score=pd.Series(score[first:], markets.index[first:], name="score"),
        signal=np.concatenate(signal),
        decisions=log.table(),
    )


def count_fits(plan: Plan, markets: Markets) -> int:
    """About how many tasks a walk hands out, for showing progress."""
    fitted = sum(component.needs_fitting() for component in plan.components.values())
    trained = sum(isinstance(collaboration, TrainedVote) for collaboration in plan.collaborations.values())
    return (fitted + len(plan.blocks) + trained) * len(plan.walk_forward.windows(len(markets)))


def check_causality(plan: Plan, markets: Markets, strict: bool) -> None:
    """Probe the components, and train no block. A fitted one is tried once, or if strict in every window."""
    history = History(plan, markets)
    plain_outputs(history, strict)
    for name, component in plan.components.items():
        for task in fitting_tasks(history, name, strict) if component.needs_fitting() else ():
            if not fit_component(*task.arguments).failure and not strict:
                break


def _meta_goal(plan: Plan, collaborations: Mapping[str, list[Fit]], window: Window) -> Fit:
    names = plan.meta_goal.collaborations
    fits = [collaborations[name][window.number] for name in names]
    weights = np.full(len(names), 1 / len(names))
    fit = combined(fits, lambda outputs: weighted_vote(outputs, weights))
    heard = [name for name, part in zip(names, fits, strict=True) if not part.failure]
    failure = None if heard else "no collaboration has a block to use, so the study stays flat"
    return replace(fit, inputs={name: 1 / len(heard) for name in heard}, failure=failure)


def _levels(history: History, score: Floats, window: Window) -> Levels:
    """Earlier out-of-sample scores are the validation data: no model was fitted on them."""
    first = max(window.train_start, history.windows[0].start)
    returns = history.labeller.labels(first, window.start, 1)
    return history.plan.meta_goal.levels_after(score[first : window.start], returns)
