import numpy as np
import pandas as pd
import pytest

from ensemble import read_prices
from ensemble.core.window import WalkForward
from ensemble.data.alignment import align
from ensemble.data.readers import load
from ensemble.data.source import Source


@pytest.fixture
def read(tmp_path):
    """Read text as a price file."""

    def read(text, **settings):
        path = tmp_path / "prices.csv"
        path.write_bytes(text.encode("utf-8"))
        return read_prices(path, **settings)

    return read


@pytest.fixture
def invent():
    """A random walk of whole bars, in cents."""

    def invent(index, seed=0, level=1000.0):
        rng = np.random.default_rng(seed)
        close = level * np.exp(np.cumsum(rng.normal(0, 0.01, len(index))))
        opens = close * np.exp(rng.normal(0, 0.008, len(index)))
        high, low = np.maximum(opens, close) * 1.004, np.minimum(opens, close) / 1.004
        volume = rng.integers(1, 5_000_000, len(index)).astype(float)
        bars = {"open": opens, "high": high, "low": low, "close": close, "volume": volume}
        return pd.DataFrame(bars, pd.DatetimeIndex(index, freq=None, name="date").as_unit("us")).round(2)

    return invent


@pytest.fixture
def aligned():
    """Align frames or sources; the first is traded. Gives the result and the readings."""

    def aligned(train=30, start=None, **markets):
        readings = {name: load(name, Source.model_validate(given)) for name, given in markets.items()}
        return align(readings, next(iter(markets)), WalkForward(train=train, start=start)), readings

    return aligned
