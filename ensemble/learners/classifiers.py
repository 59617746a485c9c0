"""Learners that forecast the direction of the next move, and leave its size alone.

Each forecast is the chance of a rise less that of a fall, `2 * P(rise) - 1`. scikit-learn is imported only
when one of them is fitted.
"""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.core.spec import Bars
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.kernels import Kernel, KernelName, Positive, RowLimit, fit_latest
from ensemble.learners.rows import forward_folds

Threshold = Annotated[float, Field(ge=0.5, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(ge=1, le=30)]
Margin = Callable[[Floats], Any]

NO_SKILL = "Its forecasts were no better than chance on later bars of the window, so it stays flat."


class Classifier(Learner):
    """Predicts the chance of a rise less that of a fall. A subclass supplies the scikit-learn classifier.

    >>> class Neighbours(Classifier):
    ...     def build(self):
    ...         from sklearn.neighbors import KNeighborsClassifier
    ...
    ...         return KNeighborsClassifier(4)
    >>> x = np.arange(-4.5, 5)[:, None]
    >>> Neighbours().fit(x, x[:, 0]).predict(np.array([[-3.0], [0.0], [1.0]])).tolist()
    [-1.0, 0.0, 0.5]
    """

    threshold: Threshold = 0.5
    """Stay flat unless one direction is at least this probable."""

    @abstractmethod
    def build(self) -> Any:
        """A new, unfitted classifier."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Learn to tell rises from falls. Rows on which the price did not change are left out."""
        with fitting() as notes:
            classifier = fit_directions(self.build(), x, y)
        return Fitted(partial(direction, classifier, self.threshold), _details(classifier, notes))


def direction(classifier: Any, threshold: float, x: Floats) -> Floats:
    """A fitted classifier's probabilities, or else its classes, as a forecast from -1 to 1."""
    if hasattr(classifier, "predict_proba"):
        return net_probability(classifier.predict_proba(x)[:, 1], threshold)
    return net_probability(classifier.predict(x), threshold)


def net_probability(rise: Floats, threshold: float) -> Floats:
    """The chance of a rise less that of a fall, or 0 if neither reaches the threshold.

    >>> net_probability(np.array([0.125, 0.5, 0.625, 0.75]), threshold=0.75).tolist()
    [-0.75, 0.0, 0.0, 0.5]
    """
    return np.where(np.maximum(rise, 1 - rise) < threshold, 0.0, 2.0 * rise - 1)


def fit_directions(classifier: Any, x: Floats, y: Floats) -> Any:
    """Fit the classifier to tell rises (1) from falls (0). An unchanged price is neither, and is left out."""
    rises, falls = int(np.sum(y > 0)), int(np.sum(y < 0))
    if min(rises, falls) < 2:
        raise FitFailure(f"a classifier needs both directions, and has {rises} rises and {falls} falls")
    x, y = x[y != 0], y[y != 0]
    if not np.ptp(x, axis=0).any():
        raise FitFailure("every input is constant")
    classifier.fit(x, (y > 0).astype(int))
    return classifier


@contextmanager
def fitting() -> Iterator[list[str]]:
    """Gather warnings as notes, or they would flood the terminal. Report singular data as a failure."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            yield notes
        except np.linalg.LinAlgError as error:
            raise FitFailure(f"the inputs are singular: {error}") from error
    first_lines = [str(warning.message).strip().partition("\n")[0] for warning in caught]
    notes.extend(dict.fromkeys(first_lines))


def _details(classifier: Any, notes: list[str]) -> dict[str, Any]:
    """A fitted classifier's details, with its weights if it is linear."""
    if not hasattr(classifier, "coef_"):
        return {"notes": notes}
    weights = classifier.coef_.T
    return {"notes": notes, "weights": weights.round(4).tolist(), "parameters": weights.size + 1}


class LogisticRegression(Classifier):
    """The odds of a rise, as a weighted sum of the components.

    `log(P(rise) / P(fall)) = x @ weights + intercept`, with a ridge penalty on the weights.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = LogisticRegression(C=0.1).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    C: Positive = 1.0
    """How closely to follow the window. Less shrinks the weights more."""

    def build(self) -> Any:
        """scikit-learn's `LogisticRegression`."""
        from sklearn import linear_model

        return linear_model.LogisticRegression(C=self.C, max_iter=500)


class LDA(Classifier):
    """Linear discriminant analysis: rises and falls as two clouds of one shape.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = LDA(shrinkage=0.5).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    shrinkage: Share = 0.1
    """How far to discount the components' correlations, which keeps near-duplicates from cancelling."""

    def build(self) -> Any:
        """scikit-learn's `LinearDiscriminantAnalysis`."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=self.shrinkage)


class QDA(Classifier):
    """Quadratic discriminant analysis: rises and falls as two clouds, each of its own shape.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = QDA(shrinkage=0.5).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    shrinkage: Share = 0.1
    """How far to discount the components' correlations. At 0, duplicate components fail the fit."""

    def build(self) -> Any:
        """scikit-learn's `QuadraticDiscriminantAnalysis`."""
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        return QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=self.shrinkage)


class DecisionTree(Classifier):
    """One shallow tree of yes-or-no questions about the components.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = DecisionTree(depth=2).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    depth: Depth = 3
    """The most questions asked about any bar."""
    leaf: Bars = 30
    """The fewest bars behind any answer. Labels overlap, so a handful of bars is one event."""

    def build(self) -> Any:
        """scikit-learn's `DecisionTreeClassifier`."""
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(
            max_depth=self.depth, min_samples_leaf=self.leaf, random_state=self.context.seed
        )


class RandomForest(Classifier):
    """The average of many trees, each grown on a resample of the window.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = RandomForest(trees=20).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    trees: Annotated[int, Field(ge=1, le=5000)] = 100
    """Trees to average."""
    depth: Depth = 5
    """The most questions that a tree asks about any bar."""
    leaf: Bars = 20
    """The fewest bars behind any answer. Labels overlap, so a handful of bars is one event."""

    def build(self) -> Any:
        """scikit-learn's `RandomForestClassifier`."""
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees, max_depth=self.depth, min_samples_leaf=self.leaf, random_state=self.context.seed
        )


class GaussianNaiveBayes(Classifier):
    """Each component as independent, bell-shaped evidence for a rise or a fall.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = GaussianNaiveBayes().fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    smoothing: Positive = 0.01
    """Variance added to each component, so that one that never varied before a rise is not taken as proof."""

    def build(self) -> Any:
        """scikit-learn's `GaussianNB`."""
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(var_smoothing=self.smoothing)


class MultinomialNaiveBayes(Classifier):
    """Each component, cut into bins, as independent evidence for a rise or a fall.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = MultinomialNaiveBayes(bins=3).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    bins: Annotated[int, Field(ge=2, le=50)] = 5
    """Equally filled bins for each component. One with no more values than this gets a bin for each."""
    smoothing: Positive = 1.0
    """Bars added to each bin's count, so that an empty bin is not taken as proof."""

    def build(self) -> Any:
        """scikit-learn's `MultinomialNB`."""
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


def _net_probability_of(log_odds: Floats, threshold: float) -> Floats:
    return net_probability((1 + np.tanh(log_odds / 2)) / 2, threshold)


def _platt_forecast(margin: Margin, slope: float, threshold: float, x: Floats) -> Floats:
    return _net_probability_of(slope * margin(x), threshold)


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
    """A classifier that has margins but no probabilities of its own.

    The log odds of a rise are its margin times a slope, which is fitted on rows that it had not yet seen.
    """

    C: Positive = 1.0
    """How closely to follow the window. Less gives a smoother boundary."""
    folds: Annotated[int, Field(ge=1, le=20)] = 3
    """Stretches of the window's second half, each predicted from the bars before it, to learn the odds."""

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Fit on all rows, and scale the margins by how those of earlier fits fared on later rows."""
        margins = np.full(len(y), np.nan)
        with fitting() as notes:
            classifier = fit_directions(self.build(), x, y)
            for trained, held in forward_folds(len(y), self.folds, self.context.horizon):
                earlier = fit_directions(self.build(), x[trained], y[trained])
                margins[held] = self._margin(earlier)(x[held])
            slope = _platt_slope(margins, y)
        if not slope:
            notes.append(NO_SKILL)
        forecast = partial(_platt_forecast, self._margin(classifier), slope, self.threshold)
        validation = _net_probability_of(slope * margins, self.threshold)
        return Fitted(forecast, _details(classifier, notes), validation)

    def _margin(self, classifier: Any) -> Margin:
        return cast(Margin, classifier.decision_function)


class LinearSVC(MarginClassifier):
    """The flat boundary that best parts rises from falls.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = LinearSVC(threshold=0.6).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    def build(self) -> Any:
        """scikit-learn's `LinearSVC`."""
        from sklearn import svm

        return svm.LinearSVC(C=self.C, dual=False)


class KernelSVC(MarginClassifier):
    """The curved boundary that best parts rises from falls.

    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = KernelSVC(gamma=0.1).fit(x, x[:, 0])
    >>> np.sign(model.predict(np.array([[1.5, 0.0], [-1.5, 0.0]]))).tolist()
    [1.0, -1.0]
    """

    kernel: KernelName = "rbf"
    """The measure of how alike two bars are."""
    gamma: Positive | None = None
    """How alike two bars must be to inform each other. By default, one over the number of components."""
    max_rows: RowLimit = 2000
    """The most bars to train on, the latest: eight years of days. Time and memory grow with their square."""

    def build(self) -> Any:
        """scikit-learn's `SVC`."""
        from sklearn.svm import SVC

        kernel = "poly" if self.kernel == "polynomial" else self.kernel
        return SVC(C=self.C, kernel=kernel, gamma=self.gamma or "auto", max_iter=200 * self.max_rows)

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """Fit on the latest `max_rows`."""
        return fit_latest(super().fit, x, y, self.max_rows)

    def _margin(self, classifier: Any) -> Margin:
        """The same sum as `decision_function`, which takes most of the time on a long window."""
        gamma = self.gamma or 1 / classifier.n_features_in_
        kernel = Kernel(self.kernel, gamma, classifier.degree, classifier.coef0)
        weights, intercept = classifier.dual_coef_[0], classifier.intercept_[0]
        return partial(kernel.weighted_sum, classifier.support_vectors_, weights, intercept)
