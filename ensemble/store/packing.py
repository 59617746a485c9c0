"""Tables of numbers whose columns differ between markets: their outputs, and their prices.

Such a table is *packed*: its columns are slots numbered from 0, and each row has the `names` of what its own
slots hold, as JSON. So thirty markets with their own components store no blanks for each other. Format 2 had
a row's numbers in one list, `values`, which is still read.

With `steps`, the slots are integers of four bytes. One that holds only whole numbers of steps, as ranks and
rounded forecasts do, has those numbers, which compress to a byte or two. Any other has the bits of its values
in single precision. Each row's `divisors` give the values back exactly, with `AS_BITS` for those others.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from ensemble.core.arrays import Floats
from ensemble.data.bar_size import naive_times
from ensemble.store.parts import rows_in_group

AS_BITS = 0
MOST_STEPS = 2**24
"""Up to here, single precision holds every whole number."""


class Piece(NamedTuple):
    """Some of one market's rows."""

    market: str
    dates: pd.DatetimeIndex
    names: "list[str] | pd.Index"
    values: Floats
    """(dates, names)."""
    flags: Mapping[str, bool] = {}
    """More columns, each with one value for all these rows. Every piece of a table has the same ones."""

    def frame(self) -> pd.DataFrame:
        """The numbers by date."""
        return pd.DataFrame(self.values, self.dates, self.names, copy=False)


def packed(
    pieces: Iterable[Piece], slots: int, dtype: DTypeLike = np.float64, steps: int | None = None
) -> Iterator[Any]:
    """The pieces as Arrow tables of about a row group each. None has more names than there are `slots`.

    `steps` says into how many some of the columns may divide the way from 0 to 1. It needs single precision.
    """
    waiting: list[Piece] = []
    rows = 0
    for piece in pieces:
        if waiting and rows + len(piece.dates) > rows_in_group(slots):
            yield _table(waiting, slots, dtype, steps)
            waiting, rows = [], 0
        waiting.append(piece)
        rows += len(piece.dates)
    if waiting:
        yield _table(waiting, slots, dtype, steps)


def _table(pieces: Sequence[Piece], slots: int, dtype: DTypeLike, steps: int | None) -> Any:
    counts = [len(piece.dates) for piece in pieces]
    values = np.empty((slots, sum(counts)), dtype)
    for piece, stop in zip(pieces, np.cumsum(counts), strict=True):
        own = values[:, stop - len(piece.dates) : stop]
        own[: len(piece.names)] = piece.values.T
        own[len(piece.names) :] = np.nan

    piece_of_row = np.arange(len(pieces)).repeat(counts)
    dates = np.concatenate([naive_times(piece.dates) for piece in pieces])
    as_text = cache(json.dumps)
    names = pa.array([as_text(tuple(piece.names)) for piece in pieces]).dictionary_encode()
    columns = {
        "market": pa.array([piece.market for piece in pieces]).take(piece_of_row),
        "date": pa.array(dates, pa.timestamp("us", pieces[0].dates.tz)),
        "names": names.take(piece_of_row),
    }
    for flag in pieces[0].flags:
        columns[flag] = pa.array([piece.flags[flag] for piece in pieces]).take(piece_of_row)
    numbers: Sequence[Any] = list(values)
    if steps:
        numbers, divisors = zip(*(_as_integers(own, steps) for own in values), strict=True)
        codes = np.zeros(len(dates), np.int32)
        columns["divisors"] = pa.DictionaryArray.from_arrays(codes, [json.dumps(divisors)])
    return pa.table(columns | {str(slot): own for slot, own in enumerate(numbers)})


def _as_integers(values: Floats, steps: int) -> tuple[Any, int]:
    """One slot as an Arrow array, and its divisor."""
    is_blank = np.isnan(values)
    with np.errstate(over="ignore", invalid="ignore"):
        counts = np.rint(values * steps)
        are_steps = (((counts / steps == values) & (np.abs(counts) <= MOST_STEPS)) | is_blank).all()
        integers = counts.astype(np.int32) if are_steps else values.view(np.int32)
    return pa.array(integers, mask=is_blank if is_blank.any() else None), steps if are_steps else AS_BITS


def unpacked(table: Any, flags: Sequence[str] = ()) -> Iterator[Piece]:
    """Packed rows in their order, cut wherever the market, the names or one of these `flags` changes.

    A flag that the table lacks is false.
    """
    markets, names = (table[column].combine_chunks().dictionary_encode() for column in ("market", "names"))
    dates = pd.DatetimeIndex(table["date"].to_pandas(), name="date")
    values = _slots(table)
    flagged = {flag: _is_set(table, flag) for flag in flags}
    is_listed = np.zeros(len(table), bool)
    if "values" in table.column_names:
        is_listed = table["values"].is_valid().to_numpy()

    is_first = np.zeros(len(table), bool)
    for codes in (markets.indices.to_numpy(), names.indices.to_numpy(), is_listed, *flagged.values()):
        is_first |= np.diff(codes, prepend=-1) != 0
    as_index = cache(lambda text: pd.Index(json.loads(text)))
    for start, stop in pairwise([*np.flatnonzero(is_first).tolist(), len(table)]):
        columns = as_index(names[start].as_py())
        if is_listed[start]:
            own = pc.list_flatten(table["values"][start:stop]).to_numpy().reshape(stop - start, len(columns))
        else:
            own = values[: len(columns), start:stop].T.reshape(stop - start, len(columns))
        own_flags = {flag: bool(is_set[start]) for flag, is_set in flagged.items()}
        yield Piece(markets[start].as_py(), dates[start:stop], columns, own, own_flags)


def packed_names(table: Any) -> list[str]:
    """Every column that any of the packed rows has, in the order first met."""
    names = table["names"].combine_chunks()
    lists = map(json.loads, names.dictionary.take(pc.unique(names.indices)).to_pylist())
    return list(dict.fromkeys(chain.from_iterable(lists)))


def _slots(table: Any) -> Floats:
    """(slots, rows)."""
    slots = [table[column].to_numpy() for column in table.column_names if column.isdigit()]
    if "divisors" not in table.column_names or not len(table):
        return np.array(slots)
    values, divisors = np.array(slots, float), table["divisors"].combine_chunks()
    codes = divisors.indices.fill_null(-1).to_numpy()
    for code in np.unique(codes[codes >= 0]):
        rows = np.flatnonzero(codes == code)
        for slot, divisor in zip(values, json.loads(divisors.dictionary[code].as_py()), strict=False):
            slot[rows] = _from_integers(slot[rows], divisor)
    return values if (codes < 0).any() else values.astype(np.float32)


def _from_integers(integers: Floats, divisor: int) -> Floats:
    """They come in double precision, with NaN for a blank."""
    if divisor != AS_BITS:
        return integers / divisor
    bits = np.nan_to_num(integers).astype(np.int32)
    return np.where(np.isnan(integers), np.nan, bits.view(np.float32))


def _is_set(table: Any, flag: str) -> Any:
    if flag not in table.column_names:
        return np.zeros(len(table), bool)
    return table[flag].fill_null(False).to_numpy()
