"""Daily operation against a mock broker, with everything going wrong that does in practice."""

import json
import os
import re
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from live_desk import bars, same
from live_desk import desk as desk
from typer.testing import CliRunner

from ensemble import EnsembleError
from ensemble.cli import app

MANUAL = Path(__file__).parents[2] / "docs" / "daily.md"
EAGER = {"buffer": 0, "cost_band": False}
TRENDS = {"own": {"type": "Trend", "length": 5}, "other": {"type": "Trend", "market": "b", "length": 9}}
RULE = {
    "components": TRENDS,
    "meta_goal": {"components": [*TRENDS]},
    "knowledge": None,
    "collaboration": None,
}


class Killed(BaseException):
    pass


class Broker:
    """It takes any order, even one that it has had before."""

    def __init__(self, tickers):
        self.held, self.ids, self.money, self.filled = dict.fromkeys(tickers, 0), [], 100_000, 1.0

    def positions(self):
        return [(ticker, None, units) for ticker, units in self.held.items()]

    def fills(self):
        return []

    def send(self, order_id, ticker, contract, action, quantity):
        self.ids.append(order_id)
        self.held[ticker] += int(quantity * self.filled) * {"buy": 1, "sell": -1}[action]
        self.filled = float(self.filled == 1)  # After half a closing leg, the opening one is not sent.


@contextmanager
def failing(monkeypatch, step, error, lasting=True):
    """The disk's operations fail from the one with this number on. After a kill, nothing is tidied up."""
    done = Counter()

    def watched(operation):
        def operate(*arguments, **options):
            done["steps"] += 1
            if done["steps"] == step + 1 or (done["steps"] > step and lasting):
                raise error
            return operation(*arguments, **options)

        return operate

    with monkeypatch.context() as patch:
        for owner, name in ((os, "fsync"), (Path, "replace"), (Path, "unlink"), (shutil, "rmtree")):
            patch.setattr(owner, name, watched(getattr(owner, name)))
        patch.setattr("ensemble.core.files.PAUSES", ())
        yield done


def run_command(arguments, **_):
    """Stands in for `subprocess.run`, so that a year does not take a year."""
    with CliRunner().isolation() as (stdout, *_):
        try:
            app([*map(str, arguments[1:]), "--jobs", "1"], standalone_mode=False)
            code = 0
        except (Killed, EnsembleError):
            code = 2
        return SimpleNamespace(stdout=stdout.getvalue().decode(), returncode=code)


@pytest.mark.parametrize(
    ("error", "lasting", "stride"),
    [(Killed(), True, 5), (PermissionError(13, "Access is denied"), False, 11)],
)
def test_whichever_step_fails_the_order_is_new_exactly_once(desk, monkeypatch, error, lasting, stride):
    """The script here is the plainest: it trusts `new`, and only after exit code 0."""
    desk.describe(execution=EAGER, **RULE)
    desk.run()
    desk.deliver(301)
    [expected], signals, saved = desk.backtest().orders, desk.backtest().signals, desk.out
    with failing(monkeypatch, 10**6, error) as done:
        desk.out = shutil.copytree(saved, desk.home / "counted")
        desk.update()
    assert done["steps"] > 30
    assert expected.quantity
    # The last steps hand the order over. The store's own tests break each step of the commit before them.
    for step in {*range(done["steps"])[::-stride], *range(done["steps"])[-4:]}:
        desk.out = shutil.copytree(saved, desk.home / f"step{step}")
        line = ["ensemble", "update", desk.file, "--out", desk.out, "--json"]
        with failing(monkeypatch, step, error, lasting):
            replies = [run_command(line)]
        replies.append(run_command(line))
        orders = [json.loads(reply.stdout)["orders"][0] for reply in replies if not reply.returncode]
        assert [order["id"] for order in orders if order["new"]] == [expected.id], step
        same(desk.table(), signals)


def test_the_manuals_script_holds_the_target_through_failing_disks_dividends_and_deposits(desk, monkeypatch):
    random, days = np.random.default_rng(18), 15
    dates = pd.bdate_range("2021-01-18", periods=210 + days, name="date")
    holidays = pd.DatetimeIndex(["2021-11-25"])
    true = {"a": bars(1, index=dates), "b": bars(2, index=dates).drop(holidays)}
    desk.describe(
        markets={"a": {"path": "a.csv", "ticker": "AAA"}, "b": {"path": "b.csv", "calendar": "XNYS"}},
        execution={"buffer": 0.1, "cost_band": False},
        **RULE,
    )

    def deliver(day, **own):
        for name, frame in (true | own).items():
            frame.loc[: dates[day]].to_csv(desk.home / f"{name}.csv")

    monkeypatch.chdir(desk.home)
    monkeypatch.setattr("subprocess.run", run_command)
    [script] = re.findall(r"```python\n(import csv.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    exec(script, manual := {})
    desk.out, broker = desk.home / "live", Broker(["AAA"])

    def trade():
        return manual["trade"](broker, "--capital", str(broker.money))["status"]

    deliver(209)
    desk.run()
    evenings = ["none", "kill", "dividend", "bad tick", "full disk", "revision", "partial", "deposit"]
    evenings += ["rename", "late", "day off", "kill", "bad tick", "holiday", "none"]
    assert dates[210 + evenings.index("holiday")] in holidays
    for day, trouble in enumerate(evenings, 210):
        broker.filled = 0.5 if trouble == "partial" else 1.0
        if trouble == "revision":
            true["b"].iloc[day - 40, 1] += 0.05
        elif trouble == "dividend":
            true["a"] = true["a"] * 0.995
        elif trouble == "deposit":
            broker.money += 10_000
        deliver(day)
        errors = {"kill": Killed(), "full disk": OSError(28, "No space"), "rename": PermissionError(13, "No")}
        if trouble in errors:
            with failing(monkeypatch, random.integers(50), errors[trouble]):
                trade()
        elif trouble in ("bad tick", "late"):
            name, before = random.choice(["a", "b"]) if trouble == "bad tick" else "b", broker.positions()
            wrong = true[name].copy()
            wrong.loc[dates[day], "close"] = 5.0
            deliver(day, **{name: wrong if trouble == "bad tick" else wrong.drop(dates[day])})
            sent = len(broker.ids)
            status = trade()
            # Only what a partial fill left undone the day before may be sent.
            assert status in ("suspect", "waiting") or len(broker.ids) > sent
            assert desk.table()["date"].iloc[-1] < dates[day]
            assert status == "trade" or broker.positions() == before
            deliver(day)
        if trouble == "day off":
            continue
        assert trade() in ("trade", "idle"), (day, trouble)
        last = desk.table().iloc[-1]
        [order] = json.loads((desk.out / "summary.json").read_bytes())["orders"]
        assert last["date"] == dates[day]
        assert 0.7 * broker.money < order["capital"] <= broker.money
        # Shares were counted when the position last changed, at a price that has since drifted a little.
        worth = order["holding"] * true["a"]["close"].iloc[day] / order["capital"]
        assert worth == pytest.approx(last["position"], rel=0.15, abs=0.002)
        assert trouble == "partial" or broker.held == {"AAA": order["holding"]}, (day, trouble)

    assert len(broker.ids) == len(set(broker.ids)) > 6
    log = pd.read_csv(desk.out / "orders.csv").query("source == 'live'")
    start = log["holding"] - log["quantity"] * np.where(log["action"] == "buy", 1, -1)
    assert set(log["id"][start * log["holding"] >= 0]) <= set(broker.ids)  # A reversal goes by its legs' ids.
