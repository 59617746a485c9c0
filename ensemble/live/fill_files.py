"""Real fills, from a broker's export, a file of the user's own or a table in Python."""

import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.text import counted, listed
from ensemble.data.readers.dates import read_stamps
from ensemble.data.readers.lists import Listed, ListRow, parse_list, read_list, refusing
from ensemble.data.readers.table import Unreadable
from ensemble.live.symbols import CONTRACT_HEADINGS, SYMBOL_HEADINGS, Symbols, refuse_unread_side, sign_of

GivenFills = str | Path | pd.DataFrame | Sequence[Mapping[str, Any]]
NEEDED = {
    "date": (
        "date",
        "tradedate",
        "datetime",
        "filledat",
        "filltime",
        "exectime",
        "executiontime",
        "rundate",
        "activitydate",
        "dateutc",
        "transactiontime",
        "timestamp",
        "time",
    ),
    "market": SYMBOL_HEADINGS,
    "quantity": ("filledqty", "filledquantity", "quantity", "qty", "shares", "units", "size"),
    "price": ("fillprice", "tradeprice", "tprice", "filledavgprice", "avgprice", "averageprice", "price"),
}
OPTIONAL = {
    "side": ("side", "buysell", "bs", "action", "transcode", "transactiontype", "direction"),
    "commission": ("commission", "ibcommission", "commfee", "feescomm", "commissions", "comm", "fees", "fee"),
    "contract": CONTRACT_HEADINGS,
    "id": ("id", "execid", "ibexecid", "executionid", "tradeid", "clientorderid", "orderref", "orderid"),
}
COLUMNS = ["date", "market", "contract", "quantity", "price", "commission", "id"]
LARGEST_FILE = 20_000_000
"""In bytes: about 200,000 fills."""
LARGEST_FIGURE = 1e15
FURTHEST_EAST = dt.timedelta(hours=14)


class GivenRows(NamedTuple):
    """What a file of fills holds for the study."""

    fills: pd.DataFrame
    """With `COLUMNS`. Sales are negative, a commission is positive, and blank text is empty."""
    notes: list[str]


def read_fills(given: GivenFills, symbols: Symbols, in_utc: bool) -> GivenRows:
    """The fills in the study's markets. Times are as written, or with `in_utc` less any offset."""
    origin = str(given) if isinstance(given, str | Path) else "fills"
    with refusing(origin):
        if isinstance(given, str | Path):
            table = read_list(Path(given), NEEDED, OPTIONAL, LARGEST_FILE)
        else:
            table = parse_list(_as_text(given), NEEDED, OPTIONAL)
        trades, notes = _trades(table, symbols)
        return GivenRows(_fills(table, trades, symbols, in_utc), [f"{origin}: {note}" for note in notes])


def _as_text(given: pd.DataFrame | Sequence[Mapping[str, Any]]) -> str:
    try:
        frame = pd.DataFrame(given)
    except (TypeError, ValueError) as error:
        raise EnsembleError("fills must be a file, a DataFrame or a list of dictionaries.") from error
    if frame.empty:
        return ",".join(COLUMNS)
    return frame.to_csv(index=frame.index.name is not None)


def _trades(table: Listed, symbols: Symbols) -> tuple[list[ListRow], list[str]]:
    """The rows that buy or sell one of the markets. Totals, cash and dividends are passed over."""
    trades = []
    others = []
    actions = []
    for entry in table.entries:
        symbol, side = entry.cells["market"], entry.cells["side"]
        has_figures = [any(map(str.isdigit, entry.cells[role])) for role in ("quantity", "price")]
        if symbols.market_of(symbol) is None:
            if symbol and all(has_figures):
                others.append(symbol)
        elif not entry.is_even:
            raise Unreadable(f"the row of '{symbol}' has more or fewer cells than headings.", entry.line)
        elif side and sign_of(side) is None:
            if has_figures[0]:
                actions.append(side)
        elif side or entry.cells["quantity"] or has_figures[1]:
            trades.append(entry)

    notes = []
    if others:
        notes.append(
            f"the study does not trade {listed(list(dict.fromkeys(others)))}, whose fills are left out."
        )
    if actions:
        words = listed(list(dict.fromkeys(actions)))
        notes.append(
            f"left out {counted(len(actions), 'row')} marked {words}, which is neither buy nor sell."
        )
    return trades, notes


def _fills(table: Listed, entries: list[ListRow], symbols: Symbols, in_utc: bool) -> pd.DataFrame:
    quantity = _figures(table, "quantity", entries)
    entries = [entry for entry, units in zip(entries, quantity, strict=True) if units]  # Cancelled orders.
    quantity = quantity[quantity != 0]
    refuse_unread_side(entries, quantity)
    signs = np.array([sign_of(entry.cells["side"]) or 0 for entry in entries], int)
    table.column("quantity", entries).refuse((signs > 0) & (quantity < 0), "is negative for a purchase.")

    stamps = read_stamps(table.column("date", entries), None, None, [])
    dates = stamps.local - stamps.offset if in_utc and stamps.offset is not None else stamps.local
    latest = np.datetime64("now") + np.timedelta64(FURTHEST_EAST)
    table.column("date", entries).refuse(dates > latest, "is in the future. Correct the date.")
    years = pd.DatetimeIndex(dates).year
    fills = {
        "date": dates.astype("M8[us]"),
        "market": [symbols.market_of(entry.cells["market"]) for entry in entries],
        "contract": [_month(entry, symbols, year) for entry, year in zip(entries, years, strict=True)],
        "quantity": np.where(signs < 0, -np.abs(quantity), quantity),
        "price": _figures(table, "price", entries),
        "commission": np.abs(_figures(table, "commission", entries, may_be_blank=True)),
        "id": [entry.cells["id"] for entry in entries],
    }
    return pd.DataFrame(fills).astype(dict.fromkeys(("market", "contract", "id"), "str"))


def _figures(table: Listed, role: str, entries: list[ListRow], may_be_blank: bool = False) -> np.ndarray:
    figures = table.numbers(role, entries)
    is_wrong = ~(np.abs(figures) < LARGEST_FIGURE)
    if may_be_blank:
        is_wrong &= np.array([any(map(str.isdigit, entry.cells[role])) for entry in entries], bool)
    table.column(role, entries).refuse(is_wrong, f"is no {role}. Write it as a plain number.")
    return figures


def _month(entry: ListRow, symbols: Symbols, year: int) -> str:
    """Blank where it is not stated, or where the study does not know the market's months."""
    symbol, cell = entry.cells["market"], entry.cells["contract"]
    if symbols.market_of(symbol) not in symbols.with_months:
        return ""
    try:
        return symbols.month_of(symbol, cell, year) or ""
    except Unreadable as error:
        raise Unreadable(str(error), entry.line) from None
