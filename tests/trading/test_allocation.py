from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from trading.made_up import forecast_of, keep_book, market_of, positions_of, walk, wandering

from ensemble import Study
from ensemble.evidence.luck import against_random_positions
from ensemble.evidence.verdict import Verdict
from ensemble.trading.metrics import attribution
from ensemble.trading.next_orders import next_orders

SIXTY_FORTY = {"stocks": 0.6, "bonds": 0.4}


def funds(scores=None, markets=None, **execution):
    markets = markets or {
        "stocks": walk(0, 1500, drift=5e-4, volatility=0.012),
        "bonds": walk(1, 1500, volatility=0.004),
    }
    scores = scores or {name: wandering(len(name), 1400) for name in markets}
    return keep_book(
        {name: forecast_of(market, scores[name], name=name, **execution) for name, market in markets.items()}
    )


def test_no_tilt_is_the_plain_allocation():
    book = funds(base=SIXTY_FORTY, tilt=0, rebalance="monthly", fill="same_close", cost_bps=0)
    closes = pd.DataFrame({name: one.forecast.market.close for name, one in book.ledgers.items()}).iloc[100:]
    month_starts = closes[~closes.index.to_period("M").duplicated()]
    shares = (100_000 * pd.Series(SIXTY_FORTY) // month_starts).reindex(closes.index, method="ffill")
    money = (shares.shift() * closes.diff()).sum(axis=1)
    np.testing.assert_allclose(book.net * 100_000, money, atol=0.005)
    assert book.returns["base"].equals(book.returns["net"])
    luck = against_random_positions(book)
    assert luck.p_value == 1
    assert "never tilted its base" in str(Verdict(luck, subject="tilt"))


def test_the_score_moves_each_weight_by_at_most_the_tilt():
    book = funds(base=SIXTY_FORTY, tilt=0.2, max_weight={"stocks": 0.7}, cost_bps=0, buffer=0)
    for name, most in (("stocks", 0.7), ("bonds", 1)):
        ledger = book.ledgers[name]
        np.testing.assert_allclose(
            ledger.position, np.minimum(SIXTY_FORTY[name] + 0.2 * ledger.forecast.score, most)
        )


def test_long_only_and_the_cap_bound_a_large_tilt():
    book = funds(base="equal", tilt=1, long_only=True, max_exposure=1)
    weights = positions_of(book).pivot(index="date", columns="market", values="position")
    assert weights.min(axis=None) == 0
    assert weights.sum(axis=1).max() == pytest.approx(1)


def test_equal_risk_weighs_by_inverse_volatility_once_a_month():
    weight = funds(base="equal_risk", tilt=0).ledgers["bonds"].position
    assert weight.mean() == pytest.approx(0.75, abs=0.02)
    assert (weight.groupby(weight.index.to_period("M")).nunique() == 1).all()


def test_a_late_starter_gets_its_share_at_once():
    markets = {"old": walk(0, 600), "young": walk(1, 600)}
    book = funds({"old": np.zeros(500), "young": np.zeros(190)}, markets, base="equal", rebalance="monthly")
    weights = positions_of(book).pivot(index="date", columns="market", values="position")
    assert (weights.sum(axis=1) == 1).all()


def test_the_verdict_judges_the_tilt_and_the_return_is_split():
    random, score = np.random.default_rng(0), wandering(0, 3000)
    noise = random.normal(0.002, 0.01, 3000)

    def book(edge):
        market = market_of(100 * np.cumprod(1 + noise + edge * np.append(0, score[:-1])))
        return funds(
            {"it": score[100:]}, {"it": market}, base={"it": 1}, tilt=0.3, fill="same_close", lot=1e-6
        )

    skilled, harmful = book(0.002), book(-0.002)
    assert against_random_positions(skilled).p_value < 0.01
    assert harmful.net.sum() > 0
    assert not against_random_positions(harmful).profitable
    parts = attribution(skilled)
    assert parts["base"] + parts["tilt"] == pytest.approx(parts["total"])
    assert parts["tilt"] == pytest.approx(0.3 * 0.002 * (score**2).mean() * 261, rel=0.35)


def test_the_benchmark_may_be_weights_of_markets_that_are_not_traded():
    bars = {name: walk(seed).bars for seed, name in enumerate(("it", "stocks", "bonds"))}
    rule = {"components": {"trend": {"type": "Trend", "length": 20}}, "meta_goal": {"components": ["trend"]}}
    returns = (
        Study(bars, "it", execution={"benchmark": SIXTY_FORTY}, **rule).run(jobs=1).returns.set_index("date")
    )
    expected = sum(weight * bars[name]["close"].pct_change() for name, weight in SIXTY_FORTY.items())
    np.testing.assert_allclose(returns["benchmark"].iloc[1:], expected[returns.index[1:]])


def test_the_example_trades_monthly_within_its_limits():
    result = Study.from_yaml(Path(__file__).parents[2] / "examples" / "allocation.yaml").run(jobs=1)
    weights = result.signals.pivot(index="date", columns="market", values="position")
    assert weights["sp500"].between(0.2, 0.55).all()
    assert weights["nasdaq"].between(0, 0.4).all()
    assert (weights.groupby(weights.index.to_period("M")).nunique() == 1).all(axis=None)
    parts, returns = result.summary["attribution"], result.returns
    assert parts["tilt"] == pytest.approx(
        (returns["net"] - returns["base"]).mean() * result.summary["bars_per_year"]
    )


def test_a_stop_does_not_rebalance_the_plain_allocation():
    settings = {"base": SIXTY_FORTY, "tilt": 0, "rebalance": "monthly"}
    assert positions_of(funds(stop={"multiple": 1}, **settings)).equals(positions_of(funds(**settings)))


def test_only_as_many_funds_are_trimmed_as_the_cap_needs():
    markets = {"a": market_of([10, 10.3]), "b": market_of([10, 10.1]), "c": market_of([10, 9.7])}
    book = funds(dict.fromkeys(markets, np.zeros(2)), markets, base="equal", max_exposure=1)
    assert [order.action for order in next_orders(book)] == ["sell", "none", "none"]


@pytest.mark.parametrize(
    ("tilt", "scores", "weights"),
    [(0.3, [0.5, 0.6, 0.7], [0.75, 0.75, 0.81]), (0.02, [0.1, 1], [0.602, 0.62])],
)
def test_a_tilt_is_traded_no_more_finely_than_its_base_drifts(tilt, scores, weights):
    market = market_of([50.0] * len(scores))
    book = funds({"it": scores}, {"it": market}, base={"it": 0.6}, tilt=tilt, cost_band=False)
    np.testing.assert_allclose(book.ledgers["it"].position, weights)


def test_an_order_claims_no_tilt_that_the_cap_prevents():
    markets = dict.fromkeys(SIXTY_FORTY, market_of([50.0]))
    stocks, bonds = next_orders(
        funds({"stocks": [1], "bonds": [0.3]}, markets, base=SIXTY_FORTY, max_exposure=1)
    )
    assert stocks.position > 0.6
    assert "The score tilts it above its base weight" in stocks.sentence
    assert bonds.position < 0.4
    assert "would tilt it above its base weight, but" in bonds.sentence


def test_between_rebalancings_an_order_speaks_of_no_old_score():
    market = market_of([50.0, 52, 56])
    [order] = next_orders(funds({"it": [1, 0, -1]}, {"it": market}, base={"it": 0.5}, rebalance="monthly"))
    assert order.signal == "enter_short"
    assert order.sentence == (
        "No order for it: stay long 1,200 shares. It does not follow the score until the next monthly "
        "rebalancing. Prices have moved its weight from 60.0% to 67.2%."
    )
