"""Independent pieces of work."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

Results = list[tuple[Hashable, Any]]
Chore = Callable[[], bool]
"""Does one piece of the caller's own work while others fit, and says whether there was any to do."""

# A plug-in may seed the global `random`, and Dask's workers have threads.
ONE_AT_A_TIME = threading.RLock()


class Task(NamedTuple):
    """A call whose result depends on its arguments alone, so that it can run anywhere and be cached.

    The result must be plain data: numbers, text, bytes, arrays and what is marked `plain`, such as a
    `Fit`, in any lists, tuples and dictionaries.
    """

    name: Hashable
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def in_batches(tasks: Iterable[Task], size: int) -> Iterator[list[Task]]:
    """The tasks, `size` at a time. Each is drawn only when its batch is asked for."""
    remaining = iter(tasks)
    while batch := list(islice(remaining, size)):
        yield batch


def run_batch(batch: Iterable[Task]) -> Results:
    """Run the tasks in this process."""
    with ONE_AT_A_TIME:
        return [(task.name, task.function(*task.arguments)) for task in batch]
