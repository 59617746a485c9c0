"""Costs in the supervisors' estimator, and the pool's arithmetic, against figures worked out by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from ensemble import Candidates, CollaborationSupervisor, Component, ComponentSupervisor, Past, RecordVote
from ensemble.core.past import BarCosts
from ensemble.core.window import WalkForward
from ensemble.hierarchy.pool import PooledRecord
from ensemble.learners import KernelRegression
from ensemble.learners.edges import one_sided_solution, yearly_costs
from ensemble.learners.rows import PooledRows
from ensemble.learners.sharpe_objective import SharpeObjective

BARS = 3000
RANDOM = np.random.default_rng(0)
FAST, SLOW = (np.repeat(RANDOM.choice([-1.0, 1.0], BARS // run), run) for run in (2, 60))
RETURNS = RANDOM.standard_normal(BARS) + 2.5 / 16 * (FAST + SLOW)


def shown(outputs, cost, part):
    index, names = pd.RangeIndex(BARS), list(outputs)
    returns, costs = pd.Series(RETURNS), BarCosts(np.full(BARS, cost), np.zeros(BARS), np.full(BARS, cost))
    rows = {name: row for row, name in enumerate(names)}
    panel = Candidates(names, index, np.array(list(outputs.values())), rows, dict.fromkeys(names, part))
    return Past(None, returns, returns, 1, 0, 0, costs), panel


def test_costs_are_turnover_times_the_rate_and_holding_times_its_own():
    costs = BarCosts(np.full(4, 0.1), np.full(4, 0.01), np.full(4, 0.1))
    found = yearly_costs(np.array([[1.0, -1.0, -1.0, 0.0]]), costs, year=100)
    assert found == pytest.approx([10 * (3 * 0.1 + 2 * 0.01) / 3])


@pytest.mark.parametrize(("cost", "statuses"), [(0.0, "used inverted used"), (0.3, "benched benched used")])
def test_turning_a_costly_series_round_does_not_earn_its_costs(cost, statuses):
    outputs = {"fast": FAST, "opposite": -FAST, "slow": SLOW}
    decisions = ComponentSupervisor().judge(*shown(outputs, cost, Component()))
    assert [decision.status for decision in decisions] == statuses.split()
    assert all(d.reason.code == "too_costly" for d in decisions if d.status == "benched")


def test_blocks_are_chosen_and_weighted_after_costs():
    past, panel = shown({"fast": FAST / 2, "slow": SLOW / 2}, 0.5, KernelRegression())
    fast, slow = CollaborationSupervisor().judge(past, panel)
    assert fast.reason.startswith("too costly") and slow.status == "used"
    assert RecordVote().weights(past, panel)["fast"] == 0 < RecordVote().weights(past, panel)["slow"]
    assert RecordVote().weights(replace(past, costs=None), panel)["fast"] > 1


def pool_of(returns, classes):
    record = PooledRecord(["role"], classes)
    markets, dates = np.divmod(np.arange(len(returns) * BARS), BARS)
    record.add(SLOW[None, dates], np.ravel(returns), markets, dates)
    return record.pools(np.full(len(returns), 252.0))


def test_five_copies_of_a_market_are_one_market():
    noise = np.random.default_rng(1).standard_normal((5, BARS))
    copies, strangers = pool_of([noise[0]] * 5, [None] * 5)[0], pool_of(noise, [None] * 5)[0]
    assert copies.breadth == pytest.approx([1.0]) and strangers.breadth == pytest.approx([5.0], rel=0.1)
    assert strangers.others.years == pytest.approx(5 * copies.others.years, rel=0.1)


def test_an_asset_class_departs_from_the_pool():
    edges = np.array([1.0] * 5 + [-1.0] * 5)[:, None]
    returns = np.random.default_rng(2).standard_normal((10, BARS)) + edges / 16 * SLOW
    pools = pool_of(returns, ["a"] * 5 + ["b"] * 5)
    first, last = (pools[k].of(["role"]).prior(np.zeros(1))[0][0] for k in (0, -1))
    assert last < 0 < first


def test_one_sided_weights_agree_with_non_negative_least_squares():
    x, y = np.random.default_rng(3).standard_normal((200, 6)), np.random.default_rng(4).standard_normal(200)
    np.testing.assert_allclose(one_sided_solution(x.T @ x, x.T @ y, np.ones(6)), nnls(x, y)[0], atol=1e-9)


def test_the_sharpe_gradient_agrees_with_finite_differences():
    random, (period, market) = np.random.default_rng(5), np.divmod(np.arange(60), 3)
    pool = PooledRows(period, market, np.full(60, 0.05), np.full(60, 0.02), horizon=1, stride=1, year=1.0)
    objective, positions = SharpeObjective(pool, random.standard_normal(60)), random.normal(size=(1, 60))
    ratio, gradient = objective(positions)
    nudge = 1e-7 * random.normal(size=positions.shape)
    assert objective(positions + nudge)[0] - ratio == pytest.approx((gradient * nudge).sum(), rel=1e-3)


def test_the_sharpe_objective_and_its_gradient_hold_where_markets_come_and_go():
    random = np.random.default_rng(6)
    period, market = np.nonzero(random.random((30, 4)) < 0.6)
    y, trading, holding = random.normal(size=len(period)), *random.random((2, len(period))) / 10
    pool = PooledRows(period, market, trading, holding, horizon=1, stride=1, year=4.0)
    objective, positions = SharpeObjective(pool, y), random.normal(size=(2, len(y)))
    ratios, gradient = objective(positions)
    returns = pool.gains(positions.T, y) - pool.costs(positions.T)
    np.testing.assert_allclose(ratios, 2 * returns.mean(axis=0) / returns.std(axis=0), atol=1e-6)
    nudge = 1e-7 * random.normal(size=positions.shape)
    change = objective(positions + nudge)[0] - ratios
    np.testing.assert_allclose(change, 2 * (gradient * nudge).sum(axis=1), rtol=1e-3)


@pytest.mark.parametrize(("bars_per_year", "sizes"), [(365, (1000, 63)), (12, (120, 6)), (6300, (5000, 315))])
def test_windows_scale_with_the_bar_size_unless_stated(bars_per_year, sizes):
    sized = WalkForward().sized(bars_per_year)
    assert (sized.train, sized.test) == sizes
    assert WalkForward(train=1000).sized(bars_per_year).train == 1000


def test_only_a_slow_series_gains_from_the_accounts_pace():
    slow, fast = np.repeat([1.0, -1.0] * 5, 100), np.array([1.0, -1.0] * 500)
    costs = BarCosts(np.full(1000, 0.4), np.zeros(1000), np.full(1000, 0.1))
    np.testing.assert_allclose(yearly_costs(np.array([slow, fast]), costs, 1), [0.1 * 18 / 999, 0.4 * 2])
    ruinous = BarCosts(np.full(1000, 100.0), np.zeros(1000), np.full(1000, 1.0))
    np.testing.assert_allclose(yearly_costs(slow[None], ruinous, 1), 100 * 18 / 999 - 1.25)


def test_a_pools_sums_pass_over_blanks_and_keep_classes_apart():
    random = np.random.default_rng(7)
    outputs, returns = random.normal(size=(2, 4, 30)), random.normal(size=(4, 30))
    outputs[random.random(outputs.shape) < 0.2] = np.nan
    returns[random.random(returns.shape) < 0.2] = np.nan
    has_bar = random.random(returns.shape) < 0.8
    record = PooledRecord(["trend", "carry"], ["bond", None, "metal", "bond"])
    for is_new in (np.arange(30) < 12, np.arange(30) >= 12):
        markets, dates = np.nonzero(has_bar & is_new)
        record.add(outputs[:, markets, dates], returns[markets, dates], markets, dates)

    is_judged = has_bar & ~np.isnan(outputs * returns)
    positions = np.where(is_judged, outputs, 0.0)
    gains = positions * np.nan_to_num(returns)
    by_market = [values.sum(axis=2).T for values in (gains, positions**2, is_judged, gains**2)]
    products = np.einsum("amd,bmd->ab", positions, positions)
    together = [(gains[:, group].sum(axis=1) ** 2).sum(axis=1) for group in ([0, 1, 2, 3], [0, 3], [2])]
    for running, expected in zip(record.sums, [*by_market, products, *together], strict=True):
        np.testing.assert_allclose(running, expected)
