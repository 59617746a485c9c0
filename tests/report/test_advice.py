"""Each piece of advice is taken from the very sentence that gives it, and followed."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from report_studies import WALK, Adding, Change, prices, render, study
from ruamel.yaml import YAML

from ensemble import Decision, Study, Supervisor
from ensemble.report.remarks import on_the_order, remarks

LONG = {
    "components": {"long": lambda markets: markets.traded.close * 0 + 1},
    "meta_goal": {"components": ["long"]},
}


class BenchAll(Supervisor):
    def judge(self, past, candidates):
        return [Decision(name, "benched", "never") for name in candidates.names]


def said(result):
    return " ".join([*on_the_order(result.outcome), *remarks(result.outcome)])


def settings_in(sentence):
    """What stands between backticks, read as lines of a study file."""
    return YAML(typ="safe").load("\n".join(re.findall(r"`(\w+: [^`]+)`", sentence)))


def is_traded(result):
    return result.signals["holding"].tail(WALK["test"]).any()


def test_a_standard_expert_that_was_benched_can_be_traded_as_advised():
    strict = {"component": {"type": "ComponentSupervisor", "hurdle": 5}}
    benched = Study(
        {"corn": prices(1)}, walk_forward=WALK, knowledge={"adding": Adding()}, supervisors=strict
    )
    before = benched.run(jobs=1)
    assert not is_traded(before)
    assert is_traded(benched.replace(**settings_in(said(before))).run(jobs=1))


def test_benched_blocks_can_be_traded_as_advised():
    benched = study(supervisors={"collaboration": BenchAll()}, components={"change": Change(pinned=True)})
    before = benched.run(jobs=1)
    assert not is_traded(before)
    assert is_traded(benched.replace(**settings_in(said(before))).run(jobs=1))


def test_a_cost_that_keeps_it_out_is_named_with_a_usual_one():
    moves = np.random.default_rng(0).normal(0, 0.01, 1501)
    bars = prices(1, 1500).assign(close=100 * np.exp(np.cumsum(moves[1:] + 0.15 * moves[:-1])))

    def run(**cost):
        sections = {"components": {"last": Change(length=1)}, "walk_forward": {"train": 1200, "test": 100}}
        execution = {"fill": "same_close", **cost}
        return study(markets={"corn": bars}, supervisors={}, execution=execution, **sections).run(jobs=1)

    dear = run(cost_bps=80)
    named, _, advice = said(dear).partition("a liquid market")
    assert not is_traded(dear)
    assert "Check `cost_bps: 80`" in named
    assert is_traded(run(**settings_in(advice)))


def test_a_forecast_that_its_band_keeps_out_is_said_to_be_too_costly():
    def run(cost_bps):
        return study(execution={"cost_bps": cost_bps}).run(jobs=1)

    assert "not worth its costs" in said(run(500))
    assert "not worth its costs" not in said(run(1))


def test_a_stale_market_is_blamed_and_not_a_supervisor():
    def run(oats):
        markets = {"corn": prices(1), "oats": {"frame": oats, "delay": 0}}
        lead = {"lead": {"type": "Lead", "market": "oats", "length": 5}}
        return study(
            markets=markets, components=lead, supervisors={"component": False, "collaboration": False}
        ).run(jobs=1)

    stale = run(prices(2).iloc[:-70])
    assert not is_traded(stale)
    assert "The experts that read 'oats' have 100% of the vote, and no opinion" in said(stale)
    assert "No block had a vote" not in said(stale)
    fresh = run(prices(2))
    assert is_traded(fresh)
    assert not said(fresh)


def test_the_capital_that_is_named_buys_the_market_that_was_priced_out():
    gold = prices(2) * np.interp(range(500), [0, 150, 200, 499], [1, 1, 8, 8])[:, None]
    markets = {"corn": prices(1), "gold": {"frame": gold, "prices": "points", "point_value": 300}}

    def run(capital):
        return Study(markets, list(markets), execution={"capital": capital}, **LONG).run(jobs=1)

    small = run(50_000)
    held = small.signals.query("market == 'gold' and holding != 0")["date"].max()
    assert f"has not held 'gold' since {held:%F}" in said(small)
    assert f"<td>{held:%F}</td>" in render(small.outcome, "", "").partition('id="verdict"')[0]
    needed = float(re.search(r"takes capital of about ([\d,]+),", said(small))[1].replace(",", ""))
    assert run(needed).risk_by_market.loc["gold", "exposure"] > 0


@pytest.mark.parametrize(
    ("execution", "words"),
    [({"target_volatility": 0.2}, "not sized to"), ({"base": {"corn": 1}, "tilt": 0.3}, "free of interest")],
)
def test_a_setting_that_is_advised_ends_the_remark(execution, words):
    before = said(Study({"corn": prices(1)}, execution=execution, **LONG).run(jobs=1))
    assert words in before
    assert words not in said(
        Study({"corn": prices(1)}, execution=execution | settings_in(before), **LONG).run(jobs=1)
    )


def test_a_later_start_ends_the_wait_for_a_young_market():
    markets, execution = (
        {"corn": prices(1), "oats": prices(2).iloc[200:]},
        {"base": {"corn": 0.4, "oats": 0.4}},
    )
    late = Study(markets, list(markets), execution=execution, **LONG)
    start = re.search(r"`walk_forward: .*?`", said(late.run(jobs=1)))[0]
    assert "stayed in cash" not in said(late.replace(**settings_in(start)).run(jobs=1))


@pytest.mark.parametrize("limit", ["holdout", "end"])
def test_a_study_that_stops_short_of_today_advises_no_trade(limit):
    result = study(walk_forward=WALK | {limit: "2021-06-01"}, execution={"sizing": "unit"}).run(jobs=1)
    page = html.unescape(render(result.outcome, "", "")).partition("</main>")[0]
    for shown in (page, repr(result)):
        assert "No order for today" in shown
        assert not any(words in shown for words in (str(result.orders[0]), "Next order", "If you start now"))
    assert result.signals["date"].max() <= pd.Timestamp("2021-06-01")


def test_a_flat_portfolio_gets_one_remedy_that_works():
    markets = {name: prices(seed) for seed, name in enumerate(("corn", "oats", "rice", "rye"))}
    benched = study(markets=markets, trade="all", supervisors={"component": BenchAll()})
    before = benched.run(jobs=1)
    assert "in the latest window of 'corn', 'oats', 'rice' and 1 more." in said(before)
    assert is_traded(benched.replace(**settings_in(said(before))).run(jobs=1))


def test_a_study_that_hardly_wants_a_position_is_not_told_to_find_more_capital():
    markets = {"corn": prices(1), "oats": prices(2)}
    once = {"long": lambda markets: (np.arange(len(markets)) == 400) * 1.0}
    sections = LONG | {"components": once, "execution": {"capital": 50}}
    assert "apital of" not in said(Study(markets, "all", **sections).run(jobs=1))
    assert "apital of" in said(Study(markets, "all", **sections | LONG).run(jobs=1))
