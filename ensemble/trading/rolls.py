"""A future's rolls as the account meets them, read from the `ROLL_FIELDS` of its bars.

The continuous series changes month at the close at which a roll is ordered. The account does so when the
order fills, and until then it holds the old one. So it earns what the series does, plus the change in the
spread between the two months. That is exactly what the real contracts earn.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats, shift
from ensemble.core.markets import ROLL_GRACE, Market
from ensemble.core.text import show_contract
from ensemble.data.bar_size import naive_times
from ensemble.trading.moves import Fills, column

PRIOR_YEARS = 0.25
"""Before any roll has been seen, one is expected in so long."""
PRICE_DECIMALS = 9
"""Rounding to this hides what adding a spread to a price leaves over."""


class ComingRoll(NamedTuple):
    """The next roll, as planned. Either part is None where it is not known yet."""

    contract: str | None
    date: str | None
    """It is to be ordered at the close of this day, or of the next with a bar."""


@dataclass(frozen=True, eq=False)
class Rolls:
    """One market's. Every array has a value for each of its bars, known at its close."""

    market: Market

    @cached_property
    def contracts(self) -> np.ndarray:
        """The month that each bar's order is for, as `2024-03`."""
        numbers, places = np.unique(column(self.market, "held_month"), return_inverse=True)
        return np.array([show_contract(number) for number in numbers], object)[places]

    @cached_property
    def is_ordered(self) -> Flags:
        """The bars at whose close a roll is ordered."""
        months = column(self.market, "held_month")
        return np.asarray(np.diff(months, prepend=months[:1]) != 0)

    @cached_property
    def close(self) -> Floats:
        """The real close of that month."""
        return column(self.market, "unadjusted_close")

    @cached_property
    def left_close(self) -> Floats:
        """The real close of the month before it, for a few bars from the roll. NaN otherwise."""
        return np.round(self.close + column(self.market, "roll_spread"), PRICE_DECIMALS)

    @property
    def gaps(self) -> Floats:
        """What makes a level of the continuous series a price of that month."""
        return self.close - column(self.market, "close")

    @property
    def is_overdue(self) -> Flags:
        """Where a roll has waited all it may, with no month to go into. Nothing is held then."""
        is_due = (self._days >= column(self.market, "roll_day")).astype(float)
        return np.asarray(np.all([shift(is_due, bars, 0.0) for bars in range(ROLL_GRACE + 1)], axis=0))

    @property
    def per_year(self) -> Floats:
        """How often it has rolled so far."""
        years = (self._days - self._days[:1]) / 365.25
        return np.asarray((1 + np.cumsum(self.is_ordered)) / (PRIOR_YEARS + years))

    @property
    def _days(self) -> Floats:
        return np.asarray(naive_times(self.market.index).astype("M8[D]").astype(float))

    def prices(self, contract: str) -> tuple[Floats, Floats]:
        """One month's real opens and closes, while it is held and for a few bars after. NaN otherwise."""
        spread = column(self.market, "roll_spread_open")
        # A roll's own bar opens in the month that it leaves.
        opens = column(self.market, "open") + shift(self.gaps, 1, self.gaps[0])
        opens = np.where(self.is_ordered, opens - spread, opens)
        is_held = self.contracts == contract
        is_left = np.cumsum(self.is_ordered) == np.cumsum(self.is_ordered)[is_held].max(initial=-2) + 1
        real_opens = np.round(np.select([is_held, is_left], [opens, opens + spread], np.nan), PRICE_DECIMALS)
        return real_opens, np.select([is_held, is_left], [self.close, self.left_close], np.nan)

    def last_close(self, contract: str) -> float | None:
        """The same on the last bar."""
        close = float(self.prices(contract)[1][-1])
        return None if np.isnan(close) else close

    def coming(self, bar: int = -1) -> ComingRoll:
        """As it was planned on that bar."""
        month, day = (column(self.market, field)[bar] for field in ("next_month", "roll_day"))
        return ComingRoll(show_contract(month), None if np.isnan(day) else str(np.datetime64(int(day), "D")))

    def fill_prices(self, fills: Fills) -> tuple[Floats, Floats]:
        """Each bar's real price for a fill that opens a holding, and for one that closes it."""
        opening = fills.price + shift(self.gaps, fills.wait)
        fills_a_roll = shift(self.is_ordered.astype(float), fills.wait) == 1
        closing = opening + np.where(fills_a_roll, np.nan_to_num(self._spread_at(fills)), 0.0)
        return np.round(opening, PRICE_DECIMALS), np.round(closing, PRICE_DECIMALS)

    def _spread_at(self, fills: Fills) -> Floats:
        at_open = column(self.market, "roll_spread_open")
        return np.where(fills.at_open & ~np.isnan(at_open), at_open, column(self.market, "roll_spread"))

    def spread_gains(self, fills: Fills, is_blocked: Flags) -> Floats:
        """In points, what a contract earns on each bar beyond the series, while its roll waits to fill."""
        at_close = column(self.market, "roll_spread")
        at_fill = self._spread_at(fills)
        gains = np.zeros(len(at_close))
        for ordered in np.flatnonzero(self.is_ordered):
            spread = at_close[ordered]
            is_filled = not fills.wait and not is_blocked[ordered]
            bar = ordered + 1
            while not is_filled and bar < len(gains) and not self.is_ordered[bar]:
                is_filled = not is_blocked[bar]
                later = at_fill[bar] if is_filled else at_close[bar]
                if not np.isnan(later):
                    gains[bar] = later - spread
                    spread = later
                bar += 1
        return gains


def rolls_of(market: Market) -> Rolls | None:
    """None for a market whose delivery months are not known."""
    return Rolls(market) if market.has_months else None
