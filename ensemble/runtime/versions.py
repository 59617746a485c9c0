"""Which code is doing the work: ours, and the libraries under it."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version

from ensemble.core.errors import PACKAGE

LIBRARIES = ("numpy", "pandas", "numba", "scikit-learn", "scipy", "deap", "scikit-fuzzy", "TA-Lib")


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("expert-ensemble", *LIBRARIES)}


@cache
def source_digest() -> str:
    """Of our own source, which may change between two version numbers."""
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.with_name("components").rglob("*.py")]
    return sha256("".join(sorted(file.read_text(encoding="utf-8") for file in files)).encode()).hexdigest()
