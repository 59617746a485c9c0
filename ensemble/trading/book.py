"""The account as a whole, whether it trades one market or many."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ensemble.trading.forecast import Forecast as Forecast
from ensemble.trading.ledger import Ledger, trade_alone
from ensemble.trading.portfolio import combine


@dataclass(frozen=True, eq=False)
class Book:
    ledgers: Mapping[str, Ledger]
    returns: pd.DataFrame
    """`net`, `gross` and `benchmark` of the whole, on the union of the markets' dates."""
    bars_per_year: float

    @property
    def compound(self) -> bool:
        """Whether returns compound. With contracts in the book they are shares of a fixed capital."""
        return not any(ledger.calls.in_points for ledger in self.ledgers.values())

    @property
    def trades(self) -> pd.DataFrame:
        """All markets' trades in order of entry, with a `market` column first."""
        trades = pd.concat({name: ledger.trades for name, ledger in self.ledgers.items()}, names=["market"])
        return trades.reset_index("market").sort_values("entry_date", kind="stable", ignore_index=True)


def keep_book(calls: Mapping[str, Forecast]) -> Book:
    """Trade one market by its own sizing, or several as a portfolio."""
    if len(calls) == 1:
        [(name, only)] = calls.items()
        ledger = trade_alone(only)
        return Book({name: ledger}, ledger.returns, only.bars_per_year)
    ledgers, returns = combine(calls)
    return Book(ledgers, returns, _bars_per_year(calls, returns.index))


def _bars_per_year(calls: Mapping[str, Forecast], dates: pd.Index) -> float:
    """The union of calendars is denser than any one, and sparser before the densest market starts."""
    years = max(len(market.score) / market.bars_per_year for market in calls.values())
    span = (dates[-1] - dates[0]) / pd.Timedelta(days=365.25)
    return float(len(dates) / max(years, span))
