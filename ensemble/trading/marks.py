"""Given holdings, marked to market. Every figure of a record comes from here, published or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, Records, shift
from ensemble.trading.layouts import Entry, Totals, blank
from ensemble.trading.quotes import Quotes
from ensemble.trading.record_table import Lookup, RecordTable, few_at_a_time
from ensemble.trading.settled import Settled
from ensemble.trading.state import State
from ensemble.trading.step import mark_holdings

KEPT_FIELDS = ("held", "traded", "gross", "trading_cost", "holding_cost")
"""Those of an `Entry` that outlast its date."""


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

    @cached_property
    def totals(self) -> Records:
        """(dates,) of `Totals`."""
        return self._marked({})[0]

    @cached_property
    def by_row(self) -> dict[str, Floats]:
        """Each of the `KEPT_FIELDS`, as an array by row. Nothing happens in a market between its rows."""
        by_row = {field: self.quotes.zeros_by_row() for field in KEPT_FIELDS}
        self._marked(by_row)
        for values in by_row.values():
            values[-1] = 0.0
            values.flags.writeable = False
        return by_row

    @cached_property
    def entries(self) -> RecordTable:
        """The same as (dates, markets) of `Entry`."""
        quotes = self.quotes
        fields = {field: Lookup(values, quotes.own_row) for field, values in self.by_row.items()}
        is_sold = np.arange(len(quotes.dates))[:, None] > self._last_dates
        fields["held"] = Lookup(self.by_row["held"], np.where(is_sold, -1, quotes.latest_row))
        return RecordTable(Entry, quotes.shape, fields)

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
        state = self._marked({}, quotes.last_published + 1)[1]
        if ruin := self._ruin_shown():
            state.money["is_ruined"] = True
            return replace(state, ruin=ruin)
        if state.money["wealth"] <= 0:  # It traded on, by the rules of an earlier version.
            state.money["wealth"] = capital

        stakes, today = state.stakes, quotes.table.on(quotes.last_published)
        sized_on = state.equity if quotes.rules.sizes_on_equity else capital
        stakes["position"][quotes.columns] = positions
        in_points = quotes.terms["in_points"]
        stakes["count"] = np.where(in_points, stakes["position"], stakes["ordered"]) * today["is_live"]
        stakes["position"][in_points] *= capital / sized_on
        stakes["exposure"] = today["exposure"]
        stakes["face"] = today["face"]
        stakes["risk"] = today["risk"]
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

    def _marked(self, by_row: Mapping[str, Floats], stop: int | None = None) -> tuple[Records, State]:
        """The totals and the state, up to the date `stop`. It fills in the fields of `Entry` in `by_row`."""
        quotes = self.quotes
        state = State.opening(quotes.panel.names, quotes.execution.capital)
        holdings = Lookup(np.nan_to_num(quotes.by_row(self.holdings), copy=False), quotes.latest_row)
        totals = blank(Totals, len(quotes.dates))
        account = (state.money, state.stakes, quotes.terms, quotes.rules)

        def mark(start: int, stop: int, by_row: Mapping[str, Floats]) -> None:
            for dates in few_at_a_time(start, stop, quotes.shape[1]):
                held = np.where(quotes.are_fresh[dates], holdings[dates], 0.0)
                given = (quotes.days[dates], quotes.table.on(dates), held, self._last_dates - dates.start)
                entries = blank(Entry, (len(held) if by_row else 1, quotes.shape[1]))
                mark_holdings(*account, *given, entries, totals[dates])
                for field, values in by_row.items():
                    values[quotes.own_row[dates]] = entries[field]

        stop = len(quotes.dates) if stop is None else stop
        if self.settled is None:
            mark(0, stop, by_row)
            return totals, state
        count = self.settled.count(quotes.dates)
        earlier = by_row or {field: quotes.zeros_by_row() for field in KEPT_FIELDS}
        mark(0, count, earlier)
        gross, costs = self._carried_over(self.settled, earlier)
        self._settle(self.settled, totals[:count], state, carried=gross - costs)
        mark(count, stop, by_row)
        totals["gross"][count : count + 1] += gross
        totals["costs"][count : count + 1] += costs
        return totals, state

    def _carried_over(self, settled: Settled, by_row: Mapping[str, Floats]) -> tuple[float, float]:
        """Profit and costs that the settled returns lack: of dropped markets, and of bars that came late."""
        quotes, gross, costs = self.quotes, settled.handover.gross, settled.handover.costs
        for name, forecast, span in zip(quotes.names, quotes.forecasts, quotes.spans, strict=True):
            if name in settled.handover.behind:
                is_late = (forecast.dates > settled.last_date_of(name)) & (forecast.dates <= settled.after)
                late = span.start + np.flatnonzero(is_late)
                gross += by_row["gross"][late].sum()
                costs += by_row["trading_cost"][late].sum() + by_row["holding_cost"][late].sum()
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
