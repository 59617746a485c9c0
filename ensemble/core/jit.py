"""Compilation of hot loops, which happens once after an install."""

import os
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with these options, which keeps its machine code on disk wherever a folder is writable.

    A division by zero gives infinity or NaN, as in numpy. A compiled function may call only those in its own
    file: numba's cache does not notice changes in others. Read-only arrays, which pandas hands out, compile
    a second time, so pass copies. With `NUMBA_DISABLE_JIT=1` the function stays plain Python, for debugging.
    """
    options.setdefault("error_model", "numpy")
    options.setdefault("nogil", True)  # So that other threads can run meanwhile.

    def compiled(function: Function) -> Function:
        if numba.config.DISABLE_JIT:
            return function
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
        except RuntimeError:
            # With a read-only install and home there is nowhere to cache, and each process compiles anew.
            return cast(Function, numba.njit(**options)(function))
        _drop_damaged_files(Path(dispatcher.stats.cache_path))
        return cast(Function, dispatcher)

    return compiled


@cache
def _drop_damaged_files(folder: Path) -> None:
    """numba compiles anew for a missing file, but fails on one that a full disk or a power cut left short."""
    for path in folder.glob("*.nb[ic]"):
        with suppress(OSError):  # Another process may have dropped it first.
            if not _is_whole(path):
                path.unlink()


def _is_whole(path: Path) -> bool:
    """Whether the file begins and ends as a pickle does, which is how numba writes it."""
    with path.open("rb") as file:
        if file.read(1) != pickle.PROTO:
            return False
        file.seek(-1, os.SEEK_END)
        return file.read(1) == pickle.STOP


def on_first_compilation(tell: Callable[[], None]) -> AbstractContextManager[object]:
    """Call `tell` if anything has to be compiled, and not just loaded, during the `with` block."""
    listening: AbstractContextManager[object] = event.install_listener("numba:compile", _Announcer(tell))
    return listening


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, tell: Callable[[], None]) -> None:
        self._tell = tell
        self._has_told = False

    def on_start(self, _: object) -> None:
        if not self._has_told:
            self._has_told = True
            self._tell()

    def on_end(self, _: object) -> None:
        """numba requires both methods of a listener."""
