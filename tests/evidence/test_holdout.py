import datetime as dt
from pathlib import Path

import pandas as pd
import pytest
from evidence_studies import Echo, led_markets, small_study

from ensemble import EnsembleError, ablate, compare, permute, sweep
from ensemble.data.readers import load
from ensemble.data.source import Source

DATE = pd.Timestamp("2011-09-01")
WINDOWS = {"train": 200, "test": 100}


def sealed(markets=None, **sections):
    return small_study(markets, walk_forward=WINDOWS | {"holdout": DATE.date()}, **sections)


def spoilt():
    """The usual markets, with sealed bars that would stop any command that read them."""
    markets = led_markets()
    for bars in markets.values():
        bars.loc[DATE:] *= -7
    return markets


def test_end_is_the_same_as_shorter_files():
    ended = small_study(walk_forward=WINDOWS | {"end": DATE.date()}).run(jobs=1)
    shorter = small_study({name: bars[:DATE] for name, bars in led_markets().items()}).run(jobs=1)
    assert ended.signals["date"].iloc[-1] == DATE
    assert ended.signals.equals(shorter.signals)


def test_an_update_may_move_the_end(tmp_path):
    small_study(walk_forward=WINDOWS | {"end": "2011-09-01"}).run(tmp_path, jobs=1)
    small_study(walk_forward=WINDOWS | {"end": "2011-09-02"}).update(tmp_path, jobs=1)
    assert pd.read_csv(tmp_path / "signals.csv")["date"].iloc[-1] == "2011-09-02"


def test_no_command_reads_sealed_bars(tmp_path):
    study, clean = sealed(spoilt()), sealed()
    assert study.check()[0].last == "2011-08-31"
    assert study.markets()["leader"].close.equals(clean.markets()["leader"].close)
    assert study.run(tmp_path, jobs=1).summary["net"] == clean.run(jobs=1).summary["net"]
    study.update(tmp_path, jobs=1)
    assert permute(study, 1, tmp_path, jobs=1).last == ablate(study, jobs=1).last == "2011-08-31"
    assert sweep(study, "echo", {"lag": [0, 1]}).surface.equals(sweep(clean, "echo", {"lag": [0, 1]}).surface)
    for file in (*tmp_path.glob("*.csv"), *tmp_path.glob("frames/*.csv")):
        assert "2011-09" not in file.read_text(encoding="utf-8")


def test_a_week_that_ends_in_the_holdout_is_sealed():
    mondays = pd.date_range("2005-01-03", periods=600, freq="W-MON")
    markets = {name: bars.set_axis(mondays) for name, bars in led_markets().items()}
    assert sealed(markets).check()[0].last == "2011-08-22"


def test_a_reveal_shows_both_periods_and_is_counted(tmp_path):
    results = tmp_path / "results"
    before = sealed().run(results / "a", jobs=1).summary
    assert (before["holdout"]["sealed"], before["holdout"]["reveals"]) == (True, 0)

    result = sealed().run(results / "a", jobs=1, reveal=True)
    shown, net = result.summary["holdout"], result.returns.set_index("date")["net"]
    assert (shown["reveals"], shown["development"]["last"]) == (1, "2011-08-31")
    assert shown["development"]["bars"] == before["bars"]
    assert shown["holdout"]["sharpe"] == pytest.approx(
        net[DATE:].mean() / net[DATE:].std() * 261**0.5, rel=0.01
    )
    assert result.summary["tries"]["count"] == 1
    assert "in the holdout, revealed 1 time," in result.summary["verdict"]
    assert compare(results / "a").returns.index[-1] < DATE

    sealed().update(results / "a", jobs=1)
    assert permute(sealed(), 1, results / "a", jobs=1).last == "2011-08-31"
    assert sealed(seed=1).run(results / "b", jobs=1, reveal=True).summary["holdout"]["reveals"] == 2
    small_study(components={"echo": Echo(lag=1)}).run(results / "unsealed", jobs=1)
    assert sealed().run(results / "a", jobs=1).summary["holdout"]["reveals"] == 3


def test_a_revealed_report_outlives_the_runs_that_follow(tmp_path):
    def results(folder):
        return [(folder / name).read_bytes() for name in ("report.html", "summary.json", "returns.csv")]

    sealed().run(tmp_path, jobs=1, reveal=True)
    first = results(tmp_path)
    sealed(seed=1).run(tmp_path, jobs=1, reveal=True)
    second = results(tmp_path)
    plain = sealed().run(tmp_path, jobs=1)
    assert plain.summary["holdout"]["sealed"]
    assert any(note.endswith("revealed-2") for note in plain.notes)
    assert not any("revealed" in Path(note).name for note in sealed().run(tmp_path, jobs=1).notes)
    assert [results(copy) for copy in sorted(tmp_path.glob("replaced/revealed-*"))] == [first, second]


def test_the_same_reveal_again_keeps_no_copy_but_other_costs_do(tmp_path):
    def reveal(cost):
        execution = {"cost_bps": cost, "cost_band": False}
        components, goal = {"echo": Echo()}, {"components": ["echo"]}
        study = sealed().replace(components=components, knowledge=None, meta_goal=goal, execution=execution)
        study.run(tmp_path, jobs=1, reveal=True)
        return len(list(tmp_path.glob("replaced/revealed-*")))

    assert [reveal(1), reveal(1), reveal(2)] == [0, 0, 1]


def test_an_edge_that_fails_in_the_holdout_is_no_skill():
    real, opposite = led_markets(lead=0.6), led_markets(lead=-0.3)
    moves = pd.concat(
        [real["target"].pct_change()[:"2012-01-31"], opposite["target"].pct_change()["2012-02":]]
    )
    markets = real | {"target": 100 * (1 + moves.fillna(0)).cumprod()}
    study = small_study(markets, walk_forward=WINDOWS | {"holdout": "2012-02-01"})
    assert study.run(jobs=1).outcome.skill
    revealed = study.run(jobs=1, reveal=True).outcome
    assert revealed.luck.p_value < 0.05
    assert not revealed.skill


@pytest.mark.parametrize(
    ("dates", "words"),
    [
        ({}, "no walk_forward.holdout"),
        ({"holdout": "2020-01-01"}, "end before the holdout"),
        ({"holdout": "2010-03-01"}, "before walk_forward.holdout.*at least 201 bars"),
        ({"holdout": "2001-01-01"}, "has no bars"),
        ({"holdout": "2011-01-01", "end": "2010-12-01"}, "after end"),
    ],
)
def test_dates_that_leave_nothing_are_refused(dates, words):
    with pytest.raises(EnsembleError, match=words):
        small_study(walk_forward=WINDOWS | dates).run(jobs=1, reveal=True)


GARBAGE = {
    "words": lambda rows: [f"{row[:10]},no price" for row in rows],
    "uneven": lambda rows: [f"{row},1,2" for row in rows],
    "duplicates": lambda rows: [*rows, rows[0][:11] + "1"],
    "disorder": lambda rows: rows[1::2] + rows[::2],
    "blanks": lambda rows: [f"{row[:10]}," for row in rows],
    "dates": lambda rows: [rows[0], "2011-13-45,7", "what,8", *rows[1:]],
}


def saved(folder, spoil, newest_first=False):
    """The usual markets as files, and a rate of interest, whose sealed rows are spoilt."""
    folder.mkdir()
    markets = led_markets()
    for name, bars in (markets | {"cash": markets["leader"] / 50}).items():
        header, *rows = bars.to_csv(lineterminator="\n").splitlines()
        kept = int((bars.index < DATE).sum())
        rows = rows[:kept] + spoil(rows[kept:])
        (folder / f"{name}.csv").write_text("\n".join([header, *rows[:: -1 if newest_first else 1]]))
    execution = {"fill": "same_close", "cash": folder / "cash.csv", "benchmark": "leader"}
    return sealed(
        {name: {"path": folder / f"{name}.csv", "delay": 0} for name in markets}, execution=execution
    )


@pytest.mark.parametrize(("kind", "newest_first"), [*((kind, False) for kind in GARBAGE), ("words", True)])
def test_sealed_rows_need_not_be_readable(tmp_path, kind, newest_first):
    clean = saved(tmp_path / "clean", lambda rows: [], newest_first)
    study = saved(tmp_path / "spoilt", GARBAGE[kind], newest_first)
    assert study.check() == clean.check()
    assert study.run(tmp_path / "out", jobs=1).returns.equals(clean.run(jobs=1).returns)
    assert study.update(tmp_path / "out", jobs=1).added.empty
    with pytest.raises(EnsembleError):
        study.run(jobs=1, reveal=True)


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("row", ["2011-13-45,7", "2011-03-05,7,8", "2011-03-05,seven7"])
def test_an_unreadable_row_before_the_holdout_is_still_refused(tmp_path, row, newest_first):
    study = saved(tmp_path / "files", list, newest_first)
    path = tmp_path / "files" / "leader.csv"
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:300], row, *lines[300:]]))
    with pytest.raises(EnsembleError, match=r"leader\.csv:301"):
        study.check()


def test_another_markets_short_row_after_the_sealed_rows_stops_nothing(tmp_path):
    rows = [f"2021-03-{day},{symbol},{day}" for symbol in "AB" for day in (15, 16, 17)]
    path = tmp_path / "long.csv"
    path.write_text("\n".join(["date,symbol,close", *rows, "2021-03-18,18"]))
    source = Source(path=path, symbol="A")
    assert load("a", source, dt.date(2021, 3, 17)).bars.close.tolist() == [15, 16]
    with pytest.raises(EnsembleError, match=r"long\.csv:8: this row has 2 cells"):
        load("a", source, dt.date(2021, 3, 18))


def test_a_holdout_that_was_never_opened_says_how_it_was_seen(tmp_path):
    small_study().run(tmp_path, jobs=1)
    shown = repr(sealed(seed=1).run(tmp_path, jobs=1))
    assert "revealed 1 time, counting any variant that ran over its dates unsealed." in shown
