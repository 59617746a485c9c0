"""Sending tasks to a Dask scheduler."""

import asyncio
import random
import sys
import time
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any, Self

import cloudpickle

from ensemble.core.errors import EnsembleError, is_library
from ensemble.runtime.plugins import Code
from ensemble.runtime.versions import source_digest
from ensemble.runtime.workers import (
    ONE_AT_A_TIME,
    QUEUED_PER_WORKER,
    Results,
    Task,
    Workers,
    collect,
    one_thread,
    packed,
    run_parcel,
)

SECONDS_TO_ANSWER = 5
SECONDS_WITHOUT_WORKERS = 30
"""Time for Dask to restart workers that have all died."""
RESUME = "Mend the cluster and run again: finished fits are in the cache."


class Cluster(Workers):
    """Workers need this package, but neither the user's files nor a shared disk."""

    def __init__(self, address: str, code: Code, batch: int = 4) -> None:
        super().__init__(code=code, batch=batch)
        self.address = address

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            self._connect()
            opened.callback(self._client.close)
            self._check_workers()
            opened.enter_context(_users_modules_by_value(self.code))
            self._exit = opened.pop_all()
        self._pool = self._client.get_executor(pure=False)
        return super().__enter__()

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

    def _check_workers(self) -> None:
        def installed() -> str | None:  # Nested, so that it travels whole to a worker that lacks the package.
            try:
                from ensemble.runtime import versions
            except ImportError:
                return None
            return versions.source_digest()

        digests = self._client.run(installed)
        if not digests:
            raise EnsembleError(
                f"the scheduler has no workers. Start some with `dask worker {self.address}`."
            )
        for worker, digest in digests.items():
            if digest != source_digest():
                raise EnsembleError(
                    f"the worker at {worker} has {'another version of' if digest else 'no'} expert-ensemble. "
                    "Install the same version as here, and restart the worker."
                )
        self._size = len(digests)

    def _hand_out(self, batch: list[Task], pending: set[Future[Results]]) -> Results:
        if not (parcel := packed(batch)):
            raise EnsembleError(
                "a class from your script uses something that cannot be sent to a cluster, such as an open "
                "file or connection. Open it inside the method, or move the class to a plug-in."
            )
        finished = self._next_finished(pending) if len(pending) >= self._size * QUEUED_PER_WORKER else []
        pending.add(self._submit(parcel))
        return finished

    def _submit(self, parcel: bytes) -> Future[Results]:
        assert self._pool
        return self._pool.submit(_run_undisturbed, self.code, parcel)

    def _next_finished(self, pending: set[Future[Results]]) -> Results:
        """Dask would wait for ever for workers to come back."""
        staffed = time.monotonic()
        while not (finished := collect(pending, timeout=1)):
            if self._client.nthreads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > SECONDS_WITHOUT_WORKERS:
                raise EnsembleError(f"the cluster at {self.address} has lost all its workers. {RESUME}")
        return finished

    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Hashable, Any]]:
        from distributed import KilledWorker

        try:
            yield from super().results(tasks)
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


def _run_undisturbed(code: Code, parcel: bytes) -> Results:
    """Dask draws on the global `random` from other threads, which would derail a plug-in that seeds it."""
    for name in list(sys.modules):
        if name.startswith(("dask.", "distributed.", "tornado.")):
            _give_own_random(name)
    with ONE_AT_A_TIME, one_thread():
        return run_parcel(code, parcel)


@cache
def _give_own_random(module: str) -> None:
    names = vars(sys.modules[module])
    for name, value in list(names.items()):
        if value is random:
            names[name] = _second_random()
        elif name in random.__all__ and value is getattr(random, name):
            names[name] = getattr(_second_random(), name)


@cache
def _second_random() -> ModuleType:
    spec = find_spec("random")
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


async def _knock(address: str) -> None:
    from distributed.comm import connect
    from distributed.security import Security

    credentials = Security().get_connection_args("client")
    (await asyncio.wait_for(connect(address, **credentials), SECONDS_TO_ANSWER)).abort()


@contextmanager
def _users_modules_by_value(code: Code) -> Iterator[None]:
    """A class that a script imported from a file of the user's travels whole, since workers lack the file."""
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    own = [
        sys.modules[name]
        for name, file in files.items()
        if isinstance(file, str)
        and not is_library(file)
        and name not in code.files
        and sys.modules[name].__name__ == name
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def workers_for(jobs: int | None, cluster: str | None, code: Code, expected: int, batch: int = 4) -> Workers:
    return Cluster(cluster, code, batch) if cluster else Workers(jobs, code, expected, batch)
