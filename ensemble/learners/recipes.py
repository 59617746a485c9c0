"""Estimators as plain data: a class's import path and its parameters, nested as deep as a pipeline goes."""

import reprlib
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from inspect import Parameter, signature
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ensemble.core.errors import suggest

THREAD_COUNTS = ("n_jobs", "nthread", "num_threads", "thread_count")
# Left alone, LightGBM prints at every fit, and picks its method by timing both.
LIBRARY_DEFAULTS = {"lightgbm": {"verbose": -1, "deterministic": True, "force_row_wise": True}}


def find_class(given: Any) -> type:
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


def path_of(kind: type) -> str:
    """The shortest import path, since private modules move between releases."""
    parts = kind.__module__.split(".")
    homes = (".".join(parts[:n]) for n in range(1, len(parts)))
    exporters = (home for home in homes if getattr(sys.modules.get(home), kind.__name__, None) is kind)
    return f"{next(exporters, kind.__module__)}.{kind.__qualname__}"


def is_instance(value: Any) -> bool:
    """Whether it is an estimator object, rather than its class or plain data."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def parameters_of(estimator: Any) -> dict[str, Any]:
    """The parameters of an instance that differ from its class's defaults."""
    defaults = {name: repr(p.default) for name, p in signature(type(estimator)).parameters.items()}
    given = estimator.get_params(deep=False)
    return {name: value for name, value in given.items() if repr(value) != defaults.get(name)}


def read(value: Any) -> Any:
    """A parameter as plain data, in which an inner estimator is `{estimator: class, parameters: ...}`."""
    if is_instance(value):
        value = {"estimator": type(value), "parameters": parameters_of(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if _is_recipe(value):
        return {"estimator": find_class(value["estimator"]), "parameters": read(value.get("parameters", {}))}
    if isinstance(value, Mapping):
        return {key: read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [read(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"{reprlib.repr(value)} cannot be written in a study file. Use numbers, text, lists and estimators, "
        "or subclass Learner"
    )


def written(value: Any) -> Any:
    """What `read` gave, with import paths in place of classes."""
    if isinstance(value, dict):
        return {key: written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [written(item) for item in value]
    return path_of(value) if isinstance(value, type) else value


def build(kind: type, parameters: dict[str, Any], seed: int) -> Any:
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
        return build(value["estimator"], value["parameters"], seed)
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
