"""What makes two studies the same study."""

import dis
import inspect
import json
import sys
from collections.abc import Iterator
from hashlib import sha256
from types import CodeType, FunctionType
from typing import Any

from ensemble.core.catalog import Part
from ensemble.core.errors import is_library
from ensemble.core.spec import stated
from ensemble.study.config import StudyConfig

WHERE_PRICES_ARE = ("path", "dataset", "columns", "date_format", "decimal", "symbol", "sheet")


def fingerprint(config: StudyConfig) -> str:
    """A digest of the settings and the user's code. Prices, and where files are kept, are no part of it."""
    # Leaving out what is unset lets a release add a setting without making every saved study another one.
    settings = stated(config.settings())
    settings["plugins"] = config.code.digest
    settings["markets"] = {name: _meaning(entry) for name, entry in settings["markets"].items()}
    seen: set[int] = set()
    code = [text for kind in loose_classes(config) for text in _definition(kind, seen)]
    return sha256(json.dumps([settings, code], default=_steady).encode()).hexdigest()[:32]


def _meaning(market: dict[str, Any]) -> dict[str, Any]:
    """What a market's settings say about its prices, in whatever order its relations were typed."""
    own = {key: value for key, value in market.items() if key not in WHERE_PRICES_ARE}
    return {key: sorted(value.items()) if isinstance(value, dict) else value for key, value in own.items()}


def loose_classes(config: StudyConfig) -> list[type]:
    """The study's classes that come from a script or a notebook, and so from no plug-in or package."""
    parts: list[Part] = []
    for plan in config.plans.values():
        parts += [*plan.components.values(), *plan.blocks.values(), *plan.collaborations.values()]
        parts += plan.supervisors.values()
    classes = dict.fromkeys(kind for part in parts for kind in part.classes())
    return [kind for kind in classes if kind.__module__ not in config.code.files and _is_users(kind)]


def _is_users(thing: type | FunctionType) -> bool:
    if isinstance(thing, FunctionType):
        return not is_library(thing.__code__.co_filename)
    if thing.__module__ == "builtins":  # Also the module of a class that exec() made.
        return not hasattr(sys.modules["builtins"], thing.__name__)
    file = getattr(sys.modules.get(thing.__module__), "__file__", None)
    return not file or thing.__module__ == "__main__" or not is_library(file)


def _definition(thing: Any, seen: set[int]) -> Iterator[str]:
    """A class or function with the helpers and constants that it names, but not the script around it."""
    thing = getattr(thing, "fget", thing) if isinstance(thing, property) else thing
    thing = thing if isinstance(thing, type) or not callable(thing) else inspect.unwrap(thing)
    thing = thing.__func__ if isinstance(thing, classmethod) else thing
    if isinstance(thing, bool | int | float | str):
        yield repr(thing)
    elif isinstance(thing, tuple):
        yield from (text for item in thing for text in _definition(item, seen))
    elif isinstance(thing, type | FunctionType) and id(thing) not in seen and _is_users(thing):
        seen.add(id(thing))
        if isinstance(thing, type):
            members = vars(thing).items()
            own = [value for name, value in members if not name.startswith("__") or inspect.isfunction(value)]
            yield from _definition((*thing.__bases__, *own), seen)
        else:
            codes = list(_nested(thing.__code__))
            steps = (step for code in codes for step in dis.get_instructions(code))
            named = [thing.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
            closed = [cell.cell_contents for cell in thing.__closure__ or ()]
            yield from map(_instructions, codes)
            yield from _definition((thing.__defaults__, *named, *closed), seen)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> str:
    """A notebook may keep no source, and comments and line numbers should not count."""
    constants = [_steady(constant) for constant in code.co_consts if not isinstance(constant, CodeType)]
    return repr((code.co_code, code.co_names, constants))


def _steady(value: Any) -> str:
    """Text that is the same in every process."""
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    if isinstance(value, FunctionType):
        return repr([value.__name__, *_definition(value, set())])
    if hasattr(value, "to_csv"):
        return str(value.to_csv())
    if hasattr(value, "tolist"):
        return repr(value.tolist())
    text = repr(value)
    return getattr(value, "__qualname__", type(value).__qualname__) if " at 0x" in text else text
