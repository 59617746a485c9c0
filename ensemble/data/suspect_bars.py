"""A universe's suspect bars, each judged when it comes and then made harmless.

Among hundreds of stocks there are always missed splits and bad ticks, and as many real crashes and bids that
are just as large. News brings trade, so the evidence is in the bar itself:

| kind | sign | what is done |
|---|---|---|
| `jump` | A far new level, with no more money traded than usual | the move is taken out |
| `adjustment` | The adjusted close jumps, and the price paid does not | the move is taken out |
| `outside_range` | The close leaps, and lies beyond the bar's own high or low | the move is taken out |
| `way_back` | It undoes one of those within a few bars | the move is taken out |
| `open`, `range` | That price is far from the rest of the bar | it is left out |
| `no_price` | A close of zero or less | the bar is left out |
| `cell` | A field has a code for no value, such as -9999 | it is left blank |

A move is taken out by scaling that bar and all later ones, so nobody earns it and no earlier bar changes.
Nothing here looks at a later bar. Moves are in logs, and every array has shape (bars,).
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, mean_before, shift
from ensemble.core.markets import COLUMNS, PRICE_COLUMNS
from ensemble.core.window import show_date
from ensemble.data.bad_cells import CODES
from ensemble.data.readers import Reading
from ensemble.data.readers.actions import UNADJUSTED

MEMORY = 20
"""Bars that show the usual move and the usual volume."""
FIRST_MOVE, LARGEST_USUAL = 0.02, 0.1
"""The usual move before any is known, and the most that one bar counts for, lest bad bars hide each other."""
LEAP, LEAP_MOVES = 0.15, 6
"""The least that a suspect move is: in logs, and in usual moves."""
SPLIT = 0.36
"""Just under a 3:2 split. Less is believed where there is no volume, or the file accounts for splits."""
WILD_MOVES = 15
"""Usual moves that no price travels within a bar on its usual volume."""
WIDE_RANGE = 0.25
"""A bar with this range was traded in earnest, however far away it opened."""
QUIET = 2.0
"""Times the usual volume, on less than which no price travels so far."""
BUSY, BUSY_AT_SPLIT = 2.5, 5.0
"""Times the usual trade that show news, and for a move by just the ratio of a 2:1 split or more."""
SPLIT_RATIOS = np.log([3 / 2, 2, 5 / 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 50, 100, 1000])
STRAY, STRAY_MOVES = 0.05, 3
"""How far a price may lie outside its bar's range: in logs, and in usual moves."""
WAY_BACK_BARS = 5
LONG_WEEKEND = 4
"""A pause of this many bars' time widens no move."""
HEADINGS = ["date", "market", "kind", "change", "times_usual_volume"]
KINDS = {
    "jump": "a jump with no trade behind it",
    "adjustment": "a faulty adjustment",
    "outside_range": "a close outside the range",
    "way_back": "the way back from one",
    "open": "a stray open",
    "range": "a stray high or low",
    "no_price": "a close of zero or less",
    "cell": "a code in a field",
}


class SuspectBar(NamedTuple):
    """One row of the table of suspect bars."""

    date: pd.Timestamp
    market: str
    kind: str
    change: float
    """The file's close over the one before, less 1."""
    times_usual_volume: float


def suspect_table(suspects: Iterable[SuspectBar]) -> pd.DataFrame:
    """All of them, oldest first."""
    return pd.DataFrame(sorted(suspects), columns=HEADINGS)


def made_harmless(reading: Reading) -> tuple[Reading, list[SuspectBar]]:
    """The market's bars with nothing to be earned from the suspect ones, and those. `accept` spares a date.

    Here a calm share splits two for one, and its file has missed that:

    >>> from ensemble.data.readers import load
    >>> from ensemble.data.source import Source
    >>> close = pd.Series([100.0, 101.0, 100.0, 50.0, 51.0], pd.bdate_range("2020-01-06", periods=5))
    >>> mended, suspects = made_harmless(load("acme", Source(frame=close)))
    >>> mended.bars["close"].round().tolist(), suspects[0].kind
    ([100.0, 101.0, 100.0, 100.0, 102.0], 'jump')
    """
    index = reading.bars.index
    columns = dict(zip(reading.bars.columns.tolist(), reading.bars.to_numpy().T, strict=True))
    suspects = []
    if (no_price := columns["close"] <= 0).any():
        suspects += [SuspectBar(date, reading.name, "no_price", np.nan, np.nan) for date in index[no_price]]
        index = index[~no_price]
        columns = {name: values[~no_price] for name, values in columns.items()}

    if len(index):
        evidence = _Evidence(columns, index, reading.source.accept)
        found = evidence.false_moves()
        stray = evidence.stray_prices()
        codes = {name: _codes(cells) for name, cells in columns.items() if name not in COLUMNS}
        kinds = {"open": stray["open"], "range": stray["high"] | stray["low"]}
        kinds["cell"] = np.logical_or.reduce([np.zeros(len(index), bool), *codes.values()])
        is_false = np.zeros(len(index), bool)
        is_false[list(found)] = True
        for kind, rows in kinds.items():
            found = dict.fromkeys(np.flatnonzero(rows).tolist(), kind) | found
        for bar, kind in found.items():
            change = float(np.expm1(evidence.move[bar]))
            suspects.append(SuspectBar(index[bar], reading.name, kind, change, float(evidence.volume[bar])))
        if found:
            columns = _without_prices(columns, stray | codes)
            columns = _without_moves(columns, np.where(is_false, evidence.move, 0.0))
    if not suspects:
        return reading, []
    bars = pd.DataFrame(np.array(list(columns.values())).T, index, list(columns), copy=False)
    return replace(reading, bars=bars), suspects


class _Evidence:
    """What each bar shows, beside what was usual before it. It is NaN where the file lacks a column."""

    def __init__(self, columns: dict[str, Floats], index: pd.Index, accept: tuple[str, ...]) -> None:
        self.index = index
        self.accept = accept
        self.close = _logs(columns["close"])
        missing = np.full(len(index), np.nan)
        self.prices = {name: columns.get(name, missing) for name in ("open", "high", "low")}
        self.open, self.high, self.low = map(_logs, self.prices.values())
        self.paid = _logs(columns.get(UNADJUSTED, missing))
        self.move = self.close - shift(self.close)
        size = np.abs(self.move)
        self.usual = mean_before(np.minimum(size, LARGEST_USUAL), size > 0, MEMORY, first=FIRST_MOVE)
        volume = columns.get("volume", missing)
        self.volume = volume / np.exp(mean_before(_logs(volume), volume > 0, MEMORY))
        """Each bar's, as a multiple of the usual."""

    def false_moves(self) -> dict[int, str]:
        """The bars whose move is not to be believed, each with its kind.

        A move that undoes a recent leap is believed just if that one was, or half of a spike would be kept.
        """
        size = np.abs(self.move)
        is_outside = self._is_outside(self.close) & (size > np.maximum(STRAY, STRAY_MOVES * self.usual))
        is_large = size > np.clip(STRAY_MOVES * self.usual, STRAY, LEAP) * 2 / 3  # as is any way back
        is_leap = is_outside | ((size > LEAP) & (size > LEAP_MOVES * self.usual))
        found: dict[int, str] = {}
        leaps: list[int] = []
        for bar in np.flatnonzero(is_large).tolist():
            if not is_leap[bar] and not (leaps and bar - leaps[-1] <= WAY_BACK_BARS):
                continue
            undone = [leap for leap in leaps[-WAY_BACK_BARS:] if self._undoes(bar, leap)]
            if undone:
                kind = "way_back" if undone[-1] in found else None
            elif is_outside[bar]:
                kind = "outside_range"
            elif is_leap[bar]:
                kind = self._kind_of_leap(bar)
            else:
                continue
            leaps.append(bar)
            if kind and not self._is_accepted(bar):
                found[bar] = kind
        return found

    def stray_prices(self) -> dict[str, Flags]:
        """For the open, the high and the low, the bars on which it is no price that was traded."""
        wild = np.maximum(LEAP, WILD_MOVES * self.usual)
        is_quiet = ~(self.volume >= BUSY)
        from_closes = np.minimum(np.abs(self.open - self.close), np.abs(self.open - shift(self.close)))
        is_between = (self.open - self.close) * (self.open - shift(self.close)) < 0
        bad_open = self._is_outside(self.open) | ((from_closes > wild) & ~is_between & is_quiet)
        opened = np.where(bad_open, np.nan, self.open)
        wilder = np.maximum(wild, SPLIT)  # A moment's panic can reach further than an open.
        stray = {
            "open": bad_open,
            "high": (self.high - np.fmax(opened, self.close) > wilder) & is_quiet,
            "low": (np.fmin(opened, self.close) - self.low > wilder) & is_quiet,
        }
        for name, rows in stray.items():
            for bar in np.flatnonzero(rows).tolist():
                rows[bar] = not self._is_accepted(bar)
            rows |= self.prices[name] <= 0
        return stray

    def _kind_of_leap(self, bar: int) -> str | None:
        """None if the leap is to be believed."""
        move = self.move[bar]
        size = abs(move)
        has_travelled = self.high[bar] - self.low[bar] > min(size / 3, WIDE_RANGE)
        waited = self._bars_waited(bar)
        usual = self.usual[bar] * np.sqrt(waited)
        if size <= LEAP_MOVES * usual:
            return None
        if abs(self.paid[bar] - self.paid[bar - 1]) < size / 3:
            return "adjustment"
        adjustments = np.abs(np.diff(self.close[:bar] - self.paid[:bar]))
        is_volume_known = not np.isnan(self.volume[bar])
        if size < SPLIT and (not is_volume_known or (adjustments > 1e-3).any()):
            return None

        overnight = abs(self.open[bar] - self.close[bar - 1])
        misses = np.fmin(np.abs(SPLIT_RATIOS - size), np.abs(SPLIT_RATIOS - overnight))
        is_like = misses < 2 * min(usual, FIRST_MOVE)
        if move < 0 and waited > WAY_BACK_BARS and not is_like.any():
            return None  # A failed company comes back from its halt with little trade, and the loss is real.
        if has_travelled:
            return "jump" if size > WILD_MOVES * usual and self.volume[bar] < QUIET else None
        if not is_volume_known:  # Nothing tells a crash from a split but the ratio, and a loss must stand.
            return "jump" if size > WILD_MOVES * usual and (is_like.any() or move > 0) else None
        # A split multiplies the shares traded, and leaves the money traded as it was.
        trade = self.volume[bar] * min(1.0, np.exp(move))
        return "jump" if trade < (BUSY_AT_SPLIT if is_like[1:].any() else BUSY) else None

    def _undoes(self, bar: int, leap: int) -> bool:
        if bar - leap > WAY_BACK_BARS:
            return False
        return bool(abs(self.move[bar] + self.move[leap]) < abs(self.move[leap]) / 3)

    def _bars_waited(self, bar: int) -> float:
        """Since the price last moved, as over a halt: the move may be that of so many bars together."""
        times = self.index.to_numpy("M8[us]")[: bar + 1]
        moved = np.flatnonzero(self.move[:bar] != 0)
        usual_step = np.quantile(np.diff(times[-MEMORY:]), 0.5, method="lower")
        return max(1.0, float((times[bar] - times[moved[-1]]) / usual_step) - LONG_WEEKEND + 1)

    def _is_outside(self, price: Floats) -> Flags:
        beyond = np.fmax(price - self.high, self.low - price)
        return np.asarray(beyond > np.maximum(STRAY, STRAY_MOVES * self.usual))

    def _is_accepted(self, bar: int) -> bool:
        return show_date(self.index[bar]).startswith(self.accept)


def _logs(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))


def _codes(cells: Floats) -> Flags:
    """A field's negative codes for no value, where no earlier figure has come near them."""
    is_code = cells <= max(code for code in CODES if code < 0)
    if is_code.any():
        is_code &= np.isin(np.trunc(cells), CODES)
        lowest = np.fmin.accumulate(np.where(is_code, np.nan, cells))
        is_code &= ~(lowest < cells / 2)
    return is_code


def _without_prices(columns: dict[str, Floats], stray: dict[str, Flags]) -> dict[str, Floats]:
    """With these cells blank. A high or a low is drawn in to the open and the close."""
    mended = dict(columns)
    for name in columns.keys() & stray.keys():
        mended[name] = np.where(stray[name], np.nan, columns[name])
    for name, furthest in (("high", np.fmax), ("low", np.fmin)):
        if name in columns:
            drawn_in = furthest(mended.get("open", np.nan), columns["close"])
            mended[name] = np.where(stray[name], drawn_in, columns[name])
    return mended


def _without_moves(columns: dict[str, Floats], false_moves: Floats) -> dict[str, Floats]:
    """With each of these moves taken out. From the first on, the file's own close is the price paid."""
    is_false = false_moves != 0
    if not is_false.any():
        return columns
    close = columns["close"]
    level = np.exp(-np.cumsum(false_moves))
    mended = dict(columns)
    for name in columns.keys() & set(PRICE_COLUMNS):
        # A price that did not go along with the close would be moved away from it.
        stayed = is_false & (np.abs(_logs(columns[name] / close)) > np.abs(false_moves) / 2)
        mended[name] = np.where(stayed, np.nan if name == "open" else close, columns[name]) * level
    has_begun = np.logical_or.accumulate(is_false)
    mended.setdefault(UNADJUSTED, np.where(has_begun, close, np.nan))
    return mended
