import json

import numpy as np
import pandas as pd
import pytest
from evidence_studies import Echo, Line, led_markets, small_study

from ensemble import FitFailure, Learner
from ensemble.evidence.assessment import about_fits, about_inputs, about_outputs
from ensemble.evidence.fit_metrics import measure_fit
from ensemble.hierarchy.block import Fit
from ensemble.learners import KernelRegression
from ensemble.trading.signals import Levels

TARGETS, NOISE = np.random.default_rng(0).uniform(-1, 1, (2, 2000))


def marks(outputs):
    return measure_fit({Levels(): [(outputs, TARGETS)]})


def kinds(findings):
    return {finding.kind for finding in findings}


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (TARGETS, set()),
        (TARGETS * 0.1, {"only_holds", "narrow"}),
        (TARGETS * 0.45, {"no_entries"}),
        (NOISE, {"contrary_long_entries", "contrary_short_entries"}),
        (np.maximum(TARGETS, 0), {"no_long_exits", "specialised_on_positive"}),
        (np.minimum(TARGETS, 0), {"no_short_exits", "specialised_on_negative"}),
        (TARGETS + 0.35, {"off_centre"}),
    ],
)
def test_findings_about_outputs(outputs, expected):
    assert kinds(about_outputs(None, None, marks(outputs), horizon=1)) == expected


def test_specialising_shows_as_a_gap_to_the_test_data():
    good, poor = marks(TARGETS), marks(NOISE)
    both = {"specialised_on_training", "specialised_on_validation"}
    assert kinds(about_outputs(good, poor, poor, 1)) & both == {"specialised_on_training"}
    assert kinds(about_outputs(poor, good, poor, 1)) & both == {"specialised_on_validation"}
    assert not kinds(about_outputs(good, good, good, 1))


@pytest.mark.parametrize(
    ("inputs", "details", "expected"),
    [
        (15, {"rows": 1000, "parameters": 100, "losses": [3, 2, 1]}, set()),
        (4, {"rows": 1000, "parameters": 101}, {"few_samples"}),
        (4, {"losses": [3, 1, 2]}, {"rising_error"}),
        (16, {}, {"too_many_inputs"}),
        (16, {"chosen": {"pca": 5}}, set()),
        (4, {"notes": ["It did not converge."]}, {"note"}),
    ],
)
def test_findings_about_training(inputs, details, expected):
    fit = Fit(NOISE, NOISE, NOISE, {str(n): 1.0 for n in range(inputs)}, details)
    assert kinds(about_fits([fit], KernelRegression())) == expected


def test_redundant_inputs_are_named():
    outputs = pd.DataFrame({"a": TARGETS, "b": NOISE, "c": 0.1 * NOISE - TARGETS, "flat": 0.0})
    assert not list(about_inputs(["a", "b", "flat"], outputs))
    [finding] = about_inputs(["a", "b", "c"], outputs)
    assert "'a' and 'c'" in finding.sentence


class Hopeless(Learner):
    def fit(self, x, y):
        raise FitFailure("it would not converge")


def test_every_part_is_assessed_and_a_failure_stands_in_for_the_analysis():
    result = small_study(knowledge={"line": Line(), "hopeless": Hopeless()}).run(jobs=1)
    parts = result.outcome.assessments["target"]
    assert list(parts) == ["line", "hopeless", "vote", "meta_goal"]
    assert not parts["hopeless"].samples
    assert parts["hopeless"].findings == (("failed", "It failed in every window: it would not converge."),)
    # A sample that were one bar out of step with its targets would fall to one half.
    assert [marks.hit_rate > 0.58 for marks in parts["line"].samples.values()] == [True] * 3
    json.dumps(result.summary, allow_nan=False)


def test_the_hit_rate_is_that_of_the_published_scores():
    markets = led_markets()
    result = small_study(markets).run(jobs=1)
    score = result.signals.set_index("date")["score"]
    products = (score * markets["target"]["close"].diff().shift(-1)).dropna()
    found = result.summary["assessments"]["target"]["meta_goal"]["test"]["hit_rate"]
    assert found == pytest.approx((products[products != 0] > 0).mean())


def test_a_model_that_learns_noise_is_found_out():
    components = {f"echo{lag}": Echo(lag=lag) for lag in range(40)}
    outcome = small_study(led_markets(lead=0), components=components).run(jobs=1).outcome
    assert "specialised_on_training" in kinds(outcome.assessments["target"]["line"].findings)


def test_one_bar_out_of_sample_is_summarised():
    summary = small_study(led_markets(bars=201)).run(jobs=1).summary
    assert "test" not in summary["assessments"]["target"]["line"]
    assert summary["verdict"].startswith("No evidence")
    json.dumps(summary, allow_nan=False)
