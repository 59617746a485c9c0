"""Orders that close the markets which a changed study has dropped. They stand until the account is flat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.orders import Months, Order, by_market


class Exit(NamedTuple):
    """How the study's account leaves a dropped market: at its newest close."""

    date: pd.Timestamp | None = None
    price: float | None = None
    """That close, as quoted. None where its file can no longer be read, so that the last one stands."""
    gross: float = 0.0
    """What its holding has made since its last row, in money."""
    costs: float = 0.0
    split: float = 1.0
    """New shares for one old since then."""
    is_rescaled: bool = False
    """Whether its prices were rescaled in a way that the file does not explain."""


def closing_orders(
    last_orders: Sequence[Order],
    book: Book,
    held: Mapping[str, float],
    exits: Mapping[str, Exit],
    months: Mapping[str, Months],
) -> Iterator[Order]:
    """One for each of the `last_orders` whose market the book lacks, from what is `held` or was left.

    A future gets one for each of the `months` that it is held in.
    A market is forgotten once it is flat on a later bar than its order's, which may have been rejected.
    """
    today = show_date(book.dates[-1])
    for *_, last in by_market(last_orders).values():
        if last.market in book.ledgers:
            continue
        leaving = exits.get(last.market, Exit())
        left = last.holding if leaving.split == 1 else int(last.holding * leaving.split)
        units = held.get(last.market, left)
        if last.contract and last.market in months:
            others = {month: own for month, own in months[last.market].items() if month != last.contract}
            for month in sorted(filter(others.get, others), key=str):
                yield _closing(replace(last, contract=month), others[month], today, None)
            units = months[last.market].get(last.contract, 0)
        if isinstance(last.holding, int) and isinstance(last.quantity, int):  # A fraction is left alone.
            units = int(units)
        if units or last.market in exits or last.date == today:
            yield _closing(last, units, today, leaving.price or last.reference_price)


def _closing(last: Order, units: float, date: str, price: float | None) -> Order:
    quantity = int(abs(units)) if float(units).is_integer() else abs(units)
    order = replace(last, date=date, quantity=quantity, holding=0, position=0.0, reference_price=price)
    order = replace(
        order, stop=None, stopped=False, signal=None, value=None, next_contract=None, next_roll=None
    )
    if not units:
        return replace(order, action="none", sentence=f"No order for {last.market}: it is dropped, and flat.")
    order = replace(order, action="sell" if units > 0 else "buy")
    trade = f"{order.action.title()} {quantity:,} {last.unit}{'s' * (quantity != 1)} of {last.name}"
    return replace(order, sentence=f"{trade}, to be flat. The study no longer trades it.")
