"""How signals are traded: fills, costs, sizing and stops."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr

from ensemble.core.errors import EnsembleError, blame
from ensemble.core.markets import Market, PriceMode
from ensemble.core.spec import Spec
from ensemble.trading.fills import FILL_WORDS, Fill

Sizing = Literal["proportional", "unit", "volatility"]
BasisPoints = Annotated[float, Field(ge=0, le=10_000)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Currency = Annotated[str, Field(pattern=r"^[A-Za-z]{3,5}$")]

DEFAULT_COST_BPS = 1.0
# Half a tick and a commission come to about 2% of a day's move in a typical future, which rolls quarterly.
DEFAULT_COST_VOLATILITY, DEFAULT_ROLLS = 0.02, 4.0
# Quotes in hundredths of a currency: pence, South African cents, agorot and US cents.
SUBUNITS = {"GBX": "GBP", "GBp": "GBP", "ZAC": "ZAR", "ZAc": "ZAR", "ILA": "ILS", "USX": "USD"}

REFUSED: dict[PriceMode, tuple[str, ...]] = {
    "percent": ("cost_points", "slippage_points", "holding_points"),
    "points": ("cost_bps", "slippage_bps", "holding_bps", "borrow_bps"),
}
# Valid in both modes, but beside futures they would be absurd for a share.
FOR_CONTRACTS = ("cost_per_contract", "point_value", "rolls")
REMEDIES: dict[PriceMode, str] = {
    "percent": "Give costs in basis points (cost_bps, slippage_bps, holding_bps), or set `prices: points`.",
    "points": "A back-adjusted price has no level to take basis points of. "
    "Use cost_points, cost_per_contract, slippage_points or holding_points.",
}
COST_WORDS = {
    "cost_bps": "{:g} bp per unit traded",
    "cost_points": "{:g} points per contract traded",
    "cost_per_contract": "{:g} in money per share or contract traded",
    "cost_volatility": "{:g} of a day's usual move per unit traded",
    "slippage_bps": "{:g} bp of slippage",
    "slippage_points": "{:g} points of slippage",
    "holding_bps": "{:g} bp a year to hold",
    "holding_points": "{:g} points a year to hold",
    "borrow_bps": "{:g} bp a year to borrow when short",
    "rolls": "{:g} rolls a year",
}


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


class Listing(Costs):
    """One market's own costs, and how the broker quotes and names it."""

    currency: Currency | None = None
    """The currency of its quotes, if not the account's. `GBX` is pence."""
    ticker: str | None = None
    """The broker's symbol, for orders. Unset, it is the market's name."""


class Stop(Spec):
    """A stop that trails the best close since entry."""

    measure: Literal["atr", "std"] = "atr"
    """The unit of distance: the average true range, or the standard deviation of close-to-close moves."""
    multiple: Annotated[float, Field(gt=0, le=100)] = 3.0
    """How many such units the stop lies from the best close."""
    length: Annotated[int, Field(ge=2, le=100_000)] = 20
    """Bars over which the unit is measured."""


class Execution(Costs):
    """How signals become positions, when they fill and what they cost."""

    fill: Fill = "auto"
    """Where an order decided at a close fills. `next_open` takes the next close on a bar with no open;
    `auto` does so too where the open only repeats the previous close."""
    sizing: Sizing = "proportional"
    """Follow the score, follow the signal at -1, 0 or 1, or scale the score to `target_volatility`."""
    buffer: Annotated[float, Field(ge=0, le=1)] = 0.05
    """Leave a position alone while it is within this share of a full position from the one wanted."""
    capital: Annotated[float, Field(gt=0, le=1e15)] = 100_000.0
    """Money in the account, for sizing orders and for turning points into returns."""
    target_volatility: Annotated[float, Field(gt=0, le=2)] = 0.10
    """Annual volatility that volatility sizing and portfolios aim for: 0.10 is 10%."""
    max_exposure: Annotated[float, Field(gt=0, le=100)] = 2.0
    """Cap on long plus short positions, as a multiple of capital."""
    long_only: bool = False
    """Stay flat instead of going short."""
    stop: Stop | None = None
    """A trailing stop, tested at each close. After it is hit, that side waits for a fresh call."""

    _quote_currency: str | None = PrivateAttr(None)
    _ticker: str | None = PrivateAttr(None)

    @property
    def ticker(self) -> str | None:
        """The broker's symbol for the market that these settings were made for."""
        return self._ticker

    @property
    def multiplier(self) -> float:
        """What one share or contract gains when the price rises by 1, in whole units of its currency."""
        return (self.point_value or 1.0) * (0.01 if self._quote_currency in SUBUNITS else 1.0)

    def with_default_costs(self, prices: PriceMode) -> Self:
        """These settings, with typical costs wherever none are stated."""
        defaults = {}
        if not self.has_trading_cost and prices == "percent":
            defaults["cost_bps"] = DEFAULT_COST_BPS
        if not self.has_trading_cost and prices == "points":
            defaults["cost_volatility"] = DEFAULT_COST_VOLATILITY
        if prices == "points" and self.rolls is None and self.holding_points is None:
            defaults["rolls"] = DEFAULT_ROLLS
        return self.model_copy(update=defaults)

    def for_market(self, overrides: Listing, prices: PriceMode) -> Self:
        """These settings, with one market's own costs in place of the study's."""
        merged = self.model_copy(update=overrides.stated())
        merged._quote_currency, merged._ticker = overrides.currency, overrides.ticker
        for name in REFUSED[prices]:
            if getattr(merged, name):
                raise EnsembleError(f"{name} does not apply to prices in {prices}. {REMEDIES[prices]}")
        return merged

    def for_markets(self, markets: Mapping[str, tuple[Listing, PriceMode]]) -> dict[str, Self]:
        """The same for all traded markets. Where modes mix, study-wide costs go to the markets they suit."""
        mixed = len({prices for _, prices in markets.values()}) > 1
        executions = {}
        for name, (overrides, prices) in markets.items():
            unsuited = REFUSED[prices] + (FOR_CONTRACTS if prices == "percent" else ()) if mixed else ()
            with blame(f"execution for '{name}'"):
                executions[name] = self.model_copy(update=dict.fromkeys(unsuited)).for_market(
                    overrides, prices
                )
        return executions

    def describe(self, market: Market) -> str:
        """The fill, the price mode and the cost, in words."""
        prices = market.prices
        costs = [
            COST_WORDS[name].format(cost) + (" (the default)" if getattr(self, name) is None else "")
            for name, cost in self.with_default_costs(prices).stated().items()
            if name in COST_WORDS
        ]
        mode: str = prices
        if prices == "points":
            mode += f", worth {self.point_value or 1:,g} each on capital of {self.capital:,.0f}"
        fill = FILL_WORDS[self.fill]
        if self.fill in ("auto", "next_open") and "open" not in market:
            fill = f"{FILL_WORDS['next_close']}, as the file has no opens"
        elif self.fill == "auto" and (share := np.isnan(market.real_opens).mean()) >= 0.005:
            fill += f", or at the next close on the {share:.0%} of bars whose open repeats the last close"
        return f"Filled at {fill}; prices in {mode}; cost {', plus '.join(costs)}."
