"""The one cost model, for the account, the sweep and the supervisors."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ensemble.core.arrays import Floats, forward_fill, shift
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import COLUMNS, Market
from ensemble.core.risk import SPAN, memory, trailing_volatility
from ensemble.core.text import listed
from ensemble.core.window import DAILY_YEAR, show_date
from ensemble.data.readers.headings import words
from ensemble.trading.costs import BASIS_POINT, CHARGES
from ensemble.trading.execution import Execution
from ensemble.trading.moves import close_changes, column, real_shares
from ensemble.trading.rolls import rolls_of

# Below this share of a bar's usual move, a cost hardly slows trading.
CHEAP = 0.015
# Daily bars, from a five-day week with many holidays to a seven-day one.
DAILY_BARS_PER_YEAR = (200, 370)
# A rate above this for one bar is in another unit.
LARGEST_FUNDING = 0.5


class CostModel:
    """What one share or contract costs to trade and to hold, in the units of its price.

    Every array covers all the market's bars, and each value is known at its bar's close.
    """

    def __init__(self, market: Market, execution: Execution, bars_per_year: float) -> None:
        self._amounts = execution.charged(market.prices, market.has_months)
        self._multiplier, self._bars_per_year = execution.multiplier, bars_per_year
        self.rolls = self._amounts.get("rolls", 0.0)
        """How many rolls a year are charged day by day, for want of their dates."""
        self._real_rolls = rolls.per_year if (rolls := rolls_of(market)) else 0.0
        self._market = market
        close = market.array("close")
        self.close = forward_fill(close) if np.isnan(close).any() else close
        """The last close known."""
        self.to_price = self.close if market.prices == "percent" else np.broadcast_to(1.0, len(self.close))
        """What turns a change into units of price."""
        self._funding_rates = funding_rates(market, execution.funding) if execution.funding else 0.0

    @property
    def changes(self) -> Floats:
        """From close to close, as a fraction or in points."""
        return close_changes(self._market)

    @cached_property
    def volatility(self) -> Floats:
        """A bar's usual change."""
        return trailing_volatility(self.changes, memory(SPAN, self._bars_per_year))

    @property
    def real_shares(self) -> Floats:
        """Units are counted at adjusted prices, and each stands for this many of the shares really traded."""
        return real_shares(self._market)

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
        long = self._total(self.close, "holding")
        if np.any(rolls):
            long = 2 * rolls * self.trading(self.close) + long
        return long, long + self._total(self.close, "borrowing")

    def _total(self, price: Floats, *kinds: str) -> Floats:
        by_unit: dict[str, float] = defaultdict(float)
        for name, amount in self._amounts.items():
            if CHARGES[name].kind in kinds:
                by_unit[CHARGES[name].unit] += amount
        on_value = by_unit["bp"] * BASIS_POINT * price
        fee = by_unit["contract"] * self.real_shares / self._multiplier if by_unit["contract"] else 0.0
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


def costs_in_volatility(market: Market, execution: Execution, bars_per_year: float) -> tuple[Floats, Floats]:
    """The cost of trading one unit, and of holding one for a bar, as shares of one bar's usual move.

    That is the unit of the labels. Both arrays cover all the market's bars, and are NaN until its usual move
    is known. The holding cost includes rolls, and is the mean of a long's and a short's.
    """
    costs = CostModel(market, execution, bars_per_year)
    usual_move = trailing_volatility(costs.changes) * costs.to_price
    long, short = costs.yearly()
    return costs.trading(costs.close) / usual_move, (long + short) / 2 / bars_per_year / usual_move


def paced_costs(trading: Floats, execution: Execution) -> Floats:
    """The part of such trading costs that the account pays on a slow expert's turnover.

    Experts partly cancel when they are combined, and the position then follows the more slowly the more a
    trade costs. The share falls as the square root of the cost, as the best trading rate does.
    """
    return trading / np.sqrt(1 + trading / CHEAP) if execution.is_paced else trading
