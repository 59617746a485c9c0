"""Writing a result into its output folder. `FILES` and `TABLES` list what it consists of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Ints
from ensemble.core.window import show_date
from ensemble.evidence.price_signature import PriceSignature
from ensemble.report.structure import hierarchy_of, stop_dates
from ensemble.store.folder import FORMAT, Drafts, Folder, Publication, writing
from ensemble.store.identity import Identity
from ensemble.store.parts import append, as_arrow, packed
from ensemble.store.published import (
    EXPORTS,
    ORDER_COLUMNS,
    Published,
    draft_exports,
    export_advice,
    forget_previous,
    keep_replaced,
    price_pieces,
    undelivered,
)
from ensemble.store.tables import as_csv, as_json
from ensemble.store.tries import Variant, log_try
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices
from ensemble.study.saved_study import STUDY, frame_files, identity_of, study_name, study_text
from ensemble.trading.orders import order_table

if TYPE_CHECKING:
    from ensemble.study.result import Result


def _report(result: "Result") -> str:
    from ensemble.report.page import render

    return render(result.outcome, study_text(result.config), ", ".join(result.outcome.walks), result.summary)


FILES: dict[str, Callable[["Result"], bytes | str]] = {
    "returns.csv": lambda result: as_csv(result.returns),
    "trades.csv": lambda result: as_csv(result.trades),
    "summary.json": lambda result: as_json({"format": FORMAT} | result.summary, indent=2),
    "report.html": _report,
}
"""The files that every save writes afresh."""


@dataclass(frozen=True, eq=False)
class _Unpublished:
    """What a result has for one market, beyond what was published."""

    result: "Result"
    market: str
    rows: pd.DataFrame
    """All of its signals."""
    last: dict[str, Any] | None
    """The last of its published rows, with the `start` and `hierarchy` of that row's window."""

    @cached_property
    def first(self) -> int:
        """The place of the first new row."""
        return int(self.rows["date"].searchsorted(self.last["date"], "right")) if self.last else 0

    @cached_property
    def starts(self) -> dict[int, pd.Timestamp]:
        """The first date of each window, by the walk's number."""
        walk = self.result.outcome.walks[self.market]
        return {window.number: walk.markets.index[window.start] for window in walk.windows}

    @cached_property
    def renumbering(self) -> int:
        """Published windows keep their numbers. If they had another schedule, new ones are counted on."""
        if not self.last:
            return 0
        own = int(self.rows["window"].iloc[max(self.first - 1, 0)])
        is_another = self.last.get("start", self.starts[own]) != self.starts[own]
        return int(self.last["window"] + is_another - own)

    @cached_property
    def numbers(self) -> Ints:
        """The walk's number of each window that has new rows."""
        return np.unique(self.rows["window"].to_numpy()[self.first :])

    def signals(self) -> Any:
        stops = stop_dates(self.result.outcome.book.ledgers[self.market])
        rows = self.rows.iloc[self.first :]
        stopped_on = stops.reindex(rows["date"], fill_value="").to_numpy()
        return as_arrow(rows.assign(window=rows["window"] + self.renumbering, stopped_on=stopped_on))

    def outputs(self) -> Any:
        outputs = self.result.outcome.walks[self.market].outputs
        return packed(self.market, outputs[outputs.index > self.last["date"]] if self.last else outputs)

    def decisions(self) -> Any:
        after = self.last["window"] - self.renumbering if self.last else -1
        if not len(self.numbers) or self.numbers[-1] <= after:
            return ()
        decisions = self.result.outcome.walks[self.market].decisions
        new = decisions[decisions["window"].between(after + 1, self.numbers[-1])]
        numbered = new.assign(window=new["window"] + self.renumbering, market=self.market)
        return as_arrow(numbered[["market", *decisions.columns]])

    def windows(self) -> Any:
        """A window that was refitted to something else, as on revised prices, is entered again."""
        walk, rows = self.result.outcome.walks[self.market], []
        places = {number: place for place, number in enumerate(self.starts)}
        firsts = self.rows.iloc[self.first :].drop_duplicates("window")
        for date, own in zip(firsts["date"], firsts["window"], strict=True):
            number, text = own + self.renumbering, as_json(hierarchy_of(walk, places[own])).decode()
            if not self.last or (number, text) != (self.last["window"], self.last.get("hierarchy")):
                rows.append((self.market, number, date, self.starts[own], text))
        return as_arrow(pd.DataFrame(rows, columns=["market", "window", "date", "start", "hierarchy"]))


TABLES: dict[str, Callable[[_Unpublished], Any]] = {
    "signals": _Unpublished.signals,
    "outputs": _Unpublished.outputs,
    "decisions": _Unpublished.decisions,
    "windows": _Unpublished.windows,
}
"""The tables whose rows stand once they are published. `EXPORTS` names the files that show them."""


def prepare(config: StudyConfig, folder: Folder) -> None:
    """Refuse, before any work is done, a folder that the results could not go into."""
    names = [*FILES, *EXPORTS.values(), study_name(config, folder), *frame_files(config).values()]
    folder.claim([*names, "store/signals/new", "tries/new"])


def save(result: "Result", path: Path) -> "Result":
    """Publish a run in place of what the folder had, and give the result with the folder's evidence."""
    with writing(path) as folder, Drafts(folder) as drafts:
        prepare(result.config, folder)
        earlier = folder.manifest.publication
        record = Publication(
            identity=identity_of(result.config),
            markets=list(result.outcome.walks),
            study=study_name(result.config, folder),
            try_number=None,
            orders=[order.plain() for order in result.orders],
            sent=sorted(set(earlier.sent) - undelivered(folder)) if earlier else [],
        )
        result, record = draft(drafts, result, record, backtest_orders(result))
        forget_previous(drafts)
        copy = keep_replaced(drafts)
        if earlier and not copy:
            record.live, record.live_after = earlier.live, earlier.live_after
        drafts.write(record.study, study_text(result.config, path))
        drafts.commit(record)
    notes = tuple(_notes(path, record, earlier, copy))
    return replace(result, replaced=path / copy if copy else None, notes=notes)


def _notes(path: Path, record: Publication, earlier: Publication | None, copy: str | None) -> Iterator[str]:
    if record.study != STUDY:
        yield f"{path / STUDY} is yours and stays as it is. The study in full is saved as {record.study}."
    if copy:
        yield f"This run changed rows that were published before. They are kept in {path / copy}"
    if earlier and earlier.capital:
        yield (
            f"Orders were sized on {earlier.capital:,.0f}, and are now on the study's own again. "
            "Give the next update --capital to keep yours."
        )
    for table in record.too_large:
        yield export_advice(path, table)


def backtest_orders(result: "Result") -> pd.DataFrame:
    """Every order of the result's account, as in orders.csv."""
    return order_table(result.outcome.book).assign(source="backtest")[ORDER_COLUMNS]


def draft(
    drafts: Drafts, result: "Result", record: Publication, orders: pd.DataFrame
) -> tuple["Result", Publication]:
    """Draft the result's files, and its rows after those that `record` lists, and these orders."""
    result = draft_evidence(drafts, result, record)
    for market, name in frame_files(result.config).items():
        drafts.write(name, as_csv(result.prices.readings[market].bars.reset_index()))
    assert result.outcome.tries
    last = _last_rows(Published(record, drafts.path_of))
    own = dict(list(result.signals.groupby("market", sort=False)))
    markets = [_Unpublished(result, market, own[market], last.get(market)) for market in record.markets]
    pieces: dict[str, Iterable[Any]] = {name: map(rows, markets) for name, rows in TABLES.items()}
    pieces["orders"] = [as_arrow(orders)]
    parts = {name: append(drafts, name, record.parts.get(name, []), own) for name, own in pieces.items()}
    parts["prices"] = append(drafts, "prices", [], price_pieces(decided_on(result.prices)))
    changes = {
        "parts": record.parts | parts,
        "try_number": result.outcome.tries.number,
        "awaited": list(result.prices.awaited()),
    }
    return result, draft_exports(drafts, record.model_copy(update=changes))


def draft_evidence(drafts: Drafts, result: "Result", record: Publication) -> "Result":
    """Count the try, and draft the files that can change while the rows stand."""
    variant, closes = variant_of(record.identity, result.prices), closes_of(result.prices)
    result = replace(result, outcome=log_try(drafts, result.outcome, variant, closes, record.try_number))
    for name, content in FILES.items():
        drafts.write(name, content(result))
    return result


def variant_of(identity: Identity, prices: Prices) -> Variant:
    """That study on these prices."""
    return Variant(
        identity=identity,
        starts={name: show_date(aligned.markets.index[0]) for name, aligned in prices.aligned.items()},
        markets={name: PriceSignature.of(close) for name, close in closes_of(prices).items()},
    )


def closes_of(prices: Prices) -> dict[str, pd.Series]:
    """Each market's, on its own dates."""
    return {name: reading.bars["close"] for name, reading in prices.readings.items()}


def decided_on(prices: Prices) -> dict[str, pd.DataFrame]:
    """Each market's bars. A traded market's end at its last row, since later ones may be held back."""
    bars = {name: reading.bars for name, reading in prices.readings.items()}
    for name, aligned in prices.aligned.items():
        held_back = len(aligned.schedules[name].times) - len(aligned.markets)
        bars[name] = bars[name].iloc[: len(bars[name]) - held_back]
    return bars


def _last_rows(published: Published) -> dict[Any, dict[Any, Any]]:
    if (signals := published.table("signals")) is None:
        return {}
    last = signals.frame(["market", "date", "window"]).drop_duplicates("market", keep="last")
    if (windows := published.table("windows")) is not None:
        latest = windows.frame(["market", "start", "hierarchy"]).drop_duplicates("market", keep="last")
        last = last.merge(latest, "left", on="market")
    rows = last.to_dict("records")
    return {row["market"]: {name: cell for name, cell in row.items() if pd.notna(cell)} for row in rows}
