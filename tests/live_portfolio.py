"""A desk that trades four shares by a rule."""

from live_desk import Desk, bars, copied_desk

EAGER = {"buffer": 0, "cost_band": False, "cost_bps": 10, "fill": "next_open"}


def describe(desk, names="abcd", trade=None, length=5, **changes):
    rule = {
        "plugins": None,
        "markets": {name: f"{name}.csv" for name in names},
        "trade": list(trade or names),
        "components": {"trend": {"type": "Trend", "length": length}},
        "meta_goal": {"components": ["trend"]},
        "knowledge": None,
        "collaboration": None,
        "execution": EAGER,
    }
    desk.describe(**rule | changes)


def by_market(done):
    return {order.market: order for order in done.orders}


def holdings_of(done):
    return {order.market: order.holding for order in done.orders}


def four_shares(home):
    """Run to bar 299. The file of a fifth share, `e`, lies ready."""
    desk = Desk(home, {name: bars(seed) for seed, name in enumerate("abcde", 1)})
    describe(desk)
    desk.first = desk.run()
    return desk


four = copied_desk(four_shares)
