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
from ensemble.engine.plan import Plan
from ensemble.engine.probe import PanelProbe
from ensemble.engine.sheets import Sheet

SPARE_DATES = 21
"""Before the first date that is asked for, since the next question is often about a slightly earlier one."""

_COMPUTING = RLock()


class _Recent(NamedTuple):
    """The outputs on the panel's last dates."""

    first_row: int
    cells: Ints
    sheets: list[Sheet]


class Deferred:
    """The outputs of components that state their `first_date_needed`.

    A question about the panel's last dates is answered from those. One that goes further back at least
    doubles them, and from half the panel on all are computed. The outputs are the same to the last bit.
    """

    def __init__(
        self, components: Mapping[str, PanelComponent], panel: Panel, plan: Plan, threads: int
    ) -> None:
        self.components = components
        self._panel = panel
        self._plan = plan
        self._threads = threads
        self._whole: list[Sheet] | None = None if components else []
        self._recent: _Recent | None = None

    def holding(self, cells: Ints) -> tuple[list[Sheet], Ints]:
        """Sheets that have these cells, and their places there."""
        if self._whole is not None or not len(cells):
            return self._whole or [], cells
        row = int(self._panel.cell_rows[cells].min())
        with _COMPUTING:
            if not self._recent or row < self._recent.first_row:
                dates = len(self._panel)
                so_far = dates - self._recent.first_row if self._recent else 0
                wanted = max(dates - row + SPARE_DATES, 2 * so_far)
                if 2 * wanted >= dates:
                    return self.complete(), cells
                self._recent = self._since(dates - wanted)
            return self._recent.sheets, self._recent.cells.searchsorted(cells)

    def complete(self) -> list[Sheet]:
        """Compute and probe them on all dates."""
        with _COMPUTING:
            if self._whole is None:
                panel = self._panel.scratch_copy()
                prober = PanelProbe(panel) if self._plan.is_assessed else None
                cells = int(self._panel.first_cell[-1])
                self._whole = self._filled(cells, lambda name, one: panel_output(name, one, panel, prober))
            return self._whole

    def _since(self, first_row: int) -> _Recent:
        """Each component gets the dates that it needs. Those that start together share a tail."""
        panel = self._panel.scratch_copy()
        cells = np.flatnonzero(self._panel.cell_rows >= first_row)
        columns = self._panel.cell_columns[cells]
        seen = panel.seen[self._panel.cell_rows[cells], columns]
        earliest = int(seen.min(where=seen >= 0, initial=first_row))
        tails: dict[int, PanelTail] = {}

        def on_tail(name: str, component: PanelComponent) -> Floats:
            start = component.first_date_needed(earliest) or 0
            with blame(name):
                table = component.evaluate_panel(tails.setdefault(start, PanelTail.since(panel, start)))
            return np.where(seen >= 0, table[np.maximum(seen - start, 0), columns], np.nan)

        return _Recent(first_row, cells, self._filled(len(cells), on_tail))

    def _sheets(self, cells: int) -> list[Sheet]:
        """Where only pooled blocks' precision is needed, ranks take two bytes."""
        ranks = [name for name, one in self.components.items() if one.gives_ranks and self._plan.is_pooled]
        others = [name for name in self.components if name not in ranks]
        return [Sheet.empty(ranks, cells, np.int16), Sheet.empty(others, cells, self._plan.precision)]

    def _filled(self, cells: int, outputs: Callable[[str, PanelComponent], Floats]) -> list[Sheet]:
        sheets = self._sheets(cells)
        sheet_of = {name: sheet for sheet in sheets for name in sheet.rows}

        def fill(name: str) -> None:
            sheet_of[name].write(name, outputs(name, self.components[name]))

        # A certified component keeps no state, so it may be computed beside another.
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(fill, self.components) if self._threads > 1 else map(fill, self.components))
        return sheets


def panel_output(name: str, component: PanelComponent, panel: Panel, prober: PanelProbe | None) -> Floats:
    """By cell: each bar has the latest row of the component's table that its order may see."""
    if prober:
        return panel.seen_by_cell(prober.output(name, component))
    with blame(name):
        return panel.seen_by_cell(component.evaluate_panel(panel))
