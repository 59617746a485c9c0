"""The study beside simpler versions of itself, to see whether each supervisor and block earns its place."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ensemble.api import Study
from ensemble.core.window import show_date
from ensemble.engine.plan import Plan
from ensemble.engine.walk import Walk, count_fits, revote, walk
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.rivals import Ablation, Rival, rival, with_score
from ensemble.hierarchy.collaboration import Vote
from ensemble.hierarchy.supervisor import Unsupervised
from ensemble.learners import Estimator
from ensemble.research.filing import unsaved_run
from ensemble.runtime.runner import Progress, Runtime
from ensemble.store.folder import FITS
from ensemble.store.opening import writing
from ensemble.store.tries import ABLATION
from ensemble.study.prices import Prices
from ensemble.study.result import Result
from ensemble.study.saving import prepare, save
from ensemble.study.walking import with_extras_tested


def ablate(
    study: Study,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Ablation:
    """Run the study, then its rivals on the same dates and costs. With `out`, save it all there.

    The rivals are the study without each supervisor and each block, one ridge regression on all the
    components, their equal vote, and buy and hold. They are not counted as tries.
    """
    result = run_ablated(study, out, Runtime(jobs, cluster, progress))
    assert result.outcome.ablation
    return result.outcome.ablation


def run_ablated(study: Study, out: str | Path | None, runtime: Runtime) -> Result:
    """`Study.run`, with an ablation in the outcome."""
    folder = None if out is None else Path(out)
    with writing(folder) if folder else nullcontext() as opened:
        if opened:
            prepare(study.config, opened)
            opened.claim([ABLATION])
        real = unsaved_run(study, Prices.read(study.config), folder, runtime)
        book = real.outcome.book
        votes = Outcome({trade: _equal_vote(one) for trade, one in real.outcome.walks.items()}).book
        rivals = [rival("the study", book, book), *_rewalked(real, folder, runtime)]
        rivals.append(rival("equal vote of the components", votes, book))
        rivals.append(rival("buy and hold", book, book, "benchmark"))
        ablation = Ablation(tuple(rivals), show_date(book.dates[0]), show_date(book.dates[-1]))
        outcome = with_extras_tested(real.outcome, study.config, real.prices, folder, runtime)
        ablated = replace(real, outcome=replace(outcome, ablation=ablation))
        return save(ablated, folder) if folder else ablated


def _rewalked(real: Result, folder: Path | None, runtime: Runtime) -> Iterator[Rival]:
    walks, panel = real.outcome.walks, real.prices.panel
    rivals: dict[tuple[str, bool], dict[str, Plan]] = defaultdict(dict)
    for trade, plan in real.config.plans.items():
        unassessed = replace(plan, is_assessed=False)
        for name, keeps_blocks, simpler in _simpler_plans(unassessed, walks[trade].plan.walk_forward.train):
            rivals[name, keeps_blocks][trade] = simpler
    refitted = [plans for (_, keeps_blocks), plans in rivals.items() if not keeps_blocks]
    total = sum(count_fits(plans, panel) for plans in refitted)
    # Rivals have the same fitted components, so they share a cache even where there is no folder.
    with (
        TemporaryDirectory() as scratch,
        runtime.open(real.config.code, total, (folder or Path(scratch)) / FITS) as runner,
    ):
        for (name, keeps_blocks), plans in rivals.items():
            theirs = revote(walks, plans, runner) if keeps_blocks else walk(plans, panel, runner)
            yield rival(name, Outcome(theirs).book, real.outcome.book)


def _simpler_plans(plan: Plan, train: int) -> Iterator[tuple[str, bool, Plan]]:
    """Each rival's name, whether its blocks are the study's own fits, and its plan."""
    if not plan.blocks:
        return
    for level, supervisor in plan.supervisors.items():
        if not isinstance(supervisor, Unsupervised):
            others = {**plan.supervisors, level: Unsupervised()}
            yield (
                f"without the {level} supervisor",
                level == "collaboration",
                replace(plan, supervisors=others),
            )
    for name in plan.blocks if len(plan.blocks) > 1 else ():
        yield f"without the block '{name}'", True, _without_block(plan, name)
    # Inputs have unit variance, so this penalty halves the weight of one that stands alone.
    ridge = Estimator(
        estimator="sklearn.linear_model.Ridge", parameters={"alpha": train}, pooled=plan.is_pooled
    )
    flat = replace(
        plan,
        blocks={"flat model": ridge.model_copy(update={"components": tuple(plan.components)})},
        collaborations={"flat vote": Vote(blocks=("flat model",))},
        meta_goal=plan.meta_goal.model_copy(update={"collaborations": ("flat vote",), "components": ()}),
        supervisors=dict.fromkeys(plan.supervisors, Unsupervised()),
    )
    yield "one flat model (ridge)", False, flat


def _without_block(plan: Plan, left_out: str) -> Plan:
    """The plan with this block out of every vote. It stays in the plan, so that the schedule is the same."""
    votes = {}
    for name, vote in plan.collaborations.items():
        others = tuple(block for block in vote.blocks if block != left_out)
        votes[name] = vote.model_copy(update={"blocks": others})
    return replace(plan, collaborations=votes)


def _equal_vote(real: Walk) -> Walk:
    """Each component that has a forecast casts one vote for its side, whatever its scale."""
    voters = [name for name, component in real.plan.components.items() if component.directional]
    votes = np.sign(real.outputs[voters].to_numpy(float))
    return with_score(real, np.nansum(votes, axis=1) / np.maximum((~np.isnan(votes)).sum(axis=1), 1))
