import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, Study
from ensemble.data.bad_bars import large_moves
from ensemble.data.readers import load
from ensemble.study.prices import Prices

DAYS = pd.bdate_range("2021-01-04", periods=400)
DATES = [f"{day:%Y-%m-%d}" for day in DAYS]
PRICES = ["open", "high", "low", "close"]


def prices(bars, refuse=False, **settings):
    config = Study({"a": {"frame": bars, **settings}}, "a", walk_forward={"train": 20}).config
    return Prices.of(config, {"a": load("a", config.sections.markets["a"])}, refuse)


def found(bars, **settings):
    return {problem.kind: list(problem.dates) for problem in prices(bars, **settings).bad_bars}


def scaled(bars, rows, factor, columns=PRICES):
    bars = bars.copy()
    bars.loc[bars.index[rows], columns] *= factor
    return bars


@pytest.mark.parametrize("ratio", [1.5, 2, 2.7, 13, 1000, 1 / 3, 1 / 17])
@pytest.mark.parametrize("row", [3, 200, 399])
def test_a_split_of_any_ratio(invent, ratio, row):
    bars = scaled(invent(DAYS), slice(row, None), 1 / ratio)
    assert found(bars) == found(bars[["close"]]) == {"split": [DATES[row]]}


def test_a_small_split_shows_in_a_calm_bar(invent):
    bars = scaled(invent(DAYS), slice(200, None), 0.8)
    assert found(bars) == {"split": [DATES[200]]}
    assert not found(scaled(bars, [200], 1.25, ["open", "high"]))  # it fell during the day


@pytest.mark.parametrize("mode", ["percent", "points"])
def test_flips_close_together_do_not_hide_one_another(invent, mode):
    bars = scaled(invent(DAYS), [100, 101, 104, 105, 106, 108, 110, 111], 0.01)
    changes = (100, 102, 104, 107, 108, 109, 110, 112)
    assert found(bars, prices=mode) == {"unit_flip": [DATES[row] for row in changes]}


@pytest.mark.parametrize("factor", [0.0087, 0.1, 0.8, 1.2, 10])
def test_every_spike_is_named(invent, factor):
    closes = scaled(invent(DAYS)[["close"]], [50, 52, 300], factor, ["close"])
    assert found(closes) == {"spike": [DATES[50], DATES[52], DATES[300]]}


@pytest.mark.parametrize("mode", ["percent", "points"])
def test_a_last_close_that_was_cut_short(invent, mode):
    assert (
        found(scaled(invent(DAYS)[["close"]], [-1], 0.009, ["close"]), prices=mode)["unit_flip"] == DATES[-1:]
    )


@pytest.mark.parametrize("factor", [0.026, 0.95, 1.05])
def test_an_open_outside_its_range(invent, factor):
    assert found(scaled(invent(DAYS), [70], factor, ["open"]))["outside_range"] == [DATES[70]]


def test_a_date_in_the_future(invent):
    assert found(invent(DAYS[:-1].append(pd.DatetimeIndex(["2062-07-15"])))) == {"future": ["2062-07-15"]}
    simulated = prices(invent(pd.bdate_range(pd.Timestamp.now() - pd.Timedelta(days=99), periods=400)))
    assert [problem.kind for problem in simulated.qualities()[0].problems] == ["simulated"]


def test_real_crashes_run(invent):
    def with_moves(*moves):
        steps = invent(DAYS).close.pct_change().fillna(0)
        steps.iloc[200 : 200 + len(moves)] = moves
        return (100 * (1 + steps).cumprod()).to_frame("close")

    assert not found(with_moves(-0.03, -0.02, -0.05, -0.286, 0.07, 0.19, -0.05, -0.01, -0.09))  # 1987
    assert not found(with_moves(0.21, -0.02, -0.02, 0.005))  # the franc
    oil = invent(DAYS).close / 16 - 38
    oil.iloc[200:204] += [-55, -9, -4, -2]
    assert not found(oil.to_frame(), prices="points")


def test_bad_bars_stop_a_run_unless_accepted(invent):
    bars = scaled(scaled(invent(DAYS), [50], 3), slice(200, None), 0.5)
    with pytest.raises(EnsembleError, match=rf"accept: \[{DATES[50]}, {DATES[200]}\]"):
        prices(bars, refuse=True)
    assert found(bars, accept=DAYS[50].date()) == {"split": [DATES[200]]}
    assert prices(bars, refuse=True, accept=[DATES[50], DATES[200]]).bad_bars == []
    with pytest.raises(EnsembleError, match="not a date"):
        prices(bars, accept=["12/03/2020"])


def test_a_new_bar_is_suspect_on_less_whatever_came_before(invent):
    closes = scaled(scaled(invent(DAYS)[["close"]], [50], 3, ["close"]), [-1], 0.88, ["close"])
    (suspect,) = large_moves(prices(closes).readings["a"])
    assert (suspect.kind, suspect.market, suspect.dates[-1]) == ("jump", "a", DATES[-1])


@pytest.mark.parametrize(
    ("period", "extra", "dropped"),
    [("W-MON", 4, -1), ("W-SUN", 3, -1), ("MS", 20, -1), ("W-FRI", -2, -2), ("BME", -9, -2)],
)
def test_a_second_row_for_the_last_period_is_left_out(invent, period, extra, dropped):
    dates = pd.date_range("2018-01-01", periods=60, freq=period)
    assert not prices(invent(dates)).extra_rows
    longer = dates.union([dates[-1] + pd.Timedelta(days=extra)])
    read = prices(invent(longer))
    assert list(read.aligned["a"].markets.index) == list(dates)
    assert f"{longer[dropped]:%Y-%m-%d}" in read.qualities()[0].warnings[0]


def test_a_holiday_is_told_from_a_late_vendor(invent):
    def awaited(last, **calendar):
        markets = {
            "a": invent(DAYS[last >= DAYS]),
            "b": {"frame": invent(DAYS, 1)[:"2021-11-24"], **calendar},
        }
        return Prices.read(Study(markets, "a", walk_forward={"train": 20}).config).awaited()

    assert awaited("2021-11-25") == {"b": pd.Timestamp("2021-11-25")}
    assert awaited("2021-11-25", calendar="XNYS") == {}
    assert awaited("2021-11-26", calendar="XNYS") == {"b": pd.Timestamp("2021-11-26")}


@pytest.mark.parametrize("seed", range(20))
def test_fat_tails_alone_are_not_bad_bars(seed):
    days = pd.bdate_range("2000-01-03", periods=5000)
    moves = 0.008 * np.random.default_rng(seed).standard_t(4, len(days))
    moves = moves.clip(min=-0.19)  # a lone fall of a fifth is a 5:4 split, for all that closes show
    assert not found(pd.Series(100 * np.exp(moves.cumsum()), days))


def calm(row=0, stated=()):
    """Closes of a calm market, apart from the moves that are stated from this row on."""
    moves = np.random.default_rng(3).normal(0, 0.008, len(DAYS))
    moves[row : row + len(stated)] = stated
    return pd.DataFrame({"close": 100 * np.exp(np.cumsum(moves))}, DAYS)


@pytest.mark.parametrize("factor", [4 / 5, 3 / 4])
def test_a_small_split_in_closes_alone(factor):
    assert found(scaled(calm(), slice(200, None), factor, ["close"])) == {"split": [DATES[200]]}
    assert not found(calm(200, [np.log(factor), 0.05, 0.08, -0.04, 0.01, -0.08]))  # a crash has aftershocks


def test_a_split_in_the_middle_of_a_crash():
    crash = calm(195, [-0.08, 0.05, -0.05, -0.1, 0.09, -0.12, 0.06, -0.05, 0.01, -0.04, -0.03, 0.09])
    assert not found(crash)
    assert found(scaled(crash, slice(201, None), 0.5, ["close"])) == {"split": [DATES[201]]}


@pytest.mark.parametrize("bars", [2, 3])
def test_a_wrong_price_that_lasts_a_few_bars(bars):
    wrong = scaled(calm(), slice(200, 200 + bars), 1.15, ["close"])
    assert found(wrong) == {"split": [DATES[200], DATES[200 + bars]]}


def test_a_spike_just_before_lively_days():
    assert found(calm(200, [0.14, -0.14, -0.03, 0.01, -0.03, 0.02, -0.02])) == {"spike": [DATES[200]]}


def test_a_spiked_open_that_the_low_shares(invent):
    assert found(scaled(invent(DAYS), [70], 0.8, ["open", "low"])) == {"spike": [DATES[70]]}


def test_a_month_may_halve_a_price():
    moves = np.random.default_rng(0).normal(0, 0.08, 200)
    moves[150:153] = -0.8, -0.3, 0.3
    assert not found(pd.Series(100 * np.exp(moves.cumsum()), pd.date_range("2005", periods=200, freq="ME")))


def test_a_spike_in_points_needs_no_large_ratio():
    assert found(calm(200, [0.16, -0.16]) + 500, prices="points") == {"spike": [DATES[200]]}


@pytest.mark.parametrize("mode", ["percent", "points"])
def test_the_days_after_a_peg_breaks_are_real(mode):
    moves = np.random.default_rng(0).normal(0, np.where(np.arange(len(DAYS)) < 200, 0.0001, 0.006))
    moves[200:210] = -0.223, 0.02, 0.025, -0.01, -0.012, -0.01, 0.03, -0.029, 0.01, 0.02
    assert not found(pd.Series(1.2 * np.exp(moves.cumsum()), DAYS), prices=mode)


def with_carry(invent, level, cells=()):
    carry = pd.Series(level * (0.3 + np.sin(np.arange(len(DAYS)) / 40)), DAYS)
    for row, cell in dict(cells).items():
        carry.iloc[row] = cell
    return invent(DAYS).assign(carry=carry)


@pytest.mark.parametrize(
    ("level", "cell"), [(0.03, -9999), (2000, -9999), (4, -99.99), (4, 999999), (0.03, 12), (50, -1e30)]
)
@pytest.mark.parametrize("rows", [[0], [200, 300], [399]])
def test_a_code_for_no_value_in_a_field_stops_a_run(invent, level, cell, rows):
    bars = with_carry(invent, level, dict.fromkeys(rows, cell))
    dates = [DATES[row] for row in rows]
    assert found(bars) == {"bad_cell": dates}
    assert not found(bars, accept=dates)
    with pytest.raises(EnsembleError, match=rf"(?s)field 'carry'.*{dates[0]}.*blank"):
        prices(bars, refuse=True)


def test_years_of_codes_do_not_hide_one_another(invent):
    assert found(with_carry(invent, 4, dict.fromkeys(range(300), -9999))) == {"bad_cell": DATES[:300]}


def test_honest_fields_may_leap(invent):
    bars = with_carry(invent, 1500, {100: 999, 200: -999, 300: 20_000})
    assert not found(bars.assign(payout=np.where(np.arange(len(DAYS)) % 63, 0, 0.4)))


def test_a_new_cell_far_beyond_the_earlier_ones_is_suspect(invent):
    for cell, kinds in ((9, []), (200, ["odd_cell"])):
        reading = prices(with_carry(invent, 4, {399: cell})).readings["a"]
        assert [problem.kind for problem in large_moves(reading)] == kinds
