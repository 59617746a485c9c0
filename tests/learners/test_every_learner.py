"""What the engine relies on, for each learner in this folder."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from ensemble import FitFailure, learners
from ensemble.learners import Context, Learner, fit_learner
from ensemble.study.reference import keys_of

NAMES = """KernelRegression NeuralNetwork EvolvedRules LogisticRegression LDA QDA LinearSVC KernelSVC
DecisionTree RandomForest GaussianNaiveBayes MultinomialNaiveBayes Estimator
RidgeRegression RectifierNetwork BoostedTrees""".split()  # noqa: SIM905
SETTINGS = {
    "Estimator": {"estimator": "sklearn.ensemble.ExtraTreesRegressor", "parameters": {"n_estimators": 10}},
    "RandomForest": {"trees": 10},
}


@pytest.fixture(params=NAMES)
def learner(request):
    made = getattr(learners, request.param)(**SETTINGS.get(request.param, {}))
    return made.within(Context(seed=7, horizon=5))


def sample(seed, rows=400):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    x[:, 0] = np.sign(x[:, 0])
    return x, (x[:, 0] - x[:, 1] + 0.7 * rng.normal(size=rows)) / 1.6


@pytest.mark.parametrize("pca", [None, 4])
def test_learns_a_planted_signal(learner, pca):
    model = fit_learner(learner.model_copy(update={"pca": pca}), *sample(0))
    x, y = sample(1)
    assert np.corrcoef(model.predict(x), y)[0, 1] > 0.5
    assert json.loads(json.dumps(model.details, allow_nan=False)) == model.details
    assert model.validation is None or model.validation.shape == (400,)


def test_repeats_survives_pickling_and_leaves_its_inputs_alone(learner):
    x, y = sample(0)
    x.flags.writeable = y.flags.writeable = False
    first, second = learner.fit(x, y), pickle.loads(pickle.dumps(learner)).fit(x, y)
    np.testing.assert_array_equal(first.predict(x), pickle.loads(pickle.dumps(second)).predict(x))


@pytest.mark.parametrize("pca", [None, 3])
def test_a_row_ignores_later_rows_and_a_gap_is_no_opinion(learner, pca):
    model, x = fit_learner(learner.model_copy(update={"pca": pca}), *sample(0)), sample(1, 63)[0]
    for cut in (1, 17, 62):
        changed = x.copy()
        changed[cut:] *= -50
        changed[-1, 2] = np.nan
        np.testing.assert_array_equal(model.predict(changed)[:cut], model.predict(x)[:cut])
        assert np.isnan(model.predict(changed)[-1])


def test_validation_shows_no_skill_on_noise(learner):
    skills = []
    for seed in range(6):
        x, y = sample(seed)[0], np.random.default_rng(100 + seed).normal(size=400)
        if (validation := learner.fit(x, y).validation) is None:
            pytest.skip("the engine holds rows out for this learner")
        skills.append(np.nanmean(np.sign(validation) * y))
    assert np.mean(skills) < 0.1


AWKWARD = {
    "thirty rows": lambda x, y: (x[:30], y[:30]),
    "one two-valued column": lambda x, y: (x[:, :1], y),
    "duplicate columns": lambda x, y: (x[:, [0, 0, 1, 1]], y),
    "a constant column": lambda x, y: (x * [1, 1, 0, 1], y),
    "only constant columns": lambda x, y: (x * 0, y),
    "only rises": lambda x, y: (x, np.abs(y)),
    "a flat target": lambda x, y: (x, y * 0),
    "a perfect input": lambda x, y: (x[:, :1], x[:, 0]),
    "more columns than rows": lambda x, y: (np.random.default_rng(0).normal(size=(60, 300)), y[:60]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_numbers_or_a_failure(learner, case):
    x, y = AWKWARD[case](*sample(0, 200))
    try:
        model = learner.fit(x, y)
    except FitFailure:
        no_spread = case == "a perfect input" and isinstance(learner, learners.QDA)
        assert no_spread or case in ("only constant columns", "only rises", "a flat target")
    else:
        assert np.isfinite(model.predict(x)).all()


def test_settings_rebuild_it_and_each_has_a_description(learner):
    settings = json.loads(json.dumps(learner.settings()))
    assert Learner.model_validate(settings).settings() == settings
    assert all(key.meaning for key in keys_of(type(learner)))


def test_the_main_learners_need_no_scikit_learn():
    script = """
import sys, numpy as np
from ensemble.learners import EvolvedRules, KernelRegression, NeuralNetwork
x = np.random.default_rng(0).normal(size=(100, 2))
for learner in (EvolvedRules, KernelRegression, NeuralNetwork):
    learner().fit(x, x[:, 0].copy()).predict(x)
assert not {"sklearn", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
