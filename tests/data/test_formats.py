"""Frames, workbooks, Parquet files and the shipped series."""

import gzip
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, read_prices
from ensemble.data.readers import formats, load, table
from ensemble.data.source import Source

DAYS = pd.bdate_range("2020-01-02", periods=60)


def same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def bars_of(frame, **settings):
    return load("x", Source(frame=frame, **settings)).bars


SHAPES = {
    "titled": lambda bars: bars.rename(columns=str.title),
    "dates in a column": lambda bars: bars.reset_index(),
    "filtered rows": lambda bars: bars.reset_index().set_axis(np.arange(len(bars)) ** 2),
    "dates as text": lambda bars: bars.set_axis(bars.index.strftime("%d/%m/%Y")),
    "date objects": lambda bars: bars.set_axis(bars.index.date),
    "whole-number dates": lambda bars: bars.set_axis(bars.index.strftime("%Y%m%d").astype(int).rename(None)),
    "periods": lambda bars: bars.to_period("D"),
    "zoned": lambda bars: bars.tz_localize("Asia/Tokyo"),
    "twice over, newest first": lambda bars: pd.concat([bars, bars])[::-1],
    "blank weekends": lambda bars: bars.asfreq("D"),
    "text": lambda bars: bars.astype(str),
    "decimals": lambda bars: bars.map(lambda x: Decimal(str(x))),
    "nullable": lambda bars: bars.asfreq("D").convert_dtypes(),
    "ticker over": lambda bars: pd.concat({"LOW": bars}, axis=1),
    "ticker under": lambda bars: pd.concat({"SPY": bars}, axis=1).swaplevel(axis=1),
    "ticker in the index": lambda bars: pd.concat({"SPY": bars}, names=["symbol"]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frame_is_cleaned_like_a_file_and_left_unchanged(invent, shape):
    bars = invent(DAYS)
    frame = SHAPES[shape](bars)
    before = frame.copy(deep=True)
    same(bars_of(frame), bars)
    same(frame, before)


def test_later_edits_to_a_frame_do_not_reach_its_bars(invent):
    frame = invent(DAYS)
    bars = bars_of(frame)
    frame.iloc[:] = 1.0
    same(bars, invent(DAYS))


def test_one_market_of_a_yfinance_download(invent):
    frame = pd.concat({"A": invent(DAYS), "B": invent(DAYS[5:], 1)}, axis=1).swaplevel(axis=1)
    same(bars_of(frame, symbol="B"), invent(DAYS[5:], 1))


def test_a_frame_with_no_dates_is_refused(invent):
    with pytest.raises(EnsembleError, match="DataFrame of 'x': no column of dates"):
        bars_of(invent(DAYS).reset_index(drop=True))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("step", ["B", "7h", "1500ms", "ME"])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_saved_bars_read_back_to_the_bit(tmp_path, invent, zone, step, count):
    frame = invent(pd.date_range("2020-01-02", periods=count, freq=step, tz=zone)) / 3e7
    frame["Adj Close"] = frame.close * 0.7
    frame.iloc[::7, 0] = np.nan
    source, path = Source(frame=frame, columns={"volume": 6}), tmp_path / "saved.csv"
    bars = load("x", source).bars
    bars.to_csv(path)
    same(load("x", source.saved_as(path)).bars, bars)
    same(bars_of(bars), bars)


def test_parquet_and_gzip(tmp_path, invent):
    bars = invent(DAYS)
    pd.concat({"A": bars, "B": bars * 2}, names=["ticker"]).reset_index().to_parquet(tmp_path / "all.parquet")
    bars.to_csv(tmp_path / "a.csv.gz")
    same(read_prices(tmp_path / "all.parquet", symbol="A"), bars)
    same(read_prices(tmp_path / "a.csv.gz"), bars)


def test_a_workbook_with_notes_and_two_sheets_of_prices(tmp_path, invent):
    path, bars = tmp_path / "book.xlsx", invent(DAYS)
    typed = bars.astype(object)
    typed.iloc[3, 0], bars.iloc[3, 0] = "n/a", np.nan
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Prices for 2020"]}).to_excel(book, sheet_name="Notes")
        typed.to_excel(book, sheet_name="A", startrow=3, startcol=1)
    same(read_prices(path), bars)
    with pd.ExcelWriter(path, mode="a") as book:
        invent(DAYS, 1).to_excel(book, sheet_name="B")
    with pytest.raises(EnsembleError, match=r"'A', 'B'\. Set sheet"):
        read_prices(path)
    same(read_prices(path, sheet="B"), invent(DAYS, 1))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what its name says")
    with pytest.raises(EnsembleError, match=f"{name}: it cannot be read"):
        read_prices(tmp_path / name)


def test_a_missing_file_gets_the_nearest_name(tmp_path):
    (tmp_path / "bonds.csv").touch()
    with pytest.raises(EnsembleError, match=r"no such file.*Did you mean 'bonds\.csv'"):
        read_prices(tmp_path / "bond.csv")


def test_a_file_of_many_markets_is_parsed_once_until_it_changes(read, monkeypatch):
    parsed, parse = [], formats._read_csv
    monkeypatch.setattr(formats, "_read_csv", lambda *given: parsed.append(1) or parse(*given))
    closes = [read(f"date,A,B\n2020-01-02,71,{b}\n", symbol=s).close.item() for s, b in ("A2", "B2", "B3")]
    assert (closes, len(parsed)) == ([71, 2, 3], 2)


def test_input_past_a_limit_is_refused(tmp_path, read, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(table.MAX_BYTES + 1)
    with pytest.raises(EnsembleError, match=r"limit of .* bytes"):
        read_prices(tmp_path / "huge.csv")
    with pytest.raises(EnsembleError, match=r"limit of .* columns"):
        read("date" + ",x" * 20_000)
    with pytest.raises(EnsembleError, match=r"limit of .* rows"):
        read("date,close\n2020-01-02,1" + "\n" * (table.MAX_ROWS + 1))
    monkeypatch.setattr(table, "MAX_BYTES", 10_000)
    (tmp_path / "small.csv.gz").write_bytes(gzip.compress(b"0" * 20_000))
    with pytest.raises(EnsembleError, match=r"limit of .* bytes"):
        read_prices(tmp_path / "small.csv.gz")


def test_the_shipped_series_match_arch():
    from arch.data import nasdaq, sp500, wti

    for name, closes in {
        "sp500": sp500.load()["Adj Close"],
        "nasdaq": nasdaq.load()["Adj Close"],
        "wti": wti.load().iloc[:, 0].dropna(),
    }.items():
        bars = load(name, Source(dataset=name)).bars
        assert list(bars.index) == list(closes.index)
        np.testing.assert_allclose(bars.close, closes, rtol=1e-14)


def test_reading_a_shipped_series_does_not_import_arch():
    code = "from ensemble.data.readers import *; load('x', Source(dataset='wti'))"
    subprocess.run([sys.executable, "-c", f"{code}; import sys; sys.exit('arch' in sys.modules)"], check=True)


def test_a_source_from_bare_prices(invent):
    assert Source.model_validate("a.csv").path.name == "a.csv"
    assert list(load("x", Source.model_validate(invent(DAYS).close.rename("SPY"))).bars) == ["close"]
    source = Source(dataset="wti", relation={"a": "negative"})
    assert (source.relation_to("a"), source.relation_to("b")) == ("negative", "unknown")


@pytest.mark.parametrize(
    "settings",
    [
        {"dataset": "wti"},
        {"timezone": "New York"},
        {"delay": -1},
        {"session_close": "4pm"},
        {"columns": {"shut": 2}},
    ],
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(EnsembleError, match=next(iter(settings))):
        Source(path="a.csv", **settings)
