"""Prices, volumes and fields as people and vendors write them, read to the last bit.

A file has one decimal mark. A price that is no number stops the reading, because dropping it would move
returns between bars; a field's is left blank, with a note.
"""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Floats
from ensemble.core.text import counted
from ensemble.data.readers.headings import PRICES, key
from ensemble.data.readers.layout import Layout
from ensemble.data.readers.table import Cells, Column, Table, Unreadable, cast_or_none, flags, matches

Values = dict[str, Floats]
"""Columns of numbers by role or by name, each of shape (rows,), with NaN where one is missing."""
RANGE = ("open", "high", "low")
MISSING = ["", ".", "..", "...", "-", "--", "---", "\u2013", "\u2014", "?"]
MISSING += "na n/a n.a. nan <na> null none nd n/d nil missing #na #n/a".split()  # noqa: SIM905
MISSING += ["#n/a n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#wert!"]
CURRENCY = r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|gbx|chf|jpy|cad|aud|inr|cny|hkd|pln|sek|nok|dkk|zł|kr\.?)"
"""A sign or a code that may stand beside a price."""
MULTIPLES = {"k": "e3", "m": "e6", "b": "e9"}
"""As in a volume of 1.4M."""
OTHER = {".": ",", ",": "."}
"""The thousands mark that goes with each decimal mark."""
MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 1,234, which can be read in two ways."""
FIGURES = re.compile(r"[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
TELLING = r"[.,](\d\d?|\d{4,})(\D*)$|\d[.,]\d+[.,]\d"
"""A number that can be read in only one way."""
FIXED_POINT_HEADINGS = {"tsevent", "rtype", "publisherid"}
"""Databento's, whose raw prices are whole numbers of billionths, with the largest 64-bit number for none."""


def read_values(layout: Layout, decimal: str | None, table: Table, notes: list[str]) -> Values:
    """The numbers of the prices and the volume, by role.

    Currency and percent signs are dropped, so a yield of 4.25% is 4.25, and a marker such as `n/a` is NaN.
    Any other cell that is no finite number is refused, with its line.
    """
    columns = {role: layout[role] for role in PRICES if role in layout}
    if (close := columns.get("close")) and close.cells.null_count:  # such a row may announce a dividend
        for role in columns.keys() & set(RANGE):
            cells = pc.if_else(close.cells.is_valid(), columns[role].cells, None)
            columns[role] = replace(columns[role], cells=cells)
    decimal = decimal or decimal_mark(list(columns.values()), table.points_may_group)
    values: Values = {}
    for role, column in columns.items():
        if pa.types.is_temporal(column.cells.type):
            raise Unreadable(f"the column {column.heading!r} holds times, not prices.", setting="columns")
        values[role], unread = numbers_of(column, decimal, role == "volume")
        under = f"under {column.heading!r}" if column.heading else f"in column {column.position}"
        remedy = "Correct it or leave it blank."
        column.refuse(unread, f"{under} is not a number (with '{decimal}' as the decimal mark). {remedy}")
        column.refuse(np.isinf(values[role]), f"{under} is not finite. {remedy}")
    if "adj_close" in values and "close" in values and np.isnan(values["adj_close"]).all():
        del values["adj_close"]
    _scale_billionths(values, table, notes)
    return values


def _scale_billionths(values: Values, table: Table, notes: list[str]) -> None:
    """Turn Databento's whole numbers into prices. Elsewhere they may be real, and get only a note."""
    closes = values.get("close", np.zeros(0))
    closes = closes[np.abs(closes) < 2.0**63]
    level = np.median(np.abs(closes[:100])) if len(closes) and not (closes[:100] % 1).any() else 0
    if level >= 1e6 and FIXED_POINT_HEADINGS & {key(column.heading) for column in table.columns}:
        notes.append("Prices were read as whole numbers of billionths.")
        for role in values.keys() - {"volume"}:
            values[role] = np.where(values[role] < 2.0**63, values[role] / 1e9, np.nan)
    elif level >= 1e9 and "high" in values:
        notes.append(f"Prices are whole numbers near {level:.0e}. If they are billionths, divide them first.")


def read_fields(fields: dict[str, Column], layout: Layout, decimal: str | None, notes: list[str]) -> Values:
    """Each field's numbers, where 5% is 0.05. A cell that is no finite number is left blank."""
    prices = [layout[role] for role in PRICES if role in layout]
    with suppress(Unreadable):
        decimal = decimal or decimal_mark([*prices, *fields.values()], points_may_group=False)
    values = {}
    for name, column in fields.items():
        numbers, unread = numbers_of(column, decimal or ".", is_count=True)
        if column.is_text:
            numbers = np.where(flags(pc.match_substring(column.cells, "%")), numbers / 100, numbers)
        unread |= np.isinf(numbers)
        values[name] = np.where(unread, np.nan, numbers)
        for line in column.lines[unread][:1]:
            cells = f"{counted(int(unread.sum()), 'cell')} of '{name}'"
            notes.append(f"Took {cells} as blank for not being a number, the first on line {line}.")
    return values


def decimal_mark(columns: list[Column], points_may_group: bool) -> str:
    """The decimal mark that the first telling number shows, prices before volumes.

    Where every number looks like 1,234, the mark is decimal only if others are written as 1234, or if it
    is a point and `points_may_group` is false. Otherwise the file is refused.
    """
    text = [column for column in columns if column.is_text]
    firsts = [column.sample for column in text]
    telling = (column.cells.filter(matches(column.cells, TELLING))[:1].to_pylist() for column in text)
    for figures in map(_figures, chain.from_iterable(chain(firsts, telling))):
        marks = re.findall("[.,]", figures)
        if marks and not MAY_BE_THOUSANDS.fullmatch(figures):
            return OTHER[marks[-1]] if marks.count(marks[-1]) > 1 else str(marks[-1])
    is_ungrouped = any(cell.isdigit() and len(cell) > 3 for cell in chain(*firsts))
    for column in text:
        for figures in filter(MAY_BE_THOUSANDS.fullmatch, map(_figures, column.sample)):
            whole, mark, part = figures.partition(figures[-4])
            if is_ungrouped or (mark == "." and not points_may_group):
                return mark
            line = column.lines[flags(pc.match_substring(column.cells, figures)).argmax()]
            problem = f"'{figures}' could be {whole}{part} or {whole} and a fraction, and no row settles it."
            raise Unreadable(problem, int(line), "decimal")
    return "."


def _figures(cell: str) -> str:
    """The cell's digits and marks, without signs, spaces or apostrophes."""
    found = FIGURES.search(re.sub(r"[\s'\u2019]", "", cell))
    return found[0] if found else ""


def numbers_of(column: Column, decimal: str, is_count: bool) -> tuple[Floats, Flags]:
    """The column as floats, and which cells were no number and so are NaN. A count may be written 1.4M."""
    unread = np.zeros(len(column.cells), bool)
    if not column.is_text:
        cells = column.cells.cast(pa.float64(), safe=False)
    elif (cells := _plain(column.cells, decimal)) is None:
        text = pc.ascii_lower(pc.utf8_trim_whitespace(column.cells))
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        if (cells := _plain(text, decimal)) is None:
            cells, unread = _dressed(text, decimal, is_count)
    return cells.to_numpy(zero_copy_only=False), unread


def _plain(text: Cells, decimal: str) -> Cells | None:
    """The cells as floats if all are bare numbers, which is by far the commonest and quickest case."""
    if decimal == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    return cast_or_none(text, pa.float64())


def _dressed(text: Cells, decimal: str, is_count: bool) -> tuple[Cells, Flags]:
    """Numbers with currency signs, thousands marks, brackets for a minus, or K, M and B."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2019", "'")
        text = pc.replace_substring_regex(text, "[\u2212\u2013]", "-")
    # 118'165 is a bond price in 32nds, so an apostrophe groups thousands only where it cannot be that.
    swiss = is_count or pc.any(pc.match_substring(text, decimal)).as_py()
    groups = OTHER[decimal] + " " + ("'" if swiss else "")
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{2,3}})*[{groups}]\d{{3}})"
    number = rf"^[-+]?{whole}(?:[{decimal}]\d*)?(?:e[-+]?\d+)?$"
    text = pc.utf8_trim(text, "$€£¥ ")
    if not pc.all(pc.match_substring_regex(text, number)).as_py():
        text = pc.replace_substring_regex(text, rf" ?{CURRENCY} ?| ?%$", "")
        text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
        for letter, power in MULTIPLES.items() if is_count else ():
            text = pc.replace_substring_regex(text, f" ?{letter}$", power)
    wrong = flags(text.is_valid()) & ~(matches(text, number) & matches(text, r"^[^e]*\d"))
    text = pc.if_else(wrong, None, text)
    for mark in groups:
        text = pc.replace_substring(text, mark, "")
    return pc.replace_substring(text, decimal, ".").cast(pa.float64()), wrong
