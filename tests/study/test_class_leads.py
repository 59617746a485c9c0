"""Leads between asset classes, from the study's keys to its holdings, scan and report."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from portfolios import changed

from ensemble import Component, EnsembleError, Study, class_kind, class_name, compare, scan
from ensemble.cli.survey import classes_in_brief
from ensemble.study.leads import Leads

CLASSES = {"es": "Stocks", "nq": "equities", "zn": "Fixed Income", "gc": "metal"}
BLOCKS = {
    "leads": {"type": "ClassWeighted", "components": ["class_lead", "quick_lead", "month_end", "rebalancing"]}
}
BARS = 1800


def planted(bars=BARS, flow=0.0, lead=-0.04):
    """Bonds lead equities the other way round from the textbook. With a `flow`, they rise as a month ends."""
    dates = pd.bdate_range("2001-01-01", periods=bars, name="date")
    moves = pd.DataFrame(np.random.default_rng(1).normal(size=(bars, 4)), dates, list(CLASSES))
    moves["zn"] += flow * (moves.groupby(dates.to_period("M")).cumcount(ascending=False) < 5)
    drift = lead * moves["zn"].rolling(20).sum().shift(2).fillna(0.0)
    moves[["es", "nq"]] = moves[["es", "nq"]].add(drift, axis=0)
    terms = {"prices": "points", "point_value": 1, "cost_volatility": 0.01, "rolls": 0}
    return {
        name: {"frame": (1000 + moves[name].cumsum()).to_frame("close"), "asset_class": kind, **terms}
        for name, kind in CLASSES.items()
    }


def study(markets, **sections):
    usual = {"walk_forward": {"train": 600, "test": 300}, "knowledge": BLOCKS, "execution": {"capital": 1e7}}
    return Study(markets, list(markets), **usual | sections)


def holdings(result):
    return result.signals.pivot(index="date", columns="market", values="holding")


@pytest.fixture(scope="module")
def markets():
    return planted()


@pytest.fixture(scope="module")
def result(markets):
    return study(markets).run(jobs=1)


@pytest.mark.parametrize(
    ("spelling", "name", "kind"),
    [
        ("Equity Indices", "equity", "equity"),
        (" FX ", "currency", "currency"),
        ("Interest Rates", "bond", "bond"),
        ("exchange rates", "exchange_rates", "currency"),
        ("Softs", "softs", "agriculture"),
        ("OilGas", "energy", "energy"),
        ("crypto", "crypto", None),
    ],
)
def test_spellings_of_a_class(spelling, name, kind):
    assert (class_name(spelling), class_kind(spelling)) == (name, kind)


def test_check_says_how_each_class_was_understood(markets):
    notes = {quality.name: " ".join(quality.notes) for quality in study(markets).check()}
    assert "'Stocks' is read as equity" in notes["es"]
    assert "Believed to lead it: bond (positive)" in notes["es"]

    classes = {"es": "Stocks", "nq": "Stocks", "zn": "bnod", "cl": None}
    leads = Leads({"bnod": {"equity": "negative"}}, list(classes.values()), classes)
    assert [text for text, _ in classes_in_brief(classes, leads)][1:] == [
        "  'Stocks' is read as equity: 'es', 'nq'",
        "    Believed to lead it: bnod (negative)",
        "  'bnod' is read as a class of its own, of no kind that the textbook knows: 'zn'",
        "  No asset_class: 'cl'",
    ]


def test_stated_leads_add_to_the_textbooks_and_unknown_drops_them():
    def to_equity(stated):
        return Leads(stated, ["bond", "equity", "energy", "metal"], markets=[]).relations_to("equity")

    assert to_equity({}) == {"bond": "positive", "energy": "negative"}
    stated = {"Bonds": {"stocks": "unknown"}, "metal": {"equity": "negative"}}
    assert to_equity(stated) == {"energy": "negative", "metal": "negative"}
    assert to_equity("unknown") == {}


@pytest.mark.parametrize(
    ("leads", "message"),
    [
        ({"bnod": {"equity": "positive"}}, "no traded market is of the class 'bnod'"),
        ({"bond": {"rates": "positive"}}, "does not lead itself"),
    ],
)
def test_a_lead_that_could_have_no_effect_is_refused(markets, leads, message):
    with pytest.raises(EnsembleError, match=message):
        study(markets, leads=leads).check()


def test_the_record_overturns_the_textbook_in_that_class_alone(markets, result):
    bond_trend = markets["zn"]["frame"]["close"].diff(20)
    assert holdings(result)["es"][-600:].corr(bond_trend) < -0.7
    last = (
        result.decisions.query("supervisor == 'component' and name == 'quick_lead_bond'")
        .groupby("market")
        .last()
    )
    assert last.loc[["es", "nq", "zn"], "status"].tolist() == ["inverted", "inverted", "benched"]
    scores = result.signals.groupby("market")["score"].std()
    assert scores["gc"] < scores["es"] / 3


def test_the_trading_rate_does_not_smooth_a_flow_away():
    held = holdings(study(planted(flow=0.5, lead=0.0)).run(jobs=1))["zn"].shift(2)[-600:]
    is_due = held.groupby(held.index.to_period("M")).cumcount(ascending=False) < 5
    change = held.diff()
    turns = is_due.astype(int).diff()
    # Nearly all of the position is taken on the first day, and is gone on the day after the last.
    extra = held[is_due].mean() - held[~is_due].mean()
    assert change[turns > 0].mean() > 0.85 * extra > held.std()
    assert change[turns < 0].mean() < -0.85 * extra


@pytest.mark.parametrize("cut", [1199, 1200, 1501])
def test_another_future_changes_no_earlier_holding(markets, result, cut):
    def mirrored(name, frame):
        return frame.where(pd.Series(np.arange(BARS) <= cut, frame.index), 2 * frame.iloc[cut] - frame)

    last_date = markets["es"]["frame"].index[cut]
    other = study(changed(markets, mirrored)).run(jobs=1).signals
    assert not other.equals(result.signals)
    pd.testing.assert_frame_equal(
        other[other["date"] <= last_date],
        result.signals[result.signals["date"] <= last_date],
        check_exact=True,
    )


def test_an_update_across_a_refit_equals_the_whole_run(markets, result, tmp_path):
    study(changed(markets, lambda name, frame: frame[:1495])).run(tmp_path, jobs=1)
    assert "Who leads whom now" in (tmp_path / "report.html").read_text(encoding="utf-8")
    study(changed(markets, lambda name, frame: frame[:1505])).update(tmp_path, jobs=1)
    saved = pd.read_csv(tmp_path / "signals.csv", parse_dates=["date"]).set_index(["date", "market"])
    whole = result.signals.set_index(["date", "market"]).loc[saved.index]
    assert saved.index.get_level_values("date").max() == markets["es"]["frame"].index[1504]
    np.testing.assert_allclose(saved["score"], whole["score"], atol=1e-4)


def test_the_chart_shows_which_way_the_leader_points(result):
    [cells] = result.figures["leads"].data
    assert cells.z[list(cells.y).index("bond")][list(cells.x).index("equity")] < -0.5
    [strips] = result.figures["leads_over_time"].data
    assert {"bond → equity", "month_end in bond"} <= set(strips.y)


def test_a_scan_of_classes_names_the_planted_pair_and_no_other(markets):
    found = scan(study(markets), classes=True)
    named = found.table[found.table["leads"]]
    assert named[["leader", "follower", "sign"]].to_numpy().tolist() == [["bond", "equity", "negative"]]
    assert len(found.table) == 6


class FadeBonds(Component):
    """Reads a class's basket, as any expert may."""

    is_forecast: ClassVar[bool] = True

    def compute(self, markets):
        return (-markets["bond"].close.diff(20) / 9).clip(-1, 1)


def test_a_run_and_compare_agree_on_whether_an_extra_expert_helped(markets, tmp_path):
    sections = {
        "components": {"trend": {"type": "Crossover"}},
        "knowledge": {"belief": {"type": "BeliefWeighted", "pooled": True}},
    }
    study(markets, **sections).run(tmp_path / "without", jobs=1)
    result = study(markets, extra_components={"fade": FadeBonds()}, **sections).run(tmp_path / "with", jobs=1)
    assert "Adding 'fade' helped" in repr(result)
    assert "take the place of all the standard experts" in repr(result)

    paired = compare(tmp_path / "without", tmp_path / "with").table.iloc[1]
    without = result.outcome.extras.without
    assert paired["difference"] == pytest.approx(without.shortfall, abs=0.02)
    assert paired["difference_error"] == pytest.approx(without.shortfall_error, abs=0.02)


def test_extra_components_keep_the_standard_ones(markets):
    def experts(**sections):
        return set(Study(markets, list(markets), **sections).config.plans["es"].components)

    assert experts(extra_components={"fade": FadeBonds()}) == experts() | {"fade"}
