"""Which column is which, in a file that may hold many markets side by side."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.errors import suggest
from ensemble.core.text import listed
from ensemble.data.readers.headings import MEANINGS, PRICES, SIDES, Meaning, key, meanings, words
from ensemble.data.readers.table import Column, Unreadable, most
from ensemble.data.source import Role, Source

Layout = dict[Role, Column]
Known = dict[Column, Meaning]
"""The columns whose headings mean something."""

NOT = ("not", "non", "un")
ROW_NUMBERS = re.compile(r"|unnamed\d+|index|id|no|row|x")
TIME = re.compile(r"\d\d?:\d\d.*|0\d[0-5]\d([0-5]\d)?|[12]\d[0-5]\d00")
WHEN: tuple[Role, ...] = ("date", "time")
BY_POSITION: tuple[Role, ...] = ("open", "high", "low", "close", "volume")
NAME_CLOSE = "columns: {close: N}, where N is the close's position counted from 1,"


def find_layout(columns: list[Column], source: Source) -> Layout:
    """The column for each role that the file has: as the source states, or by heading, or by position."""
    layout = _roles(columns, source)
    before = columns[: close_of(layout).position - 1]
    for role in WHEN:
        if role in layout and role not in (source.columns or {}):
            layout[role] = _nearest_like(layout[role], before, source.symbol)
    return layout


def close_of(layout: Layout) -> Column:
    """The column that every layout has: the close, or else the adjusted close."""
    return layout.get("close") or layout["adj_close"]


def _nearest_like(first: Column, before: list[Column], symbol: str | None) -> Column:
    """Markets pasted side by side each bring their own dates, which stand before their prices."""

    def heading(column: Column) -> set[str]:
        return set(words(re.sub(r"\d", "", column.heading))) - set(words(symbol or ""))

    for column in reversed(before[before.index(first) + 1 :] if first in before else []):
        own = heading(column)
        is_alike = own == heading(first) or (own & set(WHEN) and own <= heading(first))
        if is_alike if own else first.is_dated() and column.is_dated():
            return column
    return first


def _roles(columns: list[Column], source: Source) -> Layout:
    """The stated columns first, then the dates, then the symbol, then the prices among those left."""
    stated = {role: _stated(columns, which) for role, which in (source.columns or {}).items()}
    free = [column for column in columns if column not in stated.values()]
    found = meanings([column.heading for column in free])
    known = {column: meaning for column, meaning in zip(free, found, strict=True) if meaning}
    layout = _when(free, known, stated) | stated
    free = [column for column in free if column not in layout.values()]
    known = {column: known[column] for column in free if column in known}
    if not any(column.labels for column in free):
        return _by_position(free, layout) | layout
    for column in _best(known, "symbol")[:1]:
        if not known[column].rank or not column.is_numeric():  # a column headed Stock may hold its prices
            layout.setdefault("symbol", column)
    if "close" in stated or "adj_close" in stated:
        return _beside_stated(known, close_of(stated)) | layout
    return _price_columns(free, known, None if "symbol" in layout else source.symbol) | layout


def headings_first(columns: list[Column]) -> list[Column]:
    """Where there are levels of labels, put the one that says Open or Close first."""
    levels = list(zip_longest(*(column.labels for column in columns), fillvalue=""))
    roles = [{found.role for found in meanings(level) if found and found.role in PRICES} for level in levels]
    top = max(range(len(levels)), key=lambda n: ("close" in roles[n], len(roles[n])), default=0)

    def reordered(column: Column) -> Column:
        above, heading, below = column.labels[:top], column.labels[top : top + 1], column.labels[top + 1 :]
        return replace(column, labels=heading + above + below) if any(heading) else column

    return [reordered(column) for column in columns]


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
    date, times = stated.get("date") or _date_column(free, known), _best(known, "time")
    if not times or times[0] is date or not times[0].sample():
        return {"date": date}
    if not times[0].is_dated() and not times[0].is_counted(digits=9):
        return {"date": date, "time": times[0]}
    return {"date": date if ":" in "".join(date.sample()[:1]) else times[0]}


def _date_column(free: list[Column], known: Known) -> Column:
    """By its heading if the cells agree, else by its cells, else by its heading alone."""
    headed = _best(known, "date") + _best(known, "time")
    headed += [column for column in free[:1] if "date" in map(key, column.labels)]  # as yfinance puts it
    unknown = [column for column in free if column not in known]
    choices = (
        (column for column in headed if column.is_dated() or column.is_counted(digits=8)),
        (column for column in free if column.is_dated()),
        _joined_date(free),
        iter(headed),
        (column for column in unknown if column.is_counted(digits=6)),
        (column for column in free[:1] if not any(other.sample() for other in free)),
    )
    for choice in choices:
        if column := next(choice, None):
            return column
    setting = "columns: {date: N}, where N is the dates' position counted from 1, and if need be date_format"
    raise Unreadable("no column of dates was found.", setting=setting)


def _joined_date(free: list[Column]) -> Iterator[Column]:
    """Columns of year, month and day, as one."""
    parts = {key(column.heading): column for column in free}
    if {"year", "month", "day"} <= set(parts):
        fields = [parts[name].cells.cast(pa.string()) for name in ("year", "month", "day")]
        yield replace(parts["year"], cells=pc.binary_join_element_wise(*fields, "-"))


def _by_position(free: list[Column], layout: Layout) -> Layout:
    """With no header: a symbol, the date, a time, then a close alone or open, high, low, close, volume."""
    found: Layout = {}
    after = [column for column in free if column.position > layout["date"].position and column.sample()]
    if len(after) > 1 and most(map(TIME.fullmatch, after[0].sample())) and _may_be_times(after):
        found["time"] = after.pop(0)
    names = [c for c in free if most(re.match(r"\W?[A-Za-z]", cell) for cell in c.sample())]
    names = [c for c in names if not c.is_dated() and not c.is_numeric()]
    if names:
        found["symbol"] = names[0]
    if "close" in layout or "adj_close" in layout:
        return found
    after = [column for column in after if column not in names]
    if len(after) in (0, 2, 3):
        problem = f"it has no header, and {len(after)} columns after the date do not say which is the close."
        raise Unreadable(problem, setting=NAME_CLOSE)
    roles: tuple[Role, ...] = ("close",) if len(after) == 1 else BY_POSITION
    return found | dict(zip(roles, after, strict=False))


def _may_be_times(after: list[Column]) -> bool:
    """153000 could be an open too, but then the next column would be its high, and look the same."""
    return not most(re.fullmatch(r"\d{6}", cell) for cell in after[1].sample()) or ":" in after[0].sample()[0]


def _beside_stated(known: Known, close: Column) -> Layout:
    """The unstated prices. A stated close is taken as it is, unadjusted.

    Where every bar's headings repeat, the second close goes with the second open, and so on.
    """
    plain = {column: meaning for column, meaning in known.items() if not meaning.market}
    rivals = [column for column, meaning in plain.items() if meaning.role == "close"]
    place = sum(rival.position < close.position for rival in rivals)
    layout: Layout = {}
    for role in BY_POSITION:
        found = _best(plain, role)
        if len(found) in (1, len(rivals) + 1):
            layout[role] = found[place if len(found) > 1 else 0]
    return layout


def _best(known: Known, role: Role) -> list[Column]:
    """The columns with the best claim to a role."""
    ranks = {column: meaning.rank for column, meaning in known.items() if meaning.role == role}
    first = min(ranks.values(), default=0)
    return [column for column, rank in ranks.items() if rank == first]


def _price_columns(free: list[Column], known: Known, symbol: str | None) -> Layout:
    """One market's prices among the columns: the symbol's if there is one, or else the only market's."""
    known = _without_overlay({column: meaning for column, meaning in known.items() if meaning.role in PRICES})
    if side := _side(known, symbol):
        known = {c: found._replace(market="") for c, found in known.items() if found.market in ("", side)}
        symbol = None if key(symbol or "") == side else symbol
    if symbol is not None and (own := [c for c in free if _is_of(c, known.get(c), symbol)]):
        if len(own) == 1 and (own[0] not in known or key(own[0].heading) == key(symbol)):
            return {"close": own[0]}
        free, known = own, {column: known[column] for column in own if column in known}
    elif any(meaning.role in ("close", "adj_close") and not meaning.market for meaning in known.values()):
        known = _without_sparse(_plain(known))
        _refuse_symbol(symbol, (_market(column, known[column]) for column in _best(known, "close")))
    else:
        _refuse_symbol(symbol, (_market(column, known.get(column)) for column in free))
    closes = _best(known, "close") or _best(known, "adj_close")
    if not closes or (known[closes[0]].market and len(known) == 1):
        return {"close": _only_values(free, known)}
    _refuse_many(closes, known)
    market = _market(closes[0], known[closes[0]])
    if known[closes[0]].market:
        own = [column for column, meaning in known.items() if meaning.market in ("", key(market))]
        volumes = _best(known, "volume")  # a lone one has a unit of its own, as in Volume (BTC)
        known = {column: known[column] for column in (own + volumes if len(volumes) == 1 else own)}
    return {role: found[0] for role in PRICES if (found := _best(known, role))}


def _without_overlay(known: Known) -> Known:
    """A chart's own bar may end at Last, with a study that has its own Close further to the right."""
    seen: dict[Role, Meaning] = {}
    for count, meaning in enumerate(known.values()):
        bar_is_over = meaning.role == "volume" or (meaning.role in seen and meaning.role != "close")
        if bar_is_over and "low" in seen and seen.get("close") == MEANINGS["last"]:
            overlay = [column for column in list(known)[count:] if known[column] == MEANINGS["close"]]
            return {column: known[column] for column in known if column not in overlay}
        seen.setdefault(meaning.role, meaning)
    return known


def _side(known: Known, symbol: str | None) -> str | None:
    """The side to take, in a file whose only closes are of bid, ask or middle quotes."""
    quoted = {meaning.market for meaning in known.values() if meaning.role in ("close", "adj_close")}
    if symbol is not None and key(symbol) in SIDES and key(symbol) in quoted and len(quoted) > 1:
        return key(symbol)
    is_quote = quoted <= set(SIDES) and len(known) > 1  # alone among other columns, BID is a ticker
    return next((side for side in SIDES if is_quote and side in quoted), None)


def _plain(known: Known) -> Known:
    """Beside a plain Close, `52 Week High` is no high, but `Volume BTC` or `Adj Close (USD)` will do."""
    plain = {column: meaning for column, meaning in known.items() if not meaning.market}
    spare = {
        "volume": _best(known, "volume"),
        "adj_close": [
            c for c in _best(known, "adj_close") if not known[c].rank and known[c].market not in NOT
        ],
    }
    for role, columns in spare.items():
        if not any(meaning.role == role for meaning in plain.values()):
            plain |= {column: known[column] for column in columns}
    return plain


def _without_sparse(known: Known) -> Known:
    """A close that is mostly blank, such as Settle in an intraday file, gives way to a fuller one."""
    closes = [column for column, meaning in known.items() if meaning.role == "close"]
    if len({known[column].rank for column in closes}) < 2:
        return known
    filled = {column: column.has_digit().sum() for column in closes}
    sparse = [column for column in closes if 2 * filled[column] < max(filled.values())]
    return {column: meaning for column, meaning in known.items() if column not in sparse}


def _market(column: Column, meaning: Meaning | None) -> str:
    """The market that a column's labels name, if they name one."""
    if meaning is None:
        return column.heading
    return meaning.market.upper() or next(filter(None, column.labels[1:]), "")


def _is_of(column: Column, meaning: Meaning | None, symbol: str) -> bool:
    if meaning and meaning.market == key(symbol):
        return True
    return any(words(label) == words(symbol) for label in column.labels if label)


def _refuse_symbol(symbol: str | None, markets: Iterable[str]) -> None:
    if symbol is not None and (named := list(filter(None, markets))):
        raise Unreadable(f"it has no symbol {symbol!r}. {suggest(symbol, named)}")


def _refuse_many(closes: list[Column], known: Known) -> None:
    markets = dict.fromkeys(_market(column, known[column]) for column in closes)
    if len(markets) > 1:
        raise Unreadable(f"it holds several markets: {listed(markets)}.", setting="symbol")
    if len(closes) > 1:
        raise Unreadable(f"any of {_placed(closes)} could be the close.", setting=NAME_CLOSE)


def _only_values(free: list[Column], known: Known) -> Column:
    """The one column of numbers, as in a FRED series."""
    named = [column for column in free if not _numbers_rows(column)] or free
    values = named if len(named) == 1 else [column for column in named if column.is_numeric()]
    if len(values) == 1 and (values[0] not in known or known[values[0]].market):
        return values[0]
    problem = f"no close was found among {_placed(named) or 'its columns'}."
    raise Unreadable(problem, setting=f"symbol if each is a market, or else {NAME_CLOSE}")


def _numbers_rows(column: Column) -> bool:
    """A heading that is lost to a wrong encoding is not a blank one."""
    is_lost = re.search("[?\ufffd]", column.heading)
    return not is_lost and ROW_NUMBERS.fullmatch(key(column.heading)) is not None


def _placed(columns: list[Column]) -> str:
    shown = [f"{column.heading[:40]!r} ({column.position})" for column in columns]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")
