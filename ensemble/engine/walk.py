"""The walk forward: a universe of markets, level by level, on one schedule of refits."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import ceil

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Markets
from ensemble.core.window import Window
from ensemble.data.universe import Universe
from ensemble.engine.checkpoints import Checkpoints
from ensemble.engine.collaborating import Collaborating, combined
from ensemble.engine.experts import consult_experts, fit_component, fitting_tasks, plain_outputs
from ensemble.engine.history import History, Schedule
from ensemble.engine.knowledge import Knowledge
from ensemble.engine.plan import META_GOAL, Plan
from ensemble.engine.pooling import warm_up
from ensemble.engine.track import Track
from ensemble.hierarchy.block import Fit, out_of_sample
from ensemble.hierarchy.collaboration import TrainedVote, weighted_vote
from ensemble.runtime.runner import Fits, Runner
from ensemble.runtime.tasks import Task
from ensemble.trading.signals import Levels, signal_codes

LONG_POOL = 100_000
"""Bars, over all markets, from which pooled fits repay starting other processes at once."""


@dataclass(frozen=True, eq=False)
class Walk:
    """Everything that the hierarchy gave for one market. Series and frames cover its out-of-sample bars."""

    plan: Plan
    markets: Markets
    windows: list[Window]
    """Those in which it has bars. In a portfolio their numbers may start late, and have gaps."""
    outputs: pd.DataFrame
    """A column for each component, block and collaboration."""
    fits: Mapping[str, list[Fit]]
    """One for each of `windows`: of each fitted component, block and collaboration, and of `META_GOAL`."""
    levels: list[Levels]
    score: pd.Series
    signal: Ints
    tabulate: Callable[[], pd.DataFrame]
    """Makes the `log`, which a permutation never asks for."""

    @property
    def log(self) -> pd.DataFrame:
        """The decisions, each with its `owner` block, the `part` decided on and the `code` of its reason."""
        return self.tabulate()

    @property
    def decisions(self) -> pd.DataFrame:
        """The supervisors' decisions, as in decisions.csv."""
        return self.log.drop(columns=["owner", "part", "code"])

    @property
    def window_numbers(self) -> Ints:
        """The number of each row's window."""
        return np.repeat([w.number for w in self.windows], [w.stop - w.start for w in self.windows])


def walk(plans: Mapping[str, Plan], universe: Universe, runner: Runner) -> dict[str, Walk]:
    """Walk all traded markets forward together. The order in which they are given changes nothing."""
    if next(iter(plans.values())).is_pooled and sum(map(len, universe.markets.values())) >= LONG_POOL:
        runner.expect_long_tasks(Task("warm-up", warm_up, ()))
    schedule, histories, records = _prepare(plans, universe)
    tracks = [
        Track(history, consult_experts(history, records[history.name], runner)) for history in histories
    ]
    if tracks[0].plan.blocks:
        _walk_blocks(tracks, schedule, runner, count_fits(plans, universe))
    walks = {track.history.name: _finished(track) for track in tracks}
    return {name: walks[name] for name in plans}


def count_fits(plans: Mapping[str, Plan], universe: Universe) -> int:
    """About how many tasks a walk hands out, for showing progress."""
    own_fits, pooled_fits = 0, 0
    for name, plan in plans.items():
        markets = universe.markets[name]
        bars_per_year = markets.bars_per_year
        sized = plan.sized(bars_per_year)
        test, blocks = sized.walk_forward.test, sized.blocks.values()
        bars = max(len(markets) - plan.warm_up(bars_per_year), 0)
        parts = sum(component.needs_fitting() for component in plan.components.values())
        parts += sum(isinstance(vote, TrainedVote) for vote in plan.collaborations.values())
        parts += sum(not block.is_pooled for block in blocks)
        own_fits += parts * ceil(bars / test)
        spans = [max(block.refit_bars or test, test) for block in blocks if block.is_pooled]
        pooled_fits = max(pooled_fits, sum(ceil(bars / span) for span in spans))
    return own_fits + pooled_fits


def check_causality(plans: Mapping[str, Plan], universe: Universe, strict: bool) -> None:
    """Probe the components, and train no block. A fitted one is tried once, or if strict in every window."""
    for history in _prepare(plans, universe, strict)[1]:
        for name, component in history.plan.components.items():
            for task in fitting_tasks(history, name, strict) if component.needs_fitting() else ():
                if not fit_component(*task.arguments).failure and not strict:
                    break


def _prepare(
    plans: Mapping[str, Plan], universe: Universe, strict: bool = False
) -> tuple[Schedule, list[History], dict[str, Floats]]:
    """The schedule, each market's history in the order of their names, and its plain components' outputs."""
    names = sorted(plans)
    markets = {name: universe.with_baskets(name, plans[name].relations) for name in names}
    # The built-in components are the same code in every market, so one market is enough to probe them on.
    records = {name: plain_outputs(plans[name], markets[name], strict, name == names[0]) for name in names}
    first = {name: _first_bar(plans[name], markets[name], records[name]) for name in names}
    schedule = Schedule.of(plans, universe, first)
    return schedule, [History(plans[name], markets[name], schedule, first[name]) for name in names], records


def _walk_blocks(tracks: Sequence[Track], schedule: Schedule, runner: Runner, fit_count: int) -> None:
    """Train the blocks and hold the votes of every refit that has no checkpoint."""
    knowledge, collaborating = Knowledge(tracks, schedule), Collaborating(tracks)
    checkpoints = Checkpoints(tracks, knowledge.pooled.log, schedule, runner.cache)
    numbers = range(checkpoints.restore(), len(schedule))
    runner.skip(fit_count * numbers.start // len(schedule))
    waiting = deque(numbers)

    def vote_on_next_refit(done: Fits) -> bool:
        if not waiting or (fits := knowledge.fits(waiting[0], done)) is None:
            return False
        number = waiting.popleft()
        collaborating.step(number, fits)
        if not collaborating.is_waiting:
            checkpoints.keep(number + 1)
        return True

    runner.run(knowledge.tasks(numbers), vote_on_next_refit)
    collaborating.finish(runner)
    checkpoints.keep(len(schedule))


def _first_bar(plan: Plan, markets: Markets, record: Floats) -> int:
    """The first bar on which a market could decide: after its warm-up, or a rule's first opinion."""
    plan.require_bars(len(markets), markets.bars_per_year)
    if plan.is_trained:
        return plan.warm_up(markets.bars_per_year)
    traded = np.isin(list(plan.components), plan.meta_goal.components)
    has_opinion = ~np.isnan(record[traded]).all(axis=0)
    if not has_opinion.any():
        raise EnsembleError(
            f"meta_goal: its components have no opinion on any of the {len(markets):,} bars of "
            f"'{markets.trade}'. Use a longer file, or shorter lengths."
        )
    return int(has_opinion.argmax())


def _finished(track: Track) -> Walk:
    """Apply the meta-goal to one market's fits, and put its windows end to end."""
    history, experts = track.history, track.experts
    windows, first, index = list(history.windows.values()), history.first, history.markets.index
    goal = [_meta_goal(track, window) for window in windows]
    score = np.concatenate([np.zeros(first), np.nan_to_num(out_of_sample(goal))])
    levels = [_levels(history, score, window) for window in windows]
    signal = [signal_codes(score[w.start : w.stop], own) for w, own in zip(windows, levels, strict=True)]
    fits = {
        name: [by_window[w.number] for w in windows]
        for name, by_window in {**experts.fits, **track.fits}.items()
    }
    outputs = np.vstack([experts.record[:, first:], *(out_of_sample(fits[name]) for name in track.fits)])
    return Walk(
        plan=track.plan,
        markets=history.markets,
        windows=windows,
        outputs=pd.DataFrame(outputs.T, index[first:], [*experts.rows, *track.fits], copy=False),
        fits=fits | {META_GOAL: goal},
        levels=levels,
        score=pd.Series(score[first:], index[first:], name="score"),
        signal=np.concatenate(signal),
        tabulate=cache(partial(track.log.table, history)),
    )


def _meta_goal(track: Track, window: Window) -> Fit:
    """The mean of the collaborations and of the components that are traded as they are."""
    goal, experts = track.plan.meta_goal, track.experts
    fits = {name: track.fits[name][window.number] for name in goal.collaborations or ()}
    unseen = np.full(track.history.kept(window), np.nan, dtype=np.float32)
    for name in goal.components:
        fits[name] = Fit(experts.record[experts.rows[name], window.start : window.stop], unseen, unseen)
    weights = np.full(len(fits), 1 / len(fits))
    mean = combined(list(fits.values()), lambda outputs: weighted_vote(outputs, weights))
    heard = [name for name, fit in fits.items() if not fit.failure]
    failure = None if heard else "no collaboration has a block to use, so the study stays flat"
    return replace(mean, inputs={name: 1 / len(heard) for name in heard}, failure=failure)


def _levels(history: History, score: Floats, window: Window) -> Levels:
    """Earlier out-of-sample scores are the validation data: no model was fitted on them."""
    first = max(window.train_start, history.first)
    returns = history.labeller.labels(first, window.start, 1)
    bars = slice(first, window.start)
    return history.plan.meta_goal.levels_after(score[bars], returns, history.costs.trading[bars])
