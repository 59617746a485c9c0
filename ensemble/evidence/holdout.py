"""A revealed holdout beside the years on which the study was developed."""

import datetime as dt
from dataclasses import dataclass

from ensemble.core.arrays import Flags
from ensemble.core.window import show_date
from ensemble.evidence.luck import detrended_returns, is_sealed
from ensemble.evidence.selection import probabilistic_sharpe
from ensemble.trading.account import Book
from ensemble.trading.metrics import performance, sharpe_ratio


@dataclass(frozen=True)
class Period:
    """The study's figures after costs on one side of the holdout's date."""

    first: str
    last: str
    bars: int
    sharpe: float
    annual_return: float | None
    max_drawdown: float | None
    detrended_sharpe: float
    p_value: float
    """The chance of so high a detrended Sharpe ratio with no skill."""


@dataclass(frozen=True)
class Revealed:
    """Development and holdout, side by side."""

    development: Period
    holdout: Period

    @property
    def holds_up(self) -> bool:
        """Whether it made money in the holdout, and not only from the markets' drift."""
        return self.holdout.sharpe > 0 and self.holdout.detrended_sharpe > 0


def reveal(book: Book, holdout: dt.date | None) -> Revealed | None:
    """The two periods, or None if the book does not reach into both."""
    sealed = is_sealed(book.dates, holdout)
    if not sealed.any() or sealed.all():
        return None
    detrended = detrended_returns(book, holdout)

    def period(rows: Flags) -> Period:
        net = book.returns["net"][rows]
        figures = performance(net, book.bars_per_year, book.compound)
        return Period(
            first=show_date(net.index[0]),
            last=show_date(net.index[-1]),
            bars=len(net),
            sharpe=sharpe_ratio(book.excess[rows], book.bars_per_year),
            annual_return=figures["annual_return"],
            max_drawdown=figures["max_drawdown"],
            detrended_sharpe=sharpe_ratio(detrended[rows], book.bars_per_year),
            p_value=1 - probabilistic_sharpe(detrended[rows], 0.0),
        )

    return Revealed(period(~sealed), period(sealed))
