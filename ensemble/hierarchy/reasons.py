"""Why the built-in supervisors decide as they do: a code with figures, and the words for each code."""

from typing import Any, Self

EXPECTED = "a Sharpe ratio of {edge:+.2f} is expected from {source}"
TOO_COSTLY = "too costly: costs take {cost:.2f} of the Sharpe ratio of {gross:+.2f} expected from {source}"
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
    """A reason that reads as a sentence, and keeps its `code` and `figures` so that no code need read it.

    >>> reason = Reason.of("ranked", rank=2, candidates=9)
    >>> reason, reason.code
    ('number 2 of 9 valid candidates', 'ranked')
    """

    code: str
    figures: dict[str, Any]

    @classmethod
    def of(cls, code: str, **figures: Any) -> Self:
        """The reason with this code of `WORDS`, and the figures that its sentence needs."""
        reason = cls(WORDS[code].format_map(figures))
        reason.code, reason.figures = code, figures
        return reason
