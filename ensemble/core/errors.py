"""Errors that the user can mend, and the words that help them do it."""

import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

import numpy as np

PACKAGE = Path(__file__).parents[1]
LIBRARIES = (
    PACKAGE,
    PACKAGE.with_name("components"),
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
)
"""Folders whose code is not the user's own."""
FROZEN = (
    "a part cannot be changed. Return a new one that has what was learned as a field, as in "
    "self.model_copy(update={'mean': mean})."
)
MOST_REFUSALS = 50
"""Refusals that one message gives in full. The rest are only named."""
Made = TypeVar("Made")


class EnsembleError(Exception):
    """Something the user can mend. The message says where, what and how.

    The command line prints it without a traceback and exits with 2. Any other exception is a fault of ours.
    """


class LookAheadError(EnsembleError):
    """A component or a market's timing lets the future in.

    It stops the run, because any profit that followed would be one that cannot be traded.
    """


class FitFailure(Exception):
    """This window's data cannot be fitted, as when every label is the same.

    Raise it from a learner's `fit`. The failure is recorded, the block has no opinion in that window, and the
    run goes on.
    """


NUMERICAL_FAILURES = (FitFailure, FloatingPointError, np.linalg.LinAlgError)


def nearest(name: object, known: Iterable[str]) -> str | None:
    """The valid name that was most likely meant, whatever its case; None if none is near."""
    spellings = {option.lower(): option for option in known}
    near = get_close_matches(str(name).lower(), spellings, n=1)
    return spellings[near[0]] if near else None


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them all.

    >>> suggest("lenght", ["length", "market"])
    "Did you mean 'length'?"
    >>> suggest("speed", ["length", "market"])
    'Choose from: length, market.'
    """
    options = list(dict.fromkeys(known))
    if meant := nearest(name, options):
        return f"Did you mean '{meant}'?"
    return f"Choose from: {', '.join(options)}." if options else "There are none to choose from."


def is_library(file: str) -> bool:
    """Whether the file is ours, Python's or an installed package's, and so not the user's own."""
    path = Path(file)
    # sysconfig lists neither the site of `pip install --user` nor a system's own.
    installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return installed or file.startswith("<frozen") or any(map(path.is_relative_to, LIBRARIES))


def users_line(error: BaseException) -> str:
    """The last line of the user's own code that an error passed through."""
    if isinstance(error, SyntaxError):
        return f"\n  {error.filename}:{error.lineno}: {(error.text or '').strip()}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not is_library(f.filename) and not f.filename.endswith((".pyx", ".pxi"))]
    return f"\n  {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else ""


@contextmanager
def blame(part: str) -> Iterator[None]:
    """Turn a bug in code that users can write into an error that names the part and their line.

    >>> with blame("trend"):
    ...     raise EnsembleError("the window is empty.")
    Traceback (most recent call last):
    ensemble.core.errors.EnsembleError: trend: the window is empty.
    """
    try:
        yield
    except EnsembleError as error:
        raise type(error)(f"{part}: {error}") from error
    except (Exception, SystemExit) as error:
        problem = FROZEN if "type=frozen_instance" in str(error) else f"{type(error).__name__}: {error}"
        raise EnsembleError(f"{part}: {problem}{users_line(error)}") from error


def for_each(names: Iterable[str], step: Callable[[str], Made]) -> dict[str, Made]:
    """The step's result for each market, or one refusal that names every market at fault.

    A fault that several markets share is said once. The error is a `LookAheadError` if all of them are.

    >>> def read(name):
    ...     raise EnsembleError(f"{name}.csv is empty.")
    >>> for_each(["spy", "tlt"], read)
    Traceback (most recent call last):
    ensemble.core.errors.EnsembleError: spy.csv is empty.
    tlt.csv is empty.
    """
    made: dict[str, Made] = {}
    refusals: dict[str, EnsembleError] = {}
    for name in names:
        try:
            made[name] = step(name)
        except EnsembleError as error:
            refusals[name] = error
    if not refusals:
        return made

    first_with: dict[str, str] = {}
    for name, refusal in refusals.items():
        first_with.setdefault(str(refusal), name)
    lines = list(first_with)[:MOST_REFUSALS]
    if others := list(first_with.values())[MOST_REFUSALS:]:
        lines.append(f"These are refused too: {', '.join(others)}.")
    kinds = set(map(type, refusals.values()))
    kind = LookAheadError if kinds == {LookAheadError} else EnsembleError
    raise kind("\n".join(lines)) from next(iter(refusals.values()))
