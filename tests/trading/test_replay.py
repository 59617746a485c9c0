"""Random studies, replayed order by order in a plain ledger."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import carried_on, forecast_of, keep_book, listed, positions_of, until, walk, wandering
from trading.plain_ledger import follow

from ensemble.trading.execution import Execution
from ensemble.trading.next_orders import next_orders
from ensemble.trading.order_table import order_table

DATES = pd.bdate_range("2001-01-01", periods=330, name="date")


def random_study(seed, folder):
    """Forecasts for one to four markets with their own calendars, and each market's terms."""
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    rates = pd.Series(1.2 * np.exp(np.cumsum(random.normal(0, 0.005, len(DATES)))), DATES, name="close")
    rates.to_csv(folder / "EURGBP.csv")
    settings = {
        "fill": one_of("next_open", "next_close", "same_close"),
        "sizing": one_of("proportional", "unit", "volatility"),
        "capital": one_of(20_000, 250_000, 1e7),
        "max_exposure": one_of(0.5, 2, 10),
        "long_only": one_of(False, False, True),
        "stop": one_of(None, {"multiple": 1.5}),
        "cash": one_of(None, 4.0),
        "rebalance": one_of(None, None, None, "weekly"),
        "max_weight": one_of(None, None, 0.4),
        "compounding": one_of("half", "full", "none"),
        "currency": "GBP",
        "fx": {"EUR": folder / "EURGBP.csv"},
    }
    settings |= one_of({}, {}, {}, {"base": "equal_risk", "tilt": 0.2})
    forecasts, terms = {}, {}
    for number in range(one_of(1, 2, 3, 4)):
        is_open = random.random(len(DATES)) > 0.05
        if number:
            is_open[one_of(slice(0), slice(60), slice(260, None), slice(200, 230))] = False
        own = one_of(
            {"prices": "percent", "cost_bps": 3, "slippage_bps": 1, "borrow_bps": 150, "holding_bps": 20},
            {"prices": "percent", "cost_per_contract": 0.002, "lot": one_of(0.001, 100)},
            {"prices": "percent", "cost_bps": 2, "point_value": 20, "rolls": 4, "kind": "future"},
            {"prices": "points", "cost_points": 0.02, "cost_per_contract": 2, "point_value": 500, "rolls": 4},
        ) | {"currency": one_of("GBP", "GBX", "EUR")}
        market = walk([seed, number], is_open.sum(), own["prices"], DATES[is_open], volatility=0.015)
        market.bars.loc[random.random(is_open.sum()) < 0.1, "open"] = np.nan
        market.bars["volume"] = 1.0 * (random.random(is_open.sum()) > one_of(0, 0.05))
        market.bars.iloc[:40, -1] = 1.0
        market = replace(market, name=f"m{number}", late=one_of(False, False, True))
        forecast = forecast_of(market, wandering(seed * 10 + number, is_open.sum() - 40))
        forecasts[market.name] = replace(forecast, execution=Execution(**settings).for_market(listed(**own)))
        terms[market.name] = (
            own | {"fill": settings["fill"]} | ({"rates": rates} if own["currency"] == "EUR" else {})
        )
    return forecasts, terms


@pytest.mark.parametrize("seed", range(60))
def test_a_plain_ledger_that_follows_the_orders_agrees_to_the_cent(seed, tmp_path):
    forecasts, terms = random_study(seed, tmp_path)
    book = keep_book(forecasts)
    orders, dates, execution = order_table(book), book.dates, book.execution
    money, tied_up = pd.Series(0.0, dates), pd.Series(0.0, dates)
    for name, forecast in forecasts.items():
        own = orders[orders["market"] == name]
        lots = own["holding"] / terms[name].get("lot", 1)
        np.testing.assert_allclose(lots, lots.round(), rtol=1e-12)
        bars = forecast.market.bars.loc[forecast.dates[0] :]
        made, value = follow(own, bars, terms[name], dates[-1], book.ruin)
        money += made.reindex(dates, fill_value=0.0)
        tied_up += value.reindex(dates, method="ffill").fillna(0.0)
    assert book.trades["net"].sum() == pytest.approx(money.sum(), abs=0.005)

    years = (dates.to_series().diff() / pd.Timedelta(days=365.25)).fillna(0.0)
    equity = cash = capital = execution.capital
    for date, net in book.returns["net"].loc[: book.ruin].items():
        profit = money[date] + cash * (execution.cash or 0) / 100 * years[date]
        assert net * equity == pytest.approx(profit, abs=0.005)
        equity = {"none": capital, "full": equity + profit, "half": min(equity + profit, capital)}
        equity = equity[execution.compounding]
        cash = equity - tied_up[date]
        if execution.compounding == "half":
            cash = max(cash, min(1 - execution.max_exposure, 0) * equity)


@pytest.mark.parametrize("seed", range(60))
def test_holdings_obey_their_signals_and_limits(seed, tmp_path):
    forecasts, _ = random_study(seed, tmp_path)
    book = keep_book(forecasts)
    execution = book.execution
    # Equity is sized on before the day's last costs and closes, and nothing is sold in a halt.
    is_exact = not execution.rebalance and not book.quotes.is_one_contract
    allowed = 1 + (1e-6 if execution.compounding == "none" else 0.05)
    can_trade = book.total([~np.isnan(one.forecast.fill_price) for one in book.ordered]) == len(forecasts)
    for name, ledger in book.ledgers.items():
        assert (ledger.holding * ledger.position >= 0).all()
        assert not ledger.holding[ledger.position == 0].any()
        assert not execution.long_only or (ledger.holding >= 0).all()
        if execution.base is None:
            assert not ledger.holding[ledger.stopped].any()
        if execution.base is None and not execution.rebalance:
            assert (ledger.holding * forecasts[name].signal >= 0).all()
        if is_exact:
            weights = (ledger.holding.abs() * ledger.unit_exposure)[~np.isnan(ledger.forecast.fill_price)]
            assert weights.max() <= execution.weight_limit(name) * allowed
    if is_exact:
        used = book.total([one.holding.abs() * one.unit_exposure for one in book.ordered])
        assert used[can_trade].max() <= execution.max_exposure * allowed


@pytest.mark.parametrize("seed", [*range(25), 110])
def test_later_bars_published_rows_and_the_order_of_markets_change_nothing(seed, tmp_path):
    forecasts, _ = random_study(seed, tmp_path)
    whole = keep_book(forecasts)
    assert keep_book(dict(reversed(forecasts.items()))).returns.equals(whole.returns)
    for date in DATES[[125, 221, 281]]:
        part = keep_book({name: until(forecast, date) for name, forecast in forecasts.items()})
        assert positions_of(part).equals(positions_of(whole)[positions_of(whole)["date"] <= date])
        resumed = carried_on(part, forecasts)
        assert resumed.returns.equals(whole.returns)
        assert positions_of(resumed).equals(positions_of(whole))
        logged = order_table(part).set_index(["market", "date"])["quantity"]
        for order in next_orders(part):
            assert logged.get((order.market, pd.Timestamp(order.date)), 0) == order.quantity
