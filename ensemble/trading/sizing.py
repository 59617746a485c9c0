"""How much to hold, before rounding: a target for each market, behind a no-trade band and under the caps.

    score -> conviction (stop, session) -> target (risk, base allocation) -> position (band, caps)

Every table has a row for each of the grid's dates, and a column for each market.
"""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, forward_fill, records
from ensemble.core.risk import memory
from ensemble.trading.band import follow_targets, trading_rules
from ensemble.trading.forecast import Forecast
from ensemble.trading.grid import Grid, shrunk
from ensemble.trading.target_side import TargetSide, stop_distances, target_side

UNLIMITED = 1e30
# For the buffer, a full position with a base counts as at most this many tilts.
MOST_TILTS = 4
# Correlations that choose weights are shrunk far toward none, since inverting them magnifies their errors.
WEIGHTING_SHRINKAGE = 0.3
# The usual strength of the forecasts is measured over about two years of daily bars.
RISK_SPAN = 500
# Strong forecasts may run this multiple of the target, and those fainter than FAINT are not made up for.
PEAK_RISK, FAINT = 2.0, 0.1


class Positions:
    """What an account that could hold fractions would do. `size_positions` makes it.

    `standing` is a table of the published positions, and NaN elsewhere. With `is_steered`, each market's stop
    follows the side that was published.
    """

    def __init__(self, grid: Grid, standing: Floats, is_steered: bool = False) -> None:
        self.grid, forecasts, execution = grid, grid.forecasts, grid.execution
        in_hours = grid.own(forecast.in_session for forecast in forecasts) > 0
        is_due = grid.rebalancing_rows(execution.rebalance, in_hours) if execution.rebalance else grid.is_open
        markets = zip(forecasts, grid.split(is_due), strict=True)
        self.sides = [_side(forecast, due, is_steered) for forecast, due in markets]
        """What each market's scores and stop ask for."""
        is_due = is_due | (grid.own(side.stopped for side in self.sides) > 0)
        self.may_trade = is_due | (grid.is_open & ~in_hours) if execution.ends_flat else is_due & in_hours
        """False while a market waits for the session or for the next rebalancing."""
        convictions = [side.conviction for side in self.sides]
        self.paces = list(map(trading_rules, forecasts, convictions, grid.split(self.may_trade)))
        """For each market, (rows, 2): the half-width of its no-trade band, and its trading rate."""
        self.exposure = grid.latest(forecast.unit_exposure for forecast in forecasts)
        """What one unit counts for under the caps."""
        if len(forecasts) == 1 and forecasts[0].trades_one_contract:
            self.exposure[:] = 1.0  # One contract is what was asked for, whatever its risk.
        self.position, self.units = self._follow(standing)
        """The positions, and the shares or contracts that they were last counted as."""

    def _follow(self, standing: Floats) -> tuple[Floats, Floats]:
        grid, forecasts, execution = self.grid, self.grid.forecasts, self.grid.execution
        exposure = np.where([forecast.in_points for forecast in forecasts], self.exposure, grid.is_live)
        risk = grid.latest(forecast.unit_risk * forecast.units_per_position for forecast in forecasts)
        conviction = grid.latest(side.conviction for side in self.sides)
        known = (conviction, risk, exposure, grid.is_live.astype(float))
        targets = _targets(grid, *known)
        if grid.late.any():  # The other markets order before these close.
            targets = list(np.where(grid.late, targets, _targets(grid, *map(grid.before_late_closes, known))))
        base, full, wanted = targets

        # A position stays on the conviction's side of the base, and inside the market's own cap.
        limit = np.where(exposure > 0, _divided(grid.max_weights, exposure), UNLIMITED)
        floor = 0.0 if execution.long_only else -limit
        reach = UNLIMITED if execution.base is None else full
        lowest = np.clip(base - reach * (conviction < 0), floor, limit)
        highest = np.clip(base + reach * (conviction > 0), floor, limit)
        # A tilt is not traded more finely than its base is let drift, but a small one must still show.
        drifting_base, drift = (0.0, 0.0) if execution.rebalance else (np.abs(base), execution.buffer)
        rules = records(
            target=np.clip(base + wanted, lowest, highest),
            band=grid.own(pace[:, 0] for pace in self.paces) * full,
            buffer=execution.buffer * np.minimum(full + drifting_base, MOST_TILTS * full),
            lowest=lowest,
            highest=highest,
            limit=limit,
            standing=standing,
            rate=grid.own(pace[:, 1] for pace in self.paces),
            exposure=exposure,
            units=grid.latest(forecast.units_per_position for forecast in forecasts),
            may_trade=self.may_trade,
            is_live=grid.is_live,
            is_frozen=grid.is_frozen,
        )
        return follow_targets(rules, grid.late, execution.max_exposure, drift)


def size_positions(grid: Grid) -> Positions:
    """Every market's position at each close. Published positions stand."""
    execution = grid.execution
    standing = grid.own((forecast.standing("position") for forecast in grid.forecasts), np.nan)
    is_published = ~np.isnan(standing)
    has_memory = execution.base is None and (execution.stop is not None or execution.sizing == "unit")
    if not (has_memory and is_published.any()):
        return Positions(grid, standing)
    # A position that a band or a cap left at nothing would read as an exit, so published positions steer
    # the stops only where revised prices would now put the account on another side.
    afresh = Positions(grid, np.full(standing.shape, np.nan)).position
    return Positions(grid, standing, bool((np.sign(standing) != np.sign(afresh))[is_published].any()))


def _side(forecast: Forecast, is_due: Flags, is_steered: bool) -> TargetSide:
    execution, score = forecast.execution, np.nan_to_num(forecast.score.to_numpy(np.float64))
    if execution.sizing == "volatility" or (forecast.in_points and execution.sizing != "unit"):
        score = np.where(np.isnan(forecast.unit_risk), 0.0, score)
    if execution.base is not None and not execution.tilt_size:
        score = np.zeros(len(score))  # Or a stop on nothing would rebalance the plain allocation.
    # The stop guards what is held, so it follows the score that was last acted on.
    acted_on = is_due if execution.ends_flat else is_due & forecast.in_session
    score = forward_fill(np.where(acted_on, score, np.nan))
    trailing = None
    if execution.stop:
        trailing = (forecast.close, stop_distances(forecast.market, execution.stop)[forecast.rows])
    return target_side(
        np.where(forecast.in_session, score, 0.0) if execution.ends_flat else score,
        np.where(acted_on, forecast.signal, 0),
        unit=execution.sizing == "unit",
        long_only=execution.long_only and execution.base is None,
        trailing=trailing,
        standing=forecast.standing("position") if is_steered else None,
    )


def _targets(grid: Grid, conviction: Floats, risk: Floats, exposure: Floats, is_live: Floats) -> list[Floats]:
    """The position on a conviction of 0, what a conviction of 1 adds, and what today's convictions add.

    `risk` and `exposure` are those of a position of 1.
    """
    execution, base, shares = grid.execution, np.zeros_like(conviction), conviction
    if execution.base is not None:
        base = _divided(_base_weights(grid, _divided(risk, exposure), is_live), exposure)
        full = _divided(execution.tilt_size, exposure)
    elif execution.targets_volatility(len(grid.forecasts)):
        shares = _decorrelated(grid, conviction)
        full = _divided(execution.target_volatility / _usual_volatility(grid, shares)[:, None], risk)
    else:
        full = _divided(1.0, exposure)
    return [base, full, shares * full]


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


def _usual_volatility(grid: Grid, risk_shares: Floats) -> Floats:
    """On each date, the volatility that such shares have lately run, where each market's own is 1."""
    today = (grid.times(risk_shares, grid.risk_correlations) * risk_shares).sum(axis=1)
    while_invested = pd.Series(np.where(today > 0, today, np.nan))
    usual = while_invested.ewm(span=memory(RISK_SPAN, grid.bars_per_year), ignore_na=True).mean()
    variance = np.fmax(usual.to_numpy(), today / PEAK_RISK**2)
    return np.asarray(np.fmax(np.sqrt(variance), FAINT))


def _base_weights(grid: Grid, volatility: Floats, is_live: Floats) -> Floats:
    execution = grid.execution
    if isinstance(execution.base, dict):
        return is_live * [execution.base.get(forecast.market.name, 0.0) for forecast in grid.forecasts]
    shares = is_live if execution.base == "equal" else _divided(1.0, volatility)
    weights = _divided(shares, shares.sum(axis=1, keepdims=True))
    if execution.base == "equal":
        return weights
    # Volatilities move every day, and an allocation should not.
    is_due = grid.rebalancing_rows(execution.rebalance or "monthly", grid.is_open)
    return grid.latest(map(forward_fill, grid.split(np.where(is_due, weights, np.nan))))


def _divided(above: Floats | float, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.where(below > 0, above / np.where(below > 0, below, 1.0), 0.0)
