"""Tables kept as Parquet parts: a save appends one, and a reader picks rows by market and date."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from ensemble.core.errors import EnsembleError
from ensemble.store.folder import Drafts

MOST_PARTS = 16
"""Past this many, the parts that updates added are merged into one."""
MOST_ROWS_IN_GROUP, MOST_CELLS_IN_GROUP, FEWEST_ROWS_IN_GROUP = 2**16, 2**22, 2**10
"""A reader skips whole row groups, so one is what it reads to find a row, and what a writer holds at once."""
PART = re.compile(r"store/\w+/\d+\.parquet")
LOCAL_PARQUET = pyarrow.dataset.ParquetFileFormat(pre_buffer=False)
"""Reading ahead pays only over a network, and takes memory."""


class Parts:
    """One table, to read from its Parquet files. A column that an older part lacks is blank there."""

    def __init__(self, paths: Sequence[Path]) -> None:
        paths = [path.absolute() for path in paths]  # pyarrow takes a relative one with a colon for a URI.
        self._paths = paths
        with self._reading():
            schema = pa.unify_schemas([pq.read_schema(path) for path in paths], promote_options="permissive")
            self._dataset = pyarrow.dataset.dataset(list(map(str, paths)), schema, LOCAL_PARQUET)
            self.row_count = int(self._dataset.count_rows())
        self.columns: list[str] = schema.names

    def read(self, columns: Sequence[str] | None = None, **equal: Any) -> Any:
        """As an Arrow table, the rows that have these values, such as `market="spy"`.

        A pair of values is a range with both its ends, a list is any of its values, and None is any at all.
        """
        with self._reading():
            return self._dataset.to_table(columns and list(columns), _having(equal), use_threads=False)

    def pieces(self, columns: Sequence[str] | None = None, **equal: Any) -> Iterator[Any]:
        """The same rows, a row group at a time."""
        schema, wanted = self._dataset.schema, _having(equal)
        with self._reading():
            for group in self._row_groups(wanted):
                if len(rows := group.to_table(schema, columns and list(columns), wanted, use_threads=False)):
                    yield rows

    def by_market(self, markets: Sequence[str]) -> Iterator[Any]:
        """The rows of each of these markets that has any. A row group is read once, and kept while needed."""
        schema, wanted = self._dataset.schema, _having({"market": list(markets)})
        with self._reading():
            groups = list(self._row_groups(wanted))
            groups_of = defaultdict(list)
            for number, group in enumerate(groups):
                own = group.to_table(schema, ["market"], use_threads=False)["market"]
                for market in pc.unique(own).to_pylist():
                    groups_of[market].append(number)
            last_needed_by = {number: market for market in markets for number in groups_of[market]}

            read = {}
            for market in filter(groups_of.get, markets):
                pieces = []
                for number in groups_of[market]:
                    if number not in read:
                        read[number] = groups[number].to_table(schema, use_threads=False)
                    rows = read.pop(number) if last_needed_by[number] == market else read[number]
                    pieces.append(rows.filter(pc.equal(rows["market"], market)))
                yield pa.concat_tables(pieces)

    def frame(self, columns: Sequence[str] | None = None, **equal: Any) -> pd.DataFrame:
        """The same as a DataFrame."""
        frame: pd.DataFrame = self.read(columns, **equal).to_pandas(use_threads=False)
        return frame

    def no_rows(self) -> Any:
        """An Arrow table with its columns alone."""
        return self._dataset.schema.empty_table()

    def contents(self) -> list[bytes]:
        """Its files as they are, for `joined_parts`."""
        with self._reading():
            return [path.read_bytes() for path in self._paths]

    def _row_groups(self, wanted: Any) -> Iterator[Any]:
        for part in self._dataset.get_fragments():
            yield from part.split_by_row_group(wanted, self._dataset.schema)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise EnsembleError(
                f"{self._paths[0].parent}: a file is missing or damaged ({error}). "
                "Restore it. Run the study again if you cannot."
            ) from error


def _having(equal: Mapping[str, Any]) -> Any:
    wanted = pc.scalar(True)
    for column, value in equal.items():
        low, high = value if isinstance(value, tuple) else (value, value)
        if isinstance(value, list):
            low, high = min(value), max(value)
            wanted &= pc.field(column).isin(value)
        if low is not None:
            wanted &= pc.field(column) >= low
        if high is not None:
            wanted &= pc.field(column) <= high
    return wanted


def joined_parts(contents: Iterable[bytes]) -> Any:
    """The Arrow table whose files have these contents."""
    parts = [pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False) for content in contents]
    return pa.concat_tables(parts, promote_options="permissive")


def append(drafts: Drafts, table: str, parts: Sequence[str], pieces: Iterable[Any]) -> list[str]:
    """Draft a part from these Arrow tables, unless they have no rows, and give all the table's parts.

    The pieces are taken one at a time, so a generator keeps only about a row group in memory.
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
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [field.name for field in first.schema if _repeats(field)],
        "column_encoding": dict(_encodings(first.schema)),
        "write_statistics": ["market", "date", "window"],
        "write_batch_size": 2**14,
        "max_rows_per_page": MOST_ROWS_IN_GROUP,  # Markets often share a column, which one page stores once.
    }
    # Through a file of Python's, each page would wait for the other thread.
    with (
        drafts.new_file(name) as path,
        pa.OSFile(str(path), "wb") as file,
        pq.ParquetWriter(file, first.schema, **options) as writer,
    ):
        for group in joined(piece.cast(first.schema) for piece in chain([first], rows)):
            writer.write_table(group, rows_in_group(group.num_columns))
    release_memory()
    return [*parts, name]


def release_memory() -> None:
    """Arrow keeps what it has freed, where nothing else can use it."""
    pa.default_memory_pool().release_unused()


def rows_in_group(columns: int) -> int:
    """How many rows of a table so wide are written together."""
    return min(max(MOST_CELLS_IN_GROUP // max(columns, 1), FEWEST_ROWS_IN_GROUP), MOST_ROWS_IN_GROUP)


def _repeats(field: Any) -> bool:
    """Whether a column is likely to have few distinct values."""
    return not (field.name in ("date", "id") or field.name.isdigit() or pa.types.is_floating(field.type))


def _encodings(schema: Any) -> Iterator[tuple[str, str]]:
    """Dates, and packed whole numbers, take the least room as their changes from row to row."""
    yield "date", "DELTA_BINARY_PACKED"
    for field in schema:
        if field.name.isdigit():
            yield (
                field.name,
                "DELTA_BINARY_PACKED" if pa.types.is_integer(field.type) else "BYTE_STREAM_SPLIT",
            )


def joined(pieces: Iterable[Any]) -> Iterator[Any]:
    """Arrow tables with the small ones put together, since each has a cost to write, and again to read."""
    waiting, rows = [], 0
    for piece in pieces:
        waiting.append(piece)
        rows += len(piece)
        if rows >= rows_in_group(piece.num_columns) / 4:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, rows = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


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
