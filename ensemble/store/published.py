"""What a folder has published: its tables, the files that show them, and the prices behind them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import pandas as pd
import pyarrow as pa

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.files import move_into_place, writing_to
from ensemble.store.access import reading
from ensemble.store.folder import Drafts, Folder, Publication
from ensemble.store.parts import Parts, append, packed, packed_names, unpacked
from ensemble.store.tables import as_csv, as_json, header, write_rows

EXPORTS = {
    "signals": "signals.csv",
    "decisions": "decisions.csv",
    "outputs": "outputs.csv",
    "windows": "hierarchy.json",
}
"""The tables that saves append to, each with the file that shows it."""
ALWAYS_EXPORTED = ("signals",)
LARGEST_EXPORT = 100_000_000
"""In bytes. No spreadsheet opens more, and every update would have to write it again."""
COPY = re.compile(r"replaced/signals-(?P<last>[\d-]+)-(?P<number>\d+)(?P<live>-live)?\.csv")
EXPERIMENTS_KEPT = 10


@dataclass(frozen=True, eq=False)
class Published:
    """A folder's published rows, to read."""

    record: Publication
    path_of: Callable[[str], Path]

    @classmethod
    def of(cls, folder: Folder) -> Self:
        """What the folder has published. It refuses if there is nothing."""
        if not folder.manifest.publication:
            raise EnsembleError(f"{folder.path} has no results. Start with `ensemble run`, into that folder.")
        return cls(folder.manifest.publication, folder.path.joinpath)

    def table(self, name: str) -> Parts | None:
        """None if it has no rows."""
        parts = self.record.parts.get(name)
        return Parts([self.path_of(part) for part in parts]) if parts else None

    @cached_property
    def signals(self) -> pd.DataFrame:
        """The rows of signals.csv."""
        return self.by_date("signals").drop(columns="stopped_on")

    @cached_property
    def rows(self) -> dict[str, pd.DataFrame]:
        """Each traded market's signals, by date."""
        return {str(market): rows.set_index("date") for market, rows in self.signals.groupby("market")}

    @cached_property
    def bars(self) -> dict[str, pd.DataFrame]:
        """Each market's prices, as the last rows were decided on them."""
        prices, bars = self.table("prices"), {}
        assert prices is not None
        for market, is_utc in prices.frame(["market", "utc"]).drop_duplicates().to_numpy():
            own = unpacked(prices.read(market=market))
            bars[market] = own.tz_localize("UTC") if is_utc else own
        return bars

    def by_date(self, name: str) -> pd.DataFrame:
        """A whole table, by date and then in the order of the markets."""
        table = self.table(name)
        assert table is not None
        rows = table.frame()
        place = pd.Index(self.record.markets).get_indexer(pd.Index(rows["market"]))
        return (
            rows.assign(place=place).sort_values(["date", "place"], ignore_index=True).drop(columns="place")
        )

    def write(
        self, name: str, file: IO[bytes], market: str | None = None, limit: float | None = None
    ) -> bool:
        """Write a table as its file shows it. It stops, and is false, if that would pass `limit` bytes."""
        markets, table = [market] if market else self.record.markets, self.table(name)
        if name == "windows":
            file.write(_hierarchy(table, markets))
            return limit is None or file.tell() <= limit
        if table is None:
            return True
        names, frames = self._frames(name, table, markets)
        file.write(header(names))
        written, total = 0, len(table)
        for frame in filter(len, frames):
            write_rows(file, frame, names)
            written += len(frame)
            if limit and file.tell() * total / written > limit:
                return False
        return True

    def _frames(
        self, name: str, table: Parts, markets: list[str]
    ) -> tuple[list[str], Iterable[pd.DataFrame]]:
        """The file's columns, and its rows in pieces."""
        if name == "outputs":
            own = (packed_names(table.read(["names"], market=market)) for market in markets)
            names = list(dict.fromkeys(name for names in own for name in names))
            frames = (unpacked(table.read(market=m)).reset_index().assign(market=m) for m in markets)
            return ["date", "market", *names], frames
        if name == "decisions":
            return table.read(market="").column_names, (table.frame(market=market) for market in markets)
        rows = self.signals if name == "signals" else self.by_date(name)
        return list(rows.columns), [rows[rows["market"].isin(markets)]]


def export(folder: str | Path, table: str, file: str | Path, market: str | None = None) -> Path:
    """Write a table of an output folder as CSV, however large it is, and give the file's path.

    `table` is `outputs`, `decisions` or `signals`. With `market`, only that market's rows and columns are
    written. An existing file is never replaced.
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


def export_advice(path: Path, table: str) -> str:
    """How to get a file that was too large to write."""
    name = Path(EXPORTS[table])
    return (
        f"{name} would pass {LARGEST_EXPORT / 1e6:.0f} MB, and is not written. To get it: "
        f"ensemble export {path} {name.stem} FILE [--market NAME]"
    )


def publish(drafts: Drafts, record: Publication, pieces: Mapping[str, Iterable[Any]]) -> Publication:
    """Append each table's pieces to the parts that `record` lists, and draft the files that show them."""
    parts = {name: append(drafts, name, record.parts.get(name, []), own) for name, own in pieces.items()}
    record = record.model_copy(update={"parts": record.parts | parts})
    in_use = {part for own in record.parts.values() for part in own}
    for name in drafts.folder.manifest.files:
        if re.fullmatch(r"store/\w+/\d+\.parquet", name) and name not in in_use:
            drafts.remove(name)
    return draft_exports(drafts, record)


def draft_exports(drafts: Drafts, record: Publication) -> Publication:
    """Draft the files that are missing or whose tables changed, and note those that are too large."""
    published, earlier = Published(record, drafts.path_of), drafts.folder.manifest.publication
    too_large = list(record.too_large)
    for table, name in EXPORTS.items():
        is_unchanged = earlier is not None and earlier.parts.get(table) == record.parts.get(table)
        if table in too_large or (is_unchanged and drafts.folder.is_ours(name)):
            continue
        with drafts.open(name) as file:
            fits = published.write(table, file, limit=None if table in ALWAYS_EXPORTED else LARGEST_EXPORT)
        if not fits:
            drafts.remove(name)
            too_large.append(table)
    return record.model_copy(update={"too_large": too_large})


def price_pieces(bars: Mapping[str, pd.DataFrame]) -> Iterator[Any]:
    """The `prices` table. Markets with and without a time zone share its column of dates."""
    for market, own in bars.items():
        is_utc = pd.DatetimeIndex(own.index).tz is not None
        yield packed(market, own.tz_localize(None)).append_column("utc", pa.repeat(is_utc, len(own)))


def keep_replaced(drafts: Drafts) -> str | None:
    """Draft a copy of the published signals unless the drafted ones have them all, and give its name."""
    folder, record = drafts.folder, drafts.folder.manifest.publication
    if not record:
        return None
    if folder.is_ours("signals.csv"):
        old = (folder.path / "signals.csv").read_bytes()
    elif all(map(folder.is_ours, record.parts["signals"])):
        old = as_csv(Published.of(folder).signals)
    else:
        return None
    new = drafts.path_of("signals.csv").read_bytes()
    if new.startswith(old) or set(old.splitlines()) <= set(new.splitlines()):
        return None
    last = max(order["date"] for order in record.orders)[:10]
    present = (COPY.fullmatch(f"replaced/{path.name}") for path in (folder.path / "replaced").glob("*.csv"))
    number = 1 + max((int(copy["number"]) for copy in present if copy), default=0)
    name = f"replaced/signals-{last}-{number:04}{'-live' * record.live}.csv"
    drafts.write(name, old)
    # Of the experiments that ended on one date, the first and the latest few stay.
    copies = map(COPY.fullmatch, [*folder.manifest.files, name])
    experiments = [copy[0] for copy in copies if copy and copy["last"] == last and not copy["live"]]
    for outdated in experiments[1:-EXPERIMENTS_KEPT]:
        drafts.remove(outdated)
    return name


def _hierarchy(windows: Parts | None, markets: list[str]) -> bytes:
    """For each market and window, what stood on what when its first row was published."""
    listed: dict[str, list[Any]] = {market: [] for market in markets}
    if windows is not None:
        rows = windows.frame(["market", "window", "hierarchy"]).drop_duplicates(["market", "window"])
        for market, number, text in rows[rows["market"].isin(markets)].to_numpy():
            listed[market].append({"window": number} | json.loads(text))
    return as_json({"markets": {market: {"windows": own} for market, own in listed.items()}})
