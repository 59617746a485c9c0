"""The CSV files that we write: exact, fast, and safe to open in a spreadsheet."""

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

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError
from ensemble.core.files import write_atomically

# Text that already starts with the guard gets another, so that reading can undo it.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
NEEDS_QUOTES = re.compile(r'[",;\r\n]')
COUNTS = ("window", "bars")
CELLS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 1_000_000, 1024


class Rows:
    """A table's rows from `first` on, ready for any thread to write without holding up the others.

    Those of `names` that the table lacks are left blank, and take no memory.
    """

    def __init__(self, table: pd.DataFrame, names: Sequence[str], first: int = 0) -> None:
        columns = {name: _cells(column, first) for name, column in table.items()}
        blank = pa.nulls(len(table) - first)
        texts = (cells.dictionary for cells in columns.values() if isinstance(cells, pa.DictionaryArray))
        # Arrow quotes either all text or none.
        quoted = any(NEEDS_QUOTES.search("".join(own.to_pylist())) for own in texts)
        self._cells = pa.table([columns.get(name, blank) for name in names], list(map(str, names)))
        self._options = pyarrow.csv.WriteOptions(
            include_header=False,
            batch_size=max(CELLS_AT_ONCE // len(names), FEWEST_ROWS_AT_ONCE),
            quoting_style="needed" if quoted else "none",
        )

    def write(self, file: IO[bytes]) -> None:
        pyarrow.csv.write_csv(self._cells, file, self._options)


def header(names: Sequence[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(_guarded(str(name)) for name in names)
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def as_csv(table: pd.DataFrame) -> bytes:
    """The index is not written."""
    content, names = io.BytesIO(), list(table.columns)
    content.write(header(names))
    Rows(table, names).write(content)
    return content.getvalue()


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_atomically(path, as_csv(table))


def read_table(path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """A table that we wrote, with the same numbers, dates and text. `columns` reads only those."""
    convert = pyarrow.csv.ConvertOptions(
        column_types={"market": pa.string()},
        null_values=[""],
        include_columns=[_guarded(name) for name in columns or ()],
    )
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 23),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert,
        )
    except (OSError, pa.ArrowException) as error:
        raise EnsembleError(f"{path}: cannot be read ({error}). Run the study again.") from error
    named = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame({_unguarded(name): _values(name, cells) for name, cells in named}, copy=False)


def _guarded(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def _unguarded(text: str) -> str:
    return text.removeprefix("'") if FORMULA.match(text) else text


def _cells(column: pd.Series, first: int) -> Any:
    if column.dtype.kind == "f":
        return _numbers(column.to_numpy(np.float64)[first:])
    if column.dtype.kind in "iub":
        return pa.array(column.to_numpy()[first:], from_pandas=True)
    # The whole column settles how its dates and its text are written.
    codes, values = pd.factorize(column)
    if not isinstance(values, pd.DatetimeIndex):
        texts = [_guarded(str(value)) for value in values.tolist()]
    elif values.tz is None and values.is_normalized:
        return pa.array(column.to_numpy("M8[D]")[first:], from_pandas=True)
    else:
        texts = values.astype(str).tolist()
    return pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0)[first:], pa.array(texts, pa.string())
    )


def _numbers(values: Floats) -> Any:
    """Most components say only -1, 0 or 1, which is the same text as a whole number and far quicker."""
    blank = np.isnan(values)
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int8)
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
