"""What a field's annotation says that it takes.

A study file is read by its fields' types: they tell a ticker from a number, a list of variants from a list
that is one value, and an input from a setting. A field's *options* are the types of which it takes any one.
"""

from collections.abc import Collection, Iterable, Mapping, MutableSequence, Sequence, Set
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel

LISTS = (tuple, list, set, frozenset, Sequence, MutableSequence, Set, Collection, Iterable)
Base = TypeVar("Base")


def options_of(*annotations: Any) -> list[Any]:
    """The members of these unions, bare of their constraints.

    >>> options_of(Annotated[int, "positive"] | None)
    [<class 'int'>, <class 'NoneType'>]
    """
    options = []
    for annotation in annotations:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Annotated, Union, UnionType):
            options += options_of(*(arguments[:1] if origin is Annotated else arguments))
        elif annotation is not ...:
            options.append(annotation)
    return options


def field_options(model: type[BaseModel], key: object) -> list[Any]:
    """The options of a model's field; none if it has no such field."""
    field = model.model_fields.get(str(key))
    return options_of(field.annotation) if field else []


def is_list(option: Any) -> bool:
    """Whether a study file writes this type as a list."""
    return (get_origin(option) or option) in LISTS


def items_of(options: Iterable[Any]) -> list[Any]:
    """What the lists among these options hold.

    >>> items_of([tuple[int | str, ...], float])
    [<class 'int'>, <class 'str'>]
    """
    items = []
    for option in filter(is_list, options):
        items += options_of(*get_args(option) or [Any])
    return items


def values_of(options: Iterable[Any]) -> list[Any]:
    """What the mappings among these options hold."""
    mappings = [option for option in options if get_origin(option) in (dict, Mapping)]
    return options_of(*(get_args(mapping)[1] for mapping in mappings if get_args(mapping)))


def subclass_among(options: Iterable[Any], base: type[Base]) -> type[Base] | None:
    """The first of these options that is a subclass of `base`."""
    return next((o for o in options if isinstance(o, type) and issubclass(o, base)), None)
