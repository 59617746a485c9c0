"""What the real fills show: the account's profit beside the study's, slippage, and what went astray."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble.core.text import counted, listed
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.trading.account import Book
from ensemble.trading.lots import LOT_DECIMALS


@dataclass(frozen=True)
class Slippage:
    """One market's fills against the study's own fill prices. Money is in the account's currency."""

    market: str
    fills: int
    slippage_bps: float
    """Weighted by value, and positive when worse."""
    paid: float
    """Slippage and commission."""
    assumed: float
    """What the study's costs charge for the same trades."""


@dataclass(frozen=True)
class Stray:
    """An order that did not fill, or a fill that nobody ordered. Sales are negative."""

    date: str
    market: str
    contract: str | None
    ordered: float
    filled: float
    id: str


@dataclass(frozen=True)
class RealAccount:
    """From the close before the first fill to the last close. Neither profit counts interest."""

    first: str
    until: str
    """The last bar up to which fills were given."""
    fills: int
    profit: float
    """Of the real holdings and fills, after commission."""
    study_profit: float
    """Of the study's account after costs, on the capital that the orders were sized on."""
    slippage: list[Slippage]
    unfilled: list[Stray]
    unordered: list[Stray]
    sentence: str

    def news(self, since: str) -> Iterator[str]:
        """Its sentence, and one for each kind of stray that is new since fills were last given."""
        yield self.sentence
        if late := [one.market for one in self.unfilled if one.date >= since]:
            orders = counted(len(late), "order")
            yield f"The fills lack all or part of {orders}, for {listed(sorted(set(late)))}."
        if extra := [one.market for one in self.unordered if one.date[: len(since)] > since]:
            yield f"No order called for {counted(len(extra), 'fill')}, in {listed(sorted(set(extra)))}."


def real_account(
    table: pd.DataFrame,
    orders: pd.DataFrame,
    book: Book,
    until: pd.Timestamp,
    scales: Sequence[tuple[str, float]],
) -> RealAccount:
    """From the `table` of matched and valued fills, and the `orders` that the account was given.

    `scales` has, from each date on, the money that orders were sized on as a multiple of the study's.
    """
    fills = table[~table["is_opening"]]
    first = table["date"].min()
    profit = float(table["profit"].sum())
    study_profit = _study_profit(book, first, scales)
    slippage = list(_slippage(fills))

    sentence = f"Since {show_date(first)} the real account has made {profit:z,.0f}"
    sentence += f", and the study {study_profit:z,.0f}."
    if slippage:
        paid = sum(one.paid for one in slippage)
        assumed = sum(one.assumed for one in slippage)
        sentence += f" Slippage and commission took {paid:z,.0f}, where it assumes {assumed:,.0f}."
    if until < naive_times(book.dates[-1:])[0]:
        sentence += f" Fills are known only up to {show_date(until)}."
    return RealAccount(
        first=show_date(first),
        until=show_date(until),
        fills=len(fills),
        profit=profit,
        study_profit=study_profit,
        slippage=slippage,
        unfilled=list(_unfilled(fills, orders[orders["date"].between(first, until, inclusive="left")], book)),
        unordered=list(_unordered(fills)),
        sentence=sentence,
    )


def _study_profit(book: Book, first: pd.Timestamp, scales: Sequence[tuple[str, float]]) -> float:
    dates = naive_times(book.dates)
    starts = np.array([pd.Timestamp(date).tz_localize(None) for date, _ in scales], "M8[us]")
    scale = np.array([1.0, *(multiple for _, multiple in scales)])[starts.searchsorted(dates)]
    profit = (book.marks.totals["gross"] - book.marks.totals["costs"]) * scale
    return float(profit[dates > first].sum())


def _slippage(fills: pd.DataFrame) -> Iterator[Slippage]:
    priced = fills[np.isfinite(fills["slippage_bps"] * fills["value_per_point"])]
    money_per_point = priced["quantity"] * priced["value_per_point"]
    figures = {
        "fills": 1,
        "value": (money_per_point * priced["study_price"]).abs(),
        "slipped": money_per_point * (priced["price"] - priced["study_price"]),
        "commission": priced["commission"],
        "assumed": priced["assumed_cost"],
    }
    for market, own in pd.DataFrame(figures).groupby(priced["market"]).sum().to_dict("index").items():
        paid = own["slipped"] + own["commission"]
        yield Slippage(str(market), own["fills"], 1e4 * own["slipped"] / own["value"], paid, own["assumed"])


def _unfilled(fills: pd.DataFrame, orders: pd.DataFrame, book: Book) -> Iterator[Stray]:
    """One bar's orders in a market count as one, from the first one's start to the last one's holding."""
    last_bars = {name: naive_times(own.forecast.dates[-1:])[0] for name, own in book.ledgers.items()}
    has_had_a_bar = ~(orders["date"] >= pd.Series(last_bars).reindex(orders["market"]).to_numpy())
    orders = orders[has_had_a_bar & (orders["source"] == "live")]
    filled = (fills["quantity"] - fills["unordered"]).groupby(fills["order"]).sum()
    decisions = orders.assign(filled=filled.reindex(orders["id"], fill_value=0.0).to_numpy()).groupby(
        ["date", "market", "contract"]
    )
    summed = decisions.agg({"start": "first", "holding": "last", "filled": "sum", "id": "last"}).reset_index()
    summed["ordered"] = (summed["holding"] - summed["start"]).round(LOT_DECIMALS)
    is_short = ((summed["ordered"] - summed["filled"]) * np.sign(summed["ordered"])).round(LOT_DECIMALS) > 0
    for one in summed[is_short].to_dict("records"):
        contract = one["contract"] or None
        yield Stray(show_date(one["date"]), one["market"], contract, one["ordered"], one["filled"], one["id"])


def _unordered(fills: pd.DataFrame) -> Iterator[Stray]:
    for one in fills[fills["unordered"] != 0].to_dict("records"):
        ordered, contract = one["quantity"] - one["unordered"], one["contract"] or None
        yield Stray(show_date(one["date"]), one["market"], contract, ordered, one["quantity"], one["id"])
