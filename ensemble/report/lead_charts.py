"""Who leads whom among the asset classes, and how that has changed."""

from collections.abc import Mapping
from itertools import repeat

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.asset_classes import class_name
from ensemble.engine.walk import Walk
from ensemble.report import look
from ensemble.report.attribution import window_starts
from ensemble.report.by_market import NO_CLASS
from ensemble.report.look import Chart, chart, heatmap, named_axis, time_chart

MOST_BETS, MOST_CLASSES = 40, 20
NO_LEADER = ""
READING = (
    "The Sharpe ratio that the component supervisor expected in one of the following class's markets, after "
    "costs and from earlier bars alone, over all speeds of the lead. "
    "Blue: a rise in the leader is a reason to buy. Orange: to sell."
)


def lead_charts(walks: Mapping[str, Walk], last_date: pd.Timestamp) -> dict[str, Chart]:
    """`leads` has today's relations, and `leads_over_time` every bet on a class. A study may have neither."""
    edges = expected_edges(walks) if len(walks) > 1 else pd.DataFrame()
    if edges.empty:
        return {}
    charts = {"leads_over_time": _over_time(edges, last_date)}
    today = edges.iloc[:, -1].drop(NO_LEADER, level="leader", errors="ignore").dropna()
    if len(today):
        charts["leads"] = _today(today.groupby(["leader", "follower"]).mean().unstack())
    return charts


def expected_edges(walks: Mapping[str, Walk]) -> pd.DataFrame:
    """A row for each bet, by its `component`, `leader` and `follower`, and a column for each window's start.

    A pair of classes has one row, with the mean of the experts that follow that leader, and no `component`.
    An expert that mirrors its leader is turned back, so that a sign always says which way the leader points.
    """
    numbers: dict[tuple[str, str, str], int] = {}
    tables = []
    for walk in walks.values():
        bets = {name: one for name, one in walk.plan.components.items() if one.by_class and one.directional}
        if not bets:
            continue
        follower = class_name(walk.markets.traded.asset_class) or NO_CLASS
        own_numbers, signs = [], []
        without_bars = walk.markets.cut(0, 0)  # Or each market's baskets would be made, and kept.
        for name, bet in bets.items():
            leader = getattr(bet, "leader", NO_LEADER)
            own_numbers.append(numbers.setdefault((leader, follower, "" if leader else name), len(numbers)))
            signs.append(without_bars.sign(leader) if leader else 1)
        places, windows, scores = _scores_of(list(bets), walk)
        tables.append([np.take(own_numbers, places), windows, scores * np.take(signs, places)])
    columns = map(np.concatenate, zip(*tables, strict=True))
    table = pd.DataFrame(dict(zip(("bet", "window", "edge"), columns, strict=False)))
    if table.empty:
        return pd.DataFrame()
    means = table.groupby(["bet", "window"])["edge"].mean().unstack()
    labels = pd.MultiIndex.from_tuples(list(numbers), names=["leader", "follower", "component"])
    means = means.set_axis(labels[means.index]).sort_index()
    starts = window_starts(walks.values())
    return means.reindex(columns=starts.index).set_axis(pd.DatetimeIndex(starts), axis=1)


def _scores_of(names: list[str], walk: Walk) -> tuple[Ints, Ints, Floats]:
    """Each score that the component supervisor gave one of these: its place among them, and its window."""
    place_of = {name: place for place, name in enumerate(names)}
    judged: list[str] = []
    windows: list[int] = []
    scores: list[float] = []
    for number, entry in walk.decided:
        if entry.level == "component":
            judged += entry.decisions.names
            windows += [number] * len(entry.decisions)
            scores += entry.decisions.scores.tolist()
    places, edges = np.fromiter(map(place_of.get, judged, repeat(-1)), int), np.array(scores, float)
    is_kept = (places >= 0) & ~np.isnan(edges)
    return places[is_kept], np.array(windows, int)[is_kept], edges[is_kept]


def _today(edges: pd.DataFrame) -> Chart:
    """A leader in each row, and a follower in each column."""
    followers = edges.abs().max().nlargest(MOST_CLASSES).index
    shown = edges.loc[:, edges.columns.isin(followers)]
    return chart(
        "Who leads whom now",
        [heatmap(shown, "%{y} leads %{x}: %{z:+.2f}", written="+.2f", showscale=False)],
        READING,
        height=120 + 36 * len(shown),
        xaxis=named_axis(shown.columns, title={"text": "follows"}),
        yaxis=named_axis(shown.index, title={"text": "leads"}, autorange="reversed"),
    )


def _over_time(edges: pd.DataFrame, last_date: pd.Timestamp) -> Chart:
    """A strip for each bet, with those on one class together."""
    strongest = edges.abs().mean(axis=1).nlargest(MOST_BETS).index
    shown = edges[edges.index.isin(strongest)].sort_index(level=["follower", "leader"])
    names = []
    for leader, follower, component in shown.index:
        names.append(f"{leader} → {follower}" if leader else f"{component} in {follower}")
    dates = look.dates(shown.columns.append(pd.DatetimeIndex([last_date])))
    cells = heatmap(shown.set_axis(names), "%{y}: %{z:+.2f}", 0.99, x=dates, xgap=0)
    note = "The same at each refit, with any other bet on a class, such as a month-end flow."
    if len(shown) < len(edges):
        note += f" It shows the {len(shown)} strongest of {len(edges):,}."
    axis = named_axis(names, autorange="reversed", fixedrange=True)
    return time_chart("Who led whom, over time", [cells], note, 80 + 17 * len(shown), yaxis=axis)
