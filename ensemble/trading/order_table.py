"""All the orders of an account's record, as orders.csv lists them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemble.core.arrays import Floats, Ints, shift
from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.ledger import Ledger, end_to_end
from ensemble.trading.limits import NAMES
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.orders import order_ids, order_name


def order_table(book: Book) -> pd.DataFrame:
    """Every order, with the columns of orders.csv but for `source`. Published ones name no `limit`."""
    shown_dates = _shown(book.dates)
    tables, ids = [], []
    for ledger in book.ledgers.values():
        for moves in _moves(ledger, book.limits[ledger.market]):
            orders = moves.orders(ledger.market)
            names = [order_name(ledger.forecast.instrument.name, month) for month in orders["contract"]]
            holdings = np.column_stack([orders["holding"] - orders["change"], orders["holding"]])
            ids.append(pd.Series(order_ids(names, shown_dates[orders["date"]], holdings), dtype="str"))
            tables.append(orders)
    places = np.concatenate([orders["date"] for orders in tables])
    orders = end_to_end(tables, order_by="date")

    instruments = [forecast.instrument for forecast in book.quotes.forecasts]
    columns = {
        "id": pd.concat(ids).array.take(np.argsort(places, kind="stable")),
        "date": book.dates[orders["date"]],
        "market": pd.array([one.name for one in instruments], "str").take(orders["market"]),
        "ticker": pd.array([one.ticker for one in instruments], "str").take(orders["market"]),
        "action": pd.array(["sell", "buy"], "str").take((orders["change"] > 0).astype(int)),
        "quantity": np.abs(orders["change"]),
        "reference_price": orders["price"],
        "holding": orders["holding"],
        "limit": pd.array(NAMES, "str").take(orders["limit"]),
        "contract": pd.array(orders["contract"], "str"),
    }
    return pd.DataFrame(columns, copy=False)


class _Moves(NamedTuple):
    """One market's holding before and after each of some dates."""

    dates: Ints
    """Their places among the account's."""
    start: Floats
    end: Floats
    price: Floats
    contracts: np.ndarray | None
    limits: Ints

    def orders(self, market: int) -> dict[str, NDArray[Any]]:
        """The columns of an order wherever the two differ."""
        change = np.round(self.end - self.start, LOT_DECIMALS)
        rows = np.flatnonzero(change)
        return {
            "date": self.dates[rows],
            "market": np.full(len(rows), market),
            "change": change[rows],
            "price": self.price[rows],
            "holding": self.end[rows],
            "limit": self.limits[rows],
            "contract": np.full(len(rows), None) if self.contracts is None else self.contracts[rows],
        }


def _moves(ledger: Ledger, limits: Ints) -> Iterator[_Moves]:
    """On each row and closeout: out of any month that it leaves, and then in its own."""
    forecast = ledger.forecast
    dates = np.sort(np.append(ledger.places, ledger.closeout_places))
    rows = ledger.places.searchsorted(dates, "right") - 1
    is_closeout = np.isin(dates, ledger.closeout_places)
    holding = np.where(ledger.places[rows] == dates, ledger.holdings[rows], 0.0)
    bound_by = np.where(is_closeout, 0, np.append(np.zeros(forecast.published_rows, np.int8), limits)[rows])
    moves = _Moves(dates, shift(holding, 1, 0.0), holding, forecast.close[rows], None, bound_by)
    if rolls := forecast.rolls:
        bars = rows + forecast.rows.start
        is_roll = rolls.is_ordered[bars] & ~is_closeout
        flat, unbound = np.zeros(len(dates)), np.zeros(len(dates), int)
        left = moves.start * is_roll
        yield _Moves(dates, left, flat, rolls.left_close[bars], rolls.contracts[bars - 1], unbound)
        moves = moves._replace(
            start=moves.start - left, price=rolls.close[bars], contracts=rolls.contracts[bars]
        )
    yield moves


def _shown(dates: pd.DatetimeIndex) -> NDArray[np.object_]:
    """As `show_date` gives them. Plain days are far quicker to show all at once."""
    days = dates.tz_localize(None)
    shown = days.to_numpy("M8[D]").astype(str).tolist() if days.is_normalized else list(map(show_date, dates))
    return np.array(shown, object)
