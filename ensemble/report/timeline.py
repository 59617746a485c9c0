"""Every supervisor's decision on every component and block, window by window."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints
from ensemble.core.text import printable
from ensemble.hierarchy.decisions import SIGNS, Decisions
from ensemble.report.attribution import Influence, window_starts
from ensemble.report.look import PAPER, STATUS_COLOURS, Chart, chart, labels, written_dates
from ensemble.report.markup import pack

STATUSES = ("not judged", *STATUS_COLOURS)
COLOURS = (PAPER, *STATUS_COLOURS.values())
LEVELS = ("collaboration", "component", "knowledge")
# For the whole page.
MOST_CELLS, MOST_REASONS, MOST_BYTES = 3_000_000, 120_000, 800_000
MOST_WINDOWS = 1500


class Group(NamedTuple):
    """Rows that fold into one strip."""

    level: str
    name: str
    members: list[str]


class Timeline:
    """A grid of decisions, with a column for each window, and rows in groups that fold into strips.

    For one market the groups are families, and a row is a part. For a portfolio each part is a group, with
    a row for each market. `room` is its share of what a page can hold.
    """

    def __init__(self, influences: Mapping[str, Influence], room: float = 1.0) -> None:
        self.room, self.is_portfolio = room, len(influences) > 1
        self.groups = list(_by_part(influences) if self.is_portfolio else _by_family(*influences.values()))
        starts = window_starts(one.walk for one in influences.values())
        height = sum(len(group.members) for group in self.groups)
        self.step = -(-len(starts) // max(min(MOST_WINDOWS, int(MOST_CELLS * room) // height), 1))
        """One window in so many is shown, and always the last."""
        shown = starts.iloc[(len(starts) - 1) % self.step :: self.step]
        self.starts = written_dates(shown)
        self.statuses = np.zeros((height, len(shown)), np.uint8)
        """A row for each member of each group, as positions in `STATUSES`."""
        self.shares = np.zeros(self.statuses.shape, np.uint16)
        """Of the vote, in thousandths."""
        column_of = np.full(starts.index[-1] + 1, -1)
        column_of[shown.index] = range(len(shown))

        row_of = self._first_rows()
        cells, levels, statuses, reasons = _decisions(influences.values(), row_of, column_of)
        self.statuses.flat[cells] = statuses
        for market, influence in enumerate(influences.values()):
            self._enter_vote(influence, {key: row + market for key, row in row_of.items()}, column_of)

        order = _most_telling_first(self.statuses, cells, levels)
        self.cells, self.reasons = cells[order], reasons[order]
        """Each decision's place in the flattened statuses, and its reason."""

    def _first_rows(self) -> dict[tuple[str, str], int]:
        """By the level and the name in the log. A portfolio's markets follow on from that row."""
        rows, row = {}, 0
        for level, name, members in self.groups:
            if self.is_portfolio:
                rows[level, name] = row
            else:
                prefix = f"{name}/" if level == "knowledge" else ""
                rows |= {(level, prefix + member): row + place for place, member in enumerate(members)}
            row += len(members)
        return rows

    def _enter_vote(self, influence: Influence, row_of: dict[tuple[str, str], int], column_of: Ints) -> None:
        """The supervisors admit a part, but the vote decides whether it counts."""
        walk, plan = influence.walk, influence.walk.plan
        columns = column_of[[window.number for window in walk.windows]]
        places = np.flatnonzero(columns >= 0)
        columns, shares = columns[places], influence.share[places].T
        levels = dict.fromkeys(plan.components, "component")
        rows = [row_of[levels.get(name, "collaboration"), name] for name in influence.columns]
        self.shares[np.ix_(np.array(rows), columns)] = np.round(1000 * shares)
        used, no_vote, no_input = map(STATUSES.index, ("used", "no vote", "no input"))
        for name in (*plan.blocks, *plan.collaborations):
            row, fits = row_of["collaboration", name], [walk.fits[name][place] for place in places]
            statuses = np.maximum(self.statuses[row, columns], used)  # No supervisor judges a vote.
            is_admitted = statuses <= STATUSES.index("inverted")
            statuses[is_admitted & (shares[influence.columns[name]] == 0)] = no_vote
            statuses[np.array([bool(fit.failure) and not fit.inputs for fit in fits], bool)] = no_input
            self.statuses[row, columns] = statuses

    def packed(self) -> tuple[str, str]:
        """The data for timeline.js, and a note on what it leaves out."""
        count = min(len(self.cells), int(MOST_REASONS * self.room))
        while len(data := pack(self._plain(count))) > MOST_BYTES * self.room and count:
            count //= 3
        notes = [self._skipping()]
        if count < len(self.cells):
            notes.append(
                f"To keep the page small, it holds {count:,} reasons, favouring the latest and those for a "
                "change of status. decisions.csv has them all."
            )
        return data, " ".join(notes).strip()

    def chart(self) -> Chart:
        """One market's blocks and components as a plotly figure, for use from Python."""
        names = list(chain.from_iterable(one.members for one in self.groups if one.level != "knowledge"))
        statuses = self.statuses[: len(names)]
        words = np.array(STATUSES, dtype=object)[statuses]
        for cell, reason in zip(self.cells, labels(self.reasons.tolist()), strict=True):
            if cell < words.size:
                words.flat[cell] += f", {self.shares.flat[cell] / 10}% of the vote<br>{reason}"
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
            | {"yanchor": "top", "lenmode": "pixels", "len": 150, "thickness": 10},
            "hovertemplate": "%{y}, from %{x}<br>%{text}<extra></extra>",
        }
        axis = {"type": "category", "dtick": 1, "autorange": "reversed", "tickfont": {"size": 11}}
        return chart("Who was trusted when", [cells], self._skipping(), 160 + 14 * len(names), yaxis=axis)

    def _skipping(self) -> str:
        return f"One window in {self.step:,} is shown." if self.step > 1 else ""

    def _plain(self, count: int) -> dict[str, Any]:
        order = np.argsort(self.cells[:count], kind="stable")
        reason_of, reasons = pd.factorize(self.reasons[order])
        return {
            "legend": list(zip(STATUSES, COLOURS, strict=True)),
            "starts": self.starts,
            "isPortfolio": self.is_portfolio,
            "groups": [(g.level, printable(g.name), list(map(printable, g.members))) for g in self.groups],
            "statuses": self.statuses,
            "shares": self.shares,
            "gaps": np.diff(self.cells[order], prepend=0),
            "reasonOf": reason_of,
            "reasons": reasons.tolist(),
        }


def _by_family(influence: Influence) -> Iterator[Group]:
    walk, families = influence.walk, influence.families
    yield Group("collaboration", "", [*walk.plan.blocks, *walk.plan.collaborations])
    yield from (Group("component", family, names) for family, names in families.items())
    for block in walk.plan.blocks:
        # Most candidates are never picked, and their rows would hide those that were.
        picked = set(chain.from_iterable(fit.inputs for fit in walk.fits[block]))
        yield Group("knowledge", block, [name for name in chain(*families.values()) if name in picked])


def _by_part(influences: Mapping[str, Influence]) -> Iterator[Group]:
    voters: dict[str, str] = {}
    experts: dict[str, str] = {}
    for influence in influences.values():
        plan = influence.walk.plan
        voters |= dict.fromkeys([*plan.blocks, *plan.collaborations], "collaboration")
        experts |= dict.fromkeys(plan.components, "component")
    for name, level in chain(voters.items(), experts.items()):
        yield Group(level, name, list(influences))


def _decisions(
    influences: Iterable[Influence], row_of: Mapping[tuple[str, str], int], column_of: Ints
) -> tuple[Ints, Ints, Ints, np.ndarray]:
    """For each decision that the grid has room for: its cell, its level, its status and its reason."""

    @cache
    def rows_of(level: str, owner: str, names: tuple[str, ...]) -> Ints | None:
        rows = np.array(
            [row_of.get((level, f"{owner}/{name}" if owner else name), -1) for name in names], int
        )
        return rows if (rows >= 0).any() else None

    rows, places = [np.zeros(0, int)], []
    shown = []
    for market, influence in enumerate(influences):
        for number, entry in influence.walk.decided:
            own = rows_of(entry.level, entry.owner, tuple(entry.decisions.names))
            if own is not None and column_of[number] >= 0:
                rows.append(own)
                places.append((market, column_of[number], LEVELS.index(entry.level)))
                shown.append(entry.decisions)
    markets, columns, levels = np.array(places, int).reshape(-1, 3).repeat(list(map(len, rows[1:])), axis=0).T
    row, decisions = np.concatenate(rows), Decisions.joined(shown)
    codes = np.array([STATUSES.index(status) for status in SIGNS], np.uint8)[decisions.statuses]
    cells, is_shown = (row + markets) * (column_of.max() + 1) + columns, row >= 0
    return cells[is_shown], levels[is_shown], codes[is_shown], np.array(decisions.reasons, "O")[is_shown]


def _most_telling_first(statuses: np.ndarray, cells: Ints, levels: Ints) -> Ints:
    """Decisions on blocks; then the last window's; then changes of status; then the rest. Newest first."""
    age = statuses.shape[1] - 1 - cells % statuses.shape[1]
    changed = (np.diff(statuses, prepend=0) != 0).ravel()[cells]
    rank = np.select([levels == 0, age == 0, changed], [0, 1, 1 + levels], 4)
    return np.argsort((rank * MOST_WINDOWS + age).astype(np.int16), kind="stable")
