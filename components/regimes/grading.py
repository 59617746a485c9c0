"""How often a regime is mistaken, and how badly."""

import numpy as np
import pandas as pd

from components.regimes.classifiers import features
from components.regimes.cycle import SPANS, cycle_at_last_bar
from components.regimes.ideal import REGIMES, RISE_PER_CYCLE, Labels, ideal_markets
from components.regimes.market_mode import Classifier

GRADES = ("correct", "acceptable", "dubious", "completely wrong", "other")
LADDER = sorted(REGIMES, key=RISE_PER_CYCLE.__getitem__)
EARLIER_BARS = 4


def grade(true: str, predicted: str) -> str:
    """How bad it is to take one regime for another.

    >>> grade("up_strong", "up_retracing"), grade("up_retracing", "down_strong")
    ('acceptable', 'dubious')
    """
    steps = abs(LADDER.index(true) - LADDER.index(predicted))
    if steps <= 1:
        return "acceptable" if steps else "correct"
    if steps == len(LADDER) - 1:
        return "completely wrong"
    return "dubious" if true.endswith("retracing") else "other"


def graded_errors(true: Labels, predicted: Labels) -> pd.Series:
    """The percentage of predictions that earn each grade."""
    grades = np.array([[GRADES.index(grade(one, other)) for other in REGIMES] for one in REGIMES])
    return pd.Series(100 * np.bincount(grades[true, predicted], minlength=len(GRADES)) / len(true), GRADES)


def error_table(
    classifier: Classifier, count: int = 50_000, noise: float = 0.0, seed: int = 0
) -> pd.DataFrame:
    """Graded errors on fresh ideal markets: at the last bar, and at a random one of the four before it."""
    markets = ideal_markets(count, SPANS[-1] + EARLIER_BARS, noise, seed)
    back = np.random.default_rng([seed, 1]).integers(1, EARLIER_BARS + 1, (count, 1))
    earlier = np.take_along_axis(markets.closes, EARLIER_BARS - back + np.arange(SPANS[-1]), axis=1)
    rows = {}
    for bar, closes in {"last bar": markets.closes, "earlier bar": earlier}.items():
        predicted = classifier.probabilities(features(cycle_at_last_bar(closes))).argmax(axis=1)
        rows[bar] = graded_errors(markets.regimes, predicted)
    return pd.DataFrame(rows).T
