import pickle

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, Market, Markets, Study
from ensemble.research.shuffling import Shuffler
from ensemble.study.prices import Prices

DATES = pd.bdate_range("2010-01-04", periods=800)
MOVES = np.random.default_rng(0).normal(0, 0.01, 800)
CLOSE = 100 * np.exp(MOVES.cumsum())


def market(name, close, dates=DATES, prices="percent"):
    shape = np.random.default_rng(1).uniform(0, 1, (3, len(close)))
    bars = {"open": close + shape[0] - 0.5, "high": close + 0.5 + shape[1], "low": close - 0.5 - shape[2]}
    frame = pd.DataFrame({**bars, "close": close, "volume": np.arange(len(close), dtype=float)}, dates)
    return Market(name, frame.where(frame["close"].notna(), axis=0), prices=prices)


def together(*markets):
    return Markets({one.name: one for one in markets}, markets[0].name)


def shuffled(*markets, seed=0):
    return Shuffler({"own": together(*markets)}).shuffled(seed)["own"]


@pytest.mark.parametrize(
    ("close", "prices", "scale"),
    [(CLOSE, "percent", np.log), (CLOSE, "points", np.positive), (CLOSE - 95, "percent", np.positive)],
)
def test_each_bar_moves_whole(close, prices, scale):
    before = market("a", close, prices=prices).bars
    after = shuffled(market("a", close, prices=prices))["a"].bars
    origin = after.pop("volume").to_numpy(int)  # Each bar's volume is its first place.
    assert sorted(origin) == list(range(800))
    assert (origin != np.arange(800)).mean() > 0.9

    def from_last_close(bars):
        return scale(bars[after.columns]).sub(scale(bars["close"]).shift(), axis=0).to_numpy()

    np.testing.assert_allclose(from_last_close(after), from_last_close(before)[origin], atol=1e-9)
    assert after["close"].iloc[[0, -1]].tolist() == pytest.approx(close[[0, -1]])
    assert (after["high"] == after.max(axis=1)).all()
    assert (after["low"] == after.min(axis=1)).all()


def test_same_day_correlation_stays_and_a_lead_goes():
    leader = 100 * np.exp((MOVES + np.roll(MOVES, -1)).cumsum())
    after = shuffled(market("a", CLOSE), market("b", leader))
    own, related = (np.log(after[name].close).diff() for name in "ab")
    assert own.corr(related) == pytest.approx(np.corrcoef(MOVES[1:], np.diff(np.log(leader)))[0, 1])
    assert abs(own.corr(related.shift())) < 0.12


def test_gaps_stay_where_they_are():
    gappy = CLOSE.copy()
    gappy[:200] = gappy[500:520] = gappy[-30:] = np.nan
    after = shuffled(market("a", CLOSE), market("b", gappy), market("none", CLOSE * np.nan))
    assert after["a"].close.notna().all()
    assert after["none"].close.isna().all()
    own, related = (np.diff(np.log(after[name].close)) for name in "ab")
    np.testing.assert_allclose(related, np.where(np.isnan(np.diff(gappy)), np.nan, own), atol=1e-12)


def test_a_portfolio_on_two_calendars_shares_one_order():
    kept = (np.arange(800) % 17 > 0) & (np.arange(800) > 100)
    by_trade = {"a": together(market("a", CLOSE)), "b": together(market("b", CLOSE[kept], DATES[kept]))}
    after = Shuffler(by_trade).shuffled(0)
    a, b = (after[name].traded.volume.to_numpy(int) for name in "ab")
    assert DATES[a][kept].equals(DATES[kept][b])
    assert (b != np.arange(len(b))).mean() > 0.9


def test_markets_that_cannot_be_shuffled_together_are_refused():
    blanks = np.random.default_rng(0).choice([1, np.nan], (12, 800))
    with pytest.raises(EnsembleError, match="cannot be shuffled"):
        shuffled(market("a", CLOSE), *(market(str(n), CLOSE * row) for n, row in enumerate(blanks)))


def test_fields_are_neither_rescaled_nor_scrambled():
    real = market("a", CLOSE)
    real.bars["carry"] = np.linspace(-1, 1, 800)
    after = shuffled(real).traded
    assert after["carry"].equals(real["carry"])
    assert not after.close.equals(real.close)


def test_a_portfolios_panel_holds_the_shuffled_markets():
    closes = {"a": pd.Series(CLOSE, DATES), "b": pd.Series(CLOSE[::-1], DATES)[50:]}
    prices = Prices.read(Study(closes, ["a", "b"], walk_forward={"train": 100}).config)
    after = pickle.loads(pickle.dumps(Shuffler(prices.markets))).shuffled(0)
    assert prices.panel.with_views(after).markets["b"].close.equals(after["b"].traded.close)
    assert not after["b"].traded.close.equals(prices.markets["b"].traded.close)
