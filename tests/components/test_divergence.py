from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from components import (
    DivergenceAge,
    DivergenceMode,
    DivergenceSum,
    EvolvedDivergenceSum,
    IntermarketDivergence,
    distance_from_average,
)
from ensemble import EnsembleError, FitFailure

NAN = np.nan
STOCKS = [10, 11, 12, 12, 11, 10, 10, 11, 12]
BONDS = [20, 21, 20, 21, 20, 21, 21, 22, 21]
QUICK = {"market": "bonds", "length": 2, "market_length": 2}


def test_worked_example_with_ties(markets_of):
    markets = markets_of(STOCKS, bonds=BONDS)
    assert_array_equal(markets.output(IntermarketDivergence(**QUICK)), [NAN, NAN, -1, -1, -1, 1, 1, 1, -1])
    assert_array_equal(markets.output(DivergenceAge(**QUICK)), [NAN, NAN, 0, 1, 2, 0, 1, 2, 0])


def test_a_blank_silences_one_bar_and_is_no_reversal(markets_of):
    markets = markets_of(STOCKS, bonds=[20, 21, 20, NAN, 19, 21, 21, 22, 21])
    assert_array_equal(markets.output(IntermarketDivergence(**QUICK))[2:6], [-1, NAN, -1, 1])
    assert_array_equal(markets.output(DivergenceAge(**QUICK))[2:6], [0, NAN, 2, 0])


@pytest.mark.parametrize("level", [-3, 0, 100_000])
def test_ties_agree_with_exact_arithmetic(level):
    ticks = np.random.default_rng(0).integers(-1, 2, 3000).cumsum().tolist()
    for length in (2, 3, 10):
        exact = [
            np.sign(ticks[t] - Fraction(sum(ticks[t - length + 1 : t + 1]), length)) for t in range(9, 3000)
        ]
        assert 0 in exact
        assert_array_equal(np.sign(distance_from_average(pd.Series(ticks) * 0.1 + level, length))[9:], exact)


def test_many_variants_equal_the_textbook_rule(markets_of, walk):
    markets = markets_of(walk(0), "negative", bonds=walk(1), gold=walk(2))
    grid = list(product(["bonds", "gold"], [2, 12, 40], [5, 26]))
    rows = markets.outputs([IntermarketDivergence(market=m, length=a, market_length=b) for m, a, b in grid])
    for row, (market, length, market_length) in zip(rows, grid, strict=True):
        stocks, other = markets.traded.close, markets[market].close
        own = np.sign(stocks - stocks.rolling(length).mean())
        related = -np.sign(other - other.rolling(market_length).mean())
        assert_array_equal(row, related.where(related == -own).ffill())


def test_a_subclass_is_heard(markets_of):
    class Contrary(IntermarketDivergence):
        def compute(self, markets):
            return -super().compute(markets)

    assert_array_equal(markets_of(STOCKS, bonds=BONDS).output(Contrary(**QUICK))[4:6], [1, -1])


def test_mode_marks_the_fast_one_turning_first(markets_of, walk):
    markets = markets_of(walk(0, 3000), bonds=walk(1, 3000))
    slow = markets.output(IntermarketDivergence(market="bonds")).to_numpy()
    fast = markets.output(IntermarketDivergence(market="bonds", length=4, market_length=9)).to_numpy()
    mode = markets.output(DivergenceMode(market="bonds")).to_numpy()
    expected = mode[100]
    for bar in range(101, 3000):
        if slow[bar] != slow[bar - 1] or fast[bar] == slow[bar]:
            expected = 0
        elif fast[bar] != fast[bar - 1]:
            expected = 1
        assert mode[bar] == expected
    assert 0.05 < np.nanmean(mode) < 0.5


def test_sum_is_the_mean_of_its_three(markets_of, walk):
    markets = markets_of(walk(0), bonds=walk(1))
    pairs = [(4, 9), (12, 26), (36, 78)]
    parts = markets.outputs(
        [IntermarketDivergence(market="bonds", length=a, market_length=b) for a, b in pairs]
    )
    assert_allclose(markets.output(DivergenceSum(market="bonds"))[300:], parts.mean(axis=0)[300:])


@pytest.mark.parametrize("seed", range(4))
def test_search_comes_near_the_exhaustive_best(markets_of, walk, past_of, seed):
    past = past_of(markets_of(walk(seed), bonds=walk(seed + 10)), seed=seed)
    ranges = ((2, 8), (12, 20))

    def earned(pair):
        divergence = IntermarketDivergence(market="bonds", length=pair[0], market_length=pair[1])
        return (past.markets.output(divergence) * past.labels).iloc[19:].sum()

    fast, slow = ([earned(pair) for pair in product(range(a, b + 1), repeat=2)] for a, b in ranges)
    found = EvolvedDivergenceSum(market="bonds", ranges=ranges).fit(past)
    total = sum(map(earned, zip(found.lengths, found.market_lengths, strict=True)))
    assert (np.add.outer(fast, slow) > total + 1e-9).mean() < 0.01
    assert f"{found.lengths[0]}/{found.market_lengths[0]}" in found.describe()


def test_search_fails_where_the_markets_never_diverge(markets_of, walk, past_of):
    with pytest.raises(FitFailure):
        EvolvedDivergenceSum(market="bonds").fit(past_of(markets_of(walk(), bonds=np.full(600, 5.0))))


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (DivergenceSum, {"lengths": (3, 9)}, "2 lengths but 3"),
        (EvolvedDivergenceSum, {"ranges": ((2, 20), (10, 30))}, "not overlap"),
        (EvolvedDivergenceSum, {"ranges": ((9, 3),)}, "must rise"),
        (DivergenceMode, {"fast_length": 30}, "must be shorter"),
    ],
)
def test_refusals(kind, settings, message):
    with pytest.raises(EnsembleError, match=message):
        kind(market="bonds", **settings)
