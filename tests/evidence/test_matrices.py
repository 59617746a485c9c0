import numpy as np
import pytest
from sklearn import metrics

from ensemble.evidence.fit_metrics import KINDS, Confusion, PredictionMatrix, grade, measure_fit
from ensemble.trading.signals import Levels, signal_codes


def test_cell_kinds():
    letters = {"perfect match": "P", "correct direction": "C", "neutral": "N", "incorrect entry": "E"}
    drawn = ["".join(letters.get(kind, "D") for kind in row) for row in KINDS]
    assert drawn == ["PCNEE", "CPNDD", "NNPNN", "DDNPC", "EENCP"]


def test_a_worked_matrix():
    predicted, desired = np.array([(2, 2), (0, 0), (1, 2), (0, -1), (2, 0), (2, -1), (-1, 2), (-2, -2)]).T
    matrix = PredictionMatrix(predicted, desired)
    assert (matrix.perfect, matrix.correct, matrix.neutral) == (3 / 8, 4 / 8, 6 / 8)
    assert (matrix.accuracy, matrix.grade) == (pytest.approx(4 / 6), "excellent")
    assert matrix.totals.tolist() == [12.5, 12.5, 25, 12.5, 37.5]


def test_marks_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    targets = random.uniform(-0.8, 1, 2000)
    outputs = np.clip(0.3 * targets + random.normal(0.1, 0.4, 2000), -1, 1)
    marks = measure_fit({Levels(): [(outputs, targets), (np.array([np.nan, 1.0]), np.array([1.0, np.nan]))]})
    (true_down, false_up), (false_down, true_up) = metrics.confusion_matrix(targets > 0, outputs > 0)
    assert marks.confusion == Confusion(true_up, false_up, false_down, true_down)
    assert marks.hit_rate == pytest.approx(metrics.accuracy_score(targets > 0, outputs > 0))
    assert marks.confusion.type_1 == pytest.approx(1 - metrics.recall_score(targets < 0, outputs < 0))
    assert marks.confusion.type_2 == pytest.approx(1 - metrics.recall_score(targets > 0, outputs > 0))
    assert marks.confusion.bias == pytest.approx((outputs > 0).mean() - (targets > 0).mean())
    kappa = (marks.hit_rate - marks.confusion.chance) / (1 - marks.confusion.chance)
    assert kappa == pytest.approx(metrics.cohen_kappa_score(targets > 0, outputs > 0))
    assert marks.rms_error == pytest.approx(metrics.root_mean_squared_error(targets, outputs))
    assert marks.mean_absolute_error == pytest.approx(metrics.mean_absolute_error(targets, outputs))
    codes = [signal_codes(values, Levels()) for values in (outputs, targets)]
    assert marks.matrix.percent == pytest.approx(100 * metrics.confusion_matrix(*codes, normalize="all"))


def test_the_chance_level_exposes_a_coin_and_a_model_that_only_holds():
    random = np.random.default_rng(0)
    desired = random.integers(-2, 3, 50_000)
    coin = PredictionMatrix(random.choice([-2, 2], 50_000), desired)
    assert (coin.grade, coin.chance_grade) == ("good", "good")
    assert coin.accuracy == pytest.approx(coin.chance, abs=0.01)
    holder = PredictionMatrix(np.zeros(50_000, int), desired)
    assert (holder.accuracy, holder.chance) == (1, 1)


def test_grades():
    words = [grade(accuracy) for accuracy in (0.66, 0.65, 0.55, 0.45, 0.35, None)]
    assert words == ["excellent", "very good", "good", "reasonable", "weak", None]
