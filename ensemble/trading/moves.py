"""A market's moves as arrays: between closes, between fills, and the labels made of them.

A move is a fraction in percent mode, and a difference in points mode. Every value is known at its bar's
close, apart from `Fills.earned` and the labels, which look ahead on purpose.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble.core.arrays import Flags, Floats, forward_fill, shift
from ensemble.core.markets import Market, PriceMode
from ensemble.core.risk import trailing_volatility

Fill = Literal["auto", "next_open", "next_close", "same_close"]
FILL_WORDS: dict[Fill, str] = {
    "auto": "the next open",
    "next_open": "the next open",
    "next_close": "the next close",
    "same_close": "the same close",
}
# One crash should not outweigh a year of ordinary bars.
LIMIT = 4.0
ADJUSTED = 0.001
"""An adjusted close this near the quoted one differs only by the vendor's rounding."""


def column(market: Market, name: str) -> Floats:
    """A writable copy of one column of prices; all NaN where the market has no such column."""
    if name not in market:
        return np.full(len(market.index), np.nan)
    return market.array(name).copy()


def change(before: Floats, after: Floats, prices: PriceMode) -> Floats:
    """The move between two prices, as a fraction or in points."""
    return after - before if prices == "points" else after / before - 1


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
        at_open = market.fills_at_open(fill)
        price = market.array("close")
        if at_open.any():
            price = np.where(at_open, market.array("open"), price)
        return cls(price, int(fill != "same_close"), market.prices, at_open)

    def earned(self, horizon: int) -> Floats:
        """The move from each decision's fill to the fill `horizon` bars later."""
        entry = shift(self.price, -self.wait)
        return change(entry, shift(entry, -horizon), self.prices)


def close_changes(market: Market) -> Floats:
    """Each close against the last one known, as a fraction or in points."""
    close = market.array("close")
    return change(shift(forward_fill(close)), close, market.prices)


def real_shares(market: Market) -> Floats:
    """On each bar, how many of the shares that were really traded one adjusted share stands for."""
    if market.prices == "points" or "unadjusted_close" not in market:
        return np.broadcast_to(1.0, len(market.index))
    adjustment = forward_fill(market.array("close") / market.array("unadjusted_close"))
    return adjustment if np.isfinite(adjustment).all() else np.nan_to_num(adjustment, copy=False, nan=1.0)


def real_units(market: Market) -> float:
    """How many real shares one adjusted share is, on the last bar. Most files' adjustment ends at 1."""
    multiple = float(real_shares(market)[-1])
    return multiple if abs(multiple - 1) > ADJUSTED else 1.0


def in_usual_moves(fills: Fills, volatility: Floats, horizon: int) -> Floats:
    """The label of each bar: `earned / (volatility * sqrt(horizon))`, capped at `LIMIT` either way."""
    return np.asarray(np.clip(fills.earned(horizon) / (volatility * np.sqrt(horizon)), -LIMIT, LIMIT))


class Labeller:
    """Labels for any stretch of one market's bars, made only from the bars before its end."""

    def __init__(self, market: Market, fill: Fill) -> None:
        self._fills = Fills.of(market, fill)
        self._volatility = trailing_volatility(close_changes(market))

    def labels(self, start: int, stop: int, horizon: int) -> Floats:
        """What a long position decided at each bar of [start, stop) earns over `horizon` bars.

        The unit is the volatility known at the decision. A label whose exit fills at or after `stop` is NaN.
        """
        labels = in_usual_moves(self._fills, self._volatility, horizon)[start:stop]
        labels[max(stop - start - horizon - self._fills.wait, 0) :] = np.nan
        return labels
