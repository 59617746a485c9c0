import numpy as np
import pandas as pd
import pytest
from trading.made_up import book_of, forecast_of, keep_book, market_of, walk, wandering

from ensemble.evidence.luck import against_random_positions, detrended_returns


def with_edge(seed, bars, edge, drift=0.0):
    """A market that moves with the previous close's score."""
    score = wandering(seed, bars)
    moves = 0.01 * (drift + edge * np.append(0, score[:-1]) + np.random.default_rng(seed).normal(size=bars))
    return market_of(100 * np.exp(np.cumsum(moves))), score


def p_value(market, score, **execution):
    return against_random_positions(book_of(market, score, fill="same_close", **execution)).p_value


@pytest.mark.parametrize("position", [0.0, 1.0, 0.3])
def test_staying_flat_or_long_is_no_skill(position):
    assert p_value(walk(0, 2000, drift=0.002), np.full(1500, position)) == 1


@pytest.mark.parametrize("bars", [1, 2, 3, 5])
def test_a_few_bars_prove_nothing(bars):
    market = walk(1)
    foresight = np.sign(market.close.diff().shift(-1).fillna(1)).to_numpy()
    assert 0.2 < p_value(market, foresight[-bars:]) <= 1


def test_null_is_the_sharpe_ratio_of_each_shift():
    market, score = with_edge(2, 300, 0.1)
    book = book_of(market, score, fill="same_close", cost_bps=0, lot=1e-6)
    luck, ledger = against_random_positions(book, look_back=50), book.ledgers["it"]
    earned = (ledger.earned - ledger.earned.mean()).fillna(0).to_numpy()
    profits = np.array([np.roll(ledger.position, -k) * earned for k in (0, *range(51, 285))])
    ratios = profits.mean(axis=1) / np.sqrt((profits**2).mean(axis=1) / book.bars_per_year)
    np.testing.assert_allclose([luck.sharpe, *luck.null], ratios, atol=1e-9)


@pytest.mark.parametrize("bars", [150, 1500])
def test_drift_and_a_long_bias_are_rarely_called_skill(bars):
    found = []
    for seed in range(200):
        market = walk(seed, bars + 100, drift=0.001)
        dips = (market.close < market.close.rolling(50).mean()).to_numpy(float)[100:]
        found.append([p_value(market, dips), p_value(market, np.abs(wandering(seed, bars, span=100)))])
    assert (np.mean(np.array(found) < 0.05, axis=0) <= 0.08).all()


def test_a_real_edge_is_found():
    assert np.mean([p_value(*with_edge(seed, 4000, 0.15)) < 0.05 for seed in range(30)]) >= 0.9


def test_an_edge_that_costs_eat_is_no_skill():
    market, score = with_edge(0, 4000, 0.15)
    assert p_value(market, score) < 0.01
    assert p_value(market, score, cost_bps=100) >= 0.5


def test_good_timing_that_loses_money_is_no_skill():
    market, score = with_edge(0, 4000, 0.2, drift=0.2)
    luck = against_random_positions(book_of(market, (score - 1) / 2, fill="same_close"))
    assert luck.sharpe > 0.5
    assert (luck.profitable, luck.p_value) == (False, 0.5)


def test_a_portfolio_pools_weak_edges_but_not_copies():
    def pooled(seeds, edge):
        parts = [
            forecast_of(*with_edge(seed, 1500 - 7 * k, edge), fill="same_close")
            for k, seed in enumerate(seeds)
        ]
        return against_random_positions(keep_book(dict(zip("abcdefgh", parts, strict=False)))).p_value

    assert pooled(range(8), 0.08) < 0.01
    assert np.mean([pooled([seed] * 4, 0.0) < 0.05 for seed in range(60)]) <= 0.1


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_detrending_leaves_buy_and_hold_nothing(fill):
    book = book_of(walk(3, 3000, drift=0.002), np.ones(2500), fill=fill, cost_bps=0)
    detrended = detrended_returns(book)
    assert abs(detrended.mean()) < 0.01 * book.returns["net"].mean()
    pd.testing.assert_index_equal(detrended.index, book.returns.index)


def growing_future(seed, edge=0.0, drift=0.03, bars=3000):
    """A back-adjusted index whose daily move in points grows 25 times, and the score that it follows."""
    score, usual = wandering(seed, bars), np.geomspace(1, 25, bars)
    moves = drift + edge * np.append(0, score[:-1]) + np.random.default_rng(seed).normal(size=bars)
    return market_of(np.cumsum(usual * moves), "points"), score[300:]


FUTURE = {"point_value": 1, "capital": 1e6, "cost_points": 0, "rolls": 0}


@pytest.mark.parametrize("sizing", ["proportional", "unit"])
def test_holding_a_future_whose_moves_grow_is_no_timing(sizing):
    market, score = growing_future(0, drift=0.1)
    book = book_of(market, np.ones(len(score)), fill="same_close", sizing=sizing, **FUTURE)
    assert abs(detrended_returns(book).mean()) < 0.05 * book.returns["net"].mean()


def test_an_edge_is_found_in_a_future_whose_moves_grow():
    assert np.mean([p_value(*growing_future(seed, 0.15), **FUTURE) < 0.05 for seed in range(20)]) >= 0.9


def test_luck_in_a_future_whose_moves_grow_is_rarely_called_skill():
    found = []
    for seed in range(100):
        market, score = growing_future(seed)
        trend = np.sign(market.close.diff(100)).to_numpy()[300:]
        turning = np.linspace(-1, 1, len(score))
        found.append([p_value(market, one, **FUTURE) for one in (score, trend, turning, np.ones(len(score)))])
    assert (np.mean(np.array(found) < 0.05, axis=0) <= 0.08).all()


def test_a_holdout_has_its_own_drift():
    moves = np.random.default_rng(0).normal(np.repeat([-0.002, 0.004], 1000), 0.01)
    book = book_of(market_of(100 * np.exp(np.cumsum(moves))), np.ones(1900), cost_bps=0, compounding="full")
    date = book.dates[900]
    detrended = detrended_returns(book, date.date())
    assert abs(detrended[:date].mean()) < 1e-4 and abs(detrended[date:].mean()) < 1e-4
    assert detrended_returns(book)[date:].mean() > 2e-3
