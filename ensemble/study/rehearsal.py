"""What the account needs of a study, tried with no scores, so that `check` fails wherever `run` would."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.errors import for_each
from ensemble.data.quality import DataQuality
from ensemble.study.prices import Prices
from ensemble.trading.benchmark import benchmark_values
from ensemble.trading.forecast import Forecast
from ensemble.trading.money import cash_rates, exchange_rates, latest_rates
from ensemble.trading.quotes import Quotes


def rehearse(prices: Prices, first_bars: Mapping[str, int]) -> None:
    """Refuse rates, sessions and benchmarks that cannot serve each market from its first bar on."""
    markets = prices.markets

    def flat_forecast(name: str) -> Forecast:
        own = markets[name]
        score = pd.Series(0.0, own.index[first_bars[name] :])
        signal = np.zeros(len(score), np.int64)
        forecast = Forecast(own.traded, score, signal, prices.executions[name], own.bars_per_year)
        exchange_rates(forecast.execution, forecast.dates)
        _ = forecast.in_session
        return forecast

    quotes = Quotes(prices.panel, for_each(first_bars, flat_forecast))
    cash_rates(quotes.execution, quotes.dates)
    benchmark_values(quotes)


def qualities_with_rates(prices: Prices, sidelined: Mapping[str, str]) -> list[DataQuality]:
    """What was read, with each exchange rate in words among the notes of the markets that it converts."""
    qualities: list[DataQuality] = []
    markets = prices.markets
    for quality in prices.qualities(sidelined):
        rates = []
        if quality.name in markets:
            rates = latest_rates(prices.executions[quality.name], markets[quality.name].index)
        elif prices.universe and not qualities:
            rates = prices.latest_rates
        qualities.append(replace(quality, notes=(*quality.notes, *rates)))
    return qualities
