"""Where tasks run: in this process, or in joblib's once enough work is left to be worth starting them."""

import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Generator, Hashable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pickle import PicklingError
from typing import Any, Self

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from ensemble.core.errors import EnsembleError
from ensemble.runtime.plugins import Code
from ensemble.runtime.tasks import Chore, Results, Task, in_batches, run_batch

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
WORTH_SHARING = 5.0
"""Seconds of work left that repay the wait for other processes to load."""
BATCHES_PER_ROUND = 16
"""For each process. At a round's end some wait for the slowest, which costs little in a round this long."""
BYTES_PER_ROUND = 2**28
LARGE_BLOCK = 31 * 2**20
"""Bytes: just under the largest that moves glibc's threshold."""

# joblib has one pool for each process, so of studies that run in threads only one may use it.
_POOL_IN_USE = threading.Lock()


@dataclass
class _Round:
    """Batches that are handed out together."""

    parcels: list[bytes] = field(default_factory=list)
    """Each batch, pickled."""
    staying: list[Task] = field(default_factory=list)
    """Tasks that cannot be pickled, as when a script's class holds an open connection."""


class Workers:
    """This process, or up to `jobs` others, which last as long as the `with` block.

    `expected` is about how many tasks will come, and `batch` how many travel together. Tasks are drawn, and
    chores are done, in the caller's thread alone.
    """

    def __init__(
        self, jobs: int | None = 1, code: Code | None = None, expected: int = 0, batch: int = 4
    ) -> None:
        self.jobs = jobs
        self.code = code or Code()
        self.expected = expected
        self.batch = batch
        self.cached = 0
        """How many of the expected tasks turned out to be in the cache."""
        self.threads = 1
        """How many threads the caller may use for array work of its own."""
        self._exit = ExitStack()
        self._parallel: Any = None
        self._running: Generator[Results, None, None] | None = None
        self._done_here = 0
        self._seconds_here = 0.0
        self._slowest_batch = 0.0

    def __enter__(self) -> Self:
        _keep_freed_memory()
        self._exit.enter_context(one_thread())
        self.code.install()
        return self

    def __exit__(self, *error: object) -> None:
        with self._exit, warnings.catch_warnings(action="ignore"):  # joblib warns of the work it cancels.
            if self._running:
                self._running.close()

    def results(self, tasks: Iterable[Task], chore: Chore) -> Iterator[tuple[Hashable, Any]]:
        """Each task's name and result, in the order they finish."""
        batches = in_batches(tasks, self.batch)
        while self._parallel is None:
            batch = next(batches, None)
            if batch is None:
                return
            yield from self._run_here(batch)
            _do_all(chore)
            if self.jobs != 1 and self._seconds_left() > WORTH_SHARING:
                self._start_pool()
        try:
            yield from self._share(batches, chore)
        except BrokenExecutor as error:
            raise EnsembleError(
                "a worker process died, perhaps for lack of memory. Try again with fewer --jobs."
            ) from error

    def _run_here(self, batch: list[Task]) -> Results:
        began = time.perf_counter()
        results = run_batch(batch)
        seconds = time.perf_counter() - began
        self._done_here += len(batch)
        self._seconds_here += seconds
        self._slowest_batch = max(self._slowest_batch, seconds)
        return results

    def _seconds_left(self) -> float:
        """The work still to come, at the pace so far."""
        spent = self._seconds_here
        if self.batch > 1:  # The slowest batch loaded the compiled code, unless tasks are long in themselves.
            spent -= self._slowest_batch
        seen = self._done_here + self.cached
        return spent / seen * (self.expected - seen)

    def _start_pool(self) -> None:
        import joblib

        batches_left = (self.expected - self._done_here - self.cached) // self.batch
        self.jobs = min(self.jobs or joblib.cpu_count(), batches_left)
        if self.jobs < 2 or not _POOL_IN_USE.acquire(blocking=False):
            self.jobs = 1
            return
        self._exit.callback(_POOL_IN_USE.release)
        lifeline, _ = map(self._exit.enter_context, Pipe(duplex=False))
        self._exit.callback(_end_processes)
        parallel = joblib.Parallel(
            self.jobs,
            backend="loky",
            return_as="generator_unordered",
            batch_size=1,
            initializer=_follow_parent,
            initargs=(lifeline,),
        )
        self._parallel = self._exit.enter_context(parallel)
        # A user's component that calls joblib meanwhile would replace the pool.
        self._exit.enter_context(joblib.parallel_config("sequential"))

    def _share(self, batches: Iterator[list[Task]], chore: Chore) -> Iterator[tuple[Hashable, Any]]:
        """While the processes fit one round, this one does its chores and draws the next.

        joblib would draw from a generator in a thread of its own, so it is given only finished lists.
        """
        from joblib import delayed

        current = self._draw(batches)
        while current.parcels or current.staying:
            calls = [delayed(_run_in_worker)(self.code, parcel) for parcel in current.parcels]
            self._running = running = self._parallel(calls)
            yield from run_batch(current.staying)
            _do_all(chore)
            current = self._draw(batches)
            for results in running:
                yield from results

    def _draw(self, batches: Iterator[list[Task]]) -> _Round:
        assert self.jobs
        drawn = _Round()
        size = 0
        for count, batch in enumerate(batches, 1):
            try:
                pickled = cloudpickle.dumps(batch)
            except (TypeError, PicklingError):
                drawn.staying += batch
            else:
                drawn.parcels.append(pickled)
                size += len(pickled)
            is_full = count >= BATCHES_PER_ROUND * self.jobs or size > BYTES_PER_ROUND
            if is_full and count % self.jobs == 0:
                break
        return drawn


def _do_all(chore: Chore) -> None:
    while chore():
        pass


def _end_processes() -> None:
    """joblib would keep them for the next study, and with them old versions of the user's modules."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _keep_freed_memory() -> None:
    """Free one large block, after which glibc reuses smaller ones; see M_MMAP_THRESHOLD in mallopt(3).

    Otherwise it returns every fit's temporary arrays to the system, and fresh pages take a tenth of a walk.
    """
    np.empty(LARGE_BLOCK, np.uint8)


def _follow_parent(lifeline: Any) -> None:
    """A worker leaves Ctrl-C to its parent, and ends when the parent does, even if that was killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)  # As in the command line: loading the libraries makes no garbage.
    _keep_freed_memory()
    sys.stdout = sys.stderr  # The parent's output may be JSON that a script is reading.
    threading.Thread(target=watch, daemon=True).start()


def _run_in_worker(code: Code, pickled_batch: bytes) -> Results:
    code.install()  # The users' files must be importable before their classes can be unpickled.
    return run_batch(cloudpickle.loads(pickled_batch))


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread, since sums depend on the count. Variables cover libraries that load later."""
    before = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in ONE_THREAD:
            os.environ.pop(name, None)
        os.environ.update(before)
