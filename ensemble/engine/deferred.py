"""Built-in panel components are computed only as far back as anything asks. An update asks for few dates."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import RLock
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Floats, Ints
from ensemble.core.errors import blame
from ensemble.core.panel import Panel
from ensemble.core.panel_component import PanelComponent
from ensemble.core.panel_tail import PanelTail
from ensemble.engine.outputs import Outputs
from ensemble.engine.probe import PanelProbe

SPARE_DATES = 21
"""Before the first date that is asked for, since the next question is often about a slightly earlier one."""

_COMPUTING = RLock()


class _Recent(NamedTuple):
    """All experts' outputs on the panel's last dates."""

    first_row: int
    cells: Ints
    values: Floats
    """(experts, cells)."""


class Deferred:
    """Those of some `experts` that state their `first_needed`, and whose outputs are not filled in yet.

    The first question is answered from the panel's last dates, if it is about those. Any question that goes
    further back has everything computed. The outputs are the same to the last bit either way.
    """

    def __init__(
        self, components: Mapping[str, PanelComponent], panel: Panel, is_probed: bool, threads: int
    ) -> None:
        self.components = components
        self._panel = panel
        self._is_probed = is_probed
        self._threads = threads
        self._is_complete = not components
        self._recent: _Recent | None = None

    def holding(self, experts: Outputs, cells: Ints) -> tuple[Floats, Ints]:
        """An array with a row for each of the experts that has these cells, and their places in it."""
        if self._is_complete or not len(cells):
            return experts.values, cells
        row = int(self._panel.cell_rows[cells].min())
        with _COMPUTING:
            if not self._recent and row - SPARE_DATES > len(self._panel) // 2:
                self._recent = self._since(experts, row - SPARE_DATES)
            if self._recent and row >= self._recent.first_row:
                return self._recent.values, self._recent.cells.searchsorted(cells)
            self.complete(experts)
        return experts.values, cells

    def complete(self, experts: Outputs) -> None:
        """Compute and probe them on all dates, and fill in their outputs."""
        with _COMPUTING:
            if self._is_complete:
                return
            panel = self._own_panel()
            prober = PanelProbe(panel) if self._is_probed else None
            self._fill(experts, experts.values, lambda name, one: panel_output(name, one, panel, prober))
            self._is_complete = True

    def _since(self, experts: Outputs, first_row: int) -> _Recent:
        """Each component gets the dates that it needs. Those that start together share a tail."""
        panel = self._own_panel()
        cells = np.flatnonzero(self._panel.cell_rows >= first_row)
        columns = self._panel.cell_columns[cells]
        seen = panel.seen[self._panel.cell_rows[cells], columns]
        earliest = int(seen.min(where=seen >= 0, initial=first_row))
        tails: dict[int, PanelTail] = {}

        def on_tail(name: str, component: PanelComponent) -> Floats:
            start = component.first_needed(earliest) or 0
            with blame(name):
                table = component.evaluate_panel(tails.setdefault(start, PanelTail.since(panel, start)))
            return np.where(seen >= 0, table[np.maximum(seen - start, 0), columns], np.nan)

        values = np.empty((len(experts.rows), len(cells)), experts.values.dtype)
        for name, row in experts.rows.items():
            if name not in self.components:
                values[row] = experts.values[row, cells]
        self._fill(experts, values, on_tail)
        return _Recent(first_row, cells, values)

    def _fill(
        self, experts: Outputs, values: Floats, outputs: Callable[[str, PanelComponent], Floats]
    ) -> None:
        def fill(name: str) -> None:
            values[experts.rows[name]] = outputs(name, self.components[name])

        # A certified component keeps no state, so it may be computed beside another.
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(fill, self.components) if self._threads > 1 else map(fill, self.components))

    def _own_panel(self) -> Panel:
        """A copy, which takes with it the frames that it gathers."""
        return self._panel.with_views(self._panel.views)


def panel_output(name: str, component: PanelComponent, panel: Panel, prober: PanelProbe | None) -> Floats:
    """By cell: each bar has the latest row of the component's table that its order may see."""
    if prober:
        return panel.seen_by_cell(prober.output(name, component))
    with blame(name):
        return panel.seen_by_cell(component.evaluate_panel(panel))
