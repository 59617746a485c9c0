"""State that users' code keeps, or randomness that it draws, outside what we hand it."""

# ruff: noqa: NPY002
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ensemble import Component, Decision, Learner, LookAheadError, Study, Supervisor, Vote
from ensemble.planted import simulate

PRICES = simulate("null", 5, bars=700).markets["target"]


def study(component, **sections):
    standard = {"knowledge": {"block": {"type": "KernelRegression"}}, "supervisors": False}
    return Study(
        {"a": PRICES},
        "a",
        walk_forward={"train": 300, "test": 200},
        components={"c": component},
        **standard | sections,
    )


def test_a_statistic_of_the_whole_file_kept_in_a_closure_is_caught():
    most = {"bars": 0}

    class Remembers(Component):
        def compute(self, markets):
            close = markets.traded.close
            if len(close) > most["bars"]:
                most.update(bars=len(close), mean=close.mean())
            return close - most["mean"]

    with pytest.raises(LookAheadError, match="c: it looks into the future"):
        study(Remembers()).check()


def test_future_prices_from_outside_the_study_draw_a_warning():
    class Smuggles(Component):
        def compute(self, markets):
            return PRICES["close"].diff().shift(-1).reindex(markets.index)

    assert "as a leak would" in repr(study(Smuggles(), execution={"fill": "same_close"}).run(jobs=1))
    assert "leak" not in repr(study({"type": "Trend"}).run(jobs=1))


def test_parts_that_draw_on_the_global_generator_repeat():
    class Guess(Learner):
        def fit(self, x, y):
            weights = np.random.randn(x.shape[1])
            return SimpleNamespace(predict=lambda rows: rows @ weights)

    class Whim(Supervisor):
        def judge(self, past, panel):
            return [Decision(name, "used", "a whim", np.random.rand()) for name in panel.names]

    class Lottery(Vote):
        def weights(self, past, panel):
            return {name: np.random.rand() for name in panel.names}

    parts = {"knowledge": {"block": Guess()}, "collaboration": {"vote": Lottery()}}
    first, second = (
        study({"type": "Trend"}, supervisors={"component": Whim()}, **parts).run(jobs=1) for _ in "12"
    )
    pd.testing.assert_frame_equal(first.signals, second.signals)
    pd.testing.assert_frame_equal(first.decisions, second.decisions)
