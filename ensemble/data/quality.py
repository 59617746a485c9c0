"""What was read for a market, and what looks wrong with it.

This is what `ensemble check` prints and the report lists. Nothing here stops a run: the faults that do are
found by `bad_bars` and `leaks`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ensemble.core.markets import PRICE_COLUMNS, SAME_PRICE, Market
from ensemble.core.window import show_date
from ensemble.data.alignment import Aligned
from ensemble.data.bad_bars import future_bars, is_simulated
from ensemble.data.bar_size import DAY
from ensemble.data.leaks import stale_prices
from ensemble.data.members import Membership
from ensemble.data.problems import Problem, on_bars
from ensemble.data.readers import Reading
from ensemble.data.timetable import Timetable
from ensemble.data.timing import bars_waited

LONGEST_HOLIDAY = 7 * DAY
"""A longer pause between daily bars is a gap."""
STALE_RUN = 5
"""Equal closes in a row that are worth a warning. Quiet minutes are nothing odd, so intraday it is 30."""
MANY_REPEATS = 0.6
"""The share of 100 opens that must repeat the previous close for a warning."""


@dataclass(frozen=True)
class DataQuality:
    """One market's file, as the study understood it."""

    name: str
    origin: str
    """The file's name, or else the dataset's."""
    bars: int
    first: str
    """The date of its first bar, as it is shown, and of its `last`."""
    last: str
    bar_size: str
    """In words, such as `daily` or `15-minute`."""
    close_column: str
    """The heading of the column that the closes came from."""
    notes: tuple[str, ...]
    """What was adjusted, merged, dropped or assumed, and oddities that do no harm."""
    warnings: tuple[str, ...]
    """The sentence of each of `problems`."""
    problems: tuple[Problem, ...] = ()
    """What looks wrong."""
    is_timed: bool = False
    """Whether the study states when its bars are known."""
    membership: Membership | None = None
    """For a universe, what its members say of survivors."""


def assess_quality(reading: Reading, aligned: Aligned, known: Sequence[Problem] = ()) -> DataQuality:
    """Describe a market as `aligned` trades or watches it, starting from problems that are already known.

    Any market may have gaps, missing prices and stale runs. A traded one is also searched for stale prices
    and repeated opens, and a related one for rows on which it has no usable bar. That it merely starts later
    than the traded one is a note, not a warning.
    """
    name = reading.name
    timetable, is_traded = aligned.schedules.get(name), name == aligned.markets.trade
    notes, problems = list(reading.notes), list(known)
    if timetable:
        notes += timing_notes(timetable, aligned, is_traded)
        problems += find_flaws(reading, timetable)
    if is_traded:
        problems += stale_prices(aligned.markets.traded) + _repeated_opens(aligned.markets.traded)
    elif (unusable := aligned.markets[name].close.isna().to_numpy()).any():
        index, first_usable = aligned.markets.index, int(unusable.argmin())
        if first_usable > 1:
            [late_start] = on_bars("no_usable_bar", name, index, [0, first_usable - 1], first_usable)
            notes.append(late_start.sentence)
        rows = first_usable + np.flatnonzero(unusable[first_usable:])
        if len(rows):
            problems += on_bars("no_usable_bar", name, index, rows[[0, -1]], len(rows))
    return replace(
        unaligned_quality(reading, problems),
        bar_size=str(timetable.size) if timetable else "unknown",
        notes=tuple(notes),
        is_timed=reading.source.delay is not None or bool(timetable and timetable.is_exact),
    )


def unaligned_quality(reading: Reading, problems: Sequence[Problem]) -> DataQuality:
    """Describe a market by its file alone, as one that is left out of the panel must be."""
    bars = reading.bars
    problems = [*reading.problems, *problems]
    return DataQuality(
        name=reading.name,
        origin=reading.source.origin,
        bars=len(bars),
        first=show_date(bars.index[0]) if len(bars) else "none",
        last=show_date(bars.index[-1]) if len(bars) else "none",
        bar_size="unknown",
        close_column=reading.close_column,
        notes=reading.notes,
        warnings=tuple(problem.sentence for problem in problems),
        problems=tuple(problems),
        is_timed=True,
    )


def timing_notes(timetable: Timetable, aligned: Aligned, is_traded: bool) -> Iterator[str]:
    """What was assumed about when its bars close, each with the setting that would state it."""
    size, source = timetable.size, timetable.source
    if size.eve and size.days == 1 and source.stamped != "close":
        yield "Sunday to Thursday evening bars were taken as the next day's. If not so, set stamped: close."
    if not size.seconds and size.days != 1 and not source.stamped:
        if timetable.stamped:
            end = "end" if timetable.stamped == "close" else "start"
            yield f"Each bar's date was taken as the {end} of its period. If it is not, set stamped."
        else:
            yield "A bar's date may start its period or end it, so other markets wait for it. Set stamped."
    if source.session_close and not source.calendar and is_traded and len(aligned.schedules) > 1:
        yield "Its session_close holds on half days too, where it could see later bars. Set calendar."
    if is_traded:
        return
    traded = aligned.schedules[aligned.markets.trade]
    waits = bars_waited(timetable, traded)
    if waits > len(aligned.markets) / 50:
        settings = "stamped for both" if size.seconds else "calendar or session_close for both"
        if timetable.has_unknown_settlement or traded.has_unknown_settlement:
            settings = "a calendar for both and a future's time of settlement as its session_close"
        yield (
            f"It waits a bar on {waits:,} bars of '{aligned.markets.trade}', whose orders may fill before it "
            f"has closed. To settle that, set {settings}, or delay: 0."
        )


def find_flaws(reading: Reading, timetable: Timetable) -> list[Problem]:
    """Faults that do not stop a run."""
    name, bars, size = reading.name, reading.bars, timetable.size
    columns = {column: bars[column].to_numpy() for column in PRICE_COLUMNS if column in bars}
    prices = np.array(list(columns.values()))
    flaws = on_bars("missing", name, bars.index, np.isnan(prices).any(axis=0))
    if "high" in columns and "low" in columns:
        above = np.fmax.reduce(prices) - columns["high"]
        below = columns["low"] - np.fmin.reduce(prices)
        outside = np.fmax(above, below) > SAME_PRICE * np.abs(columns["close"])
        flaws += on_bars("odd_range", name, bars.index, outside)

    steps = np.diff(reading.times)
    longest_usual = 4.5 * DAY if size.seconds else max(LONGEST_HOLIDAY, 1.6 * size.span)
    after_gaps = np.flatnonzero(steps > longest_usual) + 1
    flaws += on_bars("gap", name, bars.index, after_gaps, float((steps / DAY).max(initial=0)))

    changes = np.flatnonzero(np.diff(columns["close"], prepend=np.nan) != 0)
    lengths = np.diff(changes, append=len(bars))
    stale_runs = changes[lengths >= STALE_RUN * (6 if size.seconds else 1)]
    flaws += on_bars("stale_run", name, bars.index, stale_runs, int(lengths.max()))

    if is_simulated(bars.index):
        flaws += on_bars("simulated", name, bars.index, np.flatnonzero(future_bars(bars.index))[[0, -1]])
    return flaws


def _repeated_opens(market: Market) -> list[Problem]:
    """The stretch in which most opens are copies. Vendors often have real opens only in later years."""
    if "open" not in market:
        return []
    copied = ~np.isnan(market.array("open")) & np.isnan(market.real_opens)
    stretch = min(100, len(copied))
    shares = np.convolve(copied, np.ones(stretch), "valid") / stretch
    ends = np.flatnonzero(shares > MANY_REPEATS) + stretch - 1
    if not len(ends):
        return []
    rows = np.flatnonzero(copied)
    rows = rows[(rows > ends[0] - stretch) & (rows <= ends[-1])]
    return on_bars("repeated_opens", market.name, market.index, rows[[0, -1]], len(rows))
