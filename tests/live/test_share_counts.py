"""Splits, payouts and changes of unit: the count of shares is read from the file, or given, or not used."""

import pandas as pd
import pytest
from live_desk import bars, contents
from live_desk import desk as desk

from ensemble.live.corporate_actions import Rescaling, share_rescaling, whole_lots_of
from ensemble.store.opening import writing

RULE = """
import pandas as pd

def hold(markets, side=1.0, bars=1000):
    index = markets.traded.close.index
    return pd.Series([side * (bar < bars) for bar in range(len(index))], index)
"""


def holding(desk, frame, side=1.0, bars=300, execution=None, **market):
    """Run a rule that holds from the start and goes flat on the next bar, and give what it holds."""
    desk.write("rule.py", RULE)
    desk.describe(
        plugins=["rule.py"],
        markets={"a": {"path": "a.csv", **market}},
        components={"view": {"type": "hold", "side": side, "bars": bars}},
        meta_goal={"components": ["view"]},
        knowledge=None,
        collaboration=None,
        execution={"buffer": 1} | (execution or {}),
    )
    desk.prices = {"a": frame}
    desk.deliver(300)
    return desk.run().orders[0].holding


def next_day(desk, prices, **options):
    desk.prices = {"a": prices}
    desk.deliver(301)
    return desk.update(**options)


def as_yahoo(split=0.0, payout=0.0, columns=("Dividends", "Stock Splits")):
    """Yahoo rescales quoted closes at a split, and only the adjusted ones at a dividend."""
    close = bars(1, 301)["close"] / (split or 1)
    frame = pd.DataFrame({"Close": close, "Adj Close": close * (1 - payout), "Dividends": 0.0})
    frame["Stock Splits"] = 0.0
    frame.iloc[300] = [frame.iloc[300, 1], frame.iloc[300, 1], payout * close.iloc[299], split]
    return frame[["Close", "Adj Close", *columns]]


@pytest.mark.parametrize(
    ("side", "split", "payout", "new", "old"),
    [
        (1, 1.1, 0, 11, 10),
        (1, 0.1, 0, 1, 10),
        (-1, 1 / 7, 0, 1, 7),
        (1, 0, 0.2, 1, 1),
        (1, 1.02, 0.3, 51, 50),
    ],
)
def test_the_files_own_columns_say_what_is_held(desk, side, split, payout, new, old):
    held = holding(desk, as_yahoo(), side)
    done = next_day(desk, as_yahoo(split, payout))
    [order] = done.orders
    assert (done.status, done.revisions, order.holding) == ("trade", [], 0)
    assert order.start == side * (abs(held) * new // old)


@pytest.mark.parametrize(
    ("before", "after", "multiple"),
    [
        (bars(1), bars(1) / 1.1, 1.1),
        (bars(1), bars(1) * 0.8, 1),
        (as_yahoo(columns=()), as_yahoo(split=1.03, columns=()), 1.03),
        (as_yahoo(columns=()), as_yahoo(payout=0.2, columns=()), 1),
        (as_yahoo(), as_yahoo(split=2).assign(**{"Stock Splits": 0.0}), 2),
    ],
)
def test_what_the_file_does_not_explain_waits_for_holdings(desk, before, after, multiple):
    held = int(holding(desk, before, bars=1000) * multiple)
    saved = contents(desk.out)
    done = next_day(desk, after, accept=desk.date(300))
    assert (done.status, done.suspects[0].kind, done.orders) == ("suspect", "rescaling", [])
    assert contents(desk.out) == saved
    [order] = desk.update(holdings={"a": held}).orders
    assert (order.start, order.quantity) == (held, 0)


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_change_of_unit_gives_no_order_even_with_holdings(desk, factor):
    currency = "GBX" if factor < 1 else "GBP"
    held = holding(desk, bars(1), bars=1000, currency=currency, execution={"currency": "GBP"})
    for options in ({}, {"holdings": {"a": held}}, {"holdings": {"a": held}, "accept": desk.date(300)}):
        done = next_day(desk, bars(1) * factor, **options)
        assert (done.status, done.suspects[0].kind, done.orders) == ("suspect", "unit", [])


def test_holdings_that_lag_a_stated_split_buy_nothing(desk):
    held = holding(desk, as_yahoo(), bars=1000)
    done = next_day(desk, as_yahoo(split=2), holdings={"a": held})
    assert (done.suspects[0].kind, done.orders) == ("holdings", [])
    assert desk.update(holdings={"a": 2 * held}).orders[0].quantity == 0


def test_a_hundredfold_split_is_shown_by_the_holding(desk):
    held = holding(desk, bars(1))
    [order] = next_day(desk, bars(1) / 100, holdings={"a": 100 * held}).orders
    assert (order.action, order.quantity) == ("sell", 100 * held)


def test_a_future_that_moves_from_cents_to_dollars_gives_no_order(desk):
    held = holding(desk, bars(1), prices="points", point_value=50)
    done = next_day(desk, bars(1) / 100 + 0.03, holdings={"a": held}, accept=desk.date(300))
    assert (done.suspects[0].kind, done.orders) == ("unit", [])


def test_a_split_shows_as_a_step_where_history_does_not_move():
    today = bars(1, 301)[["close"]].assign(unadjusted_close=lambda own: own["close"] * 30)
    today.iloc[300, 1] /= 2
    assert share_rescaling(today[:300], today).unexplained == pytest.approx(2)
    stated = today.assign(split=[1.0] * 300 + [2.0])
    assert share_rescaling(stated[:300], stated) == Rescaling(split=2)


def test_a_split_that_is_printed_to_four_digits_loses_no_share():
    today = bars(1, 301)[["close"]].assign(split=[1.0] * 300 + [0.3333])
    split = share_rescaling(today[:300] / [3, 1], today).split
    assert whole_lots_of(3000 * split, 1) == 1000


def test_a_point_value_is_in_dollars_for_a_future_in_cents(desk):
    future = {"prices": "points", "point_value": 50}
    execution = {"currency": "USD", "sizing": "volatility"}
    in_dollars = holding(desk, bars(1), execution=execution, currency="USD", **future)
    assert holding(desk, bars(1), execution=execution, currency="USX", **future) == in_dollars > 0


def test_rows_that_took_a_point_value_for_cents_go_on_only_when_accepted(desk):
    holding(desk, bars(1), execution={"currency": "USD"}, currency="USX", prices="points", point_value=50)
    with writing(desk.out) as folder:
        folder.save({}, folder.manifest.publication.model_copy(update={"method": 2}))
    assert next_day(desk, bars(1)).suspects[0].kind == "multiplier"
    assert len(desk.update(accept=desk.date(300)).added) == 1
    desk.deliver(302)
    assert len(desk.update().added) == 1
