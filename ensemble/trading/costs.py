"""What trading and holding a position of 1 cost, as a return."""

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.data.bar_size import TRADING_DAYS
from ensemble.trading.execution import DEFAULT_COST_BPS, DEFAULT_COST_OF_MOVE
from ensemble.trading.forecast import Forecast

BASIS_POINT = 1e-4


def trading_rate(calls: Forecast, price: Floats) -> Floats:
    """The cost of buying or selling one unit at each row's fill price."""
    costs = calls.execution
    per_contract = (costs.cost_per_contract or 0.0) / calls.point_value
    if not calls.in_points:
        commission = (costs.cost_bps or 0.0) if costs.has_trading_cost else DEFAULT_COST_BPS
        return (commission + (costs.slippage_bps or 0.0)) * BASIS_POINT + per_contract / price
    points = np.full(len(price), (costs.cost_points or 0.0) + (costs.slippage_points or 0.0) + per_contract)
    if not costs.has_trading_cost:
        daily_move = calls.volatility[calls.rows] * np.sqrt(calls.bars_per_year / TRADING_DAYS)
        points += DEFAULT_COST_OF_MOVE * np.nan_to_num(daily_move)
    return np.asarray(points * calls.worth)


def holding_costs(calls: Forecast, held: Floats) -> Floats:
    """The cost of carrying each of these positions from one close to the next bar."""
    costs = calls.execution
    if calls.in_points:
        yearly = np.abs(held) * (costs.holding_points or 0.0) * calls.worth
    else:
        borrowed = np.maximum(-held, 0.0) * (costs.borrow_bps or 0.0)
        yearly = (np.abs(held) * (costs.holding_bps or 0.0) + borrowed) * BASIS_POINT
    return yearly / calls.bars_per_year
