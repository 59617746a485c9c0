"""What a folder has published: its tables, the files that show them, and the prices behind them."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.files import move_into_place, writing_to
from ensemble.store.folder import Drafts, Folder, Publication, reading
from ensemble.store.parts import PART, Parts, packed, packed_names, unpacked
from ensemble.store.tables import as_csv, as_json, header, write_rows

EXPORTS = {
    "signals": "signals.csv",
    "orders": "orders.csv",
    "decisions": "decisions.csv",
    "outputs": "outputs.csv",
    "windows": "hierarchy.json",
}
"""The tables that saves append to, each with the file that shows it."""
ALWAYS_EXPORTED = ("signals", "orders")
ORDER_COLUMNS = [
    "id",
    "date",
    "market",
    "ticker",
    "action",
    "quantity",
    "reference_price",
    "holding",
    "source",
]
LARGEST_EXPORT = 100_000_000
"""In bytes. No spreadsheet opens more, and every update would have to write it again."""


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
    def last_dates(self) -> dict[str, pd.Timestamp]:
        """The date of each traded market's last row."""
        return {market: pd.Timestamp(rows.index[-1]) for market, rows in self.rows.items()}

    @cached_property
    def bars(self) -> dict[str, pd.DataFrame]:
        """Each market's prices, as the last rows were decided on them."""
        return self._bars("prices")

    @cached_property
    def walked_bars(self) -> dict[str, pd.DataFrame]:
        """The same, on the level at which the models saw them: before later dividends and rolls."""
        return self.bars | self._bars("levelled")

    def _bars(self, name: str) -> dict[str, pd.DataFrame]:
        if (table := self.table(name)) is None:
            return {}
        rows, bars = table.read(), {}
        markets = pc.run_end_encode(rows["market"].combine_chunks())
        stops = markets.run_ends.to_pylist()
        for market, start, stop in zip(markets.values.to_pylist(), [0, *stops], stops, strict=False):
            own = unpacked(rows[start:stop])
            bars[market] = own.tz_localize("UTC") if rows["utc"][start].as_py() else own
        return bars

    def by_date(self, name: str) -> pd.DataFrame:
        """A whole table, by date and then in the order of the markets."""
        table = self.table(name)
        assert table is not None
        rows = table.read()
        place = pc.index_in(rows["market"], pa.array(self.record.markets, rows["market"].type)).to_numpy()
        order = np.lexsort((place, rows["date"].cast(pa.int64()).to_numpy()))
        frame: pd.DataFrame = rows.take(order).to_pandas(use_threads=False)
        return frame

    def write(
        self, name: str, file: IO[bytes], market: str | None = None, limit: float | None = None
    ) -> bool:
        """Write a table as its file shows it. It stops, and is false, if that would pass `limit` bytes."""
        markets, table = [market] if market else self.record.markets, self.table(name)
        if name == "windows":
            file.write(_hierarchy(table, markets))
            return limit is None or file.tell() <= limit
        if table is None:
            file.write(header(ORDER_COLUMNS) if name == "orders" else b"")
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
        if name == "orders":  # The backtest's last order may have been issued live as well.
            rows = rows[~rows["id"].isin(self.record.overtaken)].drop_duplicates("id", keep="last")
        return list(rows.columns), [rows[rows["market"].isin(markets)]]


def export(folder: str | Path, table: str, file: str | Path, market: str | None = None) -> Path:
    """Write a table of an output folder as CSV, however large it is, and give the file's path.

    `table` is `outputs`, `decisions`, `signals` or `orders`. With `market`, only that market's rows and
    columns are written. An existing file is never replaced.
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


def draft_exports(drafts: Drafts, record: Publication) -> Publication:
    """Draft the files that are missing or whose tables changed, and drop the parts that are not in use."""
    published, earlier = Published(record, drafts.path_of), drafts.folder.manifest.publication
    tables = [*record.parts.values(), *(record.previous.parts.values() if record.previous else ())]
    for name in set(filter(PART.fullmatch, drafts.folder.manifest.files)).difference(*tables):
        drafts.remove(name)
    too_large = list(record.too_large)
    for table, name in EXPORTS.items():
        is_unchanged = earlier is not None and earlier.parts.get(table) == record.parts.get(table)
        if earlier and table == "orders":
            is_unchanged &= earlier.overtaken == record.overtaken
        if table in too_large or table not in record.parts:
            drafts.remove(name)
            continue
        if is_unchanged and drafts.folder.is_ours(name):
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


def _hierarchy(windows: Parts | None, markets: list[str]) -> bytes:
    """For each market and window, what stood on what when its first row was published."""
    listed: dict[str, list[Any]] = {market: [] for market in markets}
    if windows is not None:
        rows = windows.frame(["market", "window", "hierarchy"]).drop_duplicates(["market", "window"])
        for market, number, text in rows[rows["market"].isin(markets)].to_numpy():
            listed[market].append({"window": number} | json.loads(text))
    return as_json({"markets": {market: {"windows": own} for market, own in listed.items()}})


COPY = re.compile(r"replaced/signals-(?P<last>[\d-]+)-(?P<number>\d+)(?P<live>-live)?\.csv")
EXPERIMENTS_KEPT = 10
PREVIOUS, UNDELIVERED = "store/previous/", "store/undelivered.json"


def keep_replaced(drafts: Drafts, always: bool = False) -> str | None:
    """Draft a copy of the published signals unless the drafted ones have them all, and give its name.

    Live orders are copied in any case, since nothing else records them.
    """
    folder, record = drafts.folder, drafts.folder.manifest.publication
    if not record:
        return None
    last = max(order["date"] for order in record.orders)[:10]
    present = (re.search(r"-(\d+)(-live)?$", path.stem) for path in (folder.path / "replaced").glob("*.csv"))
    suffix = f"{last}-{1 + max((int(found[1]) for found in present if found), default=0):04}"
    if folder.is_ours("orders.csv") and b",live\n" in (orders := _read(folder, "orders.csv")).replace(
        b'"', b""
    ):
        drafts.write(f"replaced/orders-{suffix}-live.csv", orders)

    if folder.is_ours("signals.csv"):
        old = _read(folder, "signals.csv")
    elif all(map(folder.is_ours, record.parts["signals"])):
        old = as_csv(Published.of(folder).signals)
    else:
        return None
    new = drafts.path_of("signals.csv").read_bytes()
    if not always and (new.startswith(old) or set(old.splitlines()) <= set(new.splitlines())):
        return None
    name = f"replaced/signals-{suffix}{'-live' * record.live}.csv"
    drafts.write(name, old)
    # Of the experiments that ended on one date, the first and the latest few stay.
    copies = map(COPY.fullmatch, [*folder.manifest.files, name])
    experiments = [copy[0] for copy in copies if copy and copy["last"] == last and not copy["live"]]
    for outdated in experiments[1:-EXPERIMENTS_KEPT]:
        drafts.remove(outdated)
    return name


def keep_previous(drafts: Drafts) -> None:
    """Draft copies of the files that the drafts replace, but for those that the tables give again."""
    replaced = [name for name in drafts.written if not PART.fullmatch(name) and name not in EXPORTS.values()]
    for name in _previous_files(drafts.folder):
        drafts.remove(name)
    for name in filter(drafts.folder.is_ours, replaced):
        drafts.write(PREVIOUS + name, _read(drafts.folder, name))


def forget_previous(drafts: Drafts) -> None:
    """Drop the way back, and any order that waits to be delivered."""
    for name in (*_previous_files(drafts.folder), UNDELIVERED):
        drafts.remove(name)


def withdraw_update(folder: Folder) -> tuple[Publication, str | None]:
    """Put the folder back as it was before the last update. Gives that, and the copy of the signals."""
    if not (previous := Published.of(folder).record.previous):
        raise EnsembleError(
            f"{folder.path} has no update to undo. Only the latest one can be, and only once."
        )
    with Drafts(folder) as drafts:
        forget_previous(drafts)
        for name in filter(folder.is_ours, _previous_files(folder)):
            drafts.write(name.removeprefix(PREVIOUS), _read(folder, name))
        record = draft_exports(drafts, previous)
        copy = keep_replaced(drafts, always=True)
        drafts.commit(record)
    return record, copy


def undelivered(folder: Folder) -> set[str]:
    """The ids of the orders that were saved, but that no command has got as far as handing over."""
    if not (folder.path / UNDELIVERED).exists():
        return set()
    if not folder.is_ours(UNDELIVERED):  # The latest orders are offered again, under the same ids.
        return {order["id"] for order in Published.of(folder).record.orders}
    return set(json.loads(_read(folder, UNDELIVERED)))


def await_delivery(drafts: Drafts, ids: Collection[str]) -> None:
    """Save, with the orders, that these have yet to be delivered."""
    drafts.write(UNDELIVERED, json.dumps(sorted(ids)))


def mark_delivered(folder: Folder) -> None:
    """One step that needs no room on the disk: if it fails, the orders are still undelivered."""
    with writing_to(folder.path):
        (folder.path / UNDELIVERED).unlink(missing_ok=True)


def _previous_files(folder: Folder) -> list[str]:
    return [name for name in folder.manifest.files if name.startswith(PREVIOUS)]


def _read(folder: Folder, name: str) -> bytes:
    return (folder.path / name).read_bytes()
