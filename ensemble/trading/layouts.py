"""The fields of all that the account's step reads and writes.

Each class but `Rules` only declares a layout: `blank(Quote, shape)` makes an array of such records, which
compiled code can change in place. A *unit* is one share or contract, and money is in the account's currency.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ensemble.core.arrays import Floats, Records


class Rules(NamedTuple):
    """The settings that all markets share."""

    capital: float
    """The study's own. A position in points is the number of contracts for this much equity."""
    keeps_gains: bool
    """Whether money above the account's capital stays in it."""
    compounds: bool
    """Whether equity follows the money. If not, it is always the capital."""
    sizes_on_equity: bool
    """False where a position is one contract, whatever the equity."""
    fills_at_once: bool
    """Whether orders fill at the close at which they are decided."""
    whole_lots: bool
    """False for the ideal account, which holds fractions."""
    long_only: bool
    has_base: bool
    selects: bool
    holds_weights: bool
    """Whether positions are followed exactly, so that only `drift` spares a small trade."""
    max_exposure: float
    max_leverage: float
    max_margin: float
    max_risk: float
    """The cap on expected volatility, as a share of equity."""
    max_correlated_risk: float
    """The same if all positions moved together."""
    buffer: float
    drift: float
    """How far prices may move the weight of a position's units before they are counted again."""
    target_volatility: float


class Factors(NamedTuple):
    """Each period's correlations: C[j, k] = sum(axes[j] * weights * axes[k]), and 1 where j is k."""

    axes: Floats
    """(periods, markets, factors)"""
    weights: Floats
    """(periods, factors)"""


class Terms:
    """What never changes for one market. `Instrument` describes the first four."""

    is_future: bool
    is_contract: bool
    in_points: bool
    max_weight: float
    is_late: bool
    """Whether it closes after the other markets' orders have filled."""
    most_lots_held: float
    most_lots_ordered: float
    reduces_only: bool
    """Whether its holding may not grow. That is so too where it `is_closed`."""
    is_closed: bool
    # Sums in the market's currency are kept in points, which a quote's `value_per_point` makes money.
    margin: float
    min_commission: float


class Day:
    """What holds for all markets on one date."""

    interest: float
    """What 1 of cash has earned since the date before."""
    loan_spread: float
    """What 1 of a loan has cost on top of that."""
    period: int
    """Which of the `Factors` apply."""
    # Of a selection, as `SideRanks` describes them.
    long_places: int
    long_keep: int
    short_places: int
    short_keep: int


class Quote:
    """One market on one date. Where it has no bar, the last one's figures stand."""

    close: float
    fill_price: float
    """Where a waiting order fills. NaN where none can: with no bar or price, in a halt, or at a limit."""
    value_per_point: float
    """The money that a unit gains when the price rises by 1."""
    exposure: float
    """The money that a unit counts for under the caps. For a share it is also what was paid."""
    face: float
    """The face value of a unit, or 0 where its real price is not known."""
    risk: float
    """The annual volatility of a unit, in money."""
    lot: float
    most_lots_traded: float
    """The largest order that `max_volume` allows."""
    fill_cost: float
    """The cost of trading a unit at `fill_price`."""
    close_cost: float
    """The same at the close."""
    fill_commission: float
    """The part of each that counts toward the minimum commission."""
    close_commission: float
    long_cost: float
    """The cost of having held a unit long since the market's previous bar, with rolls and funding."""
    short_cost: float
    spread_gain: float
    """What a unit has made beyond `close`, for being still in the month that a roll is to leave."""
    rolls: bool
    """Whether an order at this close is for a new delivery month."""
    has_bar: bool
    is_live: bool
    """Whether it has had a bar, and has not gone stale."""
    is_stale: bool
    """Whether its bars have stopped for so long that it is closed out."""
    is_frozen: bool
    """Whether its price has stopped moving."""


class Target:
    """What the forecasts ask of one market on one date, as positions."""

    neutral: float
    """The position on a conviction of 0, which is the base weight."""
    full: float
    """What a conviction of 1 would add to it."""
    tilt: float
    """What today's convictions add to it."""
    band: float
    """The half-width of the no-trade band, as a share of `full`."""
    rate: float
    """The share of the way to the band's edge that is traded on one bar."""
    side: np.int8
    """The sign of the conviction."""
    may_trade: bool
    """False with no bar, outside the session, and between rebalancings."""
    may_swap: bool
    """Like `may_trade`, but true between rebalancings too."""
    # Of a selection, which sets `side` and `tilt` in the step. Its `full` is all of the equity.
    long_rank: np.int16
    short_rank: np.int16
    is_member: bool


class Money:
    """The state of the account as a whole, at a close."""

    capital: float
    wealth: float
    """The capital, plus all profit that was not taken out. At 0 the account is ruined."""
    equity: float
    """What positions are sized on, and what the next return is a share of."""
    cash: float
    """The equity less what the shares are worth. It earns interest, or pays it where negative."""
    is_ruined: bool


class Stake:
    """The state of the account in one market, at a close."""

    position: float
    """The fractional ideal: a share of equity, or in points mode contracts for the study's capital."""
    count: float
    """The units that the position was last counted as, before rounding."""
    ordered: float
    """The units held once all orders have filled."""
    held: float
    """The units really held."""
    unfilled: float
    """The total size of the orders that wait for a fill, each of which will be paid for."""
    closing: float
    """The part of `unfilled` that leaves a delivery month."""
    close: float
    """The price at which `held` was last marked."""
    value_per_point: float
    """The same for the value of a point."""
    # As at the market's last turn. These are all that other markets know of it.
    asked: float
    """The exposure of its target, as a share of equity."""
    exposure: float
    face: float
    margin: float
    risk: float
    is_stuck: bool
    """Whether it could not be traded, so that the money in `held` is not free."""
    limit: np.int8
    """The number of the limit that bound its last holding, or 0."""
    is_behind: bool
    """Whether part of an order was left for the next bar."""
    is_diverted: bool
    """Whether it holds other than its count because of a limit, its own or a neighbour's."""
    # Of the trailing stop, which `target_side` moves.
    side: float
    barred: float
    stop: float


class Entry:
    """What happened in one market on one date. Profit and costs are in money."""

    held: float
    """The units held after the date's fill."""
    was_ordered: float
    """The units that earlier dates' orders leave."""
    traded: float
    gross: float
    trading_cost: float
    holding_cost: float


class Totals:
    """The same for the whole account, with its money at the close."""

    gross: float
    costs: float
    interest: float
    equity: float
    cash: float


def blank(layout: type, shape: int | tuple[int, ...]) -> Records:
    """An array of records with this class's fields, all 0.

    >>> blank(Day, 2)["interest"].tolist()
    [0.0, 0.0]
    """
    return np.zeros(shape, _dtype(layout)).view(np.recarray)


@cache
def _dtype(layout: type) -> np.dtype[Any]:
    return np.dtype(list(layout.__annotations__.items()), align=True)
