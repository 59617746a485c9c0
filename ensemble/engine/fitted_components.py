"""Components that learn: each is fitted in every window of every market, on that window's past alone."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from ensemble.core.component import Component, named_markets
from ensemble.core.errors import NUMERICAL_FAILURES, blame
from ensemble.core.markets import Markets, NotSent
from ensemble.core.past import Past
from ensemble.engine.experts import Experts
from ensemble.engine.probe import probe
from ensemble.engine.track import MarketTrack
from ensemble.hierarchy.block import Fit, out_of_sample
from ensemble.runtime.runner import Runner
from ensemble.runtime.tasks import Task

MOST_SENT_SINGLY = 4
"""A fitted component that asks for more markets than this is sent them all."""
FULLY_PROBED_WINDOWS = 2
LATER_SHARE_OF_CUTS = 0.05
"""What a fit returns is probed in full in the first windows, and with this share of the cuts after them."""


def fit_components(track: MarketTrack, experts: Experts, runner: Runner) -> None:
    """Fit one market's components in every window, and enter their out-of-sample outputs."""
    for name in track.plan.fitted_components if track.windows else ():
        fits = track.fits[name] = _fit_windows(track, name, runner)
        experts.computed[name][track.cells.numbers[track.first :]] = out_of_sample(list(fits.values()))


def _fit_windows(track: MarketTrack, name: str, runner: Runner) -> dict[int, Fit]:
    """Tasks carry the markets that the component names, and go out again if it asks for more."""
    needs = named_markets(track.plan.components[name])
    while True:
        done = runner.run(fitting_tasks(track, name, needs=needs))
        fits = {number: done[name, number] for number in track.windows}
        asked = {fit.details["needs"] for fit in fits.values() if "needs" in fit.details}
        if not asked:
            return fits
        needs |= asked
        if len(needs) > MOST_SENT_SINGLY:
            needs.update(track.markets.by_name)


def fitting_tasks(
    track: MarketTrack, name: str, strict: bool = False, needs: Collection[str] | None = None
) -> Iterator[Task]:
    """A task for each window. With `needs`, they carry only those markets beside the traded one."""
    component = track.plan.components[name]
    for window in track.windows.values():
        past = track.training(window, name)
        through = track.markets.cut(window.start - len(past.markets), window.stop)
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
