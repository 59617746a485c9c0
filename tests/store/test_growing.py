"""An update adds only what is new, and leaves the files that writing everything again would."""

import hashlib
import io
import json

import numpy as np
import pandas as pd
import pytest
from live_desk import contents, same
from live_desk import desk as desk

from ensemble import export
from ensemble.store.folder import Drafts
from ensemble.store.opening import reading, writing
from ensemble.store.packing import Piece, packed, unpacked
from ensemble.store.parts import Parts, append
from ensemble.store.prices import draft_bars, read_bars
from ensemble.store.published import Published
from ensemble.store.tables import as_csv

DATES = pd.bdate_range("2024-01-01", periods=12, name="date", unit="us")


def assert_as_if_written_whole(out):
    with reading(out) as folder:
        for table in ("signals", "orders"):
            whole = io.BytesIO()
            Published.of(folder).write(table, whole)
            assert (out / f"{table}.csv").read_bytes() == whole.getvalue()
    for name, digest in json.loads((out / "manifest.json").read_bytes())["files"].items():
        assert not (out / name).exists() or hashlib.sha256((out / name).read_bytes()).hexdigest() == digest


def test_signals_and_orders_are_not_written_again(desk, monkeypatch):
    desk.describe(trade=["a", "b"])
    desk.run()
    written, write = [], Published.write
    with monkeypatch.context() as patch:
        patch.setattr(
            Published, "write", lambda *given, **named: written.append(given[1]) or write(*given, **named)
        )
        desk.deliver(303)
        desk.update()
        desk.deliver(304)
        desk.update()
        desk.update(undo=True)
    assert written
    assert not {"signals", "orders"} & set(written)
    assert_as_if_written_whole(desk.out)


def test_a_file_with_another_ending_is_not_carried_on(tmp_path):
    with writing(tmp_path) as folder:
        folder.save({"a.csv": "1\n2\n"})
        with Drafts(folder) as drafts:
            assert not drafts.change_ending("a.csv", b"3\n", b"3\n4\n")
            assert not drafts.written
            assert drafts.change_ending("a.csv", b"2\n", b"1.5\n2\n")
            drafts.commit()
        assert folder.read("a.csv") == b"1\n1.5\n2\n"


def test_the_files_do_not_depend_on_the_size_of_the_pieces_or_on_the_jobs(desk, monkeypatch):
    desk.describe(trade=["b", "a"])
    result = desk.run()
    monkeypatch.setattr("ensemble.study.new_rows.SIGNALS_AT_ONCE", 17)
    monkeypatch.setattr("ensemble.store.shown.CELLS_AT_ONCE", 100)
    monkeypatch.setattr("ensemble.store.parts.MOST_ROWS_IN_GROUP", 23)
    monkeypatch.setattr("ensemble.store.tables.CELLS_AT_ONCE", 1)
    monkeypatch.setattr("ensemble.store.tables.FEWEST_ROWS_AT_ONCE", 7)
    other = desk.study().run(desk.home / "other", jobs=2)
    for name in ("signals.csv", "orders.csv", "outputs.csv", "decisions.csv", "hierarchy.json"):
        assert (desk.home / "other" / name).read_bytes() == (desk.out / name).read_bytes()
    pd.testing.assert_frame_equal(other.signals, result.signals)


def test_an_updates_signals_are_its_own_whatever_becomes_of_the_folder(desk):
    desk.run()
    desk.deliver(302)
    before = contents(desk.out)
    tried = desk.update(dry_run=True)
    assert contents(desk.out) == before
    done = desk.update()
    expected = desk.table()
    desk.update(undo=True)
    same(tried.signals, expected)
    same(done.signals, expected)
    assert export(desk.out, "signals", desk.home / "now.csv").read_bytes() == as_csv(expected[:-2])


def test_only_text_that_needs_quotes_gets_them():
    table = pd.DataFrame({"name": ["plain", 'a "b", c', None], "count": [1, 2, 3]})
    assert as_csv(table) == b'name,count\nplain,1\n"a ""b"", c",2\n,3\n'


class SavedPrices:
    def __init__(self, path):
        self.path, self.parts, self.bars = path, [], {}

    def save(self, bars):
        """Gives the number of rows in the table."""
        with writing(self.path) as folder, Drafts(folder) as drafts:
            self.parts = draft_bars(drafts, bars, self.bars, self.parts)
            drafts.commit()
        table = Parts([self.path / part for part in self.parts])
        self.bars = read_bars(table)
        assert self.bars.keys() == bars.keys()
        for name, own in bars.items():
            pd.testing.assert_frame_equal(self.bars[name], own, check_exact=True, check_freq=False)
            pd.testing.assert_frame_equal(read_bars(table, name)[name], self.bars[name])
        return table.row_count


def prices(count):
    bars = {f"m{n}": pd.DataFrame({"close": np.arange(count) + n / 7}, DATES[:count]) for n in range(9)}
    bars["m0"] = bars["m0"].assign(volume=np.nan).tz_localize("UTC")
    return bars


def test_only_new_and_changed_prices_are_added(tmp_path):
    saved = SavedPrices(tmp_path)
    assert saved.save(prices(10)) == saved.save(prices(10)) == 90
    bars = prices(11)
    assert saved.save(bars) == 99
    bars["m1"] = bars["m1"] * 0.99
    assert saved.save(bars) == 110
    bars["m2"] = bars["m2"][1:]
    assert saved.save(bars) == 120
    bars["m3"] = bars["m3"].assign(open=1.0)
    assert saved.save(bars) == 98  # So much has been replaced that the table starts afresh.
    del bars["m4"]
    assert saved.save(bars) == 87


def test_a_single_bar_that_keeps_changing_survives_the_merging_of_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("ensemble.store.parts.MOST_PARTS", 3)
    saved = SavedPrices(tmp_path)
    for close in range(6):
        saved.save(prices(10) | {"new": pd.DataFrame({"close": [float(close)]}, DATES[:1])})


@pytest.mark.parametrize("steps", [None, 30_000])
def test_packed_numbers_come_back_to_the_last_bit(tmp_path, monkeypatch, steps):
    monkeypatch.setattr("ensemble.store.parts.MOST_ROWS_IN_GROUP", 12)
    rng = np.random.default_rng(0)
    ranks = rng.integers(-30_000, 30_001, (12, 2)).astype(np.float32) / np.float32(30_000)
    ranks[3, 0] = np.nan
    mixed = np.column_stack([rng.normal(size=12), ranks[:, 1], np.full(12, 3e38)]).astype(np.float32)
    pieces = [Piece("a", DATES, ["x", "y"], ranks), Piece("b", DATES, ["y", "z", "x"], mixed)]
    with writing(tmp_path) as folder, Drafts(folder) as drafts:
        parts = append(drafts, "outputs", [], packed(pieces, 3, np.float32, steps))
        parts = append(drafts, "other", parts, packed(pieces[:1], 2, np.float32))
        table = Parts(list(map(drafts.path_of, parts))).read()
    for read, piece in zip(unpacked(table), [*pieces, pieces[0]], strict=True):
        assert read.market == piece.market
        singles = read.frame().astype(np.float32)  # Parts of two types read as doubles.
        pd.testing.assert_frame_equal(singles, piece.frame(), check_exact=True, check_freq=False)
    stored = table["1"].to_numpy()[:24]
    assert ((stored % 1 == 0) & (np.abs(stored) <= 30_000)).all() == bool(steps)


def test_rows_in_double_precision_stay_so_beside_counted_ones(tmp_path):
    exact = Piece("a", DATES, ["x"], np.random.default_rng(0).normal(size=(12, 1)))
    counted = Piece("b", DATES, ["x", "y"], np.tile(np.float32([0.1234, 1e-30]), (12, 1)))
    counted.values[5] = np.nan
    with writing(tmp_path) as folder, Drafts(folder) as drafts:
        parts = append(drafts, "outputs", [], packed([exact], 1))
        parts = append(drafts, "other", parts, packed([counted], 2, np.float32, 10_000))
        table = Parts(list(map(drafts.path_of, parts))).read()
    for read, piece in zip(unpacked(table), [exact, counted], strict=True):
        np.testing.assert_array_equal(read.values.astype(piece.values.dtype), piece.values)
    assert read.values[0, 0] == 0.1234
