"""Accuracy and speed of the regime classifiers: python benchmarks/regimes.py [SEED]"""

import sys
import time

import numpy as np
import pandas as pd
from arch.data import sp500
from sklearn.neural_network import MLPClassifier

from components import regimes
from components.regimes.classifiers import HIDDEN, features, training_set
from components.regimes.cycle import SPANS, cycle_at_last_bar

MARKETS = 50_000


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def speed(close):
    first_use = seconds(lambda: regimes.trained("softmax"))
    ours = seconds(lambda: regimes.trained.__wrapped__("softmax"))
    peer = MLPClassifier(HIDDEN, "tanh", solver="sgd", learning_rate_init=0.1, early_stopping=True)
    theirs = seconds(lambda: peer.set_params(random_state=0).fit(*training_set()))
    print(f"first use: {first_use:.2f} s; training takes {ours / theirs:.2f} of scikit-learn's time")
    print(f"pre-training and training: {seconds(lambda: regimes.pretrained(close[:1000], (12,), 0)):.2f} s")
    for bars in (5000, 50_000):
        prices = np.resize(close, bars)
        taken = min(seconds(lambda prices=prices: regimes.classify_regime(prices)) for _ in range(5))
        print(f"classifying {bars:,} bars: {1000 * taken:.1f} ms")


def errors(close, seed):
    classifiers = {
        "softmax": regimes.trained("softmax"),
        "pre-trained (12,)": regimes.pretrained(close[:1000], (12,), seed),
        "pre-trained (12, 8)": regimes.pretrained(close[:1000], (12, 8), seed),
        "bayes": regimes.trained("bayes"),
    }
    tables = {
        (noise, name): regimes.error_table(classifier, MARKETS, noise, seed)
        for noise in (0.0, 0.2, 0.5)
        for name, classifier in classifiers.items()
    }
    return pd.concat(tables, names=["noise", "classifier", "bar"])


def accuracy_by_history(seed):
    def accuracy(bars, noise):
        markets = regimes.ideal_markets(MARKETS, bars, noise, seed)
        chances = regimes.trained("softmax").probabilities(features(cycle_at_last_bar(markets.closes)))
        return 100 * np.mean(chances.argmax(axis=1) == markets.regimes)

    return pd.DataFrame({bars: {noise: accuracy(bars, noise) for noise in (0.0, 0.2)} for bars in SPANS})


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    close = sp500.load()["Close"]
    speed(close)
    print(errors(close, seed).round(3).to_string())
    print("correct, by noise and bars of history", accuracy_by_history(seed).round(2), sep="\n")
