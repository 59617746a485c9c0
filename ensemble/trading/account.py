"""The account: it holds whole lots, trades only by its orders, and pays for each.

    Forecasts -> Quotes and Targets -> steps from a State -> holdings -> Marks -> Book, and its Ledgers

A backtest steps from an opening state through every date, and an update from the saved state through the new
ones. Either way the figures come from marking the holdings.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, shift
from ensemble.core.panel import Panel
from ensemble.data.bar_size import DAY
from ensemble.trading.benchmark import benchmark_returns, benchmark_values
from ensemble.trading.execution import Execution
from ensemble.trading.forecast import Forecast
from ensemble.trading.layouts import Rules
from ensemble.trading.ledger import Ledger, trade_table
from ensemble.trading.marks import Marks
from ensemble.trading.money import years_elapsed
from ensemble.trading.quotes import Quotes
from ensemble.trading.record_table import ALL
from ensemble.trading.settled import Settled
from ensemble.trading.sizing import Targets
from ensemble.trading.state import State, advance

YEARS_TO_MEASURE = 0.25
"""A shorter record may be mostly weekend, or none, so it keeps the nominal number of bars a year."""


@dataclass(frozen=True, eq=False)
class Book:
    """The record of an account in one market or many. `keep_book` makes it.

    A date's return is `(profit on the holdings - costs + interest) / the equity before it`. Arrays have a
    value for each of `dates`, and each figure is worked out when it is first asked for.
    """

    names: Sequence[str]
    """The markets, in the study's order. Lists have them in the order of their names."""
    targets: Targets
    positions: Sequence[Floats]
    marks: Marks
    start: State
    """After the published rows, or before the first."""
    state: State
    """At the last close, for the next step to go on from."""
    limits: Sequence[Ints]
    """For each market's rows after the published ones, the number of the limit that bound it, or 0."""
    is_base: bool = False
    """Whether this is another book's base allocation."""

    @cached_property
    def ordered(self) -> list[Ledger]:
        """The ledgers in the order of their names, as `total` and `latest` take them."""
        return [Ledger(self.marks, self.targets, market, own) for market, own in enumerate(self.positions)]

    @cached_property
    def ledgers(self) -> dict[str, Ledger]:
        """The same by market, in the study's order."""
        by_name = dict(zip(self.quotes.names, self.ordered, strict=True))
        return {name: by_name[name] for name in self.names}

    @property
    def quotes(self) -> Quotes:
        """The markets' prices, costs and terms."""
        return self.marks.quotes

    @property
    def execution(self) -> Execution:
        """For the settings that all markets share."""
        return self.quotes.execution

    @property
    def compound(self) -> bool:
        """Whether the equity curve compounds the returns. With `compounding: none` it adds them up."""
        return self.quotes.rules.compounds

    @property
    def targets_volatility(self) -> bool:
        """Whether it is steered to `target_volatility`."""
        return self.execution.targets_volatility(len(self.quotes.panel.names))

    @property
    def ruin(self) -> pd.Timestamp | None:
        """The close at which the money ran out. Everything was sold there, and nothing was traded after."""
        return self.state.ruin

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The dates on which any market has a row."""
        return self.quotes.dates

    @cached_property
    def bars_per_year(self) -> float:
        """Counted on the calendar, since sessions change and a union of calendars is denser than any one."""
        years = years_elapsed(self.dates).sum()
        if years <= YEARS_TO_MEASURE:
            return float(self.quotes.panel.bars_per_year)
        return float((len(self.dates) - 1) / years)

    @cached_property
    def returns(self) -> pd.DataFrame:
        """`net`, `gross` and `benchmark`, with interest; then `base` and `cash` where those are set."""
        gross = (self.marks.totals["gross"] + self.marks.interest) / self.marks.equity_before
        columns = {"net": self.net, "gross": gross, "benchmark": benchmark_returns(self.quotes)}
        if self.base:
            columns["base"] = self.base.net
        if self.execution.cash is not None:
            columns["cash"] = self.cash * self.is_solvent
        if settled := self.marks.settled:
            earlier = settled.on(self.dates, "benchmark", self.compound)
            columns["benchmark"] = np.append(earlier, columns["benchmark"][len(earlier) :])
        return pd.DataFrame(columns, self.dates)

    @cached_property
    def net(self) -> Floats:
        """The returns after costs, with interest."""
        return self.marks.profit / self.marks.equity_before

    @property
    def costs(self) -> Floats:
        """What trading and holding took from them."""
        return np.asarray(self.marks.totals["costs"] / self.marks.equity_before)

    @property
    def cash(self) -> Floats:
        """What idle money would earn on each date, at the rate known on the date before."""
        return np.array(self.quotes.days["interest"])

    @property
    def balance(self) -> Floats:
        """The cash held up to each date, as a share of equity. Shares take cash, and futures none."""
        return shift(self.marks.totals["cash"] / self.marks.equity, 1, 1.0)

    @property
    def excess(self) -> pd.Series:
        """The net returns over the cash rate, which Sharpe ratios are taken of."""
        return pd.Series(self.net - self.cash * self.is_solvent, self.dates, name="excess")

    @property
    def is_solvent(self) -> Flags:
        """From the account's first date, which a changed study may precede, to any ruin and with it."""
        first = self.marks.settled.returns.index[0] if self.marks.settled else self.dates[0]
        return np.asarray((self.dates >= first) & (self.dates <= (self.ruin or self.dates[-1])))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """All markets' trades in order of entry, with a `market` column first."""
        trades = trade_table(list(self.ledgers.values()))
        if not self.marks.settled:
            return trades
        return self.marks.settled.with_later(trades).sort_values(
            "entry_date", kind="stable", ignore_index=True
        )

    @cached_property
    def ideal(self) -> "Book":
        """A backtest of the same targets in an account that could hold fractions."""
        return self._backtest(self.targets, self.quotes.rules._replace(whole_lots=False))

    @cached_property
    def base(self) -> "Book | None":
        """A backtest of the same account without its tilts, where it has a base allocation."""
        if self.execution.base is None or self.is_base:
            return None
        untilted = Targets(self.quotes, trails={}, with_scores=False)
        return replace(self._backtest(untilted, self.quotes.rules), is_base=True)

    @property
    def joined_late(self) -> dict[str, pd.Timestamp]:
        """Markets with a stated base or benchmark weight that stayed in cash for a time, and until when."""
        base = self.execution.base if isinstance(self.execution.base, dict) else {}
        first_dates = {}
        for name, ledger in self.ledgers.items():
            if base.get(name):
                first_dates[name] = ledger.forecast.dates[0]
        for market, values in benchmark_values(self.quotes).items():
            first_dates.setdefault(str(market), values.first_valid_index() or self.dates[-1])
        return {name: date for name, date in first_dates.items() if date - self.dates[0] > 31 * DAY}

    def delayed_excess(self) -> pd.Series:
        """What `excess` would have been, had each of the same orders filled one bar later."""
        marks = self.marks
        late = [shift(holding, 1, 0.0) for holding in marks.holdings]
        profit = Marks(self.quotes, late, marks.ruin).profit
        if marks.settled:
            profit = marks.profit + profit - Marks(self.quotes, marks.holdings, marks.ruin).profit
        returns = profit / marks.equity_before
        return pd.Series(returns - self.cash * self.is_solvent, self.dates, name="excess")

    def followed_from(self, start: State) -> State:
        """Where another account ends, if it stood so after the published rows and had the same targets."""
        done = [forecast.published_rows for forecast in self.quotes.forecasts]
        return advance(start, self.quotes, self.targets, self.quotes.rules, done).state

    def total(self, columns: Iterable[Floats]) -> Floats:
        """The sum on each date of arrays on the markets' own rows."""
        return self.quotes.total(columns)

    def latest(self, columns: Iterable[Floats], dates: slice = ALL) -> Floats:
        """(dates, markets): the last known value of each such array, on all dates or on these."""
        return self.quotes.while_fresh(columns)[dates]

    def _backtest(self, targets: Targets, rules: Rules) -> "Book":
        opening = State.opening(self.state.names, self.execution.capital)
        state, positions, holdings, limits = advance(
            opening, self.quotes, targets, rules, [0] * len(self.names)
        )
        return Book(
            self.names, targets, positions, Marks(self.quotes, holdings, state.ruin), opening, state, limits
        )


def keep_book(
    panel: Panel,
    forecasts: Mapping[str, Forecast],
    saved: State | None = None,
    settled: Settled | None = None,
) -> Book:
    """Trade these of the panel's markets. Their order makes no difference.

    Published rows stand, and the steps go on from the state that was `saved` after them. What the account did
    under earlier studies is `settled`.
    """
    quotes = Quotes(panel, forecasts)
    targets = Targets(quotes, saved.trails if saved else {})
    published = [_published(forecast) for forecast in quotes.forecasts]
    done = [forecast.published_rows for forecast in quotes.forecasts]
    if saved:
        start = saved.for_markets(panel.names)
    elif any(done):
        start = _state_of_published(quotes, published, settled)
    else:
        start = State.opening(panel.names, quotes.execution.capital)

    state, positions, holdings, limits = advance(start, quotes, targets, quotes.rules, done)
    for market, (old_positions, old_holdings) in enumerate(published):
        positions[market] = np.append(old_positions, positions[market])
        holdings[market] = np.append(old_holdings, holdings[market])
    return Book(
        list(forecasts),
        targets,
        positions,
        Marks(quotes, holdings, state.ruin, settled, is_itemised=True),
        start,
        state,
        limits,
    )


def _published(forecast: Forecast) -> tuple[Floats, Floats]:
    """Its published positions and holdings. Format 1 kept only positions, which are rounded here."""
    if forecast.published is None:
        return np.zeros(0), np.zeros(0)
    positions = forecast.published["position"].to_numpy(float)
    holdings = forecast.published["holding"].to_numpy(float)
    if not np.isnan(holdings).any():
        return positions, holdings
    units = positions * forecast.execution.capital / forecast.equity_per_unit[: len(positions)]
    rounded = np.nan_to_num(np.round(units / forecast.lot)) * forecast.lot
    return positions, np.where(np.isnan(holdings), rounded, holdings)


def _state_of_published(
    quotes: Quotes, published: list[tuple[Floats, Floats]], settled: Settled | None
) -> State:
    """For a folder that saved no state: its holdings are marked, and no decision is made again."""
    positions = []
    holdings = []
    for places, (own_positions, own_holdings) in zip(quotes.places, published, strict=True):
        positions.append(own_positions[-1] if len(own_positions) else 0.0)
        last_holding = own_holdings[-1] if len(own_holdings) else 0.0
        holdings.append(np.append(own_holdings, np.full(len(places) - len(own_holdings), last_holding)))
    return Marks(quotes, holdings, settled=settled).published_state(np.array(positions))
