"""What holds an order back though every bar is sound: the account, the clock and unstated facts."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from live_desk import Desk, bars, contents, copied_desk
from live_desk import desk as desk
from typer.testing import CliRunner

from ensemble import EnsembleError
from ensemble.cli import app
from ensemble.core.window import WalkForward
from ensemble.data.source import Source
from ensemble.data.visible import load_visible
from ensemble.live.holdings import read_holdings

EAGER = {"buffer": 0, "cost_band": False}


@copied_desk
def under_way(home):
    """An account that has followed one update, with the next bar delivered."""
    desk = Desk(home)
    desk.describe(execution=EAGER)
    desk.run()
    desk.deliver(301)
    [desk.last] = desk.update(holdings={"a": 0}, capital=250_000).orders
    assert desk.last.holding
    desk.deliver(302)
    return desk


def printed(desk, *arguments):
    return CliRunner().invoke(app, [*arguments, str(desk.file), "--out", str(desk.out), "--jobs", "1"]).stdout


def kinds(done):
    return [suspect.kind for suspect in done.suspects]


def test_a_slip_in_the_capital_or_an_empty_reply_is_held_back(under_way):
    desk, before = under_way, contents(under_way.out)
    slips = {
        "capital": [{"capital": 2_500_000}, {"capital": 25_000}],
        "holdings": [{"holdings": {"a": units * desk.last.holding}} for units in (0, -1, 3)],
    }
    for kind, each in slips.items():
        for options in each:
            done = desk.update(**options)
            assert (done.status, kinds(done), done.orders) == ("suspect", [kind], [])
    assert contents(desk.out) == before
    half_filled = {"a": desk.last.holding // 2}
    assert desk.update(holdings=half_filled, capital=500_000, dry_run=True).status == "trade"
    [order] = desk.update(holdings={"a": 0}, capital=2_500_000, accept=desk.date(301)).orders
    assert (order.start, order.capital, order.new) == (0, 2_500_000, True)


def test_an_order_that_never_filled_is_not_idle(under_way):
    desk, held = under_way, {"a": under_way.last.holding}
    [order] = desk.update(holdings=held).orders
    done = desk.update(holdings=held)
    assert (done.status, kinds(done), done.orders[0].new) == ("suspect", ["unfilled"], False)
    [again] = desk.update(holdings=held, accept=desk.date(301)).orders
    assert (again.id, again.new) == (order.id, True)
    assert desk.update(holdings={"a": order.holding}).status == "idle"


@pytest.mark.parametrize("was_traded", [False, True])
def test_an_order_that_may_have_been_printed_is_not_given_again_unasked(under_way, monkeypatch, was_traded):
    def killed(*_):
        raise KeyboardInterrupt

    desk = under_way
    [lost] = desk.update(dry_run=True).orders
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ensemble.live.update.mark_delivered", killed)
        desk.update()
    desk.deliver(303)
    for _ in range(2):
        done = desk.update()
        assert (kinds(done), done.orders, len(done.added)) == (["undelivered"], [], 0)
    held = lost.holding if was_traded else lost.start
    assert desk.update(holdings={"a": held}).orders[0].start == held
    assert (lost.id in set(pd.read_csv(desk.out / "orders.csv")["id"])) == was_traded


def test_running_again_keeps_the_capital_and_sends_nothing_twice(under_way):
    desk = under_way
    [last] = desk.update().orders
    assert desk.run().orders == [last]
    assert json.loads(printed(desk, "run", "--json"))["status"] == "idle"
    desk.deliver(303)
    [order] = desk.update().orders
    assert (order.capital, order.start) == (250_000, last.holding)

    desk.describe(execution=EAGER | {"sizing": "unit"})
    assert json.loads(printed(desk, "run", "--json"))["orders"] == []
    assert kinds(desk.update()) == ["replaced"]
    [changed] = desk.update(holdings={"a": order.holding}).orders
    assert (changed.capital, changed.start) == (250_000, order.holding)
    assert desk.update().status == "idle"


def test_a_future_with_no_point_value_gives_no_order_anywhere(tmp_path, in_full):
    in_full("report.html")
    desk = Desk(tmp_path / "desk")
    desk.describe(markets={"a": {"path": "a.csv", "prices": "points"}, "b": "b.csv"}, trade=["a", "b"])
    words = "no point_value is stated for"
    result = desk.run()
    assert (result.orders, result.summary["orders"], words in str(result)) == ([], [], True)
    assert words in (desk.out / "report.html").read_text(encoding="utf-8")
    reply = json.loads(printed(desk, "run", "--json"))
    assert (reply["status"], reply["orders"]) == ("suspect", [])
    desk.deliver(301)
    done = desk.update(holdings={"a": 0, "b": 0}, accept=desk.date(300))
    assert (kinds(done), done.orders, len(done.added)) == (["point_value"], [], 2)
    assert "live" not in set(pd.read_csv(desk.out / "orders.csv")["source"])


def test_a_wild_cell_in_a_field_holds_the_row_back(desk):
    desk.prices["a"]["carry"] = np.random.default_rng(0).normal(0, 0.02, 400)
    desk.deliver(300)
    desk.run()
    desk.prices["a"].iloc[300, 2] = -9999
    desk.deliver(301)
    done = desk.update()
    assert (done.status, len(done.added), "carry" in done.suspects[0].sentence) == ("suspect", 0, True)


def test_a_future_is_valued_by_its_own_history(desk):
    desk.describe(markets={"a": {"path": "a.csv", "prices": "points", "point_value": 50}, "b": "b.csv"})
    most = desk.run().signals["holding"].abs().max()
    done = desk.update(holdings={"a": 10 * most})
    [order] = desk.update(holdings={"a": 10 * most}, accept=desk.date(299)).orders
    face_value = order.quantity * desk.prices["a"]["close"].iloc[299] * 50
    assert (kinds(done), f"{face_value:,.0f}" in done.suspects[0].sentence) == (["order"], True)


def at(monkeypatch, time):
    monkeypatch.setattr("ensemble.data.unfinished._now", lambda: np.datetime64(time))


NEW_YORK = {"timezone": "America/New_York"}


@pytest.mark.parametrize(
    ("last", "step", "settings", "closes"),
    [
        ("2021-07-07", "B", {"calendar": "XNYS"}, "2021-07-07 20:00"),
        ("2021-11-26", "B", {"calendar": "XNYS"}, "2021-11-26 18:00"),  # The day after Thanksgiving is short.
        ("2021-07-07", "B", {"session_close": "14:30", **NEW_YORK}, "2021-07-07 18:30"),
        ("2021-07-07", "D", {"calendar": "24/7"}, "2021-07-08 00:00"),
        ("2021-07-07", "B", {}, "2021-07-08 00:00"),
        ("2021-07-07 10:00", "h", {"stamped": "open", **NEW_YORK}, "2021-07-07 15:00"),
        ("2021-07-07 10:00", "h", {"stamped": "close", **NEW_YORK}, "2021-07-07 14:00"),
        ("2021-07-07 10:00", "h", {}, "2021-07-07 23:00"),
        ("2021-07-12", "W-MON", {"calendar": "XNYS"}, "2021-07-16 20:00"),
    ],
)
def test_a_bar_is_used_from_the_moment_when_it_has_closed(monkeypatch, last, step, settings, closes):
    source = Source(frame=bars(1, index=pd.date_range(end=last, periods=50, freq=step)), **settings)
    for seconds, count in ((-1, 49), (0, 50)):
        at(monkeypatch, pd.Timestamp(closes) + pd.Timedelta(seconds=seconds))
        assert len(load_visible("a", source, WalkForward()).bars) == count


def test_no_order_rests_on_a_bar_that_has_not_closed(desk, monkeypatch):
    dates = pd.bdate_range(end="2021-07-07", periods=301, name="date")
    desk.prices = {"a": bars(1, index=dates), "b": bars(2, index=dates)}
    desk.describe(markets={name: {"path": f"{name}.csv", "calendar": "XNYS"} for name in "ab"})
    desk.deliver(301)
    at(monkeypatch, "2021-07-07T19:00")
    result = desk.run()
    assert (result.orders[0].date, "not known to have closed" in str(result)) == ("2021-07-06", True)
    done = desk.update(accept="2021-07-07", accept_stale=True)
    assert (done.status, len(done.added), done.held_back) == ("waiting", 0, {"a": "2021-07-07"})

    at(monkeypatch, "2021-07-07T21:00")
    before_the_close = pd.Timestamp("2021-07-07 19:00").timestamp()
    os.utime(desk.home / "a.csv", (before_the_close, before_the_close))
    assert desk.update().status == "waiting"
    desk.deliver(301)
    assert len(desk.update().added) == 1


def test_with_no_closing_time_todays_bar_waits_until_it_is_accepted(desk, monkeypatch):
    desk.run()
    desk.deliver(301)
    at(monkeypatch, f"{desk.date(300)}T22:00")
    assert desk.update().status == "waiting"
    assert len(desk.update(accept=desk.date(300)).added) == 1
    done = desk.update()
    assert (done.status, done.revisions) == ("idle", [])


EXPORT = (
    '"Positions as of 05:10 PM, 12/30/2022"\n\n"Symbol","Description","Quantity","Price"\n'
    '"ZZZ","OTHER, INC","5","$1.00"\n"aaa","FIRST FUND","1,120.37","$48.10",\n'
    '"Cash & Cash Investments","--","--","--"\n"Account Total","--"\n\n"Prices are delayed."\n'
)


@pytest.mark.parametrize(
    ("content", "result"),
    [
        (b"market,holding\na,-12\n", -12),
        ('\ufeffHolding , Market,note\r\n"1,200", AAA ,x\r\n\r\n'.encode(), 1200),
        ("market\tholding\na\t3.0\n".encode("utf-16"), 3),
        (b"market;holding\na;4,0\n", 4),
        ("\ufeffmarket;holding\na;\u22121\u00a0200\n".encode(), -1200),
        (b"market,holding\na,-1.5\n", -1),
        (EXPORT.encode(), 1120),
        (b"Symbol,Qty,Side\nAAA,30,Short\n", -30),
        (b"Financial Instrument,Position\nAAA,(30)\n", -30),
        (b"Symbol,Quantity\nZZZ,30\n", 0),
        (b"Symbol,Shares\nAAA,30\n\nDate,Symbol,Shares\n2020-01-02,AAA,5\n", "second table"),
        (b"Symbol,Quantity,Price\nAAA,11", "cells"),
        (b"market;holding\na;1.000\n", "thousands"),
        (b"market,holding\na,1,200\n", "cells"),
        (b"market,holding\n", "no holding for 'a'"),
        (b"market,holding\na,1\nAAA,2\n", "twice"),
        (b"market,holding\naa,1\n", "Did you mean"),
        (b"market,holding\na,nan\n", "no number"),
        (b"market,holding\na,\n", "no number"),
        (b"", "no line names"),
    ],
)
def test_holdings_as_people_and_brokers_save_them(desk, content, result):
    desk.describe(markets={"a": {"path": "a.csv", "ticker": "AAA"}, "b": "b.csv"})
    (path := desk.home / "held.csv").write_bytes(content)
    if isinstance(result, str):
        with pytest.raises(EnsembleError, match=result):
            read_holdings(path, desk.study().config)
    else:
        assert read_holdings(path, desk.study().config).units == {"a": result}


def test_an_export_names_what_it_leaves_alone_and_may_hide_no_holding(desk):
    desk.describe(
        markets={"a": {"path": "a.csv", "ticker": "AAA"}, "b": "b.csv"}, execution={"sizing": "unit"}
    )
    desk.run()
    desk.write("held.csv", "Symbol,Quantity\nAAA.L,30\n")
    assert "set its ticker" in desk.update(holdings=desk.home / "held.csv").suspects[0].sentence
    desk.write("held.csv", EXPORT)
    done = desk.update(holdings=desk.home / "held.csv")
    assert (done.orders[0].start, any("'ZZZ', which" in note for note in done.notes)) == (1120, True)
    desk.write("held.csv", "Symbol,Quantity\nZZZ,5\n")
    assert set(kinds(desk.update(holdings=desk.home / "held.csv"))) == {"holdings"}
