import json

import empyrical
import numpy as np
import pandas as pd
import pytest
from trading.made_up import book_of, forecast_of, keep_book, market_of, walk, wandering

from ensemble.trading import metrics

RETURNS = pd.Series(
    np.random.default_rng(0).normal(4e-4, 0.01, 1500), pd.bdate_range("2001-03-01", periods=1500)
)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("total_return", empyrical.cum_returns_final),
        ("annual_return", empyrical.annual_return),
        ("volatility", empyrical.annual_volatility),
        ("sharpe", empyrical.sharpe_ratio),
        ("sortino", empyrical.sortino_ratio),
        ("calmar", empyrical.calmar_ratio),
        ("max_drawdown", lambda returns: -empyrical.max_drawdown(returns)),
    ],
)
def test_figures_match_empyrical(name, theirs):
    assert metrics.performance(RETURNS, 252)[name] == pytest.approx(theirs(RETURNS))


def test_tables_match_empyrical():
    years = metrics.by_year(RETURNS.to_frame("net"), 252)
    np.testing.assert_allclose(years["net"], empyrical.aggregate_returns(RETURNS, "yearly"))
    assert years.loc[2003, "sharpe"] == pytest.approx(empyrical.sharpe_ratio(RETURNS.loc["2003"]))
    months = metrics.by_month(RETURNS)
    np.testing.assert_allclose(months.stack().dropna(), empyrical.aggregate_returns(RETURNS, "monthly"))
    assert months.loc[2001, [1, 2]].isna().all()


def test_drawdown_counts_from_the_starting_capital():
    returns = pd.Series([-0.1, 0.75 / 0.9 - 1])
    np.testing.assert_allclose(metrics.drawdown(returns), [0.1, 0.25])
    assert metrics.performance(returns, 252)["longest_drawdown_bars"] == 2


@pytest.mark.parametrize("bars", [52, 252, 365, 6552])
def test_doubling_in_a_year_is_100_percent(bars):
    assert metrics.performance(np.full(bars, 2 ** (1 / bars) - 1), bars)["annual_return"] == pytest.approx(1)


def test_returns_on_fixed_capital_add():
    returns = pd.Series([0.5, 0.5, -1.0], pd.to_datetime(["2001-12-28", "2001-12-31", "2002-01-02"]))
    figures = metrics.performance(returns, 3, compound=False)
    assert (figures["total_return"], figures["max_drawdown"]) == (0, 1)
    assert metrics.by_year(returns.to_frame("net"), 3, compound=False)["net"].tolist() == [1, -1]


@pytest.mark.parametrize("bars", [1, 2, 100])
def test_a_flat_study_has_plain_figures(bars):
    book = book_of(walk(0), np.zeros(bars))
    figures = metrics.performance(book.returns["net"], 252)
    assert (figures["sharpe"], figures["sortino"], figures["calmar"]) == (0, None, None)
    assert metrics.break_even_cost(book) is None
    others = [
        metrics.intervals(book.returns["net"], 252),
        metrics.exposure(book),
        metrics.trade_statistics(book.trades),
    ]
    json.dumps([figures, *others], allow_nan=False)


def test_intervals_cover_the_truth_about_95_times_in_100():
    random, truth = np.random.default_rng(1), 0.05 * 252**0.5
    bounds = [metrics.intervals(random.normal(5e-4, 0.01, 1000), 252)["sharpe"] for _ in range(300)]
    assert 0.9 <= np.mean([low < truth < high for low, high in bounds]) <= 0.98


def test_intervals_are_seeded_and_hold_the_estimate():
    bounds, figures = metrics.intervals(RETURNS, 252, seed=3), metrics.performance(RETURNS, 252)
    assert bounds == metrics.intervals(RETURNS, 252, seed=3) != metrics.intervals(RETURNS, 252, seed=4)
    assert all(low < figures[name] < high for name, (low, high) in bounds.items())


@pytest.mark.parametrize(
    ("prices", "key", "unit"), [("percent", "cost_bps", "bp"), ("points", "cost_points", "points")]
)
def test_the_break_even_cost_leaves_nothing(prices, key, unit):
    market = walk(1, prices=prices, drift=0.002)
    score = np.abs(wandering(1, 500))
    cost, found = metrics.break_even_cost(book_of(market, score, cost_band=False, cost_volatility=0))
    assert found == unit
    assert book_of(market, score, cost_band=False, **{key: cost}).net.sum() == pytest.approx(0, abs=1e-12)


def test_a_portfolio_breaks_even_at_a_multiple_of_its_costs():
    def book(cost):
        settings = {"cost_band": False, "cost_bps": cost}
        return keep_book({k: forecast_of(walk(ord(k), drift=0.002), np.ones(500), **settings) for k in "ab"})

    multiple, unit = metrics.break_even_cost(book(10))
    assert unit == "times its costs"
    assert book(10 * multiple).net.sum() == pytest.approx(0, abs=1e-12)


def test_exposure_and_trade_statistics():
    market, score = market_of([100, 125, 137.5, 137.5]), [1, -0.5, 0, 0]
    book = book_of(market, score, fill="same_close", cost_bps=0, capital=1000)
    held = metrics.exposure(book)
    assert (held["time_in_market"], held["average_exposure"], held["annual_turnover"]) == pytest.approx(
        (0.5, 0.375, (1 + 1.75 + 0.55) * 63)
    )
    trades = metrics.trade_statistics(book.trades)
    assert (trades["trades"], trades["win_rate"], trades["profit_factor"]) == (
        2,
        0.5,
        pytest.approx(250 / 50),
    )
