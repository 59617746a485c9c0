"""From fractions to whole lots. Shares round down, and contracts are chosen together."""

from math import isnan

import numpy as np

from ensemble.core.arrays import Floats, Records, forward_fill, records
from ensemble.core.jit import jit
from ensemble.trading.sizing import Positions

# A lot with less than this share of the target volatility is simply rounded.
FINE = 0.01
# A trade must lower the tracking variance by this many times its cost times the target volatility, which
# repays it in about a month, and by a share of the lot's own variance, so that it is not undone tomorrow.
COST_AVERSION, INERTIA, MOST_RELUCTANCE = 20.0, 0.1, 0.5
LOT_DECIMALS = 9
SLACK = 1e-9
# Dividing by a fractional lot leaves a count this far from whole, at most.
WHOLE = 1e-5


def whole_lots(positions: Positions, scale: float = 1.0, published: bool = True) -> Floats:
    """(dates, markets): the holdings, in units, for `scale` times the study's capital.

    Contracts are chosen to minimise `e' C e + cost`, where `e` is each market's holding less its ideal, times
    the risk of a lot, and `C` the correlations. Published holdings stand, unless `published` is false.
    """
    grid = positions.grid
    forecasts = grid.forecasts
    lot = np.array([forecast.lot for forecast in forecasts])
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

    if is_contract.any():
        is_due = has_changed | (positions.may_trade & ~grid.is_frozen)
        exposure = positions.exposure * lot / scale
        # In lots, by date and market. `risk`, `cost` and `exposure` are one lot's, as shares of capital.
        # `decided` is published or rounded alone, and NaN where the holding stays as it is.
        choices = records(
            wanted=wanted,
            decided=decided,
            most=np.floor(grid.max_weights / np.maximum(exposure, SLACK) + SLACK),
            risk=grid.latest(forecast.unit_risk for forecast in forecasts) * lot / scale,
            cost=grid.latest(forecast.trading_cost(forecast.close) for forecast in forecasts) * lot / scale,
            exposure=exposure,
            may_order=np.isnan(standing) & grid.is_open & is_due,
        )
        zeros, no = np.zeros(len(lot)), np.zeros(len(lot), bool)
        # The latest figures of each market. `pull` is its covariance with the tracking error, for a risk
        # of 1. A free market is a contract that may be ordered now; a coarse one is too large to round alone.
        figures = dict.fromkeys(("held", "wanted", "risk", "exposure", "pull"), zeros)
        markets = records(late=grid.late, is_contract=is_contract, is_free=no, is_coarse=no, **figures)
        lots, execution = np.zeros(wanted.shape), grid.execution
        limits = execution.max_exposure, execution.target_volatility
        _choose_together(choices, markets, grid.risk_correlations, grid.renew_every, *limits, lots)
    else:
        lots = np.column_stack([forward_fill(column) for column in decided.T])
    return np.asarray(np.round(lots * lot, LOT_DECIMALS) + 0.0)


@jit()
def _choose_together(
    choices: Records,
    markets: Records,
    correlations: Floats,
    renew_every: int,
    cap: float,
    target_volatility: float,
    lots: Floats,
) -> None:
    """Fill `lots`. Late markets choose second, as in sizing."""
    for step in range(2 * len(lots)):
        t, is_late_turn = step // 2, step % 2 == 1
        today = choices[t]
        _start(today, markets, is_late_turn, target_volatility)
        room = _fit_under_cap(markets, cap)
        if room < -SLACK:
            _trim_shares(today, markets, is_late_turn, -room)
        _improve(today, markets, correlations[t // renew_every], target_volatility, room)
        for k in range(len(markets)):
            lots[t, k] = markets[k].held


@jit(inline="always")
def _start(today: Records, markets: Records, is_late_turn: bool, target_volatility: float) -> None:
    """Coarse contracts start from what is held, as far as their side and cap allow. The rest are decided."""
    for k in range(len(markets)):
        choice, market = today[k], markets[k]
        market.is_free = market.is_coarse = False
        if market.late != is_late_turn:
            continue
        market.wanted, market.risk, market.exposure = choice.wanted, choice.risk, choice.exposure
        market.is_free = market.is_contract & choice.may_order
        market.is_coarse = market.is_free & (market.risk > FINE * target_volatility) & (market.wanted != 0)
        if not (market.is_coarse | isnan(choice.decided)):
            market.held = choice.decided
        if market.is_free:
            side = np.sign(market.wanted)
            market.held = side * min(max(side * market.held, 0.0), choice.most)


@jit(inline="always")
def _fit_under_cap(markets: Records, cap: float) -> float:
    """Past the cap, the free contracts start again from below it. Returns the exposure that is left."""
    room, used, asked = cap, 0.0, 0.0
    for market in markets:
        if market.is_free:
            used += abs(market.held) * market.exposure
            asked += abs(market.wanted) * market.exposure
        else:
            room -= abs(market.held) * market.exposure
    if used <= max(room, 0.0) + SLACK:
        return room - used
    granted = min(max(room, 0.0) / asked, 1.0)
    for market in markets:
        if market.is_free:
            market.held = np.trunc(market.wanted * granted)
            room -= abs(market.held) * market.exposure
    return room


@jit(inline="always")
def _trim_shares(today: Records, markets: Records, is_late_turn: bool, excess: float) -> None:
    """Contracts that were rounded up and cannot trade now may take room that sizing gave to shares."""
    for k in range(len(markets)):
        market = markets[k]
        if (excess > 0) & (market.late == is_late_turn) & today[k].may_order & (market.held != 0):
            sold = min(np.ceil(excess / market.exposure), abs(market.held))
            market.held -= np.sign(market.held) * sold
            excess -= sold * market.exposure


@jit(inline="always")
def _improve(
    today: Records, markets: Records, correlation: Floats, target_volatility: float, room: float
) -> None:
    """Trade one lot at a time, whichever most lowers tracking error plus cost (after Robert Carver)."""
    count = len(markets)
    for k in range(count):
        pull = 0.0
        for j in range(count if markets[k].is_coarse else 0):
            other = markets[j]
            pull += correlation[k, j] * (other.held - other.wanted) * other.risk
        markets[k].pull = pull
    while True:
        best = _best_trade(today, markets, target_volatility, room)
        if best < 0:
            return
        traded = markets[best]
        change = -np.sign(traded.pull)
        traded.held += change
        room -= change * np.sign(traded.wanted) * traded.exposure
        for k in range(count):
            markets[k].pull += correlation[best, k] * change * traded.risk


@jit(inline="always")
def _best_trade(today: Records, markets: Records, target_volatility: float, room: float) -> int:
    """The market where one lot against the pull gains most, or -1. Each stays on its own position's side."""
    best, best_gain = -1, 0.0
    for k in range(len(markets)):
        choice, market = today[k], markets[k]
        if not market.is_coarse:
            continue
        growth = -np.sign(market.pull) * np.sign(market.wanted)
        size = abs(market.held) + growth
        has_room = (growth < 0) | (market.exposure <= room + SLACK)
        variance = market.risk * market.risk
        reluctance = INERTIA + COST_AVERSION * target_volatility * choice.cost / variance
        gain = 2 * abs(market.pull) * market.risk - (1 + min(reluctance, MOST_RELUCTANCE)) * variance
        if (size >= 0) & (size <= choice.most) & has_room & (gain > best_gain):
            best, best_gain = k, gain
    return best
