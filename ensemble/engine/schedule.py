"""When everything is refitted, and how much of each market may be learned from by then."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ensemble.core.arrays import Ints
from ensemble.core.panel import Panel
from ensemble.engine.plan import Plan, too_few_bars

LONGEST_DAILY_LAG = 3
"""The same date's closes lie at most 50 hours apart, so a daily bar this many dates old is known to all."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The dates on which everything is refitted. One schedule serves all markets.

    It counts forward along the panel's dates, so new bars never move an old refit.
    """

    starts: Ints
    """(refits,): the row of each one's first date."""
    test: int
    """Dates from one refit to the next."""
    shared: Ints
    """(refits, markets): how many of each market's bars every market may learn from by then."""
    complete: Ints
    """(refits,): the last row up to which that is all the bars of all live markets."""

    @classmethod
    def of(cls, plans: Mapping[str, Plan], panel: Panel, first_bars: Mapping[str, int]) -> Self:
        """`first_bars` has the first bar on which each market could decide, if it has come."""
        plan = plans[panel.names[0]].sized(panel.bars_per_year)
        opening = min(panel.rows[name][bar] for name, bar in first_bars.items())
        if plan.is_pooled:
            opening = max(opening, plan.walk_forward.train)
        if len(panel) <= opening:
            raise too_few_bars(opening, len(panel))
        starts = np.arange(opening, len(panel), plan.walk_forward.test)
        if not panel.is_portfolio:
            return cls(starts, plan.walk_forward.test, shared=starts[:, None], complete=starts - 1)

        last_seen = _last_seen_by_all(panel, starts)
        shared = _bars_known_by(panel, last_seen)
        for column, (name, view) in enumerate(panel.views.items()):
            is_unsettled = shared[:, column] < plans[name].settling_bars(view.bars_per_year)
            shared[is_unsettled, column] = 0
        return cls(starts, plan.walk_forward.test, shared, _complete_rows(panel, last_seen))

    def __len__(self) -> int:
        return len(self.starts)


def _last_seen_by_all(panel: Panel, starts: Ints) -> Ints:
    """For each refit, the last row that every market's orders may see from then on.

    A pooled model serves all markets, so it must learn nothing that the earliest of them to fill could not
    know. A market's *lag* is how many rows its view trails its bar. That changes with the day of the week or
    the hour, so the longest of any market so far is assumed.
    """
    rows = np.arange(len(panel), dtype=panel.seen.dtype)[:, None]
    longest_on_date = np.where(panel.seen >= 0, rows - panel.seen, 0).max(axis=1)
    longest_before = np.maximum.accumulate(np.append(0, longest_on_date))[starts]
    return np.asarray(starts - np.maximum(longest_before, LONGEST_DAILY_LAG))


def _bars_known_by(panel: Panel, last_rows: Ints) -> Ints:
    """(rows, markets): how many of each market's bars were known by each. Going stale unlearns nothing."""
    counts = np.maximum.accumulate(panel.known)[np.maximum(last_rows, 0)] + 1
    return np.where(last_rows[:, None] >= 0, counts, 0)


def _complete_rows(panel: Panel, last_rows: Ints) -> Ints:
    """Each of these rows, or the one before the earliest bar that its market's delay still holds back."""
    complete = last_rows.copy()
    last_rows = np.maximum(last_rows, 0)
    known = panel.known[last_rows]
    is_held_back = known < panel.last_bar[last_rows]
    for refit, column in np.argwhere(is_held_back):
        first_unknown = panel.rows[panel.names[column]][known[refit, column] + 1]
        complete[refit] = min(complete[refit], first_unknown - 1)
    return complete
