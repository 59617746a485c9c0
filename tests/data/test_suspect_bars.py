import numpy as np
import pandas as pd
import pytest
from universes import DAYS, long, prices_of, share

from ensemble import EnsembleError
from ensemble.data.readers import Reading
from ensemble.data.source import Source
from ensemble.data.suspect_bars import made_harmless

PRICES = ["open", "high", "low", "close"]
DAY = DAYS[100]


def judged(bars, **settings):
    reading, suspects = made_harmless(Reading("it", Source(frame=bars, **settings), bars))
    return reading.bars, {DAYS.get_loc(one.date): one.kind for one in suspects}


def moved(ratio, volume=1.0, until=None):
    bars = share(0)
    bars.loc[DAY:until, PRICES] *= ratio
    bars.loc[DAY, "volume"] *= volume
    return bars


def with_cell(column, ratio):
    bars = share(0)
    bars.loc[DAY, column] *= ratio
    return bars


FAULTS = {
    "2:1 split": (moved(1 / 2, volume=4), {100: "jump"}),
    "5:4 split": (moved(4 / 5, volume=1.25), {100: "jump"}),
    "reverse split": (moved(10, volume=0.1), {100: "jump"}),
    "split in closes alone": (moved(1 / 3)[["close"]], {100: "jump"}),
    "bad bar": (moved(1.4, until=DAY), {100: "jump", 101: "way_back"}),
    "three bars in pence": (moved(100, until=DAYS[102]), {100: "jump", 103: "way_back"}),
    "bad close": (with_cell("close", 0.85), {100: "outside_range", 101: "way_back"}),
    "bad close and high": (with_cell(["close", "high"], 2), {100: "jump", 101: "way_back"}),
    "bad open": (with_cell(["open", "low"], 0.5), {100: "open"}),
    "bad high": (with_cell("high", 10), {100: "range"}),
    "zero": (with_cell("close", 0), {100: "no_price"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_nothing_can_be_earned_on_a_fault(fault):
    bars, expected = FAULTS[fault]
    mended, found = judged(bars)
    assert found == expected
    prices = np.log(mended[mended.columns.intersection(PRICES)])
    assert prices.sub(prices["close"].shift(), axis=0).abs().max().max() < 0.08
    assert mended["close"].pct_change()[110:].tolist() == pytest.approx(
        bars["close"].pct_change()[DAYS[len(DAYS) - len(mended) + 110] :].tolist()
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_no_later_bar_changes_what_was_done(fault):
    bars, _ = FAULTS[fault]
    whole, _ = judged(bars)
    for length in range(99, 106):
        cut, _ = judged(bars[:length])
        pd.testing.assert_frame_equal(
            cut.reindex(columns=whole.columns), whole[: len(cut)], check_exact=True, check_freq=False
        )


def test_crashes_and_bids_stand():
    slide = moved(0.6, volume=3)
    slide.loc[DAY, ["open", "high"]] = share(0).loc[DAY, ["open", "high"]]
    rebound = moved(0.5, volume=20, until=DAY)
    for bars in (moved(0.5, volume=20), moved(1.6, volume=15), slide, rebound, moved(0.58)[["close"]]):
        mended, found = judged(bars)
        assert found == {}
        assert mended is bars


def test_a_move_after_a_long_halt_stands():
    assert judged(moved(0.7).drop(DAYS[30:100]))[1] == {}


def test_a_failure_in_a_halt_is_a_loss_but_a_split_is_not():
    assert judged(moved(0.06).drop(DAYS[85:100]))[1] == {}
    assert judged(moved(0.06).drop(DAYS[:83]).drop(DAYS[85:100]))[1] == {}
    assert judged(moved(0.1).drop(DAYS[85:100]))[1] == {100: "jump"}


def test_closes_alone_take_a_wild_shares_crash_for_no_split():
    halved = moved(0.5)[["close"]]
    assert judged(halved)[1] == {100: "jump"}
    halved["close"] *= np.where(np.arange(len(DAYS)) < 100, np.resize([1.07, 1.0], len(DAYS)), 1.0)
    assert judged(halved)[1] == {}


def test_the_price_paid_is_evidence():
    paid = share(0)["close"]
    assert judged(moved(0.8, volume=10).assign(unadjusted_close=paid))[1] == {100: "adjustment"}
    limit_down = moved(0.8)
    after_a_dividend = limit_down["close"] * np.where(DAYS[50] > DAYS, 1.02, 1)
    assert judged(limit_down.assign(unadjusted_close=after_a_dividend))[1] == {}


def test_lots_are_still_bought_at_the_price_in_the_file():
    bars = moved(1 / 2)
    assert judged(bars)[0]["unadjusted_close"][DAY:].equals(bars["close"][DAY:])


def test_accept_spares_a_date():
    assert judged(moved(1 / 2), accept=str(DAY.date()))[1] == {}


def test_a_code_in_a_field_is_left_blank():
    mended, found = judged(share(0).assign(value=np.where(DAYS == DAY, -9999, 1.5)))
    assert found == {100: "cell"}
    assert mended["value"].isna().sum() == 1


def test_a_universe_lists_and_counts_them():
    prices = prices_of({"frame": long({"A": moved(1 / 2), "B": share(1)}), "members": "all"})
    [row] = prices.suspect_bars.itertuples()
    assert (row.date, row.market, row.kind) == (DAY, "A", "jump")
    assert row.change == pytest.approx(-0.5, abs=0.03)
    assert prices.panel.close["A"].pct_change()[DAY] == pytest.approx(0, abs=1e-12)
    assert "1 suspect bar in 1 market" in prices.qualities()[0].warnings[0]


def test_prices_that_are_often_below_zero_are_refused():
    closes = pd.DataFrame({"A": share(0)["close"] - 55, "B": share(1)["close"]})
    with pytest.raises(EnsembleError, match="prices: points"):
        prices_of(closes)
