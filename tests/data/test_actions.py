"""Splits, dividends, rolls and the price paid, from vendors' own columns."""

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError
from ensemble.data.readers import load
from ensemble.data.source import Source

DAYS = pd.bdate_range("2022-01-03", periods=80, name="date")
EX = 45
"""The bar on which 10 shares become 12."""


def bars_of(frame, **settings):
    return load("x", Source(frame=frame, **settings)).bars


@pytest.fixture
def share(invent):
    """What a holding is worth, the quoted closes, the returns, and the shares that one has become."""
    worth = invent(DAYS, level=50.0).close
    shares = pd.Series(np.where(np.arange(80) >= EX, 1.2, 1.0), DAYS)
    return worth, worth / shares, worth.pct_change(), shares


LAYOUTS = {
    "Tushare": lambda close, earned, shares: {"close": close, "pre_close": close / (1 + earned)},
    "Tushare's factor": lambda close, earned, shares: {"close": close, "adj_factor": 37 * shares},
    "AKShare": lambda close, earned, shares: {"收盘": close, "涨跌幅": 100 * earned},
    "a change in points": lambda close, earned, shares: {"close": close, "chg": close - close / (1 + earned)},
    "CRSP": lambda close, earned, shares: {"PRC": close, "RET": earned},
    "CRSP's factor": lambda close, earned, shares: {"PRC": -close, "CFACPR": 1.2 / shares},
    "CRSP's new names": lambda close, earned, shares: {"DlyPrc": close, "DlyRet": earned},
    "Compustat": lambda close, earned, shares: {"prccd": close, "ajexdi": 1.2 / shares, "trfd": 1.7},
    "a split": lambda close, earned, shares: {"close": close, "split": shares / shares.shift()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_quoted_prices_are_adjusted_by_the_files_own_columns(share, layout):
    worth, close, earned, shares = share
    frame = pd.DataFrame(LAYOUTS[layout](close, earned, shares) | {"open": close})
    bars = bars_of(frame[::-1])
    np.testing.assert_allclose(bars[["open", "close"]], np.c_[worth, worth])
    np.testing.assert_array_equal(bars.unadjusted_close, close)
    pd.testing.assert_frame_equal(bars_of(bars), bars, check_exact=True)
    for cut in (EX, EX + 1, 70):
        np.testing.assert_array_equal(bars_of(frame[:cut]).close, bars.close[:cut])


def test_a_named_close_and_prices_in_points_are_taken_as_they_are(share):
    _, close, earned, _ = share
    frame = pd.DataFrame({"close": close, "pre_close": close / (1 + earned)})
    for settings in ({"columns": {"close": "close"}}, {"prices": "points"}):
        np.testing.assert_array_equal(bars_of(frame, **settings).close, close)


@pytest.mark.parametrize(
    "others",
    [
        lambda close: {"prev_close": close.shift()},  # with rows missing, below
        lambda close: {"prev_close": close.shift(5)},
        lambda close: {"ret": close.pct_change().shift(-1)},
        lambda close: {"change": close.pct_change().mask(close.index == DAYS[30], 0.9)},
        lambda close: {"stock_splits": 2.0 * (close.index == DAYS[30])},
        lambda close: {"factor": 1 + close.pct_change().abs()},
    ],
)
def test_columns_that_show_no_split_change_nothing(share, others):
    frame = pd.DataFrame({"close": share[0]} | others(share[0])).drop(DAYS[[10, 50]])
    bars = bars_of(frame)
    np.testing.assert_array_equal(bars.close, frame.close)
    assert "unadjusted_close" not in bars


@pytest.mark.parametrize("heading", ["prev_close", "change"])
def test_weekends_that_were_taken_out_of_a_coins_file_are_no_splits(invent, heading):
    close = invent(pd.date_range("2022-01-03", periods=120)).close.pow(8) / 1e21
    figures = {"prev_close": close.shift(), "change": close.pct_change()}[heading]
    frame = pd.DataFrame({"close": close, heading: figures})[close.index.day_of_week < 5]
    np.testing.assert_array_equal(bars_of(frame).close, frame.close)


def test_a_factor_beside_adjusted_prices_is_refused(share):
    frame = pd.DataFrame({"close": share[0], "adj_factor": np.where(np.arange(80) < EX, 1.0, 2.0)})
    with pytest.raises(EnsembleError, match=r"2022-03-07.*adjusted already.*columns"):
        bars_of(frame)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("Close,Adj Close,Dividends,Stock Splits", "50,49,0.5,0", (49, 50, 0.5, 1)),
        ("close,adjClose,divCash,splitFactor", "50,49,0,2", (49, 50, 0, 2)),
        ("Close,Ex-Dividend,Split Ratio,Adj. Close", "50,,0.1,49", (49, 50, 0, 0.1)),
        ("close,adjusted_close,dividend_amount,split_coefficient", "50,49,1,1", (49, 50, 1, 1)),
        ("close,closeadj,closeunadj", "50,49,200", (49, 200, None, None)),
        ("Close,Unadjusted Close,Dividend", "50,200,0.3", (50, 200, 0.3, None)),
        ("$close,$factor", "1,0.04", (1, 25, None, None)),
        ("close,adjclose,factor", "1,20,0.04", (20, 25, None, None)),
        ("PRC,DIVAMT,FACPR", "50,,1", (50, None, 0, 2)),
    ],
)
def test_vendors_headings_give_the_same_fields(read, header, row, expected):
    bar = read(f"date,{header}\n2022-01-03,{row}\n").iloc[0]
    assert tuple(map(bar.get, ("close", "unadjusted_close", "dividend", "split"))) == expected


CRSP = """PERMNO,date,TICKER,BIDLO,ASKHI,PRC,VOL,RET,BID,ASK,OPENPRC
10001,20220103,AAA,49.4,49.9,49.5,100,C,49.3,49.6,49.7
10002,20220103,BBB,9.5,10.5,10,100,C,9.9,10.1,9.8
10002,20220104,BBB,-9.4,-9.6,-9.5,0,-0.050000,9.4,9.6,
10002,20220105,BBB,0,0,0,0,-99,,,
10001,20220104,AAA,49.4,49.9,49.5,100,0.000000,49.3,49.6,49.7
"""


@pytest.mark.parametrize("symbol", ["10002", "BBB"])
def test_crsp(read, symbol):
    bars = read(CRSP, symbol=symbol)[["open", "high", "low", "close"]]
    np.testing.assert_array_equal(bars, [[9.8, 10.5, 9.5, 10], [np.nan, 9.6, 9.4, 9.5]])


def test_a_bid_is_no_close_beside_prices_under_an_unknown_heading(read):
    text = "date,Bid,Ask,Deal\n2022-01-03,49.3,49.6,49.5\n"
    with pytest.raises(EnsembleError, match=r"'deal' could be the close\. Set columns"):
        read(text)
    assert read(text, symbol="bid").close.item() == 49.3


@pytest.mark.parametrize("symbols", ["", "code,"])
def test_a_close_that_comes_twice_asks_for_columns(read, symbols):
    text = f"date,{symbols}open,close_x,close_y\n2022-01-03,{symbols and 'A1,'}5,6,7\n"
    with pytest.raises(EnsembleError, match="columns"):
        read(text)
    assert read(text, columns={"close": "close_y"})[["open", "close"]].to_numpy().tolist() == [[5, 7]]


def test_a_renamed_ticker_is_one_market_and_nothing_else_is(invent):
    bars, is_old = invent(DAYS), np.arange(80) < 30
    renamed = bars.assign(symbol=np.where(is_old, "FB", "META"))
    pd.testing.assert_frame_equal(bars_of(renamed[::-1]), bars)
    for several in (
        renamed.assign(close=bars.close * np.where(is_old, 1, 1.5)),
        renamed.drop(DAYS[30:50]),
        pd.concat([renamed[:31].assign(symbol="FB"), renamed[30:]]),
        bars.assign(symbol=np.where(is_old, "ESH22", "ESM22")),
        bars.assign(symbol=["A", "B"] * 40),
    ):
        with pytest.raises(EnsembleError, match="several markets"):
            bars_of(several)


MULTIPLE_PRICES = pd.DataFrame(
    {
        "CARRY": [98, 100, 99, np.nan],
        "CARRY_CONTRACT": [20220600, 20220600, 20220900, 20220900],
        "PRICE": [100.0, 104, 101, 103],
        "PRICE_CONTRACT": [20220300, 20220300, 20220600, 20220600],
        "FORWARD": [98, 100, 99, np.nan],
        "FORWARD_CONTRACT": [20220600, 20220600, 20220900, 20220900],
    },
    DAYS[:4],
)


@pytest.mark.parametrize(
    ("prices", "close", "carry"),
    [
        ("points", [100, 104, 105, 107], [8, 16, 8, np.nan]),
        ("percent", [100, 104, 105.04, 107.12], [0.08, 16 / 104, 8 / 101, np.nan]),
    ],
)
def test_multiple_prices_lose_their_roll_gaps_and_give_a_yearly_carry(prices, close, carry):
    bars = bars_of(MULTIPLE_PRICES, prices=prices)
    np.testing.assert_allclose(bars[["close", "carry"]].T, [close, carry])
    assert bars.unadjusted_close.tolist() == [100, 104, 101, 103]
    pd.testing.assert_frame_equal(bars_of(bars, prices=prices), bars, check_exact=True)


def test_a_roll_with_no_forward_price_is_refused():
    with pytest.raises(EnsembleError, match=r"2022-01-05.*adjusted_prices_csv"):
        bars_of(MULTIPLE_PRICES.assign(FORWARD=np.nan))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %I-%p",
        "%Y-%m-%d %I %p",
        "%m/%d/%Y %I%p",
        "%Y-%m-%d %H",
        "%Y-%m-%d %H%M",
        "%Y-%m-%d_%H-%M-%S",
        "%Y-%m-%d-%H-%M",
        "%Y%m%d-%H:%M:%S",
        "%d/%m/%Y %Hh%M",
        "%d.%m.%Y %H.%M",
        "%d.%m.%Y %H.%M.%S",
        "%d%b%Y:%H:%M:%S",
        "%Y-%m-%d %H:%M:%S:000",
        "%b %d %Y %I-%p",
    ],
)
def test_times_of_day_as_they_are_written(read, invent, form):
    bars = invent(pd.date_range("2022-03-13", periods=30, freq="h"))
    pd.testing.assert_frame_equal(read(bars.set_axis(bars.index.strftime(form)).to_csv()), bars)
