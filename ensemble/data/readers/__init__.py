"""From a source to clean bars."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.data.readers.cleaning import RANGE, Values, clean
from ensemble.data.readers.dates import read_stamps
from ensemble.data.readers.fields import find_fields, read_fields
from ensemble.data.readers.formats import open_table
from ensemble.data.readers.headings import PRICES
from ensemble.data.readers.layout import NAME_THEM, find_layout, headings_first
from ensemble.data.readers.numbers import decimal_mark, read_numbers
from ensemble.data.readers.price_columns import Layout
from ensemble.data.readers.rows import select_rows
from ensemble.data.readers.table import Table, Unreadable
from ensemble.data.source import Source


@dataclass(frozen=True, eq=False)
class Reading:
    """A market's bars on its own calendar, and what was done to get them."""

    name: str
    source: Source
    bars: pd.DataFrame
    notes: tuple[str, ...] = ()
    close_column: str = "close"

    def require_bars(self) -> None:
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
) -> pd.DataFrame:
    """A text, Excel or Parquet file's bars, oldest first, on a `DatetimeIndex`.

    The frame has those of open, high, low, close and volume that the file has, adjusted where it has an
    adjusted close. The settings are those of a study's market, and settle what the file leaves open.
    What was dropped, merged or adjusted is listed in the frame's `attrs["notes"]`.
    """
    settings = {"columns": columns, "date_format": date_format, "decimal": decimal, "symbol": symbol}
    source = Source(path=Path(path).expanduser(), sheet=sheet, timezone=timezone, **settings)
    reading = load(symbol or Path(path).stem, source)
    reading.require_bars()
    reading.bars.attrs["notes"] = reading.notes
    return reading.bars


def load(name: str, source: Source) -> Reading:
    """Read a market. It may have no bars, as when a study is cut before a related market begins."""
    try:
        return _read(name, source, open_table(source))
    except Unreadable as error:
        if source.frame is None:
            where = source.origin + (f":{error.line}" if error.line else "")
        else:
            where = f"the DataFrame of '{name}'" + (f", row {error.line}" if error.line else "")
        remedy = f" Set {error.setting} for '{name}'." if error.setting else ""
        raise EnsembleError(f"{where}: {error}{remedy}") from None


def _read(name: str, source: Source, table: Table) -> Reading:
    notes = list(table.notes)
    columns = headings_first(table.columns)
    layout = find_layout(columns, source)
    fields = find_fields(columns, layout, source, notes)
    rows = select_rows(layout, source.symbol, notes)
    layout = {role: column.only(rows) for role, column in layout.items()}
    fields = {name: column.only(rows) for name, column in fields.items()}
    stamps = read_stamps(layout["date"], layout.get("time"), source.date_format)
    notes += stamps.notes
    values = _values(layout, source.decimal, table)
    if "adj_close" in values and "close" in values and np.isnan(values["adj_close"]).all():
        del values["adj_close"]
    close = layout["adj_close" if "adj_close" in values else "close"]
    if not close.labels and not source.columns and "high" in values:
        _check_assumed_order(values)
        notes.append(f"It has no header, so the columns after the date were taken as {', '.join(values)}.")
    prices = [layout[role] for role in PRICES if role in layout]
    others = read_fields(fields, prices, source.decimal, notes)
    if "adj_close" in values and "close" in values:
        others = {"unadjusted_close": values["close"]} | others
    bars = clean(stamps, values, others, close.lines, source.timezone, notes)
    return Reading(name, source, bars, tuple(notes), close.heading or "the close by position")


def _values(layout: Layout, decimal: str | None, table: Table) -> Values:
    prices = {role: layout[role] for role in PRICES if role in layout}
    if (close := prices.get("close")) and close.cells.null_count:  # such a row may announce a dividend
        prices |= {r: c.blank_unless(close.cells.is_valid()) for r, c in prices.items() if r in RANGE}
    decimal = decimal or decimal_mark(list(prices.values()), table.points_may_group)
    return {role: read_numbers(column, decimal, volume=role == "volume") for role, column in prices.items()}


def _check_assumed_order(values: Values) -> None:
    opens, high, low, close = (values[name] for name in ("open", "high", "low", "close"))
    outside = (close > high) | (close < low) | ((opens != 0) & ((opens > high) | (opens < low)))
    if outside.sum() > 0.1 * len(outside):
        problem = "it has no header, and its columns are not in the order open, high, low, close."
        raise Unreadable(problem, setting=NAME_THEM)
    if "volume" in values and (known := (close > 0) & (values["volume"] > 0)).sum() > 5:
        moves, others = (np.diff(np.log(series[known])) for series in (close, values["volume"]))
        if np.median(np.abs(others - moves)) < 0.1 * np.median(np.abs(moves)):
            problem = (
                "it has no header, and the column after the close moves with it, like an adjusted close."
            )
            raise Unreadable(problem, setting="columns (such as {open: 2, close: 5, adj_close: 6})")
