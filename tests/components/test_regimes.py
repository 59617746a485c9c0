import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn.naive_bayes import GaussianNB

from components import MarketMode, PretrainedMarketMode, classify_regime
from components.regimes import (
    REGIMES,
    dominant_period,
    error_table,
    grade,
    graded_errors,
    pretrained,
    trained,
)
from components.regimes.classifiers import MOST_EPOCHS, _activations, _gradients, training_set
from components.regimes.cycle import cycle_at_each_bar
from ensemble import EnsembleError, FitFailure, Market, Markets, Past

RISES = {"cyclic": 0, "up_retracing": 1.333, "up_strong": 4, "down_retracing": -1.333, "down_strong": -4}


def ideal(regime, period, phase=0.0, bars=120):
    return np.sin(2 * np.pi * np.arange(bars) / period + phase) + RISES[regime] / period * np.arange(bars)


def walk(bars=700):
    return pd.Series(
        np.random.default_rng(0).normal(size=bars).cumsum(), pd.bdate_range("2020", periods=bars)
    )


def markets_of(close):
    frame = pd.DataFrame({"close": np.asarray(close)}, pd.bdate_range("2020", periods=len(close)))
    return Markets({"it": Market("it", frame)}, "it")


@pytest.mark.parametrize(("noise", "target"), [(0.0, 99.6), (0.2, 95.0)])
def test_accuracy_on_fresh_markets(noise, target):
    table = error_table(trained("softmax"), 50_000, noise, seed=11)
    assert (table["correct"] >= target).all() and (table["completely wrong"] == 0).all()
    np.testing.assert_allclose(table.sum(axis=1), 100)


@pytest.mark.parametrize("period", [10, 10.4, 17.7, 33.3, 49.5, 50])
@pytest.mark.parametrize(("noise", "target"), [(0.0, 1.0), (0.2, 0.95)])
def test_accuracy_at_any_period_phase_level_and_scale(period, noise, target):
    random, hits = np.random.default_rng(5), []
    for regime in [*RISES] * 12:
        shape = ideal(regime, period, random.uniform(0, 7)) + random.normal(0, noise, 120)
        close = 10 ** random.uniform(-6, 6) * (shape + random.uniform(-1e4, 1e4))
        hits.append(classify_regime(close).iloc[-1].idxmax() == regime)
    assert np.mean(hits) >= target


@pytest.mark.parametrize("period", [10, 13.5, 28.2, 50])
def test_the_cycle_is_measured(period):
    close = 3 * ideal("down_retracing", period, phase=np.pi / 2)
    cycle = cycle_at_each_bar(close)
    np.testing.assert_allclose(dominant_period(close)[59:], period, rtol=0.015)
    np.testing.assert_allclose(cycle.rise[59:], -1.333, rtol=0.04)
    np.testing.assert_allclose(np.cos(cycle.phase[59:]), ideal("cyclic", period, np.pi / 2)[59:], atol=0.25)


def test_probabilities_keep_the_index_and_start_after_the_warm_up():
    chances = classify_regime(walk())
    assert list(chances) == list(RISES) and chances.index.equals(walk().index)
    assert chances[:19].isna().all(axis=None)
    np.testing.assert_allclose(chances[19:].sum(axis=1), 1)


@pytest.mark.parametrize("classifier", ["softmax", "bayes"])
def test_cutting_the_end_changes_no_bit(classifier):
    whole = classify_regime(walk(), classifier)
    for cut in [0, 1, 19, 20, 21, 30, 59, 60, 61, 128, 187, 188, 189, 699]:
        assert classify_regime(walk()[:cut], classifier).equals(whole[:cut])


def test_a_blank_costs_one_bar_and_a_flat_market_gets_no_opinion():
    close = walk()
    close.iloc[300] = np.nan
    assert np.flatnonzero(classify_regime(close).cyclic[19:].isna()).tolist() == [300 - 19]
    assert classify_regime([0.1] * 100).isna().all(axis=None)


def test_a_straight_line_is_a_strong_trend():
    assert (classify_regime(np.arange(100) * 0.1)[19:].idxmax(axis=1) == "up_strong").all()
    assert (classify_regime(-np.arange(100))[19:].idxmax(axis=1) == "down_strong").all()


def test_bad_input_is_explained():
    for close in (np.ones((30, 2)), pd.DataFrame({"a": [1, 2], "b": [1, 2]}), ["a", "b"]):
        with pytest.raises(EnsembleError, match="one series of numbers"):
            classify_regime(close)
    with pytest.raises(EnsembleError, match="softmax, bayes"):
        classify_regime(walk(), "forest")


def test_another_process_trains_the_same_network():
    code = "from components.regimes import trained; print(trained('softmax').layers[0][0].tobytes().hex())"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, encoding="utf-8")
    assert printed.stdout.strip() == trained("softmax").layers[0][0].tobytes().hex()
    assert trained("softmax").epochs < MOST_EPOCHS


def test_gradients_agree_with_finite_differences():
    x, regimes = (part[:50] for part in training_set())
    (weights, biases), top = trained("softmax").layers

    def loss(flat):
        chances = _activations([(flat.reshape(weights.shape), biases), top], x)[-1]
        return -np.log(chances[np.arange(50), regimes]).mean()

    gradient = _gradients([(weights, biases), top], x, np.eye(5)[regimes])[0]
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(weights.ravel(), loss), atol=1e-5)


def test_naive_bayes_agrees_with_scikit_learn():
    x, regimes = training_set()
    expected = GaussianNB(priors=[0.2] * 5, var_smoothing=0).fit(x, regimes).predict_proba(x[:500])
    np.testing.assert_allclose(trained("bayes").probabilities(x[:500]), expected, atol=1e-9)


def test_errors_are_graded():
    assert grade("cyclic", "down_retracing") == grade("up_retracing", "up_strong") == "acceptable"
    assert grade("up_retracing", "down_retracing") == grade("down_retracing", "up_strong") == "dubious"
    assert grade("up_strong", "down_strong") == grade("down_strong", "up_strong") == "completely wrong"
    assert grade("cyclic", "up_strong") == grade("up_strong", "down_retracing") == "other"
    true, called = np.divmod(np.arange(25), len(REGIMES))
    assert graded_errors(true, called).tolist() == [20, 32, 16, 8, 24]


@pytest.mark.parametrize(("regime", "call"), list(zip(RISES, [0, 0.5, 1, -0.5, -1], strict=True)))
def test_market_mode_gives_each_regime_its_call(regime, call):
    markets = markets_of(ideal(regime, 23))
    assert (MarketMode(measure="likeliest").compute(markets)[59:] == call).all()
    np.testing.assert_allclose(MarketMode().compute(markets)[59:], call, atol=0.02)


@pytest.mark.parametrize("layers", [(12,), (12, 8)])
def test_pretrained_networks_reach_the_targets(layers):
    network = pretrained(walk(), layers, seed=0)
    assert [len(biases) for _, biases in network.layers] == [*layers, 5]
    assert error_table(network, 5000, 0.0).correct.min() >= 99.6
    assert error_table(network, 5000, 0.2).correct.min() >= 95


def test_pretraining_learns_from_the_training_window():
    def fitted(close):
        blank = pd.Series(np.nan, markets_of(close).index)
        return PretrainedMarketMode().fitted(Past(markets_of(close), blank, blank, 5, window=0, seed=1))

    early, late, markets = fitted(walk()[:350]), fitted(walk()[350:]), markets_of(walk())
    assert not early.needs_fitting() and "12 pre-trained units" in early.describe()
    assert not early.compute(markets).equals(late.compute(markets))
    with pytest.raises(FitFailure, match="measurable bars"):
        fitted(walk()[:40])
