"""Seeds that depend on what is being fitted, never on when or where."""

# ruff: noqa: NPY002
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import blake2b

import numpy as np

from ensemble.core.catalog import Part, is_certified


def derive_seed(*keys: int | str) -> int:
    """A 31-bit seed from the study's seed, a part's name, a window's number and so on."""
    return int.from_bytes(blake2b(repr(keys).encode(), digest_size=4).digest()) >> 1


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, which code draws on when it is given no other, and restore them after."""
    own, numpys = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(own)
        np.random.set_state(numpys)


def seeded_for(part: Part, seed: int) -> AbstractContextManager[None]:
    """`seeded`, for a supervisor or a vote. The built-in ones draw nothing, and run thousands of times."""
    return nullcontext() if is_certified(type(part)) else seeded(seed)
