"""Files as vendors and spreadsheets write them."""

import csv
import io
import random

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError

BARS = [[1010.5, 1012.25, 1009.0, 1011.75], [1011.0, 1015.5, 1010.25, 1014.5]]
A, B = "1010.5,1012.25,1009,1011.75", "1011,1015.5,1010.25,1014.5"
OHLC = "Date,Open,High,Low,Close"
PLAIN = f"{OHLC}\n2021-03-15,{A}\n2021-03-16,{B}\n"
DIALECTS = {
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned with spaces": PLAIN.replace(",", "    "),
    "space after comma": PLAIN.replace(",", ", "),
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "titles": f"Acme Corp, daily\nFrom,2021-03-15\nExported,2021-04-01,12 rows\nPrice,USD\n\n{PLAIN}",
    "footer": f'{PLAIN},,,,\nTotal,1,2,3,4\n"Downloaded as of 04-04-2021 04:39pm"\n',
    "units": f"{OHLC}\n,USD,USD,USD,USD\n2021-03-15,{A}\n2021-03-16,{B}\n",
    "joined downloads": f"{OHLC}\n2021-03-15,{A}\n{OHLC}\n2021-03-15,{A}\n\n2021-03-16,{B}",
    "index column": f",{OHLC}\n0,2021-03-15,{A}\n1,2021-03-16,{B}\n",
    "unnamed dates": PLAIN.removeprefix("Date"),
    "row names": PLAIN.removeprefix("Date,"),
    "quantmod": PLAIN.replace(OHLC, "Index,AB.Open,AB.High,AB.Low,AB.Close"),
    "numbered": PLAIN.replace(OHLC, "date,1. open,2. high,3. low,4. close"),
    "bloomberg": PLAIN.replace(OHLC, "Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST"),
    "with units": PLAIN.replace(OHLC, "Date (UTC),Open (USD),High (USD),Low (USD),Close (USD)"),
    "letters": PLAIN.replace(OHLC, "t,o,h,l,c"),
    "french": PLAIN.replace(OHLC, "Date,Ouverture,Plus haut,Plus bas,Clôture"),
    "rivals": f"{OHLC},Prev Close,Last,52W High\n2021-03-15,{A},1,2,3\n2021-03-16,{B},1,2,3\n",
    "metastock": f"<TICKER>,<PER>,<DATE>,<OPEN>,<HIGH>,<LOW>,<CLOSE>\nX,D,210315,{A}\nX,D,210316,{B}\n",
    "no header": f"03/15/2021,{A}\n03/16/2021,{B}\n",
    "no header, ticker": f"ON,20210315,{A}\nON,20210316,{B}\n",
    "no header, time": f"20210315,000000,{A}\n20210316,000000,{B}\n",
    "no header, index": f"0,2021.03.15,00:00,{A}\n1,2021.03.16,00:00,{B}\n",
    "bare holiday": f"{OHLC}\n2021-03-12\n2021-03-15,{A}\n2021-03-16,{B},\n2021-03-17,null,null,null,null\n",
    "yfinance": f"Price,Open,High,Low,Close\nTicker,7203,7203,7203,7203\nDate,,,,\n"
    f"2021-03-15,{A}\n2021-03-16,{B}",
    "german": "Datum;Erster;Hoch;Tief;Schlusskurs\n16.03.21;1.011,00;1.015,50;1.010,25;1.014,50 €\n"
    "15.03.21;1.010,50;1.012,25;1.009,00;1.011,75 €\n",
    "dividend row": f"{PLAIN}2021-03-16,0.5 Dividend,,,\n",
    "long disclaimer": f'{PLAIN}"Past prices, as of 2021,\nare no guide."\n',
    "year, month, day": f"Year,Month,Day,Open,High,Low,Close\n2021,3,15,{A}\n2021,3,16,{B}\n",
    "swiss": f"{OHLC}\n2021-03-15,1'010.5,1'012.25,1'009,CHF 1'011.75\n2021-03-16,{B}\n",
    "investing": '"Date","Price","Open","High","Low","Change %"\n'
    '"Mar 16, 2021","1,014.50","1,011.00","1,015.50","1,010.25","0.3%"\n'
    '"Mar 15, 2021","$1,011.75","1,010.50","1,012.25","1,009.00","-1.2%"\n',
}


@pytest.mark.parametrize("name", DIALECTS)
def test_a_dialect_gives_the_same_bars(read, name):
    bars = read(DIALECTS[name])
    fields = {"rivals": ["prev_close", "last", "52w_high"], "investing": ["change"]}.get(name, [])
    assert list(bars) == ["open", "high", "low", "close", *fields]
    assert list(bars.index) == list(pd.to_datetime(["2021-03-15", "2021-03-16"]))
    assert bars.iloc[:, :4].to_numpy().tolist() == BARS


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["31-Dec-65", "03-Jan-66"], ["1965-12-31", "1966-01-03"]),
        (["12/31/99", "01/03/00"], ["1999-12-31", "2000-01-03"]),
        (["991231", "000103"], ["1999-12-31", "2000-01-03"]),
        (["21/01/29", "21/02/01"], ["2021-01-29", "2021-02-01"]),
        (["29/01/21", "01/02/21"], ["2021-01-29", "2021-02-01"]),
        (["01.07.2020", "02.07.2020"], ["2020-07-01", "2020-07-02"]),
        (["130120", "140120"], ["2020-01-13", "2020-01-14"]),
        (["20200102 09:30:00 US/Eastern"], ["2020-01-02 09:30"]),
        (["29012021", "01022021"], ["2021-01-29", "2021-02-01"]),
        (["02JAN2020", "03JAN2020"], ["2020-01-02", "2020-01-03"]),
        (["Friday, May 1st, 2020", "Monday, May 4th, 2020"], ["2020-05-01", "2020-05-04"]),
        (["2. März 2020", "1. Okt. 2020"], ["2020-03-02", "2020-10-01"]),
        (["2020-01", "2020-02"], ["2020-01-01", "2020-02-01"]),
        (["202001", "202002"], ["2020-01-01", "2020-02-01"]),
        (["Jan 2020", "Feb 2020"], ["2020-01-01", "2020-02-01"]),
        (["43832", "43833.5"], ["2020-01-02", "2020-01-03 12:00"]),
        (["-86400", "0", "86400"], ["1969-12-31", "1970-01-01", "1970-01-02"]),
        (["-315619200000", "-315532800000"], ["1960-01-01", "1960-01-02"]),
        (["31536000", "31622400"], ["1971-01-01", "1971-01-02"]),
        (["1577975400000000", "1577975460000000"], ["2020-01-02 14:30Z", "2020-01-02 14:31Z"]),
        (["202001020930", "202001020931"], ["2020-01-02 09:30", "2020-01-02 09:31"]),
        (["20200102 093000", "20200102 093100"], ["2020-01-02 09:30", "2020-01-02 09:31"]),
        (["1/13/2020 12:00 AM", "1/13/2020 1:05 PM"], ["2020-01-13 00:00", "2020-01-13 13:05"]),
        (["2020-03-08T01:00-05:00", "2020-03-08T03:00-0400"], ["2020-03-08 06:00Z", "2020-03-08 07:00Z"]),
        (
            ["13.01.2020 01:00:00.000 GMT+0200", "13.01.2020 02:00:00.000 GMT+0200"],
            ["2020-01-12 23:00Z", "2020-01-13 00:00Z"],
        ),
        (["2020-03-06 00:00:00-05:00", "2020-03-09 00:00:00-04:00"], ["2020-03-06", "2020-03-09"]),
        (["2020-03-05 00:00:00+09:00", "2020-03-06 00:00:00+09:00"], ["2020-03-05", "2020-03-06"]),
    ],
)
def test_dates(read, cells, times):
    bars = read("date,close\n" + "".join(f'"{cell}",1.5\n' for cell in cells))
    assert list(bars.index) == [pd.Timestamp(time) for time in times]


def test_two_digit_years_run_on_over_a_century(read):
    dates = pd.date_range("1926-01-31", "2024-12-31", freq="ME")
    assert list(read("date,close\n" + "".join(f"{d:%m/%d/%y},1\n" for d in dates)).index) == list(dates)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("(1,234.50)", -1234.5),
        ("\u22122.5", -2.5),
        ("2.5-", -2.5),
        ("-$3.5", -3.5),
        ("4.25%", 4.25),
        ("1,23,456.5", 123456.5),
        ("1 234.5", 1234.5),
        ("1E-3", 0.001),
    ],
)
def test_numbers(read, cell, number):
    assert read(f'date,close\n2020-01-02,"{cell}"\n2020-01-03,1.5\n').close.iloc[0] == number


def test_volumes_in_thousands_and_millions(read):
    bars = read("date,close,Vol.\n2020-01-02,1.5,1.43B\n2020-01-03,1.5,12.5K\n2020-01-06,1.5,-\n")
    np.testing.assert_array_equal(bars.volume, [1.43e9, 12_500, np.nan])


@pytest.mark.parametrize(
    ("text", "message", "settings", "first"),
    [
        (
            "date,close\n01/02/2020,5\n02/02/2020,6\n",
            r"csv:2: '01/02/2020' could be 1 February.*2 January.*date_format",
            {"date_format": "%d/%m/%Y"},
            ("2020-02-01", 5),
        ),
        (
            'date,close\n2020-01-02,"1,234"\n',
            r"csv:2: '1,234'.*Set decimal",
            {"decimal": "."},
            ("2020-01-02", 1234),
        ),
        ("date;close\n2020-01-02;1.234\n", "Set decimal", {"decimal": ","}, ("2020-01-02", 1234)),
        (
            "date,buy,sell\n2020-01-02,5,6\n",
            r"'buy' \(2\), 'sell' \(3\).*columns",
            {"columns": {"close": "SELL"}},
            ("2020-01-02", 6),
        ),
        (
            "date,last,latest\n2020-01-02,5,6\n",
            "could be the close",
            {"columns": {"close": 3}},
            ("2020-01-02", 6),
        ),
        ("2020-01-02,5,600\n", "no header.*columns", {"columns": {"close": 2}}, ("2020-01-02", 5)),
        ("2020-01-02,5,6,7,4\n", "not in the order", {"columns": {"close": 3}}, ("2020-01-02", 6)),
        ("date,close\n2020#002,5\n", "date_format", {"date_format": "%Y#%j"}, ("2020-01-02", 5)),
        (
            "date,ticker,close\n2020-01-02,NA,5\n2020-01-02,0700,6\n",
            "'NA', '0700'.*symbol",
            {"symbol": "0700"},
            ("2020-01-02", 6),
        ),
        ("date,SPY,TLT\n2020-01-02,5,6\n", "'SPY'.*'TLT'.*symbol", {"symbol": "tlt"}, ("2020-01-02", 6)),
        ("date,HD,LOW\n2020-01-02,5,6\n", "symbol", {"symbol": "LOW"}, ("2020-01-02", 6)),
        ("date,7203,6758\n2020-01-02,5,6\n", "symbol", {"symbol": "6758"}, ("2020-01-02", 6)),
        ("date,A_close,B_close\n2020-01-02,5,6\n", "'A', 'B'.*symbol", {"symbol": "B"}, ("2020-01-02", 6)),
        (
            "Price,Close,Close\nTicker,A,B\nDate,,\n2020-01-02,5,6\n",
            "'A', 'B'.*symbol",
            {"symbol": "B"},
            ("2020-01-02", 6),
        ),
        (
            "Ticker,A,B\nPrice,Close,Close\nDate,,\n2020-01-02,5,6\n",
            "'A', 'B'.*symbol",
            {"symbol": "B"},
            ("2020-01-02", 6),
        ),
    ],
)
def test_what_is_left_open_is_refused_until_a_setting_settles_it(read, text, message, settings, first):
    with pytest.raises(EnsembleError, match=message):
        read(text)
    bars = read(text, **settings)
    assert (bars.index[0], bars.close.iloc[0]) == (pd.Timestamp(first[0]), first[1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2021-02-30,1,2,1,2", "csv:5: '2021-02-30' is not a date"),
        ("soon,1,2,1,2", "csv:5: 'soon' is not a date"),
        (",1,2,1,2", "csv:5: '' is not a date"),
        ("2021-03-17,1,2,1,about 2", "csv:5: 'about 2' under 'Close' is not a number"),
        ("2021-03-17,1,2,1,inf", "csv:5: 'inf'.*not finite"),
        ('2021-03-17,1,2,1,"2,5"', "csv:5: '2,5'.*not a number"),
        ("2021-03-17,1,2,1,118'16", "csv:5: .*not a number"),
        ("2021-03-17,1,2,1", "csv:5: this row has 4 cells where 5"),
        ("2021-03-17,1,2,1,1,002.5", "csv:5: this row has 6 cells where 5"),
        ('2021-03-17,1,2,1,"2', "csv:5: .*quote"),
        ("2021-03-17 25:00,1,2,1,2", "csv:5: '25:00' is not a time"),
        ("2021-03-16,1,2,1,2", "csv:5: 2021-03-16 is a duplicate of line 3"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(read, row, message):
    later = "".join(f"2021-04-{day},{A}\n" for day in range(10, 15))
    with pytest.raises(EnsembleError, match=message):
        read(f"{PLAIN}\n{row}\n{later}")


@pytest.mark.parametrize(
    "text", ["", "\n\n", f"{OHLC}\n", "<html><body>Too many requests</body></html>", "\0\1\2"]
)
def test_a_file_with_no_prices_is_refused(read, text):
    with pytest.raises(EnsembleError, match=r"prices\.csv: "):
        read(text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2020-01-02,118'165,", "not a number"),
        ("201001,5,\n201002,6,", "could be"),
        ("1200102,5,\n1200103,6,", "not a date"),
        ("1735689540000,5,\n173568,6,", "not a time in"),
        ("9999-12-31,5,", "no date for a price"),
        ('2020-01-02,5,"said\n2020-01-03,6,', "opens a quote"),
    ],
)
def test_lookalikes_are_not_misread(read, rows, message):
    with pytest.raises(EnsembleError, match=message):
        read(f"date,close,remark\n{rows}")


def test_with_no_header_a_bad_cell_is_named_by_its_column(read):
    with pytest.raises(EnsembleError, match="csv:2: 'about 2' in column 5 is not a number"):
        read(f"2021-03-15,{A}\n2021-03-16,1,2,1,about 2\n")


def test_an_unknown_symbol_gets_the_nearest(read):
    with pytest.raises(EnsembleError, match="Did you mean 'SPY'"):
        read("date,symbol,close\n2020-01-02,SPY,5\n", symbol="SPX")


def test_nothing_is_dropped_or_merged_silently(read):
    notes = " ".join(read(f"Acme\n{PLAIN}2021-03-15,{A}\n2021-03-17,.,.,.,.\nThe end\n").attrs["notes"])
    for words in (
        "'Acme'",
        "line 7, 'The end'",
        "no close, the first on 2021-03-17",
        "Merged 1 row",
    ):
        assert words in notes


def test_a_split_adjusts_all_four_prices(read):
    bars = read(f"{OHLC},Adj Close\n2020-01-02,98,104,96,100,50\n2020-01-03,50,52,49,51,51\n")
    assert bars.to_numpy().tolist() == [[49, 52, 48, 50, 100], [50, 52, 49, 51, 51]]
    assert bars.columns[-1] == "unadjusted_close"


def test_an_open_of_zero_is_missing_unless_prices_reach_zero(read):
    assert np.isnan(read(f"{OHLC}\n2020-01-02,0,11,9,10\n").open.iloc[0])
    assert read(f"{OHLC}\n2020-01-02,0,2,-1,1\n").open.iloc[0] == 0


def test_a_time_zone_places_the_hour_that_comes_twice(read):
    text = "date,close\n" + "".join(f"2020-11-01 0{h}:00,{n}\n" for n, h in enumerate([0, 1, 1, 2], 1))
    bars = read(text, timezone="America/New_York")
    assert list(bars.index) == list(pd.date_range("2020-11-01 04:00Z", periods=4, freq="h"))
    with pytest.raises(EnsembleError, match="clocks change"):
        read("date,close\n2020-03-08 01:30,1\n2020-03-08 02:30,2\n", timezone="America/New_York")


DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y%m%d", "%d-%b-%y", "%B %d, %Y"]


def in_a_random_dialect(bars, rng):
    decimal, grouped, sign = rng.choice(".,"), rng.random() < 0.5, rng.choice(["", "", "$", "€ "])
    marks = str.maketrans({".": decimal, ",": rng.choice([" ", "," if decimal == "." else "."])})
    day, intraday = rng.choice(DATE_FORMATS), bars.index[0].hour > 0
    columns = {"Date": bars.index.strftime(day)}
    if intraday and rng.random() < 0.5:
        columns["Time"] = bars.index.strftime(rng.choice(["%H:%M", "%H%M%S", "%I:%M:%S %p"]))
    elif intraday:
        columns["Date"] = bars.index.strftime(f"{day} %H:%M:%S")
    for name in bars:
        shape = ("," if grouped else "") + (".0f" if name == "volume" else ".2f")
        columns[name] = [sign * (name != "volume") + format(x, shape).translate(marks) for x in bars[name]]
    names, header = list(columns), rng.random() < 0.75
    if header:
        columns["Remark"] = ["ok"] * len(bars)
        names = rng.sample(list(columns), len(columns))
    rows = list(zip(*(columns[name] for name in names), strict=True))[:: rng.choice([1, -1])]
    case = rng.choice([str.upper, str.title, "<{}>".format])
    title, footer = ([[text]] * rng.randrange(2) for text in ("Prices for 2020", "Source: Acme, 2021"))
    out = io.StringIO()
    quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(out, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=end)
    writer.writerows(title + [map(case, names)] * header + rows + footer)
    return out.getvalue()


@pytest.mark.parametrize("seed", range(6))
def test_random_dialects_read_back(read, invent, seed):
    rng = random.Random(seed)
    for case in range(50):
        start = pd.Timestamp(rng.randrange(1955, 2024), rng.randrange(1, 13), 9)
        daily = pd.bdate_range(start, periods=40)
        index = rng.choice([daily, pd.date_range(start + pd.Timedelta("9h"), periods=60, freq="5h")])
        bars = invent(index, case, rng.choice([5.0, 1000.0, 50_000.0]))
        text = in_a_random_dialect(bars, rng)
        pd.testing.assert_frame_equal(read(text), bars, check_exact=True, obj=text[:300])


def test_damaged_files_are_read_or_refused_but_never_crash(read, invent):
    rng, refused = random.Random(0), 0
    for case in range(300):
        text = list(in_a_random_dialect(invent(pd.bdate_range("2020-01-09", periods=8), case), rng))
        for _ in range(rng.randrange(1, 6)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(12)] = rng.choice(
                ['"', "\n", ",", ";", "-", "e", "9" * 20, ":", "é", "", " "]
            )
        try:
            assert read("".join(text)).index.is_monotonic_increasing
        except EnsembleError as error:
            assert "cannot be read" not in str(error)
            refused += 1
    assert 0 < refused < 300
