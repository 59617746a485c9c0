"""A simulated vendor and broker, for `live_account.py`. They share no code with the account under test."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble.planted import simulate_contracts

MONTHS = ("HKNUZ", "HMUZ", "GJMQVZ", "FGHJKMNQUVXZ")
POINT_VALUE = 50
COMMISSION = 1.5


class Vendor:
    """Shares, a quarter with holidays, and futures in files of contracts. A share's month is None."""

    def __init__(self, home: Path, shares: int, futures: int, dates: pd.DatetimeIndex, seed: int) -> None:
        self.home = home
        self.dates = dates
        self.bars: dict[str, dict[str | None, pd.DataFrame]] = {}
        self._written: dict[Path, str] = {}
        self._lines: dict[Path, list[str]] = {}
        random = np.random.default_rng(seed)
        holidays = dates[random.random(len(dates)) < 0.03]
        for number in range(shares):
            path = 100 * np.exp(random.normal(0, 0.007, 2 * len(dates)).cumsum())
            bars = pd.DataFrame(path.reshape(-1, 2).round(3), dates, ["open", "close"])
            self.bars[f"share{number}"] = {None: bars.drop(holidays) if number % 4 == 3 else bars}
        for number in range(futures):
            span = (str(dates[0].date()), str(dates[-1].date()))
            months = MONTHS[number % len(MONTHS)]
            self.bars[f"future{number}"] = dict(simulate_contracts(months, *span, seed=1000 * seed + number))

    def entry(self, market: str) -> dict[str, object]:
        """The market's settings in a study."""
        if None in self.bars[market]:
            return {"path": f"data/{market}.csv", "ticker": market.upper()}
        terms = {"point_value": POINT_VALUE, "cost_per_contract": 3, "ticker": market.upper()}
        return {"contracts": f"data/{market}/*.csv", **terms}

    def crash(self, market: str, date: pd.Timestamp) -> None:
        """A share really loses a quarter."""
        self.bars[market][None].loc[date:] *= 0.75
        self._lines.pop(self._path(market, None), None)

    def deliver(self, market: str, until: pd.Timestamp, is_garbled: bool = False) -> None:
        """Write its files up to that date. A garbled last bar has a tenth of its prices."""
        for month, bars in self.bars[market].items():
            path, count = self._path(market, month), int(bars.index.searchsorted(until, "right"))
            if path not in self._lines:
                self._lines[path] = bars.to_csv(lineterminator="\n").splitlines(keepends=True)
            lines = self._lines[path][: count + 1]
            if is_garbled and count and bars.index[count - 1] == until:
                wrong = bars[count - 1 : count].copy()
                wrong[wrong.columns.drop("volume", errors="ignore")] /= 10
                lines[-1] = wrong.to_csv(header=False, lineterminator="\n")
            if count and (text := "".join(lines)) != self._written.get(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
                self._written[path] = text

    def is_open(self, market: str, date: pd.Timestamp) -> bool:
        """Whether it has a bar on that date."""
        return any(date in bars.index for bars in self.bars[market].values())

    def _path(self, market: str, month: str | None) -> Path:
        return self.home / "data" / (f"{market}/{month}.csv" if month else f"{market}.csv")


class Broker:
    """It takes any id twice, and fills at the next open. Open orders are in a file, to outlive a kill."""

    def __init__(self, vendor: Vendor, seed: int) -> None:
        self.vendor = vendor
        self.random = np.random.default_rng(seed)
        self.file = vendor.home / "open-orders.jsonl"
        self.file.touch()
        self.held: dict[tuple[str, str | None], float] = defaultdict(float)
        """By ticker and month."""
        self.cash = 0.0
        self.executions: list[tuple[object, ...]] = []
        self.ids: Counter[str] = Counter()
        """Of the orders that it has dealt with."""
        self.happened: Counter[str] = Counter()
        self._recent = 0
        self._yesterday = 0

    def open_orders(self) -> list[dict]:
        """Those that wait for an open."""
        return list(map(json.loads, self.file.read_text(encoding="utf-8").splitlines()))

    def book(self) -> dict[tuple[str, str | None], float]:
        """What it will hold once the open orders have filled."""
        book = defaultdict(float, self.held)
        for order in self.open_orders():
            book[order["ticker"], order["contract"]] += order["quantity"]
        return {key: units for key, units in book.items() if units}

    def positions(self) -> list[tuple[object, ...]]:
        """For the manual's script, as are the next two."""
        return [(*key, units) for key, units in self.book().items()]

    def fills(self) -> list[tuple[object, ...]]:
        """Those of the last two days, so that each is given more than once."""
        return self.executions[self._recent :]

    def send(self, order_id: str, ticker: str, contract: str | None, action: str, quantity: float) -> None:
        """Take an order. One that a real broker would refuse is a fault of ours."""
        signed = quantity if action == "buy" else -quantity
        before = self.book().get((ticker, contract), 0.0)
        assert order_id.isalnum(), order_id
        assert before * (before + signed) >= 0, f"{order_id} crosses zero"
        order = {"id": order_id, "ticker": ticker, "contract": contract, "quantity": signed}
        with self.file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(order) + "\n")

    def open(self, date: pd.Timestamp, trouble: float) -> None:
        """Fill the open orders, but reject this share of them, and fill as many only by half."""
        waiting, failed = [], set()
        self._recent = self._yesterday
        self._yesterday = len(self.executions)
        for order in self.open_orders():
            key = (order["ticker"], order["contract"])
            market = order["ticker"].lower()
            if not self.vendor.is_open(market, date):
                waiting.append(order)
                continue
            self.ids[order["id"]] += 1
            fate = self.random.choice(
                ["rejection", "partial fill", "fill"], p=[trouble, trouble, 1 - 2 * trouble]
            )
            if key in failed:  # It would have followed one that did not fill.
                fate = "rejection"
            self.happened[str(fate)] += 1
            quantity = {
                "rejection": 0,
                "partial fill": int(order["quantity"] / 2),
                "fill": order["quantity"],
            }[fate]
            if fate != "fill":
                failed.add(key)
            if quantity:
                price = self.vendor.bars[market][order["contract"]].at[date, "open"] + 0.05 * np.sign(
                    quantity
                )
                self.held[key] += quantity
                self.cash -= quantity * price * _multiplier(key) + COMMISSION
                self.executions.append(
                    (date.date(), *key, quantity, price, COMMISSION, f"x{len(self.executions)}")
                )
        self.file.write_text("".join(json.dumps(order) + "\n" for order in waiting), encoding="utf-8")

    def profit(self, date: pd.Timestamp) -> float:
        """Since it opened with nothing, at that date's closes."""
        profit = self.cash
        for key, units in self.held.items():
            if units:
                close = self.vendor.bars[key[0].lower()][key[1]]["close"][:date].iloc[-1]
                profit += units * close * _multiplier(key)
        return profit


def _multiplier(key: tuple[str, str | None]) -> float:
    return POINT_VALUE if key[1] else 1
