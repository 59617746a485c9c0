"""Adding rows for new bars to those that were published, and handing over their orders.

    check the study -> read arrivals -> check the account -> walk -> carry on the account
        -> issue orders -> check the orders -> value the fills -> commit -> deliver

The walk is the same code as in `run`, with every finished window in the cache. Published rows never change.
Until the commit nothing is saved, so a suspect bar or an outsized order simply leaves the folder as it was.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.window import show_date
from ensemble.engine.walk import Walk
from ensemble.evidence.outcome import Outcome
from ensemble.live.account_check import AccountCheck, overdue_rolls, replaced_orders, unvalued
from ensemble.live.arrivals import Arrivals, suspect_last_bars
from ensemble.live.carrying_on import carried_on
from ensemble.live.change import Change, usual_rows, with_traded
from ensemble.live.continued import continued, reprice, with_orders
from ensemble.live.fills import Fills, enter_account
from ensemble.live.guards import Guards
from ensemble.live.holdings import read_holdings
from ensemble.live.orders import OrderDesk
from ensemble.live.reply import RUN_AGAIN, SEALED, Update
from ensemble.live.request import PLUGINS, Request
from ensemble.live.revisions import enter_rescalings
from ensemble.live.suspects import Accepted, Suspect
from ensemble.live.undo import undo
from ensemble.runtime.runner import Runtime
from ensemble.store.folder import Drafts, Folder
from ensemble.store.identity import METHOD
from ensemble.store.opening import has_results, scratch_copy, writing
from ensemble.store.published import (
    Published,
    await_delivery,
    draft_exports,
    draft_whole,
    export_advice,
    keep_previous,
    mark_delivered,
    undelivered,
)
from ensemble.study.config import StudyConfig
from ensemble.study.prices import qualities_of
from ensemble.study.result import Result
from ensemble.study.saved_study import with_dropped_markets
from ensemble.study.saving import FILES, Drafting, backtest_orders, decided_on
from ensemble.study.walking import walk_study
from ensemble.trading.moves import real_units
from ensemble.trading.orders import Order


@contextmanager
def updating(config: StudyConfig, path: Path, request: Request, runtime: Runtime) -> Iterator[Update]:
    """Update the folder. Its new orders count as delivered only once the block has ended without an error."""
    if not has_results(path):
        raise EnsembleError(f"{path} has no results to update. Start with `ensemble run`, into that folder.")
    # Prices are read under the lock, or a command that waited could bring older ones than were published.
    with scratch_copy(path, with_cache=True) if request.dry_run else writing(path) as folder:
        if request.undo:
            yield undo(folder, request.dry_run)
        else:
            done = _Updater(config, folder, request).update(runtime)
            yield done
            if done.orders:
                mark_delivered(folder)


class _Updater:
    """One update of a folder. Making it checks the study and reads the prices, and changes nothing."""

    def __init__(self, config: StudyConfig, folder: Folder, request: Request) -> None:
        self.folder = folder
        carried = carried_on(config, folder, PLUGINS in request.accept, request.change)
        self.notes = carried.notes
        self.before = Published.of(folder).record if carried.differences else carried.record
        self.record = carried.record.model_copy()
        """What the update adds to. It is saved only if no order is held back, and `before` otherwise."""
        self.published = Published(self.record, folder.path.joinpath)
        self.config = with_dropped_markets(carried.config, self.record.markets)
        self.change = None
        if carried.differences:
            self.change = Change(self.config, folder, self.published, carried.differences)
        self.desk = OrderDesk(self.record, undelivered(folder))
        self.old_capital = self.before.capital or self.before.identity.settings["execution"]["capital"]
        self.capital = request.capital
        self.holdings = None
        if request.holdings is not None:
            self.holdings = read_holdings(request.holdings, self.config, self.desk.latest)
        self.fills = Fills(self.published, self.config, request.fills)
        self.accepted = Accepted.of(typed for typed in request.accept if typed != PLUGINS)
        self.arrivals = Arrivals(self.config, self.published, self.accepted, request.accept_stale)

        prices = self.arrivals.prices
        date = show_date(max(markets.index[-1] for markets in prices.markets.values()))
        self.guards = Guards(
            self.config, decided_on(prices), date, self.accepted.after_bars(self.arrivals.cleared)
        )
        self.unvalued = unvalued(self.config, date)
        self.gives_orders = not (self.arrivals.is_sealed or self.unvalued)
        if not self.gives_orders:  # So none must be made and logged for a real account.
            self.holdings = None
            self.capital = None
        if self.arrivals.is_sealed:
            self.notes.append(SEALED)

    def update(self, runtime: Runtime) -> Update:
        """Walk on, and publish the new rows and orders unless something holds them back."""
        arrivals, published, desk, before = self.arrivals, self.published, self.desk, self.before
        last_orders = desk.latest
        if before.previous and not arrivals.has_new_rows:
            self.notes += _corrected_last_bars(arrivals, published)
        is_restated = self.holdings is not None or self.capital is not None or self.change is not None
        if (is_restated or desk.undelivered) and (suspects := self._left_by_run()):
            self.notes.append(RUN_AGAIN)
            return self._unchanged([], suspects)
        needs_holdings = self.holdings is None and self.gives_orders
        if needs_holdings and (suspects := replaced_orders(before, self.guards.date)):
            return self._unchanged([], suspects)
        is_whole = all((self.folder.path / name).exists() for name in FILES)
        if is_whole and not (arrivals.has_new_rows or is_restated or self.fills.is_given):
            return self._unchanged(last_orders)

        redefined = self.change.redefined if self.change else []
        account = AccountCheck(
            self.guards, published, before, last_orders, self.holdings, self.fills, redefined
        )
        splits = account.splits
        suspects = list(account.suspects(self._new_capital(), self.old_capital, arrivals.has_new_rows))
        if self.gives_orders and suspects:
            return self._unchanged([], suspects)

        walks = walk_study(self.config, arrivals.prices, self.folder.path, runtime)
        outcome = self._carry_on(walks, splits)
        if (
            self.change
            and needs_holdings
            and (suspects := self.change.suspects(last_orders, self.guards.date))
        ):
            return self._unchanged([], suspects)
        if self.unvalued:
            self.record.orders = []
        elif suspects := self._issue(outcome, splits):
            # With stated holdings, the last orders start from others.
            return self._unchanged(last_orders if self.holdings is None else [], suspects)

        self.notes += desk.notes
        if before.method == METHOD and arrivals.is_untouched and not (before.awaited or self.change):
            self.notes += _unrepeated(walks, published)
        if outcome.live and outcome.live.outside:
            self.notes.append(outcome.live.sentence)
        return self._publish(outcome, runtime.jobs)

    def _new_capital(self) -> float:
        """The sum that orders are to start from: the one given, or a changed study's, or the one so far."""
        capital = self.config.sections.execution.capital
        is_changed = capital != self.before.identity.settings["execution"]["capital"]
        return float(self.capital or (capital if is_changed else self.old_capital))

    def _carry_on(self, walks: Mapping[str, Walk], splits: Mapping[str, float]) -> Outcome:
        """Bring the record to today's prices and study, and step its account through the new rows."""
        arrivals, published, record = self.arrivals, self.published, self.record
        # Where an adjustment does not end at 1, a split changes the real shares and leaves the adjusted.
        adjusted = {}
        for name in splits.keys() & walks.keys():
            if real_units(walks[name].markets.traded) == 1:
                adjusted[name] = splits[name]
        redefined = self.change.redefined if self.change else []  # Their shares are as many as before.
        rescaled = {name: market for name, market in arrivals.markets.items() if name not in redefined}
        enter_rescalings(published, rescaled, adjusted)
        reprice(record, walks, arrivals.markets, adjusted)
        if arrivals.has_new_rows:
            record.live, record.method = True, METHOD
            record.live_after = self.before.live_after or show_date(published.last_date)

        settled = published.settled
        if self.change:
            settled = self.change.take_over(walks, arrivals)
            self.desk.closed_at = self.change.exits
        self.published = with_traded(published, walks)
        return continued(self.published, walks, qualities_of(arrivals.prices, walks), settled)

    def _issue(self, outcome: Outcome, splits: Mapping[str, float]) -> list[Suspect]:
        """Enter the orders in the record, and give those that are outsized."""
        held = self.holdings.units if self.holdings else None
        months = self.holdings.months if self.holdings else None
        last_dates, frozen = self.published.last_dates, self.arrivals.frozen
        self.desk.issue(
            outcome.book, last_dates, held, self.capital, splits, self.guards.accepted, frozen, months
        )
        for market, multiple in splits.items():
            self.notes.append(f"'{market}' was split: each share that was held counts as {multiple:.6g}.")
        orders = [order for order in self.desk.issued if order.market in outcome.walks]
        capital = max(self._new_capital(), self.old_capital)
        return list(self.guards.on_orders(orders, usual_rows(self.published, outcome), capital))

    def _publish(self, outcome: Outcome, jobs: int | None) -> Update:
        """Save the outcome with its orders and the real fills, and give the reply."""
        latest = self.desk.latest
        new_orders = self.desk.table(self.published.last_rows["date"].dtype)
        real = None
        if self.gives_orders:
            enter_account(self.published, latest, outcome.book)
            real = self.fills.account(outcome.book, new_orders)
        outcome = with_orders(outcome, latest, real)
        self._save(Result(self.config, self.arrivals.prices, outcome), new_orders, jobs)
        done = self._done(latest)
        change = self.record.changes[-1] if self.change else None
        notes = [*(self.change.notes if self.change else ()), *done.notes, *self.fills.notes]
        suspects = [*done.suspects, *self.desk.unfilled]
        return replace(done, suspects=suspects, notes=notes, change=change, real=real)

    def _left_by_run(self) -> list[Suspect]:
        """Suspect bars that the last orders rest on. Only `run` publishes a row on one unasked."""
        if self.arrivals.has_new_rows or self.before.live or self.before.previous:
            return []
        markets = self.arrivals.markets
        saved = (replace(markets[name].reading, bars=bars) for name, bars in self.published.bars.items())
        return [one for one in suspect_last_bars(saved) if not self.accepted.covers(one.market, one.date)]

    def _save(self, result: Result, orders: pd.DataFrame, jobs: int | None) -> None:
        """Commit the new rows and orders together, with the orders as yet undelivered."""
        record, published = self.record, self.published
        record.followed = self.before.has_account or self.gives_orders
        record.needs_holdings = record.needs_holdings and self.holdings is None
        has_news = self.arrivals.has_new_rows or not orders.empty or self.fills.has_news
        is_undoable = has_news or self.change is not None or record.capital != self.before.capital
        if is_undoable:
            record.previous = self.before.model_copy(update={"previous": None})
        if "orders" not in record.parts:  # Format 1 kept no orders.
            earlier = backtest_orders(result)
            orders = pd.concat([earlier[~published.is_later(earlier)], orders])
        with Drafts(self.folder) as drafts:
            if self.change:
                self.change.draft(drafts)
            if result.outcome.real:
                draft_whole(drafts, record, "fills", self.fills.table)
            with Drafting(drafts, result, published, jobs) as drafting:
                drafting.finish(result, orders)
            await_delivery(drafts, self.desk.undelivered)
            if is_undoable:
                keep_previous(drafts)
            drafts.commit(record)
        for table in record.too_large[len(self.before.too_large) :]:
            self.notes.append(export_advice(self.folder.origin, table))

    def _unchanged(self, orders: list[Order], suspects: Sequence[Suspect] = ()) -> Update:
        """No row is added, but files that went missing are written again."""
        if self.change:
            self.notes.append("The study is not changed yet. Give --change again.")
        if self.fills.has_news:
            self.notes.append("The new fills are not kept yet. Give them again.")
        with Drafts(self.folder) as drafts:
            draft_exports(drafts, self.before)
            if drafts.written or drafts.removed or self.before != self.folder.manifest.publication:
                drafts.commit(self.before)
        return self._done(orders, suspects)

    def _done(self, orders: list[Order], suspects: Sequence[Suspect] = ()) -> Update:
        saved = Published.of(self.folder)
        signals = saved.signals_beyond(self.before)
        unrolled = overdue_rolls([Order(**order) for order in saved.record.orders], self.arrivals.newest_bar)
        on_holdings = self.holdings.notes if self.holdings else []
        return Update(
            saved.signals_on_demand(),
            added=signals[self.published.is_later(signals)].reset_index(drop=True),
            orders=orders if self.gives_orders else [],
            held_back=self.arrivals.held_back | {one.market: one.date for one in suspects},
            suspects=[*self.arrivals.suspects, *suspects, *self.unvalued, *unrolled],
            revisions=self.arrivals.revisions,
            notes=[*self.notes, *on_holdings, *self.arrivals.notes],
        )


def _corrected_last_bars(arrivals: Arrivals, published: Published) -> Iterator[str]:
    for name, market in arrivals.markets.items():
        if published.last_date in market.corrected:
            yield (
                f"The last orders rest on a bar of '{name}' that has been corrected since. To decide them "
                "again, use --undo and then update."
            )


def _unrepeated(walks: Mapping[str, Walk], published: Published) -> Iterator[str]:
    """The last published score came from these very prices, so it tests code that we cannot watch."""
    for name, date in published.last_dates.items():
        is_settled = published.settled and date <= published.settled.after  # An earlier study scored it.
        if (walk := walks.get(name)) is None or is_settled or name not in published.rows:
            continue
        row = int(walk.score.index.searchsorted(date))
        if row == len(walk.score) or walk.score.index[row] != date:
            continue
        now, then = walk.score.to_numpy()[row], published.rows[name]["score"].to_numpy()[-1]
        if abs(now - then) > 1e-6:
            yield (
                f"On the same prices, the score of '{name}' for {show_date(date)} is now {now:.4f}, not the "
                f"published {then:.4f}. A library, or something that your code reads, has changed. Published "
                "rows stand; `ensemble run` shows the study as it is now."
            )
