"""Learning across markets: what it finds, and that it opens no way to the future."""

import numpy as np
import pandas as pd
import pytest
from portfolios import QUICK_BLOCKS, SIZES, changed, futures, portfolio
from small_studies import Change, Linear, random_walk

from ensemble import Component, EnsembleError, Study, TrainedVote, explain, permute
from ensemble.engine.schedule import Schedule
from ensemble.engine.walk import revote
from ensemble.runtime.runner import Runner
from ensemble.study.prices import Prices

CARRY = {"carry": {"type": "Carry", "length": 2}, "trend": {"type": "Crossover", "length": 8}}
BELIEF = {"belief": QUICK_BLOCKS["belief"]}
UNBELIEVING = {"component": {"belief": 0}}


def scores(result, until=None):
    table = result.signals.set_index(["date", "market"]).drop(columns="signal")
    return table.sort_index().loc[:until]


def latest(result, market, name):
    decisions = result.decisions
    return decisions[(decisions["market"] == market) & (decisions["name"] == name)].iloc[-1]


class Fitted(Component):
    def fit(self, past):
        return Change(length=3 + int(np.nansum(past.labels) > 0))


@pytest.fixture(scope="module", params=["next_close", "same_close"])
def ragged(request):
    """The standard experts and every kind of block, on markets with their own starts, holidays and closes."""
    markets = futures(4, 1000, seed=1, edge=1.0, ragged=True)
    markets["m1"] |= {"delay": 1}
    markets["m2"] |= {"timezone": "Asia/Tokyo", "session_close": "15:00"}
    markets["m3"] |= {"timezone": "America/Chicago", "session_close": "16:00", "asset_class": None}
    knowledge = QUICK_BLOCKS | {"own": {"type": "EvidenceWeighted"}}

    def run(markets):
        execution = {"capital": 1e7, "fill": request.param}
        return portfolio(markets, knowledge=knowledge, execution=execution).run(jobs=1)

    return markets, run, run(markets)


@pytest.mark.parametrize("row", [699, 700, 701, 757])
def test_cutting_the_data_changes_no_earlier_row(ragged, row):
    markets, run, whole = ragged
    last = whole.prices.panel.dates[row]
    cut = run(changed(markets, lambda name, frame: frame.loc[:last]))
    assert scores(cut)["score"].abs().max() > 0.1
    pd.testing.assert_frame_equal(scores(cut), scores(whole, last), check_exact=True)


def test_another_future_changes_no_earlier_row(ragged):
    markets, run, whole = ragged
    last = whole.prices.panel.dates[700]
    others = futures(4, 1000, seed=2, ragged=True)

    def spliced(name, frame):
        future = others[name]["frame"].loc[last:]
        future = future.assign(close=future["close"] - future["close"].iloc[0] + frame["close"].asof(last))
        return pd.concat([frame.loc[:last], future.iloc[1:]])

    other = run(changed(markets, spliced))
    pd.testing.assert_frame_equal(scores(other, last), scores(whole, last), check_exact=True)
    assert not scores(other).equals(scores(whole))


def test_a_later_close_on_the_same_date_is_unseen_by_an_order_that_fills_first():
    markets = futures(3, 800, edge=1.0)
    markets["m0"] |= {"timezone": "Asia/Tokyo", "session_close": "15:00"}
    markets["m2"] |= {"timezone": "America/Chicago", "session_close": "16:00"}
    date = markets["m2"]["frame"].index[700]

    def jolted(name, frame):
        return frame.assign(close=frame["close"] + 3.0 * (name == "m2") * (frame.index >= date))

    runs = [
        scores(portfolio(own, knowledge=BELIEF, execution={"fill": "same_close"}).run(jobs=1))["score"]
        for own in (markets, changed(markets, jolted))
    ]
    assert runs[0][date, "m0"] == runs[1][date, "m0"]
    assert runs[0][date + pd.offsets.BDay(), "m0"] != runs[1][date + pd.offsets.BDay(), "m0"]


def test_the_order_of_the_list_never_matters(ragged):
    markets, run, whole = ragged
    pd.testing.assert_frame_equal(
        scores(run(dict(reversed(markets.items())))), scores(whole), check_exact=True
    )


def test_a_window_is_the_same_dates_in_every_market(ragged):
    spans = ragged[2].signals.groupby("window")["date"].agg(["min", "max"])
    assert (spans["min"].iloc[1:].to_numpy() > spans["max"].iloc[:-1].to_numpy()).all()


def test_no_label_in_a_pooled_fit_ends_after_its_refit():
    seen = []

    class Spy(Linear):
        def fit(self, x, y):
            seen.append((y, self.context))
            return super().fit(x, y)

    def labels(markets):
        seen.clear()
        block = Spy(pooled=True, horizon=7, refit=10_000)
        portfolio(markets, components=CARRY, knowledge={"spy": block}, supervisors=False).run(jobs=1)
        return seen[0]

    def moved_from(row):
        return lambda name, frame: frame.assign(close=frame["close"] + 2.0 * (np.arange(500) >= row))

    markets = futures(3, 500)
    y, context = labels(markets)
    np.testing.assert_array_equal(labels(changed(markets, moved_from(SIZES["train"])))[0], y)
    assert not np.array_equal(labels(changed(markets, moved_from(SIZES["train"] - 10)))[0], y)
    # Leaving out `horizon` rows must clear a whole label in every market.
    gaps = context.pool.period[context.horizon :] - context.pool.period[: -context.horizon]
    assert gaps.min() * context.pool.stride > 7


@pytest.mark.parametrize("block", [*QUICK_BLOCKS, "evidence", "estimator", "classifier"])
def test_each_pooled_learner_finds_a_shared_edge(block):
    others = {
        "evidence": {"type": "EvidenceWeighted"},
        "estimator": {"type": "Estimator", "estimator": "sklearn.linear_model.Ridge"},
        "classifier": {"type": "LDA"},
    }
    entry = QUICK_BLOCKS.get(block) or others[block] | {"pooled": True, "horizon": 5}
    markets = futures(8, 1600, seed=3, edge=2.0)
    result = portfolio(markets, components=CARRY, knowledge={block: entry}, supervisors=UNBELIEVING).run(
        jobs=1
    )
    late = result.outputs[result.outputs["date"] > "2005"]
    assert late[block].corr(late["carry"]) > 0.5


def test_a_young_market_trades_on_what_the_others_taught():
    markets = futures(6, 1500, edge=1.5)
    markets["m5"]["frame"] = markets["m5"]["frame"].iloc[-290:]
    result = portfolio(markets, components=CARRY, knowledge=BELIEF, supervisors=UNBELIEVING).run(jobs=1)
    young = result.outputs[result.outputs["market"] == "m5"]
    assert young["date"].iloc[0] == markets["m5"]["frame"].index[252]
    assert (young["belief"] * young["carry"] > 0).mean() > 0.9


def test_a_market_departs_from_the_pool_as_far_as_its_record_warrants():
    markets = futures(8, 3000, seed=4, edge=[1.0] * 7 + [-2.0])
    result = portfolio(markets, components=CARRY, knowledge=BELIEF).run(jobs=1)
    assert [latest(result, market, "carry")["status"] for market in ("m0", "m7")] == ["used", "inverted"]
    last_year = result.outputs.groupby("market").tail(250)
    leaning = (last_year["belief"] * last_year["carry"]).groupby(last_year["market"]).mean()
    assert leaning["m7"] < 0 < leaning["m0"]


def test_a_dear_market_leans_on_slow_experts():
    markets = futures(6, 1500, edge=1.0)
    markets["m0"]["cost_volatility"] = 6.0
    components = {"carry": {"type": "Carry", "length": 2}, "premium": {"type": "RiskPremium"}}
    result = portfolio(markets, components=components, knowledge=BELIEF).run(jobs=1)
    assert latest(result, "m0", "carry")["reason"].startswith("too costly")
    assert latest(result, "m2", "carry")["status"] == "used"
    assert "costly" not in latest(result, "m0", "premium")["reason"]


def test_two_jobs_and_an_update_give_what_one_run_gives(tmp_path):
    markets = futures(3, 900, edge=1.0, ragged=True)
    components = CARRY | {"fitted": Fitted(), "peer": {"type": "PeerTrend"}}
    whole = portfolio(markets, components=components).run(jobs=1)
    dates = whole.prices.panel.dates
    early = changed(markets, lambda name, frame: frame.loc[: dates[790]])
    portfolio(early, components=components).run(tmp_path, jobs=2)
    updated = portfolio(markets, components=components).update(tmp_path, accept_stale=True, jobs=1)
    pd.testing.assert_frame_equal(scores(updated), scores(whole), check_dtype=False)


def test_explain_traces_a_pooled_signal(tmp_path):
    result = portfolio(futures(3, 600, edge=2.0), components=CARRY, knowledge=BELIEF).run(tmp_path, jobs=1)
    text = str(explain(tmp_path, result.signals["date"].max(), market="m1"))
    assert "belief" in text and "carry" in text and "other markets" in text


def test_permuting_destroys_a_pooled_edge():
    test = permute(portfolio(futures(4, 900, edge=3.0), knowledge=BELIEF), runs=4, jobs=1)
    assert test.sharpe > max(test.null) + 1


def test_one_market_is_a_pool_of_one():
    study = portfolio(futures(1, 800, edge=3.0), components=CARRY, knowledge=BELIEF)
    outputs = study.run(jobs=1).outputs
    assert outputs["belief"].corr(outputs["carry"]) > 0.5


def test_a_list_of_horizons_makes_a_block_of_each():
    study = Study(
        {"a": random_walk(500, 0)}, "a", knowledge={"k": Linear(horizon=[1, 5])}, walk_forward=SIZES
    )
    outputs = study.run(jobs=1).outputs
    assert list(outputs)[-3:] == ["k_1", "k_5", "vote"]


def test_only_a_pooled_block_has_its_own_refit():
    with pytest.raises(EnsembleError, match="pooled: true"):
        Linear(refit=100)


def on_dates(markets, dates):
    return changed(markets, lambda name, frame: frame.set_axis(pd.DatetimeIndex(dates, name="date")))


@pytest.mark.parametrize(
    ("frequency", "horizon", "refit"), [("B", 20, 504), ("W-FRI", 4, 104), ("ME", 1, 24)]
)
def test_the_standard_blocks_keep_their_calendar_time_on_longer_bars(frequency, horizon, refit):
    markets = on_dates(futures(2, 330, edge=2.0), pd.date_range("1990-01-01", periods=330, freq=frequency))
    result = Study(markets, list(markets), walk_forward={"train": 260}).run(jobs=1)
    kernel = result.outcome.first_walk.plan.blocks["kernel"]
    assert (kernel.horizon, kernel.refit) == (horizon, refit)
    assert frequency == "B" or "failed" not in set(result.decisions["status"])


def test_a_young_intraday_market_waits_until_its_bars_in_a_day_are_settled():
    """Its days grow longer, so a count on its first bars alone would be changed by later ones."""
    days = pd.bdate_range("2020-01-01", periods=720)
    hours = [day + pd.Timedelta(hours=hour) for day in days for hour in range(10, 15)]
    markets = on_dates(futures(2, 3600, edge=1.0), hours)
    markets = {name: entry | {"timezone": "UTC"} for name, entry in markets.items()}
    young = markets["m1"]["frame"].iloc[2200:]
    young = young[(np.arange(len(young)) > 500) | (young.index.hour > 10)]
    markets["m1"]["frame"] = young

    def run(last):
        cut = changed(markets, lambda name, frame: frame.loc[:last])
        return Study(cut, list(cut), components=CARRY, knowledge=BELIEF).run(jobs=1)

    whole = run(None)
    for last in young.index[[620, 1000]]:
        pd.testing.assert_frame_equal(
            scores(run(last)), scores(whole, last.tz_localize("UTC")), check_exact=True
        )


@pytest.mark.parametrize(
    ("bars", "words"), [(slice(280), "ends on 2002-01-25, before"), (slice(-100, None), "it has 100 bars")]
)
def test_a_market_that_cannot_trade_stops_no_other_and_is_named(bars, words):
    markets = futures(3, 500)
    markets["m0"]["frame"] = markets["m0"]["frame"].iloc[bars]
    result = portfolio(markets, knowledge=BELIEF).run(jobs=1)
    assert set(result.signals["market"]) == {"m1", "m2"}
    assert words in result.outcome.first_walk.tables.sidelined["m0"]


@pytest.mark.parametrize("row", [520, 561, 563, 580, 800])
def test_a_market_that_is_still_to_come_or_too_young_moves_no_earlier_row(row):
    markets = futures(4, 900, edge=1.0)
    markets["m1"]["frame"] = markets["m1"]["frame"].iloc[560:]
    whole = portfolio(markets, knowledge=BELIEF).run(jobs=1)
    last = whole.prices.panel.dates[row]
    early = portfolio(markets, knowledge=BELIEF, walk_forward=SIZES | {"end": last.date()}).run(jobs=1)
    pd.testing.assert_frame_equal(scores(early), scores(whole, last), check_exact=True)


def test_a_fit_with_too_many_rows_keeps_every_year_and_says_so():
    seen = []

    class Spy(Linear):
        def fit(self, x, y):
            seen.append(self.context.pool)
            return super().fit(x, y)

    knowledge = {"spy": Spy(pooled=True, sample=2000)}
    result = portfolio(futures(8, 700), components=CARRY, knowledge=knowledge, supervisors=False).run(jobs=1)
    last = max(seen, key=lambda pool: pool.period.max())
    assert len(last.period) <= 2000 and len(set(last.market)) == 3
    assert last.period.min() < 15 and last.period.max() > 590
    assert "share of the markets" in result.outcome.first_walk.fits["spy"][-1].details["notes"][0]


@pytest.mark.parametrize("count", [1, 2])
def test_a_block_may_have_the_name_of_a_standard_component(count):
    outputs = portfolio(futures(count, 400), knowledge={"carry": Linear()}).run(jobs=1).outputs
    assert "carry" in outputs and any(name.startswith("standard_carry") for name in outputs)


@pytest.mark.parametrize("settings", [{"pooled": True}, {"horizon": [1, 5]}])
def test_a_trained_vote_refuses_settings_that_it_would_ignore(settings):
    with pytest.raises(EnsembleError, match="its learner"):
        TrainedVote(learner=Linear(**settings))


def test_a_pooled_linear_block_takes_either_side_of_a_principal_component():
    class Backwards(Component):
        def compute(self, markets):
            return -markets.traded["carry"]

    block = QUICK_BLOCKS["belief"] | {"pca": 1}
    sections = {"components": {"backwards": Backwards()}, "knowledge": {"b": block}, "supervisors": False}
    outputs = portfolio(futures(4, 700, edge=3.0), **sections).run(jobs=1).outputs
    assert outputs["b"].corr(outputs["backwards"]) < -0.8


def test_a_fit_learns_only_from_closes_that_the_earliest_market_has_seen():
    """Auckland's morning is before Chicago's close of the day before, except on Mondays."""
    markets = futures(2, 400)
    markets["m0"] |= {"timezone": "Pacific/Auckland", "session_close": "09:00"}
    markets["m1"] |= {"timezone": "America/Chicago", "session_close": "16:00"}
    config = portfolio(
        markets, walk_forward={"train": 300, "test": 7}, execution={"fill": "same_close"}
    ).config
    schedule = Schedule.of(config.plans, Prices.read(config).panel, {"m0": 0, "m1": 0})
    days = markets["m0"]["frame"].index
    fills = (days[schedule.starts] + pd.Timedelta(hours=9)).tz_localize("Pacific/Auckland")
    closes = (days[schedule.shared[:, 1] - 1] + pd.Timedelta(hours=16)).tz_localize("America/Chicago")
    assert (closes < fills).all()


@pytest.mark.parametrize("count", [1, 3])
def test_a_new_vote_on_the_same_blocks_equals_a_new_walk(count):
    votes = {"vote": {"type": "RecordVote"}, "trained": {"type": "TrainedVote"}}
    carry = {"carry": {"type": "Carry"}, "trend": {"type": "Crossover", "length": [4, 16]}}
    goal = {"collaborations": ["*"], "components": ["carry"]}
    study = portfolio(
        futures(count, 900, edge=1.0, ragged=True), components=carry, collaboration=votes, meta_goal=goal
    )
    fewer = {name: vote | {"blocks": ["kernel", "rules"]} for name, vote in votes.items()}
    other = study.replace(collaboration=fewer, supervisors={"collaboration": False})
    real, walked = (one.run(jobs=1).outcome.walks for one in (study, other))
    for name, revoted in revote(real, other.config.plans, Runner()).items():
        assert revoted.outputs.equals(walked[name].outputs)
        assert revoted.score.equals(walked[name].score)
        assert not revoted.score.equals(real[name].score)


class InUnits(Component):
    unit: float

    def compute(self, markets):
        return markets.traded["carry"] * self.unit


@pytest.mark.parametrize("unit", [1e39, 1e-50])
def test_a_users_component_may_be_in_a_unit_beyond_single_precision(unit):
    def scores(unit):
        sections = {
            "components": {"own": InUnits(unit=unit)},
            "knowledge": {"belief": QUICK_BLOCKS["belief"]},
        }
        return portfolio(futures(3, 700, edge=2.0), **sections).run(jobs=1).signals["score"]

    assert scores(1.0).abs().mean() > 0.1
    np.testing.assert_allclose(scores(unit), scores(1.0), atol=1e-4)
