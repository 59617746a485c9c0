"""The account in real contracts, against a ledger of their raw prices."""

import numpy as np
import pandas as pd
import pytest
from contract_files import CONTRACTS, POINT_VALUES, RULE, futures_study, ledger, write_contracts

from ensemble import Study
from ensemble.trading.order_table import order_table


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_a_ledger_of_raw_prices_that_follows_the_orders_earns_the_same(tmp_path, fill):
    result = futures_study(tmp_path, fill=fill, min_commission=10).run(jobs=1)
    orders = order_table(result.outcome.book)
    profit = ledger(orders, CONTRACTS, POINT_VALUES, fill, lambda contracts: max(3 * contracts, 10))
    returns = result.returns.set_index("date")["net"]
    assert orders["contract"].nunique() > 25
    assert (profit[returns.index] - 500_000 * returns).abs().max() < 1e-6
    assert result.trades["net"].sum() == pytest.approx(profit.sum())

    for order in orders.itertuples():
        assert order.reference_price == CONTRACTS[order.market][order.contract]["close"][order.date]
    months = result.signals.query("market == 'crude'").set_index("date")["contract"]
    wait = int(fill != "same_close")
    prices = CONTRACTS["crude"]
    at = "open" if fill == "next_open" else "close"
    for trade in result.trades.query("market == 'crude' and not open").itertuples():
        assert trade.entry_price == prices[months.shift(wait)[trade.entry_date]][at][trade.entry_date]
        assert trade.exit_price == prices[months.shift(wait + 1)[trade.exit_date]][at][trade.exit_date]

    rolls = result.outcome.book.ledgers["corn"].forecast.rolls
    may = pd.DataFrame(
        dict(zip(("open", "close"), rolls.prices("2019-05"), strict=True)), rolls.market.index
    ).dropna()
    assert may.index[[0, -1]].astype(str).tolist() == ["2019-02-19", "2019-05-03"]
    assert (
        may.to_numpy().tolist()
        == CONTRACTS["corn"]["2019-05"].loc[may.index, may.columns].to_numpy().tolist()
    )

    held = orders.groupby(["market", "contract"])["holding"].last()
    last = result.signals.groupby("market").last()
    assert held[held != 0].to_dict() == {
        (name, row.contract): row.holding for name, row in last.iterrows() if row.holding
    }


def test_a_halt_keeps_the_old_month_until_the_roll_can_fill(tmp_path):
    contracts = {month: bars.copy() for month, bars in CONTRACTS["corn"].items()}
    contracts["2019-07"].loc["2019-04-22":"2019-04-23", "volume"] = 0
    corn = {"contracts": write_contracts(tmp_path, contracts), "point_value": 50, "cost_points": 0}
    execution = {"base": {"corn": 1}, "tilt": 0, "buffer": 0.5, "fill": "next_open", "compounding": "none"}
    result = Study(markets={"corn": corn}, execution=execution, **RULE).run(jobs=1)
    orders = order_table(result.outcome.book)
    assert (orders["date"] == "2019-04-19").sum() == 2
    orders.loc[orders["date"].between("2019-04-19", "2019-04-22"), "date"] = pd.Timestamp("2019-04-23")
    profit = ledger(orders, {"corn": contracts}, POINT_VALUES, "next_open", lambda contracts: 0)
    returns = result.returns.set_index("date")["net"]
    assert (profit[returns.index] - 100_000 * returns).abs().max() < 1e-6


def test_the_ledger_agrees_where_the_volume_wanders_between_months(tmp_path):
    random = np.random.default_rng(0)
    contracts = {}
    for month, bars in CONTRACTS["crude"].items():
        contracts[month] = bars.assign(
            volume=np.ceil(bars["volume"] ** 0.3 * random.lognormal(5, 1, len(bars)))
        )
    crude = {"contracts": write_contracts(tmp_path, contracts), "point_value": 100, "cost_points": 0}
    execution = {"base": {"crude": 1}, "fill": "next_open", "compounding": "none"}
    result = Study(markets={"crude": crude}, execution=execution, **RULE).run(jobs=1)
    profit = ledger(
        order_table(result.outcome.book), {"crude": contracts}, POINT_VALUES, "next_open", lambda n: 0
    )
    returns = result.returns.set_index("date")["net"]
    assert (profit[returns.index] - 100_000 * returns).abs().max() < 1e-6
    assert np.diff(np.flatnonzero(result.outcome.book.ordered[0].forecast.rolls.is_ordered)).min() > 5


def test_cutting_the_files_moves_no_earlier_order(tmp_path):
    whole = order_table(futures_study(tmp_path / "whole").run(jobs=1).outcome.book)
    for date in ("2018-02-19", "2019-04-19"):
        cut = order_table(futures_study(tmp_path / date, until=date).run(jobs=1).outcome.book)
        pd.testing.assert_frame_equal(cut, whole[whole["date"] <= date], check_exact=True)
