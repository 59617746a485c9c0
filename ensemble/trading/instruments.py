"""What each traded market is, as the study states it. Nothing here is inferred from prices or from costs."""

from typing import Literal, NamedTuple, Self

from ensemble.core.markets import Market
from ensemble.trading.execution import Execution


class Instrument(NamedTuple):
    """One row of the account's table of instruments. The compiled step reads its numbers and flags."""

    name: str
    ticker: str
    """The broker's symbol."""
    asset_class: str | None
    currency: str | None
    """That of its quotes, where stated."""
    costs: dict[str, float]
    """The amount of each cost that applies, by the name of its setting."""
    is_future: bool
    """Whether it is held on margin, with nothing paid for it. A share is paid for in full."""
    is_contract: bool
    """Whether it is counted in contracts: a future, or anything else with a `point_value`."""
    in_points: bool
    """Whether its prices are back-adjusted, and so give it no face value."""
    multiplier: float
    """What one unit gains when the price rises by 1, in whole units of its currency."""
    lot: float
    """The smallest amount that can be traded."""
    max_weight: float
    """The cap on its exposure, as a share of equity."""

    @classmethod
    def of(cls, market: Market, execution: Execution) -> Self:
        """From the settings that were made for this market."""
        terms = execution.terms
        in_points = market.prices == "points"
        is_future = in_points or execution.is_future
        return cls(
            name=market.name,
            ticker=terms.ticker or market.name,
            asset_class=market.asset_class,
            currency=terms.currency,
            costs=execution.charged(market.prices, market.has_months),
            is_future=is_future,
            is_contract=is_future or execution.is_contract,
            in_points=in_points,
            multiplier=execution.multiplier,
            lot=execution.lot or 1.0,
            max_weight=execution.weight_limit(market.name),
        )

    @property
    def unit(self) -> Literal["share", "contract"]:
        """What one unit is called."""
        return "contract" if self.is_contract else "share"
