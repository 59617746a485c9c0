"""What a reader should know about the account, in sentences."""

from collections.abc import Iterator

import numpy as np

from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.metrics import CLOSE_TRACKING, tracking


def account_remarks(book: Book) -> list[str]:
    """On ruin, too little capital, forecasts not worth their costs, and markets that ended."""
    return [*_ruin(book), *_too_small(book), *_too_costly(book), *_ended(book)]


def _ruin(book: Book) -> Iterator[str]:
    if book.ruin is not None:
        yield (
            f"The account was ruined on {show_date(book.ruin)}: it had lost all of its capital. Everything "
            "was sold at that close, and its figures end there."
        )


def _too_small(book: Book) -> Iterator[str]:
    figures = tracking(book)
    needed, capital = figures["capital_needed"] or 0.0, book.execution.capital
    if book.ruin is not None or needed <= capital or (figures["tracking_error"] or 0.0) <= CLOSE_TRACKING:
        return
    if figures["correlation"] is None:
        outcome = "buys no whole lot, so the account never traded"
    else:
        outcome = (
            f"buys few whole lots: the returns correlate {figures['correlation']:.2f} with those of "
            f"fractions, at {figures['volatility_ratio']:.0%} of their volatility"
        )
    yield (
        f"Capital of {capital:,.0f} {outcome}. Tracking the positions closely takes about {needed:,.0f}, "
        "or smaller lots."
    )


def _too_costly(book: Book) -> Iterator[str]:
    spells = []
    for name, ledger in book.ledgers.items():
        has_view = ledger.conviction != 0
        stayed_out = has_view & (ledger.band >= np.abs(ledger.conviction)) & (ledger.position == 0)
        if stayed_out.sum() > has_view.sum() / 2:
            spells.append(f"'{name}' on {stayed_out.sum() / has_view.sum():.0%}")
    if spells:
        yield (
            f"The forecast was not worth its costs, so the study stayed flat in {', '.join(spells)} of the "
            "bars on which it had one."
        )


def _ended(book: Book) -> Iterator[str]:
    for name, ledger in book.ledgers.items():
        if book.ruin is None and ledger.last_row is not None:
            last = show_date(ledger.forecast.dates[-1])
            yield f"The prices of '{name}' end on {last}, so it was closed out at that close."
