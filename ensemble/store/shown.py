"""The tables' rows as their files show them: which rows and columns, and in what order.

Rows come as Arrow tables, a piece at a time, so that no file is ever in memory whole.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.store.packing import unpacked
from ensemble.store.parts import Parts
from ensemble.store.tables import as_json

FILL_COLUMNS = [
    "date",
    "market",
    "quantity",
    "price",
    "slippage_bps",
    "study_price",
    "commission",
    "contract",
    "id",
    "order",
]
UNSHOWN = ("stopped_on", "is_member", "is_shown")
"""Columns that no file has. A universe keeps every row, but shows a market only while a member or held."""
ORDER_COLUMNS = [
    "id",
    "date",
    "market",
    "ticker",
    "action",
    "quantity",
    "reference_price",
    "holding",
    "source",
    "limit",
    "contract",
]
DECISION_COLUMNS = ["market", "window", "start", "supervisor", "name", "status", "score", "weight", "reason"]
CELLS_AT_ONCE = 2**19
TRIAL_ROWS = 1024
"""So many rows of outputs are enough to tell that their file would be too large."""


def shown_columns(columns: Iterable[str]) -> list[str]:
    """Those of a table's columns that its file has."""
    return [column for column in columns if column not in UNSHOWN]


def in_file_order(rows: Any, markets: Sequence[str]) -> Any:
    """What the file shows of these signals or orders: by date, and then in the order of these markets."""
    places = pc.index_in(rows["market"], pa.array(markets, rows["market"].type)).fill_null(-1).to_numpy()
    is_shown = places >= 0
    if "is_shown" in rows.column_names:
        is_shown &= rows["is_shown"].fill_null(False).to_numpy()
    shown = np.flatnonzero(is_shown)
    days, _ = pd.factorize(rows["date"].to_numpy()[shown], sort=True)
    order = np.argsort(days * len(markets) + places[shown], kind="stable")
    return rows.select(shown_columns(rows.column_names)).take(shown[order])


def by_date(table: Parts, markets: Sequence[str], since: pd.Timestamp | None = None) -> Iterator[Any]:
    """A table `in_file_order`, from a date on. A piece has all the rows of its dates."""
    dates = table.read(["date"], date=(since, None))["date"]
    step = CELLS_AT_ONCE // len(table.columns)
    firsts = pa.array(np.unique(np.sort(dates.to_numpy(), kind="stable")[::step]), dates.type).to_pylist()
    del dates
    for first, following in zip(firsts, [*firsts[1:], None], strict=False):
        last = following and following - pd.Timedelta(microseconds=1)
        yield in_file_order(table.read(date=(first, last)), markets)


def distinct_dates(table: Parts) -> Any:
    """Each of a table's dates once, as an Arrow array."""
    return pc.unique(pa.chunked_array([pc.unique(rows["date"]) for rows in table.pieces(["date"])]))


def standing_orders(orders: Any, overtaken: Sequence[str]) -> Any:
    """Less those that were `overtaken`, and each once: the backtest's last may have been issued live too."""
    is_overtaken = pc.is_in(orders["id"], pa.array(overtaken, orders["id"].type))
    return last_of_each(orders.filter(pc.invert(is_overtaken)), "id")


def last_of_each(rows: Any, column: str) -> Any:
    """The last row that has each value of a column of text, in the order of the rows."""
    coded = rows[column].combine_chunks().dictionary_encode()
    lasts = np.zeros(len(coded.dictionary), int)
    np.maximum.at(lasts, coded.indices.to_numpy(), np.arange(len(coded)))
    return rows.take(np.sort(lasts))


def outputs_by_market(table: Parts, markets: Sequence[str]) -> Iterator[Any]:
    """The outputs in the order of these markets, each piece with only its own market's columns."""
    for rows in table.by_market(markets):
        for piece in unpacked(rows):
            columns = [pa.array(piece.dates), pa.repeat(piece.market, len(piece.dates)), *piece.values.T]
            own = pa.table(columns, ["date", "market", *piece.names])
            yield from (own[:TRIAL_ROWS], own[TRIAL_ROWS:])


def hierarchy_text(windows: Parts | None, markets: Sequence[str]) -> bytes:
    """For each market and window, what stood on what when its first row was published.

    Each window is kept as JSON already, and parsing thousands of them would cost more than all the rest.
    """
    texts = defaultdict(list)
    if windows is not None:
        rows = windows.frame(["market", "window", "hierarchy"]).drop_duplicates(["market", "window"])
        for market, _, text in rows.to_numpy():
            texts[market].append(text.encode())
    entries = [b'%s:{"windows":[%s]}' % (as_json(market), b",".join(texts[market])) for market in markets]
    return b'{"markets":{%s}}' % b",".join(entries)
