"""Users' plug-ins, held as source so that any process, on any machine, can import the same code."""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name, spec_from_loader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import NamedTuple

from ensemble.core.errors import EnsembleError, blame, is_library
from ensemble.runtime.versions import file_digest, is_users, object_digest

PLUGIN_PREFIX = "_ensemble_plugin_"
OURS = ("ensemble", "components")


class File(NamedTuple):
    """One module's source, and where it was read."""

    path: str
    source: bytes


@dataclass(frozen=True)
class Code:
    """The plug-ins and every file of the user's that they import, by module name."""

    files: Mapping[str, File] = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Sequence[Path]) -> "Code":
        """Read these plug-ins and what they import, and run them."""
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
                imported = _users_files(_imports(plugin, ""), [path.parent, *_users_folders()])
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
        """Changes when what the files do changes, wherever they are kept."""
        return file_digest(*(file.source for file in self.files.values()))

    def digests(self, used: Iterable[type | FunctionType] = ()) -> dict[str, str]:
        """A digest for each file, by its name, and for each of `used` that a script or a notebook defined."""
        pieces: dict[str, list[str]] = {}
        for file in self.files.values():
            pieces.setdefault(Path(file.path).name, []).append(file_digest(file.source))
        for thing in self.unsaved(used):
            pieces.setdefault(thing.__name__, []).append(object_digest(thing))
        # Sorted, so that the order of namesakes is no change.
        return {name: "".join(sorted(own)) for name, own in pieces.items()}

    def unsaved(self, used: Iterable[type | FunctionType]) -> list[type | FunctionType]:
        """Those of these classes and functions that come from no plug-in and no installed package."""
        return [
            thing for thing in dict.fromkeys(used) if thing.__module__ not in self.files and is_users(thing)
        ]

    def with_modules(self, names: Iterable[str]) -> "Code":
        """With those of these imported modules that are the user's files, for a machine that lacks them."""
        own = [sys.modules[name] for name in sorted(names) if name != "__main__" and name not in self.files]
        files = dict(self.files)
        for module in own:
            if is_users(module) and (file := getattr(module, "__file__", None)):
                depth = module.__name__.count(".") + file.endswith("__init__.py")
                files |= _users_files([module.__name__], [Path(file).parents[depth], *_users_folders()])
        return Code(files | dict(self.files))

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
        """Import each plug-in, which runs it once."""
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

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__is_plugin__"] = module.__name__.startswith(PLUGIN_PREFIX)
        super().exec_module(module)

    def get_filename(self, fullname: str) -> str:
        return self.file.path

    def get_data(self, path: str) -> bytes:
        return self.file.source


_FINDER = _Finder()


def _users_folders() -> list[Path]:
    folders = [Path(entry).absolute() for entry in sys.path]
    return [f for f in folders if not is_library(str(f))]


def _users_files(modules: Iterable[str], folders: list[Path]) -> dict[str, File]:
    """Those of the modules that are files in these folders, and all that they import from there in turn."""
    found: dict[str, File] = {}
    queue = list(modules)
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
