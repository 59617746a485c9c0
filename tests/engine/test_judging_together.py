"""Judging all markets in one array gives what judging each alone gives, and survives the cache."""

import numpy as np
import pandas as pd
import pytest
from portfolios import changed, futures, portfolio

from ensemble import CollaborationSupervisor, ComponentSupervisor, Decision, RecordVote, Supervisor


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


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_verdict_does_not_depend_on_which_other_markets_have_a_bar_in_the_window(count):
    """The oldest market is on holiday on the refit's first day, so only the longer run judges its blocks."""
    markets = futures(count, 1300, seed=count, edge=1.0)
    markets = changed(markets, lambda name, frame: frame if name == "m0" else frame.iloc[530:])
    day = markets["m0"]["frame"].index[1200]
    markets = changed(markets, lambda name, frame: frame.drop(day) if name == "m0" else frame)
    whole = portfolio(markets).run(jobs=1).outcome.walks["m1"]
    cut = portfolio(changed(markets, lambda name, frame: frame.loc[:day])).run(jobs=1).outcome.walks["m1"]
    assert cut.markets.index[cut.windows[-1].start] == day
    pd.testing.assert_frame_equal(cut.decisions, whole.decisions, check_exact=True)


def test_a_users_supervisor_gets_its_earlier_decisions_as_a_dictionary(markets):
    class Stubborn(Supervisor):
        def judge(self, past, candidates):
            fresh = {name: Decision(name, "used", f"since {past.window}") for name in candidates.names}
            return list((fresh | candidates.previous).values())

    decisions = (
        portfolio(markets, supervisors={"component": Stubborn()}).run(jobs=1).outcome.walks["m0"].decisions
    )
    assert decisions.query("supervisor == 'component'")["reason"].nunique() == 1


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
