"""One file or DataFrame that holds a whole universe, read once and parted into its markets.

A *long* table has a row for each date and ticker. Its layout, dates and decimal mark are settled on all of
its rows together, so a young market's few rows leave nothing open. A *wide* table has a row for each date,
and a column or a group of columns for each ticker.
"""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Ints, Times
from ensemble.core.markets import COLUMNS
from ensemble.data.readers import DatedRows, Reading, explained, read_rows, read_table
from ensemble.data.readers.formats import open_table
from ensemble.data.readers.headings import PRICES, key, meaning
from ensemble.data.readers.layout import find_keys, find_layout, headings_first, holds_names
from ensemble.data.readers.numbers import decimal_mark
from ensemble.data.readers.symbols import bare_ticker, symbols_in
from ensemble.data.readers.table import UNIVERSE_ALLOWANCE, Column, Table, Unreadable, flags
from ensemble.data.source import Source

OWNER = "the universe"
"""Whose settings a message asks for."""
DATES_TESTED = 5
"""The longest markets of a long table, whose dates show whether its days and months are swapped."""
IDENTIFIERS = ("market", "permno", "sid", "secid", "gvkey", "sedol", "cusip", "orderbookid", "stockid")
"""Headings of tickers that mean something else in a file of one market."""
CLASS_HEADINGS = ("assetclass", "sector", "gicssector", "gsector", "industry", "行业")
"""The keys of the headings of an asset class, the most wanted first."""
PRICE_IN_HEADING = re.compile(
    r"(?P<ticker>.+?)[._ ](?P<price>open|high|low|close|volume|adj.*)", re.IGNORECASE
)
"""As R writes them: SPY.Close."""


@dataclass(frozen=True, eq=False)
class LongTable:
    """Rows of all markets, with a column of tickers."""

    source: Source
    rows: DatedRows
    rows_of: dict[str, Ints]
    """For each ticker, the numbers of its rows, in the file's order."""
    classes: Column | None

    @property
    def names(self) -> list[str]:
        """Its tickers."""
        return list(self.rows_of)

    def read(self, sources: Mapping[str, Source], before: dt.date | None) -> dict[str, Reading]:
        """These markets' bars, each with the first asset class that its rows state."""
        readings = {}
        with explained(self.source, OWNER, self.rows.table):
            is_later = self.rows.later(before, self.source.zone)
            longest = sorted(self.rows_of, key=lambda name: len(self.rows_of[name]))[-DATES_TESTED:]
            for name, source in sources.items():
                own = self.rows_of.get(name, np.zeros(0, int))
                earlier = own[~is_later[own]]
                rows = self.rows.take(earlier)
                if self.classes and not source.asset_class:
                    source = source.model_copy(update={"asset_class": self._class_in(rows)})
                try:
                    readings[name] = read_rows(name, source, rows, len(earlier) < len(own), name in longest)
                except Unreadable as error:
                    raise Unreadable(f"for '{name}', {error}", error.line, error.setting) from None
        return readings

    def _class_in(self, rows: DatedRows) -> str | None:
        """The earliest, so that a later change of sector moves no history."""
        assert self.classes
        in_time = rows.stamps.lines[np.argsort(rows.stamps.local, kind="stable")]
        stated = symbols_in(self.classes.take(self.classes.lines.searchsorted(in_time)))
        return next(iter(stated.filter(pc.not_equal(stated, ""))[:1].to_pylist()), None)


@dataclass(frozen=True, eq=False)
class WideTable:
    """Columns of all markets, beside one of dates."""

    source: Source
    table: Table
    when: list[Column]
    """The dates, and the times if they stand apart."""
    columns_of: dict[str, list[Column]]
    """For each ticker, its columns under plain headings such as `close`."""

    @property
    def names(self) -> list[str]:
        """Its tickers."""
        return list(self.columns_of)

    def read(self, sources: Mapping[str, Source], before: dt.date | None) -> dict[str, Reading]:
        """These markets' bars."""
        readings = {}
        with explained(self.source, OWNER, self.table):
            for name, source in sources.items():
                if name not in self.columns_of:
                    raise Unreadable(f"it no longer has a column for '{name}'.")
                columns = [*self.when, *self.columns_of[name]]
                numbered = [replace(column, position=place) for place, column in enumerate(columns, 1)]
                plain = source.model_copy(update={"columns": None, "symbol": None})
                try:
                    reading = read_table(name, plain, replace(self.table, columns=numbered), before)
                except Unreadable as error:
                    raise Unreadable(f"for '{name}', {error}", error.line, error.setting) from None
                readings[name] = replace(reading, source=source)
        return readings


def open_many(source: Source) -> LongTable | WideTable:
    """The table of a universe, with its tickers known and its prices still unread."""
    with explained(source, OWNER):
        table = open_table(source, UNIVERSE_ALLOWANCE)
    with explained(source, OWNER, table):
        table = replace(table, columns=headings_first(table.columns))
        keys, others = find_keys(table.columns, source)
        if tickers := keys.get("symbol") or _tickers_among(others):
            return _long(source, table, tickers)
        when = [replace(keys[role], labels=(role,)) for role in ("date", "time") if role in keys]
        return WideTable(source, table, when, _columns_by_ticker(others))


def _class_column(columns: list[Column]) -> Column | None:
    """The column of asset classes or sectors, if there is one."""
    by_key = {key(column.heading): column for column in columns}
    return next((by_key[heading] for heading in CLASS_HEADINGS if heading in by_key), None)


def _tickers_among(columns: list[Column]) -> Column | None:
    """By a heading such as `market`, or else the only column of words."""
    for column in columns:
        if key(column.heading) in IDENTIFIERS and all("." not in cell for cell in column.sample):
            return column
    is_class = _class_column(columns)
    worded = [column for column in columns if column.is_text and column is not is_class and _is_words(column)]
    return worded[0] if len(worded) == 1 else None


def _is_words(column: Column) -> bool:
    """Whether it holds names, and not the marks that stand for the prices of a market yet to begin."""
    return holds_names(column) and any(
        key(cell) not in ("na", "nan", "null", "none") for cell in column.sample
    )


def _long(source: Source, table: Table, tickers: Column) -> LongTable:
    stated = {**(source.columns or {}), "symbol": tickers.position}
    layout = find_layout(table.columns, source.model_copy(update={"columns": stated}))
    # No row can be passed over for following a later one, as the next market's earlier rows follow it too.
    rows = DatedRows.of(table, layout, source, before=None, of_all=True)
    prices = [layout[role] for role in PRICES if role in layout]
    decimal = source.decimal or decimal_mark(prices, table.points_may_group)

    symbols = rows.layout["symbol"]
    names = symbols_in(symbols)
    remedy = (
        "Fill in the row's ticker. pandas takes the ticker NA for a blank, unless keep_default_na is False."
    )
    symbols.refuse(flags(pc.equal(names, "")), f"names no market. {remedy}")
    coded = names.dictionary_encode()
    codes = coded.indices.to_numpy()
    order = np.argsort(codes, kind="stable").astype(np.int32)
    groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    rows_of = _spelt_alike(dict(zip(coded.dictionary.to_pylist(), groups, strict=False)), rows.stamps.local)

    # Only the numbers are still needed. The tickers' text would take as much memory as two columns of them.
    headings = [replace(column, cells=pa.array([], column.cells.type)) for column in table.columns]
    numbers = {role: column for role, column in rows.layout.items() if role in PRICES}
    rows = replace(rows, table=replace(table, columns=headings), layout=numbers, decimal=decimal)
    return LongTable(source, rows, rows_of, _class_column(table.columns))


def _spelt_alike(rows_of: dict[str, Ints], times: Times) -> dict[str, Ints]:
    """With spellings such as `low` and `LOW` as one market, under the first, unless they share a date."""
    joined: dict[str, Ints] = {}
    firsts: dict[str, str] = {}
    for name, rows in rows_of.items():
        first = firsts.setdefault(bare_ticker(name), name)
        if first == name or np.isin(times[rows], times[joined[first]]).any():
            joined[name] = rows
        else:
            joined[first] = np.union1d(joined[first], rows)
    return joined


def _columns_by_ticker(columns: list[Column]) -> dict[str, list[Column]]:
    """By a second row of labels, by headings such as `SPY.Close`, or else a column of closes for each."""
    columns = [column for column in columns if any(column.labels)]
    if columns and all(any(column.labels[1:]) for column in columns) and _has_close(columns):
        labelled = [(next(filter(None, column.labels[1:])), column.heading) for column in columns]
    elif all(found := [PRICE_IN_HEADING.fullmatch(column.heading) for column in columns]):
        labelled = [(match["ticker"], match["price"]) for match in found if match]
    elif (
        _has_close(columns) and sum(key(column.heading) in COLUMNS for column in columns) > len(columns) / 10
    ):
        raise Unreadable(
            "it has a close but no column of tickers. Give a folder, for files of one market each.",
            setting="columns: {symbol: N}, if the tickers are in the column at position N,",
        )
    else:
        labelled = [(column.heading, "close") for column in columns]

    by_ticker: dict[str, dict[str, Column]] = {}
    for column, (ticker, heading) in zip(columns, labelled, strict=True):
        own = by_ticker.setdefault(ticker, {})
        if heading in own:
            raise Unreadable(
                f"'{ticker}' has two columns, {own[heading].position} and {column.position}. Keep one."
            )
        own[heading] = replace(column, labels=(heading,), meaning=meaning(heading))
    return {ticker: list(own.values()) for ticker, own in by_ticker.items()}


def _has_close(columns: list[Column]) -> bool:
    claims = (meaning(column.heading) for column in columns)
    return any(
        claim.role in ("close", "adj_close") and not claim.rank and not claim.market for claim in claims
    )
