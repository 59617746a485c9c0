"""All traded markets side by side, for experts that compare a market with the others."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints

if TYPE_CHECKING:
    from ensemble.core.markets import Market

Shared = TypeVar("Shared")


@dataclass(frozen=True, eq=False)
class Universe:
    """The traded markets on one calendar: the union of their dates.

    Markets are in the order of their names, so that the order in which a study lists them never matters.
    Work on the whole universe is done once, however many markets ask for it: see `shared`.
    """

    markets: Mapping[str, "Market"]
    """Each traded market, on its own calendar."""
    dates: pd.Index
    known: Ints
    """(dates, markets): the number of each market's latest bar that the others may use on that date.
    It is -1 before the first, and once the last has gone stale."""
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> list[str]:
        """The markets, in the order of every table's columns."""
        return list(self.markets)

    def table(self, measure: Callable[["Market"], pd.Series | Floats]) -> Floats:
        """(dates, markets): `measure` of each market's own bars, as the others know it on each date."""
        table = np.full(self.known.shape, np.nan)
        for column, market in enumerate(self.markets.values()):
            if len(market.index):
                values = np.append(np.asarray(measure(market), dtype=float), np.nan)
                table[:, column] = values[self.known[:, column]]
        return table

    def shared(self, key: Hashable, work: Callable[["Universe"], Shared]) -> Shared:
        """`work(self)`, remembered under `key` for the other markets and components that need it."""
        if key not in self._shared:
            self._shared[key] = work(self)
        return cast(Shared, self._shared[key])

    def cut(self, start: int, stop: int) -> "Universe":
        """With only the dates from `start` up to, but not including, `stop`, and the bars known on them."""
        if start == 0 and stop >= len(self.dates):
            return self
        known = self.known[start:stop]
        stops = known.max(axis=0, initial=-1) + 1
        starts = np.where(known >= 0, known, stops).min(axis=0, initial=np.iinfo(known.dtype).max)
        bounds = zip(self.markets.items(), starts.tolist(), stops.tolist(), strict=True)
        markets = {name: market.cut(first, last) for (name, market), first, last in bounds}
        return Universe(markets, self.dates[start:stop], np.where(known >= 0, known - starts, -1))

    def __reduce__(self) -> tuple[type["Universe"], tuple[object, ...]]:
        return Universe, (self.markets, self.dates, self.known)


@dataclass(frozen=True, eq=False)
class UniverseView:
    """The universe as one traded market sees it."""

    universe: Universe
    rows: Ints
    """For each of the market's bars, the last date of the universe that had closed before its order fills;
    -1 if none."""

    def cut(self, start: int, stop: int) -> "UniverseView":
        """The view from the market's bars `start` to `stop`, in which later dates are absent."""
        rows = self.rows[start:stop]
        if start == 0 and len(rows) == len(self.rows):
            return self
        first = max(int(rows[0]), 0) if start and len(rows) else 0
        last = int(rows.max(initial=-1))
        shifted = np.where(rows >= 0, rows - first, -1)
        return _LazyView(lambda: self.universe.cut(first, last + 1), shifted)

    def __reduce__(self) -> tuple[type["UniverseView"], tuple[object, ...]]:
        return UniverseView, (self.universe, self.rows)


class _LazyView(UniverseView):
    """A view whose universe is cut only if somebody looks at it, as most parts never do."""

    _make: Callable[[], Universe]

    def __init__(self, make: Callable[[], Universe], rows: Ints) -> None:
        vars(self).update(_make=make, rows=rows)

    @cached_property
    def universe(self) -> Universe:
        return self._make()


class NotSent(BaseException):
    """A task asked for a market that it was sent without, or with no name for the universe.

    It is no `Exception`, so that it passes through a component's own error handling.
    """

    def __init__(self, market: str | None = None) -> None:
        self.market = market


@dataclass(frozen=True, eq=False)
class WithheldView:
    """Stands in for the view in a task that has not asked for it."""

    @property
    def universe(self) -> Universe:
        """Asks for the view to be sent."""
        raise NotSent

    @property
    def rows(self) -> Ints:
        """Asks for the view to be sent."""
        raise NotSent

    def cut(self, start: int, stop: int) -> "WithheldView":
        """Itself: there is nothing to cut."""
        return self
