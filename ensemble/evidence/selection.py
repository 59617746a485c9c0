"""Corrections for having picked the best of many tries.

Give these detrended returns: a rising market pays every variant that is mostly long.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.trading.metrics import sharpe_ratio

NORMAL = NormalDist()
LEVELS = np.linspace(-8, 8, 801)
CHANCE_BELOW = np.array([NORMAL.cdf(level) for level in LEVELS])
"""The normal distribution on a grid, for integrating over it."""
SIMULATIONS = 5000
SLICES = 16
"""Sixteen stretches of the record can be halved in 12,870 ways."""
FEWEST_BARS = 2 * SLICES
RESAMPLES = 1000
CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class DeflatedSharpe:
    """A Sharpe ratio judged against the best that luck would give among the tries."""

    probability: float
    """The deflated Sharpe ratio: confidence that the true ratio is above `hurdle`. Skill starts at 0.95."""
    sharpe: float
    """This variant's annual Sharpe ratio."""
    hurdle: float
    """The annual Sharpe ratio that the best of so many tries would be expected to reach with no skill."""
    tries: int
    independent: float | None = None
    """How many independent tries they are worth, where their returns are known."""


def probabilistic_sharpe(returns: pd.Series | Floats, hurdle: float) -> float:
    """Bailey and Lopez de Prado's confidence that the true Sharpe ratio of one bar is above `hurdle`.

    With the sample's ratio S over n bars, it is the normal probability of

        (S - hurdle) * sqrt(n - 1) / sqrt(1 - skewness * S + (kurtosis - 1) / 4 * S^2)

    so a negative skew and fat tails both count against it. Returns that never vary give 0.

    >>> round(probabilistic_sharpe(np.tile([0.011, -0.009], 200), hurdle=0.0), 2)
    0.98
    """
    values = np.asarray(returns, np.float64)
    if len(values) <= 2 or values.min() == values.max():
        return 0.0
    ratio, standard = sharpe_ratio(values, 1.0), (values - values.mean()) / values.std()
    skewness, kurtosis = np.mean(standard**3), np.mean(standard**4)
    variance = max(1 - skewness * ratio + (kurtosis - 1) / 4 * ratio**2, 1e-12) / (len(values) - 1)
    return NORMAL.cdf((ratio - hurdle) / math.sqrt(variance))


def deflated_sharpe(
    returns: pd.Series | Floats, sharpes: Sequence[float] | Floats, bars_per_year: float
) -> DeflatedSharpe:
    """The deflated Sharpe ratio of the best of a sweep, whose hurdle comes from the spread of `sharpes`.

    These are the annual ratios of all the candidates, this one among them. One alone leaves a hurdle of 0.
    """
    tried = np.nan_to_num(np.asarray(sharpes, np.float64))
    hurdle = 0.0
    if len(tried) > 1:  # the paper's formula for the expected best
        lower, upper = NORMAL.inv_cdf(1 - 1 / len(tried)), NORMAL.inv_cdf(1 - 1 / (len(tried) * math.e))
        hurdle = float(tried.std(ddof=1)) * ((1 - np.euler_gamma) * lower + np.euler_gamma * upper)
    probability = probabilistic_sharpe(returns, hurdle / math.sqrt(bars_per_year))
    return DeflatedSharpe(probability, sharpe_ratio(returns, bars_per_year), hurdle, len(tried))


def deflated_for_tries(
    returns: pd.Series, tries: int, independent: float, bars_per_year: float
) -> DeflatedSharpe:
    """The deflated Sharpe ratio of one of so many tries, which are worth `independent` unrelated ones.

    The hurdle is the expected best of that many Sharpe ratios, each with the standard error of a record
    this long. So how badly the other tries did makes no difference.
    """
    hurdle = expected_maximum(independent) / math.sqrt(max(len(returns), 1))
    probability, sharpe = probabilistic_sharpe(returns, hurdle), sharpe_ratio(returns, bars_per_year)
    return DeflatedSharpe(probability, sharpe, hurdle * math.sqrt(bars_per_year), tries, independent)


def expected_maximum(draws: float) -> float:
    """The expected largest of so many independent standard normal draws. The number may be fractional.

    >>> round(expected_maximum(1000), 2), round(expected_maximum(2), 3), expected_maximum(1)
    (3.24, 0.564, 0.0)
    """
    if draws <= 1:
        return 0.0
    return float(np.diff(CHANCE_BELOW**draws) @ (LEVELS[1:] + LEVELS[:-1]) / 2)


def independent_tries(matrix: pd.DataFrame | Floats) -> float:
    """How many unrelated tries would give luck the same help as these, which have a column of returns each.

    The best of correlated normal draws is found by simulation. Copies count as one, and a try that never
    trades as none.

    >>> one, other = np.random.default_rng(0).normal(size=(2, 1000))
    >>> round(independent_tries(np.column_stack([one, one, other])))
    2
    """
    returns = np.nan_to_num(np.asarray(matrix, np.float64))
    returns = returns[:, returns.std(axis=0) > 0]
    count = returns.shape[1]
    if count < 2:
        return 1.0
    variances, axes = np.linalg.eigh(np.corrcoef(returns, rowvar=False))
    root = axes * np.sqrt(np.maximum(variances, 0)) @ axes.T
    draws = np.random.default_rng(0).standard_normal((SIMULATIONS, count)) @ root
    best = np.ptp(draws, axis=1).mean() / 2  # the worst mirrors the best, and using both halves the noise
    counts = np.geomspace(1, count, 50)
    return float(np.interp(best, [expected_maximum(number) for number in counts], counts))


def overfitting_probability(matrix: pd.DataFrame | Floats) -> float | None:
    """The probability of backtest overfitting, by combinatorially symmetric cross-validation.

    `matrix` has a column of returns for each variant. Its rows are cut into 16 slices, and this is the share
    of all ways to halve them in which the best variant of one half falls below the median of the other.
    Being the median counts half, so that luck gives 0.5 for an odd number of variants too. None with fewer
    than two variants that trade, or too few bars in common.

    >>> noise = np.random.default_rng(0).normal(size=(1600, 3))
    >>> overfitting_probability(noise + np.array([0.5, 0, 0]))  # One variant is truly the best.
    0.0
    """
    returns = _comparable(matrix)
    bars, variants = returns.shape
    if variants < 2 or bars < FEWEST_BARS:
        return None
    slices = returns[bars % SLICES :].reshape(SLICES, -1, variants)
    means, squares = slices.mean(axis=1), (slices**2).mean(axis=1)
    halves = np.eye(SLICES)[list(combinations(range(SLICES), SLICES // 2))].sum(axis=1)

    def ratios(chosen: Floats, flat: float) -> Floats:
        mean = chosen @ means / (SLICES // 2)
        spread = np.sqrt(np.maximum(chosen @ squares / (SLICES // 2) - mean**2, 0.0))
        return np.where(spread > 0, mean / np.where(spread > 0, spread, 1.0), flat)

    overfitted = 0.0
    for chosen in np.array_split(halves, math.ceil(len(halves) * variants / CELLS_AT_ONCE)):
        best, others = ratios(chosen, -np.inf).argmax(axis=1), ratios(1 - chosen, 0.0)
        own = np.take_along_axis(others, best[:, None], axis=1)
        worse, better = (others < own).sum(axis=1), (others > own).sum(axis=1)
        overfitted += float(np.sum(worse < better) + np.sum(worse == better) / 2)
    return overfitted / len(halves)


def superior_predictive_ability(matrix: pd.DataFrame | Floats, seed: int = 0) -> float | None:
    """Hansen's consistent p-value for the claim that no variant beats staying flat.

    `matrix` has a column of returns for each variant. None with too few bars in common.
    """
    from arch.bootstrap import SPA

    returns = _comparable(matrix)
    if len(returns) < FEWEST_BARS:
        return None
    if not (returns.mean(axis=0) > 0).any():
        return 1.0
    # arch takes losses, not returns.
    test = SPA(np.zeros(len(returns)), -returns, reps=RESAMPLES, seed=seed)
    test.compute()
    return (1 + RESAMPLES * float(test.pvalues["consistent"])) / (1 + RESAMPLES)


def _comparable(matrix: pd.DataFrame | Floats) -> Floats:
    """The bars that all variants share, without those that never trade: such a one must win nothing."""
    returns = np.asarray(matrix, np.float64)
    returns = returns[:, np.isfinite(returns).any(axis=0)]
    returns = returns[np.isfinite(returns).all(axis=1)]
    return returns[:, (returns != returns[:1]).any(axis=0)]
