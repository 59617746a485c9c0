"""A future's delivery months, as one market.

| step | module | result |
|---|---|---|
| Read the files | `files`, `months` | the `Curve`: every month's daily bars |
| Learn from the volume | `habits` | the liquid months, and when to leave one |
| Find the rolls | `roll_finder` | a `Stint` for each month that is held |
| Join the months | `series` | continuous bars, with `carry` and the `ROLL_FIELDS` |
| Say what was lacking | `faults` | missing months and short files |

An update goes on from the bars that were saved. Their rolls stand, and only recent months' files are read,
unless a new roll has to be planned.
"""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.contracts.curve import Curve
from ensemble.data.contracts.faults import roll_problems
from ensemble.data.contracts.files import contract_files, is_multiple_prices, read_curve
from ensemble.data.contracts.months import MONTHS_PAST, first_days, from_numbers, month_in, spells_month
from ensemble.data.contracts.roll_finder import NoHabits, RollFinder
from ensemble.data.contracts.series import continuous, stints_in
from ensemble.data.problems import Problem
from ensemble.data.readers import Reading, explained, load
from ensemble.data.readers.rows import refuse_swapped_dates
from ensemble.data.readers.table import Unreadable
from ensemble.data.source import MONTH_CODES, Roll, Source

REREAD_BARS = 60
"""So many of the saved bars are made again at each update, to notice what the vendor has corrected."""
STATE_ROLL = "roll, as in {months: HMUZ, days_before: 10},"


def load_contracts(
    name: str, source: Source, before: dt.date | None = None, saved: pd.DataFrame | None = None
) -> Reading:
    """A market's continuous bars, from the files of its `contracts` and their rows before that date."""
    assert source.contracts
    files = contract_files(source.contracts)
    if not files:
        raise EnsembleError(f"'{name}' has no contracts, as no file matches {source.contracts}.")
    if len(files) == 1 and is_multiple_prices(files[0]):
        if source.roll:
            raise EnsembleError(f"{files[0].name} says itself which month is held. Remove roll for '{name}'.")
        return load(name, source.model_copy(update={"path": files[0]}), before)

    contracts = _Contracts(name, source, before)
    with explained(source, f"'{name}'"):
        try:
            if saved is None or "roll_gaps" not in saved or saved.empty:
                return contracts.from_the_start(files)
            return contracts.going_on(files, saved)
        except NoHabits:
            problem = "no earlier contract has the volume to show when to roll. Restore the older files."
            raise Unreadable(problem, setting=f"or else {STATE_ROLL}") from None


class _Contracts:
    """One reading of a market's files."""

    def __init__(self, name: str, source: Source, before: dt.date | None) -> None:
        self.name = name
        self.source = source
        self.before = before
        self.roll = source.roll or Roll()
        self.notes: list[str] = []
        self.has_later = False

    def from_the_start(self, files: list[Path]) -> Reading:
        curve = self._curve(files)
        if len(curve.dates) and "volume" not in curve.values and self.roll.days_before is None:
            raise Unreadable("it has no volume, which would show when to roll.", setting=STATE_ROLL)
        finder = RollFinder(curve, self.roll)
        first = finder.first() if len(curve.dates) else None
        if first is None:
            return self._not_begun(curve)
        bars = continuous(curve, finder.following(first, first.start), first.start, 0.0)
        refuse_swapped_dates(bars.index.to_numpy(), bars["close"].to_numpy())
        return self._reading(curve, bars)

    def going_on(self, files: list[Path], saved: pd.DataFrame) -> Reading:
        stints = stints_in(saved)
        dates = saved.index.to_numpy("M8[D]")
        first = max(len(saved) - REREAD_BARS, 0)
        recent = _of_recent_months(files, dates[first])
        finder = RollFinder(self._curve(recent or files), self.roll)
        last = finder.restated(stints.pop())
        if len(finder.curve.dates) and not finder.is_settled(last, dates[-1]):
            first = 0
            if len(recent) < len(files):
                finder = RollFinder(self._curve(files), self.roll)
        curve = finder.curve

        # Expired files may have been put away. What they gave stands as it was saved.
        lacking = np.flatnonzero(~_has_bars(curve, from_numbers(saved["held_month"].to_numpy()), dates))
        first = max(first, lacking[-1] + 1) if len(lacking) else first
        if first == len(saved):
            return self._reading(curve, saved)
        stints += finder.following(last, dates[-1])
        bars = continuous(curve, stints, dates[first], saved["roll_gaps"].iloc[first])
        bars = pd.concat([saved.iloc[: first + 1], bars.iloc[1:]])
        spreads = saved.filter(like="roll_spread")
        return self._reading(curve, bars.fillna(spreads) if len(lacking) else bars)

    def _curve(self, files: list[Path]) -> Curve:
        curve, self.has_later = read_curve(self.name, self.source, files, self.before, self.notes)
        return curve

    def _reading(self, curve: Curve, bars: pd.DataFrame) -> Reading:
        problems = roll_problems(self.name, curve, bars, self.roll)
        notes = (*dict.fromkeys(self.notes), _how_it_rolls(bars, self.roll))
        return Reading(
            self.name, self.source, bars, notes, has_later=self.has_later, problems=tuple(problems)
        )

    def _not_begun(self, curve: Curve) -> Reading:
        no_bars = pd.DataFrame({"close": np.zeros(0)}, pd.DatetimeIndex([], name="date"))
        dates = tuple(show_date(pd.Timestamp(date)) for date in curve.dates[-1:])
        stated = self.roll.months_of_year
        is_absent = stated and not any(month % 12 in stated for month in curve.spans)
        kind = "no_stated_month" if is_absent else "no_month"
        problems = (Problem(kind, self.name, dates),) if dates else ()
        return Reading(self.name, self.source, no_bars, has_later=self.has_later, problems=problems)


def _of_recent_months(files: list[Path], since: np.datetime64) -> list[Path]:
    """Those that may have bars from this date on."""
    earliest = int(since.astype("M8[M]").astype(int)) - MONTHS_PAST
    year = int(str(since)[:4])
    recent = []
    for path in files:
        month = month_in(path.name, year)
        if not spells_month(path.name) or (month is not None and month >= earliest):
            recent.append(path)
    return recent


def _has_bars(curve: Curve, months: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """Whether each of these months has a bar on each of these dates."""
    if not len(curve.dates):
        return np.zeros(len(dates), bool)
    places = np.minimum(np.searchsorted(curve.dates, dates), len(curve.dates) - 1)
    return np.asarray((curve.dates[places] == dates) & (curve.rows(months, places) >= 0))


def _how_it_rolls(bars: pd.DataFrame, roll: Roll) -> str:
    """A note on its latest months and days."""
    stints = stints_in(bars)
    last = stints[-1]
    recent = {stint.month % 12 for stint in stints if stint.month > last.month - 24}
    months = roll.months or "".join(MONTH_CODES[month] for month in sorted(recent))
    days = roll.days_before
    if days is None:
        days = int((first_days(last.month) - np.busday_offset(last.due, 1, "forward")).astype(int))
    when = f"{days} days before" if days >= 0 else f"{-days} days into"
    how = "" if roll.days_before is not None else ", going by its earlier volume"
    joined = counted(len(stints), "contract")
    return f"Joined {joined}. It holds the months {months}, and leaves each {when} its month{how}."
