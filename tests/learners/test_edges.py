"""The evidence arithmetic, against sums written out and scikit-learn's ridge."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from ensemble.learners import BeliefWeighted, Context, EvidenceWeighted, edges


def sample(seed, sharpe=0.0, rows=2520, columns=6):
    random = np.random.default_rng(seed)
    x = random.choice([-1.0, 1.0], (rows, columns))
    return x, random.standard_normal(rows) + sharpe / np.sqrt(252) * x[:, 0]


def test_the_record_is_the_sharpe_ratio_times_the_years():
    x, y = sample(0, 1.0)
    record = edges.record_of(3 * x.T + 7, y)
    softened = np.tanh((y - y.mean()) / y.std() / 2)
    expected = [np.corrcoef(column, softened)[0, 1] * np.sqrt(252) * 10 for column in x.T]
    np.testing.assert_allclose(record.gains.sum(axis=0), expected)
    np.testing.assert_allclose(record.years.sum(axis=0), 10)


def test_the_filter_is_the_forward_algorithm_of_its_markov_chain():
    x, y = sample(1, 1.5, columns=3)
    record, sizes, chance = edges.record_of(x.T, y), edges.STRONG, 0.1
    prior = np.append(np.full(18, chance / 6), 1 - 3 * chance)
    stays = np.eye(19)
    stays[:18, :18] = np.kron(np.eye(3), (1 - edges.REDRAW) * np.eye(6) + edges.REDRAW / 6)
    moves, belief = (1 - edges.RENEWAL) * stays + edges.RENEWAL * prior, prior
    for gains, years in zip(record.gains, record.years, strict=True):
        belief = belief * np.append(np.exp(np.outer(gains, sizes) - np.outer(years, sizes**2) / 2), 1)
        belief = belief / belief.sum() @ moves
    found = edges.strong_edges(record, chance, rivals=True)
    np.testing.assert_allclose(found.expected, belief[:18].reshape(3, 6) @ sizes)


def test_faint_edges_are_a_ridge_on_what_the_belief_leaves_unexplained():
    (x, y), believed = sample(2, 0.5), np.linspace(0, 0.3, 6)
    ridge = Ridge(alpha=252 / 0.2**2, fit_intercept=False).fit(x, y * np.sqrt(252) - x @ believed)
    np.testing.assert_allclose(
        edges.Regression.fit(x, y, believed, np.full(6, 0.2), 252).weights, believed + ridge.coef_
    )


def test_a_perfect_predictor_does_not_overflow():
    _, y = sample(3)
    spike = np.where(np.arange(len(y)) == 100, 1e6, 0.0)
    found = edges.strong_edges(edges.record_of(np.array([y, spike]), y), 0.05, rivals=False)
    assert found.chance[0] > 0.95
    assert np.isfinite(found.expected).all()


def test_evidence_finds_a_strong_edge_and_stays_small_without_one():
    weights = EvidenceWeighted().fit(*sample(4, -2.0)).weights
    assert weights[0] < -1 and np.abs(weights[1:]).max() < 0.1
    assert (
        np.median([np.abs(EvidenceWeighted().fit(*sample(seed)).weights).sum() for seed in range(20)]) < 0.2
    )


def test_the_same_record_counts_for_less_when_picked_from_many():
    x, y = sample(5, 1.0, rows=1000)
    few, many = (EvidenceWeighted().within(Context(candidates=n)).fit(x, y).weights[0] for n in (6, 6000))
    assert abs(many) < abs(few) / 2


def test_belief_starts_from_the_stated_relation():
    x, y = sample(6, rows=40, columns=2)
    weights = BeliefWeighted().within(Context(believed=(True, False))).fit(x, y).weights
    assert weights == pytest.approx([0.5, 0.0], abs=0.05)
