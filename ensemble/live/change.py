"""`update --change`: the account goes on under another study, from the next bar.

What it did so far is *settled*: its returns and closed trades are kept as they were published, and the new
study takes over its money and its holdings. Sizes then rest on the new study's own past scores.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.errors import EnsembleError
from ensemble.core.text import listed
from ensemble.core.window import show_date
from ensemble.data.problems import refuse_bad_bars
from ensemble.engine.walk import Walk
from ensemble.evidence.live_record import StudyChange
from ensemble.evidence.outcome import Outcome
from ensemble.live.arrivals import Arrivals
from ensemble.live.closing import Exit
from ensemble.live.dropped import as_it_was, exit_of
from ensemble.live.suspects import Suspect
from ensemble.store.folder import Drafts, Folder
from ensemble.store.identity import Settings
from ensemble.store.published import Published, draft_whole
from ensemble.store.tables import read_table
from ensemble.study.config import StudyConfig
from ensemble.study.saved_study import study_name, study_text
from ensemble.trading.money import exchange_rates
from ensemble.trading.orders import Order
from ensemble.trading.settled import Handover, Settled
from ensemble.trading.state import State

UNIT_TERMS = ("point_value", "currency", "prices", "kind")
"""A market's settings that say what one unit is. If one changes, a holding may mean something else."""


class Change:
    """One change of study, from the folder's record `before` it. `published.record` is changed to suit."""

    def __init__(
        self, config: StudyConfig, folder: Folder, published: Published, differences: Sequence[str]
    ) -> None:
        self.config = config
        self.folder = folder
        self.published = published
        self.differences = list(differences)
        self.before = Published.of(folder).record
        self.old: Settings = self.before.identity.settings["execution"]
        self.new: Settings = published.record.identity.settings["execution"]
        self.exits: dict[str, Exit] = {}
        self.notes: list[str] = []
        self._refuse_another_account()

    @cached_property
    def redefined(self) -> list[str]:
        """The traded markets whose unit is now stated otherwise."""
        old, new = self.before.identity.settings, self.published.record.identity.settings
        names = []
        for name in self.config.plans.keys() & self.published.rows.keys():
            if _unit_of(old, name) != _unit_of(new, name):
                names.append(name)
        return sorted(names)

    def suspects(self, orders: Sequence[Order], date: str) -> list[Suspect]:
        """The holdings that the change leaves unknown, unless the real ones are given."""
        suspects = []
        for order in orders:
            if order.holding and order.market in self.redefined:
                reason = "its unit is now stated otherwise"
            elif order.holding and self.exits.get(order.market, Exit()).is_rescaled:
                reason = "its prices were rescaled"
            else:
                continue
            sentence = f"'{order.market}': {reason}, so what is held of it is not known. Give --holdings."
            suspects.append(Suspect("rescaling", order.market, date, sentence))
        return suspects

    def take_over(self, walks: Mapping[str, Walk], arrivals: Arrivals) -> Settled:
        """Enter the change in the record, and hand the saved accounts to the new study."""
        published, record = self.published, self.published.record
        added = [name for name in walks if name not in published.last_dates]
        dropped = [name for name in published.last_dates if name not in walks]
        refuse_bad_bars([bar for bar in arrivals.prices.bad_bars if bar.market not in published.bars])
        self._sell(dropped, arrivals)
        self.settled = self._settled(walks, dropped)

        after = self.settled.handover.after
        earlier = f"study-until-{after[:10]}.yaml"
        record.changes = [*record.changes, StudyChange(after, self.differences, added, dropped, earlier)]
        record.handover = self.settled.handover
        record.joined = record.joined | dict.fromkeys(added, after)
        record.try_number = None
        record.study = study_name(self.config, self.folder)
        record.account = self._handed_over(record.account, walks, is_the_studys=True)
        record.own_account = self._handed_over(record.own_account, walks, is_the_studys=False)
        if record.capital and self.new["capital"] != self.old["capital"]:
            self.notes.append(f"The study's new capital takes the place of the {record.capital:,.0f} so far.")
            record.capital = record.own_account = None
        if waiting := [name for name in self.config.plans if name not in walks]:
            self.notes.append(f"There are too few bars of {listed(waiting)} to decide on yet.")
        return self.settled

    def draft(self, drafts: Drafts) -> None:
        """Draft the settled tables, the new study, and a copy of the one that it replaces."""
        record = self.published.record
        draft_whole(drafts, record, "settled_returns", self.settled.returns.reset_index())
        draft_whole(drafts, record, "settled_trades", self.settled.trades)
        if not self.folder.is_ours(earlier := record.changes[-1].earlier_study):
            drafts.copy({self.before.study: earlier})
        drafts.write(record.study, study_text(self.config, self.folder.origin))

    def _refuse_another_account(self) -> None:
        reason = None
        if self.before.judged_as and not self.config.is_universe:
            reason = "a universe cannot become a list of markets"
        elif self.config.is_universe and not self.before.judged_as:
            reason = "a list of markets cannot become a universe"
        elif self.old.get("currency") not in (None, self.new.get("currency")):
            reason = f"its account is kept in {self.old['currency']}"
        elif self.before.account and self.before.account["ruin"]:
            reason = "its account was ruined"
        if reason:
            raise EnsembleError(f"{self.folder.path} cannot take this change: {reason}. Use a new folder.")
        for name in ("returns.csv", "trades.csv"):
            if not self.folder.is_ours(name):
                raise EnsembleError(
                    f"{self.folder.path / name} is missing or was changed, and a change of study keeps it. "
                    "Restore it, or update once more under the study as it was."
                )

    def _sell(self, dropped: Sequence[str], arrivals: Arrivals) -> None:
        """Mark each dropped market up to its newest bar, or dropping it would hide that day's loss."""
        until = max(markets.index[-1] for markets in arrivals.prices.markets.values())
        unread = []
        for name in filter(self.published.rows.__contains__, dropped):
            try:
                earlier = as_it_was(name, self.folder, self.before)
                self.exits[name] = exit_of(name, earlier, self.published, until)
            except EnsembleError:  # That is one reason to drop it.
                self.exits[name] = Exit()
                unread.append(name)
        if unread:
            self.notes.append(f"The files of {listed(unread)} cannot be read, so the last close is the exit.")

    def _settled(self, walks: Mapping[str, Walk], dropped: Sequence[str]) -> Settled:
        published, earlier = self.published, self.published.settled
        returns = read_table(self.folder.path / "returns.csv", texts=()).set_index("date")
        returns["equity"], wealth = self._equity(returns["net"], earlier)

        last = published.last_date
        behind = {name: show_date(date) for name, date in published.last_dates.items() if date < last}
        gross = sum(leaving.gross for leaving in self.exits.values())
        costs = sum(leaving.costs for leaving in self.exits.values())
        if earlier and earlier.after == last:  # No row has come since the last change.
            gross += earlier.handover.gross
            costs += earlier.handover.costs
        handover = Handover(show_date(last), wealth, gross, costs, behind)
        return Settled(handover, returns, self._closed_trades(dropped))

    def _equity(self, net: pd.Series, earlier: Settled | None) -> tuple[list[float], float]:
        """The equity at each close, and the wealth at the last. That close is on the new study's terms."""
        capital, compounding = self.old["capital"], self.old.get("compounding", "none")
        equities = earlier.returns["equity"].tolist() if earlier else []
        wealth = earlier.handover.wealth if earlier else capital
        equity = equities[-1] if earlier else capital
        for gain in net[net.index > earlier.after] if earlier else net:
            wealth += gain * equity
            if compounding == "half":
                wealth = min(wealth, capital)
            equity = capital if compounding == "none" else wealth
            equities.append(equity)
        if earlier:
            dates = earlier.returns.index.append(net.index[net.index > earlier.after])
            equities = pd.Series(equities, dates).reindex(net.index, method="ffill").tolist()

        if self.new["compounding"] != compounding or wealth <= 0:
            wealth = equity
        wealth *= self.new["capital"] / capital  # As a deposit would, and its drawdown stands.
        if self.new["compounding"] == "half":
            wealth = min(wealth, self.new["capital"])
        equities[-1] = self.new["capital"] if self.new["compounding"] == "none" else wealth
        return equities, wealth

    def _closed_trades(self, dropped: Sequence[str]) -> pd.DataFrame:
        """The trades so far that the new study does not carry on."""
        trades = read_table(self.folder.path / "trades.csv", texts=("market", "side", "exit_reason")).copy()
        is_open = trades["open"].to_numpy(bool, copy=True)
        for row in np.flatnonzero(is_open & trades["market"].isin(dropped)).tolist():
            leaving = self.exits[str(trades.at[row, "market"])]
            trades.loc[row, ["gross", "cost", "net"]] += [
                leaving.gross,
                leaving.costs,
                leaving.gross - leaving.costs,
            ]
            trades.at[row, "exit_reason"] = "closed out"
            trades.at[row, "open"] = False
            if leaving.price is not None:
                trades.at[row, "exit_date"] = leaving.date
                trades.at[row, "exit_price"] = leaving.price
        return trades[~trades["open"].to_numpy(bool)]

    def _handed_over(
        self, saved: dict[str, Any] | None, walks: Mapping[str, Walk], is_the_studys: bool
    ) -> dict[str, Any] | None:
        """A saved account on the new study's terms, with what the dropped markets were sold for."""
        if saved is None:
            return None
        old = State.from_plain(saved)
        kept = [name for name in old.names if name in walks and name in self.published.rows]
        state = old.for_markets(kept)
        handover, money, stakes = self.settled.handover, state.money, state.stakes
        sold = sum(leaving.gross - leaving.costs for leaving in self.exits.values())
        if is_the_studys:
            money["capital"] = self.new["capital"]
            money["equity"] = self.settled.returns["equity"].iloc[-1]
            money["wealth"] = handover.wealth + handover.gross - handover.costs
        else:
            if self.new["compounding"] != self.old.get("compounding"):
                money["wealth"] = money["equity"]
            money["wealth"] += sold * old.equity / self.settled.returns["equity"].iloc[-1]

        is_future = np.zeros(len(kept), bool)
        for column, name in enumerate(kept):
            execution = walks[name].plan.execution
            is_future[column] = execution.is_future or walks[name].markets.traded.prices == "points"
            if name in self.redefined:
                dates = pd.DatetimeIndex([self.published.last_dates[name]])
                stakes["value_per_point"][column] = execution.multiplier * exchange_rates(execution, dates)[0]
        money["cash"] = money["equity"] - (stakes["held"] * stakes["exposure"])[~is_future].sum()
        if any(self.old.get(key) != self.new.get(key) for key in ("stop", "sizing")):
            stakes["side"] = np.sign(stakes["position"])
            stakes["barred"] = 0.0
            stakes["stop"] = np.nan
        return state.plain()


def with_traded(published: Published, walks: Mapping[str, Walk]) -> Published:
    """With the markets that have no walk entered as dropped, and any that has one again as joining now."""
    record = published.record
    returned = [name for name in record.dropped if name in walks]
    dropped = [name for name in (*record.dropped, *published.last_dates) if name not in walks]
    if dropped == record.dropped and record.joined.keys() - dropped <= published.last_dates.keys():
        return published
    record.joined = record.joined | dict.fromkeys(returned, show_date(published.last_date))
    record.dropped = dropped
    return Published(record, published.path_of)


def usual_rows(published: Published, outcome: Outcome) -> dict[str, pd.DataFrame]:
    """What the last guard holds orders against. A market that joined has its backtest for its first rows."""
    rows = dict(published.rows)
    for name in published.record.joined.keys() & outcome.walks.keys():
        ledger = outcome.tried.book.ledgers[name]
        backtest = pd.concat([ledger.position, ledger.holding], axis=1).loc[: published.last_date]
        rows[name] = backtest if name not in rows else rows[name][backtest.columns].combine_first(backtest)
    return {name: own for name, own in rows.items() if len(own)}


def _unit_of(settings: Settings, market: str) -> list[Any]:
    entry = settings["markets"].get(market) or settings.get("universe") or {}
    return [*(entry.get(key) for key in UNIT_TERMS), settings["execution"].get("point_value")]
