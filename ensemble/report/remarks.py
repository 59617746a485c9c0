"""What a reader should know before trusting a result's figures, in sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.report.account_remarks import account_remarks

MOST_WARNINGS = 3
TOO_GOOD, ENOUGH_BARS = 0.3, 250
"""A mean return of this many standard deviations, over this many bars: daily, a Sharpe ratio near 5."""


def remarks(outcome: Outcome) -> list[str]:
    """On the study itself: its account, a result too good, windows spent flat, and failed fits."""
    return [
        *account_remarks(outcome.book),
        *_too_good(outcome),
        *_benched(outcome),
        *_failed(outcome),
        *_unsized(outcome),
    ]


def data_warnings(outcome: Outcome) -> list[str]:
    """The first few, for where the report's full list has no room."""
    found = [f"Warning: {survey.name}: {words}" for survey in outcome.qualities for words in survey.warnings]
    rest = [f"The report has all {len(found):,} warnings about the data."]
    return found[:MOST_WARNINGS] + rest * (len(found) > MOST_WARNINGS)


def on_starting(outcome: Outcome) -> str:
    """Someone who holds nothing, and trades an order's quantity, would be off by the backtest's holding."""
    bought = {"buy": 1, "none": 0, "sell": -1}
    if all(order.holding == bought[order.action] * order.quantity for order in outcome.orders):
        return ""
    return "An order follows on from the last position. If you start now, trade to the holding it names."


def _too_good(outcome: Outcome) -> Iterator[str]:
    per_bar = outcome.luck.sharpe / np.sqrt(outcome.book.bars_per_year)
    if per_bar > TOO_GOOD and len(outcome.book.returns) >= ENOUGH_BARS:
        yield (
            "This is too good for real markets, so look for a leak that the probe cannot see: code that "
            "reads prices from anywhere but `markets`, or data stamped before they were known."
        )


def _benched(outcome: Outcome) -> Iterator[str]:
    spells = []
    for market, walk in outcome.walks.items():
        if len(idle := _idle_windows(walk)) == len(walk.windows):
            spells.append(f"in every window of '{market}'")
        elif idle:
            now = ", the latest included" * (walk.windows[-1].number in idle)
            spells.append(f"in {len(idle):,} of the {len(walk.windows):,} windows of '{market}'{now}")
    if spells:
        yield (
            f"Every candidate was benched, and the study stayed flat, {'; '.join(spells)}. If you have a "
            "reason to trust a component, state its market's `relation`, or give it `pinned: true`."
        )


def _idle_windows(walk: Walk) -> set[int]:
    """Those with no score, where components were benched and no block was left one that makes a call."""
    plan = walk.plan
    scored = set(walk.window_numbers[np.flatnonzero(walk.score)].tolist())
    idle = {
        window.number
        for place, window in enumerate(walk.windows)
        if window.number not in scored
        and not any(plan.components[c].directional for b in plan.blocks for c in walk.fits[b][place].inputs)
    }
    if not idle:
        return idle
    benched = (walk.decisions["supervisor"] == "component") & (walk.decisions["status"] == "benched")
    return idle & set(walk.decisions["window"][benched].unique().tolist())


def _failed(outcome: Outcome) -> Iterator[str]:
    """A block that was given no input had no fit to fail."""
    walks = outcome.walks.values()
    fits = [(name, fit) for w in walks for name in w.plan.blocks for fit in w.fits[name] if fit.inputs]
    if failures := Counter((name, fit.failure) for name, fit in fits if fit.failure):
        [((name, why), _)] = failures.most_common(1)
        yield f"{failures.total():,} of {len(fits):,} fits failed, most often in '{name}': {why.rstrip('.')}."


def _unsized(outcome: Outcome) -> Iterator[str]:
    unsized = [
        f"'{market}'"
        for market, walk in outcome.walks.items()
        if walk.markets.traded.prices == "points" and walk.plan.execution.point_value is None
    ]
    if unsized:
        yield (
            f"No `point_value` is set for {', '.join(unsized)}, so returns and orders take a point to be "
            "worth 1. Set the contract's, such as 50 for the E-mini S&P 500."
        )
