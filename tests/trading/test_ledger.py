from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import talib
from trading.made_up import (
    book_of,
    carried_on,
    forecast_of,
    keep_book,
    ledger_of,
    market_of,
    until,
    walk,
    wandering,
)

from ensemble.trading.execution import Stop
from ensemble.trading.metrics import book_performance, performance, sharpe_ratio
from ensemble.trading.target_side import stop_distances


def trade_alone(forecast):
    return keep_book({"it": forecast}).ledgers["it"]


FIVE = {"close": [100, 102, 101, 105, 104], "open": [99, 101, 103, 102, 106]}
SETTINGS = [
    {"sizing": sizing, "fill": fill, **more}
    for sizing, fill in [("proportional", "next_open"), ("unit", "next_close"), ("volatility", "same_close")]
    for more in [{}, {"stop": {"multiple": 1.5}}, {"stop": {"measure": "std"}, "long_only": True}]
]


@pytest.mark.parametrize(
    ("fill", "points", "benchmark", "traded", "prices"),
    [
        ("same_close", [0, 2, -1, -4, 0], [0, 2, -1, 4, -1], [1, 0, 2, 1, 0], [100, 101, 101, 105]),
        ("next_close", [0, 0, -1, 4, 1], [0, 0, -1, 4, -1], [0, 1, 0, 2, 1], [102, 105, 105, 104]),
        ("next_open", [0, 1, -1, 1 - 3, -1], [0, 1, -1, 4, -1], [0, 1, 0, 2, 1], [101, 102, 102, 106]),
    ],
)
def test_five_bars_in_points(fill, points, benchmark, traded, prices):
    market = market_of(**FIVE, prices="points")
    book = book_of(
        market,
        [1, 1, -1, 0, 0],
        sizing="unit",
        fill=fill,
        rolls=0,
        cost_points=0.25,
        point_value=50,
        capital=10_000,
    )
    expected = np.column_stack([np.array(points) - 0.25 * np.array(traded), points, benchmark])
    ledger = book.ledgers["it"]
    np.testing.assert_allclose(book.returns, expected * 50 / 10_000, atol=1e-15)
    assert ledger.profit.traded.tolist() == traded
    assert ledger.trades[["entry_price", "exit_price"]].to_numpy().ravel().tolist() == prices
    assert ledger.trades["exit_reason"].tolist() == ["reversal", "signal"]
    np.testing.assert_allclose(
        ledger.trades["gross"], [50 * (prices[1] - prices[0]), 50 * (prices[2] - prices[3])]
    )
    np.testing.assert_allclose(ledger.trades["cost"], 25)


@pytest.mark.parametrize(
    ("fill", "money"),
    [
        ("same_close", [0, 2 * 100, -1 * 100, -4 * 99, 0]),
        ("next_close", [0, 0, -1 * 100, 4 * 100, 1 * 99]),
        ("next_open", [0, 1 * 100, -1 * 100, 1 * 100 - 3 * 99, -1 * 99]),
    ],
)
def test_five_bars_in_percent(fill, money):
    ledger = ledger_of(market_of(**FIVE), [1, 1, -1, 0, 0], fill=fill, capital=10_000)
    assert ledger.holding.tolist() == [100, 100, -99, 0, 0]
    np.testing.assert_allclose(ledger.profit.gross * 10_000, money, atol=1e-9)


def test_a_short_earns_what_its_shares_earn():
    ledger = ledger_of(market_of([50.0, 50] + [52, 48.5] * 50 + [50]), [-1] * 103, cost_bps=0)
    assert (ledger.holding == -2000).all()
    assert ledger.trades["net"].tolist() == [pytest.approx(0, abs=1e-6)]


def test_shares_are_counted_again_as_the_price_moves():
    market = walk(1, drift=0.002)
    value = ledger_of(market, np.ones(500), max_exposure=1).holding * market.close
    assert value.dropna().between(94_000, 100_000).all()


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_the_sign_of_todays_return_has_no_edge(fill):
    market = walk(0, 20_000)
    ledger = ledger_of(market, np.sign(market.close.diff().iloc[1:]).to_numpy(), fill=fill)
    assert abs(sharpe_ratio(ledger.profit.gross, 252)) < 0.35


def test_always_long_follows_the_benchmark():
    market = walk(1)
    returns = book_of(market, np.ones(500), cost_bps=0).returns
    np.testing.assert_allclose(returns["net"], returns["benchmark"], rtol=0.06, atol=3e-4)
    assert (1 + returns["benchmark"]).prod() == pytest.approx(market.close.iloc[-1] / market.open.iloc[101])


def test_a_full_position_in_a_future_has_the_risk_of_capital_in_a_stock_index():
    book = book_of(walk(1, 3000, "points"), np.ones(2500), point_value=50, capital=1e6)
    assert book_performance(book)["volatility"] == pytest.approx(0.16, rel=0.1)
    assert book_performance(book, "benchmark")["volatility"] == pytest.approx(0.16, rel=0.1)


def test_long_from_minus_ten_to_minus_eight_earns_two_points():
    ledger = ledger_of(
        market_of([-10, -9, -8], "points"), [1, 1, 1], sizing="unit", fill="same_close", cost_points=0
    )
    [only] = ledger.trades.itertuples()
    assert (only.net, only.open, only.bars) == (pytest.approx(2), True, 2)


@pytest.mark.parametrize("settings", SETTINGS)
def test_points_do_not_depend_on_the_level(settings):
    market = walk(2, prices="points")
    shifted = replace(market, bars=market.bars - 150)
    one, other = (ledger_of(m, wandering(2, 500), **settings) for m in (market, shifted))
    np.testing.assert_allclose(one.profit.net, other.profit.net, atol=1e-12)
    assert one.profit.costs.sum() > 0


@pytest.mark.parametrize("prices", ["percent", "points"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_trades_add_up_to_the_profit(settings, prices):
    holding = {"holding_points": 3} if prices == "points" else {"holding_bps": 50, "borrow_bps": 200}
    ledger = ledger_of(walk(3, prices=prices), wandering(3, 500), **settings, **holding)
    assert len(ledger.trades) > 5
    assert ledger.trades["net"].sum() == pytest.approx(ledger.profit.net.sum() * 100_000)


def test_net_of_the_same_orders_never_rises_with_costs():
    nets = [
        book_of(walk(4), wandering(4, 500), cost_band=False, cost_bps=cost).returns["net"]
        for cost in (0, 1, 50)
    ]
    assert (nets[0] >= nets[1]).all()
    assert (nets[1] >= nets[2]).all()


def test_position_follows_the_score_behind_a_buffer():
    ledger = ledger_of(walk(0), [0.5, 0.53, 0.6, 0.02, 0.0, 0.02, -0.02, np.nan], cost_bps=0)
    assert ledger.position.tolist() == [0.5, 0.5, 0.6, 0.02, 0, 0.02, -0.02, 0]


def test_unit_position_follows_the_signal():
    score = [0.3, 0.6, 0.1, 0.3, -0.3, -0.6, -0.1, 0.3, 0.6, -0.6, 0.0]
    assert ledger_of(walk(0), score, sizing="unit").position.tolist() == [0, 1, 1, 1, 0, -1, -1, 0, 1, -1, 0]
    long_only = ledger_of(walk(0), score, sizing="unit", long_only=True)
    assert long_only.position.tolist() == [0, 1, 1, 1, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("prices", ["percent", "points"])
def test_volatility_sizing_reaches_its_target(prices):
    market = walk(5, 4000, prices, volatility=0.02)
    ledger = ledger_of(
        market, wandering(5, 3500), sizing="volatility", target_volatility=0.12, cost_band=False
    )
    assert performance(ledger.profit.net, 252)["volatility"] == pytest.approx(0.12, rel=0.12)


def test_a_quiet_market_is_levered_only_up_to_the_cap():
    ledger = ledger_of(walk(5, volatility=1e-4), wandering(5, 500), sizing="volatility", max_exposure=1.5)
    assert ledger.position.abs().max() == pytest.approx(1.5)


@pytest.mark.parametrize("sizing", ["proportional", "unit"])
def test_stop_trails_exits_and_waits_for_a_fresh_call(sizing):
    # Every move is one point, so the average true range is 1.
    market = market_of([100, 101, 102, 103, 102, 101, 102, 103, 104])
    ledger = ledger_of(
        market, [1, 1, 1, 1, 1, 1, -0.3, 1], sizing=sizing, long_only=True, stop={"multiple": 2}, cost_bps=0
    )
    assert ledger.position.tolist() == [1, 1, 1, 1, 0, 0, 0, 1]
    np.testing.assert_array_equal(ledger.stop, [99, 100, 101, 101, np.nan, np.nan, np.nan, 102])
    [only] = ledger.trades.itertuples()
    assert (only.exit_reason, only.exit_date) == ("stop", market.index[6])


def test_stop_distances_match_talib():
    market = walk(6)
    atr = talib.ATR(market.high, market.low, market.close, 20)
    np.testing.assert_allclose(stop_distances(market, Stop())[400:], 3 * atr.iloc[400:], rtol=1e-6)
    deviation = talib.STDDEV(market.close.diff(), 20) * (20 / 19) ** 0.5
    np.testing.assert_allclose(
        stop_distances(market, Stop(measure="std"))[30:], 3 * deviation.iloc[30:], rtol=1e-6
    )


@pytest.mark.parametrize("prices", ["percent", "points"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_appended_bars_and_published_positions_change_nothing(settings, prices):
    forecast = forecast_of(walk(7, prices=prices), wandering(7, 500), **settings)
    whole = trade_alone(forecast)
    for rows in (1, 2, 63, 317, 500):
        so_far = keep_book({"it": until(forecast, forecast.dates[rows - 1])})
        part = so_far.ledgers["it"]
        assert part.position.equals(whole.position.iloc[:rows])
        np.testing.assert_array_equal(part.profit.net, whole.profit.net[:rows])
        resumed = carried_on(so_far, {"it": forecast}).ledgers["it"]
        np.testing.assert_array_equal(resumed.profit.net, whole.profit.net)
        for name in ("position", "holding", "stop", "trades"):
            assert getattr(resumed, name).equals(getattr(whole, name))


@pytest.mark.parametrize(
    ("settings", "published", "expected"),
    [
        ({}, [-1, 0.13], [-1, 0.13, 0.13, 0.13]),
        ({"sizing": "unit"}, [1, -1], [1, -1, -1, -1]),
        ({"stop": {"multiple": 50}}, [0.1, -0.5], [0.1, -0.5, 0.1, 0.1]),
    ],
)
def test_different_published_positions_stand_and_are_carried_on(settings, published, expected):
    forecast = forecast_of(walk(8), [0.1] * 4, **settings)
    ledger = trade_alone(
        replace(
            forecast, published=pd.DataFrame({"position": published, "holding": np.nan}, forecast.dates[:2])
        )
    )
    assert ledger.position.tolist() == expected


def test_an_order_waits_through_a_blank_close():
    settings = {"sizing": "unit", "cost_points": 0, "capital": 100}
    market = market_of([100, np.nan, 110, 121], "points")
    ledger = ledger_of(market, [1, 1, 1, 1], fill="next_close", **settings)
    np.testing.assert_allclose(ledger.profit.net, [0, 0, 0, 0.11])
    held = ledger_of(market, [1, 0, 1, 1], fill="same_close", **settings)
    np.testing.assert_allclose(held.profit.net, [0, 0, 0.1, 0.11])


@pytest.mark.parametrize("prices", ["percent", "points"])
def test_ruin_ends_trading(prices):
    market = market_of([100, 100, 101, 350, *range(340, 40, -10)], prices)
    book = book_of(market, [-1] * 34, sizing="unit", capital=200)
    figures = book_performance(book)
    assert book.ruin == market.index[3]
    assert (figures["total_return"], figures["annual_return"], figures["max_drawdown"]) == (-1, -1, 1)
    assert figures["sharpe"] < 0
    assert not book.returns["net"].iloc[4:].any()
    assert not book.ledgers["it"].holding.iloc[3:].any()
    assert book.trades[["exit_price", "exit_reason"]].to_numpy().tolist() == [[350, "closed out"]]


def test_frozen_prices_never_grow_a_position():
    market = walk(2, 700, "points")
    market.bars.iloc[300:] = market.close.iloc[300]
    score = np.linspace(0.5, 1, 600)
    holding = ledger_of(market, score, sizing="volatility").holding
    assert holding.iloc[204:].max() == holding.iloc[203] <= 1.1 * holding.iloc[199]


def test_delayed_orders_earn_what_a_later_fill_earns():
    market, score = walk(3), wandering(3, 500)
    late = book_of(market, score, fill="same_close", cost_band=False).delayed_excess()
    np.testing.assert_allclose(late, book_of(market, score, fill="next_close", cost_band=False).net)


def test_a_flat_study_has_no_trades():
    ledger = ledger_of(walk(0), np.zeros(50), sizing="volatility")
    assert ledger.trades.empty
    assert pd.api.types.is_float_dtype(ledger.trades["net"])
    assert not ledger.profit.net.any()


def test_volatility_sizing_waits_until_the_volatility_is_known():
    forecast = forecast_of(walk(9, 100), np.ones(100), sizing="volatility", stop={"multiple": 50})
    position = trade_alone(forecast).position
    assert np.flatnonzero(position)[0] == 10
    assert trade_alone(
        replace(forecast, published=position[:30].to_frame().assign(holding=np.nan))
    ).position.equals(position)
