"""Running tasks in threads, where their rows would take longer to send to another process than to fit."""

from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from ensemble.runtime.plugins import Code
from ensemble.runtime.tasks import Chore, Task
from ensemble.runtime.workers import Workers

MOST_THREADS = 4
"""One thread gathers every task's rows, and cannot keep more than these busy. Each adds a task's memory."""


class Threads(Workers):
    """For tasks that touch no global state, and spend their time in array code, which lets others run.

    >>> with Threads(2, Code()) as threads:
    ...     dict(threads.results([Task("cube", pow, (2, 3))], chore=lambda: False))
    {'cube': 8}
    """

    def __init__(self, jobs: int | None, code: Code, batch: int = 1) -> None:
        from joblib import cpu_count

        super().__init__(jobs, code, batch=batch)
        self.threads = min(jobs or cpu_count(), MOST_THREADS)

    def results(self, tasks: Iterable[Task], chore: Chore) -> Iterator[tuple[Hashable, Any]]:
        """Each task's name and result, in the order they finish. Up to `batch` are drawn for each thread."""
        running: dict[Future[Any], Hashable] = {}

        def next_finished() -> Iterator[tuple[Hashable, Any]]:
            while not any(future.done() for future in running) and chore():
                pass
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

        with ThreadPoolExecutor(self.threads) as pool:
            for task in tasks:
                running[pool.submit(task.function, *task.arguments)] = task.name
                del task  # Its rows can then go as soon as it is done.
                if len(running) == self.threads * self.batch:
                    yield from next_finished()
            while running:
                yield from next_finished()
