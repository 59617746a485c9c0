"""The bars that a study may use: none after its `end`, none in a sealed `holdout`, and no extra last row."""

import datetime as dt
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble.core.window import WalkForward
from ensemble.data.bar_size import DAY, FIRST_BARS, SUNDAY, measure
from ensemble.data.contracts import load_contracts
from ensemble.data.problems import Problem, on_bars
from ensemble.data.readers import Reading, load
from ensemble.data.source import Source
from ensemble.data.timetable import Timetable
from ensemble.data.unfinished import without_unfinished_bar


def load_visible(
    name: str,
    source: Source,
    walk_forward: WalkForward,
    reveal: bool = False,
    accepted: Collection[str] = (),
    saved: pd.DataFrame | None = None,
) -> Reading:
    """Read a market's closed bars up to `end`, and unless it is revealed up to the `holdout`.

    `accepted` has dates whose bars the user says have closed. The rolls of a future's `saved` bars stand.
    """
    before = first_unread(walk_forward, reveal)
    reading = load_contracts(name, source, before, saved) if source.contracts else load(name, source, before)
    return without_unfinished_bar(visible(reading, walk_forward, reveal), accepted)


def visible(reading: Reading, walk_forward: WalkForward, reveal: bool = False) -> Reading:
    """Without the bars after `end`, and unless they are revealed those that reach into the `holdout`."""
    if not (limit := first_unread(walk_forward, reveal)):
        return reading
    times = reading.times
    count = int(np.searchsorted(times, np.datetime64(limit)))
    if count > 1 and walk_forward.holdout and not reveal:
        # The last bar may be stamped before the holdout, and end in it.
        size = measure(times[:count][-FIRST_BARS:])
        last = Timetable(times[count - 1 : count], reading.is_utc, size, reading.source)
        ends = last.dates if size.seconds else last.last_days(latest=True, weekends=size.week == 7)
        count -= int(ends[0] >= np.datetime64(limit))
    return replace(reading, bars=reading.bars.iloc[:count], has_later=True) if count < len(times) else reading


def first_unread(walk_forward: WalkForward, reveal: bool) -> dt.date | None:
    """The date from which a file is not read, if there is one."""
    if walk_forward.holdout and not reveal:
        return walk_forward.holdout
    return walk_forward.end and walk_forward.end + dt.timedelta(days=1)


def without_extra_row(reading: Reading) -> tuple[Reading, list[Problem]]:
    """Vendors end a weekly or monthly file with a second row for the last period, which is no bar.

    The problems are those of every row that was left out, an unfinished one included.
    """
    reading, problems = _without_second_row(reading)
    if reading.unfinished:
        problems.append(Problem("unfinished", reading.name, (reading.unfinished,)))
    return reading, problems


def _without_second_row(reading: Reading) -> tuple[Reading, list[Problem]]:
    times = reading.times
    if len(times) < 4 or times[-2] - times[-3] < 4 * DAY:
        return reading, []
    schedule = Timetable(times[-3:], reading.is_utc, measure(times[-FIRST_BARS:-2]), reading.source)
    size = schedule.size
    if size.days != 7 and not size.months:
        return reading, []
    if schedule.stamped == "open" or (size.days == 7 and size.anchor == SUNDAY):
        extra = -1 if schedule.dates[-1] <= schedule.last_days(latest=True, weekends=True)[-2] else None
    else:  # the period's closing row has come, and the one before it was written midway
        extra = -2 if times[-1] - times[-3] <= size.span + DAY else None
    if extra is None:
        return reading, []
    index = reading.bars.index
    problems = on_bars("extra_row", reading.name, index, np.array([extra]))
    return replace(reading, bars=reading.bars.drop(index[extra])), problems
