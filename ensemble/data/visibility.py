"""How much of the panel each market may see: the guard against leaks between traded markets.

Tokyo's order for a date may fill before New York has closed on that date. So two tables stand between the
markets, and everything that mixes them (baskets, correlations, panel components, pooled blocks) obeys both:

- `known` says which of a market's bars the others may use on a date. A weekly bar is known when its week is
  over, and a market with a `delay` that many bars later.
- `seen` says up to which date a bar's order may look. It stops short of the first date on which any market
  has a bar that the waiting rule, `timing.latest_closed`, would keep from it as a related market.

A late close that neither table knows of is found in the prices, by `leaks.portfolio`.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from ensemble.core.arrays import Ints, Times, union_of
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel, latest_bars
from ensemble.data.bar_size import DAY, FIRST_BARS, naive_times
from ensemble.data.timetable import Timetable
from ensemble.data.timing import OPENS_JUDGED, latest_closed

DAYS_IN_WEEK = 7


def timed_panel(views: Mapping[str, Markets], timetables: Mapping[str, Timetable]) -> Panel:
    """The panel of these traded markets, whose bars close as their `timetables` say."""
    panel = Panel.of(views.values())
    if not panel.is_portfolio:
        return panel
    timetables = _with_sizes_of_young_markets(timetables)
    return replace(panel, known=_known(panel, timetables), seen=_seen(panel, timetables))


def closing_late(timetables: Mapping[str, Timetable]) -> list[str]:
    """The markets whose bar may not have closed when another's order of the same time fills."""
    # One bar stands for all the markets that keep the same hours and fill at once.
    hasty_bars = {}
    for timetable in timetables.values():
        if np.ravel(timetable.fills_at_once)[:OPENS_JUDGED][-1]:
            hasty_bars[timetable.hours] = replace(timetable, times=timetable.times[:1], fills_at_once=True)

    def is_missed_by(bar: Timetable, timetable: Timetable) -> bool:
        same_time = replace(timetable, times=bar.times)
        return bool(latest_closed(same_time, bar).bars[0] < 0)

    late = []
    for name, timetable in timetables.items():
        if any(is_missed_by(bar, timetable) for bar in hasty_bars.values()):
            late.append(name)
    return late


def _with_sizes_of_young_markets(timetables: Mapping[str, Timetable]) -> dict[str, Timetable]:
    """A new market's first bars, if a weekend or a holiday parts them, must not pass for longer ones."""
    older = {name: one for name, one in timetables.items() if len(one.times) >= FIRST_BARS}
    usual_size = _shortest(older or timetables).size
    sized = dict(timetables)
    for name, timetable in timetables.items():
        if name not in older and 0 < timetable.size.days < DAYS_IN_WEEK:
            sized[name] = replace(timetable, size=usual_size)
    return sized


def _known(panel: Panel, timetables: Mapping[str, Timetable]) -> Ints:
    times = naive_times(panel.dates)
    shortest = _shortest(timetables)
    known = np.empty_like(panel.known)
    for column, (name, view) in enumerate(panel.views.items()):
        timetable = timetables[name]
        over_by = _over_by(timetable, shortest)
        finished = panel.known[:, column]  # It takes each bar to be over at its stamp, as most are.
        if not np.array_equal(over_by, times[panel.rows[name]]):
            finished = latest_bars(over_by, times, view.bars_per_year)
        known[:, column] = np.maximum(finished - (timetable.source.delay or 0), -1)
    return known


def _seen(panel: Panel, timetables: Mapping[str, Timetable]) -> Ints:
    times = naive_times(panel.dates)
    shortest = _shortest(timetables)
    seen = panel.seen.copy(order="F")
    for others in _by_hours(timetables):
        # For each of their bars, the last row without it; and one more for the bars still to come.
        rows_with_bar = np.searchsorted(times, _over_by(others, shortest))
        last_row_without = np.append(rows_with_bar, len(times)) - 1
        for column, (name, rows) in enumerate(panel.rows.items()):
            first_unclosed = latest_closed(others, timetables[name]).bars + 1
            seen[rows, column] = np.minimum(seen[rows, column], last_row_without[first_unclosed])
    return seen


def _shortest(timetables: Mapping[str, Timetable]) -> Timetable:
    """That of the market with the shortest bars, whose stamps the panel's dates mostly are."""
    return min((timetables[name] for name in sorted(timetables)), key=lambda one: one.size.span)


def _over_by(timetable: Timetable, shortest: Timetable) -> Times:
    """For each bar, the stamp of the shortest bars by which it is over."""
    longer_by = timetable.size.span - shortest.size.span
    if not longer_by:
        return timetable.stamps
    if timetable.size.seconds:
        return timetable.stamps if timetable.stamped == "close" else timetable.stamps + longer_by
    last_days = timetable.last_days(latest=True, weekends=shortest.size.week == 7).astype("M8[us]")
    return last_days + DAY if shortest.size.seconds else last_days


def _by_hours(timetables: Mapping[str, Timetable]) -> list[Timetable]:
    """One timetable for each set of markets that keep the same hours, with all of their bars."""
    groups: dict[Hashable, list[Timetable]] = defaultdict(list)
    for name in sorted(timetables):
        groups[timetables[name].hours].append(timetables[name])
    merged = []
    for group in groups.values():
        times = union_of(one.times for one in group)
        merged.append(replace(group[0], times=times))
    return merged
