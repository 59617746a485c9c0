"""Signs that a result comes from a leak or from stale prices. While one stands, nothing is called skill."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from ensemble.data.quality import DataQuality
from ensemble.evidence.luck import detrended_returns
from ensemble.trading.account import Book
from ensemble.trading.metrics import sharpe_ratio

LOST_BY_WAITING = 0.6
"""The share of the edge before costs. An edge that lasts a week loses about a fifth to one bar's wait."""
FROM_STALE_PRICES = 0.25
"""The share of the profit."""
TOO_GOOD, ENOUGH_BARS = 0.3, 250
"""A mean return of this many standard deviations, over this many bars: daily, a Sharpe ratio near 5."""


@dataclass(frozen=True)
class Doubt:
    """One sign that the profit could not have been made."""

    kind: Literal["fades", "too_good", "stale_prices"]
    share: float
    """The share of the edge that it accounts for."""
    markets: tuple[str, ...] = ()

    def __str__(self) -> str:
        share = "all" if self.share >= 1 else f"{self.share:.0%}"
        if self.kind == "fades":
            return f"it loses {share} of its edge when orders fill one bar later, as a leak would"
        if self.kind == "too_good":
            return "it is too good for real markets, as a leak would be"
        return f"{share} of its profit comes from stale prices of {', '.join(self.markets)}"


def find_doubts(book: Book, delayed: pd.Series, qualities: Sequence[DataQuality]) -> list[Doubt]:
    """The signs that stand. `delayed` are the book's excess returns with every fill one bar later."""
    doubts = []
    if not _is_timed(book, qualities):
        lost, detrended = book.excess - delayed, detrended_returns(book)
        edge = detrended.sum() + _costs(book) - (_costs(book.base) if book.base else 0.0)
        is_clear = lost.sum() > 2 * lost.std() * math.sqrt(len(lost))
        if is_clear and lost.sum() > LOST_BY_WAITING * edge > 0:
            doubts.append(Doubt("fades", float(lost.sum() / edge)))
        elif len(detrended) >= ENOUGH_BARS and sharpe_ratio(detrended, 1.0) > TOO_GOOD:
            doubts.append(Doubt("too_good", 1.0))

    stale, total = _profit_on_stale_prices(book, qualities), book.returns["gross"].sum()
    if total > 0 and sum(stale.values()) > FROM_STALE_PRICES * total:
        doubts.append(Doubt("stale_prices", float(sum(stale.values()) / total), tuple(stale)))
    return doubts


def _costs(book: Book) -> float:
    return float(sum(ledger.profit.costs.sum() for ledger in book.ledgers.values()))


def _is_timed(book: Book, qualities: Sequence[DataQuality]) -> bool:
    """Whether the study vouches for a quick lead, by stating the fill and when each related bar is known."""
    related = [one for one in qualities if list(book.ledgers) != [one.name]]
    return book.execution.fill != "auto" and bool(related) and all(one.is_timed for one in related)


def _profit_on_stale_prices(book: Book, qualities: Sequence[DataQuality]) -> dict[str, float]:
    profits: dict[str, float] = {}
    for problem in (problem for one in qualities for problem in one.problems):
        if problem.kind == "stale_prices":
            ledger, (first, last) = book.ledgers[problem.market], problem.dates
            profit = pd.Series(ledger.profit.gross, ledger.position.index)
            if (earned := profit.loc[first:last].sum()) > 0:
                profits[problem.market] = profits.get(problem.market, 0.0) + earned
    return profits
