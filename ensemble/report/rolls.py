"""What the report and the terminal say of rolls: those that are coming, and what the past ones cost."""

import numpy as np
import pandas as pd

from ensemble.core.text import listed
from ensemble.evidence.outcome import Outcome
from ensemble.report.markup import shown
from ensemble.trading.ledger import Ledger
from ensemble.trading.money import years_elapsed

SOON = pd.Timedelta(days=14)
MOST_NAMED = 6


def rolls_table(outcome: Outcome) -> pd.DataFrame:
    """A row for each future whose months are known, the soonest roll first."""
    rows = {}
    for market, ledger in outcome.book.ledgers.items():
        forecast = ledger.forecast
        if (rolls := forecast.rolls) is None:
            continue
        coming, holding = rolls.coming(), ledger.holding.iloc[-1]
        years = max(float(years_elapsed(forecast.dates).sum()), 1.0)
        rows[market] = {
            "Month held": rolls.contracts[-1],
            "Holding": f"{holding:+,.10g}" if holding else "0",
            "Face value": shown(holding * forecast.face_value[-1], "+,.0f") if holding else "",
            "Next month": coming.contract or "",
            "Roll on": coming.date or "",
            "Rolls a year": shown(rolls.is_ordered[forecast.rows].sum() / years, ".1f"),
            "Their cost a year": shown(_cost_of_rolls(ledger) / years, ",.0f"),
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.sort_values("Roll on", kind="stable").loc[:, (table != "").any()] if rows else table


def _cost_of_rolls(ledger: Ledger) -> float:
    """In money, of the contracts that were traded only to change month."""
    money = ledger.money
    only_rolled = money.traded - np.abs(money.held - money.old)
    return float(money.trading_costs @ (only_rolled / np.where(money.traded > 0, money.traded, 1.0)))


def on_coming_rolls(outcome: Outcome) -> str:
    """Those of the next two weeks, in markets that are held. Empty if there are none."""
    soon = f"{outcome.book.dates[-1] + SOON:%Y-%m-%d}"
    due = [order for order in outcome.orders if order.holding and order.next_roll and order.next_roll <= soon]
    due.sort(key=lambda order: str(order.next_roll))
    each = [f"{order.market} on {order.next_roll}" for order in due[:MOST_NAMED]]
    more = f", and {len(due) - MOST_NAMED} more" if len(due) > MOST_NAMED else ""
    return f"Rolls to come: {', '.join(each)}{more}." if due else ""


def on_back_adjusted(outcome: Outcome) -> str:
    """One sentence for all the futures whose rolls no order will mention. Empty if there are none."""
    names = []
    for market, ledger in outcome.book.ledgers.items():
        forecast = ledger.forecast
        never_expires = forecast.execution.funding or forecast.execution.rolls == 0
        if forecast.instrument.is_future and not forecast.rolls and not never_expires:
            names.append(market)
    if not names:
        return ""
    whose = listed(names) if len(names) <= MOST_NAMED else f"{len(names):,} futures"
    return f"Rolling {whose} is left to you: back-adjusted prices name no month. With `contracts`, orders do."
