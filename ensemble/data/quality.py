"""What was read for a market, and what looks wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags
from ensemble.core.markets import COLUMNS
from ensemble.core.text import counted
from ensemble.core.window import show_date
from ensemble.data.alignment import Aligned
from ensemble.data.bar_size import DAY
from ensemble.data.readers import Reading
from ensemble.data.timing import Schedule

LONGEST_HOLIDAY = 7 * DAY
STALE_RUN = 5
SPLIT_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100])
SPLIT_TOLERANCE = 0.06
"""The market's own move on the day, in logs, that may blur a split's ratio."""
SPLIT_MOVES = 15
"""A split is at least this many times the usual move around it."""
SPIKE_MOVES = 30
"""A bad tick is at least this many times the usual move before it."""
STRETCH = 100
"""Bars over which opens are compared with closes. Vendors often have real opens only in later years."""


@dataclass(frozen=True)
class DataQuality:
    name: str
    origin: str
    bars: int
    first: str
    last: str
    bar_size: str
    close_column: str
    notes: tuple[str, ...]
    """What was adjusted, merged or dropped, and oddities that do no harm."""
    warnings: tuple[str, ...]
    """What looks wrong."""


def assess_quality(reading: Reading, aligned: Aligned) -> DataQuality:
    bars, schedule = reading.bars, aligned.schedules.get(reading.name)
    first, last = (show_date(bars.index[n]) if len(bars) else "none" for n in (0, -1))
    warnings = [*_faults(reading, schedule)] if schedule and len(bars) > 1 else []
    notes = [*reading.notes, *(_timing_notes(schedule) if schedule else ())]
    if schedule and not schedule.size.seconds and "open" in bars and len(bars) > 1:
        # Only the traded market's opens are filled at.
        (warnings if reading.name == aligned.markets.trade else notes).extend(_repeated_opens(bars))
    if stale := aligned.stale.get(reading.name):
        known = aligned.markets[reading.name].close.notna().to_numpy()
        only_starts_later = known.any() and known[known.argmax() :].all()
        (notes if only_starts_later else warnings).append(
            f"No usable bar on {stale:,} of the {len(aligned.markets):,} bars of '{aligned.markets.trade}', "
            "where its components abstain."
        )
    return DataQuality(
        name=reading.name,
        origin=reading.source.origin,
        bars=len(bars),
        first=first,
        last=last,
        bar_size=str(schedule.size) if schedule else "unknown",
        close_column=reading.close_column,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _timing_notes(schedule: Schedule) -> Iterator[str]:
    size, stated = schedule.size, schedule.source.stamped
    if size.eve and size.days == 1 and stated != "close":
        yield "Sunday to Thursday evening bars were taken as the next day's. If not so, set stamped: close."
    if not size.seconds and size.days != 1 and not stated:
        end = "end" if schedule.stamped == "close" else "start"
        yield f"Each bar's date was taken as the {end} of its period. If it is not, set stamped."


def _faults(reading: Reading, schedule: Schedule) -> Iterator[str]:
    bars = reading.bars
    yield from _gaps(bars, schedule)
    yield from _stale_runs(bars, schedule)
    yield from _on_bars("The close leaps away and straight back, like a bad tick,", _spikes(bars), bars)
    if reading.source.prices == "percent" and (bars["close"] > 0).all():
        yield from _splits(bars)
    if "high" in bars and "low" in bars:
        high, low, close = (bars[name].to_numpy() for name in ("high", "low", "close"))
        yield from _on_bars("The high is below the low", high < low, bars)
        outside = np.maximum(close - high, low - close) > 1e-6 * np.abs(close)
        yield from _on_bars("The close is outside the high and low", outside & (high >= low), bars)
    for name in bars.columns.intersection(COLUMNS):
        yield from _on_bars(f"The {name} is missing", np.isnan(bars[name].to_numpy()), bars)


def _on_bars(fault: str, rows: Flags, bars: pd.DataFrame) -> Iterator[str]:
    if rows.any():
        first = show_date(bars.index[int(rows.argmax())])
        yield f"{fault} on {counted(int(rows.sum()), 'bar')}, first on {first}."


def _gaps(bars: pd.DataFrame, schedule: Schedule) -> Iterator[str]:
    steps = np.diff(pd.DatetimeIndex(bars.index).tz_localize(None).to_numpy())
    size = schedule.size
    longest_usual = 4.5 * DAY if size.seconds else max(LONGEST_HOLIDAY, 1.6 * size.span)
    if gaps := int((steps > longest_usual).sum()):
        at = int(steps.argmax())
        yield (
            f"{counted(gaps, 'gap')} in the dates; the longest is {steps[at] / DAY:.0f} days, from "
            f"{show_date(bars.index[at])} to {show_date(bars.index[at + 1])}."
        )


def _stale_runs(bars: pd.DataFrame, schedule: Schedule) -> Iterator[str]:
    starts = np.flatnonzero(np.diff(bars["close"].to_numpy(), prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(bars))
    least = STALE_RUN * (6 if schedule.size.seconds else 1)  # quiet minutes are nothing odd
    if runs := int((lengths >= least).sum()):
        yield (
            f"{counted(runs, 'stale run')} of {least} or more equal closes; the longest is "
            f"{lengths.max():,} bars from {show_date(bars.index[starts[lengths.argmax()]])}."
        )


def _spikes(bars: pd.DataFrame) -> Flags:
    """Vendors also write 0 or -99.99 for a close that they lack."""
    moves = bars["close"].diff()
    usual = moves.abs().where(moves != 0).ewm(span=40, min_periods=10).mean().shift()
    there_and_back = (moves + moves.shift(-1)).abs() < moves.abs() / 4
    return (there_and_back & (moves.abs() > SPIKE_MOVES * usual)).to_numpy()


def _splits(bars: pd.DataFrame) -> Iterator[str]:
    close = bars["close"].to_numpy()
    moves = np.diff(np.log(close))
    jumps = np.flatnonzero(np.abs(moves) > np.log(SPLIT_RATIOS[0]) - SPLIT_TOLERANCE)
    misses = np.abs(np.abs(moves[jumps, None]) - np.log(SPLIT_RATIOS))
    near = misses.min(axis=1) < SPLIT_TOLERANCE
    found = []
    for at, ratio in zip(jumps[near][:100], SPLIT_RATIOS[misses.argmin(axis=1)][near], strict=False):
        around = np.abs(np.concatenate([moves[max(0, at - 20) : at], moves[at + 1 : at + 21]]))
        if SPLIT_MOVES * around.sum() <= abs(moves[at]) * len(around):
            new, old = ("3", "2") if ratio == 1.5 else (f"{ratio:g}", "1")
            terms = f"{new}:{old}" if moves[at] < 0 else f"{old}:{new}"
            found.append(
                f"Likely {terms} split on {show_date(bars.index[at + 1])}: the close goes from "
                f"{close[at]:g} to {close[at + 1]:g}. Use a file with an adjusted close."
            )
    yield from found[:10]


def _repeated_opens(bars: pd.DataFrame) -> Iterator[str]:
    opens, close = bars["open"].to_numpy(), bars["close"].to_numpy()
    for copied, effect, original in (
        ("the previous close", "the same close", close[:-1]),
        ("the bar's own close", "the next close", close[1:]),
    ):
        same = np.abs(opens[1:] - original) <= 1e-9 * np.abs(original)
        stretch = min(STRETCH, len(same))
        total = np.cumsum(np.concatenate([[0], same]))
        mostly = np.flatnonzero(total[stretch:] - total[:-stretch] > 0.6 * stretch)
        if len(mostly):
            rows = np.flatnonzero(same[mostly[0] : mostly[-1] + stretch]) + mostly[0] + 1
            yield (
                f"Opens only repeat {copied} on {counted(len(rows), 'bar')} from "
                f"{show_date(bars.index[rows[0]])} to {show_date(bars.index[rows[-1]])}, "
                f"so a fill at the next open is in effect at {effect}."
            )
