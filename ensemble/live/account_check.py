"""Before any order: is it known what the real account holds, and what it is sized on?"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble.data.bar_size import naive_times
from ensemble.live.corporate_actions import Rescaling, contract_rescaling, share_rescaling, whole_lots_of
from ensemble.live.fills import Fills
from ensemble.live.guards import Expected, Guards
from ensemble.live.holdings import Holdings
from ensemble.live.suspects import ACCOUNT, Suspect
from ensemble.store.folder import Publication
from ensemble.store.published import Published
from ensemble.study.config import StudyConfig
from ensemble.trading.execution import missing_point_values
from ensemble.trading.orders import Order, by_market

REPLACED = "A new run has replaced the orders that the account followed, so what it holds is not known."
STILL_LIVE = np.timedelta64(30, "D")
"""Files that end longer ago are history that is being replayed, and the clock says nothing of their rolls."""


@dataclass(frozen=True)
class AccountCheck:
    """The real account beside the one that the `last_orders` left."""

    guards: Guards
    published: Published
    before: Publication
    """The folder's record before this update."""
    last_orders: Sequence[Order]
    holdings: Holdings | None
    fills: Fills
    redefined: Sequence[str]
    """Markets whose unit a change of study states anew, so that the old prices and holdings tell nothing."""

    @cached_property
    def rescalings(self) -> dict[str, Rescaling]:
        """For each traded market, what has become of its prices since its last row."""
        rescalings = dict.fromkeys(self.guards.config.plans, Rescaling())
        for market in self.published.rows.keys() & rescalings.keys() - set(self.redefined):
            today, saved = self.guards.bars[market], self.published.bars[market]
            is_contract = self.guards.config.plans[market].execution.is_contract
            compare = contract_rescaling if is_contract else share_rescaling
            if not np.array_equal(naive_times(saved.index), naive_times(today.index)[: len(saved)]):
                saved = saved[saved.index.isin(today.index)]
            rescalings[market] = compare(saved, today)
        return rescalings

    @cached_property
    def splits(self) -> dict[str, float]:
        """New shares for one old, where the file states a split or the real holding shows one."""
        splits = {}
        for last in self.last_orders:
            plan = self.guards.config.plans.get(last.market)
            if plan is None or plan.execution.is_contract:
                continue
            rescaling = self.rescalings[last.market]
            multiple = rescaling.split
            if self.holdings:
                multiple = rescaling.shares(last.holding, self.holdings.units[last.market])
            if multiple != 1:
                splits[last.market] = multiple
        return splits

    def suspects(self, capital: float, old_capital: float, has_new_rows: bool) -> Iterator[Suspect]:
        """Whatever leaves in doubt what the account holds, or what it is sized on."""
        guards, holdings, before = self.guards, self.holdings, self.before
        splits = self.splits
        yield from guards.on_capital(capital, old_capital, is_first=not before.has_account)
        yield from guards.on_point_values(before.method)

        is_overtaken = has_new_rows or capital != old_capital or bool(splits)
        expected = {}
        for market, orders in by_market(self.last_orders).items():
            for last in orders:
                if last.new and last.quantity and is_overtaken and not holdings:
                    sentence = (
                        f"The last command broke off while it gave the order {last.id}, to {last.action} "
                        f"{last.quantity:,} of '{last.name}', so that may or may not have been traded. "
                        "Give --holdings."
                    )
                    yield Suspect("undelivered", market, guards.date, sentence)
            yield from self._unstated_month(market, orders)
            if market not in guards.config.plans or market in self.redefined:
                continue
            held = holdings.units[market] if holdings else None
            yield from guards.on_rescaling(market, self.rescalings[market], orders[-1].holding, held)
            lot = guards.config.plans[market].execution.lot or 1
            expected[market] = _expected(orders, splits.get(market, 1.0), lot)

        if holdings:
            # Until updates begin, the last orders were the backtest's, which no account need have followed.
            if not before.has_account or before.needs_holdings:
                expected = {}
            missed = [name for name in holdings.unlisted if name in expected and expected[name].ordered]
            yield from guards.on_unlisted(holdings, set(self._surely_held(missed)))
            if expected:
                yield from guards.on_holdings(holdings.units, expected)

    def _surely_held(self, markets: Collection[str]) -> Iterator[str]:
        """Those of these markets that are not flat, however little of their last orders is yet to fill.

        Real fills tell a rejected order from a list that was cut short, which the orders alone cannot.
        """
        for order in self.last_orders:
            is_to_hold = order.market in markets and order.holding
            if is_to_hold and self.fills.holding_after(order) * order.holding > 0:
                yield order.market

    def _unstated_month(self, market: str, last_orders: Sequence[Order]) -> Iterator[Suspect]:
        """Just after a roll, a bare number of contracts does not say whether the roll was filled."""
        is_bare = self.holdings and self.holdings.months.get(market, {}).get(None)
        if is_bare and len(last_orders) > 1 and not self.guards.accepts("holdings"):
            sentence = (
                f"The holdings give '{market}' no month, and it was to roll from {last_orders[0].contract} "
                f"to {last_orders[-1].contract}. Add a column `contract`."
            )
            yield Suspect("holdings", market, self.guards.date, sentence)


def _expected(orders: Sequence[Order], multiple: float, lot: float) -> Expected:
    """From one market's last orders, and any split since. Either leg of a roll may have filled alone."""
    least = sum(min(order.start, order.holding) for order in orders)
    most = sum(max(order.start, order.holding) for order in orders)
    ordered = sum(order.holding for order in orders)
    return Expected(*(whole_lots_of(units * multiple, lot) for units in (least, most, ordered)))


def unvalued(config: StudyConfig, date: str) -> list[Suspect]:
    """No order can be given while a future states no `point_value`."""
    sentence = missing_point_values({name: plan.execution for name, plan in config.plans.items()})
    return [Suspect("point_value", ACCOUNT, date, sentence)] if sentence else []


def overdue_rolls(last_orders: Sequence[Order], newest_bar: str) -> Iterator[Suspect]:
    """Futures that are held past their planned roll, for want of an order. Files may have stopped coming."""
    today = np.datetime64(newest_bar[:10])
    yesterday = np.busday_offset(np.datetime64("today"), -1, "backward")
    if yesterday - today <= STILL_LIVE:
        today = max(today, yesterday)
    for order in last_orders:
        if order.holding and order.next_roll and order.date < order.next_roll < str(today):
            sentence = (
                f"'{order.market}' was due to leave {order.contract} on {order.next_roll}, and has had no "
                f"order since {order.date}. Mend its files or whatever holds it back, or roll it yourself: "
                "it must not be held to delivery."
            )
            yield Suspect("roll", order.market, order.next_roll, sentence)


def replaced_orders(record: Publication, date: str) -> list[Suspect]:
    """Nor after a new run has replaced the orders, until the holdings are given."""
    sentence = f"{REPLACED} Use `ensemble update --holdings`."
    return [Suspect("replaced", ACCOUNT, date, sentence)] if record.needs_holdings else []
