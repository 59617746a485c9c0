from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import talib
from trading.made_up import calls_of, ledger_of, market_of, until, walk, wandering

from ensemble.trading.equity import equity_curve
from ensemble.trading.execution import Stop
from ensemble.trading.ledger import trade_alone
from ensemble.trading.metrics import performance, sharpe_ratio
from ensemble.trading.stops import stop_distances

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
    ledger = ledger_of(
        market, [1, 1, -1, 0, 0], fill=fill, rolls=0, cost_points=0.25, point_value=50, capital=10_000
    )
    expected = np.column_stack([np.array(points) - 0.25 * np.array(traded), points, benchmark])
    np.testing.assert_allclose(ledger.returns, expected * 50 / 10_000, atol=1e-15)
    assert ledger.turnover.tolist() == traded
    assert ledger.trades[["entry_price", "exit_price"]].to_numpy().ravel().tolist() == prices
    assert ledger.trades["exit_reason"].tolist() == ["reversal", "signal"]
    np.testing.assert_allclose(
        ledger.trades["gross"], [50 * (prices[1] - prices[0]), 50 * (prices[2] - prices[3])]
    )
    np.testing.assert_allclose(ledger.trades["cost"], 25)


@pytest.mark.parametrize(
    ("fill", "equity"),
    [
        ("same_close", [1, 1.02, 1.01, 1.01 * (1 - 4 / 101), 1.01 * (1 - 4 / 101)]),
        ("next_close", [1, 1, 101 / 102, 105 / 102, 105 / 102 * (1 + 1 / 105)]),
        ("next_open", [1, 102 / 101, 1, 102 / 101 * (1 - 3 / 102), 102 / 101 * (1 - 4 / 102)]),
    ],
)
def test_five_bars_in_percent(fill, equity):
    ledger = ledger_of(market_of(**FIVE), [1, 1, -1, 0, 0], fill=fill, cost_bps=10)
    np.testing.assert_allclose((1 + ledger.returns["gross"]).cumprod(), equity)
    np.testing.assert_allclose(
        ledger.returns["gross"] - ledger.returns["net"], 0.001 * ledger.turnover, atol=1e-15
    )
    assert ledger.turnover.sum() == 4


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_the_sign_of_todays_return_has_no_edge(fill):
    market = walk(0, 20_000)
    ledger = ledger_of(market, np.sign(market.close.diff().iloc[1:]).to_numpy(), fill=fill)
    assert abs(sharpe_ratio(ledger.returns["gross"], 252)) < 0.35


def test_always_long_is_the_benchmark():
    market = walk(1)
    returns = ledger_of(market, np.ones(500), cost_bps=0).returns
    assert returns["net"].equals(returns["benchmark"])
    assert (1 + returns["benchmark"]).prod() == pytest.approx(market.close.iloc[-1] / market.open.iloc[101])


def test_long_from_minus_ten_to_minus_eight_earns_two_points():
    ledger = ledger_of(market_of([-10, -9, -8], "points"), [1, 1, 1], fill="same_close", cost_points=0)
    [only] = ledger.trades.itertuples()
    assert (only.net, only.open, only.bars) == (pytest.approx(2), True, 2)


@pytest.mark.parametrize("settings", SETTINGS)
def test_points_do_not_depend_on_the_level(settings):
    market = walk(2, prices="points")
    shifted = replace(market, bars=market.bars - 150)
    one, other = (ledger_of(m, wandering(2, 500), **settings) for m in (market, shifted))
    np.testing.assert_allclose(one.returns, other.returns, atol=1e-12)
    assert one.costs.sum() > 0


@pytest.mark.parametrize("prices", ["percent", "points"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_trades_add_up_to_the_change_in_equity(settings, prices):
    holding = {"holding_points": 3} if prices == "points" else {"holding_bps": 50, "borrow_bps": 200}
    ledger = ledger_of(walk(3, prices=prices), wandering(3, 500), **settings, **holding)
    final = equity_curve(ledger.returns["net"].to_numpy(), compound=prices == "percent")[-1]
    assert len(ledger.trades) > 5
    assert ledger.trades["net"].sum() == pytest.approx((final - 1) * 100_000)


def test_net_never_rises_with_costs():
    nets = [ledger_of(walk(4), wandering(4, 500), cost_bps=cost).returns["net"] for cost in (0, 1, 50)]
    assert (nets[0] >= nets[1]).all()
    assert (nets[1] >= nets[2]).all()


def test_each_kind_of_cost():
    market, score = market_of([50.0] * 4), [-1, -1, 1, 1]
    costs = {
        "cost_bps": 2,
        "slippage_bps": 3,
        "cost_per_contract": 0.005,
        "holding_bps": 252,
        "borrow_bps": 504,
    }
    ledger = ledger_of(market, score, fill="same_close", **costs)
    np.testing.assert_allclose(ledger.costs * 1e4, [6, 3, 12 + 3, 1])
    costs = {"cost_per_contract": 2, "slippage_points": 0.1, "holding_points": 25.2, "point_value": 50}
    ledger = ledger_of(replace(market, prices="points"), score, fill="same_close", **costs)
    np.testing.assert_allclose(ledger.costs * 100_000, [7, 5, 14 + 5, 5])


def test_position_follows_the_score_behind_a_buffer():
    ledger = ledger_of(walk(0), [0.5, 0.53, 0.6, 0.02, 0.0, 0.02, -0.02, np.nan])
    assert ledger.position.tolist() == [0.5, 0.5, 0.6, 0.02, 0, 0.02, -0.02, 0]


def test_unit_position_follows_the_signal():
    score = [0.3, 0.6, 0.1, 0.3, -0.3, -0.6, -0.1, 0.3, 0.6, -0.6, 0.0]
    assert ledger_of(walk(0), score, sizing="unit").position.tolist() == [0, 1, 1, 1, 0, -1, -1, 0, 1, -1, 0]
    long_only = ledger_of(walk(0), score, sizing="unit", long_only=True)
    assert long_only.position.tolist() == [0, 1, 1, 1, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("prices", ["percent", "points"])
def test_volatility_sizing_reaches_its_target(prices):
    market = walk(5, 4000, prices, volatility=0.02)
    ledger = ledger_of(market, wandering(5, 3500), sizing="volatility", target_volatility=0.12)
    assert performance(ledger.returns["net"], 252)["volatility"] == pytest.approx(0.12, rel=0.12)


def test_a_quiet_market_is_levered_only_up_to_the_cap():
    ledger = ledger_of(walk(5, volatility=1e-4), wandering(5, 500), sizing="volatility", max_exposure=1.5)
    assert ledger.position.abs().max() == pytest.approx(1.5)


@pytest.mark.parametrize("sizing", ["proportional", "unit"])
def test_stop_trails_exits_and_waits_for_a_fresh_call(sizing):
    # Every move is one point, so the average true range is 1.
    market = market_of([100, 101, 102, 103, 102, 101, 102, 103, 104], "points")
    ledger = ledger_of(
        market, [1, 1, 1, 1, 1, 1, -0.3, 1], sizing=sizing, long_only=True, stop={"multiple": 2}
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
    calls = calls_of(walk(7, prices=prices), wandering(7, 500), **settings)
    whole = trade_alone(calls)
    for rows in (1, 2, 63, 317, 500):
        part = trade_alone(until(calls, calls.dates[rows - 1]))
        assert part.position.equals(whole.position.iloc[:rows])
        assert part.returns.equals(whole.returns.iloc[:rows])
        resumed = trade_alone(replace(calls, published=part.position.to_numpy()))
        for name in ("position", "stop", "returns", "trades"):
            assert getattr(resumed, name).equals(getattr(whole, name))


@pytest.mark.parametrize(
    ("settings", "published", "expected"),
    [
        ({}, [-1, 0.13], [-1, 0.13, 0.13, 0.13]),
        ({"sizing": "unit"}, [1, -1], [1, -1, -1, -1]),
        ({"stop": {"multiple": 50}}, [0.1, 0], [0.1, 0, 0, 0]),
    ],
)
def test_different_published_positions_stand_and_are_carried_on(settings, published, expected):
    calls = calls_of(walk(8), [0.1] * 4, **settings)
    ledger = trade_alone(replace(calls, published=np.array(published)))
    assert ledger.position.tolist() == expected


def test_an_order_waits_through_a_blank_close():
    ledger = ledger_of(market_of([100, np.nan, 110, 121]), [1, 1, 1, 1], fill="next_close", cost_bps=0)
    np.testing.assert_allclose(ledger.returns["net"], [0, 0, 0, 0.1])
    held = ledger_of(market_of([100, np.nan, 110, 121]), [1, 0, 1, 1], fill="same_close", cost_bps=0)
    np.testing.assert_allclose(held.returns["net"], [0, 0, 0.1, 0.1])


def test_an_account_cannot_lose_more_than_all():
    ledger = ledger_of(market_of([100, 100, 350, 100, 50]), [-1, -1, 1, -1, -1], fill="same_close")
    figures = performance(ledger.returns["net"], 252)
    assert (figures["total_return"], figures["annual_return"], figures["max_drawdown"]) == (-1, -1, 1)
    assert ledger.trades["net"].sum() == pytest.approx(-100_000)


def test_a_flat_study_has_no_trades():
    ledger = ledger_of(walk(0), np.zeros(50), sizing="volatility")
    assert ledger.trades.empty
    assert pd.api.types.is_float_dtype(ledger.trades["net"])
    assert not ledger.returns["net"].any()


def test_volatility_sizing_waits_until_the_volatility_is_known():
    calls = calls_of(walk(9, 100), np.ones(100), sizing="volatility", stop={"multiple": 50})
    position = trade_alone(calls).position
    assert np.flatnonzero(position)[0] == 10
    assert trade_alone(replace(calls, published=position.to_numpy()[:30])).position.equals(position)
