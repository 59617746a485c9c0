"""What a person must look at first, and how they say that it is right."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.window import show_date

ACCOUNT = "account"
"""What stands for the market in a suspect that concerns them all."""
GUARDS = ("capital", "holdings", "order", "unfilled", "unit", "multiplier")
"""Kinds of suspect that are accepted by their kind. A bar is accepted by its market."""
NEVER_ACCEPTED = ("point_value", "undelivered", "replaced", "rescaling", "roll")
NAMED_DATE = re.compile(r"(?:(?P<name>.+?):)??(?P<date>\d{4}-?\d\d-?\d\d(?:[T ].*)?)")


@dataclass(frozen=True)
class Suspect:
    """A reason to hold rows back until something is mended, or accepted."""

    kind: str
    """A kind of bad bar, such as `jump`, or one that docs/daily.md lists, such as `order` or `holdings`."""
    market: str
    date: str
    sentence: str
    accept: str | None = field(init=False, default=None)
    """What to give `--accept` if it is right, as `corn:2024-03-15`. None where that is no way out."""

    def __post_init__(self) -> None:
        if self.kind not in NEVER_ACCEPTED:
            name = self.kind if self.kind in GUARDS else self.market
            object.__setattr__(self, "accept", f"{name}:{self.date[:10]}")

    def __str__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class Accepted:
    """What the user has said is right. Each entry is a market or a guard, or None for any, with a date.

    >>> accepted = Accepted.of(["corn:2024-03-15"])
    >>> accepted.covers("corn", "2024-03-15"), accepted.covers("wheat", "2024-03-15")
    (True, False)
    """

    entries: tuple[tuple[str | None, str], ...] = ()

    @classmethod
    def of(cls, typed: Iterable[str]) -> Self:
        """From `NAME:DATE`, or a bare `DATE`."""
        return cls(tuple(map(_entry, typed)))

    def dates_of(self, name: str) -> tuple[str, ...]:
        """As dates are shown, so that a day also covers its intraday bars."""
        return tuple(date for own, date in self.entries if own in (None, name))

    def covers(self, name: str, date: str) -> bool:
        """Whether this market's bar, or this guard, is accepted on that date."""
        return date.startswith(self.dates_of(name))

    def after_bars(self, cleared: Iterable[Suspect]) -> Self:
        """Without the bare dates that `cleared` a bar: nobody has yet seen the orders that follow from it."""
        dates = [suspect.date for suspect in cleared]
        entries = []
        for name, date in self.entries:
            if name or not any(one.startswith(date) for one in dates):
                entries.append((name, date))
        return type(self)(tuple(entries))


def _entry(typed: str) -> tuple[str | None, str]:
    text = typed.strip()
    found = NAMED_DATE.fullmatch(text)
    try:
        stamp = pd.Timestamp(dt.datetime.fromisoformat(found["date"] if found else text))
    except ValueError:
        raise EnsembleError(
            f"'{text}' is not a date to accept. Write it as 2024-03-15, or corn:2024-03-15."
        ) from None
    return found["name"] if found else None, show_date(stamp.tz_convert(None) if stamp.tz else stamp)
