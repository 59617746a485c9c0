"""What fractional positions earn after costs, and the Sharpe ratio of that.

This is the quick measure by which candidates are compared: in `sweep`, `scan`, the choice of levels and the
pooled learners. The account itself holds whole lots and is marked in money, by `step`.
"""

from collections.abc import Sequence

import numpy as np

from ensemble.core.arrays import Floats, for_loops
from ensemble.core.jit import jit


def profit_after_costs(
    positions: Floats,
    earned: Floats,
    trading: Floats,
    holding: Floats | None = None,
    holding_short: Floats | None = None,
    *,
    starts_flat: bool = True,
) -> Floats:
    """What each position made, from its fill to the next one's.

        profit = position * earned - |change of position| * trading - |position| * holding

    `earned` and the costs are those of a position of 1, as (dates,) or (dates, markets). `positions` has that
    shape, or a first axis more for many candidates, and so has the result. A short pays `holding_short` where
    that is given. Unless it `starts_flat`, the first position is had for nothing.

    >>> profit_after_costs(np.array([1.0, -1.0]), np.array([2.0, 3.0]), np.full(2, 0.25)).tolist()
    [1.75, -3.5]
    """
    holding = np.zeros(earned.shape) if holding is None else holding
    terms = (earned, trading, holding, holding if holding_short is None else holding_short)
    candidates = for_loops(positions).reshape(-1, earned.size)
    markets = earned.size // len(earned)
    moves, trading, long, short = (for_loops(own).ravel() for own in terms)
    profit = _profit(candidates, moves, trading, long, short, markets, starts_flat)
    return profit.reshape(positions.shape)


def sharpe_ratios(returns: Floats, bars_per_year: float) -> Floats:
    """`mean / standard deviation * sqrt(bars_per_year)` for each row of (series, bars).

    It is NaN for returns that never vary.

    >>> sharpe_ratios(np.array([[0.02, -0.01, 0.02], [0.1, 0.1, 0.1]]), 12).round(6).tolist()
    [2.0, nan]
    """
    return np.asarray(_ratios(for_loops(returns)) * np.sqrt(bars_per_year))


def sharpes_of_outputs(
    outputs: Floats, lowest: float, earned: Floats, costs: Sequence[Floats], bars_per_year: float
) -> Floats:
    """The two together, for very many candidates on one market, with no table of profits between them.

    Each row of `outputs` is held as the position, from `lowest` to 1, and NaN is flat. `costs` are those of
    trading, and of holding long and short. The result is (candidates, 2): as it is, and less the mean move.
    """
    trading, long, short = map(for_loops, costs)
    ratios = _sharpes_of_outputs(for_loops(outputs), lowest, for_loops(earned), trading, long, short)
    return np.asarray(ratios * np.sqrt(bars_per_year))


@jit()
def _fill_profit(
    now: Floats, before: Floats, earned: Floats, trading: Floats, long: Floats, short: Floats, profit: Floats
) -> None:
    for k in range(len(profit)):
        holding = now[k] * (long[k] if now[k] > 0 else -short[k])
        profit[k] = now[k] * earned[k] - abs(now[k] - before[k]) * trading[k] - holding


# Free to add in any order, the processor takes several bars at once.
@jit(fastmath={"reassoc"})
def _ratio(returns: Floats) -> float:
    bars = len(returns)
    if bars < 2:
        return np.nan
    # Measured from the first return, those that never vary have no variance, even in the last bit.
    first = returns[0]
    total = 0.0
    squares = 0.0
    for bar in range(bars):
        total += returns[bar] - first
        squares += (returns[bar] - first) * (returns[bar] - first)
    variance = (squares - total * total / bars) / (bars - 1)
    return float((first + total / bars) / np.sqrt(variance)) if variance > 0 else np.nan


@jit()
def _profit(
    positions: Floats,
    earned: Floats,
    trading: Floats,
    long: Floats,
    short: Floats,
    markets: int,
    starts_flat: bool,
) -> Floats:
    """Each row is a flattened table, so a cell's previous position lies `markets` cells before it."""
    profit = np.empty(positions.shape)
    before = np.zeros(len(earned))
    for row in range(len(positions)):
        for cell in range(0 if starts_flat else markets):
            before[cell] = positions[row, cell]
        for cell in range(markets, len(earned)):
            before[cell] = positions[row, cell - markets]
        _fill_profit(positions[row], before, earned, trading, long, short, profit[row])
    return profit


@jit()
def _ratios(returns: Floats) -> Floats:
    ratios = np.empty(len(returns))
    for row in range(len(returns)):
        ratios[row] = _ratio(returns[row])
    return ratios


@jit()
def _sharpes_of_outputs(
    outputs: Floats, lowest: float, earned: Floats, trading: Floats, long: Floats, short: Floats
) -> Floats:
    bars, drift = len(earned), earned.mean()
    ratios = np.empty((len(outputs), 2))
    before = np.zeros(bars + 1)
    now = before[1:]
    profit = np.empty(bars)
    for row in range(len(outputs)):
        output = outputs[row]
        for bar in range(bars):
            position = output[bar] if output[bar] == output[bar] else 0.0
            position = position if position < 1.0 else 1.0
            now[bar] = position if position > lowest else lowest
        _fill_profit(now, before, earned, trading, long, short, profit)
        ratios[row, 0] = _ratio(profit)
        for bar in range(bars):
            profit[bar] -= now[bar] * drift
        ratios[row, 1] = _ratio(profit)
    return ratios
