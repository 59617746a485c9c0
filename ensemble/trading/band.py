"""How fast a position should follow its score: the no-trade band and the trading rate that pay best."""

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, shift
from ensemble.core.risk import memory
from ensemble.core.window import DAILY_YEAR, pace
from ensemble.trading.forecast import Forecast
from ensemble.trading.moves import in_usual_moves
from ensemble.trading.step import least_loss

# Half-widths as shares of a full position, of which the widest never enters; and shares of the way to the
# band's edge that are traded on one bar, though never less than the buffer. Every pair is a pace, and
# a tie goes to the more eager one.
WIDTHS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
RATES = (1.0, 0.5, 0.25, 0.12, 0.06, 0.03)
PACES = np.array([(width, rate) for rate in RATES for width in WIDTHS])
RECORD_SPAN = 2000
# A score of 1 is first taken for a Sharpe ratio of 1, give or take this much. However poor its record, it
# counts for LEAST_SHARPE: whether to follow a forecast at all is for the supervisors to say.
PRIOR_DEVIATION = 1.0
LEAST_SHARPE = 0.5


def best_paces(forecast: Forecast, conviction: Floats, may_trade: Flags) -> Ints:
    """On each row, which of the `PACES` would have served best so far.

    Holding `h` when the conviction is `c` gives up `edge * (c - h)**2 / 2` a bar against holding `c`, where
    `edge` is what a conviction of 1 earns in a bar's usual moves. Every pace is followed through the past,
    and the one with the least such loss plus trading cost is used. So a dear market, a quiet one or a
    quickly fading forecast is followed slowly, and a forecast that never changes is followed in full.
    """
    execution = forecast.execution
    if not execution.is_paced or execution.select:
        return np.zeros(len(conviction), np.int8)
    costs = forecast.costs
    cost = np.nan_to_num(costs.trading(costs.close) / (costs.volatility * costs.to_price))[forecast.rows]
    decay = 1 - 2 / memory(RECORD_SPAN, forecast.bars_per_year)
    edge = _edge(forecast, conviction)
    return least_loss(np.array(conviction), may_trade, edge, cost, PACES, execution.buffer, decay).astype(
        np.int8
    )


def _edge(forecast: Forecast, conviction: Floats) -> Floats:
    """The slope of finished returns on the conviction, shrunk toward what the score claims.

    It is taken one standard error high, since scores are clipped at 1 and a short record that keeps the
    account out would otherwise cost years of a real edge.
    """
    earned = np.nan_to_num(in_usual_moves(forecast.fills, forecast.costs.volatility, 1)[forecast.rows])
    unfinished = forecast.fills.wait + 1
    products = shift(np.cumsum(conviction * earned), unfinished, 0.0)
    squares = shift(np.cumsum(conviction**2), unfinished, 0.0)

    claimed = 1 / np.sqrt(DAILY_YEAR * pace(forecast.bars_per_year))
    prior_weight = 1 / (PRIOR_DEVIATION * claimed) ** 2
    precision = prior_weight + squares
    slope = (prior_weight * claimed + products) / precision + 1 / np.sqrt(precision)
    return np.asarray(np.maximum(slope, LEAST_SHARPE * claimed))
