"""The hierarchy as it stands in the last window."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ensemble.core.window import show_date
from ensemble.engine.walk import META_GOAL, Walk
from ensemble.report.look import BLUE, GREY, INK, MUTED, ORANGE, PAPER, STATUS_COLOURS, Chart, chart, label

MOST_FAMILIES = 12
# Each column's heading, place, the side it is pinned by, and the longest name that fits.
COLUMNS = (
    ("Components", 0.37, "right", 20),
    ("Blocks", 0.58, "center", 10),
    ("Votes", 0.79, "center", 8),
    ("Goal", 1.0, "right", 8),
)

Key = tuple[int, str]


class Node(NamedTuple):
    status: str
    detail: str
    hover: str


def hierarchy_chart(walk: Walk, members: dict[str, list[str]]) -> Chart:
    inputs = {name: fits[-1].inputs for name, fits in walk.fits.items()}
    picks = Counter(name for block in walk.plan.blocks for name in inputs[block])
    groups = _fewer(members, picks)
    nodes = {(0, family): _family(family, names, picks) for family, names in groups.items()}
    nodes |= dict(_upper_nodes(walk))
    counts, places = Counter(column for column, _ in nodes), {}
    for column, count in counts.items():
        for row, key in enumerate(key for key in nodes if key[0] == column):
            places[key] = (COLUMNS[column][1], 1 - (row + 0.5) / count)

    links: dict[tuple[Key, Key, bool], float] = defaultdict(float)
    family_of = {name: family for family, names in groups.items() for name in names}
    for column, parts in enumerate((walk.plan.blocks, walk.plan.collaborations, [META_GOAL]), 1):
        for part in parts:
            total = sum(map(abs, inputs[part].values())) or 1.0
            for name, weight in inputs[part].items():
                source = (0, family_of[name]) if name in family_of else (column - 1, name)
                links[source, (column, part), weight < 0] += abs(weight) / total

    start, hidden = (
        show_date(walk.markets.index[walk.windows[-1].start]),
        {"visible": False, "fixedrange": True},
    )
    return chart(
        "The hierarchy now",
        [{"type": "scatter", "x": [0, 1], "y": [0, 1], "mode": "markers", "opacity": 0, "hoverinfo": "skip"}],
        f"The window from {start}. A line's width is its share of the inputs, or of the vote; "
        "an orange one is inverted.",
        height=max(60 + 38 * max(counts.values()), 260),
        xaxis={"range": [0, 1.005], **hidden},
        yaxis={"range": [0, 1], **hidden},
        margin={"l": 2, "r": 2, "t": 28, "b": 4},
        shapes=[
            _link(places[a], places[b], share, turned) for (a, b, turned), share in links.items() if share
        ],
        annotations=[*_headings(), *(_box(key, node, places[key]) for key, node in nodes.items())],
    )


def _fewer(members: dict[str, list[str]], picks: Mapping[str, int]) -> dict[str, list[str]]:
    """The families most picked now, and the rest as one."""
    ranked = sorted(members, key=lambda family: -sum(picks[name] for name in members[family]))
    if len(ranked) <= MOST_FAMILIES:
        return {family: members[family] for family in ranked}
    first, rest = ranked[: MOST_FAMILIES - 1], ranked[MOST_FAMILIES - 1 :]
    others = [name for family in rest for name in members[family]]
    return {family: members[family] for family in first} | {f"{len(rest)} more families": others}


def _family(family: str, names: list[str], picks: Mapping[str, int]) -> Node:
    picked = [name for name in names if picks[name]]
    detail = f"{len(picked)} of {len(names)} picked"
    hover = f"{family}: {detail}. {textwrap.shorten(', '.join(picked), 300)}"
    return Node("used" if picked else "benched", detail, hover)


def _upper_nodes(walk: Walk) -> Iterator[tuple[Key, Node]]:
    last = walk.decisions.iloc[walk.decisions["window"].searchsorted(walk.windows[-1].number) :]
    last = last[last["supervisor"] == "collaboration"]
    decided = {n: (s, why) for n, s, why in zip(last["name"], last["status"], last["reason"], strict=True)}
    for column, parts in enumerate((walk.plan.blocks, walk.plan.collaborations), 1):
        for name, part in parts.items():
            is_heard = name in walk.fits[META_GOAL][-1].inputs
            status, reason = decided.get(name, ("used" if is_heard else "benched", ""))
            yield (column, name), Node(status, status, f"{name} ({type(part).__name__}): {status}. {reason}")
    failure, score = walk.fits[META_GOAL][-1].failure, f"{walk.score.iloc[-1]:+z.2f}"
    yield (3, META_GOAL), Node("benched" if failure else "used", score, failure or "The last bar's score.")


def _headings() -> Iterator[dict[str, Any]]:
    for heading, x, anchor, _ in COLUMNS:
        place = {"x": x, "xanchor": anchor, "y": 1, "yref": "paper", "yanchor": "bottom"}
        yield {"text": heading, "showarrow": False, "font": {"size": 11, "color": MUTED}, **place}


def _box(key: Key, node: Node, place: tuple[float, float]) -> dict[str, Any]:
    column, name = key
    _, _, anchor, longest = COLUMNS[column]
    title = "score" if column == len(COLUMNS) - 1 else label(name, longest)
    return {
        "x": place[0],
        "y": place[1],
        "xanchor": anchor,
        "align": anchor if column == 0 else "center",
        "showarrow": False,
        "text": f'{title}<br><span style="font-size:10px">{node.detail}</span>',
        "hovertext": "<br>".join(label(line) for line in textwrap.wrap(node.hover, 44)),
        "font": {"size": 11, "color": PAPER if node.status in ("used", "failed") else INK},
        "bgcolor": STATUS_COLOURS[node.status],
        "borderpad": 2,
        "hoverlabel": {"bgcolor": PAPER, "bordercolor": GREY, "font": {"color": INK}},
    }


def _link(start: tuple[float, float], end: tuple[float, float], share: float, turned: bool) -> dict[str, Any]:
    (x0, y0), (x1, y1) = start, end
    bend = x0 + 0.4 * (x1 - x0)
    return {
        "type": "path",
        "path": f"M{x0},{y0:.4f} C{bend:.4f},{y0:.4f} {bend:.4f},{y1:.4f} {x1},{y1:.4f}",
        "line": {"color": ORANGE if turned else BLUE, "width": round(0.6 + 7 * share, 1)},
        "opacity": 0.45,
    }
