"""Several markets side by side, on the union of their dates."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemble.core.arrays import Flags, Floats, shift
from ensemble.core.risk import is_frozen, memory
from ensemble.data.bar_size import DAY, naive_times
from ensemble.trading.execution import Rebalance
from ensemble.trading.forecast import Forecast

# A market with no bar for five of its own, and for longer than any holiday, has left the portfolio.
STALE_BARS, LONGEST_HOLIDAY_DAYS = 5, 14
# Correlations are of changes over three bars, since markets that close hours apart look unrelated over one.
# They remember about three years of daily bars, start from none, and are renewed about monthly.
CORRELATED_BARS, CORRELATION_SPAN, PRIOR_BARS, RENEW_EVERY = 3, 750, 30, 20
WINSORISING_SCALE = 5.0
# Correlations that measure risk are shrunk a little toward none, so that no hedge looks perfect.
RISK_SHRINKAGE = 0.1

Cell = TypeVar("Cell", bound=np.generic)


class Grid:
    """Makes tables with a row for each date and a column for each market.

    Each array given covers the last bars of its market: usually the out-of-sample rows.
    """

    def __init__(self, forecasts: Sequence[Forecast]) -> None:
        self.forecasts = forecasts
        self.execution = forecasts[0].execution
        """For the settings that all markets share."""
        self.max_weights = np.array([self.execution.weight_limit(one.market.name) for one in forecasts])
        own_times = [naive_times(forecast.market.index) for forecast in forecasts]
        times = np.unique(np.concatenate(own_times))
        self.dates = pd.DatetimeIndex(times, name="date").tz_localize(pd.DatetimeIndex(forecasts[0].dates).tz)
        self.bars_per_year = max(forecast.bars_per_year for forecast in forecasts)
        self.late = np.array([forecast.market.late and len(forecasts) > 1 for forecast in forecasts])
        """Which markets close after the others have filled."""
        self.renew_every = max(RENEW_EVERY, len(forecasts) // 2)

        self._places = [np.searchsorted(times, own) for own in own_times]
        self._bars_back = []
        for forecast, own in zip(forecasts, own_times, strict=True):
            latest = np.searchsorted(own, times, "right") - 1
            patience = max(LONGEST_HOLIDAY_DAYS, STALE_BARS * 365.25 / forecast.bars_per_year)
            is_fresh = (latest >= 0) & ((times - own[latest]) / DAY <= patience)
            self._bars_back.append(np.where(is_fresh, len(own) - latest, len(own) + 1))

        present = [np.ones(len(forecast.score)) for forecast in forecasts]
        self.is_open: Flags = self.own(present) > 0
        """Where a market has a row."""
        self.account_rows = np.flatnonzero(self.is_open.any(axis=1))
        """The places of the dates on which any market has one."""
        self.is_live: Flags = self.latest(present) > 0
        """Where it has had a row, and has not gone stale."""
        self.is_frozen: Flags = self.own(is_frozen(forecast.changes) for forecast in forecasts) > 0

    def own(self, columns: Iterable[Floats | Flags], blank: float = 0.0) -> Floats:
        """Values on each market's own dates, and `blank` on the others."""
        table = np.full((len(self.forecasts), len(self.dates)), blank)
        for line, places, values in zip(table, self._places, columns, strict=True):
            line[places[len(places) - len(values) :]] = values
        return np.ascontiguousarray(table.T)

    def latest(self, columns: Iterable[Floats]) -> Floats:
        """Each market's last known value; 0 before its first, where it is NaN, and once it is stale."""
        table = np.empty((len(self.forecasts), len(self.dates)))
        for line, bars_back, values in zip(table, self._bars_back, columns, strict=True):
            padded = np.concatenate([[0.0], np.where(np.isnan(values), 0.0, values)])
            padded.take(len(padded) - bars_back, out=line, mode="clip")
        return np.ascontiguousarray(table.T)

    def split(self, table: NDArray[Cell]) -> list[NDArray[Cell]]:
        """Each market's column, on its own rows."""
        return [line[is_open] for line, is_open in zip(table.T, self.is_open.T, strict=True)]

    def before_late_closes(self, table: Floats) -> Floats:
        """The table as the other markets know it: the late columns stand as on the date before."""
        return np.where(self.late, np.pad(table, ((1, 0), (0, 0)))[:-1], table)

    def rebalancing_rows(self, rebalance: Rebalance, among: Flags) -> Flags:
        """Each market's first row `among` these in a week or month, and since another one joined or left."""
        days = naive_times(self.dates).astype("M8[D]")
        # Day 0 is a Thursday, and some markets open their week on a Sunday.
        period = (days.astype(int) + 4) // 7 if rebalance == "weekly" else days.astype("M8[M]").astype(int)
        members = self.is_live.sum(axis=1)
        begins = (np.diff(period, prepend=period[0]) != 0) | (np.diff(members, prepend=0) != 0)
        last_served = np.maximum.accumulate(np.where(among, np.cumsum(begins)[:, None], -1))
        return np.asarray(np.diff(last_served, axis=0, prepend=-1) > 0)

    @cached_property
    def correlations(self) -> Floats:
        """(periods, markets, markets): for each period of `renew_every` dates, from the dates before it."""
        markets = len(self.forecasts)
        periods = -(-len(self.dates) // self.renew_every)
        if markets == 1:
            return np.ones((periods, 1, 1))
        shocks = self.own(forecast.changes / shift(forecast.costs.volatility) for forecast in self.forecasts)
        shocks = np.clip(np.nan_to_num(shocks), -WINSORISING_SCALE, WINSORISING_SCALE)
        padded = np.pad(shocks, ((CORRELATED_BARS - 1, 0), (0, 0)))
        shifted = [padded[lag : lag + len(shocks)] for lag in range(CORRELATED_BARS)]
        moves = self.in_periods(np.sum(shifted, axis=0))

        decay = (1 - 2 / (memory(CORRELATION_SPAN, self.bars_per_year) + 1)) ** self.renew_every
        prior = PRIOR_BARS * np.eye(markets)
        correlations, products = np.empty((periods, markets, markets)), np.zeros((markets, markets))
        for period in range(periods):
            covariance = products + prior
            deviation = np.sqrt(np.diag(covariance))
            correlations[period] = covariance / np.outer(deviation, deviation)
            products = decay * products + moves[period].T @ moves[period]
        return correlations

    @cached_property
    def risk_correlations(self) -> Floats:
        """The correlations with which a portfolio's risk is measured."""
        return shrunk(self.correlations, RISK_SHRINKAGE)

    def in_periods(self, table: Floats) -> Floats:
        """(periods, dates, markets). The last is padded, so that later dates change no earlier product."""
        padding = -len(table) % self.renew_every
        return np.pad(table, ((0, padding), (0, 0))).reshape(-1, self.renew_every, table.shape[1])

    def times(self, table: Floats, matrices: Floats) -> Floats:
        """Each date's row times its period's matrix."""
        return np.asarray((self.in_periods(table) @ matrices).reshape(-1, table.shape[1])[: len(table)])


def shrunk(correlations: Floats, shrinkage: float) -> Floats:
    """Correlation matrices, moved this share of the way to no correlation."""
    return (1 - shrinkage) * correlations + shrinkage * np.eye(correlations.shape[-1])
