"""How much to hold, before rounding: a target for each market, behind a no-trade band and under the caps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemble.core.arrays import Flags, Floats
from ensemble.trading.band import Rules, follow_targets, trading_rules
from ensemble.trading.fills import forward_fill
from ensemble.trading.forecast import Forecast
from ensemble.trading.grid import Grid
from ensemble.trading.schedule import in_session, rebalancing_rows
from ensemble.trading.target_side import TargetSide, stop_distances, target_side
from ensemble.trading.targets import divided, target_positions

UNLIMITED = 1e30
# For the buffer, a full position with a base counts as at most this many tilts.
MOST_TILTS = 4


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


def size_positions(grid: Grid) -> Positions:
    """Every market's position at each close. Published positions stand."""
    execution = grid.execution
    standing = grid.own((forecast.standing("position") for forecast in grid.forecasts), np.nan)
    is_published = ~np.isnan(standing)
    has_memory = execution.base is None and (execution.stop is not None or execution.sizing == "unit")
    is_steered = False
    if has_memory and is_published.any():
        # A position that a band or a cap left at nothing would read as an exit, so published positions steer
        # the stops only where revised prices would now put the account on another side.
        afresh = _positions(grid, *_sides(grid, False), np.full(standing.shape, np.nan)).position
        is_steered = bool((np.sign(standing) != np.sign(afresh))[is_published].any())
    return _positions(grid, *_sides(grid, is_steered), standing)


def _sides(grid: Grid, is_steered: bool) -> tuple[list[TargetSide], Flags]:
    """What each market's scores and stop ask for, and where it may trade."""
    execution = grid.execution
    in_hours = grid.own(map(in_session, grid.forecasts)) > 0
    is_due = rebalancing_rows(grid, execution.rebalance, in_hours) if execution.rebalance else grid.is_open
    markets = zip(grid.forecasts, grid.split(is_due), grid.split(in_hours), strict=True)
    sides = [_side(forecast, due > 0, hours > 0, is_steered) for forecast, due, hours in markets]
    may_trade = is_due | (grid.own(side.stopped for side in sides) > 0)
    if execution.ends_flat:
        return sides, may_trade | (grid.is_open & ~in_hours)
    return sides, may_trade & in_hours


def _side(forecast: Forecast, is_due: Flags, in_hours: Flags, is_steered: bool) -> TargetSide:
    execution, score = forecast.execution, np.nan_to_num(forecast.score.to_numpy(np.float64))
    if execution.sizing == "volatility" or (forecast.in_points and execution.sizing != "unit"):
        score = np.where(np.isnan(forecast.unit_risk), 0.0, score)
    if execution.base is not None and not execution.tilt_size:
        score = np.zeros(len(score))  # Or a stop on nothing would rebalance the plain allocation.
    # The stop guards what is held, so it follows the score that was last acted on.
    acted_on = is_due if execution.ends_flat else is_due & in_hours
    score = forward_fill(np.where(acted_on, score, np.nan))
    trailing = None
    if execution.stop:
        trailing = (forecast.close, stop_distances(forecast.market, execution.stop)[forecast.rows])
    return target_side(
        np.where(in_hours, score, 0.0) if execution.ends_flat else score,
        np.where(acted_on, forecast.signal, 0),
        unit=execution.sizing == "unit",
        long_only=execution.long_only and execution.base is None,
        trailing=trailing,
        standing=forecast.standing("position") if is_steered else None,
    )


def _positions(grid: Grid, sides: Sequence[TargetSide], may_trade: Flags, standing: Floats) -> Positions:
    forecasts, execution = grid.forecasts, grid.execution
    unit_exposure = grid.latest(forecast.unit_exposure for forecast in forecasts)
    if len(forecasts) == 1 and forecasts[0].trades_one_contract:
        unit_exposure = np.ones(unit_exposure.shape)  # One contract is what was asked for, whatever its risk.
    exposure = np.where([forecast.in_points for forecast in forecasts], unit_exposure, grid.is_live)
    risk = grid.latest(forecast.unit_risk * forecast.units_per_position for forecast in forecasts)
    conviction = grid.latest(side.conviction for side in sides)
    targets = target_positions(grid, conviction, risk, exposure)

    # A position stays on the conviction's side of the base, and inside the market's own cap.
    limit = np.where(exposure > 0, divided(grid.max_weights, exposure), UNLIMITED)
    floor = 0.0 if execution.long_only else -limit
    reach = UNLIMITED if execution.base is None else targets.full
    lowest = np.clip(targets.base - reach * (conviction < 0), floor, limit)
    highest = np.clip(targets.base + reach * (conviction > 0), floor, limit)

    markets = zip(forecasts, sides, grid.split(may_trade), strict=True)
    paces = [trading_rules(forecast, side.conviction, allowed > 0) for forecast, side, allowed in markets]
    band = grid.own(pace[:, 0] for pace in paces)
    # A tilt is not traded more finely than its base is let drift, but a small one must still show.
    drifting_base = 0.0 if execution.rebalance else np.abs(targets.base)
    full_position = np.minimum(targets.full + drifting_base, MOST_TILTS * targets.full)
    rules = Rules(
        target=np.clip(targets.base + targets.wanted, lowest, highest),
        band=band * targets.full,
        buffer=execution.buffer * full_position,
        lowest=lowest,
        highest=highest,
        limit=limit,
        standing=standing,
        rate=grid.own(pace[:, 1] for pace in paces),
        exposure=exposure,
        units=grid.latest(forecast.units_per_position for forecast in forecasts),
        may_trade=may_trade,
        is_live=grid.is_live,
        is_frozen=grid.is_frozen,
        late=grid.late,
        cap=execution.max_exposure,
        drift=0.0 if execution.rebalance else execution.buffer,
    )
    return Positions(grid, sides, *follow_targets(rules), band, may_trade, unit_exposure)
