"""The one place that holds all the bars: the schedule of refits, and each market's past at each of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.past import BarCosts, Past
from ensemble.core.seeds import derive_seed
from ensemble.core.window import DAILY_YEAR, Window, pace, show_date
from ensemble.engine.plan import Plan, too_few_bars
from ensemble.learners import Learner
from ensemble.trading.costs import costs_in_volatility, paced_costs
from ensemble.trading.moves import Labeller

MEMORY = 3528
"""Daily bars that supervisors and votes look back on: fourteen years."""
WARM_UP = 500
"""Bars before the training window that a fitted component may use to start its indicators."""
LONGEST_WAIT = 1
"""The most bars between a decision and its fill."""
LONGEST_DAILY_LAG = 3
"""The same date's closes lie at most 50 hours apart, so a daily bar this many dates old is known to all."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The dates on which everything is refitted. One schedule serves all markets.

    It counts forward along the union of the traded markets' dates, so new bars never move an old refit.
    """

    dates: pd.Index
    starts: Ints
    """For each refit, the row of its first date."""
    test: int
    """Dates from one refit to the next."""
    bars_per_year: float
    """That of the market with the shortest bars, by which every interval is sized."""
    rows: Mapping[str, Ints]
    """For each market, the row of each of its bars."""
    shared: Mapping[str, Ints]
    """For each market and refit, how many of its bars every market may learn from by then."""
    is_portfolio: bool

    @classmethod
    def of(cls, plans: Mapping[str, Plan], panel: Panel, first: Mapping[str, int]) -> "Schedule":
        """`first` is the first bar on which each market could decide."""
        markets, dates = panel.views, panel.dates
        densest = max(markets.values(), key=lambda own: own.bars_per_year)
        bars_per_year = densest.bars_per_year
        plan = plans[densest.trade].sized(bars_per_year)
        rows = panel.rows
        opening = min(rows[name][bar] for name, bar in first.items())
        if plan.is_pooled:
            opening = max(opening, plan.walk_forward.train)
        length = 1 + max(own[-1] for own in rows.values())
        if length <= opening:
            raise too_few_bars(opening, length)
        starts = np.arange(opening, length, plan.walk_forward.test)
        shared = _shared_bars(panel, rows, starts)
        return cls(dates, starts, plan.walk_forward.test, bars_per_year, rows, shared, panel.is_portfolio)

    def __len__(self) -> int:
        return len(self.starts)


def _shared_bars(panel: Panel, rows: Mapping[str, Ints], starts: Ints) -> dict[str, Ints]:
    """A pooled model serves every market, so it learns only from dates that all of them may see."""
    if not panel.is_portfolio:
        return dict.fromkeys(rows, starts)
    last_seen = starts - LONGEST_DAILY_LAG
    for name, seen in zip(panel.names, panel.split(panel.seen), strict=True):
        # A market's lag changes with the day of the week or the hour, so the longest so far is assumed.
        lags = np.where(seen >= 0, rows[name] - seen, 0)
        longest_before = np.maximum.accumulate(np.append(0, lags))
        last_seen = np.minimum(last_seen, starts - longest_before[rows[name].searchsorted(starts)])
    # Each market's bars known by each date, after a row of zeros. Going stale unlearns nothing.
    known = np.pad(np.maximum.accumulate(panel.known) + 1, ((1, 0), (0, 0)))
    counts = known[np.clip(last_seen + 1, 0, len(known) - 1)]
    return {name: np.minimum(counts[:, column], len(own)) for column, (name, own) in enumerate(rows.items())}


class History:
    """One market's bars, labels and costs, and its windows in the schedule.

    Supervisors, votes and fitted components never get it. They get a `Past`, cut from it at a window's start,
    in which a label that would finish later is blank.
    """

    def __init__(self, plan: Plan, markets: Markets, schedule: Schedule, warm_up: int) -> None:
        sized = plan.walk_forward.sized(markets.bars_per_year).model_copy(update={"test": schedule.test})
        self.plan = replace(plan.sized(schedule.bars_per_year), walk_forward=sized)
        self.markets, self.name = markets, markets.trade
        self._most_kept = sized.train if plan.is_assessed else 0
        if schedule.is_portfolio:
            self._most_kept = min(self._most_kept, sized.test)
        self.rows = schedule.rows[self.name]
        """Each bar's row in the schedule's dates."""
        self.shared: list[int] = schedule.shared[self.name].tolist()
        """For each refit, how many of its bars every market may learn from."""
        self.labeller = Labeller(markets.traded, plan.execution.fill)
        self.year = DAILY_YEAR * pace(markets.bars_per_year)
        """The bars over which a Sharpe ratio is stated."""
        self.memory = round(MEMORY * pace(markets.bars_per_year))
        """Fourteen years, for daily and longer bars."""
        self.edges = [*self.rows.searchsorted(schedule.starts).tolist(), len(markets)]
        """The market's first bar at or after each refit, and then its end."""
        self.windows: dict[int, Window] = {}
        """By number, those in which it has bars to decide on."""
        for number, (edge, stop) in enumerate(pairwise(self.edges)):
            start = max(edge, warm_up)
            can_be_judged = self.shared[number] > 0 or not plan.is_pooled
            if start < stop and can_be_judged:
                self.windows[number] = self._window(number, start, stop)
        if not self.windows:
            self._refuse(schedule)
        self.first = next(iter(self.windows.values())).start
        """The first bar that it decides on."""

    @cached_property
    def costs(self) -> BarCosts:
        """The account's own costs on every bar, in the unit of the labels."""
        execution = self.plan.execution
        trading, holding = costs_in_volatility(self.markets.traded, execution, self.markets.bars_per_year)
        return BarCosts(trading, holding, paced_costs(trading, execution))

    def judged(self, number: int) -> Window | None:
        """The window that the component supervisor judges for at this refit, if any.

        Pooled blocks hear every market's verdicts, so those may rest only on what all markets know, and may
        not depend on whether this one goes on to have a bar in the window.
        """
        if not self.plan.is_pooled:
            return self.windows.get(number)
        known = self.shared[number]
        return self._window(number, known, known) if known else None

    def kept(self, window: Window) -> int:
        """How many bars before the window a fit keeps its in-sample outputs for, to be judged by later."""
        return min(self._most_kept, window.start)

    def seed(self, name: str, number: int) -> int:
        """The seed of one part in one window."""
        return derive_seed(self.plan.seed, name, number)

    def first_training_bar(self, learner: Learner, window: Window) -> int:
        """Where a block that learns from this market alone starts."""
        if learner.train or learner.long_memory:
            return max(window.start - (learner.train or self.memory), 0)
        return window.train_start

    def remembered(self, window: Window) -> Past:
        """The long past that a supervisor judges by."""
        first = max(window.start - max(self.memory, self.plan.walk_forward.train), 0)
        return self._past(window, "", first, first)

    def training(self, window: Window, name: str) -> Past:
        """A fitted component's past. It is bounded even in an expanding study, to keep time linear."""
        labelled = max(window.start - self.plan.walk_forward.train, 0)
        return self._past(window, name, max(labelled - WARM_UP, 0), labelled)

    def _refuse(self, schedule: Schedule) -> None:
        """Say why the market has no bar to decide on."""
        if self.rows[-1] < schedule.starts[0]:
            opening = show_date(schedule.dates[schedule.starts[0]])
            raise EnsembleError(
                f"'{self.name}' ends on {show_date(self.markets.index[-1])}, before the study starts trading "
                f"on {opening}. Leave it out of trade, or lower walk_forward.train."
            )
        raise EnsembleError(
            f"'{self.name}' has no bar to decide on, as a market joins at the first refit after its own "
            "first bar. Use a longer file, or lower walk_forward.test."
        )

    def _window(self, number: int, start: int, stop: int) -> Window:
        sizes = self.plan.walk_forward
        return Window(number, 0 if sizes.expanding else max(start - sizes.train, 0), start, stop)

    def _past(self, window: Window, name: str, first: int, labelled: int) -> Past:
        """The bars from `first` to the window's start, with labels from `labelled` on."""
        dates, horizon = self.markets.index[first : window.start], self.plan.horizon

        def earned(bars: int) -> pd.Series:
            labels = self.labeller.labels(first, window.start, bars)
            labels[: labelled - first] = np.nan
            return pd.Series(labels, dates, copy=False)

        returns = earned(1)
        return Past(
            markets=self.markets.cut(first, window.start),
            labels=returns.copy(deep=False) if horizon == 1 else earned(horizon),
            returns=returns,
            horizon=horizon,
            window=window.number,
            seed=self.seed(name, window.number),
            costs=BarCosts(*(values[first : window.start].copy() for values in self.costs)),
            year=self.year,
        )
