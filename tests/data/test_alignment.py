"""Calendars, bar sizes, and when a bar may be seen."""

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError
from ensemble.data.bar_size import BarSize
from ensemble.data.source import Source
from ensemble.data.timetable import Timetable

DAYS = pd.bdate_range("2021-01-04", "2021-12-31")


def numbered(index):
    return pd.Series(np.arange(len(index)) + 1.0, index)


def session(days, first, count, minutes):
    offsets = pd.Timedelta(f"{first}:00") + pd.to_timedelta(np.arange(count) * minutes, "min")
    return pd.DatetimeIndex([day + offset for day in days for offset in offsets])


@pytest.fixture
def seen(aligned):
    """For each traded bar, the stamp of the related bar that it sees."""

    def seen(traded, related, own=(), train=30, **settings):
        if np.diff(related).min() > pd.Timedelta(days=4):
            settings["delay"] = 0  # these are prices, and not statistics
        markets = {
            "a": {"frame": numbered(traded), **dict(own)},
            "b": {"frame": numbered(related), **settings},
        }
        close = aligned(train, **markets)[0].markets["b"].close
        return close.map(dict(enumerate(map(str, related), 1)))

    return seen


def test_daily_files_meet_on_local_dates_however_they_are_stamped(aligned):
    stamps = {
        "a": DAYS + pd.Timedelta("13h"),
        "b": DAYS,
        "c": DAYS.tz_localize("Asia/Tokyo"),
        "d": (DAYS + pd.Timedelta("21h")).tz_localize("America/New_York"),
        "e": DAYS.tz_localize("Asia/Tokyo").tz_convert("UTC"),
        "f": DAYS - pd.Timedelta("2h"),
    }
    markets = aligned(**{name: numbered(index) for name, index in stamps.items()})[0].markets
    assert list(markets.index) == list(DAYS)
    for name in stamps:
        assert markets[name].close.tolist() == numbered(DAYS).tolist()


def test_the_last_bar_serves_five_more_and_then_goes_stale(aligned):
    related = numbered(DAYS).drop(DAYS[50]).iloc[10:99]
    result, _ = aligned(a=numbered(DAYS), b=related)
    close = result.markets["b"].close.to_numpy()
    assert np.isnan(close[:10]).all() and close[10] == 11 and close[50] == 50
    assert (close[99:105] == 100).all() and np.isnan(close[105:]).all()
    assert result.markets["b"].close.isna().sum() == 10 + len(DAYS) - 105


def test_delay_waits_bars_of_the_traded_market(aligned):
    markets = aligned(a={"frame": numbered(DAYS), "delay": 1}, b={"frame": numbered(DAYS), "delay": 2})[
        0
    ].markets
    pd.testing.assert_series_equal(markets["b"].close, markets.traded.close.shift(2))
    assert markets.traded.close.iloc[0] == 1


def test_an_hourly_bar_is_first_seen_when_it_has_closed(seen):
    quarters, hours = session(DAYS[:9], "09:00", 28, 15), session(DAYS[:9], "09:00", 7, 60)
    for settings in ({}, {"stamped": "open"}):
        found = seen(quarters, hours, settings, **settings)
        assert found["2021-01-08 10:30"] == "2021-01-08 09:00:00"
        assert found["2021-01-08 10:45"] == "2021-01-08 10:00:00"  # this bar closes at 11:00 too
        assert found["2021-01-11 09:00"] == "2021-01-08 15:00:00"
    found = seen(quarters, hours, {"stamped": "close"}, stamped="open")
    assert found["2021-01-08 10:45":"2021-01-08 11:00"].tolist() == [
        "2021-01-08 09:00:00",
        "2021-01-08 10:00:00",
    ]


def test_a_shorter_bar_is_not_seen_early_whichever_end_is_stamped(seen):
    quarters, hours = session(DAYS[:9], "09:00", 28, 15), session(DAYS[:9], "09:00", 7, 60)
    assert seen(hours, quarters)["2021-01-08 10:00"] == "2021-01-08 09:45:00"
    opens = {"stamped": "open"}
    assert seen(hours, quarters, opens, **opens)["2021-01-08 10:00"] == "2021-01-08 10:45:00"


def test_daily_and_intraday_bars_mix(seen):
    hours = pd.date_range("2021-01-04", "2021-03-31", freq="h", tz="UTC")
    new_york = {"timezone": "America/New_York", "session_close": "16:00"}
    assert seen(hours, DAYS)["2021-01-12 23:00"] == "2021-01-11 00:00:00"
    found = seen(hours, DAYS, **new_york)
    assert found["2021-01-12 20:00":"2021-01-12 21:00"].str[:10].tolist() == ["2021-01-11", "2021-01-12"]
    assert seen(DAYS, hours)["2021-01-12"] == "2021-01-11 23:00:00+00:00"
    found = seen(DAYS, hours, new_york)
    assert found[["2021-01-12", "2021-03-16"]].str[:16].tolist() == ["2021-01-12 20:00", "2021-03-16 19:00"]


def test_stated_session_closes_order_daily_bars(seen):
    tokyo = {"timezone": "Asia/Tokyo", "session_close": "15:00"}
    new_york = {"timezone": "America/New_York", "session_close": "16:00"}
    assert seen(DAYS, DAYS, tokyo, **new_york)["2021-01-12"] == "2021-01-11 00:00:00"
    assert seen(DAYS, DAYS, new_york, **tokyo)["2021-01-12"] == "2021-01-12 00:00:00"


def test_intraday_zones_must_be_known_for_both_or_neither(seen):
    hours = session(DAYS[:9], "09:00", 7, 60)
    with pytest.raises(EnsembleError, match="Set timezone for 'b'"):
        seen(hours.tz_localize("UTC"), hours)
    found = seen(hours.tz_localize("UTC"), hours, timezone="Europe/Berlin")
    assert found["2021-01-08 10:00"] == "2021-01-08 11:00:00"


@pytest.mark.parametrize(
    ("step", "stamp", "first_seen"),
    [
        ("W-MON", "2021-06-07", "2021-06-11"),
        ("W-SUN", "2021-06-06", "2021-06-11"),
        ("W-FRI", "2021-06-11", "2021-06-18"),
        ("W-WED", "2021-06-09", "2021-06-15"),
        ("MS", "2021-06-01", "2021-06-30"),
        ("BME", "2021-06-30", "2021-06-30"),
        ("QS", "2021-04-01", "2021-06-30"),
    ],
)
def test_a_long_bar_is_first_seen_when_its_period_is_over(seen, step, stamp, first_seen):
    found = seen(DAYS, pd.date_range("2019-01-01", "2021-12-31", freq=step))
    assert found.notna().all()
    assert found.index[found.str.startswith(stamp)][0] == pd.Timestamp(first_seen)


@pytest.mark.parametrize(("step", "first_seen"), [("W-MON", "2021-11-05"), ("MS", "2021-11-30")])
def test_long_bars_stamped_on_the_eve_in_utc_are_not_seen_early(seen, step, first_seen):
    stamps = pd.date_range("2019-01-01", "2021-12-31", freq=step, tz="Asia/Tokyo").tz_convert("UTC")
    found = seen(DAYS, stamps)
    assert found.index[found.str.startswith("2021-10-31")][0] == pd.Timestamp(first_seen)


def test_a_weekly_market_sees_the_days_of_its_week(seen):
    mondays, fridays = (pd.date_range("2021-01-04", "2021-12-31", freq=step) for step in ("W-MON", "W-FRI"))
    assert seen(mondays, DAYS)["2021-06-07"] == seen(fridays, DAYS)["2021-06-11"] == "2021-06-11 00:00:00"
    assert seen(fridays, mondays)["2021-06-11"] == "2021-06-07 00:00:00"


def test_a_late_monthly_series_is_never_taken_for_a_daily_one(seen):
    found = seen(DAYS, pd.date_range("2021-06-01", "2021-12-01", freq="MS"))
    assert found.first_valid_index() == pd.Timestamp("2021-07-30")


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.date_range("2000-01-07", periods=1100, freq="W-FRI"), 52),
        (pd.date_range("2000-01-01", periods=200, freq="MS"), 12),
        (pd.bdate_range("2000-01-03", periods=1100), 252),
        (pd.date_range("2000-01-03", periods=1100), 365),
        (session(DAYS, "09:30", 26, 15), 6552),
        (session(DAYS[3:9], "09:30", 390, 1), 252 * 390),
        (session(DAYS, "00:00", 24, 60) - pd.Timedelta("2h"), 252 * 24),
        (pd.date_range("2000-01-03", periods=1100, freq="h"), 365 * 24),
    ],
)
def test_bars_per_year(aligned, index, expected):
    assert aligned(train=1000, a=numbered(index))[0].markets.bars_per_year == expected


def test_the_start_and_the_first_window_alone_settle_the_calendar(aligned):
    index = pd.date_range("2020-01-03", "2020-12-31", freq="W-FRI").append(
        [DAYS, pd.date_range("2022-01-07", "2024", freq="W-FRI")]
    )
    markets = aligned(start="2021-01-04", a=numbered(index), b=numbered(DAYS))[0].markets
    assert (markets.index[0], markets.bars_per_year) == (DAYS[0], 252)
    with pytest.raises(EnsembleError, match="Start earlier"):
        aligned(start="2030-01-01", a=numbered(DAYS))


def test_two_daily_bars_on_one_date_are_refused(aligned):
    with pytest.raises(EnsembleError, match="several on 2021-12-31"):
        aligned(a=numbered(DAYS.append(DAYS[-1:] + pd.Timedelta("15h"))))


def test_only_a_market_traded_in_percent_must_be_positive(aligned):
    spread = numbered(DAYS) - 11
    with pytest.raises(EnsembleError, match=r"-10 on 2021-01-04.*prices: points"):
        aligned(a=spread)
    markets = aligned(a={"frame": spread, "prices": "points"}, b=spread)[0].markets
    assert markets.traded.close.iloc[0] == markets["b"].close.iloc[0] == -10


@pytest.mark.parametrize(
    ("last", "step", "related_last", "delay", "awaited"),
    [
        ("2021-06-09", "B", "2021-06-09", None, 0),
        ("2021-06-09", "B", "2021-06-04", None, 3),
        ("2021-06-09", "B", "2021-06-08", 1, 0),
        ("2021-06-10", "W-FRI", "2021-06-04", None, 0),
        ("2021-06-11", "W-FRI", "2021-06-04", None, 1),
        ("2021-06-10", "W-MON", "2021-05-31", None, 0),
        ("2021-06-14", "W-MON", "2021-05-31", None, 2),
        ("2021-06-29", "MS", "2021-05-01", None, 0),
        ("2021-06-30", "ME", "2021-05-31", None, 1),
    ],
)
def test_only_bars_that_are_due_are_awaited(aligned, last, step, related_last, delay, awaited):
    related = {"frame": numbered(pd.date_range("2019-01-01", related_last, freq=step)), "delay": delay or 0}
    related["stamped"] = "close" if step == "W-FRI" else None
    assert aligned(a=numbered(DAYS)[:last], b=related)[0].awaited == {"b": awaited}


@pytest.mark.parametrize("seed", range(12))
def test_cutting_every_file_leaves_earlier_rows_as_they_were(aligned, seed):
    rng = np.random.default_rng(seed)
    step = ["B", "D", "4h", "W-FRI"][seed % 4]
    traded = pd.date_range("2020-01-01", periods=150, freq=step)
    frames = {"a": numbered(traded)}
    for step in ("B", "D", "6h", "W-MON", "W-FRI", "MS", "BME"):
        index = pd.date_range(
            traded[rng.integers(100)] - pd.Timedelta(days=rng.choice([0, 90])), traded[-1], freq=step
        )
        frames[step] = numbered(index[rng.random(len(index)) > 0.05])

    def until(last):
        cut = {name: {"frame": close[close.index <= last], "delay": 0} for name, close in frames.items()}
        return aligned(**cut)[0].markets

    whole = until(traded[-1])
    for stop in rng.integers(31, 150, 8):
        cut = until(traded[stop])
        assert cut.bars_per_year == whole.bars_per_year
        for name in frames:
            pd.testing.assert_frame_equal(cut[name].bars, whole[name].bars.iloc[: stop + 1], obj=name)


@pytest.mark.parametrize("step", ["B", "D", "6h", "W-MON", "W-FRI", "MS", "BME"])
def test_rows_that_are_not_awaited_never_change(aligned, step):
    related = numbered(pd.date_range("2019-01-01", "2021-12-31", freq=step))
    whole = aligned(a=numbered(DAYS), b={"frame": related, "delay": 0})[0].markets["b"].close
    for stop in range(100, 130, 3):
        early = aligned(a=numbered(DAYS)[: stop + 6], b={"frame": related[: DAYS[stop]], "delay": 0})[0]
        final = stop + 6 - early.awaited["b"]
        assert final >= stop
        pd.testing.assert_series_equal(early.markets["b"].close[:final], whole[:final])


@pytest.mark.parametrize(("count", "minutes"), [(28, 15), (7, 60)])
def test_sessions_that_show_opposite_stamps_are_refused(seen, count, minutes):
    closes, opens = session(DAYS[:9], "09:15", 28, 15), session(DAYS[:9], "09:00", count, minutes)
    with pytest.raises(EnsembleError, match="stamped: open"):
        seen(closes, opens, train=200)
    assert seen(closes, opens, {"stamped": "close"}, 200, stamped="open").notna().any()
    assert seen(closes - pd.Timedelta("15min"), opens, train=200).notna().any()


@pytest.mark.parametrize(
    ("stamped", "last", "due"),
    [
        ("open", "10:30", "11:00"),
        ("open", "11:00", "12:30"),
        ("close", "11:30", "13:00"),
        ("close", "15:00", "2021-01-07 09:30"),
    ],
)
def test_no_bar_is_due_over_lunch(stamped, last, due):
    def in_utc(time):
        local = pd.Timestamp(time if len(time) > 5 else f"2021-01-06 {time}", tz="Asia/Tokyo")
        return local.tz_convert(None).to_datetime64()

    source = Source(path="a.csv", calendar="XTKS", stamped=stamped)
    timetable = Timetable(np.array([in_utc(last)], "M8[us]"), True, BarSize(seconds=1800), source)
    assert timetable.next_bar().times[0] == in_utc(due)


@pytest.mark.parametrize(("trades_on_holidays", "awaited"), [(True, 1), (False, 0)])
def test_a_holidays_short_session_is_awaited_only_from_a_market_that_keeps_them(
    aligned, trades_on_holidays, awaited
):
    holidays = pd.to_datetime(["2021-01-18", "2021-02-15", "2021-05-31", "2021-07-05"])
    days = DAYS[DAYS <= "2021-09-03"]
    related = {"frame": numbered(days if trades_on_holidays else days.drop(holidays)), "calendar": "CMES"}
    labor_day = numbered(DAYS)[:"2021-09-06"]
    assert aligned(a=labor_day, b=related)[0].awaited == {"b": awaited}
