"""Every supervisor's decision on every component and block, window by window."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints
from ensemble.core.text import printable
from ensemble.engine.walk import META_GOAL, Walk
from ensemble.report.look import PAPER, STATUS_COLOURS, Chart, chart, dates, labels
from ensemble.report.markup import pack

STATUSES = ("not judged", *STATUS_COLOURS)
COLOURS = (PAPER, *STATUS_COLOURS.values())
LEVELS = ("collaboration", "component", "knowledge")
# For the whole page: a portfolio's markets share them.
MOST_CELLS, MOST_REASONS, MOST_BYTES = 4_000_000, 120_000, 1_800_000
MOST_WINDOWS = 1500


class Group(NamedTuple):
    level: str
    name: str
    members: list[str]

    @property
    def decided_as(self) -> list[str]:
        """The members' names in the table of decisions."""
        return [f"{self.name}/{m}" for m in self.members] if self.level == "knowledge" else self.members


@dataclass(frozen=True, eq=False)
class Timeline:
    groups: list[Group]
    starts: list[str]
    """The first date of each window shown."""
    step: int
    """One window in so many is shown."""
    statuses: Ints
    """A row for each member of each group, as positions in `STATUSES`."""
    decisions: pd.DataFrame
    """Those shown, each with its `cell` in the flattened statuses, the most telling first."""
    share: float
    """Its share of what the page can hold."""

    @classmethod
    def of(cls, walk: Walk, members: dict[str, list[str]], share: float = 1.0) -> Self:
        groups, count = list(_groups(walk, members)), len(walk.windows)
        rows = _rows(groups, walk.decisions)
        height = sum(len(group.members) for group in groups)
        step = -(-count // max(min(MOST_WINDOWS, int(MOST_CELLS * share) // height), 1))
        shown = walk.windows[(count - 1) % step :: step]
        places = np.searchsorted([window.number for window in walk.windows], walk.log["window"])
        column, off = np.divmod(places - (count - 1) % step, step)
        kept = (off == 0) & (rows >= 0)
        decisions, cells = walk.decisions[kept], (rows * len(shown) + column)[kept]

        statuses = np.zeros((height, len(shown)), np.uint8)
        # No supervisor judges a collaboration, so it has a decision only where there was something to say.
        for row, name in enumerate(walk.plan.collaborations, len(walk.plan.blocks)):
            statuses[row] = [name in fit.inputs for fit in walk.fits[META_GOAL][(count - 1) % step :: step]]
        statuses.flat[cells] = _positions(decisions["status"], STATUSES)
        order = _most_telling_first(statuses, cells, _positions(decisions["supervisor"], LEVELS))
        order = order[: int(MOST_REASONS * share) + 1]
        told = decisions[["weight", "reason"]].assign(cell=cells).iloc[order]
        starts = dates(walk.markets.index[[window.start for window in shown]])
        return cls(groups, starts, step, statuses, told, share)

    def packed(self) -> tuple[str, str]:
        """The data for timeline.js, and a note on what it leaves out."""
        count = min(len(self.decisions), int(MOST_REASONS * self.share))
        while len(data := pack(self._plain(count))) > MOST_BYTES * self.share and count:
            count //= 2
        fewer = (
            f"To keep the page small, it holds {count:,} reasons, favouring the latest and those for a "
            "change of status. decisions.csv has them all."
        )
        return data, f"{self._skipping()} {fewer * (count < len(self.decisions))}".strip()

    def chart(self) -> Chart:
        """The blocks' and the components' rows as a plotly figure, for use from Python."""
        names = [name for group in self.groups if group.level != "knowledge" for name in group.members]
        statuses = self.statuses[: len(names)]
        words = np.array(STATUSES, dtype=object)[statuses]
        told = self.decisions[self.decisions["cell"] < statuses.size].drop_duplicates("cell")
        for cell, weight, reason in zip(
            told["cell"], told["weight"], labels(list(told["reason"])), strict=True
        ):
            words.flat[cell] += f", weight {weight:.2g}<br>{reason}"
        cells = {
            "type": "heatmap",
            "x": self.starts,
            "y": labels(names),
            "z": statuses,
            "text": words,
            "zmin": -0.5,
            "zmax": len(STATUSES) - 0.5,
            "colorscale": [[(n + end) / len(COLOURS), c] for n, c in enumerate(COLOURS) for end in (0, 1)],
            "colorbar": {"tickvals": list(range(len(STATUSES))), "ticktext": STATUSES, "y": 1}
            | {"yanchor": "top", "lenmode": "pixels", "len": 120, "thickness": 10},
            "hovertemplate": "%{y}, from %{x}<br>%{text}<extra></extra>",
        }
        height = 160 + 14 * len(names)
        axis = {"type": "category", "dtick": 1, "autorange": "reversed", "tickfont": {"size": 11}}
        return chart("Who was trusted when", [cells], self._skipping(), height, yaxis=axis)

    def _skipping(self) -> str:
        return f"One window in {self.step:,} is shown." if self.step > 1 else ""

    def _plain(self, count: int) -> dict[str, Any]:
        told = self.decisions.iloc[:count].sort_values("cell", kind="stable")
        reason_of, reasons = pd.factorize(told["reason"], use_na_sentinel=False)
        return {
            "legend": list(zip(STATUSES, COLOURS, strict=True)),
            "starts": self.starts,
            "groups": [(g.level, printable(g.name), list(map(printable, g.members))) for g in self.groups],
            "statuses": [row.tobytes().decode() for row in self.statuses + np.uint8(ord("0"))],
            "gaps": np.diff(told["cell"], prepend=0).tolist(),
            "thousandths": np.nan_to_num(told["weight"] * 1000.0, posinf=0, neginf=0).round().tolist(),
            "reasonOf": reason_of.tolist(),
            "reasons": reasons.astype(str).fillna("").tolist(),
        }


def _groups(walk: Walk, members: dict[str, list[str]]) -> Iterator[Group]:
    yield Group("collaboration", "blocks", [*walk.plan.blocks, *walk.plan.collaborations])
    for family, names in members.items():
        yield Group("component", family, names)
    for block in walk.plan.blocks:
        # Most candidates are never picked, and their rows would hide those that were.
        picked = {name for fit in walk.fits[block] for name in fit.inputs}
        if names := [name for family in members.values() for name in family if name in picked]:
            yield Group("knowledge", block, names)


def _rows(groups: list[Group], decisions: pd.DataFrame) -> Ints:
    """The row of each decision, or -1."""
    keys = [(group.level, name) for group in groups for name in group.decided_as]
    row_of = {key: row for row, key in enumerate(keys)}
    codes, names = pd.factorize(decisions["name"])
    rows = np.array([[row_of.get((level, name), -1) for name in names.tolist()] for level in LEVELS], int)
    return np.asarray(rows[_positions(decisions["supervisor"], LEVELS), codes])


def _positions(words: pd.Series, among: tuple[str, ...]) -> Ints:
    codes, distinct = pd.factorize(words)
    return np.asarray(np.array([among.index(word) for word in distinct], dtype=int)[codes])


def _most_telling_first(statuses: Ints, cells: Ints, levels: Ints) -> Ints:
    """Decisions on blocks; then the last window's; then changes of status; then the rest. Newest first."""
    age = statuses.shape[1] - 1 - cells % statuses.shape[1]
    changed = (np.diff(statuses, prepend=0) != 0).ravel()[cells]
    rank = np.select([levels == 0, age == 0, changed], [0, 1, 1 + levels], 4)
    return np.argsort((rank * MOST_WINDOWS + age).astype(np.int16), kind="stable")
