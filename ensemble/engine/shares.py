"""Each track's share of a pooled fit: its own outputs, and the inputs that it uses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats, Ints
from ensemble.engine.track import Track
from ensemble.hierarchy.block import Fit


@dataclass(frozen=True, eq=False)
class SharedDetails(Mapping[str, Any]):
    """A pooled fit's details, with weights only for the inputs that one track uses, to line up with its own.

    >>> dict(SharedDetails({"rows": 90, "weights": [[0.1], [0.2]]}, is_used=[False, True]))
    {'rows': 90, 'weights': [[0.2]]}
    """

    whole: Mapping[str, Any]
    is_used: Sequence[bool]

    def __getitem__(self, key: str) -> Any:
        value = self.whole[key]
        by_input = ("line",) if "pca" in self.whole.get("chosen", ()) else ("line", "weights", "rbm_weights")
        if key in by_input and len(value) == len(self.is_used):
            return list(compress(value, self.is_used))
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    def __len__(self) -> int:
        return len(self.whole)


@dataclass(frozen=True, eq=False)
class PooledFit:
    """A fit on all markets' rows, with what it takes to share it out."""

    fit: Fit
    inputs: Sequence[str]
    kept: Ints
    """The cells of its in-sample outputs."""
    notes: Sequence[str]

    def shares(
        self, number: int, tracks: Sequence[Track], tests: Sequence[Floats], signs: Floats, is_first: bool
    ) -> Iterator[Fit]:
        """Those of these tracks at one refit, given each one's outputs then and its row of `signs`.

        Unless that `is_first` of the refits that the fit serves, the bars before it were out of sample.
        """
        kept = [track.kept(track.windows[number]) for track in tracks]
        samples = (
            self._in_sample(number, tracks, kept) if is_first else [(_blank(bars),) * 2 for bars in kept]
        )
        rows = zip(tests, samples, signs.tolist(), (~np.isnan(signs)).tolist(), strict=True)
        for test, (training, validation), own_signs, is_used in rows:
            inputs = dict(compress(zip(self.inputs, own_signs, strict=True), is_used))
            if self.fit.failure or not inputs:
                failure = self.fit.failure or "none of its inputs is valid in this market"
                blank = _blank(len(training))
                yield Fit(np.full_like(test, np.nan), blank, blank, inputs, failure=failure)
            else:
                yield Fit(test, training, validation, inputs, SharedDetails(self._details, is_used))

    @cached_property
    def _details(self) -> Mapping[str, Any]:
        details = self.fit.details
        if details and self.notes:
            return {**details, "notes": [*details.get("notes", ()), *self.notes]}
        return details

    def _in_sample(
        self, number: int, tracks: Sequence[Track], kept: list[int]
    ) -> list[tuple[Floats, Floats]]:
        """Each track's training and validation outputs, on so many cells before its window."""
        if not any(kept):
            return [(_blank(0), _blank(0))] * len(tracks)
        by_cell = np.full((2, tracks[0].history.panel.first_cell[-1]), np.nan, np.float32)
        by_cell[:, self.kept] = self.fit.training, self.fit.validation
        samples = []
        for track, bars in zip(tracks, kept, strict=True):
            start = track.windows[number].start
            training, validation = track.cells.take(by_cell, start - bars, start).copy()
            samples.append((training, validation))
        return samples


@cache
def _blank(bars: int) -> Floats:
    """No output on so many bars. All fits share it."""
    return np.broadcast_to(np.float32(np.nan), bars)
