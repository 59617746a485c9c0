import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import book_of, forecast_of, keep_book, listed, market_of, walk, wandering

from ensemble.trading.execution import Execution
from ensemble.trading.next_orders import next_orders
from ensemble.trading.order_table import order_table
from ensemble.trading.state import only_cash, resized


def order_of(market, score, **execution):
    return next_orders(book_of(market, score, **execution))[0]


def test_a_reversal_in_whole_shares():
    order = order_of(market_of([100, 300], open=[100, 300]), [0.5, -1], capital=10_000)
    assert (order.action, order.quantity, order.holding, order.reference_price) == ("sell", 83, -33, 300)
    assert str(order) == "Sell 83 shares of it at the next open, to be short 33 shares."
    assert json.loads(json.dumps(asdict(order), allow_nan=False))["date"] == "2001-01-02"


def test_a_small_move_in_price_is_no_order():
    assert str(order_of(market_of([100, 102, 104]), [1, 1, 1])) == "No order for it: stay long 1,000 shares."


def test_an_order_against_its_signal_says_why():
    order = order_of(market_of([100, 100]), [1, 0.6])
    assert (order.signal, order.action) == ("enter_long", "sell")
    assert "The size follows the score of +0.60, which is long." in order.sentence
    assert "the study is long only" in str(order_of(market_of([100, 100]), [-1, -1], long_only=True))


def test_a_file_without_opens_fills_at_the_next_close():
    order = order_of(market_of([-5.0], "points"), [0.95], sizing="unit")
    assert str(order) == "Buy 1 contract of it at the next close, to be long 1 contract."


def test_the_account_books_the_fill_that_each_order_named():
    rng = np.random.default_rng(0)
    close = 100 * np.exp(rng.normal(0, 0.01, 120).cumsum())
    is_real = rng.random(120) < np.repeat([0.1, 0.9, 0.2], 40)
    opens = np.append(100, close[:-1]) * np.where(is_real, 1.02, 1.0)
    booked = forecast_of(market_of(close, open=opens), np.ones(120)).fills.price
    seen = set()
    for bars in range(2, 120):
        named = order_of(market_of(close[:bars], open=opens[:bars]), np.ones(bars)).fill
        assert booked[bars] == (opens if named == "next_open" and is_real[bars] else close)[bars]
        seen.add((named, is_real[bars]))
    assert len(seen) == 4


def test_a_stated_open_is_named_even_after_days_without_one():
    market = market_of([100, 101, 102, 103], open=[100, np.nan, np.nan, np.nan])
    assert order_of(market, [1, 1, 1, -1], fill="next_open").fill == "next_open"


def test_too_little_capital_is_told_how_much_would_do():
    market = walk(0, prices="points")
    order = order_of(market, [-1], point_value=5000)
    assert (order.action, order.holding) == ("none", 0)
    needed = float(order.sentence.split("capital of about ")[1].strip(".").replace(",", ""))
    assert order_of(market, [-1], point_value=5000, capital=needed).holding == -1


def test_coins_are_rounded_aloud_or_traded_in_fractions():
    assert "rounded from the 1.67 shares" in str(order_of(market_of([60_000]), [1]))
    assert order_of(market_of([60_000]), [1], lot=0.001).holding == 1.666


def test_pence_are_hundredths_and_the_broker_has_its_own_symbol():
    execution = Execution(currency="GBP").for_market(listed(currency="GBX", ticker="VOD"))
    [order] = next_orders(keep_book({"it": replace(forecast_of(market_of([500]), [1]), execution=execution)}))
    assert (order.holding, order.ticker, order.value) == (20_000, "VOD", pytest.approx(100_000))


def test_the_stop_is_given_and_reported_when_reached():
    close, settings = [100, 101, 102, 101, 100], {"stop": {"multiple": 2}, "sizing": "unit"}
    waiting = order_of(market_of(close[:4], "points"), [1] * 3, **settings)
    assert waiting.stop == 100
    assert "at or below 100." in waiting.sentence
    reached = order_of(market_of(close, "points"), [1] * 4, **settings)
    assert (reached.action, reached.stop, reached.stopped) == ("sell", None, True)


def test_each_days_order_is_the_backtests():
    close, score = walk(0, 60).close.to_numpy(), wandering(0, 60)
    daily = [order_of(market_of(close[:bars]), score[:bars]) for bars in range(1, 61)]
    table = order_table(book_of(market_of(close), score))
    assert [[o.action, o.quantity, o.holding] for o in daily if o.quantity] == (
        table[["action", "quantity", "holding"]].to_numpy().tolist()
    )


def test_an_order_starts_from_the_real_holding_and_capital():
    book = book_of(market_of([100, 101, 102]), [1, 1, 1])
    [order] = next_orders(book, held={"it": -200})
    assert str(order) == "Buy 1,200 shares of it at the next close, to be long 1,000 shares."
    [order] = next_orders(book, held={"it": 1000}, state=resized(book.state, book.quotes, only_cash(150_000)))
    assert (order.quantity, order.holding, order.capital) == (500, 1500, 150_000)


def test_a_dividend_causes_no_order():
    forecast = forecast_of(market_of(np.array([100, 101, 102, 102]) * 0.99), [1] * 4)
    published = pd.DataFrame({"position": 1.0, "holding": 1000.0}, forecast.dates[:3])
    assert next_orders(keep_book({"it": replace(forecast, published=published)}))[0].action == "none"


def test_an_order_that_prices_caused_does_not_blame_the_score():
    assert str(order_of(market_of([100, 110]), [1, 1])) == (
        "Sell 91 shares of it at the next close, to be long 909 shares. "
        "The position is unchanged, and the holding is counted again at today's prices."
    )


def test_a_kept_side_is_not_said_to_follow_a_score_on_the_other():
    forecasts = {
        "a": forecast_of(walk(0), [1, -0.1], sizing="unit"),
        "b": forecast_of(walk(1), [0.1, 1], sizing="unit"),
    }
    order = next_orders(keep_book(forecasts))[0]
    assert (order.signal, order.action) == ("hold", "sell")
    assert order.sentence.endswith("It keeps its side, and only its size changes.")


@pytest.mark.parametrize("adjusted", [8.0, 160.0, 6400.0])
def test_orders_are_in_real_shares_wherever_the_adjustment_ends(adjusted):
    market = market_of([adjusted] * 2, unadjusted_close=[160.0] * 2)
    order = order_of(market, [0.5, 1], lot=100, cost_band=False)
    assert (order.quantity, order.holding, order.reference_price) == (300, 600, pytest.approx(160))
    assert order.value == pytest.approx(48_000)


def test_shares_that_make_no_lot_are_counted_as_shares():
    order = order_of(market_of([500]), [1], capital=20_000, lot=100)
    assert "long 40 shares, which rounds to no lot. A whole one would take capital of about 50,000" in str(
        order
    )
