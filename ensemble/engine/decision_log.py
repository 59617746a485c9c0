"""Asking a supervisor, and keeping the minutes of what was decided."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.past import Past
from ensemble.core.seeds import seeded
from ensemble.core.window import Window
from ensemble.engine.history import History
from ensemble.hierarchy.supervisor import SIGNS, Decision, Panel

NUMBERS = (float, int, np.number)


class Decisions(NamedTuple):
    """One supervisor's decisions in one window, as a column for each field."""

    level: str
    owner: str
    columns: Sequence[Sequence[Any]]
    is_note: bool = False
    """Whether it is the engine's own remark, which no supervisor is reminded of."""

    @classmethod
    def of(cls, level: str, owner: str, decisions: Iterable[Decision], is_note: bool = False) -> "Decisions":
        return cls(level, owner, list(zip(*decisions, strict=True)) or [()] * len(Decision._fields), is_note)

    def decisions(self) -> dict[str, Decision]:
        return dict(zip(self.columns[0], map(Decision, *self.columns), strict=True))


class DecisionLog:
    def __init__(self, history: History) -> None:
        self.history = history
        self.sittings: list[list[Decisions]] = [[] for _ in history.windows]
        self._latest: dict[tuple[str, str], Decisions] = {}

    def consult(
        self, level: str, window: Window, past: Past, panel: Panel, failures: Mapping[str, str]
    ) -> dict[str, Decision]:
        """The supervisor's decisions on those that did not fail. Each of them is recorded."""
        latest = self._latest.get((level, panel.owner))
        panel = replace(
            panel,
            names=[name for name in panel.names if name not in failures] if failures else panel.names,
            previous=latest.decisions() if latest else {},
        )
        past = replace(past, seed=self.history.seed(f"{level} supervisor {panel.owner}", window))
        with blame(f"the {level} supervisor, window {window.number}"), seeded(past.seed):
            supervisor = self.history.plan.supervisors[level]
            decisions = _checked(supervisor.judge(past, panel) if panel.names else [], panel)
        decisions |= {name: Decision(name, "failed", why, weight=0.0) for name, why in failures.items()}
        self.enter(window, Decisions.of(level, panel.owner, decisions.values()))
        return decisions

    def note(self, window: Window, decision: Decision) -> None:
        """A remark on a collaboration."""
        self.enter(window, Decisions.of("collaboration", "", [decision], is_note=True))

    def enter(self, window: Window, sitting: Decisions) -> None:
        self.sittings[window.number].append(sitting)
        if not sitting.is_note:
            self._latest[sitting.level, sitting.owner] = sitting

    def table(self) -> pd.DataFrame:
        sittings = list(chain.from_iterable(self.sittings))
        sizes = [len(sitting.columns[0]) for sitting in sittings]
        windows = np.repeat([number for number, held in enumerate(self.sittings) for _ in held], sizes)
        status, reason, score, weight = (
            list(chain.from_iterable(sitting.columns[field] for sitting in sittings)) for field in range(1, 5)
        )
        table = pd.DataFrame(
            {
                "window": windows,
                "start": self.history.markets.index[[w.start for w in self.history.windows]][windows],
                "supervisor": pd.Index([sitting.level for sitting in sittings]).repeat(sizes),
                "name": [f"{s.owner}/{name}" if s.owner else name for s in sittings for name in s.columns[0]],
                "status": status,
                "score": np.array(score, dtype=float),
                "weight": np.array(weight, dtype=float),
                "reason": reason,
            }
        )
        table.loc[table["status"].isin(["benched", "failed"]), "weight"] = 0.0
        return table


def _checked(decisions: Iterable[Decision], panel: Panel) -> dict[str, Decision]:
    names, checked = set(panel.names), {}
    for decision in decisions:
        if not isinstance(decision, Decision):
            raise EnsembleError(f"judge must return a list of Decision, not of {type(decision).__name__}.")
        if decision.status not in SIGNS:
            raise EnsembleError(f"unknown status '{decision.status}'. {suggest(decision.status, SIGNS)}")
        if decision.name not in names and (decision.sign or decision.name not in panel.previous):
            raise EnsembleError(f"'{decision.name}' is not on the panel. {suggest(decision.name, names)}")
        if not (isinstance(decision.reason, str) and isinstance(decision.score + decision.weight, NUMBERS)):
            raise EnsembleError("a Decision is (name, status, reason in words, score, weight).")
        checked[decision.name] = decision
    return checked
