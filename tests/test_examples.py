import re
import runpy
import shutil
from pathlib import Path

import pytest

from ensemble import Study
from ensemble.planted import simulate
from ensemble.testing import check_component

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


@pytest.fixture
def examples(tmp_path):
    """A copy of the folder, with generated prices in place of the user's own."""
    folder = shutil.copytree(
        EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("results", "*.csv")
    )
    markets = simulate("steady", bars=1500).markets
    markets["target"].to_csv(folder / "sp500.csv")
    markets["m1"].to_csv(folder / "tbond.csv")
    markets["m2"].to_csv(folder / "gold.csv")
    markets["m3"].to_csv(folder / "corn.csv")
    return folder


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.yaml")))
def test_every_example_runs(examples, name):
    # Fewer and shorter windows keep it quick.
    start = None if name in ("sp500_bonds.yaml", "futures.yaml") else "2013-01-01"
    study = Study.from_yaml(examples / name).replace(walk_forward={"train": 600, "test": 300, "start": start})
    result = study.run(jobs=1)
    plan = next(iter(study.config.plans.values()))
    # The generated files have no carry, and each future is alone in its asset class.
    silent = ("carry", "relative_carry", "relative_trend")
    with_data = [name for name, role in plan.roles.items() if role.family not in silent]
    assert result.outputs[with_data].notna().any().all()
    assert not plan.blocks or result.outputs[list(plan.blocks)].notna().any().any()
    # Supervisors may leave a block nothing to learn from. Nothing else may fail.
    assert result.decisions.query("status == 'failed'")["reason"].str.startswith("none of its").all()


def test_the_plain_rule_holds_the_market_on_exactly_the_days_above_its_average(examples):
    study = Study.from_yaml(examples / "rule.yaml")
    close = study.markets().traded.close
    above = (close > close.rolling(200).mean()).iloc[199:]
    signals = study.run(jobs=1).signals
    assert signals["date"].tolist() == above.index.tolist()
    assert signals["position"].tolist() == above.astype(float).tolist()


def test_the_holdout_example_is_sealed_until_revealed(examples):
    study = Study.from_yaml(examples / "holdout.yaml")
    study = study.replace(walk_forward={"start": "2010-01-01", "test": 500, "holdout": "2015-01-01"})
    assert study.run(jobs=1).summary["last"] == "2014-12-31"
    assert study.run(jobs=1, reveal=True).summary["holdout"]["holdout"]["first"] == "2015-01-02"


def test_the_custom_components_conform():
    parts = runpy.run_path(str(EXAMPLES / "custom_parts.py"))
    check_component(parts["Momentum"](market="bonds"))
    check_component(parts["BestMomentum"])


def _blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def test_the_code_on_the_page_about_extending_runs(tmp_path, capsys):
    script = tmp_path / "extending.py"
    script.write_text("\n\n".join(_blocks("extending.md", "python")), encoding="utf-8")
    result = runpy.run_path(str(script))["result"]
    assert "Peek: it looks into the future" in capsys.readouterr().out
    assert result.signals["score"].nunique() > 1
    assert set(result.decisions.query("supervisor == 'collaboration'")["status"]) >= {"used", "benched"}


def test_the_code_on_the_page_about_rules_runs(tmp_path):
    script = tmp_path / "rules.py"
    script.write_text("\n\n".join(_blocks("rules.md", "python")), encoding="utf-8")
    names = runpy.run_path(str(script))
    assert set(names["result"].signals["position"]) == {0, 1}
    assert len(names["supervised"].summary["alone"]["rivals"]) == 5


def test_the_pieces_on_the_page_about_study_files_make_a_study(examples):
    (examples / "page.yaml").write_text("".join(_blocks("study-file.md", "yaml")), encoding="utf-8")
    plan = Study.from_yaml(examples / "page.yaml").config.plans["sp500"]
    assert {"trend_50", "divergence_bonds_8", "gated_divergence_bonds_8"} <= set(plan.components)
