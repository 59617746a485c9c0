"""Where a study's work is done, and the runner that takes each task from the cache or has it done."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble.core.errors import EnsembleError
from ensemble.runtime.cache import Cache
from ensemble.runtime.plugins import Code
from ensemble.runtime.tasks import Task
from ensemble.runtime.threads import Threads
from ensemble.runtime.workers import Workers

if TYPE_CHECKING:
    from ensemble.runtime.cluster import Cluster

Fits = dict[Hashable, Any]
"""Each finished task's result, by the task's name."""
Progress = Callable[[int, int], None]
"""Is told how many steps are done, and about how many there are."""


@dataclass
class Runner:
    """Runs tasks, and counts them. `Runner()` works in this process, with no cache.

    >>> Runner().run(Task(f"{n} squared", pow, (n, 2)) for n in (3, 4))
    {'3 squared': 9, '4 squared': 16}
    """

    workers: "Workers | Cluster" = field(default_factory=Workers)
    cache: Cache | None = None
    progress: Callable[[int], None] = lambda finished: None
    finished: int = 0
    _keys: dict[Hashable, bytes | None] = field(default_factory=dict)
    """Each task's key in the cache, by its name."""

    def run(self, tasks: Iterable[Task], chore: Callable[[Fits], bool] = lambda done: False) -> Fits:
        """The results of all these tasks, which are drawn in this thread, and only as there is room for them.

        `chore` does one piece of the work that follows from the results so far, and says whether there was
        any. It is called whenever this process has time, and at the end until there is none.
        """
        done: Fits = {}
        missing = (task for task in tasks if not self._is_cached(done, task))
        for name, result in self.workers.results(missing, partial(chore, done)):
            done[name] = result
            if self.cache and (key := self._keys.pop(name, None)):
                self.cache.put(key, result)
            self._advance(1)
        while chore(done):
            pass
        return done

    def skip(self, tasks: int) -> None:
        """Count as done some tasks that will not be handed in, as the caller already has their results."""
        self.workers.cached += tasks
        self._advance(tasks)

    def _is_cached(self, done: Fits, task: Task) -> bool:
        key = self._keys[task.name] = self.cache.key(task) if self.cache else None
        if not self.cache or not key or (result := self.cache.get(key)) is None:
            return False
        done[task.name] = result
        self.skip(1)
        return True

    def _advance(self, steps: int) -> None:
        self.finished += steps
        self.progress(self.finished)


@dataclass(frozen=True)
class Runtime:
    """Where work is done and who is told of it. None of this changes a result."""

    jobs: int | None = None
    """How many processes or threads may work; by default one for each core."""
    cluster: str | None = None
    """The address of a Dask scheduler, to use in place of this machine's cores."""
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise EnsembleError(f"jobs is {self.jobs}, but must be 1 or more. Leave it out to use all cores.")

    @contextmanager
    def open(
        self, code: Code, total: int, cache: Path | None = None, batch: int = 4, in_threads: bool = False
    ) -> Iterator[Runner]:
        """A runner for about `total` tasks that may need the user's `code`.

        Results are kept in the file `cache`, whose folder the caller has locked. Tasks travel `batch` at a
        time: 1 suits those that take a second or more. Tasks that are safe `in_threads` need not travel.
        """
        workers: Workers | Cluster = Workers(self.jobs, code, total, batch)
        if self.cluster:
            from ensemble.runtime import cluster

            workers = cluster.Cluster(self.cluster, code, batch)
        elif in_threads and self.jobs != 1:
            workers = Threads(self.jobs, code, batch)
        with workers, Cache(cache, code) if cache else nullcontext() as opened:
            yield Runner(workers, opened, lambda finished: self.tell(finished, total))

    def tell(self, done: int, total: int) -> None:
        """Report progress, if anybody listens."""
        if self.progress:
            self.progress(done, total)
