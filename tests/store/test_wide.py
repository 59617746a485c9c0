"""What the tables keep of a wide portfolio, and of one that gains a market or decides nothing."""

import numpy as np
import pandas as pd
import pytest
from live_desk import bars
from live_desk import desk as desk

from ensemble.store.shown import DECISION_COLUMNS

FAINT = """
from ensemble import Component


class Faint(Component):
    is_forecast = True

    def compute(self, markets):
        return markets.traded.close.diff(3) / 1e9
"""
FILES = ("signals.csv", "outputs.csv", "decisions.csv", "hierarchy.json")


@pytest.fixture
def wide(desk, monkeypatch):
    """Three markets count as wide. The second has its first row on bar 310, or soon after."""
    monkeypatch.setattr("ensemble.study.new_rows.MOST_UNROUNDED", 2)
    desk.prices = {"a": bars(1), "late": bars(3)[110:], "b": bars(2)}
    desk.write("faint.py", FAINT)
    desk.describe(
        plugins=["desk_plugin.py", "faint.py"],
        markets={name: f"{name}.csv" for name in desk.prices},
        trade=list(desk.prices),
        components={"trend": {"type": "Breakout", "length": 20}, "faint": {"type": "Faint"}},
        supervisors={"component": False},
    )
    return desk


def test_forecasts_and_decisions_are_rounded_and_a_users_outputs_keep_their_scale(wide):
    wide.deliver(400)
    result, outputs, decisions = wide.run(), wide.table("outputs"), wide.table("decisions")
    for name in ("trend", "ridge"):
        np.testing.assert_allclose(outputs[name], result.outputs[name], rtol=0, atol=5.01e-5)
        np.testing.assert_allclose(outputs[name], outputs[name].round(4), rtol=0, atol=1e-7)
    for name in ("faint", "vote"):
        np.testing.assert_allclose(outputs[name], result.outputs[name], rtol=2e-7)
    assert outputs["ridge"].nunique() > 10
    assert decisions["score"].count()
    for name in ("score", "weight"):
        np.testing.assert_array_equal(decisions[name], result.decisions[name].map("{:.6g}".format).map(float))
    np.testing.assert_array_equal(wide.table()["score"], result.signals["score"])


def test_a_market_that_joins_in_an_update_takes_its_place_in_the_study(wide):
    wide.deliver(300, late=190)
    assert "late" not in set(wide.run().signals["market"])
    wide.deliver(400)
    assert "late" in set(wide.update().added["market"])
    wide.run(wide.home / "whole")
    for name in FILES:
        assert (wide.out / name).read_bytes() == (wide.home / "whole" / name).read_bytes(), name


def test_a_rules_decisions_have_a_heading(desk):
    desk.describe(knowledge=None, collaboration=None, meta_goal={"components": ["own"]})
    result = desk.run()
    assert list(pd.read_csv(desk.out / "decisions.csv")) == list(result.decisions) == DECISION_COLUMNS
