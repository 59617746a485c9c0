"""Which rows wait for a bar that is late or suspect.

In a portfolio such a market is *frozen*: it gets no row and no order, and its last bar stands in for the
others, as on a holiday. It catches up when its bar comes. All wait only when the download has plainly failed.
A study of one market has nothing else to trade, so it waits for its related markets too.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.panel import latest_bars
from ensemble.core.window import show_date
from ensemble.data.bar_size import naive_times
from ensemble.data.calendars import sessions_kept
from ensemble.live.suspects import Suspect
from ensemble.store.published import Published
from ensemble.study.prices import Prices

LATE_FOR = np.timedelta64(7, "D")
"""Files that end longer ago than this are history, and the clock says nothing about their next bar."""
CHECKED_BARS = 250
NEVER = pd.Timestamp.max


class Waiting(NamedTuple):
    """How far an update may go."""

    prices: Prices
    """Up to the last row that may be published in each market."""
    held_back: dict[str, str]
    """For each market or rate whose bar is missing or suspect, the first date that lacks it."""
    frozen: set[str]
    """The traded markets that are left behind by the others."""


def hold_back(
    prices: Prices,
    published: Published,
    suspects: Sequence[Suspect],
    converted_by: Mapping[str, Sequence[str]],
    accept_stale: bool,
) -> Waiting:
    """Cut the rows that must wait. `converted_by` has the traded markets that each exchange rate serves."""
    late = {} if accept_stale else dict(_late(prices, published))
    waits = dict(late)
    for suspect in suspects:
        waits[suspect.market] = min(stamp(suspect.date), waits.get(suspect.market, NEVER))

    own_waits = {name: date for name, date in waits.items() if name in prices.aligned}
    for rate in waits.keys() & converted_by.keys():
        for name in converted_by[rate]:
            own_waits[name] = min(waits[rate], own_waits.get(name, NEVER))
    all_wait = _all_wait_from(prices, published, waits, own_waits, late)

    counts = {}
    last_dates = {}
    for name, markets in prices.markets.items():
        dates = pd.DatetimeIndex(markets.index)
        counts[name] = len(dates)
        if (first_held := min(all_wait, own_waits.get(name, NEVER))) < NEVER:
            is_held = (dates.tz_localize(None) >= first_held) & (dates > published.last_date_of(name))
            counts[name] -= int(is_held.sum())
        if counts[name]:
            last_dates[name] = dates[counts[name] - 1]
    is_cut = any(count < len(prices.aligned[name].markets) for name, count in counts.items())

    newest = max(last_dates.values())
    frozen = {name for name in own_waits if last_dates.get(name, newest) < newest}
    held_back = {}
    for name, date in late.items() if is_cut or prices.panel.is_portfolio else ():
        held_back[name] = _first_row_from(date.tz_localize(newest.tz), name, prices, published)
    held_back |= {suspect.market: suspect.date for suspect in reversed(suspects)}
    return Waiting(prices.cut(counts) if is_cut else prices, dict(sorted(held_back.items())), frozen)


def overdue(prices: Prices) -> Iterator[tuple[str, str]]:
    """Traded daily markets whose exchange has closed again since their last bar. Only a calendar can tell."""
    now = np.datetime64("now")
    newest = max(reading.times[-1] for reading in prices.readings.values() if len(reading.times))
    today = now if newest > now - LATE_FOR else newest
    names = [
        name for name, is_live in zip(prices.panel.names, prices.panel.is_live[-1], strict=True) if is_live
    ]
    if prices.universe:  # Some are always halted or dead, so the one with the latest bar speaks for all.
        names = [max(names, key=lambda name: prices.readings[name].times[-1])]
    for name in names:
        reading = prices.readings[name]
        times, calendar = reading.times, reading.source.calendar
        is_daily = np.median(np.diff(times[-CHECKED_BARS:])) == np.timedelta64(1, "D")
        if calendar and is_daily and not reading.has_later:
            sessions = sessions_kept(calendar, times)
            is_due = (sessions.dates > times[-1]) & (sessions.dates <= today) & (sessions.closes < now)
            for date in sessions.dates[is_due][:1]:
                yield name, str(date)


def stamp(date: str | pd.Timestamp) -> pd.Timestamp:
    """With no time zone, so that any two can be compared."""
    return pd.Timestamp(date).tz_localize(None)


def _late(prices: Prices, published: Published) -> Iterator[tuple[str, pd.Timestamp]]:
    """Markets whose bar is due, but for those that have ended.

    One has ended once it is stale, if an earlier command missed it too. So a file that fails to download
    after a long pause is named once before its holding is sold.
    """
    today = naive_times(prices.panel.dates[-1:])
    for name, date in prices.awaited().items():
        if name in prices.aligned:
            is_stale = not prices.panel.is_live[-1, prices.panel.columns[name]]
        else:
            due = np.array([stamp(date).to_datetime64()])
            is_stale = latest_bars(due, today, prices.panel.bars_per_year)[0] < 0
        if not (is_stale and name in published.record.awaited):
            yield name, stamp(date)


def _all_wait_from(
    prices: Prices,
    published: Published,
    waits: Mapping[str, pd.Timestamp],
    own_waits: Mapping[str, pd.Timestamp],
    late: Mapping[str, pd.Timestamp],
) -> pd.Timestamp:
    """The first date that no market may publish: the one on which most of them lack their bar."""
    panel = prices.panel
    if not panel.is_portfolio:
        return min(waits.values(), default=NEVER)

    last = stamp(published.last_date)
    if prices.universe:  # Its markets are late only once so many are that their ranks would change.
        first = min((date for name, date in late.items() if name in prices.aligned), default=NEVER)
    else:
        row = max(int(panel.dates.searchsorted(published.last_date, "right")) - 1, 0)
        live = [name for name, is_live in zip(panel.names, panel.is_live[row], strict=True) if is_live]
        first = sorted(own_waits.get(name, NEVER) for name in live)[len(live) // 2] if live else NEVER
    # A market may always catch up with rows that the others have published.
    return max(first, last + pd.Timedelta(1, "us"))


def _first_row_from(due: pd.Timestamp, name: str, prices: Prices, published: Published) -> str:
    """The first date of the study that a market's missing bar bears on."""
    dates = prices.panel.dates
    later = dates[dates >= due]
    if name not in prices.aligned and (later > published.last_date).any():
        later = later[later > published.last_date]
    return show_date(later[0] if len(later) else due)
