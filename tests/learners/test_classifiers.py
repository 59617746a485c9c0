import numpy as np
import pytest
from sklearn import linear_model, naive_bayes, svm
from sklearn.preprocessing import KBinsDiscretizer

from ensemble import FitFailure, learners
from ensemble.learners import Context, KernelSVC, LinearSVC, LogisticRegression, MultinomialNaiveBayes


def sample(seed, rows=600):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, (x[:, 0] + rng.normal(size=rows)) / 1.4


@pytest.mark.parametrize(
    "kind",
    [
        *(LogisticRegression, learners.LDA, learners.QDA, LinearSVC, KernelSVC, learners.DecisionTree),
        *(learners.RandomForest, learners.GaussianNaiveBayes, MultinomialNaiveBayes),
    ],
)
def test_abstains_below_the_threshold_and_is_that_often_right_above(kind):
    x, y = sample(1, 2000)
    every, sure = (kind(threshold=t).fit(*sample(0)).predict(x) for t in (0.5, 0.75))
    np.testing.assert_array_equal(sure, np.where(np.abs(every) >= 0.5, every, 0))
    assert 0.1 < np.mean(sure != 0) < 0.9
    assert np.mean((np.sign(sure) == np.sign(y))[sure != 0]) > 0.75
    with pytest.raises(FitFailure, match="2000 rises and 0 falls"):
        kind().fit(x, np.abs(y))


def test_unchanged_prices_are_not_falls():
    x, y = sample(0)
    y[::2] = 0
    oracle = linear_model.LogisticRegression().fit(x[1::2], y[1::2] > 0)
    np.testing.assert_allclose(LogisticRegression().fit(x, y).predict(x), oracle.predict_proba(x) @ [-1, 1])


def test_bins_match_scikit_learn():
    x, y = sample(0)
    binned = KBinsDiscretizer(5, quantile_method="linear").fit_transform(x)
    expected = naive_bayes.MultinomialNB().fit(binned, y > 0).predict_proba(binned) @ [-1, 1]
    np.testing.assert_allclose(MultinomialNaiveBayes().fit(x, y).predict(x), expected, atol=1e-12)


def test_a_rare_call_keeps_its_own_bin():
    calls = np.tile([-1.0, 1.0] + [0.0] * 18, 20)[:, None]
    y = calls[:, 0] + np.tile([0.1, -0.1], 200)
    predictions = MultinomialNaiveBayes().fit(calls, y).predict(calls[:3])
    assert predictions == pytest.approx([-0.91, 0.91, 0], abs=0.01)


@pytest.mark.parametrize(
    ("kind", "oracle"), [(LinearSVC, svm.LinearSVC()), (KernelSVC, svm.SVC(gamma="auto"))]
)
def test_margins_keep_their_side_and_folds_look_only_back(kind, oracle):
    x, y = sample(0)
    learner = kind().within(Context(horizon=5))
    model = learner.fit(x, y)
    np.testing.assert_array_equal(model.predict(x) > 0, oracle.fit(x, y > 0).predict(x))
    assert np.isnan(model.validation[:300]).all()
    np.testing.assert_array_equal(
        model.validation[400:500] > 0, oracle.fit(x[:395], y[:395] > 0).predict(x[400:500])
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "polynomial", "sigmoid"])
def test_kernel_margins_match_scikit_learn(kernel):
    x, y = sample(0)
    oracle = svm.SVC(kernel=kernel.removesuffix("nomial"), gamma=0.1).fit(x, y > 0)
    log_odds = 2 * np.arctanh(KernelSVC(kernel=kernel, gamma=0.1).fit(x, y).predict(x))
    slopes = log_odds / oracle.decision_function(x)
    assert slopes.min() > 0
    np.testing.assert_allclose(slopes, slopes[0], rtol=1e-6)


def test_margins_that_failed_on_later_bars_stay_flat():
    x, y = sample(0)
    y[300:] *= -1
    model = LinearSVC().fit(x, y)
    assert not model.predict(x).any()
    assert "stays flat" in model.details["notes"][0]


def test_kernel_classifier_keeps_its_latest_rows():
    x, y = sample(0, 5000)
    model, latest = KernelSVC(max_rows=200).fit(x, y), KernelSVC().fit(x[-200:], y[-200:])
    np.testing.assert_array_equal(model.predict(x[:50]), latest.predict(x[:50]))
    assert model.details["notes"] == ["Trained on the latest 200 of 5,000 rows (max_rows)."]


def test_singular_inputs_are_a_failure():
    x, y = sample(0)
    with pytest.raises(FitFailure, match="singular"):
        learners.QDA(shrinkage=0).fit(x[:, [0, 0]], y)
