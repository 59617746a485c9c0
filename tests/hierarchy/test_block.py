"""What happens to any learner's inputs and predictions."""

from types import SimpleNamespace

import numpy as np
import pytest

from ensemble import EnsembleError, Learner
from ensemble.hierarchy.block import USUAL_SIZE, TrainingSet, train_block
from ensemble.learners import KernelRegression


def trained(learner, labels=None):
    random = np.random.default_rng(0)
    inputs, upcoming = random.normal(50, 10, (600, 2)), random.normal(50, 10, (63, 2))
    upcoming[-1] = np.nan
    labels = random.standard_normal(600) if labels is None else labels
    return train_block(
        learner, TrainingSet(inputs, labels, {"a": 1, "b": 1}), upcoming, kept=600, batch=len(upcoming)
    )


class FirstColumn(Learner):
    extras: dict = {}  # noqa: RUF012

    def fit(self, x, y):
        return SimpleNamespace(predict=lambda rows: 1e-4 * rows[:, 0], **self.extras)


def test_predictions_of_any_size_come_out_on_one_scale():
    fit = trained(FirstColumn())
    assert np.sqrt(np.mean(fit.training**2)) == pytest.approx(USUAL_SIZE, abs=0.03)
    assert np.isnan(fit.test[-1]) and np.abs(fit.test[:-1]).max() <= 1


def test_a_kernel_does_not_lean_long_on_skewed_returns():
    crashes = -np.random.default_rng(1).exponential(size=600)
    assert abs(trained(KernelRegression(C=0.01, gamma=0.01), crashes).training.mean()) < 0.05


def test_details_become_plain_data():
    details = {"weights": np.ones((2, 3)), "chosen": {"depth": np.int64(3)}}
    fit = trained(FirstColumn(extras={"details": details}))
    assert len(fit.details.pop("line")) == len(fit.inputs)
    assert fit.details == {"weights": [[1.0] * 3] * 2, "chosen": {"depth": 3}, "rows": 600}


@pytest.mark.parametrize(
    "extras", [{"details": {"weights": 3}}, {"details": {"weights": [[1], [1, 2]]}}, {"validation": [0.0]}]
)
def test_misshapen_extras_are_named(extras):
    with pytest.raises(EnsembleError, match=r"weights|validation"):
        trained(FirstColumn(extras=extras))
