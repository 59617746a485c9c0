"""An order, its legs and its id."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.trading.lots import LOT_DECIMALS
from ensemble.trading.moves import Fill

Action = Literal["buy", "sell", "none"]
Months = Mapping[str | None, float]
"""One market's contracts by delivery month. None stands for the month that the study holds."""


@dataclass(frozen=True)
class Leg:
    """An order, or the part of one, that stays on one side of zero."""

    id: str
    action: Action
    quantity: float
    effect: Literal["open", "close"]
    """Whether it makes the holding larger or smaller."""


@dataclass(frozen=True)
class Order:
    """What to do after the last bar. Every field is plain data, so `dataclasses.asdict` gives JSON."""

    market: str
    date: str
    """The bar at whose close it was decided."""
    action: Action
    quantity: float
    """An `int` where it is whole, as is `holding`."""
    unit: Literal["share", "contract"]
    holding: float
    """Shares or contracts held once it has filled; negative when short."""
    position: float
    """The position that the holding is rounded from."""
    fill: Fill
    stop: float | None
    """The level at which a close would end the position."""
    stopped: bool
    """Whether the last close reached the stop."""
    sentence: str
    """The order in words, with whatever its signal, position and holding would leave unexplained."""
    ticker: str | None = None
    reference_price: float | None = None
    """The last close, as quoted."""
    signal: str | None = None
    capital: float | None = None
    """The equity that the holding is sized on."""
    value: float | None = None
    """The quantity in the account's money. A contract in points counts as the sum of equal risk."""
    limit: str | None = None
    """The setting that bound it, such as `max_order`, or `reduce_only` or `closed`."""
    contract: str | None = None
    """The delivery month, as `2024-03`, where those are known. A roll is one order for each month."""
    next_contract: str | None = None
    """The month that the holding is to be rolled into."""
    next_roll: str | None = None
    """The day at whose close that roll is planned. The volume may bring it forward."""
    id: str = ""
    """The same whenever this order is made again: see `order_ids`."""
    new: bool = field(default=False, compare=False)
    """Whether an update is handing it over for the first time."""

    def __post_init__(self) -> None:
        [own] = order_ids([self.name], [self.date], np.array([[self.start, self.holding]], float))
        if plain_id(self.id) != own:
            object.__setattr__(self, "id", own)

    def __str__(self) -> str:
        return self.sentence

    @property
    def name(self) -> str:
        """The market, with any month: `corn 2024-03`. No two orders of one day share it."""
        return order_name(self.market, self.contract)

    @property
    def start(self) -> float:
        """The holding that it starts from."""
        return self.holding + (self.quantity if self.action == "sell" else -self.quantity)

    @property
    def legs(self) -> list[Leg]:
        """What to send to a broker who takes no order across zero: two for a reversal, or else one or none.

        The closing leg comes first. Each has the id of the order that would do the same alone.
        """
        if not self.quantity:
            return []
        if self.start * self.holding >= 0:
            is_closing = abs(self.holding) < abs(self.start)
            return [Leg(self.id, self.action, self.quantity, "close" if is_closing else "open")]
        closing = replace(self, quantity=as_count(round(abs(self.start), LOT_DECIMALS)), holding=0)
        opening = replace(self, quantity=abs(self.holding))
        return [*closing.legs, *opening.legs]

    def plain(self) -> dict[str, Any]:
        """Its fields as they are saved, without `new`."""
        return {name: value for name, value in vars(self).items() if name != "new"}


def order_ids(names: Iterable[str], dates: Iterable[str], holdings: Floats) -> list[str]:
    """Each order's day, and a digest of its bar, its `name` and its holdings: 20 letters and digits.

    `holdings` is (orders, 2): the units held before each order, and after it.
    """
    ids, rounded = [], np.round(holdings, LOT_DECIMALS - 1) + 0.0
    for name, date, start, end in zip(names, dates, *rounded.T.tolist(), strict=True):
        digest = sha256(f"('{date}', {name!r}, {start}, {end})".encode()).hexdigest()
        ids.append(f"{date[:10].replace('-', '')}{digest[:12]}")
    return ids


def plain_id(order_id: str) -> str:
    """Without the hyphen that version 0.2.0 wrote. An order that was saved with one keeps it."""
    return order_id.replace("-", "")


def by_market(orders: Iterable[Order]) -> dict[str, list[Order]]:
    """Each market's orders. The last is for the month that it holds, and any others leave theirs."""
    grouped: dict[str, list[Order]] = {}
    for order in orders:
        grouped.setdefault(order.market, []).append(order)
    return grouped


def order_name(market: str, contract: str | None) -> str:
    """See `Order.name`."""
    return f"{market} {contract}" if contract else market


def as_count(units: float) -> float:
    """An `int` where it is whole, so that it is shown and saved with no decimals."""
    return int(units) if float(units).is_integer() else float(units)
