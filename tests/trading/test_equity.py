"""Sizing on equity, against figures worked out by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import book_of, carried_on, forecast_of, keep_book, market_of, until, walk, wandering

from ensemble.report.remarks import account_remarks
from ensemble.trading.metrics import book_performance, equity_curve
from ensemble.trading.next_orders import next_orders

FREE = {"fill": "same_close", "cost_bps": 0, "capital": 1000}


@pytest.mark.parametrize(
    ("compounding", "holdings", "returns", "equity", "drawdown"),
    [
        ("half", [100, 50, 50, 50], [0, 1, -0.5, 0.2], 600, 0.5),
        ("full", [100, 100, 100, 100], [0, 1, -0.5, 0.2], 1200, 0.5),
        ("none", [100, 50, 100, 83], [0, 1, -0.5, 0.2], 1000, 0.5),
    ],
)
def test_a_rise_a_fall_and_a_recovery(compounding, holdings, returns, equity, drawdown):
    book = book_of(market_of([10, 20, 10, 12]), [1] * 4, compounding=compounding, **FREE)
    assert book.ledgers["it"].holding.tolist() == holdings
    np.testing.assert_allclose(book.net, returns)
    assert next_orders(book)[0].capital == book.state.equity == equity
    assert book_performance(book)["max_drawdown"] == pytest.approx(drawdown)


def test_contracts_are_cut_with_the_equity():
    market = walk(1, 1500, "points", drift=-0.001)
    half, none = (book_of(market, np.ones(1400), compounding=way, capital=1e7) for way in ("half", "none"))
    row = 500
    share = half.ledgers["it"].holding.iloc[row] / none.ledgers["it"].holding.iloc[row]
    assert share == pytest.approx(half.marks.equity[row] / 1e7, rel=0.06)
    assert share < 0.8


@pytest.mark.parametrize("prices", ["percent", "points"])
def test_with_half_the_drawdown_is_the_money_lost(prices):
    book = book_of(walk(2, 2000, prices), wandering(2, 1900), compounding="half")
    money = np.cumsum(book.ledgers["it"].money.net)
    deepest = (np.maximum.accumulate(np.maximum(money, 0)) - money).max()
    assert book_performance(book)["max_drawdown"] == pytest.approx(deepest / 100_000)
    curve = equity_curve(book.net)
    assert book.state.equity == pytest.approx(100_000 * curve[-1] / max(curve.max(), 1))


@pytest.mark.parametrize("drift", [-0.002, 0.002])
@pytest.mark.parametrize("rebalance", [None, "monthly"])
def test_a_cap_of_one_never_borrows(drift, rebalance):
    settings = FREE | {"capital": 1e5, "base": "equal", "tilt": 0.5, "max_exposure": 1, "long_only": True}
    settings |= {"compounding": "half", "rebalance": rebalance}
    markets = {name: walk(seed, drift=drift) for seed, name in enumerate("ab")}
    book = keep_book({n: forecast_of(one, wandering(ord(n), 500), **settings) for n, one in markets.items()})
    spent = sum(np.diff(one.holding, prepend=0) * one.forecast.close for one in book.ordered)
    assert (1e5 - np.cumsum(spent)).min() > -1e-6
    assert book.balance.min() > -1e-9


def test_a_late_markets_profit_sizes_the_others_only_on_the_next_date():
    def early_holdings(late, crash):
        other = walk(1)
        other.bars.iloc[400:] *= crash
        settings = {"base": "equal", "tilt": 0, "compounding": "full"}
        forecasts = {"early": walk(0), "other": replace(other, late=late)}
        book = keep_book(
            {name: forecast_of(one, np.zeros(500), **settings) for name, one in forecasts.items()}
        )
        return book.ledgers["early"].holding.to_numpy()

    for late, first_change in ((False, 300), (True, 301)):
        assert np.flatnonzero(early_holdings(late, 1) != early_holdings(late, 0.5))[0] == first_change


@pytest.mark.parametrize("compounding", ["half", "full"])
def test_bars_fed_one_at_a_time_equal_one_backtest(compounding):
    settings = {"compounding": compounding, "stop": {"multiple": 2}, "cash": 3.0, "max_exposure": 1}
    forecasts = {
        "share": forecast_of(walk(0, 120), wandering(0, 60), **settings),
        "future": forecast_of(walk(1, 120, "points"), wandering(1, 60), point_value=100, **settings),
    }
    whole = keep_book(forecasts)
    book = keep_book({name: until(one, whole.dates[0]) for name, one in forecasts.items()})
    for date in whole.dates[1:]:
        book = carried_on(book, {name: until(one, date) for name, one in forecasts.items()})
    assert book.state.plain() == whole.state.plain()
    assert book.returns.equals(whole.returns)


def test_a_bar_that_arrives_late_is_decided_without_moving_the_others():
    score = np.append(np.full(59, 0.5), -0.5)
    forecasts = {name: forecast_of(walk(seed, 120), score, base="equal") for seed, name in enumerate("ab")}
    first = keep_book(forecasts | {"b": until(forecasts["b"], forecasts["b"].dates[-2])})
    caught_up, whole = carried_on(first, forecasts), keep_book(forecasts)
    assert caught_up.ledgers["a"].holding.equals(first.ledgers["a"].holding)
    assert caught_up.ledgers["b"].holding.equals(whole.ledgers["b"].holding)
    assert [order.holding for order in next_orders(caught_up)] == [one.holding for one in next_orders(whole)]


def test_a_market_that_joins_a_saved_account_starts_flat():
    forecasts = {"old": forecast_of(walk(0), np.ones(500)), "new": forecast_of(walk(1), np.ones(100))}
    first = keep_book({"old": until(forecasts["old"], forecasts["old"].dates[399])})
    holding = carried_on(first, forecasts).ledgers["new"].holding
    assert len(holding) == 100
    assert (holding > 0).all()


@pytest.mark.parametrize("prices", ["percent", "points"])
def test_published_holdings_give_the_state_where_none_was_saved(prices):
    forecast = forecast_of(walk(3, prices=prices), wandering(3, 500), compounding="half", cash=2.0)
    first = keep_book({"it": until(forecast, forecast.dates[300])})
    rebuilt = carried_on(first, {"it": until(forecast, forecast.dates[300])}, with_state=False)
    assert rebuilt.state.equity == pytest.approx(first.state.equity)
    assert next_orders(rebuilt)[0].holding == next_orders(first)[0].holding
    later, whole = carried_on(first, {"it": forecast}, with_state=False), keep_book({"it": forecast})
    assert later.state.equity == pytest.approx(whole.state.equity, rel=0.01)


def test_a_ruined_account_stays_so_with_or_without_its_state():
    forecast = forecast_of(market_of([100, 100, 350, 300, 200, 100]), [-1] * 6, compounding="half")
    first = keep_book({"it": until(forecast, forecast.dates[3])})
    for with_state in (True, False):
        book = carried_on(first, {"it": forecast}, with_state)
        assert book.ruin == forecast.dates[2]
        assert not book.ledgers["it"].holding.iloc[2:].any()


def test_a_coin_that_costs_more_than_its_share_is_named():
    def remarks(**lot):
        coin = replace(walk(9), bars=walk(9).bars * 1000)
        forecasts = {f"f{k}": forecast_of(walk(k), np.zeros(500), base="equal") for k in range(9)}
        forecasts["btc"] = forecast_of(coin, np.zeros(500), base="equal", **lot)
        return pd.Series(account_remarks(keep_book(forecasts)), dtype=str).str.cat(sep=" ")

    assert "has not held 'btc' at all" in remarks()
    assert "a `lot` such as 0.001" in remarks()
    assert "btc" not in remarks(lot=0.001)
