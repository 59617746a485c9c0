"""Asking a supervisor, and keeping the log of what was decided."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.seeds import derive_seed, seeded_for
from ensemble.engine.plan import Plan
from ensemble.hierarchy.decisions import SIGN_OF_STATUS, SIGNS, STATUSES, Decision, Decisions, Reason, code_of
from ensemble.hierarchy.edge_supervisors import EdgeSupervisor
from ensemble.hierarchy.supervisor import Candidates, Case

NUMBERS = (float, int, np.number)
NO_DECISIONS = Decisions.of([])


class Entry(NamedTuple):
    """One supervisor's decisions in one window."""

    level: str
    owner: str
    decisions: Decisions
    is_note: bool = False
    """Whether it is the engine's own remark, which no supervisor is reminded of."""


class DecisionLog:
    """Every decision for one track, or for the pool, by window."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.windows: dict[int, list[Entry]] = defaultdict(list)
        self._latest: dict[tuple[str, str], Decisions] = {}

    def consult(self, level: str, case: Case) -> Decisions:
        """The supervisor's decisions, which are recorded."""
        return consult_together(level, [self], [case], failures=[{}])[0]

    def previous(self, level: str, owner: str) -> Decisions:
        """What a supervisor decided the last time."""
        return self._latest.get((level, owner), NO_DECISIONS)

    def note(self, number: int, decision: Decision, level: str = "collaboration") -> None:
        """Record a remark of the engine's."""
        self.enter(number, Entry(level, "", Decisions.of([decision]), is_note=True))

    def enter(self, number: int, entry: Entry) -> None:
        """Record decisions that were already made."""
        self.windows[number].append(entry)
        if not entry.is_note:
            self._latest[entry.level, entry.owner] = entry.decisions

    def find(self, number: int, level: str, owner: str = "") -> Entry | None:
        """What a supervisor decided in a window."""
        for entry in self.windows.get(number, ()):
            if entry.level == level and entry.owner == owner and not entry.is_note:
                return entry
        return None

    def entries(self, numbers: Iterable[int]) -> list[tuple[int, Entry]]:
        """All that was decided in these windows, each with its window's number."""
        return [(number, entry) for number in numbers for entry in self.windows.get(number, ())]

    def table(self, starts: Mapping[int, int], dates: pd.Index) -> pd.DataFrame:
        """A row for each decision in these windows, given by number with each one's start in `dates`."""
        entries = self.entries(starts)
        decisions = Decisions.joined(entry.decisions for _, entry in entries)
        places = np.arange(len(entries)).repeat([len(entry.decisions) for _, entry in entries])
        owners = _texts([entry.owner for _, entry in entries])
        prefixes = _texts([entry.owner and f"{entry.owner}/" for _, entry in entries])
        parts = _texts(decisions.names)
        table = {
            "window": np.array([number for number, _ in entries], int)[places],
            "start": dates[np.array([starts[number] for number, _ in entries], int)[places]],
            "supervisor": _texts([entry.level for _, entry in entries]).take(places),
            "name": prefixes.take(places) + parts,
            "status": _texts(STATUSES).take(decisions.statuses),
            "score": decisions.scores,
            "weight": np.where(SIGN_OF_STATUS[decisions.statuses] == 0, 0.0, decisions.weights),
            "reason": _texts(decisions.reasons),
            "owner": owners.take(places),
            "part": parts,
            "code": _texts(list(map(code_of, decisions.reasons))),
        }
        return pd.DataFrame(table, copy=False)


def consult_together(
    level: str, logs: Sequence[DecisionLog], cases: Sequence[Case], failures: Sequence[Mapping[str, str]]
) -> list[Decisions]:
    """For each track at one refit, the supervisor's decisions on those that did not fail. All is recorded."""
    if not cases:
        return []
    number = cases[0].window
    shown = []
    for log, case, own_failures in zip(logs, cases, failures, strict=True):
        names = [name for name in case.candidates.names if name not in own_failures]
        shown.append(case.about(names, previous=log.previous(level, case.candidates.owner)))
    with blame(f"the {level} supervisor, window {number}"):
        judged = iter(_judged(level, logs[0].plan, [case for case in shown if case.candidates.names]))

    verdicts = []
    for log, case, own_failures in zip(logs, shown, failures, strict=True):
        decisions = next(judged) if case.candidates.names else NO_DECISIONS
        if own_failures:
            failed_ones = {name: failed(name, failure) for name, failure in own_failures.items()}
            decisions = Decisions.of({**decisions, **failed_ones}.values())
        log.enter(number, Entry(level, case.candidates.owner, decisions))
        verdicts.append(decisions)
    return verdicts


def failed(name: str, failure: str) -> Decision:
    """The record of a fit that failed."""
    return Decision(name, "failed", Reason.of("failed", failure=failure), weight=0.0)


def _judged(level: str, plan: Plan, cases: Sequence[Case]) -> list[Decisions]:
    supervisor = plan.supervisors[level]
    if cases and isinstance(supervisor, EdgeSupervisor) and type(supervisor).judge is EdgeSupervisor.judge:
        return supervisor.judge_together(cases).split(len(case.candidates.names) for case in cases)
    verdicts = []
    for case in cases:
        seed = derive_seed(plan.seed, f"{level} supervisor {case.candidates.owner}", case.window)
        with seeded_for(supervisor, seed):
            verdicts.append(_checked(supervisor.judge(*case.in_full(seed)), case.candidates))
    return verdicts


def _checked(decisions: Iterable[Decision], candidates: Candidates) -> Decisions:
    """What a supervisor returned, with the last word on each name, or an error that says what is wrong."""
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
    return Decisions.of(checked.values())


def _texts(values: Sequence[str]) -> Any:
    """A column of text. pandas would first check each value, which takes longer than all the rest."""
    return pd.array(pa.array(values, pa.large_string()), "str")
