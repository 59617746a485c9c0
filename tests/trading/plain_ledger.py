"""A ledger that knows only the orders, the prices and the stated terms. It shares no code with ours."""

import math
from collections import defaultdict

import pandas as pd


def follow(orders, bars, terms, end, ruin=None):
    """The money that one market's orders make on each date, and the cash tied up at each close.

    `end` is the last date of the whole account.
    """
    waiting, units, previous = list(orders.itertuples()), 0.0, None
    multiplier = terms.get("point_value", 0.01 if terms.get("currency") == "GBX" else 1)
    rates = terms.get("rates", defaultdict(lambda: 1.0))
    paid_for = terms["prices"] == "percent" and terms.get("kind") != "future"
    money, tied_up = {}, {}

    def fee(price):
        on_value = price * (terms.get("cost_bps", 0) + terms.get("slippage_bps", 0)) / 1e4
        return (on_value + terms.get("cost_points", 0)) * multiplier + terms.get("cost_per_contract", 0)

    bars = bars.loc[:ruin]
    is_closed_out = ruin is not None or (end - bars.index[-1]).days > 14
    for bar in bars.itertuples():
        date, rate, profit = bar.Index, rates[bar.Index], 0.0
        if units:
            profit += units * (bar.close - previous.close) * multiplier * rate
            if paid_for:
                profit += units * previous.close * multiplier * (rate - rates[previous.Index])
            yearly_bps = terms.get("holding_bps", 0) + (terms.get("borrow_bps", 0) if units < 0 else 0)
            yearly = yearly_bps / 1e4 * previous.close * multiplier + 2 * terms.get("rolls", 0) * fee(
                previous.close
            )
            profit -= abs(units) * yearly * rate * ((date - previous.Index) / pd.Timedelta(days=365.25))

        is_the_end = is_closed_out and date == bars.index[-1]
        due = [o for o in waiting if o.date < date or (o.date == date and terms["fill"] == "same_close")]
        is_halted = getattr(bar, "volume", 1) == 0
        for order in waiting[:] if is_the_end else due * (not is_halted):
            at_open = terms["fill"] == "next_open" and order.date < date and not math.isnan(bar.open)
            at_open &= not is_halted
            price = bar.open if at_open else bar.close
            bought = order.quantity if order.action == "buy" else -order.quantity
            profit += (bought * (bar.close - price) * multiplier - order.quantity * fee(price)) * rate
            units = round(units + bought, 9)
            assert math.isclose(units, order.holding, abs_tol=1e-6)
            waiting.remove(order)
        money[date], tied_up[date] = profit, units * bar.close * multiplier * rate * paid_for
        previous = bar
    return pd.Series(money), pd.Series(tied_up)
