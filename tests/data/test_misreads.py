"""Foreign headings and encodings, rival closes, and dates that a spreadsheet has spoiled."""

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date

from ensemble import EnsembleError, read_prices

DAYS = pd.bdate_range("2021-01-04", periods=40, name="date")
OHLC = ["open", "high", "low", "close"]


def same(found, expected):
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_exact=True)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("gbk", "日期,开盘,最高,最低,收盘,成交量"),
        ("gbk", "交易日期,开盘价(元),最高价(元),最低价(元),收盘价(元),成交量(股)"),
        ("big5", "日期,開盤價,最高價,最低價,收盤價,成交股數"),
        ("shift_jis", "日付,始値,高値,安値,終値,出来高"),
        ("euc_kr", "날짜,시가,고가,저가,종가,거래량"),
        ("cp1252", "Datum,Eröffnung,Höchst,Tiefst,Schluss,Stück"),
        ("cp1252", "Date,Open,Höchstkurs,Low,Close,Volume"),
        ("mac_roman", "Datum,Eröffnung,Höchst,Tiefst,Schluss,Stück"),
        ("cp1252", "Data,Abertura,Máxima,Mínima,Último,Vol."),
        ("cp1250", "Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen"),
        ("cp1251", "Дата,Откр.,Макс.,Мин.,Цена,Объём"),
        ("utf-8", "日付け,始値,高値,安値,終値,出来高"),
        *((encoding, "") for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
    ],
)
def test_any_usual_encoding_gives_the_same_prices_or_is_asked_for(tmp_path, invent, encoding, header, count):
    bars, path = invent(DAYS[:count]), tmp_path / "a.csv"
    path.write_bytes(f"{header}\r\n{bars.to_csv(header=False)}".lstrip().encode(encoding))
    same(read_prices(path, encoding=encoding), bars)
    try:
        found = read_prices(path)
    except EnsembleError as error:
        is_plain = encoding in ("utf-8", "utf-16", "utf-32")
        assert "encoding" in str(error) and not is_plain
    else:
        same(found, bars.drop(columns="volume"))


def test_an_encoding_that_cannot_be_told_is_asked_for(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("Date,Άνοιγμα,Κλείσιμο\n2021-01-04,5,6\n".encode("cp1253"))
    with pytest.raises(EnsembleError, match="set encoding"):
        read_prices(path, columns={"close": "Κλείσιμο"})
    assert read_prices(path, columns={"close": "Κλείσιμο"}, encoding="cp1253").close.item() == 6
    for wrong, message in (("utf-8", "not text in utf-8. Set encoding"), ("greek!?x", "unknown encoding")):
        with pytest.raises(EnsembleError, match=message):
            read_prices(path, encoding=wrong)


@pytest.mark.parametrize("lost", ["??", "\ufffd\ufffd"])
def test_the_one_legible_heading_is_not_taken_for_the_close(read, lost):
    with pytest.raises(EnsembleError, match="no close was found"):
        read(f"{lost},{lost},{lost},{lost}ab\n2021-01-04,5,6,900\n")


@pytest.mark.parametrize("language", ["fr", "pt", "de", "es", "it", "nl", "pl", "ru", "zh", "ja", "ko"])
@pytest.mark.parametrize("monthly", [False, True])
def test_dates_in_other_languages(read, language, monthly):
    dates = pd.date_range("2020-01-01", periods=24, freq="MS" if monthly else "23D")
    shapes = {"pt": "d 'de' MMM 'de' y", "zh": "y年M月d日", "ja": "y年MM月dd日", "ko": "y년 M월 d일"}
    shape = shapes.get(language, "d MMM y")
    shape = shape.removeprefix("d 'de'").strip("d 日일") if monthly else shape
    cells = [format_date(date, shape, language) for date in dates]
    assert read("date;close\n" + "".join(f"{cell};1,5\n" for cell in cells)).index.tolist() == dates.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ("Juill 2021", "Août 2021"),
        ("juil.-21", "août-21"),
        ("Jul 21", "Aug 21"),
        ("2021. 07. 01.", "2021. 08. 01."),
    ],
)
def test_other_spellings_of_july_and_august(read, cells):
    bars = read("date,close\n" + "".join(f"{cell},5\n" for cell in cells))
    assert bars.index.tolist() == [pd.Timestamp("2021-07-01"), pd.Timestamp("2021-08-01")]


def test_headings_shaped_like_dates_are_headings(read):
    bars = read("Date,Close,SMA-20,RSI 14,MACD 12 26\n2021-01-04,5,1,2,3\n")
    assert bars.iloc[0].to_dict() == {"close": 5, "sma_20": 1, "rsi_14": 2, "macd_12_26": 3}


@pytest.mark.parametrize("heading", ["{Side}{Price}", "{price}{Side}", "{side}_{letter}", "{Price} ({Side})"])
def test_bid_and_ask_bars(read, invent, heading):
    bid = invent(DAYS)
    ask = (bid[OHLC] + 0.5).round(2)
    sides = {
        heading.format(side=side, Side=side.title(), price=price, Price=price.title(), letter=price[0]): bars[
            price
        ]
        for side, bars in (("ask", ask), ("bid", bid))
        for price in OHLC
    }
    text = pd.DataFrame(sides).assign(volume=bid.volume).to_csv()
    same(read(text), bid)
    same(read(text, symbol="Ask"), ask)
    assert "Took the bid prices." in read(text).attrs["notes"]


@pytest.mark.parametrize(
    ("header", "close"),
    [
        ("Open,High,Low,Last,Volume,Open,High,Low,Close", 4),
        ("Open,High,Low,Last,Open.1,High.1,Low.1,Close,Volume", 4),
        ("Open,High,Low,Last,Volume,Trades,Avg,Band,Close", 4),
        ("Open,High,Low,Last,Close,Volume,Trades,Avg,Band", 5),
        ("Open,High,Low,Last,Change,Settle,Volume,Avg,Band", 6),
    ],
)
def test_the_bars_own_close_is_taken(read, header, close):
    bars = read(f"Date,{header}\n2021-01-04,1,2,3,4,5,6,7,8,9\n")
    assert bars[OHLC].iloc[0].tolist() == [1, 2, 3, close]


def test_a_mostly_blank_settlement_gives_way_to_the_last_price(read):
    bars = read("Date,Last,Settle\n2021-01-04,5,\n2021-01-05,6,n/a\n2021-01-06,7,8\n")
    assert bars.close.tolist() == [5, 6, 7]


@pytest.mark.parametrize(("position", "bar"), [(5, [1, 2, 3, 4]), (9, [5, 6, 7, 8])])
def test_a_stated_close_brings_its_own_open_high_and_low(read, position, bar):
    text = "Date,Open,High,Low,Close,Open,High,Low,Close\n2021-01-04,1,2,3,4,5,6,7,8\n"
    assert read(text, columns={"close": position}).iloc[0].tolist() == bar


@pytest.mark.parametrize("scale", [1, 10**9])
def test_prices_in_billionths_are_scaled(read, scale):
    rows = f"1646092800000000000,35,{5200 * scale},{5169 * scale},900\n"
    bars = read(f"ts_event,rtype,open,close,volume\n{rows}")
    assert bars.iloc[0].tolist() == [5200, 5169, 900, 35]


def test_large_whole_prices_elsewhere_are_left_with_a_note(read):
    bars = read("date,high,close\n2021-01-04,52000000000,51690000000\n")
    assert bars.close.item() == 51_690_000_000 and "billionths" in bars.attrs["notes"][0]


@pytest.mark.parametrize("step", [1, -1])
def test_times_may_change_from_milliseconds_to_microseconds(read, step):
    stamps = [1735689480000, 1735689540000, 1735689600000000, 1735689660000000][::step]
    bars = read("".join(f"{stamp},5,6,4,5,9\n" for stamp in stamps))
    assert bars.index.tolist() == pd.date_range("2024-12-31 23:58Z", periods=4, freq="min").tolist()


@pytest.mark.parametrize("cells", [["01-02-2020"], ["201001", "201002"], ["01-Feb-20"]])
def test_the_formats_in_a_refusal_fit_the_file(read, cells):
    with pytest.raises(EnsembleError, match="could be") as refusal:
        read("date,close\n" + "".join(f"{cell},5\n" for cell in cells))
    offered = str(refusal.value).split("date_format to")[1].split("'")[1:4:2]
    for date_format in offered:
        bars = read("date,close\n" + "".join(f"{cell},5\n" for cell in cells), date_format=date_format)
        assert bars.index.strftime(date_format).tolist() == cells
    assert len(set(offered)) == 2


def test_a_row_out_of_order_is_refused_unless_sorting_is_asked_for(read, invent):
    bars = invent(DAYS)
    text = bars.iloc[[*range(10), *range(11, 30), 10, *range(30, 40)]].to_csv()
    with pytest.raises(EnsembleError, match=r"csv:31: 2021-01-18 follows 2021-02-12.*Set sort: true"):
        read(text)
    same(read(text, sort=True), bars)


def test_whole_downloads_may_be_joined_out_of_turn(read, invent):
    bars = invent(DAYS)
    same(read(pd.concat([bars[30:][::-1], bars[:12][::-1], bars[10:30][::-1]]).to_csv()), bars)


def swapped(dates):
    return pd.DatetimeIndex(
        [d.replace(day=d.month, month=d.day) if d.day <= 12 else d for d in dates], name="date"
    )


@pytest.mark.parametrize("since_sorted", [False, True])
@pytest.mark.parametrize(
    ("step", "count"),
    [
        ("B", 60),
        ("B", 900),
        ("D", 731),
        ("W-FRI", 150),
        ("MS", 60),
        ("BMS", 60),
        ("QS", 30),
        ("D", 50),
        ("6h", 1464),
    ],
)
def test_swapped_days_and_months_are_refused_whatever_is_set(read, invent, step, count, since_sorted):
    for seed in range(3):
        bars = invent(pd.date_range("2020-01-01", periods=count, freq=step), seed)
        same(read(bars.to_csv()), bars)
        spoiled = bars.set_axis(swapped(bars.index))
        text = (spoiled.sort_index() if since_sorted else spoiled).to_csv(date_format="%d/%m/%Y %H:%M")
        with pytest.raises(EnsembleError, match="days and months seem to be swapped"):
            read(text, date_format="%d/%m/%Y %H:%M", sort=True)


def test_one_swapped_year_among_good_ones_is_found(read, invent):
    bars = invent(pd.bdate_range("2010-01-01", "2020-06-30"))
    dates = bars.index.where(bars.index.year < 2020, swapped(bars.index))
    with pytest.raises(EnsembleError, match="2020-01-04 would be 2020-04-01"):
        read(bars.set_axis(dates).sort_index().to_csv())


def test_noise_and_odd_sessions_are_not_taken_for_swapped_dates(read):
    saturdays = pd.to_datetime(["2020-02-01", "2020-03-07", "2020-10-10"])
    for dates in (
        pd.bdate_range("1990", "2021").union(saturdays),
        pd.date_range("1990", "2021"),
        pd.date_range("1990", "2021", freq="BYS"),
    ):
        noise = np.random.default_rng(0).standard_t(2, len(dates))
        assert len(read(pd.Series(noise, dates, name="close").to_csv())) == len(dates)


@pytest.mark.parametrize("name", ["Fië Tôvî-Buçséfô", "贵州茅台", "Fund \u20ac"])
def test_a_few_letters_of_utf_8_are_not_taken_for_a_code_page(read, name):
    assert read(f"date,name,close\n2021-01-04,{name},5\n2021-01-04,B,6\n", symbol=name).close.item() == 5
