"""All the orders of an account's record, as orders.csv lists them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, shift
from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.instruments import Instrument
from ensemble.trading.limits import NAMES
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.orders import order_ids, order_name


def order_table(book: Book) -> pd.DataFrame:
    """Every order, with the columns of orders.csv but for `source`. Published ones name no `limit`."""
    tables = []
    limits = dict(zip(book.quotes.names, book.limits, strict=True))
    for name, ledger in book.ledgers.items():
        forecast = ledger.forecast
        dates = ledger.holding.index.append(ledger.closeouts).sort_values()
        rows = ledger.holding.index.searchsorted(dates, "right") - 1
        holding = ledger.holding.reindex(dates, fill_value=0.0).to_numpy()
        is_closeout = dates.isin(ledger.closeouts)
        bound_by = np.where(is_closeout, 0, np.pad(limits[name], (forecast.published_rows, 0))[rows])
        moves = _Moves(dates, shift(holding, 1, 0.0), holding, forecast.close[rows], None, bound_by)
        if rolls := forecast.rolls:
            bars = rows + forecast.rows.start
            is_roll = rolls.is_ordered[bars] & ~is_closeout
            flat, unbound = np.zeros(len(dates)), np.zeros(len(dates), int)
            left = moves.start * is_roll
            leaving = _Moves(dates, left, flat, rolls.left_close[bars], rolls.contracts[bars - 1], unbound)
            tables.append(leaving.table(forecast.instrument))
            moves = moves._replace(
                start=moves.start - left, price=rolls.close[bars], contracts=rolls.contracts[bars]
            )
        tables.append(moves.table(forecast.instrument))
    return pd.concat(tables).sort_values("date", kind="stable", ignore_index=True)


class _Moves(NamedTuple):
    """One market's holding before and after each of some dates."""

    dates: pd.Index
    start: Floats
    end: Floats
    price: Floats
    contracts: np.ndarray | None
    limits: Ints

    def table(self, instrument: Instrument) -> pd.DataFrame:
        """An order wherever the two differ."""
        change = np.round(self.end - self.start, LOT_DECIMALS)
        rows = np.flatnonzero(change)
        dates, holding, change = self.dates[rows], self.end[rows], change[rows]
        days = pd.DatetimeIndex(dates).tz_localize(None)  # Plain days are far quicker to show all at once.
        shown = days.to_numpy("M8[D]").astype(str).tolist() if days.is_normalized else map(show_date, dates)
        contracts = [None] * len(rows) if self.contracts is None else self.contracts[rows].tolist()
        names = [order_name(instrument.name, contract) for contract in contracts]
        columns = {
            "id": pd.array(order_ids(names, shown, np.column_stack([holding - change, holding])), "str"),
            "date": dates,
            "market": instrument.name,
            "ticker": instrument.ticker,
            "action": pd.Index(["sell", "buy"])[(change > 0).astype(int)],
            "quantity": np.abs(change),
            "reference_price": self.price[rows],
            "holding": holding,
            "limit": pd.array(np.array(NAMES)[self.limits[rows]], "str"),
            "contract": pd.array(contracts, "str"),
        }
        return pd.DataFrame(columns)
