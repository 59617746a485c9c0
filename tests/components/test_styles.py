"""The futures styles and the baskets, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from portfolios import futures, portfolio
from scipy.stats import skew

from components import Breakout, Carry, Crossover, RelativeCarry, RelativeTrend, RiskPremium, Skew, volatility
from ensemble import Market, Markets, Study

DATES = pd.bdate_range("2001-01-01", periods=20_000)
CLOSE = pd.Series(1000 + np.random.default_rng(0).standard_normal(len(DATES)).cumsum(), DATES)
MOVES = (CLOSE.diff() / volatility(CLOSE).shift()).clip(-5, 5)


def output(component, prices="points", asset_class=None, **fields):
    market = Market("a", pd.DataFrame({"close": CLOSE, **fields}), prices=prices, asset_class=asset_class)
    return component.compute(Markets({"a": market}, "a"))


def test_a_crossover_is_the_gap_of_two_averages_at_a_usual_size_of_a_half():
    path, found = MOVES.cumsum(), output(Crossover(length=16))
    gap = path.ewm(span=16).mean() - path.ewm(span=64).mean()
    assert found[found.abs() < 1].corr(gap) == pytest.approx(1.0)
    assert found.std() == pytest.approx(0.5, abs=0.05)


def test_a_breakout_is_the_smoothed_place_in_the_range():
    closes = CLOSE.rolling(80, min_periods=40)
    place = (2 * (CLOSE - closes.min()) / (closes.max() - closes.min()) - 1).ewm(span=20).mean()
    np.testing.assert_allclose(output(Breakout(length=80)), (place / 1.1).clip(-1, 1), atol=1e-9)


def test_skew_is_long_after_crashes():
    expected = -MOVES.iloc[:1500].rolling(120, min_periods=120).apply(lambda x: skew(x, bias=False))
    assert output(Skew(length=120)).iloc[400:1500].corr(expected.ewm(span=30).mean()) > 0.999


def test_carry_is_the_same_in_points_and_as_a_fraction():
    in_points = output(Carry(), carry=4.0)
    np.testing.assert_allclose(output(Carry(), "percent", carry=4.0 / CLOSE), in_points)
    assert in_points.mean() == pytest.approx(4 / np.sqrt(252), rel=0.05)
    assert output(Carry()).isna().all()


@pytest.mark.parametrize(
    ("asset_class", "is_long"), [("Equities", True), ("fixed_income", True), ("grain", False), (None, False)]
)
def test_the_risk_premium_is_in_equities_and_bonds(asset_class, is_long):
    assert output(RiskPremium(), asset_class=asset_class).gt(0).any() == is_long


def test_a_carry_that_is_always_positive_is_never_a_short():
    frame = pd.DataFrame({"close": CLOSE, "carry": 5 + 4 * np.sin(np.arange(len(CLOSE)) / 100)}).iloc[:2500]
    study = Study({"a": {"frame": frame, "prices": "points"}}, "a", components={"carry": Carry()})
    belief = study.run(jobs=1).outputs["belief"].dropna()
    assert len(belief) and (belief >= 0).all() and belief.max() > 0.1


def seen_by(study, market):
    return study.run(jobs=1).outcome.walks[market].markets


RULE = {"meta_goal": {"components": ["c"]}, "components": {"c": RelativeCarry()}, "knowledge": None}


@pytest.mark.parametrize("stated", [True, False])
def test_peers_are_the_asset_class_or_else_the_correlated(stated):
    markets = futures(4, 1500)
    markets["m2"]["frame"]["close"] += markets["m0"]["frame"]["close"]
    for entry in markets.values() if not stated else ():
        del entry["asset_class"]
    moves = seen_by(portfolio(markets, **RULE), "m0")["peers"].close.diff().iloc[500:]
    correlations = [moves.corr(entry["frame"]["close"].diff()) for entry in markets.values()]
    assert min(correlations[::2]) > 0.85 and max(correlations[1::2]) < 0.15


@pytest.mark.parametrize("component", [RelativeCarry(), RelativeTrend(length=8)])
def test_a_market_alone_in_its_class_has_nothing_to_be_compared_with(component):
    sections = RULE | {"components": {"c": Carry(), "relative": component}}
    outputs = portfolio(futures(3, 400), **sections).run(jobs=1).outputs
    opinions = outputs.groupby("market")["relative"].count()
    assert opinions["m1"] == 0 and min(opinions["m0"], opinions["m2"]) > 300


def test_partners_come_from_the_past_with_a_stated_relation_as_a_prior():
    markets = futures(4, 1500)
    markets["m2"]["frame"]["close"] = 2000 - markets["m2"]["frame"]["close"]

    def correlations(markets):
        moves = seen_by(portfolio(markets, **RULE), "m0")["partners"].close.diff().iloc[500:]
        return {name: moves.corr(entry["frame"]["close"].diff()) for name, entry in markets.items()}

    found = correlations(markets)
    assert found["m2"] < -0.95 and abs(found["m1"]) < 0.15
    markets["m1"]["relation"] = "negative"
    assert correlations(markets)["m1"] < -0.25
