"""Keeping users' text as text, and small pieces of messages.

A market's name or a file's heading ends up in the terminal and in pages, where it must neither move the
cursor nor fill the screen.
"""

import math
import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""With the characters that a terminal would obey spelled out.

    >>> printable("a\x1b[2Jb")
    'a\\x1b[2Jb'
    """
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text)


def listed(names: Iterable[str]) -> str:
    """The first dozen names in quotes, each cut to 40 characters, for a message.

    >>> print(listed(["SPY", "0700"]))
    'SPY', '0700'
    """
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def a_few(names: Sequence[str], most: int = 3) -> str:
    """The first names in quotes, with a count in place of the rest.

    >>> print(a_few(["oil", "gold", "corn"], most=1))
    'oil' and 2 more
    """
    named = ", ".join(f"'{name}'" for name in names[:most])
    return named if len(names) <= most else f"{named} and {len(names) - most:,} more"


def first_few(clauses: Sequence[str], most: int = 3) -> str:
    """Clauses on one market each, with a count in place of the rest.

    >>> first_few(["oil rose", "gold fell", "corn fell"], most=1)
    'oil rose; and 2 more markets'
    """
    rest = len(clauses) - most
    return "; ".join(clauses[:most]) + (f"; and {counted(rest, 'more market')}" if rest > 0 else "")


def show_contract(number: float) -> str | None:
    """A delivery month as people see it, from the number that a market's bars have. None for a blank.

    >>> show_contract(202403.0)
    '2024-03'
    """
    return None if math.isnan(number) else f"{int(number) // 100}-{int(number) % 100:02}"


def counted(number: int, thing: str) -> str:
    """A number of things, whose plural ends in s.

    >>> counted(1, "bar"), counted(1200, "bar")
    ('1 bar', '1,200 bars')
    """
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
