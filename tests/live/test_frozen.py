"""One market's late or suspect bar freezes that market alone."""

import pytest
from live_desk import bars
from live_portfolio import EAGER, by_market, describe, holdings_of
from live_portfolio import four as four

from ensemble import EnsembleError
from ensemble.live.suspects import Accepted


def traded(done):
    return "".join(order.market for order in done.orders if order.new and order.quantity)


@pytest.mark.parametrize("days_late", [0, 2])
def test_a_late_market_keeps_its_holding_and_then_catches_up(four, days_late):
    held = holdings_of(four.first)
    held["c"] -= 3  # Its last order was not quite filled.
    for count in range(301, 302 + days_late):
        four.deliver(count, c=300)
        done = four.update(holdings=held)
        assert (done.status, done.held_back, traded(done)) == ("trade", {"c": four.date(300)}, "abd")
        assert holdings_of(done)["c"] == held["c"]
        held = holdings_of(done)
    assert four.update(holdings=held).status == "waiting"

    four.deliver(count)
    done = four.update(holdings=held)
    assert (done.held_back, done.revisions, traded(done)) == ({}, [], "c")
    assert done.added["market"].tolist() == ["c"] * (1 + days_late)
    backtest = four.backtest()
    assert four.table()["score"].tolist() == backtest.signals["score"].tolist()
    assert holdings_of(done)["c"] == pytest.approx(holdings_of(backtest)["c"], rel=0.1)


def test_each_suspect_bar_is_accepted_by_its_name(four):
    for name in "bc":
        four.prices[name].iloc[300:] *= 0.8
    four.deliver(301)
    done = four.update()
    assert (traded(done), list(done.held_back)) == ("ad", ["b", "c"])
    assert done.suspects[0].accept == f"b:{four.date(300)}"
    done = four.update(accept=done.suspects[0].accept)
    assert (done.added["market"].tolist(), list(done.held_back)) == (["b"], ["c"])


def test_a_date_that_clears_a_bar_does_not_clear_the_capital_too(four):
    four.prices["b"].iloc[300:] *= 0.8
    four.deliver(301)
    [suspect] = four.update(accept=four.date(300), capital=1e9).suspects
    assert suspect.accept == f"capital:{four.date(300)}"
    assert len(four.update(accept=[four.date(300), suspect.accept], capital=1e9).added) == 4


def test_all_wait_when_most_of_the_download_has_failed(four):
    four.deliver(300, a=301)
    done = four.update()
    assert (done.status, len(done.added), sorted(done.held_back)) == ("waiting", 0, ["b", "c", "d"])
    assert traded(four.update(accept_stale=True)) == "a"
    four.deliver(300, a=301, b=301)
    assert traded(four.update()) == "b"


def test_a_market_that_has_ended_is_named_once_and_then_sold(four):
    held = holdings_of(four.first)["c"]
    four.deliver(320, c=300)
    done = four.update()
    assert (list(done.held_back), holdings_of(done)["c"]) == (["c"], held)
    four.deliver(321, c=300)
    done = four.update()
    assert (done.held_back, by_market(done)["c"].start, by_market(done)["c"].holding) == ({}, held, 0)


def test_a_suspect_market_is_never_sold_for_being_stale(four):
    four.prices["c"].iloc[300:] *= 0.8
    for count in (301, 320, 321):
        four.deliver(count)
        assert holdings_of(four.update())["c"] == holdings_of(four.first)["c"] != 0
    four.deliver(322)
    done = four.update(accept=f"c:{four.date(300)}")
    assert (by_market(done)["c"].start, done.held_back) == (holdings_of(four.first)["c"], {})
    assert holdings_of(done)["c"] == four.table()["holding"].iloc[-2] != 0


def test_a_portfolio_does_not_wait_for_a_related_market(four):
    describe(four, "abcde", trade="abcd")
    four.run()
    four.deliver(301, e=300)
    done = four.update()
    assert (len(done.added), done.held_back) == (4, {"e": four.date(300)})


def test_a_bad_exchange_rate_freezes_the_markets_that_it_converts(four):
    four.prices["eur"] = bars(9)[["close"]] / 100
    markets = {name: f"{name}.csv" for name in "abc"} | {"d": {"path": "d.csv", "currency": "EUR"}}
    fx = {"EUR": {"path": "eur.csv", "quoted": "EURUSD"}}
    describe(four, markets=markets, execution=EAGER | {"currency": "USD", "fx": fx})
    four.deliver(300)
    four.run()
    four.prices["eur"].iloc[300] /= 10
    for count in (301, 303):
        four.deliver(count)
        done = four.update()
        assert (set(done.added["market"]), list(done.held_back)) == (set("abc"), ["execution.fx.EUR"])


def test_what_is_typed_to_accept():
    accepted = Accepted.of(["NYSE:IBM:2024-03-15 14:30", "20240318", "7203:2024-03-19"])
    assert [name for name, _ in accepted.entries] == ["NYSE:IBM", None, "7203"]
    assert accepted.covers("any", "2024-03-18 09:00")
    with pytest.raises(EnsembleError, match="corn:2024-03-15"):
        Accepted.of(["corn"])


def test_a_reversal_can_be_sent_as_two_orders(four):
    four.deliver(301)
    target = holdings_of(four.backtest())
    order = by_market(four.update(holdings=target | {"a": -target["a"] // 2}))["a"]
    closing, opening = order.legs
    assert (closing.effect, closing.quantity, opening.quantity) == (
        "close",
        abs(order.start),
        abs(target["a"]),
    )
    assert all(one.id.isalnum() and len(one.id) == 20 for one in (order, closing, opening))
    # A script that dies between the two gets the second again, under the same id.
    assert by_market(four.update(holdings=target | {"a": 0}))["a"].legs == [opening]
