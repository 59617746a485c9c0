import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import msgpack
import numpy as np
import pyarrow as pa
import pytest
from live_desk import HELPER, PLUGIN, same
from live_desk import desk as desk

from ensemble import Learner
from ensemble.runtime.cache import Cache
from ensemble.runtime.plugins import Code

TWO_BLOCKS = {"one": {"type": "Ridge", "label": "one"}, "two": {"type": "Ridge", "label": "two"}}
FITTED = """
class Scaled(Component):
    centre: float = 0.0
    def compute(self, markets):
        return markets.traded.close.diff() - self.centre

class Centred(Component):
    def fit(self, past):
        note("fitted")
        return Scaled(centre=float(past.markets.traded.close.diff().mean()) * desk_helper.SHRINK)
"""
MODEL = """
import msgpack
import numpy as np
class Model:
    def fit(self, x, y):
        self.weights = np.linalg.lstsq(x, y)[0] + 0.01
    def predict(self, x):
        return x @ self.weights
"""


def assert_changes_like_an_uncached_run(desk, change):
    before = desk.run()
    change()
    after, uncached = desk.run(), desk.backtest()
    same(after.outputs, uncached.outputs)
    assert not after.outputs.equals(before.outputs)


def test_a_second_run_fits_nothing_and_gives_the_same(desk):
    desk.write("desk_plugin.py", PLUGIN + FITTED)
    desk.describe(components={"own": {"type": "Drift"}, "centred": {"type": "Centred"}})
    first = desk.run()
    assert sorted(label for label, _ in desk.fits()) == ["fitted"] * 3 + ["ridge"] * 3
    second = desk.run()
    assert (desk.fits(), second.summary) == ([], first.summary)
    same(second.outputs, first.outputs)
    weights = [result.outcome.first_walk.fits["ridge"][0].details["weights"] for result in (first, second)]
    np.testing.assert_array_equal(*weights, strict=True)


def test_plain_data_comes_back_as_it_went_in(tmp_path):
    arrays = [np.eye(2, dtype=np.float32).T, np.empty((0, 3)), np.array([True]), np.array(["é"]), np.array(1)]
    value = {1: (None, b"\0", [2**70, float("inf")]), ("a", 2): np.float32(0.1), "arrays": arrays}
    with Cache(tmp_path / "cache", Code()) as cache:
        cache.put(b"key", value)
        assert repr(cache.get(b"key")) == repr(value)


def test_comments_and_formatting_in_a_plugin_refit_nothing(desk):
    desk.run()
    desk.fits()
    desk.write("desk_plugin.py", '"""Now explained."""\n# A comment.\n' + PLUGIN.replace(" = ", "  =  "))
    desk.run()
    assert not desk.fits()


def test_only_an_edited_block_is_refitted(desk):
    desk.describe(knowledge=TWO_BLOCKS)
    desk.run()
    desk.fits()
    desk.describe(knowledge=TWO_BLOCKS | {"two": {"type": "Ridge", "label": "two", "penalty": 50}})
    result = desk.run()
    assert {label for label, _ in desk.fits()} == {"two"}
    same(result.outputs, desk.backtest().outputs)


def test_a_changed_old_price(desk):
    desk.prices["b"].iloc[100, 1] += 0.01
    assert_changes_like_an_uncached_run(desk, lambda: desk.deliver(300))


def test_a_changed_file_that_the_plugin_imports(desk):
    desk.write("desk_plugin.py", PLUGIN + FITTED)
    desk.describe(components={"centred": {"type": "Centred"}, "own": {"type": "Drift"}})
    assert_changes_like_an_uncached_run(
        desk, lambda: desk.write("desk_helper.py", HELPER.replace("5.0", "9.0"))
    )


def test_a_changed_file_that_the_plugin_reaches_through_the_path(desk, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (desk.home / "desk_helper.py").unlink()
    (desk.home / "lib").mkdir()
    desk.write("lib/far_helper.py", HELPER)
    reach = f"import sys\nsys.path.append({str(desk.home / 'lib')!r})\nimport far_helper as desk_helper"
    desk.write("desk_plugin.py", PLUGIN.replace("import desk_helper", reach))
    change = HELPER.replace("5.0", "9.0")
    assert_changes_like_an_uncached_run(desk, lambda: desk.write("lib/far_helper.py", change))


@pytest.mark.parametrize("by_plugin", [True, False])
def test_a_changed_estimator_of_the_users(desk, monkeypatch, by_plugin):
    name = f"own_model_{by_plugin}"
    if by_plugin:
        desk.write("desk_plugin.py", f"{PLUGIN}\nimport {name}")
    else:
        monkeypatch.syspath_prepend(desk.home)
    desk.write(f"{name}.py", MODEL)
    desk.describe(knowledge={"own_model": {"type": "Estimator", "estimator": f"{name}.Model"}})

    def change():
        desk.write(f"{name}.py", MODEL.replace("0.01", "0.125"))
        sys.modules.pop(name)

    assert_changes_like_an_uncached_run(desk, change)


def test_a_notebooks_learner_is_never_served_stale(desk):
    def run(sign):
        class First(Learner):
            def fit(self, x, y):
                return SimpleNamespace(predict=lambda rows: sign * rows[:, 0])

        return desk.study().replace(knowledge={"first": First()}).run(desk.out, jobs=1).outputs["first"]

    assert run(1).equals(-run(-1))


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: b"rubbish" * 1000,
        lambda old: old[: len(old) // 2],
        lambda old: old[:5000] + bytes(len(old) - 5000),
        lambda old: old.replace(b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\xfe"),  # How each entry's code begins.
    ],
)
def test_a_damaged_cache_is_rebuilt(desk, damage):
    first, path = desk.run(), desk.out / "cache" / "fits.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    desk.fits()
    same(desk.run().outputs, first.outputs)
    assert desk.fits()
    desk.run()
    assert not desk.fits()


def test_it_holds_only_the_last_few_runs_and_no_pickles(desk):
    for seed in range(6):
        desk.describe(seed=seed)
        desk.run()
    with closing(sqlite3.connect(desk.out / "cache" / "fits.sqlite")) as db:
        stored = db.execute("SELECT fit FROM fits").fetchall()
    assert len(stored) == 3 * (3 * 2 + 1)  # Each run: a fit and a checkpoint a window, and the evidence.
    for (fit,) in stored:
        assert msgpack.unpackb(pa.decompress(fit[8:], int.from_bytes(fit[:8]), "zstd", asbytes=True))


def test_an_interrupted_run_resumes(desk):
    desk.describe(walk_forward={"train": 200, "test": 10})

    def interrupt(done, total):
        if done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        desk.study().run(desk.out, jobs=1, progress=interrupt)
    desk.fits()
    result = desk.run()
    assert len(desk.fits()) == 2
    same(result.signals, desk.backtest().signals)
