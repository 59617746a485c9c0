"""Which column is which, in a file that may hold many markets side by side.

Roles are given out in turn, each among the columns that are still free: those that the source states, the
dates, the symbol, and the prices. The other columns of numbers are *fields*, such as `carry`, which are never
treated as prices. Where two columns could be the close, the file is refused: a wrong guess would be silent.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.errors import suggest
from ensemble.core.markets import COLUMNS
from ensemble.core.text import listed
from ensemble.data.readers.headings import MEANINGS, PRICES, SIDES, Meaning, key, meaning, meanings, words
from ensemble.data.readers.symbols import holds_symbol
from ensemble.data.readers.table import Column, Unreadable, most
from ensemble.data.source import Role, Source

Layout = dict[Role, Column]
"""The column that has each role. There is always a date, and a close or an adjusted close."""

NOT = ("not", "non", "un")
"""Words that make a heading such as `Un Adj Close` no adjusted close."""
ROW_NUMBERS = re.compile(r"|unnamed\d+|index|id|no|row|x")
"""The headings of a column that only counts the rows."""
TIME = re.compile(r"\d\d?:\d\d.*|0\d[0-5]\d([0-5]\d)?|[12]\d[0-5]\d00")
"""A time of day in a file with no header: 9:30, 0930, 153000."""
WHEN: tuple[Role, ...] = ("date", "time")
BY_POSITION: tuple[Role, ...] = ("open", "high", "low", "close", "volume")
NAME_CLOSE = "columns: {close: N}, where N is the close's position counted from 1,"
MAX_FIELDS = 64
"""Past this many, the other columns are other markets, and keeping them for each would exhaust memory."""


def headings_first(columns: list[Column]) -> list[Column]:
    """Where there are levels of labels, as in yfinance, put the one that says Open or Close first."""
    scores = []
    for level in zip_longest(*(column.labels for column in columns), fillvalue=""):
        roles = {found.role for found in meanings(level)}.intersection(PRICES)
        scores.append(("close" in roles, len(roles)))
    top = scores.index(max(scores)) if scores else 0

    def reordered(column: Column) -> Column:
        above, heading, below = column.labels[:top], column.labels[top : top + 1], column.labels[top + 1 :]
        return replace(column, labels=heading + above + below) if above and any(heading) else column

    return list(map(reordered, columns))


def find_layout(columns: list[Column], source: Source) -> Layout:
    """The column for each role that the file has: as the source states, or by heading, or by position.

    >>> from ensemble.data.readers.table import find_header
    >>> rows = [["Date", "SPY.Close", "TLT.Close"], ["2020-01-02", "324.87", "137.01"]]
    >>> columns = find_header(rows).over([pa.array([cell]) for cell in rows[1]])
    >>> layout = find_layout(columns, Source(path="wide.csv", symbol="TLT"))
    >>> {role: column.position for role, column in layout.items()}
    {'close': 3, 'date': 1}
    """
    stated = _stated_roles(columns, source)
    layout, free = find_keys(columns, source)
    if not any(column.labels for column in free):
        layout = _by_position(free, layout) | layout
    elif "close" in stated or "adj_close" in stated:
        layout = _beside_stated(free, close_of(stated)) | layout
    else:
        layout = _price_columns(free, source.symbol, is_long="symbol" in layout) | layout

    for role in WHEN:
        if role in layout and role not in stated:
            between = columns[layout[role].position : close_of(layout).position - 1]
            layout[role] = _nearest_like(layout[role], between, source.symbol)
    return layout


def find_keys(columns: list[Column], source: Source) -> tuple[Layout, list[Column]]:
    """The stated columns and those that say whose each row is and when; and the others, with their claims."""
    stated = _stated_roles(columns, source)
    free = _unused(columns, stated)
    claims = meanings([column.heading for column in free])
    free = [replace(column, meaning=claim) for column, claim in zip(free, claims, strict=True)]
    layout = _when(free, stated) | stated
    free = _unused(free, layout)
    for column in _symbol_columns(free, source.symbol)[:1]:
        if not column.meaning.rank or not column.is_numeric():  # a column headed Stock may hold its prices
            layout.setdefault("symbol", column)
    return layout, free


def _stated_roles(columns: list[Column], source: Source) -> Layout:
    return {role: _stated(columns, which) for role, which in (source.columns or {}).items()}


def close_of(layout: Layout) -> Column:
    """The column that every layout has: the close, or else the adjusted close."""
    return layout.get("close") or layout["adj_close"]


def _unused(columns: list[Column], layout: Layout) -> list[Column]:
    """The columns that have no role yet."""
    used = {column.position for column in layout.values()}
    return [column for column in columns if column.position not in used]


def _claiming(columns: list[Column], *roles: Role) -> list[Column]:
    """The columns whose headings claim one of these roles."""
    return [column for column in columns if column.meaning.role in roles]


def _of_market(columns: list[Column], market: str = "") -> list[Column]:
    """The columns whose headings name this market, or none."""
    return [column for column in columns if column.meaning.market in ("", market)]


def _best(columns: list[Column], role: Role) -> list[Column]:
    """The columns with the best claim to a role."""
    rivals = _claiming(columns, role)
    best = min((column.meaning.rank for column in rivals), default=0)
    return [column for column in rivals if column.meaning.rank == best]


def _symbol_columns(free: list[Column], symbol: str | None) -> list[Column]:
    """Those with the best claim to name the market. Of PERMNO and TICKER, it is the one with the symbol."""
    best = _best(free, "symbol")
    if symbol is None or len(best) < 2:
        return best
    return [column for column in best if holds_symbol(column, symbol)] or best


def _stated(columns: list[Column], which: int | str) -> Column:
    """The column at this position, or under this heading: as it is written, or else in any spelling."""
    if isinstance(which, int) and which <= len(columns):
        return columns[which - 1]
    for spelling in (str, key):
        named = [column for column in columns if spelling(column.heading) == spelling(str(which))]
        if len(named) > 1:
            raise Unreadable(f"several columns are headed {which!r}. Give the position in 'columns' instead.")
        if named:
            return named[0]
    hint = suggest(which, [column.heading for column in columns if column.heading])
    raise Unreadable(f"it has {len(columns)} columns, and none is {which!r}, as 'columns' says. {hint}")


def _when(free: list[Column], stated: Layout) -> Layout:
    """The column of dates, and of times where they stand apart. One headed Time may hold both."""
    date, times = stated.get("date") or _date_column(free), _best(free, "time")
    if not times or times[0] is date or not times[0].sample:
        return {"date": date}
    if not times[0].is_dated() and not times[0].is_counted(digits=9):
        return {"date": date, "time": times[0]}
    return {"date": date if ":" in "".join(date.sample[:1]) else times[0]}


def _date_column(free: list[Column]) -> Column:
    """By its heading if the cells agree, else by its cells, else by its heading alone."""
    headed = _best(free, "date") + _best(free, "time")
    if free and "date" in map(key, free[0].labels):  # as yfinance puts it
        headed.append(free[0])
    agreeing = (column for column in headed if column.is_dated() or column.is_counted(digits=8))
    counts = (column for column in free if not column.meaning.role and column.is_counted(digits=6))
    for column in chain(agreeing, filter(Column.is_dated, free), _joined_date(free), headed, counts):
        return column
    if free and not any(column.sample for column in free):
        return free[0]
    setting = "columns: {date: N}, where N is the dates' position counted from 1, and if need be date_format"
    raise Unreadable("no column of dates was found.", setting=setting)


def _joined_date(free: list[Column]) -> Iterator[Column]:
    """Columns of year, month and day, as one."""
    parts = {key(column.heading): column for column in free}
    if {"year", "month", "day"} <= set(parts):
        fields = [parts[name].cells.cast(pa.string()) for name in ("year", "month", "day")]
        yield replace(parts["year"], cells=pc.binary_join_element_wise(*fields, "-"))


def _nearest_like(first: Column, between: list[Column], symbol: str | None) -> Column:
    """Markets pasted side by side each bring their own dates, which stand last before their prices."""

    def heading(column: Column) -> set[str]:
        return set(words(re.sub(r"\d", "", column.heading))) - set(words(symbol or ""))

    for column in reversed(between):
        own = heading(column)
        is_alike = own == heading(first) or (own & set(WHEN) and own <= heading(first))
        if is_alike if own else first.is_dated() and column.is_dated():
            return column
    return first


def _by_position(free: list[Column], layout: Layout) -> Layout:
    """With no header: a symbol, the date, a time, then a close alone or open, high, low, close, volume."""
    found: Layout = {}
    after = [column for column in free if column.position > layout["date"].position and column.sample]
    if len(after) > 1 and _holds_times(*after[:2]):
        found["time"] = after.pop(0)
    for column in filter(holds_names, free):
        found.setdefault("symbol", column)
        if column in after:
            after.remove(column)
    if "close" in layout or "adj_close" in layout:
        return found
    if len(after) in (0, 2, 3):
        problem = f"it has no header, and {len(after)} columns after the date do not say which is the close."
        raise Unreadable(problem, setting=NAME_CLOSE)
    roles: tuple[Role, ...] = ("close",) if len(after) == 1 else BY_POSITION
    return found | dict(zip(roles, after, strict=False))


def _holds_times(column: Column, following: Column) -> bool:
    """153000 could be an open too, but then the following column would be its high, and look the same."""
    may_be_open = ":" not in column.sample[0] and most(re.compile(r"\d{6}").fullmatch, following.sample)
    return most(TIME.fullmatch, column.sample) and not may_be_open


def holds_names(column: Column) -> bool:
    """Whether its cells are mostly words, as tickers are."""
    has_letters = most(re.compile(r"\W?[A-Za-z]").match, column.sample)
    return has_letters and not column.is_dated() and not column.is_numeric()


def _beside_stated(free: list[Column], close: Column) -> Layout:
    """The unstated prices. A stated close is taken as it is, unadjusted.

    Where every bar's headings repeat, the second close goes with the second open, and so on.
    """
    plain = _of_market(free)
    rivals = _claiming(plain, "close")
    place = sum(rival.position < close.position for rival in rivals)
    layout: Layout = {}
    for role in BY_POSITION:
        found = _best(plain, role)
        if len(found) in (1, len(rivals) + 1):
            layout[role] = found[place if len(found) > 1 else 0]
    return layout


def _price_columns(free: list[Column], symbol: str | None, is_long: bool) -> Layout:
    """One market's prices among the columns: the symbol's if there is one, or else the only market's.

    The columns are narrowed to one side of a quote and one market, and each role goes to its best claim among
    those. With no claim to the close, a lone column of numbers is taken for it. A file that `is_long` has
    a column of symbols, so there the symbol chooses rows and not columns.
    """
    symbol = None if is_long else symbol
    free = _without_overlay(free)
    if side := _side(_claiming(free, *PRICES), symbol):
        free = [_seen_from(side, column) for column in free]
        symbol = None if key(symbol or "") == side else symbol
    prices = _claiming(free, *PRICES)
    if symbol is not None and (own := [column for column in free if _is_of(column, symbol)]):
        free, prices = own, _claiming(own, *PRICES)
        if len(own) == 1 and (not prices or key(own[0].heading) == key(symbol)):
            return {"close": own[0]}
    elif _claiming(_of_market(prices), "close", "adj_close"):
        prices = _without_sparse(_plain(prices))
        _refuse_symbol(symbol, _best(prices, "close"))
    else:
        _refuse_symbol(symbol, free)

    closes = _best(prices, "close") or _best(prices, "adj_close")
    if not closes or (closes[0].meaning.market and len(prices) == 1):
        return {"close": _only_values(free)}
    if len(markets := dict.fromkeys(map(_market, closes))) > 1 and not is_long:
        setting = f"symbol, or if they are not markets {NAME_CLOSE}"
        raise Unreadable(f"it holds several markets: {listed(markets)}.", setting=setting)
    if len(closes) > 1:
        raise Unreadable(f"any of {_placed(closes)} could be the close.", setting=NAME_CLOSE)
    if market := closes[0].meaning.market:
        volumes = _best(prices, "volume")  # a lone one has a unit of its own, as in Volume (BTC)
        prices = _of_market(prices, market) + (volumes if len(volumes) == 1 else [])
    return {role: found[0] for role in PRICES if (found := _best(prices, role))}


def _without_overlay(free: list[Column]) -> list[Column]:
    """A chart's own bar may end at Last, with a study that has its own Close further to the right."""
    seen: dict[Role | None, Meaning] = {}
    for column in _claiming(free, *PRICES):
        role = column.meaning.role
        bar_is_over = role == "volume" or (role in seen and role != "close")
        if bar_is_over and "low" in seen and seen.get("close") == MEANINGS["last"]:
            return [one for one in free if one.position < column.position or one.meaning != MEANINGS["close"]]
        seen.setdefault(role, column.meaning)
    return free


def _side(prices: list[Column], symbol: str | None) -> str | None:
    """The side to take, in a file whose only closes are of bid, ask or middle quotes."""
    quoted = {column.meaning.market for column in _claiming(prices, "close", "adj_close")}
    if symbol is not None and key(symbol) in quoted.intersection(SIDES) and len(quoted) > 1:
        return key(symbol)
    is_quote = quoted <= set(SIDES) and len(prices) > 1  # alone among other columns, BID is a ticker
    return min(quoted, key=SIDES.index, default=None) if is_quote else None


def _seen_from(side: str, column: Column) -> Column:
    """On the bid side, BidOpen is a plain open and AskOpen is no price at all."""
    is_own = column.meaning.market in ("", side)
    return replace(column, meaning=column.meaning._replace(market="") if is_own else Meaning())


def _plain(prices: list[Column]) -> list[Column]:
    """Beside a plain Close, `52 Week High` is no high, but `Volume BTC` or `Adj Close (USD)` will do."""
    plain = _of_market(prices)
    if not _claiming(plain, "volume"):
        plain += _best(prices, "volume")
    if not _claiming(plain, "adj_close"):
        adjusted = _claiming(prices, "adj_close")
        plain += [one for one in adjusted if not one.meaning.rank and one.meaning.market not in NOT]
    return plain


def _without_sparse(prices: list[Column]) -> list[Column]:
    """A close that is mostly blank, such as Settle in an intraday file, gives way to a fuller one."""
    closes = _claiming(prices, "close")
    if closes == _best(closes, "close"):
        return prices
    filled = {column: column.has_digit().sum() for column in closes}
    return [column for column in prices if column not in filled or 2 * filled[column] >= max(filled.values())]


def _market(column: Column) -> str:
    """The market that a column's labels name, if they name one."""
    if column.meaning.role not in PRICES:
        return column.heading
    return column.meaning.market.upper() or next(filter(None, column.labels[1:]), "")


def _is_of(column: Column, symbol: str) -> bool:
    """Whether the column's heading, or any label of it, names this market."""
    labels = map(words, filter(None, column.labels))
    return column.meaning.market == key(symbol) != "" or words(symbol) in labels


def _refuse_symbol(symbol: str | None, columns: list[Column]) -> None:
    """Refuse a symbol that no column is of, unless they name no market at all."""
    if symbol is not None and (named := list(filter(None, map(_market, columns)))):
        raise Unreadable(f"it has no symbol {symbol!r}. {suggest(symbol, named)}")


def _only_values(free: list[Column]) -> Column:
    """The one column of numbers, as in a FRED series, unless it is plainly an open or a volume."""
    named = [column for column in free if not _numbers_rows(column)] or free
    values = named if len(named) == 1 else list(filter(Column.is_numeric, named))
    if len(values) == 1 and not _claiming(_of_market(values), *PRICES):
        return values[0]
    problem = f"no close was found among {_placed(named) or 'its columns'}."
    raise Unreadable(problem, setting=f"symbol if each is a market, or else {NAME_CLOSE}")


def _numbers_rows(column: Column) -> bool:
    """A heading that is lost to a wrong encoding is not a blank one."""
    is_lost = re.search("[?\ufffd]", column.heading)
    return not is_lost and ROW_NUMBERS.fullmatch(key(column.heading)) is not None


def _placed(columns: list[Column]) -> str:
    """The first dozen headings, each with the position that `columns` would name it by."""
    shown = [f"{column.heading[:40]!r} ({column.position})" for column in columns]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def find_fields(columns: list[Column], layout: Layout, source: Source, notes: list[str]) -> dict[str, Column]:
    """The columns of numbers that have no role, each under its heading in lower case, as `net_long`.

    A blank column counts, since its numbers may begin in rows that are yet to come.
    """
    close, spare = close_of(layout), _unused(columns, layout)
    own_names = (key(source.symbol or ""), key(source.path.stem if source.path else source.dataset or ""))
    if not meaning(close.heading).role and key(close.heading) not in (*own_names, "c"):
        spare.append(close)  # a lone series, such as net_long, answers to its own heading too
    names = {column: words(column.heading) for column in spare}
    if source.symbol and "symbol" not in layout and _without(source.symbol, close) is not None:
        names = {column: _without(source.symbol, column) or [] for column in spare}
    spare = [column for column in spare if _may_be_field(names[column])]
    if len(spare) > MAX_FIELDS:
        notes.append(f"Kept no fields: its {len(spare)} other columns are past the limit of {MAX_FIELDS}.")
        return {}
    numeric = {
        column: "_".join(names[column]) for column in spare if column.is_numeric() or not column.sample
    }
    if repeated := [name for name, count in Counter(numeric.values()).items() if count > 1]:
        notes.append(f"Left out the columns that share a heading: {listed(repeated)}.")
    return {name: column for column, name in numeric.items() if name not in repeated}


def _without(symbol: str, column: Column) -> list[str] | None:
    """The heading's words apart from the symbol, or None if the column is another market's."""
    heading, own = words(column.heading), words(symbol)
    if heading[: len(own)] == own:
        return heading[len(own) :]
    if heading[-len(own) :] == own:
        return heading[: -len(own)]
    return heading if own in map(words, column.labels) else None


def _may_be_field(parts: list[str]) -> bool:
    """Not a row number, a date, a symbol, an adjusted price or a second column under a price's name."""
    joined, found = "".join(parts), meaning(" ".join(parts))
    if ROW_NUMBERS.fullmatch(joined) or joined in (*COLUMNS, "year") or joined.removeprefix("adj") in COLUMNS:
        return False
    return found.role in (None, *COLUMNS)
