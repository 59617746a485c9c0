import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from live_desk import Desk, bars, contents, same, settings
from live_desk import desk as desk

from ensemble import Component, EnsembleError, Study, compare, explain, export
from ensemble.store.folder import MANIFEST, MANIFEST_COPY
from ensemble.store.opening import writing
from ensemble.store.published import mark_delivered
from ensemble.store.tables import read_table
from ensemble.study.saved_study import identity_of


def fingerprint(config):
    return identity_of(config).fingerprint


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
            desk.table(name),
            getattr(result, name).reset_index(drop=True),
            check_exact=True,
            check_dtype=False,
        )
    summary = json.loads((desk.out / "summary.json").read_bytes(), parse_constant=pytest.fail)
    assert (summary["format"], summary["sharpe"]) == (3, result.summary["sharpe"])
    assert summary["tries"]["count"] == result.summary["tries"]["count"] == 1
    assert "kept_to_myself" not in (desk.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["returns.csv", "study.yaml", "manifest.json", "store", "tries", "cache"])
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


def test_a_dry_run_knows_the_users_own_study_in_the_folder(desk):
    desk.run(desk.home)
    desk.deliver(301)
    assert len(desk.study().update(desk.home, jobs=1, dry_run=True).added) == 1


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
    for unreached in (5, 6):
        desk.describe(execution={"max_exposure": unreached})
        desk.run()
    both = compare(desk.out)
    assert (both.tries, both.overfitting) == (2, None)


def test_a_newer_format_is_refused(desk):
    desk.run()
    (desk.out / "manifest.json").write_text('{"format": 4}', encoding="utf-8")
    for command in (desk.run, desk.update):
        with pytest.raises(EnsembleError, match=r"format 4.*Upgrade"):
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


def test_a_full_disk_leaves_the_earlier_results(desk, monkeypatch):
    desk.run()
    before = contents(desk.out)
    desk.describe(seed=1)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("ensemble.store.published.write_rows", full)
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
        with writing(folder) as opened, writing(folder):
            mark_delivered(opened)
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


def test_a_table_past_the_limit_is_exported_on_request(desk, monkeypatch):
    desk.describe(trade=["a", "b"])
    desk.run()
    whole = (desk.out / "outputs.csv").read_bytes()
    monkeypatch.setattr("ensemble.store.published.LARGEST_EXPORT", len(whole) // 2)
    assert any("ensemble export" in note and "outputs.csv" in note for note in desk.run().notes)
    assert not (desk.out / "outputs.csv").exists()
    assert export(desk.out, "outputs", desk.home / "all.csv").read_bytes() == whole
    desk.deliver(301)
    desk.update()
    assert not (desk.out / "outputs.csv").exists()
    one = read_table(export(desk.out, "outputs", desk.home / "b-only.csv", market="b"))
    assert (set(one["market"]), len(one)) == ({"b"}, 101)
    with pytest.raises(EnsembleError, match="already exists"):
        export(desk.out, "signals", desk.home / "a.csv")


def test_updates_append_parts_and_merge_them_in_time(desk, monkeypatch):
    monkeypatch.setattr("ensemble.store.parts.MOST_PARTS", 3)
    desk.run()
    [first] = (desk.out / "store" / "outputs").iterdir()
    content = first.read_bytes()
    for count in range(301, 307):
        desk.deliver(count)
        desk.update()
        assert 2 <= len(list(first.parent.iterdir())) <= 4  # One may be kept for an undo.
    assert first.read_bytes() == content
    same(desk.table("outputs"), desk.backtest().outputs)


@pytest.mark.parametrize("content", [None, b"{\xff", b'{"format": 2}'])
@pytest.mark.parametrize("names", [[MANIFEST], [MANIFEST_COPY]])
def test_a_damaged_manifest_blocks_nothing_and_loses_nothing(desk, names, content):
    desk.run()
    before = (desk.out / "signals.csv").read_bytes()
    for name in names:
        (desk.out / name).unlink() if content is None else (desk.out / name).write_bytes(content)
    desk.deliver(302)
    assert len(desk.update().added) == 2
    assert (desk.out / "signals.csv").read_bytes().startswith(before)
    assert explain(desk.out, desk.date(250)).value == desk.table()["score"][50]
    assert (desk.run().replaced, compare(desk.out).tries) == (None, 1)


def test_with_both_manifests_lost_nothing_is_guessed_and_nothing_is_touched(desk):
    desk.run()
    for name in (MANIFEST, MANIFEST_COPY):
        (desk.out / name).unlink()
    before = contents(desk.out)
    desk.deliver(302)
    for command in (desk.update, desk.run):
        with pytest.raises(EnsembleError, match="Restore that file"):
            command()
    assert contents(desk.out) == before


def test_a_rename_that_a_scanner_blocks_is_tried_again(desk, monkeypatch):
    rename, blocked = Path.replace, set()

    def scanned(self, target):
        if Path(target).name == "signals.csv" and target not in blocked:
            blocked.add(target)
            raise PermissionError(13, "Access is denied")
        return rename(self, target)

    monkeypatch.setattr(Path, "replace", scanned)
    same(desk.run().signals[["score"]], desk.table()[["score"]])
    assert blocked
