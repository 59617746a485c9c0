"""The account's step: from its state, a date's prices and the targets, to orders and the next state.

Start at `step`. The rest follows in its order: money, any selection, positions, then whole lots.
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
        _fill(stakes, quotes, entries)

    if money.is_ruined or money.wealth + interest + _profit(entries, terms, True) <= 0:
        _end_in_ruin(money, stakes)
        return

    # Markets that close late decide second, so the others know neither their targets nor their profit.
    for is_late in (False, True):
        has_turn = terms["is_late"] == is_late
        equity = _sized_on(money, rules, interest + _profit(entries, terms, is_late))
        if equity > 0 and has_turn.any():
            _observe(stakes, quotes, has_turn)
            if rules.selects:
                targets = _selected(stakes, day, quotes, targets, has_turn)
            positions = _next_positions(stakes, terms, rules, quotes, targets, has_turn, equity)
            is_recounted = _count_units(stakes, terms, rules, quotes, targets, has_turn, equity, positions)
            may_order = _may_order(stakes, quotes, targets, has_turn, is_recounted)
            order_lots(stakes, terms, rules, day, quotes, factors, is_recounted, may_order, equity)

    if rules.fills_at_once:
        _fill(stakes, quotes, entries)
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
) -> int:
    """Step through the dates, and fill the (dates, markets) tables of `positions` and `holdings`.

    Gives the number of dates before any ruin. `entries` is room for one date's.
    """
    for t in range(len(days)):
        step(money[0], stakes, terms, rules, days[t], quotes[t], targets[t], factors, entries)
        if money[0].is_ruined:
            return t
        for k in range(len(stakes)):
            positions[t, k] = stakes[k].count if terms[k].in_points else stakes[k].position
            holdings[t, k] = stakes[k].ordered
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
            _fill(stakes, quotes[t], today)
        for k in range(len(stakes)):
            if t <= last_dates[k]:
                _order(stakes[k], holdings[t, k])
        if rules.fills_at_once:
            _fill(stakes, quotes[t], today)

        total = totals[t]
        for k in range(len(stakes)):
            if t == last_dates[k]:
                _sell_at_the_close(stakes[k], quotes[t, k], today[k])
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
        entry.traded = entry.gross = entry.trading_cost = entry.holding_cost = 0.0
        if not quote.has_bar:
            continue
        # A share is paid for, so the exchange rate moves its whole value. A future's moves only its profit.
        old_value_per_point = quote.value_per_point if terms[k].is_future else stake.value_per_point
        entry.gross = stake.held * (quote.close * quote.value_per_point - stake.close * old_value_per_point)
        entry.holding_cost = abs(stake.held) * (quote.long_cost if stake.held > 0 else quote.short_cost)
        stake.close = quote.close
        stake.value_per_point = quote.value_per_point


@jit()
def _fill(stakes: Records, quotes: Records, entries: Records) -> None:
    """Fill the waiting orders where the market can be traded, and mark what was bought to the close."""
    for k in range(len(stakes)):
        stake, quote, entry = stakes[k], quotes[k], entries[k]
        if isnan(quote.fill_price):
            continue
        bought = stake.ordered - stake.held
        entry.gross += bought * (quote.close - quote.fill_price) * quote.value_per_point
        entry.traded = stake.unfilled
        entry.trading_cost = stake.unfilled * quote.fill_cost
        entry.held = stake.held = stake.ordered
        stake.unfilled = 0.0


@jit()
def _order(stake: Record, holding: float) -> None:
    stake.unfilled += abs(holding - stake.ordered)
    stake.ordered = holding


@jit()
def _sell_at_the_close(stake: Record, quote: Record, entry: Record) -> None:
    _order(stake, 0.0)
    entry.traded += stake.unfilled
    entry.trading_cost += stake.unfilled * quote.close_cost
    stake.held = stake.unfilled = 0.0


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


# Selection.


@jit()
def _selected(stakes: Records, day: Record, quotes: Records, targets: Records, has_turn: Flags) -> Records:
    """The targets, with an equal weight for each market of this turn that has a place."""
    markets = len(stakes)
    sides = np.zeros(markets)
    can_swap = np.zeros(markets, np.bool_)
    for k in range(markets):
        if quotes[k].is_live or not has_turn[k]:
            sides[k] = np.sign(stakes[k].position)
        can_swap[k] = has_turn[k] and targets[k].may_swap and not stakes[k].is_stuck
        rank, keep = targets[k].long_rank, day.long_keep
        if sides[k] < 0:
            rank, keep = targets[k].short_rank, day.short_keep
        if can_swap[k] and not 0 < rank <= keep:
            sides[k] = 0.0

    _fill_places(1.0, day.long_places, targets["long_rank"], stakes, quotes, targets, can_swap, sides)
    _fill_places(-1.0, day.short_places, targets["short_rank"], stakes, quotes, targets, can_swap, sides)

    selected = targets.copy()
    for k in np.flatnonzero(has_turn):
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
    sides: Floats,
) -> None:
    """Give one side's free places to the best that have none, in `sides`, or take the worst's if too many do.

    A halted market is passed over. One that is only shut today has its place saved until it opens.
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

    # Of equal ranks, one that is held comes first. The sort is stable, so then the names decide.
    order = np.argsort(ranks - 0.5 * (stakes["position"] * side > 0), kind="mergesort")
    for k in order[::-1]:
        if free < 0 and sides[k] == side and can_swap[k]:
            sides[k] = 0.0
            free += 1
    for k in order:
        is_halted = stakes[k].is_stuck or (can_swap[k] and quotes[k].is_frozen)
        if free > unsold and ranks[k] > 0 and sides[k] == 0 and not is_halted:
            free -= 1
            if can_swap[k]:
                sides[k] = side


@jit()
def _is_tied_up(stake: Record, quote: Record, target: Record) -> bool:
    """Whether a holding cannot be sold yet. With neither bars nor membership, it is taken for paid out."""
    if quote.has_bar:
        return bool(stake.is_stuck)
    return bool(target.is_member and stake.exposure > 0)


# Positions.


@jit()
def _observe(stakes: Records, quotes: Records, has_turn: Flags) -> None:
    """Take in today's figures of the markets whose turn it is."""
    for k in range(len(stakes)):
        if has_turn[k]:
            stake, quote = stakes[k], quotes[k]
            stake.exposure = quote.exposure
            stake.risk = quote.risk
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
def _in_use(stake: Record, units: float, equity: float) -> float:
    """The share of equity that so many units take. What cannot be sold now takes its own, if that is more."""
    unsold = abs(stake.held) if stake.is_stuck else 0.0
    return float(max(abs(units), unsold) * stake.exposure / equity)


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
    quotes: Records,
    targets: Records,
    has_turn: Flags,
    equity: float,
) -> Floats:
    """Each market's position: its last one, moved toward as much of its target as the cap allows."""
    markets = len(stakes)
    positions = np.zeros(markets)
    aims = np.zeros(markets)
    weights = np.zeros(markets)
    is_free = np.zeros(markets, np.bool_)
    for k in range(markets):
        stake, target = stakes[k], targets[k]
        if has_turn[k] and not quotes[k].is_live:
            stake.position = 0.0
        positions[k] = stake.position
        if has_turn[k]:
            weights[k] = _weight(stake, terms[k], rules)
            lowest, highest = _bounds(target, terms[k], rules, weights[k])
            aims[k] = _clip(target.neutral + target.tilt, lowest, highest)
            stake.asked = abs(aims[k]) * weights[k]
            is_free[k] = target.may_trade and not stake.is_stuck

    granted, room = _share_the_cap(stakes, rules, quotes, has_turn, is_free, equity)
    for k in range(markets):
        aims[k] *= granted
        if has_turn[k] and targets[k].may_trade:
            old = positions[k]
            new = _follow(old, aims[k], granted, targets[k], terms[k], rules, weights[k])
            if quotes[k].is_frozen or stakes[k].is_stuck:
                new = _clip(new, min(old, 0.0), max(old, 0.0))
            positions[k] = new + 0.0  # Adding zero drops the sign of -0.0.
        if is_free[k]:
            room -= abs(positions[k]) * weights[k]

    # Past the cap, the position that lags furthest above its aim goes to it, and so on until all fit.
    if room < -TIE:
        excess = np.zeros(markets)
        for k in range(markets):
            if is_free[k]:
                excess[k] = (abs(positions[k]) - abs(aims[k])) * weights[k]
        for k in _largest_that_cover(excess, -room):
            positions[k] = aims[k] + 0.0
    return positions


@jit()
def _share_the_cap(
    stakes: Records, rules: Rules, quotes: Records, has_turn: Flags, is_free: Flags, equity: float
) -> tuple[float, float]:
    """The share of their targets that the free markets are granted, and the exposure that is open to them.

    Markets that are shut, stuck or waiting keep what they hold, and the rest share what is left in proportion
    to what they ask for. Those of the other turn have a claim to their share, and keep what they use.
    """
    left = rules.max_exposure
    free_ask = 0.0
    others_ask = 0.0
    others_use = 0.0
    for k in range(len(stakes)):
        stake = stakes[k]
        if is_free[k]:
            free_ask += stake.asked
        elif has_turn[k]:
            left -= _in_use(stake, stake.count if quotes[k].is_live else 0.0, equity)
        else:
            others_ask += stake.asked
            others_use += _in_use(stake, stake.count, equity)

    room = max(left - others_use, 0.0)
    if free_ask == 0:
        return 1.0, room
    fair_share = left / (free_ask + others_ask)
    return _clip(min(fair_share, room / free_ask), 0.0, 1.0), room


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
def _largest_that_cover(amounts: Floats, needed: float) -> Ints:
    """The places of the largest positive amounts, and as few as add up to what is `needed`."""
    order = np.argsort(-amounts, kind="mergesort")
    taken = 0
    while taken < len(order) and needed > TIE and amounts[order[taken]] > 0:
        needed -= amounts[order[taken]]
        taken += 1
    return order[:taken]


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
    excess = np.zeros(markets)
    room = rules.max_exposure
    for k in range(markets):
        stake = stakes[k]
        if has_turn[k]:
            fresh = fresh_counts[k] = positions[k] * equity / _equity_per_unit(stake, terms[k], rules)
            may_trade = targets[k].may_trade and not stake.is_stuck
            has_drifted = abs(stake.count - fresh) > rules.drift * abs(fresh)
            is_too_large = _in_use(stake, stake.count, equity) > terms[k].max_weight
            has_changed = positions[k] != stake.position
            if rules.holds_weights and may_trade and positions[k] * stake.position > 0:
                has_changed = False  # A new weight on the same side counts as drift.
            if has_changed or not quotes[k].is_live or (may_trade and (has_drifted or is_too_large)):
                is_recounted[k] = stake.count != fresh
                stake.count = fresh
            stake.position = positions[k]
            if may_trade:
                excess[k] = (abs(stake.count) - abs(fresh)) * stake.exposure / equity
        room -= _in_use(stake, stake.count, equity)

    if room < -TIE:
        for k in _largest_that_cover(excess, -room):
            stakes[k].count = fresh_counts[k]
            is_recounted[k] = True
    return is_recounted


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
    """Order whole lots for the counts. Shares round down, and contracts are chosen together."""
    markets = len(stakes)
    holdings = np.zeros(markets)
    is_free = np.zeros(markets, np.bool_)
    is_coarse = np.zeros(markets, np.bool_)
    for k in range(markets):
        stake, lot = stakes[k], quotes[k].lot
        holdings[k] = stake.ordered
        if not rules.whole_lots:
            holdings[k] = stake.count
            continue
        is_free[k] = terms[k].is_contract and may_order[k]
        is_risky = stake.risk * lot > FINE * rules.target_volatility * equity
        is_coarse[k] = is_free[k] and is_risky and stake.count != 0
        if is_recounted[k] and not is_coarse[k]:
            holdings[k] = _rounded(stake.count, lot, 0.5 if terms[k].is_contract else SLACK)
        if is_free[k]:
            side = np.sign(stake.count)
            holdings[k] = side * _clip(side * holdings[k], 0.0, _most(stake, terms[k], lot, equity))

    if rules.whole_lots and terms["is_contract"].any():
        room = _fit_under_cap(stakes, rules, quotes, is_free, may_order, equity, holdings)
        coarse = np.flatnonzero(is_coarse)
        if len(coarse):
            _track(stakes, terms, rules, quotes, factors, day.period, coarse, equity, room, holdings)

    for k in range(markets):
        if holdings[k] != stakes[k].ordered:
            _order(stakes[k], holdings[k] + 0.0)


@jit()
def _rounded(units: float, lot: float, allowance: float) -> float:
    """Whole lots, toward 0 after adding this share of a lot."""
    return float(np.trunc(units / lot + np.sign(units) * allowance) * lot)


@jit()
def _most(stake: Record, own_terms: Record, lot: float, equity: float) -> float:
    """The largest holding within the market's own cap."""
    return _rounded(own_terms.max_weight * equity / max(stake.exposure, SLACK), lot, SLACK)


@jit()
def _fit_under_cap(
    stakes: Records,
    rules: Rules,
    quotes: Records,
    is_free: Flags,
    may_order: Flags,
    equity: float,
    holdings: Floats,
) -> float:
    """Rounding up may pass the cap. Cut the `holdings` back below it, and give the exposure that is left."""
    room = rules.max_exposure
    used = 0.0
    asked = 0.0
    for k in range(len(stakes)):
        if is_free[k]:
            used += _in_use(stakes[k], holdings[k], equity)
            asked += _in_use(stakes[k], stakes[k].count, equity)
        else:
            room -= _in_use(stakes[k], holdings[k], equity)

    if used <= max(room, 0.0) + SLACK:
        room -= used
    else:
        granted = _clip(room / asked, 0.0, 1.0)
        for k in np.flatnonzero(is_free):
            holdings[k] = _rounded(granted * stakes[k].count, quotes[k].lot, 0.0)
            room -= _in_use(stakes[k], holdings[k], equity)

    # Contracts that were rounded up and cannot trade now may have taken room that was given to shares.
    shortfall = -room
    for k in range(len(stakes)):
        if shortfall > SLACK and may_order[k] and stakes[k].exposure > 0:
            lot, weight = quotes[k].lot, stakes[k].exposure / equity
            sold = min(np.ceil(shortfall / weight / lot) * lot, abs(holdings[k]))
            holdings[k] = _rounded(holdings[k] - np.sign(holdings[k]) * sold, lot, 0.5)
            shortfall -= sold * weight
    return float(room)


@jit()
def _track(
    stakes: Records,
    terms: Records,
    rules: Rules,
    quotes: Records,
    factors: Factors,
    period: int,
    coarse: Ints,
    equity: float,
    room: float,
    holdings: Floats,
) -> None:
    """Trade one lot at a time of the `coarse` markets, whichever most lowers tracking error plus cost.

    The method is Robert Carver's. The tracking variance is `e' C e`, where `e` is each market's holding less
    its count, times the risk of a unit. One lot of risk `r`, traded against `pull = (C e)[k]`, lowers it by
    `2 |pull| r - r**2`. Each market stays on its own position's side.
    """
    axes, weights = factors.axes[period], factors.weights[period]
    errors = np.zeros(len(stakes))
    on_factors = np.zeros(len(weights))
    for k in range(len(stakes)):
        errors[k] = (holdings[k] - stakes[k].count) * stakes[k].risk / equity
        for factor in range(len(weights)):
            on_factors[factor] += axes[k, factor] * errors[k]

    while True:
        best, best_gain, best_change = -1, 0.0, 0.0
        for k in coarse:
            stake, lot = stakes[k], quotes[k].lot
            pull = errors[k]
            for factor in range(len(weights)):
                of_others = on_factors[factor] - axes[k, factor] * errors[k]
                pull += axes[k, factor] * weights[factor] * of_others
            risk = stake.risk * lot / equity
            cost = quotes[k].close_cost * lot / equity
            reluctance = INERTIA + COST_AVERSION * rules.target_volatility * cost / (risk * risk)
            gain = 2 * abs(pull) * risk - (1 + min(reluctance, MOST_RELUCTANCE)) * risk * risk
            if gain <= best_gain:
                continue
            change = -np.sign(pull) * lot
            if change * stake.count > 0:
                is_within_own_cap = abs(holdings[k]) + lot / 2 < _most(stake, terms[k], lot, equity)
                is_allowed = is_within_own_cap and stake.exposure * lot / equity <= room + SLACK
            else:
                is_allowed = holdings[k] != 0
            if is_allowed:
                best, best_gain, best_change = k, gain, change
        if best < 0:
            return

        stake = stakes[best]
        room += _in_use(stake, holdings[best], equity)
        holdings[best] = _rounded(holdings[best] + best_change, quotes[best].lot, 0.5)
        room -= _in_use(stake, holdings[best], equity)
        errors[best] += best_change * stake.risk / equity
        for factor in range(len(weights)):
            on_factors[factor] += axes[best, factor] * best_change * stake.risk / equity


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
    has_started = False
    for row in range(len(conviction)):
        aim, least = conviction[row], np.inf
        for pace in range(len(paces)):
            band, rate = paces[pace, 0], paces[pace, 1]
            # All start from the first position, whose cost says nothing about how the forecast fades.
            old = positions[pace] if has_started else aim
            new = old if old * aim > 0 else 0.0
            if may_trade[row] and (new == 0 or abs(aim - new) > band + buffer):
                new = _toward(new, aim, band, rate, buffer)
            positions[pace] = new
            lags[pace] = decay * lags[pace] + (aim - new) * (aim - new) / 2
            paid[pace] = decay * paid[pace] + cost[row] * abs(new - old)
            loss = edge[row] * lags[pace] + paid[pace]
            if loss < least - TIE:
                best[row], least = pace, loss
        has_started |= aim != 0
    return best
