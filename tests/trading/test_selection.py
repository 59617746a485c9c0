from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import (
    book_of,
    carried_on,
    forecast_of,
    keep_book,
    listed,
    market_of,
    panel_of,
    positions_of,
    until,
    walk,
    wandering,
)

from ensemble.core.errors import EnsembleError
from ensemble.trading import account
from ensemble.trading.execution import Execution
from ensemble.trading.next_orders import next_orders
from ensemble.trading.order_table import order_table

NAN = np.nan


def forecasts_of(scores, markets=None, **settings):
    """A market for each series of scores, which cover all its bars."""
    markets = markets or {}
    forecasts = {}
    for seed, (name, score) in enumerate(scores.items()):
        market = markets.get(name) or walk(seed, len(score))
        forecasts[name] = forecast_of(market, score, name, **settings)
    return forecasts


def weights_of(book):
    return positions_of(book).pivot(index="date", columns="market", values="position").ffill().fillna(0)


def held(book):
    """For each date, the names that have a place. Shorts are in capitals."""
    rows = weights_of(book).iterrows()
    return ["".join(n if w > 0 else n.upper() for n, w in row.items() if w) for _, row in rows]


def many(count, bars, span=20):
    return {f"m{k:02}": 5 * wandering(k, bars, span) for k in range(count)}


def with_members(forecasts, **is_member):
    panel = panel_of(forecasts)
    table = panel.is_member.copy()
    for name, flags in is_member.items():
        table[:, panel.columns[name]] = flags
    return account.keep_book(replace(panel, is_member=table), forecasts)


def halted(seed, bars, rows):
    market = walk(seed, bars)
    volume = np.where(np.isin(np.arange(bars), rows), 0.0, 100.0)
    return replace(market, bars=market.bars.assign(volume=volume))


def test_the_top_three_of_ten_are_a_third_each_whatever_the_scale_of_the_scores():
    scores = many(10, 200)
    weights = weights_of(keep_book(forecasts_of(scores, select={"top": 3, "keep": 3})))
    expected = (pd.DataFrame(scores).rank(axis=1, ascending=False) <= 3) / 3
    np.testing.assert_allclose(weights, expected, rtol=0, atol=1e-15)


def test_a_holding_stays_while_it_is_within_keep_of_its_end():
    scores = many(12, 300)
    weights = weights_of(keep_book(forecasts_of(scores, select={"top": 3, "bottom": 2, "keep": 5})))
    for side, places in ((1, 3), (-1, 2)):
        holdings = []
        for (_, row), (_, got) in zip(pd.DataFrame(scores).iterrows(), weights.iterrows(), strict=True):
            order = list((side * row).sort_values(ascending=False).index)
            holdings = [name for name in holdings if name in order[:5]]
            holdings += [name for name in order if name not in holdings][: places - len(holdings)]
            assert got[got * side > 0].to_dict() == pytest.approx(dict.fromkeys(holdings, side / places))


def test_no_opinion_is_not_ranked_as_zero_and_its_place_stays_in_cash():
    scores = {"a": [NAN, NAN, NAN], "b": [-3, -3, NAN], "c": [-2, NAN, NAN], "d": [-9, NAN, NAN]}
    book = keep_book(forecasts_of(scores, select={"top": 2}))
    assert held(book) == ["bc", "b", ""]
    assert weights_of(book).sum(axis=1).tolist() == [1, 0.5, 0]


def test_of_equal_scores_a_holding_comes_first_and_then_the_name():
    scores = {"a": [0, 1, 1], "b": [1, 1, 1], "c": [1, 1, 0], "d": [1, 1, 1]}
    assert held(keep_book(forecasts_of(scores, select={"top": 2, "keep": 2}))) == ["bc", "bc", "ab"]


def test_the_sides_share_when_too_few_have_an_opinion():
    scores = {"a": [4, 4], "b": [3, NAN], "c": [2, NAN], "d": [1, 1]}
    assert held(keep_book(forecasts_of(scores, select={"top": 2, "bottom": 2}))) == ["abCD", "aD"]


def test_a_share_counts_that_dates_members_and_one_that_leaves_is_sold():
    scores = {name: [-k] * 3 for k, name in enumerate("abcdef")}
    forecasts = forecasts_of(scores, select={"top": 0.5, "keep": 0.9})
    book = with_members(forecasts, a=[1, 1, 0], e=[1, 0, 0], f=[1, 0, 0])
    assert held(book) == ["abc", "ab", "bc"]
    assert next_orders(book)[0].sentence.endswith("to be flat. It is no longer a member.")


def test_between_rebalancings_only_a_leavers_place_changes_hands():
    scores = {"a": [3.0] * 30, "b": [2.0] * 30, "c": [1.0] * 30, "d": [0.0] + [9.0] * 29}
    forecasts = forecasts_of(scores, select={"top": 2, "keep": 2}, rebalance="monthly")
    book = with_members(forecasts, a=np.arange(30) < 10)
    assert held(book) == ["ab"] * 10 + ["bc"] * 13 + ["bd"] * 7
    assert book.ledgers["b"].holding[:"2001-01"].nunique() == 1


def test_a_halted_holding_keeps_its_place_and_a_halted_candidate_is_passed_over():
    scores = {"a": [3.0] * 20 + [0.0] * 10, "b": [2.0] * 30, "c": [1.0] * 30}
    markets = {"a": halted(0, 30, range(20, 25)), "b": halted(1, 30, range(24, 28))}
    book = keep_book(forecasts_of(scores, markets, select={"top": 1, "keep": 2}))
    assert held(book) == ["a"] * 25 + ["c"] * 5


def test_a_holding_with_no_bars_keeps_its_money_until_it_is_sold():
    market = walk(0, 80)
    gap = replace(market, bars=market.bars.drop(market.index[20:60]))
    scores = {"a": [3.0] * 20 + [0.0] * 20, "b": [2.0] * 80}
    book = keep_book(forecasts_of(scores, {"a": gap}, select={"top": 1}))
    assert book.ledgers["b"].position.tolist() == [0] * 60 + [1] * 20
    assert book.balance.min() > -0.05


def test_a_market_on_holiday_has_its_place_saved():
    market = walk(1, 6)
    holiday = replace(market, bars=market.bars.drop(market.index[3]))
    scores = {"a": [3, 3, 3, 0, 0, 0], "b": [2] * 5, "c": [1] * 6}
    book = keep_book(forecasts_of(scores, {"b": holiday}, select={"top": 1, "keep": 1}))
    assert held(book) == ["a", "a", "a", "", "b", "b"]


def test_a_late_close_moves_no_other_market_until_the_next_date():
    def others(last):
        scores = {"a": [2] * 4, "b": [1] * 4, "late": [0, 0, last, last]}
        late = replace(walk(2, 4), late=True)
        return held(keep_book(forecasts_of(scores, {"late": late}, select={"top": 2, "keep": 2})))

    assert others(0) == ["ab"] * 4
    assert others(9) == ["ab", "ab", "ab", "alate"]


def test_equal_weights_are_restored_only_past_the_buffer():
    rising = market_of(100 * 1.01 ** np.arange(12))
    scores = {"a": [2] * 12, "b": [1] * 12, "c": [0] * 12}
    markets = {"a": rising, "b": market_of(np.full(12, 50.0))}
    orders = order_table(keep_book(forecasts_of(scores, markets, select={"top": 2})))
    assert orders["market"].tolist() == ["a", "b", "a", "a"]


def test_an_unset_keep_widens_with_the_costs():
    def keep(**settings):
        book = keep_book(forecasts_of(many(30, 150), select={"top": 5}, **settings))
        return book.targets.days["long_keep"][-1]

    assert keep(cost_bps=0) == keep(cost_bps=50, cost_band=False) == 5
    assert 5 < keep(cost_bps=10) < keep(cost_bps=50) < 30
    assert keep(cost_bps=1, rebalance="monthly") == 5


@pytest.mark.parametrize("rebalance", [None, "weekly"])
def test_fed_bar_by_bar_it_equals_one_backtest(rebalance):
    scores = many(6, 70, span=5)
    markets = {"m00": halted(0, 70, range(30, 36)), "m01": replace(walk(1, 70), late=True)}
    settings = {"select": {"top": 0.3, "bottom": 1}, "rebalance": rebalance, "cost_bps": 10}
    forecasts = forecasts_of(scores, markets, compounding="half", **settings)
    whole = keep_book(forecasts)
    book = keep_book({name: until(one, whole.dates[25]) for name, one in forecasts.items()})
    for date in whole.dates[26:]:
        book = carried_on(book, {name: until(one, date) for name, one in forecasts.items()})
    assert positions_of(book).equals(positions_of(whole))
    assert book.returns.equals(whole.returns)


def test_orders_say_why():
    scores = {"a": [5, 1], "b": [4, 3], "c": [3, 5], "d": [2, 4], "e": [1, 2]}
    orders = next_orders(keep_book(forecasts_of(scores, select={"top": 2, "keep": 3}, buffer=0.5)))
    assert [order.sentence.partition(". ")[2] for order in orders] == [
        "It was number 5 from the top, and only the best 3 are kept.",
        "It was number 3 from the top, and is kept while it is among the best 3.",
        "It was number 1 from the top, and has one of 2 equal places.",
        "",
        "",
    ]


def test_with_weights_the_score_is_the_share_of_equity():
    scores = {"a": [0.6, 1.5, 0.003, NAN], "b": [-0.2, -0.201, 0.004, 0.3]}
    book = keep_book(forecasts_of(scores, sizing="weights", cost_bps=100))
    np.testing.assert_array_equal(weights_of(book), pd.DataFrame(scores).fillna(0))
    assert book.ledgers["b"].holding.iloc[0] == book.ledgers["b"].holding.iloc[1]
    assert "Its score asks for a weight of 30.0%." in next_orders(book)[1].sentence
    capped = book_of(market_of([10, 10]), [3, 3], sizing="weights")
    assert capped.ledgers["it"].holding.tolist() == [20_000, 20_000]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"select": {"top": 3}, "base": "equal"}, "cannot go with `base`"),
        ({"select": {"top": 3}, "sizing": "unit"}, "cannot go with `sizing: unit`"),
        ({"select": {"top": 3}, "stop": {}}, "cannot go with `stop`"),
        ({"select": {"top": 3}, "target_volatility": 0.2}, "cannot go with `target_volatility`"),
        ({"select": {"bottom": 3}, "long_only": True}, "long_only forbids"),
        ({"select": {"top": 3, "keep": 2}}, "must be at least 3"),
        ({"select": {"top": 2.5}}, "whole number"),
        ({"select": {"top": 0.6, "bottom": 0.6}}, "more than all the members"),
        ({"select": {}}, "say how many"),
        ({"sizing": "weights", "base": "equal"}, "the whole weight"),
    ],
)
def test_settings_that_cannot_go_together(settings, message):
    with pytest.raises(EnsembleError, match=message):
        Execution(**settings)


def test_there_must_be_markets_enough():
    markets = dict.fromkeys("ab", listed())
    with pytest.raises(EnsembleError, match="3 places, and only 2 markets"):
        Execution(select={"top": 3}).for_markets(markets, ["a", "b"])
    with pytest.raises(EnsembleError, match="several markets"):
        Execution(select={"top": 1}).for_markets(markets, ["a"])


def test_a_universe_holds_its_top_fifth_unless_it_states_another_sizing():
    assert Execution().for_universe().select.top == 0.2
    assert Execution(sizing="proportional").for_universe().select is None
    assert Execution(base="equal").for_universe().select is None
    with pytest.raises(EnsembleError, match="state a `sizing`"):
        Execution(stop={}).for_universe()
