"""The leaks that cutting the data cannot show, because they are in the dates and prices themselves.

The waiting rules in `timing` come first. These refusals cover what no amount of waiting settles.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints, Times
from ensemble.core.errors import LookAheadError
from ensemble.core.markets import COLUMNS, Market
from ensemble.core.window import show_date
from ensemble.data.bar_size import FRIDAY, HOUR, MONDAY, SATURDAY, weekday
from ensemble.data.problems import Problem
from ensemble.data.timing import Schedule, closing_times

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


def fill_prices(market: Market, fill: str) -> Floats:
    """The price at which an order decided on each bar fills."""
    close = market.close.to_numpy()
    if fill == "same_close":
        return close
    opens = market.opens_for(fill)
    return np.append(np.where(np.isnan(opens), close, opens)[1:], np.nan)


def refuse_stale(traded: Sequence[Market]) -> None:
    """Stop if the traded markets' prices are stale. A few among many are left for the verdict to weigh."""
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
        correlation, pairs = _correlation(moves, later)
        if correlation >= in_all and _is_clear(correlation, pairs) and pairs >= STRETCH / 4:
            return correlation
        if pairs > STRETCH:
            found += [correlation for _, _, correlation in _clear_stretches(moves, later, in_part)]
    return max(found)


def refuse_early_close(market: Market, fill: str) -> None:
    """Stop if a traded market's high and low foretell the move after the fill."""
    close, name = market.close.to_numpy(), market.name
    if "high" in market and "low" in market and fill != "next_close":
        middle = (market.high + market.low).to_numpy() / 2
        earned = np.append(close[1:], np.nan) - fill_prices(market, fill)
        for first, _, correlation in _clear_stretches(_scaled(middle - close), _scaled(earned), RANGE_LEAD):
            if correlation > 0:
                raise LookAheadError(
                    f"'{name}': from {show_date(market.index[first])} its high and low foretell the move "
                    f"after the fill (correlation {correlation:+.2f}). Its close seems to be a price from "
                    "early in the bar, as in Yahoo's currency files. Set execution.fill: next_close."
                )


def stale_prices(market: Market) -> list[Problem]:
    """Stretches in which each move foretells the next, as in stale, averaged or bouncing prices."""
    stretches = _clear_stretches(*_successive_moves(market.close.to_numpy()), STALE)
    merged: list[tuple[int, int, float]] = []
    for first, last, correlation in stretches:
        if merged and first <= merged[-1][1] + 1:
            first, _, earlier = merged.pop()
            correlation = max(earlier, correlation, key=abs)
        merged.append((first, last, correlation))
    return [
        Problem("stale_prices", market.name, tuple(map(show_date, market.index[[first, last]])), correlation)
        for first, last, correlation in merged
    ]


def refuse_late_close(name: str, seen: Floats, traded: Market, fill: str) -> None:
    """Stop if a related market's latest move foretells what the traded one earns until its next."""
    news = np.flatnonzero(np.abs(np.diff(seen)) > 0) + 1
    moves, earned = seen[news] - seen[news - 1], np.diff(fill_prices(traded, fill)[news])
    for first, _, correlation in _implausible_leads(_scaled(moves[:-1]), _scaled(earned)):
        raise LookAheadError(
            f"'{name}' seems to close after '{traded.name}': from {show_date(traded.index[news[first]])} its "
            f"move foretells the move of '{traded.name}' that follows the fill (correlation "
            f"{correlation:+.2f}). Check its dates. Set delay: 1 or more for '{name}', or delay: 0 if its "
            "bar really is known by then."
        )


def _implausible_leads(moves: Floats, earned: Floats) -> Iterator[tuple[int, int, float]]:
    """Strong ones in any stretch, and then a slighter one over all the rows if it is over after one bar."""
    yield from _clear_stretches(moves, earned, IMPLAUSIBLE_LEAD)
    correlation, pairs = _correlation(moves, earned)
    if abs(correlation) >= BRIEF_LEAD and _is_clear(correlation, pairs):
        a_bar_later, _ = _correlation(moves[:-1], earned[1:])
        if a_bar_later / correlation < 1 / 3:
            yield 0, len(moves) - 1, correlation


def refuse_unknown_lag(
    name: str, bars: pd.DataFrame, related: Schedule, traded: Schedule, waits: bool
) -> None:
    """Stop if a series looks like a statistic, which is published well after the date that it carries.

    If every order `waits` for the next close, a bar of the traded market's own length has time to come out.
    """
    size = related.size
    if not size.seconds and size.days != 1:
        has_range = "high" in bars and "low" in bars and (bars["high"] > bars["low"]).mean() > 0.5
        has_time = waits and size.span <= traded.size.span
        if not (has_range or has_time or _is_stated_price(related)):
            wait = "from the end of its period until it is published"
            raise LookAheadError(
                f"'{name}' is a {size} series with no range, like a statistic that is published after its "
                f"period ends. {STATE_LAG.format(name=name, wait=wait)}"
            )
        return
    if how := _how_spread(bars["close"].to_numpy(), related):
        wait = "from a row's date until the last figure that went into it is published"
        raise LookAheadError(
            f"'{name}' seems to be a slower series {how} to {size} rows, which then hold figures from later "
            "in the month or week. Use the series as it is published. "
            + STATE_LAG.format(name=name, wait=wait)
        )


def unlagged_fields(name: str, bars: pd.DataFrame, schedule: Schedule, is_traded: bool) -> dict[str, str]:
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


def _how_field_spread(values: Floats, schedule: Schedule) -> str | None:
    """As `_how_spread`, but a field may be blank between its figures, or be a flag or a moving average."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(np.unique(values[rows])) <= FEWEST_STEPS:
        return None
    if np.median(np.diff(rows)) >= STEP_ROWS:
        return "added"
    how, moves = _how_spread(values, schedule), np.diff(values[rows])
    is_straight = np.isclose(moves[1:], moves[:-1], rtol=0.02).mean() > 0.5
    return how if how != "interpolated" or is_straight else None


def _how_spread(values: Floats, schedule: Schedule) -> str | None:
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


def _is_stated_price(related: Schedule) -> bool:
    """Whether it is said to be a market's closes. Statistics are dated on weekends too, or in midweek."""
    source = related.source
    on_trading_days = bool((weekday(related.dates) < SATURDAY).all())
    whole_weeks = related.size.days != 7 or related.size.anchor in (MONDAY, FRIDAY)
    return source.is_timed or (source.stamped is not None and on_trading_days and whole_weeks)


def refuse_other_clock(
    name: str, related: Schedule, closes: Floats, traded: Schedule, traded_closes: Floats
) -> None:
    """Stop unless two intraday files with no zone are shown to keep one clock.

    They are if their moves agree at the same times and at no other offset. Files whose moves agree
    nowhere must at least begin together or keep the same sessions.
    """
    offsets, correlations, pairs = _by_offset(related, closes, traded, traded_closes)
    clear = np.abs(correlations) * np.sqrt(pairs) >= BEYOND_CHANCE
    together = np.abs(offsets) < max(related.size.span, traded.size.span)
    agreement = np.abs(correlations[together]).max()
    # Clocks that differ for only a few weeks of each year leave a small peak of its own.
    nearer = np.arange(len(offsets)) - np.sign(offsets).astype(int)
    is_peak = ~clear[nearer]
    elsewhere = clear & ~together & (is_peak | (np.abs(correlations) > agreement / 3))
    if elsewhere.any():
        hours = abs(offsets[np.argmax(np.abs(correlations) * elsewhere)] / HOUR)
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
    related: Schedule, closes: Floats, traded: Schedule, traded_closes: Floats
) -> tuple[Times, Floats, Ints]:
    """The correlation of the two markets' moves with one clock shifted, for every offset between zones."""
    known, decided = closing_times(related, traded)
    longer, shorter = (known, closes), (decided, traded_closes)
    if related.size.span < traded.size.span:
        longer, shorter = shorter, longer
    times, prices = longer
    shared = np.flatnonzero((times >= shorter[0][0]) & (times <= shorter[0][-1]))
    # Offsets are tried half an hour apart, so shorter bars are sampled at that pace.
    step = max(HOUR.astype("m8[m]") // 2, min(related.size.span, traded.size.span))
    _, first_in_step = np.unique((times[shared] - times[0]) // step, return_index=True)
    shared = shared[first_in_step][-20 * STRETCH :]
    moves = _scaled(np.diff(prices[shared]))
    reach = int(26 * HOUR / step) + 1
    offsets = np.arange(-reach, reach + 1) * step
    found = []
    for offset in offsets:
        latest = np.maximum(np.searchsorted(shorter[0], times[shared] + offset, "right") - 1, 0)
        found.append(_correlation(moves, _scaled(np.diff(shorter[1][latest]))))
    correlations, pairs = zip(*found, strict=True)
    return offsets, np.array(correlations), np.array(pairs)


def _same_sessions(related: Schedule, traded: Schedule) -> bool:
    longer = max(related.size.span, traded.size.span)
    if related.stamped != traded.stamped:
        longer *= 2
    ours, theirs = _session_ends(traded)[0], _session_ends(related)[0]
    if not len(ours) or not len(theirs):
        return bool(abs(related.times[0] - traded.times[0]) < longer)
    nearest = np.minimum(np.searchsorted(theirs, ours - longer, "right"), len(theirs) - 1)
    matched = np.abs(theirs[nearest] - ours) < longer
    return bool(matched.sum() > min(len(ours), len(theirs)) / 2)


def refuse_opposite_stamps(name: str, related: Schedule, traded: Schedule) -> None:
    """Stop if two files' sessions only match with the related bars' opens and the traded bars' closes."""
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


def _session_ends(schedule: Schedule) -> tuple[Times, Times]:
    """The stamps just after and just before each break in trading."""
    breaks = np.flatnonzero(np.diff(schedule.times) > schedule.size.span)
    return schedule.times[breaks + 1], schedule.times[breaks]


def _scaled(moves: Floats) -> Floats:
    """Moves over the usual size of those around, winsorised, so that no crash or price level decides."""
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


def _correlation(x: Floats, y: Floats) -> tuple[float, int]:
    """The correlation where both are known, and the number of such pairs."""
    both = ~np.isnan(x + y)
    x, y = x[both], y[both]
    if len(x) < 2 or min(x.std(), y.std()) < 0.05:  # a steady ramp, whose scaled moves differ by rounding
        return 0.0, len(x)
    return float(np.mean((x - x.mean()) * (y - y.mean())) / (x.std() * y.std())), len(x)


def _is_clear(correlation: float, pairs: int) -> bool:
    return bool(abs(correlation) * np.sqrt(pairs) >= BEYOND_CHANCE)


def _clear_stretches(x: Floats, y: Floats, limit: float) -> Iterator[tuple[int, int, float]]:
    """The first and last row and the correlation of each stretch that reaches the limit beyond chance."""
    last_start = max(len(x) - STRETCH, 0)
    for first in (*range(0, last_start, STRETCH // 2), last_start):
        rows = slice(first, first + STRETCH)
        correlation, pairs = _correlation(x[rows], y[rows])
        if abs(correlation) >= limit and _is_clear(correlation, pairs):
            yield first, min(first + STRETCH, len(x)) - 1, correlation


def _most_in_a_row(flags: Flags, length: int) -> int:
    """The most flags that are set among any `length` in a row; 0 if there are not so many."""
    totals = np.append(0, np.cumsum(flags))
    return int((totals[length:] - totals[:-length]).max(initial=0))
