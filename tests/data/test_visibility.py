import pickle

import numpy as np
import pandas as pd
import pytest

from ensemble import Component, EnsembleError, Study
from ensemble.core.markets import NotSent
from ensemble.runtime.runner import Runtime
from ensemble.study.prices import Prices

DAYS = pd.bdate_range("2020-01-06", periods=120)


def walk(index, seed=0):
    return pd.Series(100 + np.random.default_rng(seed).normal(size=len(index)).cumsum(), index)


def read(markets, fill="next_close", train=10):
    study = Study(markets, list(markets), walk_forward={"train": train}, execution={"fill": fill})
    return Prices.read(study.config)


def seen(prices, viewer, other):
    """For each bar of the viewer, the date of the other market's latest bar in its view."""
    panel = prices.panel
    rows = panel.seen[panel.rows[viewer], panel.columns[viewer]]
    bars = np.where(rows >= 0, panel.known[rows, panel.columns[other]], -1)
    return pd.Series(panel.markets[other].index[bars], prices.markets[viewer].index).where(bars >= 0)


def test_markets_are_in_the_order_of_their_names_and_a_cut_leaves_their_baskets_as_they_were():
    prices = read({"b": walk(DAYS), "a": walk(DAYS[20:])})
    assert prices.panel.names == ("a", "b")
    whole, cut = (one.baskets.added().views["a"] for one in (prices, prices.cut({"b": 90, "a": 70})))
    assert cut.index[-1] == DAYS[89]
    assert cut["partners"].close.notna().any()
    assert cut["partners"].bars.equals(whole["partners"].bars[:70])


@pytest.mark.parametrize(
    ("fill", "own", "other", "lag"),
    [
        ("next_close", {}, {}, 0),
        ("next_close", {}, {"delay": 2}, 2),
        ("same_close", {}, {}, 1),
        ("same_close", {"delay": 0}, {"delay": 0}, 0),
        ("same_close", {"session_close": "16:00"}, {"session_close": "15:00"}, 0),
        ("same_close", {"session_close": "16:00"}, {"session_close": "17:00"}, 1),
    ],
)
def test_a_view_follows_the_waiting_rules(fill, own, other, lag):
    prices = read({"a": {"frame": walk(DAYS), **own}, "b": {"frame": walk(DAYS, 1), **other}}, fill)
    assert seen(prices, "a", "b").equals(pd.Series(DAYS, DAYS).shift(lag))


def test_a_weekly_bar_enters_when_its_week_is_over_and_an_ended_market_goes_stale():
    prices = read({"a": walk(DAYS), "weekly": walk(DAYS[::5]), "gone": walk(DAYS[:30])})
    weekly, gone = seen(prices, "a", "weekly"), seen(prices, "a", "gone")
    assert list(weekly[["2020-01-16", "2020-01-17"]].dt.day) == [6, 13]
    assert gone.last_valid_index() == DAYS[29] + pd.Timedelta(days=14)


@pytest.mark.parametrize("fill", ["same_close", "next_close"])
def test_appended_bars_move_nothing(fill):
    random = np.random.default_rng(0)
    closes = {
        "a": walk(DAYS[random.random(120) > 0.1]),
        "b": walk(pd.date_range("2020-01-20", DAYS[-1])),
        "c": walk(DAYS[::5]),
    }
    whole = read(closes, fill)
    for date in DAYS[70::7]:
        early = read({name: close[:date] for name, close in closes.items()}, fill)
        for viewer in closes:
            for other in closes:
                assert seen(early, viewer, other).equals(seen(whole, viewer, other)[:date])


def test_dates_and_zoned_times_cannot_share_an_account():
    hours = pd.date_range("2020-01-06", periods=500, freq="h", tz="UTC")
    with pytest.raises(EnsembleError, match="'b' has intraday times with a zone"):
        read({"a": walk(DAYS), "b": walk(hours)})


def test_a_market_costs_nothing_until_it_is_asked_for():
    closes = {name: walk(DAYS, seed) for seed, name in enumerate("abcdefgh")}
    markets = read(closes).aligned["a"].markets
    assert "h" not in markets.in_use()
    sent = pickle.loads(pickle.dumps(markets.cut(5, 50).only(["b"])))
    assert "h" in sent
    assert "h" not in markets.in_use()
    with pytest.raises(NotSent):
        sent["h"]
    assert list(markets.cut(5, 50)["h"].close) == list(closes["h"][5:50])


def test_a_cut_has_the_baskets_of_the_whole_and_does_not_leave_them_behind():
    closes = {name: walk(DAYS[seed :: 1 + seed % 2], seed) for seed, name in enumerate("abc")}
    markets = read(closes).baskets.added().views["c"]
    cut = markets.cut(40, 90)
    baskets = {name: cut[name].bars for name in ("peers", "partners", "a")}
    assert "peers" not in markets.in_use()
    assert baskets["partners"]["close"].notna().any()
    for name, bars in baskets.items():
        pd.testing.assert_frame_equal(bars, markets[name].bars.iloc[40:90], check_exact=True)


class Asks(Component):
    level: float = 0.0

    def fit(self, past):
        return Asks(level=past.markets["far"].close.iloc[-1] + past.markets["peers"]["members"].iloc[-1])

    def compute(self, markets):
        return markets.traded.close * 0 + self.level


def test_a_fit_gets_whatever_it_asks_for(tmp_path):
    closes = {"a": walk(DAYS), "b": walk(DAYS, 1), "far": walk(DAYS, 2)}
    study = Study(closes, ["a", "b"], walk_forward={"train": 100}, components={"asks": Asks()})
    prices = Prices.read(study.config)
    for _ in ("fresh", "cached"):
        walks = study.walk(prices, tmp_path, Runtime(jobs=1))
        assert (walks["b"].outputs["asks"] == closes["far"].iloc[99] + 1).all()
