"""The markets in which one lot is more than the account has room for."""

import math
from typing import NamedTuple

import numpy as np

from ensemble.core.window import show_date
from ensemble.trading.account import Book

ROUNDS_TO_NOTHING = 0.5


class PricedOut(NamedTuple):
    """A market whose usual position in the last year rounds to no lot."""

    name: str
    usual_lots: float
    """The median of that year's positions, on the bars that had one."""
    last_held: str | None
    is_left_out: bool
    """Whether it was not held at all in that year."""
    capital_needed: float
    """With which the usual position would be one lot."""


def priced_out(book: Book) -> list[PricedOut]:
    """Those that have gone unheld the longest come first."""
    found = []
    for name, ledger in book.ledgers.items():
        last_year = slice(-math.ceil(ledger.forecast.bars_per_year), None)
        if ledger.last_row is not None or not ledger.positions[last_year].any():
            continue
        lots = (np.abs(ledger.fraction) / ledger.forecast.lots)[last_year]
        if not lots.any():
            continue
        usual = float(np.median(lots[lots > 0]))
        is_held = ledger.holding.to_numpy() != 0
        is_left_out = not is_held[last_year].any()
        if usual < (1 if is_left_out else ROUNDS_TO_NOTHING):
            last_held = show_date(ledger.forecast.dates[is_held][-1]) if is_held.any() else None
            needed = _rounded_up(float(np.median(ledger.equity[last_year])) / usual)
            found.append(PricedOut(name, usual, last_held, is_left_out, needed))
    return sorted(found, key=lambda market: market.last_held or "")


def _rounded_up(money: float) -> float:
    """To two figures."""
    step = 10.0 ** (math.floor(math.log10(money)) - 1)
    return math.ceil(money / step) * step
