"""How much to hold, before rounding: a target for each market, behind a no-trade band and under the caps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.jit import jit
from ensemble.trading.band import trading_rules
from ensemble.trading.fills import forward_fill
from ensemble.trading.forecast import Forecast
from ensemble.trading.grid import Grid
from ensemble.trading.schedule import in_session, rebalancing_rows
from ensemble.trading.target_side import TargetSide, stop_distances, target_side
from ensemble.trading.volatility import is_frozen, memory

# Correlations are shrunk toward none: much when they choose weights, since inverting them magnifies their
# errors, and a little when they measure risk, so that no hedge looks perfect.
WEIGHTING_SHRINKAGE, RISK_SHRINKAGE = 0.3, 0.1
# The usual strength of the forecasts is measured over about two years of daily bars.
RISK_SPAN = 500
# Strong forecasts may run this multiple of the target, and those fainter than FAINT are not made up for.
PEAK_RISK, FAINT = 2.0, 0.1
TOLERANCE, UNLIMITED = 1e-12, 1e30


@dataclass(frozen=True, eq=False)
class Positions:
    """What an account that could hold fractions would do. Tables are (dates, markets)."""

    grid: Grid
    sides: Sequence[TargetSide]
    position: Floats
    units: Floats
    """The shares or contracts that the positions were last counted as."""
    band: Floats
    """The no-trade band's half-width, as a share of a full position."""
    may_trade: Flags
    exposure: Floats
    """What one unit counts for under the caps."""
    base_only: bool = False


class Targets(NamedTuple):
    """Tables of positions."""

    base: Floats
    """What is held on a conviction of 0."""
    full: Floats
    """What a conviction of 1 adds."""
    wanted: Floats
    """What today's convictions add."""


def size_positions(forecasts: Sequence[Forecast], base_only: bool = False) -> Positions:
    """Every market's position at each close. With `base_only`, as if all scores were 0."""
    grid, execution = Grid(forecasts), forecasts[0].execution
    in_hours = grid.own(map(in_session, forecasts)) > 0
    is_due = rebalancing_rows(grid, execution.rebalance) if execution.rebalance else grid.is_open
    scores = grid.split(np.zeros(is_due.shape)) if base_only else [_score(f) for f in forecasts]

    def sized(published: bool, steered: bool = False) -> Positions:
        rows = zip(forecasts, scores, grid.split(is_due), grid.split(in_hours), strict=True)
        sides = [_side(forecast, score, due > 0, hours > 0, steered) for forecast, score, due, hours in rows]
        may_trade = is_due | (grid.own(side.stopped for side in sides) > 0)
        if execution.session and execution.session.flat:
            may_trade |= grid.is_open & ~in_hours
        else:
            may_trade &= in_hours
        standing = grid.own((f.standing("position") for f in forecasts), np.nan)
        return _positions(grid, sides, may_trade, standing if published else np.full(is_due.shape, np.nan))

    is_published = not base_only and any(forecast.published is not None for forecast in forecasts)
    has_memory = execution.stop is not None or execution.sizing == "unit"
    if not (is_published and has_memory) or execution.base is not None:
        return replace(sized(is_published), base_only=base_only)
    # A position that a band or a cap left at nothing would read as an exit, so published positions steer
    # the stops only where revised prices would now put the account on another side.
    afresh = zip(forecasts, grid.split(sized(published=False).position), strict=True)
    differs = any((np.abs(np.sign(f.standing("position")) - np.sign(own)) > 0).any() for f, own in afresh)
    return sized(published=True, steered=differs)


def shrunk(correlations: Floats, shrinkage: float) -> Floats:
    """Correlation matrices, moved this share of the way to no correlation."""
    return (1 - shrinkage) * correlations + shrinkage * np.eye(correlations.shape[-1])


def _score(forecast: Forecast) -> Floats:
    score = np.nan_to_num(forecast.score.to_numpy(np.float64))
    sizing = forecast.execution.sizing
    needs_risk = sizing == "volatility" or (forecast.in_points and sizing != "unit")
    return np.where(np.isnan(forecast.unit_risk), 0.0, score) if needs_risk else score


def _side(forecast: Forecast, score: Floats, is_due: Flags, in_hours: Flags, steered: bool) -> TargetSide:
    execution = forecast.execution
    ends_flat = execution.session is not None and execution.session.flat
    # The stop guards what is held, so it follows the score that was last acted on.
    acted_on = is_due if ends_flat else is_due & in_hours
    score = forward_fill(np.where(acted_on, score, np.nan))
    trailing = None
    if execution.stop:
        trailing = (forecast.close, stop_distances(forecast.market, execution.stop)[forecast.rows])
    return target_side(
        np.where(in_hours, score, 0.0) if ends_flat else score,
        np.where(acted_on, forecast.signal, 0),
        unit=execution.sizing == "unit",
        long_only=execution.long_only and execution.base is None,
        trailing=trailing,
        standing=forecast.standing("position") if steered else None,
    )


def _positions(grid: Grid, sides: Sequence[TargetSide], may_trade: Flags, standing: Floats) -> Positions:
    forecasts, execution = grid.forecasts, grid.forecasts[0].execution
    conviction = grid.latest(side.conviction for side in sides)
    markets = zip(forecasts, sides, grid.split(may_trade), strict=True)
    rules = [trading_rules(forecast, side.conviction, allowed > 0) for forecast, side, allowed in markets]
    band, rate = grid.own(own[:, 0] for own in rules), grid.own(own[:, 1] for own in rules)
    units = grid.latest(forecast.units_per_position for forecast in forecasts)
    exposure = grid.latest(forecast.unit_exposure for forecast in forecasts)
    if execution.sizing == "unit" and len(forecasts) == 1 and forecasts[0].in_points and not execution.base:
        exposure = np.ones(exposure.shape)  # One contract is what was asked for, whatever its risk.
    risk = grid.latest(forecast.unit_risk * forecast.units_per_position for forecast in forecasts)
    position_exposure = np.where([f.in_points for f in forecasts], exposure, grid.is_live.astype(float))

    known = (conviction, risk, position_exposure, grid.is_live.astype(float))
    targets = _targets(grid, *known)
    if grid.late.any():
        early = _targets(grid, *map(grid.before_late_closes, known))
        targets = Targets(*np.where(grid.late, targets, early))

    # A position stays on the conviction's side of the base, and inside the market's own cap.
    max_weights = np.array([execution.weight_limit(forecast.market.name) for forecast in forecasts])
    limit = np.where(position_exposure > 0, _divided(max_weights, position_exposure), UNLIMITED)
    floor = 0.0 if execution.long_only else -limit
    reach = UNLIMITED if execution.base is None else targets.full
    lowest = np.clip(targets.base - reach * (conviction < 0), floor, limit)
    highest = np.clip(targets.base + reach * (conviction > 0), floor, limit)

    position, counted = _hold(
        _Rules(
            target=np.clip(targets.base + targets.wanted, lowest, highest),
            band=band * targets.full,
            buffer=execution.buffer * targets.full,
            lowest=lowest,
            highest=highest,
            limit=limit,
            rate=rate,
            exposure=position_exposure,
            units=units,
            standing=standing,
            may_trade=may_trade,
            is_live=grid.is_live,
            is_frozen=grid.own(is_frozen(forecast.changes) for forecast in forecasts) > 0,
        ),
        grid.late,
        execution.max_exposure,
        0.0 if execution.rebalance else execution.buffer,
    )
    return Positions(grid, sides, position, counted, band, may_trade, exposure)


def _targets(grid: Grid, conviction: Floats, risk: Floats, exposure: Floats, is_live: Floats) -> Targets:
    """`risk` and `exposure` are those of a position of 1."""
    execution, nothing = grid.forecasts[0].execution, np.zeros(conviction.shape)
    if execution.base is not None:
        weights = _base_weights(grid, _divided(risk, exposure), is_live)
        full = _divided(execution.tilt_size, exposure)
        return Targets(_divided(weights, exposure), full, conviction * full)
    if not execution.targets_volatility(len(grid.forecasts)):
        full = _divided(1.0, exposure)
        return Targets(nothing, full, conviction * full)

    weights = _decorrelated(grid, conviction)
    variance = (grid.times(weights, shrunk(grid.correlations, RISK_SHRINKAGE)) * weights).sum(axis=1)
    span = memory(RISK_SPAN, grid.bars_per_year)
    usual = pd.Series(np.where(variance > 0, variance, np.nan)).ewm(span=span, ignore_na=True).mean()
    steered = np.fmax(np.sqrt(np.fmax(usual.to_numpy(), variance / PEAK_RISK**2)), FAINT)
    full = _divided(execution.target_volatility / steered[:, None], risk)
    return Targets(nothing, full, weights * full)


def _decorrelated(grid: Grid, conviction: Floats) -> Floats:
    """Convictions times the inverse square root of the correlations, so that five bonds are not five bets.

    A weight that comes out against its own market's conviction is 0.
    """
    if conviction.shape[1] == 1:
        return conviction
    was_live = np.pad(grid.is_live, ((1, 0), (0, 0)))[: -1 : grid.renew_every]
    both_live = was_live[:, :, None] & was_live[:, None, :]
    among_live = np.where(both_live, grid.correlations, np.eye(conviction.shape[1]))
    values, vectors = np.linalg.eigh(shrunk(among_live, WEIGHTING_SHRINKAGE))
    inverse_root = (vectors / np.sqrt(values)[:, None, :]) @ vectors.transpose(0, 2, 1)
    weights = grid.times(conviction, inverse_root)
    return np.where(weights * conviction > 0, weights, 0.0)


def _base_weights(grid: Grid, volatility: Floats, is_live: Floats) -> Floats:
    execution = grid.forecasts[0].execution
    if isinstance(execution.base, dict):
        return is_live * [execution.base.get(forecast.market.name, 0.0) for forecast in grid.forecasts]
    shares = is_live if execution.base == "equal" else _divided(1.0, volatility)
    weights = _divided(shares, shares.sum(axis=1, keepdims=True))
    if execution.base == "equal":
        return weights
    # Volatilities move every day, and an allocation should not.
    is_due = grid.split(rebalancing_rows(grid, execution.rebalance or "monthly"))
    kept = zip(grid.split(weights), is_due, strict=True)
    return grid.latest(forward_fill(np.where(due > 0, own, np.nan)) for own, due in kept)


def _divided(above: Floats | float, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.where(below > 0, above / np.where(below > 0, below, 1.0), 0.0)


class _Rules(NamedTuple):
    """Tables for `_hold`. The first six are positions."""

    target: Floats
    band: Floats
    buffer: Floats
    lowest: Floats
    highest: Floats
    limit: Floats
    rate: Floats
    exposure: Floats
    units: Floats
    standing: Floats
    may_trade: Flags
    is_live: Flags
    is_frozen: Flags


def _hold(rules: _Rules, late: Flags, cap: float, drift: float) -> tuple[Floats, Floats]:
    """Positions, and the units that they are counted as.

    Each date has two turns. The late markets go second, so the others know only their earlier targets.
    Units are counted again when the position changes, when prices have moved their value by more than
    `drift` of it, and when that value passes a cap.
    """
    positions, counts = np.zeros(rules.target.shape), np.zeros(rules.target.shape)
    asked, used, is_free = np.zeros(len(late)), np.zeros(len(late)), np.zeros(len(late), bool)
    _take_turns(rules, late, cap, drift, asked, used, is_free, positions, counts)
    return positions, counts


@jit(allocates=False)
def _take_turns(
    rules: _Rules,
    late: Flags,
    cap: float,
    drift: float,
    asked: Floats,
    used: Floats,
    is_free: Flags,
    positions: Floats,
    counts: Floats,
) -> None:
    dates, markets = positions.shape
    for step in range(2 * dates):
        t, turn = step // 2, step % 2 == 1
        held, counted, before = positions[t], counts[t], positions[max(t - 1, 0)]
        exposure, units = rules.exposure[t], rules.units[t]

        # Markets that are shut or published keep what they hold, and the rest share the cap in proportion.
        room, requests, others_use, others_ask = cap, 0.0, 0.0, 0.0
        for k in range(markets):
            is_free[k] = late[k] == turn and rules.may_trade[t, k] and np.isnan(rules.standing[t, k])
            if late[k] != turn:
                others_use, others_ask = others_use + used[k], others_ask + asked[k]
                continue
            if t > 0 and rules.is_live[t, k]:
                held[k], counted[k] = before[k], counts[t - 1, k]
            asked[k] = abs(rules.target[t, k]) * exposure[k]
            if is_free[k]:
                requests += asked[k]
            elif not np.isnan(rules.standing[t, k]):
                held[k] = rules.standing[t, k]
                room -= abs(held[k]) * exposure[k]
            elif counted[k] != 0:
                room -= abs(counted[k]) / units[k] * exposure[k]
        fair_share, room = room / (requests + others_ask), max(room - others_use, 0.0)
        granted = max(min(1.0, fair_share, room / requests), 0.0) if requests > 0 else 1.0

        for k in range(markets):
            if is_free[k]:
                old, target, band = held[k], granted * rules.target[t, k], granted * rules.band[t, k]
                new = min(max(old, granted * rules.lowest[t, k]), granted * rules.highest[t, k])
                if new != old or new == 0 or abs(target - new) > band + granted * rules.buffer[t, k]:
                    edge = min(max(new, target - band), target + band)
                    stride = max(rules.rate[t, k] * abs(edge - new), granted * rules.buffer[t, k])
                    is_gradual = rules.rate[t, k] < 1
                    new = min(max(edge, new - stride), new + stride) if is_gradual else edge
                if rules.is_frozen[t, k]:
                    new = min(max(new, min(old, 0.0)), max(old, 0.0))
                held[k] = new + 0.0  # Adding zero drops the sign of -0.0.
                room -= abs(new) * exposure[k]

        total = others_use
        for k in range(markets):
            if late[k] != turn:
                continue
            if is_free[k] and room < -TOLERANCE and abs(held[k]) > granted * abs(rules.target[t, k]):
                held[k] = granted * rules.target[t, k] + 0.0
            value = counted[k] / units[k] if counted[k] != 0 else 0.0
            has_drifted = abs(value - held[k]) > drift * abs(held[k]) or abs(value) > rules.limit[t, k]
            if t == 0 or held[k] != before[k] or (has_drifted and rules.may_trade[t, k]):
                counted[k], value = held[k] * units[k], held[k]
            used[k] = abs(value) * exposure[k]
            total += used[k]
        for k in range(markets):
            may_trim = late[k] == turn and rules.may_trade[t, k] and total > cap + TOLERANCE
            if may_trim and abs(counted[k]) > abs(held[k]) * units[k]:
                counted[k], used[k] = held[k] * units[k], abs(held[k]) * exposure[k]
