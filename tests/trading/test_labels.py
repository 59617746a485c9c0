from dataclasses import replace

import numpy as np
import pytest
from trading.made_up import ledger_of, market_of, walk

from ensemble.trading.moves import Labeller

FILLS = ["next_open", "next_close", "same_close"]


@pytest.mark.parametrize(
    ("fill", "column", "wait"),
    [("next_open", "open", 1), ("next_close", "close", 1), ("same_close", "close", 0)],
)
def test_label_is_what_the_fill_earns_in_known_volatility(fill, column, wait):
    market = walk(0)
    price = market[column]
    volatility = (market.close.pct_change() ** 2).ewm(span=60).mean() ** 0.5
    expected = (price.shift(-wait - 5) / price.shift(-wait) - 1) / volatility / 5**0.5
    labels = Labeller(market, fill).labels(100, 300, 5)
    finished = 200 - 5 - wait
    np.testing.assert_allclose(labels[:finished], expected.clip(-4, 4).iloc[100 : 100 + finished])
    assert len(labels) == 200
    assert np.isnan(labels[finished:]).all()


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("stop", [1, 3, 12, 250])
def test_labels_ignore_what_follows_stop(fill, stop):
    market = walk(1)
    cut = replace(market, bars=market.bars.iloc[:stop])
    np.testing.assert_array_equal(
        Labeller(market, fill).labels(0, stop, 5), Labeller(cut, fill).labels(0, stop, 5)
    )


def test_a_bar_without_an_open_fills_at_its_close():
    market = walk(2)
    market.bars.iloc[50, market.bars.columns.get_loc("open")] = np.nan
    earned = ledger_of(market, np.ones(600)).earned
    assert earned.iloc[49] == market.open.iloc[51] / market.close.iloc[50] - 1


def test_points_labels_do_not_depend_on_the_level():
    close = walk(3).close.to_numpy()
    high, low = (Labeller(market_of(close + k, "points"), "next_open").labels(20, 590, 2) for k in (0, -500))
    np.testing.assert_allclose(high, low, atol=1e-9)


def test_labels_recover_after_a_blank_close():
    close = walk(4).close.to_numpy(copy=True)
    close[100] = np.nan
    labels = Labeller(market_of(close), "same_close").labels(0, 600, 1)
    assert (np.flatnonzero(np.isnan(labels[20:-1])) + 20).tolist() == [99, 100]
