"""Plain data: what the cache can hold without pickles, and so read back without running anyone's code."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

Named = TypeVar("Named", bound=Callable[..., Any])

KNOWN: dict[str, Callable[..., Any]] = {}
"""The only classes and functions that a cache may name."""


def plain(named: Named) -> Named:
    """Let the cache hold this dataclass or named tuple by its fields, or a `partial` of this function.

    It must do nothing but arithmetic on its arguments.
    """
    KNOWN[name_of(named)] = named
    return named


def name_of(named: Callable[..., Any]) -> str:
    """Its key in `KNOWN`."""
    return f"{named.__module__}.{named.__qualname__}"


def taken_apart(value: Any) -> tuple[str, list[Any]] | None:
    """The name and the arguments that make this value again, if it is of a `plain` class or function."""
    if isinstance(value, partial):
        is_known = value.func in KNOWN.values() and not value.keywords
        return (name_of(value.func), list(value.args)) if is_known else None
    name = name_of(type(value))
    if name not in KNOWN:
        return None
    if is_dataclass(value):
        return name, [getattr(value, field.name) for field in fields(value)]
    return name, list(value)


def put_together(name: str, arguments: list[Any]) -> Any:
    """The opposite of `taken_apart`.

    >>> from ensemble.learners.kernels import Kernel
    >>> put_together(*taken_apart(Kernel("rbf", 0.5, 3, 0.0)))
    Kernel(name='rbf', gamma=0.5, degree=3, coef0=0.0)
    """
    known = KNOWN[name]
    return known(*arguments) if isinstance(known, type) else partial(known, *arguments)


def is_plain(value: Any) -> bool:
    """Whether it is made only of numbers, text, arrays, lists, tuples, dictionaries and `plain` things.

    >>> is_plain({"weights": np.ones(3)}), is_plain([lambda x: x])
    (True, False)
    """
    if type(value) in (str, int, float, bool, type(None)):
        return True
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    parts = taken_apart(value)
    return parts is not None and is_plain(parts[1])
