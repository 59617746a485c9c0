"""The first stage: every component's output in every market, probed for look-ahead."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Floats, Ints, rows_of
from ensemble.core.component import Component
from ensemble.core.errors import EnsembleError, blame
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.panel_component import PanelComponent, panel_inputs
from ensemble.core.window import Window
from ensemble.data.baskets import Baskets
from ensemble.engine.deferred import Deferred, panel_output
from ensemble.engine.outputs import Cells, Outputs
from ensemble.engine.plan import Plan
from ensemble.engine.probe import PanelProbe, probe
from ensemble.engine.sheets import Sheet
from ensemble.engine.track import MarketTrack
from ensemble.hierarchy.block import USUAL_SIZE

MOST_VALUES = 100_000_000
"""Components times bars, in one market."""
MOST_CELLS = 2_000_000_000
"""Components times markets times dates, in all."""
FULLY_PROBED_MARKETS = 8
"""The same code runs in every market, so in a larger portfolio they share the cuts of this many."""


class _OnPanel(NamedTuple):
    """A panel component, and the markets that have it."""

    name: str
    component: PanelComponent
    columns: list[int]
    is_everywhere: bool

    @property
    def can_wait(self) -> bool:
        """Whether it can be left until it is asked for, and then computed on the last dates alone."""
        is_trusted = self.is_everywhere and self.component.is_certified()
        return is_trusted and self.component.first_date_needed(0) is not None


class Experts:
    """The outputs of every component that any market has. A fitted one has only its out-of-sample ones."""

    def __init__(self, plans: Mapping[str, Plan], panel: Panel, strict: bool, threads: int) -> None:
        self.components: dict[str, Component] = {}
        for _, plan in sorted(plans.items()):
            self.components |= plan.components
        _refuse_too_many(plans, panel, len(self.components))
        self.rows = {name: row for row, name in enumerate(self.components)}
        """Each one's place in a `record`."""
        self._panel = panel
        plan = plans[panel.names[0]]
        on_panel = _panel_components(plans, panel)
        can_wait = {one.name: one.component for one in on_panel if one.can_wait and not strict}
        self.deferred = Deferred(can_wait, panel, plan, threads)
        """Those that are computed when they are first asked for."""
        # The unit of a user's component is free, and may lie beyond the range of single precision.
        precision = plan.precision if all(one.is_certified() for one in self.components.values()) else float
        self.computed = Outputs((name for name in self.rows if name not in can_wait), panel, precision)
        """The others."""

        panel = panel.scratch_copy()
        prober = PanelProbe(panel, strict=strict) if plan.is_assessed else None
        for one in on_panel:
            if one.name not in can_wait:
                outputs = panel_output(one.name, one.component, panel, prober)
                is_own = one.is_everywhere or np.isin(panel.cell_columns, one.columns)
                np.copyto(self.computed[one.name], outputs, where=is_own)

    def at(self, name: str, cells: Cells) -> Floats:
        """One component's outputs in these cells. Do not write to them."""
        if name in self.computed.rows:
            return self.computed.at(name, cells)
        return np.asarray(self._gathered([name], cells.numbers)[0])

    def _gathered(self, names: Sequence[str], cells: Ints) -> Floats:
        """(names, cells): the outputs of these components."""
        gathered = np.empty((len(names), len(cells)), self.computed.values.dtype)
        self.gather(names, cells, gathered)
        return gathered

    def gather(self, names: Sequence[str], cells: Ints, gathered: Floats) -> None:
        """Of `gathered`, which is (names, cells), fill in the rows of those that are components."""
        for sheet, places in self._sheets(names, cells, Sheet(self.computed.rows, self.computed.values)):
            sheet.gather(names, places, gathered)

    def table(self, name: str) -> Floats:
        """One component's outputs as dates x markets."""
        return self._panel.spread(self.at(name, Cells(np.arange(self._panel.first_cell[-1]), self._panel)))

    def record(self, cells: Cells, start: int, stop: int) -> Floats:
        """(components, cells): all outputs in these cells from `start` to `stop`. Do not write to them."""
        if not self.deferred.components:
            return cells.take(self.computed.values, start, stop)
        return self._gathered(list(self.rows), cells.numbers[start:stop])

    def comparable(self, names: Sequence[str], cells: Cells) -> Floats:
        """(names, cells): outputs on a scale that all markets share, since a component's unit is free.

        Unless it is a forecast already, each is divided by its root mean square so far in its market.
        """
        gathered = np.empty((len(names), len(cells)), np.float32)
        for sheet, places in self._sheets(names, cells.numbers, *self._comparable):
            sheet.gather(names, places, gathered)
        return gathered

    def inputs(self, names: Sequence[str], cells: Cells, signs: Floats) -> Floats:
        """(cells, names): the same, times `signs`. Those have a row for each market, or one for all."""
        inputs = np.empty((len(cells), len(names)), np.float32)
        sign_rows = cells.columns if len(signs) > 1 else np.zeros(len(cells), int)
        for sheet, places in self._sheets(names, cells.numbers, *self._comparable):
            sheet.gather_turned(names, places, cells.as_stored, signs, sign_rows, inputs)
        return inputs

    def seen_in(self, track: MarketTrack, window: Window, names: list[str], first: int) -> Floats:
        """A column each, from bar `first` to the window's end, with this window's fit of a fitted one."""
        values = self.record(track.cells, first, window.stop)[rows_of(self.rows, names)].astype(float)
        for row, name in zip(values, names, strict=True):
            if name in track.fits:
                training = track.fits[name][window.number].training[first - window.start :]
                row[window.start - first - len(training) : window.start - first] = training
        return values.T

    def _sheets(self, names: Sequence[str], cells: Ints, *computed: Sheet) -> list[tuple[Sheet, Ints]]:
        """Those of these sheets and the deferred ones that hold any of the names, with the cells' places."""
        sheets = [(sheet, cells) for sheet in computed]
        if not self.deferred.components.keys().isdisjoint(names):
            deferred, places = self.deferred.holding(cells)
            sheets += [(sheet, places) for sheet in deferred]
        return [(sheet, own) for sheet, own in sheets if not sheet.rows.keys().isdisjoint(names)]

    @cached_property
    def _comparable(self) -> tuple[Sheet, Sheet]:
        """The forecasts among the computed components, and the others on the common scale."""
        computed = self.computed
        forecasts = {name: row for name, row in computed.rows.items() if self.components[name].is_forecast}
        others = [name for name in computed.rows if name not in forecasts]
        rescaled = Sheet.empty(others, self._panel.first_cell[-1], np.float32)
        for name, row in zip(others, rescaled.values, strict=True):
            for cells in map(self._panel.cells_of, range(len(self._panel.names))):
                row[cells] = on_common_scale(computed[name][cells].astype(float))
        return Sheet(forecasts, computed.values), rescaled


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
        columns = np.split(panel_output(name, component, panel, prober), panel.first_cell[1:-1])
        views = {}
        for view, column in zip(panel.views.values(), columns, strict=True):
            views[view.trade] = replace(view, from_panel={**view.from_panel, key: column})
        panel = panel.with_views(views)
    return panel


def plain_outputs(plans: Mapping[str, Plan], panel: Panel, strict: bool, threads: int = 1) -> Experts:
    """All components' outputs, with those of fitted ones still empty."""
    experts = Experts(plans, panel, strict, threads)
    for column, (market, view) in enumerate(panel.views.items()):
        plan = plans[market]
        plain = {name: one for name, one in plan.components.items() if _is_of_one_market(one)}
        if not plain:
            continue
        # A copy, which takes with it the outputs and related markets that it gathers.
        markets = view.cut(0, len(view))
        if plan.is_assessed:  # Otherwise the study's own walk has probed the same code already.
            _probe_market(plan, plain, markets, panel, strict)
        for name, component in plain.items():
            with blame(name):
                experts.computed[name][panel.cells_of(column)] = markets.outputs([component])[0]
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


def _panel_components(plans: Mapping[str, Plan], panel: Panel) -> list[_OnPanel]:
    """Each one once, however many markets have it."""
    columns_by_set = defaultdict[int, list[int]](list)
    for column, market in enumerate(panel.names):
        columns_by_set[id(plans[market].components)].append(column)
    found: dict[tuple[str, str], tuple[PanelComponent, list[int]]] = {}
    for components in _distinct_sets(plans, panel):
        for name, component in components.items():
            if isinstance(component, PanelComponent):
                _, columns = found.setdefault((name, component.key), (component, []))
                columns += columns_by_set[id(components)]
    markets = len(panel.names)
    return [_OnPanel(name, one, own, len(own) == markets) for (name, _), (one, own) in found.items()]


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
