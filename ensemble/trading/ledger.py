"""One market's positions, and what they earned and cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.trading.bar_profit import BarProfit, legs_of
from ensemble.trading.equity import stakes
from ensemble.trading.fills import Fills, shift
from ensemble.trading.forecast import Forecast
from ensemble.trading.sizing import plain_positions, stance_of, targeted_positions
from ensemble.trading.target_side import TargetSide
from ensemble.trading.trades import list_trades


@dataclass(frozen=True, eq=False)
class Ledger:
    """Every series is on the market's out-of-sample dates."""

    calls: Forecast
    position: pd.Series
    """Decided at each close, after stops: a share of equity, or contracts in points mode."""
    stop: pd.Series
    """The level that the next close is tested against; NaN when there is none."""
    stopped: pd.Series
    """Whether this close reached the stop."""
    returns: pd.DataFrame
    """`net`, `gross` and `benchmark`: simple returns, marked to market at each close."""
    earned: pd.Series
    """The return that a position of 1 decided at each close goes on to earn; NaN until it has."""
    legs: BarProfit
    stake: Floats
    """The share of starting capital that each bar's return is made on."""

    @property
    def turnover(self) -> pd.Series:
        """Units bought or sold on each bar."""
        return pd.Series(self.legs.turnover, self.position.index, name="turnover")

    @property
    def costs(self) -> pd.Series:
        """Trading and holding costs on each bar, as a return."""
        return pd.Series(self.legs.costs, self.position.index, name="costs")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row a trade. `gross`, `cost` and `net` are in money, and `size` is its largest position."""
        execution = self.calls.execution
        stopped = shift(self.stopped.to_numpy(np.float64), int(execution.fill != "same_close")) == 1
        return list_trades(self.calls, self.legs, stopped, self.stake * execution.capital)


def trade_alone(calls: Forecast) -> Ledger:
    stance = stance_of(calls)
    if calls.execution.sizing == "volatility":
        return mark_to_market(calls, stance, targeted_positions([calls], [stance.conviction])[0])
    return mark_to_market(calls, stance, plain_positions(calls, stance.conviction))


def mark_to_market(calls: Forecast, stance: TargetSide, position: Floats) -> Ledger:
    """The ledger of given positions. The benchmark buys one unit at the first fill, free of cost."""
    fills, dates = Fills.of(calls.market, calls.execution.fill), calls.dates
    legs = legs_of(calls, fills, position)
    net = legs.gross - legs.costs
    returns = np.column_stack([net, legs.gross, legs_of(calls, fills, np.ones(len(position))).gross])
    if not calls.in_points:
        returns = np.maximum(returns, -1.0)
    return Ledger(
        calls=calls,
        position=pd.Series(position, dates, name="position"),
        stop=pd.Series(np.where(position != 0, stance.stop, np.nan), dates, name="stop"),
        stopped=pd.Series(stance.stopped, dates, name="stopped"),
        returns=pd.DataFrame(returns, dates, ["net", "gross", "benchmark"]),
        earned=pd.Series(fills.earned(1)[calls.rows] * calls.worth, dates, name="earned"),
        legs=legs,
        stake=stakes(net, compound=not calls.in_points),
    )
