import random
from types import SimpleNamespace

import numpy as np
import pytest
from deap import gp

from ensemble import FitFailure
from ensemble.learners import Context, EvolvedRules, drawing_on, search_integers
from ensemble.learners.rows import PooledRows
from ensemble.learners.rule_trees import AND, OR, MeanScorer, SharpeScorer, Tree, grammar


def sample(seed, rows=1000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    x[:, :3] = np.sign(x[:, :3])
    truth = np.where((x[:, 0] > 0) & (x[:, 1] < 0) | (x[:, 2] > 0) & (x[:, 0] < 0), 1.0, -1.0)
    return x, (truth + rng.normal(size=rows)) / 1.4, truth


def holds(nodes, truths):
    node = next(nodes)
    if node >= 0:
        return truths[node]
    left, right = holds(nodes, truths), holds(nodes, truths)
    return left & right if node == AND else left | right


@pytest.mark.parametrize("rows", [30, 64, 65, 995])
def test_packed_scores_equal_plain_ones(rows):
    rng = np.random.default_rng(rows)
    truths, y = rng.random((8, rows)) < 0.5, rng.normal(size=rows) + 0.3
    own = drawing_on(random.Random(rows), gp)
    trees = [Tree(own.genHalfAndHalf(grammar(range(8)), 0, 4)) for _ in range(100)]
    for tree, score in zip(trees, MeanScorer(truths, y, 0.01, 15)(trees), strict=True):
        long = holds(iter(tree), truths)
        expected = np.mean(np.where(long, 1, -1) * (y - y.mean())) - 0.01 * len(tree)
        assert score == pytest.approx(expected if len(tree) <= 15 and long.std() else np.nan, nan_ok=True)
        nodes = gp.PrimitiveTree(tree)
        assert all(tree.searchSubtree(n) == nodes.searchSubtree(n) for n in range(len(tree)))


@pytest.mark.parametrize(("periods", "markets"), [(40, 11), (41, 32), (39, 70)])
def test_pooled_scores_equal_plain_ones_as_the_committee_grows(periods, markets):
    rng = np.random.default_rng(0)
    period, market = np.nonzero(rng.random((periods, markets)) < 0.8)
    y, trading, holding = rng.normal(size=len(period)), *rng.random((2, len(period))) / 20
    pool = PooledRows(period, market, trading, holding, horizon=1, stride=1, year=1.0)
    truths = (rng.random((4, periods, markets)) < 0.5) & pool.present
    score, committee = SharpeScorer(truths, y, pool, 0.01, 3), np.zeros(periods)

    def returns(tree):
        long = holds(iter(tree), truths)
        turns = 2 * (np.diff(long.astype(int), axis=0, prepend=long[:1]) != 0)
        net = np.where(long, 1, -1) * pool.grid(y) - turns * pool.grid(trading) - pool.grid(holding)
        return (net * pool.allocation).sum(axis=1)

    trees = [Tree([0]), Tree([AND, 1, 2]), Tree([0]), Tree([OR, 0, 3])]
    for member in trees[:2]:
        together = np.array([committee + returns(tree) for tree in trees])
        expected = together.mean(axis=1) / together.std(axis=1, ddof=1) - 0.01 * np.array([1, 3, 1, 3])
        np.testing.assert_allclose(score([*trees, Tree([OR, 0, AND, 1, 2])]), [*expected, np.nan], atol=1e-6)
        score.admit(member)
        committee += returns(member)


def test_a_rule_that_never_trades_has_no_score():
    truths = np.array([np.arange(70) < 20, np.arange(70) >= 20])
    scores = MeanScorer(truths, np.arange(70.0), 0, 9)([Tree([AND, 0, 1]), Tree([OR, 0, 1]), Tree([0])])
    assert np.isnan(scores).tolist() == [True, True, False]


def test_finds_a_planted_rule():
    agreements = []
    for seed in range(8):
        x, y, truth = sample(seed)
        agreements.append(np.mean(EvolvedRules().within(Context(seed=seed)).fit(x, y).predict(x) == truth))
    assert np.median(agreements) > 0.95


def test_a_two_valued_input_reads_plainly():
    calls = np.random.default_rng(0).choice([-1.0, 1.0], 300, p=[0.3, 0.7])
    context = Context(names=("bonds",), centres=(calls.mean(),), scales=(calls.std(),))
    model = EvolvedRules().within(context).fit(((calls - calls.mean()) / calls.std())[:, None], -calls)
    assert model.details["rules"] == ["Long when bonds <= 0; otherwise short."]


@pytest.mark.parametrize("seed", range(8))
def test_the_printed_rule_is_the_rule_in_the_components_own_units(seed):
    x, y, _ = sample(seed)
    centres, scales = (0, 5, 0, 4000, 0, 0), (1, -2, 0.5, 300, -1e-5, 1)
    context = Context(seed=seed, names=tuple("abcdef"), centres=centres, scales=scales)
    model = EvolvedRules(penalty=0.001).within(context).fit(x, y + x[:, 3] - x[:, 4])
    text = model.details["rules"][0].removeprefix("Long when ").removesuffix("; otherwise short.")
    fresh = sample(99, 300)[0]
    read = [eval(text, dict(zip("abcdef", row, strict=True))) for row in fresh * scales + centres]
    np.testing.assert_array_equal(model.predict(fresh), np.where(read, 1, -1))


def test_size_is_limited_and_penalised():
    x, y, _ = sample(0)

    def size(**settings):
        return EvolvedRules(**settings).fit(x, y).details["rules"][0].count("x")

    assert size(penalty=0.5) == size(max_conditions=1) == 1 < size(penalty=0)


def test_validation_never_saw_the_held_out_labels():
    x, y, _ = sample(0)
    learner = EvolvedRules().within(Context(horizon=5))
    before = learner.fit(x, y)
    y[795:] = 20 * x[795:, 5]
    after = learner.fit(x, y)
    np.testing.assert_array_equal(after.validation, before.validation)
    assert after != before


def test_the_global_generator_neither_matters_nor_moves():
    x, y, _ = sample(0)
    found = []
    for seed in (1, 2):
        random.seed(seed)
        state = random.getstate()
        found.append((EvolvedRules(penalty=0).fit(x, y), search_integers(sum, [(0, 999)] * 3, 8, 2, seed=0)))
        with pytest.raises(FitFailure):
            search_integers(lambda _: np.nan, [(0, 9)], 8, 2, seed=0)
        assert random.getstate() == state
    assert found[0] == found[1]


@pytest.mark.parametrize("seed", range(5))
def test_integer_search_climbs_within_bounds_and_avoids_nan(seed):
    seen = SimpleNamespace(scores={}, calls=0)

    def score(n):
        seen.calls += 1
        seen.scores[n] = np.nan if n[0] > 60 else -abs(n[0] - 70) - abs(n[1] + 20)
        return seen.scores[n]

    best = search_integers(score, [(1, 100), (-50, 50), (3, 3)], 40, 30, seed)
    assert seen.scores[best] == np.nanmax(list(seen.scores.values())) >= -12
    assert seen.calls == len(seen.scores)
    assert all(1 <= a <= 100 and -50 <= b <= 50 and c == 3 for a, b, c in seen.scores)
    assert all(type(n) is int for n in best)


def test_draws_on_the_global_generator_during_a_search_change_nothing(monkeypatch):
    def search():
        rule = EvolvedRules(generations=6).fit(x, y).rule
        return rule, search_integers(lambda n: meddle() + np.sin(n[0] * n[1]), [(1, 999)] * 2, 20, 5, seed=0)

    def meddle():
        return 0 * sum(random.random() for _ in range(draws))

    x, y, score, draws = sample(0)[0], sample(1)[1], MeanScorer.__call__, 0
    monkeypatch.setattr(MeanScorer, "__call__", lambda self, trees: meddle() + score(self, trees))
    alone, draws = search(), 3
    assert search() == alone
