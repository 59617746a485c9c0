"""Feeding the supervisors' evidence from all markets, refit by refit, as its returns become known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.asset_classes import class_name
from ensemble.engine.outputs import Cells
from ensemble.engine.track import Track, UniverseTrack
from ensemble.hierarchy.bets import Bets
from ensemble.hierarchy.pool import Pool, PooledRecord

Reader = Callable[[Cells], Floats]
"""Gives (series, cells): the outputs of the components or blocks that are being judged."""
DATES_AT_ONCE = 32
"""Of a universe, whose outputs on all of a refit's dates would take gigabytes."""


class SharedEvidence:
    """What is known of some series beyond a track's own rows. Ask for the refits in order.

    In a portfolio that is each market's `Pool`, and in a universe the series' `Bets`. One market has neither.
    """

    def __init__(self, tracks: Sequence[Track], names: Sequence[str], outputs_at: Reader) -> None:
        self._tracks = tracks
        self._history = tracks[0].history
        self._outputs_at = outputs_at
        markets = () if isinstance(tracks[0], UniverseTrack) else self._history.panel.markets.values()
        self._record = PooledRecord(names, [class_name(market.asset_class) for market in markets])
        self._bets = Bets.none(names)
        self._taken = np.zeros(len(tracks), int)
        """How many of each track's cells have been taken in."""
        self._refits = 0

    def at(self, number: int) -> tuple[Sequence[Pool | None], Bets | None]:
        """Each track's pool at this refit, and the bets."""
        track = self._tracks[0]
        # One refit at a time even when catching up, so that the sums are the same to the last bit.
        new_refits = range(self._refits, number + 1)
        self._refits = number + 1
        if isinstance(track, UniverseTrack):
            for refit in new_refits:
                self._add_bets(track, refit)
            return [None], self._bets.last(track.memory)
        if len(self._tracks) == 1:
            return [None], None
        for refit in new_refits:
            self._add_to_pool(refit)
        return self._record.pools(np.array([track.year for track in self._tracks])), None

    def saved(self) -> list[Any]:
        """What it has taken in so far, as plain data."""
        bets = self._bets
        return [self._refits, self._taken, self._record.sums, [bets.gains, bets.costs, bets.squares]]

    def resume(self, saved: list[Any]) -> None:
        """Go on from where `saved` was called, on the same markets and series."""
        self._refits, self._taken, sums, bets = saved
        for running, values in zip(self._record.sums, sums, strict=True):
            running[:] = values
        self._bets = Bets(self._bets.rows, *bets)

    def _add_to_pool(self, refit: int) -> None:
        finished = self._history.finished_bars(refit, horizon=1)
        cells = self._take(finished)
        if len(cells):
            returns = cells.take(self._history.labels(1))
            self._record.add(self._outputs_at(cells), returns, cells.columns, cells.rows)

    def _add_bets(self, track: UniverseTrack, refit: int) -> None:
        history = self._history
        finished = history.finished_dates(refit, horizon=1)
        first = history.finished_dates(refit - 1, horizon=1) if refit else 0
        for date in range(first, finished, DATES_AT_ONCE):
            cells = self._take(track.cells.rows.searchsorted([min(date + DATES_AT_ONCE, finished)]))
            if not len(cells):
                continue
            before = Cells(np.maximum(cells.numbers - 1, 0), history.panel)
            follows_on = (before.columns == cells.columns) & (before.rows == cells.rows - 1)
            self._bets = self._bets.extended(
                outputs=self._outputs_at(cells),
                earlier=self._outputs_at(before),
                returns=cells.take(history.labels(1)),
                trading=np.where(follows_on, cells.take(history.costs.paced), np.nan),
                dates=cells.rows,
            )

    def _take(self, finished: Sequence[int] | np.ndarray) -> Cells:
        """The cells that are new, of each track's first so many."""
        stops = np.maximum(finished, self._taken)
        spans = zip(self._tracks, self._taken, stops, strict=True)
        numbers = np.concatenate([track.cells.numbers[start:stop] for track, start, stop in spans])
        self._taken = stops
        return Cells(numbers, self._history.panel)
