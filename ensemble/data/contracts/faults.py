"""What a market's files lacked for its rolls: a month, the end of one, or the next one's latest bar."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ensemble.data.contracts.curve import Curve
from ensemble.data.contracts.months import show_month
from ensemble.data.contracts.roll_finder import ENDED_BARS, WATCHED, Stint
from ensemble.data.contracts.series import stints_in
from ensemble.data.problems import Problem
from ensemble.data.readers.table import Unreadable
from ensemble.data.source import Roll


def roll_problems(name: str, curve: Curve, bars: pd.DataFrame, roll: Roll) -> list[Problem]:
    """The warnings for these continuous bars. A month that ends before a stated roll is refused."""
    stints = stints_in(bars)
    found: dict[str, dict[str, str]] = {"missing_month": {}, "short_month": {}, "next_month": {}}
    for old, new in pairwise(stints):
        if old.successor is not None and new.month != old.successor:
            found["missing_month"][show_month(old.successor)] = str(new.start)
        if (end := _early_end(curve, old, new)) is None:
            continue
        if roll.days_before is not None:
            raise Unreadable(
                f"the contract {show_month(old.month)} ends on {end}, before the roll out of it could fill. "
                "If its file is short, download it again. If it expired then, raise roll.days_before."
            )
        found["short_month"][show_month(old.month)] = str(end)

    last, today = stints[-1], bars.index.to_numpy("M8[D]")[-1]
    if today >= last.due - WATCHED and not _can_roll(curve, last, today):
        month = f"after {show_month(last.month)}" if last.successor is None else show_month(last.successor)
        found["next_month"][month] = str(last.due)
    return [Problem(kind, name, tuple(own.values()), months=tuple(own)) for kind, own in found.items() if own]


def _early_end(curve: Curve, old: Stint, new: Stint) -> np.datetime64 | None:
    """The old month's last date, if that left no bar for the roll to fill on."""
    if old.month not in curve.spans:
        return None
    last = curve.places[curve.spans[old.month]][-1]
    has_ended = len(curve.dates) - last > ENDED_BARS
    return curve.dates[last] if has_ended and curve.dates[last] <= new.start else None


def _can_roll(curve: Curve, stint: Stint, today: np.datetime64) -> bool:
    """Whether the month to roll into has today's bar."""
    months = curve.months_on(int(np.searchsorted(curve.dates, today)))
    if stint.successor is None:
        return any(month > stint.month for month in months)
    return stint.successor in months
