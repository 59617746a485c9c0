"""Limits from the study file to the orders of `update`."""

import pandas as pd
from live_desk import desk as desk

EAGER = {"buffer": 0, "cost_band": False, "capital": 1_000_000}


def test_updates_give_a_backtests_limited_orders_and_name_the_limit(desk):
    desk.describe(markets={"a": {"path": "a.csv", "max_order": 7}, "b": "b.csv"}, execution=EAGER)
    desk.run()
    for bars in (301, 302, 303):
        desk.deliver(bars)
        [order] = desk.update().orders
        assert (order.quantity, order.limit) == (7, "max_order")
        assert "bound by max_order of 7" in order.sentence
    assert [order] == desk.backtest().orders
    last = pd.read_csv(desk.out / "orders.csv").iloc[-1]
    assert (last["id"], last["source"], last["limit"]) == (order.id, "live", "max_order")

    # The last order never filled, and the next still takes only one piece.
    desk.deliver(304)
    [after] = desk.update(holdings={"a": order.start}).orders
    assert (after.start, after.quantity, after.limit) == (order.start, 7, "max_order")

    # Its fill brings no second piece on the same bar.
    assert desk.update(holdings={"a": after.holding}).status == "idle"
