"""One market's part of the account: what it held, and what that earned and cost."""

from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, forward_fill, shift
from ensemble.trading.money import years_elapsed
from ensemble.trading.sizing import Positions


class Ledger:
    """The column `market` of the account's `sizing` and `holdings`, on that market's out-of-sample rows.

    At a `ruin`, everything is sold at the last close on or before it. Each order waits `delay` extra bars.
    """

    def __init__(
        self, sizing: Positions, holdings: Floats, market: int, ruin: pd.Timestamp | None, delay: int
    ) -> None:
        grid, side = sizing.grid, sizing.sides[market]
        self.forecast, self.delay = grid.forecasts[market], delay
        dates, rows = self.forecast.dates, grid.is_open[:, market]
        holding = holdings[rows, market]
        left = grid.dates[np.diff(grid.is_live[:, market].astype(np.int8), prepend=0) < 0]
        self.closeouts = left[holding[dates.searchsorted(left) - 1] != 0]
        """Dates with no bar on which its holding was ordered closed: its prices had ended, or the money."""
        self.last_row = len(dates) - 1 if (left > dates[-1]).any() else None
        """The row at whose close it was closed out for good."""
        is_solvent = np.ones(len(dates), bool)
        if ruin is not None:
            is_solvent, self.closeouts = np.asarray(dates < ruin), self.closeouts[self.closeouts < ruin]
            self.last_row = last = max(int(dates.searchsorted(ruin, "right")) - 1, 0)
            if dates[last] < ruin and holding[last] and not (self.closeouts > dates[last]).any():
                self.closeouts = pd.DatetimeIndex([*self.closeouts, ruin], name="date")

        position = np.where(is_solvent, sizing.position[rows, market], 0.0)
        self.position = pd.Series(position, dates, name="position")
        """The fractional ideal decided at each close: a share of capital, or contracts in points mode."""
        self.holding = pd.Series(np.where(is_solvent, holding, 0.0), dates, name="holding")
        """The shares or contracts held once each row's order has filled."""
        self.fraction = np.where(is_solvent, sizing.units[rows, market], 0.0)
        """The shares or contracts that the position was counted as, before rounding."""
        self.conviction = side.conviction
        """From -1 to 1: the score, or with unit sizing the side, after the stop and the session."""
        self.stop = pd.Series(np.where(position != 0, side.stop, np.nan), dates, name="stop")
        """The level that the next close is tested against; NaN when there is none."""
        self.stopped = pd.Series(side.stopped & is_solvent, dates, name="stopped")
        """Whether each close reached the stop."""
        self.band = sizing.paces[market][:, 0]
        """The no-trade band's half-width, as a share of a full position."""
        self.may_trade = sizing.may_trade[rows, market]
        """False while it waits for the session or for the next rebalancing."""
        self.unit_exposure = self.forecast.unit_exposure
        """The share of capital that one share or contract puts to work."""

    @property
    def earned(self) -> pd.Series:
        """The return that a position of 1 decided at each close goes on to earn; NaN until it has."""
        forecast = self.forecast
        earned = forecast.fills.earned(1)[forecast.rows] * (forecast.worth if forecast.in_points else 1.0)
        return pd.Series(earned, forecast.dates, name="earned")

    @cached_property
    def profit(self) -> "BarProfit":
        """The holdings marked to market at every fill and close."""
        return BarProfit(self)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row for each stay on one side. One that is still open is marked at the last close.

        `gross`, `cost` and `net` are in money, and `size` is the largest holding.
        """
        forecast, profit = self.forecast, self.profit
        last = len(self.holding) - 1 if self.last_row is None else self.last_row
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
            "closed out": is_last | profit.reopens[exits],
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


class BarProfit:
    """Each bar's profit, split at its fill between the old holding and the new one, as shares of capital.

    gross = (old * (fill - previous close) + held * (close - fill)) * worth
    costs = traded * rate + carrying
    """

    def __init__(self, ledger: Ledger) -> None:
        forecast, holding, last = ledger.forecast, ledger.holding.to_numpy(), ledger.last_row
        close, worth, quoted = forecast.close, forecast.worth, forecast.fills.price[forecast.rows]
        is_trading = np.arange(len(close)) <= (len(close) if last is None else last)
        self.reopens = np.isin(np.arange(len(close)), forecast.dates.searchsorted(ledger.closeouts))
        """The first bar after each closeout, on which its order fills."""
        ordered = shift(holding, forecast.fills.wait + ledger.delay, 0.0)
        if forecast.fills.wait:
            ordered[self.reopens] = 0.0
        # On a bar with no price, the order waits for the next.
        filled = np.nan_to_num(forward_fill(np.where(np.isnan(quoted), np.nan, ordered)))
        self.old = old = shift(filled, 1, 0.0) * is_trading
        """The units held at the previous close."""
        self.held = held = filled * is_trading
        """The units held after the bar's fill."""
        self.price = price = np.where(np.isnan(quoted), close, quoted)
        """The price of that fill."""

        # A share is paid for, so the exchange rate moves its whole value. A future's moves only its profit.
        cost_basis = shift(close) * (worth if forecast.is_future else shift(worth))
        self.before = np.nan_to_num(old * (price * worth - cost_basis))
        """What the old holding made from the previous close to the fill."""
        self.after = np.nan_to_num(held * (close - price) * worth)
        """What the new holding made from the fill to the close."""
        self.closed = np.where((np.sign(held) != np.sign(old)) | self.reopens, np.abs(old), 0.0)
        """The units traded to end the old holding's trade."""

        # A closeout fills together with the last order before it, and both are paid for.
        last_ordered = shift(holding, 1, 0.0)
        through_flat = np.abs(last_ordered - old) + np.abs(last_ordered) + np.abs(held)
        self.traded = traded = np.where(self.reopens, through_flat, np.abs(held - old)) * is_trading
        """All units bought or sold."""
        self.rate = rate = forecast.trading_cost(price)
        """The mean cost of each unit traded."""
        if last is not None:
            at_last_close = abs(holding[last] - held[last]) + abs(holding[last])
            paid = traded[last] * rate[last] + at_last_close * forecast.trading_cost(close)[last]
            traded[last] += at_last_close
            rate[last] = paid / traded[last] if traded[last] else 0.0
        long, short = (shift(yearly[forecast.rows]) for yearly in forecast.costs.yearly())
        carrying = np.abs(old) * np.where(old > 0, long, short) * years_elapsed(forecast.dates)
        self.carrying = np.nan_to_num(carrying * worth)
        """The cost of holding the old units since the previous close, rolls included."""
        self.gross, self.costs = self.before + self.after, traded * rate + self.carrying
        self.net = self.gross - self.costs
