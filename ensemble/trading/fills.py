"""When an order fills, and at what price."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble.core.arrays import Flags, Floats
from ensemble.core.markets import Market, PriceMode

Fill = Literal["auto", "next_open", "next_close", "same_close"]
FILL_WORDS: dict[Fill, str] = {
    "auto": "the next open",
    "next_open": "the next open",
    "next_close": "the next close",
    "same_close": "the same close",
}


def column(market: Market, name: str) -> Floats:
    """A writable copy of one column of prices; all NaN where the market has no such column."""
    if name not in market:
        return np.full(len(market.index), np.nan)
    return market[name].to_numpy(dtype=np.float64, copy=True)


def change(before: Floats, after: Floats, prices: PriceMode) -> Floats:
    """The move between two prices, as a fraction or in points."""
    return after - before if prices == "points" else after / before - 1


def shift(values: Floats, bars: int = 1, first: float = np.nan) -> Floats:
    """Each bar gets the value from `bars` earlier, or from later if that is negative.

    >>> shift(np.array([1.0, 2.0, 3.0]), 1, first=0.0).tolist()
    [0.0, 1.0, 2.0]
    """
    moved, kept = np.full(len(values), first), max(len(values) - abs(bars), 0)
    if bars >= 0:
        moved[bars:] = values[:kept]
    else:
        moved[:kept] = values[-bars:]
    return moved


def forward_fill(values: Floats) -> Floats:
    """Blanks take the last known value.

    >>> forward_fill(np.array([np.nan, 1.0, np.nan])).tolist()
    [nan, 1.0, 1.0]
    """
    known = np.where(np.isnan(values), 0, np.arange(len(values)))
    return values[np.maximum.accumulate(known)]


@dataclass(frozen=True, eq=False)
class Fills:
    """An order decided at the close of bar `t` fills at `price[t + wait]`."""

    price: Floats
    """For each bar: its open where orders can fill there, and else its close."""
    wait: int
    """Bars from the decision to the fill: 0 with `same_close`, and else 1."""
    prices: PriceMode
    at_open: Flags
    """Whether each bar's price is its open, and not its close."""

    @classmethod
    def of(cls, market: Market, fill: Fill) -> "Fills":
        """For all the market's bars."""
        opens = market.opens_for(fill)
        at_open = ~np.isnan(opens)
        price = np.where(at_open, opens, column(market, "close"))
        return cls(price, int(fill != "same_close"), market.prices, at_open)

    def earned(self, horizon: int) -> Floats:
        """The move from each decision's fill to the fill `horizon` bars later."""
        entry = shift(self.price, -self.wait)
        return change(entry, shift(entry, -horizon), self.prices)
