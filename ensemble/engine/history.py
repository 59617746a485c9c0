"""The one place that holds the whole past and future: every market's labels and costs, by cell."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.markets import Market
from ensemble.core.panel import Panel
from ensemble.core.past import BarCosts
from ensemble.engine.outputs import Cells
from ensemble.engine.plan import Plan
from ensemble.engine.relative import relative_labels
from ensemble.engine.schedule import Schedule
from ensemble.trading.cost_model import costs_in_volatility, paced_costs
from ensemble.trading.moves import Labeller

LONGEST_WAIT = 1
"""The most bars between a decision and its fill."""


class History:
    """The panel with its labels and costs, and how much of them had finished by each refit.

    Supervisors, votes, blocks and fitted components never get it. They get what a `Track` cuts from it at a
    window's start, in which a label that would finish later is blank.
    """

    def __init__(self, plans: Mapping[str, Plan], panel: Panel, schedule: Schedule) -> None:
        self.plans = plans
        self.panel = panel
        self.schedule = schedule
        plan = plans[panel.names[0]]
        self.fill = plan.execution.fill
        self.relative = plan.relative or ("excess" if plan.is_universe else None)
        self._labels: dict[int, Floats] = {}
        self._first_cells: dict[int, Cells] = {}

    @cached_property
    def is_member(self) -> Flags:
        """By cell: whether its market is then a member."""
        return self.panel.by_cell(self.panel.is_member)

    def labels(self, horizon: int) -> Floats:
        """By cell: what a long position decided then went on to earn over `horizon` bars."""
        if horizon not in self._labels:
            if self.relative:
                labels = self.panel.by_cell(relative_labels(self.panel, self.fill, horizon, self.relative))
            else:
                labels = np.concatenate(
                    [self._own_labels(one, horizon) for one in self.panel.markets.values()]
                )
            self._labels[horizon] = np.where(self.is_member, labels, np.nan)
        return self._labels[horizon]

    @cached_property
    def costs(self) -> BarCosts:
        """By cell: the account's own costs, in the unit of the labels."""
        costs = np.empty((3, self.panel.first_cell[-1]))
        for column, (name, view) in enumerate(self.panel.views.items()):
            execution = self.plans[name].execution
            trading, holding = costs_in_volatility(view.traded, execution, view.bars_per_year)
            costs[:, self.panel.cells_of(column)] = trading, holding, paced_costs(trading, execution)
        return BarCosts(*costs)

    def first_cells(self, stride: int) -> Cells:
        """Period by period of `stride` dates: each market's first bar in it, if it is then a member."""
        if stride not in self._first_cells:
            panel = self.panel
            periods = panel.cell_rows // stride
            is_first = (np.diff(periods, prepend=-1) != 0) | (np.diff(panel.cell_columns, prepend=-1) != 0)
            numbers = np.flatnonzero(is_first & self.is_member)
            # In the fewest bytes that hold them, since numpy sorts short numbers in linear time.
            own_periods = periods[numbers].astype(np.min_scalar_type(len(panel)))
            self._first_cells[stride] = Cells(numbers[np.argsort(own_periods, kind="stable")], panel)
        return self._first_cells[stride]

    def forget(self) -> None:
        """Free what it has worked out, which takes much memory. It is worked out again if it is asked for."""
        self._labels.clear()
        self._first_cells.clear()
        vars(self).pop("costs", None)

    def finished_bars(self, number: int, horizon: int) -> Ints:
        """(markets,): how many of each market's labels all markets knew to have finished by a refit."""
        finished = np.maximum(self.schedule.shared[number] - horizon - LONGEST_WAIT, 0)
        if not self.relative:
            return np.asarray(finished)
        # A relative label also waits for those of all the other markets on its date.
        bars_by_then = self.panel.has_bar[: self.finished_dates(number, horizon)].sum(axis=0)
        return np.asarray(np.minimum(finished, bars_by_then))

    def finished_dates(self, number: int, horizon: int) -> int:
        """On how many of the panel's dates a relative label had finished by a refit."""
        return max(int(self.schedule.complete[number]) + 1 - horizon - LONGEST_WAIT, 0)

    def _own_labels(self, market: Market, horizon: int) -> Floats:
        return Labeller(market, self.fill).labels(0, len(market.index), horizon)
