"""The walk forward: a panel of markets, level by level, on one schedule of refits.

1. `experts`: every component is computed and probed for look-ahead.
2. `knowledge`: two supervisors choose each block's inputs, and every block is trained, benched or not.
3. `collaborating`: the third supervisor judges the blocks, and the votes combine those that it kept.
4. `meta_goal`: the votes become each market's score and signal.

A level learns only from the out-of-sample outputs of the one below it. So fits are independent tasks, which
may run anywhere and in any order.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import ceil

from ensemble.core.panel import Panel
from ensemble.core.window import pace
from ensemble.engine.checkpoints import Checkpoints
from ensemble.engine.collaborating import Collaborating
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.experts import Experts, as_components_see_it, plain_outputs
from ensemble.engine.finished import Tables, Walk
from ensemble.engine.fitted_components import fit_component, fit_components, fitting_tasks
from ensemble.engine.joining import Joining, market_tracks, sidelined
from ensemble.engine.knowledge import BlockFits, Knowledge
from ensemble.engine.meta_goal import apply_meta_goal, market_signals
from ensemble.engine.plan import Plan
from ensemble.engine.track import MarketTrack, Track, UniverseTrack
from ensemble.hierarchy.collaboration import TrainedVote
from ensemble.learners import ClassWeighted
from ensemble.runtime.runner import Fits, Runner

__all__ = ["Walk", "check_causality", "count_fits", "revote", "walk"]


def walk(
    plans: Mapping[str, Plan],
    panel: Panel,
    runner: Runner,
    before_fits: Callable[[Mapping[str, int]], None] | None = None,
) -> dict[str, Walk]:
    """Walk all traded markets forward together. The order in which they are given changes nothing.

    A market that is too young to decide on any bar, or that ended before the first window, gets no walk.
    `before_fits` is given the first bar that each other one decides on, and may refuse the study.
    """
    experts, markets = _prepare(plans, panel, threads=runner.workers.threads)
    if before_fits:
        before_fits(_first_bars(markets))
    if any(component.needs_fitting() for component in experts.components.values()):
        for market in markets.values():
            fit_components(market, experts, runner)
    tracks = _judged(markets)
    collaborating = Collaborating(tracks)
    if tracks[0].plan.blocks:
        _walk_blocks(Knowledge(tracks, experts), collaborating, runner, count_fits(plans, panel))
    walks = _walks([markets[name] for name in plans if name in markets], collaborating, experts, panel)
    tracks[0].history.forget()
    return walks


def revote(walks: Mapping[str, Walk], plans: Mapping[str, Plan], runner: Runner) -> dict[str, Walk]:
    """The walks under these plans' collaborations and collaboration supervisor, with the blocks as they are.

    No block depends on a vote, so the scores equal those of a whole new walk. The log has only the votes.
    """
    first = next(iter(walks.values()))
    markets = {name: _to_vote_again(track, plans[name]) for name, track in first.tables.tracks.items()}
    tracks = _judged(markets)
    fits = defaultdict[int, BlockFits](dict)
    for real in {walk.judged_with.name: walk.judged_with for walk in walks.values()}.values():
        for number in real.windows:
            fits[number][real.name] = {block: real.fits[block][number] for block in real.plan.blocks}
    collaborating = Collaborating(tracks)
    for number in sorted(fits):
        collaborating.step(number, fits[number])
    collaborating.finish(runner)
    return _walks(
        [markets[name] for name in plans if name in markets], collaborating, first.tables.experts, first.panel
    )


def count_fits(plans: Mapping[str, Plan], panel: Panel) -> int:
    """About how many tasks a walk hands out, for showing progress."""
    own_fits = 0
    pooled_fits = Counter[str]()
    sized: dict[tuple[int, float], Plan] = {}
    for name, markets in panel.views.items():
        alike = id(plans[name].components), pace(markets.bars_per_year)
        if alike not in sized:  # Thousands of markets may share one hierarchy.
            sized[alike] = plans[name].sized(markets.bars_per_year)
        plan = sized[alike]
        bars = max(len(panel.rows[name]) - plans[name].warm_up(markets.bars_per_year), 0)
        test = plan.walk_forward.test
        parts = len(plan.fitted_components)
        parts += sum(isinstance(vote, TrainedVote) for vote in plan.collaborations.values())
        for block, learner in plan.blocks.items():
            if isinstance(learner, ClassWeighted):
                continue  # It hands out no task.
            if learner.pooled:
                refits = ceil(bars / max(learner.refit or test, test))
                pooled_fits[block] = max(pooled_fits[block], refits)
            else:
                parts += 1
        own_fits += parts * ceil(bars / test)
    return own_fits + pooled_fits.total()


def check_causality(plans: Mapping[str, Plan], panel: Panel, strict: bool) -> Joining:
    """Probe the components, and train no block. A fitted one is tried once, or if strict in every window.

    Gives when each market would start to decide.
    """
    experts, markets = _prepare(plans, panel, strict)
    experts.deferred.complete()
    for market in markets.values():
        for name in market.plan.fitted_components:
            for task in fitting_tasks(market, name, strict):
                if not fit_component(*task.arguments).failure and not strict:
                    break
    return Joining(_first_bars(markets), sidelined(markets.values()))


def _first_bars(markets: Mapping[str, MarketTrack]) -> dict[str, int]:
    return {name: market.first for name, market in markets.items() if market.windows}


def _prepare(
    plans: Mapping[str, Plan], panel: Panel, strict: bool = False, threads: int = 1
) -> tuple[Experts, dict[str, MarketTrack]]:
    """The plain components' outputs, and each market's track in the order of their names."""
    panel = as_components_see_it(plans, panel, strict)
    experts = plain_outputs(plans, panel, strict, threads)
    return experts, market_tracks(plans, panel, experts)


def _judged(markets: Mapping[str, MarketTrack]) -> list[Track]:
    """The tracks that the supervisors judge: each market's, or the one of their universe."""
    oldest = min(markets.values(), key=lambda market: market.cells.rows[0])
    return [UniverseTrack(oldest)] if oldest.plan.is_universe else list(markets.values())


def _to_vote_again(real: MarketTrack, other: Plan) -> MarketTrack:
    """The track with another plan's votes, and with none of its decisions or its blocks' fits."""
    track = copy(real)
    track.plan = replace(real.plan, collaborations=other.collaborations, supervisors=other.supervisors)
    track.log = DecisionLog(track.plan)
    track.fits = {name: fits for name, fits in real.fits.items() if name in real.plan.components}
    return track


def _walk_blocks(knowledge: Knowledge, collaborating: Collaborating, runner: Runner, fit_count: int) -> None:
    """Train the blocks and hold the votes of every refit that has no checkpoint."""
    refits = len(knowledge.pooled.history.schedule)
    checkpoints = Checkpoints(knowledge, collaborating, runner.cache)
    numbers = range(checkpoints.restore(), refits)
    runner.skip(fit_count * numbers.start // refits)
    waiting = deque(numbers)

    def vote_on_next_refit(done: Fits) -> bool:
        if not waiting or (fits := knowledge.fits(waiting[0], done)) is None:
            return False
        number = waiting.popleft()
        collaborating.step(number, fits)
        if not collaborating.is_waiting:
            checkpoints.keep(number + 1)
        return True

    runner.run(knowledge.tasks(numbers, checkpoints.models()), vote_on_next_refit)
    collaborating.finish(runner)
    checkpoints.keep(refits)
    if numbers:
        checkpoints.keep_evidence()


def _walks(
    markets: Sequence[MarketTrack], collaborating: Collaborating, experts: Experts, panel: Panel
) -> dict[str, Walk]:
    """Apply the meta-goal, and give each of these markets that decided anything its view of the tables."""
    judged = {track.name: track for track in collaborating.tracks}
    goal = apply_meta_goal(collaborating.tracks, experts)
    tracks = {market.name: market for market in sorted(markets, key=lambda market: market.name)}
    tables = Tables(experts, collaborating.outputs, goal, tracks, sidelined(markets))
    walks = {}
    for market in markets:
        if market.windows:
            score, levels, signal = market_signals(market, goal)
            walks[market.name] = Walk(
                plan=market.plan,
                markets=market.markets,
                windows=list(market.windows.values()),
                levels=levels,
                score=score,
                signal=signal,
                panel=panel,
                tables=tables,
                track=market,
                judged_with=collaborating.tracks[0] if market.plan.is_universe else judged[market.name],
            )
    return walks
