"""The first stage: every component's output, probed for look-ahead."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.component import Component, named_markets
from ensemble.core.errors import NUMERICAL_FAILURES, EnsembleError, blame
from ensemble.core.markets import Markets, NotSent
from ensemble.core.past import Past
from ensemble.core.window import Window
from ensemble.engine.history import History
from ensemble.engine.plan import Plan
from ensemble.engine.probe import probe
from ensemble.hierarchy.block import USUAL_SIZE, Fit, out_of_sample
from ensemble.runtime.runner import Runner
from ensemble.runtime.tasks import Task

MOST_VALUES = 100_000_000
"""Components times bars, in one market."""
MOST_SENT_SINGLY = 4
"""A fitted component that asks for more markets than this is sent them all."""
FULLY_PROBED_WINDOWS = 2
LATER_SHARE_OF_CUTS = 0.05
"""What a fit returns is probed in full in the first windows, and with this share of the cuts after them."""


@dataclass(frozen=True, eq=False)
class Experts:
    """One market's components, a row each. A fitted one's row holds only its out-of-sample outputs."""

    components: Mapping[str, Component]
    record: Floats
    fits: Mapping[str, Mapping[int, Fit]]
    """For each fitted component, by the window's number."""

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each component's row."""
        return {name: row for row, name in enumerate(self.components)}

    @cached_property
    def comparable(self) -> Floats:
        """The record on a scale that all markets share, since a component's unit is free.

        Unless it is a forecast already, each is divided by its root mean square so far.
        """
        record = self.record.astype(np.float32)
        for row, own, component in zip(record, self.record, self.components.values(), strict=True):
            if not component.is_forecast:
                row[:] = on_common_scale(own)
        return record

    def seen_in(self, window: Window, names: list[str], first: int) -> Floats:
        """A column each, from bar `first` to the window's end, with this window's fit of a fitted one."""
        values = self.record[rows_of(self.rows, names), first : window.stop]
        for row, name in zip(values, names, strict=True):
            if name in self.fits:
                training = self.fits[name][window.number].training[first - window.start :]
                row[window.start - first - len(training) : window.start - first] = training
        return values.T

    def failures(self, number: int) -> dict[str, str]:
        """Why each component that could not be fitted for this window could not."""
        fits = {name: by_window[number] for name, by_window in self.fits.items() if number in by_window}
        return {name: fit.failure for name, fit in fits.items() if fit.failure}


def on_common_scale(outputs: Floats) -> Floats:
    """One component's outputs, scaled so that their root mean square so far is the usual size."""
    heard = np.cumsum(~np.isnan(outputs))
    size = np.sqrt(np.nancumsum(outputs**2) / np.maximum(heard, 1))
    return np.asarray(outputs * USUAL_SIZE / np.where(size > 0, size, np.inf))


def plain_outputs(plan: Plan, markets: Markets, strict: bool, probe_certified: bool) -> Floats:
    """The record, with the rows of fitted components still empty."""
    components, markets = plan.components, markets.cut(0, len(markets))
    if len(components) * len(markets) > MOST_VALUES:
        raise EnsembleError(
            f"{len(components):,} components on {len(markets):,} bars are past the limit of "
            f"{MOST_VALUES:,} values. Use fewer of them, or set walk_forward.start."
        )
    plain = {name: component for name, component in components.items() if not component.needs_fitting()}
    probed = {name: one for name, one in plain.items() if probe_certified or not one.is_certified()}
    sizes = plan.sized(markets.bars_per_year).walk_forward
    if plan.is_assessed:  # Otherwise the study's own walk has probed the same code already.
        probe(probed, markets, range(sizes.train, len(markets), sizes.test), strict=strict)
    record = np.full((len(components), len(markets)), np.nan)
    for row, (name, component) in zip(record, components.items(), strict=True):
        if name in plain:
            with blame(name):
                row[:] = markets.outputs([component])[0]
    return record


def consult_experts(history: History, record: Floats, runner: Runner) -> Experts:
    """Fit the components that learn, in every window, and fill in their rows of the record."""
    components = history.plan.components
    fits = {name: _fit_windows(history, name, runner) for name in history.plan.fitted_components}
    experts = Experts(components, record, fits)
    for name, by_window in fits.items():
        record[experts.rows[name], history.first :] = out_of_sample(list(by_window.values()))
    record.flags.writeable = False
    return experts


def _fit_windows(history: History, name: str, runner: Runner) -> dict[int, Fit]:
    """Tasks carry the markets that the component names, and go out again if it asks for more."""
    needs = named_markets(history.plan.components[name])
    while True:
        done = runner.run(fitting_tasks(history, name, needs=needs))
        fits = {number: done[name, number] for number in history.windows}
        asked = {fit.details["needs"] for fit in fits.values() if "needs" in fit.details}
        if not asked:
            return fits
        needs |= asked
        if len(needs) > MOST_SENT_SINGLY:
            needs.update(history.markets.by_name)


def fitting_tasks(
    history: History, name: str, strict: bool = False, needs: Collection[str] | None = None
) -> Iterator[Task]:
    """A task for each window. With `needs`, they carry only those markets beside the traded one."""
    component = history.plan.components[name]
    for window in history.windows.values():
        past = history.training(window, name)
        through = history.markets.cut(window.start - len(past.markets), window.stop)
        if needs is not None:
            past, through = replace(past, markets=past.markets.only(needs)), through.only(needs)
        yield Task((name, window.number), fit_component, (name, component, past, through, strict))


def fit_component(name: str, component: Component, past: Past, through: Markets, strict: bool) -> Fit:
    """Fit on the past alone, then probe and compute what came back on the bars through the window."""
    try:
        return _fit_component(name, component, past, through, strict)
    except NotSent as missing:
        return replace(Fit.failed("a market was not sent", 0, 0), details={"needs": missing.args[0]})


def _fit_component(name: str, component: Component, past: Past, through: Markets, strict: bool) -> Fit:
    before = len(past.markets)
    with blame(f"component '{name}', window {past.window}"):
        try:
            plain = component.fitted(past)
        except NUMERICAL_FAILURES as failure:
            return Fit.failed(failure, before, len(through) - before)
        description = str(plain.describe())
    with blame(f"window {past.window}"):
        share = 1.0 if past.window < FULLY_PROBED_WINDOWS else LATER_SHARE_OF_CUTS
        probe({name: plain}, through, [before], strict=strict, first=before, share=share)
        values = through.outputs([plain])[0]
    return Fit(values[before:], values[:before], np.empty(0), details={"rules": [description]})
