"""What a row or a column seems to hold, from the look of its first cells."""

import re
from collections.abc import Iterable

from ensemble.data.readers.days import WEEKDAY
from ensemble.data.readers.table import Column

NAME = r"[^\W\d_]{3,10}"
DATE = re.compile(
    rf"""\s*{WEEKDAY}(
        \d{{1,4}} ([-/.]) \d\d? \2 \d{{1,4}} \.?                        # 2020-01-02, 2.1.20
      | \d{{4}} [-/m] \d\d                                              # 2020-01
      | \d{{8}} (?=[ T]+\d)                                             # 20200102 093000
      | \d{{1,4}} (st|nd|rd|th)? [-/. ]* {NAME} [-/., ']* \d{{2,4}}     # 2 Jan 2020
      | {NAME} [-/. ]+ \d\d? (st|nd|rd|th)? [-/, ]+ \d{{2,4}}           # Jan 2, 2020
      | {NAME} [-/. ]+ \d{{4}}                                          # Jan 2020
    ) ((,?[ ]+|T) \d[\d:.]* (\s?[ap]m)? [ ]? [a-z/_]* ([-+][\d:]+)?)? \s*""",
    re.IGNORECASE | re.VERBOSE,
)
NUMBER = re.compile(r"\s*(\W{0,3}|[a-z]{1,2}\$)\d[\d.,'\s]*(e[-+]?\d+)?\W{0,2}\s*", re.IGNORECASE)


def looks_like_date(cell: str) -> bool:
    return len(cell) < 64 and DATE.fullmatch(cell) is not None


def looks_like_number(cell: str) -> bool:
    return len(cell) < 64 and NUMBER.fullmatch(cell) is not None


def most(answers: Iterable[object]) -> bool:
    truths = [bool(answer) for answer in answers]
    return 2 * sum(truths) > len(truths)


def _figures(column: Column) -> list[str]:
    return [cell for cell in column.sample() if re.search(r"\d", cell)][:9]


def is_dated(column: Column) -> bool:
    return most(map(looks_like_date, _figures(column)))


def is_counted(column: Column, digits: int) -> bool:
    """Whether it holds whole numbers long enough to be dates."""
    return most(re.fullmatch(rf"-?\d{{{digits},}}(\.0*)?", cell) for cell in _figures(column))


def is_numeric(column: Column) -> bool:
    return most(looks_like_number(cell) and not looks_like_date(cell) for cell in _figures(column))
