"""From fractions to whole lots. Shares round down, and contracts are chosen together."""

from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats
from ensemble.core.jit import jit
from ensemble.trading.fills import forward_fill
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


def whole_lots(positions: Positions, scale: float = 1.0, published: bool = True) -> list[Floats]:
    """Each market's holding on its rows, in units, for `scale` times the study's capital."""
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
        may_order = (
            np.isnan(standing) & grid.is_open & (has_changed | (positions.may_trade & ~grid.is_frozen))
        )
        exposure = positions.exposure * lot / scale
        choice = _Choice(
            wanted=wanted,
            decided=decided,
            most=np.floor(grid.max_weights / np.maximum(exposure, SLACK) + SLACK),
            risk=grid.latest(forecast.unit_risk for forecast in forecasts) * lot / scale,
            cost=grid.latest(forecast.trading_cost(forecast.close) for forecast in forecasts) * lot / scale,
            exposure=exposure,
            may_order=may_order,
            is_contract=is_contract,
            late=grid.late,
            correlations=grid.risk_correlations,
            renew_every=grid.renew_every,
            cap=grid.execution.max_exposure,
            target_volatility=grid.execution.target_volatility,
        )
        lots = np.zeros(wanted.shape)
        _choose_together(choice, _State(*np.zeros((5, len(lot))), *np.zeros((2, len(lot)), bool)), lots)
    else:
        lots = np.column_stack([forward_fill(column) for column in decided.T])
    return grid.split(np.round(lots * lot, LOT_DECIMALS) + 0.0)


class _Choice(NamedTuple):
    """(dates, markets) tables in lots. `risk`, `cost` and `exposure` are one lot's, as shares of capital."""

    wanted: Floats
    decided: Floats
    """Published, or rounded alone. NaN where the fraction has not changed, so that the holding stays."""
    most: Floats
    risk: Floats
    cost: Floats
    exposure: Floats
    may_order: Flags
    is_contract: Flags
    late: Flags
    correlations: Floats
    renew_every: int
    cap: float
    target_volatility: float


class _State(NamedTuple):
    """The latest figures of each market."""

    held: Floats
    wanted: Floats
    risk: Floats
    exposure: Floats
    pull: Floats
    """Its covariance with the tracking error, for a risk of 1."""
    is_free: Flags
    """Whether it is a contract that may be ordered in this turn."""
    is_coarse: Flags
    """Whether it is also too large to round alone."""


@jit(allocates=False)
def _choose_together(choice: _Choice, state: _State, lots: Floats) -> None:
    """Fill `lots`. Late markets choose second, as in sizing."""
    for step in range(2 * len(lots)):
        t, is_late_turn = step // 2, step % 2 == 1
        _start(choice, state, t, is_late_turn)
        room = _fit_under_cap(state, choice.cap)
        if room < -SLACK:
            _trim_shares(choice, state, t, is_late_turn, -room)
        _improve(choice, state, t, room)
        for k in range(len(state.held)):
            lots[t, k] = state.held[k]


@jit(inline="always")
def _start(choice: _Choice, state: _State, t: int, is_late_turn: bool) -> None:
    """Coarse contracts start from what is held, as far as their side and cap allow. The rest are decided."""
    for k in range(len(state.held)):
        state.is_free[k] = state.is_coarse[k] = False
        if choice.late[k] != is_late_turn:
            continue
        wanted, risk = choice.wanted[t, k], choice.risk[t, k]
        state.wanted[k], state.risk[k], state.exposure[k] = wanted, risk, choice.exposure[t, k]
        state.is_free[k] = choice.is_contract[k] and choice.may_order[t, k]
        state.is_coarse[k] = state.is_free[k] and risk > FINE * choice.target_volatility and wanted != 0
        if not state.is_coarse[k] and not np.isnan(choice.decided[t, k]):
            state.held[k] = choice.decided[t, k]
        if state.is_free[k]:
            side = np.sign(wanted)
            state.held[k] = side * min(max(side * state.held[k], 0.0), choice.most[t, k])


@jit(inline="always")
def _fit_under_cap(state: _State, cap: float) -> float:
    """Past the cap, the free contracts start again from below it. Returns the exposure that is left."""
    room, used, asked = cap, 0.0, 0.0
    for k in range(len(state.held)):
        if state.is_free[k]:
            used += abs(state.held[k]) * state.exposure[k]
            asked += abs(state.wanted[k]) * state.exposure[k]
        else:
            room -= abs(state.held[k]) * state.exposure[k]
    if used <= max(room, 0.0) + SLACK:
        return room - used
    granted = min(max(room, 0.0) / asked, 1.0)
    for k in range(len(state.held)):
        if state.is_free[k]:
            state.held[k] = np.trunc(state.wanted[k] * granted)
            room -= abs(state.held[k]) * state.exposure[k]
    return room


@jit(inline="always")
def _trim_shares(choice: _Choice, state: _State, t: int, is_late_turn: bool, excess: float) -> None:
    """Contracts that were rounded up and cannot trade now may take room that sizing gave to shares."""
    for k in range(len(state.held)):
        if excess > 0 and choice.late[k] == is_late_turn and choice.may_order[t, k] and state.held[k] != 0:
            sold = min(np.ceil(excess / state.exposure[k]), abs(state.held[k]))
            state.held[k] -= np.sign(state.held[k]) * sold
            excess -= sold * state.exposure[k]


@jit(inline="always")
def _improve(choice: _Choice, state: _State, t: int, room: float) -> None:
    """Trade one lot at a time, whichever most lowers tracking error plus cost (after Robert Carver)."""
    markets, correlation = len(state.held), choice.correlations[t // choice.renew_every]
    for k in range(markets):
        pull = 0.0
        for other in range(markets if state.is_coarse[k] else 0):
            pull += correlation[k, other] * (state.held[other] - state.wanted[other]) * state.risk[other]
        state.pull[k] = pull
    while True:
        best = _best_trade(choice, state, t, room)
        if best < 0:
            return
        change = -np.sign(state.pull[best])
        state.held[best] += change
        room -= change * np.sign(state.wanted[best]) * state.exposure[best]
        for k in range(markets):
            state.pull[k] += correlation[best, k] * change * state.risk[best]


@jit(inline="always")
def _best_trade(choice: _Choice, state: _State, t: int, room: float) -> int:
    """The market where one lot against the pull gains most, or -1. Each stays on its own position's side."""
    best, best_gain = -1, 0.0
    for k in range(len(state.held)):
        if not state.is_coarse[k]:
            continue
        growth = -np.sign(state.pull[k]) * np.sign(state.wanted[k])
        is_allowed = 0 <= abs(state.held[k]) + growth <= choice.most[t, k]
        has_room = growth < 0 or state.exposure[k] <= room + SLACK
        variance = state.risk[k] ** 2
        reluctance = INERTIA + COST_AVERSION * choice.target_volatility * choice.cost[t, k] / variance
        gain = 2 * abs(state.pull[k]) * state.risk[k] - (1 + min(reluctance, MOST_RELUCTANCE)) * variance
        if is_allowed and has_room and gain > best_gain:
            best, best_gain = k, gain
    return best
