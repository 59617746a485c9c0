import numpy as np
import pandas as pd
import pytest
from evidence_studies import Echo, led_markets, small_study

from ensemble import compare


def test_an_edge_that_one_bar_removes_is_not_skill_until_its_timing_is_stated(tmp_path):
    markets = led_markets(lead=0.06, bars=6000)  # too slight a lead to be refused
    # Dated a day early, the leader is still a bar ahead once it has waited.
    early = markets | {"leader": {"frame": markets["leader"].shift(-1).dropna()}}
    leaky = small_study(early, walk_forward={"train": 500, "test": 500}).run(tmp_path, jobs=1).summary
    assert leaky["p_value"] < 0.01
    assert leaky["one_bar_later"]["sharpe"] < leaky["sharpe"] / 2
    assert ([doubt["kind"] for doubt in leaky["doubts"]], leaky["skill"]) == (["fades"], False)
    assert leaky["verdict"].startswith("Not to be trusted")
    assert not compare(tmp_path).skill
    assert small_study(markets, walk_forward={"train": 500, "test": 500}).run(jobs=1).outcome.skill


@pytest.mark.parametrize("fill", ["same_close", "next_close"])
def test_a_profit_on_stale_prices_is_not_skill_whatever_is_stated(fill):
    markets = led_markets(lead=0, bars=2000)
    markets["target"] = markets["target"].ewm(alpha=0.5).mean()
    study = small_study(markets, components={"echo": Echo(market="target")}, execution={"fill": fill})
    outcome = study.run(jobs=1).outcome
    assert outcome.luck.p_value < 0.001
    assert not outcome.skill
    assert "stale prices of target" in outcome.verdict


def test_a_lasting_edge_raises_no_doubt():
    random = np.random.default_rng(0)
    sides = np.repeat(random.choice([-1, 1], 100), 30)
    dates = pd.bdate_range("2005-01-03", periods=len(sides))
    moves = {
        "target": 0.15 * sides + random.normal(size=len(sides)),
        "leader": sides + 0.6 * random.normal(size=len(sides)),
    }
    markets = {
        name: pd.DataFrame({"close": 100 * np.exp(0.005 * own.cumsum())}, dates)
        for name, own in moves.items()
    }
    outcome = small_study(markets, execution={}).run(jobs=1).outcome
    assert outcome.skill
