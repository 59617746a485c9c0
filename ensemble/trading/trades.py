"""The list of trades. A trade lasts for as long as the position stays on one side."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats
from ensemble.trading.bar_profit import BarProfit
from ensemble.trading.fills import shift
from ensemble.trading.forecast import Forecast


def list_trades(calls: Forecast, legs: BarProfit, stopped: Flags, money: Floats) -> pd.DataFrame:
    """A row for each trade, with its profit in money. One that is still open is marked at the last close.

    `stopped` marks the bars on which a stop's order fills, and `money` is what each bar's return is made on.
    """
    held, old, last = legs.held, shift(legs.held, 1, 0.0), len(legs.held) - 1
    turned = np.sign(held) != np.sign(old)
    opens = turned & (held != 0)
    entries, closes = np.flatnonzero(opens), np.flatnonzero(turned & (old != 0))
    is_open = np.arange(len(entries)) >= len(closes)
    exits = np.append(closes, last)[: len(entries)]
    # Trades are numbered from 1; 0 gathers the flat bars.
    new_trade = np.cumsum(opens) * (held != 0)
    old_trade = np.append(0, new_trade[:-1])

    def total(of_old: Floats, of_new: Floats) -> Floats:
        count = len(entries) + 1
        sums = np.bincount(old_trade, of_old * money, count) + np.bincount(new_trade, of_new * money, count)
        return sums[1:].astype(np.float64)

    closed = np.where(turned, np.abs(old), 0.0)
    gross = total(legs.before, legs.after)
    cost = total(closed * legs.rate + legs.holding, (legs.turnover - closed) * legs.rate)
    reasons = np.select([is_open, stopped[exits], held[exits] != 0], ["open", "stop", "reversal"], "signal")
    return pd.DataFrame(
        {
            "entry_date": calls.dates[entries],
            "exit_date": calls.dates[exits],
            "side": np.where(held[entries] > 0, "long", "short"),
            "size": np.maximum.reduceat(np.abs(held), entries),
            "entry_price": legs.price[entries],
            "exit_price": np.where(is_open, calls.close[last], legs.price[exits]),
            "bars": exits - entries,
            "gross": gross,
            "cost": cost,
            "net": gross - cost,
            "exit_reason": reasons,
            "open": is_open,
        }
    )
