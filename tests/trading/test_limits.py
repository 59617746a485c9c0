"""Limits on holdings, orders and the whole account: worked cases, and random accounts that pass none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import carried_on, forecast_of, keep_book, listed, market_of, until, walk, wandering

from ensemble import EnsembleError
from ensemble.trading.execution import Execution
from ensemble.trading.leverage import leverage_figures, time_at_limits
from ensemble.trading.next_orders import next_orders
from ensemble.trading.order_table import order_table

WEIGHTS = {"sizing": "weights", "capital": 10_000, "fill": "same_close", "cost_bps": 0}


def limited(market, score, own=None, name="it", **execution):
    """A forecast for a market that has these keys of its `own` in its entry."""
    forecast = forecast_of(market, score, name, **execution)
    listing = listed(prices=market.prices, **(own or {}))
    return replace(forecast, execution=forecast.execution.for_market(listing))


def steady(bars, **columns):
    """A share at about 100, which moves just enough not to count as frozen."""
    return market_of(100 - 0.001 * (np.arange(bars) % 2), **columns)


def orders_of(book):
    table = order_table(book).fillna({"limit": ""})
    return list(zip(table["holding"], table["limit"], strict=True))


def test_a_large_order_is_worked_in_pieces_through_zero():
    score = [0.5, 0.5, 0.5, 0.5, -0.1, -0.1, -0.1, -0.1]
    book = keep_book({"it": limited(steady(8), score, {"max_order": 20}, **WEIGHTS)})
    cut = "max_order"
    assert orders_of(book) == [(20, cut), (40, cut), (50, ""), (30, cut), (10, cut), (-10, "")]


def test_the_pieces_do_not_wait_for_the_next_rebalancing():
    book = keep_book({"it": limited(steady(6), [0.5] * 6, {"max_order": 20}, rebalance="monthly", **WEIGHTS)})
    assert book.ledgers["it"].holding.tolist() == [20, 40, 50, 50, 50, 50]


def test_a_holding_stops_at_its_cap_in_whole_lots_and_says_so():
    book = keep_book({"it": limited(steady(3), [0.2, 0.9, -0.9], {"max_holding": 35, "lot": 10}, **WEIGHTS)})
    assert orders_of(book) == [(20, ""), (30, "max_holding"), (-30, "max_holding")]
    [order] = next_orders(book)
    assert order.limit == "max_holding"
    assert order.sentence.endswith("It is bound by max_holding of 35; the ideal is short 90.")


def test_an_order_takes_its_share_of_the_usual_volume():
    volume = [1000, 1000, 90_000, 3000, 3000]  # The medians so far are 1000, 1000, 1000, 2000 and 3000.
    book = keep_book({"it": limited(steady(5, volume=volume), [0.7] * 5, max_volume=0.01, **WEIGHTS)})
    cut = "max_volume"
    assert orders_of(book) == [(10, cut), (20, cut), (30, cut), (50, cut), (70, "")]


@pytest.mark.parametrize(
    ("own", "holdings"),
    [
        ({"trading": "reduce_only"}, [50, 30, 30, 0, 0]),
        ({"trading": "closed"}, [0, 0, 0, 0, 0]),
        ({"trading": "closed", "max_order": 20}, [30, 10, 0, 0, 0]),
        ({"max_holding": 10, "max_order": 25}, [25, 10, 10, -10, 10]),
    ],
)
def test_a_new_limit_acts_on_what_is_held(own, holdings):
    score = [0.5, 0.8, 0.3, 0.6, -0.4, 0.5]
    free = limited(steady(6), score, **WEIGHTS)
    before = keep_book({"it": until(free, free.dates[0])})
    book = carried_on(before, {"it": limited(steady(6), score, own, **WEIGHTS)})
    assert book.ledgers["it"].holding.tolist() == [50, *holdings]


@pytest.mark.parametrize(
    ("own", "held", "holding", "limit"),
    [
        ({"max_order": 30}, 0, 30, "max_order"),
        ({"max_order": 30}, 100, 70, "max_order"),
        ({"max_order": 10}, 45, 50, None),
        ({"trading": "reduce_only"}, 20, 20, "reduce_only"),
        ({"trading": "reduce_only"}, 80, 50, None),
        ({"trading": "closed"}, 20, 0, "closed"),
    ],
)
def test_an_order_from_real_holdings_obeys_the_limits_too(own, held, holding, limit):
    book = keep_book({"it": limited(steady(3), [0.5] * 3, own, **WEIGHTS)})
    [order] = next_orders(book, {"it": held})
    assert (order.start, order.holding, order.limit) == (held, holding, limit)


def test_a_piece_of_an_order_says_where_it_is_going():
    book = keep_book({"it": limited(steady(3), [0.5] * 3, {"trading": "closed", "max_order": 20}, **WEIGHTS)})
    [order] = next_orders(book, {"it": 50})
    assert order.sentence.endswith("long 30 shares. It is bound by max_order of 20, on the way to flat.")


def test_purchases_wait_for_the_money_of_a_slow_sale():
    settings = WEIGHTS | {"max_exposure": 1}
    slow = limited(steady(8), [1, 1, 1, 0, 0, 0, 0, 0], {"max_order": 40}, "slow", **settings)
    quick = limited(steady(8), [0, 0, 0, 1, 1, 1, 1, 1], None, "quick", **settings)
    ledgers = keep_book({"slow": slow, "quick": quick}).ledgers
    assert ledgers["slow"].holding.tolist() == [40, 80, 100, 60, 20, 0, 0, 0]
    assert ledgers["quick"].holding.tolist() == [0, 0, 0, 40, 80, 100, 100, 100]


@pytest.mark.parametrize(
    ("own", "holdings"), [({"trading": "closed"}, [0, 100]), ({"max_holding": 20}, [20, 80])]
)
def test_shares_that_may_not_be_held_leave_their_room_to_others(own, holdings):
    settings = WEIGHTS | {"max_leverage": 1}
    forecasts = {
        "a": limited(steady(2), [1, 1], own, **settings),
        "b": limited(steady(2), [1, 1], **settings),
    }
    assert [ledger.holding.iloc[-1] for ledger in keep_book(forecasts).ordered] == holdings


def test_a_closed_market_gives_its_place_to_the_next():
    settings = {"select": {"top": 1}, "capital": 10_000}
    best = limited(steady(3), [0.9] * 3, {"trading": "closed"}, "a", **settings)
    ledgers = keep_book({"a": best, "b": limited(steady(3), [0.1] * 3, None, "b", **settings)}).ledgers
    assert (ledgers["a"].holding.iloc[-1], ledgers["b"].holding.iloc[-1]) == (0, 100)


@pytest.mark.parametrize(("cap", "contracts"), [({"max_leverage": 1.25}, 12), ({"max_margin": 0.3}, 7)])
def test_face_value_and_margin_are_capped(cap, contracts):
    own = {"kind": "future", "point_value": 10, "margin": 400}  # A contract is worth 1,000.
    book = keep_book({"it": limited(steady(2), [1.8] * 2, own, **WEIGHTS, **cap)})
    assert orders_of(book) == [(contracts, *cap)]


def test_face_value_and_margin_are_reported():
    own = {"kind": "future", "point_value": 10, "margin": 400, "max_holding": 15}
    book = keep_book({"it": limited(steady(3), [1.0, -1.9, -0.5], own, **WEIGHTS)})
    expected = {"face_value": 5000, "leverage": 0.5, "peak_leverage": 1.5, "estimate": False}
    expected |= {"margin": 2000, "margin_share": 0.2, "peak_margin_share": 0.6}
    assert leverage_figures(book) == pytest.approx(expected, rel=1e-4)
    assert time_at_limits(book) == {"max_holding": 1 / 3}


def futures(capital, own):
    """Two that move together, and one that does not. All are wanted long."""
    common, forecasts = walk(0, 700).close.to_numpy(), {}
    for k, name in enumerate(["barred", "twin", "other"]):
        noise = walk(k + 1, 700, volatility=0.01 if name == "other" else 0.002).close.to_numpy()
        market = market_of(noise if name == "other" else noise + common, "points")
        entry = {"point_value": 100, **(own if name == "barred" else {})}
        forecasts[name] = limited(market, np.full(200, 0.5), entry, name, capital=capital, cost_band=False)
    return {name: one.holding.mean() for name, one in keep_book(forecasts).ledgers.items()}


@pytest.mark.parametrize("capital", [5e5, 5e8])
def test_a_barred_markets_risk_goes_to_its_neighbour(capital):
    free, barred = futures(capital, {}), futures(capital, {"trading": "closed"})
    assert barred["barred"] == 0
    assert barred["twin"] - free["twin"] == pytest.approx(0.85 * free["barred"], rel=0.15)
    assert barred["other"] == pytest.approx(free["other"], rel=0.15)
    assert futures(capital, {"max_holding": 1e9, "max_order": 1e9, "trading": "normal"}) == free


def test_risk_is_cut_when_a_shock_leaves_a_slow_position_too_large():
    moves = np.random.default_rng(0).normal(size=900) * np.where(np.arange(900) < 800, 0.005, 0.05)
    market = market_of(1000 + 100 * moves.cumsum(), "points")

    def risks(**cap):
        settings = {"sizing": "volatility", "capital": 1e6, "max_exposure": 50, "buffer": 1, **cap}
        book = keep_book({"it": limited(market, np.full(600, 0.5), {"point_value": 1}, **settings)})
        ledger = book.ledgers["it"]
        return (ledger.position * ledger.unit_risk).max() / 0.1, set(order_table(book)["limit"].dropna())

    assert risks(max_risk=100)[0] > 2.2
    assert risks() == (pytest.approx(1.95, abs=0.05), {"max_risk"})
    assert risks(max_risk=1.5) == (pytest.approx(1.47, abs=0.03), {"max_risk"})


def random_account(seed):
    """Shares and futures with their own holidays and halts, under limits that are drawn at random."""
    random = np.random.default_rng(seed)
    caps = {"max_leverage": random.uniform(0.5, 3), "max_margin": random.uniform(0.03, 0.3)}
    caps |= {"max_volume": random.uniform(0.01, 0.2), "max_correlated_risk": random.uniform(1, 3)}
    settings = {name: cap for name, cap in caps.items() if random.random() < 0.7}
    settings |= {"capital": random.choice([1e5, 1e7]), "target_volatility": 0.3, "max_exposure": 3}
    settings |= {"compounding": "full", "rebalance": random.choice([None, None, "weekly"])}
    forecasts, scale = {}, settings["capital"] / 1e5
    for k in range(5):
        dates = pd.bdate_range("2001-01-01", periods=260, name="date")
        dates = dates[random.random(260) > 0.03]
        is_future = k < 3 and seed % 4 > 0
        market = walk(10 * seed + k, len(dates), "points" if is_future else "percent", dates)
        size = scale * (10 if is_future else 500)
        volume = (size * random.uniform(5, 50, len(dates))).round() * (random.random(len(dates)) > 0.02)
        market = replace(market, bars=market.bars.assign(volume=volume, unadjusted_close=market.close))
        own = {"max_holding": round(size * random.uniform(0.2, 1)), "max_order": round(size * 0.2)}
        own = {name: cap for name, cap in own.items() if random.random() < 0.5}
        own |= {"point_value": 50, "margin": 400} if is_future else {"margin": 5}
        own["trading"] = "closed" if random.random() < 0.1 else None
        forecasts[f"m{k}"] = limited(market, wandering(10 * seed + k, len(dates) - 60), own, **settings)
    return forecasts


@pytest.mark.parametrize("seed", range(24))
def test_no_order_passes_a_limit(seed):
    forecasts = random_account(seed)
    book = keep_book(forecasts)
    execution, orders = book.execution, order_table(book)
    assert orders["limit"].notna().any()
    per_unit = {"max_leverage": {}, "max_margin": {}, "max_correlated_risk": {}}
    for name, forecast in forecasts.items():
        own, terms, bars = orders[orders["market"] == name], forecast.execution.terms, forecast.market.bars
        assert (own["quantity"] <= (terms.max_order or np.inf)).all()
        assert (own["holding"].abs() <= (terms.max_holding or np.inf)).all()
        assert terms.trading != "closed" or own.empty
        usual = bars["volume"][bars["volume"] > 0].rolling(20, min_periods=1).median()
        usual = usual.reindex(own["date"], method="ffill").to_numpy()
        assert (own["quantity"] <= (execution.max_volume or np.inf) * usual).all()
        per_unit["max_leverage"][name] = bars["close"] * (forecast.execution.point_value or 1)
        per_unit["max_margin"][name] = pd.Series(terms.margin, bars.index)
        per_unit["max_correlated_risk"][name] = pd.Series(forecast.unit_volatility / 0.3, forecast.dates)

    # Prices can take the account past a cap, but no order may add to it there.
    held = pd.DataFrame({name: one.holding for name, one in book.ledgers.items()}).ffill().fillna(0.0)
    has_grown = (held.abs().diff() > 0).any(axis=1)
    assert has_grown.sum() > 10
    for name, amounts in per_unit.items():
        used = (held.abs() * pd.DataFrame(amounts).ffill().loc[held.index]).sum(axis=1) / book.marks.equity
        assert used[has_grown].max() <= (getattr(execution, name) or np.inf) + 1e-6, name


@pytest.mark.parametrize("seed", range(4))
def test_going_on_from_a_saved_state_gives_the_same_orders(seed):
    forecasts = random_account(seed)
    whole = keep_book(forecasts)
    cut = whole.dates[70 + 9 * seed]
    later = carried_on(keep_book({name: until(one, cut) for name, one in forecasts.items()}), forecasts)
    expected, found = (table[table["date"] > cut] for table in map(order_table, (whole, later)))
    pd.testing.assert_frame_equal(found, expected)
    assert next_orders(later, {order.market: order.start for order in next_orders(whole)}) == next_orders(
        whole
    )


@pytest.mark.parametrize(
    ("prices", "own", "execution", "message"),
    [
        ("points", {}, {"max_leverage": 5}, "back-adjusted prices of 'it' give none"),
        ("points", {}, {"max_margin": 0.5}, "needs the `margin` of 'it'"),
        ("percent", {}, {"max_volume": 0.1}, "there is none for 'it'"),
        ("percent", {"max_order": 50, "lot": 100}, {}, "less than one lot for 'it'"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_refused(prices, own, execution, message):
    with pytest.raises(EnsembleError, match=message):
        keep_book({"it": limited(walk(0, 50, prices), [0.5] * 10, own, **execution)})


def test_a_cap_on_risk_needs_a_target():
    with pytest.raises(EnsembleError, match="does not size these positions"):
        Execution(max_risk=2).for_markets({"it": listed()}, ["it"])
