import numpy as np
import pytest
from report_studies import Adding, Change, Mood, prices, result_of, study

from ensemble import Component, Decision, Learner, Study, Supervisor
from ensemble.hierarchy.collaboration import Collaboration
from ensemble.report import dated
from ensemble.report.attribution import Attribution
from ensemble.report.timeline import STATUSES, Timeline
from ensemble.report.today import Today

UNSUPERVISED = dict.fromkeys(("component", "knowledge", "collaboration"), False)


class Stated(Collaboration):
    def weights(self, past, panel):
        return {"large": 0.6, "small": 0.2, "mute": 0.0}


class Faint(Learner):
    """Linear, and too faint to be clipped."""

    calibrated = True
    recentred = False

    def fit(self, x, y):
        return Line()


class Contrary(Supervisor):
    def judge(self, past, candidates):
        return [Decision(name, "inverted", "always") for name in candidates.names]


class Drawn(Component):
    seed: int

    def compute(self, markets):
        return np.random.default_rng(self.seed).uniform(-1, 1, len(markets))


class Line:
    def predict(self, x):
        return x @ np.array([0.03, -0.01])


def test_a_blocks_share_is_its_weight_in_the_vote_and_goes_on_to_its_inputs():
    result = study(
        components={"change": {"type": Change, "length": [5, 9]}, "mood": Mood()},
        knowledge={
            "large": Faint(components=("change_5", "mood")),
            "small": Faint(components=("change",)),
            "mute": Adding(),
        },
        collaboration={"vote": Stated()},
        supervisors=UNSUPERVISED,
    ).run(jobs=1)
    attribution = Attribution(result.outcome)
    assert attribution.blocks.shares.iloc[-1].to_dict() == pytest.approx(
        {"large": 0.75, "small": 0.25, "mute": 0}
    )
    assert attribution.families.shares.iloc[-1].to_dict() == pytest.approx(
        {"change": 0.75 * 0.75 + 0.25 * 0.75, "change, reversed": 0.25 * 0.25, "mood, reversed": 0.75 * 0.25},
        abs=1e-4,
    )
    timeline = Timeline(attribution.influences)
    assert [STATUSES[status] for status in timeline.statuses[:3, -1]] == ["used", "used", "no vote"]
    assert list(timeline.shares[:3, -1]) == [750, 250, 0]


@pytest.mark.parametrize("pooled", [False, True])
def test_the_experts_contributions_add_up_to_a_linear_score(pooled):
    result = study(
        markets={"corn": prices(1), "oats": prices(2)},
        trade=["corn", "oats"],
        components={"change": Change(), "mood": Mood(), "third": Change(length=2)},
        knowledge={"line": Faint(pooled=pooled, components=("change", "mood"))},
        supervisors=UNSUPERVISED,
    ).run(jobs=1)
    influence, score = Attribution(result.outcome).influences["oats"], result.outcome.walks["oats"].score
    groups = [{"change": 0, "mood": 1, "third": 2}.get(name, -1) for name in influence.columns]
    present, added = influence.contributions(np.broadcast_to(groups, influence.share.shape))
    assert present.tolist() == [0, 1]
    # A pooled block scales its inputs by their size since the first bar, which the report does not have.
    assert np.abs(added.sum(axis=0) - score).mean() < (0.25 if pooled else 1e-4) * score.abs().mean()


def test_the_only_expert_earns_what_the_account_did():
    result = Study(
        markets={"corn": prices(1)},
        components={"mood": Mood()},
        meta_goal={"components": ["mood"]},
        execution={"fill": "same_close", "capital": 1e9, "buffer": 0},
    ).run(jobs=1)
    attribution = Attribution(result.outcome)
    np.testing.assert_allclose(attribution.families.earned["mood"], result.returns["gross"], atol=1e-15)
    *_, (_, *total) = dated.split(attribution.book, attribution.families).table.itertuples()
    assert total[2] == f"{result.returns['net'].mean() * result.summary['bars_per_year']:+.2%}"


def test_markets_and_experts_with_numbers_for_names_stay_apart():
    markets = {"corn": prices(1), "7203": prices(2), "7267": prices(3)}
    lead = {"type": "Lead", "market": "*", "length": [5, 9]}
    outcome = study(markets=markets, components={"lead": lead}).run(jobs=1).outcome
    families = Attribution(outcome).influences["corn"].families
    assert {name: len(members) for name, members in families.items()} == {"lead (7203)": 2, "lead (7267)": 2}
    families = Attribution(result_of("pool").outcome).families.shares
    assert {name.removesuffix(", reversed") for name in families} == {"change_5", "change_9", "mood"}


@pytest.mark.parametrize("fill", ["same_close", "next_open", "next_close"])
@pytest.mark.parametrize("execution", [{"long_only": True}, {"sizing": "unit", "stop": {"multiple": 1}}])
def test_the_parts_share_the_real_profit_and_earn_nothing_while_flat(fill, execution):
    bars = prices(1).assign(open=lambda bars: (bars["close"] + bars["close"].shift()) / 2).dropna()
    result = study(markets={"corn": bars}, execution={"fill": fill, **execution}).run(jobs=1)
    attribution, gross = Attribution(result.outcome), result.returns["gross"].to_numpy()
    assert 10 < (gross == 0).sum() < len(gross) - 10
    for split in (attribution.blocks, attribution.families):
        np.testing.assert_allclose(split.earned.sum(axis=1), gross, atol=1e-12)
        assert not split.earned[gross == 0].any(axis=None)


def test_an_expert_that_is_right_earns_and_one_that_is_noise_does_not():
    """Half a percent of the first is in the next move, and it has an equal say with a coin."""
    right = np.random.default_rng(1).uniform(-1, 1, 3000)
    moves = 0.005 * np.roll(right, 1) + np.random.default_rng(0).normal(0, 0.002, 3000)
    bars = prices(1, 3000).assign(close=100 * np.cumprod(1 + moves))
    result = Study(
        markets={"corn": bars},
        components={"right": Drawn(seed=1), "coin": Drawn(seed=2)},
        meta_goal={"components": ["right", "coin"]},
        execution={"fill": "same_close", "capital": 1e9, "buffer": 0},
    ).run(jobs=1)
    earned = Attribution(result.outcome).families.earned.mean()
    assert earned["right"] == pytest.approx(0.005 * (1 / 3) / 2, rel=0.1)
    assert abs(earned["coin"]) < 0.1 * earned["right"]


def test_an_expert_that_was_only_traded_in_reverse_is_named_so():
    supervisors = UNSUPERVISED | {"component": Contrary()}
    result = study(components={"trend": Change()}, supervisors=supervisors).run(jobs=1)
    attribution = Attribution(result.outcome)
    assert list(attribution.families.earned) == ["trend, reversed"]
    reasons = Today(result.outcome, attribution).reasons_table("corn")
    has_risen = prices(1)["close"].diff(5).iloc[-1] > 0
    assert ("Short" if has_risen else "Long") in reasons.loc["trend, reversed", "Side"]


def test_a_tilts_parts_add_up_to_the_tilt():
    result = study(execution={"base": {"corn": 0.6}, "rebalance": "monthly"}).run(jobs=1)
    book = result.outcome.book
    earned = Attribution(result.outcome).families.earned.sum(axis=1)
    np.testing.assert_allclose(earned, book.returns["gross"] - book.base.returns["gross"], atol=1e-12)
