import json
from importlib import import_module
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from typed_studies import MARKETS, read
from typer.testing import CliRunner

from ensemble import EnsembleError
from ensemble.cli import app
from ensemble.core.catalog import Catalog
from ensemble.study import config, errors, loader, source, variants
from ensemble.study.reference import TABLES, keys_of, refreshed, summary_of

ROOT = Path(__file__).parents[2]
PLUGIN = '''
from importlib import import_module
from pathlib import Path
from ensemble import Component

Path("ran").touch()

class Momentum(Component):
    """Recent [bold]change."""

    length: int = 20
    """Bars to look back."""
'''


def ensemble(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(ensemble("schema"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.fixture
def beside_a_study(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGIN, encoding="utf-8")
    (tmp_path / "study.yaml").write_text("plugins: [mine.py]\nmarkets: not yet\n", encoding="utf-8")
    monkeypatch.chdir(tmp_path)


def loaded(text):
    """As an editor reads it, with dates as text."""
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_the_examples(validator, path):
    validator.validate(loaded(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    "section",
    [
        "",
        "components:\nexecution:\nx-anchors: {a: 1}",
        "components: {a: {type: Lead, market: [bonds, oil], length: [5, 10], measure: [slope]}}",
        "components: {a: {type: DivergenceSum, market: '*', lengths: [[1, 2, 3], [4, 5, 6]]}}",
        "components: {a: {type: Trend}, b: {type: Gated, component: [a], gate: {type: Trend}}}",
        "components: {a: {type: Trend}, b: {type: Consensus, components: [a, {type: Price}]}}",
        "knowledge: {a: {type: KernelRegression, components: '*', C: 1e-3}}",
        "collaboration: {a: {type: TrainedVote, learner: {type: NeuralNetwork, hidden: 3}}}",
        "supervisors: false",
        "supervisors: {component: false, knowledge: {}, collaboration: {type: CollaborationSupervisor}}",
    ],
)
def test_the_schema_accepts_what_a_run_accepts_and_saves(tmp_path, validator, section):
    validator.validate(loaded(MARKETS + section))
    validator.validate(read(tmp_path, MARKETS + section).settings())


@pytest.mark.parametrize(
    "text",
    [
        "trade: a",
        "markets: {a: {dataset: wti, relaton: positive}}",
        MARKETS + "sede: 1",
        MARKETS + "walk_forward: {trian: 5}",
        MARKETS + "walk_forward: {train: 0}",
        MARKETS + "components: {a: {type: Trnd}}",
        MARKETS + "components: {a: {length: 5}}",
        MARKETS + "components: {a: {type: Trend, lenght: 5}}",
        MARKETS + "components: {a: {type: Trend, length: [5, true]}}",
        MARKETS + "components: {a: {type: Lagged, component: {type: Trend, lenght: 5}}}",
        MARKETS + "knowledge: {a: {type: NeuralNetwork, hidden: [5, 10]}}",
        MARKETS + "collaboration: {a: {type: TrainedVote, learner: {type: LDA, hiden: 3}}}",
        MARKETS + "supervisors: {componnet: false}",
        MARKETS + "supervisors: {component: {hurdel: 1}}",
    ],
)
def test_the_schema_rejects_what_a_run_rejects(tmp_path, validator, text):
    assert not validator.is_valid(loaded(text))
    with pytest.raises(EnsembleError):
        read(tmp_path, text)


def test_the_schema_of_a_study_knows_its_plugins(beside_a_study, validator):
    study = loaded(MARKETS + "plugins: [mine.py]\ncomponents: {a: {type: Momentum, lenght: 5}}")
    assert validator.is_valid(study)
    assert not Draft202012Validator(json.loads(ensemble("schema", "--study", "study.yaml"))).is_valid(study)


def test_the_schema_has_each_keys_help_and_no_examples(beside_a_study):
    text = ensemble("schema", "--study", "study.yaml")
    keys = json.loads(text)["$defs"]["Momentum"]["properties"]
    assert keys["length"]["description"] == "Bars to look back."
    assert keys["pinned"]["description"].startswith("Believed, never benched")
    assert ">>>" not in text


def test_list_names_the_plugins_nearby_without_running_them(beside_a_study):
    shown = ensemble("list")
    assert all(name in shown for name in [*Catalog().parts, "Momentum", "Recent [bold]change."])
    assert "--study study.yaml" in ensemble("list", "Momentum")
    assert not Path("ran").exists()


@pytest.mark.parametrize("option", [("--study", "study.yaml"), ("--plugin", "mine.py")])
def test_list_runs_the_plugins_that_are_named(beside_a_study, option):
    assert "(plug-in)" in ensemble("list", *option)
    assert "length: whole number; default 20\n    Bars to look back." in ensemble("list", "momentum", *option)


def test_list_offers_the_nearest_name():
    with pytest.raises(EnsembleError, match="Did you mean 'KernelRegression'"):
        ensemble("list", "KernelRegresion")


def test_every_type_and_key_is_explained():
    for model in (*TABLES, *Catalog().parts.values()):
        assert summary_of(model), model
        assert all(key.meaning for key in keys_of(model)), model


@pytest.mark.parametrize("name", ["catalog.md", "study-file.md"])
def test_the_manual_is_up_to_date(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    is_fresh = refreshed(page) == page
    assert is_fresh, "Run: python -m ensemble.study.reference docs"


LIMITS_ELSEWHERE = {
    "ensemble.data.readers.table": "MAX_BYTES MAX_ROWS MAX_COLUMNS MAX_CELLS",
    "ensemble.data.readers.formats": "MAX_LINE MAX_ODD_ROWS",
    "ensemble.data.readers.layout": "MAX_FIELDS",
    "ensemble.engine.experts": "MOST_VALUES",
    "ensemble.engine.training": "MOST_ROWS",
    "ensemble.learners.smo": "MOST_ROWS",
    "ensemble.research.sweeping": "MOST_CANDIDATES MOST_VALUES",
    "ensemble.research.scanning": "MOST_MARKETS MOST_BARS",
    "ensemble.research.permutation": "MOST_RUNS",
    "ensemble.evidence.random_entries": "MOST_RUNS",
    "ensemble.planted": "MOST_BARS",
}


def test_the_manual_states_every_limit():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    named = [
        (import_module(home), name) for home, names in LIMITS_ELSEWHERE.items() for name in names.split()
    ]
    for module in (config, source, errors, loader, variants):
        named += [
            (module, name) for name in vars(module) if name.startswith("MOST_") and name != "MOST_ERRORS"
        ]
    for module, name in named:
        assert f" {getattr(module, name):,} " in page, name
