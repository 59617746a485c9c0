"""DataFrames, Parquet files and Excel workbooks as tables."""

import io
import warnings
import zipfile
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble.core.errors import suggest
from ensemble.data.readers.header import Row, filled, find_header, first_bar
from ensemble.data.readers.table import SAMPLE, Cells, Column, Table, Unreadable, check_size


def frame_table(frame: pd.DataFrame) -> Table:
    check_size(rows=len(frame), columns=frame.shape[1])
    lines = np.arange(len(frame)) + 1
    columns = [Column(_labels(name), _cells(values), lines) for name, values in frame.items()]
    for level in reversed(range(frame.index.nlevels)):
        values = frame.index.get_level_values(level)
        if isinstance(values, pd.DatetimeIndex | pd.PeriodIndex):
            columns.insert(0, Column(("date",), _cells(values), lines))
        elif not isinstance(values, pd.RangeIndex):
            columns.insert(0, Column(_labels(values.name), _cells(values), lines))
    return Table(columns)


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


def parquet_table(data: bytes) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    check_size(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
    return frame_table(file.read(use_threads=False).to_pandas(use_threads=False))


def workbook_table(data: bytes, sheet: str | None) -> Table:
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
        Column(header.of(n), _mixed_cells([row[n] if n < len(row) else None for row in body]), lines)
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
