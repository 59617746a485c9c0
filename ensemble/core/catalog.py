"""Parts: the specs that a study names by `type`, and the catalog that finds them.

A type comes from one of three places: an installed package, through the entry point group `ensemble.parts`;
a plug-in that the study lists, as a class or a plain function; or the script or notebook that is running.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from importlib.metadata import entry_points
from importlib.util import find_spec
from inspect import isabstract, signature
from itertools import chain
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Self, TypeVar
from weakref import WeakSet

import pandas as pd
from pydantic import ModelWrapValidatorHandler, ValidationError, ValidationInfo, model_validator

from ensemble.core.config_errors import ConfigError, InvalidConfig, config_errors_in
from ensemble.core.errors import PACKAGE, EnsembleError, nearest, suggest
from ensemble.core.spec import Spec, as_list

Kind = TypeVar("Kind", bound="Part")
_CERTIFIED: set[type] = set()
_PLUGGED: WeakSet[type] = WeakSet()
"""The parts of every plug-in that has been loaded. Each can be named only by the study that lists it."""


class Part(Spec):
    """A component, learner, collaboration block or supervisor.

    A study file writes one as its class's name and its fields, `{type: Trend, length: 50}`, and so may Python
    wherever a field holds a part.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if getattr(sys.modules.get(cls.__module__), "__is_plugin__", False):
            _PLUGGED.add(cls)  # Now, since the rest of its file may fail to load.

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "type" in cls.model_fields:
            raise EnsembleError(f"in a study, 'type' names the class. Rename that field of {cls.__name__}.")

    @model_validator(mode="wrap")
    @classmethod
    def _by_type(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        """Let a field that holds a part be written as `{type: ..., ...}`, or given a function."""
        given = as_entry(given)
        if not isinstance(given, Mapping) or not ("type" in given or isabstract(cls)):
            return validate(given)
        catalog = info.context if isinstance(info.context, Catalog) else Catalog()
        chosen = catalog.type_in(given, cls)
        try:
            return chosen.model_validate({k: v for k, v in given.items() if k != "type"}, context=catalog)
        except ValidationError as error:
            raise InvalidConfig(*config_errors_in(error, chosen)) from None

    @classmethod
    def from_function(cls, function: Callable[..., Any], name: str) -> type[Self]:
        """The class that a plain function stands for, where this kind of part can be one."""
        raise ValueError(f"{name} is a function, and only a component can be one. Subclass {cls.__name__}.")

    def settings(self) -> dict[str, Any]:
        """Its `type` and every field, the way a study file would write them."""
        return {"type": _type_name(type(self)), **super().settings()}

    def classes(self) -> list[type]:
        """The classes whose code decides what this part does."""
        classes: list[type] = [type(self)]
        for item in chain.from_iterable(map(as_list, vars(self).values())):
            if isinstance(item, Part):
                classes += item.classes()
        return classes

    def is_certified(self) -> bool:
        """Whether `certify` covers all of its code, so that a run may skip most checks for look-ahead."""
        return all(map(is_certified, self.classes()))


def as_entry(given: Any) -> Any:
    """A function, or a `functools.partial` of one, as `{type: ..., ...}`. Anything else stays as it is."""
    if isinstance(given, partial) and not given.args:
        return {"type": given.func, **given.keywords}
    return {"type": given} if isinstance(given, FunctionType) else given


def certify(*exports: object) -> None:
    """Declare that a package's own tests show these parts to be causal, and to keep no state between calls.

    It covers their bases but never their subclasses, which are probed in full. What is no part is ignored.
    """
    for part in exports:
        if isinstance(part, type) and issubclass(part, Part):
            _CERTIFIED.update(part.__mro__)


def is_certified(part: type) -> bool:
    """Whether `certify` covers this very class."""
    return part in _CERTIFIED


class Catalog:
    """The parts that one study can name: its plug-ins' first, then the installed ones.

    >>> from ensemble import Component
    >>> Catalog().find("Trend", Component).__name__
    'Trend'
    """

    def __init__(self, plugins: Iterable[ModuleType] = ()) -> None:
        self.plugged: dict[str, type[Part]] = {}
        self.functions: dict[str, list[FunctionType]] = {}
        """The plug-ins' functions. One becomes a part only when it is named, since most are helpers."""
        for plugin in plugins:
            for name, thing in vars(plugin).items():
                if isinstance(thing, FunctionType):
                    self.functions[name] = list({thing, *self.functions.get(name, ())})
            for name, part in _parts_among(vars(plugin).values()).items():
                is_installed = part is installed_parts().get(name)
                if not is_installed and self.plugged.setdefault(name, part) is not part:
                    raise EnsembleError(f"two plug-ins have a class named {name}. Rename one.")
        _PLUGGED.update(self.plugged.values())
        self.parts = installed_parts() | self.plugged

    def of_kind(self, kind: type[Kind]) -> dict[str, type[Kind]]:
        """The components, say, by name."""
        return {name: p for name, p in self.parts.items() if issubclass(p, kind) and not isabstract(p)}

    def type_in(self, entry: object, kind: type[Kind]) -> type[Kind]:
        """The class that an entry such as `{type: Trend, length: 50}` names."""
        entry = as_entry(entry)
        if isinstance(entry, type):
            raise InvalidConfig(ConfigError((), f"that is the class itself. Call it: {entry.__name__}()."))
        if not isinstance(entry, Mapping) or "type" not in entry:
            if isinstance(entry, pd.Series | pd.DataFrame):
                remedy = "Give the function that works them out from `markets`, so that it can be checked."
                raise InvalidConfig(ConfigError((), f"finished values may hide look-ahead. {remedy}"))
            known = [*self.of_kind(kind), *self.rules()]
            named = entry if isinstance(entry, str) and entry in known else next(iter(known), "...")
            raise InvalidConfig(ConfigError((), f"'type' is missing. Write it like {{type: {named}}}."))
        try:
            return self.find(entry["type"], kind)
        except ValueError as error:
            raise InvalidConfig(ConfigError((), str(error), "type")) from None

    def find(self, name: object, kind: type[Kind]) -> type[Kind]:
        """The class that a name, a class or a function stands for, which must be of this kind and complete.

        A name is sought among the plug-ins' classes and the installed ones, then the plug-ins' functions, and
        last among the classes that the calling script or notebook has defined.
        """
        if isinstance(name, FunctionType):
            return kind.from_function(name, name.__name__)
        found = name if isinstance(name, type) else self.parts.get(str(name))
        if not found and str(name) in self.functions:
            found = self._plug_in(str(name), kind)
        if not (found and issubclass(found, kind)):
            found = {_type_name(part): part for part in _defined_by_caller(kind)}.get(str(name), found)
        if found is None:
            known = [*self.of_kind(kind), *self.rules()]
            own = "" if nearest(name, known) else "If it is your own, list its file under `plugins`. "
            raise ValueError(f"unknown type '{name}'. {own}{suggest(name, known)}")
        if not issubclass(found, kind):
            remedy = f"`ensemble list` shows the {kind.__name__.lower()}s"
            raise ValueError(f"{found.__name__} is no {kind.__name__.lower()}; {remedy}.")
        if isabstract(found):
            raise ValueError(f"{found.__name__} lacks the method {min(found.__abstractmethods__)}. Write it.")
        return found

    def rules(self) -> list[str]:
        """The plug-ins' functions that look like components: public, and with `markets` first."""
        first = {name: list(signature(found[0]).parameters)[:1] for name, found in self.functions.items()}
        return [name for name in self.functions if first[name] == ["markets"] and not name.startswith("_")]

    def _plug_in(self, name: str, kind: type[Kind]) -> type[Kind]:
        """Make a plug-in's function a part, now that the study has named it."""
        if len(self.functions[name]) > 1:
            raise ValueError(f"two plug-ins have a function named {name}. Rename one.")
        part = self.parts[name] = self.plugged[name] = kind.from_function(self.functions[name][0], name)
        _PLUGGED.add(part)
        return part


@cache
def installed_parts() -> dict[str, type[Part]]:
    """The parts that installed packages export through the entry point group `ensemble.parts`."""
    _refuse_hidden_components()
    exported: dict[str, type[Part]] = {}
    for point in entry_points(group="ensemble.parts"):
        module = point.load()
        exported |= _parts_among(getattr(module, name) for name in getattr(module, "__all__", dir(module)))
    return {name: part for name, part in exported.items() if not isabstract(part)}


def _parts_among(things: Iterable[object]) -> dict[str, type[Part]]:
    """The types to choose from. Component, Learner and the like are only there to be subclassed."""
    classes = [thing for thing in things if isinstance(thing, type) and issubclass(thing, Part)]
    return {part.__name__: part for part in classes if Part not in (part, *part.__bases__)}


def _type_name(part: type[Part]) -> str:
    """A script's own Trend is saved under its full name, so that it is never read back as the built-in."""
    is_clear = part in _PLUGGED or installed_parts().get(part.__name__, part) is part
    return part.__name__ if is_clear else f"{part.__module__}.{part.__name__}"


def _defined_by_caller(kind: type[Kind]) -> Iterator[type[Kind]]:
    """The subclasses that are neither built in nor a plug-in's, and so come from a script or a notebook."""
    for part in kind.__subclasses__():
        if part not in _PLUGGED and not is_certified(part):
            yield part
        yield from _defined_by_caller(part)


def _refuse_hidden_components() -> None:
    """A user's components.py in the working folder would be imported in place of the built-in package."""
    found = getattr(sys.modules.get("components"), "__spec__", None) or find_spec("components")
    if found and found.origin and not Path(found.origin).is_relative_to(PACKAGE.with_name("components")):
        raise EnsembleError(
            f"{found.origin} hides the built-in package 'components'. Rename it, say to my_components.py."
        )
