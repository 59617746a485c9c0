"""Each finished refit, kept whole in the cache, so that an update works only on the one still open."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from xxhash import xxh3_128

from ensemble.core.catalog import is_certified
from ensemble.engine.class_blocks import ClassEvidence
from ensemble.engine.collaborating import Collaborating
from ensemble.engine.evidence import SharedEvidence
from ensemble.engine.knowledge import Knowledge
from ensemble.engine.models import Models
from ensemble.engine.packing import packed_entries, packed_fits, unpacked_entries, unpacked_fits
from ensemble.engine.track import Track
from ensemble.runtime.cache import Cache
from ensemble.runtime.tasks import Task
from ensemble.trading.execution import Execution

POOL = ""
"""The name under which the pool's own log is kept beside the tracks'."""


class Checkpoints:
    """A refit's key covers the last one's and all that is new since, so it stands for the whole past.

    A market counts from its first bar on, so one that joins later leaves the earlier keys as they were.

    A supervisor or a vote of the user's may read any market, which no key covers. A study with one is judged
    afresh in every run, and only its fits come from the cache. So is a walk that no update will go on from.
    """

    def __init__(self, knowledge: Knowledge, collaborating: Collaborating, cache: Cache | None) -> None:
        self._tracks = {track.name: track for track in knowledge.tracks}
        self._logs = {POOL: knowledge.pooled.log} | {track.name: track.log for track in knowledge.tracks}
        self._experts = knowledge.experts
        self._history = knowledge.pooled.history
        self._collaborating = collaborating
        self._classes = knowledge.classes
        self._evidence: list[SharedEvidence | ClassEvidence] = [knowledge.evidence, collaborating.evidence]
        self._evidence.append(knowledge.classes)
        self._cache = cache
        plan = knowledge.pooled.plan
        self._is_universe = plan.is_universe
        judges = (*plan.supervisors.values(), *plan.collaborations.values())
        are_built_in = all(is_certified(type(judge)) for judge in judges)
        self._keys = list(self._chained_keys(cache)) if cache and are_built_in and plan.is_assessed else []
        self._kept = 0
        self._resumed_from: bytes | None = None

    def restore(self) -> int:
        """Put back the refits that the cache holds, from the first on, and say how many that was."""
        while self._kept < len(self._keys) and (kept := self._stored()):
            for name, entries in unpacked_entries(kept["decisions"]).items():
                for entry in entries:
                    self._logs[name].enter(self._kept, entry)
            deciding = self._deciding(self._kept)
            for part, columns in kept["fits"].items():
                for track, fit in zip(deciding, unpacked_fits(columns), strict=True):
                    self._collaborating.enter(track, part, track.windows[self._kept], fit)
            self._kept += 1
        self._resume_evidence()
        return self._kept

    def models(self) -> Models:
        """The pooled blocks' models."""
        return Models(self._cache, self._opening_keys)

    def keep_evidence(self) -> None:
        """Keep the supervisors' running sums, once they have reached the last refit."""
        key = self._evidence_key(len(self._history.schedule) - 1)
        if self._cache and key and key != self._resumed_from:
            self._cache.put(key, [evidence.saved() for evidence in self._evidence])

    def keep(self, finished: int) -> None:
        """Keep those of the first `finished` refits that the cache does not hold yet."""
        parts = self._collaborating.outputs.rows
        for number, key in enumerate(self._keys[self._kept : finished], self._kept):
            started = [track for track in self._tracks.values() if track.edges[number + 1]]
            logs = [POOL, *(track.name for track in started)]
            decisions = packed_entries({name: self._logs[name].windows[number] for name in logs})
            deciding = self._deciding(number)
            fits = {
                part: packed_fits([track.fits[part][number] for track in deciding])
                for part in parts
                if deciding
            }
            assert self._cache
            self._cache.put(key, {"decisions": decisions, "fits": fits})
        self._kept = finished

    def _deciding(self, number: int) -> list[Track]:
        return [track for track in self._tracks.values() if number in track.windows]

    def _resume_evidence(self) -> None:
        """Without the sums, they are added up again from the first refit."""
        last = min(self._kept, len(self._history.schedule) - 1)
        # On a refit's first day, the one before has them.
        for key in map(self._evidence_key, (last, last - 1)):
            if self._cache and key and (saved := self._cache.get(key)):
                for evidence, sums in zip(self._evidence, saved, strict=True):
                    evidence.resume(sums)
                self._resumed_from = key
                return

    def _evidence_key(self, number: int) -> bytes | None:
        """The sums have a place for every expert and, unless in a universe, for every market, however new."""
        if not self._cache or number not in self._opening_keys:
            return None
        markets = {} if self._is_universe else self._history.panel.markets
        classes = {name: market.asset_class for name, market in markets.items()}
        layout = (classes, list(self._experts.rows), self._classes.names)
        return self._cache.key(Task("", SharedEvidence, (self._opening_keys[number], layout)))

    @cached_property
    def _opening_keys(self) -> dict[int, bytes]:
        """For each refit but the first, a key for all that was known as it began, which new bars leave be."""
        schedule = self._history.schedule
        keys = {}
        for number, before in enumerate(self._keys[: len(schedule) - 1], 1):
            shared = schedule.shared[number]
            known = np.append(shared[shared > 0], schedule.complete[number])
            keys[number] = before + known.tobytes()
        return keys

    def _stored(self) -> Any:
        return self._cache and self._cache.get(self._keys[self._kept])

    def _chained_keys(self, cache: Cache) -> Iterator[bytes]:
        """A key for each refit; none from where anything in the study could change unseen."""
        history = self._history
        edges = [0, *history.schedule.starts[1:].tolist(), len(history.panel)]
        new_bars = self._new_bars(edges)
        key: bytes | None = b"first"
        for number in range(len(history.schedule)):
            joined = [track for track in self._tracks.values() if _first_refit(track) == number]
            new = next(new_bars), self._new_windows(number)
            if not (key := cache.key(Task("", Checkpoints, (key, tuple(map(_settings, joined)), new)))):
                return
            yield key

    def _new_bars(self, edges: list[int]) -> Iterator[list[Any]]:
        """What each refit learns of the rows from its edge to the next.

        Other markets reach it only through the experts' outputs. Those of a deferred expert follow from the
        bars, and from who may see which.
        """
        history = self._history
        panel = history.panel
        by_cell = [*self._experts.computed.values, panel.cell_rows, panel.by_cell(panel.seen), *history.costs]
        spans = [slice(start, stop) for start, stop in pairwise(edges)]
        digests = [xxh3_128() for _ in spans]
        for column, (name, market) in enumerate(panel.markets.items()):
            terms = repr((name, market.prices, market.asset_class, list(market.bars))).encode()
            own = panel.cells_of(column)
            by_bar = np.column_stack([market.bars.to_numpy(), *(values[own] for values in by_cell)])
            by_date = np.column_stack([panel.known[:, column], panel.is_member[:, column]])
            bars = pairwise(panel.rows[name].searchsorted(edges).tolist())
            for digest, dates, (first, stop) in zip(digests, spans, bars, strict=True):
                if stop:
                    digest.update(terms + by_bar[first:stop].tobytes() + by_date[dates].tobytes())
        for digest, dates in zip(digests, spans, strict=True):
            yield [panel.dates[dates].as_unit("us").asi8, digest.digest()]

    def _new_windows(self, number: int) -> list[Any]:
        schedule = self._history.schedule
        shared = schedule.shared[number]
        new: list[Any] = [schedule.complete[number], shared[shared > 0]]
        for track in self._tracks.values():
            if window := track.windows.get(number):
                fits = [
                    track.fits[name][number] for name in track.plan.fitted_components if name in track.fits
                ]
                new += [track.name, window, [(fit.training, fit.failure) for fit in fits]]
        return new


def _first_refit(track: Track) -> int:
    """The one by whose end the track has had a bar."""
    return next((number for number, edge in enumerate(track.edges[1:]) if edge), -1)


def _settings(track: Track) -> tuple[Any, ...]:
    """All that one track's refits rest on, apart from its bars."""
    plan = track.plan
    traded = track.markets.traded
    # The account reaches a refit only through its fill and its costs, which are among the bars.
    hierarchy = replace(plan, execution=Execution(fill=plan.execution.fill))
    terms = (traded.name, traded.prices, traded.asset_class, list(traded.bars))
    return hierarchy, track.markets.bars_per_year, terms, sorted(track.believed)
