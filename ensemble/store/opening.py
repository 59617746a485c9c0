"""Getting hold of an output folder: locked, with any broken-off save finished, and in today's format."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from ensemble.core.errors import EnsembleError
from ensemble.core.files import writing_to
from ensemble.store.folder import (
    CACHE,
    DAMAGE,
    DRAFTS,
    FORMAT,
    FORMAT_1_SIGNALS,
    LOCK,
    MANIFEST,
    MANIFEST_COPY,
    Folder,
    Manifest,
    finish_saving,
    read_json,
)
from ensemble.store.migration import from_format_2, migrated, with_manifest_mended

SUBFOLDERS = ("store", "tries", "frames", "published", DRAFTS)
SIGNS_OF_RESULTS = (MANIFEST, MANIFEST_COPY, f"{DRAFTS}/{MANIFEST}", "store/signals", FORMAT_1_SIGNALS)


def has_results(path: Path) -> bool:
    """Whether anything seems to be saved there. Asking leaves no trace."""
    try:
        return any((path / name).exists() for name in SIGNS_OF_RESULTS)
    except OSError as error:
        raise EnsembleError(f"{path}: cannot be read ({error.strerror}). Name another folder.") from error


def _is_format_1(path: Path) -> bool:
    """Whether version 0.1.0 published there. `writing` converts such a folder."""
    return (path / FORMAT_1_SIGNALS).is_file() and not (path / MANIFEST_COPY).exists()


@contextmanager
def writing(path: Path) -> Iterator[Folder]:
    """The folder in today's format, made if need be, and kept from other commands. It may be nested."""
    with _locked(path) as is_outermost:
        if is_outermost:
            finish_saving(path)
        yield _opened(path)


def save_files(path: Path, files: Mapping[str, bytes | str]) -> None:
    """Put these files in the folder, all or none. Only files of our own are replaced."""
    with writing(path) as folder:
        folder.save(files)


@contextmanager
def reading(path: Path) -> Iterator[Folder]:
    """The folder as one save left it, even if it is read-only. One in format 1 is read through a copy."""
    if not has_results(path):
        raise EnsembleError(
            f"{path} holds no run, so it is not an output folder. "
            "Name a folder that `ensemble run` wrote, such as results/study."
        )
    with ExitStack() as stack:
        folder = None
        try:
            if not _is_format_1(path):
                folder = stack.enter_context(writing(path))
        except EnsembleError:
            if not (path / DRAFTS / MANIFEST).exists() and (manifest := _manifest(path / MANIFEST)):
                folder = Folder(path, manifest)
        yield folder or stack.enter_context(scratch_copy(path, with_cache=False))


@contextmanager
def scratch_copy(path: Path, with_cache: bool) -> Iterator[Folder]:
    """A temporary copy of the folder, in which a command may do as it likes."""
    with TemporaryDirectory() as temporary:
        copy = Path(temporary, "copy")
        with ExitStack() as stack, writing_to(copy):
            with suppress(EnsembleError):  # A read-only folder cannot be locked, and needs no lock.
                stack.enter_context(_locked(path))
            # Results may share a folder with the user's whole project, so other subfolders are left out.
            subfolders = [(path / name).rglob("*") for name in (*SUBFOLDERS, *[CACHE] * with_cache)]
            for file in chain(path.iterdir(), *subfolders):
                if file.is_file() and file.name != LOCK:
                    target = copy / file.relative_to(path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
        try:
            with writing(copy) as folder:
                folder.origin = path
                yield folder
        except EnsembleError as error:
            raise type(error)(str(error).replace(str(copy), str(path))) from error


@contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Wait for the lock and hold it. It is true unless this thread holds it already."""
    with writing_to(path):
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.resolve() / LOCK, is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logging.getLogger("ensemble").warning("Waiting for another command to finish with %s.", path)
            lock.acquire()
    try:
        yield lock.lock_counter == 1
    finally:
        lock.release()


def _opened(path: Path) -> Folder:
    written = read_json(path / MANIFEST)
    if isinstance(number := written.get("format"), int) and number > FORMAT:
        raise EnsembleError(
            f"{path} is in format {number}, and this version knows only formats up to {FORMAT}. "
            "Upgrade expert-ensemble, or choose another folder."
        )
    copy = _manifest(path / MANIFEST_COPY)
    if copy and written and (path / MANIFEST).read_bytes() == (path / MANIFEST_COPY).read_bytes():
        return Folder(path, copy)
    manifest = copy or _manifest(path / MANIFEST)
    return with_manifest_mended(path, manifest) if manifest else migrated(path, written)


def _manifest(path: Path) -> Manifest | None:
    with suppress(*DAMAGE):
        manifest = Manifest.model_validate_json(path.read_bytes())
        if manifest.format == 2:
            return from_format_2(manifest)
        return manifest if manifest.format == FORMAT else None
    return None
