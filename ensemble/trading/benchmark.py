"""What the account is compared with: stated weights, or else equal weights in its own markets."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, blanks_as_zero, shift
from ensemble.core.risk import memory, trailing_volatility
from ensemble.data.bar_size import DAY, naive_times
from ensemble.data.readers import load
from ensemble.trading.forecast import REFERENCE_VOLATILITY, Forecast
from ensemble.trading.money import day_after, exchange_rates, last_known
from ensemble.trading.moves import change
from ensemble.trading.quotes import Quotes
from ensemble.trading.sizing import RISK_SPAN


def benchmark_returns(quotes: Quotes) -> Floats:
    """On each of the account's dates, with interest and free of cost. Weights are restored at each close."""
    execution, cash = quotes.execution, np.array(quotes.days["interest"])
    if weights := execution.benchmark_weights:
        over_cash = benchmark_values(quotes).pct_change().sub(cash, axis=0).fillna(0.0)
        return np.asarray((over_cash * pd.Series(weights)).sum(axis=1) + cash)

    excess = mean_of_members(member_returns(quotes))
    if quotes.terms["in_points"].any() and execution.targets_volatility(len(quotes.panel.names)):
        # Contracts have no face value to share out equally, so they run at the study's own target.
        year = quotes.panel.bars_per_year
        annual = shift(trailing_volatility(excess, memory(RISK_SPAN, year))) * np.sqrt(year)
        excess *= execution.target_volatility / np.nan_to_num(annual, nan=REFERENCE_VOLATILITY)
    return np.asarray(excess + cash)


def member_returns(quotes: Quotes) -> Floats:
    """(dates, markets): the return over cash of a full position in each.

    It is NaN where a market has no fresh price, or was no member on the date before.
    """
    cash = np.array(quotes.days["interest"])
    days_before = np.maximum(quotes.rows - 1, 0)
    returns = np.zeros((len(cash), len(quotes.forecasts)), order="F")
    for market, forecast in enumerate(quotes.forecasts):
        own = returns[:, market]
        own[quotes.places[market]] = _long_returns(forecast)
        if not forecast.instrument.is_future:
            own -= cash
        was_member = quotes.panel.is_member[:, quotes.columns[market]].take(days_before)
        own[~(was_member & quotes.is_fresh(market))] = np.nan
    return returns


def mean_of_members(returns: Floats) -> Floats:
    """Of each date's `member_returns`, or 0. A market that joins later changes no earlier bit."""
    total = np.zeros(len(returns))
    for own in returns.T:
        total += blanks_as_zero(own)
    return np.asarray(total / np.maximum(np.count_nonzero(~np.isnan(returns), axis=1), 1))


def benchmark_values(quotes: Quotes) -> pd.DataFrame:
    """What a unit of each of the stated benchmark's markets is worth; NaN before its first close."""
    dates, markets = quotes.dates, quotes.execution.benchmark_markets
    values = pd.DataFrame(np.nan, dates, list(markets))
    for name, (source, terms) in markets.items():
        if name in quotes.panel.markets:
            closes = quotes.panel.markets[name].close.dropna()
            delay = 0 * DAY
        else:
            # As a related market it may be seen late, so its own closes are read. Two days allow for a
            # daily close, which intraday bars know only afterwards.
            closes = load(name, source, day_after(dates)).bars["close"].dropna()
            delay = 2 * DAY
        begun = dates[np.searchsorted(naive_times(closes.index) + delay, naive_times(dates), "right") > 0]
        if len(begun):
            known = last_known(closes, begun, f"The benchmark '{name}'", source)
            values.loc[begun, name] = known * exchange_rates(terms, begun)
    return values


def _long_returns(forecast: Forecast) -> Floats:
    """Of a full position, from the first fill on."""
    first, value_per_point = forecast.fills.wait, forecast.value_per_point
    start = shift(forecast.close)
    start[:first] = np.nan
    start[first : first + 1] = forecast.fills.price[forecast.rows][first : first + 1]
    if forecast.in_points:
        money = forecast.execution.capital if forecast.trades_one_contract else shift(forecast.unit_value)
        return np.nan_to_num((forecast.close - start) * value_per_point / money)
    end = forecast.close
    if forecast.execution.foreign_currency and not forecast.instrument.is_future:
        end = end * np.nan_to_num(value_per_point / shift(value_per_point), nan=1.0)
    return np.nan_to_num(change(start, end, "percent"))
