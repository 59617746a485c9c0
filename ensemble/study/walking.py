"""A study's walk forward, on the workers and with the cache that a command has."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ensemble.engine.plan import Plan
from ensemble.engine.training import THREAD_SAFE
from ensemble.engine.walk import Walk, count_fits, walk
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Extras, rival
from ensemble.hierarchy.collaboration import MetaGoal, TrainedVote
from ensemble.learners import ClassWeighted, Learner
from ensemble.runtime.runner import Runtime
from ensemble.store.folder import FITS
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.study.rehearsal import rehearse


def walk_study(config: StudyConfig, prices: Prices, folder: Path | None, runtime: Runtime) -> dict[str, Walk]:
    """Each traded market's walk over these prices. Hold the lock of the `folder` whose cache it uses."""
    return _walk(config.plans, config, prices, folder, runtime)


def with_extras_tested(
    outcome: Outcome, config: StudyConfig, prices: Prices, folder: Path | None, runtime: Runtime
) -> Outcome:
    """The outcome, beside a second walk without the study's `extra_components`, if it has any."""
    plans = {name: _without_extras(plan) for name, plan in config.plans.items()}
    first = next(iter(plans.values()))
    if not first.extras or not (first.meta_goal.collaborations or first.meta_goal.components):
        return outcome
    book = outcome.book
    without = rival("without them", Outcome(_walk(plans, config, prices, folder, runtime)).book, book)
    return outcome.with_evidence(extras=Extras(first.extras, without.sharpe + without.shortfall, without))


def _without_extras(plan: Plan) -> Plan:
    """With the extra components out of every block and the meta-goal. Dates and seeds stay the same."""
    if not plan.extras:
        return plan

    def others(part: Learner | MetaGoal) -> dict[str, tuple[str, ...]]:
        return {"components": tuple(one for one in part.components if plan.families[one] not in plan.extras)}

    blocks = {name: block.model_copy(update=others(block)) for name, block in plan.blocks.items()}
    goal = plan.meta_goal.model_copy(update=others(plan.meta_goal))
    return replace(plan, blocks=blocks, meta_goal=goal, is_assessed=False)


def _walk(
    plans: Mapping[str, Plan], config: StudyConfig, prices: Prices, folder: Path | None, runtime: Runtime
) -> dict[str, Walk]:
    total = count_fits(plans, prices.panel)
    batch = 2 if any(plan.is_pooled for plan in plans.values()) else 4  # Pooled fits are longer.
    if config.is_universe:
        batch = 1  # And these hold hundreds of megabytes.
    execution = config.sections.execution
    # Otherwise a file of rates that begins too late would be found only after the last fit.
    may_refuse = execution.fx or execution.cash or execution.benchmark or execution.session
    before_fits = partial(rehearse, prices) if may_refuse else None
    in_threads = prices.panel.is_portfolio and all(map(_suits_threads, plans.values()))
    with runtime.open(config.code, total, folder / FITS if folder else None, batch, in_threads) as runner:
        return walk(plans, prices.panel, runner, before_fits)


def _suits_threads(plan: Plan) -> bool:
    """Whether all its tasks are pooled fits that are safe in threads. Smaller ones are mostly Python."""
    if plan.fitted_components or any(isinstance(vote, TrainedVote) for vote in plan.collaborations.values()):
        return False
    handed_out = [block for block in plan.blocks.values() if not isinstance(block, ClassWeighted)]
    return all(block.pooled and type(block) in THREAD_SAFE for block in handed_out)
