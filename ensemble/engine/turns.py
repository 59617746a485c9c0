"""Which way round each track takes each input of a pooled block."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ensemble.core.arrays import Flags, Floats, rows_of
from ensemble.engine.track import Track
from ensemble.hierarchy.decisions import SIGN_OF_STATUS


class Turns:
    """The component supervisor's verdicts, as tables of (tracks, components). Ask once a refit is judged."""

    def __init__(self, tracks: Sequence[Track], rows: Mapping[str, int]) -> None:
        self._tracks = tracks
        self._rows = rows
        self._verdicts = lru_cache(maxsize=8)(self._table)

    def signs(self, number: int, chosen: Mapping[str, int]) -> Floats:
        """(tracks, chosen): -1 where either supervisor inverts an input, NaN where the track benches it."""
        own = self._verdicts(number)[:, rows_of(self._rows, chosen)]
        return np.asarray(np.minimum(own, np.array(list(chosen.values()), np.float32), order="C"))

    def are_believed(self, names: Iterable[str], signs: Floats) -> Flags:
        """For each input, whether most of the tracks that use it take it the way round that was believed."""
        believers = (self._believed[:, rows_of(self._rows, names)] & (signs > 0)).sum(axis=0)
        users = (~np.isnan(signs)).sum(axis=0)
        return np.asarray(2 * believers > users)

    @cached_property
    def _believed(self) -> Flags:
        return np.array([[name in track.believed for name in self._rows] for track in self._tracks], bool)

    def _table(self, number: int) -> Floats:
        signs = np.zeros((len(self._tracks), len(self._rows)), np.float32)
        for own, track in zip(signs, self._tracks, strict=True):
            if entry := track.log.find(number, "component"):
                own[rows_of(self._rows, entry.decisions.names)] = SIGN_OF_STATUS[entry.decisions.statuses]
        return np.where(signs == 0, np.nan, signs)
