"""A universe's files: which tickers they hold, and reading them all."""

import datetime as dt
import glob
import os
import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemble.core.errors import EnsembleError, for_each
from ensemble.core.text import listed
from ensemble.data.members import Spells
from ensemble.data.readers import Reading, load
from ensemble.data.readers.formats import PARQUET, WORKBOOKS
from ensemble.data.readers.many import OWNER, LongTable, WideTable, open_many
from ensemble.data.source import Source

MOST_IN_UNIVERSE = 5_000
PRICE_FILES = (".csv", ".txt", ".tsv", ".gz", *PARQUET, *WORKBOOKS)
"""The suffixes of a folder's files that are read."""
NO_PRICES = re.compile(r"\.|~\$|(readme|license|licence|notes)\.txt$", re.IGNORECASE)
"""The starts of names that systems, spreadsheets and vendors leave beside the prices."""
WILDCARD = re.compile(r"[*?]|\[.+?\]")

Members = Literal["all"] | Path | pd.DataFrame | None


class Universe:
    """The markets in a folder, in the files that match a pattern, or in one table.

    Making it finds their names. `places` gives each one's own `path`, or its `symbol` in the table. Files and
    names that the study uses for something else, its `others`, are no part of it.
    """

    def __init__(self, source: Source, members: Members, others: Collection[str | Path] = ()) -> None:
        self.source = source
        self.members = members
        self._others = set(others)
        self._table: LongTable | WideTable | None = None
        self._gone: set[str] = set()
        self._stamp = self._stamp_now()
        self.places: dict[str, dict[str, str | Path]] = {}
        if self._is_one_table:
            self._table = open_many(source)
            pa.default_memory_pool().release_unused()
            self.places = {name: {"symbol": name} for name in sorted(self._table.names) if name not in others}
        else:
            self.places = {name: {"path": path} for name, path in sorted(self._files().items())}
        if len(self.places) > MOST_IN_UNIVERSE:
            raise EnsembleError(
                f"it has {len(self.places):,} markets, past the limit of {MOST_IN_UNIVERSE:,}."
            )
        if len(self.places) < 2:
            found = f"only {listed(self.places)}" if self.places else "no market"
            raise EnsembleError(
                f"{source.path or 'the DataFrame'} has {found}, and a universe needs two or more."
            )

    @property
    def is_current(self) -> bool:
        """Whether its names are sure to be those that the files have now."""
        return self._stamp == self._stamp_now()

    def read(self, sources: Mapping[str, Source], before: dt.date | None) -> dict[str, Reading]:
        """These markets of it, without their rows of `before` and later."""
        present = {name: source for name, source in sources.items() if name not in self._gone}
        readings = self._read(present, before)
        pa.default_memory_pool().release_unused()
        no_bars = pd.DataFrame({"close": np.zeros(0)}, pd.DatetimeIndex([], name="date"))
        for name, source in sources.items():
            readings[name] = replace(readings.get(name) or Reading(name, source, no_bars), of_universe=True)
        return readings

    def keeping(self, names: Iterable[str]) -> Self:
        """With these markets too, which have no bars if the files no longer hold them."""
        gone = {name for name in names if name not in self.places and name not in self._others}
        if not gone:
            return self
        kept = copy(self)
        self._table = None
        kept._gone = self._gone | gone
        kept.places = dict(sorted((self.places | {name: {} for name in gone}).items()))
        return kept

    def _read(self, sources: Mapping[str, Source], before: dt.date | None) -> dict[str, Reading]:
        if not self._is_one_table:
            return for_each(sources, lambda name: load(name, sources[name], before, OWNER))
        # The table that gave the names serves once, and is then let go, as it is larger than the bars.
        table = self._table
        self._table = None
        if table is None or self.source.frame is not None or not self.is_current:
            table = open_many(self.source)
        return table.read(sources, before)

    def spells(self) -> Spells | Literal["all"] | None:
        """What the study says of its members, read afresh."""
        if isinstance(self.members, Path):
            return Spells.read(Source(path=self.members)).spelt_as(self.places)
        if isinstance(self.members, pd.DataFrame):
            return Spells.read(Source(frame=self.members)).spelt_as(self.places)
        return self.members

    @property
    def _is_one_table(self) -> bool:
        return self.source.path is None or os.path.isfile(self.source.path)  # noqa: PTH113

    def _stamp_now(self) -> Hashable:
        if self.source.frame is not None:
            return self.source.frame.shape
        if self.source.path and self._is_one_table:
            status = self.source.path.stat()
            return status.st_mtime_ns, status.st_size
        return tuple(self._files().items())

    def _files(self) -> dict[str, Path]:
        """Each market's file, by its name."""
        pattern = self.source.path
        assert pattern
        if os.path.isdir(pattern):  # noqa: PTH112
            pattern = Path(glob.escape(str(pattern)), "*")
        files: dict[str, Path] = {}
        for path in map(Path, sorted(glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
            is_prices = path.suffix.lower() in PRICE_FILES or path.suffix == pattern.suffix
            if not is_prices or NO_PRICES.match(path.name) or path in self._others or not path.is_file():
                continue
            name = ticker_of(path, pattern)
            if name in files:
                raise EnsembleError(f"{files[name]} and {path} are both '{name}'. Keep one.")
            if name not in self._others:
                files[name] = path
        return files


def is_pattern(path: Path) -> bool:
    """Whether it has a wildcard."""
    return bool(WILDCARD.search(str(path)))


def ticker_of(path: Path, pattern: Path) -> str:
    """A file's name without its suffixes, and without the words that the pattern gives every file.

    Where all the files have one name, it is their folder's.

    >>> ticker_of(Path("us/BRK.B.csv.gz"), Path("us/*"))
    'BRK.B'
    >>> ticker_of(Path("AA_daily.csv"), Path("A*_daily.csv"))
    'AA'
    >>> ticker_of(Path("us/IBM/prices.csv"), Path("us/*/prices.csv"))
    'IBM'
    """
    if not is_pattern(Path(pattern.name)):
        return path.parent.name
    name = path.name
    before, *_, after = WILDCARD.split(pattern.name)
    if before.endswith(("_", "-", ".", " ")):
        name = name.removeprefix(before)
    if after.startswith(("_", "-", ".", " ")) and after != ".gz":
        return name.removesuffix(after)
    return Path(name.removesuffix(".gz")).stem
