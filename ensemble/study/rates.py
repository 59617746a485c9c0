"""A study's files of exchange rates, described and tested as its markets are."""

from collections.abc import Sequence

from ensemble.core.window import show_date
from ensemble.data.bar_size import BarSize, measure
from ensemble.data.problems import Problem
from ensemble.data.quality import DataQuality, find_flaws
from ensemble.data.readers import Reading
from ensemble.data.timetable import Timetable


def rate_quality(reading: Reading, known: Sequence[Problem]) -> DataQuality:
    """What was read, with the gaps and the problems that are already `known`. A rate may stand still."""
    index = reading.bars.index
    size = measure(reading.times) if len(index) > 1 else BarSize(days=1)
    flaws = find_flaws(reading, Timetable(reading.times, reading.is_utc, size, reading.source))
    problems = (*known, *(flaw for flaw in flaws if flaw.kind == "gap"))
    return DataQuality(
        name=reading.name,
        origin=reading.source.origin,
        bars=len(index),
        first=show_date(index[0]),
        last=show_date(index[-1]),
        bar_size=str(size),
        close_column=reading.close_column,
        notes=reading.notes,
        warnings=tuple(problem.sentence for problem in problems),
        problems=problems,
        is_timed=True,
    )
