"""A small study on disk whose price files grow day by day, and whose fits can be counted."""

import copy
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble import Study
from ensemble.store.tables import read_table

TRAIN, TEST = 200, 40

HELPER = """
SHRINK = 5.0

def smoothed(series, length):
    return series.diff().rolling(length).mean()
"""

PLUGIN = """
import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import desk_helper
from ensemble import Component, Learner


def note(what):
    if log := os.environ.get("DESK_LOG"):
        with open(log, "a") as file:
            print(what, os.getpid(), file=file)
    time.sleep(float(os.environ.get("DESK_PAUSE", 0)))


class Drift(Component):
    market: str | None = None
    length: int = 5

    def compute(self, markets):
        return desk_helper.smoothed(markets[self.market].close, self.length)


class Ridge(Learner):
    label: str = "ridge"
    penalty: float = 1.0

    def fit(self, x, y):
        note(self.label)
        noise = np.random.default_rng(self.context.seed).normal(0, 0.01, x.shape[1])
        gram = x.T @ x + self.penalty * desk_helper.SHRINK * np.eye(x.shape[1])
        weights = np.linalg.solve(gram, x.T @ y) + noise
        details = {"weights": weights[:, None], "chosen": {"pid": os.getpid()} if self.label == "pid" else {}}
        return SimpleNamespace(predict=lambda rows: rows @ weights, validation=x @ weights, details=details)
"""


def bars(seed, count=400, index=None):
    """Rounded to cents, as a vendor would print them."""
    index = pd.bdate_range("2020-01-06", periods=count, name="date") if index is None else index
    moves = np.random.default_rng(seed).normal(0, 0.007, (len(index), 2))
    path = 100 * np.exp(moves.ravel().cumsum()).reshape(-1, 2)
    return pd.DataFrame(path.round(2), index, ["open", "close"])


def settings(**changes):
    return {
        "plugins": ["desk_plugin.py"],
        "markets": {"a": "a.csv", "b": "b.csv"},
        "trade": "a",
        "walk_forward": {"train": TRAIN, "test": TEST},
        "components": {"own": {"type": "Drift"}, "other": {"type": "Drift", "market": "b", "length": 9}},
        "knowledge": {"ridge": {"type": "Ridge"}},
        "collaboration": {"vote": {"type": "Vote"}},
        "supervisors": False,
    } | changes


@dataclass
class Desk:
    home: Path
    prices: dict = field(default_factory=lambda: {"a": bars(1), "b": bars(2)})

    def __post_init__(self):
        self.home.mkdir(exist_ok=True)
        self.file, self.out, self.log = self.home / "study.yaml", self.home / "out", self.home / "fits.log"
        self.write("desk_helper.py", HELPER)
        self.write("desk_plugin.py", PLUGIN)
        self.describe()
        self.deliver(300)

    def write(self, name, text):
        (self.home / name).write_text(text, encoding="utf-8")

    def describe(self, **changes):
        self.write("study.yaml", json.dumps(settings(**changes)))

    def deliver(self, count, **own):
        """Write each market's first bars, or as many as it is given by name."""
        for name, frame in self.prices.items():
            frame.iloc[: own.get(name, count)].to_csv(self.home / f"{name}.csv")

    def date(self, bar):
        return f"{self.prices['a'].index[bar]:%Y-%m-%d}"

    def study(self):
        return Study.from_yaml(self.file)

    def run(self, out=None):
        return self.study().run(out or self.out, jobs=1)

    def backtest(self):
        return self.study().run(jobs=1)

    def update(self, **options):
        return self.study().update(self.out, jobs=1, **options)

    def table(self, name="signals"):
        return read_table(self.out / f"{name}.csv")

    def fits(self):
        """The label and process of each fit since the last call."""
        lines = self.log.read_text(encoding="utf-8").splitlines() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return [(label, int(pid)) for label, pid in map(str.split, lines)]

    def start(self, *arguments, **options):
        return python("-m", "ensemble", *arguments, cwd=self.home, **options)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The report is tested on its own, and would take most of the time here."""
    made = Desk(tmp_path / "desk")
    monkeypatch.setenv("DESK_LOG", str(made.log))
    monkeypatch.setattr("ensemble.report.page.render", lambda outcome, study_text, *_: study_text)
    return made


def copied_desk(make):
    """A fixture that has `make` set a desk up in a folder once, and puts it back as it was for each test."""
    made = []

    @pytest.fixture
    def fixture(tmp_path_factory):
        if not made:
            made.append(make(tmp_path_factory.mktemp("shared") / "desk"))
            shutil.copytree(made[0].home, made[0].home.with_name("original"))
        own = copy.copy(made[0])
        own.prices = copy.deepcopy(own.prices)
        shutil.rmtree(own.home)
        shutil.copytree(own.home.with_name("original"), own.home)
        return own

    return fixture


def python(*arguments, env=None, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | (env or {}),
        **options,
    )


def finished(process, status=0):
    try:
        printed, complaints = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, complaints
    return printed if status == 0 else complaints


def wait_until(happened, seconds=120):
    deadline = time.monotonic() + seconds
    while not happened():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def contents(folder):
    """Every file but the cache."""
    files = (path for path in folder.rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in files}
    skipped = ("cache/", ".ensemble.lock")
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(skipped)}


def same(one, other):
    pd.testing.assert_frame_equal(one, other, check_exact=True)
