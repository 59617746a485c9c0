"""Who was in a universe and when, and what that says of survivors.

A list of today's members, run backward, holds only the markets that did well enough to be on it. So a
universe states each market's *spells*: the stretches of dates, both ends included, in which it was a member.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Times
from ensemble.core.errors import EnsembleError
from ensemble.core.panel import Panel
from ensemble.core.text import listed
from ensemble.data.readers import explained
from ensemble.data.readers.dates import read_stamps
from ensemble.data.readers.formats import PARQUET, WORKBOOKS, open_table, refusing_damage
from ensemble.data.readers.headings import NAMES, key
from ensemble.data.readers.lists import read_list
from ensemble.data.readers.many import CLASS_HEADINGS, IDENTIFIERS
from ensemble.data.readers.numbers import MISSING
from ensemble.data.readers.symbols import bare_ticker, symbols_in
from ensemble.data.readers.table import Column, Unreadable, flags, matches
from ensemble.data.source import Source

HEADINGS: dict[str, Sequence[str]] = {
    "market": ["market", *map(key, NAMES["symbol"].replace("|", "").split()), *IDENTIFIERS],
    "start": ["start", "startdate", "from", "fromdate", "begin", "added", "dateadded", "indate", "joined"],
    "end": ["end", "enddate", "to", "todate", "thru", "until", "ending", "removed", "dateremoved", "outdate"],
}
"""The keys of each column's headings, the most wanted first."""
OPEN_ENDED = [*MISSING, "nat", "present", "current", "now"]
"""What people write in place of a blank end."""
LATEST = np.datetime64("9999-12-31")
LONG_LIST, LONG_DAYS = 50, 730
"""An index of 50 stocks loses some every year. One that has lost none in two was drawn up afterwards."""
FEWEST_LOSSES = 0.002
"""As a share of its names a year. Real indexes lose twenty times as many, so a stray one proves nothing."""


@dataclass(frozen=True, eq=False)
class Spells:
    """A list of members. Each of its first three has an item for each spell."""

    markets: list[str]
    starts: Times
    ends: Times
    classes: dict[str, str]
    """The asset class of each market's first spell that states one."""

    @classmethod
    def read(cls, source: Source) -> Self:
        """From a file or a DataFrame with the columns `market`, `start` and `end`."""
        with explained(source, "members"):
            columns = _columns(source)
            market, start, end = (columns[role] for role in HEADINGS)
            names = symbols_in(market)
            has_date = _is_stated(start) | _is_stated(end)
            is_spell = flags(pc.not_equal(names, ""))
            market.refuse(has_date & ~is_spell, "names no market. Fill in the row's ticker.")
            start.refuse(is_spell & ~_is_stated(start), "is no start. Write the first day as a member.")
            if not is_spell.any():
                raise Unreadable("it lists no member.")
            starts, ends = _dates(start.only(is_spell), end.only(is_spell))
            end.only(is_spell).refuse(ends < starts, "is before the start of its spell. Correct one of them.")

        markets = names.filter(is_spell).to_pylist()
        classes: dict[str, str] = {}
        if column := columns.get("asset_class"):
            stated = symbols_in(column.only(is_spell)).to_pylist()
            for spell in np.argsort(starts, kind="stable"):
                if stated[spell]:
                    classes.setdefault(markets[spell], stated[spell])
        return cls(markets, starts, ends, classes)

    def spelt_as(self, tickers: Collection[str]) -> Self:
        """With each name as the prices spell it, if only one of theirs is like it."""
        alike: dict[str, list[str]] = {}
        for ticker in tickers:
            alike.setdefault(bare_ticker(ticker), []).append(ticker)
        spelling = {}
        for name in self.markets:
            matching = alike.get(bare_ticker(name), [])
            spelling[name] = matching[0] if len(matching) == 1 else name
        classes = {spelling[name]: asset_class for name, asset_class in self.classes.items()}
        return replace(self, markets=[spelling[name] for name in self.markets], classes=classes)

    def table(self, days: Times, names: Iterable[str]) -> Flags:
        """(days, names): whether each market is a member on each of these days, which are in order."""
        columns = {name: column for column, name in enumerate(names)}
        is_member = np.zeros((len(days), len(columns)), bool, order="F")
        firsts = days.searchsorted(self.starts)
        stops = days.searchsorted(self.ends, "right")
        for name, first, stop in zip(self.markets, firsts, stops, strict=True):
            if name in columns:
                is_member[first:stop, columns[name]] = True
        return is_member


@dataclass(frozen=True)
class Membership:
    """What a verdict needs to know of a universe's survivors, over the dates of its panel."""

    stated: Literal["list", "all"] | None
    """What the study says of its members: a list with dates, `members: all`, or nothing."""
    members: int
    """The markets that were members, with a price, at some time."""
    current: int
    """Those that still are on the last date."""
    never_loses_a_name: bool
    """Whether it is a long list, over years, that next to no market has left or died in."""
    unpriced: tuple[str, ...] = ()
    """The members that have no price at any time while they are."""
    unpriced_share: float = 0.0
    """The share of all members' dates on which there is no price."""

    @classmethod
    def of(cls, panel: Panel, days: Times, members: Spells | Literal["all"] | None) -> Self:
        """The facts of this panel, whose dates fall on these `days`."""
        is_priced = panel.is_member & panel.is_live
        ever = is_priced.any(axis=0)
        count = int(ever.sum())
        current = int(is_priced[-1].sum())
        span = (days[-1] - days[0]) / np.timedelta64(1, "D")
        is_long = count >= LONG_LIST and span >= LONG_DAYS
        never_loses = bool(is_long and count - current < FEWEST_LOSSES * count * span / 365)
        if not isinstance(members, Spells):
            return cls(members, count, current, never_loses)
        names = sorted(set(members.markets))
        if not count:
            raise EnsembleError(
                f"no member has a price while it is one. The list has {listed(names)}, "
                f"and the prices, from {days[0]} to {days[-1]}, have {listed(panel.names)}."
            )
        is_listed = members.table(days, names)
        priced = set(np.array(panel.names)[ever])
        listed_names = np.array(names)[is_listed.any(axis=0)].tolist()
        unpriced = tuple(name for name in listed_names if name not in priced)
        return cls(
            "list", count, current, never_loses, unpriced, float(1 - is_priced.sum() / is_listed.sum())
        )


def _columns(source: Source) -> dict[str, Column]:
    """The columns of `HEADINGS`, and any of asset classes, by role."""
    optional = {"asset_class": CLASS_HEADINGS}
    suffix = source.path.suffix.lower() if source.path else ""
    if source.path and suffix not in (*PARQUET, *WORKBOOKS):
        entries = read_list(source.path, HEADINGS, optional).entries
        lines = np.array([entry.line for entry in entries], int)
        columns = {}
        for place, role in enumerate((*HEADINGS, *optional), 1):
            cells = pa.array([entry.cells[role] for entry in entries], pa.string())
            columns[role] = Column((role,), cells, lines, place)
        return columns

    if suffix in WORKBOOKS:
        with refusing_damage():
            source = Source(frame=pd.read_excel(source.path, dtype=object, na_filter=False))
    by_key = {key(column.heading): column for column in open_table(source).columns}
    columns = {}
    for role, headings in (HEADINGS | optional).items():
        if named := [by_key[heading] for heading in headings if heading in by_key]:
            columns[role] = named[0]
        elif role in HEADINGS:
            raise Unreadable(f"it has no column '{role}'. A list of members has market, start and end.")
    return columns


def _is_stated(dates: Column) -> Flags:
    """Which cells hold a date. Databases write the year 9999 for none."""
    text = pc.utf8_lower(symbols_in(dates))
    return ~flags(pc.is_in(text, pa.array(OPEN_ENDED))) & ~matches(text, r"^9999|\D9999$")


def _dates(start: Column, end: Column) -> tuple[Times, Times]:
    """Both columns' days. They are read together, so that either settles the order of day and month."""
    has_end = _is_stated(end)
    stated = [start, end.only(has_end)]
    cells = [column.cells for column in stated]
    if cells[0].type != cells[1].type:
        cells = [pc.replace_substring_regex(symbols_in(column), r" 00:00:00[.0]*$", "") for column in stated]
    both = replace(start, cells=pa.concat_arrays(cells), lines=np.append(stated[0].lines, stated[1].lines))
    try:
        days = read_stamps(both, None, None, []).local.astype("M8[D]")
    except Unreadable as error:
        raise Unreadable(f"{error} Write the dates as 2020-01-31.", error.line) from None
    ends = np.full(len(has_end), LATEST)
    ends[has_end] = days[len(has_end) :]
    return days[: len(has_end)], ends
