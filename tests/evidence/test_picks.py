from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from universes import DAYS, FREE, RULE, TIP, long, planted, share, tipped

from ensemble import Study
from ensemble.data.members import Membership
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.picks import _every_shift
from ensemble.evidence.ranking import RankIC
from ensemble.evidence.rivals import with_score
from ensemble.testing import panel_of


def wide(column):
    return planted()["frame"].pivot(index="date", columns="symbol", values=column)


def is_member():
    table = wide("close") < 0
    for market, start, end in planted()["members"].itertuples(index=False):
        table.loc[start : None if pd.isna(end) else end, market] = True
    return table


def scores_and_returns(horizon):
    """Of the members, from the next open. One that repeats the last close gives way to the close."""
    fills = wide("open").mask(np.isclose(wide("open"), wide("close").shift(), rtol=1e-6), wide("close"))
    scores = tipped().signals.pivot(index="date", columns="market", values="score")
    later = fills.shift(-1 - horizon) / fills.shift(-1) - 1
    rows = pd.DataFrame({"score": scores.stack(), "later": later.where(is_member()).stack()})
    return rows.dropna().groupby(level=0)


@pytest.mark.parametrize("horizon", [1, 10])
def test_the_rank_ic_is_spearmans(horizon):
    expected = scores_and_returns(horizon).apply(lambda day: stats.spearmanr(day.score, day.later).statistic)
    np.testing.assert_allclose(tipped().outcome.ranking.ics[horizon].by_date, expected, atol=1e-12)


def test_the_t_statistic_allows_for_overlap():
    random = np.random.default_rng(0)
    independent = pd.Series(random.normal(0.1, 1, 2000))
    assert RankIC(1, independent).t == pytest.approx(stats.ttest_1samp(independent, 0).statistic, rel=1e-3)
    overlapping = [pd.Series(random.normal(size=1500)).rolling(10).sum().dropna() for _ in range(200)]
    assert np.std([RankIC(10, series).t for series in overlapping]) == pytest.approx(1, abs=0.12)
    assert RankIC(10, independent[:50]).t is None


def test_the_fifths_are_those_of_pandas():
    def by_fifth(day):  # Of 21 members, the middle fifth has five.
        fifth = pd.cut(day.score.rank(), [0, 4, 8, 13, 17, 21], labels=False)
        return (day.later - day.later.mean()).groupby(fifth).mean()

    expected = scores_and_returns(1).apply(by_fifth)
    np.testing.assert_allclose(tipped().outcome.ranking.fifths, expected, atol=1e-12)


def test_the_benchmark_beta_and_excess_are_those_of_the_members():
    result = tipped()
    returns = result.returns.set_index("date")
    members = wide("close").pct_change().where(is_member().shift(1, fill_value=False)).mean(axis=1)
    # A market is first bought at the open after it joins, as it would be by the account.
    is_first = is_member().idxmax().value_counts().reindex(returns.index).notna()
    usual = ~is_first & ~is_first.shift(1, fill_value=False)
    np.testing.assert_allclose(returns["benchmark"][usual], members[usual], atol=1e-12)

    figures, year = result.summary["selection"], result.summary["bars_per_year"]
    assert figures["beta"] == pytest.approx(stats.linregress(returns["benchmark"], returns["net"]).slope)
    excess = returns["net"] - returns["benchmark"]
    assert figures["excess"] == pytest.approx(excess.mean() * year, abs=0.01)
    assert figures["information_ratio"] == pytest.approx(excess.mean() / excess.std() * year**0.5, rel=0.03)
    assert figures["markets_held"] == pytest.approx(4, abs=0.05)


def test_every_shift_is_a_roll_in_dates_and_markets():
    positions, returns = np.random.default_rng(0).normal(size=(2, 7, 4))
    profits, squares = _every_shift(positions, returns)
    for shift in np.ndindex(7, 4):
        earned = np.roll(positions, np.negative(shift), (0, 1)) * returns
        assert (profits[shift], squares[shift]) == pytest.approx((earned.sum(), (earned**2).sum()))


def test_planted_selection_is_skill():
    assert tipped().outcome.verdict.startswith("Probably skill: its selection beats random picks")


def test_random_picks_are_seldom_skill():
    walks = tipped().outcome.walks
    p_values = []
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=(len(walks), 640))
        scores = np.tanh(signal.lfilter([0.1], [1, -0.98], noise))
        own = {
            name: with_score(walk, score[: len(walk.score)])
            for (name, walk), score in zip(walks.items(), scores, strict=True)
        }
        p_values.append(Outcome(own).luck.p_value)
    assert sum(p < 0.05 for p in p_values) <= 2
    assert 0.3 < np.mean(p_values) < 0.8


def test_high_beta_in_a_soaring_market_is_no_skill():
    market = np.random.default_rng(99).normal(0.004, 0.01, len(DAYS)).cumsum()
    frames = {}
    for number, beta in enumerate(np.linspace(0.3, 2, 25)):
        bars = share(number)[["open", "close"]].mul(np.exp(beta * market), axis=0)
        frames[f"s{number}"] = bars.assign(tip=beta - 1)
    outcome = (
        Study(universe={"frame": long(frames), "members": "all"}, execution=FREE, **TIP).run(jobs=1).outcome
    )
    assert outcome.picks.figures()["information_ratio"] > 3
    assert outcome.luck.p_value > 0.05


def test_skill_is_withheld_without_members():
    outcome = Study(universe=planted()["frame"], execution=FREE, **TIP).run(jobs=1).outcome
    assert outcome.luck.p_value < 0.01 and not outcome.skill
    assert outcome.verdict.startswith("Not to be trusted: the universe has no `members`")


@pytest.mark.parametrize(
    ("facts", "skill", "words"),
    [
        ({"never_loses_a_name": True}, False, "none of its 29 markets ever leave"),
        ({"never_loses_a_name": True, "stated": "all"}, True, "`members: all` vouches"),
        ({"unpriced": ("A", "B")}, True, "; 2 members have no prices."),
    ],
)
def test_the_verdict_says_what_the_list_shows(facts, skill, words):
    [quality] = tipped().outcome.qualities
    membership = replace(quality.membership, members=29, **facts)
    outcome = Outcome(tipped().outcome.walks, [replace(quality, membership=membership)])
    assert outcome.skill == skill and words in outcome.verdict


def test_one_stray_loss_does_not_clear_a_long_list():
    closes = pd.DataFrame(50.0, pd.date_range("2000-01-31", periods=240, freq="ME"), map(str, range(60)))
    panel = panel_of(**closes)
    for leavers, is_doubted in ((1, True), (5, False)):
        is_member = panel.is_member.copy()
        is_member[100:, :leavers] = False
        facts = Membership.of(replace(panel, is_member=is_member), closes.index.to_numpy("M8[D]"), "all")
        assert facts.never_loses_a_name == is_doubted


def test_a_list_that_was_drawn_up_late_is_doubted():
    days = pd.bdate_range("2020-01-06", periods=900)
    closes = pd.DataFrame({f"s{number}": share(number, days)["close"] for number in range(50)})
    ends = [*days[750:850:10], *[pd.NaT] * 40]
    members = pd.DataFrame({"market": closes.columns, "start": days[0], "end": ends})
    survivors = Study(universe={"frame": closes, "members": members}, **RULE).run(jobs=1).outcome.survivors
    assert survivors.withholds_skill and str(survivors).startswith(
        f"no member leaves before {days[751].date()}"
    )
