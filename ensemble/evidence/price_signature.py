"""Telling whether two files hold the same market, though one is longer or has been adjusted since."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints

SAMPLES = 64
# Vendors round adjusted prices and mend a few, so most moves must agree, and only to a part of their size.
TOLERANCE, AGREEING = 0.05, 0.8


@dataclass(frozen=True)
class PriceSignature:
    """An even sample of a market's moves. A dividend only rescales them, and a roll leaves them alone."""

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
    known = close.dropna()
    return known.index.to_numpy("datetime64[us]").astype(np.int64)[1:], np.diff(known.to_numpy(np.float64))
