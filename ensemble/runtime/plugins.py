"""Users' plug-ins, held as source so that any process, on any machine, can import the same code."""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ensemble.core.catalog import PLUGIN_PREFIX
from ensemble.core.errors import EnsembleError, blame, is_library

OURS = ("ensemble", "components")


class File(NamedTuple):
    path: str
    source: bytes


@dataclass(frozen=True)
class Code:
    """The plug-ins and every file of the user's that they import, by module name."""

    files: Mapping[str, File] = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Sequence[Path]) -> "Code":
        code, searched = cls._gather(paths), list(sys.path)
        list(code.plugins())
        # A plug-in may extend sys.path to reach a folder of shared code.
        return code if sys.path == searched else cls._gather(paths)

    @classmethod
    def _gather(cls, paths: Sequence[Path]) -> "Code":
        files: dict[str, File] = {}
        for path in paths:
            with blame(f"plug-in {path.name}"):
                plugin = File(str(path), path.read_bytes())
                imported = _imported_by(plugin, [path.parent, *_users_folders()])
            for name, file in imported.items():
                if files.setdefault(name, file).source != file.source:
                    raise EnsembleError(
                        f"plug-ins import both {files[name].path} and {file.path} as '{name}'. Rename one."
                    )
            # A name of its own lets it be called components.py, and two versions of it live side by side.
            files[PLUGIN_PREFIX + sha256(repr((plugin, imported)).encode()).hexdigest()[:16]] = plugin
        return cls(files)

    @cached_property
    def digest(self) -> str:
        """Of the source alone, wherever it is kept and whichever system's line ends it has."""
        return sha256(repr([file.source.splitlines() for file in self.files.values()]).encode()).hexdigest()

    @cached_property
    def packages(self) -> list[str]:
        """The other packages that these files import."""
        names = {name.partition(".")[0] for file in self.files.values() for name in _imports(file, "")}
        return sorted(names - {*self.files, *sys.stdlib_module_names, *OURS})

    def install(self) -> None:
        """Make these files importable, in place of any other version of them."""
        if not self.files or _FINDER.files == self.files:
            return
        for name in {*_FINDER.files, *self.files}:
            if not name.startswith(PLUGIN_PREFIX):
                sys.modules.pop(name, None)
        _FINDER.files = self.files
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)

    def plugins(self) -> Iterator[ModuleType]:
        self.install()
        for name, file in self.files.items():
            if name.startswith(PLUGIN_PREFIX):
                with blame(f"plug-in {Path(file.path).name}"):
                    module = import_module(name)
                yield module


class _Finder(MetaPathFinder):
    files: Mapping[str, File] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return spec_from_loader(fullname, _Loader(self.files[fullname])) if fullname in self.files else None


@dataclass
class _Loader(SourceLoader):
    file: File

    def get_filename(self, fullname: str) -> str:
        return self.file.path

    def get_data(self, path: str) -> bytes:
        return self.file.source


_FINDER = _Finder()


def _users_folders() -> list[Path]:
    folders = [Path(entry).absolute() for entry in sys.path]
    return [f for f in folders if not is_library(str(f)) and not f.name.endswith("-packages")]


def _imported_by(plugin: File, folders: list[Path]) -> dict[str, File]:
    found: dict[str, File] = {}
    queue = list(_imports(plugin, ""))
    while queue:
        parts = queue.pop().split(".")
        folder = next((folder for folder in folders if _file_of(folder, parts)), None)
        if _is_taken(parts[0]) or not folder:
            continue
        for depth in range(1, len(parts) + 1):
            if (name := ".".join(parts[:depth])) not in found:
                # A folder without __init__.py is a package all the same.
                empty = File(str(folder.joinpath(*parts[:depth], "__init__.py")), b"")
                file = found[name] = _file_of(folder, parts[:depth]) or empty
                package = name if file.path.endswith("__init__.py") else name.rpartition(".")[0]
                queue += _imports(file, package)
    return found


def _is_taken(name: str) -> bool:
    """A user's signal.py or numpy.py must not replace the module that everything else relies on."""
    loaded = getattr(sys.modules.get(name), "__file__", None)
    return name in {*sys.stdlib_module_names, *OURS} or bool(loaded and is_library(loaded))


def _file_of(folder: Path, parts: list[str]) -> File | None:
    paths = folder.joinpath(*parts, "__init__.py"), folder.joinpath(*parts[:-1], f"{parts[-1]}.py")
    return next((File(str(path), path.read_bytes()) for path in paths if path.is_file()), None)


def _imports(file: File, package: str) -> Iterator[str]:
    """Every module that the file may import, inside functions too."""
    for node in ast.walk(ast.parse(file.source, file.path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
