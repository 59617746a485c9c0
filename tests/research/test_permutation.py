import json
from dataclasses import replace

import pytest
from evidence_studies import led_markets, small_study
from portfolios import QUICK_BLOCKS, futures, portfolio
from small_studies import Linear

from ensemble import EnsembleError, LookAheadError, compare, permute
from ensemble.engine.walk import walk
from ensemble.runtime.runner import Runner


def saved(folder, name):
    return json.loads((folder / name).read_bytes())


def test_a_real_lead_beats_every_permutation(tmp_path):
    test = permute(small_study(), 19, tmp_path, jobs=1)
    assert test.p_value == saved(tmp_path, "permutation.json")["p_value"] == 1 / 20
    assert len(set(test.null)) == 19
    summary = saved(tmp_path, "summary.json")
    assert summary["p_value"] == small_study().run(jobs=1).summary["p_value"]
    assert summary["skill"]
    assert "0 of 19 permuted" in (tmp_path / "report.html").read_text(encoding="utf-8")

    small_study(seed=1).run(tmp_path, jobs=1)
    assert saved(tmp_path, "summary.json")["permutation"] is None
    small_study().run(tmp_path, jobs=1)
    assert saved(tmp_path, "summary.json")["permutation"]["runs"] == 19


def test_a_test_that_fell_short_is_not_forgotten(tmp_path):
    permute(small_study(), 2, tmp_path, jobs=1)
    assert not compare(tmp_path).skill
    permute(small_study(seed=1), 1, tmp_path, jobs=1)
    outcome = small_study().run(tmp_path, jobs=1).outcome
    assert (outcome.permutation.runs, outcome.skill) == (2, False)


def test_no_lead_is_no_better_than_its_permutations():
    # One p-value falls under 0.1 one time in ten, so several are averaged. Luck alone gives 0.6.
    tests = [permute(small_study(led_markets(lead=0, seed=seed)), 4, jobs=1) for seed in range(14, 24)]
    assert sum(test.p_value for test in tests) / len(tests) > 0.4


def test_it_resumes_extends_and_never_mixes(tmp_path):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    def steps(study, runs):
        told = []
        test = permute(study, runs, tmp_path, jobs=1, progress=lambda done, total: told.append(done))
        return told, test

    with pytest.raises(KeyboardInterrupt):
        permute(small_study(), 5, tmp_path, jobs=1, progress=stop)
    [journal] = (tmp_path / "cache").glob("permutations-*")
    journal.write_bytes(journal.read_bytes() + b"\n[3, 0.1")
    assert steps(small_study(), 5)[0] == [3, 4, 5]
    assert steps(small_study(), 6) == ([5, 6], permute(small_study(), 6, jobs=1))

    mended = led_markets()
    mended["leader"].iloc[3] += 0.001
    assert steps(small_study(mended), 2)[0] == [0, 1, 2]
    assert steps(small_study(seed=1), 2)[0] == [0, 1, 2]


def test_two_workers_give_the_same_result_as_one_job():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        there = permute(small_study(), 4, cluster=cluster.scheduler_address)
    assert there == permute(small_study(), 4, jobs=1)


def test_published_rows_stand_and_new_bars_are_left_to_update(tmp_path):
    markets = led_markets()
    small_study({name: bars[:500] for name, bars in markets.items()}).run(tmp_path, jobs=1)
    markets["leader"].iloc[450] *= 1.05
    small_study({name: bars[:550] for name, bars in markets.items()}).update(tmp_path, jobs=1)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    summary = saved(tmp_path, "summary.json")

    permute(small_study(markets), 2, tmp_path, jobs=1)
    with pytest.raises(EnsembleError, match="live signals"):
        permute(small_study(markets, seed=1), 2, tmp_path, jobs=1)
    assert {path: path.read_bytes() for path in before} == before
    after = saved(tmp_path, "summary.json")
    assert {key for key in summary if summary[key] != after[key]} == {"permutation", "verdict", "skill"}
    assert len(small_study(markets).update(tmp_path, jobs=1).added) == 50


def test_a_portfolio_in_points_below_zero():
    markets = {
        name: {"frame": bars.iloc[late:] - 100, "prices": "points", "delay": 0}
        for late, (name, bars) in zip((0, 50), led_markets().items(), strict=True)
    }
    study = small_study(markets, trade=["target", "leader"], execution={"fill": "same_close"})
    test = permute(study, 4, jobs=1)
    assert test.p_value == 1 / 5
    assert len(set(test.null)) == 4


def test_refusals_come_before_any_work(tmp_path):
    with pytest.raises(EnsembleError, match="whole number"):
        permute(small_study(), 0, tmp_path)
    (tmp_path / "permutation.json").write_text("{}", encoding="utf-8")
    with pytest.raises(EnsembleError, match="left as it is"):
        permute(small_study(), 5, tmp_path)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["permutation.json"]


@pytest.mark.parametrize("count", [1, 3])
def test_what_a_permutation_leaves_out_changes_no_score(count):
    study = portfolio(
        futures(count, 700, edge=1.0, ragged=True),
        components={
            "carry": {"type": "Carry", "pinned": True},
            "trend": {"type": "Crossover", "length": [4, 16]},
        },
        knowledge=QUICK_BLOCKS | {"own": Linear()},
        collaboration={"vote": {"type": "RecordVote"}, "trained": {"type": "TrainedVote"}},
    )
    full = study.run(jobs=1)
    plans = {name: replace(plan, is_assessed=False) for name, plan in study.config.plans.items()}
    for name, brief in walk(plans, full.prices.panel, Runner()).items():
        assert brief.outputs.equals(full.outcome.walks[name].outputs)
        assert brief.score.equals(full.outcome.walks[name].score) and brief.score.any()
        assert not any(len(fit.training) for fit in brief.fits["own"])


def test_a_component_that_looks_ahead_is_refused_before_any_permutation():
    def tomorrow(markets):
        return markets.traded.close.diff().shift(-1)

    with pytest.raises(LookAheadError, match="tomorrow: it looks into the future"):
        permute(small_study().replace(components={"tomorrow": tomorrow}), 2, jobs=1)
