"""Intraday files whose equal stamps are not the same moment.

One may be in Chicago's time and the other in UTC, or one may stamp each bar's start and the other its end.
Either way, matching them by their stamps shows one market's bars before they have closed.
"""

import numpy as np

from ensemble.core.arrays import Floats, Times
from ensemble.core.errors import EnsembleError, LookAheadError
from ensemble.data.bar_size import HOUR
from ensemble.data.leaks.comovement import Comovement, Paired, scaled
from ensemble.data.timetable import Timetable
from ensemble.data.timing import closing_times

FINEST_OFFSET = np.timedelta64(30, "m")
WIDEST_OFFSET = 26 * HOUR
"""Time zones lie half an hour apart at the least, and 26 hours at the most."""
MOST_MOVES = 20_000
"""The latest moves that are compared."""


def refuse_unknown_zone(name: str, related: Timetable, traded: Timetable) -> None:
    """Times of day can be compared only if both markets have a zone, or neither."""
    if not (related.has_time_of_day and traded.has_time_of_day) or related.has_zone == traded.has_zone:
        return
    bare, which = (traded, "the traded market") if related.has_zone else (related, f"'{name}'")
    raise EnsembleError(
        f"{bare.source.origin}: its times have no time zone, so '{name}' cannot be matched with the "
        f"traded market, as only one of them has. Set timezone for {which}, such as America/New_York."
    )


def refuse_opposite_stamps(name: str, related: Timetable, traded: Timetable) -> None:
    """Stop if two files' sessions only match with the related bars' opens and the traded bars' closes.

    Hourly bars from 09:00 to 15:00 beside traded ones from 10:00 to 16:00 are the same session. Matched by
    their stamps, each related bar would be seen an hour before it closed.
    """
    if related.stamped or traded.stamped or related.source.zone != traded.source.zone:
        return
    if not related.size.seconds >= traded.size.seconds > 0:
        return
    related_firsts, related_lasts = _session_ends(related)
    traded_firsts, traded_lasts = _session_ends(traded)
    same_starts = np.isin(traded_firsts - traded.size.span, related_firsts).sum()
    same_ends = np.isin(traded_lasts, related_lasts + related.size.span).sum()
    if min(same_starts, same_ends) > max(2, len(traded_lasts) / 2):
        raise LookAheadError(
            f"'{name}' seems to stamp the start of each bar and the traded market its end, so its bars would "
            "be seen before they close. Set stamped: open or stamped: close for both, by the end of a bar "
            f"that each file's times mark, or set delay: 1 for '{name}'."
        )


def refuse_other_clock(
    name: str, related: Timetable, closes: Floats, traded: Timetable, traded_closes: Floats
) -> None:
    """Stop unless two intraday files with no zone are shown to keep one clock.

    They are if their moves agree at the same times and at no other offset. Files whose moves agree
    nowhere must at least begin together or keep the same sessions.
    """
    offsets, agreements = _agreement_by_offset(related, closes, traded, traded_closes)
    strength = np.abs([agreement.value for agreement in agreements])
    is_clear = np.array([agreement.reaches(0) for agreement in agreements])
    is_same_time = np.abs(offsets) < max(related.size.span, traded.size.span)

    # Agreement at one time spills a little into the offsets beside it. It counts there only if it is strong,
    # or stands apart, as it does for clocks that differ in a few weeks of each year.
    one_step_nearer = np.arange(len(offsets)) - np.sign(offsets).astype(int)
    stands_apart = ~is_clear[one_step_nearer]
    is_strong = strength > strength[is_same_time].max() / 3
    is_other_time = is_clear & ~is_same_time & (stands_apart | is_strong)

    if is_other_time.any():
        hours = abs(offsets[np.argmax(strength * is_other_time)] / HOUR)
        reason = f"their moves agree {hours:g} {'hour' if hours == 1 else 'hours'} apart"
    elif (is_clear & is_same_time).any() or _keep_same_sessions(related, traded):
        return
    else:
        reason = "nothing shows that they keep one clock"
    raise LookAheadError(
        f"'{name}' and the traded market have intraday times with no zone, and {reason}. Set timezone or "
        "calendar for both, such as America/Chicago and UTC, and stamped if they mark opposite ends of a bar."
    )


def _agreement_by_offset(
    related: Timetable, closes: Floats, traded: Timetable, traded_closes: Floats
) -> tuple[Times, list[Comovement]]:
    """The correlation of the two markets' moves with one clock shifted, for every offset between zones.

    The longer bars set the times, and the market with the shorter ones is read off at those.
    """
    closings = closing_times(related, traded)
    coarse = closings.known, closes
    fine = closings.decided, traded_closes
    if related.size.span < traded.size.span:
        coarse, fine = fine, coarse
    times, prices = coarse
    fine_times, fine_prices = fine

    step = max(FINEST_OFFSET, min(related.size.span, traded.size.span))
    rows = np.flatnonzero((times >= fine_times[0]) & (times <= fine_times[-1]))
    _, first_in_step = np.unique((times[rows] - times[0]) // step, return_index=True)
    rows = rows[first_in_step][-MOST_MOVES:]
    moves = scaled(np.diff(prices[rows]))

    reach = int(WIDEST_OFFSET / step) + 1
    offsets = np.arange(-reach, reach + 1) * step
    agreements = []
    for offset in offsets:
        latest = np.searchsorted(fine_times, times[rows] + offset, "right") - 1
        fine_moves = scaled(np.diff(fine_prices[np.maximum(latest, 0)]))
        agreements.append(Paired(moves, fine_moves).whole)
    return offsets, agreements


def _keep_same_sessions(related: Timetable, traded: Timetable) -> bool:
    """Whether most sessions begin within a bar of each other; with no breaks, whether the files do."""
    tolerance = max(related.size.span, traded.size.span)
    if related.stamped != traded.stamped:
        tolerance *= 2
    ours, _ = _session_ends(traded)
    theirs, _ = _session_ends(related)
    if not len(ours) or not len(theirs):
        return bool(abs(related.times[0] - traded.times[0]) < tolerance)
    nearest = np.minimum(np.searchsorted(theirs, ours - tolerance, "right"), len(theirs) - 1)
    is_matched = np.abs(theirs[nearest] - ours) < tolerance
    return bool(is_matched.sum() > min(len(ours), len(theirs)) / 2)


def _session_ends(timetable: Timetable) -> tuple[Times, Times]:
    """The first stamp after each break in trading, and the last before it."""
    breaks = np.flatnonzero(np.diff(timetable.times) > timetable.size.span)
    return timetable.times[breaks + 1], timetable.times[breaks]
