"""What a universe adds on the way to its panel: one size of bar, members, and guards that count names."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeVar

import numpy as np
import pandas as pd

from ensemble.core.arrays import Times, union_of
from ensemble.core.errors import EnsembleError, LookAheadError, for_each
from ensemble.core.markets import Market
from ensemble.core.panel import Panel
from ensemble.core.text import listed
from ensemble.core.window import WalkForward
from ensemble.data.alignment import Aligned, Withheld
from ensemble.data.bar_size import FIRST_BARS, BarSize, measure, naive_times
from ensemble.data.leaks import refuse_early_close, refuse_stale
from ensemble.data.leaks.own_prices import FEW_MARKETS, FEWEST_MOVES, early_close
from ensemble.data.members import Membership, Spells
from ensemble.data.readers import Reading
from ensemble.data.suspect_bars import SuspectBar, made_harmless, suspect_table
from ensemble.data.universe import Universe

MOST_TESTED, MOST_ALIGNED = 100, 50
"""Markets, spread evenly over the names, that tell whether a fault is in a tenth of a universe."""
ITS_OWN = ""
"""Stands for any of the universe's own markets, among the names of related ones."""

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Prepared:
    """A universe's markets, ready to be aligned."""

    readings: dict[str, Reading]
    """With their asset classes, and their suspect bars made harmless."""
    suspect_bars: pd.DataFrame
    members: Spells | Literal["all"] | None
    zone: str | None

    @classmethod
    def of(cls, universe: Universe, readings: Mapping[str, Reading]) -> Self:
        """From the bars as they were read. Prices in points have no ratios to judge by, and stay."""
        members = universe.spells()
        classes = members.classes if isinstance(members, Spells) else {}
        prepared = {}
        suspects: list[SuspectBar] = []
        for name in universe.places:
            reading = readings[name]
            if name in classes and not universe.source.asset_class:
                source = reading.source.model_copy(update={"asset_class": classes[name]})
                reading = replace(reading, source=source)
            if reading.source.prices == "percent":
                reading, found = made_harmless(reading)
                suspects += found
            prepared[name] = reading
        table = suspect_table(suspects)
        _refuse_unpriced(table, sum(len(readings[name].bars) for name in prepared))
        return cls(prepared, table, members, universe.source.zone)

    def with_members(self, panel: Panel) -> tuple[Panel, Membership]:
        """The panel with its mask of members, and what that says of survivors."""
        days = self._days(panel.dates)
        if isinstance(self.members, Spells):
            panel = replace(panel, is_member=self.members.table(days, panel.names))
        return panel, Membership.of(panel, days, self.members)

    def _days(self, dates: pd.DatetimeIndex) -> Times:
        """An intraday bar is of its day in the universe's own zone, if that is stated."""
        if dates.tz and self.zone:
            dates = dates.tz_convert(self.zone).tz_localize(None)
        return naive_times(dates).astype("M8[D]")


def bar_sizes(readings: Mapping[str, Reading], walk_forward: WalkForward) -> dict[str, BarSize]:
    """The size that all their first dates show together, which a thin or halted market's own would not.

    A market whose own bars are plainly weekly, monthly or of another kind is left out, to be timed by itself.
    """
    start = np.datetime64(walk_forward.start or "0001-01-01", "us")
    window = max(2, walk_forward.train)
    firsts = {}
    for name, reading in readings.items():
        times = reading.times
        firsts[name] = times[times.searchsorted(start) :][:window]
    together = union_of(firsts.values())[:window]
    size = measure(together) if len(together) > 1 else BarSize(days=1)
    sizes = {}
    for name, times in firsts.items():
        own = measure(times[:FIRST_BARS]) if len(times) >= FIRST_BARS else size
        is_another_kind = own.days == 7 or own.months or bool(own.seconds) != bool(size.seconds)
        if own == size or not is_another_kind:
            sizes[name] = size
    return sizes


def refuse_widespread_faults(markets: Collection[Market], fill: str) -> None:
    """Stop if over a tenth of the markets have stale prices, or closes from early in their bars."""
    judged = [market for market in markets if len(market.index) > FEWEST_MOVES] or list(markets)
    tested = _spread_evenly(judged, MOST_TESTED)
    if fill == "auto":
        refuse_stale(tested)
    early = {market.name: market for market in tested if early_close(market, fill)}
    if len(early) > FEW_MARKETS * len(tested):
        for_each(list(early)[:3], lambda name: refuse_early_close(early[name], fill))


def judge_leaks(readings: Mapping[str, Reading], align: Callable[[str], Aligned]) -> Withheld:
    """Run the tests of fields and related markets on some of these markets, and judge for them all.

    What over a tenth fail is refused, or withheld, for the whole universe. Among hundreds, a few always do.
    """
    judged = [name for name, reading in readings.items() if len(reading.bars) > FEWEST_MOVES]
    tested = _spread_evenly(judged or list(readings), MOST_ALIGNED)
    errors = []
    refusals: dict[tuple[str, str], list[str]] = defaultdict(list)
    for trade in tested:
        try:
            aligned = align(trade)
        except LookAheadError as error:
            errors.append(error)
            continue
        for name in (trade, *aligned.awaited):
            for field, refusal in aligned.markets[name].withheld.items():
                refusals[ITS_OWN if name in readings else name, field].append(refusal)
    if len(errors) > FEW_MARKETS * len(tested):
        raise errors[0]

    withheld: dict[str, dict[str, str]] = defaultdict(dict)
    for (name, field), found in refusals.items():
        if len(found) > FEW_MARKETS * len(tested):
            where = " For one of a universe, set it under `universe`." if name == ITS_OWN else ""
            withheld[name][field] = found[0] + where
    traded = set(readings)
    return lambda name: withheld[ITS_OWN if name in traded else name]


def _spread_evenly(items: Sequence[Item], most: int) -> list[Item]:
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def _refuse_unpriced(suspects: pd.DataFrame, bars: int) -> None:
    """So many closes at or below zero are no slips, and leaving them out would leave only the good years."""
    unpriced = suspects["market"][suspects["kind"] == "no_price"]
    if len(unpriced) > bars / 100:
        raise EnsembleError(
            f"{len(unpriced):,} of the universe's closes are zero or less, in {listed(unpriced.unique())}. "
            "Set prices: points for back-adjusted futures, compound any returns into prices, or leave blank "
            "the cells that have no price."
        )
