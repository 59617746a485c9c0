"""Evidence from beyond one run: the other tries, which markets they were on, and the permuted markets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.evidence.selection import DeflatedSharpe

SAMPLES = 64
TOLERANCE, AGREEING = 0.05, 0.8
"""Vendors round adjusted prices and mend a few, so most moves must agree, and only to a part of each."""


@dataclass(frozen=True)
class Tries:
    """The distinct variants that were run into one output folder, or beside it on the same traded prices."""

    number: int
    """This variant's place among them, from 1."""
    sharpes: tuple[float, ...]
    """Each one's annual Sharpe ratio on detrended net returns, the folder's own first, in the order tried."""
    deflated: DeflatedSharpe
    elsewhere: int = 0
    """How many of them are in other folders."""
    reveals: int = 0
    """How often they have looked into a holdout: each `--reveal`, and each that ran over it unsealed."""

    @property
    def count(self) -> int:
        """How many there are, however alike."""
        return len(self.sharpes)


@dataclass(frozen=True, repr=False)
class Permutation:
    """The whole study, rerun on markets whose bars were shuffled.

    >>> Permutation(sharpe=0.8, null=(0.1, -0.3, 0.9), last="2024-12-31").p_value
    0.5
    """

    sharpe: float
    """The real study's annual Sharpe ratio on detrended net returns."""
    null: tuple[float, ...]
    """The same on each permuted market."""
    last: str
    """The last bar that the test saw."""

    def __repr__(self) -> str:
        return (
            f"Detrended Sharpe ratio {self.sharpe:z.2f} to {self.last}: "
            f"{self.as_good} of {self.runs} permuted markets did as well (p = {self.p_value:.3f})."
        )

    @property
    def runs(self) -> int:
        """How many permuted markets there were."""
        return len(self.null)

    @property
    def as_good(self) -> int:
        """How many permuted runs did at least as well. Staying flat saves costs, but beats none of them."""
        return sum(sharpe >= self.sharpe or self.sharpe == 0 for sharpe in self.null)

    @property
    def p_value(self) -> float:
        """The chance of doing as well with nothing to predict, counting the real run among the runs."""
        return (1 + self.as_good) / (1 + self.runs)


@dataclass(frozen=True)
class PriceSignature:
    """Tells whether two files hold the same market, though one is longer or has been adjusted since.

    It is an even sample of the market's moves. A dividend only rescales them, and a roll leaves them alone.

    >>> close = pd.Series([10.0, 11, 13, 12], pd.date_range("2024-01-01", periods=4))
    >>> signature = PriceSignature.of(close)
    >>> signature.fits(0.98 * close - 5), signature.fits(1 / close)
    (True, False)
    """

    stamps: tuple[int, ...]
    moves: tuple[float, ...]

    @classmethod
    def of(cls, close: pd.Series) -> Self:
        """The signature of these closes."""
        stamps, moves = _moves(close)
        moved = np.flatnonzero(moves)
        rows = moved[:: max(len(moved) // SAMPLES, 1)]
        return cls(tuple(stamps[rows].tolist()), tuple(moves[rows].tolist()))

    def fits(self, close: pd.Series) -> bool:
        """Whether these closes made the sampled moves, up to one scale, on the dates that both cover."""
        stamps, moves = _moves(close)
        if not self.stamps or not len(stamps):
            return not self.stamps and not moves.any()
        sampled, then = np.array(self.stamps), np.array(self.moves)
        shared = (stamps[0] <= sampled) & (sampled <= stamps[-1])
        if not shared.any():
            return False
        now, then = moves[stamps.searchsorted(sampled[shared])], then[shared]
        scale = np.median(now / then)
        agree = np.abs(now - scale * then) <= TOLERANCE * np.maximum(np.abs(now), np.median(np.abs(now)))
        return bool(scale > 0 and agree.mean() >= AGREEING)


def _moves(close: pd.Series) -> tuple[Ints, Floats]:
    prices = close.to_numpy(np.float64)
    is_known = ~np.isnan(prices)
    return close.index.to_numpy("datetime64[us]").view(np.int64)[is_known][1:], np.diff(prices[is_known])
