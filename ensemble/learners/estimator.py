"""Any scikit-learn-compatible estimator as a learner.

A study file must be able to state it, so it is held as a *recipe*: `{estimator: class, parameters: {...}}`,
nested as deep as a pipeline goes. An instance that is given from Python is taken apart into one.
"""

import reprlib
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from inspect import Parameter, signature
from pkgutil import resolve_name
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator, model_validator

from ensemble.core.arrays import Floats
from ensemble.core.errors import suggest
from ensemble.learners.base import Fitted, Learner
from ensemble.learners.classifiers import Threshold, direction, fit_directions, fitting

THREAD_COUNTS = ("n_jobs", "nthread", "num_threads", "thread_count")
# Left alone, LightGBM prints at every fit, and picks its method by timing both.
LIBRARY_DEFAULTS = {"lightgbm": {"verbose": -1, "deterministic": True, "force_row_wise": True}}


def _find_class(given: Any) -> type:
    """The estimator class that an import path names. Nothing else that it might name is ever called."""
    found = given
    if isinstance(given, str):
        try:
            found = resolve_name(given)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(
                f"cannot import '{given}' ({error}). Install its package, and give a full path such as "
                "sklearn.linear_model.Ridge"
            ) from None
    if not isinstance(found, type) or not hasattr(found, "fit"):
        raise ValueError(f"{given!r} is no estimator. Name a class with fit and predict")
    return found


def _read_each(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _read(value) for name, value in parameters.items()}


class Estimator(Learner):
    """Any scikit-learn-compatible regressor or classifier, by its import path.

    It runs on one thread, and gets the block's seed unless it is given a `random_state` of its own.

    >>> ridge = Estimator(estimator="sklearn.linear_model.Ridge", parameters={"alpha": 2.0})
    >>> x = np.array([[-1.0], [0.0], [1.0]])
    >>> ridge.fit(x, x[:, 0]).predict(x).round(2).tolist()
    [-0.5, 0.0, 0.5]
    """

    estimator: Annotated[Any, PlainValidator(_find_class, json_schema_input_type=str)]
    """A path such as lightgbm.LGBMRegressor. From Python, also a class or an instance."""
    parameters: Annotated[dict[str, Any], AfterValidator(_read_each)] = Field(default={})
    """Its settings. Write an estimator among them as {estimator: path, parameters: {...}}."""
    threshold: Threshold = 0.5
    """For a classifier with probabilities: stay flat unless one direction is at least this probable."""

    @model_validator(mode="before")
    @classmethod
    def _take_instance_apart(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not _is_instance(instance := given.get("estimator")):
            return given
        parameters = {**_parameters_of(instance), **given.get("parameters", {})}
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
        """A regressor learns the return, and a classifier its direction."""
        estimator = self._build()
        with fitting() as notes:
            if _kind_of(estimator) == "classifier":
                forecast = partial(direction, fit_directions(estimator, x, y), self.threshold)
            else:
                estimator.fit(x, y)
                forecast = estimator.predict
        return Fitted(forecast, {"notes": notes})

    def settings(self) -> dict[str, Any]:
        """Every field as a study file would write it, with import paths in place of classes."""
        recipe = {"estimator": self.estimator, "parameters": self.parameters}
        return {**super().settings(), **_with_classes(recipe, _path_of)}

    def classes(self) -> list[type]:
        """Its own class, and that of every estimator inside it."""
        found = [*super().classes(), self.estimator]
        _with_classes(self.parameters, found.append)
        return found

    def _build(self) -> Any:
        return _build(self.estimator, self.parameters, self.context.seed)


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


def _path_of(kind: type) -> str:
    """The shortest import path, since private modules move between releases."""
    parts = kind.__module__.split(".")
    homes = (".".join(parts[:n]) for n in range(1, len(parts)))
    exporters = (home for home in homes if getattr(sys.modules.get(home), kind.__name__, None) is kind)
    return f"{next(exporters, kind.__module__)}.{kind.__qualname__}"


def _is_instance(value: Any) -> bool:
    """Whether it is an estimator object, rather than its class or plain data."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def _parameters_of(estimator: Any) -> dict[str, Any]:
    """The parameters of an instance that differ from its class's defaults."""
    defaults = {name: repr(p.default) for name, p in signature(type(estimator)).parameters.items()}
    given = estimator.get_params(deep=False)
    return {name: value for name, value in given.items() if repr(value) != defaults.get(name)}


def _read(value: Any) -> Any:
    """A parameter as plain data, in which an inner estimator is `{estimator: class, parameters: ...}`."""
    if _is_instance(value):
        value = {"estimator": type(value), "parameters": _parameters_of(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if _is_recipe(value):
        return {
            "estimator": _find_class(value["estimator"]),
            "parameters": _read(value.get("parameters", {})),
        }
    if isinstance(value, Mapping):
        return _read_each(value)
    if isinstance(value, list | tuple):
        return [_read(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"{reprlib.repr(value)} cannot be written in a study file. Use numbers, text, lists and estimators, "
        "or subclass Learner"
    )


def _with_classes(value: Any, change: Callable[[type], Any]) -> Any:
    """What `_read` gave, with each class in it changed."""
    if isinstance(value, dict):
        return {key: _with_classes(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_classes(item, change) for item in value]
    return change(value) if isinstance(value, type) else value


def _build(kind: type, parameters: dict[str, Any], seed: int) -> Any:
    """A new estimator on one thread, with this seed unless it was given its own."""
    _check_names(kind, parameters)
    defaults = LIBRARY_DEFAULTS.get(kind.__module__.partition(".")[0], {})
    settings = {**defaults, **{name: _built(value, seed) for name, value in parameters.items()}}
    try:
        draft = kind(**settings)
    except TypeError as error:
        raise ValueError(f"{error}. Mend its parameters") from None
    if hasattr(draft, "_parameter_constraints"):
        draft._validate_params()  # scikit-learn would wait until the first fit
    current = draft.get_params(deep=False) if hasattr(draft, "get_params") else vars(draft)
    if current.get("random_state", 0) is None:
        settings["random_state"] = seed
    # In scikit-learn None already means one thread, and some classes warn at any other value.
    single = (None, 1) if kind.__module__.startswith("sklearn.") else (1,)
    threaded = [name for name in THREAD_COUNTS if current.get(name, 1) not in single]
    return kind(**settings | dict.fromkeys(threaded, 1))


def _built(value: Any, seed: int) -> Any:
    if _is_recipe(value):
        return _build(value["estimator"], value["parameters"], seed)
    if isinstance(value, dict):
        return {key: _built(item, seed) for key, item in value.items()}
    if isinstance(value, list):
        # YAML has no tuples. scikit-learn wants them for ranges and steps, and a list around the steps.
        items = [_built(item, seed) for item in value]
        return items if all(isinstance(item, tuple | dict) for item in items) else tuple(items)
    return value


def _is_recipe(value: Any) -> bool:
    return isinstance(value, Mapping) and "estimator" in value and set(value) <= {"estimator", "parameters"}


def _check_names(kind: type, parameters: dict[str, Any]) -> None:
    declared = signature(kind).parameters
    known = [name for name, p in declared.items() if p.kind is not Parameter.VAR_KEYWORD]
    takes_any = len(known) < len(declared)
    for name in parameters:
        # A class that takes any keyword would swallow a slip, so refuse what is nearly one of its own.
        if name not in known and (not takes_any or get_close_matches(name, known, cutoff=0.9)):
            raise ValueError(f"{kind.__name__} has no parameter '{name}'. {suggest(name, known)}")
