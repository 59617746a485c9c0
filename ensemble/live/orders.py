"""Orders against the real account: what it should hold, and which orders the user has yet to be given."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from ensemble.core.window import show_date
from ensemble.live.closing import Exit, closing_orders
from ensemble.live.continued import own_account
from ensemble.live.corporate_actions import whole_lots_of
from ensemble.live.suspects import Accepted, Suspect
from ensemble.store.folder import Publication
from ensemble.store.shown import ORDER_COLUMNS
from ensemble.trading.account import Book
from ensemble.trading.ledger import Ledger
from ensemble.trading.limits import has_market_limits
from ensemble.trading.next_orders import next_orders
from ensemble.trading.orders import Months, Order, by_market, plain_id


class OrderDesk:
    """A folder's latest orders, as an update replaces them in its `record`.

    An order is *undelivered* from the moment when it is saved until a command has handed it over, and
    *sent* after that. One that is replaced while undelivered, and was not traded, is *overtaken*.
    """

    def __init__(self, record: Publication, undelivered: set[str]) -> None:
        self.record = record
        self.undelivered = undelivered
        self.issued: list[Order] = []
        """The orders that this update made."""
        self.unfilled: list[Suspect] = []
        """Orders that were sent, and that the real holdings still call for."""
        self.notes: list[str] = []
        self.closed_at: dict[str, Exit] = {}
        """The markets that this update drops from the study."""

    @property
    def latest(self) -> list[Order]:
        """One for each market, and for each month that it leaves. Those that are undelivered are `new`."""
        orders = [Order(**order) for order in self.record.orders]  # Format 1 kept no ids.
        return [replace(order, new=True) if order.id in self.undelivered else order for order in orders]

    def issue(
        self,
        book: Book,
        last_dates: Mapping[str, pd.Timestamp],
        holdings: Mapping[str, float] | None,
        capital: float | None,
        splits: Mapping[str, float],
        accepted: Accepted,
        frozen: Collection[str],
        months: Mapping[str, Months] | None = None,
    ) -> None:
        """Order the difference between what the book's last row holds and what the account holds.

        The account holds the real `holdings`, or else what the last orders left, times any `splits`.
        `last_dates` are those of the rows published before, and `capital` is a new sum to size on. An order
        that was sent before is not new, unless `accepted` says that it is dead. A `frozen` market keeps what
        it holds. `months` are the same `holdings` by delivery month.
        """
        latest = self.latest
        last_orders = {order.name: order for order in latest}
        of_market = by_market(latest)
        if capital == self.record.capital:  # Or a daily script would undo each day's loss.
            capital = None

        expected = {}
        for market, ledger in book.ledgers.items():
            left = sum(order.holding for order in of_market.get(market, ()))
            expected[market] = whole_lots_of(left * splits.get(market, 1.0), ledger.forecast.lot)
        held = holdings or expected

        unchanged = {market: held[market] for market in book.ledgers if market in frozen}
        for market, ledger in book.ledgers.items():
            if market in frozen or capital:
                continue
            if has_market_limits([ledger.forecast]):
                is_done = _has_had_its_piece(ledger, of_market.get(market, []), held)
            else:
                is_done = market in last_dates and _has_stood(ledger, last_dates[market])
            if is_done:
                unchanged[market] = expected[market]

        state = own_account(self.record, book, expected, capital)
        sent = set(self.record.sent) - self.undelivered
        sent_ids = {plain_id(one): one for one in sent}
        is_same_account = holdings is None and not capital
        changed = {*splits, *self.closed_at}
        orders = []
        held_months = self._held_months(of_market, months)
        closing = closing_orders(latest, book, holdings or {}, self.closed_at, held_months)
        made = [*next_orders(book, held, state, unchanged, held_months), *closing]
        for market, own in by_market(made).items():
            earlier = of_market.get(market)
            if earlier and is_same_account and own[-1].date == earlier[-1].date and market not in changed:
                orders += earlier
                continue
            for order in own:
                if market in frozen:
                    order = replace(order, sentence=f"No order for {order.name}: its bar is held back.")
                if sent_as := sent_ids.get(order.id):
                    resend = accepted.covers("unfilled", order.date)
                    orders.append(self._sent_before(replace(order, id=sent_as), resend))
                else:
                    orders.append(self._new(order, last_orders.get(order.name), sent))

        self.record.capital = capital or self.record.capital
        self.record.own_account = state.plain() if self.record.capital else None
        self._enter(orders, last_orders, sent)

    def table(self, dates: Any) -> pd.DataFrame:
        """The issued orders as rows of orders.csv, with dates of this type."""
        rows = [order.plain() | {"source": "live"} for order in self.issued if order.quantity]
        table = pd.DataFrame(rows, columns=ORDER_COLUMNS)
        stamps = pd.to_datetime(table["date"], format="ISO8601", utc=isinstance(dates, pd.DatetimeTZDtype))
        numbers = dict.fromkeys(("quantity", "reference_price", "holding"), float)
        return table.assign(date=stamps).astype({"date": dates, **numbers})

    def _held_months(
        self, last_orders: Mapping[str, list[Order]], stated: Mapping[str, Months] | None
    ) -> dict[str, Months]:
        """The futures' contracts by month: as `stated`, or else as the last orders left them."""
        held: dict[str, Months] = {}
        for market, orders in last_orders.items():
            if orders[-1].contract:
                held[market] = {order.contract: order.holding for order in orders if stated is None}
        for market, months in (stated or {}).items():
            last_month = last_orders[market][-1].contract if market in last_orders else None
            own: dict[str | None, float] = defaultdict(float)
            for month, units in months.items():
                own[month or last_month] += units
            held[market] = own
            if last_month and months.get(None):
                self.notes.append(
                    f"The holdings give '{market}' no month, so it is taken to be {last_month}."
                )
        return held

    def _sent_before(self, order: Order, resend: bool) -> Order:
        """The very order that was sent. It may still be open, so only the user can have it sent again."""
        if order.quantity and not resend:
            sentence = (
                f"The order {order.id}, to {order.action} {order.quantity:,} of '{order.name}', was given "
                "before, and the holdings show no fill. If it is still open, wait. If it is dead, "
                f"--accept unfilled:{order.date[:10]} gives it again."
            )
            self.unfilled.append(Suspect("unfilled", order.market, order.date, sentence))
        return replace(order, new=resend and bool(order.quantity))

    def _new(self, order: Order, last: Order | None, sent: set[str]) -> Order:
        if order.id not in self.undelivered:
            self.issued.append(order)
        if last and last.id in sent and last.quantity and order.start == last.start:
            self.notes.append(
                f"The holding of '{order.name}' does not show the order {last.id}. If that is still open, "
                "cancel it: the new order takes its place."
            )
        return replace(order, new=True)

    def _enter(self, orders: list[Order], last_orders: Mapping[str, Order], sent: set[str]) -> None:
        """Put these orders on record in place of the last ones."""
        overtaken = set(self.record.overtaken)
        for order in orders:
            last = last_orders.get(order.name)
            if last and last.new and last.quantity and order.start == last.start:
                overtaken.add(last.id)
        names = {order.name for order in orders}
        for last in last_orders.values():  # The month that it would have bought has been passed over.
            if last.new and last.quantity and last.contract and not last.start and last.name not in names:
                overtaken.add(last.id)
        ids = {order.id for order in orders}
        oldest_day = min(ids)[:8]  # An id starts with its day, and no older one can come again.
        self.undelivered = {order.id for order in orders if order.new}
        self.record.orders = [order.plain() for order in orders]
        legs = {leg.id for order in orders if order.new for leg in order.legs}
        self.record.sent = sorted({one for one in sent if one >= oldest_day} | self.undelivered | legs)
        self.record.overtaken = sorted(overtaken - ids)


def _has_had_its_piece(ledger: Ledger, orders: list[Order], held: Mapping[str, float]) -> bool:
    """Whether this bar's order was as large as the limits allow, so that its fill must bring no second."""
    if not orders or orders[-1].limit not in ("max_order", "max_volume"):
        return False
    start, end = sum(order.start for order in orders), sum(order.holding for order in orders)
    is_under_way = min(start, end) <= held[orders[-1].market] <= max(start, end)
    return is_under_way and orders[-1].date == show_date(ledger.forecast.dates[-1])


def _has_stood(ledger: Ledger, since: pd.Timestamp) -> bool:
    """Whether a holding in adjusted shares is as on that date. A dividend then changes no real count."""
    holdings = ledger.holdings[ledger.forecast.dates.searchsorted(since) :]
    return ledger.forecast.real_units != 1 and len(set(holdings.tolist())) == 1
