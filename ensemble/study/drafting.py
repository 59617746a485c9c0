"""A first table of markets, drafted from a folder of price files for `ensemble init`.

It fills in what the files show. What only their owner can know stays blank, and is never guessed.
"""

import csv
import glob
import io
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from ensemble.core.errors import EnsembleError
from ensemble.data.contracts.files import is_long_file, is_multiple_prices
from ensemble.data.contracts.months import before_month, spells_month
from ensemble.data.readers import load
from ensemble.data.readers.lists import read_list
from ensemble.data.readers.table import Unreadable
from ensemble.data.source import MONTH_CODES, Source
from ensemble.data.universe import NO_PRICES, PRICE_FILES
from ensemble.study.loader import MOST_MARKETS

MOST_FILES = 200_000
DEEPEST = 3
COLUMNS = ("name", "contracts", "path", "prices", "point_value", "currency", "asset_class", "ticker")
PYSYSTEMTRADE = ("multiple_prices_csv", "adjusted_prices_csv")
"""Its folders of prices, the more wanted first."""
ITS_SETTINGS = {"point_value": ("pointsize",), "currency": ("currency",), "asset_class": ("assetclass",)}
"""The headings of its instrumentconfig.csv."""
MONTH_STARTS = (
    "[0-9][0-9]",
    f"[{MONTH_CODES}{MONTH_CODES.lower()}][0-9]",
    "[A-Za-z][A-Za-z][A-Za-z][!A-Za-z]",
)
"""Patterns that tell the files of `C` from those of `CL`."""


@dataclass
class Draft:
    """The rows of a table whose paths start from the folder `home`."""

    home: Path
    rows: dict[str, dict[str, str]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    """Why each file that gave no market did not."""

    @classmethod
    def of(cls, prices: Path, home: Path) -> "Draft":
        """From the files in a folder and those below it."""
        if not prices.is_dir():
            raise EnsembleError(f"{prices} is no folder. Give the one that holds your price files.")
        files = list(islice(_price_files(prices), MOST_FILES + 1))
        if len(files) > MOST_FILES:
            raise EnsembleError(f"{prices} has more than {MOST_FILES:,} files. Give a folder further down.")
        draft = cls(home)
        if theirs := [path for name in PYSYSTEMTRADE for path in files if path.parent.name == name]:
            draft._add_pysystemtrade(theirs)
        else:
            draft._add_files(files)
        if not draft.rows:
            raise EnsembleError(
                "\n".join([f"{prices} has no price file that can be read.", *draft.skipped[:5]])
            )
        return draft

    @property
    def text(self) -> str:
        """As CSV, without `contracts` or `path` and `prices` where no market has them."""
        used = {setting for row in self.rows.values() for setting in row}
        unused = {"contracts", "path", "prices"} - used - ({"prices"} if "path" in used else set())
        text = io.StringIO()
        writer = csv.DictWriter(text, [name for name in COLUMNS if name not in unused], lineterminator="\n")
        writer.writeheader()
        writer.writerows({"name": name} | row for name, row in sorted(self.rows.items()))
        return text.getvalue()

    def _add_pysystemtrade(self, files: list[Path]) -> None:
        settings = _instrument_config(files[0].parent.parent / "csvconfig" / "instrumentconfig.csv")
        for path in files:
            if path.stem not in self.rows:
                row = {"contracts": self._route(path)}
                if path.parent.name != PYSYSTEMTRADE[0]:
                    row = {"path": self._route(path), "prices": "points"}
                self._add(path.stem, row | settings.get(path.stem, {}))

    def _add_files(self, files: list[Path]) -> None:
        beside: dict[Path, list[str]] = defaultdict(list)
        groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        for path in files:
            beside[path.parent].append(path.name)
            groups[path.parent, before_month(path.name)].append(path)
        if len(groups) > 2 * MOST_MARKETS:
            raise EnsembleError(
                f"there are more than {MOST_MARKETS} markets. Use the folder as a `universe`."
            )
        for (folder, start), own in groups.items():
            if start.startswith("Hour_") and (folder, start.replace("Hour_", "Day_", 1)) in groups:
                continue  # Barchart's downloader saves both.
            if len(own) > 1 and spells_month(own[0].name):
                pattern = _pattern(start, [path.name for path in own], beside[folder])
                name = start.removeprefix("Day_").strip(" -_.") or folder.name
                self._add(name, {"contracts": f"{glob.escape(self._route(folder))}/{pattern}"})
                continue
            for path in own:
                self._add_single(path)

    def _add_single(self, path: Path) -> None:
        name = Path(path.name.removesuffix(".gz")).stem
        try:
            if is_multiple_prices(path) or is_long_file(path):
                self._add(name, {"contracts": self._route(path)})
                return
            load(name, Source(path=path)).require_bars()
        except EnsembleError as error:
            self.skipped.append(str(error))
            return
        self._add(name, {"path": self._route(path)})

    def _add(self, name: str, row: dict[str, str]) -> None:
        name = name.lstrip("=+-@ ") or "market"  # A spreadsheet would take it for a formula.
        while name in self.rows:
            name += "_2"
        self.rows[name] = row

    def _route(self, path: Path) -> str:
        """From `home`, if the two are on one drive."""
        path, home = path.resolve(), self.home.resolve()
        route = Path(os.path.relpath(path, home) if path.anchor == home.anchor else path).as_posix()
        return f"./{route}" if route.startswith(("=", "+", "-", "@", "~")) else route


def _price_files(folder: Path, depth: int = DEEPEST) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if NO_PRICES.match(path.name):
            continue
        if path.suffix.lower() in PRICE_FILES:
            yield path
        elif depth and path.is_dir() and not (path / "store").is_dir():  # That would be an output folder.
            yield from _price_files(path, depth - 1)


def _pattern(start: str, own: list[str], beside: list[str]) -> str:
    """The simplest that matches one market's files, and no other file beside them."""
    suffixes = {Path(name).suffix for name in own}
    end = f"*{suffixes.pop()}" if len(suffixes) == 1 else "*"
    start = glob.escape(start)
    patterns = [end, start + end, *(start + month + end for month in MONTH_STARTS)]
    for pattern in patterns:
        if [name for name in beside if fnmatchcase(name, pattern)] == own:
            return pattern
    return start + end


def _instrument_config(path: Path) -> dict[str, dict[str, str]]:
    """What pysystemtrade's own table says of each market, if it is there."""
    if not path.is_file():
        return {}
    try:
        rows = read_list(path, {"name": ("instrument", "name")}, ITS_SETTINGS).entries
    except Unreadable as error:
        raise EnsembleError(f"{path}: {error}") from None
    return {row.cells["name"]: {setting: row.cells[setting] for setting in ITS_SETTINGS} for row in rows}
