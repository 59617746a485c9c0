"""Labels that measure a market against that date's other members."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.cross_section import standardised
from ensemble.core.panel import Panel
from ensemble.core.risk import trailing_volatility
from ensemble.engine.plan import Relative
from ensemble.trading.halts import cannot_trade
from ensemble.trading.moves import LIMIT, Fill, Fills, change, close_changes


def relative_labels(panel: Panel, fill: Fill, horizon: int, relative: Relative) -> Floats:
    """A table: each member's return from its fill over `horizon` dates, standardised among that date's.

    With `excess` it is the return less the members' mean, over their standard deviation, and capped at 4.
    With `rank` the same is done to the returns' ranks. All of a date's labels span the same dates, so they
    finish together: a market with no bar on the last of them counts at its latest price.
    """
    returns = forward_returns(panel, fill, horizon)
    if relative == "rank":
        returns = pd.DataFrame(returns).rank(axis=1).to_numpy()
    return np.asarray(np.clip(standardised(returns), -LIMIT, LIMIT))


def forward_returns(panel: Panel, fill: Fill, horizon: int) -> Floats:
    """A table: what each member earned from the fill of that date's order over `horizon` dates.

    It is a fraction, or where any market is in points, a number of each market's usual moves. It is NaN
    where the order could not fill: the market had no bar, was halted or was locked at a limit.
    """
    markets = list(panel.markets.values())
    in_moves = any(market.prices == "points" for market in markets)
    returns = np.full(panel.known.shape, np.nan, order="F")
    for column, (market, rows) in enumerate(zip(markets, panel.rows.values(), strict=True)):
        fills = Fills.of(market, fill)
        entry_rows = rows + fills.wait
        exit_rows = entry_rows + horizon
        latest_bar = np.cumsum(panel.has_bar[:, column]) - 1
        entries = latest_bar.take(entry_rows, mode="clip")
        exits = latest_bar.take(exit_rows, mode="clip")
        exit_prices = np.where(rows[exits] == exit_rows, fills.price[exits], market.array("close")[exits])
        earned = change(fills.price[entries], exit_prices, market.prices)
        if in_moves:
            earned = earned / trailing_volatility(close_changes(market))
        has_filled = (rows[entries] == entry_rows) & ~cannot_trade(market)[entries]
        is_known = has_filled & (exit_rows < len(panel)) & panel.is_member[:, column][rows]
        returns[:, column][rows] = np.where(is_known, earned, np.nan)
    return returns
