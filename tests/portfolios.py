"""Invented portfolios, with a known edge or none, on calendars that differ."""

import numpy as np
import pandas as pd

from ensemble import Study

SIZES = {"train": 300, "test": 100}
QUICK_BLOCKS = {
    "kernel": {"type": "KernelRegression", "pooled": True, "horizon": 20, "refit": 200, "landmarks": 30},
    "network": {
        "type": "NeuralNetwork",
        "pooled": True,
        "horizon": 10,
        "refit": 300,
        "restarts": 2,
        "epochs": 30,
    },
    "rules": {"type": "EvolvedRules", "pooled": True, "horizon": 10, "population": 20, "generations": 2},
    "belief": {"type": "BeliefWeighted", "pooled": True, "horizon": 5},
}


def futures(count=6, bars=1500, seed=0, edge=0.0, ragged=False):
    """Markets in two correlated classes. Following the sign of `carry` has about this Sharpe ratio in each.

    `edge` may be a list, with one for each market. With `ragged` they start apart and have holidays.
    """
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("2001-01-01", periods=bars, name="date")
    common, markets = random.standard_normal((2, bars)), {}
    for number, sharpe in enumerate(np.broadcast_to(edge, count)):
        carry = np.repeat(random.choice([-1.0, 1.0], bars // 50 + 2), 50)[number : number + bars]
        moves = (
            0.6 * common[number % 2] + 0.8 * random.standard_normal(bars) + sharpe / 16 * np.roll(carry, 2)
        )
        frame = pd.DataFrame({"close": 500 + moves.cumsum(), "carry": 8 * carry}, dates)
        if ragged:
            frame = frame[random.random(bars) > 0.04].iloc[number * 110 :]
        terms = {"prices": "points", "cost_volatility": 0.01, "rolls": 0}
        markets[f"m{number}"] = {"frame": frame, "asset_class": ("equity", "grain")[number % 2], **terms}
    return markets


def changed(markets, change):
    """The same markets, with `change(name, frame)` in place of each one's bars."""
    return {name: entry | {"frame": change(name, entry["frame"])} for name, entry in markets.items()}


def portfolio(markets, trade=None, **sections):
    usual = {"walk_forward": SIZES, "knowledge": QUICK_BLOCKS, "execution": {"capital": 1e7}}
    return Study(markets, trade or list(markets), **usual | sections)
