"""The account: it holds whole lots, trades only by its orders, and pays for each.

    Forecast (each market) -> Grid (side by side) -> Positions (fractions) -> whole lots -> Ledger -> Book

Positions are always sized on `capital`, so the last holding is right for someone who starts today.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, shift
from ensemble.core.risk import memory, trailing_volatility
from ensemble.data.bar_size import DAY, naive_times
from ensemble.data.readers import load
from ensemble.trading.costs import BASIS_POINT
from ensemble.trading.execution import Execution
from ensemble.trading.forecast import REFERENCE_VOLATILITY, Forecast
from ensemble.trading.grid import Grid
from ensemble.trading.ledger import Ledger
from ensemble.trading.lots import whole_lots
from ensemble.trading.money import cash_rates, day_after, exchange_rates, last_known, years_elapsed
from ensemble.trading.moves import change
from ensemble.trading.sizing import RISK_SPAN, Positions, size_positions

__all__ = ["Book", "Forecast", "Ledger", "equity_curve", "keep_book"]

# A shorter record may be mostly weekend, or none, so it keeps the nominal number of bars a year.
YEARS_TO_MEASURE = 0.25


@dataclass(frozen=True, eq=False)
class Book:
    """The account of one market or many, on the union of their dates. `keep_book` makes it.

    A date's return is `(profit on the holdings - costs + interest) / capital`. Arrays have a value for each
    of `dates`, and each figure is worked out when it is first asked for.
    """

    names: Sequence[str]
    """The markets, in the study's order. Tables have them in the order of their names."""
    sizing: Positions
    """The fractional positions that the holdings were rounded from."""
    holdings: Floats
    """A table of the units held, as if there were no ruin."""
    ruin: pd.Timestamp | None = None
    """The close at which the money ran out. Everything was sold there, and nothing was traded after."""
    delay: int = 0
    """Extra bars that each order waits."""
    is_base: bool = False
    """Whether this is another book's base allocation."""

    @cached_property
    def ordered(self) -> list[Ledger]:
        """The ledgers in the order of their names, as `total` and `latest` take them."""
        return [Ledger(self.sizing, self.holdings, k, self.ruin, self.delay) for k in range(len(self.names))]

    @cached_property
    def ledgers(self) -> dict[str, Ledger]:
        """The same by market, in the study's order."""
        by_name = dict(zip(sorted(self.names), self.ordered, strict=True))
        return {name: by_name[name] for name in self.names}

    @property
    def grid(self) -> Grid:
        """The markets side by side."""
        return self.sizing.grid

    @property
    def execution(self) -> Execution:
        """For the settings that all markets share."""
        return self.grid.execution

    @property
    def compound(self) -> bool:
        """Whether the equity curve compounds the returns. With a market in points it adds them up."""
        return not any(ledger.forecast.in_points for ledger in self.ledgers.values())

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The dates on which any market has a row."""
        return self.grid.dates[self.grid.account_rows]

    @cached_property
    def bars_per_year(self) -> float:
        """Counted on the calendar, since sessions change and a union of calendars is denser than any one."""
        years = years_elapsed(self.dates).sum()
        return float((len(self.dates) - 1) / years if years > YEARS_TO_MEASURE else self.grid.bars_per_year)

    @cached_property
    def returns(self) -> pd.DataFrame:
        """`net`, `gross` and `benchmark`, with interest; then `base` and `cash` where those are set."""
        gross = self.total([ledger.profit.gross for ledger in self.ordered]) + self._interest
        columns = {"net": self.net, "gross": gross, "benchmark": self._benchmark()}
        if self.base:
            columns["base"] = self.base.net
        if self.execution.cash is not None:
            columns["cash"] = self.cash * self.is_solvent
        return pd.DataFrame(columns, self.dates)

    @cached_property
    def net(self) -> Floats:
        """The returns after costs, with interest."""
        return self.total([ledger.profit.net for ledger in self.ordered]) + self._interest

    @cached_property
    def cash(self) -> Floats:
        """What idle capital would earn on each date, at the rate known on the date before."""
        return shift(cash_rates(self.execution, self.dates), 1, 0.0) * years_elapsed(self.dates)

    @property
    def excess(self) -> pd.Series:
        """The net returns over the cash rate, which Sharpe ratios are taken of."""
        return pd.Series(self.net - self.cash * self.is_solvent, self.dates, name="excess")

    @property
    def is_solvent(self) -> np.ndarray:
        """The dates up to the ruin, if any, and including it."""
        return np.asarray(self.dates <= (self.ruin or self.dates[-1]))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """All markets' trades in order of entry, with a `market` column first."""
        trades = pd.concat({name: ledger.trades for name, ledger in self.ledgers.items()}, names=["market"])
        return trades.reset_index("market").sort_values("entry_date", kind="stable", ignore_index=True)

    @cached_property
    def ideal(self) -> "Book":
        """The same account if it could hold fractions."""
        return Book(self.names, self.sizing, self.sizing.units).until_ruin()

    @cached_property
    def base(self) -> "Book | None":
        """The same account without its tilts, where it has a base allocation."""
        if self.execution.base is None or self.is_base:
            return None
        untilted = {
            name: replace(ledger.forecast, score=pd.Series(0.0, ledger.forecast.score.index), published=None)
            for name, ledger in self.ledgers.items()
        }
        return replace(keep_book(untilted), is_base=True)

    @property
    def joined_late(self) -> dict[str, pd.Timestamp]:
        """Markets with a stated base or benchmark weight that stayed in cash for a time, and until when."""
        base = self.execution.base if isinstance(self.execution.base, dict) else {}
        first_dates = {name: self.ledgers[name].forecast.dates[0] for name in base if base[name]}
        for name, values in self._benchmark_values.items():
            first_dates.setdefault(str(name), values.first_valid_index() or self.dates[-1])
        return {name: date for name, date in first_dates.items() if date - self.dates[0] > 31 * DAY}

    def delayed(self) -> "Book":
        """The same orders, each filled one bar later."""
        return replace(self, delay=1)

    def until_ruin(self) -> "Book":
        """The same account, which ends where its equity does."""
        is_ruined = equity_curve(self.net, self.compound) == 0
        return replace(self, ruin=self.dates[int(is_ruined.argmax())]) if is_ruined.any() else self

    def total(self, columns: Sequence[Floats]) -> Floats:
        """The sum on each date of arrays on the markets' own rows."""
        return np.asarray(self.grid.own(columns)[self.grid.account_rows].sum(axis=1))

    def latest(self, columns: Sequence[Floats]) -> Floats:
        """(dates, markets): the last known value of each such array."""
        return np.asarray(self.grid.latest(columns)[self.grid.account_rows])

    @cached_property
    def balance(self) -> Floats:
        """The cash held up to each date, as a share of capital. Shares take cash, and futures none."""
        paid = []
        for ledger in self.ordered:
            is_kept = np.arange(len(ledger.holding)) != ledger.last_row
            paid.append(ledger.profit.held * ledger.unit_exposure * is_kept * (not ledger.forecast.is_future))
        return shift(1 - self.latest(paid).sum(axis=1), 1, 1.0)

    @cached_property
    def _interest(self) -> Floats:
        loan_rate = (self.execution.loan_bps or 0.0) * BASIS_POINT
        if self.execution.cash is None and not loan_rate:
            return np.zeros(len(self.dates))
        loan_spread = np.minimum(self.balance, 0.0) * loan_rate * years_elapsed(self.dates)
        return np.asarray((self.balance * self.cash + loan_spread) * self.is_solvent)

    def _benchmark(self) -> Floats:
        """Stated weights of any markets, or else equal long positions in the traded ones; free of cost."""
        if weights := self.execution.benchmark_weights:
            over_cash = self._benchmark_values.pct_change().sub(self.cash, axis=0).fillna(0.0)
            return np.asarray((over_cash * pd.Series(weights)).sum(axis=1) + self.cash)
        grid, forecasts = self.grid, self.grid.forecasts
        is_live = grid.is_live[grid.account_rows]
        paid_for = (is_live & [not forecast.is_future for forecast in forecasts]).sum(axis=1)
        long_returns = self.total([_long_returns(forecast) for forecast in forecasts])
        excess = (long_returns - paid_for * self.cash) / np.maximum(is_live.sum(axis=1), 1)
        if not self.compound and self.execution.targets_volatility(len(forecasts)):
            # Contracts have no face value to share out equally, so they run at the study's own target.
            usual = trailing_volatility(excess, memory(RISK_SPAN, grid.bars_per_year))
            annual = shift(usual) * np.sqrt(grid.bars_per_year)
            excess *= self.execution.target_volatility / np.nan_to_num(annual, nan=REFERENCE_VOLATILITY)
        return np.asarray(excess + self.cash)

    @cached_property
    def _benchmark_values(self) -> pd.DataFrame:
        """What a unit of each of the stated benchmark's markets is worth; NaN before its first close."""
        dates, markets = self.dates, self.execution.benchmark_markets
        values = pd.DataFrame(np.nan, dates, list(markets))
        for name, (source, terms) in markets.items():
            if name in self.ledgers:
                closes, delay = self.ledgers[name].forecast.market.bars["close"].dropna(), 0 * DAY
            else:
                # As a related market it may be seen late, so its own closes are read. Two days allow for a
                # daily close, which intraday bars know only afterwards.
                closes, delay = load(name, source, day_after(dates)).bars["close"].dropna(), 2 * DAY
            begun = dates[np.searchsorted(naive_times(closes.index) + delay, naive_times(dates), "right") > 0]
            if len(begun):
                known = last_known(closes, begun, f"The benchmark '{name}'")
                values.loc[begun, name] = known * exchange_rates(terms, begun)
        return values


def keep_book(forecasts: Mapping[str, Forecast]) -> Book:
    """Trade one market by its own sizing, or several as a portfolio. Their order makes no difference."""
    sizing = size_positions(Grid([forecasts[name] for name in sorted(forecasts)]))
    return Book(list(forecasts), sizing, whole_lots(sizing)).until_ruin()


def equity_curve(returns: Floats, compound: bool = True) -> Floats:
    """Equity at each close, from a start of 1. Once it reaches zero, it stays there.

    >>> equity_curve(np.array([0.5, -0.5])).tolist(), equity_curve(np.array([0.5, -0.5]), False).tolist()
    ([1.5, 0.75], [1.5, 1.0])
    """
    equity = np.cumprod(np.maximum(1 + returns, 0.0)) if compound else 1 + np.cumsum(returns)
    return np.where(np.minimum.accumulate(equity) > 0, equity, 0.0)


def _long_returns(forecast: Forecast) -> Floats:
    """Of a full position, from the first fill on."""
    first, price, worth = forecast.fills.wait, forecast.fills.price[forecast.rows], forecast.worth
    start = shift(forecast.close)
    start[:first], start[first : first + 1] = np.nan, price[first : first + 1]
    if not forecast.in_points:
        exchange = 1.0 if forecast.is_future else np.nan_to_num(worth / shift(worth), nan=1.0)
        return np.nan_to_num(change(start, forecast.close * exchange, "percent"))
    contracts = 1.0 if forecast.trades_one_contract else shift(1 / forecast.unit_exposure)
    return np.nan_to_num(contracts * (forecast.close - start) * worth)
