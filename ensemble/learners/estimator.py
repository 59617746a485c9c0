"""Any scikit-learn-compatible estimator as a learner."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator, model_validator

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.directions import (
    Threshold,
    direction,
    direction_by_margin,
    fit_directions,
    from_margins,
    platt_slope,
)
from ensemble.learners.kernels import fit_latest
from ensemble.learners.recipes import (
    build,
    find_class,
    is_instance,
    parameters_of,
    path_of,
    read_parameters,
    with_classes,
)
from ensemble.learners.rows import forward_folds

Folds = Annotated[int, Field(ge=1, le=20)]
NO_SKILL = "Its forecasts were no better than chance on later bars of the window, so it stays flat."


class Estimator(Learner):
    """Any scikit-learn-compatible regressor or classifier, by its import path.

    It runs on one thread, and gets the block's seed unless it is given a `random_state` of its own.

    >>> ridge = Estimator(estimator="sklearn.linear_model.Ridge", parameters={"alpha": 2.0})
    >>> x = np.array([[-1.0], [0.0], [1.0]])
    >>> ridge.fit(x, x[:, 0]).predict(x).round(2).tolist()
    [-0.5, 0.0, 0.5]
    """

    estimator: Annotated[Any, PlainValidator(find_class, json_schema_input_type=str)]
    """A path such as lightgbm.LGBMRegressor. From Python, also a class or an instance."""
    parameters: Annotated[dict[str, Any], AfterValidator(read_parameters)] = Field(default={})
    """Its settings. Write an estimator among them as {estimator: path, parameters: {...}}."""
    threshold: Threshold = 0.5
    """For a classifier with probabilities: stay flat unless one direction is at least this probable."""
    folds: Folds | None = None
    """For a classifier with margins, such as an SVC: learn its probabilities on this many stretches of the
    window's second half, each predicted from the bars before it."""
    max_rows: Annotated[int, Field(ge=30)] | None = None
    """The most bars to train on, the latest, for an estimator that is slow on many."""

    @model_validator(mode="before")
    @classmethod
    def _take_instance_apart(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not is_instance(instance := given.get("estimator")):
            return given
        parameters = {**parameters_of(instance), **given.get("parameters", {})}
        return {**given, "estimator": type(instance), "parameters": parameters}

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        estimator, name = self._build(), self.estimator.__name__
        kind = _kind_of(estimator)
        if kind is None and not hasattr(estimator, "predict"):
            raise ValueError(f"{name} cannot predict. Name a regressor or a classifier")
        if kind not in (None, "regressor", "classifier"):
            raise ValueError(
                f"{name} is of the kind '{kind}', so it cannot predict a return or its direction. "
                "Name a regressor or a classifier"
            )
        if self.folds:
            if kind != "classifier" or not hasattr(estimator, "decision_function"):
                raise ValueError(f"{name} is no classifier with margins. Remove 'folds'")
            return self
        # A stack shows what it can do only once its default last step, a logistic one, is fitted.
        is_default_stack = kind == "classifier" and getattr(estimator, "final_estimator", ...) is None
        if self.threshold > 0.5 and not (is_default_stack or hasattr(estimator, "predict_proba")):
            raise ValueError(f"{name} gives no probabilities to hold to a threshold. Remove 'threshold'")
        return self

    def fit(self, x: Floats, y: Floats) -> Fitted:
        """A regressor learns the return, and a classifier its direction."""
        return fit_latest(self._fit, x, y, self.max_rows or len(y))

    def _fit(self, x: Floats, y: Floats) -> Fitted:
        estimator = self._build()
        validation = None
        with _warnings_as_notes() as notes:
            if _kind_of(estimator) != "classifier":
                estimator.fit(x, y)
                forecast = estimator.predict
            elif not self.folds:
                forecast = partial(direction, fit_directions(estimator, x, y), self.threshold)
            else:
                fit_directions(estimator, x, y)
                margins = self._later_margins(x, y, self.folds)
                slope = platt_slope(margins, y)
                if not slope:
                    notes.append(NO_SKILL)
                forecast = partial(direction_by_margin, estimator, slope, self.threshold)
                validation = from_margins(slope, self.threshold, margins)
        return Fitted(forecast, _details(estimator, x.shape[1], notes), validation)

    def _later_margins(self, x: Floats, y: Floats, folds: int) -> Floats:
        """Each row's margin by a fit on earlier rows alone. NaN in the window's first half."""
        margins = np.full(len(y), np.nan)
        for trained, held in forward_folds(len(y), folds, self.context.horizon):
            earlier = fit_directions(self._build(), x[trained], y[trained])
            margins[held] = earlier.decision_function(x[held])
        return margins

    def settings(self) -> dict[str, Any]:
        """Every field as a study file would write it, with import paths in place of classes."""
        recipe = {"estimator": self.estimator, "parameters": self.parameters}
        return {**super().settings(), **with_classes(recipe, path_of)}

    def classes(self) -> list[type]:
        """Its own class, and that of every estimator inside it."""
        found = [*super().classes(), self.estimator]
        with_classes(self.parameters, found.append)
        return found

    def _build(self) -> Any:
        return build(self.estimator, self.parameters, self.context.seed)


def _kind_of(estimator: Any) -> str | None:
    """Regressor, classifier, clusterer and so on, in scikit-learn's words. None if it does not say."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    kind = getattr(estimator, "_estimator_type", None)
    if isinstance(estimator, BaseEstimator):
        tags = get_tags(estimator)
        kind = tags.estimator_type or kind
        if kind == "regressor" and tags.target_tags.positive_only:
            return "regressor of positive amounts"
    return kind or ("classifier" if hasattr(estimator, "predict_proba") else None)


@contextmanager
def _warnings_as_notes() -> Iterator[list[str]]:
    """Gather warnings, or they would flood the terminal. Report singular data as a failure."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            yield notes
        except np.linalg.LinAlgError as error:
            raise FitFailure(f"the inputs are singular: {error}") from error
    first_lines = [str(warning.message).strip().partition("\n")[0] for warning in caught]
    notes.extend(dict.fromkeys(first_lines))


def _details(estimator: Any, inputs: int, notes: list[str]) -> dict[str, Any]:
    """A fitted estimator's details, with its weights if it is linear."""
    weights = getattr(estimator, "coef_", None)
    if not isinstance(weights, np.ndarray) or weights.size != inputs:
        return {"notes": notes}
    return {"notes": notes, "weights": weights.reshape(-1, 1).round(4).tolist(), "parameters": inputs + 1}
