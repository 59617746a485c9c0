from dataclasses import replace

import numpy as np
import pytest
from trading.made_up import forecast_of, keep_book, ledger_of, listed, walk

from ensemble import EnsembleError
from ensemble.trading.execution import Execution
from ensemble.trading.halts import cannot_trade
from ensemble.trading.instruments import Instrument


def halted(seed, first, stop, bars=400):
    """As vendors fill a halt: the last close, and no volume."""
    market = walk(seed, bars)
    market.bars.iloc[first:stop] = market.close.iloc[first - 1]
    market.bars["volume"] = np.where((np.arange(bars) >= first) & (np.arange(bars) < stop), 0.0, 1e6)
    return market


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
def test_an_order_waits_for_the_end_of_a_long_halt(fill):
    market = halted(0, 150, 350)
    [trade] = ledger_of(market, np.arange(100, 400) < 160, fill=fill).trades.itertuples()
    assert trade.exit_date == market.index[350]
    assert trade.exit_price == (market.open if fill == "next_open" else market.close).iloc[350]


def test_no_order_fills_on_days_locked_at_a_limit():
    market = walk(0, 200)
    for bar in range(150, 162):
        market.bars.iloc[bar] = 0.9 * market.close.iloc[bar - 1]
    market.bars.iloc[162:] *= 0.9**12
    assert np.flatnonzero(cannot_trade(market)).tolist() == list(range(150, 162))
    [trade] = ledger_of(market, np.arange(100, 200) < 149).trades.itertuples()
    assert trade.exit_date == market.index[162]


def test_files_that_never_have_volume_or_a_range_trade_as_ever():
    market = walk(0)
    assert not cannot_trade(replace(market, bars=market.bars.assign(volume=0.0))).any()
    flat = market.bars.assign(open=market.close, high=market.close, low=market.close)
    assert not cannot_trade(replace(market, bars=flat)).any()


def test_a_feed_that_stops_reporting_volume_does_not_halt_for_ever():
    market = walk(0)
    market.bars["volume"] = 1.0 * (np.arange(600) < 200)
    assert not cannot_trade(market)[230:].any()


def test_later_bars_change_no_judgement():
    market = halted(1, 150, 170)
    market.bars["volume"] *= np.random.default_rng(0).random(400) > np.linspace(0, 0.9, 400)
    whole = cannot_trade(market)
    for bars in range(2, 400, 13):
        assert (cannot_trade(market.cut(0, bars)) == whole[:bars]).all()


@pytest.mark.parametrize("has_bars", [True, False])
def test_a_halted_markets_money_is_not_spent_twice(has_bars):
    market, other = halted(0, 150, 250), walk(1, 400)
    score = np.where(np.arange(400) < 149, 1.0, -1.0)
    is_kept = has_bars | (market.volume.to_numpy() > 0)
    settings = {"base": "equal", "tilt": 0.5, "max_exposure": 1, "compounding": "full", "cost_band": False}
    book = keep_book(
        {
            "halted": forecast_of(
                replace(market, bars=market.bars[is_kept]), score[is_kept][100:], **settings
            ),
            "other": forecast_of(other, -score[100:], **settings),
        }
    )
    # The purchase that was ordered with the sale fills, as nobody knew of the halt. The next order undoes it.
    assert book.balance[53:150].min() > -0.02
    assert book.ledgers["other"].position.iloc[160] == pytest.approx(1, abs=0.05)


def test_a_delisted_markets_money_is_free_after_a_year():
    settings = {"base": "equal", "tilt": 0, "max_exposure": 1}
    ended = forecast_of(walk(0, 600).cut(0, 150), np.zeros(50), **settings)
    book = keep_book({"ended": ended, "on": forecast_of(walk(1, 600), np.zeros(500), **settings)})
    position = book.ledgers["on"].position
    assert position.iloc[300] == pytest.approx(0.5, abs=0.05)
    assert position.iloc[320] == 1


def test_rolls_do_not_say_what_a_market_is():
    with pytest.raises(EnsembleError, match="Add `kind: future`"):
        Execution().for_market(listed(rolls=4))
    for kind in ("share", "future"):
        instrument = Instrument.of(walk(0), Execution().for_market(listed(rolls=4, kind=kind)))
        assert instrument.is_future == instrument.is_contract == (kind == "future")
