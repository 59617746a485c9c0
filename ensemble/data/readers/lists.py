"""A list with no dates, such as a broker's positions: the rows under headings that the caller names.

Bytes, separators and numbers are read as in a price file. Only the header is found in another way, by its
words, since there are no bars to tell it by.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError
from ensemble.data.readers.formats import SEPARATORS, contents, decoded, split
from ensemble.data.readers.headings import key
from ensemble.data.readers.numbers import decimal_mark, numbers_of
from ensemble.data.readers.table import Column, Row, Unreadable, filled

MAX_BYTES = 1_000_000
MAX_LINE = 10_000
Headings = Mapping[str, Sequence[str]]
"""For each role, the `key` of each heading that it may have, the most wanted first."""


@dataclass(frozen=True)
class ListRow:
    """One row of a list."""

    line: int
    cells: dict[str, str]
    """By role. A role whose column is missing is blank."""
    is_even: bool
    """Whether it has a cell for each heading, and no more. Footers and totals often have not."""
    has_extra: bool = False
    """Whether it has a cell under no heading."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """By heading, the cells of the columns that have no role."""


@dataclass(frozen=True)
class Listed:
    """The rows under a list's header."""

    headings: dict[str, str]
    """By role, the `key` of the heading that was found."""
    entries: list[ListRow]
    separator: str
    others: tuple[str, ...] = ()
    """The headings that have no role, as they are written."""

    def column(self, role: str, entries: Sequence[ListRow]) -> Column:
        """A column's cells in these rows."""
        cells = pa.array([entry.cells[role] for entry in entries], pa.string())
        return Column((role,), cells, np.array([entry.line for entry in entries], int), 1)

    def numbers(self, role: str, entries: Sequence[ListRow]) -> Floats:
        """(entries,): a column's numbers in these rows. NaN where a cell is none."""
        column = self.column(role, entries)
        # Where commas part the cells, a point is the decimal mark, unless a cell shows otherwise.
        is_plain = self.separator == "," and not any(map(_has_decimal_comma, column.sample))
        decimal = "." if is_plain else decimal_mark([column], self.separator == ";")
        return numbers_of(column, decimal, False)[0]


def read_list(path: Path, needed: Headings, optional: Headings, most_bytes: int = MAX_BYTES) -> Listed:
    """The file's one table that has all the `needed` headings. Titles above it are skipped."""
    data = contents(path)
    if len(data) > most_bytes:
        raise Unreadable(f"it is past the limit of {most_bytes:,} bytes for a list.")
    return parse_list(decoded(data, None)[0], needed, optional)


def parse_list(text: str, needed: Headings, optional: Headings) -> Listed:
    """The same from a file's text."""
    lines = text.splitlines()
    if max(map(len, lines), default=0) > MAX_LINE:
        raise Unreadable(f"a line is past the limit of {MAX_LINE:,} characters. Save it as CSV text.")

    for separator in SEPARATORS:
        rows = [split(line, separator) for line in lines]
        headers = [number for number, row in enumerate(rows) if len(_places(row, needed)) == len(needed)]
        if not headers:
            continue
        if len(headers) > 1:
            raise Unreadable("a second table begins here. Keep only the one that is meant.", headers[1] + 1)
        return _listed(rows, headers[0], {**needed, **optional}, separator)

    wanted = " and ".join(f"`{names[0]}` (or `{names[1]}`)" for names in needed.values())
    raise Unreadable(f"no line names the columns {wanted}. Save it as CSV text with those headings.")


@contextmanager
def refusing(origin: str) -> Iterator[None]:
    """Turn whatever is wrong with a list into an `EnsembleError` that says where."""
    try:
        yield
    except Unreadable as error:
        where = f"{origin}:{error.line}" if error.line else origin
        remedy = ""
        if error.setting == "decimal":
            remedy = " Write it with no mark for thousands."
        elif "date_format" in (error.setting or ""):
            remedy = " Write dates as 2024-03-15."
        raise EnsembleError(f"{where}: {error}{remedy}") from None
    except OSError as error:
        raise EnsembleError(f"{origin}: cannot be read ({error.strerror}).") from error


def _listed(rows: list[Row], header: int, headings: Headings, separator: str) -> Listed:
    places = _places(rows[header], headings)
    width = filled(rows[header])
    others = {place: cell.strip() for place, cell in enumerate(rows[header]) if place not in places.values()}
    entries = []
    for line, row in enumerate(rows[header + 1 :], header + 2):
        if not filled(row):
            continue
        cells = dict.fromkeys(headings, "")
        for role, place in places.items():
            cells[role] = row[place].strip() if place < len(row) else ""
        unread = {heading: row[place].strip() for place, heading in others.items() if place < len(row)}
        entries.append(ListRow(line, cells, filled(row) <= width <= len(row), filled(row) > width, unread))
    found = {role: key(rows[header][place]) for role, place in places.items()}
    return Listed(found, entries, separator, tuple(filter(None, others.values())))


def _places(row: Row, headings: Headings) -> dict[str, int]:
    """For each role that this row has a heading for, where."""
    keys = [key(cell) for cell in row]
    places = {}
    for role, names in headings.items():
        present = [name for name in names if name in keys]
        if present:
            places[role] = keys.index(present[0])
    return places


def _has_decimal_comma(cell: str) -> bool:
    """As in 4,5 or 1.200,00, where the comma cannot part thousands."""
    _, comma, after = cell.rpartition(",")
    return bool(comma) and after.isdigit() and len(after) != 3
