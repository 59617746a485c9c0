"""The next order, in whole shares or contracts."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.trading.fills import FILL_WORDS, Fill
from ensemble.trading.ledger import Ledger

ROUGH = 0.1
"""Whole contracts further than this share from the position will not earn what the backtest shows."""


@dataclass(frozen=True)
class Order:
    """What to do after the last bar. Every field is plain data, so `dataclasses.asdict` gives JSON."""

    market: str
    date: str
    """The bar at whose close it was decided."""
    action: Literal["buy", "sell", "none"]
    quantity: int
    unit: Literal["share", "contract"]
    holding: int
    """Shares or contracts held once it has filled; negative when short."""
    position: float
    """The position that the holding is rounded from."""
    fill: Fill
    stop: float | None
    stopped: bool
    """Whether the last close reached the stop."""
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def next_order(ledger: Ledger, held: int | None = None) -> Order:
    """The order that takes what is `held`, by default the previous bar's holding, to the last bar's."""
    calls, last = ledger.calls, len(ledger.position) - 1
    position, level = float(ledger.position.iloc[last]), float(ledger.stop.iloc[last])
    holding = _whole(_quantity(ledger, last), calls.in_points)
    if held is None:
        held = _whole(_quantity(ledger, last - 1), calls.in_points) if last else 0
    change = holding - held
    action: Literal["buy", "sell", "none"] = "buy" if change > 0 else "sell" if change else "none"
    unit: Literal["share", "contract"] = "contract" if calls.in_points or calls.point_value != 1 else "share"
    fill = calls.execution.fill
    if fill == "next_open" and ("open" not in calls.market or calls.market.open.iloc[-1:].isna().all()):
        fill = "next_close"
    stop = level if holding and not math.isnan(level) else None
    stopped = bool(ledger.stopped.iloc[last])

    name = calls.market.name
    state = f"{'long' if holding > 0 else 'short'} {counted(abs(holding), unit)}" if holding else "flat"
    if change:
        amount = counted(abs(change), unit)
        words = [f"{action.title()} {amount} of {name} at {FILL_WORDS[fill]}, to be {state}."]
    else:
        words = [f"No order for {name}: stay {state}."]
    if stopped:
        words.append("The stop was reached.")
    if stop is not None:
        words.append(f"Exit after a close at or {'below' if holding > 0 else 'above'} {stop:,.7g}.")
    if position and not holding:
        words.append(_too_small(ledger, unit))
    elif calls.in_points and abs(position - holding) > ROUGH * abs(holding):
        words.append(f"This is rounded from the {abs(position):.2f} that the backtest holds.")
    date = show_date(ledger.position.index[last])
    return Order(
        name, date, action, abs(change), unit, holding, position, fill, stop, stopped, " ".join(words)
    )


def _quantity(ledger: Ledger, row: int) -> float:
    """The shares or contracts that a row's position comes to."""
    calls, positions = ledger.calls, ledger.position.to_numpy()
    if calls.in_points or not positions[row]:
        return float(positions[row])
    # Shares are counted when the position changes, or every move in price would call for an order.
    changed = np.flatnonzero(np.diff(positions[: row + 1], prepend=0.0))[-1]
    return float(positions[row] * calls.execution.capital / (calls.close[changed] * calls.point_value))


def _whole(quantity: float, in_points: bool) -> int:
    """Contracts go to the nearest; shares go down, so that they never cost more than was allotted."""
    return int(math.copysign(math.floor(abs(quantity) + (0.5 if in_points else 1e-9)), quantity))


def _too_small(ledger: Ledger, unit: str) -> str:
    quantity = _quantity(ledger, len(ledger.position) - 1)
    remedy = (
        "Trade a smaller contract, or use `sizing: unit`, or `sizing: volatility` with enough capital."
        if ledger.calls.in_points
        else "More capital would let it trade."
    )
    side = "long" if quantity > 0 else "short"
    return f"The position is {side} {abs(quantity):.2g} of a {unit}, which rounds to none. {remedy}"
