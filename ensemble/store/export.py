"""Writing one of a folder's tables to a file of the user's."""

from pathlib import Path

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.files import move_into_place, writing_to
from ensemble.store.opening import reading
from ensemble.store.published import EXPORTS, Published


def export(folder: str | Path, table: str, file: str | Path, market: str | None = None) -> Path:
    """Write a table of an output folder as CSV, however large it is, and give the file's path.

    `table` is `outputs`, `decisions`, `signals`, `orders` or `fills`. With `market`, only that market's rows
    and columns are written. An existing file is never replaced.
    """
    path, tables = Path(file), {Path(shown).stem: name for name, shown in EXPORTS.items()}
    if table not in tables:
        raise EnsembleError(f"unknown table '{table}'. {suggest(table, tables)}")
    with reading(Path(folder)) as opened, writing_to(path):
        published = Published.of(opened)
        if market is not None and market not in published.record.markets:
            raise EnsembleError(f"'{market}' was not traded. {suggest(market, published.record.markets)}")
        if path.exists():
            raise EnsembleError(f"{path} already exists, and is left as it is. Choose another name.")
        draft = path.with_name(f".{path.name}.tmp")
        try:
            with draft.open("wb") as opened_draft:
                published.write(tables[table], opened_draft, market)
            move_into_place(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    return path
