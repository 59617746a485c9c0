"""How much to hold: conviction times a full position, behind a no-trade buffer and under a cap."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.core.jit import jit
from ensemble.trading.forecast import Forecast
from ensemble.trading.stops import stop_distances
from ensemble.trading.target_side import TargetSide, take_stance
from ensemble.trading.volatility import trailing_volatility

# Correlations and the usual strength of the calls are measured over about a year of daily bars.
RISK_SPAN = 250
# Measured correlations are discounted, so that no hedge looks perfect.
TRUST_IN_CORRELATION = 0.9
# The strongest calls may run this multiple of the target, and calls fainter than FAINT are not made up for.
PEAK_RISK, FAINT = 2.0, 0.1
# Back-adjusted prices give a contract no face value, so it counts as the sum that has the same risk in
# a market of this annual volatility, judged over the longer of two spans if that shows more.
REFERENCE_VOLATILITY, LONG_SPAN = 0.16, 1000
# A market with no bar for five of its own, and for longer than any holiday, has left the portfolio.
STALE_BARS, LONGEST_HOLIDAY_DAYS = 5, 14

Table = TypeVar("Table", Floats, Flags)


def stance_of(calls: Forecast) -> TargetSide:
    execution = calls.execution
    stop, score = execution.stop, calls.score.to_numpy(np.float64)
    if execution.sizing == "volatility":
        score = np.where(np.isnan(calls.volatility[calls.rows]), 0.0, score)
    return take_stance(
        score,
        calls.signal,
        unit=execution.sizing == "unit",
        long_only=execution.long_only,
        trailing=(calls.close, stop_distances(calls.market, stop)[calls.rows]) if stop else None,
        standing=calls.standing,
    )


def plain_positions(calls: Forecast, conviction: Floats) -> Floats:
    """Positions of which a full one is all of the capital, or one contract."""
    execution, ones = calls.execution, np.ones((len(conviction), 1))
    wanted, standing = conviction.reshape(-1, 1), calls.standing.reshape(-1, 1)
    held = _hold(wanted, ones, ones, ones > 0, standing, execution.buffer, execution.max_exposure)
    return held[:, 0]


def targeted_positions(markets: Sequence[Forecast], convictions: Sequence[Floats]) -> list[Floats]:
    """Positions that carry equal risk for equal conviction, and together run at the target volatility.

    Each date has two turns. In the first, all markets are sized on what is known before any late one has
    closed. In the second, the late ones act on their own close, in the room that was left for them.
    """
    execution, grid = markets[0].execution, Grid(markets)
    late = np.array([calls.market.late and len(markets) > 1 for calls in markets])
    conviction = grid.latest(convictions)
    shocks = grid.own([calls.changes / calls.volatility for calls in markets], 0.0)
    # Shocks wait together, or their correlations would be lost.
    risk = _risk(_known(conviction, late), _known(np.where(np.isnan(shocks), 0.0, shocks), late.any()))
    usual = np.sqrt(pd.Series(np.where(risk > 0, risk**2, np.nan)).ewm(span=RISK_SPAN, ignore_na=True).mean())
    scale = execution.target_volatility / np.fmax(np.fmax(usual.to_numpy(), risk / PEAK_RISK), FAINT)
    per_risk = grid.latest([1 / _annual(calls, calls.volatility) for calls in markets])
    exposure = grid.latest([unit_exposure(calls) for calls in markets])
    trades = grid.own([np.ones(len(calls.score)) for calls in markets], 0.0) > 0
    standing = grid.own([calls.standing for calls in markets], np.nan)
    held = _hold(
        _in_turns(_known(conviction, late), conviction),
        _in_turns(scale[:, None] * _known(per_risk, late), scale[:, None] * per_risk),
        _in_turns(_known(exposure, late), exposure),
        _in_turns(trades, trades & late),
        _in_turns(standing, standing),
        execution.buffer,
        execution.max_exposure,
    )[1::2]
    return [held[trades[:, k], k] for k in range(len(markets))]


def _known(table: Floats, late: Flags | np.bool_) -> Floats:
    """With the late columns as they stood on the date before."""
    return np.where(late, np.pad(table, ((1, 0), (0, 0)))[:-1], table)


def _in_turns(first: Table, second: Table) -> Table:
    return cast(Table, np.stack([first, second], axis=1).reshape(-1, first.shape[1]))


def unit_exposure(calls: Forecast) -> Floats:
    """The share of capital that a position of 1 puts to work, at each row."""
    if not calls.in_points:
        return np.ones(len(calls.score))
    volatility = np.fmax(calls.volatility, trailing_volatility(calls.changes, LONG_SPAN))
    return _annual(calls, volatility) / REFERENCE_VOLATILITY


def _annual(calls: Forecast, volatility: Floats) -> Floats:
    return volatility[calls.rows] * calls.worth * float(np.sqrt(calls.bars_per_year))


class Grid:
    """Several markets' values side by side, on the union of their dates.

    Each array given covers the last bars of its market.
    """

    def __init__(self, markets: Sequence[Forecast]) -> None:
        self.markets = markets
        self.dates = reduce(pd.Index.union, (calls.market.index for calls in markets))
        self._rows = [self.dates.searchsorted(calls.market.index) for calls in markets]

    def own(self, columns: Sequence[Floats], blank: float) -> Floats:
        """Values on each market's own dates, and `blank` on the others."""
        table = np.full((len(self.dates), len(columns)), blank)
        for k, (rows, values) in enumerate(zip(self._rows, columns, strict=True)):
            table[rows[len(rows) - len(values) :], k] = values
        return table

    def latest(self, columns: Sequence[Floats]) -> Floats:
        """Each market's last known value; 0 before its first, where it is NaN, and once it is stale."""
        table = np.zeros((len(self.dates), len(columns)))
        stamps = self.dates.to_numpy("datetime64[us]")
        for k, (calls, rows, values) in enumerate(zip(self.markets, self._rows, columns, strict=True)):
            rows = rows[len(rows) - len(values) :]
            last = np.repeat(np.arange(len(rows)), np.diff(rows, append=len(stamps)))
            age = (stamps[rows[0] :] - stamps[rows[last]]) / np.timedelta64(1, "D")
            fresh = age <= max(LONGEST_HOLIDAY_DAYS, STALE_BARS * 365.25 / calls.bars_per_year)
            table[rows[0] :, k] = np.where(fresh & ~np.isnan(values[last]), values[last], 0.0)
        return table


@jit()
def _risk(conviction: Floats, shocks: Floats) -> Floats:
    """The volatility of the convictions held together, where each market's own is 1."""
    bars, markets = conviction.shape
    covariance, weight, risk = np.eye(markets), np.zeros(markets), np.zeros(bars)
    rate = 2 / (RISK_SPAN + 1)
    for t in range(bars):
        variance = 0.0
        for i in range(markets):
            for j in range(i + 1):
                covariance[i, j] += rate * (shocks[t, i] * shocks[t, j] - covariance[i, j])
            weight[i] = conviction[t, i] / np.sqrt(covariance[i, i]) if covariance[i, i] > 0 else 0.0
            variance += conviction[t, i] ** 2
            for j in range(i):
                variance += 2 * TRUST_IN_CORRELATION * weight[i] * weight[j] * covariance[i, j]
        risk[t] = np.sqrt(variance)
    return risk


@jit()
def _hold(
    conviction: Floats,
    full: Floats,
    exposure: Floats,
    trades: Flags,
    standing: Floats,
    buffer: float,
    cap: float,
) -> Floats:
    """Positions, a column a market. Those that are shut or published keep theirs; the rest share the cap."""
    bars, markets = conviction.shape
    held, positions = np.zeros(markets), np.zeros((bars, markets))
    free, target = np.zeros(markets, np.bool_), np.zeros(markets)
    for t in range(bars):
        room, asked = cap, 0.0
        for k in range(markets):
            free[k] = trades[t, k] and np.isnan(standing[t, k])
            if free[k]:
                asked += abs(conviction[t, k] * full[t, k]) * exposure[t, k]
            else:
                held[k] = standing[t, k] if trades[t, k] else held[k]
                room -= abs(held[k]) * exposure[t, k]
        room = max(room, 0.0)
        granted, used = room / asked if asked > room else 1.0, 0.0
        for k in range(markets):
            if free[k]:
                size = full[t, k] * granted
                target[k] = conviction[t, k] * size + 0.0  # adding zero drops the sign of -0.0
                if target[k] * held[k] <= 0 or abs(target[k] - held[k]) > buffer * size:
                    held[k] = target[k]
                used += abs(held[k]) * exposure[t, k]
        for k in range(markets):
            if free[k] and used > room * (1 + 1e-12):
                held[k] = target[k]
            positions[t, k] = held[k]
    return positions
