"""Pydantic's validation errors, in words that say how to mend them.

One slip gives one error, although pydantic reports it for each member of a union, and reports a misspelt key
both as unknown and as missing.
"""

import re
import reprlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ensemble.core.annotations import field_options, items_of, subclass_among, values_of
from ensemble.core.errors import nearest, suggest
from ensemble.core.text import counted

Place = tuple[str | int, ...]
"""The keys, and the numbers of list items, that lead to a value: `("components", "trend", "length", 0)`."""

MOST_ERRORS = 100
UNION_MEMBER = re.compile(r"(constrained-)?(int|float|str|bool)|.*\]")
"""A step in pydantic's path that names a member of a union, and no key."""
MONEY = r"[$€£¥]?\d[\d,. ]*[kKmM]?"
WANTED = {
    r"(tuple|list|set|frozen_set)_type": "should be a list, such as [a, b]",
    r"(dict|model|mapping)_type": "should be a mapping, such as {key: value}",
    r"int_(type|parsing|from_float)": "should be a whole number",
    r"float_(type|parsing)": "should be a number, such as 0.5",
    r"bool_(type|parsing)": "should be true or false",
    r"string_type": "should be text",
    r"path_type": "should be a file's name",
    r"date_.*": "should be a date, such as 2010-01-31",
}
"""Our words for pydantic's kinds of error."""


class ConfigError(NamedTuple):
    """What is wrong, and the path of keys that leads to it.

    >>> print(ConfigError(("train",), "0 is too few.").under("walk_forward"))
    walk_forward.train: 0 is too few.
    """

    place: Place
    problem: str
    key: str | int | None = None
    """A key or item under `place` that the problem already names, and whose line is the one to show."""
    meant: str | None = None
    """For an unknown key, the valid one that is nearest to it."""

    def under(self, *parents: str | int) -> "ConfigError":
        """The same error, placed inside these keys."""
        return self._replace(place=(*parents, *self.place))

    def __str__(self) -> str:
        path = ".".join(step for step in self.place if isinstance(step, str))
        return f"{path}: {self.problem}" if path else self.problem


class InvalidConfig(ValueError):
    """For a validator that has found several, or knows where inside its value one lies."""

    def __init__(self, *found: ConfigError) -> None:
        super().__init__(" ".join(map(str, found)))
        self.found = found


def unknown_key(place: Place, key: str, known: list[str]) -> ConfigError:
    """The error for a key that is none of the `known` ones."""
    # A colon with no space after it does not end a key.
    remedy = "Put a space after the colon." if ":" in key else suggest(key, known)
    if re.fullmatch(r"\d{3}", key):  # Between braces, the comma of 100,000 starts a new key.
        remedy = "Write numbers with no commas, such as 100000."
    return ConfigError(place, f"unknown key '{key}'. {remedy}", key, nearest(key, known))


def config_errors_in(invalid: ValidationError, model: type[BaseModel]) -> list[ConfigError]:
    """Each error once, although pydantic reports one for each member of a union."""
    found: dict[tuple[Place, str | int | None], ConfigError] = {}
    for detail in invalid.errors(include_url=False)[:MOST_ERRORS]:
        for error in _reworded(detail, model):
            found.setdefault((error.place, error.key), error)
    return [error for error in found.values() if not _is_explained(error, found.values())]


def _is_explained(effect: ConfigError, others: Iterable[ConfigError]) -> bool:
    """A value is wrong because a part of it is, and a key is missing because it was misspelt."""
    if effect.key is not None:
        return any(cause.place == effect.place and cause.meant == effect.key for cause in others)
    return any(cause is not effect and cause.place[: len(effect.place)] == effect.place for cause in others)


def _reworded(detail: ErrorDetails, model: type[BaseModel]) -> Iterator[ConfigError]:
    """One of pydantic's errors at its place in the study, without the steps that name a union's member."""
    place = tuple(step for step in detail["loc"] if not UNION_MEMBER.fullmatch(str(step)))
    kind, cause = detail["type"], detail.get("ctx", {}).get("error")
    if isinstance(cause, InvalidConfig):
        yield from (error.under(*place) for error in cause.found)
    elif kind in ("extra_forbidden", "invalid_key"):
        outer = tuple(step for step in detail["loc"][:-1] if step in place)
        yield unknown_key(outer, str(detail["loc"][-1]), _keys(model, outer))
    elif kind == "missing" and isinstance(place[-1], str):
        yield ConfigError(place[:-1], f"'{place[-1]}' is missing. Add it.", place[-1])
    else:
        problem = _problem(detail)
        yield ConfigError(place, problem if problem.endswith((".", "?")) else f"{problem}.")


def _problem(detail: ErrorDetails) -> str:
    """What is wrong with a value, with the remedy for the slips that people often make."""
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    shown = "an empty value" if given is None else reprlib.repr(given)
    shown = shown.lower() if isinstance(given, bool) else shown
    if kind in ("value_error", "assertion_error"):
        return str(context["error"]) or f"{shown} is not allowed"
    if kind in ("literal_error", "enum"):
        options = map("".join, re.findall(r"'(.*?)'|(-?\d[\d.]*)", context["expected"]))
        return f"{shown} is not one of its values. {suggest(given, options)}"
    if kind == "too_long":
        return f"it needs at most {counted(context['max_length'], 'item')}"
    if kind == "too_short":
        return f"it needs at least {counted(context['min_length'], 'item')}"
    if kind == "missing":
        return "it needs more items"
    if kind == "float_parsing" and (percentage := re.fullmatch(r"(-?\d+(\.\d+)?) ?%", str(given))):
        return f"{shown} should be a number with no % sign. As a share it is {float(percentage[1]) / 100:g}"
    if kind in ("float_parsing", "int_parsing") and re.fullmatch(MONEY, str(given)):
        return f"{shown} should be a plain number, with no commas, letters or currency sign"
    for kinds, words in WANTED.items():
        if re.fullmatch(kinds, kind):
            return f"{shown} {words}"
    return f"{shown} {re.sub('^(Input|String|Value) ', '', detail['msg'])}"


def _keys(model: type[BaseModel], place: Place) -> list[str]:
    """The keys that are valid at a place inside the model."""
    for step in place:
        options = field_options(model, step)
        model = subclass_among([*options, *items_of(options), *values_of(options)], BaseModel) or model
    return [name for name, field in model.model_fields.items() if not field.exclude]
