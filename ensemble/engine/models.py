"""The pooled models of the open refit and their inputs, cached so that an update only applies them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ensemble.engine.decision_log import Entry
from ensemble.engine.packing import packed_entries, unpacked_entries
from ensemble.hierarchy.block import Fit
from ensemble.runtime.cache import Cache
from ensemble.runtime.tasks import Task


@dataclass(frozen=True)
class Models:
    """A model's key is made without gathering its training rows, which would take as long as a small fit."""

    cache: Cache | None
    opening_keys: Mapping[int, bytes]
    """By refit, a key for all that was known as it began."""

    def key(self, number: int, *choices: Any) -> bytes | None:
        """That of the model which is trained at this refit, with these settings and inputs."""
        if not self.cache or number not in self.opening_keys:
            return None
        return self.cache.key(Task("", Models, (self.opening_keys[number], *choices)))

    def keep(self, key: bytes | None, fit: Fit) -> None:
        """Keep a fit without its outputs on later rows, if it has a `predictor` to give those."""
        if self.cache and key and fit.predictor:
            self.cache.put(key, replace(fit, test=fit.test[:0]))

    def kept(self, key: bytes | None) -> Fit | None:
        """The fit that was kept under this key, if any."""
        return self.cache.get(key) if self.cache and key else None

    def keep_choice(self, key: bytes | None, entry: Entry) -> None:
        """Keep the knowledge supervisor's decisions on a model's inputs."""
        if self.cache and key:
            self.cache.put(key, packed_entries({"": [entry]}))

    def kept_choice(self, key: bytes | None) -> Entry | None:
        """Those that were kept under this key, if any."""
        packed = self.cache.get(key) if self.cache and key else None
        return unpacked_entries(packed)[""][0] if packed else None
