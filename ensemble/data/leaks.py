"""The leaks that cutting the data cannot show, because they are in the dates and prices themselves.

The waiting rules in `timing` come first. These refusals cover what no amount of waiting settles:

| fault | sign | check |
|---|---|---|
| Stale or averaged prices | each move foretells the next | `refuse_stale` |
| A close from early in its bar | the range foretells the next move | `refuse_early_close` |
| A related market that closes later | its move foretells the traded one's next | `refuse_late_close` |
| A statistic dated before it is published | slow steps, or straight lines | `refuse_unknown_lag` |
| Intraday files on two clocks | moves agree hours apart | `refuse_other_clock` |
| Stamps at opposite ends of a bar | sessions differ by one bar | `refuse_opposite_stamps` |

Each refusal names the setting that settles it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Times
from ensemble.core.errors import LookAheadError
from ensemble.core.markets import COLUMNS, Market
from ensemble.core.window import show_date
from ensemble.data.bar_size import FRIDAY, HOUR, MONDAY, SATURDAY, weekday
from ensemble.data.problems import Problem
from ensemble.data.timing import Timetable, closing_times

STRETCH = 1000
"""Bars over which a correlation is judged, since a fault may be in only part of a file."""
BEYOND_CHANCE = 4.5
"""Standard errors by which a correlation must stand clear of zero."""
IMPLAUSIBLE_LEAD = 0.2
"""No honest lead is this strong. Junk bonds, which open slowly, followed stocks at 0.17 in 2007-11."""
BRIEF_LEAD = 0.1
"""Nor is one this strong over a whole history, if it is over after one bar."""
STALE, STALE_IN_PART = 0.2, 0.42
"""Correlations between one move and the next: in all, and in any one stretch."""
STALE_AT_OPENS, STALE_AT_OPENS_IN_PART = 0.1, 0.25
"""The same where orders fill at an open, and so earn most of that next move."""
FEW_MARKETS = 0.1
"""The share of a portfolio's markets whose stale prices do not stop a run."""
RANGE_LEAD = 0.3
"""A close from the start of its bar gives about 0.8, and real funds up to 0.18."""
STEP_ROWS = 4
"""Rows for which a weekly figure holds, in a week with a holiday."""
FEWEST_STEPS, STEP_SIZE = 6, 3
"""The steps that it takes to judge a series, and their size in its usual moves. A weekend is worth 1.7."""
MARKET_FIELDS = ("carry", "unadjusted_close")
"""Fields that come from the market's own prices, and so are known with them."""
STATE_STAMPS = "Set stamped: open or stamped: close for both, by the end of a bar that each file's times mark"
STATE_LAG = (
    "Set delay for '{name}' to the bars of the traded market that pass {wait}, or delay: 0 if each value "
    "really is known by then."
)


class Comovement(NamedTuple):
    """Pearson's correlation of two series of scaled moves, over the rows from `first` to `last`."""

    value: float
    pairs: int
    """The rows on which both are known. The standard error is about 1 / sqrt(pairs)."""
    first: int
    last: int

    def reaches(self, limit: float) -> bool:
        """Whether it is at least this strong, with either sign, and is beyond chance."""
        return abs(self.value) >= limit and abs(self.value) * self.pairs**0.5 >= BEYOND_CHANCE


def _fill_prices(market: Market, fill: str) -> Floats:
    """The price at which an order decided on each bar fills."""
    close = market.close.to_numpy()
    if fill == "same_close":
        return close
    opens = market.opens_for(fill)
    return np.append(np.where(np.isnan(opens), close, opens)[1:], np.nan)


def refuse_stale(traded: Sequence[Market]) -> None:
    """Stop if the traded markets' prices are stale, as those of an index or a smoothed fund value are.

    A tenth of a portfolio or less is let through, and left for the verdict to weigh.
    """
    stale = {market.name: _staleness(market) for market in traded}
    named = [f"'{name}' ({correlation:+.2f})" for name, correlation in stale.items() if correlation]
    if len(named) > FEW_MARKETS * len(traded):
        raise LookAheadError(
            f"{', '.join(named)}: the prices are stale or averaged. Each move foretells the next, with that "
            "correlation, and such a profit cannot be traded. Use prices that were dealt at, or set "
            "walk_forward.start after the stale years. To run anyway, state execution.fill, such as "
            "next_close."
        )


def _staleness(market: Market) -> float:
    """The correlation of successive moves, if it is high enough to give a false edge; otherwise 0."""
    earlier, later = _successive_moves(market.close.to_numpy())
    at_opens = np.where(np.isnan(market.real_opens), np.nan, earlier)
    found = [0.0]
    for moves, in_all, in_part in (
        (earlier, STALE, STALE_IN_PART),
        (at_opens, STALE_AT_OPENS, STALE_AT_OPENS_IN_PART),
    ):
        whole = _correlation(moves, later)
        if whole.value > 0 and whole.reaches(in_all) and whole.pairs >= STRETCH / 4:
            return whole.value
        if whole.pairs > STRETCH:
            found += [stretch.value for stretch in _strong_stretches(moves, later, in_part)]
    return max(found)


def refuse_early_close(market: Market, fill: str) -> None:
    """Stop if a traded market's high and low foretell the move after the fill.

    If the "close" is a price from early in the bar, the middle of the range shows where the market went next.
    So the test is the correlation of (high + low) / 2 - close with the next close less the fill price.
    """
    if "high" not in market or "low" not in market or fill == "next_close":
        return
    close, middle = market.close.to_numpy(), (market.high + market.low).to_numpy() / 2
    earned = np.append(close[1:], np.nan) - _fill_prices(market, fill)
    for lead in _strong_stretches(_scaled(middle - close), _scaled(earned), RANGE_LEAD):
        if lead.value > 0:
            raise LookAheadError(
                f"'{market.name}': from {show_date(market.index[lead.first])} its high and low foretell the "
                f"move after the fill (correlation {lead.value:+.2f}). Its close seems to be a price from "
                "early in the bar, as in Yahoo's currency files. Set execution.fill: next_close."
            )


def stale_prices(market: Market) -> list[Problem]:
    """Stretches in which each move foretells the next, as in stale, averaged or bouncing prices.

    Those that touch are joined into one problem, which has the strongest of their correlations.
    """
    joined: list[Comovement] = []
    for stretch in _strong_stretches(*_successive_moves(market.close.to_numpy()), STALE):
        if joined and stretch.first <= joined[-1].last + 1:
            earlier = joined.pop()
            stretch = stretch._replace(first=earlier.first, value=max(earlier.value, stretch.value, key=abs))
        joined.append(stretch)
    return [
        Problem("stale_prices", market.name, tuple(map(show_date, market.index[[first, last]])), value)
        for value, _, first, last in joined
    ]


def refuse_late_close(name: str, seen: Floats, traded: Market, fill: str) -> None:
    """Stop if a related market's latest move foretells what the traded one earns until its next.

    `seen` is the related close that serves each traded bar. A strong lead in any stretch is refused, and so
    is a slighter one over all the rows if it is over after one bar, as no real lead is.
    """
    news = np.flatnonzero(np.abs(np.diff(seen)) > 0) + 1
    moves = _scaled((seen[news] - seen[news - 1])[:-1])
    earned = _scaled(np.diff(_fill_prices(traded, fill)[news]))
    leads, whole = list(_strong_stretches(moves, earned, IMPLAUSIBLE_LEAD)), _correlation(moves, earned)
    if whole.reaches(BRIEF_LEAD) and _correlation(moves[:-1], earned[1:]).value / whole.value < 1 / 3:
        leads.append(whole)
    for lead in leads:
        start = show_date(traded.index[news[lead.first]])
        raise LookAheadError(
            f"'{name}' seems to close after '{traded.name}': from {start} its move foretells the move of "
            f"'{traded.name}' that follows the fill (correlation {lead.value:+.2f}). Check its dates. Set "
            f"delay: 1 or more for '{name}', or delay: 0 if its bar really is known by then."
        )


def refuse_unknown_lag(
    name: str, bars: pd.DataFrame, related: Timetable, traded: Timetable, waits: bool
) -> None:
    """Stop if a series looks like a statistic, which is published well after the date that it carries.

    If every order `waits` for the next close, a bar of the traded market's own length has time to come out.
    """
    size = related.size
    if not size.seconds and size.days != 1:
        has_range = "high" in bars and "low" in bars and (bars["high"] > bars["low"]).mean() > 0.5
        has_time = waits and size.span <= traded.size.span
        if has_range or has_time or _is_stated_price(related):
            return
        sign = f"is a {size} series with no range, like a statistic that is published after its period ends."
        wait = "from the end of its period until it is published"
    elif how := _how_spread(bars["close"].to_numpy(), related):
        sign = (
            f"seems to be a slower series {how} to {size} rows, which then hold figures from later in the "
            "month or week. Use the series as it is published."
        )
        wait = "from a row's date until the last figure that went into it is published"
    else:
        return
    raise LookAheadError(f"'{name}' {sign} {STATE_LAG.format(name=name, wait=wait)}")


def unlagged_fields(name: str, bars: pd.DataFrame, schedule: Timetable, is_traded: bool) -> dict[str, str]:
    """The fields that look like statistics, each with the refusal for a component that reads it.

    A traded market's own rows never wait, so only `delay: 0` vouches for its fields.
    """
    delay, size = schedule.source.delay, schedule.size
    if delay == 0 or (delay and not is_traded) or not (size.seconds or size.days == 1):
        return {}
    remedy = STATE_LAG.format(name=name, wait="from a row's date until its figure is published")
    if is_traded:
        remedy = (
            "List the file again as a related market, with its publication lag as delay, and read the field "
            f"there. Or set delay: 0 for '{name}' if each value really is known on its date."
        )
    refusals = {}
    for field in bars.columns.difference([*COLUMNS, *MARKET_FIELDS]):
        if how := _how_field_spread(bars[field].to_numpy(), schedule):
            refusals[field] = (
                f"the field '{field}' of '{name}' seems to be a slower series {how} to {size} rows, like a "
                f"statistic that is published after its date. {remedy}"
            )
    return refusals


def _how_field_spread(values: Floats, schedule: Timetable) -> str | None:
    """As `_how_spread`, but a field may be blank between its figures, or be a flag or a moving average."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(np.unique(values[rows])) <= FEWEST_STEPS:
        return None
    if np.median(np.diff(rows)) >= STEP_ROWS:
        return "added"
    how, moves = _how_spread(values, schedule), np.diff(values[rows])
    is_straight = np.isclose(moves[1:], moves[:-1], rtol=0.02).mean() > 0.5
    return how if how != "interpolated" or is_straight else None


def _how_spread(values: Floats, schedule: Timetable) -> str | None:
    """How a weekly or slower figure seems to have been spread over these rows, if it has."""
    moves = np.diff(values)
    changes = np.flatnonzero(np.abs(moves) > 0)
    held = np.diff(changes) >= STEP_ROWS
    run = 24 if schedule.size.days else STRETCH
    if len(held) >= FEWEST_STEPS and (held.mean() > 0.7 or _most_in_a_row(held, run) == run):
        return "filled forward"
    turns = np.diff(np.sign(moves[changes])) != 0
    if turns.sum() >= FEWEST_STEPS and (turns.mean() < 0.15 or _most_in_a_row(~turns, 250) > 225):
        return "interpolated"
    # In a ratio or a spread with a daily series, the steps still stand out on each period's first row.
    dates = schedule.dates
    for periods in (dates.astype("M8[M]"), dates - weekday(dates)) if schedule.size.days else ():
        is_first, sizes = periods[changes + 1] > periods[changes], np.abs(moves[changes])
        is_enough = min(is_first.sum(), (~is_first).sum()) >= 4 * FEWEST_STEPS
        if is_enough and np.median(sizes[is_first]) > STEP_SIZE * np.median(sizes[~is_first]):
            return "filled forward"
    return None


def _is_stated_price(related: Timetable) -> bool:
    """Whether it is said to be a market's closes. Statistics are dated on weekends too, or in midweek."""
    source = related.source
    on_trading_days = bool((weekday(related.dates) < SATURDAY).all())
    whole_weeks = related.size.days != 7 or related.size.anchor in (MONDAY, FRIDAY)
    return source.is_timed or (source.stamped is not None and on_trading_days and whole_weeks)


def refuse_other_clock(
    name: str, related: Timetable, closes: Floats, traded: Timetable, traded_closes: Floats
) -> None:
    """Stop unless two intraday files with no zone are shown to keep one clock.

    They are if their moves agree at the same times and at no other offset. Files whose moves agree
    nowhere must at least begin together or keep the same sessions.
    """
    offsets, found = _by_offset(related, closes, traded, traded_closes)
    strength = np.abs([correlation.value for correlation in found])
    clear = np.array([correlation.reaches(0) for correlation in found])
    together = np.abs(offsets) < max(related.size.span, traded.size.span)
    # Clocks that differ for only a few weeks of each year leave a small peak of its own.
    nearer = np.arange(len(offsets)) - np.sign(offsets).astype(int)
    is_peak = ~clear[nearer]
    elsewhere = clear & ~together & (is_peak | (strength > strength[together].max() / 3))
    if elsewhere.any():
        hours = abs(offsets[np.argmax(strength * elsewhere)] / HOUR)
        reason = f"their moves agree {hours:g} {'hour' if hours == 1 else 'hours'} apart"
    elif (clear & together).any() or _same_sessions(related, traded):
        return
    else:
        reason = "nothing shows that they keep one clock"
    raise LookAheadError(
        f"'{name}' and the traded market have intraday times with no zone, and {reason}. Set timezone or "
        "calendar for both, such as America/Chicago and UTC, and stamped if they mark opposite ends of a bar."
    )


def _by_offset(
    related: Timetable, closes: Floats, traded: Timetable, traded_closes: Floats
) -> tuple[Times, list[Comovement]]:
    """The correlation of the two markets' moves with one clock shifted, for every offset between zones."""
    known, decided, _ = closing_times(related, traded)
    pair = [(known, closes), (decided, traded_closes)]
    (times, prices), (finer_times, finer_prices) = (
        pair[::-1] if related.size.span < traded.size.span else pair
    )
    shared = np.flatnonzero((times >= finer_times[0]) & (times <= finer_times[-1]))
    # Offsets are tried half an hour apart, so shorter bars are sampled at that pace.
    step = max(HOUR.astype("m8[m]") // 2, min(related.size.span, traded.size.span))
    _, first_in_step = np.unique((times[shared] - times[0]) // step, return_index=True)
    shared = shared[first_in_step][-20 * STRETCH :]
    moves = _scaled(np.diff(prices[shared]))
    reach = int(26 * HOUR / step) + 1
    offsets = np.arange(-reach, reach + 1) * step
    found = []
    for offset in offsets:
        latest = np.maximum(np.searchsorted(finer_times, times[shared] + offset, "right") - 1, 0)
        found.append(_correlation(moves, _scaled(np.diff(finer_prices[latest]))))
    return offsets, found


def _same_sessions(related: Timetable, traded: Timetable) -> bool:
    """Whether most sessions begin within a bar of each other; with no breaks, whether the files do."""
    longer = max(related.size.span, traded.size.span)
    if related.stamped != traded.stamped:
        longer *= 2
    ours, theirs = _session_ends(traded)[0], _session_ends(related)[0]
    if not len(ours) or not len(theirs):
        return bool(abs(related.times[0] - traded.times[0]) < longer)
    nearest = np.minimum(np.searchsorted(theirs, ours - longer, "right"), len(theirs) - 1)
    matched = np.abs(theirs[nearest] - ours) < longer
    return bool(matched.sum() > min(len(ours), len(theirs)) / 2)


def refuse_opposite_stamps(name: str, related: Timetable, traded: Timetable) -> None:
    """Stop if two files' sessions only match with the related bars' opens and the traded bars' closes.

    Hourly bars from 09:00 to 15:00 beside traded ones from 10:00 to 16:00 are the same session. Matched by
    their stamps, each related bar would be seen an hour before it closed.
    """
    if related.stamped or traded.stamped:
        return
    if related.size.seconds >= traded.size.seconds > 0 and related.source.zone == traded.source.zone:
        (opens, last_opens), (first_closes, closes) = _session_ends(related), _session_ends(traded)
        starts = np.isin(first_closes - traded.size.span, opens)
        ends = np.isin(closes, last_opens + related.size.span)
        if min(starts.sum(), ends.sum()) > max(2, len(closes) / 2):
            raise LookAheadError(
                f"'{name}' seems to stamp the start of each bar and the traded market its end, so its bars "
                f"would be seen before they close. {STATE_STAMPS}, or set delay: 1 for '{name}'."
            )


def _session_ends(schedule: Timetable) -> tuple[Times, Times]:
    """The stamps just after and just before each break in trading."""
    breaks = np.flatnonzero(np.diff(schedule.times) > schedule.size.span)
    return schedule.times[breaks + 1], schedule.times[breaks]


def _scaled(moves: Floats) -> Floats:
    """Moves over the mean size of the 41 around, winsorised at 3, so that no crash or price level decides.

    A bar that did not move is NaN. Later bars are used, which is sound in a check that shapes no signal.
    """
    known = np.abs(moves) > 0
    scaled = np.full(len(moves), np.nan)
    if known.any():
        sizes = np.abs(moves[known])
        usual = np.convolve(np.pad(sizes, 20, "mean", stat_length=20), np.full(41, 1 / 41), "valid")
        scaled[known] = np.clip(moves[known] / usual, -3, 3)
    return scaled


def _successive_moves(close: Floats) -> tuple[Floats, Floats]:
    """For each bar, its move and the next one, passing over bars that did not move."""
    moves = _scaled(np.diff(close, prepend=np.nan))
    following = np.full(len(moves), np.nan)
    moved = np.flatnonzero(~np.isnan(moves))
    following[moved[:-1]] = moves[moved[1:]]
    return moves, following


def _correlation(x: Floats, y: Floats, first: int = 0) -> Comovement:
    """Over the rows where both are known, which are numbered from `first`."""
    last, both = first + len(x) - 1, ~np.isnan(x + y)
    if (pairs := int(both.sum())) < 2:
        return Comovement(0.0, pairs, first, last)
    x, y = (known - known.sum() / pairs for known in (x[both], y[both]))
    is_steady = min(x @ x, y @ y) < 0.05**2 * pairs  # a ramp, whose scaled moves differ only by rounding
    return Comovement(0.0 if is_steady else float(x @ y / np.sqrt((x @ x) * (y @ y))), pairs, first, last)


def _strong_stretches(x: Floats, y: Floats, limit: float) -> Iterator[Comovement]:
    """Of stretches that overlap by half, those whose correlation reaches the limit beyond chance."""
    last_start = max(len(x) - STRETCH, 0)
    for first in (*range(0, last_start, STRETCH // 2), last_start):
        stretch = _correlation(x[first : first + STRETCH], y[first : first + STRETCH], first)
        if stretch.reaches(limit):
            yield stretch


def _most_in_a_row(flags: Flags, length: int) -> int:
    """The most flags that are set among any `length` in a row; 0 if there are not so many."""
    totals = np.append(0, np.cumsum(flags))
    return int((totals[length:] - totals[:-length]).max(initial=0))
