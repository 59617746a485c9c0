"""Plain functions as components, and variants made in Python."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from typed_studies import MARKETS, assert_round_trip, components, mistakes, read

from components import Gated, Trend
from ensemble import EnsembleError, LookAheadError, Study
from ensemble.planted import simulate
from ensemble.testing import check_component

PRICES = simulate("null", 5, bars=500).markets
PLUGIN = """
from __future__ import annotations
from ensemble import Bars
def change(markets, length: Bars = 5, market=None):
    return markets[market].close.diff(length)
def helper(): pass
"""


def change(markets, length=5, market=None):
    return markets[market].close.diff(length)


def study(**components):
    markets = {"a": PRICES["target"], "b": PRICES["m1"]}
    sections = {"knowledge": {"block": {"type": "EvidenceWeighted"}}, "supervisors": False}
    return Study(markets, "a", walk_forward={"train": 300, "test": 100}, components=components, **sections)


def plan_of(**components):
    return study(**components).config.plans["a"].components


def test_a_function_gives_what_it_gives_by_hand(tmp_path):
    mine = study(plain=change, bound=partial(change, length=9), short=lambda markets: -change(markets))
    outputs = mine.run(tmp_path, jobs=1).outputs
    close = PRICES["target"]["close"]
    for name, expected in {"plain": close.diff(5), "bound": close.diff(9), "short": -close.diff(5)}.items():
        np.testing.assert_allclose(outputs[name], expected.iloc[300:])


def test_markets_are_at_hand_for_trying_a_component():
    markets = study(it=change).markets()
    np.testing.assert_array_equal(change(markets, 1, "b"), PRICES["m1"]["close"].diff())
    assert isinstance(Trend().compute(markets), pd.Series)
    with pytest.raises(EnsembleError, match="does not trade 'b'"):
        study(it=change).markets("b")


def test_a_function_is_probed_like_any_component():
    with pytest.raises(LookAheadError, match="peek: it looks into the future"):
        study(peek=partial(change, length=-1)).check()
    check_component(change)


def test_lists_make_the_variants_that_yaml_makes():
    typed = plan_of(trend={"type": "Trend", "market": "*", "length": [5, 20]})
    assert list(typed) == ["trend_b_5", "trend_b_20"]
    assert plan_of(trend=Trend(market="*", length=[5, 20])) == typed
    assert plan_of(trend=Trend(market=["b"], length=range(5, 21, 15))) == typed
    for entry in ({"type": change, "length": np.array([5, 20])}, partial(change, length=[5, 20])):
        assert {name: one.length for name, one in plan_of(c=entry).items()} == {"c_5": 5, "c_20": 20}


def test_a_list_of_components_is_a_family(tmp_path):
    found = components(tmp_path, "  t: [{type: Trend, length: 5}, {type: Trend, length: [7, 9]}]")
    assert list(found) == ["t_1", "t_2_7", "t_2_9"]
    assert plan_of(t=[Trend(length=5), Trend(length=[7, 9])]) == found


def test_a_function_can_be_an_input(tmp_path):
    mine = study(
        a=Gated(component=change, gate=Trend()), b={"type": "Gated", "component": change, "gate": Trend()}
    )
    outputs = mine.run(tmp_path, jobs=1).outputs
    assert outputs["a"].notna().any()
    assert outputs["a"].equals(outputs["b"])
    assert_round_trip(
        tmp_path, Study({"a": {"dataset": "sp500"}}, components=mine.config.given["components"]).config
    )


def test_a_wrong_value_in_a_list_is_named():
    with pytest.raises(EnsembleError, match=r"components\.trend\.length: 0 should be"):
        study(trend=Trend(length=[5, 0]))


def test_a_study_file_names_a_plugins_function(tmp_path):
    found = components(tmp_path, "  c: {type: change, length: [5, 20], market: oil}", PLUGIN)
    assert [(one.length, one.market) for one in found.values()] == [(5, "oil"), (20, "oil")]


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("components: {c: {type: change, lenght: 5}}", "Did you mean 'length'?"),
        ("components: {c: {type: change, length: 0}}", "0 should be"),
        ("components: {c: {type: chnage}}", "Did you mean 'change'?"),
        ("components: {c: {type: helper}}", "must take the markets"),
        ("knowledge: {c: {type: change}}", "only a component can be one"),
    ],
)
def test_errors_with_a_plugins_function(tmp_path, section, words):
    (only,) = mistakes(tmp_path, f"{MARKETS}plugins: mine.py\n{section}", PLUGIN)
    assert words in only


def test_a_study_that_trains_nothing_is_saved_and_read_back(tmp_path):
    text = f"{MARKETS}plugins: mine.py\ncomponents: {{c: {{type: change}}}}\nmeta_goal: {{components: c}}"
    assert_round_trip(tmp_path, read(tmp_path, text, PLUGIN))
    (only,) = mistakes(tmp_path, text.replace("type: change", "type: change, length: 0"), PLUGIN)
    assert "length" in only


@pytest.mark.parametrize("rule", [lambda bars: bars.close, lambda bars: bars["Close"]])
def test_taking_the_markets_for_one_table_says_where_the_prices_are(rule):
    with pytest.raises(EnsembleError, match=r"markets\.traded\.close"):
        study(mine=rule).check()
