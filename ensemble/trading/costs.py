"""The one cost model, for the account, the sweep and the supervisors.

To add a cost, add a field with a `Charge` to `Costs`. Its checks, its wording and its term follow from that.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ensemble.core.arrays import Floats, forward_fill, shift
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import COLUMNS, Market, PriceMode
from ensemble.core.risk import SPAN, memory, trailing_volatility
from ensemble.core.spec import Spec
from ensemble.core.text import listed
from ensemble.core.window import DAILY_YEAR, show_date
from ensemble.data.readers.headings import words
from ensemble.trading.moves import close_changes, column, real_shares
from ensemble.trading.rolls import rolls_of

if TYPE_CHECKING:
    from ensemble.trading.execution import Execution

BasisPoints = Annotated[float, Field(ge=0, le=10_000)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Moves = Annotated[float, Field(ge=0, le=10)]
Rolls = Annotated[float, Field(ge=0, le=366)]

BASIS_POINT = 1e-4
DEFAULT_COST_BPS = 1.0
# Half a tick and a commission come to about 2% of a day's move in a typical future, which rolls quarterly.
DEFAULT_COST_VOLATILITY, DEFAULT_ROLLS = 0.02, 4.0
# Below this share of a bar's usual move, a cost hardly slows trading.
CHEAP = 0.015
# Daily bars, from a five-day week with many holidays to a seven-day one.
DAILY_BARS_PER_YEAR = (200, 370)
# A rate above this for one bar is in another unit.
LARGEST_FUNDING = 0.5


@dataclass(frozen=True)
class Charge:
    """How one setting of `Costs` is charged."""

    kind: Literal["commission", "slippage", "holding", "borrowing", "rolling"]
    """The first two are paid on each unit traded, and the others by the year on each unit held."""
    unit: Literal["bp", "points", "contract", "moves"]
    """Basis points of the value, which need prices in percent; points, which need prices in points; so much
    for each share or contract; or a day's usual moves."""
    words: str
    """What follows the amount in a description."""


class Costs(Spec):
    """What it costs to trade and to hold a market. Costs that are stated add up.

    >>> Costs(slippage_bps=2).describe_costs("percent")
    '1 bp per unit traded (the default), plus 2 bp of slippage'
    """

    cost_bps: Annotated[BasisPoints | None, Charge("commission", "bp", "bp per unit traded")] = None
    """Commission and spread, in basis points of the value bought or sold. For percent mode."""
    cost_points: Annotated[Amount | None, Charge("commission", "points", "points per contract traded")] = None
    """Commission and spread, in points for each contract bought or sold. For points mode."""
    cost_per_contract: Annotated[
        Amount | None, Charge("commission", "contract", "in money per share or contract traded")
    ] = None
    """Commission for each contract or share bought or sold, in the market's currency (pounds, not pence)."""
    cost_volatility: Annotated[
        Moves | None, Charge("commission", "moves", "of a day's usual move per unit traded")
    ] = None
    """Commission and spread for each unit bought or sold, as a share of a day's usual move. It suits long
    histories and both price modes."""
    slippage_bps: Annotated[BasisPoints | None, Charge("slippage", "bp", "bp of slippage")] = None
    """How much worse than the quoted price each fill is, in basis points. For percent mode."""
    slippage_points: Annotated[Amount | None, Charge("slippage", "points", "points of slippage")] = None
    """How much worse than the quoted price each fill is, in points. For points mode."""
    holding_bps: Annotated[BasisPoints | None, Charge("holding", "bp", "bp a year to hold")] = None
    """Yearly cost of financing or rolling a position, long or short, in basis points. For percent mode."""
    holding_points: Annotated[Amount | None, Charge("holding", "points", "points a year to hold")] = None
    """Yearly cost of rolling one contract, long or short, in points. For points mode."""
    borrow_bps: Annotated[BasisPoints | None, Charge("borrowing", "bp", "bp a year to borrow when short")] = (
        None
    )
    """Yearly fee for borrowing what is sold short, in basis points. For percent mode."""
    rolls: Annotated[Rolls | None, Charge("rolling", "contract", "rolls a year")] = None
    """Rolls a year of a back-adjusted future, each paying for two units; 0 for none. Unset, it is 4, unless
    `holding_points` is stated."""
    min_commission: Amount | None = None
    """The least that an order pays in commission, in the market's currency. Slippage comes on top."""
    funding: str | None = None
    """The file's column of funding rates: the share of its value that a long pays a short on that bar, such
    as 0.0001 for 0.01%. For percent mode."""
    lot: Annotated[float, Field(ge=1e-9, le=1e9)] | None = None
    """The smallest amount that can be traded, such as 100 shares or 0.001 of a coin; 1 if unset."""
    point_value: Annotated[float, Field(gt=0, le=1e12)] | None = None
    """Money that one contract gains when the price rises by one point, in dollars and not cents: 50 for
    corn. Without it a future is tested as if it were 1, and the study gives no order."""

    def stated(self) -> dict[str, Any]:
        """The settings of this class that are set, by name."""
        return {name: value for name in Costs.model_fields if (value := getattr(self, name)) is not None}

    def charged(self, prices: PriceMode, has_months: bool = False) -> dict[str, float]:
        """The amount of each cost that applies, by name. Typical ones stand in where none are stated.

        A future that `has_months` pays for its real rolls, as trades.
        """
        amounts = {name: amount for name, amount in self.stated().items() if name in CHARGES}
        has_commission = any(CHARGES[name].kind == "commission" for name in amounts)
        if prices == "percent" and not has_commission:
            amounts["cost_bps"] = DEFAULT_COST_BPS
        if prices == "points" and not has_commission:
            amounts["cost_volatility"] = DEFAULT_COST_VOLATILITY
        if prices == "points" and self.holding_points is None:
            amounts.setdefault("rolls", DEFAULT_ROLLS)
        if has_months:
            amounts.pop("rolls", None)
        return {name: amounts[name] for name in CHARGES if name in amounts}

    def describe_costs(self, prices: PriceMode, has_months: bool = False) -> str:
        """The costs that apply, in words."""
        text = ", plus ".join(
            f"{amount:g} {CHARGES[name].words}{' (the default)' * (getattr(self, name) is None)}"
            for name, amount in self.charged(prices, has_months).items()
        )
        if self.funding:
            text += f", plus the funding in '{self.funding}'"
        if self.min_commission:
            text += f", with a commission of at least {self.min_commission:g} an order"
        return text


CHARGES: dict[str, Charge] = {
    name: field.metadata[0] for name, field in Costs.model_fields.items() if field.metadata
}
"""Each cost's `Charge`, by the name of its setting."""


def costs_in(*units: str) -> list[str]:
    """The names of the costs that are stated in any of these units."""
    return [name for name, charge in CHARGES.items() if charge.unit in units]


class CostModel:
    """What one share or contract costs to trade and to hold, in the units of its price.

    Every array covers all the market's bars, and each value is known at its bar's close.
    """

    def __init__(self, market: Market, execution: "Execution", bars_per_year: float) -> None:
        self._amounts = execution.charged(market.prices, market.has_months)
        self._multiplier, self._bars_per_year = execution.multiplier, bars_per_year
        self.rolls = self._amounts.get("rolls", 0.0)
        """How many rolls a year are charged day by day, for want of their dates."""
        self._real_rolls = rolls.per_year if (rolls := rolls_of(market)) else 0.0
        self.close = forward_fill(column(market, "close"))
        """The last close known."""
        self.changes = close_changes(market)
        """From close to close, as a fraction or in points."""
        self.volatility = trailing_volatility(self.changes, memory(SPAN, bars_per_year))
        """A bar's usual change."""
        self.to_price = self.close if market.prices == "percent" else np.ones(len(self.close))
        """What turns a change into units of price."""
        self.real_shares = real_shares(market)
        """Units are counted at adjusted prices, and each stands for this many of the shares really traded."""
        self._funding_rates = funding_rates(market, execution.funding) if execution.funding else 0.0

    def commission(self, price: Floats) -> Floats:
        """The part of `trading` that counts toward a minimum commission."""
        return self._total(price, "commission")

    def funding(self) -> Floats:
        """What one unit, long at the close before each bar, pays on that bar. A short receives it."""
        return np.asarray(self._funding_rates * shift(self.close, 1, 0.0))

    def trading(self, price: Floats) -> Floats:
        """The cost of buying or selling one unit at each bar's `price`, slippage included."""
        return self._total(price, "commission", "slippage")

    def yearly(self, with_real_rolls: bool = True) -> tuple[Floats, Floats]:
        """The cost of holding one unit for a year, rolls included: long, and short.

        Real rolls count at their pace so far. The account leaves them out, as it pays each when it happens.
        """
        rolls = self.rolls + self._real_rolls * with_real_rolls
        long = 2 * rolls * self.trading(self.close) + self._total(self.close, "holding")
        return long, long + self._total(self.close, "borrowing")

    def _total(self, price: Floats, *kinds: str) -> Floats:
        by_unit: dict[str, float] = defaultdict(float)
        for name, amount in self._amounts.items():
            if CHARGES[name].kind in kinds:
                by_unit[CHARGES[name].unit] += amount
        on_value = by_unit["bp"] * BASIS_POINT * price
        fee = by_unit["contract"] * self.real_shares / self._multiplier
        on_moves = by_unit["moves"] * self._daily_move if by_unit["moves"] else 0.0
        return np.asarray(on_value + by_unit["points"] + fee + on_moves)

    @cached_property
    def _daily_move(self) -> Floats:
        """In units of price. It does not wait to warm up, or a study's first orders would be free."""
        is_daily = DAILY_BARS_PER_YEAR[0] <= self._bars_per_year <= DAILY_BARS_PER_YEAR[1]
        bars_per_day = 1.0 if is_daily else self._bars_per_year / DAILY_YEAR
        usual = trailing_volatility(self.changes, memory(SPAN, self._bars_per_year), warm_up=1)
        return np.asarray(np.nan_to_num(usual * self.to_price) * np.sqrt(bars_per_day))


def funding_rates(market: Market, name: str) -> Floats:
    """The rates in one of the market's columns. A blank is no payment."""
    heading = "_".join(words(name))
    if heading not in market or heading in COLUMNS:
        fields = [field for field in market.bars.columns if field not in COLUMNS]
        others = f"It has {listed(fields)}." if fields else "It has only prices."
        raise EnsembleError(f"funding names the column '{name}', which '{market.name}' lacks. {others}")
    rates = np.nan_to_num(column(market, heading))
    if (wild := np.flatnonzero(np.abs(rates) > LARGEST_FUNDING)).size:
        raise EnsembleError(
            f"the funding of '{market.name}' on {show_date(market.index[wild[0]])} is {rates[wild[0]]:g}, "
            f"or {rates[wild[0]]:.0%} of the position in one bar. Write 0.01% as 0.0001."
        )
    return rates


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
