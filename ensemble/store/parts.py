"""Tables kept as Parquet parts: a save appends one, and a reader picks rows by market and date.

A table of numbers whose columns differ between markets is *packed*: each row holds its `values` as one list,
and the `names` of these as JSON. So thirty markets with their own components store no blanks for each other.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
from numpy.typing import DTypeLike

from ensemble.core.errors import EnsembleError
from ensemble.store.folder import Drafts

MOST_PARTS = 16
"""Past this many, the parts that updates added are merged into one."""
CELLS_IN_GROUP = 100_000
"""A reader skips whole row groups, so this is about how much it reads to find one row."""
PART = re.compile(r"store/\w+/\d+\.parquet")


class Parts:
    """One table, to read from its Parquet files. A column that an older part lacks is blank there."""

    def __init__(self, paths: Sequence[Path]) -> None:
        paths = [path.absolute() for path in paths]  # pyarrow takes a relative one with a colon for a URI.
        self._paths = paths
        with self._reading():
            schema = pa.unify_schemas([pq.read_schema(path) for path in paths], promote_options="permissive")
            self._dataset = pyarrow.dataset.dataset(list(map(str, paths)), schema)
            self.row_count = int(self._dataset.count_rows())
        self.columns: list[str] = schema.names

    def read(self, columns: Sequence[str] | None = None, **equal: Any) -> Any:
        """As an Arrow table, the rows that have these values, such as `market="spy"`.

        A pair of values is a range with both its ends, and None is any value.
        """
        wanted = pc.scalar(True)
        for column, value in equal.items():
            low, high = value if isinstance(value, tuple) else (value, value)
            if value is not None:
                wanted &= (pc.field(column) >= low) & (pc.field(column) <= high)
        with self._reading():
            return self._dataset.to_table(columns and list(columns), wanted, use_threads=False)

    def frame(self, columns: Sequence[str] | None = None, **equal: Any) -> pd.DataFrame:
        """The same as a DataFrame."""
        frame: pd.DataFrame = self.read(columns, **equal).to_pandas(use_threads=False)
        return frame

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise EnsembleError(
                f"{self._paths[0].parent}: a file is missing or damaged ({error}). "
                "Restore it. Run the study again if you cannot."
            ) from error


def append(drafts: Drafts, table: str, parts: Sequence[str], pieces: Iterable[Any]) -> list[str]:
    """Draft a part from these Arrow tables, unless they have no rows, and give all the table's parts.

    The pieces are taken one at a time, so a generator keeps only one market's rows in memory.
    """
    rows: Iterator[Any] = filter(len, pieces)
    if (first := next(rows, None)) is None:
        return list(parts)
    if len(parts) >= MOST_PARTS:
        earlier = Parts([drafts.path_of(name) for name in parts[1:]]).read()
        first = pa.concat_tables([earlier, first, *rows], promote_options="permissive").combine_chunks()
        parts = parts[:1]
    home = f"store/{table}/"
    taken = [int(Path(name).stem) for name in drafts.folder.names_in(home)]
    name = f"{home}{max(taken, default=0) + 1:06}.parquet"
    options = {
        "compression": "lz4",  # A tenth larger than with zstd, and twice as quick.
        "use_dictionary": [field.name for field in first.schema if not pa.types.is_floating(field.type)],
        "use_byte_stream_split": ["values.list.element"],
        "write_statistics": ["market", "date", "window"],
    }
    with drafts.open(name) as file, pq.ParquetWriter(file, first.schema, **options) as writer:
        for group in _joined(piece.cast(first.schema) for piece in chain([first], rows)):
            writer.write_table(group, _rows_in_group(group))
    return [*parts, name]


def _joined(pieces: Iterable[Any]) -> Iterator[Any]:
    """With small ones put together. Every read looks at each row group, and an update adds one a market."""
    waiting, rows = [], 0
    for piece in pieces:
        waiting.append(piece)
        rows += len(piece)
        if rows >= _rows_in_group(piece) / 4:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, rows = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _rows_in_group(piece: Any) -> int:
    width = len(piece["values"][0]) if "values" in piece.column_names else piece.num_columns
    return max(CELLS_IN_GROUP // max(width, 1), 1)


def as_arrow(frame: pd.DataFrame) -> Any:
    """With one type for all text and one unit for all times, so that every part of a table agrees."""
    columns = {}
    for name, column in frame.items():
        cells = pa.array(column.array, from_pandas=True)
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp("us", cells.type.tz))
        elif column.dtype.kind not in "fiub":
            cells = cells.cast(pa.large_string())
        columns[name] = cells
    return pa.table(columns)


def packed(market: str, frame: pd.DataFrame, dtype: DTypeLike = np.float64) -> Any:
    """One market's frame of numbers by date, as packed rows."""
    rows, width = frame.shape
    columns = {
        "market": pa.repeat(market, rows),
        "date": pd.DatetimeIndex(frame.index).as_unit("us"),
        "names": pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [json.dumps(list(frame.columns))]),
        "values": pa.ListArray.from_arrays(np.arange(rows + 1) * width, frame.to_numpy(dtype).ravel()),
    }
    return pa.table(columns)


def unpacked(table: Any) -> pd.DataFrame:
    """One market's packed rows as a frame by date."""
    names = table["names"].combine_chunks()
    dates = pd.DatetimeIndex(table["date"].to_pandas(), name="date")
    frames = []
    for start, stop in runs(names):
        columns = json.loads(names[start].as_py())
        values = pc.list_flatten(table["values"][start:stop]).to_numpy().reshape(stop - start, len(columns))
        frames.append(pd.DataFrame(values, dates[start:stop], columns, copy=False))
    if len(frames) == 1:
        return frames[0]
    return pd.concat(frames) if frames else pd.DataFrame(index=dates)


def packed_names(table: Any) -> list[str]:
    """Every column that any of the packed rows has, in the order first met."""
    names = table["names"].combine_chunks()
    lists = map(json.loads, names.dictionary.take(pc.unique(names.indices)).to_pylist())
    return list(dict.fromkeys(chain.from_iterable(lists)))


def runs(column: Any) -> Iterator[tuple[int, int]]:
    """Where each run of equal texts starts and stops in an Arrow array."""
    codes = column.dictionary_encode().indices.to_numpy()
    return pairwise(np.flatnonzero(np.diff(codes, prepend=-1, append=-1)))
