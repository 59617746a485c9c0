"""Who had the vote and who made the profit: over time, and in the hierarchy as it stands now."""

import textwrap
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.engine.plan import META_GOAL
from ensemble.report import look
from ensemble.report.attribution import Attribution, Influence, Split, folded
from ensemble.report.look import PERCENT, Chart, caption, chart, label, named_axis, time_chart

POINTS_IN_A_PART, MOST_EXPERTS = 12_000, 30
MOST_FAMILIES = 12
ADDED_UP = "Net returns on the whole account's equity, added up and not compounded."
# Each column's heading, place, the side it is pinned by, and the longest name that fits.
COLUMNS = (
    ("Families", 0.37, "right", 24),
    ("Blocks", 0.58, "center", 10),
    ("Votes", 0.79, "center", 8),
    ("Goal", 1.0, "right", 8),
)

Place = tuple[float, float]


def vote_charts(attribution: Attribution) -> dict[str, Chart]:
    """Those over all markets that the study has, by name."""
    charts = {}
    if len(attribution.blocks.shares.columns):
        charts["blocks"] = _split("Blocks over time", attribution.blocks)
    charts["families"] = _split("Expert families over time", attribution.families)
    if len(attribution.influences) > 1:
        charts["markets"], charts["classes"] = _markets(attribution), _classes(attribution)
        charts["experts"] = _leans(attribution.leans, attribution.book.dates)
    return charts


def _split(title: str, split: Split) -> Chart:
    """Each part's share of the vote, over what it earned."""
    shares, earned = folded(split.shares, len(look.SERIES)), folded(split.earned, len(look.SERIES))
    edges = look.dates(shares.index.append(earned.index[-1:]))
    traces = look.running_totals(earned, POINTS_IN_A_PART, yaxis="y2", showlegend=False)
    for name, colour in zip(shares.columns, look.SERIES, strict=False):
        area = {"type": "scatter", "mode": "lines", "stackgroup": "vote", "fillcolor": colour}
        area |= {"name": label(name), "legendgroup": label(name)}
        values = np.pad(shares[name].to_numpy(), (0, 1), mode="edge")
        traces.append(area | {"x": edges, "y": values, "line": {"shape": "hv", "width": 0, "color": colour}})
    lower = caption("Earned before costs, added up", 0, 0.52, xref="paper")
    return time_chart(
        title,
        traces,
        look.thinning_note(len(earned), POINTS_IN_A_PART),
        height=420,
        hovermode="x unified",
        legend={"orientation": "h", "x": 0, "y": 1.05, "yanchor": "bottom", "traceorder": "normal"},
        annotations=[caption("Share of the vote", 0, xref="paper"), lower],
        yaxis={"domain": [0.62, 1], "range": [0, 1], "fixedrange": True, "tickformat": ".0%"},
        yaxis2=PERCENT | {"domain": [0, 0.52]},
    )


def _classes(attribution: Attribution) -> Chart:
    """The running profit of each asset class, or where none is stated of each market."""
    net = (attribution.by_class or attribution.by_market).net
    title = f"Profit over time, by {'asset class' if attribution.by_class else 'market'}"
    largest_first = net[net.sum().abs().sort_values().index[::-1]]
    traces = look.running_totals(folded(largest_first, len(look.SERIES)), POINTS_IN_A_PART)
    note = f"{ADDED_UP} {look.thinning_note(len(net), POINTS_IN_A_PART)}"
    return time_chart(title, traces, note, 360, hovermode="x unified", yaxis=PERCENT)


def _markets(attribution: Attribution) -> Chart:
    profits = attribution.by_market.net.sum().sort_values()
    return chart(
        "Profit by market",
        [look.named_bars(profits.to_numpy(), profits.index, "+.1%")],
        ADDED_UP,
        height=min(80 + 15 * len(profits), 940),
        xaxis={"tickformat": ".1~%"},
        yaxis=named_axis(profits.index, tickfont={"size": min(11, max(800 // len(profits), 1))}),
    )


def _leans(leans: pd.DataFrame, dates: pd.DatetimeIndex) -> Chart:
    """Each expert's signed share of the vote in each window."""
    shown, edges = 100 * leans.iloc[:, :MOST_EXPERTS].T, look.dates(leans.index.append(dates[-1:]))
    cells = look.heatmap(shown, "%{y}: %{z:+.1f}% of the vote", 0.99, x=edges, xgap=0)
    note = "In percent, through all blocks, as the mean over the markets. "
    note += "Blue is followed, and orange is traded against."
    if len(shown) < leans.shape[1]:
        note += f" It shows the {len(shown)} with the most say, of {leans.shape[1]:,}."
    axis = named_axis(shown.index, autorange="reversed", fixedrange=True)
    return time_chart("Each expert's share of the vote", [cells], note, 80 + 17 * len(shown), yaxis=axis)


def hierarchy_chart(influence: Influence) -> Chart:
    """Boxes for the families, blocks and votes, joined by lines as wide as their shares of the vote."""
    walk, plan = influence.walk, influence.walk.plan
    blocks, votes = {name: [name] for name in plan.blocks}, {name: [name] for name in plan.collaborations}
    levels, score = [_families(influence), blocks, votes], f"{walk.score.iloc[-1]:+z.2f}"
    places: dict[str, Place] = {META_GOAL: (1.0, 0.5)}
    boxes = [_box(3, "score", score, True, places[META_GOAL], "The last bar's score.")]
    for column, groups in enumerate(levels):
        for row, (name, members) in enumerate(groups.items()):
            place = (COLUMNS[column][1], 1 - (row + 0.5) / len(groups))
            places |= dict.fromkeys(members, place)
            voters = [member for member in members if influence.share_now(member)]
            share = f"{sum(map(influence.share_now, voters)):.0%}" if voters else "no vote"
            hover = f"{name}: {textwrap.shorten(', '.join(voters), 300)}" if voters and not column else name
            boxes.append(_box(column, name, share, bool(voters), place, hover))

    names = list(influence.columns)
    widths: dict[tuple[Place, Place, bool], float] = defaultdict(float)
    for part, links in influence.links.items():
        above = 1.0 if part == META_GOAL else influence.share_now(part)
        is_now = links.window == len(walk.windows) - 1
        for column, share in zip(links.column[is_now].tolist(), links.share[is_now].tolist(), strict=True):
            widths[places[names[column]], places[part], share < 0] += above * abs(share)

    start = show_date(walk.markets.index[walk.windows[-1].start])
    hidden = {"visible": False, "fixedrange": True}
    headings = [caption(heading, x, xanchor=anchor) for heading, x, anchor, _ in COLUMNS]
    return chart(
        "The hierarchy now",
        [{"type": "scatter", "x": [0, 1], "y": [0, 1], "mode": "markers", "opacity": 0, "hoverinfo": "skip"}],
        f"The window from {start}. Figures are shares of the vote, and an orange line is inverted.",
        height=max(60 + 38 * max(map(len, levels)), 260),
        xaxis={"range": [0, 1.005], **hidden},
        yaxis={"range": [0, 1], **hidden},
        margin={"l": 2, "r": 2, "t": 28, "b": 4},
        shapes=[_link(*ends, share) for ends, share in widths.items() if share > 0.001],
        annotations=[*headings, *boxes],
    )


def _families(influence: Influence) -> dict[str, list[str]]:
    """Those with the most say now, and the rest as one."""
    ranked = sorted(influence.families.items(), key=lambda family: -sum(map(influence.share_now, family[1])))
    if len(ranked) <= MOST_FAMILIES:
        return dict(ranked)
    first, rest = dict(ranked[: MOST_FAMILIES - 1]), dict(ranked[MOST_FAMILIES - 1 :])
    return first | {f"{len(rest)} more families": list(chain(*rest.values()))}


def _box(column: int, name: str, detail: str, has_vote: bool, place: Place, hover: str) -> dict[str, Any]:
    _, _, anchor, longest = COLUMNS[column]
    return {
        "x": place[0],
        "y": place[1],
        "xanchor": anchor,
        "align": anchor if column == 0 else "center",
        "showarrow": False,
        "text": f'{label(name, longest)}<br><span style="font-size:10px">{detail}</span>',
        "hovertext": "<br>".join(label(line) for line in textwrap.wrap(hover, 44)),
        "font": {"size": 11, "color": look.PAPER if has_vote else look.INK},
        "bgcolor": look.BLUE if has_vote else look.PALE,
        "borderpad": 2,
        "hoverlabel": {"bgcolor": look.PAPER, "bordercolor": look.GREY, "font": {"color": look.INK}},
    }


def _link(start: Place, end: Place, is_inverted: bool, share: float) -> dict[str, Any]:
    (x0, y0), (x1, y1) = start, end
    bend = x0 + 0.4 * (x1 - x0)
    return {
        "type": "path",
        "path": f"M{x0},{y0:.4f} C{bend:.4f},{y0:.4f} {bend:.4f},{y1:.4f} {x1},{y1:.4f}",
        "line": {"color": look.ORANGE if is_inverted else look.BLUE, "width": round(0.6 + 12 * share, 1)},
        "opacity": 0.45,
    }
