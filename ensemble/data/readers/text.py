"""Delimited text as a table."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from charset_normalizer import CharsetMatch, from_bytes
from pyarrow import csv as arrow_csv

from ensemble.data.readers.header import Header, Row, date_position, filled, find_header, first_bar
from ensemble.data.readers.headings import meaning, meanings
from ensemble.data.readers.table import (
    SAMPLE,
    Column,
    Table,
    Unreadable,
    check_size,
    looks_like_number,
    matches,
)

SEPARATORS = ("\t", ";", "|", ",", " ")
"""Commas and spaces come last, because they also stand inside numbers and dates."""
UNSPLIT = re.compile(r"[\t;|]|,\D|,.*,.*\.")
"""A piece that still holds several cells, so the spaces were not what parts them."""
UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
ENCODINGS = [
    *UNICODE,
    "cp1252",
    "gb18030",
    "cp932",
    "cp949",
    "cp950",
    "cp1250",
    "cp1251",
    "cp1254",
    "mac_roman",
]
"""What terminals and spreadsheets save, the likeliest first."""
MAX_LINE = 1_000_000
MAX_ODD_ROWS = 100_000
SWALLOWED_ROW = r"\n.*\d\W{1,3}\d+\W{1,3}\d"


def text_table(data: bytes, encoding: str | None) -> Table:
    """The cells of delimited text, under whichever separator parts it best."""
    guessed = None if encoding else _likeliest_encoding(data)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or guessed).read().removeprefix("\ufeff")
    except UnicodeError:
        raise Unreadable(f"it is not text in {encoding or guessed}.", setting="encoding") from None
    lines = _first_lines(text)
    separator = max(SEPARATORS, key=lambda mark: _fit(lines, mark))
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$|(?<= ) +", "", text)
    elif any(f'{separator} "' in line for line in lines):
        text = text.replace(f'{separator} "', f'{separator}"')
    lines = _first_lines(text)
    rows = [_split(line, separator) for line in lines]
    header = find_header(rows)
    bars = [row for row in rows[header.body :] if filled(row) > 1] or header.labels
    width = Counter(map(len, bars)).most_common(1)[0][0]
    check_size(rows=text.count("\n"), columns=width)
    header = _fitted(header, bars[0])
    body = text[sum(len(line) + 1 for line in lines[: header.body]) :].encode()
    del text
    columns, uneven = _columns(body, separator, header, width)
    return Table(columns, header.notes, separator == ";", None if guessed in UNICODE else guessed, uneven)


def _likeliest_encoding(data: bytes) -> str:
    """Of the encodings that fit the bytes, the one that spells the most known headings.

    A price file has too few words for the library's own ranking, which goes by letter frequencies.
    """

    def rank(match: CharsetMatch) -> tuple[bool, int, int]:
        cells = re.split(r"[\t;|,\r\n]+", str(match)[:20_000])[:SAMPLE]
        has_numbers = any(re.search("[0-9]{2}", cell) for cell in cells)
        headings = sum(meaning(cell) is not None for cell in cells if not cell.isascii())
        return has_numbers, headings, -min(map(ENCODINGS.index, match.could_be_from_charset))

    fitting = list(from_bytes(data, cp_isolation=ENCODINGS, threshold=np.inf, preemptive_behaviour=False))
    if len(fitting) > 1:
        return ENCODINGS[-max(map(rank, fitting))[-1]]
    return fitting[0].encoding if fitting else "utf_8"


def _first_lines(text: str) -> list[str]:
    lines = [line[1] for line in islice(re.finditer(r"(.*)\n?", text), SAMPLE)]
    if max(map(len, lines)) > MAX_LINE:
        raise Unreadable(f"a line is past the limit of {MAX_LINE:,} characters. Check that it holds prices.")
    check_size(columns=max(line.count(mark) for line in lines for mark in SEPARATORS[:-1]))
    check_size(columns=len(lines[len(lines) // 2].split()))
    return lines


def _split(line: str, separator: str) -> Row:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How well a separator parts the lines into dates and numbers, or else into headings."""
    lines = [line.strip(" ") for line in lines if line]
    rows = [_split(line, separator) for line in lines[:: len(lines) // 10 + 1] if separator in line]
    whole = [row for row in rows if separator != " " or not UNSPLIT.search(row[0])]
    figures = [row for row in whole if any(looks_like_number(cell) for cell in row)]
    bars = sum(2 if date_position(row) is not None else first_bar([row]) is not None for row in figures)
    return (bars, 0) if bars else (0, sum(len(row) > 1 for row in whole))


def _fitted(header: Header, bar: Row) -> Header:
    """The header, moved along where it leaves out the dates' heading, as R writes it."""
    if not header.labels or filled(bar) <= len(header.labels[0]):
        return header
    dated = any(found and found.role in ("date", "time") for found in meanings(header.labels[0]))
    if filled(bar) == len(header.labels[0]) + 1 and (not dated or date_position(bar) == 1):
        return header._replace(labels=[["", *row] for row in header.labels])
    raise _uneven(filled(bar), len(header.labels[0]), header.body + 1)


def _uneven(found: int, expected: int, line: int) -> Unreadable:
    return Unreadable(
        f"this row has {found} cells where {expected} are expected. Complete it, or put quotes around "
        "any value that has the separator in it.",
        line,
    )


def _columns(
    body: bytes, separator: str, header: Header, width: int
) -> tuple[list[Column], tuple[Unreadable, ...]]:
    """The columns, and the refusal of each bar that does not fill them."""
    odd: dict[int, str] = {}
    uneven = []
    table = _parse(body or b"\n", separator, width, odd)
    lines = np.arange(len(table) + len(odd)) + header.body + 1
    if odd:
        needed = min(width, filled(header.labels[0])) if header.labels else width
        rows = []
        for number, text in odd.items():
            row, line = _split(text, separator), int(lines[number])
            if re.search(SWALLOWED_ROW, " ".join(row)):
                raise _uneven(len(row), width, line)
            if _is_bar(row) and (len(row) < needed or filled(row) > width):
                uneven.append(_uneven(len(row), width, line))
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
        order = np.argsort(np.concatenate([np.delete(np.arange(len(lines)), list(odd)), list(odd)]))
        extra = pa.table([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], table.schema)
        table = pa.concat_tables([table, extra]).take(order)
    columns = [
        Column(header.of(n), cells.combine_chunks(), lines, n + 1) for n, cells in enumerate(table.columns)
    ]
    if len(lines) < body.count(b"\n") + (body[-1:] not in b"\n"):
        for column in columns:
            swallowed = matches(column.cells, SWALLOWED_ROW)
            column.refuse(swallowed, "opens a quote that runs on past its line. Close or remove the quote.")
    return columns, tuple(uneven)


def _parse(body: bytes, separator: str, width: int, odd: dict[int, str]) -> Any:
    """The rows that have `width` cells. The others go into `odd`, under their row numbers."""

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip" if len(odd) <= MAX_ODD_ROWS else "error"

    names = [str(n) for n in range(width)]
    return arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * MAX_LINE),
        arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _is_bar(row: Row) -> bool:
    """Not a footer or a bare date, which may have any number of cells."""
    has_numbers = any(looks_like_number(cell) for cell in row[1:])
    return has_numbers and (date_position(row) is not None or looks_like_number(row[0]))
