"""Estimators as plain data, so that a study file can state them.

A *recipe* is `{estimator: class, parameters: {...}}`, nested as deep as a pipeline goes. An instance that is
given from Python is taken apart into one.
"""

import reprlib
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from inspect import Parameter, signature
from itertools import chain
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ensemble.core.errors import suggest
from ensemble.learners.directions import FALL, RISE

THREAD_COUNTS = ("n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count")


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


def read_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """As plain data. Keys become text, as they do in a saved study, so that it reads back the same."""
    return {str(name): _read(value) for name, value in parameters.items()}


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


def _read(value: Any) -> Any:
    """A parameter as plain data, in which an inner estimator is `{estimator: class, parameters: ...}`."""
    if is_instance(value):
        value = {"estimator": type(value), "parameters": parameters_of(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if _is_recipe(value):
        return {
            "estimator": find_class(value["estimator"]),
            "parameters": _read(value.get("parameters", {})),
        }
    if isinstance(value, Mapping):
        return read_parameters(value)
    if isinstance(value, list | tuple):
        return [_read(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"{reprlib.repr(value)} cannot be written in a study file. Use numbers, text, lists and estimators, "
        "or subclass Learner"
    )


def with_classes(value: Any, change: Callable[[type], Any]) -> Any:
    """What `_read` gave, with each class in it changed."""
    if isinstance(value, dict):
        return {key: with_classes(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_classes(item, change) for item in value]
    return change(value) if isinstance(value, type) else value


def build(kind: type, parameters: dict[str, Any], seed: int) -> Any:
    """A new estimator on one thread, with this seed unless it was given its own."""
    _check_names(kind, parameters)
    settings = {name: _built(value, seed) for name, value in parameters.items()}
    if isinstance(settings.get("class_weight"), dict):
        settings["class_weight"] = _by_class(settings["class_weight"])
    if _is_lightgbm(kind):
        # Left alone, it prints at every fit, and picks its method by timing both.
        by_rows = not settings.get("force_col_wise")
        settings = {"verbose": -1, "deterministic": True, "force_row_wise": by_rows} | settings
        if settings["force_row_wise"] and not by_rows:
            raise ValueError("force_row_wise and force_col_wise cannot both be true. Remove one")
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


def _by_class(weights: dict[str, Any]) -> dict[int, Any]:
    classes = {str(FALL): FALL, str(RISE): RISE}
    if not weights.keys() <= classes.keys():
        raise ValueError(
            f"class_weight takes {FALL} for a fall and {RISE} for a rise, not {', '.join(weights)}"
        )
    return {classes[key]: weight for key, weight in weights.items()}


def _is_lightgbm(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "lightgbm"


@cache
def _lightgbm_keywords() -> list[str]:
    """Its parameters and their aliases, from its C function `LGBM_DumpParamAliases`. It ignores any other."""
    aliases = resolve_name("lightgbm.basic:_ConfigAliases")._get_all_param_aliases()
    return list(chain.from_iterable(aliases.values()))


def _check_names(kind: type, parameters: dict[str, Any]) -> None:
    declared = signature(kind).parameters
    known = [name for name, p in declared.items() if p.kind is not Parameter.VAR_KEYWORD]
    takes_any = len(known) < len(declared)
    if _is_lightgbm(kind):
        known += _lightgbm_keywords()
        takes_any = False
    for name in parameters:
        # A class that takes any keyword would swallow a slip, so refuse what is nearly one of its own.
        if name not in known and (not takes_any or get_close_matches(name, known, cutoff=0.9)):
            raise ValueError(f"{kind.__name__} has no parameter '{name}'. {suggest(name, known)}")
