"""A small universe of made-up shares that join, leave and die."""

from functools import cache

import numpy as np
import pandas as pd

from ensemble import PanelComponent, Study
from ensemble.planted import simulate_universe
from ensemble.study.prices import Prices

DAYS = pd.bdate_range("2020-01-06", periods=300, unit="us")
LIVES = {"0700": (0, 300), "LOW": (0, 300), "NA": (0, 150), "TRUE": (100, 300), "ZZ": (297, 300)}
MEMBERS = "market,start,end\n0700,2020-01-06,\nLOW,2020-01-08,2020-01-10\nLOW,2020-06-01,\n"
MEMBERS += "NA,2020-01-06,2020-07-31\n"
MEMBERS += "TRUE,2020-09-01,\nGONE,2020-01-06,2020-03-02\n"
RULE = {"components": {"trend": {"type": "Trend", "length": 10}}, "meta_goal": {"components": ["trend"]}}


def share(seed, days=DAYS):
    random = np.random.default_rng(seed)
    night, day, reach = random.normal(0, 0.01, (3, len(days)))
    close = 50 * np.exp(np.cumsum(night + day))
    opens = close * np.exp(-day)
    bars = {
        "open": opens,
        "high": np.maximum(opens, close) * np.exp(abs(reach)),
        "low": np.minimum(opens, close) * np.exp(-abs(reach)),
        "close": close,
        "volume": random.integers(900, 1100, len(days)).astype(float),
    }
    return pd.DataFrame(bars, days.rename("date")).round(4)


def shares():
    return {name: share(seed).iloc[first:stop] for seed, (name, (first, stop)) in enumerate(LIVES.items())}


def long(frames):
    return pd.concat(frames, names=["symbol"]).reset_index()


def prices_of(universe, **sections):
    return Prices.read(Study(universe=universe, **RULE | sections).config)


class Tip(PanelComponent):
    def compute(self, panel):
        return np.tanh(panel["tip"])


TIP = {"components": {"own": Tip()}, "meta_goal": {"components": ["own"]}}
FREE = {"capital": 1e8, "cost_bps": 0}


@cache
def planted():
    """21 members among 30 shares, whose `tip` is a true edge."""
    return simulate_universe(seed=1, edge=0.08, markets=30, bars=640)


@cache
def tipped():
    return Study(universe=planted(), execution=FREE | {"select": {"top": 4}}, **TIP).run(jobs=1)
