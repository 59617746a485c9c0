"""What a component sees: every market's bars, on the traded market's calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.universe import UniverseView

if TYPE_CHECKING:
    from ensemble.core.component import Component

Relation = Literal["positive", "negative", "unknown"]
PriceMode = Literal["percent", "points"]
PRICE_COLUMNS = ("open", "high", "low", "close")
COLUMNS = (*PRICE_COLUMNS, "volume")
"""Any other column of a market's bars is a field, and is never treated as a price."""


@dataclass(frozen=True, eq=False)
class Market:
    """One market's bars. They are NaN before its first bar, and wherever its last one has gone stale."""

    name: str
    bars: pd.DataFrame
    relation: Relation = "unknown"
    prices: PriceMode = "percent"
    late: bool = False
    """Whether a `delay` says that its bar is not yet known when other markets close."""
    asset_class: str | None = None
    """Markets that share one are peers."""

    def __getitem__(self, column: str) -> pd.Series:
        if column not in self.bars:
            raise EnsembleError(
                f"it needs the '{column}' column, but '{self.name}' has only {', '.join(self.bars.columns)}. "
                "Use a file that has it, or a measure that needs only closes."
            )
        return self.bars[column]

    def __contains__(self, column: str) -> bool:
        return column in self.bars

    def cut(self, start: int, stop: int) -> "Market":
        """With only the bars from `start` up to, but not including, `stop`."""
        return replace(self, bars=self.bars.iloc[start:stop])

    @property
    def index(self) -> pd.Index:
        return self.bars.index

    @property
    def open(self) -> pd.Series:
        return self["open"]

    @property
    def high(self) -> pd.Series:
        return self["high"]

    @property
    def low(self) -> pd.Series:
        return self["low"]

    @property
    def close(self) -> pd.Series:
        return self["close"]

    @property
    def volume(self) -> pd.Series:
        return self["volume"]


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
        return self.by_name[self.trade]

    @property
    def index(self) -> pd.Index:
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
            raise EnsembleError(f"unknown market '{name}'. {suggest(name, self.by_name)}")
        return self.by_name[name]

    def sign(self, name: str | None) -> int:
        """-1 for a market that is believed to lead the traded one negatively, otherwise 1."""
        return -1 if self[name].relation == "negative" else 1

    def cut(self, start: int, stop: int) -> "Markets":
        """The same markets with only the bars from `start` up to, but not including, `stop`."""
        cut = {name: market.cut(start, stop) for name, market in self.by_name.items()}
        return replace(self, by_name=cut, view=self.view and self.view.cut(start, stop))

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
