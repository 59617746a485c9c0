"""The hierarchy beside the user's own components."""

import numpy as np
import pytest

from components import Trend
from ensemble import Study
from ensemble.planted import simulate

PRICES = simulate("null", 2, bars=1500).markets["target"]
TOMORROW = np.sign(PRICES["close"].diff().shift(-1))


def drift(markets, length=20):
    return markets.traded.close.diff(length) / 5


def run(components, **sections):
    usual = {
        "walk_forward": {"train": 300, "test": 300},
        "knowledge": {"block": {"type": "EvidenceWeighted"}},
        "execution": {"fill": "same_close", "cost_bps": 3, "cash": 2, "cost_band": False},
    }
    return Study({"a": PRICES}, components=components, **usual | sections).run(jobs=1)


def names(result):
    return [rival["name"] for rival in result.summary["alone"]["rivals"][1:]]


def test_a_rival_earns_what_a_study_of_that_rule_alone_earns():
    def late_drift(markets):
        return drift(markets).iloc[300:]

    result = run({"mine": drift, "built_in": Trend()})
    own, mine = result.summary["alone"]["rivals"]
    plain = run({"mine": late_drift}, meta_goal={"components": ["mine"]}, knowledge=None)
    assert (own["sharpe"], mine["sharpe"]) == pytest.approx(
        (result.summary["sharpe"], plain.summary["sharpe"])
    )
    assert mine["name"] == "'mine'"
    assert plain.summary["alone"] is None


@pytest.mark.parametrize(("sign", "words"), [(1, "did not beat"), (-1, "The hierarchy beat")])
def test_the_hierarchy_wins_only_where_it_adds_something(sign, words):
    """It learns to invert a rule that is always wrong, and cannot improve on one that is always right."""
    alone = run({"oracle": lambda markets: sign * TOMORROW.reindex(markets.index)}).summary["alone"]
    assert alone["hierarchy_won"] is (sign < 0)
    assert words in alone["sentence"]


def test_a_component_too_faint_to_trade_is_followed_by_its_sign():
    result = run(
        {"faint": lambda markets: drift(markets) / 1e4, "sign": lambda markets: np.sign(drift(markets))}
    )
    _, faint, sign, _ = result.summary["alone"]["rivals"]
    assert faint["sharpe"] == sign["sharpe"] != 0


def test_many_variants_go_by_family():
    assert names(run({"d": {"type": drift, "length": [5, 9]}})) == [
        "'d_5'",
        "'d_9'",
        "the mean of your components",
    ]
    assert names(run({"d": {"type": drift, "length": range(2, 12)}})) == ["'d'"]


def test_built_ins_count_only_where_the_user_chose_them():
    assert names(run({"trend": Trend(length=50)})) == ["'trend'"]
    assert run(None).summary["alone"] is None
