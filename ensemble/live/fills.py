"""The folder's real fills: each kept once, matched to its order, and valued at today's prices.

What was held before the first fill is kept among them, as *opening* rows at that close.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.evidence.real_account import RealAccount, real_account
from ensemble.live.corporate_actions import quoted_closes
from ensemble.live.fill_files import COLUMNS, GivenFills, read_fills
from ensemble.live.fill_matching import matched, repeats
from ensemble.live.fill_values import VALUED, bars_of, valued
from ensemble.live.symbols import Symbols
from ensemble.live.waiting import stamp
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.trading.account import Book
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.orders import Order
from ensemble.trading.state import State

SAME_SCALE = 0.01
"""Whole lots let the two accounts drift apart a little, which is not worth an entry a day."""
OTHER_UNIT, FAR_MOVES = 7, 10
"""A fill's price is in another unit if it is so many times off the close, and so many usual moves away."""
RECENT_BARS = 60
MATCHED = {"order": "", "decided": pd.NaT, "unordered": 0.0, "is_opening": False}
"""The order's id and date, and the part of the quantity that no order called for."""


class Fills:
    """The saved fills and those that were `given`. `table` has them all, by date."""

    def __init__(self, published: Published, config: StudyConfig, given: GivenFills | None) -> None:
        self.published = published
        self.notes: list[str] = []
        saved = published.table("fills")
        self.table = saved.frame() if saved else _unmatched(pd.DataFrame(columns=COLUMNS))
        self.is_given = given is not None
        self.has_news = False
        """Whether the given ones add anything."""
        self._new = self.table[:0]
        if given is not None:
            fills, self.notes = read_fills(
                given, _symbols(config, published), in_utc=published.last_date.tz is not None
            )
            self._add(fills)

    def account(self, book: Book, issued: pd.DataFrame | None) -> RealAccount | None:
        """Match the new fills, and value them all. `issued` are this update's rows of orders.csv."""
        self._leave_out_other_units(book)
        if self.table.empty and self._new.empty:
            return None
        record, known_until = self.published.record, self.published.record.fills_until
        orders = self._orders(issued)
        if len(self._new):
            new = matched(self._new, self.table, orders, book.quotes.rules.fills_at_once)
            self.table = pd.concat([self.table, new], ignore_index=True)
            self._open(orders, book)
        self.table = valued(self.table.sort_values("date", kind="stable", ignore_index=True), book, orders)

        if self.is_given:
            record.fills_until = show_date(book.dates[-1])
        assert record.fills_until
        account = real_account(self.table, orders, book, stamp(record.fills_until), record.scales)
        if self.is_given:
            self.notes += account.news(since=known_until or "")
        return account

    def holding_after(self, order: Order) -> float:
        """What the fills say is held now: the start of the first order on its bar, and all that filled since.

        Where none were given their absence says nothing, so it is the order's own start.
        """
        if not self.is_given or self.published.record.opened_on is None:
            return order.start
        decided = stamp(order.date)
        orders, fills = (
            table[(table["market"] == order.market) & table["contract"].isin(["", order.contract])]
            for table in (self._orders(None), pd.concat([self.table, self._new]))
        )
        starts = orders["start"][orders["date"] == decided]
        start = starts.iloc[0] if len(starts) else order.start
        times = fills["date"].dt.normalize() if decided == decided.normalize() else fills["date"]
        return float(round(start + fills["quantity"][times > decided].sum(), LOT_DECIMALS))

    def _add(self, given: pd.DataFrame) -> None:
        record = self.published.record
        opened = stamp(record.opened_on or record.live_after or self.published.last_date).normalize()
        is_early = given["date"] < opened
        if is_early.any():
            early = counted(int(is_early.sum()), "fill")
            self.notes.append(
                f"Left out {early} from before the account's first order, of {show_date(opened)}."
            )
        given = given[~is_early]

        is_new = np.ones(len(given), bool)
        for place, row in repeats(given, self.table[~self.table["is_opening"]]):
            is_new[place] = False
            commission = given["commission"].iloc[place]  # Brokers book it a day late.
            if not np.isnan(commission) and commission != self.table.at[row, "commission"]:
                self.table.at[row, "commission"] = commission
                self.has_news = True
        self._new = _unmatched(given[is_new].sort_values("date", kind="stable", ignore_index=True))
        self.has_news |= bool(is_new.any())

    def _leave_out_other_units(self, book: Book) -> None:
        """A price in dollars where the files have cents would spoil the record for good."""
        for name, own in self._new.groupby("market"):
            market = str(name)
            if market not in book.ledgers:
                continue
            bars = book.ledgers[market].forecast.market.bars
            closes = pd.Series(quoted_closes(bars), bars.index)
            rows = bars_of(own["date"].to_numpy(), pd.DatetimeIndex(naive_times(closes.index)))
            close, price = closes.to_numpy()[np.minimum(rows, len(closes) - 1)], own["price"].to_numpy()
            is_far = np.abs(price - close) > FAR_MOVES * closes.tail(RECENT_BARS).diff().abs().median()
            is_far &= (close > 0) & ((price > OTHER_UNIT * close) | (OTHER_UNIT * price < close))
            if is_far.any():
                self._new = self._new.drop(own.index[is_far])
                self.notes.append(
                    f"Left out {counted(int(is_far.sum()), 'fill')} of '{market}': a price of "
                    f"{price[is_far][0]:,.7g} is not in the unit of its close of {close[is_far][0]:,.7g}. "
                    "Convert it, and give it again."
                )

    def _orders(self, issued: pd.DataFrame | None) -> pd.DataFrame:
        """Those that the account was given, oldest first, with a signed `quantity` and the `start`."""
        record, table = self.published.record, self.published.table("orders")
        assert record.opened_on
        since = pd.Timestamp(record.opened_on, tz=self.published.last_date.tz)
        earlier = table.frame(date=(since, self.published.last_date)) if table else None
        orders = pd.concat([earlier, issued], ignore_index=True)
        orders = orders[~orders["id"].isin(record.overtaken)].drop_duplicates("id", keep="last")
        is_live = orders["source"] == "live"
        is_restated = is_live.groupby([orders["market"], orders["date"]]).transform("any")
        orders = orders[is_live | ~is_restated]  # A run's last orders count unless an update replaced them.
        quantity = orders["quantity"] * np.where(orders["action"] == "sell", -1, 1)
        orders = orders.assign(
            date=naive_times(pd.DatetimeIndex(orders["date"])),
            contract=orders["contract"].astype("str").fillna(""),
            quantity=quantity,
            start=orders["holding"] - quantity,
        )
        return orders.sort_values("date", kind="stable", ignore_index=True)

    def _open(self, orders: pd.DataFrame, book: Book) -> None:
        """Enter what was held at the close before the first fill, unless that has been done."""
        fills, opening = self.table[~self.table["is_opening"]], self.table[self.table["is_opening"]]
        dates = pd.DatetimeIndex(naive_times(book.dates))
        day_before = dates[max(int(bars_of(fills["date"].to_numpy(), dates).min()) - 1, 0)]
        # A fill may answer an order of its own day, or one that has waited for longer.
        first = fills["decided"].min()
        if pd.isna(fills.at[fills["date"].idxmin(), "decided"]):
            first = fills["decided"].fillna(day_before).min()
        if len(opening) and opening["date"].iloc[0] == first:
            return

        record = self.published.record
        held = dict(record.opened)
        earlier = orders[(orders["date"] < first) & (orders["source"] == "live")]
        held |= earlier.groupby("market")["holding"].last().to_dict()
        that_day = orders[orders["date"] == first].drop_duplicates(["market", "contract"])
        if first >= stamp(record.first_updated or first):  # The run's orders may have started from others.
            that_day = that_day[that_day["source"] == "live"]
        held |= that_day.groupby("market")["start"].sum().to_dict()
        rows = pd.DataFrame({"date": first, "market": list(held), "quantity": list(held.values())})
        opening = _unmatched(rows.reindex(columns=COLUMNS)).assign(is_opening=True)
        self.table = pd.concat([opening, fills], ignore_index=True)


def enter_account(published: Published, orders: Sequence[Order], book: Book) -> None:
    """Enter in the record what fills will be measured from: the first holdings, and the money at work."""
    record = published.record
    if record.opened_on is None:
        record.opened_on = record.live_after or show_date(published.last_date)
        record.first_updated = show_date(book.dates[-1])
        starts = pd.Series([order.start for order in orders], [order.market for order in orders], float)
        record.opened = {str(name): units for name, units in starts.groupby(level=0).sum().items() if units}

    scale = 1.0
    if record.own_account and book.state.equity:
        scale = State.from_plain(record.own_account).equity / book.state.equity
    last = record.scales[-1][1] if record.scales else 1.0
    if abs(scale - last) > SAME_SCALE * last:
        record.scales = [*record.scales, (show_date(book.dates[-1]), scale)]


def _symbols(config: StudyConfig, published: Published) -> Symbols:
    """With the markets that are being dropped, or have been. Their last fills come after that."""
    last_orders = list(published.record.orders)
    if table := published.table("orders"):
        for name in published.record.dropped:
            last_orders += table.read(market=name)[-1:].to_pylist()
    tickers = {order["market"]: order.get("ticker") for order in last_orders}
    return Symbols(config, tickers, [order["market"] for order in last_orders if order.get("contract")])


def _unmatched(fills: pd.DataFrame) -> pd.DataFrame:
    """With all of the table's columns, and their types."""
    texts = ["market", "contract", "id", "order"]
    blanks: dict[str, Any] = {**MATCHED, **dict.fromkeys(VALUED, np.nan)}
    table = fills.assign(**blanks)
    types: dict[str, Any] = dict.fromkeys(("quantity", "price", "commission"), float)
    types |= dict.fromkeys(("date", "decided"), "M8[us]") | dict.fromkeys(texts, "str") | {"is_opening": bool}
    return table.astype(types).fillna(dict.fromkeys(texts, ""))
