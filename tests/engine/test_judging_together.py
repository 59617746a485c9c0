"""Judging all markets in one array gives what judging each alone gives, and survives the cache."""

import numpy as np
import pandas as pd
import pytest
from portfolios import futures, portfolio

from ensemble import CollaborationSupervisor, ComponentSupervisor, RecordVote


class EachComponentAlone(ComponentSupervisor):
    def judge(self, past, candidates):
        return super().judge(past, candidates)


class EachBlockAlone(CollaborationSupervisor):
    def judge(self, past, candidates):
        return super().judge(past, candidates)


class EachVoteAlone(RecordVote):
    pass


@pytest.fixture(scope="module")
def markets():
    markets = futures(5, 900, seed=3, edge=[2.0, -2.0, 0.0, 1.0, 1.0], ragged=True)
    markets["m2"] |= {"cost_volatility": 0.3}
    markets["m4"] |= {"asset_class": None}
    return markets


def test_a_subclass_that_is_asked_market_by_market_decides_the_same(markets):
    together = portfolio(markets).run(jobs=1)
    supervisors = {"component": EachComponentAlone(), "collaboration": EachBlockAlone()}
    alone = portfolio(markets, supervisors=supervisors, collaboration={"vote": EachVoteAlone()}).run(jobs=1)
    assert {"used", "inverted", "benched"} <= set(together.decisions["status"])
    assert together.decisions["reason"].str.startswith("too costly").any()
    pd.testing.assert_frame_equal(alone.decisions, together.decisions, rtol=1e-9)
    np.testing.assert_allclose(alone.signals["score"], together.signals["score"], atol=1e-9)


def test_restored_refits_keep_their_reasons_codes_and_each_markets_own_details(markets, tmp_path):
    first, again = (portfolio(markets).run(tmp_path, jobs=1).outcome.walks for _ in range(2))
    for name, walk in first.items():
        pd.testing.assert_frame_equal(again[name].log(walk.windows), walk.log(walk.windows), check_exact=True)
        for part, fits in walk.fits.items():
            for fit, restored in zip(fits, again[name].fits[part], strict=True):
                assert (restored.inputs, restored.failure) == (fit.inputs, fit.failure)
                assert dict(restored.details) == dict(fit.details)
                assert len(fit.details.get("line", fit.inputs)) == len(fit.inputs)
                np.testing.assert_array_equal(restored.training, fit.training)
