"""The output folder as a store: one command at a time, all files or none, and only files of our own."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from ensemble.core.errors import EnsembleError
from ensemble.core.files import write_atomically

FORMAT = 1
WRITERS = 2
MANIFEST, LOCK, DRAFTS = "manifest.json", ".ensemble.lock", ".ensemble-drafts"


class Manifest(BaseModel):
    """What the folder holds. A save takes effect at the moment when its manifest is drafted."""

    format: int
    fingerprint: str = ""
    study: str = "study.yaml"
    """The name of the saved study."""
    files: dict[str, str] = {}
    """The SHA-256 of each file that we wrote."""
    sections: dict[str, list[int]] = {}
    """For a table that has one market after another, the bytes at which they begin and end."""
    orders: list[dict[str, Any]] = []
    awaited: list[str] = []
    """Markets whose newest bar had not arrived when the last row was published."""
    live: bool = False
    """Whether `update` published any of the rows."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other command is using the folder, finish any save that was cut short, and keep it.

    It may be nested.
    """
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.resolve() / LOCK, is_singleton=True)
        lock.acquire()
    try:
        if lock.lock_counter == 1:
            _settle(folder)
        yield
    finally:
        lock.release()


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EnsembleError(
            f"{error.filename2 or error.filename or folder}: cannot be written ({error.strerror or error}). "
            "Close any program that has it open, or choose another folder."
        ) from error


def read_manifest(folder: Path) -> Manifest:
    """An empty one, where nothing was saved yet."""
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return Manifest(format=FORMAT)
    with suppress(OSError, ValueError, TypeError, KeyError, ValidationError):
        fields = json.loads(path.read_bytes())
        if fields["format"] == FORMAT and fields["files"]:
            return Manifest(**fields)
        if fields["format"] > FORMAT:
            raise EnsembleError(
                f"{folder} is in format {fields['format']}, and this version knows only format {FORMAT}. "
                "Upgrade expert-ensemble, or choose another folder."
            )
    raise EnsembleError(f"{path} is damaged or is not ours, and is left as it is. Choose another folder.")


def is_ours(folder: Path, name: str, manifest: Manifest) -> bool:
    """Whether the file is exactly as we wrote it."""
    path = folder / name
    if name not in manifest.files or not path.is_file():
        return False
    now = path.stat()
    state = now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns
    return _has_digest(path, manifest.files[name], state)


@lru_cache(maxsize=64)
def _has_digest(path: Path, digest: str, state: tuple[int, ...]) -> bool:
    """A command asks before it trains and again before it replaces, and reads an untouched file once."""
    return _digest(path) == digest


def claim(folder: Path, names: Iterable[str], manifest: Manifest) -> None:
    """Refuse unless each of these files may and can be replaced."""
    problems = []
    with writing(folder):
        for name in names:
            path = folder / name
            if path.parent.exists() and not path.parent.is_dir():
                path = path.parent
            elif not os.path.lexists(path):
                continue
            elif is_ours(folder, name, manifest):
                path.open("r+b").close()  # A spreadsheet on Windows locks the file that it shows.
                continue
            why = "was changed after we wrote it" if name in manifest.files else "was not written by ensemble"
            problems.append(f"{path} {why}, and is left as it is. Move it, or choose another folder.")
    if problems:
        raise EnsembleError("\n".join(dict.fromkeys(problems)))


class Drafts:
    """New files, out of sight until `commit`. Hold the lock.

    They are written by threads while the caller makes the next: Arrow, hashes and disks need no interpreter.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._writers = folder, ThreadPoolExecutor(WRITERS)
        self._digests: dict[str, Future[str]] = {}

    def __enter__(self) -> "Drafts":
        return self

    def __exit__(self, *error: object) -> None:
        self._writers.shutdown(cancel_futures=True)
        _settle(self.folder)

    def fill(self, name: str, writer: Callable[[IO[bytes]], object]) -> None:
        self._digests[name] = self._writers.submit(self._draft, name, writer)

    def write(self, name: str, content: bytes | str) -> None:
        self.fill(name, lambda file: file.write(content.encode() if isinstance(content, str) else content))

    def finish(self) -> dict[str, str]:
        """Wait until every file is on the disk, and give their digests."""
        return {name: digest.result() for name, digest in self._digests.items()}

    def commit(self, old: Manifest, new: Manifest) -> None:
        """The files move into place as the block ends, or else when the folder is next locked."""
        digests = self.finish()
        claim(self.folder, digests, old)
        kept = {name: digest for name, digest in old.files.items() if (self.folder / name).exists()}
        new = new.model_copy(update={"files": kept | digests})
        write_atomically(self.folder / DRAFTS / MANIFEST, new.model_dump_json(indent=1))

    def _draft(self, name: str, writer: Callable[[IO[bytes]], object]) -> str:
        path = self.folder / DRAFTS / name
        with writing(self.folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                writer(file)
                file.flush()
                os.fsync(file.fileno())
            return _digest(path)


def _settle(folder: Path) -> None:
    """Move committed drafts into place, and throw away any others."""
    drafts = folder / DRAFTS
    with writing(folder):
        if (drafts / MANIFEST).exists():
            names = [path.relative_to(drafts).as_posix() for path in drafts.rglob("*") if path.is_file()]
            for name in sorted(names, key=lambda name: name == MANIFEST):
                (folder / name).parent.mkdir(exist_ok=True)
                (drafts / name).replace(folder / name)
        if drafts.exists():
            shutil.rmtree(drafts)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
