"""The `prices` table: each market's bars, as the last rows were decided on them.

A save adds only the bars that are new. Where a market's earlier bars have changed, as by a dividend or a
roll, all of them are added again, and a flag on the first says that they take the place of those before.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd

from ensemble.data.bar_size import naive_times
from ensemble.store.folder import Drafts
from ensemble.store.packing import Piece, packed, unpacked
from ensemble.store.parts import Parts, append

MOST_REPLACED = 0.25
"""Once replaced bars are this share of those that count, the table is written afresh."""


def read_bars(table: Parts, market: str | None = None) -> dict[str, pd.DataFrame]:
    """Each market's bars, or only this one's."""
    pieces: dict[str, list[Piece]] = defaultdict(list)
    for rows in table.pieces(market=market):
        for piece in unpacked(rows, ("utc", "replaces")):
            if piece.flags["replaces"]:  # Each such row starts the market afresh, so only the last counts.
                pieces[piece.market] = [piece._replace(dates=piece.dates[-1:], values=piece.values[-1:])]
            else:
                pieces[piece.market].append(piece)
    return {name: _joined(pieces.pop(name)) for name in list(pieces)}


def draft_bars(
    drafts: Drafts, bars: Mapping[str, pd.DataFrame], saved: Mapping[str, pd.DataFrame], parts: Sequence[str]
) -> list[str]:
    """Draft the table of these `bars`, and give its parts. The `parts` so far hold the `saved` bars."""
    bars = {name: own for name, own in bars.items() if len(own)}
    kept = {}
    if parts and saved.keys() <= bars.keys():
        kept = {name: len(own) for name, own in saved.items() if _carries_on(bars[name], own)}
        replaced = Parts([drafts.path_of(name) for name in parts]).row_count - sum(kept.values())
        if replaced > MOST_REPLACED * sum(map(len, bars.values())):
            kept = {}
    slots = max((own.shape[1] for own in bars.values()), default=0)
    return append(drafts, "prices", parts if kept else [], packed(_pieces(bars, kept), slots))


def _carries_on(bars: pd.DataFrame, saved: pd.DataFrame) -> bool:
    """Whether the bars start with the saved ones, to the last bit."""
    dates, saved_dates = cast(pd.DatetimeIndex, bars.index), cast(pd.DatetimeIndex, saved.index)
    if (dates.tz is None) != (saved_dates.tz is None) or bars.columns.tolist() != saved.columns.tolist():
        return False
    if not np.array_equal(naive_times(dates)[: len(saved)], naive_times(saved_dates)):
        return False
    values = bars.to_numpy(float)[: len(saved)]
    return np.array_equal(values.view(np.int64), saved.to_numpy(float).view(np.int64))


def _pieces(bars: Mapping[str, pd.DataFrame], kept: Mapping[str, int]) -> Iterator[Piece]:
    """Each market's bars after the first `kept`. Those with and without a time zone share one column."""
    for market, own in bars.items():
        first, dates = kept.get(market, 0), cast(pd.DatetimeIndex, own.index)
        if first == len(own):
            continue
        naive = dates[first:].tz_localize(None) if dates.tz else dates[first:]
        names, values = own.columns.tolist(), own.to_numpy(float)[first:]
        flags = {"utc": dates.tz is not None, "replaces": False}
        if kept and not first:
            yield Piece(market, naive[:1], names, values[:1], flags | {"replaces": True})
            naive, values = naive[1:], values[1:]
        if len(naive):
            yield Piece(market, naive, names, values, flags)


def _joined(pieces: Sequence[Piece]) -> pd.DataFrame:
    dates = np.concatenate([naive_times(piece.dates) for piece in pieces])
    index = pd.DatetimeIndex(dates, tz="UTC" if pieces[0].flags["utc"] else None, name="date")
    values = np.concatenate([piece.values.T for piece in pieces], axis=1)
    return pd.DataFrame(values.T, index, pieces[0].names, copy=False)
