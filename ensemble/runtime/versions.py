"""Which code is doing the work: ours, the libraries under it, and the user's own.

`code_digest` is the one test of whether a user's code has changed. It reads the syntax tree, so comments,
docstrings, formatting and line ends are no change.
"""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from hashlib import sha256
from importlib.metadata import packages_distributions, version
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ensemble.core.errors import PACKAGE, is_library

LIBRARIES = ("numpy", "pandas", "numba", "scikit-learn", "scipy", "deap", "scikit-fuzzy", "TA-Lib")

_distributions = cache(packages_distributions)


@cache
def library_versions() -> dict[str, str]:
    """Our version, and those of the libraries that can change a result."""
    return {name: version(name) for name in ("expert-ensemble", *LIBRARIES)}


@cache
def source_digest() -> str:
    """Identifies this build of the product, which may change between two version numbers."""
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.with_name("components").rglob("*.py")]
    return sha256("".join(sorted(file.read_text(encoding="utf-8") for file in files)).encode()).hexdigest()


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    """What a worker must have in common with this process, if its tasks import these packages."""
    others = [name for package in packages for name in _distributions().get(package, ())]
    versions = library_versions() | {name: version(name) for name in ("cloudpickle", "pydantic", *others)}
    versions["expert-ensemble"] = f"{version('expert-ensemble')} (build {source_digest()[:8]})"
    return versions


def code_digest(*pieces: bytes | type | FunctionType) -> str:
    """A digest of what the user's code does.

    A piece is a file's source, or a class or function from a script or a notebook. Those count with the
    helpers and constants that they name, but without the script around them.

    >>> code_digest(b"x = (1,  2)  # a pair") == code_digest(b"x = 1, 2") != code_digest(b"x = 1, 3")
    True
    """
    seen: set[int] = set()
    meanings = []
    for piece in pieces:
        if isinstance(piece, bytes):
            meanings.append(_meaning(ast.parse(piece)))
        else:
            meanings.append(list(_definition(piece, seen)))
    return sha256(repr(meanings).encode()).hexdigest()[:32]


def is_users(thing: type | FunctionType | ModuleType) -> bool:
    """Whether it is the user's own code, and so not ours, Python's or an installed package's."""
    if isinstance(thing, FunctionType):
        return not is_library(thing.__code__.co_filename)
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    if name == "__main__":
        return True
    if name == "builtins":  # Also the module of a class that exec() made.
        return isinstance(thing, type) and not hasattr(sys.modules[name], thing.__name__)
    file = getattr(sys.modules.get(name), "__file__", None)
    return not is_library(file) if file else name not in sys.stdlib_module_names


def _meaning(node: Any) -> Any:
    """A syntax tree as nested lists. Empty fields are left out, since each Python adds some."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    stated = [(name, value) for name, value in ast.iter_fields(node) if value is not None and value != []]
    return [type(node).__name__, *((name, _meaning(value)) for name, value in stated)]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _definition(thing: Any, seen: set[int]) -> Iterator[Any]:
    """What a class, a function or a constant amounts to, following the names that it uses."""
    if isinstance(thing, property):
        thing = thing.fget
    elif isinstance(thing, classmethod) or (callable(thing) and not isinstance(thing, type)):
        thing = inspect.unwrap(thing)  # type: ignore[arg-type]

    if isinstance(thing, bool | int | float | str):
        yield thing
    elif isinstance(thing, tuple):
        for item in thing:
            yield from _definition(item, seen)
    elif isinstance(thing, type | FunctionType) and id(thing) not in seen and is_users(thing):
        seen.add(id(thing))
        if isinstance(thing, type):
            members = sorted(vars(thing).items())
            own = [value for name, value in members if not name.startswith("__") or inspect.isfunction(value)]
            yield from _definition((*thing.__bases__, *own), seen)
        else:
            yield _written(thing.__code__)
            yield from _definition(tuple(_used_by(thing)), seen)


def _used_by(function: FunctionType) -> Iterator[Any]:
    """Its defaults, the variables that it closes over, and the globals that it names."""
    yield from (function.__defaults__, *(function.__kwdefaults__ or {}).values())
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    # Names that only follow a dot, as in `bars.close`, are no globals.
    trees = _trees(function.__code__)
    bare = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    named = sorted({name for code in _nested(function.__code__) for name in code.co_names})
    for name in named:
        value = function.__globals__.get(name) if name in bare or not trees else None
        if isinstance(value, ModuleType) and is_users(value):
            yield from (vars(value).get(attribute) for attribute in named)
        yield value


def _written(code: CodeType) -> Any:
    """The function's source. Python keeps none for exec(), where only its names and constants are known."""
    if trees := _trees(code):
        return _meaning(trees)
    constants = [value for inner in _nested(code) for value in inner.co_consts]
    return code.co_names, [value for value in constants if isinstance(value, int | float | str | tuple)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _trees(code: CodeType) -> list[ast.AST]:
    """The definitions that start on this function's first line, in its file or notebook cell."""
    linecache.checkcache(code.co_filename)
    return _functions_by_line("".join(linecache.getlines(code.co_filename))).get(code.co_firstlineno, [])


@lru_cache(16)
def _functions_by_line(source: str) -> dict[int, list[ast.AST]]:
    functions: dict[int, list[ast.AST]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = [*getattr(node, "decorator_list", ()), node][0]
            functions.setdefault(first.lineno, []).append(node)
    return functions
