import json

import pytest
from live_desk import HELPER, PLUGIN, bars, contents, same, settings
from live_desk import desk as desk

from ensemble import EnsembleError, Study, compare
from ensemble.store.folder import MANIFEST, MANIFEST_COPY

GRID = {"own": {"type": "Drift", "market": ["a", "b"], "length": [3, 7]}, "t": {"type": "Trend"}}


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return value


def edit_manifest(desk, change):
    for name in (MANIFEST, MANIFEST_COPY):
        manifest = json.loads((desk.out / name).read_bytes())
        change(manifest["publication"])
        (desk.out / name).write_text(json.dumps(manifest), encoding="utf-8")


def test_order_comments_and_stated_defaults_are_no_change(desk):
    desk.describe(components=GRID, trade=["a", "b"])
    desk.run()
    desk.deliver(303)
    expected = desk.backtest()
    shuffled = backwards(settings(components=GRID, trade=["b", "a"], seed=0))
    desk.write("study.yaml", "# mine\n" + json.dumps(shuffled))
    desk.write("desk_plugin.py", "# a comment\n" + PLUGIN)
    desk.write("desk_helper.py", HELPER + "\n\n# another\n")
    assert len(desk.update().added) == 6
    same(desk.table("outputs"), expected.outputs)
    assert desk.table()["score"].tolist() == expected.signals["score"].tolist()
    desk.run()
    assert compare(desk.out).tries == 1


def test_a_field_that_is_new_since_is_no_change_unless_it_is_set(desk):
    def forget(record):
        del record["identity"]["settings"]["execution"]["long_only"]

    desk.run()
    edit_manifest(desk, forget)
    desk.deliver(301)
    desk.describe(execution={"long_only": True})
    with pytest.raises(EnsembleError, match="long_only was false and is now true"):
        desk.update()
    desk.describe(execution={"long_only": False})
    assert len(desk.update().added) == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 4}, "seed was 3 and is now 4"),
        ({"seed": None}, "seed was 3 and is now 0"),
        ({"execution": {"stop": {}}}, "execution.stop was added"),
        ({"supervisors": True}, "supervisors.component was false"),
        ({"components": {"own": {"type": "Drift"}}}, "components.other was removed"),
        ({"knowledge": None}, "knowledge.ridge was removed"),
        ({"knowledge": {"ridge": {"type": "Ridge", "penalty": 2}}}, "penalty was 1.0 and is now 2.0"),
        ({"markets": {"a": "a.csv", "b": "b.csv", "c": "b.csv"}}, "markets.c was added"),
        ({"trade": "b"}, 'trade was "a" and is now "b"'),
    ],
)
def test_a_change_is_refused_by_name(desk, changes, words):
    desk.describe(seed=3)
    desk.run()
    before = contents(desk.out)
    desk.deliver(301)
    desk.describe(**{"seed": 3} | changes)
    with pytest.raises(EnsembleError, match=words):
        desk.update()
    assert contents(desk.out) == before


def test_changed_code_is_refused_by_its_files_name(desk):
    desk.run()
    desk.write("desk_helper.py", HELPER.replace("5.0", "6.0"))
    with pytest.raises(EnsembleError, match=r"(?s)code of desk_helper\.py has changed.*--change"):
        desk.update()


def test_a_folder_keeps_its_composition_when_the_standard_study_moves_on(desk, monkeypatch):
    def standard(lengths):
        section = {"trend": {"type": "Trend", "length": lengths}}
        monkeypatch.setattr("ensemble.study.config.standard_components", lambda *_, **__: section)

    desk.describe(components=None)
    standard([5, 10])
    desk.run()
    desk.deliver(330)
    expected = desk.backtest().outputs
    standard([20])
    desk.update()
    same(desk.table("outputs"), expected)
    assert desk.run().summary["tries"]["count"] == 2


def test_a_folder_keeps_the_defaults_that_it_saved(desk):
    def as_they_were(record):
        record["identity"]["settings"]["walk_forward"]["test"] = 63
        record["identity"]["settings"]["execution"]["buffer"] = 0.5

    desk.describe(walk_forward={"train": 200, "test": 63}, execution={"buffer": 0.5})
    desk.deliver(330)
    expected = desk.backtest().signals
    desk.describe(walk_forward={"train": 200})
    desk.deliver(201)
    desk.run()
    edit_manifest(desk, as_they_were)
    desk.deliver(330)
    same(desk.update().signals, expected)


def test_a_new_method_is_reported_once(desk):
    desk.run()
    edit_manifest(desk, lambda record: record.update(method=1, reported_method=1))
    assert ["method" in note for note in desk.update().notes] == [True]
    desk.deliver(301)
    assert desk.update().notes == []


SCRIPT = """
from ensemble import Component
class Notebook(Component):
    shape: object = None
    def compute(self, markets):
        return self.shape(markets.traded.close.diff(3))
part = Notebook(shape=lambda change: change * 2)
"""


def test_a_notebooks_code_and_objects_are_part_of_the_study(desk):
    def study(source, count, **sections):
        exec(source, cell := {"__name__": "__main__"})
        own = {"markets": {"a": bars(1)[:count]}, "components": {"m": cell["part"]}}
        return Study(**settings(plugins=[desk.home / "desk_plugin.py"], **own | sections))

    study(SCRIPT, 300).run(desk.out, jobs=1)
    assert len(study("# mine\n" + SCRIPT, 301).update(desk.out, jobs=1).added) == 1
    for edited, words in [(("diff", "shift"), "code of Notebook"), (("* 2", "* 3"), "components.m.shape")]:
        with pytest.raises(EnsembleError, match=words):
            study(SCRIPT.replace(*edited), 302).update(desk.out, jobs=1)


def test_what_was_typed_is_named_before_the_parts_that_it_displaced(desk):
    desk.describe(
        components={f"part{number}": {"type": "Trend", "length": 2 + number} for number in range(14)}
    )
    desk.run()
    desk.describe(components={"typed": {"type": "Trend"}})
    with pytest.raises(EnsembleError, match=r"components\.typed was added"):
        desk.update()
