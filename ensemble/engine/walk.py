"""The walk forward: a universe of markets, level by level, on one schedule of refits.

1. `experts`: every component is computed and probed for look-ahead.
2. `knowledge`: two supervisors choose each block's inputs, and every block is trained, benched or not.
3. `collaborating`: the third supervisor judges the blocks, and the votes combine those that it kept.
4. Here, the meta-goal turns the votes into each market's score and signal.

A level learns only from the out-of-sample outputs of the one below it. So fits are independent tasks, which
may run anywhere and in any order.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.window import Window
from ensemble.data.baskets import Baskets
from ensemble.engine.checkpoints import Checkpoints
from ensemble.engine.collaborating import Collaborating, combined
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.experts import Experts, consult_experts, fit_component, fitting_tasks, plain_outputs
from ensemble.engine.history import History, Schedule
from ensemble.engine.knowledge import BlockFits, Knowledge
from ensemble.engine.plan import META_GOAL, Plan
from ensemble.engine.track import Track
from ensemble.hierarchy.block import Fit, out_of_sample
from ensemble.hierarchy.collaboration import TrainedVote, weighted_vote
from ensemble.runtime.runner import Fits, Runner
from ensemble.trading.signals import Levels, signal_codes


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
    """For each window, the scores at which to enter and exit."""
    score: pd.Series
    """The meta-goal's output, from -1 to 1."""
    signal: Ints
    panel: Panel
    """All the study's traded markets."""
    history: History
    decision_log: DecisionLog

    @property
    def log(self) -> pd.DataFrame:
        """The decisions, each with its `owner` block, the `part` decided on and the `code` of its reason."""
        return self.decision_log.table

    @property
    def decisions(self) -> pd.DataFrame:
        """The supervisors' decisions, as in decisions.csv."""
        return self.log.drop(columns=["owner", "part", "code"])

    @property
    def window_numbers(self) -> Ints:
        """The number of each row's window."""
        return np.repeat([w.number for w in self.windows], [w.stop - w.start for w in self.windows])


def walk(plans: Mapping[str, Plan], panel: Panel, runner: Runner) -> dict[str, Walk]:
    """Walk all traded markets forward together. The order in which they are given changes nothing."""
    schedule, histories, records = _prepare(plans, panel)
    tracks = []
    for history in histories:
        experts = consult_experts(history, records[history.name], runner)
        tracks.append(Track(history.plan, history, experts))
    if tracks[0].plan.blocks:
        _walk_blocks(tracks, schedule, runner, count_fits(plans, panel))
    return _walks(tracks, panel, order=plans)


def revote(walks: Mapping[str, Walk], plans: Mapping[str, Plan], runner: Runner) -> dict[str, Walk]:
    """The walks under these plans' collaborations and collaboration supervisor, with the blocks as they are.

    No block depends on a vote, so the scores equal those of a whole new walk. The log has only the votes.
    """
    tracks, fits = [], defaultdict[int, BlockFits](dict)
    for name, real in sorted(walks.items()):
        components, history, other = real.plan.components, real.history, plans[name]
        record = np.full((len(components), len(history.markets)), np.nan)
        record[:, history.first :] = real.outputs[list(components)].T
        plan = replace(real.plan, collaborations=other.collaborations, supervisors=other.supervisors)
        tracks.append(Track(plan, history, Experts(components, record, fits={})))
        for place, window in enumerate(real.windows):
            fits[window.number][name] = {block: real.fits[block][place] for block in plan.blocks}
    collaborating = Collaborating(tracks)
    for number in sorted(fits):
        collaborating.step(number, fits[number])
    collaborating.finish(runner)
    return _walks(tracks, real.panel, order=walks)


def count_fits(plans: Mapping[str, Plan], panel: Panel) -> int:
    """About how many tasks a walk hands out, for showing progress."""
    own_fits, pooled_fits = 0, Counter[str]()
    for name, markets in panel.views.items():
        plan = plans[name].sized(markets.bars_per_year)
        bars = max(len(markets) - plans[name].warm_up(markets.bars_per_year), 0)
        test = plan.walk_forward.test
        parts = len(plan.fitted_components)
        parts += sum(isinstance(vote, TrainedVote) for vote in plan.collaborations.values())
        for block, learner in plan.blocks.items():
            if learner.is_pooled:
                refits = ceil(bars / max(learner.refit_bars or test, test))
                pooled_fits[block] = max(pooled_fits[block], refits)
            else:
                parts += 1
        own_fits += parts * ceil(bars / test)
    return own_fits + pooled_fits.total()


def check_causality(plans: Mapping[str, Plan], panel: Panel, strict: bool) -> None:
    """Probe the components, and train no block. A fitted one is tried once, or if strict in every window."""
    for history in _prepare(plans, panel, strict)[1]:
        for name in history.plan.fitted_components:
            for task in fitting_tasks(history, name, strict):
                if not fit_component(*task.arguments).failure and not strict:
                    break


def _prepare(
    plans: Mapping[str, Plan], panel: Panel, strict: bool = False
) -> tuple[Schedule, list[History], dict[str, Floats]]:
    """The schedule, each market's history in the order of their names, and its plain components' outputs."""
    markets, records, first = {}, {}, {}
    views = Baskets(panel, {name: plan.relations for name, plan in plans.items()}).added().views
    for name, plan in sorted(plans.items()):
        markets[name] = views[name]
        # The built-in components are the same code in every market, so one market is enough to probe them on.
        records[name] = plain_outputs(plan, markets[name], strict, probe_certified=name == min(plans))
        first[name] = _first_bar(plan, markets[name], records[name])
    schedule = Schedule.of(plans, panel, first)
    histories = [History(plans[name], markets[name], schedule, first[name]) for name in markets]
    return schedule, histories, records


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


def _walks(tracks: Sequence[Track], panel: Panel, order: Iterable[str]) -> dict[str, Walk]:
    by_name = {track.history.name: track for track in tracks}
    return {name: _finished(by_name[name], panel) for name in order}


def _finished(track: Track, panel: Panel) -> Walk:
    """Apply the meta-goal to one market's fits, and put its windows end to end."""
    history, experts = track.history, track.experts
    windows, first = list(history.windows.values()), history.first
    fits = {}
    for name, by_number in {**experts.fits, **track.fits}.items():
        fits[name] = [by_number[number] for number in history.windows]
    fits[META_GOAL] = [_meta_goal(track, window) for window in windows]
    score = np.concatenate([np.zeros(first), np.nan_to_num(out_of_sample(fits[META_GOAL]))])
    levels, signals = [], []
    for window in windows:
        levels.append(_levels(history, score, window))
        signals.append(signal_codes(score[window.start : window.stop], levels[-1]))
    trained = [out_of_sample(fits[name]) for name in track.fits]
    outputs, dates = np.vstack([experts.record[:, first:], *trained]), history.markets.index[first:]
    return Walk(
        plan=track.plan,
        markets=history.markets,
        windows=windows,
        outputs=pd.DataFrame(outputs.T, dates, [*experts.rows, *track.fits], copy=False),
        fits=fits,
        levels=levels,
        score=pd.Series(score[first:], dates, name="score"),
        signal=np.concatenate(signals),
        panel=panel,
        history=history,
        decision_log=track.log,
    )


def _meta_goal(track: Track, window: Window) -> Fit:
    """The mean of the collaborations and of the components that are traded as they are."""
    goal, experts = track.plan.meta_goal, track.experts
    fits = {name: track.fits[name][window.number] for name in goal.collaborations or ()}
    unseen = np.full(track.history.kept(window), np.nan, dtype=np.float32)
    for name in goal.components:
        fits[name] = Fit(experts.record[experts.rows[name], window.start : window.stop], unseen, unseen)
    weights = np.full(len(fits), 1 / len(fits))
    heard = [name for name, fit in fits.items() if not fit.failure]
    shares = {name: 1 / len(heard) for name in heard}
    mean = combined(list(fits.values()), lambda outputs: weighted_vote(outputs, weights), shares)
    return (
        mean
        if heard
        else replace(mean, failure="no collaboration has a block to use, so the study stays flat")
    )


def _levels(history: History, score: Floats, window: Window) -> Levels:
    """Earlier out-of-sample scores are the validation data: no model was fitted on them."""
    first = max(window.train_start, history.first)
    returns = history.labeller.labels(first, window.start, 1)
    bars = slice(first, window.start)
    return history.plan.meta_goal.levels_after(score[bars], returns, history.costs.trading[bars])
