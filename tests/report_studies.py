"""Small studies on invented prices, for the tests of the report and of `explain`."""

import base64
import gzip
import json
from functools import cache

import numpy as np
import pandas as pd

from ensemble import Component, Decision, Learner, Study, Supervisor
from ensemble.report import page

HOSTILE = "</script><img src=x onerror=alert(1)><b>%{x}$a$&amp;"
COMPARED = ("sharpe", "annual_return", "max_drawdown", "detrended_sharpe", "p_value")
WALK = {"train": 200, "test": 50}


def prices(seed, bars=500, freq="B", tz=None):
    moves = np.random.default_rng(seed).normal(0, 0.01, bars)
    index = pd.date_range("2020-01-06", periods=bars, freq=freq, tz=tz)
    return pd.DataFrame({"close": 100 * np.exp(np.cumsum(moves))}, index)


class Change(Component):
    length: int = 5

    def compute(self, markets):
        return markets.traded.close.diff(self.length)


class Mood(Component):
    regime_outputs = {"gloom": -1.0, "cheer": 1.0}  # noqa: RUF012

    def compute(self, markets):
        return np.sign(markets.traded.close.diff(20))


class Sum:
    def __init__(self, inputs, remark):
        self.weights = np.arange(1.0, inputs + 1)
        self.details = {
            "weights": self.weights[:, None].tolist(),
            "rbm_weights": np.ones((inputs, 3)).tolist(),
            "chosen": {"depth": inputs, remark: remark},
            "rules": [f"Add them up, {remark}."],
        }

    def predict(self, x):
        return (x * self.weights).sum(axis=1)


class Adding(Learner):
    remark: str = "plainly"

    def fit(self, x, y):
        return Sum(x.shape[1], self.remark)


class Rota(Supervisor):
    """Each component's status follows from its place and the window, so that tests know the answer."""

    remark: str = "its turn"

    def judge(self, past, panel):
        return [
            Decision(
                name, on_rota(row, past.window), f"{self.remark} {row} in {past.window}", weight=row + 0.5
            )
            for row, name in enumerate(panel.names)
        ]


def on_rota(row, window):
    return ("used", "inverted", "benched")[(row + window) % 3]


def study(**sections):
    usual = {
        "markets": {"corn": prices(1)},
        "trade": "corn",
        "walk_forward": WALK,
        "components": {"change_5": Change(), "change_9": Change(length=9), "mood": Mood()},
        "knowledge": {"adding": Adding()},
        "collaboration": {"vote": {"type": "Vote"}},
        "supervisors": {"component": Rota(), "knowledge": False, "collaboration": False},
    }
    return Study(**usual | sections)


def _hostile():
    return study(
        markets={HOSTILE: prices(1), f"={HOSTILE}": prices(2)},
        trade=[HOSTILE, f"={HOSTILE}"],
        components={f"c{HOSTILE}": Change(), "=1+1": Change(length=9), f"m{HOSTILE}": Mood()},
        knowledge={f"k{HOSTILE}": Adding(remark=HOSTILE)},
        collaboration={f"v{HOSTILE}": {"type": "Vote"}},
        supervisors={"component": Rota(remark=HOSTILE), "knowledge": False, "collaboration": False},
    )


def _pool():
    """More markets than get a page each, with numbers for names."""
    markets = {
        str(7200 + n): {"frame": prices(n), "asset_class": ("grain", "metal")[n % 2]} for n in range(6)
    }
    return study(
        markets=markets,
        trade=list(markets),
        knowledge={"adding": Adding(pooled=True), "own": Adding()},
        execution={"capital": 250_000},
    )


STUDIES = {
    "plain": lambda: study(execution={"stop": {"multiple": 1}}),
    "flat": lambda: study(components={"slow": Change(length=5000)}),
    "one bar": lambda: study(markets={"corn": prices(1, WALK["train"] + 1)}),
    "points": lambda: study(markets={"corn": {"frame": prices(1) - 100, "prices": "points"}}),
    "hourly": lambda: study(markets={"corn": prices(1, freq="h", tz="America/New_York")}),
    "portfolio": lambda: study(
        markets={"corn": prices(1), "oats": prices(2).drop(pd.Timestamp("2021-06-15"))},
        trade=["corn", "oats"],
    ),
    "many": lambda: study(
        components={family: {"type": Change, "length": list(range(1, 151))} for family in ("fast", "slow")}
    ),
    "rule": lambda: Study(
        markets={"corn": prices(1)},
        components={"mood": Mood(), "change": Change()},
        meta_goal={"components": ["mood", "change"]},
    ),
    "pool": _pool,
    "hostile": _hostile,
}


@cache
def result_of(name):
    return STUDIES[name]().run(jobs=1)


def render(outcome, study_text, title):
    return page.render(outcome, study_text, title).decode()


def unpack(packed):
    text, _, body = gzip.decompress(base64.b64decode(packed)).partition(b"\0")

    def array(header):
        if "packed" not in header:
            return header
        kind, count = np.dtype(header["packed"]), int(np.prod(header["shape"]))
        planes = np.frombuffer(body, np.uint8, count * kind.itemsize, header["at"]).reshape(kind.itemsize, -1)
        return planes.T.copy().view(kind).reshape(header["shape"])

    return json.loads(text, object_hook=array)
