from itertools import combinations

import pytest
from typed_studies import MARKETS, assert_round_trip, read

from ensemble import Study
from ensemble.hierarchy.supervisor import Unsupervised

SECTIONS = {
    "components": "{mine: {type: Trend, length: [5, 50]}}",
    "knowledge": "{block: {type: LDA}}",
    "collaboration": "{joint: {type: Vote}}",
    "meta_goal": "{optimise_levels: true}",
    "supervisors": "{knowledge: false}",
}
PLUGIN = """
    from ensemble import Component

    class Momentum(Component):
        length: int = 20
"""
WHOLE = """\
markets:
  sp500: sp500.csv                  # relative to this file
  bonds: {path: tbond.csv, relation: positive, prices: points}
trade: sp500                        # or a list, for a portfolio
plugins: [my_components.py]
seed: 0
walk_forward: {train: 1000, test: 63}          # bars; `expanding: true` keeps all history
target: {horizon: 5}
execution: {fill: next_open, cost_bps: 1}      # next_open | next_close | same_close
components:
  bond_divergence: {type: IntermarketDivergence, market: bonds, length: 12, market_length: 26}
  bond_correlation: {type: Correlation, market: bonds, length: 60}
  long_trend: {type: Trend, length: 200}
  mine: {type: Momentum, length: 20}           # from the plug-in
knowledge:
  kernel: {type: KernelRegression, components: ["bond_*", long_trend],
           C: [0.01, 0.1, 1], gamma: [0.05, 0.2], folds: 4}
  net: {type: NeuralNetwork, components: ["*"], hidden: 10, restarts: 10}
  rules: {type: EvolvedRules, components: ["*"], population: 200, generations: 30}
collaboration:
  vote: {type: Vote, blocks: [kernel, net, rules]}
meta_goal: {collaborations: [vote]}
supervisors: {component: {}, knowledge: {}, collaboration: {}}   # each, or the whole, may be false
"""


@pytest.mark.parametrize("stated", [c for n in range(6) for c in combinations(SECTIONS, n)], ids="+".join)
def test_a_section_left_out_is_built_on_those_above_it(tmp_path, stated):
    config = read(tmp_path, MARKETS + "".join(f"{key}: {SECTIONS[key]}\n" for key in stated))
    plan = config.plans["sp500"]
    assert (list(plan.components) == ["mine_5", "mine_50"]) == ("components" in stated)
    assert (list(plan.blocks) == ["block"]) == ("knowledge" in stated)
    assert (list(plan.collaborations) == ["joint"]) == ("collaboration" in stated)
    assert isinstance(plan.supervisors["knowledge"], Unsupervised) == ("supervisors" in stated)
    assert {name for block in plan.blocks.values() for name in block.components} == set(plan.components)
    assert {name for part in plan.collaborations.values() for name in part.blocks} == set(plan.blocks)
    assert set(plan.meta_goal.collaborations) == set(plan.collaborations)
    assert_round_trip(tmp_path, config)


def test_every_section_written_out(tmp_path):
    (tmp_path / "sp500.csv").touch()
    (tmp_path / "tbond.csv").touch()
    (tmp_path / "my_components.py").write_text("from mine import Momentum", encoding="utf-8")
    config = read(tmp_path, WHOLE, PLUGIN)
    kernel = config.plans["sp500"].blocks["kernel"]
    assert (kernel.components, kernel.C) == (
        ("bond_divergence", "bond_correlation", "long_trend"),
        (0.01, 0.1, 1),
    )
    assert "delay" not in config.settings()["markets"]["bonds"]
    assert_round_trip(tmp_path, config)


def test_one_market_is_a_whole_study(tmp_path):
    config = read(tmp_path, "markets: {oil: {dataset: wti}}")
    assert list(config.plans) == ["oil"]
    assert_round_trip(tmp_path, config)


def test_standard_blocks_make_way_for_the_users_names(tmp_path):
    standard = read(tmp_path, MARKETS)
    names = [*standard.blocks, *standard.collaborations]
    config = read(tmp_path, f"{MARKETS}components:\n" + "".join(f"  {n}: {{type: Trend}}\n" for n in names))
    assert not set(names) & {*config.blocks, *config.collaborations}
    assert_round_trip(tmp_path, config)


def test_every_related_market_in_a_portfolio(tmp_path):
    markets = {name: {"dataset": "wti"} for name in "abcde"}
    lead = {"lead": {"type": "Lead", "market": "*"}}
    strangers = Study(markets, list("abcde"), components=lead).config
    assert list(strangers.plans["d"].components) == ["lead_partners"]
    markets["rates"] = {"dataset": "wti", "relation": {"a": "negative"}}
    markets["oil"] = {"dataset": "wti"}
    related = Study(markets, list("abcde"), components=lead).config
    assert (related.related_to("a"), related.related_to("b")) == (["oil", "rates"], ["oil"])
    assert_round_trip(tmp_path, related)
