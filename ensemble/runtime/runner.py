"""Independent fits, and the runner that takes each from the cache or has it done."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ensemble.hierarchy.block import Fit
from ensemble.runtime.cache import Cache
from ensemble.runtime.workers import Task, Workers

Fits = dict[Hashable, Fit]


@dataclass
class Runner:
    workers: Workers = field(default_factory=Workers)
    cache: Cache | None = None
    progress: Callable[[int], None] = lambda finished: None
    finished: int = 0
    keys: dict[Hashable, bytes | None] = field(default_factory=dict)
    """The key in the cache of the latest task of each name."""

    def run(self, tasks: Iterable[Task]) -> Fits:
        done: Fits = {}
        for _ in self.fill(done, tasks):
            pass
        return done

    def fill(self, done: Fits, tasks: Iterable[Task]) -> Iterator[None]:
        """Put each task's fit in `done`, pausing whenever there are more for the caller to use."""
        for name, fit in self.workers.results(task for task in tasks if not self._is_cached(done, task)):
            done[name] = fit
            if self.cache and (key := self.keys[name]):
                self.cache.put(key, vars(fit))
            self._advance(1)
            yield
        yield

    def recall(self, done: Fits, keys: Mapping[Hashable, bytes]) -> bool:
        """Put all these fits in `done`, or none if the cache lacks one."""
        found = {name: fit for name, key in keys.items() if self.cache and (fit := self.cache.get(key))}
        if len(found) < len(keys):
            return False
        done |= {name: Fit(**fit) for name, fit in found.items()}
        self.workers.spared += len(found)
        self._advance(len(found))
        return True

    def _is_cached(self, done: Fits, task: Task) -> bool:
        key = self.keys[task.name] = self.cache.key(task) if self.cache else None
        return key is not None and self.recall(done, {task.name: key})

    def _advance(self, steps: int) -> None:
        self.finished += steps
        self.progress(self.finished)
