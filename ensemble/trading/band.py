"""The no-trade band and the trading rate: how fast it pays a position to follow its forecast."""

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.jit import jit
from ensemble.core.window import pace
from ensemble.data.bar_size import TRADING_DAYS
from ensemble.trading.fills import shift
from ensemble.trading.forecast import Forecast
from ensemble.trading.labels import LIMIT
from ensemble.trading.volatility import memory

# Half-widths as shares of a full position, of which the widest never enters; and shares of the way to the
# band's edge that are traded on one bar, though never less than the buffer. Every pair is a rule, and
# a tie goes to the more eager one.
WIDTHS, RATES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0), (1.0, 0.5, 0.25, 0.12, 0.06, 0.03)
RULES = np.array([(width, rate) for rate in RATES for width in WIDTHS])
RECORD_SPAN = 2000
TIE = 1e-12
# A score of 1 is first taken for a Sharpe ratio of 1, give or take this much. However poor its record, it
# counts for LEAST_SHARPE: whether to follow a forecast at all is for the supervisors to say.
PRIOR_DEVIATION, LEAST_SHARPE = 1.0, 0.5


def trading_rules(forecast: Forecast, conviction: Floats, may_trade: Flags) -> Floats:
    """(rows, 2): the band's half-width and the trading rate that would have served best so far.

    Holding `h` when the conviction is `c` gives up `edge * (c - h)**2 / 2` a bar against holding `c`, where
    `edge` is what a conviction of 1 earns in a bar's usual moves. Every rule is followed through the past,
    and the one with the least such loss plus trading cost is used. So a dear market, a quiet one or a
    quickly fading forecast is followed slowly, and a forecast that never changes is followed in full.
    """
    execution, best = forecast.execution, np.zeros(len(conviction), np.int64)
    if execution.is_paced:
        costs = forecast.costs
        cost = np.nan_to_num(costs.trading(costs.close) / (costs.volatility * costs.to_price))[forecast.rows]
        decay = 1 - 2 / memory(RECORD_SPAN, forecast.bars_per_year)
        edge, records = _edge(forecast, conviction), np.zeros((3, len(RULES)))
        _choose(conviction, may_trade, edge, cost, RULES, execution.buffer, decay, records, best)
    return RULES[best]


def _edge(forecast: Forecast, conviction: Floats) -> Floats:
    """The slope of finished returns on the conviction, shrunk toward what the score claims.

    It is taken one standard error high, since scores are clipped at 1 and a short record that keeps the
    account out would otherwise cost years of a real edge.
    """
    earned = (forecast.fills.earned(1) / forecast.costs.volatility)[forecast.rows]
    earned = np.clip(np.nan_to_num(earned), -LIMIT, LIMIT)
    unfinished = forecast.fills.wait + 1
    products = shift(np.cumsum(conviction * earned), unfinished, 0.0)
    squares = shift(np.cumsum(conviction**2), unfinished, 0.0)

    claimed = 1 / np.sqrt(TRADING_DAYS * pace(forecast.bars_per_year))
    prior_weight = 1 / (PRIOR_DEVIATION * claimed) ** 2
    precision = prior_weight + squares
    slope = (prior_weight * claimed + products) / precision + 1 / np.sqrt(precision)
    return np.asarray(np.maximum(slope, LEAST_SHARPE * claimed))


@jit(allocates=False)
def _choose(
    conviction: Floats,
    may_trade: Flags,
    edge: Floats,
    cost: Floats,
    rules: Floats,
    buffer: float,
    decay: float,
    records: Floats,
    best: Ints,
) -> None:
    held, lag, paid = records[0], records[1], records[2]
    started = False
    for row in range(len(conviction)):
        wanted, least_loss = conviction[row], np.inf
        for k in range(len(rules)):
            width, rate = rules[k, 0], rules[k, 1]
            # All start from the first position, whose cost says nothing about how the forecast fades.
            old = held[k] if started else wanted
            new = old if old * wanted > 0 else 0.0
            if may_trade[row] and (new == 0 or abs(wanted - new) > width + buffer):
                edge_of_band = min(max(new, wanted - width), wanted + width)
                step = max(rate * abs(edge_of_band - new), buffer)
                new = min(max(edge_of_band, new - step), new + step)
            held[k] = new
            lag[k] = decay * lag[k] + (wanted - new) ** 2 / 2
            paid[k] = decay * paid[k] + cost[row] * abs(new - old)
            loss = edge[row] * lag[k] + paid[k]
            if loss < least_loss - TIE:
                best[row], least_loss = k, loss
        started = started or wanted != 0
