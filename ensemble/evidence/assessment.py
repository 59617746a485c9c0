"""The judgement of each block, each collaboration and the meta-goal."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.window import Window
from ensemble.engine.plan import META_GOAL
from ensemble.engine.walk import Walk
from ensemble.evidence.findings import Finding, about_failures, about_fits, about_inputs, about_outputs
from ensemble.evidence.fit_metrics import FitMetrics, Stretch, measure_fit
from ensemble.hierarchy.block import USUAL_SIZE
from ensemble.trading.labels import Labeller
from ensemble.trading.signals import Levels

Level = Literal["knowledge", "collaboration", "meta_goal"]
Sample = Literal["training", "validation", "test"]
SAMPLES: tuple[Sample, ...] = ("training", "validation", "test")
# Neighbouring windows train on nearly the same bars, so only enough are pooled to cover each this often.
COVERAGE = 3
MOST_ASSESSED = 5
"""With more markets, the report and the summary leave out each one's findings, which wait to be asked for."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """One part over all windows. A sample on which it gave no output has no metrics."""

    level: Level
    windows: int
    failures: dict[str, int]
    """How many windows failed for each reason, the commonest first."""
    training: FitMetrics | None
    validation: FitMetrics | None
    test: FitMetrics | None
    findings: tuple[Finding, ...]

    @property
    def samples(self) -> dict[Sample, FitMetrics]:
        """The metrics of each sample that it gave outputs on."""
        return {sample: metrics for sample in SAMPLES if (metrics := getattr(self, sample))}


def assess(walk: Walk) -> dict[str, Assessment]:
    """Each block, each collaboration and the meta-goal of one market's walk, by name."""
    plan = walk.plan
    labeller = Labeller(walk.markets.traded, plan.execution.fill)

    def targets(name: str) -> Floats:
        labels = labeller.labels(0, len(walk.markets), plan.horizon_of(plan.blocks.get(name)))
        # Labels have about unit size, so this puts them on the scale that blocks' outputs are given.
        return np.asarray(np.clip(labels * USUAL_SIZE, -1, 1))

    levels: dict[str, Level] = {
        **dict.fromkeys(plan.blocks, "knowledge"),
        **dict.fromkeys(plan.collaborations, "collaboration"),
        META_GOAL: "meta_goal",
    }
    return {name: _assess(walk, targets(name), name, level) for name, level in levels.items()}


def _assess(walk: Walk, targets: Floats, name: str, level: Level) -> Assessment:
    fits = walk.fits[name]
    failures = dict(Counter(fit.failure for fit in fits if fit.failure).most_common())
    training, validation, test = (measure_fit(_stretches(walk, targets, name, sample)) for sample in SAMPLES)
    findings = [*about_failures(failures, len(fits))]
    if fitted := [fit for fit in fits if not fit.failure]:
        learner = walk.plan.blocks.get(name)
        if test:
            findings += about_outputs(training, validation, test, walk.plan.horizon_of(learner))
        findings += about_fits(fitted, learner)
        if level != "meta_goal" and not (learner and learner.pca):
            findings += about_inputs(list(fitted[-1].inputs), walk.outputs.tail(walk.plan.walk_forward.train))
    return Assessment(level, len(fits), failures, training, validation, test, tuple(findings))


def _stretches(walk: Walk, targets: Floats, name: str, sample: Sample) -> dict[Levels, list[Stretch]]:
    plan, fits = walk.plan, walk.fits[name]
    all_windows = zip(walk.windows, fits, walk.levels, strict=True)
    windows = [(window, fit, levels) for window, fit, levels in all_windows if not fit.failure]
    if sample != "test":
        every = max(len(fits[-1].training) // (COVERAGE * plan.walk_forward.test), 1)
        windows = windows[::-every]
    stretches = defaultdict(list)
    for window, fit, own_levels in windows:
        outputs = getattr(fit, sample)
        levels = own_levels if name == META_GOAL else plan.meta_goal.levels
        stretches[levels].append((outputs, targets[_bars(window, sample, outputs)]))
    return stretches


def _bars(window: Window, sample: Sample, outputs: Floats) -> slice:
    if sample == "test":
        return slice(window.start, window.stop)
    return slice(window.start - len(outputs), window.start)
