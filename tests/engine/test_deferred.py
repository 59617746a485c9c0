"""An update computes a universe's measures on the last dates alone, and gets what a whole run gets."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from universes import FREE, long, share

from components import PastReturn
from ensemble import PanelComponent, Study
from ensemble.core import catalog
from ensemble.engine.deferred import Deferred
from ensemble.engine.experts import plain_outputs
from ensemble.engine.history import History
from ensemble.engine.outputs import Cells
from ensemble.store.tables import read_table
from ensemble.study.prices import Prices
from ensemble.study.standard_universe import MEASURES

DAYS = pd.bdate_range("2015-01-05", periods=1300, unit="us")


class Gap(PanelComponent):
    def compute(self, panel):
        return panel.open / panel.close.shift() - 1


@cache
def ragged():
    """Shares with holidays and halts, some of which list late or die."""
    random = np.random.default_rng(5)
    frames = {}
    for seed in range(24):
        frame = share(seed, DAYS)
        frame.loc[random.random(len(frame)) < 0.01, "volume"] = 0.0
        frame = frame[(random.random(len(frame)) > 0.02) | (frame.index >= DAYS[-5])]
        first = 900 + 15 * seed if seed % 5 == 1 else 0
        stop = 1100 + 5 * seed if seed % 7 == 2 else None
        frames[f"s{seed}"] = frame.iloc[first:stop]
    return long(frames)


def study_of(bars, **sections):
    knowledge = {"linear": {"type": "RidgeRegression", "refit": 300}}
    return Study(universe=bars, knowledge=knowledge, execution=FREE | {"select": {"top": 4}}, **sections)


@pytest.mark.parametrize("first_row", [700, 777, 1029, 1030, 1092, 1299])
def test_the_standard_measures_on_the_last_dates_equal_those_on_all_to_the_last_bit(first_row, monkeypatch):
    """Unranked and in double precision, where a sum that began elsewhere would show."""
    raw = {name: measure | {"scale": "raw"} for name, measure in MEASURES.items()}
    config = study_of(ragged(), components=raw | {"ranked": MEASURES["momentum"]}).config
    panel = Prices.read(config).panel
    monkeypatch.setattr("ensemble.engine.plan.Plan.is_pooled", False)
    whole = plain_outputs(config.plans, panel, strict=False)
    whole.deferred.complete()
    monkeypatch.delattr(Deferred, "complete")
    monkeypatch.setattr("ensemble.engine.deferred.SPARE_DATES", 0)
    recent = plain_outputs(config.plans, panel, strict=False)
    cells = Cells(np.flatnonzero(panel.cell_rows >= first_row), panel)
    assert set(recent.deferred.components) == set(recent.rows)
    for name in recent.rows:
        assert not np.isnan(whole.at(name, cells)).all(), name
        np.testing.assert_array_equal(recent.at(name, cells), whole.at(name, cells), name)


def test_a_question_that_goes_further_back_is_answered_too():
    config = study_of(ragged(), extra_components={"gap": Gap()}).config
    panel = Prices.read(config).panel
    whole, asked = (plain_outputs(config.plans, panel, strict=False) for _ in range(2))
    whole.deferred.complete()
    assert "gap" not in asked.deferred.components
    for first_row in (1250, 1240, 1100, 800, 0):
        cells = Cells(np.flatnonzero(panel.cell_rows >= first_row)[::-1].copy(), panel)
        np.testing.assert_array_equal(asked.record(cells, 0, len(cells)), whole.record(cells, 0, len(cells)))


@pytest.mark.parametrize("change", ["price", "volume", "members"])
def test_no_checkpoint_outlives_a_change_that_only_the_measures_would_show(tmp_path, change):
    bars = ragged().copy()
    before = study_of(bars).run(tmp_path, jobs=1)
    if change == "members":
        bars = bars[(bars["symbol"] != "s3") | (bars["date"] > DAYS[200])]
    else:
        bars.loc[100, "high" if change == "price" else "volume"] *= 1.05
    after = study_of(bars).run(tmp_path, jobs=1)
    pd.testing.assert_frame_equal(after.outputs, study_of(bars).run(jobs=1).outputs, check_exact=True)
    assert not after.outputs.equals(before.outputs)


def test_updates_across_a_listing_and_a_refit_compute_only_the_last_dates(tmp_path, monkeypatch):
    frames = {f"s{seed}": share(seed, DAYS[:1003]) for seed in range(130)}
    frames["new"] = share(999, DAYS).iloc[998:1003]

    def until(row):
        bars = long(frames)
        return study_of(bars[bars["date"] <= DAYS[row]], walk_forward={"train": 300, "test": 100})

    until(997).run(tmp_path, jobs=1)
    fresh = until(1001).run(jobs=1)
    monkeypatch.delattr(Deferred, "complete")
    with monkeypatch.context() as in_the_open_window:
        in_the_open_window.delattr(History, "labels")
        until(999).update(tmp_path, jobs=1)
    until(1001).update(tmp_path, jobs=1)
    tables = read_table(tmp_path / "signals.csv"), fresh.signals
    saved, expected = (table.sort_values(["date", "market"])["score"].tail(600) for table in tables)
    np.testing.assert_array_equal(saved, expected)


def test_a_certified_subclass_of_a_measure_is_computed_on_all_dates_and_in_full(monkeypatch):
    class Smoothed(PastReturn):
        def compute(self, panel):
            return 5 * super().compute(panel).ewm(span=400).mean()

    monkeypatch.setattr(catalog, "_CERTIFIED", catalog._CERTIFIED | {Smoothed})
    config = study_of(ragged(), components={"own": Smoothed(length=5)}).config
    experts = plain_outputs(config.plans, Prices.read(config).panel, strict=False)
    assert not experts.deferred.components
    assert np.nanmax(experts.table("own")) > 2
