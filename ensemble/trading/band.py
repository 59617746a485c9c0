"""How positions follow their targets: behind a no-trade band, as fast as pays, and under the cap.

Choosing the pace and keeping to it share a step, and compiled functions may call only those in their file.
"""

from math import isnan

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, Records, records, shift
from ensemble.core.jit import jit
from ensemble.core.risk import memory
from ensemble.core.window import DAILY_YEAR, pace
from ensemble.trading.forecast import Forecast
from ensemble.trading.moves import LIMIT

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
        edge, zeros = _edge(forecast, conviction), np.zeros(len(RULES))
        rules = records(width=RULES[:, 0], rate=RULES[:, 1], held=zeros, lag=zeros, paid=zeros)
        _choose(conviction, may_trade, edge, cost, rules, execution.buffer, decay, best)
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

    claimed = 1 / np.sqrt(DAILY_YEAR * pace(forecast.bars_per_year))
    prior_weight = 1 / (PRIOR_DEVIATION * claimed) ** 2
    precision = prior_weight + squares
    slope = (prior_weight * claimed + products) / precision + 1 / np.sqrt(precision)
    return np.asarray(np.maximum(slope, LEAST_SHARPE * claimed))


@jit(inline="always")
def _toward(held: float, target: float, band: float, rate: float, buffer: float) -> float:
    """One bar's trade: this share of the way to the band's nearer edge, and at least the buffer."""
    edge = min(max(held, target - band), target + band)
    stride = max(rate * abs(edge - held), buffer)
    return min(max(edge, held - stride), held + stride) if rate < 1 else edge


@jit()
def _choose(
    conviction: Floats,
    may_trade: Flags,
    edge: Floats,
    cost: Floats,
    rules: Records,
    buffer: float,
    decay: float,
    best: Ints,
) -> None:
    started = False
    for row in range(len(conviction)):
        wanted, least_loss = conviction[row], np.inf
        for k in range(len(rules)):
            rule = rules[k]
            # All start from the first position, whose cost says nothing about how the forecast fades.
            old = rule.held if started else wanted
            new = old if old * wanted > 0 else 0.0
            if may_trade[row] and (new == 0 or abs(wanted - new) > rule.width + buffer):
                new = _toward(new, wanted, rule.width, rule.rate, buffer)
            rule.held, gap = new, wanted - new
            rule.lag = decay * rule.lag + gap * gap / 2
            rule.paid = decay * rule.paid + cost[row] * abs(new - old)
            loss = edge[row] * rule.lag + rule.paid
            if loss < least_loss - TIE:
                best[row], least_loss = k, loss
        started |= wanted != 0


def follow_targets(rules: Records, late: Flags, cap: float, drift: float) -> tuple[Floats, Floats]:
    """(dates, markets) tables of positions, and of the units that they are counted as.

    Each date has two turns. The `late` markets go second, so the others know only their earlier targets.
    `cap` limits the whole exposure. `drift` is how far prices may move the value of a position's shares
    before they are counted again. `rules` has these fields for each date and market:

    - `target`, with the `band` and the `buffer` around it, and the `rate` at which it is approached;
    - the `lowest` and `highest` position, and the market's own `limit`;
    - `standing`, the published position or NaN;
    - the `exposure` and the `units` of a position of 1;
    - `may_trade`, `is_live` and `is_frozen`.
    """
    zeros, no = np.zeros(len(late)), np.zeros(len(late), bool)
    # The latest figures of each market: `asked` is the exposure of its target and `used` that of its count.
    # A free market's position is being decided.
    figures = dict.fromkeys(("previous", "position", "count", "asked", "used"), zeros)
    markets = records(late=late, has_turn=no, is_free=no, **figures)
    positions, counts = np.zeros((2, *rules.shape))
    _take_turns(rules, markets, cap, drift, positions, counts)
    return positions, counts


@jit()
def _take_turns(
    rules: Records, markets: Records, cap: float, drift: float, positions: Floats, counts: Floats
) -> None:
    for step in range(2 * len(rules)):
        t = step // 2
        today = rules[t]
        granted, room = _share_the_cap(today, markets, step % 2 == 1, cap)
        room -= _move(today, markets, granted)
        _cut_back(today, markets, granted, room)
        _trim(today, markets, cap - _count(today, markets, drift, t == 0))
        for k in range(len(markets)):
            positions[t, k], counts[t, k] = markets[k].position, markets[k].count


@jit(inline="always")
def _share_the_cap(today: Records, markets: Records, is_late_turn: bool, cap: float) -> tuple[float, float]:
    """Start a turn. Give the share of their targets that free markets are granted, and their room.

    Markets that are shut or published keep what they hold, and the rest share the cap in proportion.
    """
    room, requests, others_use, others_ask = cap, 0.0, 0.0, 0.0
    for k in range(len(markets)):
        rule, market = today[k], markets[k]
        market.has_turn, market.is_free = market.late == is_late_turn, False
        if not market.has_turn:
            others_use += market.used
            others_ask += market.asked
            continue
        market.previous, market.asked = market.position, abs(rule.target) * rule.exposure
        if not rule.is_live:
            market.position = market.count = 0.0
        if not isnan(rule.standing):
            market.position = rule.standing
            room -= abs(market.position) * rule.exposure
        elif rule.may_trade:
            market.is_free = True
            requests += market.asked
        elif market.count != 0:
            room -= abs(market.count) / rule.units * rule.exposure
    fair_share, room = room / (requests + others_ask), max(room - others_use, 0.0)
    granted = max(min(min(1.0, fair_share), room / requests), 0.0) if requests > 0 else 1.0
    return granted, room


@jit(inline="always")
def _move(today: Records, markets: Records, granted: float) -> float:
    """Move the free positions toward their targets, and return their exposure."""
    exposure = 0.0
    for k in range(len(markets)):
        rule, market = today[k], markets[k]
        if not market.is_free:
            continue
        old, lowest, highest = market.position, rule.lowest, rule.highest
        target, band, buffer = granted * rule.target, granted * rule.band, granted * rule.buffer
        # The cap may hold a position below its base, but only `_cut_back` makes it go there.
        new = min(max(old, min(lowest, granted * lowest)), max(highest, granted * highest))
        if new != old or new == 0 or abs(target - new) > band + buffer:
            new = _toward(new, target, band, rule.rate, buffer)
        if rule.is_frozen:
            new = min(max(new, min(old, 0.0)), max(old, 0.0))
        market.position = new + 0.0  # Adding zero drops the sign of -0.0.
        exposure += abs(new) * rule.exposure
    return exposure


@jit(inline="always")
def _cut_back(today: Records, markets: Records, granted: float, room: float) -> None:
    """Past the cap, the position that lags furthest above its target goes to it, and so on until all fit."""
    while room < -TIE:
        furthest, most = -1, 0.0
        for k in range(len(markets)):
            rule, market = today[k], markets[k]
            excess = (abs(market.position) - granted * abs(rule.target)) * rule.exposure
            if market.is_free and excess > most:
                furthest, most = k, excess
        if furthest < 0:
            break
        markets[furthest].position = granted * today[furthest].target + 0.0
        room += most


@jit(inline="always")
def _count(today: Records, markets: Records, drift: float, is_first_date: bool) -> float:
    """Count units again where the position changed or their value drifted, and return the whole exposure."""
    total = 0.0
    for k in range(len(markets)):
        rule, market = today[k], markets[k]
        if market.has_turn:
            position = market.position
            value = market.count / rule.units if market.count != 0 else 0.0
            has_drifted = (abs(value - position) > drift * abs(position)) | (abs(value) > rule.limit)
            if is_first_date | (position != market.previous) | (has_drifted & rule.may_trade):
                market.count, value = position * rule.units, position
            market.used = abs(value) * rule.exposure
        total += market.used
    return total


@jit(inline="always")
def _trim(today: Records, markets: Records, room: float) -> None:
    """Past the cap, the shares that prices have lifted furthest are counted again, until all fit."""
    while room < -TIE:
        furthest, most = -1, 0.0
        for k in range(len(markets)):
            rule, market = today[k], markets[k]
            excess = market.used - abs(market.position) * rule.exposure
            if market.has_turn & rule.may_trade & (excess > most):
                furthest, most = k, excess
        if furthest < 0:
            break
        rule, market = today[furthest], markets[furthest]
        market.count, market.used = market.position * rule.units, abs(market.position) * rule.exposure
        room += most
