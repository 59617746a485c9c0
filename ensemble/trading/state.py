"""The account's state between two dates: how it opens, goes on through new dates, and is saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, Records
from ensemble.trading.layouts import Entry, Money, Rules, Stake, blank
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.quotes import Quotes
from ensemble.trading.record_table import few_at_a_time
from ensemble.trading.sizing import Targets
from ensemble.trading.step import (
    NO_LIMIT,
    ORDER,
    REDUCE_ONLY,
    UNLIMITED,
    VOLUME,
    hold_back_purchases,
    order_lots,
    simulate,
    whole_count,
    within_limits,
)
from ensemble.trading.target_side import Trail


@dataclass(frozen=True, eq=False)
class State:
    """All that the step needs of the past. Each method leaves it as it is, and gives a new one."""

    names: Sequence[str]
    money: Records
    """One record of `Money`."""
    stakes: Records
    """A `Stake` for each of the `names`."""
    ruin: pd.Timestamp | None = None
    """The close at which the money ran out."""

    @classmethod
    def opening(cls, names: Sequence[str], capital: float) -> Self:
        """With all of the capital in cash."""
        stakes = blank(Stake, len(names))
        stakes["stop"] = np.nan
        return cls(tuple(names), only_cash(capital), stakes)

    @classmethod
    def from_plain(cls, saved: Mapping[str, Any]) -> Self:
        """What `plain` gave. A field that is new since then starts as in an opening account."""
        state = cls.opening(saved["names"], saved["money"]["capital"])
        for field, value in saved["money"].items():
            state.money[field] = value
        for field, values in saved["stakes"].items():
            state.stakes[field] = np.array(values, dtype=float)
        return replace(state, ruin=saved["ruin"] and pd.Timestamp(saved["ruin"]))

    def plain(self) -> dict[str, Any]:
        """As data that JSON holds to the last bit."""
        stakes = {field: self.stakes[field].tolist() for field in Stake.__annotations__}
        stakes["stop"] = [None if np.isnan(level) else level for level in stakes["stop"]]
        return {
            "names": list(self.names),
            "money": {field: self.money[field].item() for field in Money.__annotations__},
            "stakes": stakes,
            "ruin": self.ruin and self.ruin.isoformat(),
        }

    @property
    def equity(self) -> float:
        """What the next return will be a share of."""
        return float(self.money["equity"][0])

    @property
    def trails(self) -> dict[str, Trail]:
        """Each market's trailing stop."""
        figures = self.stakes[list(Trail._fields)].tolist()
        return {name: Trail(*own) for name, own in zip(self.names, figures, strict=True)}

    def for_markets(self, names: Sequence[str]) -> Self:
        """A copy with these markets. One that is new to it is flat."""
        stakes = self.opening(names, 1.0).stakes
        places = pd.Index(self.names).get_indexer(pd.Index(names))
        stakes[places >= 0] = self.stakes[places[places >= 0]]
        return replace(self, names=tuple(names), money=self.money.copy(), stakes=stakes)

    def sized_on(self, rules: Rules) -> float:
        """The money that its positions are shares of."""
        return self.equity if rules.sizes_on_equity else float(self.money["capital"][0])

    def repriced(self, factors: Floats, shifts: Floats, holdings: Floats) -> Self:
        """After the vendor has made each market's old prices `price * factor + shift`.

        `holdings` are what the units ordered have become: the same after a dividend or a roll, and more or
        fewer after a split.
        """
        state = self.for_markets(self.names)
        stakes = state.stakes
        for field in ("close", "stop"):
            stakes[field] = stakes[field] * factors + shifts
        for field in ("exposure", "face", "risk"):
            stakes[field] *= factors
        # With nothing ordered, the last sale may not have filled, and its shares keep their value.
        multiples = np.divide(holdings, stakes["ordered"], out=1 / factors, where=stakes["ordered"] != 0)
        for field in ("held", "unfilled"):
            stakes[field] *= multiples
        stakes["count"] *= np.where(stakes["ordered"] != 0, multiples, 1.0)
        stakes["ordered"] = holdings
        return state

    def with_money(self, money: Records, rules: Rules) -> Self:
        """The same positions in an account that has other `money`. Its holdings are yet to be given."""
        state = replace(self.for_markets(self.names), money=money.copy())
        state.stakes["count"] *= state.sized_on(rules) / self.sized_on(rules)
        return state

    def holding(self, holdings: Floats, terms: Records) -> Self:
        """With these units held, and no order waiting."""
        state = self.for_markets(self.names)
        stakes = state.stakes
        stakes["ordered"] = stakes["held"] = holdings
        stakes["unfilled"] = stakes["closing"] = 0.0
        stakes["is_stuck"] = False
        state.money["cash"] = state.equity - (holdings * stakes["exposure"])[~terms["is_future"]].sum()
        return state


class Advance(NamedTuple):
    """The state after the last date, and each market's new rows, in the order of `quotes.forecasts`."""

    state: State
    positions: list[Floats]
    holdings: list[Floats]
    limits: list[Ints]
    """The number of the limit that bound each holding, or 0."""


def advance(state: State, quotes: Quotes, targets: Targets, rules: Rules, done: Sequence[int]) -> Advance:
    """Step from `state` to the last date. `done` says how many of each market's rows it has behind it."""
    state = state.for_markets(quotes.panel.names)
    account = (state.money, state.stakes, quotes.terms, rules)
    entries = blank(Entry, len(state.names))
    decided = (quotes.zeros_by_row(), quotes.zeros_by_row(), quotes.zeros_by_row(np.int8))
    for rows, dates, days, quote_table, target_table in _stretches(quotes, targets, done):
        tables = [np.zeros(rows.shape, by_row.dtype) for by_row in decided]
        solvent = simulate(*account, days, quote_table, target_table, quotes.factors, entries, *tables)
        for by_row, table in zip(decided, tables, strict=True):
            by_row[rows] = table
        if solvent < len(dates):
            state = replace(state, ruin=state.ruin or dates[solvent])
            break

    positions, holdings, limits = decided
    np.round(holdings, LOT_DECIMALS, out=holdings)
    holdings += 0.0  # This drops the sign of -0.0.
    stepped = Advance(state, [], [], [])
    for span, rows_done in zip(quotes.spans, done, strict=True):
        new = slice(span.start + rows_done, span.stop)
        stepped.positions.append(positions[new])
        stepped.holdings.append(holdings[new])
        stepped.limits.append(limits[new])
    for field in Trail._fields:
        state.stakes[field][quotes.columns] = [getattr(side.last, field) for side in targets.sides]
    return stepped


def resized(state: State, quotes: Quotes, money: Records) -> State:
    """The same positions in an account that has other `money`, in whole lots at the last prices."""
    if state.ruin is not None:
        return state
    rules, today = quotes.rules, quotes.table.on(-1)
    new = state.with_money(money, rules)
    sized_on = new.sized_on(rules)
    lots = np.where(today["lot"] > 0, today["lot"], 1.0)
    nearest = np.round(state.stakes["ordered"] * sized_on / state.sized_on(rules) / lots) * lots
    new = new.holding(nearest, quotes.terms)
    is_live = np.array(today["is_live"])
    # No order is given here, so none is too large. `within_real_limits` sizes those that follow.
    terms = quotes.terms.copy()
    terms["most_lots_ordered"] = today["most_lots_traded"] = UNLIMITED
    order_lots(new.stakes, terms, rules, quotes.days[-1], today, quotes.factors, is_live, is_live, sized_on)
    return new.holding(new.stakes["ordered"], quotes.terms)


def within_real_limits(state: State, quotes: Quotes, held: Floats, usual: Floats) -> State:
    """The state with the holdings that the limits allow, where an account really starts from other ones.

    `held` has the units from which each market's order starts, and `usual` those that the step took it
    to start from. Both have a value for each of the panel's markets.
    """
    if state.ruin is not None:
        return state
    terms, today = quotes.terms, quotes.table.on(-1)
    limited = state.for_markets(state.names)
    stakes = limited.stakes
    holdings = np.array(stakes["ordered"])
    limits = np.zeros(len(stakes), np.int64)
    stakes["ordered"] = held
    for column in quotes.columns:
        stake, wanted = stakes[column], holdings[column]
        # The study's account may be held back by its own past, which this one does not share.
        if held[column] != usual[column] and stake["limit"] in (REDUCE_ONLY, ORDER, VOLUME):
            stake["limit"] = NO_LIMIT
            wanted = whole_count(stake, terms[column], today["lot"][column])
        holdings[column], limits[column] = within_limits(wanted, stake, terms[column], today[column])
    if (limits >= ORDER).any():
        hold_back_purchases(stakes, quotes.rules, today, state.sized_on(quotes.rules), holdings, limits)
    stakes["ordered"] = holdings
    stakes["limit"] = np.where(limits == NO_LIMIT, stakes["limit"], limits)
    return limited


def only_cash(capital: float) -> Records:
    """The `Money` of an account that starts with this much."""
    money = blank(Money, 1)
    for field in ("capital", "wealth", "equity", "cash"):
        money[field] = capital
    return money


class _Stretch(NamedTuple):
    """Some dates to step through, with what the step reads on them."""

    rows: Ints
    """(dates, markets): where each decision goes in an array by row."""
    dates: pd.DatetimeIndex
    days: Records
    quotes: Records
    targets: Records


def _stretches(quotes: Quotes, targets: Targets, done: Sequence[int]) -> Iterator[_Stretch]:
    """The dates with work to do, in their order."""
    last_published = quotes.last_published if any(done) else -1
    overdue = {}
    for column, places, rows in zip(quotes.columns, quotes.places, done, strict=True):
        if rows < len(places) and places[rows] <= last_published:
            overdue[column] = places[rows : places.searchsorted(last_published, "right")]
    if overdue:
        yield _catching_up(quotes, targets, overdue, last_published)
    for dates in few_at_a_time(last_published + 1, *quotes.shape):
        tables = (quotes.table.on(dates), targets.table.on(dates))
        yield _Stretch(quotes.own_row[dates], quotes.dates[dates], targets.days[dates], *tables)


def _catching_up(
    quotes: Quotes, targets: Targets, overdue: Mapping[int, Ints], last_published: int
) -> _Stretch:
    """The dates of the bars that arrived after later ones were published. `overdue` has them by column.

    Each is stepped for its own markets alone: the others stand as on the last published date, with no bar,
    and no interest accrues again.
    """
    dates = np.unique(np.concatenate(list(overdue.values())))
    standing = np.full(len(dates), last_published)
    days, quote_table, target_table = (
        targets.days[standing],
        quotes.table.on(standing),
        targets.table.on(standing),
    )
    days["interest"] = days["loan_spread"] = 0.0
    quote_table["has_bar"] = target_table["may_trade"] = target_table["may_swap"] = False
    quote_table["fill_price"] = np.nan

    is_due = np.zeros(quote_table.shape, bool)
    for column, places in overdue.items():
        is_due[np.searchsorted(dates, places), column] = True
    quote_table[is_due] = quotes.table.on(dates)[is_due]
    target_table[is_due] = targets.table.on(dates)[is_due]
    rows = np.where(is_due, quotes.own_row[dates], -1)
    return _Stretch(rows, quotes.dates[dates], days, quote_table, target_table)
