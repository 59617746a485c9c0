"""Writing a file so that a crash leaves either the old one or the new one.

The content goes into a hidden draft in the same folder, is flushed to the disk, and is then renamed over the
file. A rename within one folder is a single step on every system.
"""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ensemble.core.errors import EnsembleError

PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)
"""Seconds between attempts to replace a file that another program has open."""


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turn a failure of the disk into an error that names the file, or else `place`."""
    try:
        yield
    except OSError as error:
        raise EnsembleError(
            f"{error.filename2 or error.filename or place}: cannot be written ({error.strerror or error}). "
            "Close any program that has it open, or choose another folder."
        ) from error


def move_into_place(draft: Path, path: Path) -> None:
    """Rename in one step. Windows refuses while a reader or a virus scanner has either file open."""
    for pause in PAUSES:
        try:
            draft.replace(path)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    draft.replace(path)


def write_atomically(path: Path, data: bytes | str) -> None:
    """Replace the file in one step. Text is written as UTF-8, with its line ends untouched."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = draft.open("xb")
        try:
            with file:
                file.write(data.encode("utf-8") if isinstance(data, str) else data)
                file.flush()
                os.fsync(file.fileno())
            move_into_place(draft, path)
        finally:
            draft.unlink(missing_ok=True)
