"""How positions follow their targets: behind a no-trade band, as fast as pays, and under the cap.

Choosing the pace and keeping to it share a step, and compiled functions may call only those in their file.
"""

from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.jit import jit
from ensemble.core.window import DAILY_YEAR, pace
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
                new = _toward(new, wanted, width, rate, buffer)
            held[k] = new
            lag[k] = decay * lag[k] + (wanted - new) ** 2 / 2
            paid[k] = decay * paid[k] + cost[row] * abs(new - old)
            loss = edge[row] * lag[k] + paid[k]
            if loss < least_loss - TIE:
                best[row], least_loss = k, loss
        started = started or wanted != 0


class Rules(NamedTuple):
    """What positions follow. Tables are (dates, markets), and the first seven are positions."""

    target: Floats
    band: Floats
    buffer: Floats
    lowest: Floats
    highest: Floats
    limit: Floats
    standing: Floats
    """The published position, or NaN."""
    rate: Floats
    exposure: Floats
    """The share of capital that a position of 1 puts to work."""
    units: Floats
    """The shares or contracts in a position of 1."""
    may_trade: Flags
    is_live: Flags
    is_frozen: Flags
    late: Flags
    """For each market, whether it closes after the others have filled."""
    cap: float
    drift: float
    """How far prices may move the value of a position's shares before they are counted again."""


class _State(NamedTuple):
    """Two tables to fill, and the latest figures of each market."""

    positions: Floats
    counts: Floats
    asked: Floats
    """The exposure of its target."""
    used: Floats
    """The exposure of its count."""
    has_turn: Flags
    is_free: Flags
    """Whether its position is being decided."""


def follow_targets(rules: Rules) -> tuple[Floats, Floats]:
    """Positions, and the units that they are counted as.

    Each date has two turns. The late markets go second, so the others know only their earlier targets.
    """
    table, markets = rules.target.shape, len(rules.late)
    state = _State(*np.zeros((2, *table)), *np.zeros((2, markets)), *np.zeros((2, markets), bool))
    _take_turns(rules, state)
    return state.positions, state.counts


@jit(allocates=False)
def _take_turns(rules: Rules, state: _State) -> None:
    for step in range(2 * len(rules.target)):
        t, is_late_turn = step // 2, step % 2 == 1
        _carry_over(rules, state, t, is_late_turn)
        granted, room = _share_the_cap(rules, state, t)
        room -= _move(rules, state, t, granted)
        _cut_back(rules, state, t, granted, room)
        _trim(rules, state, t, rules.cap - _count(rules, state, t))


@jit(inline="always")
def _carry_over(rules: Rules, state: _State, t: int, is_late_turn: bool) -> None:
    for k in range(len(rules.late)):
        is_published = not np.isnan(rules.standing[t, k])
        state.has_turn[k] = rules.late[k] == is_late_turn
        state.is_free[k] = state.has_turn[k] and rules.may_trade[t, k] and not is_published
        if not state.has_turn[k]:
            continue
        state.asked[k] = abs(rules.target[t, k]) * rules.exposure[t, k]
        if t > 0 and rules.is_live[t, k]:
            state.positions[t, k], state.counts[t, k] = state.positions[t - 1, k], state.counts[t - 1, k]
        if is_published:
            state.positions[t, k] = rules.standing[t, k]


@jit(inline="always")
def _share_the_cap(rules: Rules, state: _State, t: int) -> tuple[float, float]:
    """The share of their targets that the free markets are granted, and the exposure left for them.

    Markets that are shut or published keep what they hold, and the rest share the cap in proportion.
    """
    room, requests, others_use, others_ask = rules.cap, 0.0, 0.0, 0.0
    for k in range(len(rules.late)):
        if not state.has_turn[k]:
            others_use += state.used[k]
            others_ask += state.asked[k]
        elif state.is_free[k]:
            requests += state.asked[k]
        elif not np.isnan(rules.standing[t, k]):
            room -= abs(state.positions[t, k]) * rules.exposure[t, k]
        elif state.counts[t, k] != 0:
            room -= abs(state.counts[t, k]) / rules.units[t, k] * rules.exposure[t, k]
    fair_share, room = room / (requests + others_ask), max(room - others_use, 0.0)
    granted = max(min(1.0, fair_share, room / requests), 0.0) if requests > 0 else 1.0
    return granted, room


@jit(inline="always")
def _move(rules: Rules, state: _State, t: int, granted: float) -> float:
    """Move the free positions toward their targets, and return their exposure."""
    exposure = 0.0
    for k in range(len(rules.late)):
        if not state.is_free[k]:
            continue
        old, lowest, highest = state.positions[t, k], rules.lowest[t, k], rules.highest[t, k]
        target = granted * rules.target[t, k]
        band, buffer = granted * rules.band[t, k], granted * rules.buffer[t, k]
        # The cap may hold a position below its base, but only `_cut_back` makes it go there.
        new = min(max(old, min(lowest, granted * lowest)), max(highest, granted * highest))
        if new != old or new == 0 or abs(target - new) > band + buffer:
            new = _toward(new, target, band, rules.rate[t, k], buffer)
        if rules.is_frozen[t, k]:
            new = min(max(new, min(old, 0.0)), max(old, 0.0))
        state.positions[t, k] = new + 0.0  # Adding zero drops the sign of -0.0.
        exposure += abs(new) * rules.exposure[t, k]
    return exposure


@jit(inline="always")
def _cut_back(rules: Rules, state: _State, t: int, granted: float, room: float) -> None:
    """Past the cap, the position that lags furthest above its target goes to it, and so on until all fit."""
    while room < -TIE:
        furthest, most = -1, 0.0
        for k in range(len(rules.late)):
            excess = (abs(state.positions[t, k]) - granted * abs(rules.target[t, k])) * rules.exposure[t, k]
            if state.is_free[k] and excess > most:
                furthest, most = k, excess
        if furthest < 0:
            break
        state.positions[t, furthest] = granted * rules.target[t, furthest] + 0.0
        room += most


@jit(inline="always")
def _count(rules: Rules, state: _State, t: int) -> float:
    """Count units again where the position changed or their value drifted, and return the whole exposure."""
    total = 0.0
    for k in range(len(rules.late)):
        if state.has_turn[k]:
            position, units = state.positions[t, k], rules.units[t, k]
            value = state.counts[t, k] / units if state.counts[t, k] != 0 else 0.0
            has_drifted = (
                abs(value - position) > rules.drift * abs(position) or abs(value) > rules.limit[t, k]
            )
            if t == 0 or position != state.positions[t - 1, k] or (has_drifted and rules.may_trade[t, k]):
                state.counts[t, k], value = position * units, position
            state.used[k] = abs(value) * rules.exposure[t, k]
        total += state.used[k]
    return total


@jit(inline="always")
def _trim(rules: Rules, state: _State, t: int, room: float) -> None:
    """Past the cap, the shares that prices have lifted furthest are counted again, until all fit."""
    while room < -TIE:
        furthest, most = -1, 0.0
        for k in range(len(rules.late)):
            excess = state.used[k] - abs(state.positions[t, k]) * rules.exposure[t, k]
            if state.has_turn[k] and rules.may_trade[t, k] and excess > most:
                furthest, most = k, excess
        if furthest < 0:
            break
        position = state.positions[t, furthest]
        state.counts[t, furthest] = position * rules.units[t, furthest]
        state.used[furthest] = abs(position) * rules.exposure[t, furthest]
        room += most
