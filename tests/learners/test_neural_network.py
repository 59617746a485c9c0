import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from ensemble.learners import Context, NeuralNetwork, pretrain
from ensemble.learners.network_training import Adam


def sample(seed, rows=1000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    y = np.tanh(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + 0.7 * rng.normal(size=rows)
    return x, y / y.std()


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_adam_follows_scikit_learn_step_for_step():
    x, y = sample(0, 600)
    settings = {"activation": "tanh", "shuffle": False, "alpha": 0.01 * 200, "random_state": 0}
    start = MLPRegressor(hidden_layer_sizes=(7,), learning_rate_init=1e-30, **settings).partial_fit(x, y)
    oracle = MLPRegressor(hidden_layer_sizes=(7,), learning_rate_init=0.003, max_iter=10, **settings).fit(
        x, y
    )
    networks = np.zeros((1, 8, 7), np.float32)
    networks[0, :-1] = np.vstack([start.coefs_[0], start.intercepts_[0], start.coefs_[1].T]).T
    networks[0, -1, -1] = start.intercepts_[1][0]
    data, bars = np.column_stack([x, np.ones(600), y]).astype(np.float32), np.arange(600)
    adam, active = Adam(networks, data, 0.003, 0.01), np.arange(1)
    for _ in range(10):
        adam.train(active, bars)
    [loss] = adam.errors(active, bars[:250])
    np.testing.assert_allclose(networks[0, :-1, :-2].T, oracle.coefs_[0], atol=1e-4)
    assert loss == pytest.approx(np.mean((oracle.predict(x[:250]) - y[:250]) ** 2), rel=1e-4)


def test_validation_loss_matches_scikit_learn_on_the_same_split():
    x, y = sample(1)
    theirs, ours = [], []
    for seed in range(4):
        oracle = MLPRegressor(
            hidden_layer_sizes=(10,), activation="tanh", learning_rate_init=0.003, random_state=seed
        )
        losses = []
        while len(losses) < 200 and (not losses or len(losses) - np.argmin(losses) <= 10):
            losses.append(np.mean((oracle.partial_fit(x[:795], y[:795]).predict(x[800:]) - y[800:]) ** 2))
        theirs.append(min(losses))
        model = NeuralNetwork(restarts=1).within(Context(seed=seed, horizon=5)).fit(x, y)
        ours.append(np.nanmean((model.validation - y) ** 2))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.05)


@pytest.mark.parametrize("pretrained", [False, True])
def test_the_purged_rows_are_never_used(pretrained):
    x, y = sample(0)
    learner = NeuralNetwork(restarts=2, pretrain=pretrained).within(Context(horizon=5))
    before = learner.fit(x, y)
    x[795:800], y[795:800] = 9, 9
    np.testing.assert_array_equal(learner.fit(x, y).predict(x), before.predict(x))
    assert np.isfinite(before.validation).nonzero()[0].tolist() == list(range(800, 1000))
    assert ("rbm_weights" in before.details) == pretrained


def test_noise_stops_early_and_decay_shrinks_the_weights():
    x, y = sample(0)
    assert len(NeuralNetwork().fit(x, sample(1)[1]).details["losses"]) < 150
    free, decayed = (NeuralNetwork(weight_decay=d).fit(x, y).details for d in (0, 0.1))
    assert np.linalg.norm(decayed["weights"]) < 0.7 * np.linalg.norm(free["weights"])
    assert np.shape(free["weights"]) == (5, 10)
    assert free["parameters"] == 71
    assert free["losses"][-1] < free["losses"][0]


@pytest.mark.parametrize(("columns", "sizes"), [(12, [4, 3]), (200, [64, 8])])
def test_stacked_machines_find_the_hidden_cause(columns, sizes):
    rng = np.random.default_rng(0)
    cause = rng.choice([-1.0, 1.0], 1000)
    x = 0.7 * (np.outer(cause, rng.choice([-1, 1], columns)) + rng.normal(size=(1000, columns)))
    layers = pretrain(x, sizes, seed=1)
    np.testing.assert_array_equal(layers[1][0], pretrain(x, sizes, seed=1)[1][0])
    for (weights, biases), size in zip(layers, sizes, strict=True):
        x = np.tanh(x @ weights + biases)
        assert x.shape == (1000, size)
        assert np.abs(cause @ x / 1000).max() > 0.6
