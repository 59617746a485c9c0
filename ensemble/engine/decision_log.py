"""Asking a supervisor, and keeping the log of what was decided."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.past import Past
from ensemble.core.seeds import derive_seed, seeded_for
from ensemble.engine.history import History
from ensemble.engine.plan import Plan
from ensemble.hierarchy.reasons import Reason
from ensemble.hierarchy.supervisor import SIGNS, Decision, Panel

NUMBERS = (float, int, np.number)
COLUMNS = (*Decision._fields, "code")
EXPORTED = ("window", "start", "supervisor", "name", "status", "score", "weight", "reason")
"""The columns of decisions.csv, after the market."""


class Decisions(NamedTuple):
    """One supervisor's decisions in one window, as plain data with a column for each of `COLUMNS`."""

    level: str
    owner: str
    columns: Sequence[Sequence[Any]]
    is_note: bool = False
    """Whether it is the engine's own remark, which no supervisor is reminded of."""

    @classmethod
    def of(cls, level: str, owner: str, decisions: Iterable[Decision], is_note: bool = False) -> "Decisions":
        """These decisions, column by column."""
        names, statuses, reasons, scores, weights = list(zip(*decisions, strict=True)) or [()] * 5
        sentences = list(map(str.__str__, reasons))  # Plain text, which the cache can hold.
        codes = [getattr(reason, "code", "") for reason in reasons]
        columns: list[Any] = [
            names,
            statuses,
            sentences,
            np.array(scores, float),
            np.array(weights, float),
            codes,
        ]
        return cls(level, owner, columns, is_note)

    def signs(self) -> dict[str, int]:
        """For each name, 1 if it is used, -1 if inverted and 0 if left out."""
        names, statuses, *_ = self.columns
        return {name: SIGNS[status] for name, status in zip(names, statuses, strict=True)}

    def by_name(self) -> dict[str, Decision]:
        """The decisions, by the name that each is about."""
        names, statuses, reasons, scores, weights, _ = self.columns
        scores, weights = np.asarray(scores).tolist(), np.asarray(weights).tolist()
        decisions = map(Decision, names, statuses, reasons, scores, weights)
        return dict(zip(names, decisions, strict=True))


class DecisionLog:
    """Every decision for one market, or for the pool, by window."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.windows: dict[int, list[Decisions]] = defaultdict(list)
        self._latest: dict[tuple[str, str], Decisions] = {}

    def consult(
        self, level: str, past: Past, panel: Panel, failures: Mapping[str, str]
    ) -> dict[str, Decision]:
        """The supervisor's decisions on those that did not fail. Each of them is recorded."""
        latest, number = self._latest.get((level, panel.owner)), past.window
        names = [name for name in panel.names if name not in failures] if failures else panel.names
        panel = replace(panel, names=names, previous=latest.by_name() if latest else {})
        past = replace(past, seed=derive_seed(self.plan.seed, f"{level} supervisor {panel.owner}", number))
        supervisor = self.plan.supervisors[level]
        with blame(f"the {level} supervisor, window {number}"), seeded_for(supervisor, past.seed):
            decisions = _checked(supervisor.judge(past, panel) if names else [], panel)
        decisions |= {name: failed(name, failure) for name, failure in failures.items()}
        self.enter(number, Decisions.of(level, panel.owner, decisions.values()))
        return decisions

    def note(self, number: int, decision: Decision, level: str = "collaboration") -> None:
        """Record a remark of the engine's."""
        self.enter(number, Decisions.of(level, "", [decision], is_note=True))

    def enter(self, number: int, decisions: Decisions) -> None:
        """Record decisions that were already made."""
        self.windows[number].append(decisions)
        if not decisions.is_note:
            self._latest[decisions.level, decisions.owner] = decisions

    def find(self, number: int, level: str, owner: str = "") -> Decisions | None:
        """What a supervisor decided in a window."""
        entries = (entry for entry in self.windows.get(number, ()) if not entry.is_note)
        return next((entry for entry in entries if (entry.level, entry.owner) == (level, owner)), None)

    def table(self, history: History) -> pd.DataFrame:
        """A row for each decision in the windows in which the market has bars."""
        windows, entries = [], []
        for number, window in history.windows.items():
            entries += self.windows[number]
            windows += [window] * len(self.windows[number])
        sizes = [len(entry.columns[0]) for entry in entries]

        table = pd.DataFrame(
            {
                "window": pd.Index([window.number for window in windows], dtype=int).repeat(sizes),
                "start": history.markets.index[[window.start for window in windows]].repeat(sizes),
                "supervisor": pd.Index([entry.level for entry in entries], dtype=str).repeat(sizes),
                "owner": pd.Index([entry.owner for entry in entries], dtype=str).repeat(sizes),
            }
        )
        for place, column in enumerate(COLUMNS):
            values = list(chain.from_iterable(entry.columns[place] for entry in entries))
            table[column] = pd.Index(values, dtype=float if column in ("score", "weight") else str)
        table["part"] = table["name"]
        table["name"] = table["name"].mask(table["owner"] != "", table["owner"] + "/" + table["name"])
        table.loc[table["status"].isin(["benched", "failed"]), "weight"] = 0.0
        return table[[*EXPORTED, "owner", "part", "code"]]


def failed(name: str, failure: str) -> Decision:
    """The record of a fit that failed."""
    return Decision(name, "failed", Reason.of("failed", failure=failure), weight=0.0)


def _checked(decisions: Iterable[Decision], panel: Panel) -> dict[str, Decision]:
    """What a supervisor returned, by name, or an error that says what is wrong with it."""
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
