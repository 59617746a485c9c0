"""Reading a study piece by piece, so that all its errors are reported in one go.

Each market, section and part is checked alone. One that fails is noted, and what merely refers to it is not a
further error: one slip gives one line.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import PurePath
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ValidationError

from ensemble.core.annotations import field_options, is_list, items_of, subclass_among, values_of
from ensemble.core.catalog import Catalog, Kind, as_entry
from ensemble.core.config_errors import MOST_ERRORS, ConfigError, InvalidConfig, Place, config_errors_in
from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.spec import Spec
from ensemble.study.source import Spelled, StudySource, as_text

MOST_MATCHES = 5_000_000
AnySpec = TypeVar("AnySpec", bound=Spec)
Families = Mapping[str, Collection[str]]
"""The names of each declared entry's variants. An entry that was refused has none."""


class ErrorCollector:
    """The errors found so far. Whatever cannot be read comes back as None, and the reading goes on."""

    def __init__(self, source: StudySource | None = None) -> None:
        self.source = source
        self.catalog = Catalog()
        self.found: dict[ConfigError, None] = {}
        self.unread: set[Place] = set()
        """Sections and markets that could not be read. What refers to them is not a further error."""
        self._matches = 0
        self.add(source.repeats if source else ())

    def add(self, errors: Iterable[ConfigError]) -> None:
        """Note these errors, and give up once there are too many to read."""
        for error in errors:
            self.found[error] = None
            if len(self.found) >= MOST_ERRORS:
                self.raise_all("There may be more.")

    def refuse(self, place: Place, problem: str, key: str | int | None = None) -> None:
        """Note one error, and go on."""
        self.add([ConfigError(place, problem, key)])

    def stop(self, place: Place, problem: str) -> None:
        """Note an error and raise at once: reading on would take the time that the limit saves."""
        self.refuse(place, problem)
        self.raise_all()

    def read(self, place: Place, model: type[AnySpec], given: Any) -> AnySpec | None:
        """The settings at `place`, checked against a model."""
        meant = self.as_meant(given, [model])
        try:
            with blame(model.__name__):
                try:
                    return model.model_validate(meant, context=self.catalog)
                except ValidationError as invalid:
                    errors = config_errors_in(invalid, model)
        except EnsembleError as fault:
            errors = [ConfigError((), str(fault))]
        self.add(error.under(*place) for error in errors)
        return None

    def as_meant(self, given: Any, options: Sequence[Any]) -> Any:
        """What was typed, as it is meant for a field with these options.

        A lone value will do for a list, nothing for `{}`, and a number is a name where only text fits.

        >>> ErrorCollector().as_meant(Spelled("0700", 700), [tuple[str, ...]])
        ['0700']
        """
        model = subclass_among(options, Spec)
        if given is None:
            return {} if model and NoneType not in options else None
        if isinstance(given, list | tuple):
            items = items_of(options)
            meant = [self.as_meant(item, items) for item in given]
            return meant if isinstance(given, list) else tuple(meant)
        if isinstance(given, Mapping | Spelled | str | int | float | PurePath) and _takes_only_lists(options):
            return [self.as_meant(given, items_of(options))]
        if isinstance(given, Mapping):
            model = self.catalog.parts.get(str(given.get("type")), model) if model else Spec
            others = values_of(options)
            return {key: self.as_meant(given[key], field_options(model, key) or others) for key in given}
        if isinstance(given, Spelled | int | float) and _takes_only_text(options):
            return as_text(given)
        return given.value if isinstance(given, Spelled) else given

    def type_of(self, place: Place, kind: type[Kind], entry: Any) -> type[Kind] | None:
        """The class that an entry names."""
        try:
            chosen = self.catalog.type_in(entry, kind)
        except InvalidConfig as invalid:
            if ("plugins",) not in self.unread or invalid.found[0].key != "type":
                self.add(error.under(*place) for error in invalid.found)
            return None
        with blame(chosen.__name__):
            chosen.model_rebuild()  # Its annotations may name classes further down its file.
        return chosen

    def part(self, place: Place, kind: type[Kind], entry: Any) -> Kind | None:
        """The part that an entry describes, or is."""
        if isinstance(entry, kind):
            return entry
        if not (chosen := self.type_of(place, kind, entry)):
            return None
        return self.read(place, chosen, {k: v for k, v in as_entry(entry).items() if k != "type"})

    def select(self, place: Place, patterns: Iterable[str], families: Families, what: str) -> tuple[str, ...]:
        """The names that match these patterns, each once. A pattern that matches none is refused.

        A family's name stands for all its variants, and `*`, `?` and `[...]` are wildcards.

        >>> families = {"trend": ["trend_50", "trend_200"], "carry": ["carry"]}
        >>> ErrorCollector().select((), ["*_200", "trend"], families, "component")
        ('trend_200', 'trend_50')
        """
        chosen: list[str] = []
        for number, pattern in enumerate(patterns):
            found = self._matching(place, pattern, families)
            chosen += found
            if not found and not any(_may_match(pattern, f) for f, names in families.items() if not names):
                known = chain(families, *families.values())
                self.refuse(place, f"no {what} matches '{pattern}'. {suggest(pattern, known)}", number)
        return tuple(dict.fromkeys(chosen))

    def _matching(self, place: Place, pattern: str, families: Families) -> list[str]:
        """A family's variants, or the one variant so named, or else all that the wildcards match."""
        if pattern in families:
            self._spend(place, len(families[pattern]))
            return list(families[pattern])
        if any(pattern in families.get(family, ()) for family in families_of(pattern)):
            return [pattern]
        self._spend(place, sum(map(len, families.values())))
        found: list[str] = []
        for family, names in families.items():
            found += [name for name in names if fnmatchcase(name, pattern) or fnmatchcase(family, pattern)]
        return found

    def _spend(self, place: Place, matches: int) -> None:
        """Count the work of matching, which grows as patterns times names."""
        self._matches += matches
        if self._matches > MOST_MATCHES:
            self.stop(place, f"patterns times names pass the limit of {MOST_MATCHES:,}. Use fewer.")

    def raise_all(self, *remarks: str) -> None:
        """Raise all the errors as one, if there are any. Those of a file come in the order of their lines."""
        if not self.found:
            return
        lines = list(map(str, self.found))
        if source := self.source:
            # An error in an anchor is met once for each alias, but is mended in one place.
            unique = {(source.mark_of(error), error.problem): error for error in reversed(self.found)}
            lines = [f"{source.path}:{line}: {error}" for ((line, _), _), error in sorted(unique.items())]
        raise EnsembleError("\n".join([*lines, *remarks]))


def families_of(name: str) -> list[str]:
    """The families that could have a variant of this name.

    >>> families_of("long_trend_200")
    ['long', 'long_trend']
    """
    return [name[:end] for end, character in enumerate(name) if character == "_"]


def _may_match(pattern: str, family: str) -> bool:
    """Whether the pattern may mean a variant of a family that was refused, and so has none."""
    start = pattern.replace("?", "*").replace("[", "*").partition("*")[0]
    has_wildcard = start != pattern
    return pattern == family or start.startswith(f"{family}_") or (has_wildcard and family.startswith(start))


def _takes_only_lists(options: Sequence[Any]) -> bool:
    return bool(options) and all(is_list(option) or option is NoneType for option in options)


def _takes_only_text(options: Sequence[Any]) -> bool:
    kinds = set(options)
    for option in options:
        if get_origin(option) is Literal:
            kinds.update(map(type, get_args(option)))
    is_text = str in kinds or subclass_among(kinds, PurePath) is not None
    return is_text and not kinds & {int, float, bool, Any}
