"""Which column is which."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.errors import suggest
from ensemble.data.readers.contents import is_counted, is_dated, is_numeric, most
from ensemble.data.readers.headings import PRICES, key, meanings, words
from ensemble.data.readers.price_columns import Known, Layout, best, price_columns
from ensemble.data.readers.table import Column, Unreadable
from ensemble.data.source import Role, Source

TIME = re.compile(r"\d\d?:\d\d.*|0\d[0-5]\d([0-5]\d)?|[12]\d[0-5]\d00")
WHEN: tuple[Role, ...] = ("date", "time")
BY_POSITION: tuple[Role, ...] = ("open", "high", "low", "close", "volume")
NAME_THEM = "columns (such as {date: 1, close: 2})"


def find_layout(columns: list[Column], source: Source) -> Layout:
    layout = _roles(columns, source)
    before = columns[: columns.index(layout.get("close") or layout["adj_close"])]
    for role in WHEN:
        if role in layout and role not in (source.columns or {}):
            layout[role] = _nearest_like(layout[role], before, source.symbol)
    return layout


def _nearest_like(first: Column, before: list[Column], symbol: str | None) -> Column:
    """Markets pasted side by side each bring their own dates, which stand before their prices."""

    def heading(column: Column) -> set[str]:
        return set(words(re.sub(r"\d", "", column.heading))) - set(words(symbol or ""))

    for column in reversed(before[before.index(first) + 1 :] if first in before else []):
        own = heading(column)
        if own and own == heading(first):
            return column
        if (own & set(WHEN) and own <= heading(first)) or (not own and is_dated(first) and is_dated(column)):
            return column
    return first


def _roles(columns: list[Column], source: Source) -> Layout:
    stated = {role: _stated(columns, which) for role, which in (source.columns or {}).items()}
    free = [column for column in columns if column not in stated.values()]
    found = meanings([column.heading for column in free])
    known = {column: meaning for column, meaning in zip(free, found, strict=True) if meaning}
    layout = _when(free, known, stated) | stated
    free = [column for column in free if column not in layout.values()]
    known = {column: known[column] for column in free if column in known}
    if not any(column.labels for column in free):
        return _by_position(columns, free, layout) | layout
    for column in best(known, "symbol")[:1]:
        if not known[column].rank or not is_numeric(column):  # a column headed Stock may hold its prices
            layout.setdefault("symbol", column)
    if "close" in stated or "adj_close" in stated:
        return _beside_stated(known) | layout
    return price_columns(free, known, None if "symbol" in layout else source.symbol) | layout


def headings_first(columns: list[Column]) -> list[Column]:
    """Where there are levels of labels, put the one that says Open or Close first."""
    depth = max((len(column.labels) for column in columns), default=0)
    levels = [[c.labels[n] if n < len(c.labels) else "" for c in columns] for n in range(depth)]
    roles = [{m.role for m in meanings(level) if m and m.role in PRICES} for level in levels]
    top = max(range(depth), key=lambda n: ("close" in roles[n], len(roles[n])), default=0)
    return [
        replace(c, labels=(c.labels[top], *c.labels[:top], *c.labels[top + 1 :]))
        if top < len(c.labels) and c.labels[top]
        else c
        for c in columns
    ]


def _stated(columns: list[Column], which: int | str) -> Column:
    if isinstance(which, int) and which <= len(columns):
        return columns[which - 1]
    named = [c for c in columns if c.heading == str(which)]
    named = named or [c for c in columns if key(c.heading) == key(str(which))]
    if len(named) > 1:
        raise Unreadable(f"several columns are headed {which!r}. Give the position in 'columns' instead.")
    if not named:
        hint = suggest(which, [column.heading for column in columns if column.heading])
        raise Unreadable(f"it has {len(columns)} columns, and none is {which!r}, as 'columns' says. {hint}")
    return named[0]


def _when(free: list[Column], known: Known, stated: Layout) -> Layout:
    """The column of dates, and of times where they stand apart."""
    date, times = stated.get("date") or _date_column(free, known), best(known, "time")
    if not times or times[0] is date or not times[0].sample():
        return {"date": date}
    if not is_dated(times[0]) and not is_counted(times[0], digits=9):
        return {"date": date, "time": times[0]}
    return {"date": date if ":" in "".join(date.sample()[:1]) else times[0]}


def _date_column(free: list[Column], known: Known) -> Column:
    """By its heading if the cells agree, else by its cells, else by its heading alone."""
    headed = best(known, "date") + best(known, "time")
    headed += [column for column in free[:1] if "date" in map(key, column.labels)]  # as yfinance puts it
    unknown = [column for column in free if column not in known]
    choices = (
        (column for column in headed if is_dated(column) or is_counted(column, digits=8)),
        (column for column in free if is_dated(column)),
        _joined_date(free),
        iter(headed),
        (column for column in unknown if is_counted(column, digits=6)),
        (column for column in free[:1] if not any(other.sample() for other in free)),
    )
    for choice in choices:
        if column := next(choice, None):
            return column
    raise Unreadable("no column of dates was found.", setting=f"{NAME_THEM} and, if need be, date_format")


def _joined_date(free: list[Column]) -> Iterator[Column]:
    """Columns of year, month and day, as one."""
    parts = {key(column.heading): column for column in free}
    if {"year", "month", "day"} <= set(parts):
        fields = [parts[name].cells.cast(pa.string()) for name in ("year", "month", "day")]
        yield replace(parts["year"], cells=pc.binary_join_element_wise(*fields, "-"))


def _by_position(columns: list[Column], free: list[Column], layout: Layout) -> Layout:
    """With no header: a symbol, the date, a time, then a close alone or open, high, low, close, volume."""
    found: Layout = {}
    later = set(columns[columns.index(layout["date"]) + 1 :])
    after = [column for column in free if column in later and column.sample()]
    if len(after) > 1 and most(map(TIME.fullmatch, after[0].sample())) and _may_be_times(after):
        found["time"] = after.pop(0)
    names = [c for c in free if most(re.match(r"\W?[A-Za-z]", cell) for cell in c.sample())]
    names = [c for c in names if not is_dated(c) and not is_numeric(c)]
    if names:
        found["symbol"] = names[0]
    if "close" in layout or "adj_close" in layout:
        return found
    after = [column for column in after if column not in names]
    if len(after) in (0, 2, 3):
        problem = f"it has no header, and {len(after)} columns after the date do not say which is the close."
        raise Unreadable(problem, setting=NAME_THEM)
    roles: tuple[Role, ...] = ("close",) if len(after) == 1 else BY_POSITION
    return found | dict(zip(roles, after, strict=False))


def _may_be_times(after: list[Column]) -> bool:
    """153000 could be an open too, but then the next column would be its high, and look the same."""
    return not most(re.fullmatch(r"\d{6}", cell) for cell in after[1].sample()) or ":" in after[0].sample()[0]


def _beside_stated(known: Known) -> Layout:
    """The unstated prices, where each has one column. A stated close is taken as it is, unadjusted."""
    plain = {column: meaning for column, meaning in known.items() if not meaning.market}
    return {role: found[0] for role in BY_POSITION if len(found := best(plain, role)) == 1}
