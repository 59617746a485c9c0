"""Which columns hold one market's prices, in a file that may hold many side by side."""

import re
from collections.abc import Iterable

from ensemble.core.errors import suggest
from ensemble.data.readers.contents import is_numeric
from ensemble.data.readers.headings import PRICES, Meaning, key, words
from ensemble.data.readers.table import Column, Unreadable, listed
from ensemble.data.source import Role

Layout = dict[Role, Column]
Known = dict[Column, Meaning]
NOT = ("not", "non", "un")
ROW_NUMBERS = re.compile(r"|unnamed\d+|index|id|no|row|x")


def best(known: Known, role: Role) -> list[Column]:
    """The columns with the best claim to a role."""
    ranks = {column: meaning.rank for column, meaning in known.items() if meaning.role == role}
    first = min(ranks.values(), default=0)
    return [column for column, rank in ranks.items() if rank == first]


def price_columns(free: list[Column], known: Known, symbol: str | None) -> Layout:
    known = {column: meaning for column, meaning in known.items() if meaning.role in PRICES}
    if symbol is not None and (own := [c for c in free if _is_of(c, known.get(c), symbol)]):
        if len(own) == 1 and (own[0] not in known or key(own[0].heading) == key(symbol)):
            return {"close": own[0]}
        free, known = own, {column: known[column] for column in own if column in known}
    elif any(meaning.role in ("close", "adj_close") and not meaning.market for meaning in known.values()):
        known = _plain(known)
        _refuse_symbol(symbol, (_market(column, known[column]) for column in best(known, "close")))
    else:
        _refuse_symbol(symbol, (_market(column, known.get(column)) for column in free))
    closes = best(known, "close") or best(known, "adj_close")
    if not closes or (known[closes[0]].market and len(known) == 1):
        return {"close": _only_values(free, known)}
    _refuse_many(closes, known)
    market = _market(closes[0], known[closes[0]])
    if known[closes[0]].market:
        known = {c: meaning for c, meaning in known.items() if meaning.market in ("", key(market))}
    return {role: found[0] for role in PRICES if (found := best(known, role))}


def _plain(known: Known) -> Known:
    """Beside a plain Close, `52 Week High` is no high, but `Volume BTC` or `Adj Close (USD)` will do."""
    plain = {column: meaning for column, meaning in known.items() if not meaning.market}
    spare = {
        "volume": best(known, "volume"),
        "adj_close": [
            c for c in best(known, "adj_close") if not known[c].rank and known[c].market not in NOT
        ],
    }
    for role, columns in spare.items():
        if not any(meaning.role == role for meaning in plain.values()):
            plain |= {column: known[column] for column in columns}
    return plain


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
        headings = listed(column.heading for column in closes)
        raise Unreadable(f"any of {headings} could be the close.", setting="columns (such as {close: 5})")


def _only_values(free: list[Column], known: Known) -> Column:
    """The one column of numbers, as in a FRED series."""
    named = [column for column in free if not ROW_NUMBERS.fullmatch(key(column.heading))] or free
    values = named if len(named) == 1 else [column for column in named if is_numeric(column)]
    if len(values) == 1 and (values[0] not in known or known[values[0]].market):
        return values[0]
    problem = f"no close was found among {listed(column.heading for column in named) or 'its columns'}."
    raise Unreadable(problem, setting="symbol or columns (such as {close: 2})")
