"""The positions that the convictions ask for, before the band, the caps and whole lots."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.trading.fills import forward_fill
from ensemble.trading.grid import Grid, shrunk
from ensemble.trading.schedule import rebalancing_rows
from ensemble.trading.volatility import memory

# Correlations that choose weights are shrunk far toward none, since inverting them magnifies their errors.
WEIGHTING_SHRINKAGE = 0.3
# The usual strength of the forecasts is measured over about two years of daily bars.
RISK_SPAN = 500
# Strong forecasts may run this multiple of the target, and those fainter than FAINT are not made up for.
PEAK_RISK, FAINT = 2.0, 0.1


class Targets(NamedTuple):
    """(dates, markets) tables of positions."""

    base: Floats
    """What is held on a conviction of 0."""
    full: Floats
    """What a conviction of 1 adds."""
    wanted: Floats
    """What today's convictions add."""


def target_positions(grid: Grid, conviction: Floats, risk: Floats, exposure: Floats) -> Targets:
    """From what each market knows when it orders. `risk` and `exposure` are those of a position of 1."""
    known = (conviction, risk, exposure, grid.is_live.astype(float))
    targets = _targets(grid, *known)
    if not grid.late.any():
        return targets
    before_late_closes = _targets(grid, *map(grid.before_late_closes, known))
    return Targets(*np.where(grid.late, targets, before_late_closes))


def divided(above: Floats | float, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.where(below > 0, above / np.where(below > 0, below, 1.0), 0.0)


def _targets(grid: Grid, conviction: Floats, risk: Floats, exposure: Floats, is_live: Floats) -> Targets:
    execution, nothing = grid.execution, np.zeros(conviction.shape)
    if execution.base is not None:
        weights = _base_weights(grid, divided(risk, exposure), is_live)
        full = divided(execution.tilt_size, exposure)
        return Targets(divided(weights, exposure), full, conviction * full)
    if not execution.targets_volatility(len(grid.forecasts)):
        full = divided(1.0, exposure)
        return Targets(nothing, full, conviction * full)
    risk_shares = _decorrelated(grid, conviction)
    full = divided(execution.target_volatility / _usual_volatility(grid, risk_shares)[:, None], risk)
    return Targets(nothing, full, risk_shares * full)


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
    shares = is_live if execution.base == "equal" else divided(1.0, volatility)
    weights = divided(shares, shares.sum(axis=1, keepdims=True))
    if execution.base == "equal":
        return weights
    # Volatilities move every day, and an allocation should not.
    is_due = rebalancing_rows(grid, execution.rebalance or "monthly", grid.is_open)
    return grid.latest(map(forward_fill, grid.split(np.where(is_due, weights, np.nan))))
