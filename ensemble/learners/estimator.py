"""Any scikit-learn-compatible estimator as a learner."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from ensemble.core.arrays import Floats
from ensemble.learners import recipes
from ensemble.learners.base import Learner
from ensemble.learners.scikit import DirectionForecast, Fitted, Threshold, fit_directions, fitting


def _read_each(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: recipes.read(value) for name, value in parameters.items()}


class Estimator(Learner):
    """Any scikit-learn-compatible regressor or classifier, by its import path."""

    estimator: Annotated[Any, PlainValidator(recipes.find_class, json_schema_input_type=str)]
    """A path such as lightgbm.LGBMRegressor. From Python, also a class or an instance."""
    parameters: Annotated[dict[str, Any], AfterValidator(_read_each)] = Field(default={})
    """Its settings. Write an estimator among them as {estimator: path, parameters: {...}}."""
    threshold: Threshold = 0.5
    """For a classifier with probabilities: stay flat unless one direction is at least this probable."""

    @model_validator(mode="before")
    @classmethod
    def _take_instance_apart(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not recipes.is_instance(instance := given.get("estimator")):
            return given
        parameters = {**recipes.parameters_of(instance), **given.get("parameters", {})}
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
        # A stack shows what it can do only once its default last step, a logistic one, is fitted.
        is_default_stack = kind == "classifier" and getattr(estimator, "final_estimator", ...) is None
        if self.threshold > 0.5 and not (is_default_stack or hasattr(estimator, "predict_proba")):
            raise ValueError(f"{name} gives no probabilities to hold to a threshold. Remove 'threshold'")
        return self

    def fit(self, x: Floats, y: Floats) -> Fitted:
        estimator = self._build()
        with fitting() as notes:
            if _kind_of(estimator) == "classifier":
                answer = DirectionForecast(fit_directions(estimator, x, y), self.threshold)
            else:
                estimator.fit(x, y)
                answer = estimator.predict
        return Fitted(answer, {"notes": notes})

    def settings(self) -> dict[str, Any]:
        recipe = {"estimator": self.estimator, "parameters": self.parameters}
        return {**super().settings(), **recipes.written(recipe)}

    def classes(self) -> list[type]:
        return [*super().classes(), self.estimator, *_classes_in(self.parameters)]

    def _build(self) -> Any:
        return recipes.build(self.estimator, self.parameters, self.context.seed)


def _classes_in(value: Any) -> list[type]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [kind for item in items for kind in _classes_in(item)]
    return [value] if isinstance(value, type) else []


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
