"""The no-trade band: how far a position may lag its forecast before catching up is worth the cost."""

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.jit import jit
from ensemble.core.window import pace
from ensemble.data.bar_size import TRADING_DAYS
from ensemble.trading.fills import shift
from ensemble.trading.forecast import Forecast
from ensemble.trading.labels import LIMIT
from ensemble.trading.volatility import memory

# Half-widths, as shares of a full position. The widest never enters.
WIDTHS = np.array([0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0])
RECORD_SPAN = 2000
# A score of 1 is first taken for a Sharpe ratio of 1, give or take this much. However poor its record, it
# counts for LEAST_SHARPE: whether to follow a forecast at all is for the supervisors to say.
PRIOR_DEVIATION, LEAST_SHARPE = 0.7, 0.5


def band_widths(forecast: Forecast, conviction: Floats) -> Floats:
    """For each row, the half-width that would have served best so far, as a share of a full position.

    Holding `h` when the conviction is `c` gives up `edge * (c - h)**2 / 2` a bar against holding `c`, where
    `edge` is what a conviction of 1 earns in a bar's usual moves. Every width is followed through the past,
    and the one with the least such loss plus trading cost is used. So a dear market, a quiet one or a
    quickly fading forecast gets a wide band, and a forecast that never changes gets none.
    """
    execution = forecast.execution
    if not execution.cost_band or execution.sizing == "unit":
        return np.zeros(len(conviction))
    cost = np.nan_to_num(forecast.costs.in_volatility()[0][forecast.rows])
    decay = 1 - 2 / memory(RECORD_SPAN, forecast.bars_per_year)
    best, records = np.zeros(len(conviction)), np.zeros((3, len(WIDTHS)))
    _choose(conviction, _edge(forecast, conviction), cost, WIDTHS, execution.buffer, decay, records, best)
    return best


def _edge(forecast: Forecast, conviction: Floats) -> Floats:
    """The slope of finished returns on the conviction, shrunk toward what the score claims."""
    earned = (forecast.fills.earned(1) / forecast.costs.volatility)[forecast.rows]
    earned = np.clip(np.nan_to_num(earned), -LIMIT, LIMIT)
    unfinished = forecast.fills.wait + 1
    products = shift(np.cumsum(conviction * earned), unfinished, 0.0)
    squares = shift(np.cumsum(conviction**2), unfinished, 0.0)

    claimed = 1 / np.sqrt(TRADING_DAYS * pace(forecast.bars_per_year))
    prior_weight = 1 / (PRIOR_DEVIATION * claimed) ** 2
    slope = (prior_weight * claimed + products) / (prior_weight + squares)
    return np.asarray(np.maximum(slope, LEAST_SHARPE * claimed))


@jit(allocates=False)
def _choose(
    conviction: Floats,
    edge: Floats,
    cost: Floats,
    widths: Floats,
    buffer: float,
    decay: float,
    records: Floats,
    best: Floats,
) -> None:
    held, lag, paid = records[0], records[1], records[2]
    started = False
    for row in range(len(conviction)):
        wanted, least_loss = conviction[row], np.inf
        for k in range(len(widths)):
            # All start from the first position, whose cost says nothing about how the forecast fades.
            old = held[k] if started else wanted
            new = old if old * wanted > 0 else 0.0
            if new == 0 or abs(wanted - new) > widths[k] + buffer:
                new = min(max(new, wanted - widths[k]), wanted + widths[k])
            held[k] = new
            lag[k] = decay * lag[k] + (wanted - new) ** 2 / 2
            paid[k] = decay * paid[k] + cost[row] * abs(new - old)
            loss = edge[row] * lag[k] + paid[k]
            if loss < least_loss:
                best[row], least_loss = widths[k], loss
        started = started or wanted != 0
