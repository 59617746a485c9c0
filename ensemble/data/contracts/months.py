"""Delivery months, as vendors spell them.

Inside this folder a month is a count from January 1970, as NumPy has it. In a market's bars it is the number
202403, and people see `2024-03`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ensemble.core.arrays import Floats, Ints, Times
from ensemble.data.source import MONTH_CODES

NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
FULL_YEAR = r"(?P<year>(?:19|20|21)\d\d)"
YEAR = r"(?P<year>(?:19|20|21)\d\d|\d\d)"
NUMBER = r"(?P<month>0[1-9]|1[0-2])"
CODE = f"(?P<month>[{MONTH_CODES}])"
NAME = f"(?P<month>{'|'.join(NAMES)})(?:UARY|RUARY|CH|IL|E|Y|UST|TEMBER|T|OBER|EMBER)?"
SPELLINGS = (
    (rf"(?<!\d){FULL_YEAR}[-_./]?{NUMBER}(?:00|-01)?(?:\.0)?(?![-./]?\d)",),  # 20240300, 202403, 2024-03
    (rf"^[A-Z\d]{{0,4}}[A-Z] {NUMBER}-(?P<year>\d\d)(?![-./]?\d)",),  # ZN 03-24
    (rf"{NAME}[-_ ']*{YEAR}(?![ ,']*\d)", rf"(?<!\d){YEAR}[-_ ]?{NAME}(?![-_ ']*\d)"),  # Mar 24, 24MAR
    (
        rf"{CODE}[-_ ]?{YEAR}(?![A-Z\d'])",  # ZCH24, CH2024
        rf"{CODE}(?P<year>\d)(?![A-Z\d'])",  # ZCH4
        rf"(?<!\d){YEAR}{CODE}(?![A-Z\d])",  # ZC-2024H
        rf"[A-Z](?P<year>\d\d){NUMBER}(?!\d)",  # RB2405
    ),
)
"""In ranks. The first rank that fits is taken, so the X40 of `DAX40_2024-03` is no November."""
SPREAD = re.compile(r"[A-Z]\d\d? ?[-:] ?\w*[A-Z]\d\d?$")
"""A calendar spread, as in ZCH4-ZCK4."""
DAY = r"(?:0?[2-9]|[12]\d|3[01])"
ANY_NAME = f"(?:{'|'.join(NAMES)})[A-Z]*"
DATE = re.compile(rf"\s*{DAY}[-_ ]?{ANY_NAME}[-_ ']*\d\d(?:\d\d)?\s*")
"""As in 20FEB24. The first of a month is none, since spreadsheets make that of `Feb 24`."""
EXPIRING = re.compile(
    rf"(?P<root>\S+) +(?:\d\d?{ANY_NAME}\d\d|{ANY_NAME} ?\d\d?'\d\d|20\d{{6}})(?: +[^\d\s]+)?", re.IGNORECASE
)
"""A contract that is named for its day of expiry, as in `CL 20FEB24` or `CL Feb20'24 @NYMEX`."""
MONTHS_PAST, MONTHS_AHEAD = 4, 30 * 12
"""A contract may trade so long after its month, as a three-month rate does, and so long before it."""


def month_in(text: str, year: int) -> int | None:
    """The delivery month that a name or a cell spells, for a contract that is traded in this `year`.

    The year settles a short spelling. A date is no month, as crude oil's March expires in February.

    >>> [show_month(month_in(text, 2023)) for text in ("ZCH24", "CH2024", "20240300", "2024-03", "zch4.csv")]
    ['2024-03', '2024-03', '2024-03', '2024-03', '2024-03']
    >>> show_month(month_in("CU2003", 2003)), show_month(month_in("CU2003", 2020))
    ('2003-09', '2020-03')
    >>> month_in("2024-03-14", 2024), month_in("20-Feb-24", 2024)
    (None, None)
    """
    earliest = (year - 1970) * 12 - MONTHS_PAST
    possible = []
    for spelt_year, month_of_year in _readings(text.upper()):
        month = (int(spelt_year) - 1970) * 12 + month_of_year
        if len(spelt_year) < 4:
            month = earliest + (month - earliest) % (12 * 10 ** len(spelt_year))
        if earliest <= month <= earliest + MONTHS_AHEAD:
            possible.append(month)
    return min(possible, default=None)


def spells_month(text: str) -> bool:
    """Whether it names a delivery month in some year."""
    return bool(_readings(text.upper()))


def is_outright(symbol: str) -> bool:
    """Whether it is one contract's symbol, and no spread or option, which have figures after the month.

    >>> [is_outright(symbol) for symbol in ("ZCH24.CBT", "ZCH4 C450", "ZCH4-ZCK4", "ZC")]
    [True, False, False, False]
    """
    ends = [found.end() for found in _matches(symbol.upper())]
    return bool(ends) and not re.search(r"\d", symbol[max(ends) :]) and not SPREAD.search(symbol.upper())


def root_of(symbol: str) -> str:
    """A contract's symbol without its month.

    >>> root_of("ZCH24"), root_of("ZC-2024H"), root_of("6EH4"), root_of("zc Mar24"), root_of("ZN 06-24")
    ('ZC', 'ZC', '6E', 'ZC', 'ZN')
    """
    return before_month(symbol).upper().strip(" -_./@")


def before_month(text: str) -> str:
    """The text up to where it spells a month, or all of it."""
    starts = [found.start(part) for found in _matches(text.upper()) for part in ("month", "year")]
    return text[: min(starts, default=len(text))]


@lru_cache(maxsize=65_536)
def _readings(text: str) -> list[tuple[str, int]]:
    """Each way to read it: the year as spelt, and the month of the year from 0."""
    readings = []
    for found in _matches(text):
        month = found["month"]
        if month.isdigit():
            readings.append((found["year"], int(month) - 1))
        else:
            readings.append(
                (found["year"], NAMES.index(month) if month in NAMES else MONTH_CODES.index(month))
            )
    return readings


def _matches(text: str) -> Iterator[re.Match[str]]:
    """The last match of each spelling in the first rank that has any."""
    for rank in () if DATE.fullmatch(text) else SPELLINGS:
        found = [match for spelling in rank for match in list(re.finditer(spelling, text[:200]))[-1:]]
        if found:
            yield from found
            return


def show_month(month: int) -> str:
    """As in `2024-03`."""
    return str(np.datetime64(int(month), "M"))


def first_days(months: Ints | int) -> Times:
    """The first day of each month."""
    return np.asarray(months).astype("M8[M]").astype("M8[D]")


def as_numbers(months: Ints) -> Floats:
    """As a market's bars have them: 202403."""
    return np.asarray((1970 + months // 12) * 100 + months % 12 + 1, float)


def from_numbers(numbers: Floats) -> Ints:
    """The other way."""
    whole = numbers.astype(int)
    return np.asarray((whole // 100 - 1970) * 12 + whole % 100 - 1)
