"""Live folders as version 0.1.0 wrote them, on generated prices, must always open. Never write them again.

One has a plug-in and states every part. The other is a portfolio that left its parts to the standard study,
with a permutation test. Each has two tries, and price files that go on past its last row.
"""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from live_desk import contents
from typer.testing import CliRunner

from ensemble import EnsembleError, Study, compare, explain, export
from ensemble.cli import app
from ensemble.store.tables import read_table


@pytest.fixture
def single(tmp_path):
    home = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "home")
    # Under its real name it would be formatted and collected, and any edit makes another study.
    (home / "experts.txt").rename(home / "experts.py")
    return home


@pytest.fixture
def portfolio(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1_portfolio.zip"), tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture(params=["single", "portfolio"])
def home(request):
    return request.getfixturevalue(request.param)


def update(home, study="study.yaml"):
    return Study.from_yaml(home / study).update(home / "out", jobs=1)


def tables(home):
    return {name: read_table(home / "out" / f"{name}.csv") for name in ("signals", "outputs", "decisions")}


def assert_rows_stand(before, after):
    for name, old in before.items():
        for market, rows in old.groupby("market"):
            new = after[name][after[name]["market"] == market]
            assert len(new) > len(rows), name
            kept = new[list(rows)].head(len(rows)).set_axis(rows.index)
            pd.testing.assert_frame_equal(kept, rows, check_exact=True)


@pytest.mark.parametrize("study", ["study.yaml", "out/study.yaml"])
def test_it_is_updated_and_its_rows_and_tries_stand(home, study):
    before = tables(home)
    done = update(home, study)
    after = tables(home)
    assert_rows_stand(before, after)
    assert list(after["outputs"]) == list(before["outputs"])
    assert done.revisions == []
    assert sum("another method" in note for note in done.notes) == 1
    assert not after["decisions"].duplicated(["market", "window", "supervisor", "name", "reason"]).any()
    assert (after["signals"].groupby("market")["window"].diff().dropna() >= 0).all()
    for row in after["signals"].iloc[::9].itertuples():
        assert explain(home / "out", row.date, row.market).value == row.score
    assert update(home).notes == []
    compared = compare(home / "out")
    assert (compared.tries, "+" in compared.table["changes"].sum()) == (2, False)


def test_it_is_explained_and_compared_as_it_is(single):
    words = str(explain(single / "out", "2020-07-01"))
    assert all(word in words for word in ("2020-07-01", "vote", "ridge", "change"))
    assert compare(single / "out").table["changes"].tolist() == ["", "components.change.length=5"]


def test_reading_leaves_it_in_format_1(single):
    before, out = contents(single / "out"), single / "out"
    explain(out, "2020-07-01")
    export(out, "signals", single.parent / "signals.csv")
    assert len(Study.from_yaml(single / "study.yaml").update(out, jobs=1, dry_run=True).added)
    comparison = compare(out)
    assert contents(out) == before
    page = comparison.save(out).read_bytes()
    update(single)
    assert compare(out).save(out).read_bytes() != page


def test_a_users_own_page_in_it_is_not_replaced(single):
    (single / "out" / "compare.html").write_bytes(b"mine")
    with pytest.raises(EnsembleError, match="not written by ensemble"):
        compare(single / "out").save(single / "out")


def test_the_user_can_vouch_for_a_plugin_whose_comment_was_edited(single):
    plugin, before = single / "experts.py", tables(single)

    def vouched():
        return Study.from_yaml(single / "study.yaml").update(single / "out", jobs=1, accept="plug-ins")

    plugin.write_bytes(plugin.read_bytes() + b"# A remark.\n")
    with pytest.raises(EnsembleError, match="--accept plug-ins"):
        update(single)
    vouched()
    assert_rows_stand(before, tables(single))
    assert (update(single).status, compare(single / "out").tries) == ("idle", 2)
    plugin.write_bytes(plugin.read_bytes().replace(b"diff", b"shift"))
    with pytest.raises(EnsembleError, match=r"experts\.py has changed"):
        vouched()


def test_its_permutation_test_is_kept(portfolio):
    assert compare(portfolio / "out").permutations["try 2"].runs == 2


def test_a_read_only_one_is_explained_and_left_as_it_is(portfolio, monkeypatch):
    (portfolio / "out" / ".ensemble.lock").mkdir()  # Unlike a permission, this stops an administrator too.
    before = contents(portfolio)
    assert len(explain(portfolio / "out", "2020-07-21").parts) == 2
    assert contents(portfolio) == before


def test_a_read_only_one_is_compared_without_a_page(single, monkeypatch):
    (single / "out" / ".ensemble.lock").mkdir()
    monkeypatch.setattr("os.access", lambda path, mode: path != single / "out" or mode != os.W_OK)
    before = contents(single)
    printed = CliRunner().invoke(app, ["compare", str(single / "out")]).stdout
    assert ("try 2" in printed, "read-only" in printed, contents(single)) == (True, True, before)


def test_it_goes_on_without_its_tries(single):
    before = tables(single)
    shutil.rmtree(single / "out" / "tries")
    update(single)
    assert_rows_stand(before, tables(single))


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("study.yaml", "length: 10", "length: 11", "components.trend.length was 10"),
        ("study.yaml", ", relation: positive", "", "markets.b.relation"),
        ("experts.py", "diff", "shift", "plug-in"),
    ],
)
def test_a_change_since_is_still_refused(single, name, old, new, words):
    (single / name).write_bytes((single / name).read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(EnsembleError, match=words):
        update(single)
