"""Flows that come with the calendar: money that must move at a month's end, whatever the price.

The calendar is known ahead, so these experts are timed for the day that an order will earn. Days are counted
on the calendar and never in the file, whose later rows are the future: Monday to Friday, holidays included,
or every day for a market that trades on all seven.
"""

from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from components.class_bets import ClassBet
from components.series import conviction
from ensemble import Markets, scaled_path

Days = Annotated[int, Field(ge=0, le=15)]

FEWEST_DAILY_BARS, MOST_WEEKDAY_BARS, MOST_DAILY_BARS = 200, 300, 400
"""Bars a year, by which weekly, five-day, seven-day and intraday bars are told apart."""


class EarningDays(NamedTuple):
    """For each bar, where in its month the day lies that an order placed at its close will earn."""

    month: NDArray[np.datetime64]
    from_start: NDArray[np.int64]
    """1 on the month's first trading day."""
    to_end: NDArray[np.int64]
    """1 on its last."""


def earning_days(markets: Markets) -> EarningDays:
    """A fill at the same close or the next open earns the next day, one at the next close the day after.

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(bonds=[100.0, 101.0])  # closes alone, on the 3rd and 4th of January 2000
    >>> earning_days(markets).from_start.tolist()
    [3, 4]
    """
    is_intraday = markets.bars_per_year > MOST_DAILY_BARS
    has_weekends = MOST_WEEKDAY_BARS < markets.bars_per_year <= MOST_DAILY_BARS
    week = "1111111" if has_weekends else "1111100"
    if is_intraday:
        days = np.busday_offset(_days(markets), 0, "forward", week)
    else:
        days = np.busday_offset(_days(markets), _bars_until_earned(markets), "backward", week)
    month = days.astype("M8[M]")
    from_start = np.busday_count(month.astype("M8[D]"), days, week) + 1
    to_end = np.busday_count(days, (month + np.timedelta64(1, "M")).astype("M8[D]"), week)
    return EarningDays(month, from_start, to_end)


def _days(markets: Markets) -> NDArray[np.datetime64]:
    return np.asarray(pd.DatetimeIndex(markets.index).tz_localize(None), "M8[D]")


def _bars_until_earned(markets: Markets) -> NDArray[np.int64]:
    if markets.fill == "same_close":
        return np.ones(len(markets), np.int64)
    return np.where(markets.traded.orders_for_open(markets.fill), 1, 2)


class Flow(ClassBet):
    """A forecast for a few days of each month. It has no opinion on bars longer than a day."""

    is_forecast: ClassVar[bool] = True

    relation: Literal["positive", "unknown"] = "unknown"
    """`positive` makes it believed from the start. Otherwise it must earn its place, with either sign."""

    def applies_to(self, markets: Markets) -> bool:
        """In its class, on daily or shorter bars."""
        return super().applies_to(markets) and markets.bars_per_year >= FEWEST_DAILY_BARS

    def believed(self, markets: Markets) -> bool:
        """Where its `relation` is stated."""
        return self.applies_to(markets) and self.relation == "positive"


class MonthEnd(Flow):
    """Long over the last days of a month and the first of the next, and flat otherwise.

    Equities have risen from a month's last day to the third of the next (Lakonishok and Smidt, 1988), and
    bonds in its last five (Hartley and Schwarz, 2019).

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=np.arange(100.0, 125.0))
    >>> MonthEnd(last=1, first=0).compute(markets).idxmax().date()  # It fills on Friday, and earns the 31st.
    datetime.date(2000, 1, 27)
    """

    last: Days = 1
    """The month's last trading days to be long on."""
    first: Days = 3
    """The same for its first."""

    def forecast(self, markets: Markets) -> pd.Series:
        """1 or 0."""
        days = earning_days(markets)
        is_long = (days.to_end <= self.last) | (days.from_start <= self.first)
        return pd.Series(is_long * 1.0, markets.index).where(markets.traded.close.notna())

    def describe(self) -> str:
        """Its days."""
        return f"Long on a month's last {self.last} and first {self.first} trading days."


class Rebalancing(Flow):
    """In a month's last days, against the month's move so far relative to another class.

    Balanced funds then sell what has gained and buy what has lagged (Harvey, Mazzoleni and Melone, 2025).

    >>> from ensemble.testing import markets_of
    >>> markets = markets_of(stocks=np.arange(100.0, 142.0), bond=[100, 101] * 21)
    >>> Rebalancing(market="bond").compute(markets)["2000-02-18":"2000-02-21"].tolist()
    [0.0, -1.0]
    """

    market: str
    """The basket or market that funds hold beside this one's class: `bond`, for equities."""
    last: Days = 5
    """The month's last trading days on which it has a position."""

    def forecast(self, markets: Markets) -> pd.Series:
        """From -1 to 1: minus the gap of the two scaled moves, over its size for two random walks."""
        own = markets.by_name.get("peers", markets.traded)
        gap = scaled_path(own.close.to_numpy(float)) - scaled_path(markets[self.market].close.to_numpy(float))
        month = _days(markets).astype("M8[M]")
        bars = np.arange(len(markets))
        first_bar = np.searchsorted(month, month)
        before_month = pd.Series(gap).ffill().shift().to_numpy()[first_bar]
        deviations = (gap - before_month) / np.sqrt(2 * (bars - first_bar + 1))

        days = earning_days(markets)
        is_due = (days.to_end <= self.last) & (days.month == month)
        return conviction(pd.Series(0.0 - deviations * is_due, markets.index, copy=False))

    def describe(self) -> str:
        """Its days, and the other class."""
        return f"In a month's last {self.last} trading days, against its move relative to {self.market}."
