"""Each finished refit, kept whole in the cache, so that an update works only on the one still open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ensemble.core.catalog import is_certified
from ensemble.engine.decision_log import DecisionLog, Decisions
from ensemble.engine.history import Schedule
from ensemble.engine.track import Track
from ensemble.runtime.cache import Cache
from ensemble.runtime.tasks import Task
from ensemble.trading.execution import Execution


class Checkpoints:
    """A refit's key covers the last one's and all that is new since, so it stands for the whole past.

    A supervisor or a vote of the user's may read any market, which no key covers. A study with one is judged
    afresh in every run, and only its fits come from the cache. So is a walk that no update will go on from.
    """

    def __init__(
        self, tracks: Sequence[Track], pool_log: DecisionLog, schedule: Schedule, cache: Cache | None
    ) -> None:
        self.tracks, self.cache, self.schedule = tracks, cache, schedule
        self.logs = [pool_log, *(track.log for track in tracks)]
        plan = tracks[0].plan
        judges = (*plan.supervisors.values(), *plan.collaborations.values())
        are_built_in = all(is_certified(type(judge)) for judge in judges)
        self._keys = list(self._chained_keys(cache)) if cache and are_built_in and plan.is_assessed else []
        self._kept = 0

    def restore(self) -> int:
        """Put back the refits that the cache holds, from the first on, and say how many that was."""
        while self._kept < len(self._keys) and (kept := self._stored()):
            for log, entries in zip(self.logs, kept["decisions"], strict=True):
                for entry in entries:
                    log.enter(self._kept, Decisions(*entry))
            for track, fits in zip(self.tracks, kept["fits"], strict=True):
                for name, fit in fits.items():
                    track.enter(name, track.history.windows[self._kept], fit)
            self._kept += 1
        return self._kept

    def keep(self, finished: int) -> None:
        """Keep those of the first `finished` refits that the cache does not hold yet."""
        for number, key in enumerate(self._keys[self._kept : finished], self._kept):
            decisions = [list(map(Decisions.plain, log.windows[number])) for log in self.logs]
            fits = [track.fits_at(number) for track in self.tracks]
            assert self.cache
            self.cache.put(key, {"decisions": decisions, "fits": fits})
        self._kept = finished

    def _stored(self) -> Any:
        return self.cache and self.cache.get(self._keys[self._kept])

    def _chained_keys(self, cache: Cache) -> Iterator[bytes]:
        """A key for each refit; none if anything in the study could change unseen."""
        key = cache.key(Task("", Checkpoints, tuple(map(_settings, self.tracks))))
        series = list(map(_series, self.tracks))
        for number in range(len(self.schedule)):
            new = [_new_in(track, number, arrays) for track, arrays in zip(self.tracks, series, strict=True)]
            if not (key := key and cache.key(Task("", Checkpoints, (key, *new)))):
                return
            yield key


def _settings(track: Track) -> tuple[Any, ...]:
    """All that one market's refits rest on, apart from its bars."""
    plan, markets = track.plan, track.history.markets
    traded = markets.traded
    # The account reaches a refit only through its fill and its costs, which are among the series.
    hierarchy = replace(plan, execution=Execution(fill=plan.execution.fill))
    terms = (traded.name, traded.prices, traded.asset_class, list(traded.bars))
    return hierarchy, markets.bars_per_year, terms, sorted(track.believed)


def _series(track: Track) -> list[Any]:
    """The same by bar. Other markets reach a refit only through the experts' record."""
    markets = track.history.markets
    stamps = pd.DatetimeIndex(markets.index).as_unit("us").asi8
    return [stamps, *track.history.costs, markets.traded.bars.to_numpy()]


def _new_in(track: Track, number: int, series: Sequence[Any]) -> tuple[Any, ...]:
    """What one market adds to a refit's key."""
    history, experts = track.history, track.experts
    bars = slice(history.edges[number] if number else 0, history.edges[number + 1])
    fitted = [
        (fits[number].training, fits[number].failure) for fits in experts.fits.values() if number in fits
    ]
    own = [values[bars] for values in series]
    return history.windows.get(number), history.shared[number], own, experts.record[:, bars], fitted
