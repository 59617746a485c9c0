"""Simulated futures as files of contracts, and a ledger that follows orders at their raw prices."""

from collections import defaultdict

import pandas as pd

from ensemble import Study
from ensemble.planted import simulate_contracts

POINT_VALUES = {"corn": 50, "crude": 100, "index": 20}
END = "2019-12-31"
CONTRACTS = {
    "corn": simulate_contracts("HKNUZ", "2017-01-01", END, seed=1),
    "crude": simulate_contracts("FGHJKMNQUVXZ", "2017-01-01", END, seed=2, volume_leaves=-16, expires=-11),
    "index": simulate_contracts("HMUZ", "2017-01-01", END, seed=3, volume_leaves=10, expires=18),
}
RULE = {"components": {"trend": {"type": "Trend", "length": 20}}, "meta_goal": {"components": ["trend"]}}


def write_contracts(folder, contracts, until=END, since=None):
    """A file for each month that has begun to trade, named as Barchart's downloader does."""
    folder.mkdir(parents=True, exist_ok=True)
    for month, bars in contracts.items():
        if len(bars := bars[:until]) and (since is None or bars.index[-1] >= pd.Timestamp(since)):
            bars.to_csv(folder / f"Day_X_{month.replace('-', '')}00.csv")
    return folder / "*.csv"


def futures_study(folder, names=tuple(CONTRACTS), until=END, **execution):
    markets = {}
    for name in names:
        pattern = write_contracts(folder / name, CONTRACTS[name], until)
        markets[name] = {"contracts": pattern, "point_value": POINT_VALUES[name], "cost_per_contract": 3}
    execution = {"capital": 500_000, "sizing": "volatility", "compounding": "none", **execution}
    return Study(markets=markets, trade="all", execution=execution, **RULE)


def ledger(orders, contracts, point_values, fill, commission):
    """Each date's profit in money. `commission` gives what an order of so many contracts pays."""
    profit = defaultdict(float)
    for (market, month), own in orders.groupby(["market", "contract"]):
        bars, value = contracts[market][month], point_values[market]
        fills = defaultdict(list)
        for order in own.itertuples():
            place = bars.index.get_loc(order.date) + (fill != "same_close")
            fills[place].append(order.quantity if order.action == "buy" else -order.quantity)
        held = 0
        opens, closes = bars["open"].tolist(), bars["close"].tolist()
        for place, date in enumerate(bars.index):
            profit[date] += held * (closes[place] - closes[place - 1]) * value
            for bought in fills[place]:
                price = opens[place] if fill == "next_open" else closes[place]
                profit[date] += bought * (closes[place] - price) * value - commission(abs(bought))
                held += bought
    return pd.Series(profit).sort_index()
