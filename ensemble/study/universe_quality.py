"""A universe's data in a few sentences, however many markets it has."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import pandas as pd

from ensemble.core.panel import Panel
from ensemble.core.text import a_few, counted
from ensemble.core.window import show_date
from ensemble.data.alignment import Aligned
from ensemble.data.leaks import stale_prices
from ensemble.data.members import Membership
from ensemble.data.problems import Problem
from ensemble.data.quality import DataQuality, timing_notes
from ensemble.data.readers import Reading
from ensemble.data.source import Source
from ensemble.data.suspect_bars import KINDS

UNIVERSE = "universe"
UNTRADED = ("no_bars", "sidelined")
MOST_NOTES = 8


def universe_quality(
    source: Source,
    readings: Mapping[str, Reading],
    aligned: Mapping[str, Aligned],
    panel: Panel,
    membership: Membership,
    suspect_bars: pd.DataFrame,
    known: Sequence[Problem],
) -> DataQuality:
    """One account of all its markets' `readings`. Its `problems` are still each market's own."""
    first = next(iter(aligned.values()))
    timetable = first.schedules[first.markets.trade]
    problems = list(known)
    for market in panel.markets.values():
        problems += stale_prices(market)
    notes = [_sizes(panel, membership), *_classes(panel), *timing_notes(timetable, first, is_traded=True)]
    notes += _shared_notes([reading for reading in readings.values() if len(reading.bars)])
    # Markets come and go in a universe, so those that are not traded are no cause for a warning.
    notes += _by_kind([problem for problem in problems if problem.kind in UNTRADED])
    problems = [problem for problem in problems if problem.kind not in UNTRADED]
    warnings = [*_survivors(membership), *_suspects(suspect_bars), *_by_kind(problems)]
    return DataQuality(
        name=UNIVERSE,
        origin=source.origin,
        bars=sum(map(len, panel.rows.values())),
        first=show_date(panel.dates[0]),
        last=show_date(panel.dates[-1]),
        bar_size=str(timetable.size),
        close_column=readings[first.markets.trade].close_column,
        notes=tuple(notes),
        warnings=tuple(warnings),
        problems=tuple(problems),
        is_timed=source.delay is not None or timetable.is_exact,
        membership=membership,
    )


def _sizes(panel: Panel, membership: Membership) -> str:
    counts = (panel.is_member & panel.is_live).sum(axis=1)
    return (
        f"It has {counted(len(panel.names), 'market')} on {counted(len(panel), 'date')}. On each, from "
        f"{counts.min():,} to {counts.max():,} are members with a price, and on the last "
        f"{membership.current:,}. Another {membership.members - membership.current:,} have left or ended."
    )


def _classes(panel: Panel) -> Iterator[str]:
    if len(classes := panel.asset_class.dropna()):
        yield f"{len(classes):,} of them have an asset class, of which there are {classes.nunique():,}."


def _survivors(membership: Membership) -> Iterator[str]:
    if membership.stated is None:
        yield (
            "It does not say who was a member and when, so its markets may be only those that survived. Give "
            "`members` a file of market, start and end, or vouch for a fixed list with `members: all`."
        )
    elif membership.never_loses_a_name:
        yield f"Few or none of its {membership.members:,} members ever leave, as in a list of survivors."
    if membership.unpriced:
        yield (
            f"No prices were found for {counted(len(membership.unpriced), 'member')} "
            f"({a_few(membership.unpriced)}). {membership.unpriced_share:.1%} of all members' dates "
            "have no price, which flatters the result if those did badly."
        )
    if not membership.current:
        yield "No market is a member on the last date. Leave the end blank for those that still are."


def _suspects(table: pd.DataFrame) -> Iterator[str]:
    if len(table):
        counts = table["kind"].value_counts()
        kinds = [f"{words} ({counts[kind]:,})" for kind, words in KINDS.items() if kind in counts]
        yield (
            f"Nothing is earned on {counted(len(table), 'suspect bar')} in "
            f"{counted(table['market'].nunique(), 'market')}: {', '.join(kinds)}. A run lists them in "
            "suspect_bars.csv."
        )


def _by_kind(problems: Sequence[Problem]) -> Iterator[str]:
    """For each kind, the markets that have it and the first one's sentence."""
    kinds: dict[str, list[Problem]] = {}
    for problem in problems:
        kinds.setdefault(_shape(problem.reason or problem.kind), []).append(problem)
    for alike in kinds.values():
        yield _for_markets(list(dict.fromkeys(problem.market for problem in alike)), alike[0].sentence)


def _shared_notes(readings: Collection[Reading]) -> Iterator[str]:
    """The reader's notes, where those that differ only in their figures are one. The commonest come first."""
    markets: dict[str, list[str]] = {}
    examples: dict[str, str] = {}
    for reading in readings:
        for note in reading.notes:
            shape = _shape(note)
            markets.setdefault(shape, []).append(reading.name)
            examples.setdefault(shape, note)
    counts = Counter({shape: len(names) for shape, names in markets.items()})
    for shape, count in counts.most_common(MOST_NOTES):
        is_of_all = count == len(readings) and all(examples[shape] in one.notes for one in readings)
        yield examples[shape] if is_of_all else _for_markets(markets[shape], examples[shape])


def _shape(sentence: str) -> str:
    """Without its figures and plurals, so that sentences which differ only in those are the same."""
    return re.sub(r"[\d,.:\- ]|s\b", "", sentence)


def _for_markets(names: Sequence[str], sentence: str) -> str:
    if len(names) == 1:
        return f"'{names[0]}': {sentence}"
    return f"In {len(names):,} markets ({a_few(names)}), as in the first: {sentence}"
