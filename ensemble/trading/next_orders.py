"""The account's next orders: from what it holds to what its last row does, in real units and months."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.trading.account import Book
from ensemble.trading.forecast import Forecast
from ensemble.trading.ledger import Ledger
from ensemble.trading.limits import NAMES, has_market_limits
from ensemble.trading.lots import LOT_DECIMALS, in_real_lots
from ensemble.trading.moves import Fill
from ensemble.trading.order_reasons import on_leaving, on_the_coming_roll, on_the_roll, reasons_for, worded
from ensemble.trading.orders import Action, Months, Order, as_count
from ensemble.trading.rolls import Rolls
from ensemble.trading.signals import SIGNALS
from ensemble.trading.state import State, within_real_limits

ACTIONS: dict[int, Action] = {1: "buy", -1: "sell", 0: "none"}


def next_orders(
    book: Book,
    held: Mapping[str, float] | None = None,
    state: State | None = None,
    kept: Mapping[str, float] | None = None,
    months: Mapping[str, Months] | None = None,
) -> list[Order]:
    """For each market, the order from what is `held` (by default the row before) to the last row's holding.

    All are in real shares. With the `state` of another account than the book's, the holdings are that one's.
    Those in `kept` stay as they are. The limits hold for each order, from wherever it starts.
    A future that is held in other `months` than its own has an order to leave each, before its main one.
    """
    held, kept = held or {}, kept or {}
    if has_market_limits(book.quotes.forecasts) and (held or state):
        state = _limited(book, state or book.state, held)
    state = state or book.state
    orders = []
    for name, ledger in book.ledgers.items():
        order = _next_order(book, state, name, held.get(name), kept.get(name))
        reasons = list(reasons_for(order, book, state))
        if ledger.forecast.rolls is None:
            orders.append(worded(order, reasons))
        else:
            own = (months or {}).get(name) or _held_before(order, ledger.forecast.rolls, name in held)
            lacks_its_bar = name in kept and ledger.forecast.dates[-1] < book.dates[-1]
            orders += _in_months(order, reasons, ledger.forecast, own, is_kept=lacks_its_bar)
    return orders


def _limited(book: Book, state: State, held: Mapping[str, float]) -> State:
    usual = np.zeros(len(state.names))
    real = np.zeros(len(state.names))
    for name, ledger in book.ledgers.items():
        column = book.quotes.panel.columns[name]
        usual[column] = real[column] = _last_decision(ledger)[1]
        if name in held:
            real[column] = held[name] / ledger.forecast.real_units
    return within_real_limits(state, book.quotes, real, usual)


def _next_order(book: Book, state: State, name: str, held: float | None, kept: float | None) -> Order:
    ledger, stake = book.ledgers[name], state.stakes[book.quotes.panel.columns[name]]
    forecast, multiple = ledger.forecast, ledger.forecast.real_units
    holding = in_real_lots(float(stake["ordered"]), forecast) if kept is None else kept
    date, before = _last_decision(ledger)
    change = round(holding - (in_real_lots(before, forecast) if held is None else held), LOT_DECIMALS)

    fill: Fill = "same_close"
    if forecast.fills.wait and state.ruin is None:
        fill = "next_open" if forecast.market.orders_for_open(forecast.execution.fill)[-1] else "next_close"
    level = float(stake["stop"]) / multiple
    if forecast.rolls:
        level += float(forecast.rolls.gaps[-1])
    return Order(
        market=name,
        date=show_date(date),
        action=ACTIONS[int(np.sign(change))],
        quantity=as_count(abs(change)),
        unit=forecast.instrument.unit,
        holding=as_count(holding),
        position=float(stake["count" if forecast.in_points else "position"]),
        fill=fill,
        stop=level if holding and not math.isnan(level) else None,
        stopped=bool(ledger.is_stopped[-1]),
        sentence="",
        ticker=forecast.instrument.ticker,
        reference_price=float(forecast.close[-1] / multiple),
        signal=SIGNALS[forecast.signal[-1] + 2],
        capital=round(state.sized_on(book.quotes.rules), 6),
        value=float(np.nan_to_num(abs(change) * forecast.unit_value[-1] / multiple)),
        limit=NAMES[stake["limit"]],
    )


def _held_before(order: Order, rolls: Rolls, is_stated: bool) -> Months:
    """The month that an order starts from, where none is given: the study's own on the bar before."""
    is_last_bar = order.date == show_date(rolls.market.index[-1])
    return {rolls.contracts[-2] if is_last_bar and not is_stated else None: order.start}


def _in_months(
    net: Order, reasons: list[str], forecast: Forecast, held: Months, is_kept: bool
) -> list[Order]:
    """A future's `net` order, as one for each month: all others are left, and its own takes the holding."""
    rolls = forecast.rolls
    assert rolls
    own = rolls.contracts[-1]
    others = sorted(month for month, units in held.items() if units and month and month != own)
    start = held.get(own, 0.0) + held.get(None, 0.0)

    def moving(order: Order, start: float, end: float) -> Order:
        change = round(end - start, LOT_DECIMALS)
        value = float(np.nan_to_num(abs(change) * forecast.unit_value[-1]))
        action = ACTIONS[int(np.sign(change))]
        return replace(
            order, action=action, quantity=as_count(abs(change)), holding=as_count(end), value=value
        )

    orders = []
    for month in others:
        price = rolls.last_close(month)
        leaving = replace(net, contract=month, reference_price=price, stop=None, limit=None)
        leaving = moving(leaving, held[month], held[month] if is_kept else 0.0)
        orders.append(worded(leaving, on_leaving(month, rolls, bool(net.holding))))

    coming = rolls.coming()
    main = replace(net, contract=own, next_contract=coming.contract, next_roll=coming.date)
    main = replace(main, reference_price=rolls.last_close(own))
    main = moving(main, start, start if is_kept else net.holding)
    if others and main.quantity:
        reasons = [on_the_roll(net, others), *reasons]
    reasons = [*reasons, *on_the_coming_roll(main, rolls)]
    return [*orders, worded(main, reasons)]


def _last_decision(ledger: Ledger) -> tuple[pd.Timestamp, float]:
    """When the market's holding was last decided, and what it was before. A closeout has no row."""
    quotes, rows, closeouts = ledger.marks.quotes, ledger.places, ledger.closeout_places
    today = len(quotes.dates) - 1
    before, last = [0.0, *ledger.holdings[-2:].tolist()][-2:]
    if len(closeouts) and closeouts[-1] > rows[-1]:
        return quotes.dates[today], last if closeouts[-1] == today else 0.0
    was_closed_out = len(rows) > 1 and (closeouts > rows[-2]).any()
    # A sale that was still to fill when the prices ended was settled then, and is no order today.
    has_ended = not last and not quotes.is_fresh(ledger.market)[-1]
    return quotes.dates[int(rows[-1])], 0.0 if was_closed_out or has_ended else before
