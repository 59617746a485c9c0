import io

import numpy as np
import pandas as pd
import pytest
from universes import DAYS, LIVES, MEMBERS, RULE, long, prices_of, share, shares

from ensemble import EnsembleError, LookAheadError, Study
from ensemble.data import universe as universe_module
from ensemble.study.prices import Prices
from ensemble.study.saved_study import as_saved, identity_of


@pytest.fixture
def members(tmp_path):
    (tmp_path / "members.csv").write_text(MEMBERS)
    return tmp_path / "members.csv"


def in_files(folder, name="{}.csv"):
    for ticker, bars in shares().items():
        bars.to_csv(folder / name.format(ticker))


def as_folder(folder):
    in_files(folder)
    (folder / "README.txt").write_text("Downloaded in May.")
    return {"path": folder}


def as_pattern(folder):
    in_files(folder, "us_{}_daily.csv.gz")
    return {"path": folder / "us_*_daily.csv.gz"}


def as_long_csv(folder):
    rows = long(shares()).sort_values("date", kind="stable").rename(columns={"symbol": "market"})
    rows.to_csv(folder / "all.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    return {"path": folder / "all.csv"}


def as_parquet(folder):
    rows = long(shares())
    rows.assign(symbol=rows["symbol"].astype("category"), date=rows["date"].dt.date).to_parquet(
        folder / "all.pq"
    )
    return {"path": folder / "all.pq"}


def wide():
    return pd.concat(shares(), axis=1, sort=True)


def as_wide_csv(folder):
    wide().xs("close", axis=1, level=1).to_csv(folder / "closes.csv")
    return {"path": folder / "closes.csv"}


SHAPES = {
    "folder": as_folder,
    "pattern": as_pattern,
    "long csv": as_long_csv,
    "parquet": as_parquet,
    "wide csv": as_wide_csv,
    "long frame": lambda folder: {"path": long(shares())},
    "two levels of rows": lambda folder: {"frame": long(shares()).set_index(["date", "symbol"])},
    "closes": lambda folder: {"frame": wide().xs("close", axis=1, level=1)},
    "tickers over prices": lambda folder: {"frame": wide()},
    "prices over tickers": lambda folder: {"frame": wide().swaplevel(axis=1)},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_panel(shape, tmp_path, members):
    panel = prices_of(SHAPES[shape](tmp_path) | {"members": members}).panel
    assert panel.names == tuple(LIVES)
    for name, bars in shares().items():
        columns = ["close"] if shape in ("closes", "wide csv") else list(bars)
        pd.testing.assert_frame_equal(panel.markets[name].bars, bars[columns], check_freq=False)
    member = panel.frame(panel.is_member)
    assert member.sum().to_dict() == {"0700": 300, "LOW": 3 + 195, "NA": 150, "TRUE": 129, "ZZ": 0}
    assert member["LOW"]["2020-01-07":"2020-01-13"].tolist() == [False, True, True, True, False]


def test_cutting_prices_and_members_moves_no_earlier_row():
    frames = shares()
    frames["LOW"].iloc[120:, :4] /= 2
    frames["0700"].iloc[199, :4] *= 3
    rows = long(frames)
    spells = pd.read_csv(io.StringIO(MEMBERS), dtype=str, keep_default_na=False)
    whole = prices_of({"frame": rows, "members": spells}).panel
    for length in (30, 101, 121, 200, 298):
        last = str(DAYS[length - 1].date())
        known = spells[spells["start"] <= last].assign(end=spells["end"].where(spells["end"] <= last, ""))
        cut = prices_of({"frame": rows[rows["date"] <= last], "members": known}).panel
        columns = [whole.columns[name] for name in cut.names]
        for table in ("known", "seen", "is_member"):
            np.testing.assert_array_equal(getattr(cut, table), getattr(whole, table)[:length, columns])
        for column in ("open", "high", "low", "close", "volume"):
            np.testing.assert_array_equal(cut[column], whole[column].iloc[:length, columns])


def test_the_facts_on_survivors(members):
    facts = prices_of({"frame": long(shares()), "members": members}).membership
    assert (facts.stated, facts.members, facts.current, facts.unpriced) == ("list", 4, 3, ("GONE",))
    assert facts.unpriced_share == pytest.approx(41 / (300 + 198 + 150 + 129 + 41))

    days = pd.bdate_range("2015-01-05", periods=530)
    closes = pd.DataFrame({f"S{n}": share(n, days)["close"] for n in range(50)})
    unstated = prices_of(closes)
    assert unstated.membership.stated is None
    assert unstated.membership.never_loses_a_name
    assert "only those that survived" in unstated.qualities()[0].warnings[0]
    closes.iloc[300:, 0] = np.nan
    assert not prices_of({"frame": closes, "members": "all"}).membership.never_loses_a_name


@pytest.mark.parametrize(
    "text",
    [
        "Ticker;From;To;Sector\n700;13.01.2020;31.12.9999;Media\nlow;13.01.2020;20.01.2020;Shops\n",
        "\ufeffMembers\n\nsymbol\tstart_date\tend_date\tGICS Sector\n0700\t2020-01-13\tpresent\tMedia\n"
        "LOW \t2020-01-13\t2020-01-20\tShops\n\t\t\t\n",
    ],
)
def test_members_as_people_save_them(text, members):
    members.write_text(text, encoding="utf-8")
    panel = prices_of({"frame": long(shares()), "members": members}).panel
    assert panel.is_member.sum(axis=0).tolist() == [295, 6, 0, 0, 0]
    assert panel.asset_class.dropna().to_dict() == {"0700": "Media", "LOW": "Shops"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("market\nLOW\n", "no line names the columns"),
        ("market,start,end\nLOW,2020-03-02,2020-01-02\n", "members.csv:2: '2020-01-02' is before the start"),
        ("market,start,end\nLOW,,2020-01-02\n", "is no start"),
        ("market,start,end\nLOW,01/02/2020,\n", "could be 1 February"),
        ("market,start,end\nIBM,2020-01-02,\n", "no member has a price"),
    ],
)
def test_a_faulty_list_is_refused(text, words, members):
    members.write_text(text)
    with pytest.raises(EnsembleError, match=words):
        prices_of({"frame": long(shares()), "members": members})


def test_spellings_of_a_ticker_are_one_market_unless_they_share_a_date():
    rows = long({"BRK.B": share(0), "BCPC": share(1), "BCpC": share(2)})
    rows.loc[200:299, "symbol"] = "brk-b"
    panel = prices_of(rows).panel
    assert panel.names == ("BCPC", "BCpC", "BRK.B")
    assert panel.has_bar.all()


def test_a_sector_is_the_first_that_the_prices_state():
    rows = long(shares())
    rows["sector"] = np.where(rows["date"] < "2020-03-02", "old", "new")
    classes = prices_of(rows[::-1]).panel.asset_class
    assert (classes["LOW"], classes["TRUE"]) == ("old", "new")


def test_other_keys_apply_to_all_and_a_stated_market_is_related(tmp_path):
    universe = as_long_csv(tmp_path) | {"lot": 100}
    index = {"path": universe["path"], "symbol": "LOW", "columns": {"symbol": "market"}}
    config = Study(markets={"LOW": index}, universe=universe, **RULE).config
    assert list(config.plans) == ["0700", "NA", "TRUE", "ZZ"]
    assert {plan.execution.lot for plan in config.plans.values()} == {100}
    assert config.plans["NA"].is_universe
    assert config.related_to("NA") == ["LOW"]
    assert [quality.name for quality in Prices.read(config).qualities()] == ["universe", "LOW"]


def test_mistakes_in_the_entry_are_named(tmp_path, monkeypatch):
    share(0).to_csv(tmp_path / "one.csv")
    for universe, sections, words in [
        (tmp_path / "one.csv", {}, "no column of tickers"),
        (tmp_path, {}, "only 'one'"),
        (tmp_path / "*.parquet", {}, "no market"),
        ({"path": tmp_path, "members": "al"}, {}, "there is no file"),
        ({"path": tmp_path, "ticker": "X"}, {}, "cannot apply to all"),
        (long(shares()), {"trade": "LOW"}, "Remove `trade`"),
    ]:
        with pytest.raises(EnsembleError, match=words):
            Study(universe=universe, **sections)
    monkeypatch.setattr(universe_module, "MOST_IN_UNIVERSE", 4)
    with pytest.raises(EnsembleError, match="5 markets, past the limit of 4"):
        Study(universe=long(shares()))


def test_a_holdout_is_not_read_and_its_new_tickers_wait(tmp_path):
    rows = long(shares()).astype({"close": object})
    rows.loc[290, "close"] = "oops"
    rows.to_csv(tmp_path / "all.csv", index=False)
    prices = prices_of(tmp_path / "all.csv", walk_forward={"holdout": "2021-01-01"})
    assert prices.panel.names == ("0700", "LOW", "NA", "TRUE")
    assert [(problem.kind, problem.market) for problem in prices.absent] == [("no_bars", "ZZ")]
    with pytest.raises(EnsembleError, match=r"all\.csv:292: for '0700', 'oops'"):
        prices_of(tmp_path / "all.csv")


def test_new_tickers_and_members_make_no_other_study(tmp_path, members):
    path = tmp_path / "all.csv"
    rows = long(shares())
    rows[rows["symbol"] != "ZZ"].to_csv(path, index=False)
    before = Study(universe={"path": path, "members": members}, **RULE).config
    saved = identity_of(before)
    rows.to_csv(path, index=False)
    members.write_text(MEMBERS + "ZZ,2021-02-25,\n")

    now, changes = as_saved(before.current(), saved)
    assert (list(now.plans), changes) == (list(LIVES), [])
    assert identity_of(now).fingerprint == saved.fingerprint
    for other in ({"members": "all"}, {"members": members, "lot": 10}, {}):
        assert as_saved(Study(universe={"path": path} | other, **RULE).config, saved)[1]


def test_only_half_a_download_is_waited_for():
    frames = {f"S{n}": share(n) for n in range(20)}
    frames["S0"] = frames["S0"][:100]
    frames["S1"] = frames["S1"][:-1]
    assert prices_of(long(frames)).awaited() == {}
    frames["S2"] = frames["S2"][:-1]
    assert prices_of(long(frames)).awaited() == {"S1": DAYS[-1], "S2": DAYS[-1]}


def test_stale_prices_stop_a_universe_only_if_they_are_widespread():
    days = pd.bdate_range("2015-01-05", periods=600)
    closes = pd.DataFrame({f"S{n}": share(n, days)["close"] for n in range(20)})
    averaged = closes.rolling(5, min_periods=1).mean()
    [quality] = prices_of(closes.assign(S3=averaged["S3"])).qualities()
    assert [(problem.kind, problem.market) for problem in quality.problems] == [("stale_prices", "S3")]
    with pytest.raises(LookAheadError, match="stale or averaged"):
        prices_of(averaged)


def test_early_closes_stop_a_universe_only_if_they_are_widespread():
    frames = {f"S{n}": share(n) for n in range(20)}
    early = {name: bars.assign(close=bars["open"]).drop(columns="open") for name, bars in frames.items()}
    execution = {"fill": "same_close"}
    assert len(prices_of(long(frames | {"S3": early["S3"]}), execution=execution).panel.names) == 20
    with pytest.raises(LookAheadError, match="early in the bar"):
        prices_of(long(early), execution=execution)


def test_a_young_or_absent_market_of_a_portfolio_waits_with_a_note():
    markets = {"old": share(0), "young": share(1)[200:], "unborn": share(2)[290:], "dead": share(3)[:5]}
    walk_forward = {"start": "2020-02-03", "end": "2021-01-29", "train": 100}
    study = Study(markets, list(markets), walk_forward=walk_forward)
    assert Prices.read(study.config).panel.names == ("old", "young")
    warnings = {quality.name: " ".join(quality.warnings) for quality in study.check()}
    assert "It waits: it has 80 bars" in warnings["young"]
    assert "is left out" in warnings["unborn"]
    assert "is left out" in warnings["dead"]
    with pytest.raises(EnsembleError, match=r"'old'.*bars"):
        Prices.read(Study(markets, list(markets), walk_forward={"train": 400, "start": "2020-06-01"}).config)


def test_a_slow_field_is_withheld_from_all_or_from_none():
    days = pd.bdate_range("2015-01-05", periods=400)
    frames = {f"S{n}": share(n, days) for n in range(20)}
    noise = np.random.default_rng(1).normal(size=400)
    monthly = np.repeat(noise[:20], 20)
    for stepped, withheld in ((1, 0), (10, 20)):
        with_field = {
            name: bars.assign(value=monthly if number < stepped else noise)
            for number, (name, bars) in enumerate(frames.items())
        }
        markets = prices_of(long(with_field)).panel.markets.values()
        assert sum("value" in market.withheld for market in markets) == withheld


def test_a_related_market_that_closes_late_stops_a_universe_only_if_it_leads_many():
    days = pd.bdate_range("2015-01-05", periods=600)
    closes = pd.DataFrame({f"S{n}": share(n, days)["close"] for n in range(20)})
    index = share(99, days)["close"]
    led = closes.mul(index.shift(2).bfill(), axis=0)
    assert prices_of(
        closes.assign(S3=led["S3"]),
        markets={"index": index},
        components={"trend": {"type": "Trend", "market": "index"}},
    )
    with pytest.raises(LookAheadError, match="'index' seems to close after"):
        prices_of(led, markets={"index": index}, components={"trend": {"type": "Trend", "market": "index"}})


def test_a_saved_study_of_frames_runs_again(tmp_path):
    frames = shares()
    frames["LOW"].iloc[120:, :4] /= 2
    spells = pd.read_csv(io.StringIO(MEMBERS), dtype=str, keep_default_na=False)
    result = Study(universe={"frame": long(frames), "members": spells}, **RULE).run(tmp_path, jobs=1)
    assert pd.read_csv(tmp_path / "suspect_bars.csv")["market"].tolist() == ["LOW"]
    assert len(result.suspect_bars) == 1
    again = Study.from_yaml(tmp_path / "study.yaml").run(jobs=1)
    pd.testing.assert_frame_equal(again.signals, result.signals)


@pytest.mark.parametrize("drops_the_dead", [False, True])
def test_updates_follow_a_growing_file_and_list(tmp_path, members, drops_the_dead):
    frames = shares()
    frames["0700"].iloc[160:, :4] /= 2
    rows = long(frames)
    path = tmp_path / "all.csv"
    rows.to_csv(path, index=False)
    universe = {"path": path, "members": members}
    whole = Study(universe=universe, **RULE).run(jobs=1).signals

    rows[rows["date"] < DAYS[90]].to_csv(path, index=False)
    members.write_text("market,start,end\n0700,2020-01-06,\nLOW,2020-01-08,2020-01-10\nNA,2020-01-06,\n")
    study = Study(universe=universe, **RULE)
    study.run(tmp_path / "out", jobs=1)
    members.write_text(MEMBERS)
    for length in (165, 300):
        todays = rows[rows["date"] <= DAYS[length - 1]]
        todays[(todays["symbol"] != "NA") | (length < 300) | (not drops_the_dead)].to_csv(path, index=False)
        update = study.update(tmp_path / "out", jobs=1)
        assert not update.held_back
        assert any("suspect bars of '0700'" in note for note in update.notes) == (length == 165)
        joined = "'LOW' has" if length == 165 else "'TRUE' has"
        assert f"{joined} joined the universe." in update.notes
    columns = ["date", "market", "score", "position"]
    published, expected = (
        one[columns].sort_values(columns[:2], ignore_index=True) for one in (update.signals, whole)
    )
    pd.testing.assert_frame_equal(published, expected, check_dtype=False)


def test_every_block_of_a_universe_is_pooled():
    sections = {"universe": long(shares()), "components": RULE["components"]}
    config = Study(knowledge={"kernel": {"type": "KernelRegression", "refit": 500}}, **sections).config
    assert config.plans["LOW"].blocks["kernel"].pooled
    with pytest.raises(EnsembleError, match="Remove `pooled`"):
        Study(knowledge={"kernel": {"type": "KernelRegression", "pooled": False}}, **sections)
    with pytest.raises(EnsembleError, match="use RecordVote"):
        Study(collaboration={"vote": {"type": "TrainedVote"}}, **sections)
