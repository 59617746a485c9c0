"""A study and its live folder as the first release wrote them, on generated prices, must always open.

Never write `format_1` again. A new setting keeps these tests passing if it is unset by default.
"""

import shutil
from pathlib import Path

import pytest

from ensemble import Study, compare, explain


@pytest.fixture
def home(tmp_path):
    home = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "home")
    # Under its real name it would be formatted and collected, and any edit makes another study.
    (home / "experts.txt").rename(home / "experts.py")
    return home


@pytest.mark.parametrize("study", ["study.yaml", "out/study.yaml"])
def test_it_is_updated_and_its_rows_stand(home, study):
    tables = [home / "out" / f"{name}.csv" for name in ("signals", "outputs", "decisions")]
    before = [table.read_bytes() for table in tables]
    done = Study.from_yaml(home / study).update(home / "out", jobs=1)
    assert (len(done.signals), len(done.added), done.revisions) == (60, 12, [])
    for table, old in zip(tables, before, strict=True):
        assert table.read_bytes().startswith(old)
        assert table.read_bytes() != old
    assert compare(home / "out").tries == 2


def test_it_is_explained(home):
    words = str(explain(home / "out", "2020-07-01"))
    assert all(word in words for word in ("2020-07-01", "vote", "ridge", "change"))


def test_its_tries_are_compared(home):
    assert compare(home / "out").table["changes"].tolist() == ["", "components.change.length=5"]
