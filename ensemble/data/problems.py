"""What is wrong with a market's data: a kind, the market and all the dates. Sentences only show it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ensemble.core.errors import EnsembleError
from ensemble.core.window import show_date

STOPPING = {
    "split": "The price jumps to a new level, as in an unadjusted split or a number cut short, on {dates}.",
    "unit_flip": "The price jumps about a hundredfold, as between pence and pounds, on {dates}.",
    "month_unit": "At the roll on {dates}, one month's price is many times the other's, as if their files "
    "were in different units.",
    "spike": "A price leaps away and straight back, like a bad tick, on {dates}.",
    "outside_range": "The open or the close is far outside the high and low on {dates}.",
    "bad_cell": "{field} has a cell far beyond its others, like a vendor's code for no value, on {dates}.",
    "future": "It has bars dated in the future: {dates}.",
}
"""The kinds that stop a run unless the market's `accept` lists their dates."""
WARNING = {
    "jump": "The price moves far more than usual on {dates}.",
    "odd_cell": "{field} has a cell far beyond its earlier ones on {dates}.",
    "odd_range": "The high and low do not hold the open and the close on {dates}.",
    "missing": "An open, high or low is missing on {dates}.",
    "gap": "Bars are missing before {dates}; the longest gap is {figure:.0f} days.",
    "stale_run": "The close stands still from {dates}; the longest stale run is {figure:,.0f} bars.",
    "extra_row": "The row of {dates} is a second one for the last period, and was left out.",
    "unfinished": "Its bar of {first} is not known to have closed, and was left out. If it has closed, "
    "download it again, and state its calendar or session_close (for intraday bars, timezone and stamped).",
    "simulated": "Its bars run from {first} to {last}, in the future, and were taken as simulated.",
    "repeated_opens": "Opens only repeat the previous close, or nearly, on {figure:,.0f} bars from {first} "
    "to {last}. Unless a fill is stated, those orders fill at the next close.",
    "stale_prices": "From {first} to {last} each move foretells the next (correlation {figure:+.2f}), as in "
    "stale or averaged prices that cannot be traded.",
    "no_usable_bar": "No usable bar on {figure:,.0f} bars from {first} to {last}; its components abstain.",
    "no_bars": "It has no bars from {first} to {last}, and is left out until it has.",
    "no_month": "Up to {first}, no contract has yet shown by its volume when to roll. Add older months' "
    "files, or state roll, as in {{months: HMUZ, days_before: 10}}.",
    "no_stated_month": "Up to {first}, no file has any of the months that roll.months states.",
    "missing_month": "There were no prices for {months} when it was to be rolled into, so a later month was "
    "held from {dates}. Add any missing file.",
    "short_month": "The prices of {months} end early, on {dates}, so it counts as sold at its last spread "
    "to the next month. Download it again, or if it expired then, state roll.days_before.",
    "next_month": "The next month, {months}, has no price on the last bar, and the roll into it is due on "
    "{first}. Download its file. Two bars later, a further month is taken or the position is closed.",
    "twin": "It moves almost exactly as '{reason}' does (correlation {figure:.2f}). If they are one market, "
    "trade only one, or it counts twice.",
    "sidelined": "{reason}",
    "awaited": "Its bar for {first} has not arrived, and could change rows from that date on.",
}
"""The kinds that are reported. Those with a first and a last date describe the stretch between them."""
DATES_IN_WARNING = 5


@dataclass(frozen=True)
class Problem:
    """One kind of fault in one market, with all the dates on which it is found.

    >>> gaps = Problem("gap", "oil", ("2001-09-17",), figure=7)
    >>> gaps.stops, gaps.sentence
    (False, 'Bars are missing before 2001-09-17; the longest gap is 7 days.')
    """

    kind: str
    """A key of `STOPPING` or `WARNING`."""
    market: str
    dates: tuple[str, ...]
    figure: float | None = None
    """The size of the fault, where its kind has one."""
    field: str | None = None
    """The field that it is in, if it is not in the prices."""
    reason: str | None = None
    """Why a market is sidelined, or whose twin it is."""
    months: tuple[str, ...] = ()
    """For a future, the delivery month that goes with each date."""

    @property
    def stops(self) -> bool:
        """Whether it stops a run."""
        return self.kind in STOPPING

    @property
    def sentence(self) -> str:
        """The problem in words. One that stops a run names every date."""
        shown = self.dates if self.stops else self.dates[:DATES_IN_WARNING]
        dates = ", ".join(shown)
        if len(shown) < len(self.dates):
            dates += f" and {len(self.dates) - len(shown):,} more"
        words = (STOPPING | WARNING)[self.kind]
        field = f"The field '{self.field}'" if self.field else "A field"
        return words.format(
            dates=dates,
            first=self.dates[0],
            last=self.dates[-1],
            figure=self.figure,
            field=field,
            reason=self.reason,
            months=", ".join(self.months[:DATES_IN_WARNING]),
        )


def on_bars(
    kind: str, market: str, index: pd.Index, rows: ArrayLike, figure: float | None = None
) -> list[Problem]:
    """The problem of these rows in a list, which is empty if there are no such rows."""
    found = np.arange(len(index))[np.asarray(rows)]
    if not len(found):
        return []
    return [Problem(kind, market, tuple(map(show_date, index[found])), figure)]


def refuse_bad_bars(problems: Iterable[Problem]) -> None:
    """Stop if there are any, naming every date and the setting that accepts them. Give them by market."""
    lines = []
    for market, own in groupby(problems, lambda problem: problem.market):
        dates: set[str] = set()
        remedy = "Leave those cells blank"
        for problem in own:
            lines.append(f"'{market}': {problem.sentence}")
            dates.update(problem.dates)
            if not problem.field:
                remedy = "Mend the file, or use one with an adjusted close"
        lines.append(
            f"{remedy}. If these bars are real, add to '{market}': accept: [{', '.join(sorted(dates))}]"
        )
    if lines:
        raise EnsembleError("\n".join(lines))
