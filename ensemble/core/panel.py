"""The panel: every traded market on one calendar, from prices to holdings.

A *table* has a row for each date and a column for each market, in the order of their names, so the order in
which a study lists them never matters. Experts' outputs, labels, scores, costs and holdings are all tables.
Anything that rolls over time is worked out on a market's own bars, and then laid on the calendar.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import RLock
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemble.core.arrays import Flags, Floats, Ints, Times, blanks_as_zero, forward_fill, union_of
from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.markets import Expert, Market, Markets
from ensemble.core.risk import RiskModel, scaled_path

STALE_BARS = 5
LONGEST_HOLIDAY_DAYS = 14
"""A market is stale once it has missed five of its own bars, and for longer than any holiday."""
OF_ONE_BAR = ("open", "high", "low", "volume")
"""Columns that mean nothing on a date with no bar. The close and any field stand until the next."""

Cell = TypeVar("Cell", bound=np.generic)


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """All traded markets side by side, on the union of their dates. One market is a panel of one column.

    `panel.close`, `panel["volume"]` and `panel.member` are frames of dates x markets. On a market's holiday
    its last close stands, and its open, high, low and volume are blank. A market with a `delay` is shown that
    many bars late.

    >>> days = pd.bdate_range("2024-01-01", periods=3)
    >>> oil = Market("oil", pd.DataFrame({"close": [70.0, 71.0, 72.0]}, days))
    >>> gold = Market("gold", pd.DataFrame({"close": [20.0, 21.0]}, days[[0, 2]]))
    >>> panel = Panel.of([Markets({one.name: one}, one.name) for one in (oil, gold)])
    >>> panel.close.to_dict("list")
    {'gold': [20.0, 20.0, 21.0], 'oil': [70.0, 71.0, 72.0]}
    """

    dates: pd.DatetimeIndex
    views: Mapping[str, Markets]
    """Each traded market with its related ones, on its own bars."""
    rows: Mapping[str, Ints]
    """For each market, the row of each of its bars."""
    known: Ints
    """A table: the latest of each market's bars that the others may use on each date, or -1 for none."""
    seen: Ints
    """A table: for each bar, the last row that had closed everywhere when its order fills, or -1."""
    is_member: Flags
    """A table: where a market may be ranked, trained on and held."""
    _frames: dict[Any, Any] = field(default_factory=dict, init=False)
    _locks: dict[int, RLock] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, views: Iterable[Markets]) -> Self:
        """The panel of these traded markets, if bars with one stamp close together.

        `data.visibility` holds back what a market may not see yet, where they do not.
        """
        by_name = {view.trade: view for view in sorted(views, key=lambda view: view.trade)}
        stamps = {name: view.index.to_numpy("M8[us]") for name, view in by_name.items()}
        times = union_of(stamps.values())
        rows = {name: np.searchsorted(times, own) for name, own in stamps.items()}
        zone = pd.DatetimeIndex(next(iter(by_name.values())).index).tz
        dates = pd.DatetimeIndex(times, tz=zone and "UTC", name="date")

        shape = (len(times), len(by_name))
        known = np.empty(shape, np.int32, order="F")
        seen = np.full(shape, -1, np.int32, order="F")
        for column, (name, view) in enumerate(by_name.items()):
            known[:, column] = _latest_bars(stamps[name], rows[name], times, view.bars_per_year)
            seen[rows[name], column] = rows[name]
        is_member = np.ones(shape, bool, order="F")
        return cls(dates.tz_convert(zone) if zone else dates, by_name, rows, known, seen, is_member)

    def __repr__(self) -> str:
        return f"<Panel of {len(self.views):,} markets on {len(self):,} dates>"

    def __len__(self) -> int:
        return len(self.dates)

    # What a PanelComponent reads.

    def __getitem__(self, column: str) -> pd.DataFrame:
        """One column of every market's bars, as a frame. It is NaN for a market that lacks it."""
        if column not in self._frames:
            self._frames[column] = self.frame(self._known_column(column))
        return pd.DataFrame(self._frames[column]).copy(deep=False)

    def __contains__(self, column: str) -> bool:
        return any(column in market for market in self.markets.values())

    @property
    def open(self) -> pd.DataFrame:
        """Each bar's first price."""
        return self["open"]

    @property
    def high(self) -> pd.DataFrame:
        """Each bar's highest price."""
        return self["high"]

    @property
    def low(self) -> pd.DataFrame:
        """Each bar's lowest price."""
        return self["low"]

    @property
    def close(self) -> pd.DataFrame:
        """The last close known."""
        return self["close"]

    @property
    def volume(self) -> pd.DataFrame:
        """The amount traded in each bar."""
        return self["volume"]

    @property
    def member(self) -> pd.DataFrame:
        """Whether each market is a member, and has a price that is not stale. Rank only among these."""
        return self._member.copy(deep=False)

    @property
    def asset_class(self) -> pd.Series:
        """Each market's `asset_class`, by its name. It is missing where none is stated."""
        return pd.Series({name: market.asset_class for name, market in self.markets.items()}, dtype="str")

    def output(self, component: Expert) -> pd.DataFrame:
        """Another component's output in every market, as a frame, computed once however many build on it."""
        with self._locks.setdefault(id(component), RLock()):  # Other threads wait for the one that began.
            if id(component) not in self._frames:
                # Holding the component keeps its id from passing to another object.
                self._frames[id(component)] = component, self.frame(component.evaluate_panel(self))
        return pd.DataFrame(self._frames[id(component)][1]).copy(deep=False)

    # The axes and the masks.

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The markets, in the order of every table's columns."""
        return tuple(self.views)

    @cached_property
    def labels(self) -> pd.Index:
        """The same, as every frame's columns."""
        return pd.Index(self.names)

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each market's column."""
        return {name: column for column, name in enumerate(self.views)}

    @cached_property
    def markets(self) -> dict[str, Market]:
        """Each traded market alone, on its own bars."""
        return {name: view.traded for name, view in self.views.items()}

    @cached_property
    def bars_per_year(self) -> float:
        """That of the market with the shortest bars, by which every interval is sized."""
        return max(view.bars_per_year for view in self.views.values())

    @property
    def is_portfolio(self) -> bool:
        """Whether more than one market is traded."""
        return len(self.views) > 1

    @cached_property
    def has_bar(self) -> Flags:
        """A table: where a market has a bar."""
        has_bar = np.zeros(self.known.shape, bool, order="F")
        for column, rows in enumerate(self.rows.values()):
            has_bar[rows, column] = True
        return has_bar

    @cached_property
    def last_bar(self) -> Ints:
        """A table: each market's latest bar, whoever may know it; -1 before its first, and once stale."""
        times = self.dates.to_numpy("M8[us]")
        last_bar = np.empty_like(self.known)
        for column, (name, view) in enumerate(self.views.items()):
            rows = self.rows[name]
            last_bar[:, column] = _latest_bars(times[rows], rows, times, view.bars_per_year)
        return last_bar

    @property
    def is_live(self) -> Flags:
        """A table: where a market has had a bar, and has not gone stale."""
        return self.last_bar >= 0

    @cached_property
    def has_news(self) -> Flags:
        """A table: where the others come to know another of a market's bars."""
        has_news = self.known >= 0
        has_news[1:] &= self.known[1:] != self.known[:-1]
        return has_news

    @cached_property
    def in_points(self) -> Flags:
        """(markets,): those whose moves are measured in points."""
        return np.array([market.prices == "points" for market in self.markets.values()])

    @cached_property
    def late(self) -> Flags:
        """(markets,): those that close after the others' orders have filled."""
        return np.array([market.late and self.is_portfolio for market in self.markets.values()])

    @cached_property
    def scaled_paths(self) -> Floats:
        """A table: the running total of each market's scaled moves, as the others know it."""
        closes = (market.array("close") for market in self.markets.values())
        return self.as_known(forward_fill(scaled_path(close)) for close in closes)

    @cached_property
    def risk(self) -> RiskModel:
        """The markets' scaled moves and correlations."""
        paths = self.scaled_paths
        moves = np.empty_like(paths)
        moves[:1] = np.nan
        np.subtract(paths[1:], paths[:-1], out=moves[1:])
        return RiskModel(moves, self.bars_per_year)

    # Between a market's own bars and tables. An array that is too short covers the market's last bars.

    def table(self, columns: Iterable[Floats | Flags], blank: float = 0.0) -> Floats:
        """Each market's values on its own dates, and `blank` on the others."""
        table = np.full(self.known.shape, blank, order="F")
        for column, (rows, values) in enumerate(zip(self.rows.values(), columns, strict=True)):
            table[rows[len(rows) - len(values) :], column] = values
        return table

    def latest(self, columns: Iterable[Floats | Flags]) -> Floats:
        """Each market's last value; 0 before its first, where that is NaN, and once the market is stale."""
        return self._taken(map(blanks_as_zero, columns), self.last_bar, blank=0.0)

    def as_known(self, columns: Iterable[Floats | Flags]) -> Floats:
        """Each market's last value that the others may use; NaN where there is none."""
        return self._taken(columns, self.known, blank=np.nan)

    def frame(self, table: NDArray[Any]) -> pd.DataFrame:
        """A table with its dates and names."""
        return pd.DataFrame(table, self.dates, self.labels, copy=False)

    # Between tables and cells. A cell is one bar of one market. They are numbered market by market.

    @cached_property
    def first_cell(self) -> Ints:
        """(markets + 1,): the number of each market's first bar, and then that of all cells."""
        return np.cumsum([0, *map(len, self.rows.values())])

    @cached_property
    def cell_rows(self) -> Ints:
        """(cells,): each one's row."""
        return np.concatenate(list(self.rows.values()), dtype=np.int32)

    @cached_property
    def cell_columns(self) -> Ints:
        """(cells,): each one's column."""
        return np.arange(len(self.names), dtype=np.int32).repeat(np.diff(self.first_cell))

    def cells_of(self, column: int) -> slice:
        """The numbers of one market's bars."""
        return slice(self.first_cell[column], self.first_cell[column + 1])

    def by_cell(self, table: NDArray[Cell]) -> NDArray[Cell]:
        """A table's value for each bar."""
        return table.T[self.has_bar.T]

    def seen_by_cell(self, table: Floats) -> Floats:
        """Of a table that rests on all markets, the latest row that each bar may see."""
        places, is_blind = self._seen_places
        values = table.ravel(order="F").take(places)
        values[is_blind] = np.nan
        return values

    def spread(self, by_cell: Floats) -> Floats:
        """The table of these values, with NaN where a market has no bar."""
        table = np.full(self.known.shape, np.nan, by_cell.dtype, order="F")
        table.T[self.has_bar.T] = by_cell
        return table

    # Other panels of the same markets.

    def cut(self, bars: Mapping[str, int]) -> Self:
        """With only the first so many bars of each market, and the dates up to the last of those."""
        length = 1 + max(rows[bars[name] - 1] for name, rows in self.rows.items() if bars[name])
        return self._first(int(length), [bars[name] for name in self.names])

    def until(self, length: int) -> Self:
        """With only the first so many dates, and the bars that are known to all by then."""
        counts = self.known[:length].max(axis=0) + 1
        earlier = self._first(length, counts.tolist())
        for column, frame in self._frames.copy().items():  # Another thread may add to them.
            if isinstance(column, str):  # Another component's output is not kept: it may look ahead.
                earlier._frames[column] = frame.iloc[:length]
        return earlier

    def with_views(self, views: Mapping[str, Markets]) -> Self:
        """With other prices or related markets on the same bars, as after shuffling."""
        return replace(self, views={name: views[name] for name in self.views})

    def scratch_copy(self) -> Self:
        """One that takes with it the frames that it gathers, so that their memory is freed."""
        return replace(self)

    def __getstate__(self) -> dict[str, Any]:
        """What has been worked out stays behind."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"_frames": {}, "_locks": {}}

    def _first(self, length: int, counts: Sequence[int]) -> Self:
        views = {}
        rows = {}
        seen = self.seen[:length].copy(order="F")
        for column, (name, count) in enumerate(zip(self.names, counts, strict=True)):
            views[name] = self.views[name].cut(0, count)
            rows[name] = self.rows[name][:count]
            dropped = self.rows[name][count:]
            seen[dropped[dropped < length], column] = -1
        known = np.minimum(self.known[:length], np.array(counts, np.int32) - 1, order="F")
        return type(self)(self.dates[:length], views, rows, known, seen, self.is_member[:length])

    @cached_property
    def _member(self) -> pd.DataFrame:
        return self.frame(self.is_member & (self.known >= 0))

    @cached_property
    def _seen_places(self) -> tuple[Ints, Ints]:
        """By cell, where the value that it sees lies in a flattened table; and the cells that see none."""
        rows = self.by_cell(self.seen)
        return self.cell_columns.astype(int) * len(self) + np.maximum(rows, 0), np.flatnonzero(rows < 0)

    def _taken(self, columns: Iterable[Floats | Flags], bars: Ints, blank: float) -> Floats:
        table = np.empty(self.known.shape, order="F")
        for column, (rows, values) in enumerate(zip(self.rows.values(), columns, strict=True)):
            # A bar of -1 takes the blank at the end.
            padded = np.full(len(rows) + 1, blank)
            padded[len(rows) - len(values) : -1] = values
            padded.take(bars[:, column], out=table[:, column], mode="wrap")
        return table

    def _known_column(self, column: str) -> Floats:
        if column not in self:
            offered = sorted({name for market in self.markets.values() for name in market.bars.columns})
            raise EnsembleError(f"no market has the column '{column}'. {suggest(column, offered)}")
        nothing = np.zeros(0)
        markets = self.markets.values()
        table = self.as_known(one.array(column) if column in one else nothing for one in markets)
        if column in OF_ONE_BAR:
            np.copyto(table, np.nan, where=~self.has_news)
        return table


def latest_bars(own: Times, times: Times, bars_per_year: float) -> Ints:
    """At each of `times`, the latest of a market's `own` bars; -1 before its first, and once it is stale."""
    return _latest_bars(own, times.searchsorted(own), times, bars_per_year)


def _latest_bars(own: Times, rows: Ints, times: Times, bars_per_year: float) -> Ints:
    """`rows` has, for each of its `own` bars, the first of the `times` that is no earlier."""
    latest: Ints = np.bincount(rows, minlength=len(times))[: len(times)].cumsum() - 1
    if len(own):
        patience = max(LONGEST_HOLIDAY_DAYS, STALE_BARS * 365.25 / bars_per_year)
        days_waited = (times - own.take(latest)) / np.timedelta64(1, "D")
        latest[days_waited > patience] = -1
    return latest
