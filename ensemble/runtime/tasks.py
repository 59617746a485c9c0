"""Independent pieces of work, and the large arrays that many of them read."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Results = list[tuple[Hashable, Any]]
Chore = Callable[[], bool]
"""Does one piece of the caller's own work while others fit, and says whether there was any to do."""

# A plug-in may seed the global `random`, and Dask's workers have threads.
ONE_AT_A_TIME = threading.RLock()


class Task(NamedTuple):
    """A call whose result depends on its arguments alone, so that it can run anywhere and be cached.

    The result must be plain data: numbers, text, bytes, arrays and `Fit`s, in any lists, tuples and
    dictionaries.
    """

    name: Hashable
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class SharedArrays:
    """Named arrays that are sent to each worker once, however many tasks read them. Do not change them."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        # One layout everywhere, because the order of a sum depends on it.
        self.arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        self.token = uuid4().hex

    def __getstate__(self) -> dict[str, str]:
        """A task travels with the token alone."""
        return {"token": self.token}


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A task's argument that reaches its function as `{name: array[selection]}`, read-only.

    It must be one of the task's own arguments, and not inside another.

    >>> panel = SharedArrays({"x": np.arange(5)})
    >>> task = Task("total", lambda rows: int(rows["x"].sum()), (Excerpt(panel, np.s_[:3]),))
    >>> run_batch([task], arrays_of([task]))
    [('total', 3)]
    """

    shared: SharedArrays
    selection: Any
    """A NumPy index, such as a slice of rows."""

    def read(self, arrays: Arrays) -> Arrays:
        """The selection from this process's copy of the shared arrays."""
        selected = {name: np.asarray(array)[self.selection] for name, array in arrays.items()}
        for array in selected.values():
            array.flags.writeable = False
        return selected


def arrays_of(batch: Iterable[Task]) -> dict[str, Arrays]:
    """The shared arrays that these tasks read, by token."""
    arrays = {}
    for task in batch:
        for argument in task.arguments:
            if isinstance(argument, Excerpt):
                arrays[argument.shared.token] = argument.shared.arrays
    return arrays


def in_batches(tasks: Iterable[Task], size: int) -> Iterator[list[Task]]:
    """The tasks, `size` at a time. Each is drawn only when its batch is asked for."""
    remaining = iter(tasks)
    while batch := list(islice(remaining, size)):
        yield batch


def run_batch(batch: Iterable[Task], shared: Mapping[str, Arrays]) -> Results:
    """Run the tasks in this process, given the shared arrays by token."""

    def resolved(argument: Any) -> Any:
        return argument.read(shared[argument.shared.token]) if isinstance(argument, Excerpt) else argument

    with ONE_AT_A_TIME:
        return [(task.name, task.function(*map(resolved, task.arguments))) for task in batch]
