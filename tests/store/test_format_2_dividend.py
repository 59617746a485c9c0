"""A live folder of version 0.2.0 after a dividend, with the second table of prices that it then kept.

Its capital was raised to 150,000. Its reports and the path of its home were taken out. Never write it again.
"""

import shutil
from pathlib import Path

import pytest

from ensemble import Study, explain


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_2_dividend.zip"), tmp_path)
    return tmp_path


def update(home, **options):
    return Study.from_yaml(home / "study.yaml").update(home / "out", jobs=1, **options)


def test_it_goes_on_with_its_rows_and_its_capital(home):
    before = (home / "out" / "signals.csv").read_bytes()
    assert update(home, capital=1_500_000).suspects[0].kind == "capital"
    done = update(home)
    assert (len(done.added), done.revisions, done.orders[0].start) == (3, [], 0)
    assert done.orders[0].capital == pytest.approx(150_000, rel=0.1)
    assert (home / "out" / "signals.csv").read_bytes().startswith(before)
    row = done.signals.iloc[52]
    assert explain(home / "out", row["date"]).value == row["score"]
    assert len(update(home, undo=True).signals) == 53


def test_its_last_update_can_be_undone(home):
    assert len(update(home, undo=True).signals) == 51
    assert not (home / "out" / "store" / "levelled").exists()
    assert len(update(home).added) == 5
