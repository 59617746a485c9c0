import re

import numpy as np
import pytest
from small_studies import TEST, TRAIN, Change, Linear, Weights, random_walk, run

from ensemble import (
    Collaboration,
    Component,
    Decision,
    EnsembleError,
    FitFailure,
    Learner,
    LookAheadError,
    Supervisor,
    TrainedVote,
)

MARKETS = {"traded": random_walk(TRAIN + 3 * TEST, 0)}


class Singular(Learner):
    def fit(self, x, y):
        return Weights(np.linalg.solve(np.zeros((1, 1)), np.ones(1)))


class Speechless(Learner):
    def fit(self, x, y):
        return Weights(np.nan)


class Bull(Learner):
    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.ones(len(x))


class FailsOnce(Component):
    def fit(self, past):
        if past.window == 1:
            raise FitFailure("no luck this time")
        return Change()


class BenchesAll(Supervisor):
    def judge(self, past, panel):
        return [Decision(name, "benched", "not good enough") for name in panel.names]


def failures(result, name):
    return (
        result.decisions.query("status == 'failed' and name == @name").set_index("window")["reason"].to_dict()
    )


@pytest.mark.parametrize("supervisors", [True, False])
@pytest.mark.parametrize(("learner", "reason"), [(Singular(), "Singular"), (Speechless(), "not numbers")])
def test_a_block_that_fails_is_recorded_and_the_others_go_on(learner, reason, supervisors):
    usual = {"supervisors": {"component": False, "collaboration": supervisors}}
    result = run(MARKETS, knowledge={"linear": Linear(), "bad": learner}, **usual)
    assert [reason in why for why in failures(result, "bad").values()] == [True] * 3
    assert result.outputs["bad"].isna().all()
    assert result.signals["score"].any()
    assert result.signals.equals(run(MARKETS, **usual).signals)


def test_a_fitted_component_that_fails_sits_out_that_window_only():
    result = run(MARKETS, components={"shaky": FailsOnce(), "steady": Change(length=5)})
    assert failures(result, "shaky") == {1: "no luck this time"}
    assert list(result.outputs["shaky"].isna()) == list(result.signals["window"] == 1)
    assert result.outputs["linear"].notna().all()


@pytest.mark.parametrize(
    "sections",
    [
        {"supervisors": {"component": BenchesAll()}},
        {"supervisors": {"component": False, "knowledge": BenchesAll()}},
        {"supervisors": {"component": False, "collaboration": BenchesAll()}},
        {"knowledge": {"bad": Singular()}},
    ],
)
def test_with_no_survivor_it_goes_flat_and_says_why(sections):
    result = run(MARKETS, **sections)
    assert not result.signals[["score", "position"]].any().any()
    assert not result.returns["net"].any()
    assert ["stays flat" in why for why in failures(result, "vote").values()] == [True] * 3


def test_a_position_is_closed_when_the_last_survivor_goes():
    for sizing in ("proportional", "unit"):
        sections = {"components": {"shaky": FailsOnce()}, "knowledge": {"bull": Bull()}}
        signals = run(MARKETS, **sections, execution={"sizing": sizing}).signals
        assert signals["position"].iloc[TEST - 1] != 0
        assert not signals.query("window == 1")["position"].any()
        assert signals.query("window == 2")["position"].any()


def bug(when=True):
    return {}["oops"] if when else None


class BuggyCompute(Component):
    def compute(self, markets):
        return bug()


class BuggyFit(Component):
    def fit(self, past):
        return bug(past.window == 2) or Change()


class BuggyLearner(Learner):
    def fit(self, x, y):
        return bug()


class BuggyVote(Collaboration):
    def weights(self, past, panel):
        return bug(past.window == 1) or super().weights(past, panel)


class BuggySupervisor(Supervisor):
    def judge(self, past, panel):
        return bug(past.window == 1) or []


@pytest.mark.parametrize(
    ("sections", "where"),
    [
        ({"components": {"mine": BuggyCompute()}}, "mine"),
        ({"components": {"mine": BuggyFit()}}, "component 'mine', window 2"),
        ({"knowledge": {"mine": BuggyLearner()}}, "block 'mine', window 0"),
        ({"collaboration": {"mine": BuggyVote()}}, "collaboration 'mine', window 1"),
        (
            {"collaboration": {"mine": TrainedVote(learner=BuggyLearner(), shortest_record=100)}},
            "'mine', window 2",
        ),
        ({"supervisors": {"component": BuggySupervisor()}}, "component supervisor, window 1"),
    ],
)
def test_a_bug_stops_the_run_and_names_the_part_the_window_and_the_line(sections, where):
    with pytest.raises(EnsembleError) as stop:
        run(MARKETS, **sections)
    assert f"{where}: KeyError: 'oops'" in str(stop.value)
    assert f'test_failures.py:{bug.__code__.co_firstlineno + 1}: return {{}}["oops"]' in str(stop.value)


PEEKS = {
    "next row": lambda values: np.roll(values, -1),
    "batch mean": lambda values: values - values.mean(),
    "batch rank": lambda values: values.argsort().argsort() / len(values) - 0.5,
}


class PeekingModel:
    def __init__(self, how):
        self.predict = lambda x: PEEKS[how](x[:, 0])


class PeekingLearner(Learner):
    how: str

    def fit(self, x, y):
        return PeekingModel(self.how)


class PeekingVote(Collaboration):
    how: str

    def combine(self, outputs, weights):
        return PEEKS[self.how](outputs.iloc[:, 0].to_numpy())


@pytest.mark.parametrize("how", PEEKS)
@pytest.mark.parametrize("level", ["block", "vote", "trained"])
def test_peeking_within_a_batch_is_refused(level, how):
    sections = {
        "block": {"knowledge": {"mine": PeekingLearner(how=how)}},
        "vote": {"collaboration": {"mine": PeekingVote(how=how)}},
        "trained": {
            "collaboration": {"mine": TrainedVote(learner=PeekingLearner(how=how), shortest_record=100)}
        },
    }
    with pytest.raises(LookAheadError, match=r"'mine', window \d.*later bars of the same batch"):
        run(MARKETS, **sections[level])


def test_peeking_is_refused_in_a_study_of_one_window():
    with pytest.raises(LookAheadError, match=re.escape("'mine', window 0")):
        run({"traded": random_walk(TRAIN + TEST, 0)}, collaboration={"mine": PeekingVote(how="next row")})


class Listed(Collaboration):
    def weights(self, past, panel):
        return [1.0]


class Doubled(Collaboration):
    def combine(self, outputs, weights):
        return outputs.assign(again=0.0)


@pytest.mark.parametrize(
    ("vote", "words"),
    [(Listed(), "weights must return .* not list"), (Doubled(), "combine must return one value")],
)
def test_a_vote_that_returns_the_wrong_shape_is_told_so(vote, words):
    with pytest.raises(EnsembleError, match=f"collaboration 'mine', window 0: {words}"):
        run({"a": random_walk(400, 0)}, collaboration={"mine": vote})
