"""Opening a source as a table, whether it is delimited text, a workbook, a Parquet file or a DataFrame.

Text is parted by Arrow, and its cells stay text: left to guess, a parser takes 0700 for a number and 1.234
for a fraction. The other formats keep the types that they were saved with.
"""

import csv
import gzip
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from ensemble.core.errors import suggest
from ensemble.data.readers.headings import meanings
from ensemble.data.readers.table import (
    MAX_BYTES,
    SAMPLE,
    Cells,
    Column,
    Header,
    Row,
    Table,
    Unreadable,
    bar_shape,
    check_size,
    date_position,
    filled,
    find_header,
    first_bar,
    looks_like_number,
    matches,
)
from ensemble.data.source import Source

WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
SEPARATORS = ("\t", ";", "|", ",", " ")
"""Commas and spaces come last, because they also stand inside numbers and dates."""
UNSPLIT = re.compile(r"[\t;|]|,\D|,.*,.*\.")
"""A piece that still holds several cells, so the spaces were not what parts them."""
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949", "cp950"]
"""What terminals and spreadsheets save."""
MAX_LINE = 1_000_000
"""Characters in one line."""
MAX_ODD_ROWS = 100_000
"""Rows with too few or too many cells, such as footers and bare holidays."""
SWALLOWED_ROW = r"\n.*\d\W{1,3}\d+\W{1,3}\d"
"""A cell that holds a further line with a date in it, because a quote was never closed."""


def open_table(source: Source, allowance: int = 1) -> Table:
    """The source's cells, with no meaning read into them yet.

    A file's suffix tells a workbook, Parquet or gzip; anything else is taken for text. A file that is
    missing, damaged or past `allowance` times a limit of size is refused as `Unreadable`.
    """
    if source.frame is not None:
        return _frame_table(source.frame, allowance)
    path = source.path or _dataset_path(str(source.dataset))
    # A file of many markets is asked for once for each. Its bytes are the key, so no edit is missed.
    parse = _parse_once if (source.symbol or source.columns) and allowance == 1 else _parse
    with refusing_damage():
        return parse(contents(path, allowance), path.suffix.lower(), source.sheet, source.encoding, allowance)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn whatever goes wrong in opening a file into `Unreadable`."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)[:200]
        raise Unreadable(
            f"it cannot be read ({reason}). Close any program that has it open, or save it again."
        ) from error


def _dataset_path(name: str) -> Path:
    """Where arch keeps the series, found without the two seconds that importing it takes."""
    arch = find_spec("arch")
    if arch is None or arch.origin is None:
        raise Unreadable("it comes with the package arch, which is missing. Run: pip install arch")
    return Path(arch.origin).parent / "data" / name / f"{name}.csv.gz"


def contents(path: Path, allowance: int = 1) -> bytes:
    """The file's bytes, unpacked if its name ends in .gz."""
    if not path.is_file():
        beside = [other.name for other in path.parent.glob("*") if other.is_file()]
        hint = suggest(path.name, sorted(beside)) if beside else "Check the path."
        raise Unreadable(f"there is no such file in {path.parent}. {hint}")
    check_size(size=path.stat().st_size, allowance=allowance)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        data = file.read(MAX_BYTES * allowance + 1)
    check_size(size=len(data), allowance=allowance)
    return data


def _parse(data: bytes, suffix: str, sheet: str | None, encoding: str | None, allowance: int) -> Table:
    """The table in a file's bytes, by its suffix."""
    if not data:
        raise Unreadable("it is empty. Export or download it again.")
    if suffix in WORKBOOKS:
        return _workbook_table(data, sheet)
    if suffix in PARQUET:
        return _parquet_table(data, allowance)
    return open_text(data, encoding, allowance)


_parse_once = lru_cache(maxsize=1)(_parse)


def open_text(data: bytes, encoding: str | None, allowance: int = 1) -> Table:
    """The cells of delimited text, under whichever separator parts its first lines best."""
    text, chosen = decoded(data, encoding)
    lines = text.split("\n", SAMPLE)[:SAMPLE]
    _check_lines(lines)
    separator = max(SEPARATORS, key=partial(_fit, lines))
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$|(?<= ) +", "", text)
    elif f'{separator} "' in "\n".join(lines):
        text = text.replace(f'{separator} "', f'{separator}"')

    rows = [split(line, separator) for line in text.split("\n", SAMPLE)[:SAMPLE]]
    header = find_header(rows)
    bars = [row for row in rows[header.body :] if filled(row) > 1] or header.labels
    width = Counter(map(len, bars)).most_common(1)[0][0]
    check_size(rows=text.count("\n"), columns=width, allowance=allowance)
    body = "".join(text.split("\n", header.body)[header.body :]).encode()
    del text
    table = _body_table(body, separator, _fitted(header, bars[0]), width)
    if not encoding and not chosen.startswith("utf"):
        table.guessed_encoding = chosen
        table.notes = [*table.notes, f"Read the text as {chosen}."]
    return table


def decoded(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding: the one stated, or else the one that charset-normalizer finds."""
    if not encoding:
        fits = from_bytes(data, cp_isolation=ENCODINGS, threshold=np.inf, preemptive_behaviour=False)
        # Bytes are hardly ever valid UTF-8 by chance, though a code page may score better on a few words.
        is_utf_8 = not fits or any("utf_8" in fit.could_be_from_charset for fit in fits)
        encoding = "utf_8" if is_utf_8 else fits[0].encoding
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError:
        raise Unreadable(f"it is not text in {encoding}.", setting="encoding") from None
    return text, encoding


def _check_lines(lines: list[str]) -> None:
    """Refuse lines that would take too long to part in every possible way."""
    if max(map(len, lines)) > MAX_LINE:
        raise Unreadable(f"a line is past the limit of {MAX_LINE:,} characters. Check that it holds prices.")
    for line in lines:
        if len(line) > SAMPLE:
            check_size(columns=max(map(line.count, SEPARATORS[:-1])))
    check_size(columns=len(lines[len(lines) // 2].split()))


def split(line: str, separator: str) -> Row:
    """The cells of one line."""
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How well a separator parts ten of the lines into dates and numbers, or else into headings."""
    lines = list(filter(None, lines))
    bars = parted = 0
    for line in lines[:: len(lines) // 10 + 1]:
        row = split(line.strip(" "), separator)
        if len(row) < 2 or (separator == " " and UNSPLIT.search(row[0])):
            continue
        parted += 1
        if any(map(looks_like_number, row)):
            bars += 2 if date_position(row) is not None else bar_shape(row) is not None
    return (bars, 0) if bars else (0, parted)


def _fitted(header: Header, bar: Row) -> Header:
    """The header, moved along where it leaves out the dates' heading, as R writes it."""
    if not header.labels or filled(bar) <= len(header.labels[0]):
        return header
    headings = header.labels[0]
    is_dated = any(found.role in ("date", "time") for found in meanings(headings))
    if filled(bar) == len(headings) + 1 and (not is_dated or date_position(bar) == 1):
        return header._replace(labels=[["", *row] for row in header.labels])
    raise _uneven(filled(bar), len(headings), header.body + 1)


def _uneven(found: int, expected: int, line: int) -> Unreadable:
    return Unreadable(
        f"this row has {found} cells where {expected} are expected. Complete it, or put quotes around "
        "any value that has the separator in it.",
        line,
    )


def _body_table(body: bytes, separator: str, header: Header, width: int) -> Table:
    """The rows under the header. Arrow takes those with `width` cells, and the odd ones are fitted in."""
    grid, odd = _read_csv(body or b"\n", separator, width)
    needed = min(width, filled(header.labels[0])) if header.labels else width
    fitted, uneven = [], []
    for number, text in odd.items():
        row = split(text, separator)
        refusal = _uneven(len(row), width, header.body + number + 1)
        if re.search(SWALLOWED_ROW, " ".join(row)):
            raise refusal
        if _is_bar(row) and (len(row) < needed or filled(row) > width):
            uneven.append(refusal)
        fitted.append({name: cell or None for name, cell in zip(grid.schema.names, row, strict=False)})
    if odd:
        even = np.delete(np.arange(len(grid) + len(odd)), list(odd))
        grid = pa.concat_tables([grid, pa.Table.from_pylist(fitted, grid.schema)])
        grid = grid.take(np.argsort(np.append(even, list(odd))))

    columns = header.over([cells.combine_chunks() for cells in grid.columns])
    if len(grid) < body.count(b"\n") + (body[-1:] not in b"\n"):
        for column in columns:
            swallowed = matches(column.cells, SWALLOWED_ROW)
            column.refuse(swallowed, "opens a quote that runs on past its line. Close or remove the quote.")
    return Table(columns, header.notes, points_may_group=separator == ";", uneven=uneven)


def _read_csv(body: bytes, separator: str, width: int) -> tuple[Any, dict[int, str]]:
    """An Arrow table of the rows that have `width` cells, and the other rows by their numbers from 0."""
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip" if len(odd) <= MAX_ODD_ROWS else "error"

    as_text = dict.fromkeys(map(str, range(width)), pa.string())
    grid = arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(column_names=list(as_text), use_threads=False, block_size=8 * MAX_LINE),
        arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(
            check_utf8=False, column_types=as_text, null_values=[""], strings_can_be_null=True
        ),
    )
    return grid, odd


def _is_bar(row: Row) -> bool:
    """Not a footer or a bare date, which may have any number of cells."""
    has_numbers = any(map(looks_like_number, row[1:]))
    return has_numbers and (date_position(row) is not None or looks_like_number(row[0]))


def _frame_table(frame: pd.DataFrame, allowance: int) -> Table:
    """The levels of the index, unless they only count the rows, and then the columns."""
    check_size(rows=len(frame), columns=frame.shape[1], allowance=allowance)
    named: list[tuple[object, Any]] = []
    for index in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            named.append(("date", index))
        elif not isinstance(index, pd.RangeIndex):
            named.append((index.name, index))
    named += frame.items()
    lines = np.arange(len(frame)) + 1
    return Table(
        [Column(_labels(name), _cells(values), lines, n) for n, (name, values) in enumerate(named, 1)]
    )


def _labels(name: object) -> tuple[str, ...]:
    """A pandas column's name as labels, one for each level."""
    # pandas numbers the columns that have no name
    if name is None or (isinstance(name, int) and name < 100):
        return ()
    return tuple(map(str, name)) if isinstance(name, tuple) else (str(name),)


def _cells(values: pd.Series | pd.Index) -> Cells:
    """A pandas column as one Arrow array. A period stands for its first day."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        coded = pd.Categorical(values)
        return _cells(coded.categories).take(pa.array(coded.codes, mask=coded.codes < 0))
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.StringDtype):
        cells = pa.array(values, from_pandas=True)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        textual = pa.types.is_large_string(cells.type) or pa.types.is_date(cells.type)
        return cells.cast(pa.string()) if textual else cells
    return _mixed_cells(np.where(values.isna(), np.array(None), np.asarray(values, object)).tolist())


def _mixed_cells(values: Sequence[Any]) -> Cells:
    """Cells that each have their own type. Numbers stay numbers where nothing else is among them."""
    if {type(value) for value in values} - {int, type(None)} == {float}:
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    return pa.array([_text(value) or None for value in values], pa.string())


def _text(value: object) -> str:
    if isinstance(value, float | Decimal):
        return f"{float(value):.17e}"  # exact, and never taken for a number with a thousands mark
    return "" if value is None else str(value)


def _parquet_table(data: bytes, allowance: int) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns, allowance=allowance)
    columns = file.read(use_threads=False)
    # Each column is let go as it is converted, so that a large file is not in memory twice.
    frame = columns.to_pandas(use_threads=False, date_as_object=False, split_blocks=True, self_destruct=True)
    return _frame_table(frame, allowance)


def _workbook_table(data: bytes, sheet: str | None) -> Table:
    """The stated sheet, or else the one that holds bars."""
    import openpyxl

    check_size(size=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which we skip
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # exporters often state them wrongly
        if sheet is None:
            sheet = _sheet_with_bars(sheets)
        elif sheet not in sheets:
            raise Unreadable(f"it has no sheet {sheet!r}. {suggest(sheet, sheets)}")
        rows, width = [], 0
        for row in sheets[sheet].values:
            rows.append(row)
            width = max(width, len(row))
            check_size(rows=len(rows), columns=width)
    header = find_header(list(map(_as_text, rows[:SAMPLE])))
    if len(sheets) > 1:
        header.notes.append(f"Read the sheet {sheet!r}.")
    grid = [_mixed_cells(values[header.body :]) for values in zip_longest(*rows)]
    return Table(header.over(grid), header.notes)


def _as_text(row: Iterable[object]) -> Row:
    return ["" if value is None else str(value) for value in row]


def _sheet_with_bars(sheets: dict[str, Any]) -> str:
    """The only sheet that has two bars or more. With none it is the first, whose refusal then says why."""
    priced = []
    for name, page in sheets.items():
        rows = list(filter(filled, map(_as_text, page.iter_rows(max_row=SAMPLE, values_only=True))))
        if len(rows) - first_bar(rows) > 1:
            priced.append(name)
    if len(priced) > 1:
        raise Unreadable(f"several sheets hold prices: {', '.join(map(repr, priced))}.", setting="sheet")
    return (priced or list(sheets))[0]
