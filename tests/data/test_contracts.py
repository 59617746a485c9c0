"""Delivery months as vendors supply them: reading them, when each is held, and the series that they make."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from contract_files import CONTRACTS, write_contracts
from fake_edges import bouncing

from ensemble import EnsembleError
from ensemble.core.markets import Market
from ensemble.data.bad_bars import bad_bars
from ensemble.data.contracts import load_contracts
from ensemble.data.contracts.months import month_in, show_month
from ensemble.data.leaks.own_prices import foretells_itself
from ensemble.data.readers import load
from ensemble.data.source import MONTH_CODES, Source
from ensemble.planted import simulate_contracts

CORN = {month: bars[:"2018-08-31"] for month, bars in CONTRACTS["corn"].items() if month < "2019-06"}


def long_table(contracts):
    return pd.concat(contracts, names=["contract"]).reset_index()


def read(folder, contracts, before=None, **settings):
    long_table(contracts).to_parquet(folder / "long.parquet")
    return load_contracts("it", Source(contracts=folder / "long.parquet", **settings), before)


def months_of(bars):
    return bars["held_month"].map(lambda number: f"{number // 100:.0f}-{number % 100:02.0f}")


def fill_dates(bars):
    """For each month that was left, the bar after its roll was ordered."""
    months = months_of(bars)
    return {
        months.iloc[bar - 1]: bars.index[bar + 1]
        for bar in np.flatnonzero(months != months.shift())[1:]
        if bar + 1 < len(bars)
    }


def code(month, digits=2):
    return MONTH_CODES[int(month[5:]) - 1] + month[4 - digits : 4]


@pytest.fixture(scope="module")
def corn(tmp_path_factory):
    return read(tmp_path_factory.mktemp("corn"), CORN).bars


@pytest.mark.parametrize(
    "text",
    [
        *("ZCH24", "CH2024", "20240300", "2024-03", "202403", "ZCH4", "ZC-2024H", "ZCH24.CBT.csv", "6EH24"),
        *("M2KH24", "Day_US10_20240300.csv", "DAX40_2024-03.csv", "Mar 24", "ZC MAR 2024", "rb2403"),
        *("zch24_daily_historical-data-04-09-2024.csv", "NIFTY24MARFUT", "CH10_202403", "March 2024"),
        *("ZC 03-24.Last.txt", "202403.0"),
    ],
)
def test_spellings_of_a_month(text):
    assert show_month(month_in(text, 2023)) == "2024-03"


@pytest.mark.parametrize("text", ["2024-03-14", "20240314", "corn", "US10", "CL Jun20'24", "ZCH22", ""])
def test_what_is_no_month(text):
    assert month_in(text, 2023) is None


def test_any_text_gives_a_month_in_reach_or_none():
    random = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(random.choice(list("HZMARJUN00122349-_. '"), random.integers(1, 10)))
        month = month_in(text, 2020)
        assert month is None or "2019-09" <= show_month(month) <= "2049-09"


def test_the_series_moves_as_the_month_that_is_held_and_has_its_carry(corn):
    months = months_of(corn)
    assert months.nunique() > 6
    for (yesterday, old), (today, new) in pairwise(months.items()):
        level = corn["close"][yesterday] - CORN[old]["close"][yesterday]
        expected = CORN[old].loc[today] + [level, level, level, level, 0]
        assert corn.loc[today, expected.index].tolist() == expected.tolist()
        assert corn["unadjusted_close"][today] == CORN[new]["close"][today]
    assert corn["carry"]["2018-01-10"] == 6 * (CORN["2018-03"] - CORN["2018-05"])["close"]["2018-01-10"]


def test_carry_passes_over_prices_that_did_not_trade(tmp_path):
    contracts = {month: bars.copy() for month, bars in CORN.items()}
    for month, bars in contracts.items():
        if month > "2018-03":
            bars.loc["2018-01-10", "volume"] = 0
    contracts["2018-05"].loc["2018-01-11", "volume"] = 0
    carry = read(tmp_path, contracts).bars["carry"]
    assert np.isnan(carry["2018-01-10"])
    assert carry["2018-01-11"] == 3 * (CORN["2018-03"] - CORN["2018-07"])["close"]["2018-01-11"]


@pytest.mark.parametrize(
    ("months", "volume_leaves", "expires"),
    [
        ("HMUZ", -2, 20),  # A note: the volume stays until first notice.
        ("HKNUZ", 1, 14),  # A thin grain: it stays even longer.
        ("HKNUZ", -20, 14),  # Cocoa: notice comes ten business days before the month.
        (MONTH_CODES, -13, -11),  # Crude oil expires in the month before.
        (MONTH_CODES, -33, -31),  # Brent does a month sooner.
        ("HMUZ", 18, 18),  # An index whose volume stays to the end.
    ],
)
def test_the_default_roll_is_out_before_the_volume_first_notice_and_the_last_bar(
    tmp_path, months, volume_leaves, expires
):
    contracts = simulate_contracts(months, "2016-01-01", "2019-12-31", 4, volume_leaves, expires)
    reading = read(tmp_path, contracts)
    fills = fill_dates(reading.bars)
    assert not reading.problems
    assert len(fills) >= 3 * len(months)
    for month, filled in fills.items():
        first = pd.Timestamp(month)
        assert filled < contracts[month].index[-1]
        assert filled < first + pd.Timedelta(days=volume_leaves)
        if volume_leaves < 5:
            assert filled < first - pd.offsets.BDay(1)
        if month > "2017":
            assert filled > first + pd.Timedelta(days=volume_leaves - 14)


def test_months_that_never_lead_are_passed_over(tmp_path):
    contracts = simulate_contracts("GJMQZ", "2016-01-01", "2018-12-31")
    serial = simulate_contracts("FHV", "2016-01-01", "2018-12-31")
    contracts |= {month: bars.assign(volume=50.0) for month, bars in serial.items()}
    assert set(read(tmp_path, contracts).bars["held_month"] % 100) == {2, 4, 6, 8, 12}


def test_a_month_in_delivery_that_outdoes_next_years_is_no_sign_of_a_late_notice(tmp_path):
    contracts = {}
    for year in range(2014, 2021):
        dates = pd.bdate_range(f"{year - 1}-06-01", f"{year}-12-27", name="date")
        volume = np.select([dates >= f"{year}-12-01", dates >= f"{year}-09-01"], [200, 50_000], 10)
        contracts[f"{year}-12"] = pd.DataFrame(
            {"close": 20 + np.sin(dates.day_of_year), "volume": volume}, dates
        )
    fills = fill_dates(read(tmp_path, contracts).bars)
    assert len(fills) >= 4
    assert all(filled < pd.Timestamp(month) - pd.offsets.BDay(1) for month, filled in fills.items())


def test_months_in_another_unit_are_bad_bars_and_absent_ones_are_named(tmp_path):
    contracts = {month: bars * (100 if month >= "2018-07" else 1) for month, bars in CORN.items()}
    assert "month_unit" in [problem.kind for problem in bad_bars(read(tmp_path, contracts))]
    assert not bad_bars(read(tmp_path, CORN))
    assert read(tmp_path, CORN, roll={"months": "GJ"}).problems[0].kind == "no_stated_month"


def test_volume_that_leaves_early_brings_the_roll_forward(tmp_path):
    contracts = {month: bars.copy() for month, bars in CORN.items()}
    contracts["2018-07"].loc["2018-06-11":, "volume"] = 1
    assert fill_dates(read(tmp_path, contracts).bars)["2018-07"] == pd.Timestamp("2018-06-13")


def test_a_stated_roll_is_followed_exactly_and_needs_no_volume(tmp_path):
    contracts = {month: bars.drop(columns="volume") for month, bars in CORN.items()}
    with pytest.raises(EnsembleError, match=r"no volume.*Set roll"):
        read(tmp_path, contracts)
    fills = fill_dates(read(tmp_path, contracts, roll={"months": "NZ", "days_before": 10}).bars)
    assert {month: str(date.date()) for month, date in fills.items()} == {
        "2017-07": "2017-06-21",
        "2017-12": "2017-11-21",
        "2018-07": "2018-06-21",
    }
    with pytest.raises(EnsembleError, match=r"2017-03 ends on 2017-03-14.*days_before"):
        read(tmp_path, contracts, roll={"days_before": -20})


def test_a_missing_month_and_a_short_file_are_named(tmp_path):
    reading = read(tmp_path, {month: bars for month, bars in CORN.items() if month != "2018-09"})
    assert "2018-09" not in set(months_of(reading.bars))
    assert "no prices for 2018-09" in reading.problems[0].sentence

    reading = read(tmp_path, CORN | {"2018-07": CORN["2018-07"][:"2018-05-17"]})
    assert "2018-07 end early, on 2018-05-17" in reading.problems[0].sentence
    moved = reading.bars["close"]["2018-05-22"] - reading.bars["close"]["2018-05-17"]
    assert moved == CORN["2018-09"]["close"]["2018-05-22"] - CORN["2018-09"]["close"]["2018-05-17"]


@pytest.mark.parametrize("seed", range(3))
def test_no_later_bar_moves_an_earlier_one_even_in_ragged_files(tmp_path, seed):
    random = np.random.default_rng(seed)
    ragged = {}
    for month, bars in CONTRACTS["crude" if seed else "corn"].items():
        if random.random() < 0.9:
            bars = bars.iloc[: len(bars) - (random.random() < 0.15) * random.integers(40)]
            bars = bars.assign(volume=(bars["volume"] * random.lognormal(0, 1, len(bars))).round())
            ragged[month] = bars[random.random(len(bars)) < 0.95]
    whole = read(tmp_path, ragged).bars
    source = Source(contracts=tmp_path / "long.parquet")
    assert whole["close"].notna().all()
    for date in random.choice(whole.index[1:], 6):
        cut = load_contracts("it", source, pd.Timestamp(date).date()).bars
        assert cut.equals(whole[whole.index < date])
        assert load_contracts("it", source, saved=cut).bars.equals(whole)


def test_a_slight_reversal_in_real_contracts_is_no_bounce():
    prices = bouncing(0, 0.3, 0.1, 6000)
    assert foretells_itself(Market("it", prices, prices="points"))
    assert not foretells_itself(Market("it", prices.assign(held_month=202403.0), prices="points"))


def as_barchart(bars, path, month):
    rows = bars[::-1].rename(columns={"close": "Last"}).rename_axis("Time")
    text = (
        rows.to_csv(date_format="%m/%d/%Y") + '"Downloaded from Barchart.com as of 04-09-2021 03:26am CDT"\n'
    )
    (path / f"zc{code(month).lower()}_daily_historical-data-04-09-2021.csv").write_text(text)


def with_no_header(bars, path, month):
    bars.to_csv(path / f"C{code(month, 4)}.txt", header=False, date_format="%Y%m%d")


def one_resaved_in_german(bars, path, month):
    german = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-16"}
    bars.to_csv(path / f"{month}.csv", **(german if month == "2018-03" else {}))


def one_with_other_dates(bars, path, month):
    bars.to_csv(path / f"{month}.csv", date_format="%d/%m/%Y" if month == "2018-03" else "%m/%d/%Y")


def in_utc(bars, path, month):
    bars.tz_localize("America/Chicago").tz_convert("UTC").to_csv(path / f"ZC{code(month, 1)}.csv.gz")


@pytest.mark.parametrize(
    "save", [as_barchart, with_no_header, one_resaved_in_german, one_with_other_dates, in_utc]
)
def test_files_in_any_dialect_give_the_same_bars(tmp_path, corn, save):
    for month, bars in CORN.items():
        save(bars, tmp_path, month)
    (tmp_path / "ZCZ20.csv").touch()
    assert load_contracts("it", Source(contracts=tmp_path)).bars.equals(corn)


def test_a_long_file_may_hold_other_markets_and_spreads(tmp_path, corn):
    rows = long_table(CORN)
    rows.insert(0, "symbol", "ZC" + rows.pop("contract").map(lambda month: code(month, 1)))
    wheat = rows.assign(symbol=rows["symbol"].str.replace("ZC", "ZW"), close=rows["close"] + 1)
    pd.concat([rows, wheat, rows[:9].assign(symbol="ZCH7-ZCK7")]).to_csv(tmp_path / "all.csv", index=False)
    assert load_contracts("it", Source(contracts=tmp_path / "all.csv", symbol="ZC")).bars.equals(corn)
    with pytest.raises(EnsembleError, match=r"several markets: ZC, ZW\. Set symbol"):
        load_contracts("it", Source(contracts=tmp_path / "all.csv"))


def test_a_fault_is_refused_with_its_file(tmp_path):
    source = Source(contracts=write_contracts(tmp_path, CORN))
    file = tmp_path / "Day_X_20180300.csv"
    lines = file.read_text().splitlines()
    (tmp_path / "XH18.csv").write_text(f"{lines[0]}\n{lines[9][:10]},1,1,1,1,1\n")
    with pytest.raises(EnsembleError, match=r"two different closes.*Day_X_20180300\.csv and XH18\.csv"):
        load_contracts("it", source)
    (tmp_path / "XH18.csv").rename(tmp_path / "continuous.csv")
    with pytest.raises(EnsembleError, match=r"continuous\.csv: neither its name nor a column"):
        load_contracts("it", source)
    (tmp_path / "continuous.csv").unlink()
    file.write_text("\n".join([*lines[:9], lines[9][:10] + ",1,1,1,1x2,1", *lines[10:]]))
    with pytest.raises(EnsembleError, match=r"Day_X_20180300\.csv:10: '1x2'"):
        load_contracts("it", source)


def test_multiple_prices_give_each_days_last_print_with_its_month(tmp_path):
    file = tmp_path / "US10.csv"
    file.write_text(
        "DATETIME,CARRY,CARRY_CONTRACT,PRICE,PRICE_CONTRACT,FORWARD,FORWARD_CONTRACT\n"
        "2022-02-16 23:00:00,99,20220600,100,20220300,99,20220600\n"
        "2022-02-17 23:00:00,100,20220600,102,20220300,100,20220600\n"
        "2022-02-18 14:00:00,98,20220900,101,20220600,98,20220900\n"
        "2022-02-18 19:00:00,,20220900,103,20220600,,20220900\n"
        "2022-02-20 23:00:00,,20220900,104,20220600,,20220900\n"
        "2022-02-21 15:00:00,,20220900,105,20220600,,20220900\n"
    )
    bars = load_contracts("it", Source(contracts=file)).bars
    assert bars.equals(load("it", Source(path=file, prices="points")).bars)
    assert bars.index.day.tolist() == [16, 17, 18, 21]
    assert bars["close"].tolist() == [100, 102, 105, 107]
    assert months_of(bars).tolist() == ["2022-03", "2022-03", "2022-06", "2022-06"]
    assert bars["carry"].tolist()[:3] == [4, 8, 12]
    assert bars["roll_spread"].iloc[2] == 2


def test_daily_makes_one_bar_of_a_days_prints():
    times = pd.date_range("2022-03-01", periods=72, freq="h")
    close = 100 + np.sin(np.arange(72))
    hourly = pd.DataFrame(
        {"open": close, "high": close + 1, "low": close - 1, "close": close, "volume": 2.0}, times
    )
    expected = hourly.resample("D").agg(
        {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    )
    assert (
        load("it", Source(frame=hourly, daily=True)).bars.to_numpy().tolist() == expected.to_numpy().tolist()
    )
