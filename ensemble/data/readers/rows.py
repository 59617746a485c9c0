"""Which rows are one market's bars, and which are blanks, footers or other markets."""

import re
import reprlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags
from ensemble.core.errors import suggest
from ensemble.data.readers.contents import looks_like_date
from ensemble.data.readers.price_columns import Layout
from ensemble.data.readers.table import SAMPLE, Column, Unreadable, counted, flags, listed, matches


def select_rows(layout: Layout, symbol: str | None, notes: list[str]) -> Flags:
    date, close = layout["date"], layout.get("close") or layout["adj_close"]
    keep = date.has_digit()
    _drop_footer(date, close, keep)
    if not keep.all():
        end = len(keep) - int(keep[::-1].argmax()) if keep.any() else 0
        among_bars = ~keep & (np.arange(len(keep)) < end)
        priced = close.has_digit()
        date.refuse(among_bars & priced, "is not a date, but its row has a price. Correct or remove the row.")
        skipped = ~keep & (priced | (matches(date.cells, r"\S") if date.is_text else False))
        if skipped.any():
            row = int(skipped.argmax())
            first = f"line {date.lines[row]}, {reprlib.repr(date.cells[row].as_py() or '')}"
            notes.append(
                f"Skipped {counted(int(skipped.sum()), 'line')} with no date, the first being {first}."
            )
    if "symbol" in layout:
        keep &= _of_symbol(layout["symbol"], keep, symbol)
    return keep


def _drop_footer(date: Column, close: Column, keep: Flags) -> None:
    """Unmark last rows such as 'Downloaded on 2 May 2024', which have figures but are no bars."""
    for row in np.flatnonzero(keep)[:-SAMPLE:-1] if date.is_text else ():
        text, price = date.cells[row].as_py(), str(close.cells[row].as_py())
        is_prose = re.search(r"^\W*[^\W\d]{4}|[^\W\d]{3} +[^\W\d]{2}", text)
        is_figure = re.fullmatch(r"[-\d.e+ ]+", text)
        if looks_like_date(text) or is_figure or (re.search(r"\d", price) and not is_prose):
            return
        keep[row] = False


def _of_symbol(column: Column, dated: Flags, symbol: str | None) -> Flags:
    names = pc.utf8_trim_whitespace(column.cells.cast(pa.string())).fill_null("")
    held = [name for name in names.filter(dated).unique().to_pylist() if name]
    if symbol is None or not held:
        if len(held) > 1:
            raise Unreadable(f"it holds several markets: {listed(held)}.", setting="symbol")
        return dated
    same = [symbol] if symbol in held else [name for name in held if name.casefold() == symbol.casefold()]
    if len(same) != 1:
        raise Unreadable(f"it has no symbol {symbol!r}. {suggest(symbol, held)}")
    if len(held) == 1:
        return dated
    column.refuse(dated & flags(pc.equal(names, "")), "names no market. Fill in the row's symbol.")
    return flags(pc.equal(names, same[0]))
