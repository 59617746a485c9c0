import json

import pytest
from evidence_studies import led_markets
from typer.testing import CliRunner

from ensemble import EnsembleError
from ensemble.cli import app

STUDY = """
markets: {target: target.csv, leader: {path: leader.csv, delay: 0}}
trade: target
walk_forward: {train: 200, test: 200}
execution: {fill: same_close}
components: {lead: {type: Lead, market: leader, length: 2}}
knowledge: {line: {type: LDA}}
"""


@pytest.fixture
def ensemble(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, bars in led_markets().items():
        bars.to_csv(f"{name}.csv")
    (tmp_path / "study.yaml").write_text(STUDY, encoding="utf-8")

    def command(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    return command


def test_a_run_starts_with_the_order_and_shows_its_verdict_and_ablation(ensemble, tmp_path):
    shown = ensemble("run study.yaml --ablate --jobs 1 --out out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_bytes())
    assert summary["verdict"] in shown
    assert "95% interval" in shown
    assert "without the knowledge supervisor" in shown
    assert shown.startswith("Next order")
    assert [row["year"] for row in summary["by_year"]] == [2010, 2011, 2012]
    assert ensemble("permute study.yaml --runs 2 --jobs 1 --out out --quiet") == ""
    assert "of 3 permuted markets" in ensemble("permute study.yaml --runs 3 --jobs 1 --out out")
    assert "try 1" in ensemble("compare out")
    assert (tmp_path / "out" / "compare.html").exists()


def test_a_sweep_replaces_its_own_files_and_no_others(ensemble, tmp_path):
    for values in ("2:10:2", "3,4"):
        assert "in sample" in ensemble(f"sweep study.yaml lead --vary length={values}")
    table = tmp_path / "results" / "study" / "sweep.csv"
    assert len(table.read_bytes().splitlines()) == 3
    table.write_text("mine", encoding="utf-8")
    with pytest.raises(EnsembleError, match="left as it is"):
        ensemble("sweep study.yaml lead --vary length=3")
    with pytest.raises(EnsembleError, match="once"):
        ensemble("sweep study.yaml lead --vary length=3 --vary length=4")
