"""The loops under the tests of prices, against pandas and NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest

from ensemble.core.arrays import mean_before, union_of
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Market
from ensemble.data.bad_bars import _recent_medians
from ensemble.data.leaks.comovement import Paired, scaled


@pytest.mark.parametrize("length", [1, 7, 60])
def test_recent_medians_with_many_ties(length):
    values = np.random.default_rng(0).normal(size=500).round(1)
    expected = pd.Series(values).rolling(length, min_periods=1).median()
    np.testing.assert_array_equal(_recent_medians(values, length), expected)


def test_the_mean_before_passes_over_what_does_not_count():
    random = np.random.default_rng(0)
    values, counts = pd.Series(random.normal(size=300)), random.random(300) > 0.3
    expected = values[counts].rolling(20, min_periods=1).mean().reindex(values.index).ffill().shift()
    np.testing.assert_allclose(mean_before(values.to_numpy(), counts, 20), expected)


@pytest.mark.parametrize("rows", [1, 5, 400])
def test_moves_are_scaled_by_those_around_them(rows):
    moves = np.random.default_rng(0).standard_t(2, rows)
    moves[3::7], moves[4::11] = 0.0, np.nan
    moved = pd.Series(moves)[np.abs(moves) > 0]
    sizes = np.pad(moved.abs(), 20, "mean", stat_length=20)
    expected = (moved / np.convolve(sizes, np.ones(41) / 41, "valid")).clip(-3, 3)
    np.testing.assert_allclose(scaled(moves), expected.reindex(range(rows)))


def test_each_stretch_has_the_correlation_of_its_known_pairs():
    x, noise = np.random.default_rng(0).normal(size=(2, 2200))
    y = x + noise
    x[::5] = y[::7] = np.nan
    stretches = Paired(x, y).strong_stretches(0.1)
    assert [one.first for one in stretches] == [0, 500, 1000, 1200]
    for one in stretches:
        pairs = pd.DataFrame({"x": x, "y": y}).loc[one.first : one.last].dropna()
        assert (one.value, one.pairs) == (pytest.approx(pairs["x"].corr(pairs["y"])), len(pairs))


def test_a_union_may_begin_with_nothing():
    arrays = [np.zeros(0, int), np.array([4, 4, 9]), np.zeros(0, int), np.array([1, 4, 12])]
    assert union_of(arrays).tolist() == [1, 4, 9, 12]


def test_a_market_gives_no_array_of_a_field_that_is_withheld():
    bars = pd.DataFrame({"close": [1.0, 2.0], "volume": [3, 4], "stocks": [5.0, 6.0]})
    market = Market("oil", bars, withheld={"stocks": "its timing is unknown."})
    size = len(pickle.dumps(market))
    assert market.array("volume").tolist() == [3.0, 4.0]
    with pytest.raises(EnsembleError, match="timing is unknown"):
        market.array("stocks")
    assert len(pickle.dumps(market)) == size
