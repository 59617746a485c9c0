import datetime as dt
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import pandas as pd
import pytest
from report_studies import HOSTILE, on_rota, result_of
from typer.testing import CliRunner

from ensemble import EnsembleError, explain
from ensemble.cli import app
from ensemble.report.explanation import Explanation
from ensemble.store.folder import DRAFTS, LOCK, MANIFEST
from ensemble.store.opening import writing


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return cache(lambda name: result_of(name).save(tmp_path_factory.mktemp("out")))


def command(*arguments):
    line = [sys.executable, "-m", "ensemble", "explain", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False)


@pytest.mark.parametrize("row", [0, 49, 50, 170, 299])
def test_the_tree_runs_from_the_score_down_to_the_components(saved, row):
    result = result_of("plain")
    signal, outputs = result.signals.iloc[row], result.outputs.iloc[row]
    tree = explain(saved("plain"), signal["date"])
    [vote] = tree.parts[0].parts
    [block] = vote.parts
    assert (tree.value, vote.value, block.value) == (signal["score"], outputs["vote"], outputs["adding"])
    assert signal["signal"] in tree.heading
    assert "Add them up, plainly." in block.notes

    places = {name: place for place, name in enumerate(["change_5", "change_9", "mood"])}
    statuses = {name: on_rota(place, row // 50) for name, place in places.items()}
    used = [name for name, status in statuses.items() if status != "benched"]
    assert [part.name for part in block.parts] == used[::-1]
    for part, size in zip(block.parts, (2, 1), strict=True):
        assert part.value == outputs[part.name]
        assert part.weight == (size if statuses[part.name] == "used" else -size)
        assert part.notes == [f"[{statuses[part.name]}] its turn {places[part.name]} in {row // 50}"]
    assert "[benched] its turn" in tree.parts[1].notes[0]


def test_a_position_that_a_stop_closed_says_so(saved):
    ledger = result_of("plain").outcome.book.ledgers["corn"]
    stopped, held = ledger.stopped.idxmax(), (ledger.position != 0).idxmax()
    assert f"The stop was reached on {stopped:%Y-%m-%d}" in str(explain(saved("plain"), stopped))
    assert "stop" not in str(explain(saved("plain"), held))


def test_a_flat_study_says_why(saved):
    assert "[failed]" in str(explain(saved("flat"), "2021-06-15"))


@pytest.mark.parametrize("date", ["2021-06-15", "20210615", " 2021-06-15 16:00 ", dt.date(2021, 6, 15)])
def test_a_daily_bar_may_be_named_in_several_ways(saved, date):
    assert explain(saved("plain"), date).heading.startswith("corn on 2021-06-15:")


@pytest.mark.parametrize(
    ("date", "nearest"),
    [
        ("2021-06-12", "2021-06-11"),
        ("2021-06-13", "2021-06-14"),
        ("0001-01-01", "2020-10-12"),
        ("9999-12-31", "2021-12-03"),
    ],
)
def test_a_date_without_a_signal_names_the_nearest(saved, date, nearest):
    with pytest.raises(EnsembleError, match=f"no signal on {date}. The nearest is on {nearest}"):
        explain(saved("plain"), date)


@pytest.mark.parametrize("date", ["", "soon", "01/02/2021", "2021-02-30", "2021", "2021-06-15T25:00"])
def test_a_bad_date_is_refused(saved, date):
    with pytest.raises(EnsembleError, match="is not a date"):
        explain(saved("plain"), date)


def test_intraday_bars_are_found_by_day_by_clock_and_by_instant(saved):
    folder, signals = saved("hourly"), result_of("hourly").signals
    signal = signals.iloc[100]
    stamp = signal["date"]
    for date in (stamp, stamp.tz_convert("Asia/Tokyo").isoformat(), f"{stamp:%Y-%m-%dT%H:%M}"):
        assert explain(folder, date).value == signal["score"]
    day = explain(folder, stamp.date())
    assert day.value == signals["score"][signals["date"].dt.date == stamp.date()].iloc[-1]
    assert "last of that day's 24 bars" in day.notes[0]
    with pytest.raises(EnsembleError, match=f"nearest is on {stamp:%Y-%m-%d %H:%M}"):
        explain(folder, stamp + pd.Timedelta(minutes=10))


def test_a_portfolio_is_explained_as_a_whole_and_by_market(saved):
    folder, result = saved("portfolio"), result_of("portfolio")
    whole = explain(folder, "2021-06-14")
    assert [part.value for part in whole.parts] == list(
        result.signals.set_index("date")["score"]["2021-06-14"]
    )
    assert f"{result.outcome.book.returns['net']['2021-06-14']:+.2%}" in whole.notes[-1]
    assert explain(folder, "2021-06-14", "oats") == whole.parts[1]
    assert "No signal, and so no change, for: oats." in explain(folder, "2021-06-15").notes
    with pytest.raises(EnsembleError, match="nearest is on 2021-06-14"):
        explain(folder, "2021-06-15", "oats")
    with pytest.raises(EnsembleError, match="Did you mean 'oats'"):
        explain(folder, "2021-06-14", "oat")


def test_a_folder_that_is_no_output_folder_is_refused(tmp_path):
    for folder in (tmp_path, tmp_path / "missing"):
        with pytest.raises(EnsembleError, match="is not an output folder"):
            explain(folder, "2021-06-15")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["signals", "decisions", "outputs", "windows"])
@pytest.mark.parametrize("content", ["", "PAR1"])
def test_a_damaged_file_is_a_mendable_error(saved, tmp_path, name, content):
    folder = shutil.copytree(saved("plain"), tmp_path / "copy")
    (folder / "store" / name / "000001.parquet").write_text(content, encoding="utf-8")
    with pytest.raises(EnsembleError, match="Run the study again"):
        explain(folder, "2021-06-15")


def test_the_command_prints_hostile_names_as_they_are(saved):
    done = CliRunner().invoke(
        app, ["explain", str(saved("hostile")), "2021-06-15", "--market", f"={HOSTILE}"]
    )
    assert done.exit_code == 0
    assert done.stdout.startswith(f"={HOSTILE} on 2021-06-15")
    assert f"k{HOSTILE} (Adding) = " in done.stdout
    assert "- =1+1 = " in done.stdout or "=1+1 [benched]" in done.stdout
    refused = command(saved("hostile"), "2021-06-13")
    assert (refused.returncode, "Traceback" in refused.stderr) == (2, False)


def test_control_characters_are_spelled_out():
    assert str(Explanation("a", "a\x1b[2J\nb")) == r"a\x1b[2J\nb"


def test_it_waits_for_a_command_that_is_writing(saved, tmp_path):
    folder = shutil.copytree(saved("plain"), tmp_path / "copy")
    with ThreadPoolExecutor(1) as pool:
        with writing(folder):
            away = (folder / "store" / "outputs").rename(tmp_path / "away")
            explained = pool.submit(explain, folder, "2021-06-15")
            assert not wait([explained], timeout=0.3).done
            away.rename(folder / "store" / "outputs")
        assert explained.result() == explain(saved("plain"), "2021-06-15")


def test_a_folder_that_cannot_be_locked_is_still_read(saved, tmp_path):
    folder = shutil.copytree(saved("plain"), tmp_path / "copy", ignore=shutil.ignore_patterns(LOCK))
    (folder / LOCK).mkdir()  # Unlike a permission, this stops an administrator too.
    assert explain(folder, "2021-06-15") == explain(saved("plain"), "2021-06-15")


def test_a_folder_that_is_not_ours_gets_no_lock_file(tmp_path):
    with pytest.raises(EnsembleError, match="not an output folder"):
        explain(tmp_path, "2021-06-15")
    assert not list(tmp_path.iterdir())


def test_a_save_that_was_cut_short_is_finished_first(saved, tmp_path):
    folder = shutil.copytree(saved("plain"), tmp_path / "copy")
    (folder / DRAFTS).mkdir()
    for name in ("store", MANIFEST):
        (folder / name).rename(folder / DRAFTS / name)
    assert explain(folder, "2021-06-15") == explain(saved("plain"), "2021-06-15")


def test_the_command_gives_a_line_to_each_of_many_markets(saved):
    lines = CliRunner().invoke(app, ["explain", str(saved("pool")), "2021-06-15"]).stdout.splitlines()
    assert [line.split()[1] for line in lines if "score" in line] == list(result_of("pool").outcome.walks)
    assert len(lines) < 12 and "--market NAME" in lines[-1]
