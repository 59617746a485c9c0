"""The text files that we write: strict JSON, and CSV that is exact and safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pydantic_core import to_json

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError

# Text that already starts with the guard gets another, so that reading can undo it.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
PLAIN_START, NEEDS_QUOTES = "^[A-Za-z0-9]", '[",;\r\n]'
COUNTS = ("window", "bars")
CELLS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 300_000, 1024


def write_rows(file: IO[bytes], table: Any, names: Sequence[str]) -> None:
    """Write an Arrow table's rows under `names`. Those that it lacks are left blank, and take no memory.

    A cell's text rests on nothing else in the table, apart from what `with_dates_written` says.
    """
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, cells in columns.items():
        if pa.types.is_timestamp(cells.type):
            columns[name] = with_dates_written(cells, pc.unique(cells))
    step = max(CELLS_AT_ONCE // len(columns), FEWEST_ROWS_AT_ONCE)
    for start in range(0, len(table), step):
        texts = {name: _cells(cells[start : start + step]) for name, cells in columns.items()}
        row = [texts.get(name, "") for name in names]
        row[-1] = pc.binary_join_element_wise(row[-1], "\n", "", null_handling="replace")
        lines = pc.binary_join_element_wise(*row, ",", null_handling="replace")
        _, ends, text = lines.buffers()
        file.write(text[: np.frombuffer(ends, np.int32)[len(lines)]])


def with_dates_written(times: Any, distinct: Any) -> Any:
    """An Arrow column of times as text, in the form that suits all the `distinct` ones of its file.

    They are bare dates unless one has a time of day, or a zone.
    """
    values = pd.DatetimeIndex(distinct.to_pandas())
    if values.tz is None and values.dropna().is_normalized:
        return times.cast(pa.date32())
    return pa.array(values.astype(str), pa.string(), from_pandas=True).take(pc.index_in(times, distinct))


def header(names: Sequence[str]) -> bytes:
    """The first line of a file with these columns."""
    line = io.StringIO()
    csv.writer(line).writerow(_guarded(str(name)) for name in names)
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def as_csv(table: pd.DataFrame) -> bytes:
    """The whole file, without the index.

    >>> print(as_csv(pd.DataFrame({"market": ["=ES"], "holding": [-2.0]})).decode().strip())
    market,holding
    '=ES,-2
    """
    content, names = io.BytesIO(), list(table.columns)
    content.write(header(names))
    write_rows(content, _as_cells(table), list(map(str, names)))
    return content.getvalue()


def as_json(value: Any, indent: int | None = None) -> bytes:
    """Strict JSON, in which a figure that is not a number is null."""

    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return to_json(value, indent=indent, inf_nan_mode="null", fallback=plain)


def read_table(file: Path | IO[bytes], texts: Sequence[str] = ("market",)) -> pd.DataFrame:
    """A table that we wrote, with the same numbers, dates and text. `texts` are never read as numbers."""
    try:
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 23),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string()), null_values=[""]),
        )
    except (OSError, pa.ArrowException) as error:
        raise EnsembleError(f"{file}: cannot be read ({error}). Run the study again.") from error
    named = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame({_unguarded(name): _values(name, cells) for name, cells in named}, copy=False)


def _guarded(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def _unguarded(text: str) -> str:
    return text.removeprefix("'") if FORMULA.match(text) else text


def _as_cells(frame: pd.DataFrame) -> Any:
    """As an Arrow table. What is neither a number nor a time is text."""
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind in "fiubM":
            columns[str(name)] = pa.array(column.array, from_pandas=True)
            continue
        codes, values = pd.factorize(column)
        if isinstance(values, pd.DatetimeIndex):
            distinct = pa.array(values)
        else:
            distinct = pa.array(list(map(str, values.tolist())), pa.string())
        columns[str(name)] = distinct.take(pa.array(codes, mask=codes < 0))
    return pa.table(columns)


def _cells(column: Any) -> Any:
    """The text of each cell of an Arrow column, or null for a blank."""
    cells = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_floating(cells.type):
        cells = _numbers(cells.to_numpy(zero_copy_only=False).astype(np.float64, copy=False))
    elif pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        coded = cells.dictionary_encode()
        return _safe_texts(coded.dictionary.cast(pa.string())).take(coded.indices)
    return cells.cast(pa.string())


def _safe_texts(texts: Any) -> Any:
    """Guarded against being taken for formulas, and in quotes where they need them."""
    is_doubtful = pc.invert(pc.match_substring_regex(texts, PLAIN_START))
    guarded = pa.array(list(map(_guarded, texts.filter(is_doubtful).to_pylist())), pa.string())
    texts = pc.replace_with_mask(texts, is_doubtful, guarded)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, NEEDS_QUOTES), quoted, texts)


def _numbers(values: Floats) -> Any:
    """Holdings and most components are whole numbers, which as integers are the same text and far quicker."""
    blank = np.isnan(values)
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    # Adding zero turns -0 into 0.
    return pa.array(whole if ((whole == values) | blank).all() else values + 0.0, mask=blank)


def _values(name: str, cells: Any) -> Any:
    if pa.types.is_string(cells.type):
        text = cells.to_pandas()
        return text.map(_unguarded) if text.str.startswith("'").any() else text
    if pa.types.is_temporal(cells.type):
        return cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None))).to_pandas()
    # A column of whole floats is written without decimal points.
    if pa.types.is_null(cells.type) or (pa.types.is_integer(cells.type) and name not in COUNTS):
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy()
