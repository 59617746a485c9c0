"""What an update answers: its rows, its orders, and what a person must read first."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import pandas as pd

from ensemble.core.text import listed
from ensemble.evidence.live_record import StudyChange
from ensemble.evidence.real_account import RealAccount
from ensemble.live.revisions import Revision
from ensemble.live.suspects import Suspect
from ensemble.trading.orders import Order

Status = Literal["trade", "suspect", "waiting", "idle"]
SEALED = (
    "Later bars are sealed by walk_forward.holdout, so there is no order for today. "
    "`ensemble run --reveal` opens them, and updates then go on from there."
)
RUN_AGAIN = "`ensemble run` published its last rows on that bar. If you mend the file, run it again."
OWN_REMEDY = ("point_value", "undelivered", "replaced", "rescaling", "unit", "unfilled", "roll")
"""Kinds of suspect whose sentence says what to do."""
MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Update:
    """What an update did."""

    _read_signals: Callable[[], pd.DataFrame]
    added: pd.DataFrame
    """The rows of `signals` that this update added."""
    orders: list[Order]
    """The latest order for each market. Send it only if it is `new`. Empty where none of them may be sent."""
    held_back: Mapping[str, str] = field(default_factory=dict)
    """For each market whose bar is missing or suspect, the first date that lacks it."""
    suspects: list[Suspect] = field(default_factory=list)
    """The bars and orders that a person must look at first."""
    revisions: list[Revision] = field(default_factory=list)
    """What the vendor has changed in old prices, beyond a dividend or a roll."""
    notes: list[str] = field(default_factory=list)
    change: StudyChange | None = None
    """The change of study that it made."""
    real: RealAccount | None = None
    """What the real fills show, where the folder has any and its figures were worked out afresh."""

    @cached_property
    def signals(self) -> pd.DataFrame:
        """All published rows, as in signals.csv."""
        return self._read_signals()

    @property
    def status(self) -> Status:
        """`trade` if there is an order to send. Or else why not: `suspect`, `waiting` or just `idle`."""
        if any(order.new and order.quantity for order in self.orders):
            return "trade"
        if self.suspects:
            return "suspect"
        return "waiting" if self.held_back else "idle"

    def warnings(self) -> Iterator[str]:
        """All that a person should read before the orders."""
        if self.change:
            yield self.change.sentence
        yield from (*map(str, self.revisions), *self.notes)
        for suspect in self.suspects:
            if suspect.kind in OWN_REMEDY:
                yield suspect.sentence
            else:
                yield f"Held back: {suspect} Mend that, or if it is right use --accept {suspect.accept}."
        suspected = {suspect.market for suspect in self.suspects}
        for date in sorted(set(self.held_back.values())):
            late = [name for name, own in self.held_back.items() if own == date and name not in suspected]
            if late:
                yield (
                    f"Held back from {date}: the bar of {listed(late)} has not arrived or closed. Update the "
                    "file, or use --accept-stale if it was shut. With a `calendar`, holidays hold "
                    "nothing back."
                )

    @property
    def orders_to_show(self) -> list[Order]:
        """All of them, or among many markets only those that buy or sell."""
        return [order for order in self.orders if order.quantity or len(self.orders) <= MOST_SHOWN]

    def __repr__(self) -> str:
        orders = map(str, self.orders_to_show)
        return "\n".join([f"Rows added: {len(self.added)}.", *self.warnings(), *orders])
