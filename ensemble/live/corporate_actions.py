"""What has become of a share since the last published row, by the file's own columns.

A split changes the number of shares held, and a dividend does not. Both rescale adjusted prices, and so does
a change of unit, so the size of a rescaling tells nothing. The `split` and `dividend` columns do. What they
leave unexplained is settled by the real holding, or no order is given.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, forward_fill
from ensemble.data.bar_size import naive_times
from ensemble.trading.lots import LOT_DECIMALS

ORDINARY_DIVIDEND = 1.04
"""A rescaling within this factor needs no explanation. The smallest usual split, 21 for 20, is beyond it."""
ROUNDING = 1.01
"""Two ratios of printed prices that are within this factor are the same."""
LARGEST_PAYOUT = 3.0
"""No payout or roll divides prices by more."""
HUNDREDFOLD = 50.0
"""A rescaling beyond this is as likely to be between pence and pounds as a split."""
COMPARED_MOVES = 250


@dataclass(frozen=True)
class Rescaling:
    """One market's prices today against the saved ones, as multiples of the shares held.

    >>> Rescaling(unexplained=2.0).shares(expected=100, held=200)
    2.0
    >>> Rescaling(unexplained=1.25).shares(expected=100, held=100)
    1.0
    """

    split: float = 1.0
    """New shares for one old, as the file states it."""
    unexplained: float = 1.0
    """What prices were divided by beyond the stated splits and dividends; 1 if that is ordinary."""

    def is_beyond(self, factor: float) -> bool:
        """Whether the unexplained part is more than this factor, up or down."""
        return _is_beyond(self.unexplained, factor)

    def is_split_by(self, expected: float, held: float) -> bool:
        """Whether the real holding shows the unexplained part to be a split."""
        if expected * held <= 0:
            return False
        change = held / (expected * self.split)
        return abs(math.log(change / self.unexplained)) < abs(math.log(change))

    def shares(self, expected: float, held: float) -> float:
        """New shares for one old, given that `held` are there in place of the `expected`."""
        if not self.is_split_by(expected, held):
            return self.split
        by_prices = self.split * self.unexplained
        by_holding = held / expected
        return by_prices if _is_beyond(by_holding / by_prices, ROUNDING) else by_holding


def share_rescaling(saved: pd.DataFrame, today: pd.DataFrame) -> Rescaling:
    """Compare a share's `saved` bars with `today`'s, which have the same dates and then any new ones.

    One share of the last saved bar, with all payouts reinvested, is now this many:

        quoted close then / that bar's adjusted close today * adjusted close now / quoted close now

    The file explains any number from its splits alone to its splits with its dividends reinvested.
    """
    old = naive_times(today.index).searchsorted(naive_times(saved.index)[-3:])
    first_new = old[-1] + 1
    quoted_then = quoted_closes(saved)[-len(old) :]
    quoted_now = quoted_closes(today)
    adjusted = today["close"].to_numpy()
    implied = float(quoted_then[-1] / adjusted[old[-1]] * adjusted[-1] / quoted_now[-1])

    split = reinvested = 1.0
    if "split" in today:
        split = math.prod(_as_declared(ratio) for ratio in today["split"].to_numpy()[first_new:] if ratio > 0)
    if "dividend" in today:
        reinvested = float(np.nanprod(1 + today["dividend"].to_numpy()[first_new:] / quoted_now[first_new:]))
    explained = min(max(implied, split), split * max(reinvested, 1.0))
    if _is_beyond(implied / explained, ORDINARY_DIVIDEND):
        return Rescaling(split, implied / explained)

    if "unadjusted_close" in saved and "unadjusted_close" in today:
        # No dividend moves old quoted prices, however small it is. The median passes over a corrected bar.
        requoted = float(np.nanmedian(quoted_then / quoted_now[old]))
        if _is_beyond(requoted, ROUNDING) and _is_beyond(requoted / split, ROUNDING):
            return Rescaling(split, requoted / split)
    return Rescaling(split)


def contract_rescaling(saved: pd.DataFrame, today: pd.DataFrame) -> Rescaling:
    """The same for a contract, which is never split. A roll shifts its level, so its moves are compared."""
    old = naive_times(today.index).searchsorted(naive_times(saved.index)[-COMPARED_MOVES:])
    moves_then = np.abs(np.diff(saved["close"].to_numpy()[-COMPARED_MOVES:]))
    moves_now = np.abs(np.diff(today["close"].to_numpy()[old]))
    has_moved = (moves_then > 0) & (moves_now > 0)
    ratio = float(np.median(moves_then[has_moved] / moves_now[has_moved])) if has_moved.any() else 1.0
    return Rescaling(unexplained=ratio) if _is_beyond(ratio, LARGEST_PAYOUT) else Rescaling()


def quoted_closes(bars: pd.DataFrame) -> Floats:
    """The closes that were really paid. They are the closes themselves, unless the file has both."""
    if "unadjusted_close" not in bars:
        return bars["close"].to_numpy(float)
    quoted = bars["unadjusted_close"].to_numpy(float)
    is_quoted = quoted > 0
    if is_quoted.all():
        return quoted
    close = bars["close"].to_numpy(float)
    adjustment = np.nan_to_num(forward_fill(np.where(is_quoted, quoted, np.nan) / close), nan=1.0)
    return np.where(is_quoted, quoted, close * adjustment)


def whole_lots_of(units: float, lot: float) -> float:
    """The whole lots in an amount, toward zero: a broker pays out the fraction that a split leaves.

    >>> whole_lots_of(2949.8, lot=1), whole_lots_of(-1713.8, lot=1), whole_lots_of(0.3, lot=0.1)
    (2949.0, -1713.0, 0.3)
    """
    lots = math.trunc(round(units / lot, 6))
    return float(round(lots * lot, LOT_DECIMALS))


def _as_declared(ratio: float) -> float:
    """A split is declared in whole numbers, and printed to a few digits: 0.3333 is one for three."""
    if ratio < 1:
        return 1 / _as_declared(1 / ratio)
    return float(Fraction(ratio).limit_denominator(1000))


def _is_beyond(ratio: float, factor: float) -> bool:
    return not 1 / factor <= ratio <= factor
