"""What the account is compared with: its own markets held long, or stated weights of any markets."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.data.bar_size import DAY, naive_times
from ensemble.data.readers import load
from ensemble.trading.fills import change, shift
from ensemble.trading.forecast import REFERENCE_VOLATILITY, Forecast
from ensemble.trading.grid import Grid
from ensemble.trading.money import day_after, exchange_rates, last_known
from ensemble.trading.targets import RISK_SPAN
from ensemble.trading.volatility import memory, trailing_volatility


def all_long(grid: Grid, cash: Floats) -> Floats:
    """The returns over `cash` of equal long positions in the traded markets, free of cost."""
    forecasts, execution, rows = grid.forecasts, grid.execution, grid.account_rows
    members = np.maximum(grid.is_live[rows].sum(axis=1), 1)
    paid_for = (grid.is_live[rows] & [not forecast.is_future for forecast in forecasts]).sum(axis=1)
    excess = (grid.own(map(_long_returns, forecasts))[rows].sum(axis=1) - paid_for * cash) / members
    if any(forecast.in_points for forecast in forecasts) and execution.targets_volatility(len(forecasts)):
        # Contracts have no face value to share out equally, so they run at the study's own target.
        usual = trailing_volatility(excess, memory(RISK_SPAN, grid.bars_per_year))
        annual = shift(usual) * np.sqrt(grid.bars_per_year)
        excess *= execution.target_volatility / np.nan_to_num(annual, nan=REFERENCE_VOLATILITY)
    return np.asarray(excess)


def stated_values(grid: Grid) -> pd.DataFrame:
    """What a unit of each of the stated benchmark's markets is worth; NaN before its first close."""
    dates = grid.dates[grid.account_rows]
    traded = {forecast.market.name: forecast.market for forecast in grid.forecasts}
    values = pd.DataFrame(np.nan, dates, list(grid.execution.benchmark_markets))
    for name, (source, terms) in grid.execution.benchmark_markets.items():
        # As a related market it may be seen late, so its own closes are read.
        market = traded[name] if name in traded else load(name, source, day_after(dates))
        closes = market.bars["close"].dropna()
        # Two days allow for a daily close, which intraday bars know only afterwards.
        known_at = naive_times(closes.index) + (0 if name in traded else 2) * DAY
        begun = dates[np.searchsorted(known_at, naive_times(dates), "right") > 0]
        if len(begun):
            known = last_known(closes, begun, f"The benchmark '{name}'")
            values.loc[begun, name] = known * exchange_rates(terms, begun)
    return values


def _long_returns(forecast: Forecast) -> Floats:
    """Of a full position, from the first fill on."""
    first, price, worth = forecast.fills.wait, forecast.fills.price[forecast.rows], forecast.worth
    start = shift(forecast.close)
    start[:first], start[first : first + 1] = np.nan, price[first : first + 1]
    if not forecast.in_points:
        exchange = 1.0 if forecast.is_future else np.nan_to_num(worth / shift(worth), nan=1.0)
        return np.nan_to_num(change(start, forecast.close * exchange, "percent"))
    contracts = 1.0 if forecast.trades_one_contract else shift(1 / forecast.unit_exposure)
    return np.nan_to_num(contracts * (forecast.close - start) * worth)
