"""The risk model's correlations, against the same sums done in full."""

import numpy as np
import pytest

from ensemble.core.risk import CORRELATION_SPAN, MOST_FACTORS, RENEW_EVERY, RiskModel

DATES = 40 * RENEW_EVERY + 5


def moves_of(markets, seed=0):
    random = np.random.default_rng(seed)
    common = random.standard_normal((DATES, 3)) @ random.uniform(-0.7, 0.7, (3, markets))
    return common + random.standard_normal((DATES, markets))


def in_full(moves):
    """The last period's correlations, from three-bar sums weighted by the age of their period."""
    past = moves[: DATES // RENEW_EVERY * RENEW_EVERY]
    sums = past + np.vstack([past[:1] * 0, past[:-1]]) + np.vstack([past[:2] * 0, past[:-2]])
    age = np.arange(len(past))[::-1] // RENEW_EVERY * RENEW_EVERY
    covariance = sums.T * (1 - 2 / (CORRELATION_SPAN + 1)) ** age @ sums
    deviations = np.sqrt(covariance.diagonal())
    return covariance / np.outer(deviations, deviations)


def matrix(correlations):
    places = np.arange(len(correlations.columns))
    return correlations.between(places, places)


@pytest.mark.parametrize(("markets", "tolerance"), [(2, 0.01), (30, 0.01), (200, 0.12)])
def test_factors_give_the_correlations(markets, tolerance):
    moves = moves_of(markets)
    estimate = RiskModel(moves, 252).correlations[-1]
    assert estimate.axes.shape == (markets, min(markets, MOST_FACTORS))
    np.testing.assert_allclose(matrix(estimate), in_full(moves), atol=tolerance)


@pytest.mark.parametrize("markets", [5, 90])
def test_an_inverse_root_applied_twice_undoes_the_correlations(markets):
    estimate = RiskModel(moves_of(markets), 252).correlations[-1]
    rows = np.random.default_rng(1).standard_normal((4, markets))
    whitened = estimate.times(estimate.times(rows, -0.5, 0.3), -0.5, 0.3)
    np.testing.assert_allclose(estimate.times(whitened, 1, 0.3), rows, atol=1e-9)


def test_they_are_renewed_as_often_at_any_width():
    assert [len(RiskModel(moves_of(markets), 252).correlations) for markets in (2, 150)] == [41, 41]


@pytest.mark.parametrize("markets", [6, 60])
def test_later_dates_and_a_market_that_joins_on_them_change_no_bit(markets):
    moves = moves_of(markets)
    moves[:500, 2] = np.nan
    table = np.random.default_rng(2).standard_normal(moves.shape)
    whole = RiskModel(moves, 252).times(table, -0.5, 0.3)
    early = RiskModel(np.delete(moves[:490], 2, axis=1), 252)
    found = early.times(np.delete(table[:490], 2, axis=1), -0.5, 0.3)
    np.testing.assert_array_equal(found, np.delete(whole[:490], 2, axis=1))


def test_a_market_keeps_its_correlations_through_a_halt():
    moves = moves_of(4)
    moves[:, 1] = moves[:, 0]
    moves[700:760, 1] = np.nan
    correlations = RiskModel(moves, 252).correlations
    assert 1 not in correlations[35].columns
    assert matrix(correlations[-1])[0, 1] > 0.9


@pytest.mark.parametrize("markets", [3, 60])
def test_twins_and_a_short_record_leave_the_axes_orthonormal(markets):
    moves = moves_of(markets)
    moves[:, 1] = moves[:, 0]
    moves[:15] = np.nan
    for estimate in RiskModel(moves, 252).correlations[1:]:
        factors = len(estimate.variances)
        assert 0 < factors < markets
        np.testing.assert_allclose(estimate.axes.T @ estimate.axes, np.eye(factors), atol=1e-9)


@pytest.mark.parametrize("has_twins", [False, True])
def test_a_market_that_is_back_from_a_gap_has_all_its_variance_and_disturbs_no_other(has_twins):
    moves = moves_of(6)
    if has_twins:
        moves[:, 1] = moves[:, 0]
    moves[700:760, 4] = np.nan
    found = RiskModel(moves, 252).correlations[-1].times(np.eye(6))
    np.testing.assert_allclose(found.diagonal(), 1, atol=1e-6)
    np.testing.assert_allclose(found, in_full(np.nan_to_num(moves)), atol=0.06)
