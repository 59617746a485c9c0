"""Exchange rates, interest and benchmarks from files, through a whole study."""

import numpy as np
import pandas as pd
import pytest

from ensemble import EnsembleError, Study
from ensemble.trading.money import last_known

DAYS = pd.bdate_range("2022-01-03", periods=260, name="Date")


def wander(level, seed=0, usual=0.005):
    moves = np.random.default_rng(seed).normal(0, usual, len(DAYS))
    return pd.Series(level * np.exp(moves.cumsum()), DAYS, name="Close")


USDCAD = wander(1.35)


def long(markets):
    return pd.Series(1.0, markets.index)


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A dollar account that is long a Canadian share, with these files beside it."""
    monkeypatch.chdir(tmp_path)

    def study(files, markets=None, view=long, **execution):
        for name, series in {"x.csv": wander(50, 1), **files}.items():
            series.to_csv(name)
        return Study(
            markets={"x": {"path": "x.csv", "currency": "CAD"}} | (markets or {}),
            trade="x",
            components={"view": view},
            meta_goal={"components": ["view"]},
            execution={"currency": "USD", "fx": {"CAD": 0.74}, "buffer": 0} | execution,
        )

    return study


@pytest.mark.parametrize(
    ("name", "rates", "settings"),
    [
        ("USDCAD=X.csv", USDCAD, {}),
        ("CAD_USD Historical Data.csv", 1 / USDCAD, {}),
        ("rates.csv", USDCAD.rename("FXUSDCAD"), {}),
        ("CAD=X.csv", USDCAD, {"quoted": "USDCAD"}),
        ("USDCAD.csv", 1 / USDCAD, {"quoted": "CAD/USD"}),
        ("all.csv", pd.DataFrame({"USDCAD": USDCAD, "USDJPY": 100 * USDCAD}), {"symbol": "USDCAD"}),
    ],
)
def test_a_stated_direction_sizes_the_holding(study, name, rates, settings):
    result = study({name: rates}, fx={"CAD": {"path": name} | settings if settings else name}).run(jobs=1)
    first_holding = result.signals["holding"].iloc[0]
    assert first_holding == pytest.approx(100_000 * USDCAD.iloc[0] / wander(50, 1).iloc[0], abs=1)
    [sentence] = result.prices.latest_rates
    assert f"1 USD is worth {USDCAD.iloc[-1]:.6g} CAD ({name}, 2022-12-30)" in sentence


@pytest.mark.parametrize(
    "name",
    ["CAD=X.csv", "DEXCAUS.csv", "cad.csv", "EXR.D.USD.CAD.csv", "GBPUSD.csv", "CADUSD_from_USDCAD.csv"],
)
def test_a_direction_that_nothing_states_is_refused(study, name):
    with pytest.raises(EnsembleError, match=r"quoted: USDCAD.*quoted: CADUSD"):
        study({name: USDCAD}, fx={"CAD": name}).check()


def test_a_pair_of_other_currencies_is_refused(study):
    with pytest.raises(EnsembleError, match="not a pair of CAD"):
        study({"a.csv": USDCAD}, fx={"CAD": {"path": "a.csv", "quoted": "EURCAD"}}).check()


@pytest.mark.parametrize("times", [100, 0.1, 1 / 1.35**2, 0, -1])
def test_a_bad_rate_stops_the_study(study, times):
    rates = USDCAD.mask(DAYS == "2022-07-04", USDCAD * times)
    with pytest.raises(EnsembleError, match=r"execution\.fx\.CAD.*2022-07-04"):
        study({"USDCAD.csv": rates}, fx={"CAD": "USDCAD.csv"}).check()


def test_a_real_jump_can_be_accepted_and_a_short_gap_is_a_warning(study):
    rates = USDCAD.mask(DAYS >= "2022-07-04", USDCAD * 2).drop(DAYS[200:220])
    fx = {"CAD": {"path": "USDCAD.csv", "accept": ["2022-07-04"]}}
    quality = study({"USDCAD.csv": rates}, fx=fx).check()[-1]
    assert quality.name == "execution.fx.CAD"
    assert [(problem.kind, problem.dates) for problem in quality.problems] == [("gap", ("2022-11-07",))]


@pytest.mark.parametrize(
    ("files", "settings", "words"),
    [
        ({"USDCAD.csv": USDCAD[100:]}, {"fx": {"CAD": "USDCAD.csv"}}, "needed on 2022-01-03"),
        ({"USDCAD.csv": USDCAD[:100]}, {"fx": {"CAD": "USDCAD.csv"}}, "needed on 2022-12-30"),
        ({"USDCAD.csv": USDCAD.drop(DAYS[30:99])}, {"fx": {"CAD": "USDCAD.csv"}}, "between 2022-02-11 and"),
        ({"bills.csv": wander(3)[100:]}, {"cash": "bills.csv"}, "needed on 2022-01-03"),
        ({"bills.csv": wander(3).mask(DAYS[9] == DAYS, -9999)}, {"cash": "bills.csv"}, "on 2022-01-14"),
        (
            {"b.csv": wander(9, 2)[:100]},
            {"markets": {"b": "b.csv"}, "benchmark": "b"},
            "needed on 2022-12-30",
        ),
        ({}, {"session": "09:30-16:00"}, "needs intraday bars"),
    ],
)
def test_check_fails_wherever_run_does(study, files, settings, words):
    with pytest.raises(EnsembleError, match=words):
        study(files, **settings).run("out", jobs=1)
    with pytest.raises(EnsembleError, match=words):
        study(files, **settings).check()


@pytest.mark.parametrize("day", ["2022-07-04", "2022-12-30"])
@pytest.mark.parametrize("rate", [300, 30, -99, 999])
def test_a_leap_in_interest_stops_the_study_until_it_is_accepted(study, day, rate):
    files = {"bills.csv": wander(3).mask(day == DAYS, rate)}
    with pytest.raises(EnsembleError, match=rf"execution\.cash.*accept: \[{day}\]"):
        study(files, cash="bills.csv").check()
    study(files, cash={"path": "bills.csv", "accept": [day]}).check()


def test_interest_may_double_overnight(study):
    study({"bills.csv": wander(9.5).mask(DAYS >= "2022-02-28", 20)}, cash="bills.csv").check()


def test_rates_that_begin_too_late_are_refused_before_any_fit(study):
    late = study({"USDCAD.csv": USDCAD[200:]}, fx={"CAD": "USDCAD.csv"})
    trained = late.replace(
        components={"trend": {"type": "Trend", "length": 10}},
        knowledge={"linear": {"type": "Estimator", "estimator": "sklearn.linear_model.Ridge"}},
        meta_goal={},
        walk_forward={"train": 100, "test": 40},
    )
    fits_done = []
    with pytest.raises(EnsembleError, match="but is needed on"):
        trained.run(jobs=1, progress=lambda done, total: fits_done.append(done))
    assert not any(fits_done)


def test_check_asks_for_no_rates_before_the_first_decision(study):
    def late(markets):
        return long(markets).where(markets.index >= DAYS[100])

    checked = study({"USDCAD.csv": USDCAD[100:]}, view=late, fx={"CAD": "USDCAD.csv"}).check()
    assert f"1 USD is worth {USDCAD.iloc[-1]:.6g} CAD" in checked[0].notes[-1]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "Europe/London"])
@pytest.mark.parametrize("hour", [0, 16])
def test_a_daily_figure_counts_on_its_own_date_whatever_its_stamp(zone, hour):
    stamps = (DAYS + pd.Timedelta(hours=hour)).tz_localize(zone).tz_convert(None)
    np.testing.assert_array_equal(last_known(USDCAD.set_axis(stamps), DAYS, "it"), USDCAD)
    hours = pd.date_range("2022-07-06 09:00", periods=8, freq="h")
    assert set(last_known(USDCAD.set_axis(stamps), hours, "it")) == {USDCAD["2022-07-05"]}


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("prices", ["percent", "points"])
def test_returns_are_not_traded_as_prices(study, shift, prices):
    returns = wander(50, usual=0.01).pct_change() + shift
    with pytest.raises(EnsembleError, match="returns, not prices"):
        study({"x.csv": returns}, {"x": {"path": "x.csv", "currency": "CAD", "prices": prices}}).check()


def test_one_refusal_names_every_file_that_cannot_be_read(study):
    files = dict.fromkeys(["a.csv", "b.csv"], wander(5).astype(str) + "x")
    with pytest.raises(EnsembleError, match=r"(?s)a\.csv:2.*b\.csv:2"):
        study(files, {"a": "a.csv", "b": "b.csv"}).check()


@pytest.mark.parametrize("given", [150, "CADUSD.csv"])
def test_a_rate_that_no_currency_has_is_refused(study, given):
    with pytest.raises(EnsembleError, match="quoted: USDCAD"):
        study({"CADUSD.csv": wander(150)}, fx={"CAD": given}).check()
