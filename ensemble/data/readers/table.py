"""A grid of cells under headings, which every kind of file becomes, and what its cells look like."""

import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Ints
from ensemble.data.readers.headings import month_number

Cells = Any
"""An Arrow array: text as it was written, or numbers and times where the format has types."""

MAX_BYTES = 200_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 40_000_000
SAMPLE = 200
"""Rows that are looked at to learn a file's layout. Every row is then held to it."""

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?[ ]+)?"
ORDINAL = r"(?:st|nd|rd|th|er|º)?"
GAP = r"(?:[-/., '年月년월]|de[ ])"
"""What may part the day, the month and the year."""
MONTH = r"[^\W\d_]{3,12}"
DATE = re.compile(
    rf"""\s*{WEEKDAY}(?P<day>
        \d{{1,4}} ([-/.]) \d\d? \2 \d{{1,4}} \.?                        # 2020-01-02, 2.1.20
      | \d{{4}} ([-.年년][ ]|[年년]) \d\d? [-.月월] ([ ]? \d\d? [.日일]?)?  # 2020年1月2日, 2020. 1. 2.
      | \d{{4}} [-/m] \d\d                                              # 2020-01
      | \d{{8}} (?=[ T]+\d)                                             # 20200102 093000
      | \d{{1,4}} {ORDINAL} {GAP}* {MONTH} {GAP}* \d{{2,4}}             # 2 Jan 2020
      | {MONTH} {GAP}+ \d\d? {ORDINAL} {GAP}+ \d{{2,4}}                 # Jan 2, 2020
      | {MONTH} {GAP}+ \d{{4}}                                          # Jan 2020
      | {MONTH} \.? [-/ ] \d\d                                          # Jan-20
    ) ((,?[ ]+|T) \d[\d:.]* (\s?[ap]m)? [ ]? [a-z/_]* ([-+][\d:]+)?)? \s*""",
    re.IGNORECASE | re.VERBOSE,
)
NUMBER = re.compile(r"\s*(\W{0,3}|[a-z]{1,2}\$)\d[\d.,'\s]*(e[-+]?\d+)?\W{0,2}\s*", re.IGNORECASE)


class Unreadable(Exception):
    """What is wrong with a file, on which line, and the setting that would settle it."""

    def __init__(self, problem: str, line: int | None = None, setting: str | None = None) -> None:
        super().__init__(problem)
        self.line, self.setting = line, setting


@dataclass(frozen=True, eq=False)
class Column:
    """One column's cells, with the line on which each stands."""

    labels: tuple[str, ...]
    """Its heading, then whatever stands over or under that, such as a ticker. Empty with no header."""
    cells: Cells
    lines: Ints
    position: int
    """From 1, as the setting `columns` counts."""

    @property
    def heading(self) -> str:
        """Its first label, or nothing with no header."""
        return self.labels[0] if self.labels else ""

    @property
    def is_text(self) -> bool:
        """Whether its cells are text, and not typed numbers or times."""
        return bool(pa.types.is_string(self.cells.type))

    def sample(self) -> list[str]:
        """The first cells that hold anything, as text."""
        cells = self.cells.drop_null()[:SAMPLE].to_pylist()
        return [text for cell in cells if (text := str(cell).strip())]

    def is_dated(self) -> bool:
        """Whether its first cells mostly look like dates."""
        return most(map(looks_like_date, self._figures()))

    def is_counted(self, digits: int) -> bool:
        """Whether it holds whole numbers long enough to be dates."""
        return most(re.fullmatch(rf"-?\d{{{digits},}}(\.0*)?", cell) for cell in self._figures())

    def is_numeric(self) -> bool:
        """Whether its first cells mostly look like numbers."""
        return most(looks_like_number(cell) and not looks_like_date(cell) for cell in self._figures())

    def _figures(self) -> list[str]:
        return [cell for cell in self.sample() if re.search(r"\d", cell)][:9]

    def has_digit(self) -> Flags:
        """Which cells could be a number or a date."""
        return matches(self.cells, r"\p{Nd}") if self.is_text else flags(self.cells.is_valid())

    def only(self, rows: Flags) -> "Column":
        """With only these rows."""
        return self if rows.all() else replace(self, cells=self.cells.filter(rows), lines=self.lines[rows])

    def blank_unless(self, rows: Cells) -> "Column":
        """With the other rows blank."""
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
    """A file's columns, and what was skipped or assumed to find them."""

    columns: list[Column]
    notes: tuple[str, ...] = ()
    points_may_group: bool = False
    """Semicolons come from countries where 1.234 is as likely to be a thousand as one."""
    guessed_encoding: str | None = None
    """The encoding taken for text that is not Unicode, where none was stated."""
    uneven: tuple[Unreadable, ...] = ()
    """The refusal of each bar that has a cell too few or too many."""


def looks_like_date(cell: str) -> bool:
    """Whether it has a date's shape, and any word in it is a month: a heading such as SMA-20 is none."""
    found = DATE.fullmatch(cell) if len(cell) < 64 else None
    return found is not None and all(month_number(word) > 0 for word in re.findall(MONTH, found["day"]))


def looks_like_number(cell: str) -> bool:
    """Whether it is a number, with any sign, currency or thousands marks."""
    return len(cell) < 64 and NUMBER.fullmatch(cell) is not None


def most(answers: Iterable[object]) -> bool:
    """Whether more than half are true."""
    truths = [bool(answer) for answer in answers]
    return 2 * sum(truths) > len(truths)


def flags(answers: Cells) -> Flags:
    """Arrow's answers as a NumPy array, in which a blank is False."""
    return np.array(answers.fill_null(False).to_numpy(zero_copy_only=False), dtype=bool)


def matches(cells: Cells, pattern: str) -> Flags:
    """Which cells hold the pattern somewhere."""
    return flags(pc.match_substring_regex(cells, pattern))


def cast_or_none(cells: Cells, kind: Any) -> Cells | None:
    """The cells as another type, if every one converts. A failure is slow, so a few are tried first."""
    try:
        cells[:SAMPLE].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def check_size(*, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """Refuse a file that is past any of the limits."""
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
