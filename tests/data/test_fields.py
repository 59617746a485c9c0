"""A file's other columns of numbers."""

import numpy as np
import pandas as pd
import pytest

nan = np.nan


def test_fields_follow_the_prices_and_are_never_adjusted(read):
    bars = read(
        "Date,Net Long,Open,Close,Adj Close,carry,Remark,Volume\n"
        "2020-01-03,-7,50,51,51,,fine,9\n2020-01-02,0,98,100,50,1.5%,ok,8\n"
    )
    assert list(bars) == ["open", "close", "volume", "unadjusted_close", "net_long", "carry"]
    np.testing.assert_array_equal(bars, [[49, 50, 8, 100, 0, 0.015], [50, 51, 9, 51, -7, nan]])


@pytest.mark.parametrize("cell", ["soon", "inf", "1e999", '"1,5"', "2020-01-01"])
def test_a_bad_cell_in_a_field_is_a_blank_with_a_note(read, cell):
    bars = read(f"date,close,carry\n2020-01-02,1.5,2\n2020-01-03,1.5,{cell}\n2020-01-06,1.5,3\n")
    np.testing.assert_array_equal(bars.carry, [2, nan, 3])
    assert "1 cell of 'carry'" in bars.attrs["notes"][0]


def test_a_field_has_a_decimal_comma_beside_whole_prices(read):
    assert read("date;close;carry\n2020-01-02;15;0,25\n").carry.tolist() == [0.25]


def test_a_field_is_there_before_its_first_number(read):
    assert read("date,close,carry\n2020-01-02,15,\n").carry.isna().all()


def test_a_repeated_bar_that_differs_only_in_a_field_still_reads(read):
    assert read("date,close,batch\n2020-01-02,15,1\n2020-01-02,15,2\n").close.tolist() == [15]


def test_a_lone_series_answers_to_its_heading(read):
    assert read("date,Net Long\n2020-01-02,-5\n").iloc[0].to_dict() == {"close": -5, "net_long": -5}


@pytest.mark.parametrize(
    "text",
    [
        "date,symbol,close,carry\n2020-01-02,A,1,2\n2020-01-02,B,3,4\n",
        "date,A_close,A_carry,B_close,B_carry\n2020-01-02,1,2,3,4\n",
        "Price,Close,Close,Carry,Carry\nTicker,A,B,A,B\nDate,,,,\n2020-01-02,1,3,2,4\n",
    ],
)
def test_a_market_gets_its_own_fields_only(read, text):
    assert read(text, symbol="B").iloc[0].to_dict() == {"close": 3, "carry": 4}


def test_other_markets_are_no_fields(read):
    assert list(read("date,SPY,TLT\n2020-01-02,5,6\n", symbol="TLT")) == ["close"]


def test_a_negative_field_is_aligned_and_delayed_like_its_bar(aligned, invent):
    bars = invent(pd.bdate_range("2020-01-01", periods=80)).assign(carry=-np.arange(80.0))
    markets = aligned(a=bars, b={"frame": bars, "delay": 2})[0].markets
    assert (markets["a"]["carry"].iloc[-1], markets["b"]["carry"].iloc[-1]) == (-79, -77)
