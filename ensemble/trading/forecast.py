"""One market's out-of-sample scores, and the terms on which they are traded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, Times
from ensemble.core.errors import EnsembleError
from ensemble.core.markets import Market
from ensemble.core.risk import memory, trailing_volatility
from ensemble.data.bar_size import FIRST_BARS, measure, naive_times
from ensemble.data.calendars import sessions_around
from ensemble.trading.costs import CostModel
from ensemble.trading.execution import MINUTES_A_DAY, Execution
from ensemble.trading.money import YEAR, exchange_rates
from ensemble.trading.moves import Fills

# Back-adjusted prices give a contract no face value, so it counts as the sum that has the same risk in
# a market of this annual volatility.
REFERENCE_VOLATILITY = 0.16
# Volatility reverts, so a share of the estimate for sizing comes from the last few years.
LONG_SPAN, LONG_SHARE = 1000, 0.3


@dataclass(frozen=True, eq=False)
class Forecast:
    """`market` has all the bars; `score` and `signal` cover the last of them, which are called rows.

    A *unit* is one share or contract. A *position* is a share of capital, or in points mode a number of
    contracts. Arrays have a value for each row, known at its close, unless they say otherwise.
    """

    market: Market
    score: pd.Series
    signal: Ints
    execution: Execution
    bars_per_year: float
    published: pd.DataFrame | None = None
    """The `position` and `holding` already published, by date. They stand, and later rows carry on."""

    @property
    def rows(self) -> slice:
        """The out-of-sample bars among the market's."""
        return slice(len(self.market.index) - len(self.score), None)

    @cached_property
    def dates(self) -> pd.Index:
        """The rows' dates."""
        return self.market.index[self.rows]

    @property
    def in_points(self) -> bool:
        """Whether prices are in points."""
        return self.market.prices == "points"

    @property
    def is_future(self) -> bool:
        """Whether it is held on margin, with nothing paid for it: it is in points, or it rolls."""
        return self.in_points or bool(self.execution.rolls)

    @property
    def is_contract(self) -> bool:
        """Whether its unit is a contract, and not a share."""
        return self.is_future or self.execution.point_value not in (None, 1)

    @property
    def trades_one_contract(self) -> bool:
        """Whether a full position, outside a portfolio, is one contract whatever its risk."""
        return self.in_points and self.execution.sizing == "unit" and self.execution.base is None

    @property
    def lot(self) -> float:
        """The smallest amount that can be traded."""
        return self.execution.lot or 1.0

    @cached_property
    def fills(self) -> Fills:
        """When and where its orders fill, on all the market's bars."""
        return Fills.of(self.market, self.execution.fill)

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
    def worth(self) -> Floats:
        """The return that one unit makes when the price rises by 1."""
        execution = self.execution
        return execution.multiplier * exchange_rates(execution, self.dates) / execution.capital

    @cached_property
    def unit_risk(self) -> Floats:
        """The annual volatility of one unit, as a share of capital. NaN until the market has moved."""
        lasting = trailing_volatility(self.changes, memory(LONG_SPAN, self.bars_per_year))
        blended = ((1 - LONG_SHARE) * self.costs.volatility + LONG_SHARE * lasting)[self.rows]
        usual_move = blended if self.in_points else blended * self.close
        return np.asarray(usual_move * self.worth * np.sqrt(self._bars_in_last_year()))

    @cached_property
    def unit_exposure(self) -> Floats:
        """The share of capital that one unit puts to work."""
        return self.unit_risk / REFERENCE_VOLATILITY if self.in_points else self.close * self.worth

    @cached_property
    def units_per_position(self) -> Floats:
        """The units in a position of 1."""
        return np.ones(len(self.score)) if self.in_points else 1 / self.unit_exposure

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
        """The cost of trading one unit at each row's `price`, as a share of capital."""
        prices = np.concatenate([self.costs.close[: self.rows.start], price])
        return np.nan_to_num(self.costs.trading(prices)[self.rows] * self.worth)

    def standing(self, column: str) -> Floats:
        """Each row's published `position` or `holding`, or NaN where it is still to be decided."""
        if self.published is None or column not in self.published:
            return np.full(len(self.score), np.nan)
        return self.published[column].reindex(self.dates).to_numpy(np.float64, copy=True)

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
