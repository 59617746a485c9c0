"""Learners that forecast the direction of the next move, and leave its size alone."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.spec import Bars
from ensemble.learners.base import Learner
from ensemble.learners.kernel_regression import Positive, RowLimit, SupportVectors, latest_rows_note
from ensemble.learners.kernels import Kernel, KernelName
from ensemble.learners.scikit import (
    DirectionForecast,
    Fitted,
    Threshold,
    fit_directions,
    fitting,
    net_probability,
)
from ensemble.learners.splits import forward_folds

Share = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(ge=1, le=30)]
Margin = Callable[[Floats], Any]

NO_SKILL = "Its forecasts were no better than chance on later bars of the window, so it stays flat."


class Classifier(Learner):
    """Predicts the chance of a rise less that of a fall. A subclass supplies the scikit-learn classifier."""

    threshold: Threshold = 0.5
    """Stay flat unless one direction is at least this probable."""

    @abstractmethod
    def build(self) -> Any:
        """A new, unfitted classifier."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        with fitting() as notes:
            classifier = fit_directions(self.build(), x, y)
        return Fitted(DirectionForecast(classifier, self.threshold), _details(classifier, notes))


def _details(classifier: Any, notes: list[str]) -> dict[str, Any]:
    """A fitted classifier's details, with its weights if it is linear."""
    if not hasattr(classifier, "coef_"):
        return {"notes": notes}
    weights = classifier.coef_.T
    return {"notes": notes, "weights": weights.round(4).tolist(), "parameters": weights.size + 1}


class LogisticRegression(Classifier):
    """The odds of a rise, as a weighted sum of the components."""

    C: Positive = 1.0
    """How closely to follow the window. Less shrinks the weights more."""

    def build(self) -> Any:
        from sklearn import linear_model

        return linear_model.LogisticRegression(C=self.C, max_iter=500)


class LDA(Classifier):
    """Linear discriminant analysis: rises and falls as two clouds of one shape."""

    shrinkage: Share = 0.1
    """How far to discount the components' correlations, which keeps near-duplicates from cancelling."""

    def build(self) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=self.shrinkage)


class QDA(Classifier):
    """Quadratic discriminant analysis: rises and falls as two clouds, each of its own shape."""

    shrinkage: Share = 0.1
    """How far to discount the components' correlations. At 0, duplicate components fail the fit."""

    def build(self) -> Any:
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        return QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=self.shrinkage)


class DecisionTree(Classifier):
    """One shallow tree of yes-or-no questions about the components."""

    depth: Depth = 3
    """The most questions asked about any bar."""
    leaf: Bars = 30
    """The fewest bars behind any answer. Labels overlap, so a handful of bars is one event."""

    def build(self) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(
            max_depth=self.depth, min_samples_leaf=self.leaf, random_state=self.context.seed
        )


class RandomForest(Classifier):
    """The average of many trees, each grown on a resample of the window."""

    trees: Annotated[int, Field(ge=1, le=5000)] = 100
    """Trees to average."""
    depth: Depth = 5
    """The most questions that a tree asks about any bar."""
    leaf: Bars = 20
    """The fewest bars behind any answer. Labels overlap, so a handful of bars is one event."""

    def build(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees, max_depth=self.depth, min_samples_leaf=self.leaf, random_state=self.context.seed
        )


class GaussianNaiveBayes(Classifier):
    """Each component as independent, bell-shaped evidence for a rise or a fall."""

    smoothing: Positive = 0.01
    """Variance added to each component, so that one that never varied before a rise is not taken as proof."""

    def build(self) -> Any:
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(var_smoothing=self.smoothing)


class MultinomialNaiveBayes(Classifier):
    """Each component, cut into bins, as independent evidence for a rise or a fall."""

    bins: Annotated[int, Field(ge=2, le=50)] = 5
    """Equally filled bins for each component. One with no more values than this gets a bin for each."""
    smoothing: Positive = 1.0
    """Bars added to each bin's count, so that an empty bin is not taken as proof."""

    def build(self) -> Any:
        from sklearn.naive_bayes import MultinomialNB

        return Binned(MultinomialNB(alpha=self.smoothing), self.bins)


class Binned:
    """A classifier that sees which bin each value falls in. scikit-learn's binning merges -1/0/1 signals."""

    def __init__(self, classifier: Any, bins: int) -> None:
        self.classifier, self.bins = classifier, bins

    def fit(self, x: Floats, rises: Floats) -> None:
        """Find each column's bins, and fit the classifier on them."""
        self.edges = [self._edges(column) for column in x.T]
        self.classifier.fit(self._one_hot(x), rises)

    def predict_proba(self, x: Floats) -> Any:
        """(rows, 2): the probability of a fall and of a rise."""
        return self.classifier.predict_proba(self._one_hot(x))

    def _edges(self, column: Floats) -> Floats:
        values = np.unique(column)
        if len(values) <= self.bins:
            return (values[:-1] + values[1:]) / 2
        return np.unique(np.quantile(column, np.arange(1, self.bins) / self.bins))

    def _one_hot(self, x: Floats) -> Any:
        from scipy.sparse import csr_array

        bins = np.column_stack([np.searchsorted(edges, x[:, c]) for c, edges in enumerate(self.edges)])
        starts = np.cumsum([0] + [len(edges) + 1 for edges in self.edges])
        columns = (bins + starts[:-1]).ravel()
        row_starts = np.arange(len(x) + 1) * x.shape[1]
        return csr_array((np.ones(x.size), columns, row_starts), shape=(len(x), starts[-1]))


@dataclass(frozen=True, eq=False)
class PlattScaled:
    """A classifier whose margin, times a slope, is the log odds of a rise."""

    margin: Margin
    slope: float

    def predict_proba(self, x: Floats) -> Floats:
        """(rows, 2): the probability of a fall and of a rise."""
        rise = _logistic(self.slope * self.margin(x))
        return np.column_stack([1 - rise, rise])


def _logistic(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def _platt_slope(margins: Floats, y: Floats) -> float:
    """Platt's scaling, with no intercept and no negative slope, so that it never reverses a forecast."""
    from sklearn.linear_model import LogisticRegression

    agreement = (margins * np.sign(y))[np.isfinite(margins)]
    if agreement.sum() <= 0:
        return 0.0
    # Each bar counts once as it was and once mirrored, so both classes are always there.
    mirrored, rises = np.concatenate([agreement, -agreement]), np.repeat([1, 0], len(agreement))
    return float(LogisticRegression(fit_intercept=False).fit(mirrored[:, None], rises).coef_.item())


class MarginClassifier(Classifier):
    """A classifier that has margins but no probabilities of its own."""

    C: Positive = 1.0
    """How closely to follow the window. Less gives a smoother boundary."""
    folds: Annotated[int, Field(ge=1, le=20)] = 3
    """Stretches of the window's second half, each predicted from the bars before it, to learn the odds."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        return self._fit_from(0, x, y)

    def _margin(self, classifier: Any) -> Margin:
        return cast(Margin, classifier.decision_function)

    def _fit_from(self, first: int, x: Floats, y: Floats) -> Fitted:
        """Fit on the rows from `first`, and scale the margins by how they fared on rows not yet seen."""
        margins = np.full(len(y), np.nan)
        with fitting() as notes:
            classifier = fit_directions(self.build(), x[first:], y[first:])
            for trained, held in forward_folds(len(y) - first, self.folds, self.context.horizon):
                earlier = fit_directions(self.build(), x[first:][trained], y[first:][trained])
                margins[first:][held] = self._margin(earlier)(x[first:][held])
            slope = _platt_slope(margins, y)
        notes += latest_rows_note(len(y) - first, len(y))
        if not slope:
            notes.append(NO_SKILL)
        forecast = DirectionForecast(PlattScaled(self._margin(classifier), slope), self.threshold)
        validation = net_probability(_logistic(slope * margins), self.threshold)
        return Fitted(forecast, _details(classifier, notes), validation)


class LinearSVC(MarginClassifier):
    """The flat boundary that best parts rises from falls."""

    def build(self) -> Any:
        from sklearn import svm

        return svm.LinearSVC(C=self.C, dual=False)


class KernelSVC(MarginClassifier):
    """The curved boundary that best parts rises from falls."""

    kernel: KernelName = "rbf"
    """The measure of how alike two bars are."""
    gamma: Positive | None = None
    """How alike two bars must be to inform each other. By default, one over the number of components."""
    max_rows: RowLimit = 2000
    """Train on at most this many of the latest bars, as time and memory grow with their square."""

    def build(self) -> Any:
        from sklearn.svm import SVC

        kernel = "poly" if self.kernel == "polynomial" else self.kernel
        return SVC(C=self.C, kernel=kernel, gamma=self.gamma or "auto", max_iter=200 * self.max_rows)

    def fit(self, x: Floats, y: Floats) -> Fitted:
        return self._fit_from(max(0, len(y) - self.max_rows), x, y)

    def _margin(self, classifier: Any) -> Margin:
        """The same sum as `decision_function`, which takes most of the time on a long window."""
        gamma = self.gamma or 1 / classifier.n_features_in_
        kernel = Kernel(self.kernel, gamma, classifier.degree, classifier.coef0)
        weights, intercept = classifier.dual_coef_[0], classifier.intercept_[0]
        return SupportVectors(kernel, classifier.support_vectors_, weights, intercept).predict
