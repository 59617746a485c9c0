"""The standard study of a universe, on the example's generated stocks."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble import Study
from ensemble.learners import RidgeRegression
from ensemble.learners.rows import PooledRows

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "stocks.py"))
PRICES = EXAMPLE["generated_prices"](stocks=40, days=800, echo=1.0)
MEMBERS = EXAMPLE["generated_members"](PRICES)
ONE_MEASURE = {"return": {"type": "PastReturn", "length": 1}}


def run(prices=PRICES, members=MEMBERS, jobs=1, **sections):
    universe = {"frame": prices, "members": members}
    return Study(universe=universe, walk_forward={"train": 500, "test": 150}, **sections).run(jobs=jobs)


@pytest.fixture(scope="module")
def whole():
    return run()


def test_every_block_finds_the_edge_and_the_network_more_than_the_line(whole):
    ic = {name: ics[0]["mean"] for name, ics in whole.summary["selection"]["parts"].items()}
    assert min(ic.values()) > 0.05
    assert ic["network_3"] > ic["linear_3"]
    assert whole.summary["selection"]["information_ratio"] > 3
    assert whole.summary["selection"]["markets_held"] == pytest.approx(32 / 5, abs=0.5)


def test_neither_cutting_the_prices_and_the_members_nor_a_second_job_moves_a_row(whole):
    last = PRICES["date"].unique()[690]
    members = MEMBERS[MEMBERS["start"] <= last].copy()
    members["end"] = members["end"].where(members["end"] < last)
    assert len(members) < len(MEMBERS)
    earlier = run(PRICES[PRICES["date"] <= last], members, jobs=2).signals
    assert earlier["date"].max() == last
    pd.testing.assert_frame_equal(earlier, whole.signals[: len(earlier)], check_exact=True)


def test_closes_alone_will_do():
    result = run(PRICES[["date", "symbol", "close"]], knowledge={"linear": {"type": "RidgeRegression"}})
    inputs = result.outcome.first_walk.fits["linear"][0].inputs
    assert "momentum" in inputs and "volume_1" not in inputs


def test_a_sample_has_every_date_and_market_and_no_unfinished_label():
    pools = []

    class Spy(RidgeRegression):
        def fit(self, x, y):
            pools.append(self.context.pool)
            return super().fit(x, y)

    once = {"pooled": True, "horizon": 5, "refit": 1000}
    knowledge = {"all": Spy(**once), "some": Spy(**once, sample=4000)}
    run(components=ONE_MEASURE, knowledge=knowledge)
    everything, some = pools
    assert everything.stride == 1 and everything.period.max() + 1 + 5 < 500
    assert some.stride == 4 and 3900 < len(some.period) <= 4000
    assert set(some.market) == set(everything.market) and len(some.present) >= everything.period.max() // 4


def test_a_block_that_is_not_worth_its_costs_is_benched():
    knowledge = {"quick": {"type": "RidgeRegression", "horizon": 1}}
    result = run(components=ONE_MEASURE, knowledge=knowledge, execution={"cost_bps": 200})
    assert result.decisions.query("name == 'quick'")["status"].tolist() == ["used", "benched"]


def test_a_supervisors_own_settings_go_beside_the_standard_ones():
    supervisors = Study(universe=PRICES, supervisors={"component": {"hurdle": 0.5}}).config.supervisors
    assert (supervisors["component"].hurdle, supervisors["component"].after_costs) == (0.5, False)


def test_a_compacted_pool_earns_the_same_in_fewer_columns():
    random = np.random.default_rng(0)
    firsts = random.integers(0, 80, 30)
    periods = np.arange(100)[:, None]
    period, market = np.nonzero((periods >= firsts) & (periods < firsts + 20))
    free = np.zeros(len(period))
    pool = PooledRows(period, market, free, free, horizon=1, stride=1, year=252)
    positions, labels = random.normal(size=(len(period), 2)), random.normal(size=len(period))
    compacted, order = pool.compacted()
    assert compacted.present.shape[1] == pool.present.sum(axis=1).max()
    np.testing.assert_allclose(
        compacted.gains(positions[order], labels[order]), pool.gains(positions, labels)
    )
