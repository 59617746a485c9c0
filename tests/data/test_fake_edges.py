"""Each kind of fake edge is refused with a remedy that works, or waits. Its honest twin runs."""

import numpy as np
import pandas as pd
import pytest
from fake_edges import (
    DAYS,
    bouncing,
    east_and_west,
    future_with_carry,
    month_end_carry,
    settled_early,
    smoothed_in_part,
)

from ensemble import EnsembleError, Study
from ensemble.core.errors import LookAheadError
from ensemble.study.prices import Prices


def read(markets, trade="a", fill="auto"):
    study = Study(markets, trade, components={"trend": {"type": "Trend"}}, execution={"fill": fill})
    return Prices.read(study.config)


def future(bars, **stated):
    return read({"a": {"frame": bars, "prices": "points", **stated}}).markets["a"].traded


def portfolio(markets, fill="auto", **stated):
    entries = {name: {"frame": bars, **stated.get(name[:4], {})} for name, bars in markets.items()}
    return read(entries, list(markets), fill)


@pytest.mark.parametrize(("every", "gaps"), [(5, "interpolate"), (-5, "interpolate"), (10, "bfill")])
def test_carry_from_a_far_months_later_prices_is_withheld(every, gaps):
    bars = future_with_carry(every + 5, every, gaps)
    with pytest.raises(EnsembleError, match=r"'carry' of 'a' foretells.*fill no gaps.*delay: 0"):
        _ = future(bars).carry_points
    related = read({"a": bars[["close"]], "b": bars}).markets["a"]["b"]
    assert list(related.withheld) == ["carry"]
    assert future(bars, delay=0).carry_points.notna().any()


@pytest.mark.parametrize(("every", "gaps"), [(1, None), (5, None), (-5, None), (5, "ffill")])
def test_carry_from_known_prices_is_read(every, gaps):
    assert not future(future_with_carry(1, every, gaps)).withheld


def test_a_months_last_carry_is_read_only_from_the_months_end():
    bars = month_end_carry(0)
    months = pd.Series(DAYS.month, DAYS)
    for early in (bars.carry, bars.carry.where(months != months.shift())):
        assert "slower series" in future(bars.assign(carry=early)).withheld["carry"]
    assert not future(bars.assign(carry=bars.carry.where(months != months.shift(-1)))).withheld


@pytest.mark.parametrize("ahead", [2, 20, 60])
def test_a_field_that_holds_a_later_price_is_withheld(ahead):
    close = future_with_carry(2).close
    bars = pd.DataFrame({"close": close, "past": close.diff(ahead), "target": close.shift(-ahead) - close})
    assert list(future(bars).withheld) == ["target"]


def test_a_smooth_field_with_a_slow_edge_is_read():
    wave = pd.Series(np.sin(np.arange(len(DAYS)) / 90), DAYS)
    moves = 0.2 * wave + np.random.default_rng(0).normal(size=len(DAYS))
    for carry in (wave, wave.round(4)):
        assert not future(pd.DataFrame({"close": 1000 + moves.cumsum(), "carry": carry})).withheld


@pytest.mark.parametrize(
    ("stated", "lag"),
    [
        ({"calendar": "XEUR"}, 1),
        ({"calendar": "CME"}, 1),
        ({"calendar": "XNYS", "prices": "points"}, 1),
        ({"calendar": "XNYS", "prices": "percent", "point_value": 25}, 1),
        ({"calendar": "XEUR", "session_close": "17:30"}, 1),
        ({"calendar": "CMES", "session_close": "15:15"}, 0),
    ],
)
def test_a_calendar_alone_does_not_say_when_a_future_settles(stated, lag):
    dax, spy = settled_early(0)[0], settled_early(1)[1]
    markets = {"a": {"frame": dax, **stated}, "b": {"frame": spy, "calendar": "XNYS"}}
    seen = read(markets, fill="same_close").markets["a"]["b"].close
    assert (seen == spy.shift(lag)).mean() > 0.95


def test_a_future_on_its_shares_calendar_may_close_after_them():
    share, later = settled_early(0)
    markets = {"a": {"frame": share, "calendar": "XETR"}, "b": {"frame": later, "calendar": "XETR"}}
    with pytest.raises(LookAheadError, match="'b' seems to close after 'a'"):
        read(markets, fill="same_close")
    markets["b"]["prices"] = "points"
    prices = read(markets, fill="same_close")
    assert prices.markets["a"]["b"].close.equals(later.shift().rename("close"))
    assert "settlement" in prices.qualities()[1].notes[-1]


@pytest.mark.parametrize(("bounce", "night", "bars"), [(0.3, 0.5, 3000), (0.3, 0.1, 6000), (0.6, 0.5, 1200)])
def test_a_bounce_that_lasts_until_the_open_is_refused(bounce, night, bars):
    prices = bouncing(0, bounce, night, bars)
    with pytest.raises(LookAheadError, match=r"bid and ask.*fill: next_close"):
        read({"a": prices})
    assert read({"a": prices}, fill="next_close")
    assert read({"a": prices[["close"]]})
    assert read({"a": bouncing(0, 0, night, bars)})


@pytest.mark.parametrize(("seed", "bars", "over"), [(0, 250, 5), (1, 250, 3), (2, 100, 5), (3, 400, 20)])
def test_a_smoothed_spell_is_refused_and_named(seed, bars, over):
    close = smoothed_in_part(seed, bars, over)
    with pytest.raises(LookAheadError, match=r"from 20.* to 20.*stale or averaged"):
        read({"a": close})
    (problem,) = read({"a": close}, fill="next_close").qualities()[0].problems
    smoothed = DAYS[close != smoothed_in_part(seed, bars, over=1)]
    assert pd.Timestamp(problem.dates[0]) < smoothed[bars // 2] < pd.Timestamp(problem.dates[1])


@pytest.mark.parametrize(
    "shape", [{}, {"east": 1, "west": 9}, {"west": 4, "sign": -1}, {"east": 5, "west": 5, "shared": 0.4}]
)
def test_a_night_session_that_opens_before_the_west_closes_is_refused(shape):
    with pytest.raises(
        LookAheadError, match=r"'west.*close after the orders for 'east0'.*calendar.*delay: 1"
    ):
        portfolio(east_and_west(0, **shape))
    assert portfolio(east_and_west(0, **shape, east_opens=22))


def test_each_remedy_for_a_late_close_in_a_portfolio_settles_it():
    markets = east_and_west(1, east=2, west=2)
    assert portfolio(markets, west={"delay": 1})
    assert portfolio(markets, east={"calendar": "XTKS"}, west={"calendar": "XNYS"})
    assert portfolio(markets, fill="next_close")


def test_one_late_market_is_found_among_more_than_are_tested_in_pairs():
    markets = {name: bars[:1300] for name, bars in east_and_west(2, east=70, west=1, shared=0.85).items()}
    with pytest.raises(LookAheadError, match=r"'west70'.*and \d+ more"):
        portfolio(markets)
