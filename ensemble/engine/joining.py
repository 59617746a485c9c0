"""When each market starts to decide. One that cannot, being too young or long dead, stops no other."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ensemble.core.errors import EnsembleError
from ensemble.core.panel import Panel
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.engine.experts import Experts
from ensemble.engine.history import History
from ensemble.engine.outputs import Cells
from ensemble.engine.plan import Plan
from ensemble.engine.schedule import Schedule
from ensemble.engine.track import MarketTrack


class Joining(NamedTuple):
    """Which markets a study trades, and from when."""

    first_bars: dict[str, int]
    """The first bar that each decides on."""
    sidelined: dict[str, str]
    """The others, each with a sentence that says why it has none."""


def market_tracks(plans: Mapping[str, Plan], panel: Panel, experts: Experts) -> dict[str, MarketTrack]:
    """A track for every market, on one schedule. One with no window still teaches the pooled blocks."""
    first_bars = {name: _first_bar(plans[name], panel, name, experts) for name in panel.names}
    ready = {name: bar for name, bar in first_bars.items() if bar < len(panel.rows[name])}
    if not ready:
        _refuse_all(plans, panel)
    history = History(plans, panel, Schedule.of(plans, panel, ready))
    tracks = {name: MarketTrack(plans[name], history, name, bar) for name, bar in first_bars.items()}
    if not any(track.windows for track in tracks.values()):
        reasons = [f"'{name}': {reason}" for name, reason in sidelined(tracks.values()).items()]
        raise EnsembleError("\n".join(["no market has a bar to decide on.", *reasons[:12]]))
    return tracks


def sidelined(markets: Iterable[MarketTrack]) -> dict[str, str]:
    """The markets that have no bar to decide on, each with a sentence that says why."""
    return {market.name: _why_sidelined(market) for market in markets if not market.windows}


def _first_bar(plan: Plan, panel: Panel, name: str, experts: Experts) -> int:
    """The first bar on which a market could decide. If that is still to come, it is past the last.

    That is when it is first a member, and has warmed up, or else when a rule first has an opinion.
    """
    rows = panel.rows[name]
    column = panel.columns[name]
    could_decide = panel.is_member[rows, column]
    if not plan.is_trained:
        outputs = [experts.at(part, Cells.of_market(column, panel)) for part in plan.meta_goal.components]
        could_decide &= ~np.isnan(outputs).all(axis=0)
    elif not plan.is_universe:  # A universe's members are ranked from their first day.
        could_decide[: plan.warm_up(panel.views[name].bars_per_year)] = False
    return int(could_decide.argmax()) if could_decide.any() else len(rows)


def _refuse_all(plans: Mapping[str, Plan], panel: Panel) -> None:
    """Say what even the longest market lacks."""
    longest = max(panel.views.values(), key=len)
    plan = plans[longest.trade]
    if not (panel.has_bar & panel.is_member).any():
        raise EnsembleError("no market has a bar while it is a member. Check the names and dates of members.")
    plan.require_bars(len(longest), longest.bars_per_year)
    raise EnsembleError(
        f"meta_goal: its components have no opinion on any of the {len(longest):,} bars of "
        f"'{longest.trade}'. Use a longer file, or shorter lengths."
    )


def _why_sidelined(market: MarketTrack) -> str:
    panel = market.history.panel
    plan = market.plan
    opening = market.history.schedule.starts[0]
    last = show_date(market.markets.index[-1])
    bars = counted(len(market.cells), "bar")
    if market.cells.rows[-1] < opening:
        first_trade = show_date(panel.dates[opening])
        return f"It is not traded: it ends on {last}, before the study starts trading on {first_trade}."
    if not panel.is_member[market.cells.rows, market.column].any():
        return "It is not traded: it has no bar while it is a member."
    if not panel.is_live[-1, market.column]:
        return f"It is not traded: it ended on {last} after {bars}, too few to decide on."
    if not plan.is_trained:
        return f"It waits: the rule has no opinion on any of its {bars} yet."
    needed = plan.warm_up(market.markets.bars_per_year)
    if len(market.cells) <= needed:
        return f"It waits: it has {bars}, and joins once it has more than {needed:,}."
    return "It waits: it joins at the next refit."
