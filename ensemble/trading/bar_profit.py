"""Each bar's return, split at its fill between the old holding and the new one."""

from dataclasses import dataclass

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.trading.costs import CostModel
from ensemble.trading.fills import Fills, change, forward_fill, shift
from ensemble.trading.forecast import Forecast


@dataclass(frozen=True, eq=False)
class BarProfit:
    """Returns and costs are shares of the equity at the previous close; in points mode, of capital."""

    held: Floats
    """The position after the bar's fill."""
    price: Floats
    """The price of that fill."""
    before: Floats
    """What the old holding made from the previous close to the fill."""
    after: Floats
    """What the new holding made from the fill to the close."""
    rate: Floats
    """The cost of each unit traded."""
    holding: Floats
    """The cost of carrying the old holding."""

    @property
    def turnover(self) -> Floats:
        return np.abs(np.diff(self.held, prepend=0.0))

    @property
    def gross(self) -> Floats:
        return self.before + self.after

    @property
    def costs(self) -> Floats:
        return self.turnover * self.rate + self.holding


def legs_of(calls: Forecast, fills: Fills, position: Floats) -> BarProfit:
    quoted, mode = fills.price[calls.rows], calls.market.prices
    # On a bar with no price nothing can fill, and the order waits for the next.
    blank = np.isnan(quoted)
    held = np.nan_to_num(forward_fill(np.where(blank, np.nan, shift(position, fills.wait, 0.0))))
    price = np.where(blank, calls.close, quoted)
    old = shift(held, 1, 0.0)
    to_close = np.nan_to_num(change(price, calls.close, mode)) * calls.worth
    to_fill = np.nan_to_num(change(shift(calls.close), price, mode)) * calls.worth
    if calls.in_points:
        before, after = old * to_fill, held * to_close
    else:
        # The shares bought at one fill are held to the next, so their weight has drifted by the close.
        equity = 1 + held * to_close
        weight = np.divide(held * (1 + to_close), equity, out=np.zeros(len(held)), where=equity > 0)
        before = shift(weight, 1, 0.0) * to_fill
        after = np.maximum(1 + before, 0.0) * held * to_close
    return BarProfit(
        held, price, before, after, np.nan_to_num(trading_rate(calls, price)), holding_costs(calls, old)
    )


def trading_rate(calls: Forecast, price: Floats) -> Floats:
    model = CostModel(calls.market, calls.execution, calls.bars_per_year)
    prices = model.close.copy()
    prices[calls.rows] = price
    return model.trading(prices)[calls.rows] * (calls.worth if calls.in_points else 1 / price)


def holding_costs(calls: Forecast, held: Floats) -> Floats:
    long, short = CostModel(calls.market, calls.execution, calls.bars_per_year).yearly()
    yearly = np.abs(held) * np.where(held > 0, long[calls.rows], short[calls.rows])
    worth = calls.worth if calls.in_points else 1 / calls.close
    return np.nan_to_num(yearly * worth / calls.bars_per_year)
