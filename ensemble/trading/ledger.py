"""One market's part of the account: what it held, and what that earned and cost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.trading.fills import forward_fill, shift
from ensemble.trading.forecast import Forecast
from ensemble.trading.money import years_elapsed
from ensemble.trading.target_side import TargetSide


@dataclass(frozen=True, eq=False)
class BarProfit:
    """Each bar's profit, split at its fill between the old holding and the new one, as shares of capital."""

    old: Floats
    """The units held at the previous close."""
    held: Floats
    """The units held after the bar's fill."""
    price: Floats
    """The price of that fill."""
    before: Floats
    """What the old holding made from the previous close to the fill."""
    after: Floats
    """What the new holding made from the fill to the close."""
    closed: Floats
    """The units traded to end the old holding's trade."""
    traded: Floats
    """All units bought or sold."""
    rate: Floats
    """The cost of each unit traded."""
    carrying: Floats
    """The cost of holding the old units since the previous close, rolls included."""

    @property
    def gross(self) -> Floats:
        """The profit before costs."""
        return self.before + self.after

    @property
    def costs(self) -> Floats:
        """All costs."""
        return self.traded * self.rate + self.carrying

    @property
    def net(self) -> Floats:
        """The profit after costs."""
        return self.gross - self.costs


@dataclass(frozen=True, eq=False)
class Ledger:
    """Every series and array is on the market's out-of-sample rows."""

    forecast: Forecast
    side: TargetSide
    """What the scores and the stop asked for."""
    position: pd.Series
    """The fractional ideal decided at each close: a share of capital, or contracts in points mode."""
    holding: pd.Series
    """The shares or contracts held once each row's order has filled."""
    fraction: Floats
    """The shares or contracts that the position was counted as, before rounding."""
    band: Floats
    """The no-trade band's half-width, as a share of a full position."""
    may_trade: Flags
    """False while it waits for the session or for the next rebalancing."""
    closeouts: pd.DatetimeIndex
    """Dates with no bar on which its holding was ordered closed: its prices had ended, or the money had."""
    last_row: int | None = None
    """The row at whose close it was closed out for good."""
    delay: int = 0
    """Extra bars that each order waits."""

    @property
    def conviction(self) -> Floats:
        """From -1 to 1: the score, or with unit sizing the side, after the stop and the session."""
        return self.side.conviction

    @property
    def stop(self) -> pd.Series:
        """The level that the next close is tested against; NaN when there is none."""
        return pd.Series(self.side.stop, self.forecast.dates, name="stop").where(self.position != 0)

    @property
    def stopped(self) -> pd.Series:
        """Whether each close reached the stop."""
        return pd.Series(self.side.stopped, self.forecast.dates, name="stopped")

    @property
    def unit_exposure(self) -> Floats:
        """The share of capital that one share or contract puts to work."""
        return self.forecast.unit_exposure

    @property
    def earned(self) -> pd.Series:
        """The return that a position of 1 decided at each close goes on to earn; NaN until it has."""
        forecast = self.forecast
        earned = forecast.fills.earned(1)[forecast.rows] * (forecast.worth if forecast.in_points else 1.0)
        return pd.Series(earned, forecast.dates, name="earned")

    @cached_property
    def profit(self) -> BarProfit:
        """The holdings marked to market at every fill and close."""
        forecast, close, worth = self.forecast, self.forecast.close, self.forecast.worth
        quoted = forecast.fills.price[forecast.rows]
        price = np.where(np.isnan(quoted), close, quoted)
        is_trading = np.arange(len(close)) <= self._final_row
        held = self._filled(has_price=~np.isnan(quoted))
        old, held = shift(held, 1, 0.0) * is_trading, held * is_trading
        has_turned = (np.sign(held) != np.sign(old)) | (self._reopens & is_trading)
        traded, rate = self._traded(old, held, price)

        # A share is paid for, so the exchange rate moves its whole value. A future's moves only its profit.
        cost_basis = shift(close) * (worth if forecast.is_future else shift(worth))
        long, short = (shift(yearly[forecast.rows]) for yearly in forecast.costs.yearly())
        carrying = np.abs(old) * np.where(old > 0, long, short) * years_elapsed(forecast.dates)
        return BarProfit(
            old=old,
            held=held,
            price=price,
            before=np.nan_to_num(old * (price * worth - cost_basis)),
            after=np.nan_to_num(held * (close - price) * worth),
            closed=np.where(has_turned, np.abs(old), 0.0),
            traded=traded * is_trading,
            rate=rate,
            carrying=np.nan_to_num(carrying * worth),
        )

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each stay on one side. One that is still open is marked at the last close.

        `gross`, `cost` and `net` are in money, and `size` is the largest holding.
        """
        forecast, profit = self.forecast, self.profit
        last = self._final_row
        opens = (profit.held != 0) & ((profit.old == 0) | (profit.closed > 0))
        entries, closes = np.flatnonzero(opens), np.flatnonzero(profit.closed)
        is_last = np.arange(len(entries)) >= len(closes)
        is_open = is_last & (self.last_row is None)
        exits = np.append(closes, last)[: len(entries)]
        # Trades are numbered from 1. What is paid on a bar that ends flat belongs to the trade before.
        new_trade = np.maximum(np.cumsum(opens), 1)
        old_trade = np.append(1, new_trade[:-1])

        def money(of_old: Floats, of_new: Floats) -> Floats:
            count = len(entries) + 1
            shares = np.bincount(old_trade, of_old, count) + np.bincount(new_trade, of_new, count)
            return np.asarray(shares[1:count] * forecast.execution.capital, np.float64)

        gross = money(profit.before, profit.after)
        cost = money(
            profit.closed * profit.rate + profit.carrying, (profit.traded - profit.closed) * profit.rate
        )
        by_stop = shift(self.stopped.to_numpy(np.float64), forecast.fills.wait) == 1
        reasons = {
            "open": is_open,
            "closed out": is_last | self._reopens[exits],
            "stop": by_stop[exits],
            "reversal": profit.held[exits] != 0,
        }
        return pd.DataFrame(
            {
                "entry_date": forecast.dates[entries],
                "exit_date": forecast.dates[exits],
                "side": np.where(profit.held[entries] > 0, "long", "short"),
                "size": np.maximum.reduceat(np.abs(profit.held), entries),
                "entry_price": profit.price[entries],
                "exit_price": np.where(is_last, forecast.close[last], profit.price[exits]),
                "bars": exits - entries,
                "gross": gross,
                "cost": cost,
                "net": gross - cost,
                "exit_reason": np.select(list(reasons.values()), list(reasons), "signal"),
                "open": is_open,
            }
        )

    def ruined(self, ruin: pd.Timestamp) -> "Ledger":
        """With everything sold at the last close on or before the account's ruin."""
        dates = self.forecast.dates
        is_before, last_row = np.asarray(dates < ruin), max(int(dates.searchsorted(ruin, "right")) - 1, 0)
        closeouts = self.closeouts[self.closeouts < ruin]
        was_closed = len(closeouts) > 0 and closeouts[-1] > dates[last_row]
        if dates[last_row] < ruin and self.holding.iloc[last_row] and not was_closed:
            closeouts = pd.DatetimeIndex([*closeouts, ruin], name="date")
        return replace(
            self,
            side=self.side._replace(stopped=self.side.stopped & is_before),
            position=self.position.where(is_before, 0.0),
            holding=self.holding.where(is_before, 0.0),
            fraction=np.where(is_before, self.fraction, 0.0),
            closeouts=closeouts,
            last_row=last_row,
        )

    @property
    def _final_row(self) -> int:
        return len(self.holding) - 1 if self.last_row is None else self.last_row

    def _filled(self, has_price: Flags) -> Floats:
        """The units held after each bar's fill. On a bar with no price, the order waits for the next."""
        wait = self.forecast.fills.wait
        ordered = shift(self.holding.to_numpy(), wait + self.delay, 0.0)
        if wait:
            ordered[self._reopens] = 0.0
        return np.nan_to_num(forward_fill(np.where(has_price, ordered, np.nan)))

    def _traded(self, old: Floats, held: Floats, price: Floats) -> tuple[Floats, Floats]:
        """The units traded on each bar, and the mean cost of each.

        A closeout fills together with the last order before it, and both are paid for.
        """
        forecast, holding = self.forecast, self.holding.to_numpy()
        last_ordered = shift(holding, 1, 0.0)
        through_flat = np.abs(last_ordered - old) + np.abs(last_ordered) + np.abs(held)
        traded, rate = np.where(self._reopens, through_flat, np.abs(held - old)), forecast.trading_cost(price)
        if (last := self.last_row) is not None:
            at_last_close = abs(holding[last] - held[last]) + abs(holding[last])
            paid = traded[last] * rate[last] + at_last_close * forecast.trading_cost(forecast.close)[last]
            traded[last] += at_last_close
            rate[last] = paid / traded[last] if traded[last] else 0.0
        return traded, rate

    @cached_property
    def _reopens(self) -> Flags:
        """The first bar after each closeout, on which its order fills."""
        return np.isin(np.arange(len(self.holding)), self.forecast.dates.searchsorted(self.closeouts))
