"""`markets: FILE`: a table with a row for each market, read as the entries that a study file would list."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ensemble.core.errors import suggest
from ensemble.data.readers.formats import PARQUET, WORKBOOKS, refusing_damage
from ensemble.data.readers.headings import key
from ensemble.data.readers.lists import Listed, ListRow, read_list
from ensemble.data.readers.table import Unreadable
from ensemble.data.source import Roll
from ensemble.study.errors import ErrorCollector
from ensemble.study.loader import FILE_KEYS, IGNORED, MarketEntry, find_file

KEYS = [
    *(name for name, field in MarketEntry.model_fields.items() if not field.exclude),
    *(f"roll.{name}" for name in Roll.model_fields),
]
"""The headings that may follow `name`."""
LONGEST_SETTING = 2_000


def with_market_table(given: Mapping[str, Any], folder: Path, errors: ErrorCollector) -> dict[str, Any]:
    """The study, with the table's rows in place of its name where `markets` is a file."""
    typed = given.get("markets")
    if not isinstance(typed, str | Path):
        return dict(given)
    markets = None
    if path := find_file(("markets",), Path(typed), folder, errors):
        try:
            markets = _entries(path, PurePosixPath(str(typed).replace("\\", "/")).parent)
        except Unreadable as error:
            errors.refuse(("markets",), f"{path.name}{f':{error.line}' if error.line else ''}: {error}")
    if markets is None:
        errors.unread |= {("markets",), ("trade",)}
    return {**given, "markets": markets}


def _entries(path: Path, home: PurePosixPath) -> dict[str, dict[str, Any]]:
    """Each market's settings by its name. Paths start from `home`, the table's folder as it was typed."""
    if path.suffix.lower() in (*WORKBOOKS, *PARQUET):
        raise Unreadable("a table of markets is text. Save it as CSV.")
    with refusing_damage():
        table = read_list(path, {"name": ("name", "market")}, {name: (key(name),) for name in KEYS})
    for heading in table.others:
        if not heading.startswith(IGNORED):
            remedy = f"{suggest(heading, KEYS)} A column of your own may have a heading that starts with x-."
            raise Unreadable(
                f"the heading {heading[:40]!r} is repeated, or is no setting of a market. {remedy}"
            )
    if not table.entries:
        raise Unreadable("it has no rows. Give each market one.")

    numbers = {name: _numbers(table, name) for name in table.headings if _is_number(name)}
    entries: dict[str, dict[str, Any]] = {}
    for place, row in enumerate(table.entries):
        name = row.cells["name"]
        if not name or name in entries:
            raise Unreadable(f"'{name}' has a second row." if name else "this row has no name.", row.line)
        if row.has_extra:
            raise Unreadable("this row has more cells than headings. Put quotes around any comma.", row.line)
        entries[name] = _entry(row, {setting: own[place] for setting, own in numbers.items()}, home)
    return entries


def _entry(row: ListRow, numbers: Mapping[str, float], home: PurePosixPath) -> dict[str, Any]:
    """A blank cell is unset. One that is no number where it should be stays text, to be refused as such."""
    entry: dict[str, Any] = {}
    of_roll = {}
    for setting, cell in row.cells.items():
        if not cell or setting == "name":
            continue
        value: Any = cell
        if setting in FILE_KEYS:
            value = cell if cell.startswith("~") or cell[1:2] == ":" else str(home / cell.replace("\\", "/"))
        elif not np.isnan(numbers.get(setting, np.nan)) and "%" not in cell:
            value = float(numbers[setting])
        elif cell.startswith(("{", "[")):
            value = _as_yaml(cell, row.line)
        if setting.startswith("roll."):
            of_roll[setting.removeprefix("roll.")] = value
        else:
            entry[setting] = value
    if of_roll and entry.setdefault("roll", of_roll) is not of_roll:
        raise Unreadable("this row states its roll twice. Keep `roll`, or its two parts.", row.line)
    return entry


def _is_number(setting: str) -> bool:
    field = MarketEntry.model_fields.get(setting) or Roll.model_fields.get(setting.removeprefix("roll."))
    return field is not None and _may_be_number(field.annotation)


def _may_be_number(annotation: Any) -> bool:
    """Whether it is a number, a union with one, or one with limits. A list or a mapping of them is not."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(map(_may_be_number, get_args(annotation)))
    return annotation is int or annotation is float


def _numbers(table: Listed, setting: str) -> np.ndarray:
    try:
        return table.numbers(setting, table.entries)
    except Unreadable as error:
        raise Unreadable(f"{error} Write it with no mark for thousands.", error.line) from None


def _as_yaml(cell: str, line: int) -> Any:
    """A list or a mapping, as a study file writes it."""
    if len(cell) > LONGEST_SETTING or "&" in cell or cell.count("[") + cell.count("{") > 4:
        raise Unreadable("a cell is too involved for a table. List this market in the study file.", line)
    try:
        return YAML(typ="safe").load(cell)
    except (YAMLError, ValueError):
        raise Unreadable(
            f"{cell[:60]!r} is not written as in a study file, like {{months: HMUZ}}.", line
        ) from None
