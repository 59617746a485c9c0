"""Writing a result into its output folder. `FILES` and `new_rows.TABLES` list what it consists of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd

from ensemble.core.window import show_date
from ensemble.engine.track import UNIVERSE
from ensemble.evidence.trials import PriceSignature
from ensemble.runtime.workers import one_thread
from ensemble.store.folder import FORMAT, Drafts, Folder, Publication
from ensemble.store.identity import Identity
from ensemble.store.opening import writing
from ensemble.store.parts import append, as_arrow
from ensemble.store.prices import draft_bars
from ensemble.store.published import (
    EXPORTS,
    OF_THE_ACCOUNT,
    Published,
    draft_export,
    drop_unused_parts,
    export_advice,
    forget_previous,
    keep_replaced,
    keep_revealed,
    undelivered,
)
from ensemble.store.shown import ORDER_COLUMNS
from ensemble.store.tables import as_csv, as_json
from ensemble.store.tries import Variant, log_try
from ensemble.study.config import StudyConfig
from ensemble.study.findings import Findings
from ensemble.study.new_rows import TABLES, NewRows
from ensemble.study.prices import Prices
from ensemble.study.saved_study import STUDY, frame_files, identity_of, study_name, study_text
from ensemble.study.universe_files import universe_files
from ensemble.trading.next_orders import next_orders
from ensemble.trading.order_table import order_table
from ensemble.trading.orders import Order
from ensemble.trading.state import State, only_cash, resized

Found = TypeVar("Found", bound=Findings)


def _report(result: Findings) -> bytes:
    from ensemble.report.page import render

    title = result.config.name
    return render(result.outcome, study_text(result.config), title, result.prices.suspect_bars)


FILES: dict[str, Callable[[Findings], bytes | str]] = {
    "returns.csv": lambda result: as_csv(result.returns),
    "trades.csv": lambda result: as_csv(result.trades),
    "summary.json": lambda result: as_json({"format": FORMAT} | result.summary, indent=2),
    "report.html": _report,
}
"""The files that every save writes afresh."""


def prepare(config: StudyConfig, folder: Folder) -> None:
    """Refuse, before any work is done, a folder that the results could not go into."""
    exports = [name for table, name in EXPORTS.items() if table not in OF_THE_ACCOUNT]
    names = [*FILES, *exports, study_name(config, folder), *frame_files(config).values()]
    names += universe_files(config)
    folder.claim([*names, "store/signals/new", "tries/new"])


def save(result: Found, path: Path, jobs: int | None = 1) -> Found:
    """Publish a run in place of what the folder had, and give the result with the folder's evidence."""
    with writing(path) as folder, Drafts(folder) as drafts:
        prepare(result.config, folder)
        earlier = folder.manifest.publication
        record = Publication(
            identity=identity_of(result.config),
            markets=list(result.outcome.walks),
            study=study_name(result.config, folder),
            orders=[],
            sent=sorted(set(earlier.sent) - undelivered(folder)) if earlier else [],
            followed=False,
            judged_as=UNIVERSE if result.outcome.is_universe else None,
        )
        with Drafting(drafts, result, Published(record, drafts.path_of), jobs) as drafting:
            record.orders = [order.plain() for order in result.orders]
            if earlier and earlier.has_account:
                result = _for_the_account(result, record, earlier, undelivered(folder))
            result = drafting.finish(result, backtest_orders(result))
        forget_previous(drafts)
        copy, is_repeat = keep_replaced(drafts), False
        if earlier and not copy:
            record.live, record.live_after = earlier.live, earlier.live_after
            is_repeat = earlier.identity.fingerprint == record.identity.fingerprint
        revealed = None if is_repeat else keep_revealed(drafts, FILES)
        drafts.write(record.study, study_text(result.config, path))
        drafts.commit(record)
    notes = tuple(_notes(path, record, earlier, copy))
    if revealed:
        notes += (f"The revealed holdout's report and figures are kept in {path / revealed}",)
    return replace(result, replaced=path / copy if copy else None, notes=notes)


def _for_the_account(result: Found, record: Publication, earlier: Publication, unsure: set[str]) -> Found:
    """A new run's orders on the capital of the folder's live account, which is entered in `record`.

    A study that states another capital than before has the last word. `unsure` has the ids of orders that
    may or may not have been traded.
    """
    record.followed = True
    if result.config.sections.execution.capital == earlier.identity.settings["execution"]["capital"]:
        record.capital = earlier.capital
    if not result.orders:
        record.needs_holdings = True
        return result

    last_orders = {order.name: order for order in (Order(**plain) for plain in earlier.orders)}
    last_markets = {order.market for order in last_orders.values()}
    record.needs_holdings = earlier.needs_holdings or not last_markets <= set(record.markets)
    is_same_study = earlier.identity.fingerprint == record.identity.fingerprint
    book, own = result.outcome.book, None
    if record.capital:
        money = (
            State.from_plain(earlier.own_account).money if earlier.own_account else only_cash(record.capital)
        )
        own = resized(book.state, book.quotes, money if money["equity"] > 0 else only_cash(record.capital))
        record.own_account = own.plain()
    orders = []
    for order in next_orders(book, None, own):
        last = last_orders.pop(order.name, None)
        is_repeat = last and is_same_study and last.reference_price == order.reference_price
        if last and last.date == order.date and (is_repeat or last.holding == order.holding):
            order = last  # It keeps its id, and so is not sent twice.
        elif last:
            record.needs_holdings |= last.id in unsure or last.holding != order.start
        elif order.market not in last_markets or order.start:
            record.needs_holdings = True
        orders.append(order)
    if any(
        last.holding or last.id in unsure for last in last_orders.values()
    ):  # A month that it never leaves.
        record.needs_holdings = True
    record.orders = [order.plain() for order in orders]
    return replace(result, outcome=result.outcome.with_evidence(issued=orders))


def _notes(path: Path, record: Publication, earlier: Publication | None, copy: str | None) -> Iterator[str]:
    if record.study != STUDY:
        yield f"{path / STUDY} is yours and stays as it is. The study in full is saved as {record.study}."
    if copy:
        yield f"This run changed rows that were published before. They are kept in {path / copy}"
    if record.capital:
        yield f"Orders are still sized on the capital of {record.capital:,.0f} that `update` was given."
    elif earlier and earlier.capital:
        yield f"The study states a new capital, which takes the place of the {earlier.capital:,.0f} so far."
    if record.needs_holdings and record.orders:
        yield "These orders do not start from what the live account holds. Give the next update --holdings."
    for table in record.too_large:
        yield export_advice(path, table)


def backtest_orders(result: Findings) -> pd.DataFrame:
    """Every order of the result's account, as in orders.csv."""
    return order_table(result.outcome.book).assign(source="backtest")[ORDER_COLUMNS]


class Drafting:
    """A result's rows after the `earlier` ones, and every file that shows them, entered in `earlier.record`.

    Entering it starts on the tables that need no account, `finish` adds the rest, and all is drafted once the
    block has ended. With more than one job the tables are written by a thread of their own, beside the
    account and the evidence: their time goes in Arrow, which lets other threads run.
    """

    def __init__(self, drafts: Drafts, result: Findings, earlier: Published, jobs: int | None) -> None:
        self.drafts = drafts
        self.record = earlier.record
        self.record.markets = _with_newcomers(self.record.markets, result.outcome.walks)
        self.record.awaited = list(result.prices.awaited())
        self._new_rows = NewRows(result.outcome, earlier, len(result.config.sections.trade))
        self._bars = decided_on(result.prices)
        self._beside = None if jobs == 1 else ThreadPoolExecutor(1)
        self._tasks: list[Future[None]] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(one_thread())
            if self._beside:
                stack.callback(self._beside.shutdown, cancel_futures=True)
            self._start(self._draft_from_walks)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._closing:
            if not error:
                for task in self._tasks:
                    task.result()

    def finish(self, result: Found, orders: pd.DataFrame) -> Found:
        """Add the account's rows, these orders and the evidence. Gives what `draft_evidence` does."""
        self.record.account = result.outcome.book.state.plain()
        self._start(partial(self._draft_from_account, as_arrow(orders)))
        for market, name in frame_files(result.config).items():
            self.drafts.write(name, as_csv(result.prices.readings[market].bars.reset_index()))
        for name, content in universe_files(result.config).items():
            self.drafts.write(name, content(result.prices))
        return draft_evidence(self.drafts, result, self.record)

    def _start(self, task: Callable[[], None]) -> None:
        if self._beside:
            self._tasks.append(self._beside.submit(task))
        else:
            task()

    def _draft_from_walks(self) -> None:
        for name, pieces in TABLES.items():
            self._draft_table(name, pieces(self._new_rows))
        saved, parts = self._new_rows.published.bars, self.record.parts.get("prices", [])
        self.record.parts = self.record.parts | {"prices": draft_bars(self.drafts, self._bars, saved, parts)}

    def _draft_from_account(self, orders: Any) -> None:
        self._draft_table("signals", self._new_rows.signals())
        self._draft_table("orders", [orders])
        draft_export(self.drafts, self.record, "fills")
        # Tables of other formats do not go on.
        tables = {*EXPORTS, *OF_THE_ACCOUNT, "prices"}
        self.record.parts = {name: parts for name, parts in self.record.parts.items() if name in tables}
        drop_unused_parts(self.drafts, self.record)

    def _draft_table(self, name: str, pieces: Iterable[Any]) -> None:
        parts = append(self.drafts, name, self.record.parts.get(name, []), pieces)
        self.record.parts = self.record.parts | {name: parts}
        draft_export(self.drafts, self.record, name)


def _with_newcomers(markets: Sequence[str], traded: Iterable[str]) -> list[str]:
    """The published markets in their order, with each new one after the one that it follows in the study.

    >>> _with_newcomers(["b", "dropped", "d"], ["a", "b", "c", "d"])
    ['a', 'b', 'c', 'dropped', 'd']
    """
    followers: dict[str | None, list[str]] = {market: [] for market in (None, *markets)}
    last = None
    for market in traded:
        if market in followers:
            last = market
        else:
            followers[last].append(market)
    return followers[None] + [one for market in markets for one in (market, *followers[market])]


@one_thread()
def draft_evidence(drafts: Drafts, result: Found, record: Publication) -> Found:
    """Count the try, and draft the files that can change while the rows stand.

    Gives the result with all that the folder has on record for it.
    """
    variant, closes = variant_of(record.identity, result.prices), closes_of(result.prices)
    result = replace(result, outcome=log_try(drafts, result.outcome, variant, closes, record.try_number))
    assert result.outcome.tries
    record.try_number = result.outcome.tries.number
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
        if held_back := len(aligned.schedules[name].times) - len(aligned.markets):
            bars[name] = bars[name].iloc[:-held_back]
    return bars
