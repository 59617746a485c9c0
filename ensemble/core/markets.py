"""What a component sees: every market's bars, on the traded market's calendar."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.universe import NotSent, UniverseView, WithheldView

if TYPE_CHECKING:
    from ensemble.core.component import Component

Relation = Literal["positive", "negative", "unknown"]
PriceMode = Literal["percent", "points"]
PRICE_COLUMNS = ("open", "high", "low", "close")
COLUMNS = (*PRICE_COLUMNS, "volume")
"""Any other column of a market's bars is a field, and is never treated as a price."""
SAME_PRICE = 1e-6
"""Prices this close, relative to their size, differ only by a vendor's rounding."""
SLIGHT_GAP = 0.2
"""A gap of this share of a day's usual move is minutes of trading. A share's night is about half of it."""


@dataclass(frozen=True, eq=False)
class Market:
    """One market's bars. They are NaN before its first bar, and wherever its last one has gone stale."""

    name: str
    bars: pd.DataFrame
    relation: Relation = "unknown"
    prices: PriceMode = "percent"
    late: bool = False
    """Whether its bar is, or may be, still unknown when other traded markets fill their orders."""
    asset_class: str | None = None
    """Markets that share one are peers."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """The fields that were kept out of `bars` because their timing is unknown, each with what to do."""

    def __getitem__(self, column: str) -> pd.Series:
        if column in self.withheld:
            raise EnsembleError(self.withheld[column])
        if column not in self.bars and (lowered := str(column).lower()) in self.bars:
            raise EnsembleError(f"columns are named in lower case. Write '{lowered}' for '{column}'.")
        if column not in self.bars:
            raise EnsembleError(
                f"it needs the '{column}' column, but '{self.name}' has only {', '.join(self.bars.columns)}. "
                "Use a file that has it, or a measure that needs only closes."
            )
        return self.bars[column]

    def __contains__(self, column: str) -> bool:
        return column in self.bars or column in self.withheld

    def cut(self, start: int, stop: int) -> "Market":
        """With only the bars from `start` up to, but not including, `stop`."""
        return replace(self, bars=self.bars.iloc[start:stop])

    @property
    def slight_gaps(self) -> pd.Series:
        """Whether each open is so near the previous close that only minutes can lie between them."""
        usual_move = self.close.diff().abs().rolling(60, min_periods=1).mean()
        days = self._days_between.rolling(5, min_periods=1).min()
        daily_move = usual_move / days.clip(lower=1) ** 0.5
        return (self.open - self.close.shift()).abs() <= SLIGHT_GAP * daily_move

    @cached_property
    def real_opens(self) -> Floats:
        """The opens that an order can fill at: NaN where there is none, or it repeats the previous close.

        Where many opens are repeats, one that differs slightly is no better. Within a session, though, the
        next trade is often at the last price, so there a repeat is real unless nearly all recent ones are.
        """
        if "open" not in self:
            return np.full(len(self.index), np.nan)
        repeats = (self.open - self.close.shift()).abs() <= SAME_PRICE * self.open.abs()
        share = repeats.iloc[1:].rolling(20).mean().reindex(self.index)
        in_session = self._days_between < 0.5
        copied = np.where(in_session, repeats & ~(share < 0.9), repeats | (self.slight_gaps & (share > 0.3)))
        return np.where(copied, np.nan, self.open)

    @property
    def _days_between(self) -> pd.Series:
        return pd.Series(pd.DatetimeIndex(self.index), self.index).diff() / pd.Timedelta(days=1)

    def opens_for(self, fill: str) -> Floats:
        """The opens that orders fill at under this `execution.fill`, and NaN where they fill at a close."""
        if fill == "auto":
            return self.real_opens
        if fill == "next_open" and "open" in self:
            return self.open.to_numpy(float)
        return np.full(len(self.index), np.nan)

    @property
    def index(self) -> pd.Index:
        """The dates of its bars."""
        return self.bars.index

    @property
    def open(self) -> pd.Series:
        """Each bar's first price."""
        return self["open"]

    @property
    def high(self) -> pd.Series:
        """Each bar's highest price."""
        return self["high"]

    @property
    def low(self) -> pd.Series:
        """Each bar's lowest price."""
        return self["low"]

    @property
    def close(self) -> pd.Series:
        """Each bar's last price."""
        return self["close"]

    @property
    def volume(self) -> pd.Series:
        """The amount traded in each bar."""
        return self["volume"]


class LazyMarkets(Mapping[str, Market]):
    """Markets by name, each made when it is first asked for."""

    def __init__(self, names: Collection[str], make: Callable[[str], Market]) -> None:
        self._names, self._make = names, make
        self.made: dict[str, Market] = {}

    def __getitem__(self, name: str) -> Market:
        if name not in self.made:
            self.made[name] = self._make(name)
        return self.made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type[dict[str, Market]], tuple[object, ...]]:
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False)
class _SentMarkets:
    """The markets that a task was sent, and the names of all that it may ask for.

    It reads like a mapping but is not one, since whatever hashes a mapping asks for all its values.
    """

    names: tuple[str, ...]
    made: dict[str, Market]
    keys, values, items, get = Mapping.keys, Mapping.values, Mapping.items, Mapping.get

    def __getitem__(self, name: str) -> Market:
        if name not in self.made:
            raise NotSent(name) if name in self.names else KeyError(name)
        return self.made[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class Markets:
    """The traded market and its related ones, all on one index."""

    by_name: Mapping[str, Market]
    trade: str
    bars_per_year: float = 252.0
    view: UniverseView | None = None
    """In a portfolio, all the traded markets side by side."""
    _outputs: dict[int, tuple["Component", Floats]] = field(default_factory=dict, init=False, repr=False)

    @property
    def traded(self) -> Market:
        """The market that orders are for."""
        return self.by_name[self.trade]

    @property
    def index(self) -> pd.Index:
        """The dates that all the markets share here."""
        return self.traded.index

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __getitem__(self, name: str | None) -> Market:
        """The named market; the traded one for None."""
        if name is None:
            return self.traded
        if name not in self.by_name:
            is_column = str(name).lower() in COLUMNS
            remedy = f"Write markets.traded.{name.lower()}." if is_column else suggest(name, self.by_name)
            raise EnsembleError(f"unknown market '{name}'. {remedy}")
        return self.by_name[name]

    def sign(self, name: str | None) -> int:
        """-1 for a market that is believed to lead the traded one negatively, otherwise 1."""
        return -1 if self[name].relation == "negative" else 1

    def cut(self, start: int, stop: int) -> "Markets":
        """The same markets with only the bars from `start` up to, but not including, `stop`."""
        cut = LazyMarkets(self.by_name, lambda name: self.by_name[name].cut(start, stop))
        return replace(self, by_name=cut, view=self.view and self.view.cut(start, stop))

    def in_use(self) -> list[str]:
        """The traded market, and the others that have been asked for so far."""
        made = getattr(self.by_name, "made", self.by_name)
        return [name for name in self.by_name if name in made or name == self.trade]

    def only(self, needs: Collection[str | None]) -> "Markets":
        """A copy that is small to send and to hash, with just the traded market and those named.

        None among the names stands for the view. Asking the copy for anything else raises `NotSent`.
        """
        sent = {name: self.by_name[name] for name in self.by_name if name in needs or name == self.trade}
        withheld = self.view is not None and None not in needs
        view = cast(UniverseView, WithheldView()) if withheld else self.view
        return replace(
            self, by_name=cast(Mapping[str, Market], _SentMarkets(tuple(self.by_name), sent)), view=view
        )

    def lent(self) -> "Markets":
        """The same markets, in frames that the borrower may change without anyone else seeing it."""
        lent = self.cut(0, len(self))
        object.__setattr__(lent, "_outputs", self._outputs)
        return lent

    def output(self, component: "Component") -> pd.Series:
        """Another component's output on these bars, computed once however many build on it."""
        return pd.Series(self.outputs([component])[0], self.index, copy=False)

    def outputs(self, components: Sequence["Component"]) -> Floats:
        """The same for many components, as a row each."""
        wanted: dict[type[Component], dict[int, Component]] = {}
        for component in components:
            if id(component) not in self._outputs:
                wanted.setdefault(type(component), {})[id(component)] = component
        for kind, variants in wanted.items():
            rows = kind.evaluate_many(list(variants.values()), self)
            self._outputs.update(
                {key: (c, row) for (key, c), row in zip(variants.items(), rows, strict=True)}
            )
        return np.array([self._outputs[id(c)][1] for c in components]).reshape(len(components), len(self))

    def __reduce__(self) -> tuple[type["Markets"], tuple[object, ...]]:
        # Remembered outputs are keyed by identity, which means nothing in another process.
        return Markets, (self.by_name, self.trade, self.bars_per_year, self.view)


def named_markets(component: "Component") -> set[str]:
    """The markets that a component and its inputs name in their `market` field."""
    own = getattr(component, "market", None)
    names = {own} if isinstance(own, str) else set()
    return names.union(*map(named_markets, component.sources()))
