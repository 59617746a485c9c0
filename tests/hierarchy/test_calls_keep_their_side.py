"""A pinned call is never inverted, and centring never turns a positive carry into a short."""

import numpy as np
import pandas as pd
import pytest
from portfolios import SIZES, futures, portfolio
from small_studies import Linear, Weights, random_walk

from ensemble import Component, Learner, Study


class Filter(Component):
    def compute(self, markets):
        close = markets.traded.close
        return np.sign(close - close.rolling(20).mean())


class Field(Component):
    name: str = "carry"

    def compute(self, markets):
        return markets.traded[self.name]


class Contrary(Learner):
    """Does the opposite of its first input, and follows the rest."""

    def fit(self, x, y):
        return Weights(np.append(-1.0, np.ones(x.shape[1] - 1)))


def reverting(bars=700):
    """A market in which following the trend loses, so that every learner would like to fade it."""
    random, level = np.random.default_rng(0), np.zeros(bars)
    for bar in range(1, bars):
        level[bar] = 0.8 * level[bar - 1] + random.standard_normal()
    frame = pd.DataFrame({"close": 100 + level}, pd.bdate_range("2001-01-01", periods=bars, name="date"))
    return frame.assign(noise=random.standard_normal(bars))


def test_no_standard_block_goes_against_a_pinned_filter():
    study = Study({"a": reverting()}, "a", components={"filter": Filter(pinned=True)}, walk_forward=SIZES)
    outputs = study.run(jobs=1).outputs
    for block in ("kernel", "network", "rules", "evidence", "belief", "vote"):
        assert not (outputs[block] * outputs["filter"] < 0).any(), block


@pytest.mark.parametrize("settings", [{}, {"pooled": True}, {"pca": 2}])
def test_a_block_that_leans_against_a_pinned_input_is_fitted_without_it(settings):
    def leaning(pinned):
        components = {"filter": Filter(pinned=pinned), "noise": Field(name="noise")}
        sections = {"knowledge": {"block": Linear(**settings)}, "supervisors": False, "walk_forward": SIZES}
        outputs = Study({"a": reverting()}, "a", components=components, **sections).run(jobs=1).outputs
        return outputs["block"].corr(outputs["filter"])

    assert leaning(pinned=False) < -0.8
    assert leaning(pinned=True) > -0.1


def test_a_pooled_block_is_flat_where_it_would_contradict_a_pinned_call():
    sections = {"components": {"filter": Filter(pinned=True)}, "knowledge": {"block": Contrary(pooled=True)}}
    assert not portfolio(futures(2, 500), **sections).run(jobs=1).outputs["block"].any()


def bond(bars=900):
    """Its carry is always positive, and it rises most when the carry is high."""
    frame = random_walk(bars, 1)
    carry = 0.03 + 0.02 * np.sin(np.arange(bars) / 15)
    return frame.mul(np.exp(np.cumsum(carry / 5)), axis=0).assign(carry=carry)


@pytest.mark.parametrize("carry", [Field(), {"type": "Carry", "length": 2}])
@pytest.mark.parametrize("supervisors", [True, False])
def test_a_positive_carry_is_never_a_short(carry, supervisors):
    sections = {"components": {"carry": carry}, "supervisors": supervisors, "walk_forward": SIZES}
    vouched_for = {"bond": {"frame": bond(), "delay": 0}}  # So strong a carry would be taken for a leak.
    score = Study(vouched_for, "bond", **sections).run(jobs=1).signals["score"]
    assert score.min() >= 0 and (score > 0).mean() > 0.4


def test_a_users_learner_still_gets_centred_columns():
    means = []

    class Spy(Linear):
        def fit(self, x, y):
            means.append(x.mean())
            return super().fit(x, y)

    sections = {"components": {"carry": Field()}, "knowledge": {"spy": Spy()}, "supervisors": False}
    Study({"bond": bond(400)}, "bond", walk_forward=SIZES, **sections).run(jobs=1)
    assert abs(means[0]) < 1e-9
