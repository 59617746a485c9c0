"""Handing over the last orders of a run, under the same guards as an update's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ensemble.core.window import show_date
from ensemble.live.account_check import replaced_orders, unvalued
from ensemble.live.arrivals import roll_notes, suspect_last_bars, unfinished_notes
from ensemble.live.guards import Guards
from ensemble.live.orders import OrderDesk
from ensemble.live.reply import RUN_AGAIN, SEALED, Update
from ensemble.live.suspects import Accepted
from ensemble.report.rolls import on_back_adjusted
from ensemble.store.folder import Drafts
from ensemble.store.opening import writing
from ensemble.store.published import Published, await_delivery, mark_delivered
from ensemble.study.result import Result
from ensemble.study.saving import decided_on


@contextmanager
def delivering(result: Result, path: Path) -> Iterator[Update]:
    """A saved run's last rows and orders, handed over as an update's are."""
    with writing(path) as folder:
        published = Published.of(folder)
        record = published.record
        notes = [f"The orders were decided without the newest bar of '{name}'." for name in record.awaited]
        notes += [*unfinished_notes(result.prices.readings.values()), *result.prices.latest_rates]
        notes += roll_notes(result.prices.readings.values(), after=published.last_date)
        notes += filter(None, [on_back_adjusted(result.outcome)])
        done = Update(
            published.signals_on_demand(), published.latest_signals(), [], notes=[*result.notes, *notes]
        )
        if result.config.sections.walk_forward.holdout and not result.outcome.revealed:
            yield replace(done, notes=[*done.notes, SEALED])
            return
        date = show_date(published.last_date)
        if suspects := unvalued(result.config, date) or replaced_orders(record, date):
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
        guards = Guards(result.config, decided_on(result.prices), date, Accepted())
        capital = record.capital or result.config.sections.execution.capital
        if suspects := list(guards.on_orders(result.orders, published.rows, capital)):
            yield replace(done, suspects=suspects)
            return
        yield replace(done, orders=OrderDesk(record, fresh).latest)
        mark_delivered(folder)
