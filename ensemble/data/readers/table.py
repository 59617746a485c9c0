"""A grid of cells under headings, which every kind of file becomes.

Cells stay as they were written until their column's role is known. This module tells only what they look
like, which is enough to find the header and the first bar among titles, export details and rows of units.
"""

import re
import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Ints
from ensemble.core.text import counted
from ensemble.data.readers.headings import Meaning, meaning, meanings, month_number

Row = list[str]
Cells = Any
"""An Arrow array: text as it was written, or numbers and times where the format has types."""

MAX_BYTES = 200_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 40_000_000
UNIVERSE_ALLOWANCE = 6
"""The one file of a universe may be this many times each of those: enough for 5,000 markets over 20 years."""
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
    ) ((,?[ ]+|T) \d[\d:.]* ([-\s]?[ap]m)? [ ]? [a-z/_]* ([-+][\d:]+)?)? \s*""",
    re.IGNORECASE | re.VERBOSE,
)
"""The shapes of a date, with any time after it. It tells dates from other cells; `dates` reads them."""
NUMBER = re.compile(r"\s*(\W{0,3}|[a-z]{1,2}\$)\d[\d.,'\s]*(e[-+]?\d+)?\W{0,2}\s*", re.IGNORECASE)
"""The shape of a number, with any sign, currency or thousands marks."""
DIGIT = re.compile(r"\d")


class Unreadable(Exception):
    """What is wrong with a file, on which line, and the setting that would settle it.

    `load` turns it into an `EnsembleError` that also names the file and the market.
    """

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
    meaning: Meaning = field(default_factory=Meaning)
    """What its heading claims, once the layout has looked that up."""

    @property
    def heading(self) -> str:
        """Its first label, or nothing with no header."""
        return self.labels[0] if self.labels else ""

    @property
    def is_text(self) -> bool:
        """Whether its cells are text, and not typed numbers or times."""
        return bool(pa.types.is_string(self.cells.type))

    @cached_property
    def sample(self) -> list[str]:
        """The first cells that hold anything, as text."""
        cells = self.cells.drop_null()[:SAMPLE].to_pylist()
        return [text for cell in cells if (text := str(cell).strip())]

    def mostly(self, test: Callable[[str], object]) -> bool:
        """Whether most of its first cells with digits pass the test. Marks for a missing value have none."""
        return most(test, list(islice(filter(DIGIT.search, self.sample), 9)))

    def is_dated(self) -> bool:
        """Whether its first cells mostly look like dates."""
        return self.mostly(looks_like_date)

    def is_counted(self, digits: int) -> bool:
        """Whether it holds whole numbers of at least so many digits, which may be dates."""
        return self.mostly(re.compile(rf"-?\d{{{digits},}}(\.0*)?").fullmatch)

    def is_numeric(self) -> bool:
        """Whether its first cells mostly look like numbers."""
        return self.mostly(lambda cell: looks_like_number(cell) and not looks_like_date(cell))

    def has_digit(self) -> Flags:
        """Which cells could be a number or a date."""
        if not self.is_text:
            return flags(self.cells.is_valid())
        # Most begin with one, and the search for the digits of every script is slow to set up.
        has_digit = flags(pc.utf8_is_decimal(pc.utf8_slice_codeunits(self.cells, 0, 1)))
        return has_digit if has_digit.all() else matches(self.cells, r"\p{Nd}")

    def only(self, rows: Flags) -> "Column":
        """With only these rows."""
        return self if rows.all() else replace(self, cells=self.cells.filter(rows), lines=self.lines[rows])

    def take(self, rows: Ints | slice) -> "Column":
        """With only the rows that have these numbers."""
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.take(pa.array(rows))
        return replace(self, cells=cells, lines=self.lines[rows])

    def refuse(self, rows: Flags, problem: str, setting: str | None = None) -> None:
        """Stop at the first of these rows, if there is one. The problem is said of its cell, quoted."""
        for row in np.flatnonzero(rows)[:1]:
            cell = self.cells[row].as_py()
            shown = reprlib.repr("" if cell is None else str(cell))
            raise Unreadable(f"{shown} {problem}", int(self.lines[row]), setting)


@dataclass
class Table:
    """A file's columns, and what was skipped or assumed to find them."""

    columns: list[Column]
    notes: Sequence[str] = ()
    points_may_group: bool = False
    """Semicolons come from countries where 1.234 is as likely to be a thousand as one."""
    guessed_encoding: str | None = None
    """The encoding taken for text that is not Unicode, where none was stated."""
    uneven: Sequence[Unreadable] = ()
    """The refusal of each bar that has a cell too few or too many. One in a sealed holdout is not raised."""


class Header(NamedTuple):
    """What stands above the bars."""

    labels: list[Row]
    """The row of headings, then any rows of tickers or units beside it. Empty with no header."""
    body: int
    """The number of the first row of bars, from 0."""
    notes: list[str]

    def over(self, grid: Sequence[Cells]) -> list[Column]:
        """These columns of cells, which begin at `body`, each under its labels."""
        lines, columns = np.arange(len(grid[0])) + self.body + 1, []
        for n, cells in enumerate(grid):
            labels = tuple(row[n].strip() if n < len(row) else "" for row in self.labels)
            columns.append(Column(labels, cells, lines, n + 1))
        return columns


def find_header(rows: list[Row]) -> Header:
    """The header among a file's first rows.

    The bars are found first, by their shape, and the headings are then sought above them. A wide row just
    over the headings, and any between them and the bars, hold further labels. The rest are titles.

    >>> find_header([["Acme"], ["Date", "Close"], ["", "USD"], ["2020-01-02", "5"]])[:2]
    ([['Date', 'Close'], ['', 'USD']], 3)
    """
    first = first_bar(rows)
    above = [n for n in range(first) if filled(rows[n])]
    bar = rows[first] if first < len(rows) else []
    at = _row_of_headings(rows, above, bar)
    if not bar and (at is None or not all(_is_bare(rows[n]) for n in above if n > at)):
        raise Unreadable(
            "no rows with a date and a price were found. Check that it is a price file, "
            "saved as text (CSV), .xlsx or Parquet. If it is text of a rare kind, set its encoding."
        )
    if at is None:
        while above and date_position(rows[above[-1]]) == date_position(bar) is not None:
            first = above.pop()
        return Header([], first, _skipped(rows, above))

    titles, under = above[: above.index(at)], above[above.index(at) + 1 :]
    body = next((n for n in under if _holds_values(rows[n])), first)
    labels = {n: rows[n] for n in (at, *under) if n < body}
    if at - 1 in titles and filled(rows[at - 1]) > max(2, filled(rows[at]) // 2):
        labels = {at: rows[at], titles.pop(): rows[at - 1]} | labels
    if (top := min(labels)) + 1 in labels:
        labels[top] = _unmerged(rows[top], rows[top + 1])
    return Header(list(labels.values()), body, _skipped(rows, titles))


def first_bar(rows: list[Row]) -> int:
    """The number of the first row that is shaped like most of those with figures; with none, of all rows."""
    shapes = list(map(bar_shape, rows))
    for shape, _ in Counter(filter(None, reversed(shapes))).most_common(1):
        return shapes.index(shape)
    return len(rows)


def bar_shape(row: Row) -> tuple[str, int] | None:
    """Where the row has its date, or else its first figure. None if it cannot be a bar."""
    figures = list(islice(filter(DIGIT.search, row), 2))
    if len(figures) < 2:
        return None
    if (dated := date_position(row)) is not None:
        return "date", dated
    return ("figure", row.index(figures[0])) if _holds_values(row) else None


def _row_of_headings(rows: list[Row], above: list[int], bar: Row) -> int | None:
    """The row that names the most roles; where none is known, the last that is as wide as a bar."""
    named, plain = [], None
    for n in above:
        row = rows[n]
        if filled(row) < 2 or date_position(row) is not None:
            continue
        roles = {found.role for found in meanings(row)} - {None}
        is_wide = filled(row) >= filled(bar) - 1
        if len(roles) > 1 or (roles and is_wide):
            named.append((len(roles), meaning(row[0]).role != "symbol", n))
        elif bar and is_wide and not (row[0].strip() and _holds_values(row)):
            plain = n
    return max(named)[-1] if named else plain


def _is_label(row: Row) -> bool:
    """Whether it begins with a word such as Date or Ticker."""
    return meaning(row[0]).role in ("date", "time", "symbol")


def _is_bare(row: Row) -> bool:
    """Whether it may stand under the header of a market that has no bars yet."""
    return _is_label(row) or date_position(row) is not None


def _holds_values(row: Row) -> bool:
    """Whether it has a number or a date, and is no row of tickers such as 7203."""
    return not _is_label(row) and (any(map(looks_like_number, row)) or date_position(row) is not None)


def _unmerged(upper: Row, lower: Row) -> Row:
    """A spreadsheet writes a label that spans several columns in the first of them only."""
    spread, last = [], ""
    for label, below in zip_longest(upper, lower, fillvalue=""):
        last = label.strip() or last
        spread.append(last if below.strip() else label)
    return spread


def _skipped(rows: list[Row], titles: list[int]) -> list[str]:
    """The note on these rows of titles, if there are any."""
    if not titles:
        return []
    text = reprlib.repr(" ".join(rows[titles[0]]).strip())
    return [f"Skipped {counted(len(titles), 'line')} above the table, starting with {text}."]


def date_position(row: Row) -> int | None:
    """The number of the row's first cell that looks like a date."""
    return next((n for n, cell in enumerate(row) if looks_like_date(cell)), None)


def filled(row: Row) -> int:
    """How many cells the row has, without the blank ones at its end."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def looks_like_date(cell: str) -> bool:
    """Whether it has a date's shape, and any word in it is a month.

    >>> [looks_like_date(cell) for cell in ("2 mars 2020", "Jan-20", "SMA-20", "20.5")]
    [True, True, False, False]
    """
    found = DATE.fullmatch(cell) if len(cell) < 64 else None
    return found is not None and all(month_number(word) > 0 for word in re.findall(MONTH, found["day"]))


def looks_like_number(cell: str) -> bool:
    """Whether it is a number, with any sign, currency or thousands marks."""
    return len(cell) < 64 and NUMBER.fullmatch(cell) is not None


def most(test: Callable[[str], object], cells: list[str]) -> bool:
    """Whether more than half of the cells pass the test."""
    return 2 * len(list(filter(test, cells))) > len(cells)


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


def check_size(*, size: int = 0, rows: int = 0, columns: int = 0, allowance: int = 1) -> None:
    """Refuse a file that is past `allowance` times any of the limits."""
    for found, limit, unit in (
        (size, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if found > limit * allowance:
            remedy = "Save only the markets and dates that you need."
            raise Unreadable(f"it is past the limit of {limit * allowance:,} {unit}. {remedy}")
