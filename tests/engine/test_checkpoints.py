"""A run in a folder with checkpoints gives what a run with none gives, whatever has changed since."""

import pandas as pd
import pytest
from portfolios import QUICK_BLOCKS, changed, futures, portfolio

from ensemble.engine import training
from ensemble.engine.checkpoints import Checkpoints
from ensemble.hierarchy.pool import PooledRecord

SECTIONS = {
    "components": {"carry": {"type": "Carry", "length": 2}, "peer": {"type": "PeerTrend", "length": 16}},
    "knowledge": {"kernel": QUICK_BLOCKS["kernel"], "belief": QUICK_BLOCKS["belief"]},
    "collaboration": {"vote": {"type": "RecordVote"}, "trained": {"type": "TrainedVote"}},
}
SUPERVISOR = """
from ensemble import Decision, Supervisor

class Watcher(Supervisor):
    def judge(self, past, panel):
        level = float(past.markets["outside"].close.sum())
        return [Decision(name, "used", "always", score=level) for name in panel.names]
"""


def assert_same(result, fresh):
    for table in ("outputs", "decisions"):
        pd.testing.assert_frame_equal(getattr(result, table), getattr(fresh, table), check_exact=True)


def nudged(markets, name, column, row=350):
    frame = markets[name]["frame"].copy()
    frame.loc[frame.index[row], column] += 0.5
    return markets | {name: markets[name] | {"frame": frame}}


def restated(markets, **terms):
    return markets | {"m1": markets["m1"] | terms}


CHANGES = {
    "price": lambda markets: portfolio(nudged(markets, "m2", "close"), **SECTIONS),
    "field": lambda markets: portfolio(nudged(markets, "m1", "carry"), **SECTIONS),
    "cost": lambda markets: portfolio(restated(markets, cost_volatility=0.5), **SECTIONS),
    "class": lambda markets: portfolio(restated(markets, asset_class="equity"), **SECTIONS),
    "delay": lambda markets: portfolio(restated(markets, delay=3), **SECTIONS),
    "fill": lambda markets: portfolio(markets, execution={"fill": "same_close"}, **SECTIONS),
    "supervisor": lambda markets: portfolio(markets, supervisors={"component": {"belief": 0}}, **SECTIONS),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_checkpoint_outlives_a_change(tmp_path, change):
    markets = futures(3, 620, edge=1.0)
    before = portfolio(markets, **SECTIONS).run(tmp_path, jobs=1)
    after = CHANGES[change](markets).run(tmp_path, jobs=1)
    assert_same(after, CHANGES[change](markets).run(jobs=1))
    assert not after.outputs.equals(before.outputs)


@pytest.fixture
def restored(monkeypatch):
    """How many refits each walk took from its checkpoints."""
    counts, restore = [], Checkpoints.restore
    monkeypatch.setattr(Checkpoints, "restore", lambda self: counts.append(restore(self)) or counts[-1])
    return counts


def test_a_walk_goes_on_from_the_middle_of_a_pooled_fit(tmp_path, restored):
    markets = futures(3, 720, edge=1.0)
    for bars in (450, 500, 501, 720):
        study = portfolio(changed(markets, lambda name, frame, bars=bars: frame.iloc[:bars]), **SECTIONS)
        result = study.run(tmp_path, jobs=1)
    assert restored == [0, 1, 2, 2]
    assert_same(result, study.run(jobs=1))


KEPT_MODELS = {
    "linear": {"type": "RidgeRegression", "pooled": True},
    "trees": {"type": "BoostedTrees", "pooled": True},
    "rectifier": {"type": "RectifierNetwork", "pooled": True},
    **{name: QUICK_BLOCKS[name] for name in ("kernel", "network", "rules", "belief")},
}


@pytest.mark.parametrize("revised", [False, True])
def test_new_bars_in_the_open_window_train_nothing_and_add_up_no_old_evidence(tmp_path, monkeypatch, revised):
    """Twelve markets fill more than one batch of the open window's rows."""
    sections = {"components": SECTIONS["components"], "knowledge": KEPT_MODELS}
    markets = futures(12, 620, edge=1.0)
    portfolio(changed(markets, lambda name, frame: frame.iloc[:-3]), **sections).run(tmp_path, jobs=1)
    study = portfolio(nudged(markets, "m1", "carry", row=-6) if revised else markets, **sections)
    fresh = study.run(jobs=1)
    monkeypatch.delattr(training, "train_block")
    monkeypatch.delattr(PooledRecord, "add")
    assert_same(study.run(tmp_path, jobs=1), fresh)


def test_checkpoints_serve_an_account_with_a_file_of_interest_rates(tmp_path, restored):
    markets = futures(2, 500)
    markets["m0"]["frame"][["close"]].div(100).to_csv(tmp_path / "rates.csv")
    for capital in (1e6, 2e6):
        execution = {"capital": capital, "cash": tmp_path / "rates.csv"}
        portfolio(markets, execution=execution, **SECTIONS).run(tmp_path / "out", jobs=1)
    assert restored == [0, 2]


def test_a_users_supervisor_hears_a_revision_of_any_market(tmp_path):
    """Only the second market is old enough to see the revised bar."""
    (tmp_path / "watcher.py").write_text(SUPERVISOR)
    markets = futures(3, 620)
    markets["outside"] = markets.pop("m2") | {"delay": 0}
    markets["m0"]["frame"] = markets["m0"]["frame"].iloc[100:]
    sections = SECTIONS | {
        "plugins": [tmp_path / "watcher.py"],
        "supervisors": {"collaboration": {"type": "Watcher"}},
    }
    portfolio(markets, ["m0", "m1"], **sections).run(tmp_path / "out", jobs=1)
    revised = portfolio(nudged(markets, "outside", "close", row=50), ["m0", "m1"], **sections)
    assert_same(revised.run(tmp_path / "out", jobs=1), revised.run(jobs=1))
