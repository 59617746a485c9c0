"""The one cost model, for the account, the sweep and the supervisors."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats
from ensemble.core.markets import Market
from ensemble.core.spec import Spec
from ensemble.core.window import DAILY_YEAR
from ensemble.trading.fills import column, forward_fill
from ensemble.trading.volatility import SPAN, close_changes, memory, trailing_volatility

if TYPE_CHECKING:
    from ensemble.trading.execution import Execution

BasisPoints = Annotated[float, Field(ge=0, le=10_000)]
Amount = Annotated[float, Field(ge=0, le=1e12)]

BASIS_POINT = 1e-4
# Below this share of a bar's usual move, a cost hardly slows trading.
CHEAP = 0.015
# Daily bars, from a five-day week with many holidays to a seven-day one.
DAILY_BARS_PER_YEAR = (200, 370)


class Costs(Spec):
    """What it costs to trade and to hold a market. Costs that are stated add up."""

    cost_bps: BasisPoints | None = None
    """Commission and spread, in basis points of the value bought or sold. For percent mode."""
    cost_points: Amount | None = None
    """Commission and spread, in points for each contract bought or sold. For points mode."""
    cost_per_contract: Amount | None = None
    """Commission for each contract or share bought or sold, in the market's currency (pounds, not pence)."""
    cost_volatility: Annotated[float, Field(ge=0, le=10)] | None = None
    """Commission and spread for each unit bought or sold, as a share of a day's usual move. It suits long
    histories and both price modes."""
    slippage_bps: BasisPoints | None = None
    """How much worse than the quoted price each fill is, in basis points. For percent mode."""
    slippage_points: Amount | None = None
    """How much worse than the quoted price each fill is, in points. For points mode."""
    holding_bps: BasisPoints | None = None
    """Yearly cost of financing or rolling a position, long or short, in basis points. For percent mode."""
    holding_points: Amount | None = None
    """Yearly cost of rolling one contract, long or short, in points. For points mode."""
    borrow_bps: BasisPoints | None = None
    """Yearly fee for borrowing what is sold short, in basis points. For percent mode."""
    rolls: Annotated[float, Field(ge=0, le=366)] | None = None
    """Rolls a year, each paying for two units; 0 for none. Unset, a market in points rolls 4 times, unless
    `holding_points` is stated."""
    lot: Annotated[float, Field(ge=1e-9, le=1e9)] | None = None
    """The smallest amount that can be traded, such as 100 shares or 0.001 of a coin; 1 if unset."""
    point_value: Annotated[float, Field(gt=0, le=1e12)] | None = None
    """Money that one contract gains when the price rises by one point; 1 if unset."""

    def stated(self) -> dict[str, float]:
        return {name: value for name in Costs.model_fields if (value := getattr(self, name)) is not None}

    @property
    def has_trading_cost(self) -> bool:
        """Whether a commission is stated, even 0. If not, a modest one applies."""
        commissions = (self.cost_bps, self.cost_points, self.cost_per_contract, self.cost_volatility)
        return any(cost is not None for cost in commissions)


class CostModel:
    """What one share or contract costs to trade and to hold, in the units of its price.

    Every array covers all the market's bars, and each value is known at its bar's close.
    """

    def __init__(self, market: Market, execution: "Execution", bars_per_year: float) -> None:
        self._costs = execution.with_default_costs(market.prices)
        self._bars_per_year = bars_per_year
        self.rolls = self._costs.rolls or 0.0
        """How often it rolls in a year."""
        self.close = forward_fill(column(market, "close"))
        """The last close known."""
        self.changes = close_changes(market)
        """From close to close, as a fraction or in points."""
        self.volatility = trailing_volatility(self.changes, memory(SPAN, bars_per_year))
        """A bar's usual change."""
        self.to_price = self.close if market.prices == "percent" else np.ones(len(self.close))
        """What turns a change into units of price."""
        adjustment = forward_fill(self.close / column(market, "unadjusted_close"))
        self.real_shares = np.nan_to_num(adjustment, nan=1.0)
        """Units are counted at adjusted prices, and each stands for this many of the shares really traded."""

    def trading(self, price: Floats) -> Floats:
        """The cost of buying or selling one unit at each bar's `price`, slippage included."""
        costs = self._costs
        on_value = ((costs.cost_bps or 0.0) + (costs.slippage_bps or 0.0)) * BASIS_POINT * price
        in_points = (costs.cost_points or 0.0) + (costs.slippage_points or 0.0)
        fee = (costs.cost_per_contract or 0.0) * self.real_shares / costs.multiplier
        on_moves = costs.cost_volatility * self._daily_move if costs.cost_volatility else 0.0
        return np.asarray(on_value + in_points + fee + on_moves)

    def yearly(self) -> tuple[Floats, Floats]:
        """The cost of holding one unit for a year, rolls included: long, and short."""
        costs = self._costs
        rolling = 2 * self.rolls * self.trading(self.close)
        long = rolling + (costs.holding_points or 0.0) + (costs.holding_bps or 0.0) * BASIS_POINT * self.close
        return long, long + (costs.borrow_bps or 0.0) * BASIS_POINT * self.close

    @cached_property
    def _daily_move(self) -> Floats:
        """In units of price. It does not wait to warm up, or a study's first orders would be free."""
        is_daily = DAILY_BARS_PER_YEAR[0] <= self._bars_per_year <= DAILY_BARS_PER_YEAR[1]
        bars_per_day = 1.0 if is_daily else self._bars_per_year / DAILY_YEAR
        usual = trailing_volatility(self.changes, memory(SPAN, self._bars_per_year), warm_up=1)
        return np.asarray(np.nan_to_num(usual * self.to_price) * np.sqrt(bars_per_day))


def costs_in_volatility(
    market: Market, execution: "Execution", bars_per_year: float
) -> tuple[Floats, Floats]:
    """The cost of trading one unit, and of holding one for a bar, as shares of one bar's usual move.

    That is the unit of the labels. Both arrays cover all the market's bars, and are NaN until its usual move
    is known. The holding cost includes rolls, and is the mean of a long's and a short's.
    """
    costs = CostModel(market, execution, bars_per_year)
    usual_move = trailing_volatility(costs.changes) * costs.to_price
    long, short = costs.yearly()
    return costs.trading(costs.close) / usual_move, (long + short) / 2 / bars_per_year / usual_move


def paced_costs(trading: Floats, execution: "Execution") -> Floats:
    """The part of such trading costs that the account pays on a slow expert's turnover.

    Experts partly cancel when they are combined, and the position then follows the more slowly the more a
    trade costs. The share falls as the square root of the cost, as the best trading rate does.
    """
    return trading / np.sqrt(1 + trading / CHEAP) if execution.is_paced else trading
