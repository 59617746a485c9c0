from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from ensemble.evidence.selection import (
    deflated_sharpe,
    expected_maximum,
    independent_tries,
    overfitting_probability,
    superior_predictive_ability,
)
from ensemble.trading.metrics import sharpe_ratio


def coin_tosses(seed, systems=200, bars=1000):
    random = np.random.default_rng(seed)
    return random.choice([-1, 1], (bars, systems)) * random.normal(0, 0.01, (bars, 1))


def deflated_best(matrix):
    sharpes = [sharpe_ratio(column, 252) for column in matrix.T]
    return deflated_sharpe(matrix[:, np.argmax(sharpes)], sharpes, 252)


def test_deflated_sharpe_follows_the_formula():
    returns = np.random.default_rng(0).gamma(2, 0.01, 1250) * -1 + 0.022
    sharpes = np.random.default_rng(1).normal(0, 0.7, 100)
    ratio, gamma = returns.mean() / returns.std(ddof=1), np.euler_gamma
    best = (1 - gamma) * stats.norm.ppf(1 - 1 / 100) + gamma * stats.norm.ppf(1 - 1 / (100 * np.e))
    hurdle = np.sqrt(sharpes.var(ddof=1) / 250) * best
    spread = np.sqrt(
        1 - stats.skew(returns) * ratio + (stats.kurtosis(returns, fisher=False) - 1) / 4 * ratio**2
    )
    found = deflated_sharpe(returns, sharpes, 250)
    assert found.probability == pytest.approx(stats.norm.cdf((ratio - hurdle) * np.sqrt(1249) / spread))
    assert (found.hurdle, found.tries) == (pytest.approx(hurdle * 250**0.5), 100)


def test_deflated_sharpe_gives_the_worked_example_of_its_authors():
    """Five years with a ratio of 2.5, skewness -3 and kurtosis 10; 100 tries with a variance of a half."""
    losses = stats.zscore(np.arange(1250) < 105, ddof=1)
    sharpes = stats.zscore(np.arange(100), ddof=1) * 0.5**0.5
    found = deflated_sharpe(2.5 / 250**0.5 - losses, sharpes, 250)
    assert (found.hurdle / 250**0.5, found.probability) == pytest.approx((0.1132, 0.9004), abs=1e-4)


def test_expected_maximum_matches_simulation():
    simulated = np.random.default_rng(0).normal(size=(5000, 200)).max(axis=1).mean()
    assert expected_maximum(200) == pytest.approx(simulated, abs=0.04)


def test_the_best_of_200_coin_tosses_is_luck():
    matrix = coin_tosses(0)
    best = deflated_best(matrix)
    assert best.sharpe > 1
    assert best.probability < 0.9
    assert deflated_sharpe(matrix[:, matrix.mean(axis=0).argmax()], [best.sharpe], 252).probability > 0.95
    assert superior_predictive_ability(matrix) > 0.05
    assert 0.35 < np.mean([overfitting_probability(coin_tosses(seed)) for seed in range(8)]) < 0.65


def test_a_real_edge_among_coin_tosses_is_found():
    matrix = coin_tosses(1, systems=30)
    matrix[:, 7] += 0.0025
    assert deflated_best(matrix).probability > 0.95
    assert overfitting_probability(matrix) < 0.05
    assert superior_predictive_ability(matrix) < 0.01
    assert superior_predictive_ability(-matrix[:, [7]]) == 1


def test_overfitting_probability_follows_its_definition():
    matrix = coin_tosses(2, systems=5, bars=64)
    rows, logits = np.arange(64) // 4, []
    for half in combinations(range(16), 8):
        chosen = np.isin(rows, half)
        inside, outside = (part.mean(axis=0) / part.std(axis=0) for part in (matrix[chosen], matrix[~chosen]))
        rank = (outside <= outside[inside.argmax()]).sum() / 6
        logits.append(np.log(rank / (1 - rank)))
    assert overfitting_probability(matrix) == pytest.approx(np.mean(1 - np.sign(logits)) / 2, abs=1e-3)


@pytest.mark.parametrize("systems", [2, 3, 5])
def test_pure_luck_is_overfitted_half_the_time_whatever_the_count(systems):
    found = [overfitting_probability(coin_tosses(seed, systems=systems, bars=64)) for seed in range(80)]
    assert np.mean(found) == pytest.approx(0.5, abs=0.1)


def test_correlated_tries_count_as_fewer():
    noise = np.random.default_rng(0).normal(size=(4000, 21))
    common, own = noise[:, :1], noise[:, 1:]
    assert independent_tries(own) == pytest.approx(20, rel=0.05)
    assert independent_tries(np.tile(own[:, :4], 5)) == pytest.approx(4, rel=0.05)
    assert independent_tries(np.hstack([common, common, 0 * common])) == pytest.approx(1)
    # With a correlation of r between all, the best is sqrt(1 - r) times that of unrelated ones.
    worth = independent_tries(np.sqrt(0.75) * common + np.sqrt(0.25) * own)
    assert expected_maximum(worth) == pytest.approx(0.5 * expected_maximum(20), rel=0.04)


def test_a_variant_that_never_trades_wins_nothing():
    flat, tosses = np.zeros((1000, 1)), coin_tosses(3, systems=5)
    assert deflated_sharpe(flat[:, 0], [0, -1], 252).probability == 0
    assert superior_predictive_ability(flat) == 1
    assert superior_predictive_ability(np.hstack([flat, tosses])) == superior_predictive_ability(tosses)
    assert overfitting_probability(np.hstack([flat, tosses])) == overfitting_probability(tosses)


def test_variants_are_compared_on_the_bars_they_share():
    matrix = coin_tosses(4, systems=4)
    late = matrix.copy()
    late[:100, 0] = np.nan
    assert overfitting_probability(late) == overfitting_probability(matrix[100:])
    assert overfitting_probability(late[:110]) is None
    assert superior_predictive_ability(late[:110]) is None
