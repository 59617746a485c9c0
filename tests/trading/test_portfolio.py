from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import forecast_of, keep_book, market_of, positions_of, until, walk, wandering

from ensemble.report.remarks import account_remarks
from ensemble.trading.metrics import book_performance, exposure, performance, tracking
from ensemble.trading.next_orders import next_orders


def three(bars=900, modes=("percent", "percent", "points"), **execution):
    """Markets that start apart and keep different holidays; the last also trades at weekends."""
    forecasts = {}
    for k, prices in enumerate(modes):
        dates = pd.date_range("2001-01-01", periods=2 * bars, freq="D" if k == 2 else "B")[40 * k :]
        dates = dates[np.random.default_rng(k).random(len(dates)) > 0.05]
        dates = dates[dates <= pd.Timestamp("2001-01-01") + pd.offsets.BDay(bars)]
        market = walk(k, len(dates), prices, dates, volatility=0.006 * (k + 1))
        forecasts["abc"[k]] = forecast_of(market, wandering(k, len(dates) - 100), **execution)
    return {**forecasts, "c": replace(forecasts["c"], bars_per_year=347.0)}


def test_the_whole_runs_near_its_target():
    book = keep_book(three(3000, max_exposure=10, cost_band=False))
    assert performance(book.returns["net"], book.bars_per_year)["volatility"] == pytest.approx(0.1, rel=0.12)
    assert book.bars_per_year == pytest.approx(360, abs=5)


def test_two_copies_of_a_market_do_not_double_the_risk():
    forecasts = forecast_of(walk(0, 3000), wandering(0, 2500), cost_band=False)
    book = keep_book({"a": forecasts, "b": forecasts})
    assert performance(book.returns["net"], 252)["volatility"] == pytest.approx(0.1, rel=0.1)
    np.testing.assert_allclose(book.returns["benchmark"], keep_book({"a": forecasts}).returns["benchmark"])


def test_the_cap_counts_markets_that_are_shut():
    book = keep_book(three(modes=["percent"] * 3, max_exposure=0.5, fill="same_close"))
    held = pd.concat([ledger.position for ledger in book.ledgers.values()], axis=1, sort=True).ffill()
    assert held.abs().sum(axis=1).max() == pytest.approx(0.5, rel=0.05)
    assert exposure(book)["max_exposure"] == pytest.approx(0.5, rel=0.02)


def test_a_market_that_has_ended_is_closed_out_and_gives_back_its_share():
    long = forecast_of(walk(0), np.ones(500), max_exposure=0.2)
    book = keep_book(
        {"on": long, "ended": until(forecast_of(walk(1), np.ones(500), max_exposure=0.2), long.dates[100])}
    )
    assert book.ledgers["on"].position.iloc[100] < 0.15
    assert book.ledgers["on"].position.iloc[-1] == pytest.approx(0.2)
    last = book.trades.set_index("market").loc["ended"]
    assert (last["exit_date"], last["exit_reason"], last["open"]) == (long.dates[100], "closed out", False)
    assert positions_of(book).groupby("market")["holding"].last()["ended"] == 0
    order = next_orders(book, held={"ended": 5})[1]
    assert (order.action, order.quantity, order.holding) == ("sell", 5, 0)


@pytest.mark.parametrize("cap", [0.3, 10])
def test_a_late_markets_call_reaches_the_others_only_on_the_next_date(cap):
    def early_positions(late, flipped):
        score = wandering(1, 500)
        score[300:] *= -0.2 if flipped else 1
        forecasts = {
            "early": forecast_of(walk(0, 600), wandering(0, 500), max_exposure=cap, buffer=0, cost_bps=0),
            "late": forecast_of(
                replace(walk(1, 600), late=late), score, max_exposure=cap, buffer=0, cost_bps=0
            ),
        }
        book = keep_book(forecasts)
        assert sum(ledger.position.abs() for ledger in book.ledgers.values()).max() <= 1.05 * cap
        return book.ledgers["early"].position.to_numpy()

    for late, first_change in ((False, 300), (True, 301)):
        assert np.flatnonzero(early_positions(late, False) != early_positions(late, True))[0] == first_change


def futures(count, bars=2500, correlated=0, **execution):
    """The first `correlated` move nearly as one."""
    random = np.random.default_rng(0)
    moves = random.normal(size=(count, bars))
    moves[:correlated] = 0.95 * random.normal(size=bars) + 0.3 * moves[:correlated]
    markets = [market_of(np.cumsum(own), "points") for own in moves]
    scores = [wandering(0 if k < correlated else k, bars - 200, span=200) for k in range(count)]
    settings = {"point_value": 500, "target_volatility": 0.2, "max_exposure": 10} | execution
    return {f"f{k}": forecast_of(markets[k], scores[k], **settings) for k in range(count)}


def test_five_bonds_are_not_five_bets():
    forecasts = futures(6, correlated=5, capital=1e8)
    long = {name: replace(one, score=one.score * 0 + 0.5) for name, one in forecasts.items()}
    risks = [(one.holding * one.unit_risk).iloc[-1] for one in keep_book(long).ordered]
    assert 1 < sum(risks[:5]) / risks[5] < 3


def test_contracts_chosen_together_track_better_than_each_rounded_alone():
    book = keep_book(futures(12, correlated=6, capital=80_000))
    alone = book.total(
        [
            pd.Series(one.fraction.round()).shift(2).fillna(0) * one.forecast.changes[200:]
            for one in book.ordered
        ]
    )
    assert tracking(book)["correlation"] > np.corrcoef(alone, book.ideal.net)[0, 1] + 0.03


def test_the_capital_needed_does_track_the_fractions():
    figures = tracking(keep_book(futures(8, capital=50_000)))
    enough = tracking(keep_book(futures(8, capital=figures["capital_needed"])))
    assert figures["tracking_error"] > 0.4
    assert enough["tracking_error"] == pytest.approx(0.2, abs=0.07)


def test_the_benchmark_of_futures_runs_at_the_studys_volatility():
    book = keep_book(futures(6, capital=1e7))
    assert book_performance(book, "benchmark")["volatility"] == pytest.approx(0.2, rel=0.1)


def test_a_target_that_the_cap_prevents_is_pointed_out():
    def remarks(count, **settings):
        return " ".join(account_remarks(keep_book(futures(count, bars=800, capital=1e8, **settings))))

    assert "reached the `max_exposure` of 1 on" in remarks(6, max_exposure=1)
    assert "target" not in remarks(6) + remarks(1, sizing="volatility")
