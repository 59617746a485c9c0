"""Orders that a script can send: held back when suspect, delivered once, and true to the real account."""

import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from live_desk import Desk, bars, contents, copied_desk, same, wait_until
from live_desk import desk as desk
from typer.testing import CliRunner

from ensemble import EnsembleError, compare
from ensemble.cli import app
from ensemble.evidence.live_record import backtest_range, live_record
from ensemble.store.opening import writing

EAGER = {"buffer": 0, "cost_band": False, "compounding": "none"}


@copied_desk
def live(home):
    """A study that trades on every bar, run to bar 299, with bar 300 delivered."""
    desk = Desk(home)
    desk.describe(execution=EAGER)
    [desk.first] = desk.run().orders
    desk.deliver(301)
    return desk


def command(desk, *options, name="update"):
    done = CliRunner().invoke(app, [name, str(desk.file), "--out", str(desk.out), "--jobs", "1", *options])
    return json.loads(done.stdout) if "--json" in options else done.stdout


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("market", "factor"), [("a", 0.01), ("a", 0.8), ("b", 10)])
def test_a_suspect_bar_waits_until_it_is_mended(live, market, factor):
    before, close = contents(live.out), live.prices[market].iloc[300, 1]
    live.prices[market].iloc[300, 1] *= factor
    live.deliver(301)
    done = live.update(accept_stale=True)
    assert (done.status, done.held_back, done.orders[0].new) == ("suspect", {market: live.date(300)}, False)
    assert contents(live.out) == before
    live.prices[market].iloc[300, 1] = close
    live.deliver(301)
    done = live.update()
    assert (done.status, done.revisions, done.orders) == ("trade", [], live.backtest().orders)


def test_a_real_crash_is_accepted_once_and_earlier_rows_do_not_wait(live):
    live.prices["a"].iloc[302:] *= 0.8
    live.deliver(304)
    assert live.update().added["date"].tolist() == list(live.prices["a"].index[300:302])
    assert command(live, "--json", "--accept", live.date(303))["status"] == "suspect"
    assert len(command(live, "--json", "--accept", live.date(302))["added"]) == 2
    live.deliver(305)
    assert len(live.update().added) == 1


def test_an_old_bar_that_goes_bad_holds_the_row_back(live):
    live.prices["b"].iloc[295, 1] = 5
    live.deliver(301)
    done = live.update()
    assert (done.status, len(done.added), done.suspects[0].date) == ("suspect", 0, live.date(295))


@pytest.mark.parametrize("year", ["2022", "2091"])
def test_a_mistyped_year_freezes_nothing(live, year):
    for name in "ab":
        path = live.home / f"{name}.csv"
        path.write_text(path.read_text().replace(live.date(300), year + live.date(300)[4:]))
    assert (live.update().status, len(live.table())) == ("suspect", 100)
    if year == "2022":
        live.update(accept="2022" + live.date(300)[4:])
        live.deliver(302)
        with pytest.raises(EnsembleError, match="--undo"):
            live.update()
        live.update(undo=True)
    live.deliver(302)
    assert len(live.update().added) == 2
    same(live.table(), live.backtest().signals)


def test_a_bad_exchange_rate_holds_the_row_back(desk):
    desk.prices["eur"] = bars(3)[["close"]] / 100
    markets = {"a": {"path": "a.csv", "currency": "EUR"}, "b": "b.csv"}
    desk.describe(
        markets=markets,
        execution=EAGER | {"currency": "USD", "fx": {"EUR": {"path": "eur.csv", "quoted": "EURUSD"}}},
    )
    desk.deliver(300)
    desk.run()
    desk.prices["eur"].iloc[300] /= 10
    desk.deliver(301)
    done = desk.update()
    assert (done.status, done.held_back) == ("suspect", {"execution.fx.EUR": desk.date(300)})
    assert len(desk.update(accept=desk.date(300)).added) == 1
    assert desk.update().status == "idle"


def test_a_row_that_run_published_on_a_suspect_bar_gives_no_order_unasked(live):
    live.prices["a"].iloc[300, 1] *= 0.86
    live.deliver(301)
    assert "Check this before you trade" in command(live, name="run")
    first = command(live, "--json", name="run")
    assert (first["status"], first["orders"]) == ("suspect", [])
    for options in ({}, {"holdings": {"a": 0}}):
        done = live.update(**options)
        assert (done.status, done.orders) == ("suspect", [])
    assert live.update(accept=live.date(300)).status == "trade"
    assert live.update().status == "idle"


@pytest.mark.parametrize(("failed", "retried"), [("run", "update"), ("run", "run"), ("update", "run")])
def test_either_command_gives_the_order_that_one_could_not_print(live, monkeypatch, failed, retried):
    with monkeypatch.context() as patch:
        patch.setattr("ensemble.live.update.mark_delivered", interrupt)
        patch.setattr("ensemble.live.delivery.mark_delivered", interrupt)
        command(live, "--json", name=failed)
    assert [command(live, "--json", name=retried)["status"] for _ in range(2)] == ["trade", "idle"]


def test_holdings_that_lack_a_delivered_order_are_pointed_out(live):
    [sent] = live.update(holdings={"a": 7}).orders
    done = live.update(holdings={"a": 7}, capital=150_000)
    assert sent.id in done.notes[0]
    assert live.update(holdings={"a": done.orders[0].holding}, capital=200_000).notes == []


def test_an_outsized_order_waits_to_be_accepted(live):
    for kind, wrong in {"order": {"holdings": {"a": 50_000}}, "capital": {"capital": 1e9}}.items():
        done = live.update(**wrong)
        assert (done.status, done.suspects[0].kind, len(live.table())) == ("suspect", kind, 100)
    [order] = live.update(holdings={"a": 50_000}, accept=live.date(300)).orders
    assert (order.new, order.action, order.quantity) == (True, "sell", 50_000 - order.holding)


def test_the_order_starts_from_the_real_holding(live):
    target = live.backtest().orders[0].holding
    [order] = live.update(holdings={"a": 7}).orders
    assert (order.start, order.holding, order.new) == (7, target, True)
    assert not live.update(holdings={"a": 7}).orders[0].new
    [rest] = live.update(holdings={"a": target - 3}).orders
    assert (rest.action, rest.quantity, rest.new) == ("buy", 3, True)
    assert live.update(holdings={"a": target}).status == "idle"
    log = pd.read_csv(live.out / "orders.csv")
    assert log["id"][log["source"] == "live"].tolist() == [order.id, rest.id]
    assert log["id"].is_unique
    same(live.table(), live.backtest().signals)


def test_a_deposit_scales_the_orders_from_then_on_and_is_no_new_try(live):
    for count, capital in ((301, 250_000), (302, None)):
        live.deliver(count)
        live.describe(execution=EAGER | {"capital": 250_000})
        [expected] = live.backtest().orders
        with pytest.raises(EnsembleError, match="use --capital"):
            live.update()
        live.describe(execution=EAGER)
        [order] = live.update(capital=capital).orders
        assert (order.holding, order.capital) == (expected.holding, 250_000)
    assert (order.id, compare(live.out).tries) == (expected.id, 1)


def test_a_given_capital_falls_with_its_own_losses_even_if_it_is_given_daily(desk):
    desk.prices["a"].iloc[302:] = desk.prices["a"].iloc[301]["close"] * 0.97
    desk.describe(execution={"base": {"a": 1}, "tilt": 0, "cost_bps": 0})
    desk.run()
    desk.deliver(302)
    [first] = desk.update(capital=30_000, holdings={"a": 0}).orders
    assert (first.capital, first.holding) == (30_000, pytest.approx(30_000 / first.reference_price, rel=0.06))
    desk.deliver(303)
    [second] = desk.update(capital=30_000).orders
    assert second.capital == pytest.approx(30_000 - 0.03 * first.holding * first.reference_price)
    assert second.quantity == 0


def test_daily_orders_are_the_backtests_under_the_same_ids(live):
    for count in (301, 302, 303):
        live.deliver(count)
        live.update()
    live.run(live.home / "fresh")
    log, fresh = (pd.read_csv(folder / "orders.csv") for folder in (live.out, live.home / "fresh"))
    same(log.drop(columns="source"), fresh.drop(columns="source"))
    assert (log["source"] == "live").tolist() == (log["date"] >= live.date(300)).tolist()
    assert (log["quantity"] * np.where(log["action"] == "buy", 1, -1)).cumsum().tolist() == log[
        "holding"
    ].tolist()
    live.run()
    [kept] = (live.out / "replaced").glob("orders-*-live.csv")
    same(pd.read_csv(kept), log)


def test_a_split_is_counted_once_even_if_no_row_comes_with_it(desk):
    desk.describe(execution={"sizing": "unit"})
    [old] = desk.run().orders
    desk.prices["a"] /= 2
    desk.deliver(300)
    [same_day] = desk.update(holdings={"a": 2 * old.holding}).orders
    assert (same_day.action, same_day.holding) == ("none", 2 * old.holding)
    desk.deliver(301)
    assert desk.update().orders[0].start == 2 * old.holding != 0


def test_a_bar_that_is_mended_after_its_order_points_to_undo(live):
    live.prices["a"].iloc[300, 1] += 1
    live.deliver(301)
    live.update()
    live.prices["a"].iloc[300, 1] -= 1
    live.deliver(301)
    assert "--undo" in live.update().notes[0]


def test_a_dry_run_changes_nothing(live):
    before = everything(live.out)
    shown = command(live, "--json", "--dry-run", "--capital", "150000")
    assert everything(live.out) == before
    assert shown == command(live, "--json", "--capital", "150000") | {"dry_run": True}


def test_undo_restores_every_file_and_keeps_a_copy(live):
    live.update()
    before = {
        name: own for name, own in contents(live.out).items() if "/" not in name or name.startswith("tries")
    }
    live.deliver(303)
    [order], withdrawn = live.update(capital=120_000).orders, (live.out / "signals.csv").read_bytes()
    live.update()
    rehearsed = command(live, "--undo", "--dry-run")
    assert "would be withdrawn, with its 2 rows.\nNo new rows." in rehearsed
    assert "is withdrawn, with its 2 rows" in command(live, "--undo")
    after = contents(live.out)
    assert [name for name in before if after[name] != before[name]] == ["manifest.json"]
    assert withdrawn in [content for name, content in after.items() if name.startswith("replaced/")]
    with pytest.raises(EnsembleError, match="no update to undo"):
        live.update(undo=True)
    [again] = live.update(capital=120_000).orders
    assert (again, again.new) == (order, True)


@pytest.mark.parametrize(
    ("prices", "adjust", "capital"),
    [("percent", lambda p: p * 0.97, 300_000), ("points", lambda p: p + 3.25, None)],
)
def test_a_dividend_or_a_roll_causes_no_order(desk, prices, adjust, capital):
    def week(out, adjusted):
        desk.out, desk.prices = desk.home / out, {"a": bars(1), "b": bars(2)}
        desk.deliver(300)
        desk.run()
        desk.update(capital=capital)
        for count in range(301, 305):
            if adjusted and count != 302:
                desk.prices = {name: adjust(own).round(6) for name, own in desk.prices.items()}
            desk.deliver(count)
            done = desk.update()
            assert done.revisions == []
            assert done.orders[0].reference_price == desk.prices["a"]["close"].iloc[count - 1]
            yield done.orders[0].action

    markets = {name: {"path": f"{name}.csv", "prices": prices, "point_value": 1} for name in "ab"}
    desk.describe(markets=markets, execution={"sizing": "unit"})
    usual = list(week("usual", False)), desk.table()["score"], desk.table("returns")["gross"][:100]
    assert "none" in usual[0]
    assert list(week("adjusted", True)) == usual[0]
    np.testing.assert_allclose(desk.table()["score"], usual[1], atol=1e-5)
    np.testing.assert_allclose(desk.table("returns")["gross"][:100], usual[2], atol=1e-7)


def test_fields_are_revised_as_what_they_are(desk):
    own = desk.prices["b"]
    desk.prices["b"] = own.assign(carry=np.arange(len(own)) % 7 - 3.0, vwap=own.mean(axis=1))
    desk.deliver(300)
    desk.run()
    desk.prices["b"][["open", "close", "vwap"]] *= 0.95
    desk.deliver(301)
    assert desk.update().revisions == []
    desk.prices["b"].iloc[280, 2] += 1
    desk.deliver(302)
    [revision] = desk.update().revisions
    assert (revision.date, "'carry'" in revision.sentence) == (desk.date(280), True)


def test_with_a_calendar_a_holiday_holds_nothing_back_and_a_late_bar_does(desk):
    dates = pd.bdate_range(end="2021-07-07", periods=303, name="date")  # New York was shut on 5 July.
    desk.prices = {"a": bars(1, index=dates), "b": bars(2, index=dates).drop(dates[300])}
    desk.deliver(300)
    desk.run()
    desk.deliver(301, b=300)
    assert desk.update().status == "waiting"
    desk.describe(markets={"a": "a.csv", "b": {"path": "b.csv", "calendar": "XNYS"}})
    done = desk.update()
    assert (len(done.added), done.held_back) == (1, {})
    desk.deliver(302, b=300)
    done = desk.update()
    assert (done.status, done.held_back) == ("waiting", {"b": "2021-07-06"})


def test_with_a_calendar_a_traded_market_that_lags_the_others_is_waited_for(desk):
    dates = pd.bdate_range(end="2021-07-07", periods=303, name="date")
    desk.prices = {"a": bars(1, index=dates).drop(dates[300]), "b": bars(2, index=dates)}
    desk.describe(markets={"a": {"path": "a.csv", "calendar": "XNYS"}, "b": "b.csv"})
    desk.deliver(300)
    desk.run()
    for count, late in ((301, {}), (302, {"a": "2021-07-06"})):
        desk.deliver(count, a=300)
        assert desk.update().held_back == late


def test_with_a_calendar_files_that_lack_the_last_close_are_waited_for(desk):
    now = pd.Timestamp.now("UTC").tz_localize(None).normalize()
    dates = pd.date_range(end=now - pd.Timedelta(days=3), periods=300, name="date")
    desk.prices = {"a": bars(1, index=dates), "b": bars(2, index=dates)}
    desk.describe(markets={"a": {"path": "a.csv", "calendar": "24/7"}, "b": "b.csv"})
    desk.deliver(300)
    desk.run()
    done = desk.update()
    assert (done.status, done.held_back) == ("waiting", {"a": f"{now - pd.Timedelta(days=2):%Y-%m-%d}"})


def test_a_sealed_holdout_gives_no_order_and_a_revealed_one_goes_on(desk, in_full):
    desk.describe(execution=EAGER, walk_forward={"train": 200, "test": 40, "holdout": desk.date(303)})
    desk.run()
    desk.deliver(330)
    done = desk.update()
    assert (len(done.added), done.status, "sealed" in done.notes[0]) == (3, "idle", True)
    before = contents(desk.out)
    assert (desk.update(holdings={"a": 7}, capital=150_000).orders, contents(desk.out)) == ([], before)
    desk.study().run(desk.out, jobs=1, reveal=True)
    desk.deliver(331)
    in_full()
    assert desk.update().status == "trade"
    assert json.loads((desk.out / "summary.json").read_bytes())["holdout"]["reveals"] == 1


def test_run_and_errors_give_a_status_too(desk):
    desk.describe(execution=EAGER)
    assert command(desk, "--json")["status"] == "error"
    first, second = (command(desk, "--json", name="run") for _ in range(2))
    assert (first["status"], second["status"], command(desk, "--json")["status"]) == ("trade", "idle", "idle")
    assert first["orders"][0]["id"] == pd.read_csv(desk.out / "orders.csv")["id"].iloc[-1]


@pytest.mark.skipif(sys.platform == "win32", reason="A closed pipe is told in another way there.")
def test_an_order_that_could_not_be_printed_stays_new(live):
    process = live.start("update", "study.yaml", "--out", "out", "--json", "--jobs", 1)
    process.stdout.close()
    process.stdout = None
    assert process.wait(120) != 0
    assert "could not be printed" in process.stderr.read()
    process.stderr.close()
    assert len(live.table()) == 101
    assert [live.update().status for _ in range(2)] == ["trade", "idle"]


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_command_that_waits_says_so(live, caplog):
    with ThreadPoolExecutor(1) as pool, caplog.at_level(logging.WARNING):
        with writing(live.out):
            waiting = pool.submit(live.update)
            wait_until(lambda: "Waiting for another command" in caplog.text)
        assert waiting.result().status == "trade"


def test_live_results_are_judged_by_the_backtests_range(live, in_full):
    dates, random = pd.bdate_range("2000", periods=5100), np.random.default_rng(0)
    returns = pd.Series(random.normal(0, 0.01, len(dates)), dates)
    returns[:5000] -= returns[:5000].mean()
    usual = live_record(returns, dates[4999], 252)
    # The sum of 100 returns has a standard deviation of 0.1, and its 1% quantiles are at 2.33 of those.
    assert (usual.figures["return"].low, usual.figures["return"].high) == pytest.approx(
        (-0.233, 0.233), rel=0.2
    )
    assert backtest_range(returns, dates[4999])["low"].iloc[-1] == pytest.approx(usual.figures["return"].low)
    assert (usual.bars, usual.outside) == (100, ())
    returns[5000:] -= 0.006
    assert live_record(returns, dates[4999], 252).outside == ("return", "max_drawdown")

    live.prices["a"].iloc[300:] *= 1 - 0.15 * np.sign(live.first.holding)
    live.deliver(301)
    in_full()
    done = live.update(accept=live.date(300))
    summary = json.loads((live.out / "summary.json").read_bytes())["live"]
    assert (summary["bars"], summary["first"]) == (1, live.date(300))
    assert "fallen outside" in summary["sentence"]
    assert summary["sentence"] in done.notes
