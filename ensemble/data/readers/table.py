"""A grid of cells under headings: what every kind of file becomes before its meaning is read."""

import reprlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Ints
from ensemble.core.text import counted as counted
from ensemble.core.text import listed as listed

Cells = Any
"""An Arrow array: text as it was written, or numbers and times where the format has types."""

MAX_BYTES = 200_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 40_000_000
SAMPLE = 200
"""Rows that are looked at to learn a file's layout. Every row is then held to it."""


class Unreadable(Exception):
    """What is wrong with a file, on which line, and the setting that would settle it."""

    def __init__(self, problem: str, line: int | None = None, setting: str | None = None) -> None:
        super().__init__(problem)
        self.line, self.setting = line, setting


@dataclass(frozen=True, eq=False)
class Column:
    labels: tuple[str, ...]
    """Its heading, then whatever stands over or under that, such as a ticker. Empty with no header."""
    cells: Cells
    lines: Ints

    @property
    def heading(self) -> str:
        return self.labels[0] if self.labels else ""

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    def sample(self) -> list[str]:
        """The first cells that hold anything, as text."""
        cells = self.cells.drop_null()[:SAMPLE].to_pylist()
        return [text for cell in cells if (text := str(cell).strip())]

    def has_digit(self) -> Flags:
        return matches(self.cells, r"\p{Nd}") if self.is_text else flags(self.cells.is_valid())

    def only(self, rows: Flags) -> "Column":
        return self if rows.all() else replace(self, cells=self.cells.filter(rows), lines=self.lines[rows])

    def blank_unless(self, rows: Cells) -> "Column":
        return replace(self, cells=pc.if_else(rows, self.cells, None))

    def refuse(self, rows: Flags, problem: str, setting: str | None = None) -> None:
        """Stop at the first of these rows, if there is one, and quote its cell."""
        if rows.any():
            row = int(rows.argmax())
            cell = self.cells[row].as_py()
            shown = reprlib.repr("" if cell is None else str(cell))
            raise Unreadable(f"{shown} {problem}", int(self.lines[row]), setting)


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Column]
    notes: tuple[str, ...] = ()
    points_may_group: bool = False
    """Semicolons come from countries where 1.234 is as likely to be a thousand as one."""


def flags(answers: Cells) -> Flags:
    return np.array(answers.fill_null(False).to_numpy(zero_copy_only=False), dtype=bool)


def matches(cells: Cells, pattern: str) -> Flags:
    return flags(pc.match_substring_regex(cells, pattern))


def cast_or_none(cells: Cells, kind: Any) -> Cells | None:
    """The cells as another type, if every one converts. A failure is slow, so a few are tried first."""
    try:
        cells[:SAMPLE].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def check_size(*, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    for found, limit, unit in (
        (size, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if found > limit:
            raise Unreadable(
                f"it is past the limit of {limit:,} {unit}. Save only the markets and dates that you need."
            )
