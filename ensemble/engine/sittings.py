"""What the supervisors settled for past windows, cached so that an update need not ask them again."""

from ensemble.core.window import Window
from ensemble.engine.decision_log import DecisionLog, Decisions
from ensemble.engine.experts import Experts
from ensemble.engine.history import History
from ensemble.runtime.runner import Fits, Runner
from ensemble.runtime.workers import Task


class Sittings:
    """For each window, the decisions on components and the keys of the blocks' fits that followed."""

    def __init__(self, history: History, experts: Experts, log: DecisionLog, runner: Runner) -> None:
        self.history, self.experts, self.log, self.runner = history, experts, log, runner
        self._key = runner.cache.key(Task("", Sittings, (history.plan,))) if runner.cache else None

    def recall(self, window: Window, done: Fits) -> bool:
        """Restore the window, if the cache holds all of it. Ask for every window, in order."""
        if not (cache := self.runner.cache) or not self._key:
            return False
        # Each key covers the last one and what is new since, so it stands for the whole past.
        first = window.start if window.number else 0
        fitted = [fits[window.number] for fits in self.experts.fits.values()]
        new = (
            self.history.markets.cut(first, window.stop).only(self.history.markets.in_use()),
            self.experts.record[:, first : window.stop],
            [(fit.training, fit.failure) for fit in fitted],
        )
        self._key = cache.key(Task("", Sittings, (self._key, *new)))
        if not self._key or not (kept := cache.get(self._key)):
            return False
        keys = {(name, window.number): bytes.fromhex(key) for name, key in kept["fits"].items()}
        if not self.runner.recall(done, keys):  # type: ignore[arg-type]
            return False
        for sitting in kept["sittings"]:
            self.log.enter(window, Decisions(*sitting))
        return True

    def keep(self, window: Window) -> None:
        """Once the runner has been handed the window's tasks."""
        keys = {name: self.runner.keys[name, window.number] for name in self.history.plan.blocks}
        if self.runner.cache and self._key and all(keys.values()):
            fits = {name: key.hex() for name, key in keys.items() if key}
            sittings = [s for s in self.log.sittings[window.number] if s.level != "collaboration"]
            self.runner.cache.put(self._key, {"fits": fits, "sittings": sittings})
