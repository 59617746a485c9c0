"""One market's rows in a file that has a column of symbols."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Floats, Times
from ensemble.core.errors import suggest
from ensemble.core.text import listed
from ensemble.data.bar_size import DAY
from ensemble.data.readers.headings import words
from ensemble.data.readers.table import Cells, Column, Unreadable, flags

MOST_NAMES = 4
"""The tickers that one company may have had."""
CONTRACT = re.compile(r"[FGHJKMNQUVXZ] ?\d{1,4}\b|[A-Z][-_ ]?\d{3,}|[A-Z]{3}[- ]?\d\d|^\d{4}-?\d\d$", re.I)
"""The month in a contract's symbol: ESH24, rb2405, NIFTY-MAR24, 202403."""
ORDINARY_MOVES = 6
"""The mean moves by which a price may change along with its ticker."""


def rows_of(column: Column, dated: Flags, symbol: str | None) -> Flags:
    """Which of the `dated` rows are this market's. With no symbol all are, if it may have been renamed."""
    names = symbols_in(column)
    held = [name for name in names.filter(dated).unique().to_pylist() if name]
    if symbol is None or not held:
        if len(held) > MOST_NAMES:
            raise _several(held)
        return dated
    same = [name for name in held if name.casefold() == symbol.casefold()]
    if symbol not in same and len(same) != 1:
        raise Unreadable(f"it has no symbol {symbol!r}. {suggest(symbol, held)}")
    if len(held) == 1:
        return dated
    column.refuse(dated & flags(pc.equal(names, "")), "names no market. Fill in the row's symbol.")
    return flags(pc.equal(names, symbol if symbol in same else same[0]))


def holds_symbol(column: Column, symbol: str) -> bool:
    """Whether any row is this market's."""
    return any(name.casefold() == symbol.casefold() for name in symbols_in(column).unique().to_pylist())


def require_one_market(column: Column, times: Times, closes: Floats, notes: list[str]) -> None:
    """Refuse several symbols, unless each takes over from the last with no break in the dates or the price.

    Futures contracts that follow each other are several, since the gap at each roll is no return.
    """
    coded = symbols_in(column).dictionary_encode()
    spellings = coded.dictionary.to_pylist()
    held = list(filter(None, spellings))
    if len(held) < 2:
        return
    codes = coded.indices.to_numpy()
    rows = np.argsort(times, kind="stable")
    rows = rows[(closes[rows] > 0) & np.array(list(map(bool, spellings)))[codes[rows]]]
    is_change = np.diff(codes[rows]) != 0
    if is_change.sum() != len(held) - 1 or is_change.all() or all(map(CONTRACT.search, held)):
        raise _several(held)

    pauses = np.diff(times[rows])
    moves = np.abs(np.diff(np.log(closes[rows])))
    longest_pause = max(7 * DAY, 2 * np.median(pauses))
    dates_run_on = (pauses > np.timedelta64(0, "D")) & (pauses <= longest_pause)
    price_runs_on = moves <= ORDINARY_MOVES * moves[~is_change].mean()
    if not (dates_run_on & price_runs_on)[is_change].all():
        raise _several(held)
    for row in rows[1:][is_change]:
        notes.append(
            f"Took it for one market, renamed {spellings[codes[row]]!r} on {times[row].astype('M8[D]')}."
        )


def bare_ticker(ticker: str) -> str:
    """What is left of a ticker however people, vendors and spreadsheets spell it.

    >>> bare_ticker("BRK.B") == bare_ticker("brk-b"), bare_ticker("0700")
    (True, '700')
    """
    return " ".join(words(ticker)).lstrip("0") or ticker


def symbols_in(column: Column) -> Cells:
    """The column's cells as text with no spaces around it, and empty where they are blank."""
    return pc.utf8_trim_whitespace(column.cells.cast(pa.string())).fill_null("")


def _several(held: list[str]) -> Unreadable:
    return Unreadable(f"it holds several markets: {listed(held)}.", setting="symbol")
