import numpy as np
import pandas as pd
import pytest

from ensemble.trading.profit import profit_after_costs, sharpe_ratios


@pytest.mark.parametrize("starts_flat", [True, False])
def test_profit_on_a_panel_matches_pandas(starts_flat):
    random = np.random.default_rng(0)
    positions, earned = random.normal(size=(4, 50, 3)), random.normal(size=(50, 3))
    trading, long, short = random.random((3, 50, 3))
    found = profit_after_costs(positions, earned, trading, long, short, starts_flat=starts_flat)
    for own, profit in zip(map(pd.DataFrame, positions), found, strict=True):
        traded = own.diff().fillna(own * starts_flat).abs()
        expected = own * earned - traded * trading - own.clip(lower=0) * long + own.clip(upper=0) * short
        np.testing.assert_allclose(profit, expected)


def test_sharpe_ratios_match_numpy():
    returns = np.random.default_rng(0).normal(0.001, 0.01, (3, 999))
    expected = returns.mean(axis=1) / returns.std(axis=1, ddof=1) * np.sqrt(252)
    np.testing.assert_allclose(sharpe_ratios(returns, 252), expected, rtol=1e-10)
    assert np.isnan(sharpe_ratios(np.zeros((1, 0)), 252)).all()
