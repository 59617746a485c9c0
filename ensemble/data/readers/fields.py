"""Fields: a file's other columns of numbers, such as `carry`, which are never treated as prices."""

from collections import Counter
from contextlib import suppress

from ensemble.core.arrays import Floats
from ensemble.core.markets import COLUMNS
from ensemble.core.text import counted, listed
from ensemble.data.readers.headings import key, meaning, words
from ensemble.data.readers.layout import ROW_NUMBERS, Layout, close_of
from ensemble.data.readers.numbers import decimal_mark, read_field
from ensemble.data.readers.table import Column, Unreadable
from ensemble.data.source import Source

MAX_FIELDS = 64
"""Past this many, the other columns are other markets, and keeping them for each would exhaust memory."""


def find_fields(columns: list[Column], layout: Layout, source: Source, notes: list[str]) -> dict[str, Column]:
    """The columns of numbers that have no role, each under its heading in lower case, as `net_long`."""
    close = close_of(layout)
    spare = [column for column in columns if column not in layout.values()]
    own_names = (key(source.symbol or ""), key(source.path.stem if source.path else source.dataset or ""))
    if meaning(close.heading) is None and key(close.heading) not in (*own_names, "c"):
        spare.append(close)  # a lone series, such as net_long, answers to its own heading too
    named = [(words(column.heading), column) for column in spare]
    if source.symbol and "symbol" not in layout and _without(source.symbol, close) is not None:
        named = [(own, column) for column in spare if (own := _without(source.symbol, column))]
    named = [(parts, column) for parts, column in named if _may_be_field(parts)]
    if len(named) > MAX_FIELDS:
        notes.append(f"Kept no fields: its {len(named)} other columns are past the limit of {MAX_FIELDS}.")
        return {}
    numeric = [("_".join(parts), column) for parts, column in named if _holds_numbers(column)]
    counts = Counter(name for name, _ in numeric)
    if repeated := [name for name, count in counts.items() if count > 1]:
        notes.append(f"Left out the columns that share a heading: {listed(repeated)}.")
    return {name: column for name, column in numeric if name not in repeated}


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
    return found is None or found.role in COLUMNS


def _holds_numbers(column: Column) -> bool:
    """A blank column counts, since its numbers may begin in rows that are yet to come."""
    return column.is_numeric() or not column.sample()


def read_fields(
    fields: dict[str, Column], prices: list[Column], decimal: str | None, notes: list[str]
) -> dict[str, Floats]:
    """Each field's numbers. A cell that is no number is left blank, and never stops the reading."""
    with suppress(Unreadable):
        decimal = decimal or decimal_mark([*prices, *fields.values()], points_may_group=False)
    values = {}
    for name, column in fields.items():
        values[name], unread = read_field(column, decimal or ".")
        if unread.any():
            cells, line = counted(int(unread.sum()), "cell"), column.lines[unread.argmax()]
            notes.append(
                f"Took {cells} of '{name}' as blank for not being a number, the first on line {line}."
            )
    return values
