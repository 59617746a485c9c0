"""Each supervisor's rule, on records whose edge is known by construction."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from ensemble import (
    Candidates,
    CollaborationSupervisor,
    Component,
    ComponentSupervisor,
    Decision,
    KnowledgeSupervisor,
    Past,
    RecordVote,
    Vote,
)
from ensemble.hierarchy.collaboration import weighted_vote
from ensemble.learners import EvidenceWeighted, KernelRegression

STRONG = 2.5 / np.sqrt(252)


class Call(Component):
    stated: bool = False

    def believed(self, markets):
        return self.stated


class State(Component):
    directional: ClassVar[bool] = False


def calls(seed, bars=3000):
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], bars // 10), 10)


def noise(seed, bars=3000):
    return np.random.default_rng([seed, 1]).standard_normal(bars)


def unrelated(returns, call):
    """Returns on which following the call earned exactly nothing in every quarter."""
    quarters = (np.arange(len(call))[::-1]) // 63
    for quarter in np.unique(quarters):
        rows = quarters == quarter
        basis = np.column_stack([np.ones(rows.sum()), call[rows]])
        returns[rows] -= basis @ np.linalg.lstsq(basis, returns[rows])[0]
    return returns


def past_and_panel(outputs, returns, parts=None, **more):
    index = pd.RangeIndex(len(returns))
    series = pd.Series(returns, index)
    parts = dict.fromkeys(outputs, Call()) | (parts or {})
    rows = {name: row for row, name in enumerate(outputs)}
    record = np.array([values[: len(returns)] for values in outputs.values()])
    more["believed"] = [
        name for name, part in parts.items() if isinstance(part, Component) and part.believed(None)
    ]
    return Past(None, series, series, 1, 0, 0), Candidates(list(outputs), index, record, rows, parts, **more)


def statuses(supervisor, *arguments, **more):
    return {d.name: d.status for d in supervisor.judge(*past_and_panel(*arguments, **more))}


def test_components_are_used_inverted_and_benched_on_their_record():
    outputs = {"right": calls(0), "wrong": -calls(0), "silent": np.full(3000, np.nan), "stuck": np.ones(3000)}
    found = statuses(ComponentSupervisor(), outputs, noise(0) + STRONG * calls(0))
    assert found == {"right": "used", "wrong": "inverted", "silent": "benched", "stuck": "benched"}
    assert (
        statuses(ComponentSupervisor(invert=False), outputs, noise(0) + STRONG * calls(0))["wrong"]
        == "benched"
    )


def test_most_noise_is_benched_even_in_a_rising_market():
    leaning_long = {f"n{seed}": calls(seed) + 2 for seed in range(200)}
    found = statuses(ComponentSupervisor(), leaning_long, noise(0) + 0.2)
    assert list(found.values()).count("benched") > 150


def test_a_relationship_that_flips_is_inverted_and_one_that_recovers_is_readmitted():
    call, spells = calls(1, 4500), np.repeat([1, -1, 1], 1500)
    returns = noise(1, 4500) + STRONG * call * spells
    found = [statuses(ComponentSupervisor(), {"a": call}, returns[:stop])["a"] for stop in (1500, 2400, 3900)]
    assert found == ["used", "inverted", "used"]


def test_a_stated_relation_is_trusted_until_years_of_losses_wear_it_away():
    call, parts = calls(2), {"stated": Call(stated=True)}
    outputs, idle = {"stated": call, "unknown": call}, unrelated(noise(2), call)
    assert statuses(ComponentSupervisor(), outputs, idle[:1000], parts) == {
        "stated": "used",
        "unknown": "benched",
    }
    losing = idle - 0.5 / np.sqrt(252) * call
    assert statuses(ComponentSupervisor(), outputs, losing, parts)["stated"] == "benched"


def test_pinned_components_and_context_are_exempt():
    parts = {"pinned": Call(pinned=True), "context": State()}
    found = statuses(
        ComponentSupervisor(), dict.fromkeys(parts, calls(3)), noise(3) - STRONG * calls(3), parts
    )
    assert found == {"pinned": "used", "context": "used"}


def test_a_borderline_component_keeps_its_status():
    arguments = {"a": calls(4)}, noise(4) + STRONG * calls(4)
    [first] = ComponentSupervisor().judge(*past_and_panel(*arguments))
    strict = ComponentSupervisor(hurdle=1.5 * first.score)
    assert statuses(strict, *arguments) == {"a": "benched"}
    assert statuses(strict, *arguments, previous={"a": first}) == {"a": "used"}


def picks(weights, outputs=None, supervisor=None, learner=None, **more):
    learner = learner or KernelRegression(components=list(weights))
    outputs = {name: calls(seed) for seed, name in enumerate(weights)} | (outputs or {})
    verdicts = {name: Decision(name, "used", "", weight, weight) for name, weight in weights.items()}
    past, panel = past_and_panel(
        outputs, noise(0), verdicts=verdicts, learner=learner, **{"owner": "block", **more}
    )
    return {d.name: d for d in (supervisor or KnowledgeSupervisor()).judge(past, panel)}


def used(decisions):
    return {name for name, decision in decisions.items() if decision.status == "used"}


@pytest.mark.parametrize(("valid", "runner_up", "expected"), [(2, 1.0, 2), (30, 0.01, 4), (30, 1.0, 10)])
def test_blocks_get_four_to_ten_components(valid, runner_up, expected):
    assert len(used(picks({"best": 1.0} | {f"c{i}": runner_up for i in range(valid - 1)}))) == expected


def test_a_near_copy_is_passed_over_whatever_its_sign():
    decisions = picks({"a": 2.0, "copy": 1.0, "b": 0.9}, {"a": calls(9), "copy": 0.1 * noise(5) - calls(9)})
    assert used(decisions) == {"a", "b"}
    assert decisions["copy"].reason == "nearly a copy of a"


def test_blocks_with_the_same_candidates_choose_differently():
    weights = {f"c{i}": 1 - i / 200 for i in range(40)}
    assert len(used(picks(weights, owner="kernel")) & used(picks(weights, owner="rules"))) < 8


def test_an_incumbent_yields_only_to_a_clearly_better_component():
    seat = {"supervisor": KnowledgeSupervisor(most=1), "learner": EvidenceWeighted()}
    before = picks({"old": 1.0, "gone": 0.1}, **seat)
    assert used(picks({"old": 1.0, "new": 1.1}, previous=before, **seat)) == {"old"}
    assert used(picks({"old": 1.0, "new": 1.5}, previous=before, **seat)) == {"new"}
    assert picks({"new": 1.0}, previous=before, **seat)["old"].reason == "no longer valid"


def test_pinned_components_and_context_get_a_place():
    weights = {f"c{i}": 1.0 for i in range(20)} | {"pinned": 0.01, "context": 0.0}
    assert used(picks(weights, parts={"pinned": Call(pinned=True), "context": State()})) > {
        "pinned",
        "context",
    }


def test_context_alone_is_used_only_by_a_block_that_is_mostly_context():
    parts = {"a": State(), "b": State(), "benched": Call(), "also benched": Call()}
    for candidates, expected in ((list(parts), set()), (list(parts)[:3], {"a", "b"})):
        assert (
            used(picks({"a": 0.1, "b": 0.1}, learner=KernelRegression(components=candidates), parts=parts))
            == expected
        )


def test_blocks_are_benched_on_their_record_and_readmitted():
    call, parts = calls(6, 4000), {"block": KernelRegression()}
    returns = noise(6, 4000) + STRONG * call * np.repeat([-1, 1], 2000)
    [poor] = CollaborationSupervisor().judge(*past_and_panel({"block": call}, returns[:2000], parts))
    [back] = CollaborationSupervisor().judge(
        *past_and_panel({"block": call}, returns, parts, previous={"block": poor})
    )
    assert (poor.status, back.status) == ("benched", "used")
    assert back.reason.startswith("readmitted")


def test_blocks_with_no_record_vote_equally():
    past, panel = past_and_panel(
        dict.fromkeys("ab", np.full(3000, np.nan)), noise(0), {"a": EvidenceWeighted()}
    )
    assert all("equal vote" in d.reason and d.sign for d in CollaborationSupervisor().judge(past, panel))
    assert RecordVote().weights(past, panel) == Vote().weights(past, panel) == {"a": 0.5, "b": 0.5}


def test_the_record_vote_follows_the_record_and_shrinks_without_an_edge():
    outputs = {"good": calls(7) / 2, "idle": calls(8) / 2, "bad": -calls(9) / 2}
    past, panel = past_and_panel(outputs, noise(7) + STRONG * (calls(7) + calls(9)))
    weights = RecordVote().weights(past, panel)
    assert weights["good"] > 2 * weights["idle"]
    assert weights["bad"] == 0
    idle = replace(past, returns=pd.Series(unrelated(noise(7), calls(7))))
    assert RecordVote().weights(idle, replace(panel, names=["good"]))["good"] < 0.5


def test_a_block_with_no_opinion_passes_its_vote_on():
    outputs = np.array([[1.0, 0.0], [0.5, np.nan], [np.nan, np.nan]])
    np.testing.assert_allclose(weighted_vote(outputs, np.array([0.25, 0.75])), [0.25, 0.5, np.nan])


def test_a_weak_block_does_not_inherit_the_weight_of_a_strong_one_that_abstains():
    outputs = pd.DataFrame({"strong": [0.5, np.nan, np.nan], "weak": [1.0, 1.0, np.nan]})
    vote = RecordVote().combine(outputs, {"strong": 1.0, "weak": 0.1})
    np.testing.assert_allclose(vote, [0.6, 0.1, np.nan])
