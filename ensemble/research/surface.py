"""The Sharpe ratios of very many candidates on one market, without a ledger for each."""

from dataclasses import replace

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.jit import jit
from ensemble.core.markets import Markets
from ensemble.trading.costs import CostModel
from ensemble.trading.execution import Execution
from ensemble.trading.money import years_elapsed
from ensemble.trading.moves import Fills, forward_fill, shift


class Scorer:
    """Trades an output as the position, clipped to [-1, 1], from fill to fill and after costs."""

    def __init__(self, markets: Markets, execution: Execution) -> None:
        market, dates = markets.traded, markets.index
        costs, fills = CostModel(market, execution, markets.bars_per_year), Fills.of(market, execution.fill)
        fills = replace(fills, price=forward_fill(fills.price))
        self.bars, self._annual = len(markets) - fills.wait, np.sqrt(markets.bars_per_year)
        # As in a ledger, the cost of a fill counts with the move that ended at it.
        earned = np.nan_to_num(shift(fills.earned(1))[: self.bars])
        self._earned, self._detrended = earned, earned - earned.mean()

        # Costs are in points, and a position in percent mode is as many shares as cost 1.
        units = 1 / fills.price if market.prices == "percent" else np.ones(len(dates))
        long_costs, short_costs = (shift(yearly * units) * years_elapsed(dates) for yearly in costs.yearly())
        by_fill = (costs.trading(fills.price) * units, long_costs, short_costs)
        rate, long, short = (np.nan_to_num(shift(cost, -fills.wait)) for cost in by_fill)
        self._terms = (rate, long, short, 0.0 if execution.long_only else -1.0)

    def sharpes(self, outputs: Floats) -> Floats:
        """From (candidates, bars), each one's annual ratio as it is and detrended. NaN if it never trades."""
        return np.asarray(_sharpes(outputs, self._earned, self._detrended, *self._terms) * self._annual)

    def detrended_returns(self, output: Floats) -> Floats:
        """What one output earned on each bar after costs, less what the market's drift gave it."""
        positions, costs = np.zeros(self.bars + 1), np.empty(self.bars)
        _trade(output, *self._terms, positions, costs)
        return np.asarray(positions[:-1] * self._detrended - costs)


@jit()
def _trade(
    output: Floats, rate: Floats, long: Floats, short: Floats, lowest: float, positions: Floats, costs: Floats
) -> None:
    """Fill in `costs`, and `positions` after its first place, which stays flat."""
    held = positions[1:]
    for bar in range(len(costs)):
        forecast = output[bar] if output[bar] == output[bar] else 0.0
        forecast = forecast if forecast < 1.0 else 1.0
        held[bar] = forecast if forecast > lowest else lowest
    for bar in range(len(costs)):
        carry = positions[bar] * (long[bar] if positions[bar] > 0 else -short[bar])
        costs[bar] = abs(held[bar] - positions[bar]) * rate[bar] + carry


# Free to add in any order, the processor takes several bars at once.
@jit(fastmath={"reassoc"})
def _ratio(held: Floats, earned: Floats, costs: Floats) -> float:
    total, squares, bars = 0.0, 0.0, len(costs)
    for bar in range(bars):
        net = held[bar] * earned[bar] - costs[bar]
        total += net
        squares += net * net
    variance = (squares - total * total / bars) / (bars - 1)
    return float(total / bars / np.sqrt(variance)) if variance > 0 else np.nan


@jit()
def _sharpes(
    outputs: Floats,
    earned: Floats,
    detrended: Floats,
    rate: Floats,
    long: Floats,
    short: Floats,
    lowest: float,
) -> Floats:
    ratios, positions, costs = np.empty((len(outputs), 2)), np.zeros(len(earned) + 1), np.empty(len(earned))
    for row in range(len(outputs)):
        _trade(outputs[row], rate, long, short, lowest, positions, costs)
        ratios[row, 0] = _ratio(positions, earned, costs)
        ratios[row, 1] = _ratio(positions, detrended, costs)
    return ratios
