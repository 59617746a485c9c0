"""Face value, margin and the limits that bound the account, in sentences."""

from collections.abc import Iterator

from ensemble.evidence.outcome import Outcome

NOTABLE_LEVERAGE = 1.05
NOTABLE_TIME = 0.01


def leverage_lines(outcome: Outcome) -> Iterator[str]:
    """Nothing, for shares that were paid for in full and that no limit held back."""
    figures = outcome.summary["leverage"]
    matters = outcome.book.quotes.terms["is_future"].any() or outcome.book.execution.max_leverage
    if figures["peak_leverage"] > (0 if matters else NOTABLE_LEVERAGE):
        peak = f"at most {figures['peak_leverage']:,.1f}"
        if figures["estimate"]:
            peak = f"about {figures['peak_leverage']:,.1f} at most in the last year, by back-adjusted prices"
        face, leverage = figures["face_value"], figures["leverage"]
        yield f"Face value is {face:,.0f}, or {leverage:,.1f} times equity ({peak})."
    if figures["peak_margin_share"]:
        yield (
            f"Margin is {figures['margin']:,.0f}, or {figures['margin_share']:.0%} of equity "
            f"(at most {figures['peak_margin_share']:.0%} in the last year)."
        )
    times = outcome.summary["limits"]
    if spells := [f"{name} {share:.0%}" for name, share in times.items() if share >= NOTABLE_TIME]:
        yield f"Share of bars on which a limit bound: {', '.join(spells)}."
