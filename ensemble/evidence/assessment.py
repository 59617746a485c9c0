"""The judgement of each block, each collaboration and the meta-goal, with its faults in plain words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.engine.plan import META_GOAL
from ensemble.engine.walk import Walk
from ensemble.evidence.fit_metrics import FitMetrics, Stretch, measure_fit
from ensemble.hierarchy.block import USUAL_SIZE, Fit
from ensemble.learners import KernelRegression, KernelSVC, Learner
from ensemble.trading.moves import Labeller
from ensemble.trading.signals import Levels

Level = Literal["knowledge", "collaboration", "meta_goal"]
Sample = Literal["training", "validation", "test"]
SAMPLES: tuple[Sample, ...] = ("training", "validation", "test")
COVERAGE = 3
"""Neighbouring windows train on nearly the same bars, so just enough are pooled to cover each so often."""
MOST_ASSESSED = 5
"""With more markets, the report and the summary leave out each one's findings, which wait to be asked for."""

SMALLEST_GAP = 0.03
"""In hit rate, between a sample that it saw and the test sample."""
SAMPLES_PER_WEIGHT = 10
CONTRARY_ENTRIES = 0.15
"""The share of one side's entries that go against the desired signal."""
ONE_SIDED = 0.8
"""The share of its signals, holds aside, that lean one way."""
RISE = 1.05
"""The last training loss over the lowest."""
NARROW, OFF_CENTRE = 0.25, 0.5
"""In standard deviations of the target."""
REDUNDANT, MOST_COMPARED, FEWEST_BARS = 0.9, 200, 30
"""The correlation at which two inputs repeat each other, and the inputs and bars to measure it on."""
KERNEL_INPUTS = 15


class Finding(NamedTuple):
    """One fault of a model."""

    kind: str
    """A fixed name, such as `only_holds`, for programs to test."""
    sentence: str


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
    plan, labeller = walk.plan, Labeller(walk.markets.traded, walk.plan.execution.fill)
    levels: dict[str, Level] = dict.fromkeys(plan.blocks, "knowledge")
    levels |= dict.fromkeys(plan.collaborations, "collaboration")
    levels[META_GOAL] = "meta_goal"
    return {name: _assess(walk, labeller, name, level) for name, level in levels.items()}


def _assess(walk: Walk, labeller: Labeller, name: str, level: Level) -> Assessment:
    fits, learner = walk.fits[name], walk.plan.blocks.get(name)
    horizon = walk.plan.horizon_of(learner)
    # Labels have about unit size, so this puts them on the scale that blocks' outputs are given.
    targets = np.clip(labeller.labels(0, len(walk.markets), horizon) * USUAL_SIZE, -1, 1)
    training, validation, test = (measure_fit(_stretches(walk, targets, name, sample)) for sample in SAMPLES)
    failures = dict(Counter(fit.failure for fit in fits if fit.failure and fit.inputs).most_common())
    findings = list(_about_failures(failures, len(fits)))
    if idle := sum(bool(fit.failure) and not fit.inputs for fit in fits):
        when = _in_windows(idle, len(fits))
        findings.append(Finding("no_input", f"It had no input in {when}, as nothing below it was in use."))
    if test:
        findings += about_outputs(training, validation, test, horizon)
    if fitted := [fit for fit in fits if not fit.failure]:
        findings += about_fits(fitted, learner)
        if level != "meta_goal" and not (learner and learner.pca):
            findings += about_inputs(list(fitted[-1].inputs), walk.outputs.tail(walk.plan.walk_forward.train))
    return Assessment(level, len(fits), failures, training, validation, test, tuple(findings))


def _stretches(walk: Walk, targets: Floats, name: str, sample: Sample) -> dict[Levels, list[Stretch]]:
    plan, fits = walk.plan, walk.fits[name]
    places = [place for place, fit in enumerate(fits) if not fit.failure]
    if sample != "test":
        every = max(len(fits[-1].training) // (COVERAGE * plan.walk_forward.test), 1)
        places = places[::-every]
    stretches = defaultdict(list)
    for place in places:
        outputs, first = getattr(fits[place], sample), walk.windows[place].start
        if sample != "test":
            first -= len(outputs)
        levels = walk.levels[place] if name == META_GOAL else plan.meta_goal.levels
        stretches[levels].append((outputs, targets[first : first + len(outputs)]))
    return stretches


def _about_failures(failures: Mapping[str, int], windows: int) -> Iterator[Finding]:
    """How often it failed, and the commonest reason. `failures` counts windows by reason."""
    if failures:
        failed, reason = sum(failures.values()), next(iter(failures)).rstrip(".")
        mostly = ", most often" if len(failures) > 1 else ""
        yield Finding("failed", f"It failed in {_in_windows(failed, windows)}{mostly}: {reason}.")


def _in_windows(count: int, windows: int) -> str:
    return "every window" if count == windows else f"{count} of {windows} windows"


def about_outputs(
    training: FitMetrics | None, validation: FitMetrics | None, test: FitMetrics, horizon: int
) -> Iterator[Finding]:
    """The faults that its out-of-sample outputs show."""
    for sample, metrics in {"training": training, "validation": validation}.items():
        if metrics and _flatters(metrics, test, horizon):
            yield Finding(
                f"specialised_on_{sample}",
                f"It has specialised on the {sample} data: its hit rate is {metrics.hit_rate:.0%} there, "
                f"and {test.hit_rate:.0%} on test data.",
            )
    yield from _about_signals(test.matrix.counts)
    if test.output_spread < NARROW * test.target_spread:
        yield Finding(
            "narrow",
            f"Its outputs are much narrower than the target: a spread of {test.output_spread:.2f} "
            f"against {test.target_spread:.2f}.",
        )
    if abs(test.output_mean - test.target_mean) > OFF_CENTRE * test.target_spread:
        yield Finding(
            "off_centre",
            f"Its outputs centre on {test.output_mean:.2f}, but the target on {test.target_mean:.2f}.",
        )


def about_fits(fits: Sequence[Fit], learner: Learner | None) -> Iterator[Finding]:
    """The faults that show in its training."""
    details = [fit.details for fit in fits]
    ratios = [d["rows"] / d["parameters"] for d in details if d.get("parameters") and "rows" in d]
    if ratios and median(ratios) < SAMPLES_PER_WEIGHT:
        yield Finding(
            "few_samples",
            f"It has only {median(ratios):.1f} samples per weight, and wants about {SAMPLES_PER_WEIGHT}. "
            "Make it smaller, or train it on more bars.",
        )
    loss_curves = [own["losses"] for own in details if own.get("losses")]
    if rising := sum(losses[-1] > RISE * min(losses) for losses in loss_curves):
        yield Finding(
            "rising_error",
            f"Its training error rose in {rising} of {len(fits)} fits. Try a lower learning rate.",
        )
    inputs = max(fit.details.get("chosen", {}).get("pca", len(fit.inputs)) for fit in fits)
    if isinstance(learner, KernelRegression | KernelSVC) and inputs > KERNEL_INPUTS:
        yield Finding(
            "too_many_inputs",
            f"It has up to {inputs} inputs, and a kernel degrades past 10 to {KERNEL_INPUTS}. "
            "Give it fewer, or set pca.",
        )
    notes = Counter(chain.from_iterable(set(own.get("notes", ())) for own in details))
    for note, count in notes.most_common(1):
        yield Finding("note", f"In {count} of {len(fits)} fits: {note}")


def about_inputs(names: Sequence[str], outputs: pd.DataFrame) -> Iterator[Finding]:
    """Whether the latest inputs repeat each other, judged on their recent outputs."""
    names = list(names[:MOST_COMPARED])
    if len(names) < 2 or len(outputs) < FEWEST_BARS:
        return
    alike = np.nan_to_num(np.triu(outputs[names].corr(min_periods=FEWEST_BARS).to_numpy(), 1))
    if pairs := int(np.count_nonzero(np.abs(alike) > REDUNDANT)):
        first, second = divmod(int(np.abs(alike).argmax()), len(names))
        others = f", the closest of {pairs} such pairs" if pairs > 1 else ""
        yield Finding(
            "redundant_inputs",
            f"Its latest inputs are redundant: '{names[first]}' and '{names[second]}' have a correlation of "
            f"{alike[first, second]:.2f}{others}.",
        )


def _flatters(metrics: FitMetrics, test: FitMetrics, horizon: int) -> bool:
    """Whether its lead over chance is greater than on test data, by more than the test's own noise."""
    if not metrics.confusion.forecasts or not test.confusion.forecasts:
        return False
    own, tested = ((m.hit_rate or 0.0) - (m.confusion.chance or 0.0) for m in (metrics, test))
    # Labels overlap, so only one in `horizon` is a fresh toss. This is two standard errors.
    noise = math.sqrt(horizon / test.confusion.forecasts)
    return own > 0 and own - tested > max(SMALLEST_GAP, noise)


def _about_signals(counts: Ints) -> Iterator[Finding]:
    given = counts.sum(axis=1)
    if given[2] == given.sum():
        yield Finding("only_holds", "It only ever holds, so its accuracy means nothing.")
        return
    if not given[0] + given[4]:
        yield Finding("no_entries", "It never reaches an entry level, so unit sizing would not trade.")
    # Turned half round, the matrix reads the same for the short side as for the long.
    for side, sign, cells in (("long", "positive", counts), ("short", "negative", counts[::-1, ::-1])):
        entries, along, against = cells[4].sum(), cells[3:].sum(), cells[:2].sum()
        if entries and (contrary := cells[4, :2].sum() / entries) >= CONTRARY_ENTRIES:
            yield Finding(
                f"contrary_{side}_entries",
                f"{contrary:.0%} of its {side} entries are contrary to the desired signal; "
                f"entries at random would have {cells[:, :2].sum() / cells.sum():.0%}.",
            )
        if entries and not against:
            habit = "buy-and-hold" if side == "long" else "sell-and-hold"
            yield Finding(f"no_{side}_exits", f"It never exits a {side} position: a delayed {habit}.")
        if along >= ONE_SIDED * (along + against):
            yield Finding(
                f"specialised_on_{sign}",
                f"It has specialised on {sign} signals: {along / (along + against):.0%} of those it gives.",
            )
