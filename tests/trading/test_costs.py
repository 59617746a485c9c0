from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import book_of, forecast_of, keep_book, ledger_of, listed, market_of, walk, wandering

from ensemble import EnsembleError
from ensemble.report.remarks import account_remarks
from ensemble.trading.cost_model import costs_in_volatility, paced_costs
from ensemble.trading.costs import CHARGES
from ensemble.trading.execution import Execution
from ensemble.trading.metrics import book_performance, exposure


@pytest.mark.parametrize("prices", ["percent", "points"])
def test_cost_volatility_and_rolls_are_shares_of_a_days_move(prices):
    execution = Execution(cost_volatility=0.03, rolls=6)
    trading, holding = costs_in_volatility(walk(0, prices=prices), execution, 252)
    np.testing.assert_allclose(trading[10:], 0.03)
    np.testing.assert_allclose(holding[10:], 0.03 * 12 / 252)
    hourly, _ = costs_in_volatility(walk(0, 3000, prices), execution, 252 * 9)
    assert hourly[10:].mean() == pytest.approx(0.03 * 3, rel=0.05)


def test_a_future_pays_a_typical_cost_and_rolls_by_default():
    trading, holding = costs_in_volatility(walk(0, prices="points"), Execution(), 252)
    assert (trading[-1], holding[-1] * 252) == pytest.approx((0.02, 0.16))


def test_a_fee_for_each_share_uses_the_price_really_paid():
    market = market_of([8.0, 8.0], unadjusted_close=[160.0, 160.0])
    ledger = ledger_of(market, [1, 1], cost_per_contract=0.01)
    assert ledger.profit.costs.sum() == pytest.approx(0.01 / 160)


def test_yearly_figures_follow_the_calendar_when_sessions_change():
    dates = pd.date_range("2001-01-01", periods=100).append(pd.bdate_range("2001-04-11", periods=800))
    forecast = forecast_of(walk(0, 900, dates=dates), np.ones(800), cost_bps=0, holding_bps=300)
    book = keep_book({"it": replace(forecast, bars_per_year=365.0)})
    assert book.bars_per_year == pytest.approx(261, abs=1)
    assert exposure(book)["annual_cost"] == pytest.approx(0.03, rel=0.02)


@pytest.mark.parametrize(("position", "yearly"), [(0, 0.05), (1, 0), (-1, 0.10)])
def test_cash_earns_interest(position, yearly):
    book = book_of(market_of([50.0] * 500), [position] * 500, cash=5, cost_bps=0, fill="same_close")
    assert book.net.sum() / (499 / book.bars_per_year) == pytest.approx(yearly)


def test_a_loan_pays_the_rate_and_its_spread():
    settings = {"base": {"it": 1.5}, "cash": "5%", "loan_bps": 100, "cost_bps": 0, "fill": "same_close"}
    book = book_of(market_of([50.0] * 500), [0] * 500, **settings)
    assert book.net.sum() / (499 / book.bars_per_year) == pytest.approx(-0.5 * 0.06)


def test_interest_does_not_flatter_the_sharpe_ratio_of_futures(tmp_path):
    market, score = walk(0, prices="points"), wandering(0, 500)
    pd.Series(np.linspace(-0.5, 8, 600), market.index, name="rate").to_csv(tmp_path / "tbill.csv")
    plain, paid = (book_of(market, score, cash=cash) for cash in (None, tmp_path / "tbill.csv"))
    for column in ("net", "benchmark"):
        assert book_performance(paid, column)["sharpe"] == pytest.approx(
            book_performance(plain, column)["sharpe"]
        )
    assert book_performance(paid)["annual_return"] > book_performance(plain)["annual_return"] + 0.04
    assert book_performance(book_of(market, np.zeros(500), cash=3))["sharpe"] == 0


def test_rates_must_cover_the_dates_and_be_the_right_way_round(tmp_path):
    market = walk(0)

    def holding(name, dates=market.index):
        pd.Series(125.0, dates, name="close").to_csv(tmp_path / name)
        execution = Execution(currency="USD", fx={"JPY": tmp_path / name}).for_market(listed(currency="JPY"))
        forecast = replace(forecast_of(market, [1]), execution=execution)
        return keep_book({"it": forecast}).ledgers["it"].holding.iloc[-1]

    assert holding("USDJPY.csv") == int(100_000 * 125 / market.close.iloc[-1])
    with pytest.raises(EnsembleError, match="quoted: USDJPY"):
        holding("yen.csv")
    with pytest.raises(EnsembleError, match="is needed on"):
        holding("USDJPY_old.csv", market.index[:300])


def test_an_expert_is_charged_less_than_its_turnover_only_where_the_account_paces_it():
    costs = np.array([0.001, 0.4])
    np.testing.assert_allclose(paced_costs(costs, Execution()) / costs, [1, 0.2], atol=0.04)
    for settings in ({"sizing": "unit"}, {"cost_band": False}):
        assert (paced_costs(costs, Execution(**settings)) == costs).all()


def test_a_first_order_pays_for_the_moves_seen_so_far():
    market = market_of([100, 103, 103], "points")
    ledger = ledger_of(market, [1, 1, 1], sizing="unit", cost_volatility=0.1, rolls=0, capital=1000)
    assert ledger.trades["cost"].item() == pytest.approx(0.3)


def test_a_loan_that_costs_nothing_is_pointed_out():
    market = market_of([50.0] * 500)

    def remarks(**settings):
        return " ".join(account_remarks(book_of(market, np.ones(500), base={"it": 1}, tilt=0.3, **settings)))

    assert "borrows 30% of its equity on average" in remarks()
    assert "borrows" not in remarks(cash=3) + remarks(max_exposure=1)


def test_on_fixed_capital_a_loss_of_all_of_it_is_ruin():
    book = book_of(market_of(100 * 1.01 ** np.arange(200)), -np.ones(200), fill="same_close")
    assert book.ruin == book.dates[np.flatnonzero(np.cumsum(book.net) <= -1)[0]]
    assert f"ruined on {book.ruin:%Y-%m-%d}" in account_remarks(book)[0]


@pytest.mark.parametrize("name", CHARGES)
def test_every_cost_is_charged_and_described_from_its_field_alone(name):
    market = walk(3, 120, "points" if CHARGES[name].unit == "points" else "percent")
    free = {"cost_volatility": 0, "rolls": 0, "cost_band": False}
    if name == "rolls":  # A roll pays the commission.
        free["cost_bps"] = 1
    without, stated = (book_of(market, -np.ones(100), **free | {name: amount}) for amount in (0, 3))
    assert stated.trades["cost"].sum() > without.trades["cost"].sum()
    assert f"3 {CHARGES[name].words}" in stated.execution.describe(market)


def test_a_small_order_pays_the_minimum_commission_and_its_slippage():
    market = market_of([100.0] * 4)
    costs = {"cost_per_contract": 0.01, "min_commission": 1.0, "slippage_bps": 2}
    ledger = ledger_of(market, [0.5, 0.55, 0.55, 0.0], sizing="weights", fill="same_close", **costs)
    assert ledger.money.traded.tolist() == [500, 50, 0, 550]
    np.testing.assert_allclose(ledger.money.trading_costs, [5 + 10, 1 + 1, 0, 5.5 + 11])


def test_longs_pay_funding_and_shorts_receive_it():
    market = market_of([100.0, 200.0, 200.0, 100.0, 100.0], rate=[0.01, 0.001, np.nan, 0.002, -0.001])
    settings = {"sizing": "weights", "fill": "same_close", "cost_bps": 0, "funding": "Rate"}
    ledger = ledger_of(market, [0.1, 0.2, -0.2, -0.1, 0.0], **settings)
    assert ledger.holding.tolist() == [100, 100, -100, -100, 0]
    np.testing.assert_allclose(ledger.money.holding_costs, [0, 10, 0, -40, 10])


@pytest.mark.parametrize(("name", "message"), [("fee", "lacks. It has 'rate'"), ("rate", "Write 0.01% as")])
def test_funding_that_is_missing_or_in_another_unit_is_refused(name, message):
    with pytest.raises(EnsembleError, match=message):
        ledger_of(market_of([100.0, 101.0], rate=[0.0, 3.0]), [0.5, 0.5], funding=name)
