"""The `components` section, expanded: lists become variants, and names become inputs.

    trend: {type: Trend, length: [50, 200]}               ->  trend_50, trend_200
    late:  {type: Lagged, component: trend}               ->  late_trend_50, late_trend_200
    mean:  {type: Consensus, components: ["trend_*"]}     ->  mean, with both as its inputs

Each key of an entry gives an *axis* of values, and the entry has a variant for every point of their grid.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from types import NoneType
from typing import Any, NamedTuple

from ensemble.core.annotations import field_options, items_of, subclass_among
from ensemble.core.catalog import as_entry
from ensemble.core.component import Component, list_depth, varies
from ensemble.core.config_errors import Place
from ensemble.core.errors import suggest
from ensemble.core.spec import as_list, plain
from ensemble.study.errors import ErrorCollector, families_of
from ensemble.study.source import as_text, is_name

MOST_COMPONENTS = 20_000
MOST_LEVELS = 12
MOST_ITEMS = 500_000
"""Inputs and list items in all the variants together, counting each use."""

Axis = list[tuple[str, Any]]
"""The values that one field takes, each with its share of the variant's name."""
STAND_IN = Component()
"""Takes the place of an input that was refused, so that the other keys are still checked."""


@dataclass
class Variants:
    """One traded market's components, by family: the name that each was declared under.

    `components` has them all by name, `families` has them by family and then by name, and `family_of` leads
    back. `tried` and `items` are the size of the work, which is limited.

    >>> declared = {"trend": {"type": "Trend", "market": "*", "length": [50, 200]}}
    >>> list(Variants(declared, ["spy", "oil"], ["oil"], ErrorCollector()).components)
    ['trend_oil_50', 'trend_oil_200']
    """

    declared: Mapping[str, Any]
    """The section as it was given."""
    markets: Collection[str]
    """The names that a component's `market` may take."""
    related: Sequence[str]
    """What `market: "*"` stands for."""
    errors: ErrorCollector
    extras: Collection[str] = ()
    """The families that stand under `extra_components`."""

    def __post_init__(self) -> None:
        self.families: dict[str, dict[str, Component]] = {}
        self.components: dict[str, Component] = {}
        self.family_of: dict[str, str] = {}
        self.tried = self.items = 0
        self._first_variants: dict[str, Component] = {}
        self._waiting: list[str] = []
        self._trees: dict[int, _Tree] = {}
        for family in self.declared:
            self._expand(family)

    def section_of(self, family: str) -> str:
        """Where the study file has it."""
        return "extra_components" if family in self.extras else "components"

    def written_out(self, family: str) -> Any:
        """The family's entry as a study file would write it, with every default added."""
        entry = self.declared[family]
        if isinstance(entry, list | tuple):
            return [self._written(f"{family}_{number}", item) for number, item in enumerate(entry, 1)]
        return self._written(family, entry)

    def _written(self, name: str, entry: Any) -> dict[str, Any]:
        """Its keys keep their order, which variants are named by."""
        if isinstance(entry, Component):
            return entry.settings()
        entry, first = as_entry(entry), self._first_variants[name]
        kind, written = type(first), dict.fromkeys(["type", *entry]) | first.settings()
        for key, value in entry.items():
            if takes_inputs(kind, key):
                written[key] = self._written_inputs(value)
            elif varies(kind, key, value):
                written[key] = value if isinstance(value, str) else plain(self._values(kind, key, value))
        return written

    def _written_inputs(self, given: Any) -> Any:
        """Inputs as they were typed: a name stays a name, so that it is expanded again on reading."""
        if isinstance(given, list | tuple):
            return [self._written_inputs(item) for item in given]
        if is_name(given):
            return as_text(given)
        meant = self.errors.as_meant(as_entry(given), [Component, NoneType])
        if isinstance(meant, Mapping) and not isinstance(meant.get("type"), str):
            meant = Component.model_validate(meant, context=self.errors.catalog)
        return plain(meant)

    def _expand(self, family: str) -> None:
        """Make a family's variants, and on the way those of any family that it takes as an input."""
        if family in self.families:
            return
        place, entry = (self.section_of(family), family), self.declared[family]
        self._waiting.append(family)
        if isinstance(entry, list | tuple) and entry:
            variants: dict[str, Component] = {}
            for number, item in enumerate(entry):
                variants |= self._variants((*place, number), f"{family}_{number + 1}", item)
        else:
            variants = self._variants(place, family, entry)
        self._waiting.pop()
        for name, component in variants.items():
            if name in self.components:
                self.errors.refuse(place, f"two components are named '{name}'. Rename one.")
            tree = self._tree(place, component)
            self._check_levels(place, tree.levels)
            self._count(place, 0, tree.size)
        self.families[family] = variants
        self.components |= variants
        self.family_of |= dict.fromkeys(variants, family)

    def _variants(self, place: Place, family: str, entry: Any) -> dict[str, Component]:
        """A component for each point of the entry's grid; none at all if one of them is wrong."""
        if isinstance(entry, Component):
            self._count(place, 1, 0)
            return {family: entry}
        entry = as_entry(entry)
        if isinstance(entry, Mapping) and getattr(entry.get("type"), "__name__", "") == "<lambda>":
            entry = {**entry, "type": Component.from_function(entry["type"], family)}
        if not (kind := self.errors.type_of(place, Component, entry)):
            return {}
        axes = {k: self._axis((*place, k), kind, k, value) for k, value in entry.items() if k != "type"}
        count, items = prod(map(len, axes.values())), sum(map(_most_items, axes.values()))
        self._count(place, count, max(count, 1) * items)
        variants: dict[str, Component] = {}
        is_whole = True
        for point in product(*axes.values()):
            name = "_".join([family, *(label for label, _ in point if label)])
            settings = {key: value for key, (_, value) in zip(axes, point, strict=True)}
            variant = self.errors.read(place, kind, settings)
            if variant is None or any(source is STAND_IN for source in variant.sources()):
                is_whole = False
            elif variants.setdefault(name, variant) is not variant:
                self.errors.refuse(place, f"two of its variants are named '{name}'. Remove a repeated value.")
                break
        if not is_whole or not variants:
            return {}
        self._first_variants[family] = next(iter(variants.values()))
        return variants

    def _axis(self, place: Place, kind: type[Component], key: str, given: Any) -> Axis:
        """The values of one key. A value that is not varied adds nothing to the variant's name."""
        if takes_inputs(kind, key):
            return self._inputs(place, given, together=list_depth(kind, key) > 0)
        is_varied = varies(kind, key, given)
        values = self._values(kind, key, given if is_varied else [given])
        if not values and ("trade",) not in self.errors.unread:
            problem = "there is no related market." if isinstance(given, str) else "the list is empty."
            self.errors.refuse(place, problem)
        for number, value in enumerate(values if key == "market" and key in kind.model_fields else ()):
            self._check_market(place[:-1], value, number)
        if not is_varied:
            return [("", values[0])]
        return [(_label(number, value), value) for number, value in enumerate(values, 1)]

    def _values(self, kind: type[Component], key: str, given: Any) -> list[Any]:
        """The values in a list, as the key's field means them. For `market: "*"`, the related markets."""
        if isinstance(given, str):
            return list(self.related)
        options = field_options(kind, key)
        return [self.errors.as_meant(value, options) for value in given[: MOST_COMPONENTS + 1]]

    def _inputs(self, place: Place, given: Any, together: bool) -> Axis:
        """The components that a key names or spells out: a variant for each, or all `together`."""
        inputs: dict[str, Any] = {}
        for number, item in enumerate(as_list(given), 1):
            if isinstance(item, Mapping) and not self.errors.type_of(place, Component, item):
                item = STAND_IN
            found = self._named(place, as_text(item)) if is_name(item) else {str(number): item}
            inputs |= found or {str(number): STAND_IN}
        if together:
            return [("", None if given is None else tuple(inputs.values()))]
        if not inputs:
            self.errors.refuse(place, "the list is empty.")
        is_family = is_name(given) and list(inputs) != [as_text(given)]
        if is_family or isinstance(given, list | tuple):
            return list(inputs.items())
        return [("", item) for item in inputs.values()]

    def _named(self, place: Place, pattern: str) -> dict[str, Component]:
        """A family or variant may be declared anywhere. A pattern sees only those declared above."""
        if pattern in self._waiting:
            self.errors.refuse(place, f"'{pattern}' is an input to itself. Break the circle.")
            return {}
        self._check_levels(place, len(self._waiting) + 1)
        for family in [pattern] if pattern in self.declared else families_of(pattern):
            if family in self.declared and family not in self._waiting and pattern not in self.components:
                self._expand(family)
        names = self.errors.select(place, [pattern], self.families, "component declared above")
        return {name: self.components[name] for name in names}

    def _count(self, place: Place, components: int, items: int) -> None:
        """Add to the study's size before the work is done, so that a huge grid is refused at once."""
        self.tried, self.items = self.tried + components, self.items + items
        if self.tried > MOST_COMPONENTS:
            problem = f"with its variants, the study is past the limit of {MOST_COMPONENTS:,} components."
            self.errors.stop(place, f"{problem} List fewer values or markets.")
        if self.items > MOST_ITEMS:
            problem = f"the variants are past the limit of {MOST_ITEMS:,} inputs and list items."
            self.errors.stop(place, problem)

    def _check_levels(self, place: Place, levels: int) -> None:
        if levels > MOST_LEVELS:
            self.errors.stop(place, f"its inputs are stacked past the limit of {MOST_LEVELS} levels.")

    def _check_market(self, place: Place, market: Any, number: int = 0) -> None:
        if isinstance(market, str) and self.markets and market not in self.markets:
            problem = f"unknown market '{market}'. {suggest(market, self.markets)}"
            self.errors.refuse((*place, "market"), problem, number)

    def _tree(self, place: Place, component: Component) -> "_Tree":
        """Measure a component and check its markets. An input that is shared is visited once."""
        if id(component) not in self._trees:
            self._check_market(place, getattr(component, "market", None))
            below = [self._tree(place, source) for source in component.sources()]
            levels = 1 + max((tree.levels for tree in below), default=0)
            self._trees[id(component)] = _Tree(component, levels, sum(1 + tree.size for tree in below))
        return self._trees[id(component)]


class _Tree(NamedTuple):
    """How deep a component's inputs go, and how many there are, counting each use."""

    root: Component
    levels: int
    size: int


def _label(number: int, value: Any) -> str:
    """A value's share of a variant's name, the same for 10 and 10.0."""
    if isinstance(value, Mapping | list | tuple):
        return str(number)
    return str(plain(value)).removesuffix(".0" if isinstance(value, float) else "")


def _most_items(axis: Axis) -> int:
    """How many items the largest of these values holds."""
    return max((_items_in(value) for _, value in axis), default=0)


def _items_in(value: Any) -> int:
    if isinstance(value, Mapping):
        value = list(value.values())
    return len(value) + sum(map(_items_in, value)) if isinstance(value, list | tuple) else 0


@cache
def takes_inputs(kind: type[Component], key: str) -> bool:
    """Whether a field holds other components."""
    options = field_options(kind, key)
    return subclass_among([*options, *items_of(options)], Component) is not None
