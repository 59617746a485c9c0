"""Supervisors are not asked again about windows that the cache holds."""

import pandas as pd
import pytest

from ensemble import ComponentSupervisor, Study
from ensemble.planted import simulate

MARKETS = simulate("steady", 2, bars=700).markets


@pytest.fixture
def asked(monkeypatch):
    windows, judge = [], ComponentSupervisor.judge

    def noting(self, past, panel):
        windows.append(past.window)
        return judge(self, past, panel)

    monkeypatch.setattr(ComponentSupervisor, "judge", noting)
    return windows


def study(bars, related=MARKETS["m1"], **sections):
    return Study(
        markets={"own": MARKETS["target"][:bars], "other": {"frame": related[:bars], "relation": "positive"}},
        trade="own",
        walk_forward={"train": 300, "test": 100},
        knowledge={"linear": {"type": "BeliefWeighted"}},
        **sections,
    )


def same(cached, fresh):
    for table in ("signals", "decisions", "outputs"):
        pd.testing.assert_frame_equal(getattr(cached, table), getattr(fresh, table), check_exact=True)


def test_only_the_open_and_new_windows_are_judged(tmp_path, asked):
    study(550).run(tmp_path, jobs=1)
    asked.clear()
    cached = study(650).run(tmp_path, jobs=1)
    assert asked == [2, 3]
    same(cached, study(650).run(jobs=1))


def test_a_changed_price_or_supervisor_is_judged_again(tmp_path, asked):
    study(650).run(tmp_path, jobs=1)
    corrected = MARKETS["m1"].copy()
    corrected.iloc[450] *= 1.05
    for changed, windows in (
        (study(650, corrected), [1, 2, 3]),
        (study(650, supervisors={"knowledge": {"most": 5}}), [0, 1, 2, 3]),
    ):
        asked.clear()
        cached = changed.run(tmp_path, jobs=1)
        assert asked == windows
        same(cached, changed.run(jobs=1))
