"""From fractions to whole lots. Shares round down, and contracts are chosen together."""

from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats
from ensemble.core.jit import jit
from ensemble.trading.fills import forward_fill
from ensemble.trading.sizing import RISK_SHRINKAGE, Positions, shrunk
from ensemble.trading.volatility import is_frozen

# A lot with less than this share of the target volatility is simply rounded.
FINE = 0.01
# A trade must lower the tracking variance by this many times its cost times the target volatility, which
# repays it in about a month, and by a share of the lot's own variance, so that it is not undone tomorrow.
COST_AVERSION, INERTIA, MOST_RELUCTANCE = 20.0, 0.1, 0.5
LOT_DECIMALS = 9
SLACK = 1e-9
# Dividing by a fractional lot leaves a count this far from whole, at most.
WHOLE = 1e-5


def whole_lots(positions: Positions, scale: float = 1.0, published: bool = True) -> list[Floats]:
    """Each market's holding on its rows, in units, for `scale` times the study's capital."""
    grid = positions.grid
    forecasts, execution = grid.forecasts, grid.forecasts[0].execution
    lot = np.array([forecast.execution.lot or 1.0 for forecast in forecasts])
    is_contract = np.array([forecast.is_contract for forecast in forecasts])
    wanted = positions.units * scale / lot

    standing = np.full(wanted.shape, np.nan)
    if published:
        standing = grid.own((forecast.standing("holding") for forecast in forecasts), np.nan) / lot
        standing = np.where(np.abs(standing - np.round(standing)) < WHOLE, np.round(standing), standing)
    # Shares round down, so that they never cost more than was allotted. A holding changes only when the
    # fraction does, so one that was published and then rescaled for a dividend causes no order.
    rounded = np.trunc(wanted + np.sign(wanted) * np.where(is_contract, 0.5, SLACK))
    has_changed = np.diff(wanted, axis=0, prepend=np.nan) != 0
    decided = np.where(np.isnan(standing), np.where(has_changed, rounded, np.nan), standing)
    lots = np.column_stack([forward_fill(column) for column in decided.T])

    if is_contract.any():
        is_moving = grid.own(~is_frozen(forecast.changes) for forecast in forecasts) > 0
        is_free = is_contract & np.isnan(standing) & grid.is_open
        is_free &= has_changed | (positions.may_trade & is_moving)
        exposure = positions.exposure * lot / scale
        max_weights = np.array([execution.weight_limit(forecast.market.name) for forecast in forecasts])
        cost = grid.latest(forecast.trading_cost(forecast.close) for forecast in forecasts)
        choice = _Choice(
            wanted=wanted,
            rounded=np.where(is_contract, decided, lots),
            most=np.floor(max_weights / np.maximum(exposure, SLACK) + SLACK),
            risk=grid.latest(forecast.unit_risk for forecast in forecasts) * lot / scale,
            cost=cost * lot / scale,
            exposure=exposure,
            is_free=is_free,
            is_given=~is_contract | ~np.isnan(standing) | ~grid.is_live,
        )
        correlations = shrunk(grid.correlations, RISK_SHRINKAGE)
        limits = (execution.max_exposure, execution.target_volatility)
        lots = _choose_together(choice, correlations, grid.renew_every, grid.late, *limits)
    return grid.split(np.round(lots * lot, LOT_DECIMALS) + 0.0)


class _Choice(NamedTuple):
    """Tables in lots. `risk`, `cost` and `exposure` are one lot's, as shares of capital."""

    wanted: Floats
    rounded: Floats
    """NaN where a contract's fraction has not changed, so that its holding stays."""
    most: Floats
    risk: Floats
    cost: Floats
    exposure: Floats
    is_free: Flags
    is_given: Flags


@jit()
def _choose_together(
    choice: _Choice, correlations: Floats, renew_every: int, late: Flags, cap: float, target: float
) -> Floats:
    """Add or remove one lot at a time, whichever most lowers tracking error plus cost (after Robert Carver).

    A market is held only on the side of its own position. Late markets choose second, as in sizing.
    """
    dates, markets = choice.wanted.shape
    lots, held = np.zeros((dates, markets)), np.zeros(markets)
    wanted, risk, exposure = np.zeros(markets), np.zeros(markets), np.zeros(markets)
    pull, is_coarse = np.zeros(markets), np.zeros(markets, np.bool_)
    for step in range(2 * dates):
        t, turn = step // 2, step % 2 == 1
        room, used, asked = cap, 0.0, 0.0
        for k in range(markets):
            is_free = late[k] == turn and choice.is_free[t, k]
            if late[k] == turn:
                wanted[k], risk[k], exposure[k] = (
                    choice.wanted[t, k],
                    choice.risk[t, k],
                    choice.exposure[t, k],
                )
            is_coarse[k] = is_free and risk[k] > FINE * target and wanted[k] != 0
            is_rounded = (is_free and not is_coarse[k]) or (late[k] == turn and choice.is_given[t, k])
            if is_rounded and not np.isnan(choice.rounded[t, k]):
                held[k] = choice.rounded[t, k]
            if is_free:
                side = np.sign(wanted[k])
                held[k] = side * min(max(side * held[k], 0.0), choice.most[t, k])
                used, asked = used + abs(held[k]) * exposure[k], asked + abs(wanted[k]) * exposure[k]
            else:
                room -= abs(held[k]) * exposure[k]

        # Past the cap, start again from below it.
        is_over, any_coarse = used > max(room, 0.0) + SLACK, False
        granted = min(max(room, 0.0) / asked, 1.0) if is_over else 1.0
        for k in range(markets):
            if late[k] == turn and choice.is_free[t, k]:
                if is_over:
                    held[k] = np.sign(wanted[k]) * np.floor(abs(wanted[k]) * granted)
                room -= abs(held[k]) * exposure[k]
            any_coarse = any_coarse or is_coarse[k]

        correlation = correlations[t // renew_every]
        for k in range(markets):
            pull[k] = 0.0  # The covariance of this market with the tracking error.
            for other in range(markets if is_coarse[k] else 0):
                pull[k] += correlation[k, other] * (held[other] - wanted[other]) * risk[other]
        while any_coarse:
            best, best_change, best_gain = -1, 0.0, 0.0
            for k in range(markets):
                change = -np.sign(pull[k])
                growth = change * np.sign(wanted[k])
                size = abs(held[k]) + growth
                if not is_coarse[k] or size < 0 or size > choice.most[t, k]:
                    continue
                reluctance = INERTIA + COST_AVERSION * target * choice.cost[t, k] / risk[k] ** 2
                gain = 2 * abs(pull[k]) * risk[k] - (1 + min(reluctance, MOST_RELUCTANCE)) * risk[k] ** 2
                if gain > best_gain and (growth < 0 or exposure[k] <= room + SLACK):
                    best, best_change, best_gain = k, change, gain
            if best < 0:
                break
            held[best] += best_change
            room -= best_change * np.sign(wanted[best]) * exposure[best]
            for k in range(markets):
                pull[k] += correlation[best, k] * best_change * risk[best]
        for k in range(markets):
            lots[t, k] = held[k]
    return lots
