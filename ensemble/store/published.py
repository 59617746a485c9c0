"""What a folder has published: its tables, the files that show them, and the prices behind them.

The tables in `store/` are the record, and the CSV files are exports of them. Rows leave the record in two
ways only, a new `run` and an undo, and either keeps a copy in `replaced/`.
"""

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.errors import EnsembleError
from ensemble.core.files import writing_to
from ensemble.store.folder import Drafts, Folder, Publication, unused_name
from ensemble.store.packing import packed_names
from ensemble.store.parts import PART, Parts, append, as_arrow, joined, joined_parts, release_memory
from ensemble.store.prices import read_bars
from ensemble.store.shown import (
    DECISION_COLUMNS,
    FILL_COLUMNS,
    ORDER_COLUMNS,
    by_date,
    distinct_dates,
    hierarchy_text,
    in_file_order,
    last_of_each,
    outputs_by_market,
    shown_columns,
    standing_orders,
)
from ensemble.store.tables import as_csv, header, with_dates_written, write_rows
from ensemble.trading.settled import Settled

EXPORTS = {
    "signals": "signals.csv",
    "orders": "orders.csv",
    "decisions": "decisions.csv",
    "outputs": "outputs.csv",
    "windows": "hierarchy.json",
    "fills": "fills.csv",
}
"""The tables that saves append to, each with the file that shows it."""
HEADINGS = {"orders": ORDER_COLUMNS, "decisions": DECISION_COLUMNS}
"""Of the files that a study may have no rows for."""
ALWAYS_EXPORTED = ("signals", "orders", "fills")
BY_DATE = ("signals", "orders")
"""Their files grow at the end."""
OF_THE_ACCOUNT = ("fills", "settled_returns", "settled_trades")
"""Tables that only `update` writes, each whole."""
LARGEST_EXPORT = 100_000_000
"""In bytes. No spreadsheet opens more, and every update would have to write it again."""
COPY = re.compile(r"replaced/signals-(?P<last>[\d-]+)-\d+(?P<live>-live)?\.csv")
EXPERIMENTS_KEPT = 10
PREVIOUS, UNDELIVERED = "store/previous/", "store/undelivered.json"


@dataclass(frozen=True, eq=False)
class Published:
    """A folder's published rows, to read. Each table is read when it is first asked for."""

    record: Publication
    path_of: Callable[[str], Path]
    """Where a file of the folder is, which during a save may be among the drafts."""

    @classmethod
    def of(cls, folder: Folder) -> Self:
        """What the folder has published. It refuses if there is nothing."""
        if not folder.manifest.publication:
            raise EnsembleError(f"{folder.path} has no results. Start with `ensemble run`, into that folder.")
        return cls(folder.manifest.publication, folder.path.joinpath)

    def table(self, name: str) -> Parts | None:
        """One of the tables, or None if it has no rows."""
        parts = self.record.parts.get(name)
        return Parts([self.path_of(part) for part in parts]) if parts else None

    @cached_property
    def signals(self) -> pd.DataFrame:
        """The rows of signals.csv."""
        return self.signals_on_demand()()

    def signals_on_demand(self) -> Callable[[], pd.DataFrame]:
        """What gives `signals` later, whatever has become of the folder. Until then they stay compressed."""
        contents = self._signals.contents()
        markets = self.record.markets
        return partial(_signals_in, contents, markets)

    def signals_beyond(self, earlier: Publication) -> pd.DataFrame:
        """The rows of signals.csv that are in parts which an `earlier` record lacks."""
        parts = [part for part in self.record.parts["signals"] if part not in earlier.parts["signals"]]
        rows = Parts(list(map(self.path_of, parts))).read() if parts else self._signals.no_rows()
        return _frame(in_file_order(rows, self.record.markets))

    def latest_signals(self) -> pd.DataFrame:
        """Each market's last row in signals.csv."""
        return _last_of_each_market(by_date(self._signals, self.record.markets))

    def first_difference(self, name: str, other: Publication) -> pd.Timestamp | None:
        """The first date in those parts of a table that only this record has, or only the `other`."""
        parts = set(self.record.parts.get(name, ())).symmetric_difference(other.parts.get(name, ()))
        if not parts:
            return None
        first: pd.Timestamp = Parts(list(map(self.path_of, parts))).frame(["date"])["date"].min()
        return first

    @property
    def _signals(self) -> Parts:
        table = self.table("signals")
        assert table is not None
        return table

    def judge_of(self, market: str) -> str:
        """The name under which a market's decisions and windows are kept."""
        return self.record.judged_as or market

    @cached_property
    def rows(self) -> dict[str, pd.DataFrame]:
        """Each traded market's signals by date, whether the file shows them or not."""
        signals, places = self._by_market
        return {
            market: signals.iloc[own] for market, own in places.items() if market not in self.record.dropped
        }

    @cached_property
    def last_rows(self) -> pd.DataFrame:
        """The `date` and `window` of the last row of each market, dropped or not, by its name."""
        return _last_of_each_market(self._signals.pieces(["market", "date", "window"])).set_index("market")

    @cached_property
    def _by_market(self) -> tuple[pd.DataFrame, dict[str, slice]]:
        """All signals, market by market, and where each market's are. Its rows were appended in order."""
        table = self._signals
        markets = table.read(["market"])["market"].combine_chunks().dictionary_encode()
        codes = markets.indices.to_numpy().astype(np.min_scalar_type(len(markets.dictionary)))
        order = np.argsort(codes, kind="stable")
        columns = {}
        for name in shown_columns(table.columns):
            cells = markets if name == "market" else table.read([name])[name].combine_chunks()
            if pa.types.is_large_string(cells.type):
                cells = cells.dictionary_encode()
            columns[name] = cells.take(order).to_pandas()
        stops = np.cumsum(np.bincount(codes)).tolist()
        places = dict(zip(markets.dictionary.to_pylist(), map(slice, [0, *stops], stops), strict=True))
        return pd.DataFrame(columns, copy=False).set_index("date"), dict(sorted(places.items()))

    @cached_property
    def last_dates(self) -> dict[str, pd.Timestamp]:
        """The date of each traded market's last row, or the date after which it joined, if that is later."""
        lasts = self.last_rows["date"]
        dates = dict(lasts.sort_index().items())
        for market, date in self.record.joined.items():
            joined = pd.Timestamp(date, tz=lasts.dt.tz)
            dates[market] = max(dates.get(market, joined), joined)
        return {str(market): date for market, date in dates.items() if market not in self.record.dropped}

    @cached_property
    def last_date(self) -> pd.Timestamp:
        """The date of the very last row."""
        return pd.Timestamp(max([self.last_rows["date"].max(), *self.last_dates.values()]))

    def last_date_of(self, market: str) -> pd.Timestamp:
        """The date after which a market's rows are new, even if it has none so far."""
        return self.last_dates.get(market, self.last_date)

    def is_later(self, rows: pd.DataFrame) -> pd.Series:
        """Which of these rows have a `date` after the last published one of their `market`, if any."""
        places, markets = rows["market"].factorize()
        lasts = pd.Index([self.last_date_of(name) for name in markets], dtype=rows["date"].dtype)
        return rows["date"] > lasts[places]

    @cached_property
    def bars(self) -> dict[str, pd.DataFrame]:
        """Each market's prices, as the last rows were decided on them."""
        table = self.table("prices")
        return read_bars(table) if table else {}

    @cached_property
    def settled(self) -> Settled | None:
        """What the account did up to the last change of study."""
        returns, trades = self.table("settled_returns"), self.table("settled_trades")
        if not (self.record.handover and returns):
            return None
        return Settled(
            self.record.handover,
            returns.frame().set_index("date"),
            trades.frame() if trades else pd.DataFrame(),
        )

    def write(self, name: str, file: IO[bytes], market: str | None = None, limit: float = np.inf) -> bool:
        """Write a table as its file shows it. It stops, and is false, if that would pass `limit` bytes."""
        markets, table = [market] if market else self.record.markets, self.table(name)
        if name in ("windows", "decisions"):
            markets = list(dict.fromkeys(map(self.judge_of, markets)))
        if name == "windows":
            return file.write(hierarchy_text(table, markets)) <= limit
        if table is None:
            file.write(header(HEADINGS[name]) if name in HEADINGS else b"")
            return True
        if name == "fills":
            fills = table.frame(FILL_COLUMNS, is_opening=False, market=market)
            return file.write(as_csv(fills)) <= limit
        if name == "outputs":
            columns = ["date", "market", *packed_names(table.read(["names"], market=market))]
            pieces = outputs_by_market(table, markets)
        elif name == "decisions":
            columns, pieces = table.columns, joined(table.by_market(markets))
        else:
            columns, pieces = shown_columns(table.columns), self._dated(name, table, markets)
        file.write(header(columns))
        written = 0
        for rows in filter(len, pieces):
            write_rows(file, rows, columns)
            written += len(rows)
            if file.tell() * table.row_count / written > limit:
                return False
        return True

    def ending(self, name: str, since: pd.Timestamp, dates: Any) -> bytes:
        """The lines of signals.csv or orders.csv from a date on, in a file with these distinct `dates`."""
        table, lines = self.table(name), io.BytesIO()
        assert table is not None
        for rows in self._dated(name, table, self.record.markets, dates, since):
            write_rows(lines, rows, shown_columns(table.columns))
        return lines.getvalue()

    def _dated(
        self,
        name: str,
        table: Parts,
        markets: list[str],
        dates: Any = None,
        since: pd.Timestamp | None = None,
    ) -> Iterator[Any]:
        """The signals or the orders of a file that has these distinct `dates`, with those as it has them."""
        dates = distinct_dates(table) if dates is None else dates
        for rows in by_date(table, markets, since):
            if name == "orders":
                rows = standing_orders(rows, self.record.overtaken)
            place = rows.column_names.index("date")
            yield rows.set_column(place, "date", with_dates_written(rows["date"], dates))


def _frame(rows: Any) -> pd.DataFrame:
    frame: pd.DataFrame = rows.to_pandas(use_threads=False)
    return frame


def _signals_in(contents: list[bytes], markets: list[str]) -> pd.DataFrame:
    return _frame(in_file_order(joined_parts(contents), markets))


def _last_of_each_market(pieces: Iterable[Any]) -> pd.DataFrame:
    lasts = [last_of_each(rows, "market") for rows in pieces]
    return _frame(last_of_each(pa.concat_tables(lasts), "market"))


def export_advice(path: Path, table: str) -> str:
    """How to get a file that was too large to write."""
    name = Path(EXPORTS[table])
    return (
        f"{name} would pass {LARGEST_EXPORT / 1e6:.0f} MB, and is not written. To get it: "
        f"ensemble export {path} {name.stem} FILE [--market NAME]"
    )


def draft_exports(drafts: Drafts, record: Publication) -> None:
    """`draft_export` for every table, and `drop_unused_parts`."""
    drop_unused_parts(drafts, record)
    for table in EXPORTS:
        draft_export(drafts, record, table)


def drop_unused_parts(drafts: Drafts, record: Publication) -> None:
    """Those that neither the record nor an undo needs."""
    in_use = [*record.parts.values(), *(record.previous.parts.values() if record.previous else ())]
    drafts.remove(*set(filter(PART.fullmatch, drafts.folder.manifest.files)).difference(*in_use))


def draft_export(drafts: Drafts, record: Publication, table: str) -> None:
    """Draft a table's file if that is missing or the table changed. One too large is entered in `record`."""
    published, earlier = Published(record, drafts.path_of), drafts.folder.manifest.publication
    name = EXPORTS[table]
    is_same = earlier is not None and (table != "orders" or earlier.overtaken == record.overtaken)
    if table in record.too_large or table not in record.parts:
        drafts.remove(name)
    elif not (earlier and is_same and _draft_ending(drafts, published, earlier, table)):
        with drafts.open(name) as file:
            fits = published.write(table, file, limit=np.inf if table in ALWAYS_EXPORTED else LARGEST_EXPORT)
        release_memory()
        if not fits:
            drafts.remove(name)
            record.too_large = [*record.too_large, table]


def _draft_ending(drafts: Drafts, published: Published, earlier: Publication, table: str) -> bool:
    """Bring a table's file up to date by its last lines alone. False if it must be written whole."""
    record, name = published.record, EXPORTS[table]
    old_parts, parts = earlier.parts.get(table), record.parts[table]
    if not drafts.folder.is_ours(name):
        return False
    if old_parts == parts:
        return True
    if table not in BY_DATE or not (old_parts and parts and old_parts[0] == parts[0]):
        return False
    if table == "orders" and not all(map(drafts.folder.is_ours, old_parts)):
        return False  # Reading them whole then names the damaged part, while a backup may still have it.
    before = Published(earlier, drafts.path_of)
    old, new, since = before.table(table), published.table(table), published.first_difference(table, earlier)
    assert old and new and since
    had = set(earlier.markets)
    if (
        old.columns != new.columns
        or [market for market in record.markets if market in had] != earlier.markets
    ):
        return False
    # With the last saved lines among them, the file shows whether it was written as it would be today.
    since = min(since, pd.Timestamp(pc.max(distinct_dates(old)).as_py()))
    dates = distinct_dates(new)
    old_lines = before.ending(table, since, dates)
    return bool(old_lines) and drafts.change_ending(name, old_lines, published.ending(table, since, dates))


def draft_whole(drafts: Drafts, record: Publication, table: str, rows: pd.DataFrame) -> None:
    """Draft these rows in place of one of the tables `OF_THE_ACCOUNT`, and enter that in `record`."""
    record.parts = record.parts | {table: append(drafts, table, [], [as_arrow(rows)])}


def keep_replaced(drafts: Drafts, always: bool = False) -> str | None:
    """Draft a copy of the published signals unless the drafted ones have them all, and give its name.

    Live orders and real fills are copied in any case, since nothing else records them.
    """
    folder, record = drafts.folder, drafts.folder.manifest.publication
    if not record:
        return None
    last = _last_day(folder)
    present = (re.search(r"-(\d+)(-live)?$", path.stem) for path in (folder.path / "replaced").glob("*.csv"))
    number = 1 + max((int(found[1]) for found in present if found), default=0)
    orders = folder.read("orders.csv") or b""
    if re.search(rb",live[,\n]", orders.replace(b'"', b"")):
        drafts.write(f"replaced/orders-{last}-{number:04}-live.csv", orders)
    if fills := folder.read("fills.csv"):
        drafts.write(f"replaced/fills-{last}-{number:04}-live.csv", fills)

    old, new = folder.read("signals.csv"), drafts.path_of("signals.csv").read_bytes()
    if not old and all(map(folder.is_ours, record.parts["signals"])):
        old = as_csv(Published.of(folder).signals)
    if not old or (not always and (new.startswith(old) or set(old.splitlines()) <= set(new.splitlines()))):
        return None
    name = f"replaced/signals-{last}-{number:04}{'-live' * record.live}.csv"
    drafts.write(name, old)
    # Of the experiments that ended on one date, the first and the latest few stay.
    copies = map(COPY.fullmatch, [*folder.manifest.files, name])
    experiments = [copy[0] for copy in copies if copy and copy["last"] == last and not copy["live"]]
    drafts.remove(*experiments[1:-EXPERIMENTS_KEPT])
    return name


def _last_day(folder: Folder) -> str:
    """The date of the last published row, to name a copy by."""
    published = Published.of(folder)
    if published.record.orders:
        return str(max(order["date"] for order in published.record.orders)[:10])
    if all(map(folder.is_ours, published.record.parts["signals"])):
        return f"{published.last_date:%Y-%m-%d}"
    return "0000-00-00"


def keep_revealed(drafts: Drafts, names: Iterable[str]) -> str | None:
    """Draft copies of these files if they show a revealed holdout, which only another reveal gives again."""
    folder = drafts.folder
    holdout = json.loads(folder.read("summary.json") or "{}").get("holdout")
    if not holdout or holdout["sealed"]:
        return None
    home = unused_name(folder.path, "replaced/revealed-{}")
    drafts.copy({name: f"{home}/{name}" for name in names})
    return home


def keep_previous(drafts: Drafts) -> None:
    """Draft the way back: copies of the files that are replaced, but for those that the tables give again."""
    replaced = [name for name in drafts.written if not PART.fullmatch(name) and name not in EXPORTS.values()]
    drafts.remove(*drafts.folder.names_in(PREVIOUS))
    drafts.copy({name: PREVIOUS + name for name in replaced})


def forget_previous(drafts: Drafts) -> None:
    """Drop the way back, and any order that waits to be delivered."""
    drafts.remove(*drafts.folder.names_in(PREVIOUS), UNDELIVERED)


def withdraw_update(folder: Folder) -> str | None:
    """Put the folder back as it was before the last update, and give the name of the copy of its signals."""
    if not (previous := Published.of(folder).record.previous):
        raise EnsembleError(
            f"{folder.path} has no update to undo. Only the latest one can be, and only once."
        )
    with Drafts(folder) as drafts:
        forget_previous(drafts)
        for change in Published.of(folder).record.changes[len(previous.changes) :]:
            if all(change.earlier_study != earlier.earlier_study for earlier in previous.changes):
                drafts.remove(change.earlier_study)
        drafts.copy({name: name.removeprefix(PREVIOUS) for name in folder.names_in(PREVIOUS)})
        draft_exports(drafts, previous)
        copy = keep_replaced(drafts, always=True)
        drafts.commit(previous)
    return copy


def undelivered(folder: Folder) -> set[str]:
    """The ids of the orders that were saved, but that no command has got as far as handing over."""
    if not (folder.path / UNDELIVERED).exists():
        return set()
    if ids := folder.read(UNDELIVERED):
        return set(json.loads(ids))
    # The file is damaged, so the latest orders are offered again, under the same ids.
    return {order["id"] for order in Published.of(folder).record.orders}


def await_delivery(drafts: Drafts, ids: Collection[str]) -> None:
    """Save, with the orders, that these have yet to be delivered."""
    drafts.write(UNDELIVERED, json.dumps(sorted(ids)))


def mark_delivered(folder: Folder) -> None:
    """One step that needs no room on the disk: if it fails, the orders are still undelivered."""
    with writing_to(folder.path):
        (folder.path / UNDELIVERED).unlink(missing_ok=True)
