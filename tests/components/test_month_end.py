import numpy as np
import pandas as pd
import pytest

from components import ByClass, ClassLead, Crossover, MonthEnd, Rebalancing
from ensemble import Market, Markets

DATES = pd.bdate_range("2021-01-01", "2022-12-31")


def markets(dates=DATES, fill="auto", opens=False, asset_class="Stocks", relation="unknown"):
    own, bonds = 500 + np.random.default_rng(0).normal(size=(2, len(dates))).cumsum(axis=1)
    bars = pd.DataFrame({"close": own} | ({"open": own + 0.25} if opens else {}), dates)
    by_name = {
        "es": Market("es", bars, asset_class=asset_class),
        "bond": Market("bond", pd.DataFrame({"close": bonds}, dates), relation),
    }
    bars_per_year = len(dates) / 2
    return Markets(by_name, trade="es", bars_per_year=bars_per_year, fill=fill)


def last_days(dates, count):
    return pd.Series(1, dates).groupby(dates.to_period("M")).cumcount(ascending=False) < count


@pytest.mark.parametrize(
    ("fill", "opens", "wait"), [("auto", False, 2), ("auto", True, 1), ("same_close", False, 1)]
)
def test_a_flow_is_timed_for_the_day_that_its_order_earns(fill, opens, wait):
    forecast = MonthEnd(last=5, first=0).compute(markets(fill=fill, opens=opens))
    assert forecast.shift(wait)[30:].tolist() == last_days(DATES, 5)[30:].astype(float).tolist()


def test_a_market_that_trades_on_weekends_counts_them():
    dates = pd.date_range("2021-01-01", "2022-12-31")
    forecast = MonthEnd(last=2, first=0).compute(markets(dates))
    assert forecast.shift(2)[30:].tolist() == last_days(dates, 2)[30:].astype(float).tolist()


def test_a_flow_has_no_opinion_on_weekly_bars_or_in_another_class():
    assert MonthEnd().compute(markets(DATES[::5])).isna().all()
    assert MonthEnd(asset_class="bonds").compute(markets()).isna().all()
    assert MonthEnd(asset_class="equities").compute(markets()).notna().all()


def test_rebalancing_sells_what_has_gained_and_only_in_the_last_days():
    both = markets()
    forecast = Rebalancing(market="bond").compute(both)[60:]
    is_due = last_days(DATES, 5).shift(-2, fill_value=False)[60:]
    assert (forecast[~is_due] == 0).all()

    gap = (both.traded.close - both["bond"].close).diff()
    month_so_far = gap.groupby(DATES.to_period("M")).cumsum()[60:]
    assert forecast[is_due].corr(month_so_far[is_due]) < -0.9


@pytest.mark.parametrize("expert", [MonthEnd(), Rebalancing(market="bond"), ClassLead(market="bond")])
def test_later_bars_change_nothing_even_in_a_months_last_days(expert):
    whole = markets()
    expected = expert.compute(whole)
    for stop in range(255, 280):
        pd.testing.assert_series_equal(expert.compute(whole.cut(0, stop)), expected[:stop])


def test_only_a_slow_lead_with_a_stated_relation_is_believed():
    slow = ClassLead(market="bond")
    quick = ClassLead(market="bond", lengths=[2, 4], weights=[1, 1])
    assert slow.believed(markets(relation="negative"))
    assert not slow.believed(markets())
    assert not quick.believed(markets(relation="negative"))
    pd.testing.assert_series_equal(slow.compute(markets(relation="negative")), -slow.compute(markets()))


def test_any_expert_can_be_kept_to_one_class():
    expert = ByClass(component=Crossover(), asset_class="equity")
    pd.testing.assert_series_equal(
        expert.compute(markets()), Crossover().compute(markets()), check_names=False
    )
    assert expert.compute(markets(asset_class="metal")).isna().all()
