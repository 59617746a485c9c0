"""The hierarchy as it stands in the last window."""

import textwrap
from collections import defaultdict
from typing import Any

from ensemble.core.window import show_date
from ensemble.engine.plan import META_GOAL
from ensemble.report import look
from ensemble.report.attribution import Influence
from ensemble.report.look import Chart, caption, chart, label

MOST_FAMILIES = 12
# Each column's heading, place, the side it is pinned by, and the longest name that fits.
COLUMNS = (
    ("Families", 0.37, "right", 24),
    ("Blocks", 0.58, "center", 10),
    ("Votes", 0.79, "center", 8),
    ("Goal", 1.0, "right", 8),
)

Place = tuple[float, float]


def hierarchy_chart(influence: Influence) -> Chart:
    """Boxes for the families, blocks and votes, joined by lines as wide as their shares of the vote."""
    walk, plan = influence.walk, influence.walk.plan
    levels = [
        _families(influence),
        *({name: [name] for name in own} for own in (plan.blocks, plan.collaborations)),
    ]
    places: dict[str, Place] = {META_GOAL: (1.0, 0.5)}
    boxes = [
        _box(3, "score", f"{walk.score.iloc[-1]:+z.2f}", True, places[META_GOAL], "The last bar's score.")
    ]
    for column, groups in enumerate(levels):
        for row, (name, members) in enumerate(groups.items()):
            place = (COLUMNS[column][1], 1 - (row + 0.5) / len(groups))
            places |= dict.fromkeys(members, place)
            heard = [member for member in members if influence.share_now(member)]
            share = sum(map(influence.share_now, heard))
            hover = f"{name}: {textwrap.shorten(', '.join(heard), 300)}" if heard and not column else name
            boxes.append(
                _box(column, name, f"{share:.0%}" if heard else "no vote", bool(heard), place, hover)
            )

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
    first, rest = ranked[: MOST_FAMILIES - 1], ranked[MOST_FAMILIES - 1 :]
    return dict(first) | {f"{len(rest)} more families": [name for _, names in rest for name in names]}


def _box(column: int, name: str, detail: str, is_heard: bool, place: Place, hover: str) -> dict[str, Any]:
    _, _, anchor, longest = COLUMNS[column]
    return {
        "x": place[0],
        "y": place[1],
        "xanchor": anchor,
        "align": anchor if column == 0 else "center",
        "showarrow": False,
        "text": f'{label(name, longest)}<br><span style="font-size:10px">{detail}</span>',
        "hovertext": "<br>".join(label(line) for line in textwrap.wrap(hover, 44)),
        "font": {"size": 11, "color": look.PAPER if is_heard else look.INK},
        "bgcolor": look.BLUE if is_heard else look.PALE,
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
