"""Tasks' results, kept as plain data under a hash of all the numbers, settings and code that went in."""

import datetime as dt
import sqlite3
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, Self
from zlib import crc32

import msgpack
import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel
from xxhash import xxh3_128

from ensemble.core.errors import EnsembleError
from ensemble.core.plain import put_together, taken_apart
from ensemble.runtime.plugins import OURS, Code
from ensemble.runtime.tasks import Task
from ensemble.runtime.versions import is_users, library_versions, source_digest

ARRAY, SCALAR, TUPLE, PLAIN, LONG_INTEGER = range(5)
"""Codes for the types that MessagePack lacks."""
SPELLED_OUT = (str, bytes, int, float, type(None), dt.date, dt.timedelta, np.number, np.bool_, Enum)
"""Types whose repr says all about them."""
RUNS_KEPT = 3
"""A fit that this many runs in a row did not use is dropped."""
FIRST_RUN = 2
"""SQLite stores a 1 in no bytes, so a change from 1 to 2 would write every fit again."""
SECONDS_BETWEEN_COMMITS = 0.25
LENGTH_BYTES = 8


class Unwatchable(Exception):
    """Something in a task could change without our seeing it, so its result is not cached."""


class Cache:
    """A SQLite file, open for a `with` block. Whoever opens it holds the output folder's lock.

    A damaged entry counts as missing, and a damaged file is started afresh.
    """

    def __init__(self, path: Path, code: Code) -> None:
        self.path, self._code = path, code
        self._product = repr((source_digest(), library_versions())).encode()
        self._plugins = repr((code.digest, *map(_installed_at, code.packages)))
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

    def key(self, task: Task) -> bytes | None:
        """None for a task with code that cannot be watched for changes, such as a notebook's."""
        digest = xxh3_128(self._product + task.function.__qualname__.encode())
        try:
            description = self._describe(task.arguments, digest.update)
        except Unwatchable:
            return None
        digest.update(repr(description).encode())
        return digest.digest()

    def get(self, key: bytes) -> Any:
        """What was put under this key, or None."""
        try:
            row = self._db.execute("SELECT fit, checksum FROM fits WHERE key = ?", (key,)).fetchone()
        except sqlite3.DatabaseError:
            self._rebuild()
            return None
        if not row or not isinstance(row[0], bytes) or crc32(key + row[0]) != row[1]:
            return None
        self._used.append(key)
        return _unpack(_decompressed(row[0]))

    def put(self, key: bytes, value: Any) -> None:
        """Keep plain data, of the kinds that a `Task` may return."""
        stored = _compressed(_pack(value))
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
        self._run = self._db.execute("SELECT max(run + 0) + 1 FROM fits").fetchone()[0] or FIRST_RUN

    def _rebuild(self) -> None:
        self._db.close()
        self.path.unlink(missing_ok=True)
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            raise EnsembleError(f"{self.path}: cannot be written ({error}). Is the disk full?") from error

    def _describe(self, value: Any, absorb: Callable[[Any], None]) -> Any:
        """The value as nested lists whose repr says all, but for arrays' bytes, which go to `absorb`."""
        if isinstance(value, tuple | list):
            return [v if isinstance(v, SPELLED_OUT) else self._describe(v, absorb) for v in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
            absorb(np.ascontiguousarray(value))
            return value.shape, value.dtype.str
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            return self._version(value.__module__), value.__qualname__
        return self._describe(_contents(value), absorb)

    def _version(self, module: str) -> str:
        if module in self._code.files:
            return f"{self._plugins} {list(self._code.files).index(module)}"
        package = module.partition(".")[0]
        if package in OURS:
            return module
        if module == "builtins" or module not in sys.modules or is_users(sys.modules[module]):
            raise Unwatchable
        return f"{module} {_installed_at(package)}"


def _contents(value: Any) -> tuple[Any, ...]:
    if is_dataclass(value) and not isinstance(value, type):
        return type(value), *(getattr(value, field.name) for field in fields(value) if field.init)
    if isinstance(value, Mapping):
        return *value.keys(), *value.values()
    if isinstance(value, BaseModel):
        return type(value), vars(value), value.__pydantic_private__
    if isinstance(value, pd.DataFrame | pd.Series) and isinstance(value.index, pd.DatetimeIndex):
        names = list(value.columns) if isinstance(value, pd.DataFrame) else []
        return (
            names,
            str(value.index.dtype),
            value.index.to_numpy("datetime64[ns]").view("i8"),
            value.to_numpy(),
        )
    raise Unwatchable  # Such as a path, whose file may change.


@cache
def _installed_at(package: str) -> int | None:
    """When it was installed, which is much quicker to learn than the version behind an import name."""
    spec = find_spec(package)
    return Path(spec.origin).stat().st_mtime_ns if spec and spec.origin and spec.has_location else None


def _compressed(content: bytes) -> bytes:
    """Its length, and then its Zstandard code. Reasons and blanks repeat, so it shrinks to a quarter."""
    return len(content).to_bytes(LENGTH_BYTES) + bytes(pa.compress(content, "zstd", asbytes=True))


def _decompressed(stored: bytes) -> bytes:
    length = int.from_bytes(stored[:LENGTH_BYTES])
    return bytes(pa.decompress(memoryview(stored)[LENGTH_BYTES:], length, "zstd", asbytes=True))


def _pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_extension, strict_types=True, unicode_errors="surrogatepass"))


def _unpack(stored: bytes) -> Any:
    return msgpack.unpackb(stored, ext_hook=_extended, strict_map_key=False, unicode_errors="surrogatepass")


def _extension(value: Any) -> Any:
    """What to store for a value that MessagePack has no type for."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        code = ARRAY if isinstance(value, np.ndarray) else SCALAR
        return msgpack.ExtType(code, _pack([value.dtype.str, list(value.shape), value.tobytes()]))
    if parts := taken_apart(value):
        return msgpack.ExtType(PLAIN, _pack(list(parts)))
    if isinstance(value, tuple):
        return msgpack.ExtType(TUPLE, _pack(list(value)))
    if isinstance(value, int):
        return msgpack.ExtType(LONG_INTEGER, _pack(str(int(value))))
    raise TypeError(f"a task's result must be plain data, not {type(value).__name__}")


def _extended(code: int, stored: bytes) -> Any:
    contents = _unpack(stored)
    if code == TUPLE:
        return tuple(contents)
    if code == PLAIN:
        return put_together(*contents)
    if code == LONG_INTEGER:
        return int(contents)
    dtype, shape, data = contents
    array = np.frombuffer(data, dtype).reshape(shape)
    return array.copy() if code == ARRAY else array[()]
