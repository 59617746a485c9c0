import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from live_desk import Desk, bars, contents, finished, python, same, settings
from live_desk import desk as desk

from ensemble import Component, EnsembleError, Study, compare
from ensemble.store.folder import locked
from ensemble.store.tables import read_table
from ensemble.study.identity import fingerprint


class Change(Component):
    def compute(self, markets):
        return markets.traded.close.diff(3)


def from_python(desk, **changes):
    return Study(**settings(plugins=[desk.home / "desk_plugin.py"], **{"markets": desk.prices} | changes))


def test_the_files_hold_the_result(tmp_path):
    desk = Desk(tmp_path / "kept_to_myself")
    result = desk.run()
    for name in ("signals", "decisions", "outputs", "returns"):
        pd.testing.assert_frame_equal(
            desk.table(name), getattr(result, name), check_exact=True, check_dtype=False
        )
    summary = json.loads((desk.out / "summary.json").read_bytes(), parse_constant=pytest.fail)
    assert (summary["format"], summary["sharpe"]) == (1, result.summary["sharpe"])
    assert summary["tries"]["count"] == result.summary["tries"]["count"] == 1
    assert "kept_to_myself" not in (desk.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["returns.csv", "study.yaml", "manifest.json", "published", "cache"])
def test_a_users_file_is_refused_before_training(desk, name):
    desk.out.mkdir()
    (desk.out / name).write_text("mine", encoding="utf-8")
    with pytest.raises(EnsembleError, match=name):
        desk.run()
    assert (contents(desk.out), desk.fits()) == ({name: b"mine"}, [])


def test_a_file_that_appears_during_the_run_is_left_alone(desk):
    with pytest.raises(EnsembleError, match=r"trades\.csv was not written"):
        desk.study().run(desk.out, jobs=1, progress=lambda *_: (desk.out / "trades.csv").write_bytes(b"mine"))
    assert contents(desk.out) == {"trades.csv": b"mine"}


def test_the_studys_own_folder_can_take_the_results(desk):
    before = contents(desk.home)
    signals = desk.run(desk.home).signals
    desk.run(desk.home)
    assert before.items() <= contents(desk.home).items()
    same(Study.from_yaml(desk.home / "study-in-full.yaml").run(jobs=1).signals, signals)


def test_an_edited_saved_study_runs_in_place_and_stays_as_edited(desk):
    desk.run()
    saved = desk.out / "study.yaml"
    edited = saved.read_bytes().replace(b"seed: 0", b"seed: 1  # mine")
    saved.write_bytes(edited)
    with pytest.raises(EnsembleError, match=r"study\.yaml was changed"):
        desk.run()
    assert Study.from_yaml(saved).run(desk.out, jobs=1).summary["seed"] == 1
    assert saved.read_bytes() == edited


def test_a_read_only_folder_is_compared_but_not_updated(desk, monkeypatch):
    desk.run()

    def denied(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("filelock.FileLock.acquire", denied)
    assert compare(desk.out).tries == 1
    with pytest.raises(EnsembleError, match="Permission denied"):
        desk.update()


def test_a_folder_that_cannot_be_looked_into_is_named(desk):
    for command in (desk.study().run, desk.study().update, compare):
        with pytest.raises(EnsembleError, match="x" * 300):
            command(desk.home / ("x" * 300))


def test_twins_are_no_sign_of_overfitting(desk):
    for capital in (100_000, 200_000):
        desk.describe(execution={"capital": capital})
        desk.run()
    both = compare(desk.out)
    assert (both.tries, both.overfitting) == (2, None)


def test_a_newer_format_is_refused(desk):
    desk.run()
    (desk.out / "manifest.json").write_text('{"format": 2}', encoding="utf-8")
    for command in (desk.run, desk.update):
        with pytest.raises(EnsembleError, match=r"format 2.*Upgrade"):
            command()


def test_a_failed_save_leaves_the_earlier_results(desk, monkeypatch):
    desk.run()
    before = contents(desk.out)
    desk.describe(seed=1)

    def full(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ensemble.report.page.render", full)
    with pytest.raises(KeyboardInterrupt):
        desk.run()
    assert contents(desk.out) == before


def test_a_full_disk_under_a_writer_leaves_the_earlier_results(desk, monkeypatch):
    desk.run()
    before = contents(desk.out)
    desk.describe(seed=1)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("ensemble.store.tables.Rows.write", lambda _, file: hasattr(file, "raw") and full())
    with pytest.raises(EnsembleError, match="No space left"):
        desk.run()
    assert contents(desk.out) == before


def test_an_edit_of_the_same_length_during_the_run_is_left_alone(desk):
    desk.run()
    path = desk.out / "returns.csv"
    edited = path.read_bytes().replace(b"net", b"NET")
    with pytest.raises(EnsembleError, match=r"returns\.csv was changed"):
        desk.study().run(desk.out, jobs=1, progress=lambda *_: path.write_bytes(edited))
    assert path.read_bytes() == edited


def test_a_kill_at_any_step_of_a_save_leaves_the_old_or_the_new(desk, monkeypatch):
    """The folder is photographed before every rename, as a kill at that moment would leave it."""
    desk.run()
    old, photographs, rename = contents(desk.out), [], Path.replace

    def photographed(self, target):
        photographs.append(shutil.copytree(desk.out, desk.home / f"kill{len(photographs)}"))
        return rename(self, target)

    desk.deliver(325)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", photographed)
        desk.update()
    new, found = contents(desk.out), []
    for folder in photographs:
        with locked(folder), locked(folder):
            found.append([old, new].index(contents(folder)))
    assert found == sorted(found)
    assert found.count(0) >= 1
    assert found.count(1) >= 10


def test_the_saved_study_moves_with_its_project(desk, tmp_path):
    first = desk.run()
    moved = desk.home.rename(tmp_path / "moved")
    desk.home.mkdir()
    again = Study.from_yaml(moved / "out" / "study.yaml")
    same(again.run(moved / "out", jobs=1).signals, first.signals)
    assert fingerprint(again.config) == fingerprint(first.config)


def test_results_kept_elsewhere_move_alone(desk, tmp_path):
    signals = desk.run(tmp_path / "results").signals
    moved = shutil.copytree(tmp_path / "results", tmp_path / "far" / "away")
    same(Study.from_yaml(moved / "study.yaml").run(jobs=1).signals, signals)


@pytest.mark.parametrize("index", [None, pd.date_range("2021-03-01", periods=300, freq="h", tz="Asia/Tokyo")])
def test_dataframes_are_saved_beside_the_study(desk, index):
    study = from_python(desk, markets={"a": bars(1, 300, index) / 3, "b": bars(2, 300, index)["close"] / 7})
    result = study.run(jobs=1)
    assert result.save(desk.out) == desk.out
    saved = Study.from_yaml(desk.out / "study.yaml")
    same(saved.run(desk.out, jobs=1).signals, result.signals)
    assert fingerprint(saved.config) == fingerprint(study.config)
    assert len(list((desk.out / "frames").iterdir())) == 2


def test_a_scripts_class_is_pointed_out(desk):
    from_python(desk, components={"change": Change()}).run(desk.out, jobs=1)
    assert "script or a notebook, and not saved here: Change." in (desk.out / "study.yaml").read_text("utf-8")


def test_names_stay_text(desk):
    markets = {"=a": desk.prices["a"], "b": desk.prices["b"]}
    from_python(desk, markets=markets, trade="=a", components={"+c": Change()}).run(desk.out, jobs=1)
    for name in ("signals", "outputs", "decisions", "trades"):
        assert set(pd.read_csv(desk.out / f"{name}.csv")["market"]) == {"'=a"}
    assert "'+c" in pd.read_csv(desk.out / "outputs.csv")
    assert "+c" in read_table(desk.out / "outputs.csv")


def test_a_portfolio_has_every_market_in_every_table(desk):
    desk.prices["b"] -= 100
    desk.deliver(300)
    markets = {
        "a": {"path": "a.csv", "cost_bps": 3},
        "b": {"path": "b.csv", "prices": "points", "point_value": 50},
    }
    desk.describe(markets=markets, trade=["a", "b"], components={"d": {"type": "Drift", "market": "*"}})
    result = desk.run()
    for name in ("signals", "outputs", "decisions", "trades"):
        assert set(desk.table(name)["market"]) == {"a", "b"}
    same(desk.table("outputs"), result.outputs)
    assert [order.unit for order in result.orders] == ["share", "contract"]


SCRIPT = """
from ensemble import Component, Study
from ensemble.study.identity import fingerprint
LENGTH = 3
def change(close):
    return close.diff(LENGTH) if "a" in {"a", "b", "c"} else close
class Notebook(Component):
    def compute(self, markets):
        return change(markets.traded.close)
mark = fingerprint(Study({"a": {"dataset": "sp500"}}, components={"m": Notebook()}).config)
"""


def test_the_fingerprint_follows_a_notebooks_code_and_nothing_else():
    def mark(source):
        exec(source, cell := {"__name__": "__main__"})
        return cell["mark"]

    assert mark(SCRIPT) == mark("close = 1  # unrelated\n" + SCRIPT)
    assert mark(SCRIPT) == finished(python("-c", SCRIPT + "print(mark)")).strip()
    assert len({mark(SCRIPT), mark(SCRIPT.replace("= 3", "= 4")), mark(SCRIPT.replace("diff", "shift"))}) == 3
