"""Opening a source, whatever its format."""

import gzip
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from ensemble.core.errors import suggest
from ensemble.data.readers.frames import frame_table, parquet_table, workbook_table
from ensemble.data.readers.table import MAX_BYTES, Table, Unreadable, check_size
from ensemble.data.readers.text import text_table
from ensemble.data.source import Source


def open_table(source: Source) -> Table:
    if source.frame is not None:
        return frame_table(source.frame)
    path = source.path or _dataset_path(str(source.dataset))
    # A file of many markets is asked for once for each. Its bytes are the key, so no edit is missed.
    parse = _parse_once if source.symbol or source.columns else _parse
    try:
        return parse(_contents(path), path.suffix.lower(), source.sheet)
    except Unreadable:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)[:200]
        raise Unreadable(
            f"it cannot be read ({reason}). Close any program that has it open, or save it again."
        ) from error


def _dataset_path(name: str) -> Path:
    """Where arch keeps the series, found without the two seconds that importing it takes."""
    arch = find_spec("arch")
    if arch is None or arch.origin is None:
        raise Unreadable("it comes with the package arch, which is missing. Run: pip install arch")
    return Path(arch.origin).parent / "data" / name / f"{name}.csv.gz"


def _contents(path: Path) -> bytes:
    if not path.is_file():
        beside = [other.name for other in path.parent.glob("*") if other.is_file()]
        hint = suggest(path.name, sorted(beside)) if beside else "Check the path."
        raise Unreadable(f"there is no such file in {path.parent}. {hint}")
    check_size(size=path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        data = file.read(MAX_BYTES + 1)
    check_size(size=len(data))
    return data


def _parse(data: bytes, suffix: str, sheet: str | None) -> Table:
    if not data:
        raise Unreadable("it is empty. Export or download it again.")
    if suffix in (".xlsx", ".xlsm"):
        return workbook_table(data, sheet)
    return parquet_table(data) if suffix in (".parquet", ".pq") else text_table(data)


_parse_once = lru_cache(maxsize=1)(_parse)
