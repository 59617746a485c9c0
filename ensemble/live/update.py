"""Adding rows for new bars to those that were published, and handing over their orders.

    check the study -> read arrivals -> check the account -> walk -> carry on the account
        -> issue orders -> check the orders -> commit -> deliver

The walk is the same code as in `run`, with every finished window in the cache. Published rows never change.
Until the commit nothing is saved, so a suspect bar or an outsized order simply leaves the folder as it was.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.engine.walk import Walk
from ensemble.live.arrivals import Arrivals, Suspect, suspect_last_bars, unfinished_notes
from ensemble.live.continued import continued, reprice
from ensemble.live.corporate_actions import Rescaling, contract_rescaling, share_rescaling, whole_lots_of
from ensemble.live.guards import ACCOUNT, Guards
from ensemble.live.holdings import GivenHoldings, read_holdings
from ensemble.live.orders import OrderDesk
from ensemble.live.revisions import Revision, enter_rescalings
from ensemble.runtime.runner import Runtime
from ensemble.store.folder import Drafts, Folder, Publication
from ensemble.store.identity import METHOD
from ensemble.store.opening import has_results, scratch_copy, writing
from ensemble.store.published import (
    Published,
    await_delivery,
    draft_exports,
    export_advice,
    keep_previous,
    mark_delivered,
    undelivered,
    withdraw_update,
)
from ensemble.study.config import StudyConfig
from ensemble.study.prices import qualities_of
from ensemble.study.result import Result
from ensemble.study.saved_study import as_saved, identity_of, with_dropped_markets
from ensemble.study.saving import FILES, backtest_orders, decided_on, draft_evidence, draft_tables, prepare
from ensemble.study.walking import walk_study
from ensemble.trading.account import Book
from ensemble.trading.execution import missing_point_values
from ensemble.trading.lots import real_units
from ensemble.trading.orders import Order

Status = Literal["trade", "suspect", "waiting", "idle"]
MOST_CHANGES = 12
PLUGINS = "plug-ins"
SEALED = (
    "Later bars are sealed by walk_forward.holdout, so there is no order for today. "
    "`ensemble run --reveal` opens them, and updates then go on from there."
)
RUN_AGAIN = "`ensemble run` published its last rows on that bar. If you mend the file, run it again."
REPLACED = "A new run has replaced the orders that the account followed, so what it holds is not known."
OWN_REMEDY = ("point_value", "undelivered", "replaced", "rescaling", "unit", "unfilled")
"""Kinds of suspect whose sentence says what to do."""
FIXED_CAPITAL = (
    "This account goes on with fixed capital, as it began, so losses do not make its positions smaller. "
    "`ensemble run` would size them on equity, unless the study says `compounding: none`."
)
NEW_METHOD = (
    "This version of expert-ensemble decides and trades by another method than the one that published these "
    "rows. They stand. New rows follow the new method, with the settings and the parts that the folder saved."
)


@dataclass(frozen=True)
class Request:
    """What the user asks of an update. `Study.update` describes each."""

    accept_stale: bool = False
    accept: Sequence[str] = ()
    holdings: GivenHoldings | None = None
    capital: float | None = None
    dry_run: bool = False
    undo: bool = False

    def __post_init__(self) -> None:
        if self.undo and replace(self, undo=False, dry_run=False) != Request():
            raise EnsembleError(
                "undo only withdraws the last update. Give the other options to the next one."
            )
        if self.capital is not None and (isinstance(self.capital, bool) or not 0 < self.capital <= 1e15):
            raise EnsembleError(f"the capital must be a sum of money above 0, not {self.capital}.")


@dataclass(frozen=True, eq=False, repr=False)
class Update:
    """What an update did."""

    signals: pd.DataFrame
    """All published rows, as in signals.csv."""
    added: pd.DataFrame
    """Those that this update added."""
    orders: list[Order]
    """The latest order for each market. Send it only if it is `new`. Empty where none of them may be sent."""
    held_back: Mapping[str, str] = field(default_factory=dict)
    """For each market whose bar is missing or suspect, the first date that waits for it."""
    suspects: list[Suspect] = field(default_factory=list)
    """The bars and orders that a person must look at first."""
    revisions: list[Revision] = field(default_factory=list)
    """What the vendor has changed in old prices, beyond a dividend or a roll."""
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        """`trade` if there is an order to send. Or else why not: `suspect`, `waiting` or just `idle`."""
        if any(order.new and order.quantity for order in self.orders):
            return "trade"
        if self.suspects:
            return "suspect"
        return "waiting" if self.held_back else "idle"

    def warnings(self) -> Iterator[str]:
        """All that a person should read before the orders."""
        yield from (*map(str, self.revisions), *self.notes)
        for suspect in self.suspects:
            if suspect.kind in OWN_REMEDY:
                yield suspect.sentence
            else:
                yield f"Held back: {suspect} Mend that, or if it is right use --accept {suspect.date[:10]}."
        for market, date in self.held_back.items():
            if not any(suspect.market == market for suspect in self.suspects):
                yield (
                    f"Held back from {date}: the bar of '{market}' has not arrived or closed. Update its "
                    "file, or use --accept-stale if it was shut. With a `calendar`, holidays hold nothing "
                    "back."
                )

    def __repr__(self) -> str:
        return "\n".join([f"Rows added: {len(self.added)}.", *self.warnings(), *map(str, self.orders)])


@contextmanager
def updating(config: StudyConfig, path: Path, request: Request, runtime: Runtime) -> Iterator[Update]:
    """Update the folder. Its new orders count as delivered only once the block has ended without an error."""
    if not has_results(path):
        raise EnsembleError(f"{path} has no results to update. Start with `ensemble run`, into that folder.")
    # Prices are read under the lock, or a command that waited could bring older ones than were published.
    with scratch_copy(path, with_cache=True) if request.dry_run else writing(path) as folder:
        if request.undo:
            yield _undo(folder, request.dry_run)
        else:
            done = _Updater(config, folder, request).update(runtime)
            yield done
            if done.orders:
                mark_delivered(folder)


@contextmanager
def delivering(result: Result, path: Path) -> Iterator[Update]:
    """A saved run's last rows and orders, handed over as an update's are."""
    with writing(path) as folder:
        published, rows = Published.of(folder), result.signals
        record = published.record
        notes = [f"The orders were decided without the newest bar of '{name}'." for name in record.awaited]
        notes += [*unfinished_notes(result.prices.readings.values()), *result.prices.latest_rates]
        done = Update(rows, rows.drop_duplicates("market", keep="last"), [], notes=[*result.notes, *notes])
        if result.config.sections.walk_forward.holdout and not result.outcome.revealed:
            yield replace(done, notes=[*done.notes, SEALED])
            return
        date = show_date(published.last_date)
        if suspects := _unvalued(result.config, date) or _replaced(record, date):
            yield replace(done, suspects=suspects)
            return
        fresh = {order.id for order in result.orders}.difference(record.sent)
        with Drafts(folder) as drafts:
            await_delivery(drafts, fresh)
            record.sent = sorted({*record.sent, *fresh})
            drafts.commit(record)
        if suspects := suspect_last_bars(result.prices.readings.values()):
            yield replace(done, suspects=suspects, notes=[*done.notes, RUN_AGAIN])
            return
        guards = Guards(result.config, decided_on(result.prices), date, is_accepted=False)
        capital = record.capital or result.config.sections.execution.capital
        if suspects := list(guards.on_orders(result.orders, published.rows, capital)):
            yield replace(done, suspects=suspects)
            return
        yield replace(done, orders=OrderDesk(record, fresh).latest)
        mark_delivered(folder)


class _Updater:
    """One update of a folder. Making it checks the study and reads the prices, and changes nothing."""

    def __init__(self, config: StudyConfig, folder: Folder, request: Request) -> None:
        self.folder = folder
        self.config, self.before, self.notes = _carried_on(config, folder, PLUGINS in request.accept)
        self.record = self.before.model_copy()
        """What the update adds to. It is saved only if no order is held back, and `before` otherwise."""
        self.published = Published(self.record, folder.path.joinpath)
        self.config = with_dropped_markets(self.config, self.record.markets)
        self.desk = OrderDesk(self.record, undelivered(folder))
        self.old_capital = self.before.capital or self.config.sections.execution.capital
        self.capital = request.capital
        self.holdings = None if request.holdings is None else read_holdings(request.holdings, self.config)
        dates = [date for date in request.accept if date != PLUGINS]
        self.arrivals = Arrivals(self.config, self.published, dates, request.accept_stale)

        prices = self.arrivals.prices
        date = show_date(max(markets.index[-1] for markets in prices.markets.values()))
        self.guards = Guards(self.config, decided_on(prices), date, date.startswith(self.arrivals.accepted))
        self.unvalued = _unvalued(self.config, date)
        self.gives_orders = not (self.arrivals.is_sealed or self.unvalued)
        if not self.gives_orders:  # So none must be made and logged for a real account.
            self.holdings = None
            self.capital = None
        if self.arrivals.is_sealed:
            self.notes.append(SEALED)

    def update(self, runtime: Runtime) -> Update:
        """Walk on, and publish the new rows and orders unless something holds them back."""
        arrivals, published, desk, before = self.arrivals, self.published, self.desk, self.before
        standing = desk.latest
        if before.previous and not arrivals.has_new_rows:
            self.notes += _corrected_last_bars(arrivals, published)
        is_restated = self.holdings is not None or self.capital is not None
        if (is_restated or desk.undelivered) and (suspects := self._left_by_run()):
            self.notes.append(RUN_AGAIN)
            return self._unchanged([], suspects)
        if self.holdings is None and self.gives_orders and (suspects := _replaced(before, self.guards.date)):
            return self._unchanged([], suspects)
        is_whole = all((self.folder.path / name).exists() for name in FILES)
        if is_whole and not arrivals.has_new_rows and not is_restated:
            return self._unchanged(standing)

        rescalings = self._rescalings()
        splits = self._splits(rescalings)
        if self.gives_orders and (suspects := list(self._check_account(rescalings, splits))):
            return self._unchanged([], suspects)

        walks = walk_study(self.config, arrivals.prices, self.folder.path, runtime)
        # Where an adjustment does not end at 1, a split changes the real shares and leaves the adjusted.
        adjusted = {
            name: split for name, split in splits.items() if real_units(walks[name].markets.traded) == 1
        }
        enter_rescalings(published, arrivals.markets, adjusted)
        reprice(self.record, walks, arrivals.markets, adjusted)
        if arrivals.has_new_rows:
            self.record.live, self.record.method = True, METHOD
            self.record.live_after = before.live_after or show_date(published.last_date)
        outcome = continued(published, walks, qualities_of(arrivals.prices, walks))
        if self.unvalued:
            self.record.orders = []
        elif suspects := self._issue(outcome.book, splits):
            # With stated holdings, the standing orders start from others.
            return self._unchanged(standing if self.holdings is None else [], suspects)

        self.notes += desk.notes
        if before.method == METHOD and arrivals.is_untouched and not before.awaited:
            self.notes += _unrepeated(walks, published)
        if outcome.live and outcome.live.outside:
            self.notes.append(outcome.live.sentence)
        result = Result(self.config, arrivals.prices, outcome.with_evidence(issued=desk.latest))
        done = self._done(self._save(result), desk.latest)
        return replace(done, suspects=[*done.suspects, *desk.unfilled])

    def _rescalings(self) -> dict[str, Rescaling]:
        """For each market that has rows, what has become of its prices since the last."""
        rescalings = {}
        for market in self.published.rows:
            today, saved = self.guards.bars[market], self.published.bars[market]
            is_contract = self.config.plans[market].execution.is_contract
            compare = contract_rescaling if is_contract else share_rescaling
            rescalings[market] = compare(saved[saved.index.isin(today.index)], today)
        return rescalings

    def _splits(self, rescalings: Mapping[str, Rescaling]) -> dict[str, float]:
        """New shares for one old, where the file states a split or the real holding shows one."""
        splits = {}
        for last in self.desk.latest:
            if self.config.plans[last.market].execution.is_contract:
                continue
            rescaling = rescalings[last.market]
            multiple = rescaling.split
            if self.holdings:
                multiple = rescaling.shares(last.holding, self.holdings.units[last.market])
            if multiple != 1:
                splits[last.market] = multiple
        return splits

    def _check_account(
        self, rescalings: Mapping[str, Rescaling], splits: Mapping[str, float]
    ) -> Iterator[Suspect]:
        """Whatever leaves in doubt what the account holds, or what it is sized on."""
        guards, holdings, before = self.guards, self.holdings, self.before
        capital = self.capital or self.old_capital
        yield from guards.on_capital(capital, self.old_capital, is_first=not before.has_account)
        yield from guards.on_point_values(before.method)

        is_overtaken = self.arrivals.has_new_rows or capital != self.old_capital or bool(splits)
        ranges = {}
        for last in self.desk.latest:
            market, lot = last.market, self.config.plans[last.market].execution.lot or 1
            held = holdings.units[market] if holdings else None
            yield from guards.on_rescaling(market, rescalings[market], last.holding, held)
            if last.new and last.quantity and is_overtaken and not holdings:
                sentence = (
                    f"The last command broke off while it gave the order {last.id}, to {last.action} "
                    f"{last.quantity:,} of '{market}', so that may or may not have been traded. "
                    "Give --holdings."
                )
                yield Suspect("undelivered", market, guards.date, sentence)
            multiple = splits.get(market, 1.0)
            ranges[market] = (
                whole_lots_of(last.start * multiple, lot),
                whole_lots_of(last.holding * multiple, lot),
            )

        if holdings:
            # Until updates begin, the last orders were the backtest's, which no account need have followed.
            is_followed = before.has_account and not before.needs_holdings
            yield from guards.on_unlisted(holdings, ranges if is_followed else {})
            if is_followed and ranges:
                yield from guards.on_holdings(holdings.units, ranges)

    def _issue(self, book: Book, splits: Mapping[str, float]) -> list[Suspect]:
        """Enter the orders in the record, and give those that are outsized."""
        held = self.holdings.units if self.holdings else None
        resend = self.guards.is_accepted
        self.desk.issue(book, self.published.last_dates, held, self.capital, splits, resend)
        for market, multiple in splits.items():
            self.notes.append(f"'{market}' was split: each share that was held counts as {multiple:.6g}.")
        capital = max(self.capital or 0.0, self.old_capital)
        return list(self.guards.on_orders(self.desk.issued, self.published.rows, capital))

    def _left_by_run(self) -> list[Suspect]:
        """Suspect bars that the standing orders rest on. Only `run` publishes a row on one unasked."""
        if self.arrivals.has_new_rows or self.before.live or self.before.previous:
            return []
        markets = self.arrivals.markets
        saved = (replace(markets[name].reading, bars=bars) for name, bars in self.published.bars.items())
        return suspect_last_bars(saved, self.arrivals.accepted)

    def _save(self, result: Result) -> pd.DataFrame:
        """Commit the new rows and orders together, with the orders as yet undelivered. Gives all signals."""
        record, published = self.record, self.published
        record.followed = self.before.has_account or self.gives_orders
        record.needs_holdings = record.needs_holdings and self.holdings is None
        orders = self.desk.table(published.signals["date"].dtype)
        is_undoable = self.arrivals.has_new_rows or len(orders) or record.capital != self.before.capital
        if is_undoable:
            record.previous = self.before.model_copy(update={"previous": None})
        if "orders" not in record.parts:  # Format 1 kept no orders.
            earlier = backtest_orders(result)
            orders = pd.concat([earlier[~published.is_later(earlier)], orders])
        with Drafts(self.folder) as drafts:
            draft_evidence(drafts, result, record)
            saved = draft_tables(drafts, result, published, orders)
            await_delivery(drafts, self.desk.undelivered)
            if is_undoable:
                keep_previous(drafts)
            drafts.commit(record)
        for table in record.too_large[len(self.before.too_large) :]:
            self.notes.append(export_advice(self.folder.origin, table))
        return saved.signals

    def _unchanged(self, orders: list[Order], suspects: Sequence[Suspect] = ()) -> Update:
        """No row is added, but files that went missing are written again."""
        with Drafts(self.folder) as drafts:
            draft_exports(drafts, self.before)
            if drafts.written or drafts.removed or self.before != self.folder.manifest.publication:
                drafts.commit(self.before)
        return self._done(self.published.signals, orders, suspects)

    def _done(self, signals: pd.DataFrame, orders: list[Order], suspects: Sequence[Suspect] = ()) -> Update:
        on_holdings = self.holdings.notes if self.holdings else []
        return Update(
            signals=signals,
            added=signals[self.published.is_later(signals)].reset_index(drop=True),
            orders=orders if self.gives_orders else [],
            held_back=self.arrivals.held_back | {one.market: one.date for one in suspects},
            suspects=[*self.arrivals.suspects, *suspects, *self.unvalued],
            revisions=self.arrivals.revisions,
            notes=[*self.notes, *on_holdings, *self.arrivals.notes],
        )


def _unvalued(config: StudyConfig, date: str) -> list[Suspect]:
    sentence = missing_point_values({name: plan.execution for name, plan in config.plans.items()})
    return [Suspect("point_value", ACCOUNT, date, sentence)] if sentence else []


def _replaced(record: Publication, date: str) -> list[Suspect]:
    sentence = f"{REPLACED} Use `ensemble update --holdings`."
    return [Suspect("replaced", ACCOUNT, date, sentence)] if record.needs_holdings else []


def _corrected_last_bars(arrivals: Arrivals, published: Published) -> Iterator[str]:
    for name, market in arrivals.markets.items():
        if published.last_date in market.corrected:
            yield (
                f"The last orders rest on a bar of '{name}' that has been corrected since. To decide them "
                "again, use --undo and then update."
            )


def _undo(folder: Folder, dry_run: bool = False) -> Update:
    withdrawn = Published.of(folder)
    rows, orders = len(withdrawn.signals), withdrawn.record.orders
    copy, restored = withdraw_update(folder), Published.of(folder)
    record, signals = restored.record, restored.signals
    withdrawn_rows = counted(rows - len(signals), "row")
    kept = folder.origin / str(copy)
    notes = [f"The last update is withdrawn, with its {withdrawn_rows}. A copy is in {kept}."]
    if dry_run:
        notes = [f"The last update would be withdrawn, with its {withdrawn_rows}."]
    elif any(order["quantity"] and order not in record.orders for order in orders):
        notes.append("Its orders now count as never sent. Cancel them, or give the next update --holdings.")
    return Update(signals, signals[:0], [Order(**order) for order in record.orders], notes=notes)


def _carried_on(
    given: StudyConfig, folder: Folder, same_plugins: bool
) -> tuple[StudyConfig, Publication, list[str]]:
    """The study as the folder saved it, the record to go on from, and notes. It refuses a changed study.

    With `same_plugins` the user vouches for plug-ins that format 1 knew only by their exact text.
    """
    record = Published.of(folder).record
    now = identity_of(given)
    saved, timed = record.identity.with_facts_of(now, with_delay=record.method < METHOD)
    if same_plugins and saved.format_1:
        saved.format_1, saved.code = None, now.code
    config, changes = as_saved(given, saved)
    if changes:
        lines = changes[:MOST_CHANGES]
        if len(changes) > MOST_CHANGES:
            lines.append(f"and {len(changes) - MOST_CHANGES:,} more")
        if any(change.startswith("execution.capital ") for change in changes):
            lines.append("(for a deposit or a withdrawal, leave the study as it was and use --capital)")
        if saved.format_1 and saved.changed_code(now):
            lines.append(f"(if the code does just what it did, say so with --accept {PLUGINS})")
        listed = "".join(f"\n  {line}" for line in lines)
        raise EnsembleError(
            f"the study has changed since the rows in {folder.path} were published:{listed}\n"
            f"It was as in {folder.path / record.study}. Undo the change, or use `ensemble run`, which keeps "
            "a copy of any published rows that it replaces."
        )
    prepare(given, folder)
    for name in (*record.parts["signals"], *record.parts["prices"]):
        if not folder.is_ours(name):
            raise EnsembleError(
                f"{folder.path / name} is missing or was changed, so what was published is not known. "
                "Restore it, or start afresh with `ensemble run`."
            )
    stated = record.identity.stated
    # Format 1 did not say what the user had stated, and the saved study states everything.
    if record.identity.format_1 and given.folder.resolve() != folder.origin.resolve():
        stated = now.stated
    identity = (now if config is given else identity_of(config)).model_copy(update={"stated": stated})
    notes = [NEW_METHOD] if record.reported_method < METHOD else []
    if notes and config.sections.execution.compounding != given.sections.execution.compounding:
        notes.append(FIXED_CAPITAL)
    notes += [f"{change}. New rows follow it, and published rows stand." for change in timed]
    return (
        config,
        record.model_copy(update={"identity": identity, "reported_method": METHOD}),
        notes,
    )


def _unrepeated(walks: Mapping[str, Walk], published: Published) -> Iterator[str]:
    """The last published score came from these very prices, so it tests code that we cannot watch."""
    for name, date in published.last_dates.items():
        if (walk := walks.get(name)) is None:
            continue
        then = published.rows[name]["score"].iloc[-1]
        if abs((now := walk.score.get(date, then)) - then) > 1e-6:
            yield (
                f"On the same prices, the score of '{name}' for {show_date(date)} is now {now:.4f}, not the "
                f"published {then:.4f}. A library, or something that your code reads, has changed. Published "
                "rows stand; `ensemble run` shows the study as it is now."
            )
