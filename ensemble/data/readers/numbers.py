"""Numbers as people and vendors write them, read to the last bit."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.arrays import Flags, Floats
from ensemble.data.readers.table import Cells, Column, Unreadable, cast_or_none, flags, matches

MISSING = ["", ".", "..", "...", "-", "--", "---", "\u2013", "\u2014", "?"]
MISSING += "na n/a n.a. nan <na> null none nd n/d nil missing #na #n/a".split()  # noqa: SIM905
MISSING += ["#n/a n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#wert!"]
CURRENCY = r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|gbx|chf|jpy|cad|aud|inr|cny|hkd|pln|sek|nok|dkk|zł|kr\.?)"
MULTIPLES = {"k": "e3", "m": "e6", "b": "e9"}
OTHER = {".": ",", ",": "."}
MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
FIGURES = re.compile(r"[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


def decimal_mark(columns: Sequence[Column], points_may_group: bool) -> str:
    """The decimal mark that the first telling number shows, prices before volumes."""
    text = [column for column in columns if column.is_text]
    doubtful: tuple[Column, str] | None = None
    ungrouped = False
    for column in text:
        for cell in column.sample():
            figures = _figures(cell)
            if MAY_BE_THOUSANDS.fullmatch(figures):
                doubtful = doubtful or (column, figures)
            elif mark := _mark_shown(figures):
                return mark
            ungrouped |= cell.isdigit() and len(cell) > 3
    for column in text:
        telling = pc.match_substring_regex(column.cells, r"[.,](\d\d?|\d{4,})(\D*)$|\d[.,]\d+[.,]\d")
        for cell in column.cells.filter(telling)[:1].to_pylist():
            if mark := _mark_shown(_figures(cell)):
                return mark
    if doubtful is None:
        return "."
    column, figures = doubtful
    mark = figures[-4]
    if not ungrouped and (mark == "," or points_may_group):
        whole, part = figures.split(mark)
        line = column.lines[flags(pc.match_substring(column.cells, figures)).argmax()]
        problem = f"'{figures}' could be {whole}{part} or {whole} and a fraction, and no row settles it."
        raise Unreadable(problem, int(line), "decimal")
    return mark


def _figures(cell: str) -> str:
    found = FIGURES.search(re.sub(r"[\s'\u2019]", "", cell))
    return found[0] if found else ""


def _mark_shown(figures: str) -> str | None:
    marks = re.findall("[.,]", figures)
    if not marks:
        return None
    return OTHER[marks[-1]] if marks.count(marks[-1]) > 1 else str(marks[-1])


def read_numbers(column: Column, decimal: str, volume: bool) -> Floats:
    """The column as floats, with NaN for a missing-value mark. Anything else that is no number is refused."""
    if pa.types.is_temporal(column.cells.type):
        raise Unreadable(f"the column {column.heading!r} holds times, not prices.", setting="columns")
    numbers, unread = _numbers(column, decimal, volume)
    under = f"under {column.heading!r}"
    remedy = "Correct it or leave it blank."
    column.refuse(unread, f"{under} is not a number (with '{decimal}' as the decimal mark). {remedy}")
    column.refuse(np.isinf(numbers), f"{under} is not finite. {remedy}")
    return numbers


def read_field(column: Column, decimal: str) -> tuple[Floats, Flags]:
    """The column as floats, where 5% is 0.05, and which cells were no finite number and so are NaN."""
    numbers, unread = _numbers(column, decimal, volume=True)
    if column.is_text:
        numbers = np.where(flags(pc.match_substring(column.cells, "%")), numbers / 100, numbers)
    unread |= np.isinf(numbers)
    return np.where(unread, np.nan, numbers), unread


def _numbers(column: Column, decimal: str, volume: bool) -> tuple[Floats, Flags]:
    unread = np.zeros(len(column.cells), bool)
    if not column.is_text:
        cells = column.cells.cast(pa.float64(), safe=False)
    elif (cells := _plain(column.cells, decimal)) is None:
        text = pc.ascii_lower(pc.utf8_trim_whitespace(column.cells))
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        if (cells := _plain(text, decimal)) is None:
            cells, unread = _dressed(text, decimal, volume)
    return cells.to_numpy(zero_copy_only=False), unread


def _plain(text: Cells, decimal: str) -> Cells | None:
    if decimal == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    return cast_or_none(text, pa.float64())


def _dressed(text: Cells, decimal: str, volume: bool) -> tuple[Cells, Flags]:
    """Numbers with currency signs, thousands marks, brackets for a minus, or K, M and B."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2019", "'")
        text = pc.replace_substring_regex(text, "[\u2212\u2013]", "-")
    # 118'165 is a bond price in 32nds, so an apostrophe groups thousands only where it cannot be that.
    swiss = volume or pc.any(pc.match_substring(text, decimal)).as_py()
    groups = OTHER[decimal] + " " + ("'" if swiss else "")
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{2,3}})*[{groups}]\d{{3}})"
    number = rf"^[-+]?{whole}(?:[{decimal}]\d*)?(?:e[-+]?\d+)?$"
    text = pc.utf8_trim(text, "$€£¥ ")
    if not pc.all(pc.match_substring_regex(text, number)).as_py():
        text = pc.replace_substring_regex(text, rf" ?{CURRENCY} ?| ?%$", "")
        text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
        for letter, power in MULTIPLES.items() if volume else ():
            text = pc.replace_substring_regex(text, f" ?{letter}$", power)
    wrong = flags(text.is_valid()) & ~(matches(text, number) & matches(text, r"^[^e]*\d"))
    text = pc.if_else(wrong, None, text)
    for mark in groups:
        text = pc.replace_substring(text, mark, "")
    return pc.replace_substring(text, decimal, ".").cast(pa.float64()), wrong
