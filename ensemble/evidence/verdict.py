"""Skill or luck, in one sentence."""

from collections.abc import Sequence

from ensemble.core.text import counted
from ensemble.evidence.doubts import Doubt
from ensemble.evidence.holdout import Revealed
from ensemble.evidence.luck import Luck
from ensemble.evidence.trials import Permutation, Tries

SIGNIFICANT = 0.05
SKILL, SUSPECT = "Probably skill", "Not to be trusted"


def is_skill(
    p_value: float,
    deflated: float | None,
    permutation: Permutation | None,
    doubts: Sequence[Doubt] = (),
    revealed: Revealed | None = None,
) -> bool:
    """Every test that was made must agree, and no doubt may stand."""
    return (
        p_value < SIGNIFICANT
        and (deflated is None or deflated >= 1 - SIGNIFICANT)
        and (permutation is None or permutation.p_value <= SIGNIFICANT)
        and (revealed is None or revealed.holds_up)
        and not doubts
    )


def verdict(
    luck: Luck,
    tries: Tries | None,
    permutation: Permutation | None,
    doubts: Sequence[Doubt] = (),
    revealed: Revealed | None = None,
    is_tilt: bool = False,
) -> str:
    """One sentence that opens with the judgement, and gives each test that was made.

    With `is_tilt`, what was judged is the departure from a base allocation.
    """
    if not luck.shifts and not luck.sharpe:
        idle = "never tilted its base" if is_tilt else "stayed flat"
        return f"No evidence either way: the study {idle}, or has too few bars to test against luck."
    clauses = [*map(str, doubts), _against_chance(luck, is_tilt)]
    if tries:
        clauses.append(_deflated(tries))
    if permutation:
        clauses.append(permuted(permutation))
    if revealed:
        clauses.append(_held_out(revealed, tries))
    deflated = tries.deflated.probability if tries else None
    if doubts:
        opening = SUSPECT
    elif is_skill(luck.p_value, deflated, permutation, revealed=revealed):
        opening = SKILL
    else:
        opening = "Could be luck" if luck.profitable else "No better than luck"
    return f"{opening}: {'; '.join(clauses)}."


def permuted(test: Permutation) -> str:
    """The permutation test, as a clause."""
    too_few = ", too few to show skill" if 1 / (1 + test.runs) > SIGNIFICANT else ""
    return f"{test.as_good:,} of {test.runs:,} permuted markets did as well ({show_p(test.p_value)}{too_few})"


def show_p(p_value: float) -> str:
    """A p-value with the digits that matter.

    >>> show_p(0.0002), show_p(0.0412), show_p(0.5)
    ('p < 0.001', 'p = 0.041', 'p = 0.50')
    """
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"


def show_deflated(probability: float) -> str:
    """Rounded down, so that a figure that falls short never reads as 0.95."""
    return f"{int(probability * 100) / 100:.2f}"


def _against_chance(luck: Luck, is_tilt: bool) -> str:
    if not luck.profitable:
        loss = "its tilt added nothing to the base" if is_tilt else "it made no money"
        return f"{loss} after costs ({show_p(luck.p_value)})"
    beats = "beats" if luck.p_value < SIGNIFICANT else "does not clearly beat"
    claim = (
        f"its tilt from the base {beats} random tilts" if is_tilt else f"its timing {beats} random positions"
    )
    return f"{claim} ({show_p(luck.p_value)})"


def show_tries(count: int, independent: float | None = None) -> str:
    """A count of tries, and what they are worth if that is clearly less.

    >>> show_tries(1), show_tries(12, 3.14), show_tries(2, 2.0)
    ('1 try', '12 tries (worth 3.1 independent ones)', '2 tries')
    """
    tries = f"{count:,} {'try' if count == 1 else 'tries'}"
    if independent is not None and independent > count + 0.05:
        return f"{tries} here and more in other folders"
    if independent is None or independent > 0.95 * count:
        return tries
    return f"{tries} (worth {independent:,.1f} independent ones)"


def _deflated(tries: Tries) -> str:
    allowance = "with only 1 try so far"
    if tries.count > 1:
        allowance = f"allowing for {show_tries(tries.count, tries.deflated.independent)}"
    probability = show_deflated(tries.deflated.probability)
    return f"{allowance}, the deflated Sharpe ratio is {probability} (skill needs {1 - SIGNIFICANT})"


def _held_out(revealed: Revealed, tries: Tries | None) -> str:
    times = f", revealed {counted(tries.reveals, 'time')}," if tries else ""
    return (
        f"in the holdout{times} its Sharpe ratio is {revealed.holdout.sharpe:z.2f} "
        f"({show_p(revealed.holdout.p_value)}) against {revealed.development.sharpe:z.2f} in development"
    )
