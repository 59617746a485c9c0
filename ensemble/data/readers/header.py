"""Finding the header and the first bar among titles, export details and rows of units."""

import re
import reprlib
from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from ensemble.core.text import counted
from ensemble.data.readers.headings import meaning, meanings
from ensemble.data.readers.table import Unreadable, looks_like_date, looks_like_number

Row = list[str]
DIGIT = re.compile(r"\d")


class Header(NamedTuple):
    """What stands above the bars."""

    labels: list[Row]
    """The row of headings, then any rows of tickers or units beside it. Empty with no header."""
    body: int
    """The first row of bars."""
    notes: tuple[str, ...]

    def of(self, column: int) -> tuple[str, ...]:
        """The labels of the column with this number, from 0."""
        return tuple(row[column].strip() if column < len(row) else "" for row in self.labels)


def date_position(row: Row) -> int | None:
    """The number of the row's first cell that looks like a date."""
    return next((n for n, cell in enumerate(row) if looks_like_date(cell)), None)


def filled(row: Row) -> int:
    """How many cells the row has, without the blank ones at its end."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def find_header(rows: list[Row]) -> Header:
    """The header among a file's first rows."""
    first = first_bar(rows)
    above = [n for n in range(len(rows) if first is None else first) if filled(rows[n])]
    at = _row_of_headings(rows, above, None if first is None else rows[first])
    if first is None and (at is None or not all(_is_bare(rows[n]) for n in above if n > at)):
        raise Unreadable(
            "no rows with a date and a price were found. Check that it is a price file, "
            "saved as text (CSV), .xlsx or Parquet."
        )
    first = len(rows) if first is None else first
    if at is None:
        while above and date_position(rows[above[-1]]) == date_position(rows[first]) is not None:
            first = above.pop()
        return Header([], first, _skipped(rows, above))
    body = next((n for n in above if n > at and _holds_values(rows[n])), first)
    over = [n for n in above if n == at - 1 and filled(rows[n]) > max(2, filled(rows[at]) // 2)]
    beside = over + [n for n in above if at < n < body]
    titles = [n for n in above if n < at and n not in over]
    labels = {n: rows[n] for n in (at, *beside)}
    top = min(labels)
    if top + 1 in labels:
        labels[top] = _unmerged(rows[top], rows[top + 1])
    return Header(list(labels.values()), body, _skipped(rows, titles))


def _unmerged(upper: Row, lower: Row) -> Row:
    """A spreadsheet writes a label that spans several columns in the first of them only."""
    spread, last = [], ""
    for label, below in zip_longest(upper, lower, fillvalue=""):
        last = label.strip() or last
        spread.append(last if below.strip() else label)
    return spread


def first_bar(rows: list[Row]) -> int | None:
    """The first row that is shaped like most of those with figures in them."""
    shapes = [_shape(row) for row in rows]
    common = Counter(shape for shape in reversed(shapes) if shape).most_common(1)
    return shapes.index(common[0][0]) if common else None


def _shape(row: Row) -> tuple[str, int] | None:
    figures = (n for n, cell in enumerate(row) if DIGIT.search(cell))
    first, second = next(figures, 0), next(figures, None)
    if second is None:
        return None
    if (dated := date_position(row)) is not None:
        return "date", dated
    if _is_label(row[0]) or not any(looks_like_number(cell) for cell in row):
        return None
    return "figure", first


def _is_label(cell: str) -> bool:
    found = meaning(cell)
    return found is not None and found.role in ("date", "time", "symbol")


def _is_bare(row: Row) -> bool:
    """Whether it may stand under the header of a market that has no bars yet."""
    return _is_label(row[0]) or date_position(row) is not None


def _holds_values(row: Row) -> bool:
    numbers = any(looks_like_number(cell) for cell in row)
    return not _is_label(row[0]) and (numbers or date_position(row) is not None)


def _row_of_headings(rows: list[Row], above: list[int], bar: Row | None) -> int | None:
    """The row that names the most columns; where none is known, the last that is as wide as a bar."""
    width = filled(bar) if bar else 2
    candidates = [n for n in above if filled(rows[n]) >= 2 and date_position(rows[n]) is None]
    named = {n: len({found.role for found in meanings(rows[n]) if found}) for n in candidates}
    wide = [n for n in candidates if filled(rows[n]) >= width - 1]
    if known := [n for n in candidates if named[n] >= (1 if n in wide else 2)]:
        return max(known, key=lambda n: (named[n], not _names_tickers(rows[n]), n))
    plain = [n for n in wide if not rows[n][0].strip() or not _holds_values(rows[n])]
    return plain[-1] if plain and bar else None


def _names_tickers(row: Row) -> bool:
    found = meaning(row[0])
    return found is not None and found.role == "symbol"


def _skipped(rows: list[Row], titles: list[int]) -> tuple[str, ...]:
    if not titles:
        return ()
    text = reprlib.repr(" ".join(rows[titles[0]]).strip())
    return (f"Skipped {counted(len(titles), 'line')} above the table, starting with {text}.",)
