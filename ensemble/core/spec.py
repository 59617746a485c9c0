"""One declaration for every configurable thing: a frozen pydantic model."""

from collections.abc import Callable, Mapping, Set
from pathlib import PurePath
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import PydanticSerializationError, to_jsonable_python

from ensemble.core.config_errors import config_errors_in
from ensemble.core.errors import EnsembleError

Bars = Annotated[int, Field(ge=1, le=1_000_000)]
"""A length in bars, for a field of a part."""
Count = Annotated[int, Field(ge=1, le=100_000)]
"""A number of things, at least one."""


class Spec(BaseModel):
    """Settings whose fields give the constructor, the YAML checks, the schema and the reference page.

    The docstring under a field is its help text. A spec cannot be changed once it is made, and it refuses
    what pydantic would let through: an unknown key, NaN, and `true` for a number.

    >>> class Band(Spec):
    ...     length: Bars = 20
    >>> Band(length=50).settings()
    {'length': 50}
    >>> Band(lenght=50)
    Traceback (most recent call last):
    ensemble.core.errors.EnsembleError: Band: unknown key 'lenght'. Did you mean 'length'?
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,  # tickers such as 7203
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            lines = [f"{type(self).__name__}: {found}" for found in config_errors_in(error, type(self))]
            raise EnsembleError("\n".join(lines)) from None

    # Tells pydantic to validate nested models itself, so that their errors are gathered, not raised.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @field_validator("*", mode="wrap")
    @classmethod
    def _checked(cls, given: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        # People write `market: str = None`, and a saved study states every default.
        if given is None and cls.model_fields[str(info.field_name)].default is None:
            return None
        value = validate(given)
        if _took_truth_for_number(given, value):
            raise ValueError("true and false are not numbers. Write the number itself")
        return value

    def settings(self) -> dict[str, Any]:
        """Every field as plain data, the way a study file would write it."""
        fields = type(self).model_fields
        return {name: plain(getattr(self, name)) for name, field in fields.items() if not field.exclude}


def _took_truth_for_number(given: Any, value: Any) -> bool:
    """Whether validation turned true or false into a number, at any depth."""
    if isinstance(value, int | float):
        return isinstance(given, bool) and not isinstance(value, bool)
    if isinstance(value, dict) and isinstance(given, Mapping):
        return any(map(_took_truth_for_number, given.values(), value.values()))
    if isinstance(value, list | tuple):
        return any(map(_took_truth_for_number, as_list(given), value))
    return False


def as_list(given: Any) -> list[Any]:
    """The items of a list or a tuple. Anything else is a list of one, as it is in a study file."""
    return list(given) if isinstance(given, list | tuple) else [given]


def stated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Plain settings without the keys that are unset, at any depth.

    >>> stated({"delay": None, "stop": {"multiple": 2, "length": None}})
    {'stop': {'multiple': 2}}
    """
    return {k: stated(v) if isinstance(v, dict) else v for k, v in settings.items() if v is not None}


def plain(value: Any) -> Any:
    """The value as dictionaries, lists, text and numbers. What has no such form is left as it is.

    >>> plain({"lengths": range(5, 20, 5), "gain": np.float64(0.5)})
    {'lengths': [5, 10, 15], 'gain': 0.5}
    """
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Spec):
        return value.settings()
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set):
        return list(map(plain, sorted(value, key=repr) if isinstance(value, Set) else value))
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    try:
        return to_jsonable_python(value)  # dates, enumerations, data classes
    except PydanticSerializationError:
        return value
