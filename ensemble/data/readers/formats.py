"""Opening a source as a table, whether it is text, a workbook, a Parquet file or a DataFrame."""

import gzip
import io
import warnings
import zipfile
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble.core.errors import suggest
from ensemble.data.readers.header import Row, filled, find_header, first_bar
from ensemble.data.readers.table import MAX_BYTES, SAMPLE, Cells, Column, Table, Unreadable, check_size
from ensemble.data.readers.text import text_table
from ensemble.data.source import Source


def open_table(source: Source) -> Table:
    """The source's cells, with no meaning read into them yet."""
    if source.frame is not None:
        return _frame_table(source.frame)
    path = source.path or _dataset_path(str(source.dataset))
    # A file of many markets is asked for once for each. Its bytes are the key, so no edit is missed.
    parse = _parse_once if source.symbol or source.columns else _parse
    try:
        return parse(_contents(path), path.suffix.lower(), source.sheet, source.encoding)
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


def _contents(path: Path) -> bytes:
    if not path.is_file():
        beside = [other.name for other in path.parent.glob("*") if other.is_file()]
        hint = suggest(path.name, sorted(beside)) if beside else "Check the path."
        raise Unreadable(f"there is no such file in {path.parent}. {hint}")
    check_size(size=path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        data = file.read(MAX_BYTES + 1)
    check_size(size=len(data))
    return data


def _parse(data: bytes, suffix: str, sheet: str | None, encoding: str | None) -> Table:
    if not data:
        raise Unreadable("it is empty. Export or download it again.")
    if suffix in (".xlsx", ".xlsm"):
        return _workbook_table(data, sheet)
    return _parquet_table(data) if suffix in (".parquet", ".pq") else text_table(data, encoding)


_parse_once = lru_cache(maxsize=1)(_parse)


def _frame_table(frame: pd.DataFrame) -> Table:
    check_size(rows=len(frame), columns=frame.shape[1])
    labelled = []
    for level in range(frame.index.nlevels):
        index = frame.index.get_level_values(level)
        if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            labelled.append((_labels("date"), _cells(index)))
        elif not isinstance(index, pd.RangeIndex):
            labelled.append((_labels(index.name), _cells(index)))
    labelled += [(_labels(name), _cells(values)) for name, values in frame.items()]
    lines = np.arange(len(frame)) + 1
    return Table([Column(labels, cells, lines, n) for n, (labels, cells) in enumerate(labelled, 1)])


def _labels(name: object) -> tuple[str, ...]:
    # pandas numbers the columns that have no name
    if name is None or (isinstance(name, int) and name < 100):
        return ()
    return tuple(map(str, name)) if isinstance(name, tuple) else (str(name),)


def _cells(values: pd.Series | pd.Index) -> Cells:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype.kind in "iufM" or isinstance(values.dtype, pd.StringDtype):
        cells = pa.array(values, from_pandas=True)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        textual = pa.types.is_large_string(cells.type) or pa.types.is_date(cells.type)
        return cells.cast(pa.string()) if textual else cells
    return _mixed_cells(np.where(values.isna(), np.array(None), np.asarray(values, object)).tolist())


def _mixed_cells(values: list[Any]) -> Cells:
    """Cells that each have their own type. Numbers stay numbers where nothing else is among them."""
    if {type(value) for value in values} - {int, type(None)} == {float}:
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    return pa.array([_text(value) or None for value in values], pa.string())


def _text(value: object) -> str:
    if isinstance(value, float | Decimal):
        return f"{float(value):.17e}"  # exact, and never taken for a number with a thousands mark
    return "" if value is None else str(value)


def _parquet_table(data: bytes) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
    return _frame_table(file.read(use_threads=False).to_pandas(use_threads=False))


def _workbook_table(data: bytes, sheet: str | None) -> Table:
    import openpyxl

    check_size(size=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which we skip
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # exporters often state them wrongly
        chosen = _choose_sheet(sheets, sheet)
        rows = _rows(sheets[chosen].values)
    header = find_header(_as_text(rows[:SAMPLE]))
    body, lines = rows[header.body :], np.arange(header.body, len(rows)) + 1
    columns = [
        Column(header.of(n), _mixed_cells([row[n] if n < len(row) else None for row in body]), lines, n + 1)
        for n in range(max(map(len, rows)))
    ]
    return Table(columns, header.notes + ((f"Read the sheet {chosen!r}.",) if len(sheets) > 1 else ()))


def _rows(values: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    rows, width = [], 0
    for row in values:
        rows.append(row)
        width = max(width, len(row))
        check_size(rows=len(rows), columns=width)
    return rows


def _as_text(rows: Iterable[tuple[Any, ...]]) -> list[Row]:
    return [["" if value is None else str(value) for value in row] for row in rows]


def _choose_sheet(sheets: dict[str, Any], wanted: str | None) -> str:
    if wanted is not None:
        if wanted not in sheets:
            raise Unreadable(f"it has no sheet {wanted!r}. {suggest(wanted, sheets)}")
        return wanted
    priced = [name for name, page in sheets.items() if _has_bars(page)]
    if len(priced) > 1:
        raise Unreadable(f"several sheets hold prices: {', '.join(map(repr, priced))}.", setting="sheet")
    return (priced or list(sheets))[0]


def _has_bars(page: Any) -> bool:
    rows = [row for row in _as_text(page.iter_rows(max_row=SAMPLE, values_only=True)) if filled(row)]
    first = first_bar(rows)
    return first is not None and len(rows) - first > 1
