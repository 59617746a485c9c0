"""The learners of a universe, against scikit-learn and against differences."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from ensemble.learners import BoostedTrees, RectifierNetwork, RidgeRegression
from ensemble.learners.boosted_trees import BINS, Tallies
from ensemble.learners.kernel_regression import Features
from ensemble.learners.kernels import MANY_INPUTS, Kernel
from ensemble.learners.rectifier_network import Network

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(12_000, 6))
TRUTH = 0.3 * (X[:, 0] * np.sign(X[:, 1]) + np.abs(X[:, 2]))
Y = TRUTH + RANDOM.normal(size=len(X))


def test_ridge_is_scikit_learns():
    expected = Ridge(alpha=0.1 * len(Y), fit_intercept=False).fit(X, Y).predict(X)
    np.testing.assert_allclose(RidgeRegression().fit(X, Y).predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("learner", [BoostedTrees(), RectifierNetwork(epochs=8)], ids=["trees", "network"])
def test_an_interaction_is_learned_about_as_well_as_by_scikit_learns_trees(learner):
    def error(model):
        return np.mean((model.fit(X[:9000], Y[:9000]).predict(X[9000:]) - TRUTH[9000:]) ** 2)

    peer = HistGradientBoostingRegressor(max_iter=40, max_leaf_nodes=8, early_stopping=False)
    assert error(learner) < min(1.25 * error(peer), TRUTH.var() / 2)


def test_the_networks_gradient_is_that_of_its_errors():
    network = Network(RANDOM.normal(size=(6, 4)), RANDOM.normal(size=4), RANDOM.normal(size=4))
    for layer, slopes in zip(network, network.gradient(X[:50], Y[:50]), strict=True):
        for place in np.ndindex(layer.shape):
            before = np.var(network.outputs(X[:50]) - Y[:50]) / 2
            layer[place] += 1e-7
            after = np.var(network.outputs(X[:50]) - Y[:50]) / 2
            assert slopes[place] == pytest.approx((after - before) / 1e-7, abs=1e-4)


def test_the_kernel_of_many_inputs_is_scikit_learns():
    rows = RANDOM.normal(size=(50, MANY_INPUTS + 1))
    kernel = Kernel("rbf", gamma=0.02, degree=3, coef0=0.0).between(rows, rows[:9])
    np.testing.assert_allclose(kernel, rbf_kernel(rows, rows[:9], gamma=0.02), rtol=1e-5)


@pytest.mark.parametrize("size", [0.0, 1e-9, 1e9])
@pytest.mark.parametrize("choices", [[3], [4, 0], [1, 4, 2]])
def test_the_trees_histograms_are_plain_totals_and_counts(choices, size):
    random = np.random.default_rng(0)
    bins = random.integers(BINS, size=(5, 600), dtype=np.uint8)
    leaves = random.integers(128, size=512, dtype=np.uint8)
    residuals = size * (random.normal(size=512) - 2)
    totals, rows = Tallies(residuals).histograms(bins, 50, np.array(choices), leaves, 128)
    is_in_leaf = leaves == np.arange(128)[:, None]
    is_counted = is_in_leaf[:, None] & (bins[choices, None, None, 50:562] <= np.arange(BINS)[:, None])
    assert (rows == is_counted.sum(axis=3)).all()
    np.testing.assert_allclose(totals, is_counted @ residuals, atol=1e-9 * size)


def test_a_kernels_moments_are_those_of_its_features_within_the_stated_rounding():
    features = Features(Kernel("rbf", gamma=0.04, degree=3, coef0=0.0), landmarks=X[:100])
    by_row = features.kernel.between(X, X[:100]) @ features.whitening
    expected = by_row.T @ np.column_stack([by_row, Y])
    np.testing.assert_allclose(features.moments(X, Y, np.float64), expected, atol=1e-3)
    error = np.linalg.norm(features.moments(X, Y, np.float32) - expected, 2)
    assert error < 10 * features.rounding(len(Y))
