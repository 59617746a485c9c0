"""Which code is doing the work: ours, the libraries under it, and the user's own."""

import ast
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.metadata import packages_distributions, version
from itertools import pairwise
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


def file_digest(*sources: bytes) -> str:
    """A digest of the user's files, which comments, docstrings, formatting and line ends do not change.

    >>> file_digest(b"x = (1,  2)  # a pair") == file_digest(b"x = 1, 2") != file_digest(b"x = 1, 3")
    True
    """
    return _digest([_meaning(ast.parse(source)) for source in sources])


def object_digest(thing: type | FunctionType) -> str:
    """A digest of a class or function from a script or a notebook, with the helpers and constants it names.

    It is taken from the compiled code that really runs, so it starts with the Python that compiled it.
    """
    return f"{sys.implementation.cache_tag}:{_digest(list(_definition(thing, set())))}"


def has_changed(before: str | None, now: str | None) -> bool:
    """Whether two digests show a change. Those that were made in different ways show nothing.

    >>> has_changed("cpython-311:1f", "cpython-311:2e"), has_changed("cpython-311:1f", "cpython-312:2e")
    (True, False)
    """
    if before is None or now is None:
        return before != now
    return before != now and _python_of(before) == _python_of(now)


def _python_of(digest: str) -> str:
    python, colon, _ = digest.partition(":")
    return python if colon else ""


def _digest(contents: list[Any]) -> str:
    return sha256(repr(contents).encode()).hexdigest()[:32]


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
            steps = list(_steps(thing.__code__))
            yield steps
            yield from _definition(tuple(_used_by(thing, steps)), seen)


def _steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each instruction and what it acts on, inner functions included. No line, file or docstring is in it."""
    yield "arguments", inspect.getargs(code)
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(value, CodeType):
            yield from _steps(value)
        else:  # A set's order differs from one process to the next.
            yield step.opname, sorted(map(repr, value)) if isinstance(value, frozenset) else value


def _used_by(function: FunctionType, steps: list[tuple[str, Any]]) -> Iterator[Any]:
    """Its defaults, the variables that it closes over, and the globals that it names."""
    yield from (function.__defaults__, *(function.__kwdefaults__ or {}).values())
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for (action, name), (_, attribute) in pairwise(steps):
        if action == "LOAD_GLOBAL":
            value = function.__globals__.get(name)
            is_own_module = isinstance(value, ModuleType) and is_users(value)
            yield vars(value).get(str(attribute)) if is_own_module else value
