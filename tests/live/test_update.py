import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from live_desk import HELPER, TRAIN, bars, contents, finished, same, wait_until
from live_desk import desk as desk
from typer.testing import CliRunner

from ensemble import EnsembleError, Study, read_prices
from ensemble.cli import app

TABLES = ("signals.csv", "decisions.csv", "outputs.csv", "returns.csv", "trades.csv", "hierarchy.json")
PORTFOLIO = {"markets": {"a": "a.csv", "b": "b.csv", "c": "c.csv"}, "trade": ["a", "c"]}


def assert_like_a_run(desk):
    desk.run(desk.home / "fresh")
    updated, fresh = contents(desk.out), contents(desk.home / "fresh")
    for name in TABLES:
        assert updated[name] == fresh[name], name


def assert_only_appended(before, after):
    for name in ("signals.csv", "outputs.csv", "decisions.csv"):
        assert after[name].startswith(before[name]), name


@pytest.mark.parametrize(
    "execution", [{}, {"sizing": "unit", "stop": {"measure": "std", "multiple": 1}}, {"sizing": "volatility"}]
)
def test_bar_by_bar_across_a_refit_is_one_backtest(desk, execution):
    desk.describe(execution=execution, supervisors=True)
    desk.deliver(319)
    desk.run()
    for count in range(320, 323):
        desk.deliver(count)
        desk.fits()
        assert desk.update().added["date"].tolist() == [desk.prices["a"].index[count - 1]]
        assert len(desk.fits()) <= 1
    assert_like_a_run(desk)


def test_from_the_command_line_with_two_at_once(desk):
    desk.write("desk_helper.py", HELPER + "print('chatter')")
    desk.deliver(319)
    desk.run()
    desk.deliver(320)
    printed = (
        CliRunner().invoke(app, ["update", str(desk.file), "--out", str(desk.out), "--jobs", "1"]).stdout
    )
    assert "Next order, from the close of" in printed
    desk.deliver(321)
    both = [desk.start("update", "study.yaml", "--out", "out", "--json") for _ in range(2)]
    idle, busy = sorted((json.loads(finished(one)) for one in both), key=lambda reply: len(reply["added"]))
    assert (idle["added"], [row["date"] for row in busy["added"]]) == ([], [desk.date(320)])
    assert busy["orders"][0]["new"]
    assert idle["orders"] == [busy["orders"][0] | {"new": False}]
    assert_like_a_run(desk)


def test_only_the_open_window_is_refitted_and_twice_changes_nothing(desk):
    desk.run()
    assert len(desk.fits()) == 3
    desk.deliver(305)
    first, before = desk.update(), contents(desk.out)
    assert len(desk.fits()) == 1
    second = desk.update()
    assert (len(first.added), len(second.added), desk.fits()) == (5, 0, [])
    assert (second.orders, contents(desk.out)) == (first.orders, before)
    same(second.signals, first.signals)


def test_the_order_starts_from_what_was_last_published(desk):
    [order] = desk.run().orders
    for count in (307, 308, 330):
        desk.deliver(count)
        held, [order] = order.holding, desk.update().orders
        assert held + {"buy": 1, "sell": -1, "none": 0}[order.action] * order.quantity == order.holding
    assert order.quantity != desk.backtest().orders[0].quantity
    assert f"{order.quantity:,} shares" in order.sentence
    assert json.loads((desk.out / "summary.json").read_bytes())["orders"][0]["sentence"] == order.sentence


@pytest.mark.parametrize(
    "adjust", [lambda p: p * 0.9871, lambda p: (p * 0.9871).round(2), lambda p: p - 1.25]
)
def test_a_rescaling_or_shift_is_routine(desk, adjust):
    desk.run()
    before = contents(desk.out)
    desk.prices = {name: adjust(frame) for name, frame in desk.prices.items()}
    for count in (301, 302):
        desk.deliver(count)
        done = desk.update()
        assert (done.revisions, len(done.added)) == ([], 1)
        assert not any("same prices" in note for note in done.notes)
    assert_only_appended(before, contents(desk.out))


@pytest.mark.parametrize("accepted", [False, True])
def test_a_split_that_the_vendor_adjusts_a_day_late(desk, accepted):
    desk.describe(execution={"buffer": 0, "cost_band": False})
    [old] = desk.run().orders
    desk.prices["a"].iloc[300:] /= 2
    desk.deliver(301)
    assert [(one.kind, one.date) for one in desk.update().suspects] == [("split", desk.date(300))]
    held = 2 * old.holding
    if accepted:
        held = desk.update(accept=desk.date(300), holdings={"a": held}).orders[0].holding
    desk.prices["a"].iloc[:300] /= 2
    desk.deliver(302)
    [order] = desk.update(holdings=None if accepted else {"a": held}).orders
    assert (order.new, order.start) == (True, held)
    assert held


def test_the_order_of_relations_makes_no_other_study(desk):
    def relate(**relation):
        desk.describe(markets={"a": "a.csv", "b": {"path": "b.csv", "relation": relation}}, trade=["a", "b"])

    relate(a="positive", b="unknown")
    desk.run()
    relate(b="unknown", a="positive")
    desk.deliver(301)
    assert len(desk.update().added) == 2


@pytest.mark.parametrize(("market", "factor", "error"), [("a", 1, 0.01), ("b", 1, 9), ("a", 0.98, 0.5)])
def test_a_correction_is_reported_with_its_first_date(desk, market, factor, error):
    desk.run()
    before = contents(desk.out)
    desk.prices[market] = (desk.prices[market] * factor).round(2)
    desk.prices[market].iloc[[250, 270], 1] += error
    desk.deliver(303)
    [revision] = desk.update(accept=[desk.date(250), desk.date(270)]).revisions
    assert (revision.market, revision.date) == (market, desk.date(250))
    assert_only_appended(before, contents(desk.out))
    desk.deliver(304)
    assert desk.update().revisions == []
    assert_only_appended(before, contents(desk.out))


def test_the_position_carries_on_from_the_published_one(desk):
    desk.describe(execution={"buffer": 0.9, "cost_band": False})
    desk.run()
    published = desk.table()
    desk.prices["b"].iloc[120:280] *= 1 + 0.002 * (-1) ** pd.RangeIndex(160).to_numpy()[:, None]
    desk.deliver(330)
    added, afresh = desk.update().added, desk.backtest().signals.iloc[100:]
    same(desk.table().iloc[:100], published)
    assert added["score"].tolist() == afresh["score"].tolist()
    held = published["position"].iloc[-1]
    for score, position in zip(added["score"], added["position"], strict=True):
        held = held if held * score > 0 and abs(score - held) <= 0.9 else score
        assert position == held
    assert added["position"].iloc[0] == published["position"].iloc[-1] != afresh["position"].iloc[0]


@pytest.mark.parametrize(("gone", "first"), [(slice(0, 30), 0), (slice(250, 251), 250)])
@pytest.mark.parametrize("factor", [1, 0.5])
def test_bars_that_go_missing_move_no_window(desk, gone, first, factor):
    [last] = desk.run().orders
    desk.deliver(330)
    whole, date = desk.backtest().signals, desk.date(first)
    cut = desk.prices["a"].iloc[:330] * factor
    cut.drop(cut.index[gone]).to_csv(desk.home / "a.csv")
    done = desk.update(holdings={"a": last.holding / factor})
    assert [(r.market, r.date) for r in done.revisions] == [("a", date)]
    columns = whole.columns if factor == 1 else whole.columns.drop("holding")  # A split doubles the shares.
    pd.testing.assert_frame_equal(desk.table()[columns], whole[columns], check_exact=factor == 1)


def test_a_bar_that_turns_up_in_the_past_moves_no_window(desk):
    full = desk.prices["a"]
    desk.prices["a"] = full.drop(full.index[220])
    desk.deliver(300, a=299)
    desk.run()
    desk.deliver(330, a=329)
    expected = desk.backtest().signals
    desk.prices["a"] = full
    desk.deliver(330)
    done = desk.update()
    assert done.revisions[0].date == desk.date(220)
    same(desk.table(), expected)


def test_a_download_that_broke_off_changes_nothing(desk):
    desk.run()
    before = contents(desk.out)
    desk.deliver(150)
    assert [revision.date for revision in desk.update().revisions] == [desk.date(150)] * 2
    desk.prices["a"].iloc[320:].to_csv(desk.home / "a.csv")
    with pytest.raises(EnsembleError, match="none of the bars"):
        desk.update()
    assert contents(desk.out) == before


def test_a_change_that_no_file_shows_is_noticed(desk, monkeypatch):
    desk.write(
        "desk_helper.py", "import os\n" + HELPER.replace("(length)", "(length + len(os.environ['MORE']))")
    )
    monkeypatch.setenv("MORE", "x")
    desk.run()
    monkeypatch.setenv("MORE", "xxx")
    desk.deliver(301)
    assert "On the same prices" in desk.update().notes[0]


def test_there_must_be_a_run_first(desk):
    with pytest.raises(EnsembleError, match="ensemble run"):
        desk.update()
    assert not desk.out.exists()


def test_a_row_waits_for_a_related_bar(desk):
    desk.run()
    desk.deliver(302, b=301)
    done = desk.update()
    assert (len(done.added), done.held_back) == (1, {"b": desk.date(301)})
    desk.deliver(302)
    done = desk.update()
    assert (len(done.added), done.held_back, done.revisions) == (1, {}, [])
    assert_like_a_run(desk)


def test_a_holiday_can_be_accepted(desk):
    desk.prices["b"] = desk.prices["b"].drop(desk.prices["b"].index[300])
    desk.run()
    desk.deliver(301, b=300)
    assert desk.update().added.empty
    assert len(desk.update(accept_stale=True).added) == 1
    desk.deliver(302, b=301)
    assert desk.update().revisions == []
    assert_like_a_run(desk)


def test_a_row_that_run_published_without_a_bar_stands(desk):
    desk.deliver(300, b=299)
    assert "has not arrived" in desk.run().summary["data"][1]["warnings"][0]
    before = contents(desk.out)
    assert desk.update().held_back == {}
    desk.deliver(301)
    done = desk.update()
    assert [(r.market, r.date) for r in done.revisions] == [("b", desk.date(299))]
    assert done.added["score"].item() == desk.backtest().signals["score"].iloc[-1]
    assert_only_appended(before, contents(desk.out))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_intraday_bars_across_midnight(desk, zone):
    hours = pd.date_range("2021-03-01", periods=400, freq="h", name="date", tz=zone)
    desk.prices = {"a": bars(1, index=hours), "b": bars(2, index=hours)}
    desk.deliver(312)
    desk.run()
    for count in (313, 325):
        desk.deliver(count)
        assert not desk.update().revisions
    assert len(desk.table()) == 325 - TRAIN
    assert_like_a_run(desk)


def test_a_kill_while_fitting_corrupts_nothing(desk):
    desk.run()
    before = contents(desk.out)
    desk.deliver(330)
    desk.fits()
    process = desk.start("update", "study.yaml", "--out", "out", "--jobs", 1, env={"DESK_PAUSE": "60"})
    try:
        wait_until(desk.log.exists)
    finally:
        process.kill()
        process.communicate()
    assert contents(desk.out) == before
    assert len(desk.update().added) == 30
    assert_like_a_run(desk)


def test_signals_saved_over_by_a_spreadsheet_lose_nothing(desk):
    desk.run()
    published = desk.table()
    published.round({"score": 2}).to_csv(desk.out / "signals.csv")
    with pytest.raises(EnsembleError, match=r"signals\.csv was changed"):
        desk.update()
    (desk.out / "signals.csv").unlink()
    desk.update()
    same(desk.table(), published)


def test_a_run_keeps_the_rows_that_it_replaces(desk, monkeypatch):
    monkeypatch.setattr("ensemble.store.published.EXPERIMENTS_KEPT", 2)
    desk.run()
    desk.deliver(301)
    assert desk.run().replaced is None
    desk.deliver(302)
    desk.update()
    live = (desk.out / "signals.csv").read_bytes()
    copies = []
    for seed in range(1, 7):
        desk.describe(seed=seed)
        copies.append(desk.run().replaced)
    assert copies[0].read_bytes() == live
    assert [copy.exists() for copy in copies] == [True, True, False, False, True, True]


def test_the_fetch_command_saves_files_that_a_study_can_read(tmp_path, monkeypatch):
    reply = bars(1).rename(columns=str.title).tz_localize("America/New_York")
    ticker = SimpleNamespace(history=lambda **_: reply)
    monkeypatch.setitem(sys.modules, "yfinance", SimpleNamespace(Ticker=lambda symbol: ticker))
    done = CliRunner().invoke(app, ["fetch", "SPY", "TLT", "--out", str(tmp_path)])
    assert (done.exit_code, done.output.count("Saved")) == (0, 2)
    assert read_prices(tmp_path / "TLT.csv")["close"].tolist() == bars(1)["close"].tolist()


def test_an_update_that_adds_no_row_copes_with_a_time_zone(tmp_path):
    hours = pd.date_range("2020-01-06", periods=300, freq="h", name="date", tz="America/New_York")
    rule = {"components": {"trend": {"type": "Trend", "length": 5}}, "meta_goal": {"components": ["trend"]}}
    bars(1, index=hours).to_csv(tmp_path / "a.csv")
    study = Study(markets={"a": tmp_path / "a.csv"}, trade="a", **rule)
    study.run(tmp_path / "out", jobs=1)
    assert study.update(tmp_path / "out", jobs=1).added.empty
    done = study.update(tmp_path / "out", jobs=1, holdings={"a": 0}, capital=250_000)
    assert (done.status, len(done.added)) == ("trade", 0)
