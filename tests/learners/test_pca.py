import numpy as np
import pytest
from sklearn.decomposition import PCA

from ensemble import FitFailure
from ensemble.learners import Context, EvolvedRules, fit_learner
from ensemble.learners.base import principal_components

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 6)) @ RNG.normal(size=(6, 6)) + 1


@pytest.mark.parametrize("keep", [1, 3, 0.5, 0.9, 0.999])
def test_components_match_scikit_learn(keep):
    expected = PCA(keep, whiten=True).fit(X).transform(X[:20]) * np.sqrt(400 / 399)
    np.testing.assert_allclose(principal_components(X, keep)(X[:20]), expected, atol=1e-8)


def test_no_more_components_than_the_inputs_hold():
    assert principal_components(X[:, [0, 0, 1]], 5)(X[:, :3]).shape == (400, 2)
    with pytest.raises(FitFailure, match="constant"):
        principal_components(np.ones((50, 2)), 1)


def test_the_learner_sees_named_components_and_its_record_passes_through():
    context = Context(names=tuple("abcdef"), centres=(100.0,) * 6, scales=(9.0,) * 6)
    model = fit_learner(
        EvolvedRules(pca=2, penalty=0.1).within(context), X, PCA(2, whiten=True).fit_transform(X)[:, 1]
    )
    assert model.details["rules"][0].startswith(("Long when pc2 > 0.", "Long when pc2 > -0."))
    assert model.details["chosen"] == {"pca": 2}
    assert np.isfinite(model.validation).sum() == 80
