"""The pooled models that serve the open refit, kept in the cache so that an update only applies them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.hierarchy.block import Fit
from ensemble.runtime.cache import Cache
from ensemble.runtime.tasks import Task

BATCH = 1024
"""Rows that a pooled model is asked about at a time."""


@dataclass(frozen=True, eq=False)
class Upcoming:
    """The rows that a fit decides on, date by date. Blocks with the same inputs share them."""

    inputs: Floats
    _digests: dict[int, bytes] = field(default_factory=dict)

    def digest(self, rows: int) -> bytes:
        """A hash of the first so many."""
        if rows not in self._digests:
            self._digests[rows] = sha256(self.inputs[:rows].reshape(-1).data).digest()
        return self._digests[rows]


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

    def keep(self, key: bytes | None, fit: Fit, upcoming: Upcoming) -> None:
        """Keep a fit on these rows, if it has a `predictor`."""
        if self.cache and key and fit.predictor:
            self.cache.put(key, (fit, upcoming.digest(len(fit.test))))

    def applied(self, key: bytes | None, upcoming: Upcoming) -> Fit | None:
        """The kept fit, if any, on today's rows. Unless earlier ones were revised, only the new are asked."""
        if not (self.cache and key and (kept := self.cache.get(key))):
            return None
        fit: Fit = kept[0]
        assert fit.predictor
        is_unrevised = upcoming.digest(len(fit.test)) == kept[1]
        # Each row keeps its place in its batch, and so its last bits.
        standing = len(fit.test) // BATCH * BATCH if is_unrevised else 0
        new = fit.predictor.outputs(upcoming.inputs[standing:], BATCH)
        return replace(fit, test=np.concatenate([fit.test[:standing], new]))
