"""Sending tasks to a Dask scheduler. Workers need this package, but no user's file and no shared disk."""

import asyncio
import platform
import sys
import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from io import BytesIO
from itertools import islice
from pickle import PicklingError
from types import FunctionType, ModuleType
from typing import Any, Self

import cloudpickle

from ensemble.core.errors import EnsembleError
from ensemble.runtime.plugins import Code
from ensemble.runtime.tasks import (
    ONE_AT_A_TIME,
    Chore,
    Results,
    Task,
    in_batches,
    run_batch,
)
from ensemble.runtime.versions import installed_versions
from ensemble.runtime.workers import one_thread

QUEUED_PER_WORKER = 3
SECONDS_TO_ANSWER = 5
SECONDS_WITHOUT_WORKERS = 30
"""Time for Dask to restart workers that have all died."""
RESUME = "Mend the cluster and run again: finished fits are in the cache."


class Cluster:
    """A connection to a scheduler, which lasts as long as the `with` block."""

    def __init__(self, address: str, code: Code, batch: int) -> None:
        self.address, self.code, self.batch = address, code, batch
        self.cached = 0
        self.threads = 1
        self._modules: set[str] = set()
        """Those that the tasks so far have needed."""

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            self._connect()
            opened.callback(self._client.close)
            self._check_python()
            self._check_packages(self.code.packages)
            opened.enter_context(_sending_large_tasks())
            opened.enter_context(one_thread())
            self.code.install()
            self._exit = opened.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def results(self, tasks: Iterable[Task], chore: Chore) -> Iterator[tuple[Hashable, Any]]:
        """Each task's name and result, in the order they finish."""
        from distributed import KilledWorker

        pending: set[Any] = set()
        try:
            for batch in in_batches(tasks, self.batch):
                pending.add(self._submit(batch))
                if len(pending) >= self._size * QUEUED_PER_WORKER:
                    yield from self._next_finished(pending, chore)
            while pending:
                yield from self._next_finished(pending, chore)
        except KilledWorker as error:
            raise EnsembleError(
                f"one task killed every worker that tried it, perhaps for lack of memory. {RESUME}"
            ) from error
        except Exception as error:
            # A lost scheduler shows as a cancelled task, a closed socket or a plain Exception.
            lost = isinstance(error, CancelledError | OSError) or self._client.status != "running"
            if not lost or isinstance(error, EnsembleError):
                raise
            raise EnsembleError(f"the scheduler at {self.address} stopped answering. {RESUME}") from error

    def _connect(self) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise EnsembleError(
                '--cluster needs Dask. In the source folder, run: pip install ".[cluster]"'
            ) from None
        try:
            # Its timeout does not cover a port that accepts the connection and then says nothing.
            with ThreadPoolExecutor(1) as thread:  # A notebook already runs a loop in this one.
                thread.submit(asyncio.run, _knock(self.address)).result()
            self._client = Client(self.address, timeout=SECONDS_TO_ANSWER, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise EnsembleError(
                f"no Dask scheduler answers at {self.address}. Check the address, such as "
                "tcp://127.0.0.1:8786, or start one with `dask scheduler`."
            ) from error

    def _check_python(self) -> None:
        """Asked without sending code, because code pickled by another Python crashes a worker."""
        reported = self._client.get_versions()
        self._size = len(reported["workers"])
        if not self._size:
            raise EnsembleError(
                f"the scheduler has no workers. Start some with `dask worker {self.address}`."
            )
        for address, versions in {self.address: reported["scheduler"], **reported["workers"]}.items():
            python = ".".join(versions["host"]["python"].split(".")[:3])
            _require_same(address, {"Python": python}, {"Python": platform.python_version()})

    def _check_packages(self, packages: list[str]) -> None:
        def ask() -> dict[str, str]:  # Nested, so that it travels whole to a worker that lacks the package.
            try:
                from ensemble.runtime import versions

                return versions.installed_versions(packages)
            except ImportError:
                return {}

        for address, versions in self._client.run(ask).items():
            _require_same(address, versions, installed_versions(packages))

    def _submit(self, batch: list[Task]) -> Any:
        pickler = _Pickler(stream := BytesIO())
        try:
            pickler.dump(batch)
        except (TypeError, PicklingError) as error:
            raise EnsembleError(
                "a class from your script uses something that cannot be sent to a cluster, such as an open "
                "file or connection. Open it inside the method, or move the class to a plug-in."
            ) from error
        if new := pickler.modules - self._modules:
            self._modules |= new
            self.code = self.code.with_modules(new)
            packages = {*self.code.packages, *(name.partition(".")[0] for name in new)}
            self._check_packages(sorted(packages - self.code.files.keys()))
        return self._client.submit(_run_in_worker, self.code, stream.getvalue(), pure=False)

    def _next_finished(self, pending: set[Any], chore: Chore) -> Results:
        """Dask would wait for ever for workers to come back."""
        from distributed import as_completed

        while not any(future.done() for future in pending) and chore():
            pass
        last_staffed = time.monotonic()
        while time.monotonic() - last_staffed < SECONDS_WITHOUT_WORKERS:
            with suppress(TimeoutError):
                future = next(as_completed(pending, loop=self._client.loop, timeout=1))
                pending.remove(future)
                return list(future.result())
            if self._client.nthreads():
                last_staffed = time.monotonic()
        raise EnsembleError(f"the cluster at {self.address} has lost all its workers. {RESUME}")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes which modules a worker must import to unpickle."""

    def __init__(self, stream: BytesIO) -> None:
        super().__init__(stream)
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            self.modules |= {name} & sys.modules.keys()
        return super().reducer_override(value)


def _sending_large_tasks() -> Any:
    """Dask would advise scattering a fit's rows. But then a worker that died would take them with it."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})


def _require_same(address: str, theirs: Mapping[str, str], ours: Mapping[str, str]) -> None:
    for name, version in ours.items():
        if theirs.get(name) != version:
            found = f"another version of {name}, {theirs[name]}" if name in theirs else f"no {name}"
            raise EnsembleError(
                f"Dask at {address} has {found}. Install {version} there, as here, and restart it."
            )


def _run_in_worker(code: Code, pickled_batch: bytes) -> Results:
    from dask.sizeof import sizeof

    # Dask sizes each message by sampling its lists with the global `random`, which a fit may have seeded.
    sizeof.register((list, tuple, set, frozenset), _size_without_sampling)
    with ONE_AT_A_TIME, one_thread():
        code.install()
        return run_batch(cloudpickle.loads(pickled_batch))


def _size_without_sampling(items: Collection[Any]) -> int:
    from dask.sizeof import sizeof

    sizes = [sizeof(item) for item in islice(items, 10)]
    return sys.getsizeof(items) + int(sum(sizes) * len(items) / max(len(sizes), 1))


async def _knock(address: str) -> None:
    from distributed.comm import connect
    from distributed.security import Security

    credentials = Security().get_connection_args("client")
    (await asyncio.wait_for(connect(address, **credentials), SECONDS_TO_ANSWER)).abort()
