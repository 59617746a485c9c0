"""What supervisors decide, and their reasons."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from math import nan
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ensemble.core.arrays import Floats, Ints, end_to_end_spans

Status = Literal["used", "inverted", "benched", "failed"]
SIGNS: dict[Status, int] = {"used": 1, "inverted": -1, "benched": 0, "failed": 0}
STATUSES = tuple(SIGNS)
USED, INVERTED, BENCHED, FAILED = range(len(STATUSES))
"""Each status's place in `STATUSES`."""
UNJUDGED = -1
SIGN_OF_STATUS = np.array(list(SIGNS.values()))

EXPECTED = "a Sharpe ratio of {ratio:+.2f} is expected from {source}"
TOO_COSTLY = "too costly: costs take {cost:.2f} of the Sharpe ratio of {ratio:+.2f} expected from {source}"
WORDS = {
    "switched_off": "this supervisor is switched off",
    "failed": "{failure}",
    # The component supervisor
    "pinned": "pinned, so it is exempt",
    "untried": "no out-of-sample record yet, so it gets an equal say",
    "silent": "it has had no opinion, or only one, on nearly all past bars",
    "context": "context for other components, not a call of its own",
    "passes": f"it passes: {EXPECTED}",
    "passes_in_reverse": f"it passes in reverse: {EXPECTED}",
    "too_little_edge": f"too little edge: {EXPECTED}",
    "loses": f"it loses: {EXPECTED}",
    "too_costly": TOO_COSTLY,
    # The knowledge supervisor
    "pinned_input": "pinned",
    "best_two": "one of the best two of {candidates} valid candidates",
    "context_input": "context for the other inputs",
    "ranked": "number {rank} of {candidates} valid candidates",
    "duplicate": "nearly a copy of {original}",
    "context_alone": "context, with no valid call to go with it",
    "displaced": "displaced by stronger components",
    "no_longer_valid": "no longer valid",
    "runner_up": "the best of those too weak for a place",
    "pooled_verdict": "valid in {valid} of the {markets} markets that have it",
    # The collaboration supervisor, and the votes
    "untried_block": "no out-of-sample record yet, so it gets an equal vote",
    "kept": f"kept: {EXPECTED}",
    "readmitted": f"readmitted: {EXPECTED}",
    "poor_record": f"a poor record: {EXPECTED}",
    "equal_vote": "an equal vote, as no block has a record yet",
    "short_record": "an equal vote, until its record of {bars} bars reaches {needed}",
}


class Reason(str):
    """A reason that reads as a sentence, and keeps its `code` so that no code need read it.

    >>> reason = Reason.of("ranked", rank=2, candidates=9)
    >>> reason, reason.code
    ('number 2 of 9 valid candidates', 'ranked')
    """

    code: str

    @classmethod
    def of(cls, code: str, **figures: Any) -> Self:
        """The reason with this code of `WORDS`, and the figures that its sentence needs."""
        return cls.worded(code, WORDS[code].format_map(figures))

    @classmethod
    def worded(cls, code: str, sentence: str) -> Self:
        """The reason with this code and this very sentence."""
        reason = cls(sentence)
        reason.code = code
        return reason


def code_of(reason: str) -> str:
    """Blank for a reason in a user's own words."""
    return reason.code if isinstance(reason, Reason) else ""


class Decision(NamedTuple):
    """One verdict on one component or block, for one window. It becomes a row of decisions.csv.

    The `status` is "used", "inverted" (its opposite is used) or "benched". The `reason` is any sentence.
    A component's `weight` ranks it for a place in a block.

    >>> Decision("gold", "inverted", "reliably wrong", score=-0.6).sign
    -1
    """

    name: str
    status: Status
    reason: str
    score: float = nan
    """The evidence. Higher is better."""
    weight: float = 1.0

    @property
    def sign(self) -> int:
        """1 if used, -1 if inverted, 0 if left out."""
        return SIGNS[self.status]


@dataclass(frozen=True, eq=False)
class Decisions(Mapping[str, Decision]):
    """Many decisions, kept by column. They read as a mapping from each name to its `Decision`.

    >>> decisions = Decisions.of([Decision("gold", "inverted", "wrong"), Decision("oil", "benched", "weak")])
    >>> decisions["oil"].reason, decisions.signs
    ('weak', {'gold': -1, 'oil': 0})
    """

    names: Sequence[str]
    statuses: Ints
    """Places in `STATUSES`."""
    reasons: Sequence[str]
    scores: Floats
    weights: Floats

    @classmethod
    def of(cls, decisions: Iterable[Decision]) -> Self:
        """These decisions, column by column."""
        names, statuses, reasons, scores, weights = list(zip(*decisions, strict=True)) or [()] * 5
        places = np.array(list(map(STATUSES.index, statuses)), np.int8)
        return cls(list(names), places, reasons, np.array(scores, float), np.array(weights, float))

    @classmethod
    def joined(cls, many: Iterable["Decisions"]) -> Self:
        """All of these, end to end. A name may then repeat."""
        many = list(many) or [cls.of([])]
        return cls(
            names=list(chain.from_iterable(one.names for one in many)),
            statuses=np.concatenate([one.statuses for one in many]),
            reasons=list(chain.from_iterable(one.reasons for one in many)),
            scores=np.concatenate([one.scores for one in many]),
            weights=np.concatenate([one.weights for one in many]),
        )

    def split(self, counts: Iterable[int]) -> list["Decisions"]:
        """The opposite of `joined`."""
        return [
            Decisions(
                self.names[own], self.statuses[own], self.reasons[own], self.scores[own], self.weights[own]
            )
            for own in end_to_end_spans(counts)
        ]

    @cached_property
    def signs(self) -> dict[str, int]:
        """For each name, 1 if it is used, -1 if inverted and 0 if left out."""
        return dict(zip(self.names, SIGN_OF_STATUS[self.statuses].tolist(), strict=True))

    def statuses_of(self, names: Sequence[str]) -> Ints:
        """For these names; `UNJUDGED` for one that has no decision."""
        if names == self.names:
            return self.statuses
        by_name = dict(zip(self.names, self.statuses.tolist(), strict=True))
        return np.fromiter(map(by_name.get, names, repeat(UNJUDGED)), np.int8, len(names))

    def __getitem__(self, name: str) -> Decision:
        return self._by_name[name]

    def items(self) -> ItemsView[str, Decision]:
        """As a dictionary's."""
        return self._by_name.items()

    def __contains__(self, name: object) -> bool:
        return name in self.signs

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _by_name(self) -> dict[str, Decision]:
        statuses = [STATUSES[place] for place in self.statuses.tolist()]
        decisions = map(
            Decision, self.names, statuses, self.reasons, self.scores.tolist(), self.weights.tolist()
        )
        return dict(zip(self.names, decisions, strict=True))
