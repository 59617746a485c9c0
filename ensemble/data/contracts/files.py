"""From a market's `contracts` to its curve: a file for each delivery month, or one long file.

Text files under the same headings are read as one table, which is many times quicker than one by one. If that
table is refused, each file is read alone, so that it may have its own dialect, and an error names it.
"""

import datetime as dt
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ensemble.core.arrays import Flags, Ints, Times
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.markets import COLUMNS
from ensemble.data.contracts.curve import Curve
from ensemble.data.contracts.months import SPREAD, month_in, root_of, show_month, spells_month
from ensemble.data.readers import DatedRows, explained
from ensemble.data.readers.days import days_of, last_prints
from ensemble.data.readers.formats import PARQUET, WORKBOOKS, contents, open_table, open_text, refusing_damage
from ensemble.data.readers.headings import key
from ensemble.data.readers.layout import find_keys, find_layout, headings_first
from ensemble.data.readers.numbers import RANGE, Values, read_values
from ensemble.data.readers.table import MAX_BYTES, UNIVERSE_ALLOWANCE, Column, Table, Unreadable
from ensemble.data.source import Source
from ensemble.data.universe import NO_PRICES, PRICE_FILES

MOST_FILES = 5_000
MONTH_HEADINGS = (
    *("contract", "contractmonth", "deliverymonth", "delivery", "contractdate", "month", "expirymonth"),
    *("contractsymbol", "contractcode", "localsymbol", "symbol", "ticker", "code", "tscode"),
    *("instrument", "instrumentid", "expiry", "expiration", "maturity"),
)
"""The keys of the headings that a long file's months may stand under, the most wanted first."""
FOOTER = re.compile(rb"\W*[A-Za-z]{4,} [^,;\t|]*")
"""A last line such as `Downloaded from ...`."""


class Rows(NamedTuple):
    """Some contracts' rows, in no order. Each array has shape (rows,)."""

    months: Ints
    times: Times
    days: Times
    values: Values
    has_later: bool
    """Whether rows were left unread, for being too late."""


def contract_files(pattern: Path) -> list[Path]:
    """The file itself, or those in a folder, or those that match a pattern."""
    if os.path.isfile(pattern):  # noqa: PTH113
        return [pattern]
    if os.path.isdir(pattern):  # noqa: PTH112
        pattern = Path(glob.escape(str(pattern)), "*")
    files = []
    for path in map(Path, sorted(glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
        is_prices = path.suffix.lower() in PRICE_FILES or path.suffix == pattern.suffix
        if is_prices and not NO_PRICES.match(path.name):
            files.append(path)
    return files


def is_multiple_prices(path: Path) -> bool:
    """Whether it is pysystemtrade's file of multiple prices, in which the months are joined already."""
    with suppress(OSError), path.open("rb") as file:
        return b"PRICE_CONTRACT" in file.readline(1000).upper()
    return False


def is_long_file(path: Path) -> bool:
    """Whether it has a column of delivery months, and mostly several rows to a date."""
    source = Source(path=path)
    with explained(source, "it"):
        columns = headings_first(open_table(source, UNIVERSE_ALLOWANCE).columns)
        if _month_column(columns, source) is None:
            return False
        dates = find_keys(columns, source)[0]["date"].cells
    return bool(len(dates) > 1.2 * len(dates.unique()))


def read_curve(
    name: str, source: Source, files: Sequence[Path], before: dt.date | None, notes: list[str]
) -> tuple[Curve, bool]:
    """The bars in these files before that date, and whether they have later ones."""
    if len(files) > MOST_FILES:
        raise EnsembleError(
            f"{source.origin}: it has {len(files):,} files, past the limit of {MOST_FILES:,}."
        )
    reader = _Reader(name, source, before, notes)
    pieces = list(reader.read(files))
    if not pieces:
        raise EnsembleError(f"{source.origin}: all the files of '{name}' are empty. Download them again.")
    names = [name for name in COLUMNS if any(name in piece.values for piece in pieces)]
    values = {}
    for column in names:
        parts = [piece.values.get(column, np.full(len(piece.months), np.nan)) for piece in pieces]
        values[column] = np.concatenate(parts)
    months, times, days = (np.concatenate([piece[field] for piece in pieces]) for field in range(3))
    with explained(source, f"'{name}'"):
        curve = _as_curve(Rows(months, times, days, values, False), source, files)
    return curve, any(piece.has_later for piece in pieces)


class _Reader:
    """Reads one market's files, with its settings."""

    def __init__(self, name: str, source: Source, before: dt.date | None, notes: list[str]) -> None:
        self.owner = f"'{name}'"
        self.source = source
        self.before = before
        self.notes = notes

    def read(self, files: Sequence[Path]) -> Iterator[Rows]:
        """A piece for each group of files that are alike, and for each other file."""
        groups: dict[bytes, dict[Path, bytes]] = defaultdict(dict)
        size = 0
        for path in files:
            if len(files) > 1 and path.is_file() and not path.stat().st_size:
                self.notes.append(f"Passed over {path.name}, which is empty.")  # Its month may not trade yet.
                continue
            text = self._plain_text(path) if len(files) > 1 and size < MAX_BYTES else None
            if text is None:
                yield self._alone(path, is_only=len(files) == 1)
                continue
            size += len(text)
            first, _, rest = text.partition(b"\n")
            is_header = not re.search(rb"\d\d", first)
            groups[first if is_header else b""][path] = rest if is_header else text

        for header, bodies in groups.items():
            with suppress(Unreadable):
                yield self._together(header, bodies)
                continue
            yield from (self._alone(path, is_only=False) for path in bodies)

    def _plain_text(self, path: Path) -> bytes | None:
        """The lines of a text file that is named for its month and can be joined to others, or else None."""
        if path.suffix.lower() in (*PARQUET, *WORKBOOKS) or not spells_month(_label(path)):
            return None
        with explained(self._source_of(path), self.owner), refusing_damage():
            text = contents(path).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip(b"\n")
        if not text or not text.isascii() or b"\0" in text or b"\r" in text:
            return None
        above, _, last = text.rpartition(b"\n")
        return (above if above and FOOTER.fullmatch(last) else text) + b"\n"

    def _together(self, header: bytes, bodies: dict[Path, bytes]) -> Rows:
        top = header + b"\n" if header else b""
        last_lines = top.count(b"\n") + np.cumsum([body.count(b"\n") for body in bodies.values()])
        with refusing_damage():
            table = open_text(b"".join([top, *bodies.values()]), "ascii")
        if table.uneven or table.columns[0].lines[-1:] != last_lines[-1]:
            raise Unreadable("its rows cannot be told apart by file.")
        return self._rows(table, list(map(_label, bodies)), last_lines)

    def _alone(self, path: Path, is_only: bool) -> Rows:
        source = self._source_of(path)
        with explained(source, self.owner):
            table = open_table(source, UNIVERSE_ALLOWANCE if is_only else 1)
        with explained(source, self.owner, table):
            table = replace(table, columns=headings_first(table.columns))
            is_named = spells_month(_label(path))
            column = None if is_named and not is_only else _month_column(table.columns, source)
            if column is None and not is_named:
                raise Unreadable(
                    "neither its name nor a column gives a delivery month, as ZCH24, CH2024, 20240300 and "
                    "2024-03 do. A date of expiry is none. Rename it, or leave it out of `contracts`.",
                    setting="columns: {contract: N}, if the months are in the column at position N,",
                )
            return self._rows(table, [_label(path)], np.array([np.inf]), column)

    def _rows(
        self, table: Table, labels: list[str], last_lines: np.ndarray, months: Column | None = None
    ) -> Rows:
        """The table's bars. Their months are in a column, or else `labels` has one for each file's lines."""
        source = self.source
        if months:
            stated = {**(source.columns or {}), "contract": months.position}
            source = source.model_copy(update={"columns": stated})
        layout = find_layout(table.columns, source)
        rows = DatedRows.of(table, layout, source, before=None, of_all=True)
        if months:
            labels, owners = _distinct(rows.layout["contract"])
        else:
            owners = np.searchsorted(last_lines, rows.stamps.lines)
        is_own = _of_symbol(rows, labels, owners, source.symbol) if months else np.ones(len(owners), bool)
        is_later = rows.later(self.before, source.zone) & is_own
        if not (is_read := is_own & ~is_later).all():
            rows, owners = rows.take(np.flatnonzero(is_read)), owners[is_read]

        values = read_values(rows.layout, rows.decimal, table, self.notes)
        values["close"] = values.get("close", values.get("adj_close"))  # type: ignore[assignment]
        days = days_of(rows.stamps, source.zone)
        own_months = _months(labels, owners, days, rows.stamps.lines)
        return Rows(own_months, rows.stamps.local, days, values, bool(is_later.any()))

    def _source_of(self, path: Path) -> Source:
        return self.source.model_copy(update={"path": path, "contracts": None, "symbol": None})


def _label(path: Path) -> str:
    """What may spell a file's month: its name, or where that does not, its folder's."""
    return path.name if spells_month(path.name) or not spells_month(path.parent.name) else path.parent.name


def _month_column(columns: list[Column], source: Source) -> Column | None:
    """The stated one, or else the best whose heading and first cells both speak of months."""
    if "contract" in (source.columns or {}):
        return find_layout(columns, source)["contract"]
    by_key = {key(column.heading): column for column in reversed(columns)}
    headed = (by_key[heading] for heading in MONTH_HEADINGS if heading in by_key)
    return next((column for column in headed if column.mostly(spells_month)), None)


def _distinct(column: Column) -> tuple[list[str], Ints]:
    """Each different cell as text, and every row's place among them."""
    coded = column.cells.cast(pa.string()).fill_null("").dictionary_encode()
    return [cell.strip() for cell in coded.dictionary.to_pylist()], coded.indices.to_numpy()


def _of_symbol(rows: DatedRows, labels: list[str], owners: Ints, symbol: str | None) -> Flags:
    """The rows of this market's contracts, in a long file that may hold spreads and other markets too."""
    is_outright = np.array([not SPREAD.search(label) for label in labels], bool)[owners]
    if "symbol" in rows.layout:
        labels, owners = _distinct(rows.layout["symbol"])
    roots = list(map(root_of, labels))
    present = sorted({roots[owner] for owner in np.unique(owners[is_outright])})
    if symbol is None:
        if len(present) > 1 and _overlap(
            rows.stamps.local[is_outright], np.array(roots)[owners[is_outright]]
        ):
            raise Unreadable(f"it holds several markets: {', '.join(present[:12])}.", setting="symbol")
        return is_outright
    is_own = np.array(
        [symbol.upper() in (root, label.upper()) for root, label in zip(roots, labels, strict=True)]
    )
    if not is_own.any():
        raise Unreadable(f"it has no symbol {symbol!r}. {suggest(symbol, present)}")
    return np.asarray(is_outright & is_own[owners])


def _overlap(times: Times, roots: np.ndarray) -> bool:
    """Whether most dates have rows of two markets. A market that was only renamed has few such."""
    pairs = sum(len(np.unique(times[roots == root])) for root in np.unique(roots))
    return bool(pairs > 1.5 * len(np.unique(times)))


def _months(labels: list[str], owners: Ints, days: Times, lines: Ints) -> Ints:
    """Each row's delivery month. Its own year settles a short spelling, which comes again every ten years."""
    years = days.astype("M8[Y]").astype(int) + 1970
    pairs, firsts, places = np.unique(owners * 10_000 + years, return_index=True, return_inverse=True)
    months = []
    for pair, first in zip(pairs.tolist(), firsts, strict=True):
        label, year = labels[pair // 10_000], pair % 10_000
        if (month := month_in(label, year)) is None:
            problem = f"{label[:60]!r} gives no delivery month that could be traded in {year}."
            raise Unreadable(f"{problem} Write it as ZCH24, CH2024, 20240300 or 2024-03.", int(lines[first]))
        months.append(month)
    return np.array(months, int)[places]


def _as_curve(rows: Rows, source: Source, files: Sequence[Path]) -> Curve:
    """One bar for each month and day. Vendors write a price of 0 for none."""
    close = rows.values["close"]
    priced = np.flatnonzero(~np.isnan(close) & (close != 0))
    moments = rows.times[priced].astype("M8[s]").astype(int)
    order = priced[np.argsort((rows.months[priced] << 36) + moments, kind="stable")]
    months, times, days = rows.months[order], rows.times[order], rows.days[order]
    values = {name: column[order] for name, column in rows.values.items()}
    for name in values.keys() & set(RANGE):
        values[name][values[name] == 0] = np.nan

    is_same_day = (months[1:] == months[:-1]) & (days[1:] == days[:-1])
    is_rival = is_same_day & (times[1:] == times[:-1]) if source.daily else is_same_day
    for row in np.flatnonzero(is_rival & (np.diff(values["close"]) != 0))[:1]:
        raise _rivals(int(months[row]), days[row], times[row] == times[row + 1], files)
    if is_same_day.any():
        is_repeat = np.append(is_rival, False)
        months, days = months[~is_repeat], days[~is_repeat]
        is_last = np.append((months[1:] != months[:-1]) | (days[1:] != days[:-1]), True)
        values = last_prints({name: column[~is_repeat] for name, column in values.items()}, is_last)
        months, days = months[is_last], days[is_last]
    if "volume" in values and np.isnan(values["volume"]).all():
        del values["volume"]
    dates, places = np.unique(days, return_inverse=True)
    return Curve(dates, months, places, values)


def _rivals(month: int, day: np.datetime64, is_same_time: bool, files: Sequence[Path]) -> Unreadable:
    year = int(str(day)[:4])
    own = [path.name for path in files if month_in(_label(path), year) == month]
    problem = f"the contract {show_month(month)} has two different closes on {day}"
    if len(own) > 1:
        return Unreadable(f"{problem}, in {own[0]} and {own[1]}. Keep one, or narrow the pattern.")
    problem += f", in {own[0]}." if own else "."
    if is_same_time:
        return Unreadable(f"{problem} Remove the wrong row.")
    return Unreadable(problem, setting="daily: true, to take each day's last print,")
