"""The first stage: every component's output in every market, probed for look-ahead."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.component import Component
from ensemble.core.errors import EnsembleError, blame
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.panel_component import PanelComponent, panel_inputs
from ensemble.core.window import Window
from ensemble.data.baskets import Baskets
from ensemble.engine.outputs import Cells, Outputs
from ensemble.engine.plan import Plan
from ensemble.engine.probe import PanelProbe, probe
from ensemble.engine.track import MarketTrack
from ensemble.hierarchy.block import USUAL_SIZE

MOST_VALUES = 100_000_000
"""Components times bars, in one market."""
MOST_CELLS = 2_000_000_000
"""Components times markets times dates, in all."""
FULLY_PROBED_MARKETS = 8
"""The same code runs in every market, so in a larger portfolio they share the cuts of this many."""


class Experts(Outputs):
    """Every component that any market has. A fitted one's table holds only its out-of-sample outputs."""

    def __init__(self, plans: Mapping[str, Plan], panel: Panel) -> None:
        self.components: dict[str, Component] = {}
        for _, plan in sorted(plans.items()):
            self.components |= plan.components
        _refuse_too_many(plans, panel, len(self.components))
        plan = plans[panel.names[0]]
        # Pooled blocks learn from inputs in single precision anyway.
        super().__init__(self.components, panel, np.float32 if plan.is_pooled else float)

    def comparable(self, names: Sequence[str], cells: Cells) -> Floats:
        """(names, cells): outputs on a scale that all markets share, since a component's unit is free.

        Unless it is a forecast already, each is divided by its root mean square so far in its market.
        """
        values = np.empty((len(names), len(cells)), np.float32)
        for row, name in zip(values, names, strict=True):
            row[:] = cells.take((self._rescaled if name in self._rescaled.rows else self)[name])
        return values

    def seen_in(self, track: MarketTrack, window: Window, names: list[str], first: int) -> Floats:
        """A column each, from bar `first` to the window's end, with this window's fit of a fitted one."""
        values = track.cells.take(self.values, first, window.stop)[rows_of(self.rows, names)].astype(float)
        for row, name in zip(values, names, strict=True):
            if name in track.fits:
                training = track.fits[name][window.number].training[first - window.start :]
                row[window.start - first - len(training) : window.start - first] = training
        return values.T

    @cached_property
    def _rescaled(self) -> Outputs:
        names = [name for name, component in self.components.items() if not component.is_forecast]
        rescaled = Outputs(names, self._panel, np.float32)
        for name in names:
            for cells in map(self._panel.cells_of, range(len(self._panel.names))):
                rescaled[name][cells] = on_common_scale(self[name][cells].astype(float))
        return rescaled


def on_common_scale(outputs: Floats) -> Floats:
    """One component's outputs, scaled so that their root mean square so far is the usual size."""
    opinions = np.cumsum(~np.isnan(outputs))
    size = np.sqrt(np.nancumsum(outputs**2) / np.maximum(opinions, 1))
    return np.asarray(outputs * USUAL_SIZE / np.where(size > 0, size, np.inf))


def as_components_see_it(plans: Mapping[str, Plan], panel: Panel, strict: bool = False) -> Panel:
    """The panel with each market's baskets, and its column of the panel components that are inputs."""
    panel = Baskets(panel, {name: plan.relations for name, plan in plans.items()}).added()
    is_assessed = plans[panel.names[0]].is_assessed
    inputs: dict[str, tuple[str, PanelComponent]] = {}
    for components in _distinct_sets(plans, panel):
        for name, component in components.items():
            inputs |= {source.key: (f"the input of {name}", source) for source in panel_inputs(component)}
    for key, (name, component) in inputs.items():
        prober = PanelProbe(panel, strict=strict) if is_assessed else None
        columns = panel.split(_panel_output(name, component, panel, prober))
        views = {}
        for view, column in zip(panel.views.values(), columns, strict=True):
            views[view.trade] = replace(view, from_panel={**view.from_panel, key: column})
        panel = panel.with_views(views)
    return panel


def plain_outputs(plans: Mapping[str, Plan], panel: Panel, strict: bool, threads: int = 1) -> Experts:
    """All components' outputs, with those of fitted ones still empty."""
    experts = Experts(plans, panel)
    _fill_from_panel(experts, plans, panel.with_views(panel.views), strict, threads)
    for column, (market, view) in enumerate(panel.views.items()):
        plan = plans[market]
        plain = {name: one for name, one in plan.components.items() if _is_of_one_market(one)}
        # A copy, which takes with it the outputs and related markets that it gathers.
        markets = view.cut(0, len(view))
        if plan.is_assessed:  # Otherwise the study's own walk has probed the same code already.
            _probe_market(plan, plain, markets, panel, strict)
        for name, component in plain.items():
            with blame(name):
                experts[name][panel.cells_of(column)] = markets.outputs([component])[0]
    return experts


def _is_of_one_market(component: Component) -> bool:
    return not isinstance(component, PanelComponent) and not component.needs_fitting()


def _probe_market(
    plan: Plan, plain: Mapping[str, Component], markets: Markets, panel: Panel, strict: bool
) -> None:
    if markets.trade != panel.names[0]:  # The built-in components are probed in one market only.
        plain = {name: component for name, component in plain.items() if not component.is_certified()}
    if plain:
        sizes = plan.sized(markets.bars_per_year).walk_forward
        edges = range(sizes.train, len(markets), sizes.test)
        probe(plain, markets, edges, strict=strict, share=min(FULLY_PROBED_MARKETS / len(panel.names), 1.0))


def _fill_from_panel(
    experts: Experts, plans: Mapping[str, Plan], panel: Panel, strict: bool, threads: int
) -> None:
    """Compute each panel component once, and hand it to all the markets that have it."""
    keys: dict[int, str] = {}
    found: dict[tuple[str, str], tuple[PanelComponent, list[int]]] = {}
    for column, market in enumerate(panel.names):
        for name, component in plans[market].components.items():
            if isinstance(component, PanelComponent):
                if id(component) not in keys:
                    keys[id(component)] = component.key
                _, columns = found.setdefault((name, keys[id(component)]), (component, []))
                columns.append(column)
    prober = PanelProbe(panel, strict=strict) if plans[panel.names[0]].is_assessed else None

    def fill(name: str, component: PanelComponent, columns: list[int]) -> None:
        outputs = panel.by_cell(_panel_output(name, component, panel, prober))
        is_own = len(columns) == len(panel.names) or np.isin(panel.cell_columns, columns)
        np.copyto(experts[name], outputs, where=is_own)

    # A certified component keeps no state, so it may be computed beside another.
    shared_out = []
    for (name, _), (component, columns) in found.items():
        if threads > 1 and component.is_certified():
            shared_out.append((name, component, columns))
        else:
            fill(name, component, columns)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, *zip(*shared_out, strict=True)))


def _panel_output(name: str, component: PanelComponent, panel: Panel, prober: PanelProbe | None) -> Floats:
    """A table, in which each bar has the latest row that its order may see."""
    if prober:
        return panel.as_seen(prober.output(name, component))
    with blame(name):
        return panel.as_seen(component.evaluate_panel(panel))


def _distinct_sets(plans: Mapping[str, Plan], panel: Panel) -> list[Mapping[str, Component]]:
    """Markets with the same related ones share their components."""
    sets = {id(plans[name].components): plans[name].components for name in panel.names}
    return list(sets.values())


def _refuse_too_many(plans: Mapping[str, Plan], panel: Panel, components: int) -> None:
    remedy = "Use fewer of them, or set walk_forward.start."
    for name, view in panel.views.items():
        own = len(plans[name].components)
        if own * len(view) > MOST_VALUES:
            raise EnsembleError(
                f"{own:,} components on {len(view):,} bars are past the limit of "
                f"{MOST_VALUES:,} values. {remedy}"
            )
    if components * panel.known.size > MOST_CELLS:
        raise EnsembleError(
            f"{components:,} components in {len(panel.names):,} markets on {len(panel):,} dates are past the "
            f"limit of {MOST_CELLS:,} values. {remedy}"
        )
