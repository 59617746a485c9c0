"""Ranking related markets by their lead."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from ensemble import EnsembleError, Study, scan
from ensemble.planted import simulate

BARS = 1500
DATES = pd.bdate_range("2005-01-03", periods=BARS, name="date")
FREE = {"fill": "same_close", "cost_bps": 0}


def prices(moves):
    return pd.DataFrame({"close": 100 * np.exp(np.cumsum(0.01 * moves))}, DATES)


def led(seed=0, strength=0.3, lag=2):
    """The target follows the sign of the leader's move `lag` bars before."""
    own, leader, noise = np.random.default_rng(seed).normal(size=(3, BARS))
    target = own + strength * np.sign(np.roll(leader, lag))
    return {"target": prices(target), "noise": prices(noise), "leader": prices(leader)}


def study_of(frames, execution=FREE, walk_forward=None, relation="unknown"):
    markets = {name: {"frame": frame, "delay": 0, "relation": relation} for name, frame in frames.items()}
    return Study(
        markets | {"target": frames["target"]},
        "target",
        execution=execution,
        walk_forward={"train": 400, "test": 100, **(walk_forward or {})},
        components={"trend": {"type": "Trend"}},
    )


@pytest.mark.parametrize(("strength", "sign"), [(0.4, "positive"), (-0.4, "negative")])
def test_a_lead_is_named_with_its_sign_whatever_relation_is_stated(strength, sign):
    found = scan(study_of(led(strength=strength, lag=1)))
    best = found.table.iloc[0]
    assert (found.leads, best["sign"], best["family"], best["stability"]) == (["leader"], sign, "lead", 1)
    assert YAML().load(found.paste)["markets"]["leader"]["relation"] == sign
    stated = scan(study_of(led(strength=strength, lag=1), relation="negative"))
    pd.testing.assert_frame_equal(stated.table, found.table)


def test_the_sharpe_ratio_is_that_of_the_rule_worked_out_by_hand():
    frames = led(strength=0.6, lag=1)
    best = scan(study_of(frames, {"fill": "same_close", "cost_bps": 5})).table.iloc[0]
    target, leader = frames["target"].close, frames["leader"].close.diff()
    usual = (leader**2).ewm(span=40, min_periods=10).mean() ** 0.5
    position = (leader / usual / 2).clip(-1, 1).where(np.arange(BARS) >= 400, 0)
    net = position * target.pct_change().shift(-1) - 5e-4 * position.diff().abs()
    scaled = (net / (target.pct_change() ** 2).ewm(span=60).mean() ** 0.5)[400:].dropna()
    assert (best["rule"], best["bars"]) == ("lead 2", len(scaled))
    assert best["sharpe"] == pytest.approx(scaled.mean() / scaled.std() * np.sqrt(252), rel=0.01)


@pytest.mark.parametrize("execution", [{"fill": "next_close"}, {"fill": "same_close", "cost_bps": 100}])
def test_a_lead_that_the_fill_misses_or_the_costs_eat_is_not_named(execution):
    found = scan(study_of(led(strength=0.4, lag=1), execution))
    assert (found.leads, found.paste) == ([], "")


def test_a_lead_that_is_gone_one_bar_later_needs_its_timing_stated():
    frames = led(strength=0.3, lag=2)
    unstated = scan(study_of(frames, {"cost_bps": 0}))
    assert not unstated.leads and unstated.verdict.startswith("Not to be trusted: leader")
    assert scan(study_of(frames, {"cost_bps": 0, "fill": "next_close"})).leads == ["leader"]


def test_sealed_bars_are_not_read():
    frames, sealed = led(), {"holdout": DATES[1200].date()}
    other = {name: pd.concat([frame[:1200], frame[1200:] * 50]) for name, frame in frames.items()}
    found = scan(study_of(frames, walk_forward=sealed))
    assert found.returns.index[-1] == DATES[1199]
    pd.testing.assert_frame_equal(scan(study_of(other, walk_forward=sealed)).table, found.table)


def test_later_bars_change_no_earlier_return():
    frames = led(1)
    whole = scan(study_of(frames)).returns
    for bars in (701, 702, 1234):
        cut = scan(study_of({name: frame[:bars] for name, frame in frames.items()})).returns[:-1]
        pd.testing.assert_frame_equal(cut, whole.loc[cut.index, cut.columns], atol=1e-9)


@pytest.mark.parametrize("scenario", ["reversal", "trend"])
def test_the_traded_markets_own_edge_is_not_credited_to_others(scenario):
    frames = simulate(scenario, 0, 3000).markets
    noise = np.exp(np.random.default_rng(0).normal(0, 0.003, 3000).cumsum())
    frames |= {"twin": frames["target"].mul(noise, axis=0), "copy": frames["target"]}
    table = scan(study_of(frames)).table.set_index("market")
    assert not table["leads"].any() and table.loc["twin", "lead_sharpe"] < 0.6


def test_planted_drivers_come_first_and_noise_is_not_named():
    for seed in range(3):
        planted = simulate("steady", seed, 4000)
        best = scan(study_of(planted.markets)).table.iloc[0]
        assert (best["market"], best["family"]) == (planted.truth["driver"].iloc[-1], "divergence")
        assert scan(study_of(simulate("null", seed, 2000).markets)).verdict.startswith("Could be luck")


def test_p_grows_with_the_number_scanned():
    frames = led(strength=0.2, lag=1)
    more = {f"n{seed}": led(seed)["noise"] for seed in range(1, 9)}
    few, many = (scan(study_of(frames | extra)).table.iloc[0] for extra in ({}, more))
    assert few["p_alone"] == many["p_alone"] > 0
    assert (few["p_value"], many["p_value"]) == pytest.approx(
        (2 * few["p_alone"], 10 * few["p_alone"]), abs=0
    )


def test_short_and_flat_markets_get_a_row_and_late_ones_are_judged_on_their_own_bars():
    frames = led(strength=0.4, lag=1)
    frames |= {
        "leader": frames["leader"][700:],
        "short": frames["noise"][-50:],
        "flat": prices(np.zeros(BARS)),
    }
    table = scan(study_of(frames)).table.set_index("market")
    assert list(table.index) == ["leader", "noise", "flat", "short"]
    assert table.loc["leader", "leads"] and table.loc["leader", "bars"] == 499
    assert table.loc[["flat", "short"], "p_value"].tolist() == [1, 1]


def test_what_cannot_be_scanned_is_refused():
    frames = led()
    with pytest.raises(EnsembleError, match="no market but"):
        scan(study_of({"target": frames["target"]}))
    with pytest.raises(EnsembleError, match="limit of 200"):
        scan(study_of(frames | {f"n{n}": frames["noise"] for n in range(199)}))
    with pytest.raises(EnsembleError, match="at least 1,550 bars"):
        scan(study_of(frames, walk_forward={"train": 1490}))
    portfolio = study_of(frames).replace(trade=["noise", "target"])
    with pytest.raises(EnsembleError, match="--trade noise"):
        scan(portfolio)
    assert set(scan(portfolio, trade="target").table["market"]) == {"noise", "leader"}


def test_the_standard_study_can_hold_as_many_markets_as_a_scan_takes():
    markets = {f"m{number}": {"dataset": "wti"} for number in range(201)}
    assert len(Study(markets, "m0").config.related_to("m0")) == 200


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "ensemble", *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def test_the_command_ends_with_lines_that_make_a_study(tmp_path):
    name = "=a: <b>"
    for market, frame in led(strength=-0.4, lag=1).items():
        frame.to_csv(tmp_path / f"{market}.csv")
    rest = "execution: {fill: same_close}\nwalk_forward: {train: 400}\n"
    (tmp_path / "s.yaml").write_text(
        f"markets:\n  target: target.csv\n  '0700': noise.csv\n  '{name}': {{path: leader.csv, delay: 0}}\n"
        f"trade: target\ncomponents: {{trend: {{type: Trend}}}}\n{rest}"
    )
    printed = command("scan", tmp_path / "s.yaml")
    (tmp_path / "pasted.yaml").write_text(printed[printed.index("markets:") :] + rest)
    config = Study.from_yaml(tmp_path / "pasted.yaml").config
    leader = config.sections.markets[name]
    assert (leader.path, leader.delay, leader.relation) == (tmp_path / "leader.csv", 0, "negative")
    assert {type(one).__name__ for one in config.plans["target"].components.values()} == {"Lead"}
    folder = tmp_path / "results" / "s"
    assert pd.read_csv(folder / "scan.csv", dtype=str)["market"].tolist() == [f"'{name}", "0700"]
    assert name not in (folder / "scan.html").read_text(encoding="utf-8")


def test_a_gated_lead_is_pasted_as_components():
    study = study_of(simulate("gated", 1, 4000).markets)
    pasted = YAML(typ="safe").load(scan(study).paste)["components"]
    components = study.replace(components=pasted).config.plans["target"].components
    assert {type(one).__name__ for one in components.values()} == {"Gated", "IntermarketDivergence"}


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "scan.csv").write_text("mine")
    with pytest.raises(EnsembleError, match="not written by ensemble"):
        scan(study_of(led())).save(tmp_path)
    assert (tmp_path / "scan.csv").read_text() == "mine"


def test_the_example():
    found = scan(Study.from_yaml(Path(__file__).parents[2] / "examples" / "scan.yaml"))
    assert set(found.table["market"]) == {"nasdaq", "oil"} and found.table["sharpe"].notna().all()
