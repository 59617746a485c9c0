"""Invented markets and forecasts for the trading tests."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.markets import Market, Markets
from ensemble.core.panel import Panel
from ensemble.trading import account
from ensemble.trading.execution import Execution, Listing
from ensemble.trading.forecast import Forecast
from ensemble.trading.signals import Levels, signal_codes
from ensemble.trading.state import State


def market_of(close, prices="percent", dates=None, **columns):
    dates = pd.bdate_range("2001-01-01", periods=len(close), name="date") if dates is None else dates
    return Market("it", pd.DataFrame({**columns, "close": close}, dates, dtype=float), prices=prices)


def walk(seed, bars=600, prices="percent", dates=None, drift=0.0, volatility=0.01):
    random = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(random.normal(drift, volatility, bars)))
    opens = np.append(100, close[:-1]) * np.exp(random.normal(0, volatility / 3, bars))
    high, low = np.maximum(opens, close) * 1.002, np.minimum(opens, close) / 1.002
    return market_of(close, prices, dates, open=opens, high=high, low=low)


def wandering(seed, bars, span=20):
    """A score that knows nothing, and changes side about as often as a real one."""
    noise = pd.Series(np.random.default_rng([seed, 1]).normal(size=bars)).ewm(span=span).mean()
    return np.tanh(0.6 * np.sqrt(span) * noise.to_numpy())


def forecast_of(market, score, name="it", **execution):
    """On fixed capital unless told otherwise, so that holdings can be worked out by hand."""
    execution = {"compounding": "none"} | execution
    market = replace(market, name=name) if name != "it" else market
    score = pd.Series(score, market.index[len(market.index) - len(score) :], dtype=float)
    return Forecast(market, score, signal_codes(score.to_numpy(), Levels()), Execution(**execution), 252.0)


def panel_of(forecasts):
    markets = {name: replace(forecast.market, name=name) for name, forecast in forecasts.items()}
    return Panel.of(
        Markets({name: markets[name]}, name, one.bars_per_year) for name, one in forecasts.items()
    )


def keep_book(forecasts, saved=None):
    return account.keep_book(panel_of(forecasts), forecasts, saved)


def carried_on(book, forecasts, with_state=True):
    """The account of longer forecasts, from the book's published rows and its state as JSON keeps it."""
    published = {name: pd.concat([one.position, one.holding], axis=1) for name, one in book.ledgers.items()}
    saved = State.from_plain(json.loads(json.dumps(book.state.plain(), allow_nan=False)))
    longer = {name: replace(one, published=published.get(name)) for name, one in forecasts.items()}
    return keep_book(longer, saved if with_state else None)


def book_of(market, score, **execution):
    return keep_book({"it": forecast_of(market, score, **execution)})


def ledger_of(market, score, **execution):
    return book_of(market, score, **execution).ledgers["it"]


def positions_of(book):
    """`date`, `market`, `position` and `holding`: every row, and one for each closeout, in date order."""
    tables = {}
    for name, ledger in book.ledgers.items():
        rows = pd.concat([ledger.position, ledger.holding], axis=1)
        tables[name] = rows.reindex(rows.index.append(ledger.closeouts), fill_value=0.0)
    table = pd.concat(tables, names=["market", "date"]).swaplevel().reset_index()
    return table.sort_values("date", kind="stable", ignore_index=True)


def until(forecast, date):
    score = forecast.score.loc[:date]
    market = replace(forecast.market, bars=forecast.market.bars.loc[:date])
    return replace(forecast, market=market, score=score, signal=forecast.signal[: len(score)])


def listed(**settings):
    return Listing(dataset="sp500", **settings)
