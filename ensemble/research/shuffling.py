"""Markets with their bars in a random order: the same moves, and nothing left to predict."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, forward_fill, shift
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import COLUMNS, PRICE_COLUMNS, LazyMarkets, Market, Markets
from ensemble.trading.moves import column

FEWEST_ALIKE = 10


class Shuffler:
    """One order for all markets, which keeps their same-day correlation and destroys any lead.

    A date changes places only with one on which the same markets have a bar. So late starts, stale gaps and
    a portfolio's holidays stay where they are, and no bar is lost or invented.
    """

    def __init__(self, by_trade: Mapping[str, Markets]) -> None:
        """Takes the markets after the real run, which has shown those that the components ask for."""
        self.by_trade = {trade: one.only(one.in_use()) for trade, one in by_trade.items()}
        dates = reduce(pd.Index.union, (markets.index for markets in by_trade.values()))
        self._rows = {trade: dates.searchsorted(markets.index) for trade, markets in by_trade.items()}
        self._groups = np.zeros(len(dates), dtype=np.int64)
        for trade, markets in by_trade.items():
            for name in markets.in_use():
                states = np.zeros(len(dates), dtype=np.int64)
                states[self._rows[trade]] = _states(markets[name])
                self._groups = pd.factorize(4 * self._groups + states)[0]
        if (np.bincount(self._groups)[self._groups] < FEWEST_ALIKE).mean() > 0.5:
            raise EnsembleError(
                "the markets' gaps and holidays differ so much that most bars cannot be shuffled together. "
                "Leave out the markets with the most gaps, which `ensemble check` shows."
            )

    def shuffled(self, seed: int) -> dict[str, Markets]:
        """Every traded market with its related ones, in one new order."""
        drawn = np.random.default_rng(seed).permutation(len(self._groups))
        order = np.empty_like(drawn)
        order[self._groups.argsort(kind="stable")] = drawn[self._groups[drawn].argsort(kind="stable")]
        shuffled = {}
        for trade, markets in self.by_trade.items():
            own_order = self._rows[trade].searchsorted(order[self._rows[trade]])
            shuffled[trade] = _reordered(markets, own_order)
        return shuffled


def _reordered(markets: Markets, order: Ints) -> Markets:
    return replace(markets, by_name=LazyMarkets(markets.by_name, lambda name: _rebuilt(markets[name], order)))


def _states(market: Market) -> Ints:
    """1 on a blank bar, 2 on a first bar or the first after a blank, and 3 on any other."""
    known = ~np.isnan(column(market, "close"))
    return np.asarray(1 + known + (known & np.append(False, known[:-1])))


def _rebuilt(market: Market, order: Ints) -> Market:
    """Each bar keeps its move, its volume, and its open, high and low in relation to its close.

    Fields stay on their dates. That parts them from the moves as surely as shuffling would, and leaves a
    slow series such as carry slow, so that trading on it costs what it really does.
    """
    bars, close = market.bars.to_numpy(np.float64), column(market, "close")
    is_price, is_field = market.bars.columns.isin(PRICE_COLUMNS), ~market.bars.columns.isin(COLUMNS)
    moved = np.where(is_field, bars, bars[order])
    prices, old_close = moved[:, is_price], close[order, None]
    # A related market needs no setting to go below zero, and there only differences mean anything.
    if market.prices == "points" or (prices <= 0).any():
        moved[:, is_price] = (prices - old_close) + _path(close, order)[:, None]
    else:
        moved[:, is_price] = (prices / old_close) * np.exp(_path(np.log(close), order))[:, None]
    return replace(market, bars=pd.DataFrame(moved, market.index, market.bars.columns))


def _path(levels: Floats, order: Ints) -> Floats:
    """From the same first level to the same last, by the same steps in another order."""
    steps = np.nan_to_num(levels - shift(forward_fill(levels)))
    return np.asarray(levels[np.isnan(levels).argmin()] + np.cumsum(steps[order]))
