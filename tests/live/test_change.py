"""`update --change`: the account goes on under another study, and what it did so far stands."""

import json

import numpy as np
import pandas as pd
import pytest
from live_desk import bars, contents, copied_desk, same
from live_portfolio import EAGER, by_market, describe, four_shares, holdings_of
from live_portfolio import four as four

from ensemble import EnsembleError, compare
from ensemble.store.tables import read_table

DEARER = EAGER | {"cost_bps": 50, "target_volatility": 0.05}


@copied_desk
def live(home):
    """Updated to bar 301."""
    four = four_shares(home)
    four.deliver(301)
    four.update()
    four.deliver(302)
    four.held = holdings_of(four.update())
    four.before = contents(four.out)
    return four


def only_appended(desk):
    after = contents(desk.out)
    return all(
        after[name].startswith(desk.before[name]) for name in ("signals.csv", "returns.csv", "orders.csv")
    )


def saved_equity(desk):
    return json.loads((desk.out / "manifest.json").read_bytes())["publication"]["account"]["money"]["equity"]


def equity_of(returns, capital=100_000):
    equity = capital
    for net in returns:
        equity = min(equity * (1 + net), capital)
    return equity


@pytest.mark.parametrize("with_a_bar", [True, False])
def test_a_market_is_swapped_and_the_returns_are_those_of_its_orders(live, with_a_bar):
    describe(live, "abce", execution=DEARER, length=9)
    with pytest.raises(EnsembleError, match="--change"):
        live.update()
    live.deliver(302 + with_a_bar)
    done = live.update(change=True)
    closing = by_market(done)["d"]
    assert (closing.start, closing.holding, closing.new) == (live.held["d"], 0, True)
    assert (done.change.after, done.change.added, done.change.dropped) == (live.date(301), ["e"], ["d"])
    for count in range(303, 308):
        live.deliver(count)
        done = live.update()
    assert (list(by_market(done)), done.notes, only_appended(live)) == (list("abce"), [], True)

    signals, fresh = live.table(), live.backtest().signals
    later = signals[signals["date"] > live.date(301)]
    assert later[later["market"] == "d"]["holding"].tolist() == [0]
    assert signals[signals["market"] == "e"]["date"].min() == pd.Timestamp(live.date(302))
    columns = ["date", "market", "score", "position"]
    same(*(one[columns].reset_index(drop=True) for one in (later[later["market"] != "d"], fresh[-20:])))

    # A ledger of orders.csv. Each fills at the next open, but the dropped market is sold at its close.
    orders, profit = read_table(live.out / "orders.csv", ("market", "id")), 0
    for name, own in orders.groupby("market"):
        prices = live.prices[name][:307]
        held = own.groupby("date")["holding"].last().reindex(prices.index).ffill().shift().fillna(0)
        if name == "d":
            held[302 + with_a_bar :] = 0
        bought = held.diff()
        gross = held.shift() * prices["close"].diff() + bought * (prices["close"] - prices["open"])
        own_profit = gross - bought.abs() * prices["open"] * (0.001 if name == "d" else 0.005)
        if name == "d":
            own_profit[302 + with_a_bar :] = 0
            own_profit.iloc[302] -= abs(live.held["d"]) * prices["close"].iloc[301 + with_a_bar] * 0.001
            if not with_a_bar:  # Its last order had yet to fill, and is paid for at the close too.
                waiting = live.held["d"] - held.iloc[301]
                own_profit.iloc[302] -= abs(waiting) * prices["close"].iloc[301] * 0.001
        profit += own_profit[302:]
    net = live.table("returns")["net"].to_numpy()
    equities = np.array([equity_of(net[:stop]) for stop in range(len(net) - 5, len(net))])
    np.testing.assert_allclose(net[-5:] * equities, profit, atol=1e-6)
    assert saved_equity(live) == pytest.approx(equity_of(net))
    assert compare(live.out).tries == 2


def test_a_dry_run_shows_the_orders_and_undo_takes_the_change_back(live):
    describe(live, "abc")
    live.deliver(303)
    shown = live.update(change=True, dry_run=True)
    assert contents(live.out) == live.before
    assert live.update(change=True).orders == shown.orders
    assert (live.out / f"study-until-{live.date(301)}.yaml").read_bytes() == live.before["study.yaml"]
    assert "takes back the change" in " ".join(live.update(undo=True).notes)
    after = contents(live.out)
    assert [name for name in after if "/" not in name and after[name] != live.before[name]] == [
        "manifest.json"
    ]
    describe(live)
    live.update()
    same(live.table(), live.backtest().signals)


def test_a_dropped_market_is_ordered_closed_until_it_is_flat_and_may_come_back(live):
    describe(live, "abc")
    (live.home / "d.csv").unlink()
    done = live.update(change=True, holdings=live.held)
    assert "cannot be read" in done.notes[0]
    live.deliver(303)
    done = live.update(holdings=holdings_of(done) | {"d": 7})  # It was not all sold.
    assert (by_market(done)["d"].action, by_market(done)["d"].quantity) == ("sell", 7)
    live.deliver(304)
    assert "d" not in by_market(live.update(holdings=holdings_of(done)))

    describe(live)
    live.deliver(305)
    again = by_market(live.update(change=True))["d"]
    rows = live.table().query("market == 'd'")
    assert (again.start, rows["date"].tolist()[-3:]) == (0, list(live.prices["d"].index[[301, 302, 304]]))
    assert (only_appended(live), compare(live.out).tries) == (True, 2)
    assert saved_equity(live) == pytest.approx(equity_of(live.table("returns")["net"]))


def test_a_market_that_is_frozen_through_a_change_loses_no_profit(live):
    live.deliver(303, c=302)
    live.update()
    live.before = contents(live.out)
    describe(live, execution=DEARER)
    live.deliver(304, c=302)
    live.update(change=True)
    live.deliver(305)
    assert len(live.update().added) == 6
    assert contents(live.out)["returns.csv"].startswith(live.before["returns.csv"])
    assert saved_equity(live) == pytest.approx(equity_of(live.table("returns")["net"]))


def test_a_new_unit_waits_for_the_real_holdings_and_makes_no_profit(live):
    live.prices["a"] *= 100
    markets = {name: f"{name}.csv" for name in "abcd"} | {"a": {"path": "a.csv", "currency": "USX"}}
    describe(live, markets=markets, execution=EAGER | {"currency": "USD"})
    live.deliver(303)
    done = live.update(change=True)
    assert (done.status, done.orders, contents(live.out)) == ("suspect", [], live.before)
    done = live.update(change=True, holdings=live.held)
    assert done.orders[0].holding == pytest.approx(live.backtest().orders[0].holding, abs=2)
    assert live.table("returns")["net"].iloc[-1] == pytest.approx(
        live.backtest().returns["net"].iloc[-1], abs=1e-5
    )
    assert saved_equity(live) == pytest.approx(equity_of(live.table("returns")["net"]))


def test_a_new_capital_keeps_the_drawdown_and_is_guarded(live):
    equity = saved_equity(live)
    describe(live, execution=EAGER | {"capital": 1_000_000})
    assert live.update(change=True).suspects[0].kind == "capital"
    describe(live, execution=EAGER | {"capital": 150_000})
    live.update(change=True)
    assert (saved_equity(live), only_appended(live)) == (pytest.approx(1.5 * equity), True)


def test_a_trained_study_changes_its_windows_and_the_report_names_it(four, in_full):
    four.prices["b"] = bars(2).drop(bars(2).index[250])
    four.describe(trade=["a", "b"])
    four.deliver(300, b=299)
    four.run()
    four.deliver(302, b=301)
    four.update()
    four.before = contents(four.out)
    markets = {name: f"{name}.csv" for name in "be"}
    four.describe(markets=markets, trade=["b", "e"], walk_forward={"train": 150, "test": 30})
    four.deliver(304, b=303)
    in_full("report.html")
    four.update(change=True)
    summary = json.loads((four.out / "summary.json").read_bytes())
    assert (summary["live"]["first"], summary["tries"]["count"]) == (four.date(300), 3)
    assert summary["account"]["equity"] == pytest.approx(equity_of(four.table("returns")["net"]))
    assert f"The study was changed after {four.date(301)}" in (four.out / "report.html").read_text("utf-8")
    windows = four.table().query("market == 'b'")["window"].tolist()
    assert (windows[-3] + 1, only_appended(four)) == (windows[-1], True)
    decided = four.table("decisions")
    assert decided.empty or decided.query("market == 'e'")["window"].nunique() <= 1
