"""Keeping users' text as text."""

import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""With the characters that a terminal would obey spelled out.

    >>> printable("a\x1b[2Jb")
    'a\\x1b[2Jb'
    """
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], text)


def listed(names: Iterable[str]) -> str:
    """The first dozen names in quotes, for a message."""
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def counted(number: int, thing: str) -> str:
    """A number of things, as in `1 bar` and `1,200 bars`."""
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
