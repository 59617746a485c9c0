"""Data with no tradable edge, whose timing would show one. Each must wait, fill later or be refused."""

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, Study
from ensemble.core.errors import LookAheadError
from ensemble.study.prices import Prices
from ensemble.trading.moves import Fills

DAYS = pd.bdate_range("2005-01-03", periods=3000)
HOURS = pd.date_range("2020-01-01", periods=6000, freq="h")


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def walk(moves, index):
    return pd.Series(100 * np.exp(0.005 * np.cumsum(moves)), index)


def at_hours(*hours):
    """One random walk, read off at these hours of each day."""
    path = 100 * np.exp(0.002 * np.cumsum(noise(24 * len(DAYS))))
    return [pd.Series(path[hour::24], DAYS) for hour in hours]


def read(traded, related=None, fill="auto"):
    markets = {"a": traded} if related is None else {"a": traded, "b": related}
    study = Study(markets, "a", walk_forward={"train": 300}, execution={"fill": fill})
    return Prices.read(study.config).aligned["a"].markets


def edge(traded, related=None, fill="auto"):
    """The correlation of the latest move that is seen with what an order then earns."""
    markets = read(traded, related, fill)
    seen = markets["a" if related is None else "b"].close.diff()
    return abs(seen.corr(pd.Series(Fills.of(markets.traded, fill).earned(1), markets.index)))


NO_EDGE = 0.055  # three standard errors


@pytest.mark.parametrize("overlap", [0.13, 0.35, 1])
@pytest.mark.parametrize("begins", [0, 1500])
@pytest.mark.parametrize(
    ("gap", "fill"), [(0, "auto"), (0, "next_open"), (0.01, "auto"), (0.04, "auto"), (None, "same_close")]
)
def test_a_market_that_closes_later_shows_no_edge(overlap, begins, gap, fill):
    own = noise(len(DAYS))
    late = np.roll(own, -1) * overlap * (np.arange(len(DAYS)) >= begins) + noise(len(DAYS), 1)
    close = walk(own, DAYS)
    traded = pd.DataFrame({"close": close})
    if gap is not None:
        traded["open"] = close.shift() * (1 + 0.005 * gap * np.sign(noise(len(DAYS), 2)))
    assert edge(traded, walk(late, DAYS), fill) < NO_EDGE


def test_stating_the_timing_settles_it():
    early, late = walk(noise(len(DAYS)), DAYS), walk(noise(len(DAYS), 1), DAYS)

    def lag(traded, related):
        seen = read({"frame": early, **traded}, {"frame": late, **related}, "same_close")["b"].close
        return int(seen.iloc[-1] != late.iloc[-1])

    assert lag({}, {}) == lag({"calendar": "XNYS"}, {}) == lag({}, {"calendar": "XTKS"}) == 1
    assert lag({}, {"delay": 0}) == 0
    assert lag({"calendar": "XNYS"}, {"calendar": "XTKS"}) == 0
    assert lag({"calendar": "XTKS"}, {"calendar": "XNYS"}) == 1
    with pytest.raises(EnsembleError, match="Set timezone for 'b'"):
        lag({"calendar": "XTKS"}, {"session_close": "14:00"})


def test_a_real_open_needs_no_wait_but_one_before_the_late_close_is_refused():
    opens, early, noon, late = at_hours(0, 6, 12, 21)
    assert read(pd.DataFrame({"open": opens, "close": early}), late)["b"].close.equals(late.rename("close"))
    with pytest.raises(LookAheadError, match=r"'b' seems to close after 'a'.*delay"):
        read(pd.DataFrame({"open": noon.shift(), "close": early}), late)


def test_a_half_day_sees_no_later_bars():
    days, hours = (
        pd.bdate_range("2022-01-03", "2023-11-30"),
        pd.date_range("2023-11-10", "2023-12-01", freq="h"),
    )
    hourly = walk(noise(len(hours)), hours.tz_localize("America/New_York"))
    for stated in ({}, {"session_close": "16:00"}):
        traded = {"frame": walk(noise(len(days), 1), days), "calendar": "XNYS", **stated}
        seen = read(traded, {"frame": hourly, "stamped": "close"}, "same_close")["b"].close
        assert seen["2023-11-24"] == hourly["2023-11-24 13:00"]
        assert seen["2023-11-27"] == hourly["2023-11-27 16:00"]


@pytest.mark.parametrize("hours", [1, 6, -6, 13])
@pytest.mark.parametrize("correlation", [0.6, 0.1])
def test_intraday_files_with_no_zone_must_share_a_clock(hours, correlation):
    own = noise(len(HOURS))
    traded, related = walk(own, HOURS), walk(correlation * own + noise(len(HOURS), 1), HOURS)
    assert edge(traded, related[100:]) < NO_EDGE
    moved = related.set_axis(HOURS - pd.Timedelta(hours=hours))
    with pytest.raises(LookAheadError, match=f"{abs(hours)} hours? apart. Set timezone"):
        read(traded, moved)
    zones = {"frame": traded, "timezone": "UTC"}, {"frame": moved, "timezone": f"Etc/GMT{hours:+d}"}
    if hours < 13:
        assert edge(*zones) < NO_EDGE


def test_unrelated_intraday_files_show_nothing_of_their_clocks():
    with pytest.raises(LookAheadError, match="nothing shows"):
        read(walk(noise(6000), HOURS), walk(noise(6000, 1), HOURS)[50:])


def test_intraday_files_that_may_stamp_opposite_ends_wait():
    own, hours = noise(len(HOURS)), HOURS.tz_localize("UTC")
    related = walk(0.12 * own + noise(len(HOURS), 1), hours - pd.Timedelta("1h"))
    assert edge(walk(own, hours), related, "same_close") < NO_EDGE


def test_a_five_day_market_that_gains_weekends_is_refused():
    days = DAYS[:600].append(pd.date_range(DAYS[600], periods=100))
    close = walk(noise(700), days)
    with pytest.raises(EnsembleError, match=r"from 2007-04-28 has bars on weekends.*calendar"):
        read(close)
    assert len(read({"frame": close, "calendar": "24/7"})) == 700


def test_a_stale_index_whose_opens_repeat_fills_at_the_next_close():
    shocks = noise(len(DAYS))
    close = walk(shocks + 0.16 * np.roll(shocks, 1), DAYS)
    stale = pd.DataFrame({"open": close.shift(), "close": close})
    assert edge(stale) < NO_EDGE < 0.1 < edge(stale, fill="next_open")
    with pytest.raises(LookAheadError, match="stale or averaged"):
        read(stale.assign(open=stale.open + 0.01))


@pytest.mark.parametrize("weight", [0.3, 0.5, 0.9])
def test_smoothed_closes_are_refused(weight):
    true = walk(noise(len(DAYS)), DAYS)
    for close in (true.ewm(alpha=1 - weight).mean(), true.rolling(round(2 + weight * 3)).mean()):
        with pytest.raises(LookAheadError, match=r"stale or averaged.*execution\.fill"):
            read(close)


def test_one_stale_market_among_many_is_left_to_the_verdict():
    closes = {f"m{seed}": walk(noise(1200, seed), DAYS[:1200]) for seed in range(10)}
    closes["m0"] = closes["m0"].ewm(alpha=0.6).mean()
    parts = {"components": {"trend": {"type": "Trend"}}}
    assert (
        Prices.read(Study(closes, list(closes), **parts).config).qualities()[0].problems[0].kind
        == "stale_prices"
    )
    with pytest.raises(LookAheadError, match=r"'m0'.*stale or averaged"):
        Prices.read(Study(closes, ["m0", "m1"], **parts).config)


@pytest.mark.parametrize("period", ["MS", "W-MON", "QS"])
@pytest.mark.parametrize("figure", ["mean", "last"])
@pytest.mark.parametrize("spread", ["ffill", "linear", "time", "cubic"])
def test_a_slow_series_spread_over_daily_rows_is_refused(period, figure, spread):
    close = walk(noise(len(DAYS)), DAYS)
    slow = close.resample(period, label="left", closed="left").agg(figure)
    daily = slow.reindex(slow.index.union(DAYS))
    daily = (daily.ffill() if spread == "ffill" else daily.interpolate(spread)).reindex(DAYS)
    with pytest.raises(LookAheadError, match="delay"):
        read(close, daily.round(3))


@pytest.mark.parametrize("period", ["W-SAT", "W-TUE", "MS", "ME", "QS"])
@pytest.mark.parametrize("stated", [{}, {"stamped": "close"}])
def test_a_statistic_needs_its_publication_lag(period, stated):
    dates = pd.date_range(DAYS[0], DAYS[-1], freq=period)
    close, figure = walk(noise(len(DAYS)), DAYS), walk(noise(len(dates), 1), dates)
    with pytest.raises(LookAheadError, match="Set delay for 'b'"):
        read(close, {"frame": figure, **stated})
    assert read(close, {"frame": figure, "delay": 11, **stated})["b"].close.notna().any()


@pytest.mark.parametrize("start", ["FRI", "SAT"])
def test_a_week_stamped_at_its_start_is_not_seen_early(start):
    close = walk(noise(len(DAYS)), DAYS)
    starts = pd.date_range(DAYS[0], DAYS[-10], freq=f"W-{start}")
    fridays = starts + pd.Timedelta(days=7 if start == "FRI" else 6)
    weekly = pd.DataFrame(dict.fromkeys(["high", "low", "close"], close[fridays].to_numpy()), starts)
    seen = read(close, weekly.assign(high=weekly.high + 1))["b"].close
    assert (seen[fridays] == close[fridays]).all()
    assert not (seen.shift()[fridays] == close[fridays]).any()


def test_a_statistic_needs_its_lag_beside_long_bars_and_with_a_copied_range():
    months = pd.date_range("1980-01-01", periods=400, freq="MS")
    close, figure = walk(noise(400), months), walk(noise(400, 1), months)
    bars = pd.DataFrame({"open": close.shift() * (1 + 0.003 * noise(400, 2)), "close": close})
    copied = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], figure))
    with pytest.raises(LookAheadError, match="Set delay for 'b'"):
        read(bars, copied)
    assert len(read(close, figure))  # the order fills a month later


def test_a_portfolios_intraday_files_must_share_a_clock_too():
    own = noise(len(HOURS))
    markets = {"a": walk(own, HOURS), "b": walk(own + noise(len(HOURS), 1), HOURS - pd.Timedelta("6h"))}
    study = Study(markets, ["a", "b"], components={"trend": {"type": "Trend"}})
    with pytest.raises(LookAheadError, match="6 hours apart"):
        study.check()


def test_a_close_that_is_the_days_first_price_cannot_be_filled_at():
    path = pd.DataFrame(np.column_stack(at_hours(*range(24))), DAYS)
    bars = pd.DataFrame(
        {"open": path[0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[0]}
    )
    with pytest.raises(LookAheadError, match=r"high and low foretell.*next_close"):
        read(bars, fill="same_close")
    assert edge(bars) < NO_EDGE
    assert len(read(bars.assign(close=path[23]), fill="same_close"))


def test_point_value_needs_a_price_mode():
    close = walk(noise(len(DAYS)), DAYS)
    with pytest.raises(EnsembleError, match="prices: points"):
        read({"frame": close, "point_value": 50})
    assert read({"frame": close, "point_value": 50, "prices": "percent"}).traded.prices == "percent"


def test_clocks_that_change_on_different_sundays_are_refused():
    times = pd.date_range("2022-01-03", periods=50_000, freq="15min", tz="UTC")
    times = times[times.day_of_week < 5]
    own = noise(len(times))
    broker = times.tz_convert("America/New_York").tz_localize(None) + pd.Timedelta(hours=7)
    athens = times.tz_convert("Europe/Athens").tz_localize(None)
    with pytest.raises(LookAheadError, match="agree 1 hour apart"):
        read(walk(own / 9, broker), walk((own + noise(len(times), 1)) / 9, athens))


@pytest.mark.parametrize(("weight", "begins"), [(0.15, 0), (0.33, 2000)])
def test_slightly_smoothed_prices_are_refused_where_orders_fill_at_opens(weight, begins):
    close = walk(noise(len(DAYS)), DAYS)
    close.iloc[begins:] = close.ewm(alpha=1 - weight).mean().iloc[begins:]
    with pytest.raises(LookAheadError, match="stale or averaged"):
        read(pd.DataFrame({"open": close.shift() * (1 + 0.003 * noise(len(DAYS), 1)), "close": close}))


@pytest.mark.parametrize("period", ["M", "W"])
def test_a_slow_series_shows_through_a_daily_one(period):
    figure = walk(noise(len(DAYS), 1), DAYS).groupby(DAYS.to_period(period)).transform("mean")
    with pytest.raises(LookAheadError, match=r"filled forward.*Set delay"):
        read(walk(noise(len(DAYS)), DAYS), figure / walk(noise(len(DAYS), 2) / 5, DAYS))


@pytest.mark.parametrize("spread", [pd.Series.ffill, pd.Series.interpolate, pd.Series.copy])
def test_a_statistic_in_a_field_needs_its_publication_lag(spread):
    close = walk(noise(len(DAYS)), DAYS)
    figure = spread(close.resample("BMS").mean().reindex(DAYS))
    bars = pd.DataFrame({"close": close, "cpi": figure})
    for name, remedy in (("a", "List the file again"), ("b", "Set delay for 'b'")):
        market = read(bars, bars)[name]
        assert "cpi" not in market.bars
        with pytest.raises(EnsembleError, match=f"field 'cpi' of '{name}'.*{remedy}"):
            market["cpi"]
    stated = read({"frame": bars, "delay": 0}, {"frame": bars, "delay": 30})
    np.testing.assert_array_equal(stated["a"]["cpi"], figure)
    np.testing.assert_array_equal(stated["b"]["cpi"], figure.shift(30))
    assert "cpi" not in read({"frame": bars, "delay": 30})["a"].bars  # its own rows do not wait


def test_indicators_and_flags_are_ordinary_fields():
    close = walk(noise(len(DAYS)), DAYS)
    average = close.rolling(100).mean()
    bars = pd.DataFrame({"close": close, "sma": average, "rising": (average.diff(20) > 0).astype(float)})
    assert list(read(bars)["a"].bars) == list(bars)


def test_a_stated_close_says_that_it_knows_no_half_days():
    close = walk(noise(len(DAYS)), DAYS)
    for stated, is_noted in (({}, True), ({"calendar": "XNYS"}, False)):
        markets = {"a": {"frame": close, "session_close": "16:00", **stated}, "b": close}
        notes = Prices.read(Study(markets, "a").config).qualities()[0].notes
        assert any("half days" in note for note in notes) == is_noted


def test_a_daily_close_may_come_after_midnight_on_a_clock_with_no_zone():
    tokyo = walk(noise(len(HOURS)) / 5, HOURS)
    new_york = tokyo[HOURS.hour == 7]
    new_york.index = new_york.index.normalize() - pd.Timedelta(days=1)
    seen = read(tokyo, new_york)["b"].close
    assert seen["2020-03-04 08:00"] == tokyo["2020-03-03 07:00"]
    assert seen["2020-03-04 09:00"] == tokyo["2020-03-04 07:00"]
    stated = read(tokyo, {"frame": new_york, "delay": 0})["b"].close
    assert stated["2020-03-04 00:00"] == tokyo["2020-03-04 07:00"]


def test_a_small_overlap_with_a_real_open_is_refused_unless_the_lead_lasts():
    news, gap = noise(len(DAYS), 1), noise(len(DAYS), 2) / 2

    def led(*shares):
        lead = sum(share * np.roll(news, lag) for lag, share in enumerate(shares, 1))
        close = walk(gap + noise(len(DAYS)) + lead, DAYS)
        return pd.DataFrame({"open": close.shift() * np.exp(0.005 * gap), "close": close})

    with pytest.raises(LookAheadError, match="seems to close after"):
        read(led(0.15), walk(news, DAYS))
    assert edge(led(0.14, 0.12), walk(news, DAYS)) > 0.1
