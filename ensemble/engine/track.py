"""A track: the cells that the supervisors judge together, and what has been decided and fitted for them.

Each market has a track of its own bars. A universe has one more, of all its members' bars date by date, and
that one is judged in place of theirs.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.markets import Markets
from ensemble.core.past import BarCosts, Past
from ensemble.core.seeds import derive_seed
from ensemble.core.window import DAILY_YEAR, Window, pace
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.history import History
from ensemble.engine.outputs import Cells
from ensemble.engine.plan import Plan
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.supervisor import Candidates, Case
from ensemble.learners import Learner

UNIVERSE = "universe"
MEMORY = 3528
"""Daily bars that supervisors and votes look back on: fourteen years."""
WARM_UP = 500
"""Bars before the training window that a fitted component may use to start its indicators."""
STACKED_ROWS = 20_000
"""The latest of a universe's rows that a supervisor is shown one by one."""


class Track(ABC):
    """Some cells in order of time, divided into windows. A window's `start` and `stop` count those cells."""

    def __init__(self, name: str, plan: Plan, history: History, cells: Cells, markets: Markets) -> None:
        sizes = plan.walk_forward.sized(markets.bars_per_year)
        sizes = sizes.model_copy(update={"test": history.schedule.test})
        self.name = name
        self.plan = replace(plan.sized(history.panel.bars_per_year), walk_forward=sizes)
        self.history = history
        self.cells = cells
        self.markets = markets
        """Its market with the related ones. For a universe, that is the oldest."""
        self.year = DAILY_YEAR * pace(markets.bars_per_year)
        """The bars over which a Sharpe ratio is stated."""
        self.memory = round(MEMORY * pace(markets.bars_per_year))
        """Fourteen years, for daily and longer bars."""
        self.edges: list[int] = [*cells.rows.searchsorted(history.schedule.starts).tolist(), len(cells)]
        """Its first cell at or after each refit, and then its end."""
        self.windows: dict[int, Window] = {}
        """By the refit's number, those in which it has something to decide."""
        self.log = DecisionLog(self.plan)
        self.fits: dict[str, dict[int, Fit]] = {}
        """For each fitted component, block and collaboration, by the window's number."""

    @abstractmethod
    def judged(self, number: int) -> Window | None:
        """The window that the component supervisor judges for at this refit, if any."""

    @abstractmethod
    def remembered(self, window: Window) -> Past:
        """The long past that a supervisor judges by. Its rows are the cells just before the window."""

    @abstractmethod
    def remembered_dates(self, window: Window) -> pd.Index:
        """The index of that past."""

    @abstractmethod
    def case(self, window: Window, candidates: Candidates) -> Case:
        """These candidates with that past."""

    @abstractmethod
    def kept(self, window: Window) -> int:
        """How many cells before the window a fit keeps its in-sample outputs for, to be assessed by."""

    @cached_property
    def believed(self) -> set[str]:
        """The components that are pinned or believed. That is stated beforehand, so it needs no prices."""
        markets = self.markets.cut(0, 1)
        return {name for name, one in self.plan.components.items() if one.pinned or one.believed(markets)}

    def seed(self, name: str, number: int) -> int:
        """The seed of one part in one window."""
        return derive_seed(self.plan.seed, name, number)

    def during(self, window: Window) -> Cells:
        """A window's own cells."""
        return Cells(self.cells.numbers[window.start : window.stop], self.history.panel)

    def costs(self, start: int, stop: int) -> BarCosts:
        """The account's own costs on these cells, in the unit of the labels."""
        return BarCosts(*(self.cells.take(kind, start, stop).copy() for kind in self.history.costs))


class MarketTrack(Track):
    """One market's own bars. It decides on none before `first_bar`."""

    def __init__(self, plan: Plan, history: History, name: str, first_bar: int) -> None:
        panel = history.panel
        self.column = panel.columns[name]
        cells = Cells.of_market(self.column, panel)
        super().__init__(name, plan, history, cells, panel.views[name])
        self.shared: list[int] = history.schedule.shared[:, self.column].tolist()
        """For each refit, how many of its bars every market may learn from."""
        for number, (edge, stop) in enumerate(pairwise(self.edges)):
            start = max(edge, first_bar)
            can_be_judged = self.shared[number] > 0 or plan.is_universe or not plan.is_pooled
            if start < stop and can_be_judged:
                self.windows[number] = self._window(number, start, stop)

    @property
    def first(self) -> int:
        """The first bar that it decides on."""
        return next(iter(self.windows.values())).start

    def judged(self, number: int) -> Window | None:
        """Its own window, unless blocks are pooled.

        Those hear every market's verdicts, so these may rest only on what all markets know, and may not
        depend on whether this one goes on to have a bar in the window.
        """
        if not self.plan.is_pooled:
            return self.windows.get(number)
        known = self.shared[number]
        return self._window(number, known, known) if known else None

    def remembered(self, window: Window) -> Past:
        """Fourteen years of bars, or the training window if that is longer."""
        first = self._first_remembered(window)
        return self._past(window, "", first, labelled=first)

    def remembered_dates(self, window: Window) -> pd.Index:
        """Those of its own bars."""
        return self.markets.index[self._first_remembered(window) : window.start]

    def case(self, window: Window, candidates: Candidates) -> Case:
        """With its own returns and costs."""
        first = self._first_remembered(window)
        returns = self.labels(first, window, horizon=1)
        costs = self.history.costs.at(self.cells.index(first, window.start))
        return Case(candidates, returns, costs, self.year, window.number, partial(self.remembered, window))

    def kept(self, window: Window) -> int:
        """A training window's bars, or in a portfolio a test window's."""
        sizes = self.plan.walk_forward
        if not self.plan.is_assessed or self.plan.is_universe:
            return 0
        most = min(sizes.train, sizes.test) if self.history.panel.is_portfolio else sizes.train
        return min(most, window.start)

    def training(self, window: Window, name: str) -> Past:
        """A fitted component's past. It is bounded even in an expanding study, to keep time linear."""
        labelled = max(window.start - self.plan.walk_forward.train, 0)
        return self._past(window, name, max(labelled - WARM_UP, 0), labelled)

    def first_training_bar(self, learner: Learner, window: Window) -> int:
        """Where a block that learns from this market alone starts."""
        if learner.train or learner.long_memory:
            return max(window.start - (learner.train or self.memory), 0)
        return window.train_start

    def labels(self, first: int, window: Window, horizon: int) -> Floats:
        """Those from bar `first` to the window's start. One that had not finished by then is NaN."""
        history = self.history
        finished = window.start - horizon - (history.fill != "same_close")
        if history.relative:
            dates = history.finished_dates(window.number, horizon)
            finished = min(finished, int(self.cells.rows.searchsorted(dates)))
        labels = self.cells.take(history.labels(horizon), first, window.start).copy()
        labels[max(finished - first, 0) :] = np.nan
        return labels

    def _first_remembered(self, window: Window) -> int:
        return max(window.start - max(self.memory, self.plan.walk_forward.train), 0)

    def _window(self, number: int, start: int, stop: int) -> Window:
        sizes = self.plan.walk_forward
        return Window(number, 0 if sizes.expanding else max(start - sizes.train, 0), start, stop)

    def _past(self, window: Window, name: str, first: int, labelled: int) -> Past:
        """The bars from `first` to the window's start, with labels from `labelled` on."""
        dates = self.markets.index[first : window.start]

        def earned(horizon: int) -> pd.Series:
            labels = self.labels(first, window, horizon)
            labels[: labelled - first] = np.nan
            return pd.Series(labels, dates, copy=False)

        returns = earned(1)
        horizon = self.plan.horizon
        return Past(
            markets=self.markets.cut(first, window.start),
            labels=returns.copy(deep=False) if horizon == 1 else earned(horizon),
            returns=returns,
            horizon=horizon,
            window=window.number,
            seed=self.seed(name, window.number),
            costs=self.costs(first, window.start),
            year=self.year,
        )


class UniverseTrack(Track):
    """All members' bars, date by date. One set of verdicts and one vote serve them all."""

    def __init__(self, oldest: MarketTrack) -> None:
        cells = oldest.history.first_cells(stride=1)
        super().__init__(UNIVERSE, oldest.plan, oldest.history, cells, oldest.markets)
        self._oldest = oldest
        for number, (start, stop) in enumerate(pairwise(self.edges)):
            if start < stop:
                self.windows[number] = Window(number, 0, start, stop)

    def judged(self, number: int) -> Window | None:
        """An empty one, after the last date that all markets may see."""
        known = int(self.cells.rows.searchsorted(self.history.schedule.complete[number], "right"))
        return Window(number, 0, known, known) if known else None

    def remembered(self, window: Window) -> Past:
        """The latest rows, so dates repeat. The long record is in the candidates' `bets`."""
        dates = self.remembered_dates(window)
        first = window.start - len(dates)
        rows = self.cells.rows[first : window.start]

        def earned(horizon: int) -> pd.Series:
            labels = self.cells.take(self.history.labels(horizon), first, window.start)
            has_finished = rows < self.history.finished_dates(window.number, horizon)
            return pd.Series(np.where(has_finished, labels, np.nan), dates, copy=False)

        return Past(
            markets=self.markets.cut(0, self._oldest.shared[window.number]),
            labels=earned(self.plan.horizon),
            returns=earned(1),
            horizon=self.plan.horizon,
            window=window.number,
            seed=self.seed("", window.number),
            year=self.year,
        )

    def remembered_dates(self, window: Window) -> pd.Index:
        """One for each of the latest rows."""
        return self.history.panel.dates[self.cells.rows[: window.start][-STACKED_ROWS:]]

    def case(self, window: Window, candidates: Candidates) -> Case:
        """With no returns, so that an update need not work out any label."""
        return Case(candidates, np.zeros(0), None, self.year, window.number, partial(self.remembered, window))

    def kept(self, window: Window) -> int:
        """None: a ranking is assessed out of sample."""
        return 0
