import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor, StackingClassifier, StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from ensemble import EnsembleError, Study
from ensemble.learners import Context, Estimator, Learner

X = np.random.default_rng(0).normal(size=(300, 3))
Y = (X[:, 0] + np.random.default_rng(1).normal(size=300)) / 1.4
WEIGHTED_STUDY = """
markets: {a: a.csv}
walk_forward: {train: 200, test: 50}
components: {trend: {type: Trend, length: 5}}
supervisors: false
knowledge:
  odds:
    type: Estimator
    estimator: sklearn.linear_model.LogisticRegression
    parameters: {class_weight: {0: 1, 1: 3}}
"""


def test_a_path_a_class_and_an_instance_are_one_learner():
    ways = [
        Estimator(estimator="sklearn.linear_model.Ridge", parameters={"alpha": 50}),
        Estimator(estimator=Ridge, parameters={"alpha": 50}),
        Estimator(estimator=Ridge(alpha=50)),
    ]
    for learner in ways:
        assert learner.settings()["estimator"] == "sklearn.linear_model.Ridge"
        assert learner.settings()["parameters"] == {"alpha": 50}
        np.testing.assert_array_equal(learner.fit(X, Y).predict(X), Ridge(alpha=50).fit(X, Y).predict(X))


@pytest.mark.parametrize(
    "nested",
    [
        make_pipeline(MinMaxScaler((-1, 1)), Ridge(alpha=np.float64(3))),
        VotingRegressor([("a", Ridge()), ("b", make_pipeline(MinMaxScaler(), Ridge()))], weights=[1, 2]),
        StackingRegressor([("a", Ridge()), ("b", Ridge(alpha=99))]),
        make_pipeline(KMeans(3, random_state=0), StackingRegressor([("a", Ridge())])),
    ],
)
def test_nested_estimators_survive_a_study_file(nested):
    learner = Learner.model_validate(json.loads(json.dumps(Estimator(estimator=nested).settings())))
    np.testing.assert_array_equal(learner.fit(X, Y).predict(X), nested.fit(X, Y).predict(X))


def test_classifiers_call_the_direction():
    lean = LogisticRegression().fit(X, Y > 0).predict_proba(X) @ [-1, 1]
    model = Estimator(estimator=LogisticRegression, threshold=0.75).fit(X, Y)
    np.testing.assert_allclose(model.predict(X), np.where(np.abs(lean) >= 0.5, lean, 0))
    assert np.ravel(model.details["weights"]) == pytest.approx(
        LogisticRegression().fit(X, Y > 0).coef_[0], abs=1e-4
    )
    sides = RidgeClassifier().fit(X, np.sign(Y)).predict(X)
    np.testing.assert_array_equal(Estimator(estimator=RidgeClassifier).fit(X, Y).predict(X), sides)


def test_a_stack_of_classifiers_has_probabilities():
    stack = StackingClassifier([("a", RidgeClassifier())])
    lean = stack.fit(X, Y > 0).predict_proba(X) @ [-1, 1]
    found = Estimator(estimator=stack, threshold=0.75).fit(X, Y).predict(X)
    np.testing.assert_allclose(found, np.where(np.abs(lean) >= 0.5, lean, 0))


def test_it_is_seeded_and_single_threaded_unless_given_a_seed():
    def fitted(**parameters):
        learner = Estimator(estimator=RandomForestRegressor(2, **parameters)).within(Context(seed=5))
        return learner.fit(X, Y).forecast.__self__

    assert (fitted(n_jobs=-1).random_state, fitted(n_jobs=-1).n_jobs) == (5, 1)
    assert fitted(random_state=0).random_state == 0


def test_a_class_with_only_fit_and_predict():
    class Echo:
        def fit(self, x, y):
            self.size = y.std()

        def predict(self, x):
            return self.size * x[:, :1]

    np.testing.assert_array_equal(Estimator(estimator=Echo).fit(X, Y).predict(X), Y.std() * X[:, 0])


@pytest.mark.filterwarnings("error")
def test_warnings_become_notes():
    model = Estimator(estimator="sklearn.neural_network.MLPRegressor", parameters={"max_iter": 1}).fit(X, Y)
    assert "Maximum iterations" in model.details["notes"][0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["LGBMRegressor", "LGBMClassifier"])
def test_lightgbm(name, capfd):
    pytest.importorskip("lightgbm")
    learner = Estimator(estimator=f"lightgbm.{name}", parameters={"n_estimators": 20, "max_bin": 31})
    assert np.corrcoef(learner.fit(X, Y).predict(-X), -X[:, 0])[0, 1] > 0.8
    assert learner._build().n_jobs == 1
    assert capfd.readouterr() == ("", "")
    with pytest.raises(EnsembleError, match="Did you mean 'n_estimators'"):
        Estimator(estimator=f"lightgbm.{name}", parameters={"n_estimator": 20})


def test_lightgbms_own_keywords_pass_and_no_others(capfd):
    pytest.importorskip("lightgbm")

    def trees(**parameters):
        return Estimator(estimator="lightgbm.LGBMRegressor", parameters={"n_estimators": 5, **parameters})

    learner = trees(force_col_wise=True, min_data_in_leaf=5, lambda_l2=1.0, nthreads=8, verbosity=-1)
    assert np.corrcoef(learner.fit(X, Y).predict(X), Y)[0, 1] > 0.5
    assert learner._build().nthreads == 1
    assert capfd.readouterr() == ("", "")
    with pytest.raises(EnsembleError, match="Did you mean 'min_data_in_leaf'"):
        trees(min_data_in_lef=5)
    with pytest.raises(EnsembleError, match="no parameter 'l2_leaf_reg'"):
        trees(l2_leaf_reg=3)
    with pytest.raises(EnsembleError, match="cannot both be true"):
        trees(force_col_wise=True, force_row_wise=True)


def test_class_weights_by_number_are_used_and_their_folder_goes_on(tmp_path):
    learner = Estimator(estimator=LogisticRegression(class_weight={0: 1, 1: 3}))
    expected = LogisticRegression(class_weight={0: 1, 1: 3}).fit(X, (Y > 0).astype(int))
    np.testing.assert_allclose(learner.fit(X, Y).predict(X), expected.predict_proba(X) @ [-1, 1])

    prices = pd.DataFrame(
        {"close": 100 + Y.cumsum()}, pd.bdate_range("2020-01-01", periods=len(Y), name="date")
    )
    (tmp_path / "study.yaml").write_text(WEIGHTED_STUDY)
    prices[:-1].to_csv(tmp_path / "a.csv")
    Study.from_yaml(tmp_path / "study.yaml").run(tmp_path / "out", jobs=1)
    prices.to_csv(tmp_path / "a.csv")
    assert len(Study.from_yaml(tmp_path / "study.yaml").update(tmp_path / "out", jobs=1).added) == 1


def test_any_classifier_with_margins_can_learn_its_odds_and_hold_a_threshold():
    forecasts = Estimator(estimator=RidgeClassifier, folds=3, threshold=0.7).fit(X, Y).predict(X)
    sure = forecasts != 0
    assert 0.2 < sure.mean() < 0.9
    np.testing.assert_array_equal(forecasts[sure] > 0, RidgeClassifier().fit(X, Y > 0).predict(X[sure]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "no_such_package.Model"}, "cannot import 'no_such_package.Model'"),
        ({"estimator": "sklearn.linear_model.Rige"}, "cannot import"),
        ({"estimator": "not a path"}, "cannot import"),
        ({"estimator": "math.sqrt"}, "is no estimator"),
        ({"estimator": 3}, "is no estimator"),
        ({"estimator": MinMaxScaler}, "cannot predict"),
        ({"estimator": KMeans}, "'clusterer', so it cannot predict a return"),
        ({"estimator": make_pipeline(MinMaxScaler(), KMeans())}, "cannot predict a return"),
        ({"estimator": "sklearn.ensemble.IsolationForest"}, "cannot predict a return"),
        ({"estimator": "sklearn.mixture.GaussianMixture"}, "cannot predict a return"),
        ({"estimator": "sklearn.linear_model.PoissonRegressor"}, "cannot predict a return"),
        ({"estimator": VotingRegressor}, "missing 1 required"),
        ({"estimator": Ridge, "parameters": {"alpah": 1}}, "Did you mean 'alpha'"),
        ({"estimator": Ridge, "parameters": {"alpha": -1}}, "'alpha' parameter of Ridge"),
        ({"estimator": Ridge, "parameters": {"alpha": len}}, "cannot be written in a study file"),
        ({"estimator": Ridge, "threshold": 0.7}, "no probabilities"),
        ({"estimator": Ridge, "folds": 3}, "no classifier with margins"),
        ({"estimator": LogisticRegression(class_weight={-1: 1, 1: 2})}, "0 for a fall and 1 for a rise"),
    ],
)
def test_mistakes_are_reported_before_any_fit(settings, message):
    with pytest.raises(EnsembleError, match=message):
        Estimator(**settings)
