"""Selections and weights from the study to the order, against the same worked in pandas."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble import PanelComponent, Study, demean, rank

ROOT = Path(__file__).parents[2]
DATES = pd.bdate_range("2015-01-01", periods=420, name="date")
NAMES = [f"fund{k}" for k in range(6)]


@pytest.fixture(scope="module")
def bars():
    random = np.random.default_rng(4)
    moves = random.normal(0, 0.007, (2 * len(DATES), len(NAMES)))
    prices = 50 * np.exp(moves.cumsum(axis=0))
    opens = pd.DataFrame(prices[::2], DATES, NAMES)
    closes = pd.DataFrame(prices[1::2], DATES, NAMES)
    return {name: pd.DataFrame({"open": opens[name], "close": closes[name]}) for name in NAMES}


def field(bars, name):
    return pd.DataFrame({market: own[name] for market, own in bars.items()})


def table(result, name):
    return result.signals.pivot(index="date", columns="market", values=name)


def save(bars, folder, until=None):
    folder.mkdir(exist_ok=True)
    for name, own in bars.items():
        own.loc[:until].to_csv(folder / f"{name}.csv")


def test_the_manuals_rotation_equals_one_worked_in_pandas_and_goes_on_live(bars, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(bars, tmp_path / "funds", until="2016-03-31")
    [code] = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/rotation.md").read_text(encoding="utf-8"))
    Path("page.py").write_text(code, encoding="utf-8")
    names = runpy.run_path("page.py")
    names["result"].save("out")
    save(bars, tmp_path / "funds")
    names["study"].update("out")

    opens, closes = field(bars, "open"), field(bars, "close")
    growth = (closes / closes.shift(126) - 1).dropna()
    decisions = growth.groupby(growth.index.to_period("M")).head(1)
    weights = (decisions.rank(axis=1, ascending=False) <= 3) / 3
    held = ordered = pd.Series(0.0, NAMES)
    equity = 100_000.0
    returns, holdings = {}, {}
    for date in growth.index:
        bought = ordered - held
        profit = held @ closes.diff().loc[date] + bought @ (closes - opens).loc[date]
        profit -= 1e-4 * bought.abs() @ opens.loc[date]
        returns[date] = profit / equity
        equity = min(equity + profit, 100_000.0)
        held = ordered
        if date in weights.index:
            ordered = np.floor(weights.loc[date] * equity / closes.loc[date])
        holdings[date] = ordered

    signals = pd.read_csv("out/signals.csv").pivot(index="date", columns="market", values="holding")
    np.testing.assert_array_equal(signals, pd.DataFrame(holdings).T)
    np.testing.assert_allclose(pd.read_csv("out/returns.csv")["net"], list(returns.values()), atol=1e-9)
    assert (signals > 0).any().sum() > 3


def test_a_rule_for_one_market_is_ranked_whatever_its_scale(bars):
    def points_gained(markets):
        return 100 * markets.traded.close.diff(20)

    rule = {"components": {"gain": points_gained}, "meta_goal": {"components": ["gain"]}}
    select = {"top": 2, "bottom": 1}
    result = Study(bars, trade=NAMES, execution={"select": select, "cost_band": False}, **rule).run(jobs=1)
    ranks = field(bars, "close").diff(20).dropna().rank(axis=1, method="first", ascending=False)
    np.testing.assert_allclose(table(result, "position"), (ranks <= 2) / 2 - (ranks == 6), atol=1e-12)


def test_weights_can_be_neutral_in_each_asset_class(bars):
    class Neutral(PanelComponent):
        def compute(self, panel):
            places = rank(panel.close.pct_change(20), panel.member)
            return demean(places, groups=panel.asset_class) / 4

    classes = pd.Series(["bond"] * 2 + ["equity"] * 4, NAMES)
    markets = {name: {"frame": own, "asset_class": classes[name]} for name, own in bars.items()}
    rule = {"components": {"neutral": Neutral()}, "meta_goal": {"components": ["neutral"]}}
    weights = table(
        Study(markets, trade=NAMES, execution={"sizing": "weights"}, **rule).run(jobs=1), "position"
    )
    places = (2 * field(bars, "close").pct_change(20).dropna().rank(axis=1) - 7) / 6
    expected = (places - places.T.groupby(classes).transform("mean").T) / 4
    np.testing.assert_allclose(weights, expected, atol=1e-7)
