"""A task's key in the cache: a hash of all the numbers, settings and code that go into it."""

import datetime as dt
import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ensemble.core.errors import is_library
from ensemble.runtime.plugins import OURS, Code
from ensemble.runtime.versions import library_versions, source_digest
from ensemble.runtime.workers import Task

SPELLED_OUT = (str, bytes, int, float, type(None), dt.date, dt.timedelta, np.number, np.bool_, Enum)
"""Types whose repr says all about them."""


class Unwatchable(Exception):
    """It could change without our seeing it."""


class Keys:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._product = repr((source_digest(), library_versions())).encode()
        self._plugins = repr((code.digest, *map(_installed, code.packages)))

    def of(self, task: Task) -> bytes | None:
        digest = sha256(self._product + task.function.__qualname__.encode())
        try:
            outline = self._outline(task.arguments, digest.update)
        except Unwatchable:
            return None
        digest.update(repr(outline).encode())
        return digest.digest()

    def _outline(self, value: Any, absorb: Callable[[Any], None]) -> Any:
        """The value as nested lists whose repr says all, but for arrays' bytes, which go to `absorb`."""
        if isinstance(value, tuple | list):
            return [item if isinstance(item, SPELLED_OUT) else self._outline(item, absorb) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
            absorb(np.ascontiguousarray(value))
            return value.shape, value.dtype.str
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            return self._version(value.__module__), value.__qualname__
        return self._outline(_contents(value), absorb)

    def _version(self, module: str) -> str:
        if module in self._code.files:
            return f"{self._plugins} {list(self._code.files).index(module)}"
        package = module.partition(".")[0]
        if package in OURS:
            return module
        file = getattr(sys.modules.get(module), "__file__", None)
        if not file or not is_library(file) or module == "__main__":
            raise Unwatchable
        return f"{module} {_installed(package)}"


def _contents(value: Any) -> tuple[Any, ...]:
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
    if is_dataclass(value) and not isinstance(value, type):
        return type(value), *(getattr(value, field.name) for field in fields(value) if field.init)
    raise Unwatchable  # Such as a path, whose file may change.


@cache
def _installed(package: str) -> int | None:
    """When it was installed, which is much quicker to learn than the version behind an import name."""
    spec = find_spec(package)
    return Path(spec.origin).stat().st_mtime_ns if spec and spec.origin and spec.has_location else None
