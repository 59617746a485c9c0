"""Where tasks run: in this process, helped by others once the work is worth starting them."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from multiprocessing import Pipe
from pickle import PicklingError
from typing import Any, NamedTuple, Self

import cloudpickle
from threadpoolctl import threadpool_limits

from ensemble.core.errors import EnsembleError
from ensemble.runtime.plugins import Code

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
WORTH_HELP = 1.5
"""Seconds of work left that repay starting another process."""
SURELY_LONG = 800
"""Tasks that repay it even if each takes a few milliseconds."""
QUEUED_PER_WORKER = 3

# A plug-in may seed the global `random`, and Dask's workers have threads.
ONE_AT_A_TIME = threading.RLock()


class Task(NamedTuple):
    name: Hashable
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


Results = list[tuple[Hashable, Any]]


class Workers:
    """A context manager. `expected` is about how many tasks will come, `batch` how many travel together."""

    def __init__(
        self, jobs: int | None = 1, code: Code | None = None, expected: int = 0, batch: int = 4
    ) -> None:
        if jobs is not None and jobs < 1:
            raise EnsembleError(f"jobs is {jobs}, but must be 1 or more. Leave it out to use all cores.")
        self.jobs, self.code, self.expected, self.batch = jobs, code or Code(), expected, batch
        self.spared = 0
        """How many of the expected tasks turned out not to be needed."""
        self._exit = ExitStack()
        self._pool: Executor | None = None
        self._warm_ups: list[Future[Results]] = []
        self._seconds: list[float] = []

    def __enter__(self) -> Self:
        self._exit.enter_context(one_thread())
        self.code.install()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def start_early(self) -> None:
        """For work of which none is cached: if there is plenty, let helpers load while it is prepared."""
        if self.jobs != 1 and not self._pool and self.expected >= SURELY_LONG:
            self._start_helpers([])

    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Hashable, Any]]:
        """Each task's name and result, in the order they finish."""
        pending: set[Future[Results]] = set()
        remaining = iter(tasks)
        try:
            while batch := list(islice(remaining, self.batch)):
                yield from self._hand_out(batch, pending)
                yield from collect(pending, timeout=0)
            while pending:
                yield from self._next_finished(pending)
        except BrokenExecutor as error:
            raise EnsembleError(
                "a worker process died, perhaps for lack of memory. Try again with fewer --jobs."
            ) from error

    def _hand_out(self, batch: list[Task], pending: set[Future[Results]]) -> Results:
        """Processes that are still starting get nothing, so a short study never waits for them."""
        ready = sum(future.done() and not future.exception() for future in self._warm_ups)
        room = ready * (QUEUED_PER_WORKER if self.batch > 1 else 2)
        if len(pending) < room and (parcel := packed(batch)):
            pending.add(self._submit(parcel))
            return []
        began = time.perf_counter()
        results = _run(batch)
        self._seconds.append(time.perf_counter() - began)
        if self.jobs != 1 and not self._pool and self._seconds_left() > WORTH_HELP:
            self._start_helpers(batch)
        return results

    def _next_finished(self, pending: set[Future[Results]]) -> Results:
        return collect(pending, timeout=None)

    def _submit(self, parcel: bytes) -> Future[Results]:
        assert self._pool
        return self._pool.submit(run_parcel, self.code, parcel)

    def _seconds_left(self) -> float:
        # The slowest batch is the one that loaded compiled code, unless a single task is long in itself.
        spent = sum(self._seconds) - (max(self._seconds) if self.batch > 1 else 0)
        seen = len(self._seconds) * self.batch + self.spared
        return spent / seen * (self.expected - seen)

    def _start_helpers(self, sample: list[Task]) -> None:
        from joblib.externals import loky

        helpers = min((self.jobs or loky.cpu_count()) - 1, self.expected // self.batch - len(self._seconds))
        if helpers < 1:
            self.jobs = 1
            return
        lifeline, _ = map(self._exit.enter_context, Pipe(duplex=False))
        pool = loky.ProcessPoolExecutor(helpers, initializer=_serve, initargs=(lifeline,), env=ONE_THREAD)
        self._exit.callback(pool.shutdown, kill_workers=True)
        self._pool = pool
        # Repeating finished work loads what the real work will need, unless it is too long to repeat.
        worth_repeating = sample and self.batch > 1 and self._seconds[-1] < 1
        warm_up = (worth_repeating and packed(sample)) or cloudpickle.dumps([])
        self._warm_ups = [self._submit(warm_up) for _ in range(helpers)]


def packed(batch: list[Task]) -> bytes | None:
    """None where a script's class leans on something that cannot travel, such as an open connection."""
    try:
        return bytes(cloudpickle.dumps(batch))
    except (TypeError, PicklingError):
        return None


def collect(pending: set[Future[Results]], timeout: float | None) -> Results:
    done = wait(pending, timeout, FIRST_COMPLETED).done
    pending -= done
    return [result for future in done for result in future.result()]


def _serve(lifeline: Any) -> None:
    """A helper leaves Ctrl-C to its parent, and ends when the parent does, even if that was killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # The parent's output may be JSON that a script is reading.
    threading.Thread(target=watch, daemon=True).start()


def run_parcel(code: Code, parcel: bytes) -> Results:
    """In a worker: the users' files must be importable before their classes can be unpacked."""
    code.install()
    return _run(cloudpickle.loads(parcel))


def _run(batch: list[Task]) -> Results:
    with ONE_AT_A_TIME:
        return [(task.name, task.function(*task.arguments)) for task in batch]


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on the number of BLAS threads. The variables cover libraries that load later."""
    before = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in ONE_THREAD:
            os.environ.pop(name, None)
        os.environ.update(before)
