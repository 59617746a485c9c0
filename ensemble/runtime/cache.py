"""Finished fits, kept as plain data under a hash of all that went into them."""

import json
import sqlite3
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import numpy as np

from ensemble.core.errors import EnsembleError
from ensemble.runtime.keys import Keys
from ensemble.runtime.plugins import Code
from ensemble.runtime.workers import Task

ARRAY = "(array)"
RUNS_KEPT = 3
"""A fit that this many runs in a row did not use is dropped."""
SECONDS_BETWEEN_COMMITS = 0.25


class Cache:
    """A context manager. Whoever opens it holds the output folder's lock."""

    def __init__(self, path: Path, code: Code) -> None:
        self.path, self._keys = path, Keys(code)
        self._used: list[bytes] = []
        self._committed = time.monotonic()

    def __enter__(self) -> Self:
        try:
            self._open()
        except sqlite3.DatabaseError:
            self._rebuild()
        except OSError as error:
            raise EnsembleError(
                f"{self.path}: cannot be opened ({error.strerror}). Move what is in its way, or choose "
                "another folder."
            ) from error
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with suppress(sqlite3.DatabaseError):
            self._db.executemany(
                "UPDATE fits SET run = ? WHERE key = ?", [(self._run, k) for k in self._used]
            )
            self._db.commit()
            if kind is None:
                self._db.execute("DELETE FROM fits WHERE run <= ?", (self._run - RUNS_KEPT,))
                self._db.commit()
        self._db.close()

    @property
    def is_empty(self) -> bool:
        return bool(self._run == 1)

    def key(self, task: Task) -> bytes | None:
        """None for a task with code that cannot be watched for changes, such as a notebook's."""
        return self._keys.of(task)

    def get(self, key: bytes) -> Any:
        try:
            row = self._db.execute("SELECT fit, checksum FROM fits WHERE key = ?", (key,)).fetchone()
        except sqlite3.DatabaseError:
            self._rebuild()
            return None
        if not row or not isinstance(row[0], bytes) or crc32(key + row[0]) != row[1]:
            return None
        self._used.append(key)
        return json.loads(row[0], object_hook=_from_json)

    def put(self, key: bytes, value: dict[str, Any]) -> None:
        stored = json.dumps(value, default=_to_json).encode()
        try:
            self._db.execute(
                "REPLACE INTO fits VALUES (?, ?, ?, ?)", (key, self._run, crc32(key + stored), stored)
            )
            if time.monotonic() - self._committed > SECONDS_BETWEEN_COMMITS:
                self._db.commit()
                self._committed = time.monotonic()
        except sqlite3.DatabaseError:
            self._rebuild()

    def _open(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.open("ab").close()  # Says why it cannot be opened, which SQLite does not.
        self._db = sqlite3.connect(self.path)
        self._db.execute("PRAGMA synchronous = OFF")  # A power cut may damage it, and then it is rebuilt.
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS fits (key BLOB PRIMARY KEY, run INT, checksum INT, fit BLOB)"
        )
        self._run = self._db.execute("SELECT coalesce(max(run + 0), 0) + 1 FROM fits").fetchone()[0]

    def _rebuild(self) -> None:
        self._db.close()
        self.path.unlink(missing_ok=True)
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            raise EnsembleError(f"{self.path}: cannot be written ({error}). Is the disk full?") from error


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return {ARRAY: [value.dtype.str, value.shape, b64encode(value.tobytes()).decode()]}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(type(value))


def _from_json(value: dict[str, Any]) -> Any:
    if ARRAY not in value:
        return value
    kind, shape, content = value[ARRAY]
    return np.frombuffer(b64decode(content), kind).reshape(shape).copy()
