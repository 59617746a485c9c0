import pandas as pd
import pytest
from trading.made_up import listed

from ensemble import EnsembleError, Market
from ensemble.trading.execution import Execution


def test_a_market_overrides_only_what_it_states():
    merged = Execution(cost_bps=3, slippage_bps=1, sizing="unit").for_market(listed(cost_bps=0))
    assert merged == Execution(cost_bps=0, slippage_bps=1, sizing="unit")


@pytest.mark.parametrize(
    ("cost", "prices", "remedy"),
    [("cost_bps", "points", "cost_points"), ("cost_points", "percent", "prices: points")],
)
def test_a_cost_of_the_wrong_kind_is_refused(cost, prices, remedy):
    with pytest.raises(EnsembleError, match=f"'a'.*{cost}.*{remedy}"):
        Execution(**{cost: 1}).for_markets({"a": listed(prices=prices)}, ["a"])


def test_mixed_portfolio_gives_each_cost_to_the_markets_it_suits():
    study = Execution(cost_bps=2, cost_per_contract=2.5, point_value=50)
    merged = study.for_markets({"fund": listed(), "future": listed(prices="points")}, ["fund", "future"])
    assert merged["fund"].stated() == {"cost_bps": 2}
    assert merged["future"].stated() == {"cost_per_contract": 2.5, "point_value": 50}
    with pytest.raises(EnsembleError, match="'future'"):
        study.for_markets(
            {"fund": listed(), "future": listed(cost_bps=1, prices="points")}, ["fund", "future"]
        )


def test_description_names_fill_mode_and_cost():
    bars = pd.DataFrame({"open": [1.0], "close": [1.0]})
    assert "at the next close, as the file has no opens" in Execution().describe(Market("a", bars[["close"]]))
    assert Execution().describe(Market("a", bars)) == (
        "Filled at the next open; prices in percent; cost 1 bp per unit traded (the default)."
    )
    words = Execution(fill="same_close", cost_points=0.25, point_value=50).describe(
        Market("a", bars, prices="points")
    )
    assert all(part in words for part in ("same close", "points, worth 50", "0.25 points"))
    assert "0.25 points per contract traded, plus 4 rolls a year (the default)" in words


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tilt": 0.1}, "tilt moves a base allocation"),
        ({"base": {"a": 60, "b": 40}}, "Write 60% as 0.6"),
        ({"base": {"watched": 0.5}}, "'watched', which is not traded"),
        ({"max_weight": {"z": 0.5}}, "max_weight names 'z'"),
        ({"benchmark": "spx"}, "unknown market 'spx'"),
        ({"benchmark": "watched", "currency": "EUR"}, "in points"),
        ({}, "quoted in EUR. Set the account's `currency`"),
        ({"currency": "USD"}, "fx: {EUR: EURUSD.csv}"),
        ({"currency": "GBX"}, "kept in GBP"),
        ({"base": "equal", "tilt": 10}, "Write 10% as 0.1"),
        ({"max_weight": {"a": 40}}, "Write 10% as 0.1"),
        ({"base": {"a": -0.5}, "long_only": True}, "long_only forbids"),
        ({"session": {"hours": "9-16", "flat": True}}, "not a time of day"),
    ],
)
def test_mistakes_are_named(settings, words):
    markets = {"a": listed(), "b": listed(currency="EUR"), "watched": listed(prices="points")}
    with pytest.raises(EnsembleError, match=words):
        Execution(**settings).for_markets(markets, ["a", "b"])


@pytest.mark.parametrize(
    ("account", "quoted", "words"),
    [(None, "EUR", "Set the account's `currency`"), ("USD", None, "Add `currency: EUR`")],
)
def test_exchange_rates_are_never_silently_unused(account, quoted, words):
    with pytest.raises(EnsembleError, match=words):
        Execution(currency=account, fx={"EUR": 1.1}).for_markets({"a": listed(currency=quoted)}, ["a"])


@pytest.mark.parametrize(("quoted", "multiplier"), [("GBX", 0.01), ("gbx", 0.01), ("GBp", 0.01), ("gbp", 1)])
def test_pence_are_known_however_they_are_written(quoted, multiplier):
    execution = Execution(currency="gbp").for_market(listed(currency=quoted))
    assert (execution.multiplier, execution.foreign_currency) == (multiplier, None)


@pytest.mark.parametrize("cap", ["max_exposure", "max_weight"])
def test_a_cap_below_the_one_contract_of_unit_sizing_is_refused(cap):
    with pytest.raises(EnsembleError, match="would never trade"):
        Execution(sizing="unit", **{cap: 0.5}).for_markets({"a": listed(prices="points")}, ["a"])
