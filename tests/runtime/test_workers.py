import multiprocessing
import os
import signal
import threading
from types import SimpleNamespace

import joblib
import psutil
import pytest
from live_desk import HELPER, PLUGIN, finished, python, same, wait_until
from live_desk import desk as desk

from ensemble import EnsembleError, Learner
from ensemble.runtime import workers
from ensemble.runtime.plugins import Code
from ensemble.runtime.runner import Runtime
from ensemble.runtime.tasks import Task

SHORT_WINDOWS = {"train": 200, "test": 5}
posix_only = pytest.mark.skipif(os.name != "posix", reason="it signals a process group")

# Studies this short would never wait for a second process.
FORCE_THE_POOL = """
from ensemble.runtime import workers
workers.WORTH_SHARING = -1
"""
OWN_CLASSES = """
import os
from types import SimpleNamespace
from ensemble import Component, Learner, Study
SIGN = -1
class Change(Component):
    mean: float = 0
    def compute(self, markets):
        return markets.traded.close.diff() - self.mean
class Centred(Component):
    def fit(self, past):
        return Change(mean=past.markets.traded.close.diff().mean())
class First(Learner):
    def fit(self, x, y):
        details = {"chosen": {"pid": os.getpid()}}
        return SimpleNamespace(predict=lambda rows: SIGN * rows[:, 0], details=details)
study = Study({"a": "a.csv"}, components={"c": Centred()}, knowledge={"first": First()}, supervisors=False,
              walk_forward={"train": 200, "test": 5})
one, two = study.run(jobs=1), study.run(jobs=2)
assert one.outputs.equals(two.outputs) and one.signals.equals(two.signals)
assert {fit.details["chosen"]["pid"] for fit in two.outcome.first_walk.fits["first"]} - {os.getpid()}
"""


@pytest.fixture
def forced(desk, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_SHARING", -1)
    desk.describe(walk_forward=SHORT_WINDOWS)


def test_two_jobs_equal_one_with_a_plugin_named_components(desk, forced):
    desk.write("components.py", PLUGIN + "\nfrom components import Trend")
    blocks = {
        "ridge": {"type": "Ridge"},
        "rules": {"type": "EvolvedRules", "population": 20, "generations": 2},
    }
    desk.describe(plugins=["components.py"], walk_forward=SHORT_WINDOWS, knowledge=blocks)
    two = desk.study().run(jobs=2)
    others = {pid for _, pid in desk.fits()} - {os.getpid()}
    assert others
    assert not any(map(psutil.pid_exists, others))
    one = desk.backtest()
    same(two.outputs, one.outputs)
    same(two.signals, one.signals)


def test_a_short_study_starts_no_process(desk, monkeypatch):
    monkeypatch.setattr(workers.Workers, "_start_pool", lambda *_: pytest.fail("it started one"))
    assert len(desk.study().run(jobs=2).signals) == 100


def test_tasks_are_drawn_and_chores_done_in_the_callers_thread_over_many_rounds(forced):
    threads = set()

    def tasks():
        for n in range(400):
            threads.add(threading.get_ident())
            if n == 300:  # As a user's supervisor might, while the pool is at work.
                assert joblib.Parallel(2)(joblib.delayed(abs)(k) for k in (-1, -2)) == [1, 2]
            yield Task(n, pow, (n, 2))

    with Runtime(jobs=2).open(Code(), 400) as runner:
        squares = runner.run(tasks(), chore=lambda done: threads.add(threading.get_ident()))
    assert squares == {n: n * n for n in range(400)}
    assert threads == {threading.get_ident()}


def test_an_error_while_drawing_ends_the_processes_quietly(forced, recwarn):
    def tasks():
        yield from (Task(n, pow, (n, 2)) for n in range(200))
        raise EnsembleError("the supervisor failed")

    before = set(multiprocessing.active_children())
    with pytest.raises(EnsembleError, match="supervisor"), Runtime(jobs=2).open(Code(), 400) as runner:
        runner.run(tasks())
    assert set(multiprocessing.active_children()) <= before
    assert not recwarn


def test_adding_a_block_leaves_the_others_alone(desk):
    alone = desk.backtest().outputs["ridge"]
    desk.describe(knowledge={"new": {"type": "Ridge"}, "ridge": {"type": "Ridge"}})
    outputs = desk.backtest().outputs
    assert outputs["ridge"].equals(alone)
    assert not outputs["new"].equals(alone)


def test_classes_from_a_script_with_no_main_guard(desk):
    desk.write("script.py", f"{FORCE_THE_POOL}{OWN_CLASSES}print('once')")
    assert finished(python("script.py", cwd=desk.home)) == "once\n"


def test_classes_from_a_notebook(desk, forced, monkeypatch):
    monkeypatch.chdir(desk.home)
    exec(compile(OWN_CLASSES, "<cell 1>", "exec"), cell := {"__name__": "__main__"})
    assert len(cell["two"].signals) == 100


def test_a_class_that_cannot_travel_is_fitted_here(desk, forced):
    lock = threading.Lock()

    class Rooted(Learner):
        def fit(self, x, y):
            with lock:
                return SimpleNamespace(predict=lambda rows: rows[:, 0])

    study = desk.study().replace(knowledge={"rooted": Rooted()})
    same(study.run(jobs=2).signals, study.run(jobs=1).signals)


def test_a_users_components_file_that_hides_ours_is_reported(desk):
    desk.write("components.py", "")
    assert "components.py hides" in finished(desk.start("run", "study.yaml"), status=2)


def test_two_files_imported_under_one_name_are_refused(desk):
    (desk.home / "more").mkdir()
    desk.write("more/plugin.py", "import desk_helper")
    desk.write("more/desk_helper.py", HELPER + "OTHER = 1")
    desk.describe(plugins=["desk_plugin.py", "more/plugin.py"])
    with pytest.raises(EnsembleError, match="Rename one"):
        desk.study()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", r"(?s)block 'ridge', window \d+: ZeroDivisionError.*desk_plugin\.py:\d+: .*1 / 0"),
        ("os._exit(1)", "a worker process died"),
    ],
)
def test_a_fault_in_a_worker(desk, forced, fault, message):
    desk.write(
        "desk_plugin.py", PLUGIN.replace("note(self.label)", f"os.getpid() == {os.getpid()} or {fault}")
    )
    with pytest.raises(EnsembleError, match=message):
        desk.study().run(jobs=2)


@posix_only
@pytest.mark.parametrize("ctrl_c", [True, False])
def test_no_process_outlives_ctrl_c_or_a_kill(desk, ctrl_c):
    desk.describe(walk_forward={"train": 200, "test": 1})
    script = f"import signal\nsignal.signal(2, signal.default_int_handler)\n{FORCE_THE_POOL}"
    script += "from ensemble.cli import main\nmain()"
    options = {"cwd": desk.home, "env": {"DESK_PAUSE": "0.2"}, "start_new_session": True}
    process = python("-c", script, "run", "study.yaml", "--jobs", 2, **options)
    try:
        wait_until(lambda: {pid for _, pid in desk.fits()} - {process.pid})
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT) if ctrl_c else process.kill()
        # The pipes close only once every process that inherited them has ended.
        complaints = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert children
    assert process.returncode
    assert not ctrl_c or "Traceback" not in complaints
    wait_until(lambda: not any(map(is_alive, children)), seconds=20)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
