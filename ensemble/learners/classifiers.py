"""Presets of `Estimator` that forecast the direction of the next move, under settings in a trader's words.

scikit-learn is imported only when one of them is fitted.
"""

from abc import abstractmethod
from typing import Annotated, Any

from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.spec import Bars
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.directions import Threshold
from ensemble.learners.estimator import Estimator, Folds
from ensemble.learners.kernels import KernelName, Positive, RowLimit

Share = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(ge=1, le=30)]


class Preset(Learner):
    """A short name for an `Estimator`, which predicts the chance of a rise less that of a fall.

    >>> DecisionTree(depth=2).expanded().parameters
    {'max_depth': 2, 'min_samples_leaf': 30}
    """

    threshold: Threshold = 0.5
    """Stay flat unless one direction is at least this probable."""

    @abstractmethod
    def expanded(self) -> Estimator:
        """The `Estimator` that it stands for."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Learn to tell rises from falls. Rows on which the price did not change are left out."""
        return self.expanded().within(self.context).fit(x, y)

    def _of(self, path: str, parameters: dict[str, Any], **settings: int) -> Estimator:
        return Estimator(
            estimator=f"sklearn.{path}", parameters=parameters, threshold=self.threshold, **settings
        )


class LogisticRegression(Preset):
    """The odds of a rise, as a weighted sum of the components.

    `log(P(rise) / P(fall)) = x @ weights + intercept`, with a ridge penalty on the weights.
    """

    C: Positive = 1.0
    """How closely to follow the window. Less shrinks the weights more."""

    def expanded(self) -> Estimator:
        """scikit-learn's `LogisticRegression`."""
        return self._of("linear_model.LogisticRegression", {"C": self.C, "max_iter": 500})


class LDA(Preset):
    """Linear discriminant analysis: rises and falls as two clouds of one shape."""

    shrinkage: Share = 0.1
    """How far to discount the components' correlations, which keeps near-duplicates from cancelling."""

    def expanded(self) -> Estimator:
        """scikit-learn's `LinearDiscriminantAnalysis`."""
        parameters = {"solver": "lsqr", "shrinkage": self.shrinkage}
        return self._of("discriminant_analysis.LinearDiscriminantAnalysis", parameters)


class QDA(Preset):
    """Quadratic discriminant analysis: rises and falls as two clouds, each of its own shape."""

    shrinkage: Share = 0.1
    """How far to discount the components' correlations. At 0, duplicate components fail the fit."""

    def expanded(self) -> Estimator:
        """scikit-learn's `QuadraticDiscriminantAnalysis`."""
        parameters = {"solver": "eigen", "shrinkage": self.shrinkage}
        return self._of("discriminant_analysis.QuadraticDiscriminantAnalysis", parameters)


class DecisionTree(Preset):
    """One shallow tree of yes-or-no questions about the components."""

    depth: Depth = 3
    """The most questions asked about any bar."""
    leaf: Bars = 30
    """The fewest bars behind any answer. Labels overlap, so a handful of bars is one event."""

    def expanded(self) -> Estimator:
        """scikit-learn's `DecisionTreeClassifier`."""
        parameters = {"max_depth": self.depth, "min_samples_leaf": self.leaf}
        return self._of("tree.DecisionTreeClassifier", parameters)


class RandomForest(Preset):
    """The average of many trees, each grown on a resample of the window."""

    trees: Annotated[int, Field(ge=1, le=5000)] = 100
    """Trees to average."""
    depth: Depth = 5
    """The most questions that a tree asks about any bar."""
    leaf: Bars = 20
    """The fewest bars behind any answer. Labels overlap, so a handful of bars is one event."""

    def expanded(self) -> Estimator:
        """scikit-learn's `RandomForestClassifier`."""
        parameters = {"n_estimators": self.trees, "max_depth": self.depth, "min_samples_leaf": self.leaf}
        return self._of("ensemble.RandomForestClassifier", parameters)


class GaussianNaiveBayes(Preset):
    """Each component as independent, bell-shaped evidence for a rise or a fall."""

    smoothing: Positive = 0.01
    """Variance added to each component, so that one that never varied before a rise is not taken as proof."""

    def expanded(self) -> Estimator:
        """scikit-learn's `GaussianNB`."""
        return self._of("naive_bayes.GaussianNB", {"var_smoothing": self.smoothing})


class MultinomialNaiveBayes(Preset):
    """Each component, cut into bins, as independent evidence for a rise or a fall."""

    bins: Annotated[int, Field(ge=2, le=50)] = 5
    """Equally filled bins for each component. One with no more values than this gets a bin for each."""
    smoothing: Positive = 1.0
    """Bars added to each bin's count, so that an empty bin is not taken as proof."""

    def expanded(self) -> Estimator:
        """scikit-learn's `MultinomialNB`, on binned inputs."""
        bins = {"estimator": "ensemble.learners.bins.Bins", "parameters": {"bins": self.bins}}
        bayes = {"estimator": "sklearn.naive_bayes.MultinomialNB", "parameters": {"alpha": self.smoothing}}
        return self._of("pipeline.Pipeline", {"steps": [["bins", bins], ["bayes", bayes]]})


class _SupportVectors(Preset):
    C: Positive = 1.0
    """How closely to follow the window. Less gives a smoother boundary."""
    folds: Folds = 3
    """Stretches of the window's second half, each predicted from the bars before it, to learn the odds."""


class LinearSVC(_SupportVectors):
    """The flat boundary that best parts rises from falls."""

    def expanded(self) -> Estimator:
        """scikit-learn's `LinearSVC`."""
        return self._of("svm.LinearSVC", {"C": self.C, "dual": False}, folds=self.folds)


class KernelSVC(_SupportVectors):
    """The curved boundary that best parts rises from falls."""

    kernel: KernelName = "rbf"
    """The measure of how alike two bars are."""
    gamma: Positive | None = None
    """How alike two bars must be to inform each other. By default, one over the number of components."""
    max_rows: RowLimit = 2000
    """The most bars to train on, the latest: eight years of days. Time and memory grow with their square."""

    def expanded(self) -> Estimator:
        """scikit-learn's `SVC`."""
        parameters = {
            "C": self.C,
            "kernel": "poly" if self.kernel == "polynomial" else self.kernel,
            "gamma": self.gamma or "auto",
            "max_iter": 200 * self.max_rows,
        }
        return self._of("svm.SVC", parameters, folds=self.folds, max_rows=self.max_rows)
