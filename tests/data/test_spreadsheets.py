"""Files that could be misread without a word."""

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, read_prices
from ensemble.data.bad_bars import bad_bars

DAYS = pd.bdate_range("2021-01-04", periods=40)


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ("Date,SPY,,Date,TLT", {"symbol": "TLT"}),
        ("Date,SPY,,Date.1,TLT", {"symbol": "TLT"}),
        ("SPY date,SPY,,TLT date,TLT close", {"symbol": "TLT"}),
        (",SPY,,,TLT", {"symbol": "TLT"}),
        ("SPY,,,TLT,\nDate,PX_LAST,,Date,PX_LAST", {"symbol": "TLT"}),
        ("Date,Close,,Date,Close", {"columns": {"close": 5}}),
    ],
)
def test_markets_side_by_side_keep_their_own_dates(read, header, settings):
    rows = [f"{DAYS[n]:%F},{n + 100},,{DAYS[n + 3]:%F},{n + 0.5}" for n in range(30)]
    bars = read("\n".join([header, *rows]), **settings)
    assert bars.close.to_dict() == {DAYS[n + 3]: n + 0.5 for n in range(30)}


@pytest.mark.parametrize("tickers_on_top", [True, False])
def test_merged_headings_span_their_columns(tmp_path, invent, tickers_on_top):
    frames = {"SPY": invent(DAYS), "TLT": invent(DAYS, 1)}
    wide = pd.concat(frames, axis=1, names=["Ticker", "Price"])
    (wide if tickers_on_top else wide.swaplevel(axis=1).sort_index(axis=1)).to_excel(tmp_path / "a.xlsx")
    for symbol, frame in frames.items():
        pd.testing.assert_frame_equal(read_prices(tmp_path / "a.xlsx", symbol=symbol), frame)


@pytest.mark.parametrize(
    "headings",
    [
        "Close,Adj Close (USD)",
        "Close,Split Adjusted Close",
        "Last,Adj. Last",
        "Price,Adj Price",
        "Close Close price adjusted for splits.,Adj Close Adjusted close price adjusted for splits and more.",
    ],
)
def test_an_adjusted_close_is_not_passed_over(read, headings):
    bars = read(f"Date,Open,{headings}\n2021-01-04,98,100,50\n2021-01-05,50,51,51")
    assert bars.to_numpy().tolist() == [[49, 50, 100], [50, 51, 51]]


def test_an_adjusted_close_with_no_header_is_not_taken_for_volume(read, invent):
    bars = invent(DAYS)
    bars.insert(4, "adjusted", (bars.close / 2).round(2))
    with pytest.raises(EnsembleError, match="adj_close: 6"):
        read(bars.to_csv(header=False))
    named = {"open": 2, "close": 5, "adj_close": 6}
    np.testing.assert_allclose(read(bars.to_csv(header=False), columns=named).close, bars.adjusted)


def test_a_narrow_space_may_stand_before_pm(read):
    bars = read("Date,Close\n1/13/2021 4:00\u202fPM,5\n1/14/2021 4:00\u202fPM,6")
    assert list(bars.index.hour) == [16, 16]


@pytest.mark.parametrize("mark", [0, -99.99])
def test_a_number_that_stands_for_a_missing_close_is_reported(aligned, invent, mark):
    related = invent(DAYS).close
    related.iloc[20] = mark
    _, readings = aligned(a=invent(DAYS, 1), b=related)
    assert [(problem.kind, problem.dates) for problem in bad_bars(readings["b"])] == [
        ("spike", ("2021-02-01",))
    ]


def test_dates_that_mostly_fail_ask_for_their_format(read):
    text = "Date,Close\n" + "\n".join(f"{day:%m.%d.%Y},5" for day in DAYS)
    with pytest.raises(EnsembleError, match="Set date_format"):
        read(text)
    assert read(text, date_format="%m.%d.%Y").index.tolist() == DAYS.tolist()
