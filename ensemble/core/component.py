"""The expert: several series in, one informative number per bar out."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from pydantic import ValidationError, create_model

from ensemble.core.annotations import items_of, options_of
from ensemble.core.arrays import Floats
from ensemble.core.catalog import Part, is_certified
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.core.past import Past
from ensemble.core.seeds import seeded

EVERY_RELATED = "*"


class Family(dict[str, Any]):
    """What `Trend(length=[50, 200])` gives: `{type: Trend, length: [50, 200]}`, for a study to expand."""


class Component(Part):
    """An expert. Write `compute`, or write `fit` and return a component that has one.

    A field typed `Component`, or `tuple[Component, ...]`, takes other components as inputs; read them with
    `markets.output(...)`. A list in place of a setting gives a `Family`, with a variant for each value.

    >>> class Change(Component):
    ...     length: int = 1
    ...
    ...     def compute(self, markets):
    ...         return markets.traded.close.diff(self.length)
    >>> Change(length=5)
    Change(pinned=False, length=5)
    >>> Change(length=[5, 20])["length"]
    [5, 20]
    """

    directional: ClassVar[bool] = True
    """Whether the output's sign is a call on the market, or only context such as a trend's strength."""
    is_forecast: ClassVar[bool] = False
    """Whether the output is already a forecast from -1 to 1 that means the same in every market. If so, it
    is never centred on its own mean, nor rescaled for a pool."""
    by_class: ClassVar[bool] = False
    """Whether it is one bet on a whole asset class. In a portfolio it is then judged on each class's basket
    apart, so that it may be used in one class, inverted in another and benched in a third."""
    regime_outputs: ClassVar[Mapping[str, float]] = {}
    """The output that stands for each regime, if it names any. The report draws them as bands."""

    pinned: bool = False
    """Believed, never benched and never inverted, for a relationship that you trust over the long term."""

    def __new__(cls, /, *_: Any, **settings: Any) -> Any:
        varied = {key: value for key, value in settings.items() if varies(cls, key, value)}
        if varied and ("market" in varied or not _accepts(cls, settings)):
            return Family({"type": cls, **settings})
        return super().__new__(cls)

    @classmethod
    def from_function(cls, function: Callable[..., Any], name: str) -> type[Self]:
        """The class that computes `function(markets, ...)`, with its other parameters as fields."""
        return cast(type[Self], _function_class(function, name))

    # Typed loosely, so that a subclass may take `Markets` or a `Panel`. `evaluate` checks what it returns.
    def compute(self, markets: Any, /) -> Any:
        """A Series of one value a bar, from that bar and earlier ones. NaN is no opinion; 0 is flat."""
        raise EnsembleError(f"{type(self).__name__} needs a method compute(markets), or fit(past).")

    @classmethod
    def compute_many(cls, variants: Sequence[Self], markets: Markets) -> Floats:
        """A row for each variant. Override it where variants share work, and let `compute` call it."""
        return np.array([variant._checked_output(markets) for variant in variants])

    def fit(self, past: Past) -> "Component":
        """Learn from the past, and return the plain component to use in the next window."""
        return self

    def believed(self, markets: Markets) -> bool:
        """Whether it starts out trusted. Go by what was stated, such as a relation: it gets just one bar."""
        return False

    def describe(self) -> str:
        """What this component is, in a line. For one that `fit` returned, it is recorded in each window."""
        return repr(self)

    def needs_fitting(self) -> bool:
        """Whether it, or any of its inputs, has a `fit` of its own."""
        return type(self).fit is not Component.fit or any(c.needs_fitting() for c in self.sources())

    def sources(self) -> list["Component"]:
        """The components that this one takes as inputs."""
        return [item for value in vars(self).values() for item in _components_in(value)]

    def fitted(self, past: Past) -> "Component":
        """The plain component for one window: its inputs are fitted first, and then it is."""
        if not self.needs_fitting():
            return self
        own = self._with_sources(lambda source: source.fitted(past))._scratch_copy()
        with seeded(past.seed):
            plain = own.fit(past)
        if not isinstance(plain, Component):
            raise EnsembleError(f"fit must return a Component, not {type(plain).__name__}.")
        return plain

    def evaluate(self, markets: Markets) -> pd.Series:
        """`compute`, checked: floats on the markets' index, with no infinities."""
        return pd.Series(self._checked_output(markets), markets.index, copy=False)

    def _checked_output(self, markets: Markets) -> Floats:
        index = markets.index
        if is_certified(type(self)):
            output: Any = self.compute(markets)
        else:
            output = self._scratch_copy().compute(markets.lent())
        if not isinstance(output, pd.Series | np.ndarray) or output.ndim != 1:
            raise EnsembleError(f"compute must return a pandas Series, not {type(output).__name__}.")
        if isinstance(output, pd.Series) and not output.index.equals(index):
            if not (output.index.is_unique and output.index.isin(index).all()):
                raise EnsembleError("compute must return a Series on the dates of markets.index.")
            output = output.reindex(index)
        values = np.array(output.to_numpy(float) if isinstance(output, pd.Series) else output, dtype=float)
        if len(values) != len(index):
            raise EnsembleError(f"compute returned {len(values)} values for {len(index)} bars.")
        values[np.isinf(values)] = np.nan
        return values

    @classmethod
    def evaluate_many(cls, variants: Sequence[Self], markets: Markets) -> Floats:
        """`compute_many` where this very class has one, and otherwise each variant's `evaluate`."""
        # A subclass may have changed `compute`, so an inherited shortcut does not speak for it.
        owner = cls if "compute_many" in vars(cls) else Component
        return np.asarray(owner.compute_many(variants, markets), dtype=float)

    def evaluate_panel(self, panel: Panel) -> Floats:
        """A table: each market's output, worked out on its own bars, as the other markets know it."""
        views = panel.views.values()
        return panel.as_known(view.outputs([self])[0] if len(view) else np.zeros(0) for view in views)

    def _scratch_copy(self) -> Self:
        """A copy for one call. What that notes down in it must not reach a call on earlier bars."""
        own = self.model_copy()
        for state in (vars(own), own.__pydantic_private__ or {}):
            state.update({k: copy(v) for k, v in state.items() if isinstance(v, list | dict | set)})
        return own

    def _with_sources(self, change: Callable[["Component"], "Component"]) -> Self:
        def within(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return tuple(map(within, value))
            return change(value) if isinstance(value, Component) else value

        changed = {name: within(value) for name, value in vars(self).items() if _components_in(value)}
        return self.model_copy(update=changed)


class _Function(Component):
    function: ClassVar[Callable[..., Any]]
    keywords: ClassVar[tuple[str, ...]]

    def compute(self, markets: Markets) -> Any:
        try:
            return type(self).function(markets, **{key: getattr(self, key) for key in self.keywords})
        except AttributeError as error:
            if error.obj is markets:
                error.args = (f"{error}. The traded market's prices are in markets.traded.close.",)
            raise


@cache
def _function_class(function: Callable[..., Any], name: str) -> type[Component]:
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if not named:
        raise ValueError(f"{name} must take the markets, as in `def {name}(markets):`.")
    fields: dict[str, Any] = {each.name: _field_for(each) for each in named[1:]}
    reserved = {"type", "function", "keywords", *vars(Component), *vars(Part), "settings"}
    if taken := [key for key in fields if key in reserved or key.startswith("_")]:
        raise ValueError(f"a component cannot have a setting named '{taken[0]}'. Rename it in {name}.")
    kind: type[_Function] = create_model(
        name,
        __base__=_Function,
        __module__=function.__module__ or "__main__",
        __doc__=function.__doc__,
        **fields,
    )
    kind.__qualname__ = function.__qualname__
    kind.function, kind.keywords = staticmethod(function), tuple(fields)
    return kind


def _field_for(parameter: inspect.Parameter) -> tuple[Any, Any]:
    """Its type and default. One with no annotation takes a single value, so that a list makes variants."""
    default = ... if parameter.default is parameter.empty else parameter.default
    if parameter.annotation is not parameter.empty:
        return parameter.annotation, default
    if parameter.name == "market" or isinstance(default, str):
        return str | None, default
    if isinstance(default, bool):
        return bool, default
    if isinstance(default, int | float):
        return int | float | None, default
    return (bool | int | float | str | None if default is None or default is ... else Any), default


def named_markets(component: Component) -> set[str]:
    """The markets that a component and its inputs name in their `market` field."""
    own = getattr(component, "market", None)
    names = {own} if isinstance(own, str) else set()
    return names.union(*map(named_markets, component.sources()))


def varies(kind: type[Component], key: str, given: Any) -> bool:
    """Whether a setting asks for variants: it is `market: "*"`, or one list deeper than its field takes."""
    if isinstance(given, str):
        return key == "market" and given == EVERY_RELATED and key in kind.model_fields
    depth = 0
    while isinstance(given, list | tuple | range) or (isinstance(given, np.ndarray) and given.ndim):
        depth, given = depth + 1, next(iter(given), None)
    return depth > 0 and key in kind.model_fields and depth > list_depth(kind, key)


@cache
def list_depth(kind: type[Component], key: str) -> float:
    """How many lists deep a field's own value may be."""
    kind.model_rebuild()  # Its annotations may name classes further down its file.
    options, depth = options_of(kind.model_fields[key].annotation), 0
    while not any(option in (Any, np.ndarray) for option in options):
        if not (options := items_of(options)):
            return depth
        depth += 1
    return np.inf


def _accepts(kind: type[Component], settings: Mapping[str, Any]) -> bool:
    """A named tuple or an array may be one value, whatever it looks like."""
    try:
        kind.model_validate(settings)
    except ValidationError:
        return False
    return True


def _components_in(value: object) -> list[Component]:
    items = value if isinstance(value, tuple | list) else [value]
    return [item for item in items if isinstance(item, Component)]
