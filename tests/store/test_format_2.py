"""A live folder as version 0.2.0 wrote it, on generated prices, must always open. Never write it again.

It trades a fund, a future in points and one in percent, with a stop. It was updated twice, the first time
with a capital of its own, and its price files go on past its last row.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from live_desk import contents

from ensemble import EnsembleError, Study, compare, explain
from ensemble.store.tables import read_table

PUBLISHED_BARS = 156


def edit(home, old, new):
    study = home / "study.yaml"
    study.write_text(study.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


@pytest.fixture
def as_written(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_2_portfolio.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def home(as_written):
    edit(as_written, "rolls: 4", "rolls: 4, kind: future")
    return as_written


def update(home, bars=None, **options):
    """With only the first so many bars of each file."""
    files = {path: path.read_bytes() for path in home.glob("*.csv")}
    for path, content in files.items():
        path.write_bytes(b"".join(content.splitlines(keepends=True)[: bars and bars + 1]))
    done = Study.from_yaml(home / "study.yaml").update(home / "out", jobs=1, **options)
    for path, content in files.items():
        path.write_bytes(content)
    return done


def test_it_goes_on_as_its_own_version_would_have(home):
    before = {name: read_table(home / "out" / f"{name}.csv") for name in ("signals", "returns", "orders")}
    done = update(home, PUBLISHED_BARS + 1)
    assert sum("goes on with fixed capital" in note for note in done.notes) == 1
    # Version 0.2.0 ordered from -694 to -451 shares and from 21 to 13 contracts.
    fund, corn, _ = done.orders
    assert (fund.start, corn.start, fund.capital) == (-694, 21, 150_000)
    assert (fund.holding, corn.holding) == (pytest.approx(-451, rel=0.1), pytest.approx(13, abs=1))

    assert update(home).notes == []
    for name, old in before.items():
        new = read_table(home / "out" / f"{name}.csv")
        assert len(new) > len(old)
        pd.testing.assert_frame_equal(
            new.head(len(old))[old.columns.drop("benchmark", errors="ignore")],
            old.drop(columns="benchmark", errors="ignore"),
            atol=1e-12,
        )
    summary = json.loads((home / "out" / "summary.json").read_bytes())
    assert (summary["format"], summary["account"]["compounding"], summary["live"]["bars"]) == (3, "none", 40)
    assert compare(home / "out").tries == 1


def test_with_no_new_bar_it_orders_nothing_new(home):
    holdings = {"fund": -694, "corn": 21, "oil": 0}
    assert update(home, PUBLISHED_BARS, holdings=holdings).status == "idle"


def test_its_last_update_can_be_undone_and_made_again(home):
    assert [order.holding for order in update(home, undo=True).orders] == [-225, 15, 0]
    assert [order.start for order in update(home, PUBLISHED_BARS).orders] == [-225, 15, 0]


def test_reading_leaves_it_as_it_is(home):
    before = contents(home / "out")
    assert "trend" in str(explain(home / "out", "2020-07-01", "fund"))
    assert compare(home / "out").tries == 1
    assert contents(home / "out") == before


def test_a_future_in_percent_is_asked_to_say_so(as_written):
    with pytest.raises(EnsembleError, match="kind: future"):
        update(as_written)


def test_it_may_state_its_fixed_capital_but_not_leave_it_unasked(home):
    edit(home, "cash: 2", "cash: 2, compounding: half")
    with pytest.raises(EnsembleError, match='compounding was "none" and is now "half"'):
        update(home)
    edit(home, "half", "none")
    assert len(update(home).added)
