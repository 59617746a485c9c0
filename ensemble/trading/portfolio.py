"""Several markets in one account, under one volatility target and one cap on exposure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.trading.equity import stakes
from ensemble.trading.forecast import Forecast
from ensemble.trading.ledger import Ledger, mark_to_market
from ensemble.trading.sizing import Grid, stance_of, targeted_positions
from ensemble.trading.target_side import TargetSide


def combine(calls: Mapping[str, Forecast]) -> tuple[dict[str, Ledger], pd.DataFrame]:
    """Each market's ledger, and the returns of the whole on the union of their dates.

    A ledger's `net` and `gross` are its contribution to the whole. The benchmark holds equal shares of the
    markets that are out of sample by then.
    """
    markets = list(calls.values())
    # A position that the cap squeezed to nothing would read as an exit, so published positions steer the
    # calls only where they are not what the calls give anyway.
    stances, positions = _decide([replace(market, published=None) for market in markets])
    if any((np.abs(m.standing - position) > 0).any() for m, position in zip(markets, positions, strict=True)):
        stances, positions = _decide(markets)
    ledgers = [mark_to_market(*parts) for parts in zip(markets, stances, positions, strict=True)]
    returns = _whole(ledgers)
    compound = not any(market.in_points for market in markets)
    stake = stakes(returns["net"].to_numpy(), compound)
    shares = [replace(one, stake=stake[returns.index.searchsorted(one.position.index)]) for one in ledgers]
    return dict(zip(calls, shares, strict=True)), returns.clip(lower=-1.0) if compound else returns


def _decide(markets: Sequence[Forecast]) -> tuple[list[TargetSide], list[Floats]]:
    stances = [stance_of(market) for market in markets]
    return stances, targeted_positions(markets, [stance.conviction for stance in stances])


def _whole(ledgers: Sequence[Ledger]) -> pd.DataFrame:
    grid = Grid([ledger.calls for ledger in ledgers])
    present = [np.ones(len(ledger.position)) for ledger in ledgers]
    traded = np.flatnonzero(grid.own(present, 0.0).any(axis=1))
    totals = {
        name: grid.own([ledger.returns[name].to_numpy() for ledger in ledgers], 0.0).sum(axis=1)[traded]
        for name in ledgers[0].returns
    }
    totals["benchmark"] /= grid.latest(present).sum(axis=1)[traded]
    return pd.DataFrame(totals, grid.dates[traded])
