"""The first stage: every component's output, probed for look-ahead."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.component import Component
from ensemble.core.errors import NUMERICAL_FAILURES, EnsembleError, blame
from ensemble.core.markets import Markets, named_markets
from ensemble.core.past import Past
from ensemble.core.universe import NotSent
from ensemble.core.window import Window
from ensemble.engine.history import History
from ensemble.engine.probe import probe
from ensemble.hierarchy.block import Fit, out_of_sample
from ensemble.runtime.runner import Runner
from ensemble.runtime.workers import Task

MOST_VALUES = 100_000_000
MOST_SENT_SINGLY = 4
FULLY_PROBED_WINDOWS = 2
LATER_SHARE_OF_CUTS = 0.05


@dataclass(frozen=True, eq=False)
class Experts:
    """A row for each component. A fitted one's row holds only its out-of-sample outputs."""

    record: Floats
    rows: Mapping[str, int]
    fits: Mapping[str, list[Fit]]

    def seen_in(self, window: Window, names: list[str], first: int) -> Floats:
        """A column each, from bar `first` to the window's end, with this window's fit of a fitted one."""
        values = self.record[np.array([self.rows[name] for name in names], dtype=int), first : window.stop]
        for row, name in zip(values, names, strict=True):
            if name in self.fits:
                training = self.fits[name][window.number].training[first - window.start :]
                row[window.start - first - len(training) : window.start - first] = training
        return values.T

    def failures(self, window: Window) -> dict[str, str]:
        return {name: why for name, fits in self.fits.items() if (why := fits[window.number].failure)}


def plain_outputs(history: History, strict: bool = False) -> Floats:
    """The record, with the rows of fitted components still empty."""
    components, markets = history.plan.components, history.markets.cut(0, len(history.markets))
    if len(components) * len(markets) > MOST_VALUES:
        raise EnsembleError(
            f"{len(components):,} components on {len(markets):,} bars are past the limit of "
            f"{MOST_VALUES:,} values. Use fewer of them, or set walk_forward.start."
        )
    plain = {name: component for name, component in components.items() if not component.needs_fitting()}
    probe(plain, markets, [window.start for window in history.windows], strict=strict)
    record = np.full((len(components), len(markets)), np.nan)
    for row, (name, component) in zip(record, components.items(), strict=True):
        if name in plain:
            row[:] = markets.outputs([component])[0]
    return record


def consult_experts(history: History, runner: Runner) -> Experts:
    record, rows = plain_outputs(history), {name: row for row, name in enumerate(history.plan.components)}
    fitted = [name for name, component in history.plan.components.items() if component.needs_fitting()]
    fits = {name: _fit_windows(history, name, runner) for name in fitted}
    for name in fitted:
        record[rows[name], history.windows[0].start :] = out_of_sample(fits[name])
    record.flags.writeable = False
    return Experts(record, rows, fits)


def _fit_windows(history: History, name: str, runner: Runner) -> list[Fit]:
    """Tasks carry the markets that the component names, and go out again if it asks for more."""
    needs: set[str | None] = {*named_markets(history.plan.components[name])}
    while True:
        done = runner.run(fitting_tasks(history, name, needs=needs))
        fits = [done[name, window.number] for window in history.windows]
        asked = {fit.details["needs"] for fit in fits if "needs" in fit.details}
        if not asked:
            return fits
        needs |= asked
        if len(needs) > MOST_SENT_SINGLY:
            needs.update(history.markets.by_name)


def fitting_tasks(
    history: History, name: str, strict: bool = False, needs: Collection[str | None] | None = None
) -> Iterator[Task]:
    component = history.plan.components[name]
    for window in history.windows:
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
        return replace(Fit.failed("a market was not sent", 0, 0), details={"needs": missing.market})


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
