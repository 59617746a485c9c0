"""On a real scheduler with two worker processes, all on loopback, in a folder that has no user's file."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from live_desk import PLUGIN, same, wait_until
from live_desk import desk as desk
from portfolios import futures, portfolio

from ensemble import EnsembleError, Study
from ensemble.planted import simulate
from ensemble.research.permutation import permute

distributed = pytest.importorskip("distributed")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
BLOCKS = {"ridge": {"type": "Ridge", "label": "pid"}}
WINDOWS = {"train": 200, "test": 2}


@contextmanager
def started(folder):
    processes = []

    def start(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        file = folder / "address.json"
        wait_until(lambda: file.exists() and file.read_bytes().rstrip().endswith(b"}"))
        address = json.loads(file.read_bytes())["address"]

        def add_workers(count):
            for _ in range(count):
                start("worker", address, "--nthreads", "2", "--no-nanny", "--local-directory", ".")
            with distributed.Client(address, set_as_default=False) as client:
                client.wait_for_workers(count, timeout=120)

        add_workers(2)
        yield SimpleNamespace(address=address, scheduler=processes[0], workers=processes[1:], add=add_workers)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("elsewhere")) as running:
        yield running


def without_its_files(desk):
    study = desk.study()
    for path in desk.home.glob("*.py"):
        path.unlink()
    return study


def fitted_by(result):
    return {fit.details["chosen"]["pid"] for fit in result.outcome.first_walk.fits["ridge"]}


def test_a_two_file_plugin_gives_the_signals_of_a_local_run(desk, cluster):
    rules = {"rules": {"type": "EvolvedRules", "population": 20, "generations": 2}}
    desk.describe(knowledge=BLOCKS | rules, walk_forward={"train": 200, "test": 5})
    local = desk.backtest()
    remote = without_its_files(desk).run(desk.out, cluster=cluster.address)
    assert fitted_by(remote) == {worker.pid for worker in cluster.workers}
    same(remote.signals, local.signals)
    same(remote.outputs, local.outputs)


def test_pooled_fits_are_the_same_on_a_cluster(cluster):
    study = portfolio(futures(4, 800, edge=1.0))
    same(study.run(cluster=cluster.address).outputs, study.run(jobs=1).outputs)


def test_a_seeded_search_is_not_disturbed_by_dasks_own_draws(desk, cluster):
    draws = (
        "import random; random.seed(1); time.sleep(0.15); assert random.random() == random.Random(1).random()"
    )
    desk.write("desk_plugin.py", PLUGIN.replace("note(self.label)", draws))
    desk.describe(walk_forward={"train": 200, "test": 10})
    assert desk.study().run(cluster=cluster.address).outputs["ridge"].notna().all()


def test_permutations_are_those_of_a_local_run(desk, cluster):
    study = without_its_files(desk)
    assert permute(study, 4, cluster=cluster.address) == permute(study, 4, jobs=1)


def test_classes_of_a_script_and_of_a_file_that_it_imports(desk, cluster, monkeypatch):
    desk.write("imported_by_script.py", PLUGIN)
    monkeypatch.syspath_prepend(desk.home)
    from imported_by_script import Drift, Ridge

    exec("class Own(Ridge):\n    penalty: float = 3", script := {"__name__": "__main__", "Ridge": Ridge})
    study = desk.study().replace(
        plugins=[], components={"own": Drift()}, knowledge={"a": script["Own"](), "b": Ridge()}
    )
    same(study.run(cluster=cluster.address).outputs, study.run(jobs=1).outputs)


def test_a_plugins_function_as_the_input_of_a_fitted_component(desk, cluster):
    desk.write(
        "desk_plugin.py", PLUGIN + "\ndef change(markets, n=2):\n    return markets.traded.close.diff(n)"
    )
    evolved = {"type": "EvolvedComponent", "components": "change", "population": 10, "generations": 1}
    desk.describe(components={"change": {"type": "change", "n": [2, 5]}, "evolved": evolved})
    same(desk.study().run(cluster=cluster.address).outputs, desk.backtest().outputs)


def test_pooled_fits_are_those_of_a_local_run(cluster):
    markets = {f"m{seed}": simulate("null", seed, bars=800).markets["target"] for seed in range(4)}
    study = Study(markets, list(markets), walk_forward={"train": 300, "test": 100})
    local = study.run(jobs=1)
    assert local.signals["score"].any()
    same(study.run(cluster=cluster.address).outputs, local.outputs)


def test_a_fault_names_the_users_line(desk, cluster):
    desk.write("desk_plugin.py", PLUGIN.replace("note(self.label)", "1 / 0"))
    with pytest.raises(EnsembleError, match=r"desk_plugin\.py:\d+: 1 / 0"):
        without_its_files(desk).run(cluster=cluster.address)


@pytest.mark.parametrize(
    ("name", "target", "here"),
    [
        ("expert-ensemble", "ensemble.runtime.versions.source_digest", lambda: "another"),
        ("scipy", "ensemble.runtime.versions.library_versions", lambda: {"scipy": "1.0"}),
        ("Python", "platform.python_version", lambda: "3.99.0"),
    ],
)
def test_another_version_on_the_workers_is_refused(desk, cluster, monkeypatch, name, target, here):
    monkeypatch.setattr(target, here)
    with pytest.raises(EnsembleError, match=f"another version of {name}"):
        desk.study().run(cluster=cluster.address)


def test_losing_a_worker_then_all_of_them_then_the_scheduler(desk, tmp_path, monkeypatch):
    monkeypatch.setattr("ensemble.runtime.cluster.SECONDS_WITHOUT_WORKERS", 1)
    monkeypatch.setattr("ensemble.runtime.cluster.SECONDS_TO_ANSWER", 2)
    desk.write("desk_plugin.py", PLUGIN.replace("note(self.label)", "time.sleep(0.02)"))
    desk.describe(knowledge=BLOCKS, walk_forward=WINDOWS)
    with started(tmp_path) as own:

        def run_and_kill(process):
            return desk.study().run(
                cluster=own.address, progress=lambda done, _: done == 12 and process.kill()
            )

        same(run_and_kill(own.workers[0]).signals, desk.backtest().signals)
        assert own.workers[0].poll() is not None
        with pytest.raises(EnsembleError, match="lost all its workers"):
            run_and_kill(own.workers[1])
        with pytest.raises(EnsembleError, match="has no workers"):
            desk.study().run(cluster=own.address)
        own.add(1)
        with pytest.raises(EnsembleError, match="stopped answering"):
            run_and_kill(own.scheduler)


@pytest.mark.parametrize("listening", [False, True])
def test_no_scheduler_answers(desk, monkeypatch, listening):
    monkeypatch.setattr("ensemble.runtime.cluster.SECONDS_TO_ANSWER", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        with pytest.raises(EnsembleError, match="no Dask scheduler answers"):
            desk.study().run(cluster=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
