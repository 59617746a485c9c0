"""What a folder has published: its tables, the files that show them, and the prices behind them.

The tables in `store/` are the record, and the CSV files are exports of them. Rows leave the record in two
ways only, a new `run` and an undo, and either keeps a copy in `replaced/`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemble.core.errors import EnsembleError
from ensemble.core.files import writing_to
from ensemble.store.folder import Drafts, Folder, Publication, unused_name
from ensemble.store.parts import PART, Parts, append, as_arrow, packed, packed_names, runs, unpacked
from ensemble.store.tables import as_csv, as_json, header, write_rows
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
ALWAYS_EXPORTED = ("signals", "orders", "fills")
OF_THE_ACCOUNT = ("fills", "settled_returns", "settled_trades")
"""Tables that only `update` writes, each whole."""
FILL_COLUMNS = [
    "date",
    "market",
    "quantity",
    "price",
    "slippage_bps",
    "study_price",
    "commission",
    "contract",
    "id",
    "order",
]
UNSHOWN = ("stopped_on", "is_member", "is_shown")
"""Columns that no file has. A universe keeps every row, but shows a market only while a member or held."""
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
    "limit",
    "contract",
]
LARGEST_EXPORT = 100_000_000
"""In bytes. No spreadsheet opens more, and every update would have to write it again."""
TRIAL_ROWS = 1024
"""So many rows of outputs are enough to tell that their file would be too large."""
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
        return self._by_date("signals")

    def judge_of(self, market: str) -> str:
        """The name under which a market's decisions and windows are kept."""
        return self.record.judged_as or market

    @cached_property
    def rows(self) -> dict[str, pd.DataFrame]:
        """Each traded market's signals by date, whether the file shows them or not."""
        table = self.table("signals")
        assert table is not None
        signals = table.frame(_shown_columns(table)).set_index("date")
        rows = {str(market): own.sort_index(kind="stable") for market, own in signals.groupby("market")}
        return {market: own for market, own in rows.items() if market not in self.record.dropped}

    @cached_property
    def last_dates(self) -> dict[str, pd.Timestamp]:
        """The date of each traded market's last row, or the date after which it joined, if that is later."""
        dates = {market: rows.index[-1] for market, rows in self.rows.items()}
        for market, date in self.record.joined.items():
            if market not in self.record.dropped:
                joined = pd.Timestamp(date, tz=self.signals["date"].dt.tz)
                dates[market] = max(dates.get(market, joined), joined)
        return dates

    @cached_property
    def last_date(self) -> pd.Timestamp:
        """The date of the very last row."""
        dates = list(self.last_dates.values())
        if self.record.dropped:
            dates.append(self.signals["date"].iloc[-1])
        return max(dates)

    def last_date_of(self, market: str) -> pd.Timestamp:
        """The date after which a market's rows are new, even if it has none so far."""
        return self.last_dates.get(market, self.last_date)

    def is_later(self, rows: pd.DataFrame) -> pd.Series:
        """Which of these rows have a `date` after the last published one of their `market`, if any."""
        places, markets = rows["market"].factorize()
        return rows["date"] > pd.DatetimeIndex([self.last_date_of(name) for name in markets])[places]

    @cached_property
    def bars(self) -> dict[str, pd.DataFrame]:
        """Each market's prices, as the last rows were decided on them."""
        if (table := self.table("prices")) is None:
            return {}
        rows, bars = table.read(), {}
        for start, stop in runs(rows["market"].combine_chunks()):
            zone = "UTC" if rows["utc"][start].as_py() else None
            bars[rows["market"][start].as_py()] = unpacked(rows[start:stop]).tz_localize(zone)
        return bars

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
            return file.write(_hierarchy(table, markets)) <= limit
        if table is None:
            file.write(header(ORDER_COLUMNS) if name == "orders" else b"")
            return True
        if name == "fills":
            fills = table.frame(FILL_COLUMNS, is_opening=False, market=market)
            return file.write(as_csv(fills)) <= limit
        if name == "outputs":
            columns = ["date", "market", *packed_names(table.read(["names"], market=market))]
        else:
            columns = _shown_columns(table)
        file.write(header(columns))
        written = 0
        for frame in filter(len, self._frames(name, table, markets)):
            write_rows(file, frame, columns)
            written += len(frame)
            if file.tell() * table.row_count / written > limit:
                return False
        return True

    def _frames(self, name: str, table: Parts, markets: list[str]) -> Iterator[pd.DataFrame]:
        """The file's rows, in pieces: signals and orders by date, and the other tables market by market."""
        if name in ALWAYS_EXPORTED:
            rows = self.signals if name == "signals" else self._by_date(name)
            if name == "orders":  # The backtest's last order may have been issued live as well.
                rows = rows[~rows["id"].isin(self.record.overtaken)].drop_duplicates("id", keep="last")
            yield rows[rows["market"].isin(markets)]
        elif name == "outputs":
            for market in markets:
                own = unpacked(table.read(market=market)).reset_index().assign(market=market)
                yield from (own[:TRIAL_ROWS], own[TRIAL_ROWS:])
        else:
            yield from (table.frame(market=market) for market in markets)

    def _by_date(self, name: str) -> pd.DataFrame:
        """A whole table as its file shows it: by date, and then in the order of the markets."""
        table = self.table(name)
        assert table is not None
        rows = table.read(_shown_columns(table), is_shown=True if "is_shown" in table.columns else None)
        place = pc.index_in(rows["market"], pa.array(self.record.markets, rows["market"].type)).to_numpy()
        order = np.lexsort((place, rows["date"].cast(pa.int64()).to_numpy()))
        frame: pd.DataFrame = rows.take(order).to_pandas(use_threads=False)
        return frame


def as_shown(signals: pd.DataFrame) -> pd.DataFrame:
    """The rows and columns of the signals table that signals.csv has, in its order."""
    if "is_shown" in signals:
        signals = signals[signals["is_shown"]]
    shown = signals.drop(columns=list(UNSHOWN), errors="ignore")
    return shown.sort_values("date", kind="stable", ignore_index=True)


def _shown_columns(table: Parts) -> list[str]:
    return [column for column in table.columns if column not in UNSHOWN]


def export_advice(path: Path, table: str) -> str:
    """How to get a file that was too large to write."""
    name = Path(EXPORTS[table])
    return (
        f"{name} would pass {LARGEST_EXPORT / 1e6:.0f} MB, and is not written. To get it: "
        f"ensemble export {path} {name.stem} FILE [--market NAME]"
    )


def draft_exports(drafts: Drafts, record: Publication) -> Published:
    """Draft the files that are missing or whose tables changed, and drop the parts that are not in use.

    A table that turns out too large for its file is entered in `record`. Gives the rows as drafted.
    """
    published, earlier = Published(record, drafts.path_of), drafts.folder.manifest.publication
    in_use = [*record.parts.values(), *(record.previous.parts.values() if record.previous else ())]
    drafts.remove(*set(filter(PART.fullmatch, drafts.folder.manifest.files)).difference(*in_use))
    for table, name in EXPORTS.items():
        is_unchanged = earlier is not None and earlier.parts.get(table) == record.parts.get(table)
        if earlier and table == "orders":
            is_unchanged &= earlier.overtaken == record.overtaken
        if table in record.too_large or table not in record.parts:
            drafts.remove(name)
        elif not (is_unchanged and drafts.folder.is_ours(name)):
            with drafts.open(name) as file:
                fits = published.write(
                    table, file, limit=np.inf if table in ALWAYS_EXPORTED else LARGEST_EXPORT
                )
            if not fits:
                drafts.remove(name)
                record.too_large = [*record.too_large, table]
    return published


def draft_whole(drafts: Drafts, record: Publication, table: str, rows: pd.DataFrame) -> None:
    """Draft these rows in place of one of the tables `OF_THE_ACCOUNT`, and enter that in `record`."""
    record.parts = record.parts | {table: append(drafts, table, [], [as_arrow(rows)])}


def price_pieces(bars: Mapping[str, pd.DataFrame]) -> Iterator[Any]:
    """The `prices` table. Markets with and without a time zone share its column of dates."""
    for market, own in bars.items():
        is_utc = pd.DatetimeIndex(own.index).tz is not None
        yield packed(market, own.tz_localize(None)).append_column("utc", pa.repeat(is_utc, len(own)))


def _hierarchy(windows: Parts | None, markets: list[str]) -> bytes:
    """For each market and window, what stood on what when its first row was published.

    Each window is kept as JSON already, and parsing thousands of them would cost more than all the rest.
    """
    texts = defaultdict(list)
    if windows is not None:
        rows = windows.frame(["market", "window", "hierarchy"]).drop_duplicates(["market", "window"])
        for market, _, text in rows.to_numpy():
            texts[market].append(text.encode())
    entries = [b'%s:{"windows":[%s]}' % (as_json(market), b",".join(texts[market])) for market in markets]
    return b'{"markets":{%s}}' % b",".join(entries)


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
