"""The folder's real fills: each kept once, matched to its order, and valued at today's prices.

A fill's `profit` is what it has made from its own price to the last close, so the account's is their sum.
What was held before the first fill is kept among them, as *opening* rows at that close.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.evidence.real_account import RealAccount, real_account
from ensemble.live.corporate_actions import quoted_closes
from ensemble.live.fill_files import COLUMNS, GivenFills, read_fills
from ensemble.live.symbols import Symbols
from ensemble.live.waiting import stamp
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.trading.account import Book
from ensemble.trading.costs import BASIS_POINT
from ensemble.trading.forecast import Forecast
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.orders import Order
from ensemble.trading.state import State

SAME_SCALE = 0.01
"""Whole lots let the two accounts drift apart a little, which is not worth an entry a day."""
MATCHED = {"order": "", "decided": pd.NaT, "unordered": 0.0, "is_opening": False}
"""The order's id and date, and the part of the quantity that no order called for."""
VALUED = ("study_price", "slippage_bps", "assumed_cost", "close", "value_per_point", "mark", "profit")
"""`close` is that of the fill's own bar, and `mark` the last one, both as quoted. Once known, all but the
last two stand, since later dividends and rolls move the prices that they came from."""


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
            symbols = Symbols(config, _dropped_tickers(published))
            fills, self.notes = read_fills(given, symbols, in_utc=published.last_date.tz is not None)
            self._add(fills)

    def account(self, book: Book, issued: pd.DataFrame) -> RealAccount | None:
        """Match the new fills, and value them all. `issued` are this update's rows of orders.csv."""
        if self.table.empty and self._new.empty:
            return None
        record, known_until = self.published.record, self.published.record.fills_until
        orders = self._orders(issued)
        if len(self._new):
            new = self._matched(orders, fills_at_once=book.quotes.rules.fills_at_once)
            self.table = pd.concat([self.table, new], ignore_index=True)
            self._open(orders, book)
        self.table = self.table.sort_values("date", kind="stable", ignore_index=True)
        for market, rows in self.table.groupby("market").indices.items():
            fills = self.table.iloc[rows]
            if market in book.ledgers:
                values = _valued(fills, book.ledgers[str(market)].forecast)
            else:
                values = _valued_after_its_exit(fills, orders)
            self.table.iloc[rows, self.table.columns.get_indexer(pd.Index(VALUED))] = values[
                list(VALUED)
            ].to_numpy()

        if self.is_given:
            record.fills_until = show_date(book.dates[-1])
        assert record.fills_until
        account = real_account(self.table, orders, book, stamp(record.fills_until), record.scales)
        if self.is_given:
            self.notes += account.news(since=known_until or "")
        return account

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
        for place, row in _repeats(given, self.table[~self.table["is_opening"]]):
            is_new[place] = False
            commission = given["commission"].iloc[place]  # Brokers book it a day late.
            if not np.isnan(commission) and commission != self.table.at[row, "commission"]:
                self.table.at[row, "commission"] = commission
                self.has_news = True
        self._new = _unmatched(given[is_new].sort_values("date", kind="stable", ignore_index=True))
        self.has_news |= bool(is_new.any())

    def _orders(self, issued: pd.DataFrame) -> pd.DataFrame:
        """Those that the account was given, oldest first, with a signed `quantity` and the `start`."""
        record, table = self.published.record, self.published.table("orders")
        assert record.opened_on
        since = pd.Timestamp(record.opened_on, tz=self.published.last_date.tz)
        orders = pd.concat(
            [table.frame(date=(since, self.published.last_date)), issued] if table else [issued]
        )
        orders = orders[~orders["id"].isin(record.overtaken)].drop_duplicates("id", keep="last")
        is_live = orders["source"] == "live"
        is_restated = is_live.groupby([orders["market"].to_numpy(), orders["date"].to_numpy()]).transform(
            "any"
        )
        orders = orders[is_live | ~is_restated].reindex(
            columns=[*dict.fromkeys([*orders.columns, "contract"])]
        )
        quantity = orders["quantity"] * np.where(orders["action"] == "sell", -1, 1)
        orders = orders.assign(
            date=naive_times(pd.DatetimeIndex(orders["date"])),
            contract=orders["contract"].astype("str").fillna(""),
            quantity=quantity,
            start=orders["holding"] - quantity,
        )
        return orders.sort_values("date", kind="stable", ignore_index=True)

    def _matched(self, orders: pd.DataFrame, fills_at_once: bool) -> pd.DataFrame:
        """The new fills, each with the latest order before it that still called for a trade on its side."""
        filled = (self.table["quantity"] - self.table["unordered"]).groupby(self.table["order"]).sum()
        open_units = dict(
            zip(
                orders["id"],
                orders["quantity"] - filled.reindex(orders["id"], fill_value=0.0).to_numpy(),
                strict=True,
            )
        )
        by_market = dict(list(orders.groupby("market")))
        new = self._new.copy()
        matches = []
        for market, fills in new.groupby("market"):
            own = by_market.get(market, orders[:0])
            listing = list(own[["id", "date", "contract"]].itertuples(index=False))
            candidates = _candidates(own, fills, fills_at_once)
            for row, fill, places in zip(fills.index, fills.to_dict("records"), candidates, strict=True):
                matches.append((row, *_match(fill, [listing[place] for place in places], open_units)))
        matched = pd.DataFrame(matches, columns=["row", "order", "decided", "unordered"]).set_index("row")
        return new.assign(**matched.astype({"order": "str", "decided": "M8[us]", "unordered": float}))

    def _open(self, orders: pd.DataFrame, book: Book) -> None:
        """Enter what was held at the close before the first fill, unless that has been done."""
        fills, opening = self.table[~self.table["is_opening"]], self.table[self.table["is_opening"]]
        dates = pd.DatetimeIndex(naive_times(book.dates))
        day_before = dates[max(int(_rows_of(fills["date"].min(), dates)[0]) - 1, 0)]
        # A fill may answer an order of its own day, or one that has waited for longer.
        first = fills["decided"].min()
        if pd.isna(fills.at[fills["date"].idxmin(), "decided"]):
            first = fills["decided"].fillna(day_before).min()
        if len(opening) and opening["date"].iloc[0] == first:
            return

        held = dict(self.published.record.opened)
        earlier = orders[(orders["date"] < first) & (orders["source"] == "live")]
        held |= earlier.groupby("market")["holding"].last().to_dict()
        that_day = orders[orders["date"] == first].drop_duplicates(["market", "contract"])
        held |= that_day.groupby("market")["start"].sum().to_dict()
        rows = pd.DataFrame({"date": first, "market": list(held), "quantity": list(held.values())})
        opening = _unmatched(rows.reindex(columns=COLUMNS)).assign(is_opening=True)
        self.table = pd.concat([opening, fills], ignore_index=True)


def enter_account(published: Published, orders: Sequence[Order], book: Book) -> None:
    """Enter in the record what fills will be measured from: the first holdings, and the money at work."""
    record = published.record
    if record.opened_on is None:
        record.opened_on = record.live_after or show_date(published.last_date)
        starts = pd.Series([order.start for order in orders], [order.market for order in orders], float)
        record.opened = {str(name): units for name, units in starts.groupby(level=0).sum().items() if units}

    scale = 1.0
    if record.own_account and book.state.equity:
        scale = State.from_plain(record.own_account).equity / book.state.equity
    last = record.scales[-1][1] if record.scales else 1.0
    if abs(scale - last) > SAME_SCALE * last:
        record.scales = [*record.scales, (show_date(book.dates[-1]), scale)]


def _dropped_tickers(published: Published) -> dict[str, str | None]:
    """Of markets that are being dropped, or have been. Their last fills come after that."""
    tickers = {order["market"]: order.get("ticker") for order in published.record.orders}
    if table := published.table("orders"):
        for name in published.record.dropped:
            tickers[name] = next(iter(table.frame(["ticker"], market=name)["ticker"][-1:]), None)
    return tickers


def _unmatched(fills: pd.DataFrame) -> pd.DataFrame:
    """With all of the table's columns, and their types."""
    texts = ["market", "contract", "id", "order"]
    table = fills.assign(**MATCHED, **dict.fromkeys(VALUED, np.nan))
    types: dict[str, Any] = dict.fromkeys(("quantity", "price", "commission"), float)
    types |= dict.fromkeys(("date", "decided"), "M8[us]") | dict.fromkeys(texts, "str") | {"is_opening": bool}
    return table.astype(types).fillna(dict.fromkeys(texts, ""))


def _repeats(given: pd.DataFrame, saved: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """The place of each given fill that is saved already, with the saved one's row.

    Two are the same if their day, market, quantity and price are, and nothing else that both state differs.
    A saved fill stands for one given fill only, so two equal rows of one file are two fills.
    """
    unclaimed = defaultdict(list)
    saved = saved[saved["date"] >= given["date"].min().normalize()] if len(given) else saved[:0]
    for row, (key, details) in zip(saved.index, _keys(saved), strict=True):
        unclaimed[key].append((row, details))
    waiting = list(enumerate(_keys(given)))
    for is_exact in (True, False):
        left = []
        for place, (key, details) in waiting:
            for entry in unclaimed[key]:
                pairs = zip(details, entry[1], strict=True)
                if details == entry[1] or (not is_exact and all(a == b or not (a and b) for a, b in pairs)):
                    unclaimed[key].remove(entry)
                    yield place, entry[0]
                    break
            else:
                left.append((place, (key, details)))
        waiting = left


def _keys(fills: pd.DataFrame) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """What every file says of a fill, and what only some do: its time of day, month and id."""
    times = fills["date"].to_numpy("M8[s]")
    days = times.astype("M8[D]")
    keys = zip(
        days.tolist(),
        fills["market"].tolist(),
        fills["quantity"].tolist(),
        fills["price"].tolist(),
        strict=True,
    )
    details = zip((times - days).tolist(), fills["contract"].tolist(), fills["id"].tolist(), strict=True)
    return zip(keys, details, strict=True)


def _candidates(orders: pd.DataFrame, fills: pd.DataFrame, fills_at_once: bool) -> Iterator[list[int]]:
    """For each of one market's fills, the places of the orders that it may answer, the likeliest first.

    They are any that has its id, those of the last bar before it, and those of its own day, as in an evening
    session or at the same close.
    """
    dates = pd.DatetimeIndex(orders["date"])
    times = pd.DatetimeIndex(fills["date"])
    times = times.normalize() if dates.is_normalized else times
    by_id = {order_id: [place] for place, order_id in enumerate(orders["id"])}
    firsts = dates.searchsorted(dates)
    for fill_id, start, stop in zip(
        fills["id"], dates.searchsorted(times), dates.searchsorted(times, "right"), strict=True
    ):
        before = list(range(firsts[start - 1], start)) if start else []
        same_day = list(range(start, stop))
        yield [*by_id.get(fill_id, ()), *(same_day + before if fills_at_once else before + same_day)]


def _match(fill: dict[Any, Any], orders: list[Any], open_units: dict[str, float]) -> tuple[str, Any, float]:
    """The id and date of the fill's order, and what is left over. It takes its part of `open_units`."""
    for order in orders:
        is_other_month = fill["contract"] and order.contract and fill["contract"] != order.contract
        if is_other_month or open_units[order.id] * fill["quantity"] <= 0:
            continue
        # An order for the rest of a partial fill asks for the same units again.
        alike = {one.id for one in orders if (one.date, one.contract) == (order.date, order.contract)}
        room = sum(abs(open_units[one]) for one in alike if open_units[one] * fill["quantity"] > 0)
        taken = np.sign(fill["quantity"]) * min(abs(fill["quantity"]), room)
        open_units[order.id] = round(open_units[order.id] - taken, LOT_DECIMALS)
        return order.id, order.date, round(fill["quantity"] - taken, LOT_DECIMALS)
    return "", pd.NaT, fill["quantity"]


def _rows_of(times: Any, dates: pd.DatetimeIndex) -> Ints:
    """The bar of each time: that of its day, or else the next. It is past the last while that is to come."""
    times = pd.DatetimeIndex(np.atleast_1d(times))
    return np.asarray(dates.searchsorted(times.normalize() if dates.is_normalized else times))


def _valued(fills: pd.DataFrame, forecast: Forecast) -> pd.DataFrame:
    """One market's fills with their `VALUED` columns, as far as its bars have come."""
    dates = pd.DatetimeIndex(naive_times(forecast.dates))
    close, point = forecast.close, np.asarray(forecast.value_per_point)
    quoted = quoted_closes(forecast.market.bars).ffill().to_numpy()[forecast.rows]
    fill_price = forecast.fills.price[forecast.rows]
    quoted_fill = fill_price + (quoted - close) if forecast.in_points else fill_price * (quoted / close)

    def at(values: Floats, rows: Ints) -> Floats:
        return np.append(values, np.nan)[np.minimum(rows, len(values))]

    rows = _rows_of(fills["date"], dates)
    is_opening = fills["is_opening"].to_numpy()
    rows[is_opening] = np.maximum(dates.searchsorted(fills["date"][is_opening], "right") - 1, 0)
    decided = dates.searchsorted(fills["decided"].fillna(fills["date"]))
    study_rows = np.where(fills["decided"].isna(), rows, decided + forecast.fills.wait)
    quantity = fills["quantity"].to_numpy()
    today = {
        "study_price": at(quoted_fill, study_rows),
        "assumed_cost": np.abs(quantity)
        * at(forecast.trading_cost(fill_price) * _per_real_unit(forecast, quoted), study_rows),
        "close": at(quoted, rows),
        "value_per_point": at(point, rows),
    }
    fills = fills.fillna({name: pd.Series(values, fills.index) for name, values in today.items()})

    own_close = fills["close"].to_numpy()
    units = quantity if forecast.instrument.is_contract else quantity * own_close / at(close, rows)
    worth = (
        np.cumsum(np.diff(close, prepend=close[0]) * point)
        if forecast.instrument.is_future
        else close * point
    )
    since_its_close = units * (worth[-1] - at(worth, rows))
    return _with_profit(fills, since_its_close).assign(mark=quoted[-1])


def _per_real_unit(forecast: Forecast, quoted: Floats) -> Floats | float:
    return 1.0 if forecast.instrument.is_contract else quoted / forecast.close


def _valued_after_its_exit(fills: pd.DataFrame, orders: pd.DataFrame) -> pd.DataFrame:
    """A dropped market has no more bars. Its new fills are set against the last close that it had."""
    is_new = fills["profit"].isna()
    known = fills[~is_new]
    if known.empty or not is_new.any():
        return fills
    last = known.iloc[-1]
    new = fills[is_new].assign(close=last["mark"], mark=last["mark"], value_per_point=last["value_per_point"])
    new["study_price"] = orders.set_index("id")["reference_price"].reindex(new["order"]).to_numpy()
    return pd.concat([known, _with_profit(new, 0.0)]).loc[fills.index]


def _with_profit(fills: pd.DataFrame, since_its_close: Floats | float) -> pd.DataFrame:
    to_its_close = fills["quantity"] * (fills["close"] - fills["price"].fillna(fills["close"]))
    profit = to_its_close * fills["value_per_point"] + since_its_close - fills["commission"].fillna(0.0)
    worse_by = np.sign(fills["quantity"]) * (fills["price"] - fills["study_price"])
    return fills.assign(profit=profit, slippage_bps=worse_by / fills["study_price"].abs() / BASIS_POINT)
