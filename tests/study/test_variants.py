import datetime as dt

import numpy as np
import pytest
from typed_studies import MARKETS, assert_round_trip, components, mistakes, read

import components as built_in
from ensemble import Collaboration, Component, EnsembleError, Learner, Study, Supervisor, TrainedVote
from ensemble.core.catalog import Catalog
from ensemble.learners import NeuralNetwork
from ensemble.study.loader import SUPERVISORS
from ensemble.study.source import to_yaml

SHIPPED = {"sp500": {"dataset": "sp500"}, "bonds": {"dataset": "nasdaq"}}


def test_lists_make_variants_named_in_the_order_of_the_keys(tmp_path):
    found = components(tmp_path, "  lead: {type: Lead, market: '*', length: [5, 1e1], measure: slope}")
    assert list(found) == ["lead_bonds_5", "lead_bonds_10", "lead_oil_5", "lead_oil_10"]
    assert found["lead_oil_5"] == built_in.Lead(market="oil", length=5, measure="slope")


def test_a_field_that_takes_a_list_varies_over_a_list_of_lists(tmp_path):
    found = components(
        tmp_path,
        """
  one: {type: DivergenceSum, market: oil, lengths: [3, 9, 27]}
  two: {type: DivergenceSum, market: oil, lengths: [[3, 9, 27], [4, 16, 64]]}
  rsi: {type: Indicator, parameters: [{timeperiod: 9}, {timeperiod: 21}]}
""",
    )
    assert list(found) == ["one", "two_1", "two_2", "rsi_1", "rsi_2"]
    assert (found["two_2"].lengths, found["rsi_2"].parameters) == ((4, 16, 64), {"timeperiod": 21})


def test_inputs_by_family_variant_pattern_or_in_place(tmp_path):
    found = components(
        tmp_path,
        """
  early: {type: Lagged, component: trend_50}
  trend: {type: Trend, length: [5, 50]}
  gated: {type: Gated, component: trend, gate: {type: Trend, length: 9}}
  mean: {type: Consensus, components: ["gated_*", early]}
""",
    )
    assert set(found) == {"early", "trend_5", "trend_50", "gated_trend_5", "gated_trend_50", "mean"}
    assert found["early"].component is found["trend_50"] is found["gated_trend_50"].component
    assert found["mean"].components == (found["gated_trend_5"], found["gated_trend_50"], found["early"])


def test_blocks_choose_by_family_variant_or_pattern(tmp_path):
    config = read(
        tmp_path,
        MARKETS
        + """
components: {trend: {type: Trend, length: [5, 50]}, long_trend: {type: Trend}, price: {type: Price}}
knowledge:
  family: {type: LDA, components: trend}
  mixed: {type: LDA, components: [price, trend_50, "*trend"]}
""",
    )
    blocks = config.plans["sp500"].blocks
    assert blocks["family"].components == ("trend_5", "trend_50")
    assert blocks["mixed"].components == ("price", "trend_50", "trend_5", "long_trend")


LENGTHS = list(range(2, 102))
PAST_LIMITS = {
    "variants": {
        "components": {
            "a": {"type": "DivergenceMode", "market": "bonds"}
            | dict.fromkeys(["length", "market_length", "fast_length", "fast_market_length"], LENGTHS)
        }
    },
    "range": {"components": {"a": {"type": "Trend", "length": range(1, 10**12)}}},
    "levels": {"components": {f"a{n}": {"type": "Lagged", "component": f"a{n + 1}"} for n in range(2000)}},
    "inputs": {
        "components": {"a": {"type": "Trend", "length": LENGTHS}}
        | {
            new: {"type": "Consensus", "components": old, "pinned": [True, False]}
            for old, new in ["ab", "bc"]
        }
        | {"d": {"type": "Lagged", "component": "c", "lag": list(range(1, 1500))}}
    },
    "blocks": {"knowledge": {f"b{n}": {"type": "LDA"} for n in range(201)}},
    "markets": {"markets": {f"m{n}": {"dataset": "wti"} for n in range(501)}},
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_limits(name):
    with pytest.raises(EnsembleError, match=r"^[^\n]*past the limit of[^\n]*$"):
        Study(**{"markets": SHIPPED, "trade": "sp500"} | PAST_LIMITS[name])


def _one_of_each(kind):
    trend = built_in.Trend(length=7)
    needs = {"market": "bonds", "component": trend, "gate": trend, "components": (trend, trend)}

    def is_needed(key, field):
        return field.is_required() or (key, field.default) == ("market", "peers")

    needs["estimator"] = "sklearn.linear_model.Ridge"
    return {
        name: part(**{key: needs[key] for key, field in part.model_fields.items() if is_needed(key, field)})
        for name, part in Catalog().of_kind(kind).items()
    }


def test_every_built_in_type_is_saved_and_read_back_the_same(tmp_path):
    trained = TrainedVote(learner=NeuralNetwork(hidden=3, pca=0.9))
    study = Study(
        SHIPPED,
        "sp500",
        components=_one_of_each(Component) | {"each": {"type": built_in.Trend, "length": np.arange(5, 8)}},
        knowledge=_one_of_each(Learner),
        collaboration=_one_of_each(Collaboration) | {"trained": trained},
        supervisors={level: _one_of_each(Supervisor)[kind.__name__] for level, kind in SUPERVISORS.items()},
        walk_forward={"start": dt.date(2005, 1, 3)},
    )
    assert_round_trip(tmp_path, study.config)
    assert_round_trip(tmp_path, Study.from_yaml(tmp_path / "saved.yaml").config)


def test_a_scripts_own_class_is_never_read_back_as_the_built_in_of_its_name(tmp_path):
    class Trend(built_in.Trend):
        pass

    study = Study(SHIPPED, "sp500", components={"mine": Trend()})
    assert type(read(tmp_path, to_yaml(study.config.settings())).plans["sp500"].components["mine"]) is Trend


FIELDS = """
    from __future__ import annotations
    import datetime, enum
    from collections.abc import Sequence
    from typing import Any, ClassVar, Literal, Optional
    from ensemble import Component, Spec

    class Mine(Component):
        scale: ClassVar[int] = 2
        lags: list[int] = [1]
        bare: list = []
        many: Sequence[float] = []
        days: frozenset[int] = frozenset()
        weights: dict[str, float] = {}
        mode: Literal["1", "2"] = "1"
        cap: Optional[int] = None
        side: Side = "long"
        since: datetime.date | None = None
        other: str = None
        anything: Any = None
        band: Band | None = None
        source: Component | None = None

    class Side(enum.Enum):
        LONG = "long"
        SHORT = "short"

    class Band(Spec):
        name: str
"""


def test_users_fields_of_every_ordinary_kind(tmp_path):
    found = components(
        tmp_path,
        """
  plain: {type: Mine, side: long}
  mine: {type: Mine, lags: [1, 2], bare: [a, 1e-3], many: 2, days: [4, 0], weights: {0700: 1e-3}, mode: 2,
         cap: [null, 5], side: short, since: 2020-01-02, other: 1.10, anything: [TRUE], band: {name: 6E1},
         source: plain}
""",
        FIELDS,
    )
    assert list(found) == ["plain", "mine_None", "mine_5"]
    mine = found["mine_5"]
    assert (mine.lags, mine.bare, list(mine.many), mine.days) == ([1, 2], ["a", 0.001], [2], {0, 4})
    assert (mine.weights, mine.mode, mine.side.name, mine.since.year) == ({"0700": 0.001}, "2", "SHORT", 2020)
    assert (mine.other, mine.anything, mine.band.name) == ("1.10", [True], "6E1")
    assert mine.source is found["plain"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("class Mine(Component):\n    length = 20", "annotation"),
        ("class Mine(Component):\n    type: str = 'ema'", "Rename that field"),
        ("class Mine(Component):\n    length: 'Missing' = 1", "Missing"),
        ("class Mine(Learner):\n    pass", "Mine is no component"),
        ("class Mine(Component):\n    def model_post_init(self, _):\n        {}['a']", "mine.py:4"),
    ],
)
def test_a_class_that_cannot_work_is_explained(tmp_path, body, words):
    text = MARKETS + "plugins: mine.py\ncomponents: {a: {type: Mine}}"
    assert words in " ".join(mistakes(tmp_path, text, f"from ensemble import Component, Learner\n{body}"))


def test_two_plugins_may_not_give_one_name_two_meanings(tmp_path):
    source = "from components import Trend\nclass Mine(Trend):\n    length: int = {}\n"
    (tmp_path / "other.py").write_text(source.format(1), encoding="utf-8")
    (only,) = mistakes(tmp_path, MARKETS + "plugins: [mine.py, other.py]", source.format(2))
    assert "two plug-ins have a class named Mine" in only
