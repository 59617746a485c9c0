"""One market's out-of-sample scores, and the terms on which they are traded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, Times, forward_fill
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Market
from ensemble.core.risk import memory, trailing_volatility
from ensemble.data.bar_size import FIRST_BARS, measure, naive_times
from ensemble.data.calendars import sessions_around
from ensemble.trading.cost_model import CostModel
from ensemble.trading.execution import MINUTES_A_DAY, Execution
from ensemble.trading.halts import cannot_trade
from ensemble.trading.instruments import Instrument
from ensemble.trading.money import YEAR, exchange_rates
from ensemble.trading.moves import ADJUSTED, Fills, column, real_units
from ensemble.trading.rolls import Rolls, rolls_of

# Back-adjusted prices give a contract no face value, so it counts as the sum that has the same risk in
# a market of this annual volatility.
REFERENCE_VOLATILITY = 0.16
# Volatility reverts, so a share of the estimate for sizing comes from the last few years.
LONG_SPAN = 1000
LONG_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Forecast:
    """`market` has all the bars; `score` and `signal` cover the last of them, which are called rows.

    A *unit* is one share or contract. A *position* is a share of equity, or in points mode a number of
    contracts. Arrays have a value for each row, known at its close, unless they say otherwise.
    """

    market: Market
    score: pd.Series
    signal: Ints
    execution: Execution
    bars_per_year: float
    published: pd.DataFrame | None = None
    """The `position` and `holding` of those of its first rows that are published."""

    @cached_property
    def rows(self) -> slice:
        """The out-of-sample bars among the market's."""
        return slice(len(self.market.index) - len(self.score), None)

    @cached_property
    def dates(self) -> pd.Index:
        """The rows' dates."""
        return self.market.index[self.rows]

    @property
    def published_rows(self) -> int:
        """How many of its rows are published."""
        return 0 if self.published is None else len(self.published)

    @cached_property
    def instrument(self) -> Instrument:
        """What the market is."""
        return Instrument.of(self.market, self.execution)

    @property
    def in_points(self) -> bool:
        """Whether prices are in points."""
        return self.instrument.in_points

    @property
    def lot(self) -> float:
        """The smallest amount that can be traded."""
        return self.instrument.lot

    @property
    def trades_one_contract(self) -> bool:
        """Whether a full position, outside a portfolio, is one contract whatever its risk."""
        return self.in_points and self.execution.sizing == "unit" and self.execution.base is None

    @cached_property
    def fills(self) -> Fills:
        """When and where its orders fill, on all the market's bars."""
        return Fills.of(self.market, self.execution.fill)

    @cached_property
    def rolls(self) -> Rolls | None:
        """On all the market's bars. None unless its delivery months are known."""
        return rolls_of(self.market)

    @cached_property
    def costs(self) -> CostModel:
        """What it costs, on all the market's bars."""
        return CostModel(self.market, self.execution, self.bars_per_year)

    @property
    def changes(self) -> Floats:
        """Close-to-close changes, on all the market's bars."""
        return self.costs.changes

    @property
    def close(self) -> Floats:
        """The last close known."""
        return self.costs.close[self.rows]

    @cached_property
    def is_blocked(self) -> Flags:
        """The rows that are halted, or locked at a limit."""
        return cannot_trade(self.market)[self.rows]

    @property
    def fill_price(self) -> Floats:
        """Where a waiting order fills on each row. NaN where there is no price, or the row is blocked."""
        return np.where(self.is_blocked, np.nan, self.fills.price[self.rows])

    @property
    def lots(self) -> Floats:
        """The smallest amount on each row. Where one adjusted share is many real ones, it is a real lot."""
        if self.instrument.is_contract:
            return np.full(len(self.score), self.instrument.lot)
        real_shares = self.costs.real_shares[self.rows]
        return self.instrument.lot / np.where(real_shares > 1 + ADJUSTED, real_shares, 1.0)

    @cached_property
    def real_units(self) -> float:
        """How many real shares one adjusted share is, on the last bar."""
        return real_units(self.market)

    @cached_property
    def value_per_point(self) -> Floats:
        """The money that one unit makes when the price rises by 1."""
        if self.execution.foreign_currency is None:
            return np.broadcast_to(self.instrument.multiplier, len(self.score))
        return self.instrument.multiplier * exchange_rates(self.execution, self.dates)

    @cached_property
    def unit_volatility(self) -> Floats:
        """The annual volatility of one unit, in money. NaN until the market has moved."""
        lasting = trailing_volatility(self.changes, memory(LONG_SPAN, self.bars_per_year))
        blended = ((1 - LONG_SHARE) * self.costs.volatility + LONG_SHARE * lasting)[self.rows]
        usual_move = blended if self.in_points else blended * self.close
        return np.asarray(usual_move * self.value_per_point * np.sqrt(self._bars_in_last_year()))

    @property
    def unit_value(self) -> Floats:
        """The money that one unit puts to work."""
        if self.in_points:
            return self.unit_volatility / REFERENCE_VOLATILITY
        return self.close * self.value_per_point

    @property
    def face_value(self) -> Floats:
        """One unit's real price in money. NaN for back-adjusted prices, unless the file has that too."""
        if not self.in_points:
            return self.unit_value
        real_price = forward_fill(column(self.market, "unadjusted_close"))[self.rows]
        return np.asarray(np.abs(real_price) * self.value_per_point)

    @property
    def equity_per_unit(self) -> Floats:
        """A position of 1 holds one unit for each such sum of equity."""
        if self.in_points:
            return np.full(len(self.score), self.execution.capital)
        return self.unit_value

    @cached_property
    def in_session(self) -> Flags:
        """The rows whose order fills inside the session, and before its last fill.

        That last fill is left for closing the position, since the bar after it may be tomorrow's.
        """
        session, terms, name = self.execution.session, self.execution.terms, self.market.name
        if session is None:
            return np.ones(len(self.score), bool)
        first_times = naive_times(self.market.index[: max(self.rows.start, FIRST_BARS)])
        bar = measure(first_times).seconds / 60
        if not bar:
            raise EnsembleError(
                f"execution.session needs intraday bars, which '{name}' does not have. Remove it."
            )
        dates = pd.DatetimeIndex(self.dates)
        if dates.tz is None and terms.timezone:
            dates = dates.tz_localize(terms.timezone, np.zeros(len(dates), bool), "shift_forward")
        if dates.tz is None and session.timezone:
            raise EnsembleError(
                f"execution.session has a time zone, but '{name}' has none. Set its timezone."
            )
        local = dates.tz_convert(session.timezone or terms.timezone or "UTC") if dates.tz else dates
        start, length = session.first_minute, session.minutes
        minutes = np.asarray(local.hour * 60 + local.minute + local.second / 60)

        # Where a stamp may mark either end of its bar, the order must be inside the hours both ways.
        to_earliest_close = bar if terms.stamped == "open" else 0.0
        to_latest_fill = (0.0 if terms.stamped == "close" else bar) + self.fills.wait * bar
        since_start = (minutes + to_earliest_close - start) % MINUTES_A_DAY
        is_inside = np.asarray(since_start - to_earliest_close + to_latest_fill < length)
        if terms.calendar:
            filled_by = naive_times(dates.tz_convert("UTC") + pd.Timedelta(minutes=to_latest_fill))
            is_inside &= ~_after_an_early_close(terms.calendar, filled_by)
        return is_inside

    def trading_cost(self, price: Floats) -> Floats:
        """The cost of trading one unit at each row's `price`, in money."""
        return np.asarray(self.costs.trading(self._on_all_bars(price))[self.rows] * self.value_per_point)

    def commission(self, price: Floats) -> Floats:
        """The part of that which counts toward a minimum commission."""
        return np.asarray(self.costs.commission(self._on_all_bars(price))[self.rows] * self.value_per_point)

    def _on_all_bars(self, price: Floats) -> Floats:
        return np.concatenate([self.costs.close[: self.rows.start], price])

    def _bars_in_last_year(self) -> Floats:
        """Counted, because sessions change. The first year takes the nominal figure."""
        times = naive_times(self.market.index)
        a_year_ago = np.searchsorted(times, times[self.rows] - YEAR, "right")
        counted = np.arange(len(times))[self.rows] + 1 - a_year_ago
        # Holidays and weekends move the count a little, and a closure is no change of session.
        has_changed = (a_year_ago > 0) & (np.abs(counted / self.bars_per_year - 1) > 0.1)
        return np.where(has_changed, np.maximum(counted, self.bars_per_year / 2), self.bars_per_year)


def _after_an_early_close(calendar: str, times: Times) -> Flags:
    """From a short day's close until its usual one."""
    sessions = sessions_around(calendar, times)
    latest = np.searchsorted(sessions.closes, times, "right") - 1
    lost_hours = (sessions.regular_hours - sessions.closing_hours)[latest]
    return np.asarray((latest >= 0) & (times - sessions.closes[latest] < lost_hours))
