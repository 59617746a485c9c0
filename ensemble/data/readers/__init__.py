"""From a source to clean bars. The modules in this folder know the dialects, and `load` is the way in.

| step | module | result |
|---|---|---|
| Open the file | `formats`, `table` | cells under headings |
| Find each column's role | `layout`, `headings` | the date, the prices and the fields |
| Read the cells | `dates`, `numbers` | times and floats |
| Clean the rows | `rows`, `symbols` | one market's bar for each time, oldest first |
| Adjust the prices | `actions`, `rolls` | closes that move as a holding does, and the price paid |

`many` reads a file that holds a whole universe, and `lists` one that holds no prices.

What a file leaves open is refused with its line and the setting that settles it. What is dropped, merged or
assumed goes into the reading's notes.
"""

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Ints, Times
from ensemble.core.errors import EnsembleError
from ensemble.data.bar_size import naive_times
from ensemble.data.problems import Problem
from ensemble.data.readers.actions import CRSP_PRICES, read_crsp_prices
from ensemble.data.readers.dates import Stamps
from ensemble.data.readers.formats import open_table
from ensemble.data.readers.headings import PRICES, SIDES, key, meaning
from ensemble.data.readers.layout import NAME_CLOSE, Layout, find_fields, find_layout, headings_first
from ensemble.data.readers.numbers import RANGE, Values, read_fields, read_values
from ensemble.data.readers.rows import clean, dated_rows
from ensemble.data.readers.symbols import require_one_market
from ensemble.data.readers.table import Column, Table, Unreadable
from ensemble.data.source import Source


@dataclass(frozen=True, eq=False)
class Reading:
    """A market's bars on its own calendar, and what was done to get them."""

    name: str
    source: Source
    bars: pd.DataFrame
    """Those of open, high, low, close and volume that it has, and then its fields. No close is NaN."""
    notes: tuple[str, ...] = ()
    """A sentence for each thing that was skipped, dropped, merged, adjusted or assumed."""
    close_column: str = "close"
    """The heading of the column that the closes came from."""
    has_later: bool = False
    """Whether the file has later rows, which were left out."""
    unfinished: str | None = None
    """The date of a last row that was left out, because its bar is not known to have closed."""
    of_universe: bool = False
    """Whether it is one of a universe, whose suspect bars are made harmless and hold nothing back."""
    problems: tuple[Problem, ...] = ()
    """What the files of a future's contracts lacked."""

    @property
    def times(self) -> Times:
        """The stamps of its bars, in UTC if they have a zone."""
        return naive_times(self.bars.index)

    @property
    def is_utc(self) -> bool:
        """Whether its stamps have a zone."""
        return getattr(self.bars.index, "tz", None) is not None

    def require_bars(self) -> None:
        """Refuse a market that has no bars."""
        if self.bars.empty and self.problems:
            raise EnsembleError(f"{self.source.origin}: '{self.name}': {self.problems[0].sentence}")
        if self.bars.empty:
            raise EnsembleError(
                f"{self.source.origin}: '{self.name}' has no rows with a close. Export or download it again."
            )


def read_prices(
    path: str | Path,
    *,
    columns: Mapping[str, str | int] | None = None,
    date_format: str | None = None,
    decimal: Literal[".", ","] | None = None,
    symbol: str | None = None,
    sheet: str | None = None,
    timezone: str | None = None,
    encoding: str | None = None,
    sort: bool = False,
) -> pd.DataFrame:
    """A text, Excel or Parquet file's bars, oldest first, on a `DatetimeIndex`.

    The frame has those of open, high, low, close and volume that the file has, adjusted where it has an
    adjusted close, and then its other columns of numbers, named like `net_long`. The settings are those of
    a study's market, and settle what the file leaves open.
    What was dropped, merged or adjusted is listed in the frame's `attrs["notes"]`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "bund.csv")
    ...     _ = path.write_text("Datum;Schluss\\n16.03.21;1.014,50\\n15.03.21;1.011,75\\n")
    ...     bars = read_prices(path)
    >>> bars["close"].tolist(), bars.attrs["notes"]
    ([1011.75, 1014.5], ('Turned round: the newest bar came first.',))
    """
    settings = {"columns": columns, "date_format": date_format, "decimal": decimal, "symbol": symbol}
    source = Source(
        path=Path(path).expanduser(), sheet=sheet, timezone=timezone, encoding=encoding, sort=sort, **settings
    )
    reading = load(symbol or Path(path).stem, source)
    reading.require_bars()
    reading.bars.attrs["notes"] = reading.notes
    return reading.bars


def load(name: str, source: Source, before: dt.date | None = None, owner: str | None = None) -> Reading:
    """Read a market. It may have no bars, as when a study is cut before a related market begins.

    With `before`, nothing but the date is read from the rows of that date and later, so that a bad price in
    a sealed holdout does not stop a run, or show itself in a message. A message that asks for a setting asks
    it of the `owner`, which is the market itself unless it is one of a universe.
    """
    owner = owner or f"'{name}'"
    with explained(source, owner):
        table = open_table(source)
    with explained(source, owner, table):
        return read_table(name, source, table, before)


@contextmanager
def explained(source: Source, owner: str, table: Table | None = None) -> Iterator[None]:
    """Turn `Unreadable` into an error that names the file, the line, and the setting that `owner` needs."""
    try:
        yield
    except Unreadable as error:
        if source.frame is None:
            where = source.origin + (f":{error.line}" if error.line else "")
        else:
            where = f"the DataFrame of {owner}" + (f", row {error.line}" if error.line else "")
        remedy = f" Set {error.setting} for {owner}." if error.setting else ""
        if table and table.guessed_encoding:
            remedy += f" It was read as {table.guessed_encoding}; if that is wrong, set encoding."
        raise EnsembleError(f"{where}: {error}{remedy}") from None


@dataclass(frozen=True, eq=False)
class DatedRows:
    """A table's rows of bars, of which only the dates have been read."""

    table: Table
    layout: Layout
    fields: dict[str, Column]
    stamps: Stamps
    notes: tuple[str, ...]
    decimal: str | None

    @classmethod
    def of(
        cls, table: Table, layout: Layout, source: Source, before: dt.date | None, of_all: bool = False
    ) -> Self:
        """The rows that have a date: the source's own, or with `of_all` those of every symbol."""
        if table.guessed_encoding and not source.columns:
            _refuse_garbled_headings(table.columns, layout)
        stamps, row_notes = dated_rows(layout, source, before, of_all)
        notes = [*table.notes, *row_notes]
        fields = find_fields(table.columns, layout, source, notes)
        if len(stamps.lines) < len(layout["date"].lines):
            is_bar = np.isin(layout["date"].lines, stamps.lines)
            fields = {name: column.only(is_bar) for name, column in fields.items()}
            layout = {role: column.only(is_bar) for role, column in layout.items()}
        return cls(table, layout, fields, stamps, tuple(notes), source.decimal)

    def later(self, before: dt.date | None, zone: str | None) -> Flags:
        """The rows that are not to be read. A row of the wrong width is refused unless it is one of them."""
        lines = self.stamps.lines
        is_later = self.stamps.from_date(before, zone) if before else np.zeros(len(lines), bool)
        if self.table.uneven:
            # A row after the last that is known to be later is later too, whatever it holds.
            unread = set(lines[is_later].tolist())
            end = lines[-1] if is_later[-1:].any() else np.inf
            for error in self.table.uneven:
                if error.line not in unread and (error.line or 0) < end:
                    raise error
        return is_later

    def take(self, rows: Ints) -> Self:
        """With only the rows that have these numbers."""
        is_one_run = len(rows) and (np.diff(rows) == 1).all()  # As in a file that is sorted by ticker.
        taken = slice(int(rows[0]), int(rows[-1]) + 1) if is_one_run else rows
        layout = {role: column.take(taken) for role, column in self.layout.items()}
        fields = {name: column.take(taken) for name, column in self.fields.items()}
        return replace(self, layout=layout, fields=fields, stamps=self.stamps.only(rows))


def read_table(name: str, source: Source, table: Table, before: dt.date | None) -> Reading:
    """From a table to bars. The dates come first, so that only this market's earlier rows are read."""
    if table.uneven and not before:
        raise table.uneven[0]
    table = replace(table, columns=headings_first(table.columns))
    rows = DatedRows.of(table, find_layout(table.columns, source), source, before)
    is_later = rows.later(before, source.zone)
    if is_later.any():
        rows = rows.take(np.flatnonzero(~is_later))
    return read_rows(name, source, rows, has_later=bool(is_later.any()))


def read_rows(
    name: str, source: Source, rows: DatedRows, has_later: bool, tests_dates: bool = True
) -> Reading:
    """One market's bars, from its rows."""
    layout = rows.layout
    stamps = rows.stamps
    notes = list(rows.notes)
    values = read_values(layout, rows.decimal, rows.table, notes)
    field_values = read_fields(rows.fields, layout, rows.decimal, notes)
    close = layout["adj_close" if "adj_close" in values else "close"]
    if not close.labels and not source.columns and "high" in values:
        _check_assumed_order(layout, values)
        notes.append(f"It has no header, so the columns after the date were taken as {', '.join(values)}.")
    if (side := meaning(close.heading).market) in SIDES:
        notes.append(f"Took the {side} prices.")
        if key(source.symbol or "") != side and not source.columns:
            _refuse_quote_beside_trades(close.heading, values, field_values)
    if key(close.heading) in CRSP_PRICES and "close" in values and source.prices == "percent":
        values = read_crsp_prices(values, notes)
    if "symbol" in layout and source.symbol is None:
        closes = values["adj_close" if "adj_close" in values else "close"]
        require_one_market(layout["symbol"], stamps.local, closes, notes)
    bars = clean(stamps, values, field_values, source, close.heading, notes, tests_dates)
    heading = close.heading or "the close by position"
    return Reading(name, source, bars, tuple(notes), heading, has_later)


def _refuse_garbled_headings(columns: list[Column], layout: Layout) -> None:
    """Under a wrong encoding, the open or the adjusted close would pass for a column of something else."""
    figures = [column for column in columns if column.is_numeric()]
    if len(figures) < 2 or layout.keys() >= set(RANGE):
        return
    foreign = [column.heading for column in figures if not column.heading.isascii()]
    unknown = [heading for heading in foreign if meaning(heading).role is None]
    if unknown and 2 * len(unknown) >= len(foreign):
        raise Unreadable(f"the heading {unknown[0][:40]!r} is not known, and may be garbled.")


def _refuse_quote_beside_trades(heading: str, values: Values, fields: Values) -> None:
    """A bare bid is no close where an unknown heading may stand over the prices of trades."""
    if "close" not in values or (values.keys() >= set(RANGE) and key(heading) not in SIDES):
        return
    quotes = values["close"]
    for name, field in fields.items():
        is_near = np.abs(field - quotes) < 0.05 * np.abs(quotes)
        if 2 * is_near.sum() > len(quotes) and not re.search("bid|ask|mid|offer", name):
            problem = f"{heading!r} is a quote, and the prices under {name!r} could be the close."
            raise Unreadable(problem, setting=NAME_CLOSE)


def _check_assumed_order(layout: Layout, values: Values) -> None:
    """Refuse a file with no header whose numbers belie the order open, high, low, close, volume."""
    opens, high, low, close = (values[name] for name in ("open", "high", "low", "close"))
    outside = (close > high) | (close < low) | ((opens != 0) & ((opens > high) | (opens < low)))
    if outside.sum() > 0.1 * len(outside):
        problem = "it has no header, and its columns are not in the order open, high, low, close."
        raise Unreadable(problem, setting="columns, with the position of each counted from 1,")
    if "volume" in values and (known := (close > 0) & (values["volume"] > 0)).sum() > 5:
        moves, others = (np.diff(np.log(series[known])) for series in (close, values["volume"]))
        if np.median(np.abs(others - moves)) < 0.1 * np.median(np.abs(moves)):
            problem = (
                "it has no header, and the column after the close moves with it, like an adjusted close."
            )
            places = ", ".join(f"{role}: {layout[role].position}" for role in PRICES if role in values)
            raise Unreadable(problem, setting=f"columns: {{{places.replace('volume', 'adj_close')}}}")
