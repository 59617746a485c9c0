import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from ensemble import Study
from ensemble.evidence.decay import Decay, measure_decay, recent_rows
from ensemble.report import tables

YEAR = 52
IS_RECENT = np.arange(20 * YEAR) >= 15 * YEAR


def share_flagged(earlier, recent, correlation=0.0):
    shocks = np.random.default_rng(0).normal(size=(600, len(IS_RECENT)))
    noise = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)
    records = noise + np.where(IS_RECENT, recent, earlier) / np.sqrt(YEAR)
    return np.mean([measure_decay(returns, IS_RECENT, YEAR).is_much_worse for returns in records])


def test_a_steady_edge_is_seldom_flagged_even_if_it_runs_in_streaks_and_a_lost_one_mostly_is():
    assert share_flagged(1.0, 1.0) < 0.07
    assert share_flagged(1.0, 1.0, correlation=0.3) < 0.08
    assert share_flagged(1.5, 0.0) > 0.8


def test_the_p_value_is_near_that_of_a_t_test_on_standardised_periods():
    returns = np.random.default_rng(3).normal(np.where(IS_RECENT, 0.05, 0.15))
    earlier, recent = (part / part.std() for part in (returns[~IS_RECENT], returns[IS_RECENT]))
    expected = stats.ttest_ind(recent, earlier, alternative="less").pvalue
    assert measure_decay(returns, IS_RECENT, YEAR).p_value == pytest.approx(expected, abs=0.02)


def test_a_sure_but_small_fall_and_a_loss_that_deepens_are_not_much_worse():
    assert not Decay(4.0, 2.5, 0.001).is_much_worse
    assert not Decay(-0.1, -1.5, 0.001).is_much_worse


def test_a_study_that_stopped_trading_is_much_worse_and_one_that_never_traded_is_not():
    returns = np.where(IS_RECENT, 0.0, np.random.default_rng(0).normal(0.25, size=len(IS_RECENT)))
    assert measure_decay(returns, IS_RECENT, YEAR).is_much_worse
    assert not measure_decay(0 * returns, IS_RECENT, YEAR).is_much_worse


def test_five_years_are_counted_by_the_calendar_and_need_a_year_before_them():
    dates = pd.date_range("2010-01-01", "2020-06-30", tz="Europe/London")
    assert str(dates[recent_rows(dates)][0].date()) == "2015-07-01"
    assert recent_rows(dates[dates >= "2014-09-01"]) is None


@pytest.mark.parametrize("lasts", [True, False])
def test_a_study_shows_its_last_five_years_and_says_when_the_edge_has_gone(tmp_path, lasts):
    dates = pd.bdate_range("2005-01-03", "2019-12-31")
    is_recent = dates > "2014-12-31"
    random = np.random.default_rng(0)
    drift = 0.0025 * np.sign(np.sin(np.arange(len(dates)) / 40)) * (lasts | ~is_recent)
    close = pd.Series(100 * np.exp(np.cumsum(random.normal(drift, 0.01))), dates)
    study = Study(
        {"a": close.to_frame("close")},
        components={"trend": {"type": "Trend", "length": 30}},
        meta_goal={"components": ["trend"]},
    )
    outcome = study.run(tmp_path, jobs=1).outcome
    recent = json.loads((tmp_path / "summary.json").read_text())["recent"]
    net = outcome.book.returns["net"]["2015":]
    assert recent["first"] == "2015-01-01"
    assert recent["sharpe"] == pytest.approx(net.mean() / net.std() * np.sqrt(outcome.book.bars_per_year))
    assert recent["much_worse"] is not lasts
    assert outcome.verdict.startswith("Probably skill:" if lasts else "Probably skill, but much worse lately")
    shown = f"{recent['sharpe']:z.2f}"
    assert tables.brief_performance(outcome).loc["Sharpe ratio", "Last 5 years"] == shown
    assert f"Last 5 years: {shown}" in (tmp_path / "report.html").read_text()
