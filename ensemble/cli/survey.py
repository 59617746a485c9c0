"""What `check` read: each market in full, or for many markets what they share and what stands out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ensemble.core.asset_classes import class_reading
from ensemble.core.text import counted, listed
from ensemble.data.quality import DataQuality
from ensemble.study.leads import Leads

MOST_IN_FULL = 6
MOST_NAMED = 3
"""With more markets that have one kind of warning, only the first one's is spelled out."""

Line = tuple[str, str]
"""Some text, and its style."""


def in_full(markets: Sequence[DataQuality]) -> Iterator[Line]:
    """Every note and warning of each market."""
    for market in markets:
        yield f"{market.name} ({market.origin})", "bold"
        span = f"{market.bars:,} bars, {market.bar_size}, {market.first} to {market.last}"
        yield f"  {span}; close from '{market.close_column}'", ""
        for note in market.notes:
            yield f"  note: {note}", ""
        for warning in market.warnings:
            yield f"  warning: {warning}", "yellow"


def in_brief(markets: Sequence[DataQuality]) -> Iterator[Line]:
    """A few lines, however many markets there are. Only markets that are listed twice are each told."""
    with_bars = [market for market in markets if market.bars]
    first, last = min(market.first for market in with_bars), max(market.last for market in with_bars)
    yield f"{counted(len(markets), 'market')}, from {first} to {last}", "bold"
    yield f"  Bars: {_tally([market.bar_size for market in with_bars])}.", ""
    yield f"  Closes from: {_tally([repr(market.close_column) for market in with_bars])}.", ""
    shortest = min(with_bars, key=lambda market: market.bars)
    yield (
        f"  The shortest is '{shortest.name}', with {counted(shortest.bars, 'bar')} from {shortest.first}.",
        "",
    )
    if early := sorted((market for market in with_bars if market.last < last), key=lambda one: one.last):
        names = listed(market.name for market in early)
        yield f"  Ending before {last}, and as early as {early[0].last}: {names}", ""

    by_kind: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for market in markets:
        kinds = {problem.sentence: problem.kind for problem in market.problems}
        for warning in market.warnings:
            by_kind[kinds.get(warning, warning)].append((market.name, warning))
    for kind, found in sorted(by_kind.items(), key=lambda group: group[0] != "twin"):
        told = found if kind == "twin" or len(found) <= MOST_NAMED else found[:1]
        for name, warning in told:
            yield f"  warning: {name}: {warning}", "yellow"
        if others := [name for name, _ in found[len(told) :]]:
            yield f"    The like in {len(others):,} more: {listed(others)}", "yellow"
    notes = sum(len(market.notes) for market in markets)
    yield f"Add --all for each market in full, with {counted(notes, 'note')} on how they were read.", ""


def classes_in_brief(asset_classes: Mapping[str, str | None], leads: Leads) -> Iterator[Line]:
    """How each spelling of the traded markets' classes was understood, and what is believed to lead it."""
    markets: dict[str, list[str]] = defaultdict(list)
    for name, stated in asset_classes.items():
        markets[(stated or "").strip()].append(name)
    without_class = markets.pop("", [])
    if not markets:
        return
    yield "Asset classes", "bold"
    for stated, names in markets.items():
        yield f"  '{stated}' is read {class_reading(stated)}: {listed(names)}", ""
        if believed := [f"{leader} ({sign})" for leader, sign in leads.relations_to(stated).items()]:
            yield f"    Believed to lead it: {', '.join(believed)}", ""
    if without_class:
        yield f"  No asset_class: {listed(without_class)}", "yellow"


def _tally(values: list[str]) -> str:
    return ", ".join(f"{value} in {count:,}" for value, count in Counter(values).most_common())
