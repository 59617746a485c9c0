"""Fetching, against a stand-in for yfinance. No test reaches the live service."""

import inspect
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from ensemble import EnsembleError, read_prices
from ensemble.data import fetch as fetching
from ensemble.data.fetch import fetch

ZONE = "America/New_York"
DAYS = pd.bdate_range(end="2024-05-15", periods=100)


@pytest.fixture
def yahoo(monkeypatch, invent):
    state = SimpleNamespace(
        now="2024-05-15 18:00", calls=[], reply=invent(DAYS.tz_localize(ZONE)).rename(columns=str.title)
    )
    state.metadata = {"currentTradingPeriod": {"regular": {"end": pd.Timestamp("2024-05-15 16:00", tz=ZONE)}}}

    def ticker(symbol):
        def history(**arguments):
            state.calls.append(arguments)
            if symbol == "DOWN" or state.reply is None:
                raise ConnectionError("no route")
            # As yfinance does, it gives only 99 years unless it is told where to start.
            start = arguments.get("start", pd.Timestamp(state.now) - pd.DateOffset(years=99))
            return state.reply[pd.DatetimeIndex(state.reply.index).tz_localize(None) >= start]

        return SimpleNamespace(history=history, get_history_metadata=lambda: state.metadata)

    monkeypatch.setitem(sys.modules, "yfinance", SimpleNamespace(Ticker=ticker))
    monkeypatch.setattr(fetching, "_now", lambda: pd.Timestamp(state.now, tz=ZONE))
    return state


def test_prices_are_saved_and_read_back(yahoo, tmp_path, invent):
    paths = fetch(["SPY", "^GSPC"], tmp_path / "data")
    assert [path.name for path in paths] == ["SPY.csv", "^GSPC.csv"]
    pd.testing.assert_frame_equal(read_prices(paths[0]), invent(DAYS), check_exact=True)


def test_a_history_of_more_than_99_years_comes_whole_with_its_splits(yahoo, tmp_path, invent):
    days = pd.DatetimeIndex(["1924-01-02", *DAYS])
    yahoo.reply = invent(days.tz_localize(ZONE)).assign(**{"Stock Splits": [0] * 100 + [2]})
    bars = read_prices(*fetch(["^GSPC"], tmp_path))
    assert (bars.index[0].year, bars["split"].iloc[-1], yahoo.calls[0]["actions"]) == (1924, 2, True)


def test_futures_are_said_to_be_unadjusted_for_rolls(yahoo, tmp_path, caplog):
    fetch(["SPY", "ES=F"], tmp_path)
    assert [message.split(",")[0] for message in caplog.messages] == ["Yahoo does not adjust ES=F for rolls"]


def test_the_call_fits_the_installed_yfinance(yahoo, tmp_path, monkeypatch):
    fetch(["SPY"], tmp_path)
    monkeypatch.undo()
    history = pytest.importorskip("yfinance.scrapers.history").PriceHistory.history
    assert set(yahoo.calls[0]) <= set(inspect.signature(history).parameters)


@pytest.mark.parametrize(
    ("now", "metadata", "last"),
    [
        ("2024-05-15 11:00", True, 14),
        ("2024-05-15 16:05", True, 14),
        ("2024-05-15 22:00", False, 14),
        ("2024-05-16 01:00", False, 15),
    ],
)
def test_an_unfinished_bar_is_left_out(yahoo, tmp_path, now, metadata, last):
    yahoo.now, yahoo.metadata = now, yahoo.metadata if metadata else {}
    assert read_prices(*fetch(["SPY"], tmp_path)).index[-1].day == last


@pytest.mark.parametrize(("now", "last"), [("2024-05-15 16:05", 14), ("2024-05-15 16:35", 15)])
def test_a_sessions_end_may_come_as_seconds(yahoo, tmp_path, now, last):
    session = yahoo.metadata["currentTradingPeriod"]["regular"]
    yahoo.now, session["end"] = now, int(session["end"].timestamp())
    assert read_prices(*fetch(["SPY"], tmp_path)).index[-1].day == last


@pytest.mark.parametrize(
    "spoil",
    [
        lambda r: None,
        lambda r: pd.DataFrame(),
        lambda r: r * float("nan"),
        lambda r: r[-5:],
        lambda r: r[:-1],
    ],
)
def test_a_bad_reply_never_replaces_a_good_file(yahoo, tmp_path, spoil):
    (path,) = fetch(["SPY"], tmp_path)
    good, yahoo.reply = path.read_bytes(), spoil(yahoo.reply)
    with pytest.raises(EnsembleError, match="SPY: "):
        fetch(["SPY"], tmp_path)
    assert path.read_bytes() == good


def test_only_its_own_unedited_files_are_replaced(yahoo, tmp_path):
    (path,) = fetch(["SPY"], tmp_path)
    before, yahoo.reply = read_prices(path), yahoo.reply * 2
    assert read_prices(*fetch(["SPY"], tmp_path)).equals(before * 2)
    for mine in (path, tmp_path / "TLT.csv"):
        mine.write_bytes(b"mine")
        with pytest.raises(EnsembleError, match="not written by fetch"):
            fetch([mine.stem], tmp_path)
        assert mine.read_bytes() == b"mine"


def test_a_failed_write_leaves_a_file_that_can_still_be_refreshed(yahoo, tmp_path, monkeypatch):
    (path,) = fetch(["SPY"], tmp_path)
    before, yahoo.reply, replace = read_prices(path), yahoo.reply * 2, Path.replace

    def locked(draft, target):
        if target == path:
            raise PermissionError(13, "Permission denied")
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(EnsembleError, match="cannot be written"):
        patch.setattr(Path, "replace", locked)
        fetch(["SPY"], tmp_path)
    assert read_prices(path).equals(before) and not list(tmp_path.glob("*.tmp"))
    assert read_prices(*fetch(["SPY"], tmp_path)).equals(before * 2)


def test_one_failure_does_not_stop_the_others(yahoo, tmp_path):
    with pytest.raises(EnsembleError, match=r"(?s)DOWN: .*no route.*not a Yahoo symbol.*Saved"):
        fetch(["DOWN", "../SPY", "TLT"], tmp_path / "data")
    assert [path.name for path in tmp_path.rglob("*.csv")] == ["TLT.csv"]


def test_without_yfinance_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    with pytest.raises(EnsembleError, match=r"\.\[yahoo\]"):
        fetch(["SPY"], tmp_path)
