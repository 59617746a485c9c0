"""On which rows a market may trade: the hours of the session, and the dates for rebalancing."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Times
from ensemble.core.errors import EnsembleError
from ensemble.data.bar_size import FIRST_BARS, measure, naive_times
from ensemble.data.calendars import sessions_around
from ensemble.trading.execution import MINUTES_A_DAY, Rebalance
from ensemble.trading.forecast import Forecast
from ensemble.trading.grid import Grid


def in_session(forecast: Forecast) -> Flags:
    """The rows whose order fills inside the session, and before its last fill.

    That last fill is left for closing the position, since the bar after it may be tomorrow's.
    """
    session, terms = forecast.execution.session, forecast.execution.terms
    if session is None:
        return np.ones(len(forecast.score), bool)
    first_times = naive_times(forecast.market.index[: max(forecast.rows.start, FIRST_BARS)])
    bar = measure(first_times).seconds / 60
    if not bar:
        raise EnsembleError(
            f"execution.session needs intraday bars, which '{forecast.market.name}' does not have. Remove it."
        )
    dates = pd.DatetimeIndex(forecast.dates)
    if dates.tz is None and terms.timezone:
        dates = dates.tz_localize(terms.timezone, np.zeros(len(dates), bool), "shift_forward")
    if dates.tz is None and session.timezone:
        raise EnsembleError(
            f"execution.session has a time zone, but '{forecast.market.name}' has none. Set its timezone."
        )
    local = dates.tz_convert(session.timezone or terms.timezone or "UTC") if dates.tz else dates
    start, length = session.first_minute, session.minutes
    minutes = np.asarray(local.hour * 60 + local.minute + local.second / 60)

    # Where a stamp may mark either end of its bar, the order must be inside the hours both ways.
    to_earliest_close = bar if terms.stamped == "open" else 0.0
    to_latest_fill = (0.0 if terms.stamped == "close" else bar) + forecast.fills.wait * bar
    since_start = (minutes + to_earliest_close - start) % MINUTES_A_DAY
    is_inside = np.asarray(since_start - to_earliest_close + to_latest_fill < length)
    if terms.calendar:
        filled_by = naive_times(dates.tz_convert("UTC") + pd.Timedelta(minutes=to_latest_fill))
        is_inside &= ~_after_an_early_close(terms.calendar, filled_by)
    return is_inside


def rebalancing_rows(grid: Grid, rebalance: Rebalance, among: Flags) -> Flags:
    """(dates, markets): each market's first such row of a week or month, and since another joined or left."""
    days = naive_times(grid.dates).astype("M8[D]")
    # Day 0 is a Thursday, and some markets open their week on a Sunday.
    period = (days.astype(int) + 4) // 7 if rebalance == "weekly" else days.astype("M8[M]").astype(int)
    members = grid.is_live.sum(axis=1)
    begins = (np.diff(period, prepend=period[0]) != 0) | (np.diff(members, prepend=0) != 0)
    last_served = np.maximum.accumulate(np.where(among, np.cumsum(begins)[:, None], -1))
    return np.asarray(np.diff(last_served, axis=0, prepend=-1) > 0)


def _after_an_early_close(calendar: str, times: Times) -> Flags:
    """From a short day's close until its usual one."""
    sessions = sessions_around(calendar, times)
    latest = np.searchsorted(sessions.closes, times, "right") - 1
    lost_hours = (sessions.regular_hours - sessions.closing_hours)[latest]
    return np.asarray((latest >= 0) & (times - sessions.closes[latest] < lost_hours))
