"""One market's part of the account: what it held, and what that earned and cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemble.core.arrays import Flags, Floats, Ints, forward_fill, shift
from ensemble.trading.band import PACES
from ensemble.trading.forecast import Forecast
from ensemble.trading.marks import Marks
from ensemble.trading.quotes import Quotes
from ensemble.trading.sizing import Targets

EXIT_REASONS = ["open", "closed out", "stop", "reversal", "signal"]
"""Why a trade ended: the first of these that applies."""


class BarProfit(NamedTuple):
    """What each of a market's bars did. Profit and costs are shares of the account's equity before it."""

    held: Floats
    """The units held after the bar's fill."""
    traded: Floats
    """All units bought or sold."""
    gross: Floats
    trading_costs: Floats
    holding_costs: Floats
    """Of the units held since the previous close, rolls included."""

    @property
    def old(self) -> Floats:
        """The units held at the previous close."""
        return shift(self.held, 1, 0.0)

    @property
    def costs(self) -> Floats:
        """Both kinds."""
        return self.trading_costs + self.holding_costs

    @property
    def net(self) -> Floats:
        """The profit after costs."""
        return self.gross - self.costs


@dataclass(frozen=True, eq=False)
class Ledger:
    """One market of an account's `marks` and `targets`. Arrays have a value for each of its rows."""

    marks: Marks
    targets: Targets
    market: int
    """Its place in their lists."""
    positions: Floats

    @property
    def forecast(self) -> Forecast:
        """Its scores, prices and terms."""
        return self.marks.quotes.forecasts[self.market]

    @property
    def places(self) -> Ints:
        """Where its rows are among the account's dates."""
        return np.asarray(self.marks.quotes.places[self.market])

    # What was decided.

    @cached_property
    def position(self) -> pd.Series:
        """The fractional ideal decided at each close: a share of equity, or contracts in points mode."""
        return pd.Series(self.positions, self.forecast.dates, name="position", copy=False)

    @property
    def holdings(self) -> Floats:
        """The shares or contracts held once each row's order has filled."""
        return self.marks.holdings[self.market]

    @cached_property
    def holding(self) -> pd.Series:
        """The same by date."""
        return pd.Series(self.holdings, self.forecast.dates, name="holding", copy=False)

    @property
    def fraction(self) -> Floats:
        """The shares or contracts that the position came to when it, or the holding, last changed."""
        units = self.positions * self.units_per_position
        has_changed = np.diff(self.positions, prepend=np.nan) != 0
        has_changed |= np.diff(self.holdings, prepend=np.nan) != 0
        return np.nan_to_num(forward_fill(np.where(has_changed, units, np.nan)))

    @property
    def conviction(self) -> Floats:
        """From -1 to 1: the score, or with unit sizing the side, after the stop and the session."""
        return self.targets.sides[self.market].conviction

    @property
    def stop(self) -> pd.Series:
        """The level that the next close is tested against; NaN when there is none."""
        levels = np.where(self.positions != 0, self.targets.sides[self.market].stop, np.nan)
        return pd.Series(levels, self.forecast.dates, name="stop")

    @property
    def stopped(self) -> pd.Series:
        """Whether each close reached the stop."""
        return pd.Series(self.is_stopped, self.forecast.dates, name="stopped")

    @property
    def is_stopped(self) -> Flags:
        """The same as an array."""
        stopped = self.targets.sides[self.market].stopped
        return stopped if self.marks.ruin is None else stopped & (self.forecast.dates < self.marks.ruin)

    @property
    def band(self) -> Floats:
        """The no-trade band's half-width, as a share of a full position."""
        return np.asarray(PACES[self.targets.paces[self.market], 0])

    @property
    def may_trade(self) -> Flags:
        """False while it waits for the session or for the next rebalancing."""
        return self.targets.may_trade[self.market]

    @property
    def closeouts(self) -> pd.DatetimeIndex:
        """Dates with no bar on which its holding was ordered closed: its prices had stopped, or the money."""
        return self.marks.quotes.dates[self.closeout_places]

    @cached_property
    def closeout_places(self) -> Ints:
        """Where those are among the account's dates."""
        quotes, ruin = self.marks.quotes, self.marks.ruin
        is_open = quotes.is_fresh(self.market)
        if ruin is not None:
            is_open = is_open & (quotes.dates < ruin)
        ends = np.flatnonzero(is_open[:-1] & ~is_open[1:]) + 1
        last_rows = np.searchsorted(self.places, ends, "right") - 1
        return np.asarray(ends[self.holdings[last_rows] != 0])

    @property
    def last_row(self) -> int | None:
        """The row at whose close it was closed out for good."""
        place = self.marks.last_places[self.market]
        return None if place is None else int(np.searchsorted(self.places, place))

    # One unit, beside the account's equity at each close.

    @property
    def equity(self) -> Floats:
        """The whole account's."""
        return self.marks.equity[self.places]

    @property
    def unit_exposure(self) -> Floats:
        """The share of equity that one share or contract puts to work."""
        return self.forecast.unit_value / self.equity

    @property
    def unit_risk(self) -> Floats:
        """Its annual volatility, as a share of equity."""
        return self.forecast.unit_volatility / self.equity

    @property
    def units_per_position(self) -> Floats:
        """The units in a position of 1."""
        if self.forecast.instrument.in_points:
            return np.ones(len(self.positions))
        return self.equity / self.forecast.unit_value

    @property
    def earned(self) -> pd.Series:
        """The return that a position of 1 decided at each close goes on to earn; NaN until it has."""
        forecast = self.forecast
        earned = forecast.fills.earned(1)[forecast.rows]
        if forecast.instrument.in_points:
            earned = earned * forecast.value_per_point / self.equity
        return pd.Series(earned, forecast.dates, name="earned")

    # What it made.

    @property
    def money(self) -> BarProfit:
        """The holdings marked to market at every fill and close, in money."""
        return BarProfit(*self.marks.entries.of(self.marks.quotes.columns[self.market], self.places))

    @property
    def profit(self) -> BarProfit:
        """The same as returns."""
        money, equity = self.money, self.marks.equity_before[self.places]
        in_money = (money.gross, money.trading_costs, money.holding_costs)
        return BarProfit(money.held, money.traded, *(amounts / equity for amounts in in_money))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each stay on one side. One that is still open is marked at the last close.

        `gross`, `cost` and `net` are in money, and `size` is the largest holding.
        """
        return _in_words(self.trade_columns, self.marks.quotes)

    @cached_property
    def trade_columns(self) -> dict[str, NDArray[Any]]:
        """The same with dates as their places among the account's, and sides and reasons as numbers."""
        forecast, money = self.forecast, self.money
        last = len(money.held) - 1 if self.last_row is None else self.last_row
        held = money.held
        old = np.where(np.arange(len(held)) <= last, money.old, 0.0)
        fill_price = forecast.fill_price
        price = np.where(np.isnan(fill_price), forecast.close, fill_price)
        follows_closeout = np.zeros(len(held) + 1, bool)
        follows_closeout[self.places.searchsorted(self.closeout_places)] = True
        reopens = follows_closeout[:-1] & (money.traded > 0)
        closed = np.where((np.sign(held) != np.sign(old)) | reopens, np.abs(old), 0.0)
        opens = (held != 0) & ((old == 0) | (closed > 0))

        entries, closes = np.flatnonzero(opens), np.flatnonzero(closed)
        exits = np.append(closes, last)[: len(entries)]
        is_last = np.arange(len(entries)) >= len(closes)
        is_open = is_last & (self.last_row is None)

        # A bar's fill parts what belongs to the old trade from what belongs to the new.
        after_fill = np.nan_to_num(held * (forecast.close - price) * forecast.value_per_point)
        for_closing = money.trading_costs * closed / np.where(money.traded > 0, money.traded, 1.0)
        gross = _by_trade(opens, money.gross - after_fill, after_fill)
        cost = _by_trade(opens, for_closing + money.holding_costs, money.trading_costs - for_closing)

        by_stop = shift(self.is_stopped.astype(float), forecast.fills.wait) == 1
        applies = [
            is_open,
            is_last | reopens[exits],
            by_stop[exits],
            held[exits] != 0,
            np.ones(len(exits), bool),
        ]
        opening, closing, last_close = price, price, forecast.close[last]
        if rolls := forecast.rolls:  # Each is the price of the month that was traded then.
            opening, closing = (real[forecast.rows] for real in rolls.fill_prices(forecast.fills))
            last_close = rolls.close[forecast.rows][last]
        return {
            "entry_date": self.places[entries],
            "exit_date": self.places[exits],
            "side": (held[entries] > 0).astype(int),
            "size": np.maximum.reduceat(np.abs(held), entries),
            "entry_price": opening[entries],
            "exit_price": np.where(is_last, last_close, closing[exits]),
            "bars": exits - entries,
            "gross": gross,
            "cost": cost,
            "net": gross - cost,
            "exit_reason": np.argmax(applies, axis=0),
            "open": is_open,
        }


def trade_table(ledgers: Sequence[Ledger]) -> pd.DataFrame:
    """The `trades` of these markets of one account, in order of entry, with a `market` column first."""
    quotes = ledgers[0].marks.quotes
    by_market = []
    for ledger in ledgers:
        own = ledger.trade_columns
        by_market.append({"market": np.full(len(own["open"]), ledger.market), **own})
    return _in_words(end_to_end(by_market, order_by="entry_date"), quotes)


def _in_words(columns: Mapping[str, NDArray[Any]], quotes: Quotes) -> pd.DataFrame:
    """Trades with names and dates in place of their numbers."""
    table: dict[str, Any] = dict(columns)
    named = {"market": quotes.names, "side": ["short", "long"], "exit_reason": EXIT_REASONS}
    for column in named.keys() & columns.keys():
        table[column] = pd.array(named[column], "str").take(columns[column])
    for column in ("entry_date", "exit_date"):
        table[column] = quotes.dates[columns[column]]
    return pd.DataFrame(table)


def end_to_end(tables: Sequence[Mapping[str, NDArray[Any]]], order_by: str) -> dict[str, NDArray[Any]]:
    """Tables with the same columns, as one that is sorted by one of those. Ties keep their order."""
    order = np.argsort(np.concatenate([table[order_by] for table in tables]), kind="stable")
    return {column: np.concatenate([table[column] for table in tables])[order] for column in tables[0]}


def _by_trade(opens: Flags, of_old: Floats, of_new: Floats) -> Floats:
    """Each trade's sum of the bars' amounts. What is paid on a bar that ends flat goes to the one before."""
    new_trade = np.maximum(np.cumsum(opens), 1)
    old_trade = np.append(1, new_trade[:-1])
    count = int(opens.sum()) + 1
    sums = np.bincount(old_trade, of_old, count) + np.bincount(new_trade, of_new, count)
    return np.asarray(sums[1:count], np.float64)
