"""Updates go on from the saved state of the account, whatever the vendor does to old prices."""

import json

import numpy as np
import pytest
from live_desk import bars, same
from live_desk import desk as desk

RULE = {"knowledge": None, "collaboration": None, "meta_goal": {"components": ["own"]}}
HELD = {"base": {"a": 1}, "tilt": 0, "cost_bps": 0, "compounding": "full"}


@pytest.fixture(autouse=True)
def with_the_summary(in_full):
    in_full()


def equity(desk):
    return json.loads((desk.out / "summary.json").read_bytes())["account"]["equity"]


def test_an_update_steps_only_through_the_new_dates(desk, monkeypatch):
    from ensemble.trading import state

    desk.describe(execution={"stop": {"multiple": 2}, "cash": 3}, **RULE)
    desk.run()
    desk.deliver(304)
    stepped, simulate = [], state.simulate
    monkeypatch.setattr(state, "simulate", lambda *given: stepped.append(len(given[4])) or simulate(*given))
    desk.update()
    assert stepped[0] == 4
    whole = desk.backtest()
    same(desk.table(), whole.signals)
    assert equity(desk) == whole.summary["account"]["equity"]


def test_a_corrected_close_leaves_no_trace_in_the_equity(desk):
    desk.describe(execution=HELD, **RULE)
    desk.run()
    true = desk.prices["a"]
    desk.prices["a"] = true.copy()
    desk.prices["a"].iloc[300, 1] *= 1.02
    desk.deliver(301)
    desk.update()
    desk.prices["a"] = true
    desk.deliver(302)
    desk.update()
    assert equity(desk) == pytest.approx(desk.backtest().summary["account"]["equity"], rel=1e-4)


def test_a_dividend_is_counted_once_and_causes_no_order(desk):
    desk.describe(execution=HELD, **RULE)
    desk.run()
    before = equity(desk)
    paid = (desk.prices["a"] * 0.98).round(6)
    paid.iloc[300] = paid["close"].iloc[299]
    desk.prices["a"] = paid
    desk.deliver(301)
    [order] = desk.update().orders
    assert (order.quantity, equity(desk)) == (0, pytest.approx(before))


@pytest.mark.parametrize(("split", "payout"), [(1, 0.02), (2, 0)])
def test_prices_that_are_adjusted_forward_give_orders_in_real_shares(desk, split, payout):
    adjusted = bars(1) * 7
    multiple = np.where(np.arange(400) < 300, 7, 7 * split * (1 + payout))
    desk.prices["a"] = adjusted.assign(unadjusted_close=adjusted["close"] / multiple, split=1.0)
    desk.prices["a"].iloc[300, -1] = split
    desk.describe(execution=HELD | {"buffer": 0.2, "lot": 10}, **RULE)
    [first] = desk.run().orders
    assert first.holding * first.reference_price == pytest.approx(first.capital, rel=0.03)
    desk.deliver(301)
    [order] = desk.update().orders
    # A split gives the new shares, but a payout's must be bought.
    assert order.holding - order.quantity == split * first.holding
    assert order.quantity == pytest.approx(payout * first.holding, abs=5)
