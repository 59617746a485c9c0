"""Given holdings, marked to market. Every figure of a record comes from here, published or not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, Records, shift
from ensemble.trading.entries import Batch, Entries
from ensemble.trading.layouts import Entry, Totals, blank
from ensemble.trading.quotes import Quotes
from ensemble.trading.record_table import few_at_a_time
from ensemble.trading.settled import Settled
from ensemble.trading.state import State
from ensemble.trading.step import mark_holdings


@dataclass(frozen=True, eq=False)
class Marks:
    """What `holdings` earned and cost, in money. They have an array for each of `quotes.forecasts`."""

    quotes: Quotes
    holdings: Sequence[Floats]
    """The units held once each row's order has filled."""
    ruin: pd.Timestamp | None = None
    """The close at which everything was sold for good."""
    settled: Settled | None = None
    """What a live account did under earlier studies, which takes the place of its first dates' totals."""
    is_itemised: bool = False
    """Whether its `entries` will be wanted, and so are best kept while the `totals` are made."""

    @cached_property
    def totals(self) -> Records:
        """(dates,) of `Totals`."""
        return self._itemised[0] if self.is_itemised else self._marked()[0]

    @property
    def entries(self) -> Entries:
        """(dates, markets) of `Entry`."""
        return self._itemised[1]

    @cached_property
    def _itemised(self) -> tuple[Records, Entries]:
        batches: list[Batch] = []
        totals, _ = self._marked(batches=batches)
        return totals, Entries(batches, self.quotes.shape)

    @cached_property
    def profit(self) -> Floats:
        """On each date, after costs and with interest."""
        return np.asarray(self.totals["gross"] - self.totals["costs"] + self.interest)

    @cached_property
    def interest(self) -> Floats:
        """On each date up to any ruin."""
        dates = self.quotes.dates
        return np.asarray(self.totals["interest"] * (dates <= (self.ruin or dates[-1])))

    @cached_property
    def equity(self) -> Floats:
        """At each close. Once nothing is left it is the capital, so that it can always be divided by."""
        equity = np.asarray(self.totals["equity"])
        return np.where(equity > 0, equity, self.quotes.execution.capital)

    @cached_property
    def equity_before(self) -> Floats:
        """What each date's return is a share of."""
        return shift(self.equity, 1, self.quotes.execution.capital)

    @cached_property
    def last_places(self) -> list[int | None]:
        """For each market, the date at whose close it was sold for good: its prices ended, or the money."""
        quotes, last_places = self.quotes, list[int | None]()
        for market, places in enumerate(quotes.places):
            if self.ruin is not None:
                solvent = places[quotes.dates[places] <= self.ruin]
                last_places.append(int(solvent[-1]) if len(solvent) else -1)
            else:
                last_places.append(None if quotes.is_fresh(market)[-1] else int(places[-1]))
        return last_places

    def published_state(self, positions: Floats) -> State:
        """The account at the last published close, as far as the holdings and its last `positions` tell."""
        quotes, capital = self.quotes, self.quotes.execution.capital
        state = self._marked(quotes.last_published + 1)[1]
        stakes, today = state.stakes, quotes.table.on(quotes.last_published)
        for field in ("close", "value_per_point"):  # Flat markets were not marked.
            stakes[field] = today[field]
        if ruin := self._ruin_shown():
            state.money["is_ruined"] = True
            return replace(state, ruin=ruin)
        if state.money["wealth"] <= 0:  # It traded on, by the rules of an earlier version.
            state.money["wealth"] = capital

        sized_on = state.equity if quotes.rules.sizes_on_equity else capital
        stakes["position"][quotes.columns] = positions
        in_points = quotes.terms["in_points"]
        stakes["count"] = np.where(in_points, stakes["position"], stakes["ordered"]) * today["is_live"]
        stakes["position"][in_points] *= capital / sized_on
        for field in ("exposure", "face", "risk"):
            stakes[field] = today[field]
        stakes["asked"] = np.abs(stakes["count"]) * today["exposure"] / sized_on
        return state

    def _ruin_shown(self) -> pd.Timestamp | None:
        """The first close that left no money, or lost a whole capital, and after which nothing was held."""
        quotes, capital = self.quotes, self.quotes.execution.capital
        is_spent = np.asarray(self.totals["equity"] <= 0)
        if not quotes.rules.compounds:
            is_first_time = np.cumsum(np.cumsum(self.profit) <= -capital) == 1
            is_spent = is_first_time | (self.profit <= -capital)
        is_holding = quotes.total(np.abs(holding) for holding in self.holdings) > 0
        ends = np.flatnonzero(is_spent & (np.cumsum(is_holding[::-1])[::-1] == 0))
        return quotes.dates[ends[0]] if len(ends) and ends[0] <= quotes.last_published else None

    @cached_property
    def _last_dates(self) -> Ints:
        """(markets,): the `last_places`, with one beyond the dates for a market that is not sold."""
        never = len(self.quotes.dates)
        last_dates = np.full(self.quotes.shape[1], never)
        last_dates[self.quotes.columns] = [never if place is None else place for place in self.last_places]
        return last_dates

    def _marked(self, stop: int | None = None, batches: list[Batch] | None = None) -> tuple[Records, State]:
        """The totals and the state, up to the date `stop`. The entries are added to any `batches`."""
        quotes = self.quotes
        state = State.opening(quotes.panel.names, quotes.execution.capital)
        totals = blank(Totals, len(quotes.dates))
        stop = len(quotes.dates) if stop is None else stop
        if self.settled is None:
            self._mark(0, stop, state, totals, batches)
            return totals, state
        count = self.settled.count(quotes.dates)
        earlier = [] if batches is None else batches
        self._mark(0, count, state, totals, earlier)
        gross, costs = self._carried_over(self.settled, earlier)
        self._settle(self.settled, totals[:count], state, carried=gross - costs)
        self._mark(count, stop, state, totals, batches)
        totals["gross"][count : count + 1] += gross
        totals["costs"][count : count + 1] += costs
        return totals, state

    def _mark(
        self, start: int, stop: int, state: State, totals: Records, batches: list[Batch] | None
    ) -> None:
        """Take the `state` through these dates, and fill in their `totals`.

        A market that is flat throughout a stretch of dates adds nothing to any figure, and is passed over.
        """
        quotes = self.quotes
        holdings = quotes.while_fresh(self.holdings)
        stakes, terms, days = map(np.asarray, (state.stakes, quotes.terms, quotes.days))
        for dates in few_at_a_time(start, stop, quotes.shape[1]):
            held = holdings[dates]
            is_open = (stakes["held"] != 0) | (stakes["ordered"] != 0) | (stakes["unfilled"] != 0)
            columns = np.flatnonzero(is_open | held.any(axis=0))

            own_stakes = stakes.take(columns)
            entries = blank(Entry, (1 if batches is None else len(held), len(columns)))
            account = (state.money, own_stakes, terms.take(columns), quotes.rules)
            given = (days[dates], quotes.table.on(dates, columns), held.take(columns, axis=1))
            mark_holdings(*account, *given, self._last_dates[columns] - dates.start, entries, totals[dates])
            stakes.put(columns, own_stakes)
            if batches is not None:
                batches.append(Batch.of(entries, dates.start, columns))

    def _carried_over(self, settled: Settled, batches: Sequence[Batch]) -> tuple[float, float]:
        """Profit and costs that the settled returns lack: of dropped markets, and of bars that came late."""
        quotes, gross, costs = self.quotes, settled.handover.gross, settled.handover.costs
        for name, column in zip(quotes.names, quotes.columns, strict=True):
            if name not in settled.handover.behind:
                continue
            is_late = (quotes.dates > settled.last_date_of(name)) & (quotes.dates <= settled.after)
            for dates, columns, figures in batches:
                late = (columns == column) & is_late[dates]
                gross += figures["gross"][late].sum()
                costs += figures["trading_cost"][late].sum() + figures["holding_cost"][late].sum()
        return gross, costs

    def _settle(self, settled: Settled, totals: Records, state: State, carried: float) -> None:
        """Put the settled figures in the first `totals`, and give the `state` the money that they left."""
        dates, compounds = self.quotes.dates, self.quotes.rules.compounds
        if not len(totals):
            return
        equity = settled.equity_on(dates)
        equity_before = shift(equity, 1, self.quotes.execution.capital)
        net, gross = (settled.on(dates, column, compounds) for column in ("net", "gross"))
        totals["gross"] = gross * equity_before - totals["interest"]
        totals["costs"] = (gross - net) * equity_before
        totals["cash"] += equity - totals["equity"]
        totals["equity"] = equity
        state.money["wealth"] = settled.handover.wealth + carried
        state.money["equity"] = equity[-1]
        state.money["cash"] = totals["cash"][-1]
