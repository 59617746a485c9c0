"""Asking a supervisor, and keeping the log of what was decided."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.past import Past
from ensemble.core.seeds import derive_seed, seeded_for
from ensemble.engine.plan import Plan
from ensemble.hierarchy.supervisor import SIGNS, Candidates, Decision, Reason

NUMBERS = (float, int, np.number)


@dataclass(frozen=True, eq=False)
class Decisions:
    """One supervisor's decisions in one window."""

    level: str
    owner: str
    columns: Mapping[str, Sequence[Any]]
    """Plain data, which the cache can hold: each field of a `Decision`, and the `code` of each reason."""
    is_note: bool = False
    """Whether it is the engine's own remark, which no supervisor is reminded of."""

    @classmethod
    def of(cls, level: str, owner: str, decisions: Iterable[Decision], is_note: bool = False) -> "Decisions":
        """These decisions, column by column."""
        names, statuses, reasons, scores, weights = list(zip(*decisions, strict=True)) or [()] * 5
        columns = {
            "name": list(names),
            "status": list(statuses),
            "reason": list(map(str.__str__, reasons)),
            "score": list(map(float, scores)),
            "weight": list(map(float, weights)),
            "code": [getattr(reason, "code", "") for reason in reasons],
        }
        return cls(level, owner, columns, is_note)

    @cached_property
    def signs(self) -> dict[str, int]:
        """For each name, 1 if it is used, -1 if inverted and 0 if left out."""
        return dict(zip(self.columns["name"], map(SIGNS.__getitem__, self.columns["status"]), strict=True))

    def by_name(self) -> dict[str, Decision]:
        """The decisions, by the name that each is about."""
        decisions = map(Decision, *(self.columns[field] for field in Decision._fields))
        return dict(zip(self.columns["name"], decisions, strict=True))

    def plain(self) -> list[Any]:
        """The arguments that make it again."""
        return [self.level, self.owner, self.columns, self.is_note]


class DecisionLog:
    """Every decision for one track, or for the pool, by window."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.windows: dict[int, list[Decisions]] = defaultdict(list)
        self._latest: dict[tuple[str, str], Decisions] = {}

    def consult(
        self, level: str, past: Past, candidates: Candidates, failures: Mapping[str, str]
    ) -> dict[str, Decision]:
        """The supervisor's decisions on those that did not fail. Each of them is recorded."""
        latest, number = self._latest.get((level, candidates.owner)), past.window
        names = [name for name in candidates.names if name not in failures]
        candidates = replace(candidates, names=names, previous=latest.by_name() if latest else {})
        past = replace(
            past, seed=derive_seed(self.plan.seed, f"{level} supervisor {candidates.owner}", number)
        )
        supervisor = self.plan.supervisors[level]
        with blame(f"the {level} supervisor, window {number}"), seeded_for(supervisor, past.seed):
            decisions = _checked(supervisor.judge(past, candidates) if names else [], candidates)
        decisions |= {name: failed(name, failure) for name, failure in failures.items()}
        self.enter(number, Decisions.of(level, candidates.owner, decisions.values()))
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

    def entries(self, numbers: Iterable[int]) -> list[tuple[int, Decisions]]:
        """All that was decided in these windows, each with its window's number."""
        return [(number, entry) for number in numbers for entry in self.windows.get(number, ())]

    def table(self, starts: Mapping[int, int], dates: pd.Index) -> pd.DataFrame:
        """A row for each decision in these windows, given by number with each one's start in `dates`."""
        entries = self.entries(starts)
        counts = [len(entry.columns["name"]) for _, entry in entries]
        places = np.arange(len(entries)).repeat(counts)

        def joined(field: str) -> list[Any]:
            return list(chain.from_iterable(entry.columns[field] for _, entry in entries))

        owners = _texts([entry.owner for _, entry in entries])
        prefixes = _texts([entry.owner and f"{entry.owner}/" for _, entry in entries])
        parts = _texts(joined("name"))
        statuses = _texts(joined("status"))
        table = {
            "window": np.array([number for number, _ in entries], int)[places],
            "start": dates[np.array([starts[number] for number, _ in entries], int)[places]],
            "supervisor": _texts([entry.level for _, entry in entries]).take(places),
            "name": prefixes.take(places) + parts,
            "status": statuses,
            "score": np.array(joined("score"), float),
            "weight": np.where(statuses.isin(["benched", "failed"]), 0.0, joined("weight")),
            "reason": _texts(joined("reason")),
            "owner": owners.take(places),
            "part": parts,
            "code": _texts(joined("code")),
        }
        return pd.DataFrame(table, copy=False)


def _texts(values: list[str]) -> Any:
    """A column of text. pandas would first check each value, which takes longer than all the rest."""
    return pd.array(pa.array(values, pa.large_string()), "str")


def failed(name: str, failure: str) -> Decision:
    """The record of a fit that failed."""
    return Decision(name, "failed", Reason.of("failed", failure=failure), weight=0.0)


def _checked(decisions: Iterable[Decision], candidates: Candidates) -> dict[str, Decision]:
    """What a supervisor returned, by name, or an error that says what is wrong with it."""
    names, checked = set(candidates.names), {}
    for decision in decisions:
        if not isinstance(decision, Decision):
            raise EnsembleError(f"judge must return a list of Decision, not of {type(decision).__name__}.")
        if decision.status not in SIGNS:
            raise EnsembleError(f"unknown status '{decision.status}'. {suggest(decision.status, SIGNS)}")
        if decision.name not in names and (decision.sign or decision.name not in candidates.previous):
            raise EnsembleError(f"'{decision.name}' is no candidate. {suggest(decision.name, names)}")
        if not (isinstance(decision.reason, str) and isinstance(decision.score + decision.weight, NUMBERS)):
            raise EnsembleError("a Decision is (name, status, reason in words, score, weight).")
        checked[decision.name] = decision
    return checked
