"""A market whose bar closes after another's order has filled, although its date says otherwise.

Say an Asian future's next session opens in the evening, hours before New York closes. New York's bar of the
same date then holds part of the move that the order is about to earn. Neither file's dates show this, and the
open looks like any other, so nothing waits. What shows it is a lead that no real market has.
"""

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import LookAheadError
from ensemble.core.markets import Market
from ensemble.core.window import show_date
from ensemble.data.leaks.comovement import BEYOND_CHANCE, Comovement, Paired, fill_prices, scaled

IMPLAUSIBLE_LEAD = 0.2
"""No honest lead is this strong. Junk bonds, which open slowly, followed stocks at 0.17 in 2007-11."""
BRIEF_LEAD = 0.1
"""Nor is one this strong over a whole history, if it is over after one bar."""
LEFT_AFTER_A_BAR = 1 / 3
"""The share of a real lead, at the least, that is still there one bar later."""


def implausible_lead(moves: Floats, earned: Floats, errors: float = BEYOND_CHANCE) -> Comovement | None:
    """Where these moves foretell what is `earned` on the same rows better than an honest lead could.

    That is a correlation of 0.2 in any 1,000 rows, or one of 0.1 in all of them that is gone a row later.

    >>> news, noise = np.random.default_rng(0).normal(size=(2, 5000))
    >>> overlap = noise + 0.13 * news
    >>> implausible_lead(news, overlap).reaches(0.1)
    True
    >>> slow_response = overlap + 0.13 * np.roll(news, 1)
    >>> implausible_lead(news, slow_response) is None
    True
    """
    paired = Paired(moves, earned)
    for stretch in paired.strong_stretches(IMPLAUSIBLE_LEAD, errors=errors):
        return stretch
    whole = paired.whole
    if not whole.reaches(BRIEF_LEAD, errors):
        return None
    a_bar_later = Paired(moves[:-1], earned[1:]).whole
    return whole if a_bar_later.value / whole.value < LEFT_AFTER_A_BAR else None


def refuse_late_close(name: str, seen: Floats, traded: Market, fill: str) -> None:
    """Stop if a related market's latest move foretells what the traded one earns until its next.

    `seen` is the related close that serves each traded bar. Only the rows on which it changes are compared,
    so a weekly market is set against what is earned in a week.
    """
    news = np.flatnonzero(np.abs(np.diff(seen)) > 0) + 1
    moves = seen[news] - seen[news - 1]
    earned = np.diff(fill_prices(traded, fill)[news])
    if lead := implausible_lead(scaled(moves[:-1]), scaled(earned)):
        start = show_date(traded.index[news[lead.first]])
        raise LookAheadError(
            f"'{name}' seems to close after '{traded.name}': from {start} its move foretells the move of "
            f"'{traded.name}' that follows the fill (correlation {lead.value:+.2f}). Check its dates. Set "
            f"delay: 1 or more for '{name}', or delay: 0 if its bar really is known by then."
        )
