"""The account's step: from its state, a date's prices and the targets, to orders and the next state.

Start at `step`. The rest follows in its order: money, any selection, positions, limits, then whole lots.
`layouts` describes every field. It is one file because compiled functions may call only those in their own.

`stakes`, `terms`, `quotes`, `targets` and `entries` each have a record for each market, and `k` is a market.
"""

from math import isnan
from typing import Any

import numpy as np

from ensemble.core.arrays import Flags, Floats, Ints, Records
from ensemble.core.jit import jit
from ensemble.trading.layouts import Factors, Rules

Record = Any

UNLIMITED = 1e30
TIE = 1e-12
SLACK = 1e-9
"""What dividing and multiplying may leave a whole number of lots short by."""
MOST_TILTS = 4
"""For the buffer, a full position with a base counts as at most this many tilts."""
FINE = 0.01
"""A lot with less than this share of the target volatility is simply rounded."""
# A trade must lower the tracking variance by this many times its cost times the target volatility, which
# repays it in about a month, and by a share of the lot's own variance, so that it is not undone tomorrow.
COST_AVERSION = 20.0
INERTIA = 0.1
MOST_RELUCTANCE = 0.5
RISK_HEADROOM = 0.95
"""A cut in risk goes to this share of the limit, so that the next small rise costs no trade."""

# The limits that can bind an order. `limits.NAMES` has their settings, in this order.
NO_LIMIT, EXPOSURE, LEVERAGE, MARGIN, CORRELATED_RISK, RISK, WEIGHT = range(7)
HOLDING, REDUCE_ONLY, CLOSED, ORDER, VOLUME = range(7, 12)
CAPS = (EXPOSURE, LEVERAGE, MARGIN, CORRELATED_RISK)
"""Those on a sum over all markets, each of the units held times `_per_unit`."""


@jit()
def step(
    money: Record,
    stakes: Records,
    terms: Records,
    rules: Rules,
    day: Record,
    quotes: Records,
    targets: Records,
    factors: Factors,
    entries: Records,
) -> None:
    """Take `money` and `stakes` from one close to the next. The orders are the changes in `ordered`."""
    interest = _interest(money, day)
    _mark(stakes, terms, quotes, entries)
    if not rules.fills_at_once:
        _fill(stakes, terms, quotes, entries)

    if money.is_ruined or money.wealth + interest + _profit(entries, terms, True) <= 0:
        _end_in_ruin(money, stakes)
        return

    # Markets that close late decide second, so the others know neither their targets nor their profit.
    for is_late in (False, True):
        has_turn = terms["is_late"] == is_late
        equity = _sized_on(money, rules, interest + _profit(entries, terms, is_late))
        if equity > 0 and has_turn.any():
            _observe(stakes, terms, quotes, has_turn)
            if rules.selects:
                targets = _selected(stakes, terms, day, quotes, targets, has_turn)
            positions = _next_positions(stakes, terms, rules, day, quotes, targets, factors, has_turn, equity)
            is_recounted = _count_units(stakes, terms, rules, quotes, targets, has_turn, equity, positions)
            _resume_limited(stakes, terms, quotes, targets, has_turn, is_recounted)
            may_order = _may_order(stakes, quotes, targets, has_turn, is_recounted)
            order_lots(stakes, terms, rules, day, quotes, factors, is_recounted, may_order, equity)

    _roll(stakes, quotes, entries)
    if rules.fills_at_once:
        _fill(stakes, terms, quotes, entries)
    _close_the_day(money, stakes, terms, rules, quotes, interest + _profit(entries, terms, True))


@jit()
def simulate(
    money: Records,
    stakes: Records,
    terms: Records,
    rules: Rules,
    days: Records,
    quotes: Records,
    targets: Records,
    factors: Factors,
    entries: Records,
    positions: Floats,
    holdings: Floats,
    limits: np.ndarray,
) -> int:
    """Step through the dates, and fill the (dates, markets) tables of `positions`, `holdings` and `limits`.

    Gives the number of dates before any ruin. `entries` is room for one date's.
    """
    for t in range(len(days)):
        step(money[0], stakes, terms, rules, days[t], quotes[t], targets[t], factors, entries)
        if money[0].is_ruined:
            return t
        for k in range(len(stakes)):
            positions[t, k] = stakes[k].count if terms[k].in_points else stakes[k].position
            holdings[t, k] = stakes[k].ordered
            limits[t, k] = stakes[k].limit
    return len(days)


@jit()
def mark_holdings(
    money: Records,
    stakes: Records,
    terms: Records,
    rules: Rules,
    days: Records,
    quotes: Records,
    holdings: Floats,
    last_dates: Ints,
    entries: Records,
    totals: Records,
) -> None:
    """The same steps for `holdings` that are already decided. It fills `totals`, which has a record a date.

    Each market is sold for good at its close on `last_dates`. `entries` has a row for each date, or just one
    where they are not wanted.
    """
    for t in range(len(days)):
        today = entries[t % len(entries)]
        interest = _interest(money[0], days[t])
        _mark(stakes, terms, quotes[t], today)
        if not rules.fills_at_once:
            _fill(stakes, terms, quotes[t], today)
        for k in range(len(stakes)):
            if t <= last_dates[k]:
                _order(stakes[k], holdings[t, k])
        _roll(stakes, quotes[t], today)
        if rules.fills_at_once:
            _fill(stakes, terms, quotes[t], today)

        total = totals[t]
        for k in range(len(stakes)):
            if t == last_dates[k]:
                _sell_at_the_close(stakes[k], terms[k], quotes[t, k], today[k])
            total.gross += today[k].gross
            total.costs += today[k].trading_cost + today[k].holding_cost
        _close_the_day(money[0], stakes, terms, rules, quotes[t], interest + _profit(today, terms, True))
        total.interest = interest
        total.equity = money[0].equity
        total.cash = money[0].cash


# Money.


@jit()
def _interest(money: Record, day: Record) -> float:
    return float(money.cash * day.interest + min(money.cash, 0.0) * day.loan_spread)


@jit()
def _mark(stakes: Records, terms: Records, quotes: Records, entries: Records) -> None:
    """Open each market's entry with what the units held have made and cost since its last close."""
    for k in range(len(stakes)):
        stake, quote, entry = stakes[k], quotes[k], entries[k]
        entry.held = stake.held
        entry.was_ordered = stake.ordered
        entry.traded = entry.gross = entry.trading_cost = entry.holding_cost = 0.0
        if not quote.has_bar:
            continue
        # A share is paid for, so the exchange rate moves its whole value. A future's moves only its profit.
        old_value_per_point = quote.value_per_point if terms[k].is_future else stake.value_per_point
        entry.gross = stake.held * (quote.close * quote.value_per_point - stake.close * old_value_per_point)
        entry.gross += stake.held * quote.spread_gain
        entry.holding_cost = abs(stake.held) * (quote.long_cost if stake.held > 0 else quote.short_cost)
        stake.close = quote.close
        stake.value_per_point = quote.value_per_point


@jit()
def _fill(stakes: Records, terms: Records, quotes: Records, entries: Records) -> None:
    """Fill the waiting orders where the market can be traded, and mark what was bought to the close."""
    for k in range(len(stakes)):
        stake, quote, entry = stakes[k], quotes[k], entries[k]
        if isnan(quote.fill_price):
            continue
        bought = stake.ordered - stake.held
        entry.gross += bought * (quote.close - quote.fill_price) * quote.value_per_point
        entry.traded = stake.unfilled
        entry.trading_cost = stake.unfilled * quote.fill_cost
        for leg in (stake.closing, stake.unfilled - stake.closing):
            entry.trading_cost += _commission_top_up(leg, quote.fill_commission, terms[k], quote)
        entry.held = stake.held = stake.ordered
        stake.unfilled = stake.closing = 0.0


@jit()
def _commission_top_up(units: float, commission: float, own_terms: Record, quote: Record) -> float:
    """What a fill of so many units, at this `commission` for each, lacks of the minimum."""
    if units < TIE:
        return 0.0
    return float(max(own_terms.min_commission * quote.value_per_point - units * commission, 0.0))


@jit()
def _order(stake: Record, holding: float) -> None:
    stake.unfilled += abs(holding - stake.ordered)
    stake.ordered = holding


@jit()
def _roll(stakes: Records, quotes: Records, entries: Records) -> None:
    """Where the month changes, the day's order becomes two: sell all of the old, and buy the new holding."""
    for k in range(len(stakes)):
        if quotes[k].rolls and quotes[k].has_bar:
            stake, old = stakes[k], entries[k].was_ordered
            stake.unfilled += abs(old) + abs(stake.ordered) - abs(stake.ordered - old)
            stake.closing += abs(old)


@jit()
def _sell_at_the_close(stake: Record, own_terms: Record, quote: Record, entry: Record) -> None:
    _order(stake, 0.0)
    entry.traded += stake.unfilled
    entry.trading_cost += stake.unfilled * quote.close_cost
    entry.trading_cost += _commission_top_up(stake.unfilled, quote.close_commission, own_terms, quote)
    stake.held = stake.unfilled = stake.closing = 0.0


@jit()
def _profit(entries: Records, terms: Records, with_late: bool) -> float:
    profit = 0.0
    for k in range(len(entries)):
        if with_late or not terms[k].is_late:
            profit += entries[k].gross - entries[k].trading_cost - entries[k].holding_cost
    return profit


@jit()
def _wealth_after(money: Record, rules: Rules, profit: float) -> float:
    wealth = money.wealth + profit
    return float(wealth if rules.keeps_gains else min(wealth, money.capital))


@jit()
def _sized_on(money: Record, rules: Rules, profit: float) -> float:
    return _wealth_after(money, rules, profit) if rules.sizes_on_equity else float(money.capital)


@jit()
def _close_the_day(
    money: Record, stakes: Records, terms: Records, rules: Rules, quotes: Records, profit: float
) -> None:
    money.wealth = _wealth_after(money, rules, profit)
    money.equity = max(money.wealth, 0.0) if rules.compounds else money.capital
    money.cash = money.equity
    for k in range(len(stakes)):
        if not terms[k].is_future:
            money.cash -= stakes[k].held * quotes[k].exposure
    if not rules.keeps_gains:
        # A gain is taken out only once it is cash. Nobody borrows past the cap to take it out sooner.
        money.cash = max(money.cash, min(1 - rules.max_exposure, 0.0) * money.equity)


@jit()
def _end_in_ruin(money: Record, stakes: Records) -> None:
    money.is_ruined = True
    money.wealth = money.equity = money.cash = 0.0
    for k in range(len(stakes)):
        stake = stakes[k]
        stake.position = stake.count = stake.ordered = stake.held = stake.unfilled = 0.0
        stake.limit = NO_LIMIT


# Selection.


@jit()
def _selected(
    stakes: Records, terms: Records, day: Record, quotes: Records, targets: Records, has_turn: Flags
) -> Records:
    """The targets, with an equal weight for each market of this turn that has a place."""
    markets = len(stakes)
    sides = np.zeros(markets)
    can_swap = np.zeros(markets, np.bool_)
    may_enter = np.zeros(markets, np.bool_)
    for k in range(markets):
        if quotes[k].is_live or not has_turn[k]:
            sides[k] = np.sign(stakes[k].position)
        can_swap[k] = has_turn[k] and targets[k].may_swap and not stakes[k].is_stuck
        rank, keep = targets[k].long_rank, day.long_keep
        if sides[k] < 0:
            rank, keep = targets[k].short_rank, day.short_keep
        may_enter[k] = not terms[k].reduces_only
        if can_swap[k] and (terms[k].is_closed or not 0 < rank <= keep):
            sides[k] = 0.0

    long_ranks, short_ranks = targets["long_rank"], targets["short_rank"]
    _fill_places(1.0, day.long_places, long_ranks, stakes, quotes, targets, can_swap, may_enter, sides)
    _fill_places(-1.0, day.short_places, short_ranks, stakes, quotes, targets, can_swap, may_enter, sides)

    selected = targets.copy()
    for k in range(markets):
        if not has_turn[k]:
            continue
        target = selected[k]
        target.side = sides[k]
        target.tilt = sides[k] * target.full / max(day.long_places if sides[k] > 0 else day.short_places, 1)
        is_swapped = sides[k] != np.sign(stakes[k].position)
        target.may_trade = can_swap[k] and (target.may_trade or is_swapped)
    return selected


@jit()
def _fill_places(
    side: float,
    places: int,
    ranks: Ints,
    stakes: Records,
    quotes: Records,
    targets: Records,
    can_swap: Flags,
    may_enter: Flags,
    sides: Floats,
) -> None:
    """Give one side's free places to the best that have none, in `sides`, or take the worst's if too many do.

    A halted or barred market is passed over. One that is only shut today has its place saved until it opens.
    """
    free = places
    unsold = 0
    for k in range(len(stakes)):
        if sides[k] == side:
            free -= 1
        elif stakes[k].held * side > 0 and _is_tied_up(stakes[k], quotes[k], targets[k]):
            unsold += 1
    if 0 <= free <= unsold:
        return

    # Of equal ranks, one that is held comes first, and then the names decide.
    markets = len(stakes)
    leaving = np.zeros(markets)
    entering = np.zeros(markets)
    for k in range(markets):
        place = (2.0 * ranks[k] + (stakes[k].position * side <= 0)) * markets + k + 1
        is_halted = stakes[k].is_stuck or (can_swap[k] and quotes[k].is_frozen)
        if sides[k] == side and can_swap[k]:
            leaving[k] = place
        if ranks[k] > 0 and sides[k] == 0 and may_enter[k] and not is_halted:
            entering[k] = 1 / place

    while free < 0:
        k = _largest(leaving)
        if k < 0:
            break
        sides[k] = leaving[k] = 0.0
        free += 1
    while free > unsold:
        k = _largest(entering)
        if k < 0:
            break
        entering[k] = 0.0
        free -= 1
        if can_swap[k]:
            sides[k] = side


@jit()
def _largest(amounts: Floats) -> int:
    """The place of the first of the largest positive amounts, or -1 if there is none.

    Few are taken on one date, so this is quicker than a sort, both to run and to compile.
    """
    best, largest = -1, 0.0
    for k in range(len(amounts)):
        if amounts[k] > largest:
            best, largest = k, amounts[k]
    return best


@jit()
def _is_tied_up(stake: Record, quote: Record, target: Record) -> bool:
    """Whether a holding cannot be sold yet. With neither bars nor membership, it is taken for paid out."""
    if quote.has_bar:
        return bool(stake.is_stuck)
    return bool(target.is_member and stake.exposure > 0)


# Positions.


@jit()
def _observe(stakes: Records, terms: Records, quotes: Records, has_turn: Flags) -> None:
    """Take in today's figures of the markets whose turn it is."""
    for k in range(len(stakes)):
        if has_turn[k]:
            stake, quote = stakes[k], quotes[k]
            stake.exposure = quote.exposure
            stake.face = quote.face
            stake.margin = terms[k].margin * quote.value_per_point
            stake.risk = quote.risk
            if quote.has_bar or quote.is_stale:
                stake.limit = NO_LIMIT
            stake.is_stuck = isnan(quote.fill_price) and (quote.has_bar or stake.unfilled > 0)


@jit()
def _equity_per_unit(stake: Record, own_terms: Record, rules: Rules) -> float:
    """A position of 1 holds one unit for each such sum of equity."""
    return float(rules.capital if own_terms.in_points or stake.exposure <= 0 else stake.exposure)


@jit()
def _weight(stake: Record, own_terms: Record, rules: Rules) -> float:
    """The exposure of a position of 1, as a share of equity. For a share it is 1."""
    return float(stake.exposure / _equity_per_unit(stake, own_terms, rules))


@jit()
def _cap(rules: Rules, cap: int) -> float:
    """One of the `CAPS`, as a multiple of equity."""
    return (rules.max_exposure, rules.max_leverage, rules.max_margin, rules.max_correlated_risk)[cap - 1]


@jit()
def _per_unit(stake: Record, cap: int) -> float:
    """The money that a unit counts for under one of the `CAPS`. A delisted market counts for none."""
    if stake.exposure <= 0:
        return 0.0
    return float((stake.exposure, stake.face, stake.margin, stake.risk)[cap - 1])


@jit()
def _in_use(stake: Record, units: float, equity: float, cap: int) -> float:
    """How much of a cap so many units take. What cannot be sold now takes its own, if that is more."""
    unsold = abs(stake.held) if stake.is_stuck else 0.0
    return float(max(abs(units), unsold) * _per_unit(stake, cap) / equity)


@jit()
def _clip(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


@jit()
def _bounds(target: Record, own_terms: Record, rules: Rules, weight: float) -> tuple[float, float]:
    """The lowest and highest position: on the conviction's side of the base, and within the market's cap."""
    limit = own_terms.max_weight / weight if weight > 0 else UNLIMITED
    floor = 0.0 if rules.long_only else -limit
    reach = target.full if rules.has_base else UNLIMITED
    lowest = target.neutral - reach if target.side < 0 else target.neutral
    highest = target.neutral + reach if target.side > 0 else target.neutral
    return _clip(lowest, floor, limit), _clip(highest, floor, limit)


@jit()
def _next_positions(
    stakes: Records,
    terms: Records,
    rules: Rules,
    day: Record,
    quotes: Records,
    targets: Records,
    factors: Factors,
    has_turn: Flags,
    equity: float,
) -> Floats:
    """Each market's position: its last one, moved toward as much of its target as the caps allow."""
    markets = len(stakes)
    positions = np.zeros(markets)
    aims = np.zeros(markets)
    weights = np.zeros(markets)
    is_free = np.zeros(markets, np.bool_)
    for k in range(markets):
        stake, target = stakes[k], targets[k]
        if has_turn[k] and not quotes[k].is_live:
            stake.position = 0.0
        positions[k] = aims[k] = stake.position
        if has_turn[k]:
            weights[k] = _weight(stake, terms[k], rules)
            lowest, highest = _bounds(target, terms[k], rules, weights[k])
            aims[k] = _clip(target.neutral + target.tilt, lowest, highest)
            stake.asked = abs(aims[k]) * weights[k]
            is_free[k] = target.may_trade and not stake.is_stuck
            if is_free[k] and abs(target.neutral + target.tilt) * weights[k] > terms[k].max_weight + SLACK:
                stake.limit = WEIGHT

    granted = min(_within_risk(stakes, terms, rules, factors, day.period, aims), 1.0)
    tightest = RISK
    rooms = np.zeros(len(CAPS) + 1)
    for cap in CAPS:
        if _cap(rules, cap) < UNLIMITED:
            share, rooms[cap] = _share_the_cap(stakes, terms, rules, quotes, has_turn, is_free, equity, cap)
            if share < granted:
                granted, tightest = share, cap

    for k in range(markets):
        if is_free[k] and aims[k] != 0 and granted < 1 - SLACK:
            stakes[k].limit = tightest
        aims[k] *= granted
        if has_turn[k] and targets[k].may_trade:
            old = positions[k]
            new = _follow(old, aims[k], granted, targets[k], terms[k], rules, weights[k])
            if quotes[k].is_frozen or stakes[k].is_stuck:
                new = _clip(new, min(old, 0.0), max(old, 0.0))
            positions[k] = new + 0.0  # Adding zero drops the sign of -0.0.

    for cap in CAPS:
        if _cap(rules, cap) < UNLIMITED:
            _trim_laggards(stakes, terms, rules, quotes, is_free, aims, equity, cap, rooms[cap], positions)

    # Slow positions can be left too large by a jump in volatility.
    share = _within_risk(stakes, terms, rules, factors, day.period, positions)
    for k in range(markets):
        if share < 1 - SLACK and is_free[k] and positions[k] != 0:
            positions[k] *= share * RISK_HEADROOM
            stakes[k].limit = RISK
    return positions


@jit()
def _within_risk(
    stakes: Records, terms: Records, rules: Rules, factors: Factors, period: int, positions: Floats
) -> float:
    """The multiple of these positions at which their expected volatility is `max_risk`.

    That volatility is `sqrt(r' C r)`, where `r` is each position's own, and `C` the correlations.
    """
    if rules.max_risk >= UNLIMITED:
        return UNLIMITED
    axes, weights = factors.axes[period], factors.weights[period]
    on_factors = np.zeros(len(weights))
    variance = 0.0
    for k in range(len(stakes)):
        if positions[k] == 0:
            continue
        risk = positions[k] * stakes[k].risk / _equity_per_unit(stakes[k], terms[k], rules)
        variance += risk * risk
        for factor in range(len(weights)):
            loading = axes[k, factor] * risk
            variance += 2 * weights[factor] * loading * on_factors[factor]
            on_factors[factor] += loading
    return float(rules.max_risk / np.sqrt(variance)) if variance > 0 else UNLIMITED


@jit()
def _share_the_cap(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    has_turn: Flags,
    is_free: Flags,
    equity: float,
    cap: int,
) -> tuple[float, float]:
    """The share of their targets that the free markets are granted, and how much of the cap is open to them.

    Markets that are shut, stuck or waiting keep what they hold, and the rest share what is left in proportion
    to what they ask for. Those of the other turn have a claim to their share, and keep what they use.
    """
    left = _cap(rules, cap)
    free_ask = 0.0
    others_ask = 0.0
    others_use = 0.0
    barred_ask = 0.0
    barred_use = 0.0
    for k in range(len(stakes)):
        stake = stakes[k]
        asked = stake.asked * (_per_unit(stake, cap) / stake.exposure) if stake.exposure > 0 else 0.0
        if is_free[k]:
            free_ask += asked
            most = _most_counted(stake, terms[k], quotes[k]) * _per_unit(stake, cap) / equity
            if most < asked:
                barred_ask += asked
                barred_use += most
            continue
        units = min(abs(stake.count), _most_counted(stake, terms[k], quotes[k]))
        if has_turn[k]:
            left -= _in_use(stake, units if quotes[k].is_live else 0.0, equity, cap)
        else:
            others_ask += asked
            others_use += _in_use(stake, units, equity, cap)

    room = max(left - others_use, 0.0)
    if free_ask == 0:
        return 1.0, room
    granted = min(left / (free_ask + others_ask), room / free_ask)
    if barred_ask > 0 and barred_use <= room:
        # What they ask for beyond their own limits is left to the rest.
        rest = max(free_ask - barred_ask, TIE)
        granted = max(granted, min((left - barred_use) / (rest + others_ask), (room - barred_use) / rest))
    return _clip(granted, 0.0, 1.0), room


@jit()
def _most_counted(stake: Record, own_terms: Record, quote: Record) -> float:
    """The most of a position's units that count under the caps, which is as many as may be held.

    A contract's all count, since its neighbours hold what it may not.
    """
    if own_terms.is_contract:
        return UNLIMITED
    if own_terms.reduces_only:
        return 0.0 if own_terms.is_closed else float(abs(stake.ordered))
    return float(own_terms.most_lots_held * quote.lot)


@jit()
def _trim_laggards(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    is_free: Flags,
    aims: Floats,
    equity: float,
    cap: int,
    room: float,
    positions: Floats,
) -> None:
    """Past the cap, the position that lags furthest above its aim goes to it, and so on until all fit."""
    excess = np.zeros(len(stakes))
    for k in range(len(stakes)):
        if is_free[k]:
            weight = _per_unit(stakes[k], cap) / _equity_per_unit(stakes[k], terms[k], rules)
            most = _most_counted(stakes[k], terms[k], quotes[k]) * _per_unit(stakes[k], cap) / equity
            used = min(abs(positions[k]) * weight, most)
            room -= used
            excess[k] = used - abs(aims[k]) * weight
    while room < -TIE:
        k = _largest(excess)
        if k < 0:
            break
        room += excess[k]
        excess[k] = 0.0
        positions[k] = aims[k] + 0.0
        stakes[k].limit = cap


@jit()
def _follow(
    old: float, aim: float, granted: float, target: Record, own_terms: Record, rules: Rules, weight: float
) -> float:
    """One market's next position. It stays put within the band and the buffer around its aim."""
    # A tilt is not traded more finely than its base is let drift, but a small one must still show.
    drifting_base = abs(target.neutral) if rules.drift > 0 else 0.0
    buffer = granted * rules.buffer * min(target.full + drifting_base, MOST_TILTS * target.full)
    band = granted * target.band * target.full

    # The cap may hold a position below its base, but does not push it there at this stage.
    lowest, highest = _bounds(target, own_terms, rules, weight)
    new = _clip(old, min(lowest, granted * lowest), max(highest, granted * highest))
    if new != old or new == 0 or abs(aim - new) > band + buffer:
        return _toward(new, aim, band, target.rate, buffer)
    return new


@jit(inline="always")
def _toward(position: float, aim: float, band: float, rate: float, buffer: float) -> float:
    """One bar's trade: this share of the way to the band's nearer edge, and at least the buffer."""
    edge = min(max(position, aim - band), aim + band)
    stride = max(rate * abs(edge - position), buffer)
    return min(max(edge, position - stride), position + stride) if rate < 1 else edge


@jit()
def _count_units(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    targets: Records,
    has_turn: Flags,
    equity: float,
    positions: Floats,
) -> Flags:
    """Adopt the `positions`, and say whose `count` of units changed.

    Units are counted again where the position changed, or where prices and equity have taken their weight
    too far from it. Past the cap so are those that have grown the most, until all fit.
    """
    markets = len(stakes)
    is_recounted = np.zeros(markets, np.bool_)
    fresh_counts = np.zeros(markets)
    is_free = np.zeros(markets, np.bool_)
    for k in range(markets):
        stake = stakes[k]
        if has_turn[k]:
            fresh = fresh_counts[k] = positions[k] * equity / _equity_per_unit(stake, terms[k], rules)
            may_trade = is_free[k] = targets[k].may_trade and not stake.is_stuck
            has_drifted = abs(stake.count - fresh) > rules.drift * abs(fresh)
            is_too_large = abs(stake.count) * stake.exposure / equity > terms[k].max_weight
            has_changed = positions[k] != stake.position
            if rules.holds_weights and may_trade and positions[k] * stake.position > 0:
                has_changed = False  # A new weight on the same side counts as drift.
            if has_changed or not quotes[k].is_live or (may_trade and (has_drifted or is_too_large)):
                is_recounted[k] = stake.count != fresh
                stake.count = fresh
            stake.position = positions[k]

    excess = np.zeros(markets)
    for cap in CAPS:
        room = _cap(rules, cap)
        if room >= UNLIMITED:
            continue
        for k in range(markets):
            stake = stakes[k]
            units = min(abs(stake.count), _most_counted(stake, terms[k], quotes[k]))
            room -= _in_use(stake, units, equity, cap)
            if is_free[k]:
                excess[k] = (units - abs(fresh_counts[k])) * _per_unit(stake, cap) / equity
        while room < -TIE:
            k = _largest(excess)
            if k < 0:
                break
            room += excess[k]
            excess[k] = 0.0
            stakes[k].count = fresh_counts[k]
            stakes[k].limit = cap
            is_recounted[k] = True
    return is_recounted


# Limits on holdings and orders. They leave the position as it is: it stays the ideal that others track.


@jit()
def within_limits(wanted: float, stake: Record, own_terms: Record, quote: Record) -> tuple[float, int]:
    """The nearest holding that the market's own limits allow next, and the limit that kept it from `wanted`.

    The size of an order comes last, so that it is never passed: too large a holding is sold in pieces.
    """
    holding, limit = wanted, NO_LIMIT
    slack = SLACK * quote.lot
    largest = own_terms.most_lots_held * quote.lot
    if abs(holding) > largest + slack:
        holding, limit = np.sign(holding) * largest, HOLDING
    if own_terms.is_closed and holding != 0:
        holding, limit = 0.0, CLOSED
    if own_terms.reduces_only and abs(holding - _kept(holding, stake)) > slack:
        holding, limit = _kept(holding, stake), REDUCE_ONLY

    largest = min(own_terms.most_lots_ordered, quote.most_lots_traded) * quote.lot
    if abs(holding - stake.ordered) > largest + slack and not quote.is_stale:
        holding = stake.ordered + np.sign(holding - stake.ordered) * largest
        limit = VOLUME if quote.most_lots_traded < own_terms.most_lots_ordered else ORDER
    return (0.0 if abs(holding) < slack else holding), limit


@jit()
def _kept(holding: float, stake: Record) -> float:
    """The part of a new holding that is held already."""
    return _clip(holding, min(stake.ordered, 0.0), max(stake.ordered, 0.0))


@jit()
def _resume_limited(
    stakes: Records, terms: Records, quotes: Records, targets: Records, has_turn: Flags, is_recounted: Flags
) -> None:
    """Add to `is_recounted` the holdings that a limit has kept from their count, or that pass a new one.

    An unfinished order, and a holding that must shrink, do not wait for the next rebalancing.
    """
    for k in range(len(stakes)):
        stake, quote, target = stakes[k], quotes[k], targets[k]
        if not has_turn[k] or (stake.is_stuck and not quote.is_stale):
            continue
        is_too_large = (
            terms[k].is_closed or abs(stake.ordered) > (terms[k].most_lots_held + SLACK) * quote.lot
        )
        if stake.ordered != 0 and (quote.is_stale or (is_too_large and target.may_swap)):
            is_recounted[k] = True
        is_due = (stake.is_behind and target.may_swap) or (stake.is_diverted and target.may_trade)
        if is_due and not (quote.is_frozen and stake.count != _kept(stake.count, stake)):
            is_recounted[k] = True


@jit()
def hold_back_purchases(
    stakes: Records, rules: Rules, quotes: Records, equity: float, holdings: Floats, limits: Ints
) -> None:
    """While sales are worked off in pieces, purchases share what room those leave under the caps."""
    for cap in CAPS:
        excess = -_cap(rules, cap)
        bought = 0.0
        for k in range(len(stakes)):
            excess += _in_use(stakes[k], holdings[k], equity, cap)
            bought += abs(holdings[k] - _kept(holdings[k], stakes[k])) * _per_unit(stakes[k], cap) / equity
        if excess <= SLACK or bought == 0:
            continue
        granted = max(1 - excess / bought, 0.0)
        for k in range(len(stakes)):
            kept = _kept(holdings[k], stakes[k])
            if holdings[k] != kept and _per_unit(stakes[k], cap) > 0:
                holdings[k] = kept + _rounded(granted * (holdings[k] - kept), quotes[k].lot, 0.0)
                limits[k] = cap
                stakes[k].is_behind = True


# Whole lots.


@jit()
def _may_order(
    stakes: Records, quotes: Records, targets: Records, has_turn: Flags, is_recounted: Flags
) -> Flags:
    """The markets whose holding may change to suit the others, though their own count has not."""
    may_order = np.zeros(len(stakes), np.bool_)
    for k in range(len(stakes)):
        is_tradable = targets[k].may_trade and not quotes[k].is_frozen and not stakes[k].is_stuck
        may_order[k] = has_turn[k] and quotes[k].has_bar and (is_recounted[k] or is_tradable)
    return may_order


@jit()
def order_lots(
    stakes: Records,
    terms: Records,
    rules: Rules,
    day: Record,
    quotes: Records,
    factors: Factors,
    is_recounted: Flags,
    may_order: Flags,
    equity: float,
) -> None:
    """Order whole lots for the counts, within the limits. Shares round down, and contracts are tracked."""
    markets = len(stakes)
    holdings = np.zeros(markets)
    limits = np.zeros(markets, np.int64)
    is_free = np.zeros(markets, np.bool_)
    strides = np.zeros(markets)
    has_contracts = rules.whole_lots and terms["is_contract"].any()
    needs_stand_ins = has_contracts and _is_any_barred(stakes, terms, quotes)
    is_any_behind = stakes["is_behind"].any()
    for k in range(markets):
        stake, lot = stakes[k], quotes[k].lot
        holdings[k] = stake.ordered
        is_free[k] = has_contracts and terms[k].is_contract and may_order[k]
        if is_recounted[k] or is_free[k]:
            wanted = whole_count(stake, terms[k], lot) if rules.whole_lots else stake.count
            is_limited = within_limits(wanted, stake, terms[k], quotes[k])[1] != NO_LIMIT
            stands_in = bool(needs_stand_ins and not is_limited)
            if is_free[k] and stake.count != 0:
                strides[k] = _stride(stake, rules, lot, equity, stands_in)
            if strides[k] > 0 or not is_recounted[k]:
                wanted = stake.ordered
            if is_free[k]:
                side = np.sign(stake.count)
                wanted = side * _clip(side * wanted, 0.0, _most(stake, terms[k], lot, equity))
            holdings[k], limits[k] = within_limits(wanted, stake, terms[k], quotes[k])
            stake.is_behind = limits[k] >= ORDER
            stake.is_diverted = is_limited or stands_in
        is_any_behind |= stake.is_behind

    if has_contracts:
        _round_down_to_fit(stakes, terms, rules, quotes, is_free, equity, holdings, limits)
    if is_any_behind:
        hold_back_purchases(stakes, rules, quotes, equity, holdings, limits)
    if has_contracts:
        rooms = _sell_to_fit(stakes, terms, rules, quotes, may_order, equity, holdings, limits)
        _track(stakes, terms, rules, quotes, factors, day.period, strides, equity, rooms, holdings, limits)

    for k in range(markets):
        if holdings[k] != stakes[k].ordered:
            _order(stakes[k], holdings[k] + 0.0)
        if limits[k] != NO_LIMIT:
            stakes[k].limit = limits[k]
            stakes[k].is_behind |= limits[k] >= ORDER


@jit()
def whole_count(stake: Record, own_terms: Record, lot: float) -> float:
    """The count in whole lots: the nearest for a contract, and rounded down for a share."""
    return _rounded(stake.count, lot, 0.5 if own_terms.is_contract else SLACK)


@jit()
def _rounded(units: float, lot: float, allowance: float) -> float:
    """Whole lots, toward 0 after adding this share of a lot."""
    return float(np.trunc(units / lot + np.sign(units) * allowance) * lot)


@jit()
def _most(stake: Record, own_terms: Record, lot: float, equity: float) -> float:
    """The largest holding within the market's own cap."""
    return _rounded(own_terms.max_weight * equity / max(stake.exposure, SLACK), lot, SLACK)


@jit()
def _is_any_barred(stakes: Records, terms: Records, quotes: Records) -> bool:
    """Whether `max_holding` or `trading` keeps any market a lot or more from its count."""
    for k in range(len(stakes)):
        stake, lot = stakes[k], quotes[k].lot
        allowed = min(abs(stake.count), terms[k].most_lots_held * lot)
        if terms[k].reduces_only:
            allowed = 0.0 if terms[k].is_closed else min(allowed, abs(_kept(stake.count, stake)))
        if stake.count != 0 and abs(stake.count) - allowed >= lot:
            return True
    return False


@jit()
def _stride(stake: Record, rules: Rules, lot: float, equity: float, stands_in: bool) -> float:
    """The units that `_track` trades at a time, or 0 for a contract so fine that it is simply rounded.

    Where it `stands_in` for a barred market, a fine one is tracked too, in bundles that are just coarse.
    """
    fine_risk = FINE * rules.target_volatility * equity
    if stake.risk * lot > fine_risk:
        return lot
    return float(np.ceil(fine_risk / (stake.risk * lot)) * lot) if stands_in and stake.risk > 0 else 0.0


@jit()
def _round_down_to_fit(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    is_free: Flags,
    equity: float,
    holdings: Floats,
    limits: Ints,
) -> None:
    """Rounding up may pass a cap. The free contracts then start again, from their counts rounded down."""
    granted = 1.0
    passed = NO_LIMIT
    for cap in CAPS:
        room = _cap(rules, cap)
        if room >= UNLIMITED:
            continue
        used = 0.0
        asked = 0.0
        for k in range(len(stakes)):
            if is_free[k]:
                used += _in_use(stakes[k], holdings[k], equity, cap)
                asked += _in_use(stakes[k], stakes[k].count, equity, cap)
            else:
                room -= _in_use(stakes[k], holdings[k], equity, cap)
        if used > max(room, 0.0) + SLACK:
            passed = cap
        if asked > 0:
            granted = _clip(room / asked, 0.0, granted)

    for k in range(len(stakes)):
        if is_free[k] and passed != NO_LIMIT:
            wanted = _rounded(granted * stakes[k].count, quotes[k].lot, 0.0)
            is_cut = abs(wanted) < abs(holdings[k])
            holdings[k], limits[k] = within_limits(wanted, stakes[k], terms[k], quotes[k])
            if is_cut and limits[k] == NO_LIMIT:
                limits[k] = passed


@jit()
def _sell_to_fit(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    may_order: Flags,
    equity: float,
    holdings: Floats,
    limits: Ints,
) -> Floats:
    """Contracts that cannot be sold now may have taken room that was given to others, which then give way.

    Gives what is left of each cap, by its number.
    """
    rooms = np.zeros(len(CAPS) + 1)
    for cap in CAPS:
        rooms[cap] = _cap(rules, cap)
        for k in range(len(stakes) if rooms[cap] < UNLIMITED else 0):
            rooms[cap] -= _in_use(stakes[k], holdings[k], equity, cap)

    for cap in CAPS:
        for k in range(len(stakes)):
            stake, lot, old = stakes[k], quotes[k].lot, holdings[k]
            if rooms[cap] >= -SLACK or not may_order[k] or old == 0 or _per_unit(stake, cap) == 0:
                continue
            lots = np.ceil(-rooms[cap] * equity / _per_unit(stake, cap) / lot)
            wanted = _rounded(old - np.sign(old) * min(lots * lot, abs(old)), lot, 0.5)
            holdings[k], limit = within_limits(wanted, stake, terms[k], quotes[k])
            limits[k] = cap if limit == NO_LIMIT else limit
            _take_room(stake, old, holdings[k], equity, rooms)
    return rooms


@jit()
def _take_room(stake: Record, old: float, new: float, equity: float, rooms: Floats) -> None:
    for cap in CAPS:
        rooms[cap] -= _in_use(stake, new, equity, cap) - _in_use(stake, old, equity, cap)


@jit()
def _obstacle(
    stake: Record, own_terms: Record, quote: Record, old: float, new: float, equity: float, rooms: Floats
) -> int:
    """The limit, if any, that forbids changing the `old` holding to the `new`."""
    limit = within_limits(new, stake, own_terms, quote)[1]
    if limit != NO_LIMIT or abs(new) < abs(old):
        return limit
    if abs(new) - quote.lot / 2 >= _most(stake, own_terms, quote.lot, equity):
        return WEIGHT
    for cap in CAPS:
        if abs(new - old) * _per_unit(stake, cap) / equity > max(rooms[cap], 0.0) + SLACK:
            return cap
    return NO_LIMIT


@jit()
def _track(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    factors: Factors,
    period: int,
    strides: Floats,
    equity: float,
    rooms: Floats,
    holdings: Floats,
    limits: Ints,
) -> None:
    """Trade one of the `strides` at a time, whichever most lowers tracking error plus cost within the limits.

    The method is Robert Carver's. The tracking variance is `e' C e`, where `e` is each market's holding less
    its count, times the risk of a unit. A trade of risk `r`, against `pull = (C e)[k]`, lowers it by
    `2 |pull| r - r**2`. So a market that may not be held pulls on those that move with it. Each stays on its
    own position's side.
    """
    if _largest(strides) < 0:
        return
    axes, weights = factors.axes[period], factors.weights[period]
    errors = np.zeros(len(stakes))
    on_factors = np.zeros(len(weights))
    for k in range(len(stakes)):
        errors[k] = (holdings[k] - stakes[k].count) * stakes[k].risk / equity
        for factor in range(len(weights)):
            on_factors[factor] += axes[k, factor] * errors[k]

    obstacles = np.zeros(len(stakes), np.int64)
    while True:
        best, best_gain, best_holding = -1, 0.0, 0.0
        for k in range(len(stakes)):
            stake, quote, stride = stakes[k], quotes[k], strides[k]
            if stride == 0:
                continue
            pull = errors[k]
            for factor in range(len(weights)):
                of_others = on_factors[factor] - axes[k, factor] * errors[k]
                pull += axes[k, factor] * weights[factor] * of_others
            side, direction = np.sign(stake.count), -np.sign(pull)
            if direction != side:
                stride = min(stride, holdings[k] * side)
            obstacles[k] = NO_LIMIT
            if stride <= 0:
                continue
            risk = stake.risk * stride / equity
            cost = quote.close_cost * stride
            if holdings[k] == stake.ordered:
                cost += _commission_top_up(stride, quote.close_commission, terms[k], quote)
            reluctance = INERTIA + COST_AVERSION * rules.target_volatility * (cost / equity) / (risk * risk)
            gain = 2 * abs(pull) * risk - (1 + min(reluctance, MOST_RELUCTANCE)) * risk * risk
            if gain <= best_gain:
                continue
            holding = _rounded(holdings[k] + direction * stride, quote.lot, 0.5)
            obstacles[k] = _obstacle(stake, terms[k], quote, holdings[k], holding, equity, rooms)
            if obstacles[k] == NO_LIMIT and holding != holdings[k]:
                best, best_gain, best_holding = k, gain, holding
        if best < 0:
            break

        stake = stakes[best]
        change_of_error = (best_holding - holdings[best]) * stake.risk / equity
        _take_room(stake, holdings[best], best_holding, equity, rooms)
        holdings[best] = best_holding
        limits[best] = NO_LIMIT
        errors[best] += change_of_error
        for factor in range(len(weights)):
            on_factors[factor] += axes[best, factor] * change_of_error

    for k in range(len(stakes)):
        if obstacles[k] != NO_LIMIT:
            limits[k] = obstacles[k]


# Choosing a market's pace, for `band`, by trying on its past the very move that `_follow` makes.


@jit()
def least_loss(
    conviction: Floats,
    may_trade: Flags,
    edge: Floats,
    cost: Floats,
    paces: Floats,
    buffer: float,
    decay: float,
) -> Ints:
    """For each row, which of the `paces`, each a band and a rate, has had the least decaying loss so far."""
    best = np.zeros(len(conviction), np.int64)
    positions = np.zeros(len(paces))
    lags = np.zeros(len(paces))
    paid = np.zeros(len(paces))
    bands, rates = paces[:, 0].copy(), paces[:, 1].copy()
    has_started = False
    for row in range(len(conviction)):
        aim, is_free, unit_cost = conviction[row], may_trade[row], cost[row]
        # With no branch and no choice of the best in it, this loop takes several paces at once.
        for pace in range(len(paces)):
            # All start from the first position, whose cost says nothing about how the forecast fades.
            old = positions[pace] if has_started else aim
            new = old if old * aim > 0 else 0.0
            moved = _toward(new, aim, bands[pace], rates[pace], buffer)
            trades = is_free & ((new == 0) | (abs(aim - new) > bands[pace] + buffer))
            new = moved if trades else new
            positions[pace] = new
            lags[pace] = decay * lags[pace] + (aim - new) * (aim - new) / 2
            paid[pace] = decay * paid[pace] + unit_cost * abs(new - old)
        least = np.inf
        for pace in range(len(paces)):
            loss = edge[row] * lags[pace] + paid[pace]
            if loss < least - TIE:
                best[row], least = pace, loss
        has_started |= aim != 0
    return best
