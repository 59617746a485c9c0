"""The output folder: only our own files are replaced, all of them or none, and by one command at a time.

`manifest.json` has the digest of each file that we wrote. New files are drafted in a hidden folder, and a
save takes effect at the moment when their manifest is drafted. Whoever next holds the lock moves committed
drafts into place and throws away any others, so a kill leaves either the old results or the new.

A command gets its `Folder` from `opening`.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import IO, Any, Self

from pydantic import BaseModel, ConfigDict

from ensemble.core.errors import EnsembleError
from ensemble.core.files import move_into_place, write_atomically, writing_to
from ensemble.evidence.live_record import StudyChange
from ensemble.store.identity import METHOD, Identity
from ensemble.trading.settled import Handover

FORMAT = 3
MANIFEST, MANIFEST_COPY = "manifest.json", "store/manifest-copy.json"
DRAFTS, REMOVALS = ".ensemble-drafts", ".removals"
CACHE, FITS = "cache", "cache/fits.sqlite"
LOCK = ".ensemble.lock"
FORMAT_1_SIGNALS = "published/signals.csv"
DAMAGE = (OSError, ValueError, TypeError, LookupError, AttributeError, EOFError)
"""What reading a damaged file may raise."""
BYTES_AT_ONCE = 2**22
"""In hashing. After each step a thread waits for its turn to run Python, so the steps are few."""


class Publication(BaseModel):
    """The rows that a folder has published, and all that an update needs to carry on from them."""

    identity: Identity
    markets: list[str]
    """The traded markets, in the order of the tables."""
    judged_as: str | None = None
    """In a universe, the one name under which the decisions and windows of all its markets are kept."""
    study: str
    """The name of the saved study."""
    try_number: int | None = None
    parts: dict[str, list[str]] = {}
    """Each table's Parquet files, the oldest first."""
    too_large: list[str] = []
    """The tables that have no file beside the report, and are exported on request."""
    orders: list[dict[str, Any]]
    """The latest for each market."""
    awaited: list[str] = []
    """Markets whose newest bar had not arrived when the last row was published."""
    live: bool = False
    """Whether `update` published any of the rows."""
    live_after: str | None = None
    """The last date of the backtest, once live rows follow it."""
    account: dict[str, Any] | None = None
    """The state of the study's account after the last row. Earlier formats did not keep it."""
    capital: float | None = None
    """The sum that the user last said orders are to be sized on, in place of the study's equity."""
    own_account: dict[str, Any] | None = None
    """The state of the account that started from that sum."""
    sent: list[str] = []
    """The ids of recent orders that were delivered."""
    overtaken: list[str] = []
    """The ids of orders that a later one replaced before they were delivered."""
    rescalings: dict[str, list[tuple[str, float]]] = {}
    """By market, each factor that the vendor has rescaled prices by, with the last row counted before it."""
    splits: dict[str, list[tuple[str, float]]] = {}
    """By market, the new shares for one old of each split, with the last row that was published before it."""
    followed: bool | None = None
    """Whether an update has given orders, which an account follows. Version 0.2.0 did not say."""
    needs_holdings: bool = False
    """Whether a new run has replaced an account's orders, so that they no longer tell what it holds."""
    changes: list[StudyChange] = []
    """Each change of study, the oldest first."""
    handover: Handover | None = None
    """The account at the last of them."""
    dropped: list[str] = []
    """The `markets` that are no longer traded."""
    joined: dict[str, str] = {}
    """Markets that a change brought in, each with the date after which its rows begin."""
    opened_on: str | None = None
    """The date of the first orders that an account could follow."""
    opened: dict[str, float] = {}
    """What it held before the first that an update gave."""
    first_updated: str | None = None
    """The date of those."""
    scales: list[tuple[str, float]] = []
    """From each date on, the money that orders were sized on, as a multiple of the study's."""
    fills_until: str | None = None
    """The last bar up to which real fills were given."""
    previous: "Publication | None" = None
    """As it was before the last update."""
    method: int = METHOD
    """The version of the method that decided the last rows."""
    reported_method: int = METHOD
    """The latest version that the user has been told of."""

    @property
    def has_account(self) -> bool:
        """`followed`, or where that was not recorded, whether there has been any update."""
        if self.followed is None:
            return self.live or self.previous is not None
        return self.followed


class Manifest(BaseModel):
    """What the folder holds. A save takes effect at the moment when its manifest is drafted."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    files: dict[str, str]
    """The SHA-256 of each file that we wrote."""
    publication: Publication | None = None


class Folder:
    """An output folder that is locked and in today's format. `writing` and `reading` give one."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.origin = path
        """Where the user knows it to be. Only a scratch copy is somewhere else."""

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, exactly as we wrote it."""
        path = self.path / name
        return name in self.manifest.files and path.is_file() and digest_of(path) == self.manifest.files[name]

    def read(self, name: str) -> bytes | None:
        """The file's content, or None unless it is ours."""
        return (self.path / name).read_bytes() if self.is_ours(name) else None

    def names_in(self, subfolder: str) -> list[str]:
        """The files that we wrote under a name such as `store/signals/`."""
        return [name for name in self.manifest.files if name.startswith(subfolder)]

    def claim(self, names: Iterable[str]) -> None:
        """Refuse unless each of these files may and can be replaced."""
        problems = []
        with writing_to(self.path):
            for name in names:
                in_the_way = [above for above in Path(name).parents if (self.path / above).is_file()]
                if not in_the_way and not os.path.lexists(self.path / name):
                    continue
                if self.is_ours(name):
                    (self.path / name).open("r+b").close()  # A spreadsheet on Windows locks what it shows.
                    continue
                path = self.path / (in_the_way[0] if in_the_way else name)
                why = "not written by ensemble"
                if name in self.manifest.files:
                    why = "changed after we wrote it"
                problems.append(f"{path} was {why}, and is left as it is. Move it, or choose another folder.")
        if problems:
            raise EnsembleError("\n".join(dict.fromkeys(problems)))

    def save(self, files: Mapping[str, bytes | str], publication: Publication | None = None) -> None:
        """Write these files, all or none."""
        with Drafts(self) as drafts:
            for name, content in files.items():
                drafts.write(name, content)
            drafts.commit(publication)


class Drafts:
    """Changes to a folder, out of sight until `commit`. They are thrown away if the block ends without it."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self._home = folder, folder.path / DRAFTS
        self.written: list[str] = []
        self.removed: list[str] = []
        self._digests: dict[str, str] = {}
        self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._has_ended = True
        self.written = []
        finish_saving(self.folder.path)

    @contextmanager
    def new_file(self, name: str) -> Iterator[Path]:
        """Where a library is to write a new file."""
        with self._drafting(name) as path:
            yield path
        self._digests[name] = _fresh_hash(path).hexdigest()

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """A new file to fill."""
        with self.new_file(name) as path, path.open("wb") as file:
            yield file

    def change_ending(self, name: str, old: bytes, new: bytes) -> bool:
        """A copy of one of our files, with `new` in place of its ending. False unless that is `old`.

        The file itself is never written to, so whoever reads it finds whole lines, even after a power cut.
        """
        saved = self.folder.path / name
        with self._drafting(name) as path:
            shutil.copyfile(saved, path)
            with path.open("r+b") as file:
                start = file.seek(max(saved.stat().st_size - len(old), 0))
                is_same = file.read() == old
                file.seek(start)
                file.write(new)
                file.truncate()
        if not is_same:
            self._discard(name)
        elif new.startswith(old):  # The saved file was hashed to see that it is ours.
            longer = _hash_of(saved).copy()
            longer.update(new[len(old) :])
            self._digests[name] = longer.hexdigest()
        else:
            self._digests[name] = _fresh_hash(path).hexdigest()
        return is_same

    @contextmanager
    def _drafting(self, name: str) -> Iterator[Path]:
        """Where to write a draft, which is on the disk once the block has ended."""
        if self._has_ended:  # After a second Ctrl-C, the thread that writes the tables may outlive the lock.
            raise RuntimeError("these drafts have been thrown away")
        path = self._home / name
        with writing_to(self.folder.path / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        self.written.append(name)

    def _discard(self, name: str) -> None:
        self.written.remove(name)
        (self._home / name).unlink()

    def write(self, name: str, content: bytes | str) -> None:
        """A new file. Text is written as UTF-8."""
        data = content.encode() if isinstance(content, str) else content
        with self._drafting(name) as path:
            path.write_bytes(data)
        self._digests[name] = hashlib.sha256(data).hexdigest()

    def copy(self, new_names: Mapping[str, str]) -> None:
        """New files with the content of these saved ones. Those that are not ours are left out."""
        for name, new_name in new_names.items():
            if self.folder.is_ours(name):
                with self._drafting(new_name) as path:
                    shutil.copyfile(self.folder.path / name, path)
                self._digests[new_name] = self.folder.manifest.files[name]

    def remove(self, *names: str) -> None:
        """Drop any draft of these files, and delete the files themselves if they are ours."""
        for name in names:
            if name in self.written:
                self._discard(name)
            if self.folder.is_ours(name):
                self.removed.append(name)

    def path_of(self, name: str) -> Path:
        """Where to read the file as it will be."""
        return (self._home if name in self.written else self.folder.path) / name

    def commit(self, publication: Publication | None = None) -> None:
        """The files move into place as the block ends, or else when the folder is next opened."""
        folder, old = self.folder, self.folder.manifest
        folder.claim(self.written)
        removed = set(self.removed) - set(self.written)
        with writing_to(folder.path):
            kept = [name for name in old.files if name not in removed and (folder.path / name).exists()]
            files = {name: old.files[name] for name in kept}
            files |= {name: self._digests[name] for name in sorted(self.written)}
        manifest = Manifest(files=files, publication=publication or old.publication)
        text = manifest.model_dump_json(indent=1)
        self.write(REMOVALS, json.dumps(sorted(removed)))
        self.write(MANIFEST_COPY, text)
        write_atomically(self._home / MANIFEST, text)
        folder.manifest = manifest


def finish_saving(path: Path) -> None:
    """Move committed drafts into place, and throw away any others."""
    drafts = path / DRAFTS
    with writing_to(path):
        if (drafts / MANIFEST).exists():
            with suppress(FileNotFoundError):
                for name in json.loads((drafts / REMOVALS).read_bytes()):
                    if (path / name).resolve().is_relative_to(path.resolve()):
                        (path / name).unlink(missing_ok=True)
                        with suppress(OSError):  # It goes only if that was its last file.
                            (path / name).parent.rmdir()
                (drafts / REMOVALS).unlink()
            names = [file.relative_to(drafts).as_posix() for file in drafts.rglob("*") if file.is_file()]
            for name in sorted(names, key=lambda name: name == MANIFEST):
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                move_into_place(drafts / name, path / name)
        if drafts.exists():
            shutil.rmtree(drafts)


def unused_name(path: Path, pattern: str) -> str:
    """The pattern with the lowest number, from 1, that names nothing in the folder."""
    return next(name for name in map(pattern.format, count(1)) if not (path / name).exists())


def digest_of(path: Path) -> str:
    """The file's SHA-256."""
    return str(_hash_of(path).hexdigest())


def _hash_of(path: Path) -> Any:
    now = path.stat()
    return _hash(path, (now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns))


@lru_cache(maxsize=256)
def _hash(path: Path, state: tuple[int, ...]) -> Any:
    """A command asks before it trains and again before it replaces, and reads an untouched file once."""
    return _fresh_hash(path)


def _fresh_hash(path: Path) -> Any:
    digest, piece = hashlib.sha256(), memoryview(bytearray(min(path.stat().st_size, BYTES_AT_ONCE)))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(piece):
            digest.update(piece[:count])
    return digest


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, which is empty if the file is missing or damaged."""
    with suppress(*DAMAGE):
        return dict(json.loads(path.read_bytes()))
    return {}
