"""Each finished refit, kept whole in the cache, so that an update works only on the one still open."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ensemble.engine.decision_log import DecisionLog, Decisions
from ensemble.engine.history import Schedule
from ensemble.engine.track import Track
from ensemble.runtime.cache import Cache
from ensemble.runtime.tasks import Task


class Checkpoints:
    """A refit's key covers the last one's and all that is new since, so it stands for the whole past."""

    def __init__(
        self, tracks: Sequence[Track], pool_log: DecisionLog, schedule: Schedule, cache: Cache | None
    ) -> None:
        self.tracks, self.cache, self.schedule = tracks, cache, schedule
        self.logs = [pool_log, *(track.log for track in tracks)]
        self._keys = list(self._chained_keys(cache)) if cache else []

    def restore(self) -> int:
        """Put back the refits that the cache holds, from the first on, and say how many that was."""
        for number, key in enumerate(self._keys):
            if not self.cache or not (kept := self.cache.get(key)):
                return number
            for log, entries in zip(self.logs, kept["decisions"], strict=True):
                for entry in entries:
                    log.enter(number, Decisions(*entry))
            for track, fits in zip(self.tracks, kept["fits"], strict=True):
                for name, fit in fits.items():
                    track.enter(name, track.history.windows[number], fit)
        return len(self._keys)

    def keep(self, first: int) -> None:
        """Once the walk is over, keep the refits from this one on."""
        for number, key in list(enumerate(self._keys))[first:]:
            decisions = [list(map(list, log.windows[number])) for log in self.logs]
            fits = [
                {name: by_window[number] for name, by_window in track.fits.items() if number in by_window}
                for track in self.tracks
            ]
            assert self.cache
            self.cache.put(key, {"decisions": decisions, "fits": fits})

    def _chained_keys(self, cache: Cache) -> Iterator[bytes]:
        traded = {track.history.name for track in self.tracks}
        settings, series = [], []
        for track in self.tracks:
            # A supervisor of the user's may read any market. The other traded ones are covered in their turn.
            markets = track.history.markets
            watched = [markets[name] for name in markets.in_use()]
            if track is self.tracks[0]:
                watched += [markets[name] for name in markets.by_name if name not in traded]
            terms = [(one.name, one.relation, one.prices, one.asset_class, list(one.bars)) for one in watched]
            settings.append((track.plan, markets.bars_per_year, terms))
            stamps = pd.DatetimeIndex(markets.index).as_unit("us").asi8
            series.append([stamps, *track.history.costs, *(one.bars.to_numpy() for one in watched)])
        key = cache.key(Task("", Checkpoints, tuple(settings)))
        for number in range(len(self.schedule)):
            new = [_new_in(track, number, arrays) for track, arrays in zip(self.tracks, series, strict=True)]
            if not (key := key and cache.key(Task("", Checkpoints, (key, *new)))):
                return
            yield key


def _new_in(track: Track, number: int, series: Sequence[Any]) -> tuple[Any, ...]:
    history, experts = track.history, track.experts
    bars = slice(history.edges[number] if number else 0, history.edges[number + 1])
    fitted = [
        (fits[number].training, fits[number].failure) for fits in experts.fits.values() if number in fits
    ]
    own = [values[bars] for values in series]
    return history.windows.get(number), history.shared[number], own, experts.record[:, bars], fitted
