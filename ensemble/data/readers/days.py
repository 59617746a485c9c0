"""From prints within the day to one bar a day."""

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Times
from ensemble.data.readers.dates import Stamps
from ensemble.data.readers.numbers import Values


def days_of(stamps: Stamps, zone: str | None) -> Times:
    """Each row's day: in the market's zone where both that and the rows' offsets are known, or as written."""
    days = stamps.local.astype("M8[D]")
    if stamps.offset is None or zone is None:
        return days
    there = pd.DatetimeIndex(stamps.local - stamps.offset, tz="UTC").tz_convert(zone).tz_localize(None)
    return np.where(stamps.local == days, days, there.to_numpy("M8[D]"))  # Midnight only labels a date.


def one_bar_a_day(bars: Values, days: Times, notes: list[str], weekends: bool) -> tuple[Values, Times]:
    """The bars and their dates, from prints that are oldest first. Without `weekends`, theirs are dropped."""
    prints = len(days)
    if not weekends and (is_weekday := np.is_busday(days)).any():
        bars = {name: column[is_weekday] for name, column in bars.items()}
        days = days[is_weekday]
    is_last = np.append(days[1:] != days[:-1], True)
    if is_last.sum() < prints:
        notes.append(f"Took each day's last print, of {prints:,} on {is_last.sum():,} days.")
    return last_prints(bars, is_last), days[is_last].astype("M8[us]")


def last_prints(values: Values, is_last: Flags) -> Values:
    """One row for each run of rows that ends where `is_last` is true.

    It has the run's first open, its range and its total volume, and the last figure of each other column.

    >>> rows = {"close": np.array([5.0, 6.0, 7.0]), "volume": np.array([1.0, 2.0, 4.0])}
    >>> {name: column.tolist() for name, column in last_prints(rows, np.array([False, True, True])).items()}
    {'close': [6.0, 7.0], 'volume': [3.0, 4.0]}
    """
    firsts = np.append(0, np.flatnonzero(is_last)[:-1] + 1)
    days = {}
    for name, column in values.items():
        latest = np.maximum.reduceat(np.where(np.isnan(column), -1, np.arange(len(column))), firsts)
        days[name] = np.where(latest >= 0, column[latest], np.nan)
    if "open" in values:
        days["open"] = values["open"][firsts]
    if "high" in values:
        days["high"] = np.fmax.reduceat(values["high"], firsts)
    if "low" in values:
        days["low"] = np.fmin.reduceat(values["low"], firsts)
    if "volume" in values:
        is_known = np.logical_or.reduceat(~np.isnan(values["volume"]), firsts)
        days["volume"] = np.where(is_known, np.add.reduceat(np.nan_to_num(values["volume"]), firsts), np.nan)
    return days
