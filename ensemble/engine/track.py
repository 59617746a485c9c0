"""One market's state as a walk goes on, and the evidence that all markets' tracks pool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from ensemble.core.arrays import Floats, rows_of
from ensemble.core.window import Window
from ensemble.engine.decision_log import DecisionLog
from ensemble.engine.experts import Experts
from ensemble.engine.history import LONGEST_WAIT, History
from ensemble.engine.plan import Plan
from ensemble.hierarchy.block import Fit
from ensemble.hierarchy.pool import Pool, PooledRecord, Stretch


class Track:
    """What has been decided and fitted for one market so far. When the walk is over it becomes a `Walk`."""

    def __init__(self, plan: Plan, history: History, experts: Experts) -> None:
        self.plan, self.history, self.experts = plan, history, experts
        self.log = DecisionLog(plan, history)
        self.fits: dict[str, dict[int, Fit]] = {
            name: {} for name in (*self.plan.blocks, *self.plan.collaborations)
        }
        """For each block and collaboration, by the window's number."""
        self.rows = {name: row for row, name in enumerate(self.plan.blocks)}
        self.record = np.full((len(self.rows), len(history.markets)), np.nan)
        """The blocks' out-of-sample outputs, a row each. A window is entered once it has been judged."""

    @cached_property
    def believed(self) -> set[str]:
        """The components that are pinned or believed. That is stated beforehand, so it needs no prices."""
        markets = self.history.markets.cut(0, 1)
        return {name for name, one in self.plan.components.items() if one.pinned or one.believed(markets)}

    def signs(self, number: int) -> dict[str, int]:
        """How the component supervisor turned each component at this refit: 1, -1, or 0 for benched."""
        decisions = self.log.find(number, "component")
        return decisions.signs if decisions else {}

    def fits_at(self, number: int) -> dict[str, Fit]:
        """Each block's and collaboration's fit at this refit. There are none if it has no bars then."""
        return {name: by_window[number] for name, by_window in self.fits.items() if number in by_window}

    def enter(self, name: str, window: Window, fit: Fit) -> None:
        """Keep a part's fit, without the padding of a window that is not full."""
        fit = self.fits[name][window.number] = replace(fit, test=fit.test[: window.stop - window.start])
        if name in self.rows:
            self.record[self.rows[name], window.start : window.stop] = fit.test


Outputs = tuple[Mapping[str, int], Floats]
"""The row of each name, and the rows."""


class PooledEvidence:
    """Feeds a `PooledRecord` with each market's bars as their returns become known to all markets."""

    def __init__(self, tracks: Sequence[Track], outputs_of: Callable[[Track], Outputs]) -> None:
        self.tracks = tracks
        # A market on its own has no pool, so its outputs need not be put on the common scale.
        self.outputs = list(map(outputs_of, tracks)) if len(tracks) > 1 else []
        names = [rows for rows, _ in self.outputs]
        asset_classes = [track.history.markets.traded.asset_class for track in tracks]
        self.record = PooledRecord(list(dict.fromkeys(chain(*names))), asset_classes)
        self._roles = [rows_of(self.record.rows, own) for own in names]
        self._taken, self._refits = [0] * len(tracks), 0

    def at(self, number: int) -> Sequence[Pool | None]:
        """Each market's pool at this refit; None for a market on its own. Ask in order."""
        if not self.outputs:
            return [None]
        # One refit at a time even when catching up, so that the sums are the same to the last bit.
        for refit in range(self._refits, number + 1):
            stretches = {column: self._stretch(column, refit) for column in range(len(self.tracks))}
            self.record.add({column: new for column, new in stretches.items() if len(new.returns)})
        self._refits = number + 1
        return self.record.pools(np.array([track.history.year for track in self.tracks]))

    def _stretch(self, column: int, refit: int) -> Stretch:
        history, start = self.tracks[column].history, self._taken[column]
        known = history.shared[refit]
        stop = self._taken[column] = max(known - 1 - LONGEST_WAIT, start)
        returns = history.labeller.labels(start, max(known, start), 1)[: stop - start]
        return Stretch(
            self._roles[column], self.outputs[column][1][:, start:stop], returns, history.rows[start:stop]
        )
