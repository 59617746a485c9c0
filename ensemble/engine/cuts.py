"""Where to cut the data so that a look into the future shows.

A value that leans on later bars is surest to change when its own bar is the last one. So each kind of
suspect below is an array of bars to end the data on, with the most telling first.
"""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints

TURN_REACHES = (3, 12, 48)
MOST_STATES = 12


class Cuts:
    """Chooses cuts of one set of markets. A cut is the number of bars that are kept."""

    def __init__(self, dates: pd.Index, closes: Floats, edges: Sequence[int], first: int) -> None:
        """`closes` has a row for each market that is read, and the first row is the one whose turns count."""
        self.first = first
        self.bars = len(dates)
        # Seeded by the dates, so that a run repeats and yet each window tries other places.
        self.random = np.random.default_rng([self.bars, abs(dates[-1].value)])
        traded = pd.Series(closes[0])
        self.of_markets = [
            self._anywhere(np.add.outer(np.array(edges, dtype=int), [-1, 0]).ravel()),
            self._anywhere(np.arange(self.bars)),
            self._in_turn(_calendar(pd.DatetimeIndex(dates))),
            self._in_turn(_turning_points(traded)),
            self._in_turn(_gaps(closes)),
            self._largest(np.abs(np.diff(traded.to_numpy(float)))),
        ]

    def choose(self, output: Floats, budget: int) -> list[int]:
        """Up to `budget` cuts for a component that gave this output on all the bars."""
        changes = np.flatnonzero(changed(output))
        jumps = self._largest(np.abs(np.diff(output)))
        kinds = [
            self._in_turn(_transitions(output, changes)),
            self._anywhere(changes),
            interleave([jumps + 1, jumps]),
            *self.of_markets,
        ]
        # Variants and windows that share a budget each start on another kind, and another place in it.
        kinds = [self._rotated(kind, budget) for kind in kinds]
        kinds = [self._warm_up(changes), *(kinds[k] for k in self.random.permutation(len(kinds)))]
        suspects = interleave([self._inside(kind)[:budget] for kind in kinds])
        return [bar + 1 for bar in dict.fromkeys(suspects.tolist())][:budget]

    def _warm_up(self, changes: Ints) -> Ints:
        """The first bars, where back-fills hide, and where a whole-sample statistic is furthest off."""
        doublings = self.first + 2 ** np.arange(self.bars.bit_length()) - 1
        return interleave([doublings, np.add.outer(changes[:2], [-1, 0]).ravel()])

    def _rotated(self, bars: Ints, budget: int) -> Ints:
        return bars if budget > 100 else np.roll(bars[:32], self.random.integers(32))

    def _inside(self, bars: Ints) -> Ints:
        return bars[(bars >= self.first) & (bars < self.bars - 1)]

    def _anywhere(self, bars: Ints) -> Ints:
        return self.random.permutation(self._inside(bars))

    def _in_turn(self, groups: Sequence[Ints]) -> Ints:
        """One bar from each group, then another, so that a rare group gets as many as a common one."""
        return interleave([self._anywhere(group)[:32] for group in groups])

    def _largest(self, sizes: Floats) -> Ints:
        return self._inside(np.argsort(-sizes))[:32]


def changed(output: Floats) -> Flags:
    """Whether each value differs from the one before it. Gaining or losing an opinion counts."""
    return np.concatenate([[False], ~same(output[1:], output[:-1])])


def same(one: Floats, other: Floats) -> Flags:
    """Where the two are equal, or both NaN."""
    return np.asarray((one == other) | (np.isnan(one) & np.isnan(other)))


def interleave(groups: Sequence[Ints]) -> Ints:
    """The first of each group, then the second of each, and so on."""
    turns = zip_longest(*(group.tolist() for group in groups))
    return np.array([bar for bar in chain.from_iterable(turns) if bar is not None], dtype=int)


def _transitions(output: Floats, changes: Ints) -> list[Ints]:
    """The bars on and before each kind of change: between a signal's few values, or else between signs."""
    states, values = pd.factorize(output, use_na_sentinel=False)
    if len(values) > MOST_STATES:
        states, _ = pd.factorize(np.sign(output), use_na_sentinel=False)
    kinds = states[changes - 1] * MOST_STATES + states[changes]
    on_change = [changes[kinds == kind] for kind in np.unique(kinds)]
    return on_change + [bars - 1 for bars in on_change]


def _calendar(dates: pd.DatetimeIndex) -> list[Ints]:
    """Each weekday, the last and first bars of days, months, quarters and years, and the eves of breaks."""
    weekday = dates.day_of_week.to_numpy()
    ends = [np.flatnonzero(np.diff(unit)) for unit in (dates.month, dates.quarter, dates.year, weekday)]
    steps = (dates[1:] - dates[:-1]).to_numpy()
    return [
        *(np.flatnonzero(weekday == day) for day in range(7)),
        *ends,
        ends[0] + 1,
        np.argsort(-steps)[:8],
    ]


def _turning_points(close: pd.Series) -> list[Ints]:
    """Peaks and troughs, which only later bars can confirm."""
    turns: list[Ints] = []
    for reach in TURN_REACHES:
        around = close.rolling(2 * reach + 1, center=True)
        turns += [np.flatnonzero(close == around.max()), np.flatnonzero(close == around.min())]
    return turns


def _gaps(closes: Floats) -> list[Ints]:
    """For each market, the last bar of each stretch without prices, which invites filling from later."""
    return [np.flatnonzero(missing[:-1] & ~missing[1:]) for missing in np.isnan(closes)]
