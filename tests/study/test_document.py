import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typed_studies import MARKETS, assert_round_trip, components, mistakes, read

from ensemble import EnsembleError
from ensemble.study.loader import Sections
from ensemble.study.source import StudySource, to_yaml

TICKERS = [
    "ON",
    "NO",
    "0700",
    "6E1",
    "TRUE",
    "true",
    "1.10",
    "7203",
    "1_000",
    "0x1F",
    "2020-01-02",
    "^GSPC",
    "ES=F",
]
FULL = """\
markets:
  sp500: {dataset: sp500, relation: {sp500: unknown}}
  bonds: {dataset: nasdaq, relation: negative, delay: 1, columns: {close: 4}}
trade: [sp500]
seed: 3
walk_forward: {train: 500, test: 21, start: 2001-01-02}
target: {horizon: 2}
execution: {fill: next_close, cost_bps: 1e-3, stop: {multiple: 2}}
components:
  divergence: &shared {type: IntermarketDivergence, market: bonds, length: [10, 20]}
  slow: {<<: *shared, market_length: 50}
  gated: {type: Gated, component: divergence, gate: {type: Trend, length: 50}}
  mean: {type: Consensus, components: ["divergence_*", slow]}
  rsi: {type: Indicator, name: RSI, parameters: {timeperiod: 9}}
knowledge:
  kernel: {type: KernelRegression, components: ["div*", rsi], C: [0.1, 1], pca: 0.9}
collaboration:
  vote: {type: TrainedVote, blocks: [kernel], learner: {type: NeuralNetwork, hidden: 2}}
meta_goal: {collaborations: [vote], levels: {enter_long: 0.6}}
supervisors: {component: {}, knowledge: false}
"""


@pytest.mark.parametrize("name", TICKERS)
def test_tickers_stay_as_typed_wherever_a_name_stands(tmp_path, name):
    (tmp_path / "long.csv").touch()
    config = read(
        tmp_path,
        f"""
markets:
  {name}: {{path: long.csv, symbol: {name}}}
  other: {{path: long.csv, relation: {{{name}: negative}}}}
trade: {name}
components:
  one: {{type: Trend, market: {name}}}
  each: {{type: Trend, market: [{name}, other]}}
  {name}: {{type: Price}}
  lag: {{type: Lagged, component: {name}}}
  inline: {{type: Lagged, component: {{type: Trend, market: {name}}}}}
knowledge:
  block: {{type: LDA, components: [{name}, each_{name}]}}
""",
    )
    plan, markets = config.plans[name], config.sections.markets
    assert markets[name].symbol == name
    assert markets["other"].relation_to(name) == "negative"
    assert plan.components["one"].market == plan.components["inline"].component.market == name
    assert plan.components["lag"].component is plan.components[name]
    assert plan.blocks["block"].components == (name, f"each_{name}")
    assert_round_trip(tmp_path, config)


def test_numbers_and_truths_in_any_spelling(tmp_path):
    config = read(
        tmp_path,
        f"""{MARKETS}
walk_forward: {{train: 1e3, test: 063, expanding: Yes}}
execution: {{cost_bps: 1e-3, capital: 1_000_000, buffer: .10, long_only: TRUE}}
knowledge:
  ridge: {{type: Estimator, estimator: sklearn.linear_model.Ridge,
    parameters: {{alpha: 1e-3, copy_X: False}}}}
supervisors: {{component: OFF, knowledge: False}}
""",
    )
    saved = config.settings()
    assert [saved["walk_forward"][key] for key in ("train", "test", "expanding")] == [1000, 63, True]
    assert [saved["execution"][k] for k in ("cost_bps", "capital", "buffer", "long_only")] == [
        1e-3,
        1e6,
        0.1,
        True,
    ]
    assert repr(config.blocks["ridge"].parameters) == "{'alpha': 0.001, 'copy_X': False}"
    assert saved["supervisors"]["component"] is saved["supervisors"]["knowledge"] is False
    assert_round_trip(tmp_path, config)


@pytest.mark.parametrize(
    "typed",
    [
        r"Users\new\tbond.csv",
        r"'Users\new\tbond.csv'",
        r'"Users\new\tbond.csv"',
        r'".\Users\new\tbond.csv"',
        r'"Users\\new\\tbond.csv"',
        r'"Users\/new\/\u0074bond.csv"',
        r'{path: "Users\new\tbond.csv"}',
        r"{path: Users\new\tbond.csv}",
    ],
)
def test_windows_paths(tmp_path, typed):
    file = tmp_path / "Users" / "new" / "tbond.csv"
    file.parent.mkdir(parents=True)
    file.touch()
    assert read(tmp_path, f"markets:\n  bonds: {typed}\n").sections.markets["bonds"].path == file


def test_a_windows_path_in_a_file_saved_as_utf_16(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "tbond.csv").touch()
    assert read(tmp_path, 'markets: {bonds: "data\\tbond.csv"}'.encode("utf-16")).plans


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_line_ends_and_byte_order_marks(tmp_path, encoding):
    saved = (FULL + "# für Zürich\n").replace("\n", "\r\n")
    assert read(tmp_path, saved.encode(encoding)).plans == read(tmp_path, FULL).plans
    (only,) = mistakes(tmp_path, saved.replace("horizon", "horizn").encode(encoding))
    assert only.startswith("7: target:")


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json(tmp_path, indent):
    config = read(tmp_path, FULL.replace("rsi", "rsi\U0001f4c8"))
    assert read(tmp_path, json.dumps(config.settings(), indent=indent)).plans == config.plans


def test_anchors_and_merges(tmp_path):
    found = components(
        tmp_path,
        """
  a: &a {type: Trend, length: 10, market: oil}
  b: &b {type: Trend, length: 20, measure: slope}
  same: *a
  both: {<<: [*a, *b], market: bonds}
x-spare: {anything: 1}
""",
    )
    assert found["same"] == found["a"]
    assert (found["both"].length, found["both"].measure, found["both"].market) == (10, "slope", "bonds")


def test_an_empty_section_is_one_left_out(tmp_path):
    empty = set(Sections.model_fields) - {"markets", "trade", "meta_goal"}
    text = MARKETS + "".join(f"{section}:\n" for section in empty) + "meta_goal:\n  levels:\n"
    assert read(tmp_path, text).plans == read(tmp_path, MARKETS).plans


@pytest.mark.parametrize(
    ("text", "start", "words"),
    [
        ("", "1:", "a YAML mapping"),
        ("date,close\n2020-01-02,1\n", "1:", "a YAML mapping"),
        ("markets:\n\tspy: a.csv\n", "2:", "not tabs"),
        (MARKETS + "knowledge:\n  a: {components: [*]}\n", "4:", "in quotes"),
        (MARKETS + "target: {horizon: 5\nseed: 1\n", "3:", "brackets"),
        (MARKETS + "seed: 'one\n\n\n", "3:", "quotes"),
        ("markets:\n  a: {path: a.csv, date_format: %d/%m/%Y}\n", "2:", "in quotes"),
        (MARKETS + "seed: !!python/name:os.getcwd\n", "3:", "tag"),
        (MARKETS + "seed:\xa01\ntarget: {}\n", "3:", "no-break space"),
        (MARKETS + "---\nseed: 1\n", "3:", "one study"),
        ("# Zürich\n".encode("cp1252"), "", "UTF-8"),
    ],
)
def test_what_is_not_yaml(tmp_path, text, start, words):
    (only,) = mistakes(tmp_path, text)
    assert only.startswith(start)
    assert words in only


def _doubling(first, rest):
    return f"x-0: &a0 {first}\n" + "".join(
        f"x-{n + 1}: &a{n + 1} {rest.replace('@', f'*a{n}')}\n" for n in range(30)
    )


@pytest.mark.parametrize(
    "text",
    [
        "#" * 1_000_001,
        "a: " + "[" * 5000 + "]" * 5000,
        "a: " + "x" * 2001,
        "a: &a [*a]",
        "a: &a {<<: *a}",
        _doubling("[1]", "[@, @]"),
        _doubling("{}", "{<<: [@, @]}"),
    ],
    ids=["bytes", "depth", "text", "circle", "merged circle", "aliases", "merges"],
)
def test_limits(tmp_path, text):
    (only,) = mistakes(tmp_path, text)
    assert "limit" in only


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.text("01.eE_-+:xo#'\"\\%*&<>{}[],? ~=!|@`/\n\té", max_size=5)
    | st.sampled_from([*TICKERS, "null", "<<"]),
    st.floats(allow_nan=False) | st.integers() | st.booleans() | st.none(),
)
def test_whatever_is_saved_reads_back(tmp_path_factory, name, number):
    path = tmp_path_factory.getbasetemp() / "saved.yaml"
    content = {"a": name, "b": {name: {name: name, "list": [name]}}, "c": [number]}
    path.write_text(to_yaml(content), encoding="utf-8")
    found = StudySource.read(path).content
    found["c"] = [getattr(found["c"][0], "value", found["c"][0])]
    assert found == content


ODD = [None, True, 0, -1, 1.5, 10**30, "", "*", "bonds", "divergence", "Trend", "~x", [], [[]], [None], {}]
ODD += [["a", 1], {"type": None}, {"type": ["Trend"]}, {"type": "Vote"}, {"type": "Trend"}, {"a": {"b": []}}]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def test_any_value_anywhere_is_accepted_or_explained(tmp_path):
    chance, source, accepted = random.Random(0), json.dumps(read(tmp_path, FULL).settings()), 0
    for _ in range(120):
        study = json.loads(source)
        holder, key = chance.choice(list(_places(study)))
        holder[key] = chance.choice(ODD)
        try:
            config = read(tmp_path, json.dumps(study))
        except EnsembleError as error:
            assert str(error).startswith(f"{tmp_path / 'study.yaml'}:1: ")
        else:
            assert_round_trip(tmp_path, config)
            accepted += 1
    assert 0 < accepted < 60


def test_any_slip_of_the_keyboard_is_accepted_or_explained(tmp_path):
    chance, refused = random.Random(0), 0
    for _ in range(150):
        at = chance.randrange(len(FULL))
        slip = chance.choice(["", "", *"\n\t :,{}[]\"'*&!#-?|%\\\0"])
        try:
            read(tmp_path, FULL[:at] + slip + FULL[at + chance.randrange(4) :])
        except EnsembleError as error:
            assert str(error).startswith(str(tmp_path / "study.yaml"))
            refused += 1
    assert refused > 75
