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
import pyarrow.csv
from pydantic_core import to_json

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError

# Text that already starts with the guard gets another, so that reading can undo it.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
NEEDS_QUOTES = re.compile(r'[",;\r\n]')
COUNTS = ("window", "bars")
CELLS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 1_000_000, 1024


def write_rows(file: IO[bytes], table: pd.DataFrame, names: Sequence[str]) -> None:
    """Write the table's rows under `names`. Those that it lacks are left blank, and take no memory."""
    columns = {name: _cells(column) for name, column in table.items()}
    blank = pa.nulls(len(table))
    texts = (cells.dictionary for cells in columns.values() if isinstance(cells, pa.DictionaryArray))
    # Arrow quotes either all text or none.
    quoted = any(NEEDS_QUOTES.search("".join(own.to_pylist())) for own in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        batch_size=max(CELLS_AT_ONCE // len(names), FEWEST_ROWS_AT_ONCE),
        quoting_style="needed" if quoted else "none",
    )
    cells = pa.table([columns.get(name, blank) for name in names], list(map(str, names)))
    pyarrow.csv.write_csv(cells, file, options)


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
    write_rows(content, table, names)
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


def _cells(column: pd.Series) -> Any:
    if column.dtype.kind == "f":
        return _numbers(column.to_numpy(np.float64))
    if column.dtype.kind in "iub":
        return pa.array(column.to_numpy(), from_pandas=True)
    # The whole column settles how its dates and its text are written.
    codes, values = pd.factorize(column)
    if not isinstance(values, pd.DatetimeIndex):
        texts = [_guarded(str(value)) for value in values.tolist()]
    elif values.tz is None and values.is_normalized:
        return pa.array(column.to_numpy("M8[D]"), from_pandas=True)
    else:
        texts = values.astype(str).tolist()
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(texts, pa.string()))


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
