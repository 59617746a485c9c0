"""Whether a study's markets were listed with hindsight, so that it holds only those that did well."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ensemble.core.panel import Panel
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.data.members import LONG_DAYS, LONG_LIST, Membership
from ensemble.trading.account import Book

EXPECTED_LOSSES = 25
"""At the rate of its later years, a list would have lost so many names in the years when it lost none."""


@dataclass(frozen=True)
class Survivors:
    """What the list of markets says of hindsight. As text, it is a clause for the verdict."""

    kind: Literal["unstated", "never_loses", "loses_late", "vouched", "listed"]
    members: int
    unpriced: int = 0
    """How many members have no prices."""
    until: str | None = None
    """With `loses_late`, the date of the first loss."""

    @classmethod
    def of(cls, book: Book, membership: Membership | None) -> Self | None:
        """Of a universe's `membership`. A portfolio is doubted only if it is a long list of living shares."""
        panel = book.quotes.panel
        if membership is None:
            shares = int(np.count_nonzero(~book.quotes.terms["is_contract"]))
            if (
                shares < LONG_LIST
                or not Membership.of(panel, naive_times(panel.dates), None).never_loses_a_name
            ):
                return None
            return cls("never_loses", len(panel.names))

        members, unpriced = membership.members, len(membership.unpriced)
        if membership.stated is None:
            return cls("unstated", members)
        if membership.stated == "all":
            return cls("vouched", members) if membership.never_loses_a_name else None
        if membership.never_loses_a_name:
            return cls("never_loses", members, unpriced)
        if date := _late_first_loss(panel, book):
            return cls("loses_late", members, unpriced, date)
        return cls("listed", members, unpriced) if unpriced else None

    @property
    def withholds_skill(self) -> bool:
        """Whether no result on these markets can be called skill."""
        return self.kind not in ("vouched", "listed")

    def __str__(self) -> str:
        reasons = {
            "unstated": "the universe has no `members`, so its markets may be only those that survived",
            "never_loses": f"few or none of its {self.members:,} markets ever leave, as with survivors",
            "loses_late": f"no member leaves before {self.until}, as in a list that was drawn up then",
            "vouched": f"`members: all` vouches that no hindsight chose its {self.members:,} markets",
        }
        clauses = [reasons[self.kind]] if self.kind in reasons else []
        if self.unpriced:
            verb = "has" if self.unpriced == 1 else "have"
            clauses.append(f"{counted(self.unpriced, 'member')} {verb} no prices")
        return "; ".join(clauses)


def _late_first_loss(panel: Panel, book: Book) -> str | None:
    """The date on which a long list first lost a name, if it had been traded for years without losing any.

    A list of the members on one date, run backward, begins to lose them only after that date.
    """
    is_priced = panel.is_member & panel.is_live
    losses = (is_priced[:-1] & ~is_priced[1:]).sum(axis=1)
    if not losses.any():
        return None
    first = int(np.flatnonzero(losses)[0]) + 1
    traded_days = (panel.dates[first] - book.dates[0]).days
    members = is_priced.sum(axis=1)
    expected = losses.sum() * members[:first].sum() / max(members[first:].sum(), 1)
    is_late = members[first - 1] >= LONG_LIST and traded_days >= LONG_DAYS and expected >= EXPECTED_LOSSES
    return show_date(panel.dates[first]) if is_late else None
