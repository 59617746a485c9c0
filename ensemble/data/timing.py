"""The waiting rule: which bar of one market another market's order may use.

A daily bar from New York closes hours after Tokyo's of the same date. Using it for Tokyo's order is a
look-ahead that cutting the data cannot show. So a bar is used only once it is known to have closed before
the order fills. Where the study leaves that open, the related bar is taken to close as late as it could, and
the traded one as early. The rule has four steps:

1. `closing_times` puts both markets' closes on one scale, with the worst case for each.
2. `fills_at_once` finds the orders that fill at their own close, and so leave no time for a late bar.
3. `latest_closed` picks the related bar for each order, by the worst case where it fills at once.
4. `still_fresh` limits how long that bar stands in for missing ones.

The same rule serves related markets (`data.alignment`) and the markets of a portfolio (`data.visibility`).
What it cannot settle is left to the tests in `data.leaks`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Flags, Ints, Times, recent_totals
from ensemble.core.markets import Market
from ensemble.data.bar_size import DAY
from ensemble.data.calendars import is_for_futures, sessions_around
from ensemble.data.timetable import Timetable

FURTHEST_EAST = np.timedelta64(9, "h")
"""Times with no zone may be Sydney's, where New York's day ends at up to nine on the next morning."""
OPENS_JUDGED = 60
"""Bars over which opens are compared with the closes before them."""
STALE_AFTER = 5
"""Bars of its own that a market may miss before its last one stops standing in."""


class Closings(NamedTuple):
    """When the bars of two markets close, on one scale."""

    known: Times
    """(related bars,): when each is known."""
    decided: Times
    """(traded bars,): when each one's order is decided."""
    known_at_latest: Times
    """The worst case of `known`, for all that the study states."""
    decided_at_soonest: Times
    """The worst case of `decided`."""


def closing_times(related: Timetable, traded: Timetable) -> Closings:
    """Match two markets by the time of day where either is intraday or both state theirs, or else by date.

    A related market that states `delay` vouches for its timing, and so has no worse case.
    """
    both_intraday = related.size.seconds and traded.size.seconds
    ends_unstated = not (related.stamped or traded.stamped)
    if both_intraday and ends_unstated and related.size.span >= traded.size.span:
        closings = _by_stamp(related, traded)
    elif related.size.seconds or traded.size.seconds or (related.source.is_timed and traded.source.is_timed):
        closings = _by_clock(related, traded)
    else:
        closings = _by_date(related, traded)
    if related.source.delay is not None:
        return closings._replace(known_at_latest=closings.known, decided_at_soonest=closings.decided)
    return closings


def _by_stamp(related: Timetable, traded: Timetable) -> Closings:
    """Intraday bars are taken to mark the same end. At worst the related ones mark the start instead."""
    known = related.times + (related.size.span - traded.size.span)
    return Closings(known, traded.times, known + traded.size.span, traded.times)


def _by_date(related: Timetable, traded: Timetable) -> Closings:
    """Bars of one date are taken to close together. At worst the related one closes a day later."""
    if related.size == traded.size and related.stamped == traded.stamped:
        known = related.dates
        decided = traded.dates
    else:
        known = related.last_days(latest=True, weekends=traded.size.week == 7)
        decided = traded.last_days(latest=False, weekends=False)
    known = known.astype("M8[us]")
    decided = decided.astype("M8[us]")
    return Closings(known, decided, known + DAY, decided)


def _by_clock(related: Timetable, traded: Timetable) -> Closings:
    """Bars close at their stated times. Only a future's settlement may be left open."""
    weekends = traded.size.week == 7
    utc = related.utc or traded.utc or (related.has_zone and traded.has_zone)
    known = related.instants(latest=True, weekends=weekends, utc=utc)
    decided = traded.instants(latest=False, weekends=weekends, utc=utc)

    is_vouched_for = related.source.delay is not None
    if traded.size.seconds and not (related.has_time_of_day or utc or is_vouched_for):
        known = known + FURTHEST_EAST

    known_at_latest = known
    if related.has_unknown_settlement and not is_for_futures(str(related.source.calendar)):
        # A future may trade on after the shares whose calendar it borrows, until its date is over.
        zone_alone = related.source.model_copy(update={"calendar": None, "timezone": related.source.zone})
        known_at_latest = replace(related, source=zone_alone).instants(
            latest=True, weekends=weekends, utc=utc
        )

    decided_at_soonest = decided
    if traded.has_unknown_settlement:
        # It may settle at any time after its session opens.
        sessions = sessions_around(str(traded.source.calendar), traded.times)
        decided_at_soonest = decided - sessions.lengths_on(traded.last_days(latest=False, weekends=weekends))
    return Closings(known, decided, known_at_latest, decided_at_soonest)


def fills_at_once(market: Market, timetable: Timetable, fill: str) -> Flags | bool:
    """The bars whose order is to be taken as filling at their own close.

    Those are all under `same_close`, and otherwise those where most of the last 60 opens that orders filled
    at repeated the previous close, or nearly, as in a market that trades around the clock. Such an order
    leaves no night in which a related market could finish its bar.
    """
    fills_at_open = market.fills_at_open(fill)
    if not fills_at_open.any():
        return fill == "same_close"
    if timetable.size.seconds or timetable.stamped is None:
        has_no_night = fills_at_open  # a bar with the same stamp may last until the next close
    else:
        has_no_night = fills_at_open & market.slight_gaps
    opens_filled_at = recent_totals(fills_at_open, OPENS_JUDGED)
    return np.asarray(2 * recent_totals(has_no_night, OPENS_JUDGED) > opens_filled_at)


class Closed(NamedTuple):
    """For each traded bar: the latest related bar that it may use or -1, and when each of the two closed."""

    bars: Ints
    known: Times
    decided: Times


def latest_closed(related: Timetable, traded: Timetable) -> Closed:
    """The waiting rule: a related bar is used once it is known to have closed before the order fills.

    An order that fills at the next open or close leaves time for a late bar, so it goes by the usual closing
    times. One that fills at once goes by the worst case. Here two daily files state no hours:

    >>> from ensemble.data.bar_size import BarSize
    >>> from ensemble.data.source import Source
    >>> days = np.arange("2024-01-08", "2024-01-11", dtype="M8[D]").astype("M8[us]")
    >>> daily = Timetable(days, False, BarSize(days=1), Source(path="prices.csv"))
    >>> latest_closed(daily, daily).bars.tolist()
    [0, 1, 2]
    >>> latest_closed(daily, replace(daily, fills_at_once=True)).bars.tolist()
    [-1, 0, 1]
    """
    closings = closing_times(related, traded)
    bars = np.searchsorted(closings.known, closings.decided, "right") - 1
    if np.any(traded.fills_at_once):
        surely_closed = np.searchsorted(closings.known_at_latest, closings.decided_at_soonest, "right") - 1
        bars = np.where(traded.fills_at_once, surely_closed, bars)
    bars = np.maximum.accumulate(bars)  # a bar that has been seen stays seen
    return Closed(bars, closings.known[bars], closings.decided)


def bars_waited(related: Timetable, traded: Timetable) -> int:
    """On how many traded bars a related one is kept back, only because the study leaves their hours open."""
    unhurried = latest_closed(related, replace(traded, fills_at_once=False))
    return int((latest_closed(related, traded).bars < unhurried.bars).sum())


def still_fresh(related: Timetable, traded: Timetable, known: Times, decided: Times) -> Flags:
    """Whether the related bar that was known at each of these times may serve that traded bar.

    It may until its market has missed five bars, which covers the longest usual holidays. After that its
    components abstain, so that a market which has stopped trading does not go on voting.
    """
    size = related.size
    if size.seconds:
        # Nights and weekends age nothing, so intraday bars age by the traded market's clock.
        traded_bars_since = np.arange(len(decided)) - np.searchsorted(decided, known)
        is_recent = traded_bars_since * traded.size.span <= STALE_AFTER * size.span
        return np.asarray(is_recent & (decided - known <= 7 * DAY))
    if size.days != 1:
        return np.asarray(decided - known <= STALE_AFTER * size.span)
    dates = known.astype("M8[D]")
    if traded.size.seconds and not related.source.is_timed:
        dates = dates - 1  # it was known only once its date was over
    today = decided.astype("M8[D]")
    missed = np.busday_count(dates + 1, today + 1) if size.week == 5 else (today - dates) / DAY
    return np.asarray(missed <= STALE_AFTER)
