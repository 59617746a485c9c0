"""The costs that a study can state. `cost_model` works out what they come to.

To add a cost, add a field with a `Charge` to `Costs`. Its checks, its wording and its term follow from that.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from ensemble.core.markets import PriceMode
from ensemble.core.spec import Spec

BasisPoints = Annotated[float, Field(ge=0, le=10_000)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Moves = Annotated[float, Field(ge=0, le=10)]
Rolls = Annotated[float, Field(ge=0, le=366)]

BASIS_POINT = 1e-4
DEFAULT_COST_BPS = 1.0
# Half a tick and a commission come to about 2% of a day's move in a typical future, which rolls quarterly.
DEFAULT_COST_VOLATILITY, DEFAULT_ROLLS = 0.02, 4.0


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
