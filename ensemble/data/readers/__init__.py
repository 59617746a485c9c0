"""From a source to clean bars. The modules in this folder know the dialects, and `load` is the way in."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ensemble.core.arrays import Times
from ensemble.core.errors import EnsembleError
from ensemble.data.bar_size import naive_times
from ensemble.data.readers.fields import find_fields, read_fields
from ensemble.data.readers.formats import open_table
from ensemble.data.readers.headings import PRICES, SIDES, key, meaning
from ensemble.data.readers.layout import Layout, find_layout, headings_first
from ensemble.data.readers.numbers import decimal_mark, read_numbers
from ensemble.data.readers.rows import RANGE, Values, clean, dated_rows
from ensemble.data.readers.table import Table, Unreadable
from ensemble.data.source import Source

FIXED_POINT_HEADINGS = {"tsevent", "rtype", "publisherid"}
"""Databento's, whose raw prices are whole numbers of billionths, with the largest 64-bit number for none."""


@dataclass(frozen=True, eq=False)
class Reading:
    """A market's bars on its own calendar, and what was done to get them."""

    name: str
    source: Source
    bars: pd.DataFrame
    """Those of open, high, low, close and volume that it has, and then its fields."""
    notes: tuple[str, ...] = ()
    close_column: str = "close"
    """The heading of the column that the closes came from."""
    has_later: bool = False
    """Whether the file has later rows, which were left out."""

    @property
    def times(self) -> Times:
        """The stamps of its bars, in UTC if they have a zone."""
        return naive_times(self.bars.index)

    @property
    def is_utc(self) -> bool:
        """Whether its stamps have a zone."""
        return pd.DatetimeIndex(self.bars.index).tz is not None

    def require_bars(self) -> None:
        """Refuse a market that has no bars."""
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
    """
    settings = {"columns": columns, "date_format": date_format, "decimal": decimal, "symbol": symbol}
    source = Source(
        path=Path(path).expanduser(), sheet=sheet, timezone=timezone, encoding=encoding, sort=sort, **settings
    )
    reading = load(symbol or Path(path).stem, source)
    reading.require_bars()
    reading.bars.attrs["notes"] = reading.notes
    return reading.bars


def load(name: str, source: Source, before: dt.date | None = None) -> Reading:
    """Read a market. It may have no bars, as when a study is cut before a related market begins.

    With `before`, nothing but the date is read from the rows of that date and later.
    """
    table = Table([])
    try:
        table = open_table(source)
        if table.uneven and not before:
            raise table.uneven[0]
        return _read(name, source, table, before)
    except Unreadable as error:
        if source.frame is None:
            where = source.origin + (f":{error.line}" if error.line else "")
        else:
            where = f"the DataFrame of '{name}'" + (f", row {error.line}" if error.line else "")
        remedy = f" Set {error.setting} for '{name}'." if error.setting else ""
        if table.guessed_encoding and not str(error).isascii():
            remedy += f" It was read as {table.guessed_encoding}; if that garbles its text, set encoding."
        raise EnsembleError(f"{where}: {error}{remedy}") from None


def _read(name: str, source: Source, table: Table, before: dt.date | None) -> Reading:
    notes = list(table.notes)
    if table.guessed_encoding:
        notes.append(f"Read the text as {table.guessed_encoding}.")
    columns = headings_first(table.columns)
    layout = find_layout(columns, source)
    rows, stamps, later = dated_rows(layout, source, before, notes)
    skipped = set(layout["date"].lines[later].tolist()) if table.uneven else ()
    for error in table.uneven:
        if error.line not in skipped:
            raise error
    others = {name: column.only(rows) for name, column in find_fields(columns, layout, source, notes).items()}
    layout = {role: column.only(rows) for role, column in layout.items()}

    values = _read_values(layout, source.decimal, table, notes)
    fields = read_fields(others, [layout[role] for role in PRICES if role in layout], source.decimal, notes)
    close = layout["adj_close" if "adj_close" in values else "close"]
    if not close.labels and not source.columns and "high" in values:
        _check_assumed_order(layout, values)
        notes.append(f"It has no header, so the columns after the date were taken as {', '.join(values)}.")
    if (found := meaning(close.heading)) and found.market in SIDES:
        notes.append(f"Took the {found.market} prices.")
    bars = clean(stamps, values, fields, close.lines, source, notes)
    heading = close.heading or "the close by position"
    return Reading(name, source, bars, tuple(notes), heading, has_later=bool(later.any()))


def _read_values(layout: Layout, decimal: str | None, table: Table, notes: list[str]) -> Values:
    """The numbers of the prices and the volume."""
    columns = {role: layout[role] for role in PRICES if role in layout}
    if (close := columns.get("close")) and close.cells.null_count:  # such a row may announce a dividend
        columns |= {r: c.blank_unless(close.cells.is_valid()) for r, c in columns.items() if r in RANGE}
    decimal = decimal or decimal_mark(list(columns.values()), table.points_may_group)
    values: Values = {
        role: read_numbers(column, decimal, role == "volume") for role, column in columns.items()
    }
    if "adj_close" in values and "close" in values and np.isnan(values["adj_close"]).all():
        del values["adj_close"]

    closes = values.get("close", np.zeros(0))
    closes = closes[np.abs(closes) < 2.0**63]
    level = np.median(np.abs(closes[:100])) if len(closes) and not (closes[:100] % 1).any() else 0
    if level >= 1e6 and FIXED_POINT_HEADINGS & {key(column.heading) for column in table.columns}:
        notes.append("Prices were read as whole numbers of billionths.")
        for role in values.keys() - {"volume"}:
            values[role] = np.where(values[role] < 2.0**63, values[role] / 1e9, np.nan)
    elif level >= 1e9 and "high" in values:
        notes.append(f"Prices are whole numbers near {level:.0e}. If they are billionths, divide them first.")
    return values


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
