"""Where tasks run: in this process, joined by others once the work is worth starting them.

A plain pool makes a short study wait for processes to load, and leaves this one idle. The gain over
`joblib.Parallel` is measured by benchmarks/pool.py.
"""

import gc
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from pickle import PicklingError
from tempfile import TemporaryDirectory
from typing import Any, Self

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from ensemble.core.errors import EnsembleError
from ensemble.runtime.plugins import Code
from ensemble.runtime.tasks import Chore, Results, SharedArrays, Task, in_batches, run_batch, shared_by

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
WORTH_HELP = 1.5
"""Seconds of work left that repay starting another process."""
SURELY_LONG = 800
"""Tasks that repay it even if each takes a few milliseconds."""
LARGE_BLOCK = 31 * 2**20
"""Bytes: just under the largest that moves glibc's threshold."""


class Workers:
    """This process and up to `jobs - 1` helpers, which last as long as the `with` block.

    `expected` is about how many tasks will come, and `batch` how many travel together.
    """

    def __init__(
        self, jobs: int | None = 1, code: Code | None = None, expected: int = 0, batch: int = 4
    ) -> None:
        self.jobs, self.code, self.expected, self.batch = jobs, code or Code(), expected, batch
        self.cached = 0
        """How many of the expected tasks turned out to be in the cache."""
        self._exit = ExitStack()
        self._pool: Executor | None = None
        self._warm_ups: list[Future[Results]] = []
        self._seconds: list[float] = []
        self._done_here = 0

    def __enter__(self) -> Self:
        _keep_freed_memory()
        self._exit.enter_context(one_thread())
        self.code.install()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def start_early(self, warm_up: Task | None = None) -> None:
        """For work of which none is cached: if there is plenty, let helpers load while it is prepared.

        A caller that knows its tasks to be long gives a `warm_up`, which loads what they will need.
        """
        if self.jobs != 1 and not self._pool and (warm_up or self.expected >= SURELY_LONG):
            self._start_helpers([warm_up] if warm_up else [])

    def results(self, tasks: Iterable[Task], chore: Chore) -> Iterator[tuple[Hashable, Any]]:
        """Each task's name and result, in the order they finish.

        This process keeps the helpers busy first, does the caller's chores second, and fits last.
        """
        pending: set[Future[Results]] = set()
        try:
            for batch in in_batches(tasks, self.batch):
                yield from _collect(pending, timeout=0)
                while not self._has_room(pending) and chore():
                    yield from _collect(pending, timeout=0)
                yield from self._hand_out(batch, pending)
            while pending:
                yield from _collect(pending, timeout=0 if chore() else None)
        except BrokenExecutor as error:
            raise EnsembleError(
                "a worker process died, perhaps for lack of memory. Try again with fewer --jobs."
            ) from error

    def _has_room(self, pending: set[Future[Results]]) -> bool:
        """Processes that are still starting get nothing, so a short study never waits for them."""
        ready = sum(future.done() and not future.exception() for future in self._warm_ups)
        # loky's queue holds two for each process and one more. Past that, Ctrl-C would print a traceback.
        return ready > 0 and len(pending) < 2 * ready + (self.batch > 1)

    def _hand_out(self, batch: list[Task], pending: set[Future[Results]]) -> Results:
        if self._has_room(pending):
            # A script's class may hold what cannot travel, such as an open connection. It then runs here.
            with suppress(TypeError, PicklingError):
                pending.add(self._submit(batch))
                return []
        began = time.perf_counter()
        results = run_batch(batch, {token: shared.arrays for token, shared in shared_by(batch).items()})
        self._seconds.append(time.perf_counter() - began)
        self._done_here += len(batch)
        if self.jobs != 1 and not self._pool and self._seconds_left() > WORTH_HELP:
            # Repeating finished work loads what the real work will need, unless it is too long to repeat.
            is_short = self.batch > 1 and self._seconds[-1] < 1
            self._start_helpers(batch if is_short else [])
        return results

    def _submit(self, batch: list[Task]) -> Future[Results]:
        assert self._pool
        files = {token: self._file_of(shared) for token, shared in shared_by(batch).items()}
        return self._pool.submit(_run_in_helper, self.code, cloudpickle.dumps(batch), files)

    def _file_of(self, shared: SharedArrays) -> Path:
        """Helpers map one file into memory, so that no number of them holds a second copy."""
        import joblib

        path = self._folder / shared.token
        try:
            if not path.exists():
                joblib.dump(shared.arrays, path)
        except OSError as error:
            raise EnsembleError(
                f"{self._folder}: cannot be written ({error.strerror}). Make room there, or use --jobs 1."
            ) from error
        return path

    def _seconds_left(self) -> float:
        # The slowest batch is the one that loaded compiled code, unless a single task is long in itself.
        spent = sum(self._seconds) - (max(self._seconds) if self.batch > 1 else 0)
        seen = self._done_here + self.cached
        return spent / seen * (self.expected - seen)

    def _start_helpers(self, sample: list[Task]) -> None:
        from joblib.externals import loky

        batches_left = (self.expected - self._done_here) // self.batch
        helpers = min((self.jobs or loky.cpu_count()) - 1, batches_left)
        if helpers < 1:
            self.jobs = 1
            return
        folder = TemporaryDirectory(prefix="ensemble-", ignore_cleanup_errors=True)
        self._folder = Path(self._exit.enter_context(folder))
        lifeline, _ = map(self._exit.enter_context, Pipe(duplex=False))
        self._pool = pool = loky.ProcessPoolExecutor(
            helpers, initializer=_follow_parent, initargs=(lifeline, self._folder), env=ONE_THREAD
        )
        self._exit.callback(pool.shutdown, kill_workers=True)
        try:
            self._warm_ups = [self._submit(sample) for _ in range(helpers)]
        except (TypeError, PicklingError):
            self._warm_ups = [self._submit([]) for _ in range(helpers)]


def _collect(pending: set[Future[Results]], timeout: float | None) -> Results:
    done = wait(pending, timeout, FIRST_COMPLETED).done
    pending -= done
    return [result for future in done for result in future.result()]


def _keep_freed_memory() -> None:
    """Free one large block, after which glibc reuses smaller ones; see M_MMAP_THRESHOLD in mallopt(3).

    Otherwise it returns every fit's temporary arrays to the system, and fresh pages take a tenth of a walk.
    """
    np.empty(LARGE_BLOCK, np.uint8)


def _follow_parent(lifeline: Any, folder: Path) -> None:
    """A helper leaves Ctrl-C to its parent, and ends when the parent does, even if that was killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    gc.set_threshold(50_000)  # As in the command line: loading the libraries makes no garbage.
    _keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # The parent's output may be JSON that a script is reading.
    threading.Thread(target=watch, daemon=True).start()


def _run_in_helper(code: Code, pickled_batch: bytes, files: Mapping[str, Path]) -> Results:
    import joblib

    code.install()  # The users' files must be importable before their classes can be unpickled.
    shared = {token: joblib.load(path, mmap_mode="r") for token, path in files.items()}
    return run_batch(cloudpickle.loads(pickled_batch), shared)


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
